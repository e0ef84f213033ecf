"""A quick nested dissection, whose separators are level sets of breadth-first searches.

After George and Liu, "An automatic nested dissection algorithm for irregular finite element problems"
(1978). On lattices it matches METIS in a small part of the time. A few long edges spoil it, which is why
"auto" checks its cost.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._base.arrays import Integers
from ..._native.graphs import Graph, Search, search
from ..._native.jit import kernel, routine, signed
from ..._runtime.task_graph import parallel_map
from .level_sets import Levels, levels_for, narrowest, remember, separate

_LEAF = 12  # regions this small become one dense front anyway
_ONE_TASK = 40_000  # a region this small fits the cache, and one thread finishes it
_THOROUGH = 10_000  # regions this large get more searches, as their separators hold most of the flops
_MAX_DEPTH = 64  # only a graph without good separators gets this deep; it bounds the time

# A region is cut along the levels that it inherited, without a search of its own, unless one of these three forbids it.
# That halves the time on a plane lattice, and moves its flops by −3 to 9%.
_ALWAYS_SEARCHED = 2  # generations
_TOLERANCE = 1.25  # how much wider the separator may be than the last search promised
_WORTH_A_SEARCH = 300  # the separator's size cubed, for each node of the region; cuts in three dimensions exceed it

_REGION = np.dtype(
    [
        ("low", np.int64),  # it is a span of the order, and its separator goes to the span's end
        ("high", np.int64),
        ("depth", np.int64),
        ("mark", np.int64),  # of its last search
        ("power", np.float64),  # ln separator / ln region, where a search last made the cut
    ]
)


class _Work(NamedTuple):
    order: Integers
    found: Search
    levels: Levels
    regions: Any  # a stack


def dissection(graph: Graph) -> Integers:
    """The order of elimination for a graph without loops."""
    n = len(graph.start) - 1
    order = np.arange(n, dtype=np.uint32)
    # Regions share these, as no edge joins two of them.
    marks = np.zeros(n, np.int32)
    levels = np.zeros(n, np.int64)

    def advance(regions: Any) -> Any:
        size = int((regions["high"] - regions["low"]).sum())
        found = Search(marks, np.empty(size, np.uint32), np.empty(size + 2, np.uint32))
        work = _Work(order, found, levels_for(levels), np.empty(size // _LEAF + 2, _REGION))
        work.regions[: len(regions)] = regions
        left = _dissect(graph, work, len(regions), len(regions) == 1 and size > _ONE_TASK)
        return work.regions[:left].copy()

    pending = np.array([(0, n, 0, 0, 0.0)] if n > _LEAF else [], _REGION)
    while len(pending):
        pending = np.concatenate(parallel_map(advance, _tasks(pending)))
    return order


def _tasks(regions: Any) -> list[Any]:
    """Each large region alone, and the others in batches."""
    sizes = regions["high"] - regions["low"]
    is_large = sizes > _ONE_TASK
    small = regions[~is_large]
    batches = np.array_split(small, min(len(small), sizes[~is_large].sum() // (_ONE_TASK // 2)) or 1)
    return [*regions[is_large, None], *(batch for batch in batches if len(batch))]


@kernel
def _dissect(graph: Graph, work: _Work, waiting: int, once: bool) -> int:
    """Dissect the regions on the stack, and return how many are left. One cut at a time lets threads and Ctrl-C in."""
    while waiting:
        waiting = _replace_by_parts(graph, work, waiting - 1)
        if once:
            break
    return waiting


@routine
def _replace_by_parts(graph: Graph, work: _Work, row: int) -> int:
    """Cut the region in the stack's last row. Returns the stack's new height."""
    region = work.regions[row]
    low = region.low
    members = work.order[low : region.high]
    size = len(members)
    width = np.inf
    which = 0
    level = 0
    if region.depth >= _ALWAYS_SEARCHED:
        width, which, level = narrowest(work.levels, members)
    if width > _TOLERANCE * size**region.power or width * width * width > _WORTH_A_SEARCH * size:
        attempts = 4 if size >= _THOROUGH else 2
        first_mark = region.mark + 1
        region.mark = first_mark + attempts
        if not _explore(graph, work, members, first_mark, attempts):
            return _split_components(graph, work, row)
        width, which, level = narrowest(work.levels, members)
        region.power = np.log(width) / np.log(size)
    if width == np.inf or region.depth == _MAX_DEPTH:
        return row
    near, far = separate(graph, work.levels, work.found, members, which, level)
    region.depth += 1
    waiting = _push(work.regions, row, row, low, low + near)
    return _push(work.regions, waiting, row, low + near, low + near + far)


@routine
def _push(regions: Any, row: int, like: int, low: int, high: int) -> int:
    """Stack a part of the region that is, or was, in row `like`."""
    if high - low <= _LEAF:
        return row
    regions[row] = regions[like]
    regions[row].low = low
    regions[row].high = high
    return row + 1


@routine
def _explore(graph: Graph, work: _Work, members: Integers, mark: int, attempts: int) -> bool:
    """Search the region from several places, with marks from this one on. Returns whether it is connected.

    A search from anywhere ends at a far side of the region, and the levels of a search from that whole side run
    straight across. A search from the end of the middle one of those starts a second direction.
    """
    _, queue, starts = work.found
    size = len(members)
    queue[0] = members[size - 1]
    sources = 1
    for attempt in range(attempts):
        count = search(graph, work.found, 0, sources, mark + attempt)
        if starts[count] < size:
            return False
        remember(work.levels, work.found, count)
        if attempt % 2 == 0:
            sources = size - starts[count - 1]
            for k in range(sources):
                queue[k] = queue[size - sources + k]
        else:
            middle = 0
            while 2 * starts[middle + 1] < size:
                middle += 1
            queue[0] = queue[starts[middle]]
            sources = 1
    return True


@routine
def _split_components(graph: Graph, work: _Work, row: int) -> int:
    """Replace the region in this row of the stack by its components."""
    marks, queue, starts = work.found
    low = work.regions[row].low
    mark = work.regions[row].mark
    waiting = row
    placed = 0
    for slot in range(low, work.regions[row].high):
        if marks[work.order[slot]] < mark:
            queue[placed] = work.order[slot]
            end = signed(starts[search(graph, work.found, placed, placed + 1, mark)])
            waiting = _push(work.regions, waiting, row, low + placed, low + end)
            placed = end
    for k in range(placed):
        work.order[low + k] = queue[k]
    return waiting
