"""The maximum of the likelihood on a graph, and the nodes to blame where there is none.

There is a maximum exactly if S's entries on the graph belong to some positive definite matrix (Dempster 1972). If not,
there is a semidefinite D on the graph with tr(SD) = 0, and the likelihood rises for ever along it.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from ..._base.arrays import EPSILON, Floats, Integers
from ..._base.labels import describe
from ...errors import ConvergenceError, InvalidInputError
from .columns import Columns
from .log_determinant import factoring
from .newton import CEILING, RUNAWAY, Iterate, bound_by_step, minimise
from .optimality import Problem
from .pattern import Pattern
from .regressions import decomposable_maximum, exactly_related
from .whitened import is_affordable, minimise_whitened

# Where rounding stops the search short of its tolerance, the bound for each node must still be below this.
_ACCEPTED = 1e-5
# At these precisions the search pauses, to see whether the graph among the most precise nodes has a maximum. If it has
# none, neither has the whole graph. So few nodes show that in a moment, by exact Newton steps.
_PAUSES = (1e3, 1e4, 1e5, 1e6)
_SUSPECTS = 40
# The nodes to blame are those whose precision is at least this power of the largest.
_FELLOWS = 0.4
_CLIQUES_TRIED = 50
# The start takes a pair to leave at least this share of the variance unexplained, so that it can be factored.
_LEAST_UNEXPLAINED = 1e-10


def maximise(columns: Columns, pattern: Pattern, tol: float) -> Iterate:
    """Raises InvalidInputError if there is no maximum, and ConvergenceError if it isn't reached."""
    found = approach_maximum(columns, pattern, tol)
    if is_reached(found, tol):
        return found
    precisions = found.point.values[: pattern.n]
    node = int(precisions.argmax())
    neighbours = np.count_nonzero((pattern.rows == node) != (pattern.columns == node))
    blamed = describe(columns.labels.at(_most_precise(precisions)))
    limit = " in double precision" if precisions[node] > RUNAWAY else ""
    # With few rows to spare, any columns are nearly collinear.
    rows = "Add rows, leave" if columns.correlations.samples <= 2 * (neighbours + 1) else "Leave"
    raise ConvergenceError(
        "The maximum of the likelihood was not reached, as nearly collinear columns make J too ill-conditioned for "
        f"Newton's method{limit}, most of all at {blamed}. Its neighbours explain all but "
        f"{1 / precisions[node]:.0e} of the variance of node {columns.labels.name(node)}. "
        f"{rows} out some of those columns, or remove edges among them."
    )


def is_reached(found: Iterate, tol: float) -> bool:
    return found.bound <= max(tol, _ACCEPTED * found.point.pattern.n)


def approach_maximum(columns: Columns, pattern: Pattern, tol: float, start: sp.csr_array | None = None) -> Iterate:
    """The best J that can be found. Raises InvalidInputError if there is no maximum."""
    samples = columns.correlations.samples
    if (clique := _large_clique(pattern, samples)) is not None:
        raise InvalidInputError(
            f"The likelihood has no maximum: the graph joins all of the {describe(columns.labels.at(clique))} to each "
            f"other, which takes more than {len(clique):,} rows, and there are {samples:,}. Add rows, or remove edges."
        )
    problem = Problem(pattern, columns.correlations.on(pattern), 0.0)
    if 2 * pattern.edges == pattern.n * (pattern.n - 1) and (inverse := _inverse(problem)):
        return inverse
    exact = decomposable_maximum(columns.correlations, pattern)
    if exact is not None and (point := factoring(pattern)(exact)):
        return Iterate(point, problem.objective(exact, point.logdet), 0.0)
    values = _pairwise_start(problem) if start is None else pattern.values_of(start)
    for ceiling in (*_PAUSES, CEILING):
        found = minimise(problem, values, tol, ceiling)
        values = found.point.values
        if values.max() <= ceiling or found.bound <= tol:
            break
        _require_maximum(columns, problem, np.sort(np.argsort(-values[: pattern.n], kind="stable")[:_SUSPECTS]))
    if is_reached(found, tol):
        return found
    _refuse_runaway(columns, found, np.arange(pattern.n))
    if is_affordable(pattern):
        found = minimise_whitened(problem, columns.correlations.whole(), found, tol)
        _refuse_runaway(columns, found, np.arange(pattern.n))
    # Rounding has stopped the search. Its bound is linear in the residuals, but without a penalty the gap is quadratic.
    residuals = problem.residuals(found.point.values, found.point.covariances)
    found = found._replace(bound=min(found.bound, problem.unpenalised_bound(found.point.values, residuals)))
    if is_reached(found, tol) or found.point.values.max() > RUNAWAY:
        return found
    return found._replace(bound=min(found.bound, bound_by_step(problem, found.point)))


