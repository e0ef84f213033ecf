"""Gaussian belief propagation as users see it: a function, and a solver for fields."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._base.arrays import Floats, Integers, as_columns, as_count, as_vector, read_only
from ..._base.indexes import require_same_rows
from ..._base.labels import Nodes, as_labels
from ..._base.matrix import MatrixLike, Symmetric
from ..._native.symmetry import checked_symmetric
from ...errors import InvalidInputError, UnsupportedQueryError
from ..definiteness import probe
from ..interface import Factor, Solver
from .blocks.feedback import BlockFeedback
from .blocks.graph import BlockGraph
from .blocks.nodes import VectorNodes, as_sizes, vector_nodes
from .feedback import Feedback
from .methods import Method, choose
from .regrouped import Grouping, Regrouped
from .scalar_graph import ScalarGraph
from .settings import Settings


@dataclass(frozen=True, eq=False, repr=False)
class BeliefPropagationResult:
    """The result of `belief_propagation`, whose arrays are read-only.

    Attributes
    ----------
    mean : ndarray, shape (n,)
        The solution of J mean = h.
    var : ndarray, shape (n,), or None
        Approximate unless `exact_variances`. None where J's own precision messages don't settle.
    cov_blocks : ndarray, shape (nodes, size, size), or list of ndarray, or None
        Each node's own covariance, with `var` on the diagonals, and exact or None where that is. It is a list where the
        sizes differ.
    exact_variances : bool
        Whether the graph, less the feedback nodes, is a forest.
    logdet : float or None
        ln det J, where the variances are exact.
    method : str
        "two-pass", "accelerated", "loaded" or a plain schedule's name, followed by " with feedback" if used.
        `belief_propagation` describes them.
    iterations : int
        How many iterations ran.
    residual : float
        ‖J mean − h‖ / ‖h‖, computed afresh from `mean`. For h = 0 it is absolute.
    history : ndarray, shape (iterations + 1,)
        The residual at the start and after each iteration.
    feedback : ndarray, shape (k,)
        The positions of the feedback nodes among the nodes.
    feedback_var : ndarray, shape (k * size,)
        The variances of their entries, which are exact even where `var` is None.
    """

    mean: Floats
    var: Floats | None
    exact_variances: bool
    logdet: float | None
    method: str
    iterations: int
    residual: float
    history: Floats
    feedback: Integers
    feedback_var: Floats
    _precision: Floats | None = field(default=None)
    cov_blocks: Floats | list[Floats] | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        variances = "no" if self.var is None else "exact" if self.exact_variances else "approximate"
        return (
            f"<belief propagation ({self.method}): residual {self.residual:.2g} after {self.iterations} "
            f"iterations, {variances} variances>"
        )


def belief_propagation(
    J: MatrixLike,
    h: ArrayLike,
    tol: float = 1e-8,
    max_iter: int | None = None,
    schedule: str = "auto",
    damping: float = 0.0,
    feedback: Nodes | None = None,
    start: BeliefPropagationResult | ArrayLike | None = None,
    *,
    size: int | ArrayLike = 1,
    callback: Callable[[int, float], object] | None = None,
    progress: bool = False,
) -> BeliefPropagationResult:
    """Solve J mean = h by passing messages along J's edges, in memory proportional to them.

    The mean is exact to `tol`. The variances are exact on a forest, and otherwise approximate.

    With `size`, a node is a vector of consecutive rows, and node i tells j the precision −Jⱼᵢ Pᵢ∖ⱼ⁻¹ Jᵢⱼ, where Pᵢ∖ⱼ is
    its own block plus its other messages. That costs about size³ operations. Only cycles among such nodes then count.

    Parameters
    ----------
    J : sparse matrix or array_like, shape (n, n)
        The precision matrix, symmetric and positive definite.
    h : array_like, shape (n,)
        The potential vector.
    tol : float
        For the true relative residual ‖J mean − h‖ / ‖h‖, and for each row's residual against that row's own size.
        The iteration also goes on until the estimated relative error is below 100 · tol, if rounding allows that.
    max_iter : int, optional
        The default is max(20 n, 2000) for "auto". The other schedules get 10,000, and as many again for as long as
        those halve the residual.
    schedule : {"auto", "sequential", "synchronous", "residual"}
        "auto" takes two passes on a forest. Elsewhere it accelerates the messages by conjugate gradients,
        and converges for any positive definite J. The others are the textbook iteration, which is sure to
        converge only if J is walk-summable: in node order, all at once on threads, or largest change first.
    damping : float in [0, 1)
        The share of its old value that a message keeps, which can calm means that oscillate. With "auto" it affects
        only the precisions.
    feedback : sequence of positions, or int, optional
        Feedback nodes, or the most to choose. Variances are exact at them, and everywhere if they cut every
        cycle. Each costs one more solve and n more numbers, for each of its entries. The choice prunes the graph's
        trees, takes the node with the strongest partial correlations to what remains, and repeats.
    start : BeliefPropagationResult or array_like, optional
        An earlier result, for this J and h or for others of their size, or a guess at the mean.
    size : int or array_like of int
        The number of rows in every node, or in each. `feedback` counts and numbers these nodes.
    callback : callable, optional
        Called with the iteration's number and its residual.
    progress : bool
        Show a progress bar on standard error.

    Returns
    -------
    BeliefPropagationResult
        The mean and the variances, with the method that ran and the history of its residual.

    Raises
    ------
    ConvergenceError
        With the residual's history, and a remedy.
    NotPositiveDefiniteError
        If diagonal dominance, a short Lanczos probe or the iteration shows that. Passing them is no proof.

    Warns
    -----
    IllConditionedWarning
        If J is so ill-conditioned that the mean's estimated relative error stays above 1e-4.

    Notes
    -----
    A message has a precision, which depends on J alone, and a potential, which is linear in h. The schedule "auto" runs
    one of three methods, which the result names:

    - "two-pass" goes from a forest's leaves to its roots, and back. It also decides whether J is definite.
    - "accelerated" lets the precisions settle first. A forward and a backward sweep of the potentials then precondition
      conjugate gradients.
    - "loaded" does the same where J's own precisions don't settle, or their sweeps are unstable. Messages run on J with
      a raised diagonal, and conjugate gradients on J itself correct for that. The variances are never that matrix's.

    After half of its default `max_iter`, "auto" also tries conjugate gradients without the sweeps, so the history may
    jump there. Under the schedule "residual", n sends count as one iteration. Precisions have settled once they change
    by less than 1e-8 of themselves, or `tol` if that is less, within 50,000 rounds.

    The residual never exceeds `tol`. If h lies only on nodes whose units are many decades smaller than their
    neighbours', even the exact mean has a larger one once it is rounded. This function then raises, while a field with
    ``solver="gabp"``, which reports no residual, answers.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> ring = [[3, -1, 0, -1], [-1, 3, -1, 0], [0, -1, 3, -1], [-1, 0, -1, 3]]
    >>> result = sg.solvers.belief_propagation(ring, [1, 1, 1, 1])
    >>> result.mean.round(6), result.var.round(3), result.exact_variances
    (array([1., 1., 1., 1.]), array([0.447, 0.447, 0.447, 0.447]), False)
    >>> sg.solvers.belief_propagation(ring, [1, 1, 1, 1], feedback=1).var.round(3)
    array([0.467, 0.467, 0.467, 0.467])

    As two nodes of size 2, the ring has no cycle.

    >>> result = sg.solvers.belief_propagation(ring, [1, 1, 1, 1], size=2)
    >>> result.method, 15 * result.cov_blocks[0]
    ('two-pass', array([[7., 3.],
           [3., 7.]]))
    """
    settings = Settings(tol, max_iter, schedule, damping, callback, progress)
    matrix = checked_symmetric(J)
    potential = as_vector(h, matrix.n, "h")
    # Scalar nodes are spared the arrays that describe vector nodes.
    nodes = None if type(size) is int and size == 1 else _nodes_of(as_sizes(size, matrix.n))
    warm = None
    if isinstance(start, BeliefPropagationResult):
        warm = start._precision
        start = start.mean
    guess = None if start is None else as_vector(start, matrix.n, "start")
    require_same_rows(h, "h", {"J": J})
    require_same_rows(start, "start", {"J": J, "h": h})
    positions_of = as_labels(matrix.n if nodes is None else len(nodes.sizes)).positions
    method, cuts = _prepare(matrix, nodes, settings, _checked_feedback(feedback, positions_of), warm)
    method.expect_variances()
    with _reporter(settings) as report:
        mean, history = method.solve(potential, guess, report, strict=True)
    variances = blocks = None
    if (covariances := method.covariances()) is not None:
        variances = read_only(_variances(nodes, covariances))
        blocks = variances.reshape(-1, 1, 1) if nodes is None else nodes.split(read_only(covariances))
    logdet = method.logdet()
    return BeliefPropagationResult(
        mean=read_only(mean),
        var=variances,
        cov_blocks=blocks,
        exact_variances=logdet is not None,
        logdet=logdet,
        method=method.name,
        iterations=len(history) - 1,
        residual=history[-1],
        history=read_only(np.array(history)),
        feedback=read_only(cuts),
        feedback_var=read_only(method.feedback_variances() if isinstance(method, Feedback) else np.empty(0)),
        _precision=method.precision,
    )


class BeliefPropagation(Solver):
    """Gaussian belief propagation as a field's solver.

    The field gives means and covariance blocks to `tol`. It gives variances, the log determinant and draws only where
    they are exact: on a forest, or with feedback nodes that cut every cycle. On a field of vector nodes the messages
    pass between those, and only cycles among them count. `belief_propagation` describes the settings in full.

    Parameters
    ----------
    tol : float
        The tolerance of the stopping rule.
    max_iter : int, optional
        The most iterations for one right-hand side.
    schedule : {"auto", "sequential", "synchronous", "residual"}
        The order of the messages. Only "auto" converges for every positive definite J.
    damping : float in [0, 1)
        The share of its old value that a message keeps.
    feedback : sequence of labels, or int, optional
        The feedback nodes, or the most to choose. An entry of a vector node stands for the whole node.
    callback : callable, optional
        Called with each iteration's number and residual.
    progress : bool
        Whether to show a progress bar on standard error.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> ring = [[3, -1, 0, -1], [-1, 3, -1, 0], [0, -1, 3, -1], [-1, 0, -1, 3]]
    >>> solver = sg.solvers.BeliefPropagation(feedback=["a"])
    >>> 15 * sg.GMRF(ring, labels=["a", "b", "c", "d"], solver=solver).var()
    array([7., 7., 7., 7.])
    """

    _takes_symmetric = True
    _grouping: Grouping | None = None

    def __init__(
        self,
        tol: float = 1e-8,
        max_iter: int | None = None,
        schedule: str = "auto",
        damping: float = 0.0,
        feedback: Nodes | None = None,
        *,
        callback: Callable[[int, float], object] | None = None,
        progress: bool = False,
    ) -> None:
        self._settings = Settings(tol, max_iter, schedule, damping, callback, progress)
        self._feedback = _checked_feedback(feedback, lambda nodes, *_, **__: copy(nodes))

    def factor(self, J: MatrixLike) -> Factor:
        matrix = checked_symmetric(J)
        feedback = _checked_feedback(self._feedback, as_labels(matrix.n).positions)
        grouping = self._grouping
        # The sizes say nothing of a matrix on other nodes than the field's own.
        if grouping is None or grouping.sizes.sum() != matrix.n:
            return _Propagation(matrix, None, self._settings, feedback)
        if not isinstance(feedback, int):
            feedback = np.unique(grouping.owners()[feedback])
        factor = partial(_Propagation, nodes=_nodes_of(grouping.sizes), settings=self._settings, feedback=feedback)
        return factor(matrix) if grouping.order is None else Regrouped(matrix, grouping.order, factor)

    def _arguments(self) -> dict[str, Any]:
        settings = {name: value for name, value in vars(self._settings).items() if name != "callback"}
        return settings | {"feedback": self._feedback}

    def _with_positions(self, positions_of: Callable[..., Integers]) -> "BeliefPropagation":
        solver = copy(self)
        solver._feedback = _checked_feedback(self._feedback, positions_of)
        return solver

    def _with_sizes(self, sizes: Integers, rows: Integers | None = None) -> "BeliefPropagation":
        solver = copy(self)
        solver._grouping = Grouping.of(sizes, rows)
        return solver

    def _restricted(self, kept: Integers) -> "BeliefPropagation":
        solver = self._with_positions(lambda nodes, *_, **__: np.flatnonzero(np.isin(kept, nodes)))
        if self._grouping is not None:
            solver._grouping = self._grouping.restricted(kept)
        return solver


class _Propagation(Factor):
    _name = "Belief propagation"

    def __init__(self, matrix: Symmetric, nodes: VectorNodes | None, settings: Settings, feedback: Any) -> None:
        super().__init__(matrix.n)
        self._nodes = nodes
        self._method = _prepare(matrix, nodes, settings, feedback, None)[0]
        self._logdet = self._method.logdet()
        self.solves_exactly = self._logdet is not None

    def solve(self, b: ArrayLike) -> Floats:
        return self._solve(as_columns(b, self.shape[0], "b"), to_rounding=False)

    def _solve_to_rounding(self, b: Floats) -> Floats:
        return self._solve(b, to_rounding=True)

    def _solve(self, given: Floats, *, to_rounding: bool) -> Floats:
        columns = given[:, None] if given.ndim == 1 else given
        result = np.empty(columns.shape)
        for k in range(columns.shape[1]):
            with _reporter(self._method.settings) as report:
                result[:, k] = self._method.solve(columns[:, k], report=report, to_rounding=to_rounding)[0]
        return result.reshape(given.shape)

    def logdet(self) -> float:
        return self._require_exact("the log determinant")

    def inverse_diagonal(self) -> Floats:
        self._require_exact("variances", " estimate_var() gives estimates with their errors.")
        return _variances(self._nodes, np.array(self._method.covariances()))

    def _node_covariances(self) -> Floats | None:
        return None if self._logdet is None else np.array(self._method.covariances())

    def color(self, z: ArrayLike) -> Floats:
        self._require_exact("draws")
        return self._method.color(as_columns(z, self.shape[0], "z"))

    def _require_exact(self, query: str, other_way: str = "") -> float:
        if self._logdet is None:
            raise UnsupportedQueryError(
                f'Belief propagation cannot give {query} exactly on a graph with cycles. Use solver="cholesky", or '
                f"BeliefPropagation(feedback=...) with enough nodes to cut every cycle.{other_way}"
            )
        return self._logdet


def _checked_feedback(feedback: Any, positions_of: Callable[..., Any]) -> Any:
    """How many nodes to choose, or the nodes as `positions_of` gives them."""
    if feedback is None:
        return 0
    if isinstance(feedback, bool | float | np.bool_ | np.floating):
        raise InvalidInputError(f"feedback must be a list of nodes or a whole number of them, not {feedback!r}.")
    if isinstance(feedback, int | np.integer):
        return as_count(feedback, "feedback")
    return positions_of(feedback, "feedback", distinct=True)


def _nodes_of(sizes: Integers) -> VectorNodes | None:
    """None if all are scalars, which have quicker kernels."""
    return vector_nodes(sizes) if (sizes > 1).any() else None


def _variances(nodes: VectorNodes | None, covariances: Floats) -> Floats:
    return covariances if nodes is None else covariances[nodes.diagonal]


def _prepare(
    matrix: Symmetric, nodes: VectorNodes | None, settings: Settings, feedback: Any, warm: Floats | None
) -> tuple[Method, Integers]:
    """The method, and the feedback nodes."""
    graph = ScalarGraph(matrix) if nodes is None else BlockGraph(matrix, nodes)
    # The two passes decide definiteness themselves, in a fraction of the time that probing would take for blocks.
    if not (isinstance(graph, BlockGraph) and graph.is_forest and isinstance(feedback, int)):
        probe(matrix)
    cuts = graph.cuts(feedback) if isinstance(feedback, int) else feedback
    if not len(cuts):
        return choose(graph, settings, warm), cuts
    if nodes is None:
        return Feedback(matrix, settings, cuts, warm), cuts
    return BlockFeedback(matrix, settings, nodes, cuts, warm), cuts


@contextmanager
def _reporter(settings: Settings) -> Iterator[Callable[[int, float], object] | None]:
    if not settings.progress:
        yield settings.callback
        return
    from tqdm.auto import tqdm  # slow to load, and seldom wanted

    # Residuals fall about geometrically, so the bar counts their digits.
    digits = -np.log10(settings.tol)
    layout = "{l_bar}{bar}| {elapsed}{postfix}"
    with tqdm(desc="belief propagation", total=1.0, bar_format=layout, miniters=0) as bar:

        def report(iteration: int, residual: float) -> None:
            bar.set_postfix_str(f"iteration {iteration}, residual {residual:.1e}", refresh=False)
            bar.update(max(0.0, -np.log10(max(residual, settings.tol)) / digits - bar.n))
            if settings.callback:
                settings.callback(iteration, residual)

        yield report
