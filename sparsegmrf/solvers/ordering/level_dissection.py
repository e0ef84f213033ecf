"""A quick nested dissection, whose separators are level sets of breadth-first searches.

After George and Liu, "An automatic nested dissection algorithm for irregular finite element problems"
(1978). On lattices it matches METIS in a small part of the time. A few long edges spoil it, which is why
"auto" checks its cost.
"""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Integers
from ..._native.graphs import Graph, Search, numbering, search, subgraph
from ..._native.jit import kernel, routine, signed
from ..._runtime.task_graph import parallel_map

_LEAF = 12  # regions this small become one dense front anyway
_ONE_TASK = 40_000  # a region this small fits the cache, and one thread finishes it
_THOROUGH = 10_000  # regions this large get more searches, as their separators hold most of the flops
_MAX_DEPTH = 64  # only a graph without good separators gets this deep; it bounds the time
_LEVELS_IN_A_CALL = 3  # where cuts are lopsided, the kernel returns after this many, which lets Ctrl-C in
_CUT = 2**30  # the mark of a separator's nodes, above that of every search


class _Work(NamedTuple):
    order: Integers  # each region is a span of it, and its separator goes to the span's end
    found: Search
    regions: Integers  # rows of (low, high, last mark, depth): a stack from the top, the postponed from the end


def dissection(graph: Graph) -> Integers:
    """The order of elimination for a graph without loops."""
    order = np.arange(len(graph.start) - 1, dtype=np.uint32)
    pending = _cut(graph, order, 0, len(order) - 1)
    while pending:
        pending = [region for regions in parallel_map(_continue, pending) for region in regions]
    return order


class _Region(NamedTuple):
    """Nodes that are yet to be dissected, within the graph from which they were cut."""

    graph: Graph
    members: Integers
    number: Integers
    order: Integers  # their span of the final order
    depth: int


def _continue(region: _Region) -> list[_Region]:
    # A copy of its own, numbered along the search, keeps each thread's memory compact and private.
    graph = subgraph(region.graph, region.members, region.number)
    return _cut(graph, region.order, region.depth, len(region.order) // 3)


def _cut(graph: Graph, order: Integers, depth: int, postpone: int) -> list[_Region]:
    """Rearrange `order` in place, except within the large regions that it postpones, which it returns."""
    n = len(order)
    work = _Work(
        np.arange(n, dtype=np.uint32),
        Search(np.zeros(n, np.int32), np.empty(n, np.uint32), np.empty(n + 2, np.uint32)),
        np.empty((n // _LEAF + 2, 4), np.int64),
    )
    count = _dissect(graph, work, depth, postpone if n > _ONE_TASK else 0)
    order[:] = order.take(work.order)
    if not count:
        return []
    postponed = work.regions[-count:].tolist()
    parts = [work.order[low:high] for low, high, _, _ in postponed]
    number = numbering(graph, *parts)
    return [
        _Region(graph, members, number, order[low:high], level)
        for members, (low, high, _, level) in zip(parts, postponed, strict=True)
    ]


@kernel
def _dissect(graph: Graph, work: _Work, first_depth: int, postpone: int) -> int:
    order, (_, queue, levels), regions = work
    waiting = _push(regions, 0, 0, len(order), 0, first_depth)
    postponed = 0
    while waiting:
        waiting -= 1
        low = regions[waiting, 0]
        high = regions[waiting, 1]
        mark = regions[waiting, 2]
        depth = regions[waiting, 3]
        size = high - low
        is_due = size <= postpone or (postpone > 0 and depth > first_depth + _LEVELS_IN_A_CALL)
        if is_due and size >= _ONE_TASK // 8 and depth > first_depth:
            postponed += 1
            _push(regions, len(regions) - postponed, low, high, mark, depth)
            continue

        # A search from anywhere ends at a far side of the region, and the levels of a search from that
        # whole side run straight across. Large regions try again from other places.
        best = np.inf
        start = 0
        stop = 0
        queue[0] = order[high - 1]
        sources = 1
        for attempt in range(4 if size >= _THOROUGH else 2):
            mark += 1
            count = search(graph, work.found, 0, sources, mark)
            if levels[count] < size:
                waiting = _split_components(graph, work, low, high, mark, depth, waiting)
                break
            score, level = _best_level(levels, count)
            if score < best:
                best = score
                start = low + levels[level]
                stop = low + levels[level + 1]
                beyond = low + levels[level + 2]
                for k in range(size):
                    order[low + k] = queue[k]
            if attempt % 2 == 0:
                sources = size - levels[count - 1]
                for k in range(sources):
                    queue[k] = queue[size - sources + k]
            else:
                queue[0] = queue[levels[level]]
                sources = 1
        if stop:
            middle = _separate(graph, work, start, stop, beyond, high, mark + 1)
            waiting = _push(regions, waiting, low, middle, mark + 1, depth + 1)
            waiting = _push(regions, waiting, middle, middle + high - stop, mark + 1, depth + 1)
    return postponed


@routine
def _push(regions: Integers, row: int, low: int, high: int, mark: int, depth: int) -> int:
    if high - low <= _LEAF or depth > _MAX_DEPTH:
        return row
    regions[row, 0], regions[row, 1], regions[row, 2], regions[row, 3] = low, high, mark, depth
    return row + 1


@routine
def _best_level(levels: Integers, count: int) -> tuple[float, int]:
    """The level with the least size for the balance that it gives."""
    best = np.inf
    chosen = 0
    for level in range(1, count - 1):
        near = float(levels[level])
        far = float(levels[count] - levels[level + 1])
        score = (float(levels[level + 1]) - near) / (near * far)
        if score < best:
            best = score
            chosen = level
    return best, chosen


@routine
def _separate(graph: Graph, work: _Work, start: int, stop: int, beyond: int, high: int, mark: int) -> int:
    """Move the nodes of the level order[start:stop] that touch the next level to the region's end.

    Returns where the near side ends and the far side starts.
    """
    order, (marks, queue, _), _ = work
    for slot in range(stop, beyond):
        marks[order[slot]] = mark
    middle = start
    cut = 0
    for slot in range(start, stop):
        node = order[slot]
        touches = False
        for entry in range(graph.start[node], graph.start[node + 1]):
            touches |= marks[graph.neighbours[entry]] == mark
        if touches:
            queue[cut] = node
            cut += 1
        else:
            order[middle] = node
            middle += 1
    for k in range(high - stop):
        order[middle + k] = order[stop + k]
    for k in range(cut):
        order[high - cut + k] = queue[k]
        marks[queue[k]] = _CUT
    return middle


@routine
def _split_components(graph: Graph, work: _Work, low: int, high: int, mark: int, depth: int, waiting: int) -> int:
    marks, queue, levels = work.found
    placed = 0
    for slot in range(low, high):
        if marks[work.order[slot]] <= mark:
            queue[placed] = work.order[slot]
            end = signed(levels[search(graph, work.found, placed, placed + 1, mark + 1)])
            waiting = _push(work.regions, waiting, low + placed, low + end, mark + 1, depth)
            placed = end
    for k in range(placed):
        work.order[low + k] = queue[k]
    return waiting
