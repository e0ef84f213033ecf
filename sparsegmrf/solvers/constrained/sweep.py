"""Factor J under a chain of overlapping constraints, in one sweep of the front that `frontal.py` describes.

Each constraint joins its nodes as edges would, and a front of w slots costs about n w² operations and n w numbers.
On a state-space model the sweep is the information filter, and the pass back is its smoother.

w is up to twice the nodes in a cross-section of the field, and 9 for a smooth trend. Given that prior's null space, its
evidence exceeds a Kalman filter's exact diffuse likelihood by a constant, which doesn't depend on the variances.
"""

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ..._base.arrays import EPSILON, Floats, Integers, as_columns, inner
from ..._base.matrix import MatrixLike, Symmetric, as_finite_csr, owners
from ..._runtime.accuracy import warn_if_inaccurate
from ..._runtime.memory import require_memory
from ..diagnostics.decomposition import fixed_noise
from ..diagnostics.messages import not_positive_definite
from ..interface import require_pattern
from .eliminated import ACCURATE, EliminatedFactor, LostDigits, require_curved
from .frontal import (
    BROKEN_DOWN,
    Entry,
    Front,
    Steps,
    Weights,
    eliminate,
    find_variances,
    gather_potentials,
    substitute_back,
)
from .properness import indistinct_constraints
from .sparse_rows import marks, rows_of

# The front has as many spare slots as open nodes, but within these bounds.
_FEWEST_SPARE = 6
_MOST_SPARE = 32
# A node that J doesn't hold counts as this much looser than the loosest other node of its constraints.
_LOOSER = 100
# With an estimated error above this, the field may be improper.
_SUSPECT = 1e-3
# The rounding of J's own entries costs any method some digits. The sweep is to blame if it loses this many times more.
_EXCESS = 100
# A waiting node's coefficients may grow by the root of these. The wide ceiling only keeps them from overflow, and suits
# precise observations. The low one suits recursions with growing solutions, and constants, which grow and then cancel.
WIDE_CEILING = 1e30
LOW_CEILING = 10.0


class Sweep:
    """The order in which nodes enter the front, for one pattern of J and for independent, non-empty rows A."""

    def __init__(self, pattern: Symmetric, A: sp.csr_array) -> None:
        touched = marks(A)
        graph = sp.csr_array(marks(pattern) + touched.T @ touched)
        timings = (_timing(graph, order) for order in _orders(graph))
        most_open, order, position, closing = min(timings, key=lambda timing: timing[0])
        ready = np.maximum.reduceat(position[A.indices], A.indptr[:-1]) + 1
        self.row_order = np.argsort(ready, kind="stable")
        self.A = A[self.row_order]
        self.entry = Entry(order, closing, ready[self.row_order])
        self.width = most_open + min(max(most_open, _FEWEST_SPARE), _MOST_SPARE)


def _orders(graph: sp.csr_array) -> list[Integers]:
    """The nodes' own order and a banded one, and both with any hubs, such as an intercept, in front."""
    degree = np.diff(graph.indptr)
    orders: list[Integers] = [np.arange(len(degree))]
    # A dense row leaves no band, and its neighbours would take long to sort.
    if degree.max() <= 10 * len(degree) ** 0.5:
        orders.append(reverse_cuthill_mckee(graph, symmetric_mode=True))
    is_hub = degree > 3 * np.median(degree) + 20
    if is_hub.any():
        others = np.flatnonzero(~is_hub)
        banded = others[reverse_cuthill_mckee(graph[others][:, others], symmetric_mode=True)]
        orders += [np.concatenate([np.flatnonzero(is_hub), rest]) for rest in (others, banded)]
    return orders


def _timing(graph: sp.csr_array, order: Integers) -> tuple[int, Integers, Integers, Integers]:
    """The most nodes that are open at once, the order, each node's position in it, and the time when each closes."""
    n = len(order)
    position = np.empty(n, np.int64)
    position[order] = np.arange(n)
    closing = np.maximum.reduceat(position[graph.indices], graph.indptr[:-1]) + 1
    still_open = np.arange(n + 1) - np.cumsum(np.bincount(closing))
    return int(still_open.max()), order.astype(np.int64), position, closing


