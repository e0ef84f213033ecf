"""Σ = J⁻¹ at any pairs of positions, by whichever exact way is cheapest.

The selected inverse gives all the pairs in J's pattern at once. For others, J gets stored zeros there and is factored
again, so that one selected inverse still gives them all. But many distant pairs would fill that factor, and a few need
none, so either may be found by a solve for each of their columns.
"""

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers
from .._base.matrix import as_symmetric, stack_entries
from .._native.limits import DENSE_LIMIT
from .._runtime.locks import Once
from .._runtime.memory import available_memory
from ..solvers.choice import Automatic
from ..solvers.interface import Factor, batches
from ..solvers.supernodal.factor import analyze
from .precision import Precision

# So few solves cost no more than a selected inverse.
_FEW_SOLVES = 16
# Costs in flops of the dense kernels, as in `supernodal/linear_var.py`: for each number of L in one of many solves and
# in the bookkeeping of a factorisation, and for each entry of J in an ordering by minimum degree.
_PER_SOLVED_ENTRY = 40
_PER_FACTOR_ENTRY = 300
_PER_ORDERED_ENTRY = 4000


def covariances_at(precision: Precision, rows: Integers, columns: Integers) -> Floats:
    """Σ[rows[k], columns[k]] for each k."""
    factor = precision.factor()
    n = precision.matrix.n
    if _count_solves(rows, columns, n) <= _FEW_SOLVES:
        return _by_solves(precision, rows, columns)
    slots = np.full(len(rows), -1)
    if _has_selected_inverse(precision, factor):
        slots = precision.matrix.find(rows, columns)
    outside = slots < 0
    if not outside.any():
        return precision.covariances()[slots]
    if factor.solves_exactly and (wider := _widened(precision, rows[outside], columns[outside])):
        return wider.covariances()[wider.matrix.find(rows, columns)]
    if _count_solves(rows[~outside], columns[~outside], n) <= _FEW_SOLVES:
        return _by_solves(precision, rows, columns)
    values = precision.covariances()[slots]
    values[outside] = _by_solves(precision, rows[outside], columns[outside])
    return values


def _has_selected_inverse(precision: Precision, factor: Factor) -> bool:
    """Whether the factor has a quicker way to J's pattern than n solves. Under constraints, the inner one must."""
    has_hook = type(factor).covariances_on_pattern is not Factor.covariances_on_pattern
    return has_hook and factor.solves_exactly and (precision.solver.is_direct_method or precision.subspace is None)


def _oriented(rows: Integers, columns: Integers, n: int) -> tuple[Integers, Integers]:
    """The same pairs, each with its more frequent position second, so that they lie in few columns."""
    uses = np.bincount(rows, minlength=n) + np.bincount(columns, minlength=n)
    swapped = uses[rows] > uses[columns]
    return np.where(swapped, columns, rows), np.where(swapped, rows, columns)


def _count_solves(rows: Integers, columns: Integers, n: int) -> int:
    return int(np.count_nonzero(np.bincount(_oriented(rows, columns, n)[1])))


def _by_solves(precision: Precision, rows: Integers, columns: Integers) -> Floats:
    n = precision.matrix.n
    rows, columns = _oriented(rows, columns, n)
    solved, place = np.unique(columns, return_inverse=True)
    order = np.argsort(place, kind="stable")
    ordered = place[order]
    values = np.empty(len(rows))
    for batch in batches(len(solved), n):
        pairs = order[slice(*np.searchsorted(ordered, [batch.start, batch.stop]))]
        values[pairs] = precision.covariance_columns(solved[batch])[rows[pairs], place[pairs] - batch.start]
    return values


def _widened(precision: Precision, rows: Integers, columns: Integers) -> Precision | None:
    """The same J on a pattern that holds these pairs, if its factor fits and costs less than solving for them."""
    matrix = precision.matrix
    # A solver without a symbolic factor reads at least J's entries in each solve.
    stored = getattr(precision._analysis.value, "nnz", len(matrix.data))
    budget = _PER_SOLVED_ENTRY * stored * _count_solves(rows, columns, matrix.n)
    if matrix.n <= DENSE_LIMIT or budget < _PER_ORDERED_ENTRY * (len(matrix.data) + 2 * len(rows)):
        return None
    zeros = sp.coo_array((np.zeros(len(rows)), (rows, columns)), shape=(matrix.n, matrix.n))
    wider = as_symmetric(stack_entries([matrix.csr().tocoo(), zeros, zeros.T]))
    # Distant pairs leave no good ordering, and minimum degree shows that sooner than a search for one.
    analysis = analyze(wider, "amd")
    if 3 * (analysis.flops + _PER_FACTOR_ENTRY * analysis.nnz) > budget or 2 * analysis.memory > available_memory():
        return None
    return Precision(wider, precision.labels, Automatic(), Once(analysis)).within(precision.subspace)