def _pairwise_start(problem: Problem) -> Floats:
    """The identity, moved towards each edge's own 2 × 2 inverse by a share that keeps the sum definite.

    From the identity itself, strong correlations take hundreds of damped steps.
    """
    pattern = problem.pattern
    is_edge = pattern.counts - 1
    degrees = np.maximum(pattern.node_sums(is_edge), 1)
    shares = is_edge / np.maximum(degrees[pattern.rows], degrees[pattern.columns])
    rho = problem.correlations
    weights = shares / np.maximum(1 - rho**2, _LEAST_UNEXPLAINED)
    values = -weights * rho
    values[: pattern.n] = 1 + pattern.node_sums(weights - shares)
    return values


def _inverse(problem: Problem) -> Iterate | None:
    """The maximum on a complete graph is S⁻¹, unless S is singular to working precision."""
    pattern = problem.pattern
    root, failed = lapack.dpotrf(pattern.dense(problem.correlations))
    if failed:
        return None
    values = pattern.values_of(lapack.dpotri(root)[0])
    if not values.max() * 100 * pattern.n * EPSILON < 1 or (point := factoring(pattern)(values)) is None:
        return None
    return Iterate(point, problem.objective(values, point.logdet), 0.0)


def _require_maximum(columns: Columns, problem: Problem, nodes: Integers) -> None:
    """Raise if the likelihood of these nodes alone has no maximum."""
    pattern = Pattern.of(problem.pattern.sparse(problem.pattern.counts)[nodes][:, nodes])
    part = Problem(pattern, columns.correlations.among(nodes).on(pattern), 0.0)
    # Any finite bound proves that there is a maximum.
    _refuse_runaway(columns, minimise(part, 2 - pattern.counts, np.finfo(float).max), nodes)


def _refuse_runaway(columns: Columns, found: Iterate, nodes: Integers) -> None:
    precisions = found.point.values[: len(nodes)]
    if np.isfinite(found.bound) or precisions.max() < RUNAWAY:
        return
    samples = columns.correlations.samples
    related = exactly_related(columns.correlations.among(nodes), found.point.pattern, _most_precise(precisions))
    blamed = nodes[related]
    if len(blamed):
        raise InvalidInputError(
            f"The likelihood has no maximum, to working precision: the {samples:,} rows fit exact linear relations "
            f"among the {describe(columns.labels.at(blamed))}, so their precision grows without bound. Add rows, or "
            "remove edges among them."
        )


def _most_precise(precisions: Floats) -> Integers:
    return np.flatnonzero(precisions >= min(precisions.max(), precisions.max() ** _FELLOWS))


def _large_clique(pattern: Pattern, size: int) -> Integers | None:
    """A clique of at least this size, if a greedy search from the nodes with most neighbours finds one."""
    graph = pattern.sparse(np.ones(len(pattern.rows)))
    reach = np.diff(graph.indptr)
    for node in np.argsort(-reach, kind="stable")[:_CLIQUES_TRIED]:
        members = graph.indices[graph.indptr[node] : graph.indptr[node + 1]]
        members = members[reach[members] >= size]
        while len(members) >= size:
            joined = np.diff(graph[members][:, members].indptr)
            if joined.min() == len(members):
                return members
            members = members[joined > joined.min()] if joined.max() > joined.min() else members[1:]
    return None
