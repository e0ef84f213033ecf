"""Cut a region along a level of a breadth-first search.

An edge joins equal or neighbouring levels, so a level separates those below it from those above it, also within any
part of the region that was searched. Each node therefore remembers its level in the last four searches, and a part can
be cut again without a search of its own.
"""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Integers
from ..._native.graphs import Graph, Search
from ..._native.jit import routine, signed

_CUT = 2**30  # the mark of a separator's nodes, above that of every search
_SEARCHES = 4
_BITS = 16
_LAST_LEVEL = 2**_BITS - 1  # further levels count as this one


class Levels(NamedTuple):
    of_node: Integers  # four levels in 64 bits, with the latest search's lowest
    sizes: Integers  # for each level, a count for each search; zero between calls
    lowest: Integers  # each search's least level within the region


def levels_for(of_node: Integers) -> Levels:
    return Levels(of_node, np.zeros(_SEARCHES * (_LAST_LEVEL + 1), np.int32), np.empty(_SEARCHES, np.int64))


@routine
def remember(levels: Levels, found: Search, count: int) -> None:
    """Keep a search of `count` levels, and forget the oldest."""
    for level in range(count):
        newest = min(level, _LAST_LEVEL)
        for slot in range(found.levels[level], found.levels[level + 1]):
            node = found.queue[slot]
            levels.of_node[node] = levels.of_node[node] << _BITS | newest


@routine
def _level(levels: Levels, node: int, search: int) -> int:
    return levels.of_node[node] >> (_BITS * search) & _LAST_LEVEL


@routine
def narrowest(levels: Levels, members: Integers) -> tuple[float, int, int]:
    """The level with the least size for the balance that it gives.

    Returns the size of an even cut that would be as good, or infinity, then the search and the level.
    """
    sizes = levels.sizes
    for search in range(_SEARCHES):
        lowest = _LAST_LEVEL
        for node in members:
            level = _level(levels, node, search)
            lowest = min(lowest, level)
            sizes[np.uint64(_SEARCHES * level + search)] += 1
        levels.lowest[search] = lowest
    best = np.inf
    width = np.inf
    chosen_search = 0
    chosen_level = 0
    for search in range(_SEARCHES):
        near = 0
        level = levels.lowest[search]
        while near < len(members):
            place = np.uint64(_SEARCHES * level + search)
            size = sizes[place]
            sizes[place] = 0
            far = len(members) - near - size
            if size < best * (near * far) and near * far > 0:
                best = size / (near * far)
                width = best * (near + far) ** 2 / 4
                chosen_search = search
                chosen_level = level
            near += size
            level += 1
    return width, chosen_search, chosen_level


@routine
def separate(
    graph: Graph, levels: Levels, found: Search, members: Integers, search: int, level: int
) -> tuple[int, int]:
    """Rearrange the members into the near side, the far side and the separator, and return the two sides' sizes.

    The separator is the part of the level that touches the next one.
    """
    marks, queue, separator = found
    near = 0
    far = 0
    cut = 0
    for node in members:
        own = _level(levels, node, search)
        if own == level:
            touches = False
            for entry in range(graph.start[node], graph.start[node + np.uint32(1)]):
                other = graph.neighbours[entry]
                touches |= (_level(levels, other, search) > level) & (marks[other] != _CUT)
            if touches:
                marks[node] = _CUT
                separator[np.uint64(cut)] = node
                cut += 1
                continue
        members[np.uint64(near)] = node
        queue[np.uint64(far)] = node
        near += own <= level
        far += own > level
    for k in range(np.uint64(far)):
        members[np.uint64(near) + k] = queue[k]
    for k in range(np.uint64(cut)):
        members[np.uint64(near + far) + k] = separator[k]
    return signed(near), signed(far)
