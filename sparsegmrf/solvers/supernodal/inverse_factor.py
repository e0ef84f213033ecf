"""‖L⁻¹a‖² for any number of sparse vectors a, at half a solve for each level of the elimination tree.

Column i of L⁻¹ is nonzero only at i and its ancestors. Nodes of one depth have disjoint subtrees, so one solve with
Lᵀ gives the rows of L⁻¹ for all of them. An entry of L⁻¹a then sums over those entries of a that lie in one subtree,
and in postorder those are consecutive.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, Integers, ranges
from ..._native.jit import kernel
from ..interface import batches
from .decomposition import Supernodal


class _Rows(NamedTuple):
    """The entries of a sparse matrix, each row's in the order of L's columns."""

    start: Integers
    node: Integers
    value: Floats
    shared: Integers  # the ancestors, counting the nodes themselves, that it has in common with the row's next entry


def column_depths(parent: Integers, width: Integers) -> Integers:
    """The number of ancestors of each of L's columns, given the tree of fronts."""
    # By pointer doubling, each front sums the widths on its path. The place after the last front ends every path.
    total = np.append(width, 0).astype(np.int64)
    above = np.append(parent, -1)
    while (above >= 0).any():
        total = total + total[above]
        above = above[above]
    return -ranges(1 - total[:-1], width)


def squared_norms(decomposition: Supernodal, depths: Integers, A: sp.csr_array) -> Floats:
    """For each row of A. `depths` are those of the decomposition's columns."""
    symbolic = decomposition.symbolic
    ordered = sp.csr_array((A.data.copy(), symbolic.column_of[A.indices].astype(np.int64), A.indptr), shape=A.shape)
    ordered.sum_duplicates()
    columns = ordered.indices.astype(np.int64)
    followed = np.setdiff1d(np.arange(len(columns)), ordered.indptr[1:] - 1)
    shared = np.zeros(len(columns), np.int64)
    # Between two columns in postorder, the shallowest is a child of their last common ancestor.
    shared[followed] = _range_minima(depths, columns[followed], columns[followed + 1])
    rows = _Rows(ordered.indptr.astype(np.int64), symbolic.nodes[columns].astype(np.int64), ordered.data, shared)
    node_depths = depths[symbolic.column_of]
    levels = np.arange(depths[columns].max(initial=-1) + 1)
    result = np.zeros(A.shape[0])
    for batch in batches(len(levels), len(depths)):
        units = np.equal.outer(node_depths, levels[batch]).astype(np.float64)
        solved = np.ascontiguousarray(decomposition.apply(units, lower=False))
        _add_squares(rows, solved, int(batch.start), np.zeros(solved.shape[1]), np.zeros(solved.shape[1]), result)
    return result


def _range_minima(values: Integers, starts: Integers, stops: Integers) -> Integers:
    """Of values[start:stop], each from two overlapping runs whose length is a power of 2."""
    result = np.empty(len(starts), np.int64)
    lengths = stops - starts
    span = 1
    while span <= lengths.max(initial=0):
        now = (span <= lengths) & (lengths < 2 * span)
        result[now] = np.minimum(values[starts[now]], values[stops[now] - span])
        values = np.minimum(values[:-span], values[span:])
        span *= 2
    return result


@kernel
def _add_squares(rows: _Rows, solved: Floats, first_depth: int, sums: Floats, squares: Floats, result: Floats) -> None:
    """solved[i, k] is L⁻¹ at column i and at the row of its ancestor of depth first_depth + k. `sums` start at 0."""
    count = solved.shape[1]
    for row in range(len(result)):
        for entry in range(rows.start[row], rows.start[row + 1]):
            own = solved[rows.node[entry]]
            value = rows.value[entry]
            goes_on = rows.shared[entry] - first_depth
            for k in range(count):
                total = sums[k] + value * own[k]
                sums[k] = total if k < goes_on else 0.0
                squares[k] += 0.0 if k < goes_on else total * total
        for k in range(count):
            result[row] += squares[k]
            squares[k] = 0.0
