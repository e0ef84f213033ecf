"""The pattern of L column by column, with the target of every product, which all members of a batch share."""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Integers, offsets, ranges
from ..._base.matrix import Symmetric
from ..._native.graphs import Graph, graph_of
from ..._native.jit import kernel, signed
from ..ordering.etree import elimination_tree


class Columns(NamedTuple):
    """Each column lists its diagonal entry, and then the others by row.

    Two entries of a column below its diagonal, in rows i ≤ k, make a pair, whose target is L's entry (k, i).
    """

    nodes: Integers  # the node of each column
    start: Integers  # each column's first entry, and lastly the number of entries
    rows: Integers
    pair_start: Integers  # each column's first pair
    targets: Integers  # of the pairs, sorted by column, by i and by k
    places: Integers  # where each of J's stored entries lies in L, or its mirror image does
    diagonal: Integers  # which of J's stored entries are on its diagonal


def columns_of(pattern: Symmetric, permutation: Integers) -> Columns:
    """It takes time and memory in proportion to the flops of one factorisation."""
    n = pattern.n
    graph = graph_of(pattern)
    tree = elimination_tree(graph, permutation.astype(np.uint32))
    column_of = np.argsort(tree.nodes)
    start = offsets(tree.counts)
    rows = np.empty(start[-1], np.uint32)
    _find_rows(graph, tree.nodes, column_of, tree.parent, start[:-1].copy(), rows)

    columns = np.repeat(np.arange(n), tree.counts)
    keys = columns * n + rows

    def find(first: Integers, second: Integers) -> Integers:
        wanted = np.minimum(first, second).astype(np.int64) * n + np.maximum(first, second)
        return np.searchsorted(keys, wanted).astype(np.uint32)

    entries = np.arange(len(rows))
    partners = np.where(rows > columns, start[columns + 1] - entries, 0)
    targets = find(np.repeat(rows, partners), rows[ranges(entries, partners)])
    places = find(column_of[pattern.rows()], column_of[pattern.indices])
    diagonal = np.flatnonzero(pattern.rows() == pattern.indices)
    return Columns(tree.nodes, start, rows, offsets(partners)[start], targets, places, diagonal)


@kernel
def _find_rows(
    graph: Graph, nodes: Integers, column_of: Integers, parent: Integers, end: Integers, rows: Integers
) -> None:
    """Row i of L covers the tree's paths from i's earlier neighbours up to i. `end` follows each column as it fills."""
    for row in range(len(nodes)):
        rows[end[row]] = row
        end[row] += 1
        node = signed(nodes[row])
        for entry in range(graph.start[node], graph.start[node + 1]):
            column = column_of[graph.neighbours[entry]]
            while column < row and rows[end[column] - 1] != row:
                rows[end[column]] = row
                end[column] += 1
                column = signed(parent[column])
