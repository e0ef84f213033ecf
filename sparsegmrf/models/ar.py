"""Stationary autoregressions."""

from collections.abc import Collection, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, as_count
from .._base.labels import Nodes, as_labels
from .._base.matrix import MatrixLike, Symmetric
from ..errors import InvalidInputError
from .ar_distance import distance_from_white_noise
from .ar_gaps import Process, Segments, hidden_steps
from .arguments import Step
from .differences import by_complex_step
from .hyperparameter import PRECISION, Hyperparameter, Values
from .log_determinant import LogDeterminant
from .model import Model
from .pattern import Pattern
from .pc import PC, SELDOM, PCDistance, Prior, node_spread
from .sites import leading_sites
from .sparsity import banded
from .starting import starting_precision
from .steps import steps_of, with_hidden

# In steps. A start with a longer memory would have a coefficient that can hardly be told from 1.
_LONGEST_MEMORY = 1e6


class AR(Model, hooks=True):
    """The stationary autoregression xₜ = Σⱼ coefficients[j] · xₜ₋₁₋ⱼ + noise.

    Every node has the variance 1 / precision: that is the marginal precision, not the noise's.

    Parameters
    ----------
    n_or_labels : int, or sequence of times or other labels
        The nodes keep this order.
    order : int
        The number of coefficients.
    step : number, pandas frequency, duration or "position", optional
        The length of one step, such as 1 for years or "MS" for month starts. The times may then come in any order
        and have gaps. "position" takes the labels as consecutive in the order given. So does the default, which
        warns if they are numbers or dates that aren't evenly spaced.

    Notes
    -----
    A number as `step` suits numbers and pandas Periods. For dates it counts days, but only if two of them are one step
    apart. A frequency or a duration suits dates and durations. Days and months follow the wall clock, and weekly and
    monthly dates may fall on any one day of the week or the month. Without `step`, dates with a regular frequency, such
    as month starts or business days, count as evenly spaced. Uneven numbers aren't placed by their values unasked,
    since 202501 may well follow 202412.

    Gaps are treated exactly at every order, and a long one costs no memory.

    With gaps and a higher order, J is dense between one run of `order` consecutive times and the next. Where more
    than 32 times lie between two runs, nodes labelled ("hidden", k), k steps after the earliest time, keep it sparse.
    They follow the given nodes, which are the `sites`, and don't change their distribution. Observe such a field
    with ``at=`` or a projector.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.models.AR(3).field(precision=1.0, coefficients=[0.8]).cov()[0]
    array([1.  , 0.8 , 0.64])
    >>> sg.models.AR([2012, 2016, 2011], step=1).field(coefficients=[0.8]).cov()[0]
    array([1.    , 0.4096, 0.8   ])
    """

    def __init__(self, n_or_labels: Nodes, order: int = 1, *, step: Step | None = None) -> None:
        self._order = as_count(order, "order", least=1)
        times = as_labels(n_or_labels)
        steps = steps_of(times, n_or_labels, step, "AR")
        declared = {"precision": PRECISION, "coefficients": _Stationary(size=self._order)}
        # Consecutive nodes need no segments, as their J is a band.
        self._segments: Segments | None = None
        self._gaps = np.ones(1)
        nodes = times
        if not np.array_equal(steps, np.arange(len(steps))):
            self._gaps = np.diff(np.sort(steps)).astype(np.float64)
            hidden = hidden_steps(steps, self._order)
            self._segments = Segments(np.append(steps, hidden), self._order)
            nodes = with_hidden(times, hidden) if len(hidden) else times
        super().__init__(nodes, declared, **leading_sites(times, nodes))

    def precision(self, /, **hyperparameters: Any) -> sp.csr_array:
        values = self._checked(hyperparameters)
        with np.errstate(all="ignore"):
            if self._segments:
                entries = self._segments.assembly @ _blocks(self._segments, values)
            else:
                entries = self._entries_on(self._layout.matrix, values)
        return self._layout.precision(entries, self, values)

    def log_determinant(self, /, **hyperparameters: Any) -> LogDeterminant:
        values = self._checked(hyperparameters)
        return LogDeterminant(self._logdet_at(values), self.n, partial(by_complex_step, self._logdet_at, values))

    def precision_gradient(self, weights: MatrixLike, names: Collection[str], /, **hyperparameters: Any) -> Values:
        values = self._checked(hyperparameters)
        on_pattern = self._layout.gather(weights)
        if segments := self._segments:
            by_block = segments.assembly.T @ on_pattern
            return by_complex_step(lambda at: (by_block * _blocks(segments, at)).sum(), values, names)
        # Away from the ends all rows are alike, so their weights can go onto the middle row of a short series.
        order = self._order
        rows = self._layout.matrix.rows()
        short = banded(min(self.n, 2 * order + 1), order)
        folded = np.where(rows < order, rows, np.maximum(rows - (self.n - short.n), order))
        sums = np.bincount(short.find(folded, folded + (self._layout.matrix.indices - rows)), on_pattern)
        return by_complex_step(lambda at: sums @ self._entries_on(short, at), values, names)

    def prior_variances(self, /, **hyperparameters: Any) -> Floats:
        return np.full(self.n, 1 / self._checked(hyperparameters)["precision"])

    def starting_values(self, A: sp.csr_array, variance: float | None) -> Values:
        # Without correlation between neighbouring times the effect could not be told from the noise.
        coefficients = np.zeros(self._order)
        coefficients[0] = self._halving
        return {"precision": starting_precision(A, variance), "coefficients": coefficients}

    def pc_distance(self, name: str) -> PCDistance | None:
        if name != "coefficients":
            return super().pc_distance(name)
        if self._order == 1:
            return distance_from_white_noise(self._gaps, "|coefficient| >")
        return distance_from_white_noise(np.ones(1), "|partial autocorrelation| >")

    def default_priors(self, A: sp.csr_array, spread: float) -> Mapping[str, Prior]:
        u = self._halving if self._order == 1 else 0.5
        return {"precision": PC(node_spread(A, spread), SELDOM), "coefficients": PC(u, 0.5)}

    @property
    def _halving(self) -> float:
        """The first coefficient at which times with the usual gap between them have the correlation ½."""
        return 0.5 ** (1 / min(float(np.median(self._gaps)), _LONGEST_MEMORY))

    @cached_property
    def _layout(self) -> Pattern:
        return Pattern(self._segments.pattern if self._segments else banded(self.n, self._order))

    def _entries_on(self, pattern: Symmetric, values: Values) -> Floats:
        """The sum of each node's squared error of prediction from those before it, over that error's variance."""
        n = pattern.n
        order = self._order
        predictors = _predictors(values["coefficients"])
        weights = self._weights(values)
        bands = np.zeros((order + 1, n), weights.dtype)
        for known in range(min(order + 1, n)):
            # The first nodes have fewer predecessors than the order. All the others share one predictor.
            row = np.append(-predictors[known][::-1], 1.0)
            count = n - order if known == order else 1
            for first in range(known + 1):
                products = weights[known] * row[first] * row[first:]
                bands[: known + 1 - first, first : first + count] += products[:, None]
        rows = pattern.rows()
        columns = pattern.indices
        return bands[np.abs(rows - columns), np.minimum(rows, columns)]

    def _weights(self, values: Values) -> Floats:
        """The precision of a node given 0, 1, … order predecessors."""
        return values["precision"] / _errors(_predictors(values["coefficients"]))

    def _logdet_at(self, values: Values) -> Any:
        """The formulas hold for complex numbers too."""
        if self._segments:
            return self._segments.logdet(_process(values["coefficients"])) + self.n * np.log(values["precision"])
        logs = np.log(self._weights(values))
        return logs[: min(self._order, self.n)].sum() + max(self.n - self._order, 0) * logs[-1]


