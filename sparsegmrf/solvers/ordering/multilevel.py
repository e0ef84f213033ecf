"""Multilevel nested dissection.

The graph is coarsened once, and every region finds its separator on the part of that hierarchy that lies over it.
Dissection stops early, since the last separators hold few of the flops, and minimum degree finishes the regions. Each
region is a task of its own, so the order is the same for any number of threads.
"""

import math
from queue import Empty, SimpleQueue
from typing import NamedTuple

import numpy as np

from ..._base.arrays import Integers
from ..._native.graphs import Graph, numbering, subgraph
from ..._runtime.task_graph import parallel_map
from .bisection import MOST_TRIALS, Bisection, bisect, workspace_for
from .coarsening import Hierarchy, coarsen
from .etree import elimination_tree
from .halo import order_region
from .minimum_degree import minimum_degree
from .twins import first_twins

_SMALLEST_LEAF = 200  # nodes
_SMALL_COMPONENTS = 2000  # nodes; minimum degree does as well on a component of this size
_FEWEST_TRIALS = 3
_LEAST_SIDE = 0.02  # of a region; a separator that cuts off less is dropped, which bounds the depth
_FEW_TWINS = 0.9  # a graph isn't compressed if more than this share of its nodes would remain
# The mean degree of a mesh grows by at most 1.2 as it is coarsened, and that of a social graph or an expander by 6 or
# more.
_MOST_GROWTH = 4


class _Effort(NamedTuple):
    leaves: int
    trials: int  # for the first separator
    widest: float  # a separator that takes more than this share of its region is dropped


# Twice as many leaves save 1.5% of the flops for 35% more time, and half as many add 3%.
_ON_MESHES = _Effort(leaves=64, trials=MOST_TRIALS, widest=1.0)
# Only a few narrow cuts can pay here, between communities.
_ON_NETWORKS = _Effort(leaves=8, trials=_FEWEST_TRIALS, widest=0.12)


class _Region(NamedTuple):
    members: Integers  # its span of the order
    # The separator above it that decides the cost, and the size of the region that this one cut. In a graph of loosely
    # joined parts it isn't the first, so that each part is dissected as deeply as if it stood alone.
    widest: int
    scale: int


def multilevel(graph: Graph) -> Integers:
    """The order of elimination for a graph without loops."""
    n = len(graph.start) - 1
    first = first_twins(graph)
    distinct = np.flatnonzero(first == np.arange(n, dtype=np.uint32)).astype(np.uint32)
    if len(distinct) >= _FEW_TWINS * n:
        return _order_weighted(graph, np.ones(n, np.int32))
    number = numbering(graph, distinct)
    group = number.take(first)
    order = _order_weighted(subgraph(graph, distinct, number), np.bincount(group).astype(np.int32))
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order), dtype=np.uint32)
    return np.argsort(rank.take(group), kind="stable").astype(np.uint32)


def _order_weighted(graph: Graph, weight: Integers) -> Integers:
    if len(weight) <= _SMALLEST_LEAF:
        return minimum_degree(graph, weight)
    hierarchy, growth = coarsen(graph, weight)
    order = _dissect(hierarchy, len(weight), _ON_MESHES if growth < _MOST_GROWTH else _ON_NETWORKS)
    if order is None:
        return minimum_degree(graph, weight)
    if growth < _MOST_GROWTH:
        return order
    # Around the hubs of a social graph, minimum degree often needs half the flops of any dissection.
    return min(order, minimum_degree(graph, weight), key=lambda found: elimination_tree(graph, found).flops)


def _dissect(hierarchy: Hierarchy, n: int, effort: _Effort) -> Integers | None:
    """The order of the hierarchy's first n nodes, or None if they have no separator."""
    spare: SimpleQueue[Bisection] = SimpleQueue()

    def advance(region: _Region) -> list[_Region]:
        try:
            work = spare.get_nowait()
        except Empty:
            work = workspace_for(hierarchy)
        parts = _split(hierarchy, work, region, effort) if _is_large(region, n, effort.leaves) else []
        if not parts and len(region.members) < n:
            order_region(hierarchy.graph, hierarchy.weight, region.members, work.nodes, work.refinement.weight)
        spare.put(work)
        return parts

    order = np.arange(n, dtype=np.uint32)
    pending = advance(_Region(order, 0, n))
    if not pending:
        return None
    while pending:
        pending.sort(key=lambda region: -len(region.members))
        pending = [part for parts in parallel_map(advance, pending) for part in parts]
    return order


def _is_large(region: _Region, n: int, leaves: int) -> bool:
    size = len(region.members)
    if region.widest:
        return size > max(region.scale // leaves, _SMALLEST_LEAF)
    return size == n or size > _SMALL_COMPONENTS


def _split(hierarchy: Hierarchy, work: Bisection, region: _Region, effort: _Effort) -> list[_Region]:
    """The two sides of a separator, which goes to the region's end. There are none where no separator was found."""
    members, widest, scale = region
    size = len(members)
    if not widest:
        scale = size
    trials = max(_FEWEST_TRIALS, int(effort.trials * math.sqrt(size / scale)))
    near, far = bisect(hierarchy, work, members, trials)
    cut = size - near - far
    if min(near, far) < _LEAST_SIDE * size or cut > effort.widest * size:
        return []
    if cut > 2 * widest:
        widest = cut
        scale = size
    return [_Region(members[:near], widest, scale), _Region(members[near : near + far], widest, scale)]
