"""Ever coarser copies of a graph, in which each node stands for a cluster of nodes of the level below.

Clusters are pairs joined by a heavy edge, as in Karypis and Kumar, "A fast and high quality multilevel scheme for
partitioning irregular graphs" (1998). A node that finds no partner joins a neighbouring pair, or else pairs with
another such node two steps away, so that a star shrinks as fast as a mesh.
"""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Integers
from ..._native.graphs import Graph
from ..._native.jit import kernel, routine

_FEWEST = 20  # nodes at which coarsening stops
_MOST_IN_CLUSTER = 3
_HEAVIEST = 4.0  # a cluster weighs at most this many times the mean of the level below
# The edges of an expander hardly merge. Its coarsening stops at this many times the graph's own edges.
_ROOM = 5


class Hierarchy(NamedTuple):
    """All levels as one graph. The given nodes come first, and no edge joins two levels."""

    graph: Graph
    weight: Integers  # how many nodes of J each one stands for
    cluster: Integers  # the node of the next level that holds it, or 0 on the last level


class _Work(NamedTuple):
    strength: Integers  # for each edge above the first level, how many of the given edges it stands for
    first: Integers  # each cluster's latest member
    following: Integers  # the next member of the same cluster; the last one names itself
    slot: Integers  # scratch, for each node


def coarsen(graph: Graph, weight: Integers) -> tuple[Hierarchy, float]:
    """The hierarchy of a graph without loops, and the factor by which the mean degree grows at most."""
    n = len(weight)
    entries = len(graph.neighbours)
    # Only the pages that get written cost memory.
    most_nodes = min(_ROOM * n, 2**31 - 1)
    most_entries = min(_ROOM * entries, 2**32 - 1)
    levels = Graph(np.empty(most_nodes + 1, np.uint32), np.empty(most_entries, np.uint32))
    hierarchy = Hierarchy(levels, np.empty(most_nodes, np.int32), np.zeros(most_nodes, np.uint32))
    levels.start[: n + 1] = graph.start
    levels.neighbours[:entries] = graph.neighbours
    hierarchy.weight[:n] = weight
    work = _Work(np.empty(most_entries, np.int32), *(np.zeros(most_nodes, np.uint32) for _ in range(3)))
    total = int(weight.sum())
    low = 0
    high = n
    densest = 0.0
    while high - low > _FEWEST and 2 * high - low <= most_nodes:
        if 2 * int(levels.start[high]) - int(levels.start[low]) > most_entries:
            break
        end = _match(hierarchy, work, low, high, int(_HEAVIEST * total / (high - low)))
        _contract(hierarchy, work, low, high, end)
        low = high
        high = end
        densest = max(densest, int(levels.start[high] - levels.start[low]) / (high - low))
    levels = Graph(levels.start[: high + 1], levels.neighbours[: levels.start[high]])
    return Hierarchy(levels, hierarchy.weight[:high], hierarchy.cluster[:high]), densest * n / max(entries, n)


@kernel
def _match(hierarchy: Hierarchy, work: _Work, low: int, high: int, heaviest: int) -> int:
    """Gather the nodes from `low` up to `high` into clusters, numbered from `high` on. Returns where those end."""
    graph, weight, cluster = hierarchy
    end = high
    for node in range(np.uint64(low), np.uint64(high)):
        work.slot[node] = 0
    for node in range(np.uint64(low), np.uint64(high)):
        if cluster[node]:
            continue
        room = heaviest - weight[node]
        partner = np.uint64(node)
        anchor = np.uint64(low)
        best = np.float32(0.0)
        strongest = np.float32(0.0)
        for entry in range(graph.start[node], graph.start[node + np.uint64(1)]):
            other = np.uint64(graph.neighbours[entry])
            rating = np.float32(work.strength[entry] if low else 1) / np.float32(weight[other])
            if (rating > best) & (cluster[other] == 0) & (weight[other] <= room):
                best = rating
                partner = other
            if rating > strongest:
                strongest = rating
                anchor = other
        home = np.uint64(0)
        if partner == node:
            # An anchor's slot names the cluster of a node that waits there. A cluster's slot counts its members.
            beside = np.uint64(cluster[anchor] if strongest > 0 else 0)
            waiting = np.uint64(work.slot[anchor])
            if beside and work.slot[beside] < _MOST_IN_CLUSTER and weight[beside] <= room:
                home = beside
            elif waiting and weight[waiting] <= room:
                home = waiting
                work.slot[anchor] = 0
            else:
                work.slot[anchor] = end
        if not home:
            home = np.uint64(end)
            end += 1
            weight[home] = 0
            work.slot[home] = 0
            work.first[home] = node
        _join(hierarchy, work, node, home)
        if partner != node:
            _join(hierarchy, work, partner, home)
    return end


@routine
def _join(hierarchy: Hierarchy, work: _Work, node: int | np.uint64, home: np.uint64) -> None:
    hierarchy.cluster[node] = home
    hierarchy.weight[home] += hierarchy.weight[node]
    work.slot[home] += 1
    work.following[node] = work.first[home]
    work.first[home] = node


@kernel
def _contract(hierarchy: Hierarchy, work: _Work, low: int, high: int, end: int) -> None:
    """List the neighbours of the clusters from `high` up to `end`."""
    graph, _, cluster = hierarchy
    for home in range(np.uint64(high), np.uint64(end)):
        work.slot[home] = 0
    used = np.uint64(graph.start[high])
    for home in range(np.uint64(high), np.uint64(end)):
        begin = used
        node = work.first[home]
        while True:
            for entry in range(graph.start[node], graph.start[node + np.uint32(1)]):
                other = cluster[graph.neighbours[entry]]
                if other == home:
                    continue
                # Whether the neighbour is new can't be predicted, so this has no branch.
                is_new = work.slot[other] < begin
                place = used if is_new else np.uint64(work.slot[other])
                work.strength[used] = 0
                work.strength[place] += work.strength[entry] if low else 1
                graph.neighbours[place] = other
                work.slot[other] = place
                used += np.uint64(is_new)
            if work.following[node] == node:
                break
            node = work.following[node]
        graph.start[home + np.uint64(1)] = used
