"""J's edges as flat arrays, and the pruning of their trees."""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._base.matrix import Symmetric
from ..._native.graphs import Graph, graph_of
from ..._native.jit import kernel, routine

_RUNS = 4


class Edges(NamedTuple):
    """Node i has a slot for each nonzero Jᵢⱼ, in ascending j. A message from j to i is kept in that slot."""

    start: Integers
    later: Integers  # each node's first slot with j > i
    neighbour: Integers
    opposite: Integers  # j's slot for the same edge
    coupling: Floats
    diagonal: Floats


def edges_of(matrix: Symmetric) -> Edges:
    n = matrix.n
    most = len(matrix.data) - matrix.n
    start, later, neighbour, opposite = (np.empty(size, np.uint32) for size in (n + 1, n, most, most))
    edges = Edges(start, later, neighbour, opposite, np.empty(most), np.empty(n))
    count = _list_edges(graph_of(matrix), matrix.data, edges, np.empty(n, np.uint32))
    return edges._replace(neighbour=neighbour[:count], opposite=opposite[:count], coupling=edges.coupling[:count])


def sweep_order(edges: Edges) -> Integers:
    """The nodes, with the lower end of every edge first.

    In a run of nodes that are each joined to the last, such as a raster's row, every step of a sweep waits for the one
    before. So a few runs are interleaved here, and the processor overlaps their steps.
    """
    order = np.empty(len(edges.diagonal), np.uint32)
    _interleave(edges, order, np.zeros(len(order), np.uint8), np.empty((_RUNS, 3), np.int64))
    return order


class Pruning(NamedTuple):
    """The state of removing, again and again, the nodes that have at most one neighbour left."""

    degree: Integers  # −1 once removed
    order: Integers  # of removal
    parent: Integers  # the neighbour that a node had left, or −1


def prune(edges: Edges, most_cuts: int = 0) -> tuple[Pruning, Integers, bool]:
    """Prune the graph, and where only cycles remain cut out a node, at most `most_cuts` times.

    Each cut takes the node with the greatest sum of |partial correlations| to the remaining ones, as Liu,
    Chandrasekaran, Anandkumar and Willsky do. Returns the state, the cuts, and whether nothing remains.
    """
    n = len(edges.diagonal)
    state = Pruning(np.diff(edges.start).astype(np.int32), np.empty(n, np.uint32), np.full(n, -1, np.int32))
    cuts = np.empty(min(most_cuts, n), np.int64)
    score = np.empty(n if most_cuts else 0)
    removed, count = _prune(edges, state, cuts, score)
    return state, cuts[:count], removed == n


@kernel
def _list_edges(graph: Graph, values: Floats, edges: Edges, waiting: Integers) -> int:
    count = 0
    for i in range(len(edges.diagonal)):
        edges.start[i] = count
        for k in range(graph.start[i], graph.start[i + 1]):
            j = graph.neighbours[k]
            if j == i:
                edges.diagonal[i], edges.later[i], waiting[i] = values[k], count, count
            elif values[k] != 0.0:
                edges.neighbour[count], edges.coupling[count] = j, values[k]
                if j < i:
                    # The later neighbours of j come to it in the order in which it lists them.
                    edges.opposite[count], edges.opposite[waiting[j]] = waiting[j], count
                    waiting[j] += 1
                count += 1
    edges.start[len(edges.diagonal)] = count
    return count


@kernel
def _interleave(edges: Edges, order: Integers, placed: Integers, runs: Integers) -> None:
    """`runs` holds each run's next node, that node's first slot that it may still wait for, and the run's end."""
    n = len(order)
    count = 0
    while count < n:
        end = count
        for r in range(_RUNS):
            runs[r, 0], runs[r, 1], end = end, edges.start[end], min(end + 1, n)
            while end < n and edges.later[end] > edges.start[end] and edges.neighbour[edges.later[end] - 1] == end - 1:
                end += 1
            runs[r, 2] = end
        while count < end:
            for r in range(_RUNS):
                node = runs[r, 0]
                slot = runs[r, 1]
                if node < runs[r, 2]:
                    while slot < edges.later[node] and placed[edges.neighbour[slot]]:
                        slot += 1
                    if slot == edges.later[node]:
                        order[count], placed[node], count = node, 1, count + 1
                        node, slot = node + 1, edges.start[node + 1]
                    runs[r, 0], runs[r, 1] = node, slot


@routine
def _strength(edges: Edges, i: int, slot: int) -> float:
    return abs(edges.coupling[slot]) / np.sqrt(edges.diagonal[i]) / np.sqrt(edges.diagonal[edges.neighbour[slot]])


@kernel
def _prune(edges: Edges, state: Pruning, cuts: Integers, score: Floats) -> tuple[int, int]:
    degree, order, parent = state
    removed = queued = count = 0
    for i in range(len(degree)):
        if degree[i] <= 1:
            order[queued] = i
            queued += 1
    for i in range(len(score)):
        score[i] = 0.0
        for slot in range(edges.start[i], edges.start[i + 1]):
            score[i] += _strength(edges, i, slot)
    while removed < len(degree):
        if removed == queued:
            if count == len(cuts):
                break
            best = -1
            for i in range(len(degree)):
                if degree[i] >= 0 and (best < 0 or score[i] > score[best]):
                    best = i
            cuts[count] = order[queued] = best
            count = count + 1
            queued = queued + 1
        node = order[removed]
        removed += 1
        degree[node] = -1
        for slot in range(edges.start[node], edges.start[node + 1]):
            other = edges.neighbour[slot]
            if degree[other] >= 0:
                parent[node] = other
                degree[other] -= 1
                if len(score):
                    score[other] -= _strength(edges, node, slot)
                if degree[other] == 1:
                    order[queued] = other
                    queued += 1
    return removed, count