class _Stationary(Hyperparameter):
    """Coefficients are stationary exactly when their partial autocorrelations lie between −1 and 1."""

    def __str__(self) -> str:
        return "the stationary region"

    def _checked(self, value: Any, name: str) -> Any:
        coefficients = super()._checked(value, name)
        with np.errstate(all="ignore"):
            predictors = _predictors(coefficients)
        if not all(abs(predictor[-1]) < 1 for predictor in predictors[1:]):
            raise InvalidInputError(
                f"{name} must be those of a stationary process, which {coefficients.tolist()} are not. "
                "For a unit root, use sparsegmrf.models.RandomWalk."
            )
        return coefficients

    def _elementwise(self) -> Hyperparameter:
        return Hyperparameter(-1, 1, size=self.size)

    def _value(self, free: Any) -> Any:
        coefficients = free[:0]
        for correlation in np.tanh(free / 2):
            coefficients = np.append(coefficients - correlation * coefficients[::-1], correlation)
        return coefficients

    def _free(self, value: Any) -> Any:
        return 2 * np.arctanh([predictor[-1] for predictor in _predictors(value)[1:]])


def _blocks(segments: Segments, values: Values) -> Floats:
    return values["precision"] * segments.blocks(_process(values["coefficients"]))


def _process(coefficients: Floats) -> Process:
    order = len(coefficients)
    predictors = _predictors(coefficients)
    stds = np.sqrt(_errors(predictors))
    # Each step of a stationary state is its prediction from the older ones, plus an independent error.
    root = np.diag(stds[:order])
    for known in range(1, order):
        root[known] += predictors[known][::-1] @ root[:known]
    return Process(coefficients, stds[order], root)


def _errors(predictors: list[Floats]) -> Floats:
    """The share of a node's variance that each of these predictors leaves."""
    correlation = np.array([0.0, *(predictor[-1] for predictor in predictors[1:])])
    return np.cumprod((1 - correlation) * (1 + correlation))


def _predictors(coefficients: Floats) -> list[Floats]:
    """The best predictor from 0, 1, … order predecessors, by the Durbin–Levinson recursion run backwards."""
    found = [coefficients]
    while len(longer := found[-1]):
        shorter = longer[:-1]
        correlation = longer[-1]
        found.append((shorter + correlation * shorter[::-1]) / ((1 - correlation) * (1 + correlation)))
    return found[::-1]
