"""The graphical lasso by sweeps over a dense W, for answers whose Cholesky factor fills in."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from ..._base.arrays import Floats
from ..._runtime.memory import require_memory
from .correlations import Correlations
from .optimality import Problem, Solution, duality_gap
from .pattern import Pattern
from .sweep import Dual, Scratch, sweep

# Grids took 10 to 30 sweeps, and data with common factors 30. Random walks and smooth fields took up to 470.
_BRIEF_SWEEPS = 100
_MOST_SWEEPS = 1000
# The gap is about this many times a sweep's movement, until a check says otherwise. That ratio was 0.5 on grids, and
# 10 with common factors.
_FIRST_RATIO = 1.0
# The lassos are solved to this share of the penalty at first, and then to this share of the movement for one node.
_FIRST_ACCURACY = 1e-3
_ACCURACY = 1e-3
_FINEST = 1e-15


def solve_by_descent(
    correlations: Correlations, penalty: float, tol: float, start: sp.csr_array, *, is_brief: bool
) -> Solution:
    """The first coefficients are the regressions that `start` implies. If `tol` isn't reached, J is still definite."""
    n = correlations.n
    require_memory(4 * 8 * n**2, f"The graphical lasso on {n:,} connected nodes", "Use a larger penalty.")
    S = correlations.whole()
    dual = _first_dual(S, penalty, start)
    scratch = _scratch(n)
    best = Solution(start, np.inf, np.inf, None)
    accuracy = _FIRST_ACCURACY * penalty
    ratio = _FIRST_RATIO
    for remaining in reversed(range(_BRIEF_SWEEPS if is_brief else _MOST_SWEEPS)):
        movement = sweep(S, penalty, accuracy, dual, scratch)
        if movement < 0:
            break
        accuracy = max(min(accuracy, _ACCURACY * movement / dual.precisions.sum()), _FINEST)
        is_last = remaining == 0 or accuracy == _FINEST
        # A check inverts J, which costs as much as several sweeps. So it waits until it is likely to pass.
        if ratio * movement > tol and not is_last:
            continue
        best = _check(S, penalty, _primal(dual)) or best
        if best.bound <= tol or is_last:
            break
        ratio = 1.5 * min(best.bound / max(movement, _FINEST), 100 * ratio)
    return best


def _scratch(n: int) -> Scratch:
    active, support = np.empty((2, n), np.int64)
    beta, slopes, row = np.empty((3, n))
    return Scratch(active, beta, slopes, row, support, np.empty(n * n), np.empty(n * n))


def _first_dual(S: Floats, penalty: float, start: sp.csr_array) -> Dual:
    # Moving S towards the identity by this much keeps it within the penalty, and makes it definite.
    W = (1 - penalty) * S
    np.fill_diagonal(W, 1.0)
    precisions = start.diagonal()
    coefficients = (sp.diags_array(-1 / precisions) @ start).toarray(order="C")
    np.fill_diagonal(coefficients, 0.0)
    return Dual(W, coefficients, precisions)


def _primal(dual: Dual) -> sp.csr_array:
    """Each entry of J has a value from either node's regression, and takes their mean."""
    n = len(dual.W)
    rows, columns = np.divmod(np.flatnonzero(dual.coefficients != 0), n)
    halves = -0.5 * dual.coefficients[rows, columns] * dual.precisions[rows]
    half = sp.csr_array((halves, (rows, columns)), shape=(n, n))
    return sp.csr_array(half + half.T + sp.diags_array(dual.precisions))


def _check(S: Floats, penalty: float, J: sp.csr_array) -> Solution | None:
    """J with its gap, if it is positive definite."""
    root, failed = lapack.dpotrf(J.toarray().T, lower=True, overwrite_a=True, clean=False)
    if failed:
        return None
    pattern = Pattern.of(J)
    logdet = 2 * float(np.log(root.diagonal()).sum())
    objective = Problem(pattern, pattern.values_of(S), penalty).objective(pattern.values_of(J), logdet)
    gap = duality_gap(objective, lapack.dpotri(root, lower=True, overwrite_c=True)[0].T, S, penalty)
    return Solution(J, objective, gap, gap)
