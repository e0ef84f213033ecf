"""A sparse basis Z of the null space of short constraints that lie in small clusters.

Each constraint is solved for one node, and Z has a column for each of the other, kept, nodes. On those it is unit
triangular, so for orthonormal rows det ZᵀZ is 1 over the product of the squared pivots.

A node that J holds much more tightly than the rest of its cluster, as after a precise observation, must be in one
column only. Otherwise its precision would swamp the other nodes' in ZᵀJZ. So the basis follows J's diagonal, but in
coarse steps, so that the matrices of a fit share one pattern.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, Integers
from ..._base.matrix import owners
from .clusters import clusters_of, gathered, stacks

# Differences along a row of m nodes multiply the condition number by up to (m / π)².
_LONGEST_ROW = 256
# The basis of a cluster with several rows is dense.
_LARGEST_CLUSTER = 128
# Precisions within this factor of each other count as alike.
_ALIKE = 1e3
# Pivoting keeps the coefficients near 1 or below, so one below this is rounding.
_NOISE = 1e-14


class Basis(NamedTuple):
    Z: sp.csr_array
    kept: Integers
    log_gram: float  # ln det ZᵀZ


class _Solved(NamedTuple):
    """Z's entries apart from its unit diagonal, with their columns named by node, and the pivots."""

    values: Floats
    rows: Integers
    columns: Integers
    pivot_nodes: Integers
    pivots: Floats


def short_rows(Q: sp.csr_array) -> tuple[Integers, Integers]:
    """The rows that a basis can take: those that overlap no other short row, and those of small clusters."""
    short = np.flatnonzero(np.diff(Q.indptr) <= _LONGEST_ROW)
    rows, columns = clusters_of(Q[short])
    is_alone = np.bincount(rows)[rows] == 1
    is_small = np.bincount(columns)[rows] <= _LARGEST_CLUSTER
    return short[is_alone], short[~is_alone & is_small]


def null_basis(alone: sp.csr_array, clustered: sp.csr_array, diagonal: Floats) -> Basis:
    """For the two kinds of `short_rows`, and the sizes of J's diagonal entries."""
    n = len(diagonal)
    parts = [_differences(alone, diagonal)] if alone.shape[0] else []
    if clustered.shape[0]:
        parts += [_by_pivoting(clustered, rows, nodes, diagonal) for rows, nodes in stacks(*clusters_of(clustered))]
    solved = _Solved(*map(np.concatenate, zip(*parts, strict=True)))
    is_kept = np.ones(n, bool)
    is_kept[solved.pivot_nodes] = False
    kept = np.flatnonzero(is_kept)
    column_of = np.cumsum(is_kept) - 1
    places = np.concatenate([kept, solved.rows]), column_of[np.concatenate([kept, solved.columns])]
    Z = sp.csr_array((np.concatenate([np.ones(len(kept)), solved.values]), places), shape=(n, len(kept)))
    return Basis(Z, kept, -2 * float(np.log(np.abs(solved.pivots)).sum()))


def _differences(rows: sp.csr_array, diagonal: Floats) -> _Solved:
    """Each node moves against the last loose node before it in its row, and the first loose node is the pivot.

    For a sum these are the differences of neighbours, which leave ZᵀJZ nearly as sparse as J.
    """
    starts = rows.indptr[:-1]
    owner = owners(rows)
    entry = np.arange(rows.nnz)
    stiffness = diagonal[rows.indices] / np.maximum(rows.data**2, 1e-200)
    is_loose = stiffness <= _ALIKE * np.minimum.reduceat(stiffness, starts)[owner]
    pivot = np.minimum.reduceat(np.where(is_loose, entry, rows.nnz), starts)
    last_loose = np.maximum.accumulate(np.where(is_loose, entry, -1))
    own = np.flatnonzero(entry != pivot[owner])
    partner = np.maximum(np.append(-1, last_loose)[own], pivot[owner[own]])
    values = -rows.data[own] / rows.data[partner]
    return _Solved(values, rows.indices[partner], rows.indices[own], rows.indices[pivot], rows.data[pivot])


def _by_pivoting(matrix: sp.csr_array, rows: Integers, nodes: Integers, diagonal: Floats) -> _Solved:
    """Gauss–Jordan elimination with complete pivoting, on a stack of clusters, in units of the nodes' spread."""
    weights = np.where((nodes >= 0) & (diagonal[nodes] > 0), diagonal[nodes], np.inf)
    least = weights.min(axis=1, keepdims=True)
    ratios = np.divide(weights, least, out=np.ones(weights.shape), where=np.isfinite(weights))
    spread = _ALIKE ** (-0.5 * np.floor(np.log(ratios) / np.log(_ALIKE)))
    blocks = gathered(matrix, rows, nodes) * spread[:, None, :]
    waiting = rows >= 0
    pivot_column = np.zeros(rows.shape, np.int64)
    pivots = []
    while len(live := np.flatnonzero(waiting.any(axis=1))):
        sizes = np.abs(blocks[live]) * waiting[live, :, None]
        row, column = np.divmod(sizes.reshape(len(live), -1).argmax(axis=1), nodes.shape[1])
        pivot = blocks[live, row, column]
        scaled = blocks[live, row] / pivot[:, None]
        blocks[live] -= blocks[live, :, column][:, :, None] * scaled[:, None, :]
        blocks[live, row] = scaled
        waiting[live, row] = False
        pivot_column[live, row] = column
        pivots.append(pivot / spread[live, column])
    block, row = np.nonzero(rows >= 0)
    pivot_nodes = nodes[block, pivot_column[block, row]]
    blocks[block, row, pivot_column[block, row]] = 0.0
    block, row, column = np.nonzero(np.abs(blocks) > _NOISE)
    own = pivot_column[block, row]
    values = -blocks[block, row, column] * spread[block, own] / spread[block, column]
    return _Solved(values, nodes[block, own], nodes[block, column], pivot_nodes, np.concatenate(pivots))
