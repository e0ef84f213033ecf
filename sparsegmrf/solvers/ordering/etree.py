"""The elimination tree of an ordering, and the exact size and cost of its factor.

Liu, "The role of elimination trees in sparse factorization" (1990), for the tree; Gilbert, Ng and Peyton,
"An efficient algorithm to compute row and column counts for sparse Cholesky factorization" (1994), for
the counts. Both take time nearly proportional to J's entries, however large the factor would be.
"""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Integers
from ..._native.graphs import Graph
from ..._native.jit import kernel, signed
from .triangle import COLUMN, ROW, Reordered, in_spans, reordered

# The bits of −1, which as an unsigned number lies beyond every column.
_NONE = 2**32 - 1


class EliminationTree(NamedTuple):
    """Columns are numbered in a postorder of the tree, which changes neither the fill nor L's numbers."""

    permutation: Integers  # the ordering as it was given
    nodes: Integers  # the node of each column
    parent: Integers  # −1 at a root
    subtree: Integers  # the columns in each column's subtree, itself included
    counts: Integers  # entries in each column of L, with the diagonal
    lower_counts: Integers  # entries in each column of J, below the diagonal
    nnz: int
    flops: float


def elimination_tree(graph: Graph, permutation: Integers) -> EliminationTree:
    """The graph may hold J's diagonal or not."""
    n = len(permutation)
    old_parent, first, second = (np.empty(n, np.uint32) for _ in range(3))
    _find_parents(reordered(graph, permutation), old_parent, first, second)

    nodes = np.empty(n, np.uint32)
    parent = np.empty(n, np.int32)
    subtree = np.empty(n, np.int32)
    first[:] = 1
    _postorder(permutation, old_parent.view(np.int32), first, second, nodes, parent, subtree)

    counts = old_parent.view(np.int32)
    lower_counts = np.empty(n, np.uint32)
    paths = _Paths(parent.view(np.uint32), subtree, counts, first, second)
    _find_meetings(reordered(graph, nodes), paths, lower_counts)
    nnz, flops = _add_up(parent, lower_counts, counts)
    return EliminationTree(permutation, nodes, parent, subtree, counts, lower_counts, nnz, flops)


def _find_parents(matrix: Reordered, parent: Integers, shortcut: Integers, reaches_out: Integers) -> None:
    n = len(parent)

    def do_span(entries: Integers, low: int, high: int) -> int:
        parent[low:high] = _NONE
        shortcut[low:high] = _NONE
        reaches_out[low:high] = 0
        return _link(entries, low, high, parent, shortcut, reaches_out)

    for left in in_spans(matrix, do_span, reaches_out, by_column=False):
        _link(left, 0, n, parent, shortcut, reaches_out)


@kernel
def _link(entries: Integers, low: int, high: int, parent: Integers, shortcut: Integers, reaches_out: Integers) -> int:
    outside = 0
    for k in range(np.uint64(len(entries) if low else 0)):
        outside += entries[k, COLUMN] < low
    # With so many, nearly all of the work would have to be done again.
    if 4 * outside > len(entries):
        return len(entries)
    for k in range(np.uint64(len(entries))):
        row = entries[k, ROW]
        column = entries[k, COLUMN]
        if column < low:
            reaches_out[row] = 1
            continue
        # Climb to the root so far, and point the whole path at the row. The first row to reach a column is its parent.
        while column < row:
            above = shortcut[column]
            shortcut[column] = row
            parent[column] = min(parent[column], row)
            column = above
    if outside == 0:
        return 0
    # Where a subtree reaches out of the span, an earlier row may adopt it through the columns there.
    for column in range(np.uint64(low), np.uint64(high)):
        if reaches_out[column] and parent[column] != _NONE:
            reaches_out[parent[column]] = 1
            parent[column] = _NONE
        # A shortcut may lead past the rows that are left.
        shortcut[column] = parent[column]
    left = 0
    for k in range(np.uint64(len(entries))):
        if reaches_out[entries[k, ROW]]:
            entries[np.uint64(left), ROW] = entries[k, ROW]
            entries[np.uint64(left), COLUMN] = entries[k, COLUMN]
            left += 1
    return left


@kernel
def _postorder(
    old_nodes: Integers,
    old_parent: Integers,
    size: Integers,
    free: Integers,
    nodes: Integers,
    parent: Integers,
    subtree: Integers,
) -> None:
    """`size` comes filled with ones."""
    n = len(parent)
    for child in range(np.uint64(n)):
        if old_parent[child] >= 0:
            size[np.uint32(old_parent[child])] += size[child]
    # From the top down, a subtree takes the highest numbers that are still free below its parent.
    free_for_roots = n - 1
    for step in range(n):
        column = np.uint64(n - 1 - step)
        above = np.uint32(old_parent[column])
        if above == _NONE:
            number = np.uint32(free_for_roots)
            free_for_roots -= signed(size[column])
            parent[number] = -1
        else:
            number = free[above]
            free[above] -= size[column]
            parent[number] = size[above]
        free[column] = number - 1
        subtree[number] = size[column]
        size[column] = number  # the size is spent, and the children will ask for the number
        nodes[number] = old_nodes[column]


class _Paths(NamedTuple):
    parent: Integers
    subtree: Integers
    meetings: Integers  # how many pairs of paths meet at each column
    latest: Integers  # the column of each row's latest entry
    shortcut: Integers


def _find_meetings(matrix: Reordered, paths: _Paths, lower_counts: Integers) -> None:
    """Row i of L is the union of the tree's paths from the entries of J's row i up to i.

    So put +1 on each entry, −1 where its path meets that of the row's previous entry, and −1 on i if it has any.
    The sum over a column's subtree is then the number of later rows that reach it.
    """

    def do_span(entries: Integers, low: int, high: int) -> int:
        paths.meetings[low:high] = 0
        paths.latest[low:high] = _NONE
        paths.shortcut[low:high] = paths.parent[low:high]
        left = _meet(entries, low, high, paths)
        # The entries that are left start again at an earlier column, which a shortcut might lead past.
        paths.shortcut[low:high] = paths.parent[low:high]
        return left

    for left in in_spans(matrix, do_span, lower_counts, by_column=True):
        _meet(left, 0, len(lower_counts), paths)


@kernel
def _meet(entries: Integers, low: int, high: int, paths: _Paths) -> int:
    _, subtree, meetings, latest, shortcut = paths
    left = 0
    for k in range(np.uint64(len(entries))):
        row = entries[k, ROW]
        column = entries[k, COLUMN]
        if row >= high or signed(row) + 1 - subtree[row] < low:
            entries[np.uint64(left), ROW] = row
            entries[np.uint64(left), COLUMN] = column
            left += 1
            continue
        meeting = latest[row]
        latest[row] = column
        # In a postorder, the paths meet at the first ancestor that doesn't come before this column.
        while meeting < column:
            above = shortcut[meeting]
            beyond = shortcut[above]
            above = beyond if above < column else above
            shortcut[meeting] = above
            meeting = above
        meetings[min(meeting, row)] += meeting != _NONE
    return left


@kernel
def _add_up(parent: Integers, lower_counts: Integers, counts: Integers) -> tuple[int, float]:
    """Turn each column's number of meetings into its count."""
    nnz = 0
    flops = 0.0
    is_leaf = True
    for column in range(np.uint64(len(parent))):
        count = signed(lower_counts[column]) - counts[column] + is_leaf
        counts[column] = count
        nnz += count
        flops += float(count) * count
        is_leaf = parent[column] != signed(column) + 1
        if parent[column] >= 0:
            counts[np.uint32(parent[column])] -= count - 1
    return nnz, flops
