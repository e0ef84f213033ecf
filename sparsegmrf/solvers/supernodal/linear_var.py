"""diag(A Σ Aᵀ) by whichever exact way is cheapest for each row of A.

A row a needs Σ on every pair of its entries. One selected inverse serves all the rows whose pairs lie in L's
pattern. Where many rows need other pairs, a factor on a pattern widened to hold them serves those too. Any
row can also be had as ‖L⁻¹a‖², for half a solve; and any number of rows for half a solve at each level of the
elimination tree. A band's tree is as tall as J is long, so it may pay to factor J again by nested dissection.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ..._base.arrays import Floats, Integers, ranges
from ..._base.matrix import Symmetric, as_symmetric, owners, stack_entries
from ..._native.graphs import graph_of
from ..._runtime.memory import available_memory
from ..interface import batches
from ..ordering.select import order
from .decomposition import Supernodal
from .fronts import panel_length
from .inverse_factor import column_depths, squared_norms
from .supernodes import Supernodes, find_supernodes
from .symbolic import SymbolicFactor, bytes_to_factor

# Costs in flops of the dense kernels: for each stored number of L, in a sweep with many right-hand sides and
# in the bookkeeping of a factorisation, and for each pair of entries that is looked up.
_PER_SWEEP_ENTRY = 20
_PER_FACTOR_ENTRY = 300
_PER_PAIR = 10_000
# For each entry of A at each level of the tree, and for each entry of J in an ordering and an analysis.
_PER_LEVEL_ENTRY = 20
_PER_ORDERED_ENTRY = 20_000
# Other orderings were seen to save up to a factor of 4 in flops over minimum degree.
_BETTER_ORDERING = 5
# Pairs in one selected inverse. Each takes about 80 bytes while it is looked up.
_MOST_PAIRS = 2**24
# A sum that cancels to less than this share of its terms has lost too many digits. A sum of squares can't.
_CANCELLATION = 1e-5


class _Pairs(NamedTuple):
    row: Integers
    left: Integers
    right: Integers
    weight: Floats


class _Costs(NamedTuple):
    sweep: float  # for one right-hand side
    inversion: float


class _Route(NamedTuple):
    """A way to ‖L⁻¹a‖² for some rows: those marked `by_levels` together, and the others one by one."""

    cost: float
    depths: Integers
    by_levels: NDArray[np.bool_]


def linear_variances(decomposition: Supernodal, matrix: Symmetric, A: sp.csr_array, flops: float) -> Floats:
    """`flops` are those of the factorisation."""
    costs = _costs(float(decomposition.symbolic.fronts.panel_start[-1]), flops)
    result = np.full(A.shape[0], np.nan)
    lengths = np.diff(A.indptr).astype(np.int64)
    pair_counts = lengths * (lengths + 1) // 2
    short = np.flatnonzero(pair_counts <= min(max(costs.sweep / _PER_PAIR, 1), _MOST_PAIRS))
    for rows in _rounds(short, pair_counts):
        if len(rows) * costs.sweep > costs.inversion:
            result[rows] = _by_inverse(decomposition, A[rows], costs.inversion / costs.sweep)
    left = np.flatnonzero(~(result >= 0))
    if len(left) * costs.sweep <= costs.inversion:
        result[left] = _by_solves(decomposition, A[left])
        return result

    symbolic = decomposition.symbolic
    route = _route(column_depths(symbolic.parent, symbolic.fronts.width), costs, lengths[left])
    # Looking for another ordering is worth it only beside a much larger cost.
    search = 2 * costs.inversion + _PER_ORDERED_ENTRY * len(matrix.data)
    if route.cost > 2 * search and (shallower := _dissected(matrix, lengths[left], route.cost)):
        decomposition, route = shallower
    outside = short[np.isnan(result[short])]
    for rows in _rounds(outside, pair_counts):
        budget = route.cost * len(rows) / len(left) if len(rows) else 0.0
        if budget > 2 * search and (wider := _widened(matrix, A[rows], budget)):
            result[rows] = _by_inverse(wider, A[rows], 0)
    remaining = ~(result[left] >= 0)
    together = left[remaining & route.by_levels]
    if len(together) > route.depths.max():
        result[together] = squared_norms(decomposition, route.depths, A[together])
    left = np.flatnonzero(~(result >= 0))
    result[left] = _by_solves(decomposition, A[left])
    return result


def _costs(stored: float, flops: float) -> _Costs:
    return _Costs(_PER_SWEEP_ENTRY * stored, 2 * (flops + _PER_FACTOR_ENTRY * stored))


def _rounds(rows: Integers, pair_counts: Integers) -> list[Integers]:
    round_of = np.cumsum(pair_counts[rows]) // _MOST_PAIRS
    return np.split(rows, np.flatnonzero(np.diff(round_of)) + 1)


def _route(depths: Integers, costs: _Costs, lengths: Integers) -> _Route:
    """The cheaper way for rows with these numbers of entries."""
    height = float(depths.max() + 1)
    each = _PER_LEVEL_ENTRY * height * lengths
    cost = height * costs.sweep + np.minimum(each, costs.sweep).sum()
    one_by_one = len(lengths) * costs.sweep
    return _Route(min(cost, one_by_one), depths, (each < costs.sweep) & (cost < one_by_one))


def _by_solves(decomposition: Supernodal, A: sp.csr_array) -> Floats:
    result = np.empty(A.shape[0])
    for batch in batches(*A.shape):
        whitened = decomposition.apply(A[batch].T.toarray(order="C"), upper=False)
        result[batch] = np.einsum("ij,ij->j", whitened, whitened)
    return result


def _pairs(A: sp.csr_array) -> _Pairs:
    """Each entry of A with itself and with the later entries of its row."""
    entries = np.arange(A.nnz)
    row = owners(A)
    partners = A.indptr[1:][row] - entries
    first = np.repeat(entries, partners)
    second = ranges(entries, partners)
    weight = A.data[first] * A.data[second] * np.where(first == second, 1.0, 2.0)
    return _Pairs(row[first], A.indices[first], A.indices[second], weight)


def _by_inverse(decomposition: Supernodal, A: sp.csr_array, fewest: float) -> Floats:
    """NaN for a row that needs a pair outside L's pattern, and −1 for one that cancels.

    Unless more than the `fewest` rows lie in the pattern, they aren't worth the inverse, and all get NaN.
    """
    pairs = _pairs(A)
    wanted, found = decomposition.symbolic.select(pairs.left, pairs.right)
    lacking = np.count_nonzero(np.bincount(np.delete(pairs.row, found)))
    if A.shape[0] - lacking <= fewest:
        return np.full(A.shape[0], np.nan)
    terms = np.full(len(pairs.row), np.nan)
    terms[found] = (pairs.weight * decomposition.invert(wanted, len(terms))[1])[found]
    sums, sizes = (np.bincount(pairs.row, values, A.shape[0]) for values in (terms, np.abs(terms)))
    return np.where(sums < _CANCELLATION * sizes, -1.0, sums)


def _widened(matrix: Symmetric, A: sp.csr_array, budget: float) -> Supernodal | None:
    """J's factor on a pattern that holds A's pairs, if it fits and, with its inverse, costs less than `budget`."""
    pairs = _pairs(A)
    zeros = sp.coo_array((np.zeros(len(pairs.row)), (pairs.left, pairs.right)), shape=(matrix.n, matrix.n))
    wider = as_symmetric(stack_entries([matrix.csr().tocoo(), zeros, zeros.T]))
    # Distant pairs leave no good ordering, and minimum degree shows that sooner than a search for one.
    for ordering, allowance in ("amd", _BETTER_ORDERING * budget), ("auto", budget):
        tree = order(wider, ordering)[1]
        if 3 * (tree.flops + _PER_FACTOR_ENTRY * tree.nnz) > allowance:
            return None
    return _factored(wider, find_supernodes(tree))


def _dissected(matrix: Symmetric, lengths: Integers, budget: float) -> tuple[Supernodal, _Route] | None:
    """J's factor on a shallow tree, if it fits and, with the rows of these lengths, costs less than `budget`."""
    tree = order(matrix, "dissection")[1]
    supernodes = find_supernodes(tree)
    costs = _costs(float(panel_length(supernodes.width, supernodes.size).sum()), tree.flops)
    route = _route(column_depths(supernodes.parent, supernodes.width), costs, lengths)
    if route.cost + costs.inversion > budget or not (decomposition := _factored(matrix, supernodes)):
        return None
    return decomposition, route


def _factored(matrix: Symmetric, supernodes: Supernodes) -> Supernodal | None:
    if 2 * bytes_to_factor(supernodes) > available_memory():
        return None
    decomposition = Supernodal(SymbolicFactor(graph_of(matrix), supernodes))
    return decomposition if decomposition.decompose(matrix.data) < 0 else None
