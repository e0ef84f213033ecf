"""What a query returns."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import Floats, Integers, Seed, as_count, as_floats, as_generator, require
from .._base.labels import Nodes
from .._runtime.blas_threads import single_threaded_blas
from .._runtime.memory import require_memory
from ..errors import InvalidInputError, UnsupportedQueryError
from .arcs import Mask
from .compiled import CompiledNetwork

if TYPE_CHECKING:
    import pandas as pd


class Mixture(NamedTuple):
    """A finite mixture of normal distributions.

    Attributes
    ----------
    weights : numpy.ndarray of shape (k,)
        The components' probabilities, which are positive and sum to 1.
    means : numpy.ndarray of shape (k,)
        The components' means.
    variances : numpy.ndarray of shape (k,)
        The components' variances. One of 0 is a point mass.
    """

    weights: Floats
    means: Floats
    variances: Floats


class PoorSampleWarning(RuntimeWarning):
    """So few samples carry the weight that neither the answers nor their standard errors can be trusted."""


class QueryResult(ABC):
    """The posterior that `BayesianNetwork.query` found.

    An observed node's marginal is all at its own value.

    Attributes
    ----------
    method : {"exact", "quadrature", "sampling"}
        How the marginals were found. Quadrature is right to 1e-6: in probabilities, in the log evidence, and in units
        of the posterior's standard deviation.
    effective_sample_size : float or None
        For sampling, (Σ w)² / Σ w² over the samples' weights.
    log_evidence_error : float
        For sampling, the standard error of `log_evidence`. Otherwise 0.

    Notes
    -----
    Quadrature follows the posterior into a far tail, or into the thin layer that is left where steep links contradict
    each other. Rounding still limits it: a log evidence keeps about 14 digits, and a standard deviation may be off by
    1e-15 of the one without the links.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> net = sg.networks.BayesianNetwork().add_gaussian("X", variance=1).add_threshold("positive", {"X": 1})
    >>> result = net.query({"positive": 1})
    >>> result.method, round(result.mean("X"), 4), round(result.log_evidence(), 4)
    ('exact', 0.7979, -0.6931)
    """

    method: str
    effective_sample_size: float | None = None
    log_evidence_error: float = 0.0
    _log_evidence: float

    def __init__(self, model: CompiledNetwork, evidence: Floats, wanted: Mask) -> None:
        self._model = model
        self._evidence = evidence
        self._observed = ~np.isnan(evidence)
        self._answered = wanted | self._observed
        self._mean = evidence.copy()
        self._variance = np.zeros(model.n)
        self._probabilities: dict[int, Floats] = {}

    def __repr__(self) -> str:
        return f"<query ({self.method}) for {self._answered.sum():,} nodes, log evidence {self._log_evidence:.6g}>"

    @property
    def exact(self) -> bool:
        """Whether the marginals are right to rounding, as they are without quadrature or sampling."""
        return self.method == "exact"

    def mean(self, node: Hashable) -> float:
        """Give a continuous node's posterior mean.

        Parameters
        ----------
        node : hashable
            The label of a continuous node that was asked for or observed.

        Returns
        -------
        float
            The mean given the evidence.
        """
        return float(self._mean[self._position(node, continuous=True)])

    def var(self, node: Hashable) -> float:
        """Give a continuous node's posterior variance.

        Parameters
        ----------
        node : hashable
            The label of a continuous node that was asked for or observed.

        Returns
        -------
        float
            The variance given the evidence, which is 0 for an observed node.
        """
        return float(self._variance[self._position(node, continuous=True)])

    def std(self, node: Hashable) -> float:
        """Give a continuous node's posterior standard deviation.

        Parameters
        ----------
        node : hashable
            The label of a continuous node that was asked for or observed.

        Returns
        -------
        float
            The square root of `var`.
        """
        return self.var(node) ** 0.5

    def cov(self, nodes: Nodes | None = None) -> Floats:
        """Give the joint posterior covariance of continuous nodes.

        It solves their blocks again, with one more solve for each node. It is exact where the query is, except that
        nodes below several unobserved links of one block take quadrature, to 1e-6. From samples it is an estimate.

        Parameters
        ----------
        nodes : list of k labels, optional
            Continuous nodes that were asked for or observed. The default is all of those, as in `to_frame`.

        Returns
        -------
        numpy.ndarray of shape (k, k)
            The covariances, in the order given. An observed node's are 0.

        Raises
        ------
        UnsupportedQueryError
            If a query for two of the nodes together would exceed a limit.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> net = sg.networks.BayesianNetwork().add_gaussian("a", variance=1).add_gaussian("b", variance=1)
        >>> net.add_gaussian("total", {"a": 1, "b": 1}, variance=0).query({"total": 3}).cov(["a", "b"])
        array([[ 0.5, -0.5],
               [-0.5,  0.5]])
        """
        allowed = self._answered & self._model.continuous
        positions = np.flatnonzero(allowed) if nodes is None else self._model.labels.positions(nodes, "nodes")
        for k in positions[~allowed[positions]]:
            self._position(self._model.labels[k], continuous=True)
        require_memory(32 * len(positions) ** 2, f"The covariance of {len(positions):,} nodes", "Ask for fewer.")
        result = np.zeros((len(positions), len(positions)))
        varying = np.flatnonzero(~self._observed[positions])
        if len(varying):
            distinct, place = np.unique(positions[varying], return_inverse=True)
            with single_threaded_blas():
                result[np.ix_(varying, varying)] = self._covariance(distinct)[np.ix_(place, place)]
        return result

    def quantile(self, node: Hashable, p: ArrayLike) -> float | Floats:
        """Give a continuous node's posterior quantiles: for each p, the least x with P(node ≤ x) ≥ p.

        They are as accurate as the query. Where the node depends on an observed link, each takes some fifteen integrals
        for each configuration. From samples they are the weighted samples' own.

        Parameters
        ----------
        node : hashable
            The label of a continuous node that was asked for or observed.
        p : float or array_like
            Probabilities strictly between 0 and 1.

        Returns
        -------
        float or numpy.ndarray
            The quantiles, in the shape of `p`.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> net = sg.networks.BayesianNetwork().add_gaussian("X", variance=1).add_threshold("positive", {"X": 1})
        >>> net.query({"positive": 1}).quantile("X", [0.5, 0.95]).round(3)
        array([0.674, 1.96 ])
        """
        position = self._position(node, continuous=True)
        levels = as_floats(p, "p")
        require((levels > 0) & (levels < 1), levels, "p", "strictly between 0 and 1")
        if self._observed[position]:
            return np.full(levels.shape, self._mean[position])[()]
        return self._quantiles(position, levels.ravel()).reshape(levels.shape)[()]

    def sample(self, size: int, rng: Seed = None) -> "pd.DataFrame":
        """Draw from the joint posterior of the nodes that were asked for or observed.

        The draws are independent, and exact where the query is. Links that need quadrature are drawn by rejection,
        under a bound that is found numerically. If `method` is "sampling", its samples are drawn again by their
        weights, so rows may repeat. It costs a query, and a solve for each configuration that is drawn.

        Parameters
        ----------
        size : int
            The number of draws.
        rng : int or numpy.random.Generator, optional
            The source of randomness, or a seed.

        Returns
        -------
        pandas.DataFrame
            A row for each draw and a column for each node. The columns of discrete nodes are categorical.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> net = sg.networks.BayesianNetwork().add_gaussian("X", variance=1).add_threshold("high", {"X": 1}, 9)
        >>> bool((net.query({"high": 1}).sample(100, rng=0)["X"] > 9).all())
        True
        """
        from .frames import to_frame  # it brings pandas, which is slow to load

        count = as_count(size, "size")
        generator = as_generator(rng)
        shown = np.flatnonzero(self._answered)
        discrete = np.flatnonzero(~self._model.continuous[shown]).tolist()
        states = {k: self._model.special[shown[k]].states for k in discrete}
        with single_threaded_blas():
            draws = self._draws(count, generator)
        return to_frame(draws, self._model.labels.take(shown), states)

    def pdf(self, node: Hashable, x: ArrayLike) -> float | Floats:
        """Evaluate a continuous node's posterior density.

        From samples it is a kernel estimate. Where the node depends on an observed link, each point takes an integral.

        Parameters
        ----------
        node : hashable
            The label of a continuous node that was asked for, and is not observed.
        x : float or array_like
            The finite values at which to evaluate it.

        Returns
        -------
        float or numpy.ndarray
            The density, in the shape of `x`.

        Raises
        ------
        UnsupportedQueryError
            If deterministic nodes give the posterior a point mass.
        """
        position = self._position(node, continuous=True)
        points = as_floats(x, "x")
        require(np.isfinite(points), points, "x", "finite")
        if self._observed[position] and self._model.deterministic[position]:
            raise self._point_mass_error(position)
        if self._observed[position]:
            raise InvalidInputError(f"Node {node!r} is observed, so it has no density.")
        return self._density(position, points.ravel()).reshape(points.shape)[()]

    def mixture(self, node: Hashable) -> Mixture:
        """Give a continuous node's posterior as a mixture of normal distributions.

        Parameters
        ----------
        node : hashable
            The label of a continuous node that was asked for or observed.

        Returns
        -------
        Mixture
            The weights, means and variances, with equal components merged.

        Raises
        ------
        UnsupportedQueryError
            If the posterior is no finite Gaussian mixture, or was sampled.
        """
        position = self._position(node, continuous=True)
        if self._observed[position]:
            return Mixture(np.ones(1), self._mean[[position]], np.zeros(1))
        return self._mixture(position)

    def probabilities(self, node: Hashable) -> dict[Hashable, float]:
        """Give a discrete node's posterior distribution.

        Parameters
        ----------
        node : hashable
            The label of a discrete node that was asked for or observed.

        Returns
        -------
        dict
            The probability of each state, in the states' order.
        """
        position = self._position(node, continuous=False)
        states = self._model.special[position].states
        certain = 1.0 * (np.arange(len(states)) == self._evidence[position])
        return dict(zip(states, self._probabilities.get(position, certain).tolist(), strict=True))

    def most_likely(self, node: Hashable) -> Hashable:
        """Give a discrete node's most probable state.

        Parameters
        ----------
        node : hashable
            The label of a discrete node that was asked for or observed.

        Returns
        -------
        hashable
            The state of the greatest posterior probability, or the first if several have it.
        """
        probabilities = self.probabilities(node)
        return max(probabilities, key=probabilities.__getitem__)

    def log_evidence(self) -> float:
        """Give the log probability of the evidence, which is a density in its continuous values.

        Nodes count in turn, parents first. A value that the evidence on earlier nodes determines counts by its
        probability, not by a density. Only the configurations that meet the most point masses count.

        Returns
        -------
        float
            The natural logarithm, which is 0 if nothing was observed.
        """
        return self._log_evidence

    def standard_error(self, node: Hashable, of: Literal["mean", "var"] = "mean") -> float | dict[Hashable, float]:
        """Give the Monte Carlo error of a node's marginal, which is 0 unless `method` is "sampling".

        Parameters
        ----------
        node : hashable
            The label of a node that was asked for or observed.
        of : {"mean", "var"}, default "mean"
            For a continuous node, the estimate whose error is wanted.

        Returns
        -------
        float or dict
            The standard error, or for a discrete node that of each state's probability.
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
        """Tabulate the continuous nodes that were asked for or observed.

        Returns
        -------
        pandas.DataFrame
            The columns "mean" and "std", indexed by label.
        """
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

    def _point_mass_error(self, position: int) -> UnsupportedQueryError:
        return UnsupportedQueryError(
            f"The posterior of node {self._model.labels.name(position)} has a point mass, so it has no density. "
            "Use quantile or sample."
        )

    def _error(self, position: int, function: Any) -> float:
        return 0.0

    def _covariance(self, positions: Integers) -> Floats:
        """Of unobserved nodes, which are distinct and ascending."""
        raise NotImplementedError

    def _quantiles(self, position: int, p: Floats) -> Floats:
        raise NotImplementedError

    def _draws(self, size: int, rng: np.random.Generator) -> Floats:
        """A row of draws for each node that was asked for or observed."""
        raise NotImplementedError

    @abstractmethod
    def _density(self, position: int, x: Floats) -> Floats: ...

    @abstractmethod
    def _mixture(self, position: int) -> Mixture: ...
