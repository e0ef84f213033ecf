"""The graphical lasso for one penalty: split it into components, and choose a method for each."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from ..._base.arrays import EPSILON
from ..._base.labels import describe
from ..._native.limits import DENSE_LIMIT
from ..._runtime.memory import require_memory
from ...errors import ConvergenceError, InvalidInputError
from .columns import Columns
from .correlations import Correlations
from .descent import solve_by_descent
from .log_determinant import analyse
from .optimality import Solution
from .pattern import Pattern
from .screening import screen
from .working_set import solve_by_newton

# The sweeps keep four dense matrices, which then take 2 GB.
_MOST_DENSE = 8000
# Newton's method wins while the sparse factor takes less than this share of a dense one's flops. On a grid of 2,000
# nodes it took 1.3 times as long as the sweeps at 0.004, and over five times as long at 0.03.
_FILLED = 0.002
# A small component is hard if a row of |S| sums to this many penalties, which is about W's condition. From 60 to 300
# such nodes, Newton's method took up to 6 s or stalled, and the sweeps took up to 1.1 s. On few nodes both are quick.
_HARD = 300
_FEW_NODES = 40


def solve_penalised(columns: Columns, penalty: float, tol: float, start: sp.csr_array | None = None) -> Solution:
    """`start` is the answer for a nearby penalty."""
    n = columns.correlations.n
    if penalty == 0:
        return _without_penalty(columns)
    if start is None:
        start = sp.eye_array(n, format="csr")
    groups, likely = screen(columns.correlations, penalty)
    is_alone = np.ones(n, bool)
    parts = []
    for nodes in groups:
        is_alone[nodes] = False
        share = tol * len(nodes) / n
        correlations = columns.correlations.among(nodes)
        part = _solve_group(correlations, penalty, share, start[nodes][:, nodes], likely[nodes][:, nodes])
        if part.bound > share:
            remedy = "Use a larger penalty."
            if np.isfinite(part.bound):
                remedy = f"Pass a tol of {2 * part.bound * n / len(nodes):.1e} or more, or use a larger penalty."
            raise ConvergenceError(
                f"With the penalty {penalty:.3g}, the duality gap at {describe(columns.labels.at(nodes))} could be "
                f"bounded only by {part.bound:.1e}, and their share of tol is {share:.1e}. {remedy}"
            )
        parts.append(part)
    # A node without an edge has Jᵢᵢ = 1, which adds 1 to the objective.
    alone = np.flatnonzero(is_alone)
    parts.append(Solution(sp.csr_array(sp.identity(len(alone))), len(alone), 0.0, 0.0))
    places = np.argsort(np.concatenate([*groups, alone]))
    J = sp.csr_array(sp.block_diag([part.J for part in parts], format="csr"))[places][:, places]
    gaps = [part.gap for part in parts if part.gap is not None]
    objective = float(sum(part.objective for part in parts))
    return Solution(J, objective, sum(part.bound for part in parts), sum(gaps) if len(gaps) == len(parts) else None)


def _solve_group(
    correlations: Correlations, penalty: float, tol: float, start: sp.csr_array, likely: sp.csr_array
) -> Solution:
    n = correlations.n
    pattern = Pattern.of(likely).widened(*start.nonzero())

    def by_sweeps(is_brief: bool) -> Solution:
        solution = solve_by_descent(correlations, penalty, tol, start, is_brief=is_brief)
        if solution.bound <= tol:
            return solution
        return solve_by_newton(correlations, penalty, tol, solution.J, pattern.widened(*solution.J.nonzero()))

    if _FEW_NODES < n <= DENSE_LIMIT and np.abs(correlations.whole()).sum(axis=1).max() > _HARD * penalty:
        return by_sweeps(is_brief=False)
    if DENSE_LIMIT < n <= _MOST_DENSE and analyse(pattern).flops > _FILLED * n**3 / 3:
        # On a random walk of 600 nodes, handing over to Newton's method early took 4.5 s, and sweeping on over 15 s.
        solution = by_sweeps(is_brief=True)
    else:
        solution = solve_by_newton(correlations, penalty, tol, start, pattern)
    # Newton's steps can stall far from the minimum of an ill-conditioned problem. The sweeps are slow there, but go on.
    if np.isinf(solution.bound) and n <= _MOST_DENSE:
        return by_sweeps(is_brief=False)
    return solution


def _without_penalty(columns: Columns) -> Solution:
    """J = S⁻¹."""
    n = columns.correlations.n
    # So many centred columns are sure to be dependent.
    leading = min(n, columns.correlations.samples)
    require_memory(6 * 8 * leading**2, f"A dense J on {n:,} nodes", "Use a positive penalty.")
    S = columns.correlations.among(np.arange(leading)).whole()
    root, order, rank, _ = lapack.dpstrf(S, tol=100 * leading * EPSILON, lower=True)
    if rank < n:
        dependent = np.sort(order[min(rank, leading - 1) :] - 1)
        raise InvalidInputError(
            f"Without a penalty the likelihood has no maximum, as the {columns.correlations.samples:,} rows make "
            f"{describe(columns.labels.at(dependent))} a linear function of other nodes. Use a positive penalty."
        )
    lower = np.tril(lapack.dpotri(root, lower=True)[0])
    places = np.argsort(order)
    J = (lower + np.tril(lower, -1).T)[np.ix_(places, places)]
    objective = float(2 * np.log(root.diagonal()).sum() + n)
    return Solution(sp.csr_array(J), objective, 0.0, 0.0)
