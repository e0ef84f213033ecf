"""Group the columns of the elimination tree into supernodes, which are factored as dense fronts."""

from typing import Any, NamedTuple

import numpy as np

from ..._base.arrays import Integers
from ..._native.jit import kernel, routine
from ..ordering.etree import EliminationTree
from .tiles import triangle_length

# A front's time in nanoseconds: once, for each stored entry, each entry of its update, and each flop.
# The optimum is flat: from 60 to 300 for a front and from 1.5 to 4 for an entry, no time changed beyond its noise.
_PER_FRONT = 120.0
_PER_ENTRY = 2.5
_PER_UPDATE_ENTRY = 0.3
_PER_FLOP = 0.022

# A parent this many times narrower than its child saves less than a whole front by joining it.
_NARROW = 3.0

# A panel this large stays apart from a parent that has another large subtree, so that a solve does the two at once.
_LARGE_PANEL = 2**17

# The children of a front may keep this many times its own area waiting, or this many numbers, if there are
# this many of them.
_WAITING_AREAS = 4
_WAITING_NUMBERS = 2**14
_WAITING_FRONTS = 5


class Supernodes(NamedTuple):
    """Fronts in postorder. Each eliminates `width` consecutive columns, in a square of side `size`.

    A front of width zero is a *collector*. It only adds up the updates of some of its parent's many
    children, so that they needn't all wait in memory. Its size is an upper bound.
    """

    nodes: Integers  # the node of each column
    width: Integers
    size: Integers
    parent: Integers
    entries: Integers  # how many entries of J's lower triangle lie in its columns


@routine
def front_time(width: Any, size: Any) -> Any:
    """Predicted nanoseconds, for one front or for arrays of them."""
    below = size - width
    flops = width * (below * size + width * width / 3.0)
    return (
        _PER_FRONT + _PER_ENTRY * width * (size - 0.5 * width) + _PER_UPDATE_ENTRY * below * below + _PER_FLOP * flops
    )


def find_supernodes(tree: EliminationTree) -> Supernodes:
    n = len(tree.nodes)
    top = np.empty(n, np.int32)
    width = np.ones(n, np.int32)
    count = _merge_columns(tree.parent, tree.counts, top, width, scratch := np.ones(n, np.int32))
    # There is at most one collector for every two children.
    fronts = Supernodes(np.empty(n, np.uint32), *(np.zeros(count + count // 2, np.int64) for _ in range(4)))
    total = _list_fronts(tree, top, width, fronts, np.zeros((count + count // 2, 2), np.int64), scratch)
    return Supernodes(fronts.nodes, *(array[:total] for array in fronts[1:]))


@kernel
def _merge_columns(parent: Integers, counts: Integers, top: Integers, width: Integers, subtree: Integers) -> int:
    """Set `top` to the last column of each column's supernode, and `width` there. Returns their number."""
    n = len(parent)
    for column in range(n):
        top[column] = column
        if parent[column] >= 0:
            subtree[parent[column]] += subtree[column]
    # Columns that share their rows come first, since merging them stores no zeros.
    for column in range(n):
        above = parent[column]
        alone = _stays_apart(parent, counts, width, subtree, column)
        if above >= 0 and counts[column] == counts[above] + 1 and width[above] == 1 and not alone:
            top[column] = above
            width[above] += width[column]
    count = 0
    for column in range(n):
        if top[column] == column:
            above = parent[column]
            if above >= 0 and not _stays_apart(parent, counts, width, subtree, column):
                while top[above] != above:
                    top[above] = top[top[above]]
                    above = top[above]
                own = float(width[column])
                theirs = float(width[above])
                size = theirs + counts[above] - 1
                apart = front_time(own, own + counts[column] - 1) + front_time(theirs, size)
                # Greedy merging would run on along a chain, where the parent could as well start the next front.
                apart -= _PER_FRONT * max(0.0, 1.0 - _NARROW * theirs / own)
                if front_time(own + theirs, own + size) < apart:
                    top[column] = above
                    width[above] += width[column]
                    continue
            count += 1
    for column in range(n - 1, -1, -1):
        top[column] = top[top[column]]
    return count


@routine
def _stays_apart(parent: Integers, counts: Integers, width: Integers, subtree: Integers, column: int) -> bool:
    others = subtree[parent[column]] - subtree[column] - 1
    return width[column] * counts[column] > _LARGE_PANEL and 4 * others > subtree[column]


@kernel
def _list_fronts(
    tree: EliminationTree, top: Integers, width: Integers, fronts: Supernodes, waiting: Integers, slot: Integers
) -> int:
    """`waiting` is a stack of the fronts whose parent is yet to come, with the area that waits for that parent."""
    count = depth = first = 0
    for column in range(len(top)):
        if top[column] != column:
            continue
        slot[column] = first
        first += width[column]
        own = width[column]
        size = width[column] + tree.counts[column] - 1
        adopted = column
        above = top[tree.parent[column]] if tree.parent[column] >= 0 else -1
        while True:
            # Until its parent is listed, a front names that parent's last column.
            while depth and fronts.parent[waiting[depth - 1, 0]] == adopted:
                depth -= 1
                fronts.parent[waiting[depth, 0]] = count
            fronts.width[count], fronts.size[count], fronts.parent[count] = own, size, above
            count += 1
            if above < 0:
                break
            area = triangle_length(size + 1)
            siblings = depth > 0 and fronts.parent[waiting[depth - 1, 0]] == above
            waiting[depth, 0], waiting[depth, 1] = (count - 1, area + (waiting[depth - 1, 1] if siblings else 0))
            depth += 1
            own = 0
            size = width[above] + tree.counts[above] - 1
            adopted = above
            few = depth < _WAITING_FRONTS or fronts.parent[waiting[depth - _WAITING_FRONTS, 0]] != above
            if few or waiting[depth - 1, 1] <= max(_WAITING_AREAS * triangle_length(size + 1), _WAITING_NUMBERS):
                break
    for column in range(len(top)):
        fronts.nodes[slot[top[column]]] = column
        slot[top[column]] += 1
    first = 0
    for f in range(count):
        for column in range(first, first + fronts.width[f]):
            fronts.entries[f] += tree.lower_counts[fronts.nodes[column]]
            fronts.nodes[column] = tree.nodes[fronts.nodes[column]]
        first += fronts.width[f]
    return count
