"""The entries below the diagonal of a reordered matrix, as flat lists for the symbolic passes.

Reading them from the graph misses the cache, and whether an entry lies below the diagonal can't be predicted.
So that is done apart, on threads and without branches, and the passes that use the lists have neither cost.

Each pass cuts the columns into spans. A span's task does the rows whose subtrees of the elimination tree lie within
it, which touch nothing outside. It leaves the entries of the few other rows, the ancestors of a cut, to one last call.
The results are those of a single pass, however the columns are cut.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._base.arrays import Integers
from ..._native.block import prefetch
from ..._native.graphs import Graph, row_spans
from ..._native.jit import kernel, signed
from ..._runtime.task_graph import parallel_map

# A span's list then stays in the cache. From 100,000 to 400,000 the times on grids and meshes were alike.
ENTRIES_PER_SPAN = 200_000
# Each cut leaves its ancestors to one thread.
_MOST_SPANS = 256
# Nodes between the stages of prefetching. On a grid and on a mesh, 32 took half the time that 4 did.
_AHEAD = 32

# The places in a list's record: the entry's row and column, and where J stores it or its twin.
ROW, COLUMN, SOURCE = range(3)


class Reordered(NamedTuple):
    """A graph, with or without loops, and an order of its nodes."""

    graph: Graph
    nodes: Integers  # the node of each column
    column_of: Integers


def reordered(graph: Graph, nodes: Integers) -> Reordered:
    column_of = np.empty(len(nodes), np.uint32)
    # A scattered write takes about as long as two entries of a plain pass.
    parallel_map(lambda span: _invert(nodes, column_of, *span), row_spans(len(nodes), 2 * len(nodes)))
    return Reordered(graph, nodes, column_of)


def in_spans(
    matrix: Reordered, work: Callable[[Integers, int, int], int], notes: Integers, *, by_column: bool
) -> list[Integers]:
    """Call `work(entries, low, high)` on each span's list, and return the lists that the calls left, in order.

    `work` moves the entries that it leaves to the start of its list, and returns their number. By column, `notes` gets
    each column's number of entries. By row, it gets where J stores each diagonal entry.
    """
    n = len(matrix.nodes)
    total = len(matrix.graph.neighbours)
    count = min(total // ENTRIES_PER_SPAN + 1, _MOST_SPANS)

    def do_span(span: int) -> Integers:
        low = n * span // count
        high = n * (span + 1) // count
        # Only dense rows need the second size, and only the pages that get written cost memory.
        for room in total // count + 1, total:
            entries = np.empty((room, 3), np.uint32)
            if (found := _list_entries(matrix, low, high, by_column, entries, notes)) >= 0:
                break
        left = entries[: work(entries[:found], low, high)]
        return left if 2 * len(left) > found else left.copy()

    # Dense rows come last, so the last span should start first.
    return [left for left in reversed(parallel_map(do_span, range(count)[::-1])) if len(left)]


@kernel
def _invert(nodes: Integers, column_of: Integers, low: int, high: int) -> None:
    for column in range(np.uint64(low), np.uint64(high)):
        column_of[nodes[column]] = column


@kernel
def _list_entries(matrix: Reordered, low: int, high: int, by_column: bool, entries: Integers, notes: Integers) -> int:
    """Returns their number, or −1 if there is no room."""
    (start, neighbours), nodes, column_of = matrix
    direction = 1 if by_column else -1
    found = 0
    for own in range(low, high):
        if own + 3 * _AHEAD < high:
            prefetch(start, nodes[np.uint64(own + 3 * _AHEAD)])
            later = nodes[np.uint64(own + 2 * _AHEAD)]
            prefetch(neighbours, start[later])
            prefetch(neighbours, start[later + np.uint32(1)])
            soon = nodes[np.uint64(own + _AHEAD)]
            if start[soon] < start[soon + np.uint32(1)]:
                prefetch(column_of, neighbours[start[soon]])
                prefetch(column_of, neighbours[start[soon + np.uint32(1)] - np.uint32(1)])
        node = nodes[np.uint64(own)]
        if found + signed(start[node + np.uint32(1)]) - signed(start[node]) > len(entries):
            return -1
        before = found
        diagonal = 0
        for source in range(start[node], start[node + np.uint32(1)]):
            other = signed(column_of[neighbours[source]])
            # Every entry is written, and the next one overwrites it unless it counts.
            slot = np.uint64(found)
            entries[slot, ROW] = other if by_column else own
            entries[slot, COLUMN] = own if by_column else other
            entries[slot, SOURCE] = source
            found += direction * (other - own) > 0
            diagonal = signed(source) if other == own else diagonal
        notes[np.uint64(own)] = found - before if by_column else diagonal
    return found
