"""What a query returns."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import Floats, as_floats, require
from ..errors import InvalidInputError
from .arcs import Mask
from .model import Model

if TYPE_CHECKING:
    import pandas as pd


class Mixture(NamedTuple):
    """A finite mixture of normal distributions. The weights are positive and sum to 1."""

    weights: Floats
    means: Floats
    variances: Floats


class PoorSampleWarning(RuntimeWarning):
    """So few samples carry the weight that neither the answers nor their standard errors can be trusted."""


class QueryResult(ABC):
    """The posterior marginals that `BayesianNetwork.query` found. An observed node answers with its own value.

    Attributes
    ----------
    method : {"exact", "quadrature", "sampling"}
        Quadrature is right to 1e-6: in probabilities, in the log evidence, and in units of the posterior's spread.
    effective_sample_size : float or None
        For sampling, (Σ w)² / Σ w² over the samples' weights.
    log_evidence_error : float
        For sampling, the standard error of `log_evidence`. Otherwise 0.
    """

    method: str
    effective_sample_size: float | None = None
    log_evidence_error: float = 0.0
    _log_evidence: float

    def __init__(self, model: Model, evidence: Floats, wanted: Mask) -> None:
        self._model, self._evidence, self._observed = model, evidence, ~np.isnan(evidence)
        self._answered = wanted | self._observed
        self._mean, self._variance = evidence.copy(), np.zeros(model.n)
        self._probabilities: dict[int, Floats] = {}

    def __repr__(self) -> str:
        return f"<query ({self.method}) for {self._answered.sum():,} nodes, log evidence {self._log_evidence:.6g}>"

    @property
    def exact(self) -> bool:
        """False for quadrature and for sampling."""
        return self.method == "exact"

    def mean(self, node: Hashable) -> float:
        """A continuous node's posterior mean."""
        return float(self._mean[self._position(node, continuous=True)])

    def var(self, node: Hashable) -> float:
        """A continuous node's posterior variance."""
        return float(self._variance[self._position(node, continuous=True)])

    def std(self, node: Hashable) -> float:
        """The square root of `var`."""
        return self.var(node) ** 0.5

    def pdf(self, node: Hashable, x: ArrayLike) -> Any:
        """A continuous node's posterior density, in the shape of x. From samples it is a kernel estimate."""
        position, points = self._position(node, continuous=True), as_floats(x, "x")
        require(np.isfinite(points), points, "x", "finite")
        if self._observed[position]:
            raise InvalidInputError(f"Node {node!r} is observed, so it has no density.")
        return self._density(position, points.ravel()).reshape(points.shape)[()]

    def mixture(self, node: Hashable) -> Mixture:
        """A continuous node's posterior as (weights, means, variances), with equal components merged.

        It raises `UnsupportedQueryError` where the posterior is no finite Gaussian mixture, or was sampled.
        """
        position = self._position(node, continuous=True)
        if self._observed[position]:
            return Mixture(np.ones(1), self._mean[[position]], np.zeros(1))
        return self._mixture(position)

    def probabilities(self, node: Hashable) -> dict[Hashable, float]:
        """A discrete node's posterior probability of each state."""
        position = self._position(node, continuous=False)
        states = self._model.special[position].states
        certain = 1.0 * (np.arange(len(states)) == self._evidence[position])
        return dict(zip(states, self._probabilities.get(position, certain).tolist(), strict=True))

    def most_likely(self, node: Hashable) -> Hashable:
        """The state of the greatest posterior probability; the first, if several have it."""
        probabilities = self.probabilities(node)
        return max(probabilities, key=probabilities.__getitem__)

    def log_evidence(self) -> float:
        """The log of the evidence's probability, which is a density in its continuous values."""
        return self._log_evidence

    def standard_error(self, node: Hashable, of: str = "mean") -> Any:
        """The sampling error of a continuous node's "mean" or "var", or of each probability of a discrete one.

        It is 0 unless `method` is "sampling".
        """
        if of not in ("mean", "var"):
            raise InvalidInputError(f'of must be "mean" or "var", not {of!r}.')
        position = self._position(node)
        if self._model.continuous[position]:
            mean = self._mean[position]
            return self._error(position, lambda x: x if of == "mean" else np.square(x - mean))
        states = enumerate(self._model.special[position].states)
        return {state: self._error(position, lambda x, k=k: x == k) for k, state in states}

    def to_frame(self) -> "pd.DataFrame":
        """The columns mean and std, for the continuous nodes that were asked for or observed, by label."""
        import pandas as pd  # it takes longer to load than all the rest

        shown = np.flatnonzero(self._answered & self._model.continuous)
        index = pd.Index(np.asarray(self._model.labels.take(shown)), tupleize_cols=False)
        return pd.DataFrame({"mean": self._mean[shown], "std": np.sqrt(self._variance[shown])}, index=index)

    def _position(self, node: Hashable, continuous: bool | None = None) -> int:
        position = self._model.position(node)
        if not self._answered[position]:
            raise InvalidInputError(f"Node {node!r} was not among the query's nodes.")
        if continuous not in (None, self._model.continuous[position]):
            kind = "discrete: use probabilities" if continuous else "continuous: use mean, var, pdf or mixture"
            raise InvalidInputError(f"Node {node!r} is {kind}.")
        return position

    def _error(self, position: int, function: Any) -> float:
        return 0.0

    @abstractmethod
    def _density(self, position: int, x: Floats) -> Floats: ...

    @abstractmethod
    def _mixture(self, position: int) -> Mixture: ...
