"""The elimination tree of an ordering, and the exact size and cost of its factor.

Liu, "The role of elimination trees in sparse factorization" (1990), for the tree; Gilbert, Ng and Peyton,
"An efficient algorithm to compute row and column counts for sparse Cholesky factorization" (1994), for
the counts. Both take time nearly proportional to J's entries, however large the factor would be.
"""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Integers
from ..._native.graphs import Graph, look_ahead
from ..._native.jit import kernel


class EliminationTree(NamedTuple):
    """Columns are numbered in a postorder of the tree, which changes neither the fill nor L's numbers."""

    permutation: Integers  # the ordering as it was given
    nodes: Integers  # the node of each column
    parent: Integers  # −1 at a root
    counts: Integers  # entries in each column of L, with the diagonal
    lower_counts: Integers  # the same for J's lower triangle
    nnz: int
    flops: float


def elimination_tree(graph: Graph, permutation: Integers) -> EliminationTree:
    """The graph must hold J's diagonal too."""
    n = len(permutation)
    position, parent, nodes, counts, lower_counts, first, second = (np.empty(n, np.int32) for _ in range(7))
    _find_parents(graph, permutation, position, first, second)
    _postorder(permutation, first, counts, second, nodes, position, parent)
    nnz, flops = _count_columns(graph, nodes, position, parent, counts, lower_counts, first, second)
    return EliminationTree(permutation, nodes, parent, counts, lower_counts, nnz, flops)


@kernel
def _find_parents(graph: Graph, nodes: Integers, position: Integers, parent: Integers, shortcut: Integers) -> None:
    for column in range(len(nodes)):
        position[nodes[column]] = column
    for row in range(len(nodes)):
        parent[row] = -1
        shortcut[row] = row
        look_ahead(graph, nodes, row, len(nodes))
        node = nodes[row]
        for entry in range(graph.start[node], graph.start[node + np.uint32(1)]):
            column = position[graph.neighbours[entry]]
            # Climb to the root so far, which this row adopts, and point the whole path at the row.
            while column < row:
                above = shortcut[np.uint32(column)]
                shortcut[np.uint32(column)] = row
                if above == column:
                    parent[np.uint32(column)] = row
                    break
                column = above


@kernel
def _postorder(
    old_nodes: Integers,
    old_parent: Integers,
    size: Integers,
    free: Integers,
    nodes: Integers,
    position: Integers,
    parent: Integers,
) -> None:
    n = len(nodes)
    for column in range(n):
        size[column] = 1
    for column in range(n):
        if old_parent[column] >= 0:
            size[old_parent[column]] += size[column]
    # From the top down, a subtree takes the highest numbers that are still free below its parent.
    free_for_roots = n - 1
    for column in range(n - 1, -1, -1):
        above = old_parent[column]
        if above < 0:
            number = free_for_roots
            free_for_roots -= size[column]
            parent[number] = -1
        else:
            number = free[above]
            free[above] -= size[column]
            parent[number] = size[above]
        free[column] = number - 1
        size[column] = number  # the size is spent, and the children will ask for the number
        nodes[number] = old_nodes[column]
        position[old_nodes[column]] = number


@kernel
def _count_columns(
    graph: Graph,
    nodes: Integers,
    position: Integers,
    parent: Integers,
    counts: Integers,
    lower_counts: Integers,
    latest: Integers,
    shortcut: Integers,
) -> tuple[int, float]:
    """Row i of L is the union of the tree's paths from the entries of J's row i up to i.

    So put +1 on each entry, −1 where its path meets that of the row's previous entry, and −1 above i.
    The sum over a column's subtree is then the number of rows that reach it.
    """
    for column in range(len(nodes)):
        counts[column] = 0
        latest[column] = -1
        shortcut[column] = column
    nnz = 0
    flops = 0.0
    for column in range(len(nodes)):
        look_ahead(graph, nodes, column, len(nodes))
        node = nodes[column]
        entries = 0
        for entry in range(graph.start[node], graph.start[node + np.uint32(1)]):
            row = position[graph.neighbours[entry]]
            if row >= column:
                entries += 1
                previous = latest[np.uint32(row)]
                latest[np.uint32(row)] = column
                if previous >= 0:
                    # In a postorder, the paths meet at the first ancestor that isn't finished.
                    meeting = np.uint32(previous)
                    while shortcut[meeting] != meeting:
                        shortcut[meeting] = above = shortcut[np.uint32(shortcut[meeting])]
                        meeting = np.uint32(above)
                    counts[meeting] -= 1
        lower_counts[column] = entries
        count = counts[column] + entries
        counts[column] = count
        nnz += count
        flops += float(count) * count
        if parent[column] >= 0:
            counts[parent[column]] += count - 1
            shortcut[column] = parent[column]
    return nnz, flops
