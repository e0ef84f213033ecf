"""The graph of a pattern, as kernels see it."""

import sys
from typing import NamedTuple

import numpy as np

from .._base.arrays import Integers
from .._base.matrix import Symmetric
from .block import prefetch
from .jit import kernel, routine, signed

# About half a millisecond's work.
_ENTRIES_PER_TASK = 400_000


class Graph(NamedTuple):
    """Adjacency lists. They are unsigned, which spares Numba a test for negative indices."""

    start: Integers
    neighbours: Integers


def graph_of(matrix: Symmetric) -> Graph:
    """The matrix's own arrays, so each node is among its neighbours."""
    return Graph(matrix.indptr.view(np.uint32), matrix.indices.view(np.uint32))


def row_spans(count: int, entries: int, most: int = sys.maxsize) -> list[tuple[int, int]]:
    """Cut range(count) into tasks for threads, for one pass over this many entries."""
    tasks = min(entries // _ENTRIES_PER_TASK + 1, most)
    return [(count * task // tasks, count * (task + 1) // tasks) for task in range(tasks)]


def numbering(graph: Graph, members: Integers) -> Integers:
    """Each node's place among the members, or −1."""
    number = np.full(len(graph.start) - 1, -1, np.int32)
    number[members] = np.arange(len(members), dtype=np.int32)
    return number


def subgraph(graph: Graph, members: Integers, number: Integers) -> Graph:
    """The graph among `members`, renumbered in their order, without loops."""
    # Only the pages that get written cost memory.
    result = Graph(np.empty(len(members) + 1, np.uint32), np.empty(len(graph.neighbours), np.uint32))
    used = _copy_edges(graph, members, number, result)
    return Graph(result.start, result.neighbours[:used])


def is_scattered(graph: Graph) -> bool:
    """Whether neighbours' numbers lie so far apart that most steps along an edge will miss the cache."""
    n = len(graph.start) - 1
    if n < 20_000 or len(graph.neighbours) == 0:
        return False
    sample = np.linspace(0, len(graph.neighbours) - 1, 499).astype(graph.start.dtype)
    distances = np.abs(np.searchsorted(graph.start, sample, side="right") - graph.neighbours[sample])
    return bool(np.median(distances) > n / 10)


def breadth_first_order(graph: Graph) -> Integers:
    n = len(graph.start) - 1
    found = Search(np.zeros(n, np.int32), np.empty(n, np.uint32), np.empty(n + 2, np.uint32))
    _search_all(graph, found)
    return found.queue


class Search(NamedTuple):
    """The workspace of breadth-first searches."""

    marks: Integers  # of the last search that reached each node; a higher one bars the way
    queue: Integers
    levels: Integers  # where each level starts in the queue


@routine
def search(graph: Graph, found: Search, head: int, tail: int, mark: int) -> int:
    """Search outward from queue[head:tail], and return the number of levels."""
    marks, queue, levels = found
    for slot in range(head, tail):
        marks[queue[slot]] = mark
    count = 0
    while head < tail:
        levels[count] = head
        count += 1
        level_end = tail
        for slot in range(head, level_end):
            look_ahead(graph, queue, slot, tail)
            node = queue[np.uint64(slot)]
            for entry in range(graph.start[node], graph.start[node + np.uint64(1)]):
                other = graph.neighbours[entry]
                if marks[other] < mark:
                    marks[other] = mark
                    queue[np.uint64(tail)] = other
                    tail += 1
        head = level_end
    levels[count] = tail
    return count


@routine
def look_ahead(graph: Graph, nodes: Integers, now: int, end: int) -> None:
    """Fetch the lists of the nodes that come soon. On a shuffled graph that halves a pass's time."""
    if now + 16 < end:
        prefetch(graph.start, nodes[np.uint64(now + 16)])
        soon = nodes[np.uint64(now + 8)]
        prefetch(graph.neighbours, graph.start[soon])
        # A list often ends in another cache line.
        prefetch(graph.neighbours, graph.start[soon + np.uint32(1)])


@kernel
def _search_all(graph: Graph, found: Search) -> None:
    placed = 0
    for node in range(len(found.marks)):
        if not found.marks[node]:
            found.queue[placed] = node
            placed = signed(found.levels[search(graph, found, placed, placed + 1, 1)])


@kernel
def _copy_edges(graph: Graph, members: Integers, number: Integers, result: Graph) -> int:
    used = 0
    for new in range(len(members)):
        look_ahead(graph, members, new, len(members))
        result.start[np.uint64(new)] = used
        node = members[np.uint64(new)]
        for entry in range(graph.start[node], graph.start[node + np.uint32(1)]):
            other = number[graph.neighbours[entry]]
            # The next edge overwrites one that doesn't count, which is quicker than a branch.
            result.neighbours[np.uint64(used)] = other
            used += (other >= 0) & (other != new)
    result.start[len(members)] = used
    return used
