"""Dense algebra on the independent blocks of a sparse matrix, with all blocks of a similar size at once.

A map may have thousands of components, too many for a Python loop. So blocks are padded to a common shape and
stacked. The index −1 stands for padding.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ..._base.arrays import Floats, Integers, offsets
from ..._runtime.memory import require_memory


def clusters_of(matrix: sp.csr_array) -> tuple[Integers, Integers]:
    """The cluster of each row and of each column, where a stored entry joins its row and its column."""
    k, n = matrix.shape
    indptr = np.concatenate([matrix.indptr, np.full(n, matrix.nnz)])
    links = sp.csr_array((np.ones(matrix.nnz), matrix.indices + np.int64(k), indptr), shape=(k + n, k + n))
    numbers = connected_components(links, directed=False)[1]
    return numbers[:k], numbers[k:]


def ranks_within(group: Integers) -> Integers:
    """How many earlier items are in each item's group."""
    order = np.argsort(group, kind="stable")
    ranks = np.empty(len(group), np.int64)
    ranks[order] = np.arange(len(group)) - offsets(np.bincount(group))[group[order]]
    return ranks


def stacks(*groupings: Integers) -> Iterator[list[Integers]]:
    """For each class of groups of similar size, and each grouping, the members: shape (groups, most members).

    Groups that the first grouping leaves empty are left out.
    """
    count = max(int(grouping.max(initial=-1)) for grouping in groupings) + 1
    sizes = [np.bincount(grouping, minlength=count) for grouping in groupings]
    orders = [np.append(np.argsort(grouping, kind="stable"), -1) for grouping in groupings]
    starts = [offsets(size) for size in sizes]
    used = np.flatnonzero(sizes[0])
    classes = np.ravel_multi_index([np.frexp(size[used])[1] for size in sizes], (64,) * len(sizes))
    for number in np.unique(classes):
        chosen = used[classes == number, None]
        members = []
        for size, order, start in zip(sizes, orders, starts, strict=True):
            places = np.arange(size[chosen].max())
            members.append(order[np.where(places < size[chosen], start[chosen] + places, -1)])
        yield members


def gathered(matrix: sp.csr_array, rows: Integers, columns: Integers) -> Floats:
    """The stack of blocks on these rows and columns. The rows must have no entries elsewhere."""
    (count, height), width = rows.shape, columns.shape[1]
    require_memory(56 * rows.size * width, f"Working on {height:,} overlapping constraints over {width:,} nodes")
    place = np.empty(matrix.shape[1] + 1, np.int64)
    real = np.flatnonzero(rows >= 0)
    place[columns] = np.arange(width)
    entries = matrix[rows.ravel()[real]].tocoo()
    blocks = np.zeros((count * height, width))
    blocks[real[entries.row], place[entries.col]] = entries.data
    return blocks.reshape(count, height, width)


def scattered(parts: list[tuple[Floats, Integers, Integers]], shape: tuple[int, int]) -> sp.csr_array:
    """The inverse of `gathered`, for several stacks with their rows and columns."""
    values = [np.empty(0)]
    places = [np.empty((2, 0), np.int64)]
    for blocks, rows, columns in parts:
        block, row, column = np.nonzero((blocks != 0) & (rows >= 0)[:, :, None] & (columns >= 0)[:, None, :])
        values.append(blocks[block, row, column])
        places.append(np.stack([rows[block, row], columns[block, column]]))
    return sp.csr_array((np.concatenate(values), tuple(np.hstack(places))), shape=shape)


def padding(members: Integers) -> Floats:
    """Diagonal blocks with ones where `members` is padding."""
    return (members < 0)[:, :, None] * np.eye(members.shape[1])


def left_singular(matrix: sp.csr_array) -> tuple[sp.csr_array, Floats]:
    """An orthogonal U and lengths σ such that U @ matrix has orthogonal rows of those lengths, all at most 1."""
    k = matrix.shape[0]
    parts = []
    lengths = np.zeros(k + 1)
    for rows, columns in stacks(*clusters_of(matrix)):
        # Padding gets the length 2, which keeps it from mixing with the real rows and sorts it before them.
        blocks = np.concatenate([gathered(matrix, rows, columns), 2 * padding(rows)], axis=2)
        vectors, values, _ = np.linalg.svd(blocks, full_matrices=False)
        lengths[rows] = values[:, ::-1]
        parts.append((vectors.mT[:, ::-1], rows, rows))
    return scattered(parts, (k, k)), lengths[:k]