class SweptFactor(EliminatedFactor):
    """Its inverse is J's covariance under Ax = 0.

    Parameters
    ----------
    log_gram : float
        ln det AAᵀ, which takes the determinant of the sweep's pivots to that of an orthonormal basis.
    strict : bool
        Whether to raise `LostDigits`, and not to warn, where the sweep is to blame for an inaccurate answer.
    ceiling : float
        The most that a node counts as held, over its own precision, in the choice of pivots.
    e : ndarray, optional
        The rows' values, for `point`.
    """

    def __init__(
        self, sweep: Sweep, J: Symmetric, log_gram: float, strict: bool, ceiling: float, e: Floats | None = None
    ) -> None:
        super().__init__(J.n)
        self._width = sweep.width
        self._log_gram = log_gram
        values = np.zeros(sweep.A.shape[0]) if e is None else e[sweep.row_order]
        self._steps, status = _eliminated(sweep, J, values, ceiling)
        if status == BROKEN_DOWN:
            raise LostDigits if strict else indistinct_constraints()
        if status < J.n:
            # The pivot is the curvature along this direction.
            direction = self._from_noise(np.eye(1, status + 1, status))[0]
            require_curved(J, direction)
            raise LostDigits if strict else not_positive_definite(J, "semidefinite", direction)
        self._step_of = np.empty(J.n, np.int64)
        self._step_of[self._steps.node] = np.arange(J.n)
        self._variances = self._find_variances(sp.csr_array((0, J.n)))[0][self._step_of]
        self._check(J, strict)

    def _check(self, J: Symmetric, strict: bool) -> None:
        """Rounding moves each entry of the front by ε times its peak, and the answers by that times the variance."""
        peaks = self._steps.peak[self._step_of]
        error = EPSILON * inner(peaks, self._variances)
        if not np.isfinite(error):
            raise LostDigits if strict else indistinct_constraints()
        if error > _SUSPECT:
            direction = fixed_noise(J.n) * np.sqrt(self._variances)
            for _ in range(3):
                direction = self.solve(peaks * direction)
                direction /= np.abs(direction).max()
            require_curved(J, direction)
        unavoidable = EPSILON * inner(np.abs(J.diagonal()), self._variances)
        if strict and error > max(ACCURATE, _EXCESS * unavoidable):
            raise LostDigits
        warn_if_inaccurate(error)

    def point(self) -> Floats:
        """The x with Ax = e for which xᵀJx is least."""
        return self._from_noise(self._steps.constant[None])[0]

    def solve(self, b: ArrayLike) -> Floats:
        given = as_columns(b, self.shape[0], "b")
        vectors = np.array(np.atleast_2d(given.T), order="C")
        means = np.empty(vectors.shape)
        gather_potentials(self._steps, vectors, np.zeros(self._width), means)
        return self._from_noise(means).T.reshape(given.shape)

    def color(self, z: ArrayLike) -> Floats:
        given = as_columns(z, self.shape[0], "z")
        noise = np.atleast_2d(given.T) * np.sqrt(self._steps.variance)
        return self._from_noise(noise).T.reshape(given.shape)

    def logdet(self) -> float:
        return float(self._steps.log_pivot.sum()) - self._log_gram

    def inverse_diagonal(self) -> Floats:
        return self._variances.copy()

    def linear_var(self, A: MatrixLike) -> Floats:
        """Each row costs the steps from its first node to its last."""
        given = as_finite_csr(A, "A", self.shape[0])
        by_step = sp.csr_array((given.data, self._step_of[given.indices], given.indptr), shape=given.shape)
        by_step.sort_indices()
        used = np.flatnonzero(np.diff(by_step.indptr))
        used = used[np.argsort(-by_step.indices[by_step.indptr[used + 1] - 1], kind="stable")]
        result = np.zeros(given.shape[0])
        result[used] = self._find_variances(by_step[used])[1]
        return result

    def covariances_on_pattern(self, pattern: sp.csr_array) -> Floats:
        """Two nodes in standard units have a sum whose variance is 2 + 2 · their correlation."""
        require_pattern(pattern, self.shape[0])
        pairs = np.column_stack([owners(pattern), pattern.indices])
        std = np.sqrt(self._variances)[pairs]
        values = std[:, 0] * std[:, 1]
        distinct = np.flatnonzero((pairs[:, 0] != pairs[:, 1]) & (values > 0))
        arrays = 1 / std[distinct].ravel(), pairs[distinct].ravel(), 2 * np.arange(len(distinct) + 1)
        values[distinct] *= 0.5 * self.linear_var(sp.csr_array(arrays, shape=(len(distinct), self.shape[0]))) - 1
        return values

    def _from_noise(self, noise: Floats) -> Floats:
        x = np.zeros((len(noise), self.shape[0]))
        substitute_back(self._steps, np.ascontiguousarray(noise), np.zeros(self._width), x)
        return x

    def _find_variances(self, by_step: sp.csr_array) -> tuple[Floats, Floats]:
        """Of the steps' nodes, and of these rows."""
        of_steps = np.empty(self.shape[0])
        of_rows = np.empty(by_step.shape[0])
        covariance = np.zeros((self._width, self._width))
        find_variances(self._steps, rows_of(by_step), covariance, np.empty(self._width), of_steps, of_rows)
        return np.maximum(of_steps, 0.0), np.maximum(of_rows, 0.0)


def _eliminated(sweep: Sweep, J: Symmetric, e: Floats, ceiling: float) -> tuple[Steps, int]:
    n = J.n
    width = sweep.width
    require_memory(8 * n * (width + 10), f"Sweeping a front of {width:,} nodes along a chain of constraints")
    h, peak, values, log_scale, work = np.zeros((5, width))
    front = Front(
        np.full(width, -1), np.zeros((width, width)), h, peak, np.zeros((width, width)), values, log_scale, work
    )
    node, slot = np.zeros((2, n), np.int64)
    steps = Steps(node, slot, np.zeros((n, width)), *np.zeros((4, n)))
    weights = Weights(_positive_weights(np.abs(J.diagonal()), sweep.A), ceiling)
    return steps, eliminate(rows_of(J), rows_of(sweep.A), e, sweep.entry, weights, np.full(n, -1), front, steps)


def _positive_weights(diagonal: Floats, A: sp.csr_array) -> Floats:
    """J's diagonal, where a node without a precision gets one on its own scale from the constraints that it is in."""
    weights = diagonal.copy()
    owner = owners(A)
    squares = np.maximum(A.data**2, 1e-200)
    # Each round reaches the next integral of a noisy node, as from an acceleration to a slope and to a level.
    for _ in range(4):
        own = weights[A.indices]
        if own.all():
            break
        loosest = np.minimum.reduceat(np.where(own > 0, own / squares, np.inf), A.indptr[:-1])[owner]
        reached = (own == 0) & np.isfinite(loosest)
        np.maximum.at(weights, A.indices[reached], squares[reached] * loosest[reached] / _LOOSER)
    known = weights[weights > 0]
    return np.where(weights > 0, weights, known.min() if len(known) else 1.0)
