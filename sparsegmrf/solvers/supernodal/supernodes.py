"""Group the columns of the elimination tree into supernodes, which are factored as dense fronts.

A multifrontal method keeps each child's update until the parent is assembled. With very many children, as with random
effects under a few covariates, those updates would dwarf L. So such a front gets collectors, which add them up as they
come.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._base.arrays import Integers
from ..._native.jit import kernel, routine, signed
from ..._runtime.task_graph import parallel_map
from ..ordering.etree import EliminationTree
from .collectors import with_collectors
from .tiles import triangle_length

# A front's time in nanoseconds: once, for each stored entry, each entry of its update, and each flop.
# The optimum is flat: from 60 to 300 for a front and from 1.5 to 4 for an entry, no time changed beyond its noise.
_PER_FRONT = 120.0
_PER_ENTRY = 2.5
_PER_UPDATE_ENTRY = 0.3
_PER_FLOP = 0.022

# About half a millisecond's merging.
COLUMNS_PER_SPAN = 50_000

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

    A front of width zero is a *collector*. It only adds up the updates of some of its parent's
    children, so that those needn't wait in memory. Its size is an upper bound.
    """

    nodes: Integers  # the node of each column
    width: Integers
    size: Integers
    parent: Integers
    entries: Integers  # how many entries of J lie in its columns, below the diagonal


@routine
def front_time(width: Any, size: Any) -> Any:
    """Predicted nanoseconds, for one front or for arrays of them."""
    below = size - width
    flops = width * (below * size + width * width * (1 / 3))
    return (
        _PER_FRONT + _PER_ENTRY * width * (size - 0.5 * width) + _PER_UPDATE_ENTRY * below * below + _PER_FLOP * flops
    )


def find_supernodes(tree: EliminationTree) -> Supernodes:
    n = len(tree.nodes)
    top = np.arange(n, dtype=np.uint32)
    width = np.ones(n, np.int32)
    # The cuts depend on nothing but n, so neither do the supernodes on the number of threads.
    spans = n // COLUMNS_PER_SPAN + 1

    def merge_span(span: int) -> Integers:
        low = n * span // spans
        high = n * (span + 1) // spans
        left = np.empty(high - low, np.uint32)
        return left[: _merge_columns(tree, top[low:high].copy(), low, high, top, width, left)].copy()

    left = np.concatenate(parallel_map(merge_span, range(spans)))
    _merge_columns(tree, left, 0, n, top, width, left[:0])
    entries = np.zeros(n, np.uint32)
    count = _close_supernodes(tree.lower_counts, top, entries)
    # There is at most one collector for every two children.
    most = count + count // 2
    fronts = Supernodes(np.empty(n, np.uint32), *(np.empty(most, np.int64) for _ in range(4)))
    total = _list_fronts(tree, top, width, fronts, np.empty((most, 2), np.int64), entries)
    return Supernodes(fronts.nodes, *with_collectors(*(array[:total] for array in fronts[1:])))


@kernel
def _merge_columns(
    tree: EliminationTree, columns: Integers, low: int, high: int, top: Integers, width: Integers, left: Integers
) -> int:
    """Point `top` at a later column of each column's supernode, and keep the supernode's `width` at its last one.

    A column whose parent's subtree doesn't lie between `low` and `high` goes to `left`. Returns their number.
    `columns` is overwritten.
    """
    counts = tree.counts
    deferred = 0
    unmerged = 0
    # Columns that share their rows come first, since merging them stores no zeros.
    for k in range(np.uint64(len(columns))):
        column = columns[k]
        if tree.parent[column] < 0:
            continue
        above = np.uint32(tree.parent[column])
        if above >= high or signed(above) + 1 - tree.subtree[above] < low:
            left[np.uint64(deferred)] = column
            deferred += 1
            continue
        merges = (counts[column] == counts[above] + 1) & (width[above] == 1) & ~_stays_apart(tree, width, column)
        top[column] = above if merges else column
        width[above] += width[column] * merges
        columns[np.uint64(unmerged)] = column
        unmerged += not merges
    for k in range(np.uint64(unmerged)):
        column = columns[k]
        above = np.uint32(tree.parent[column])
        while top[above] != above:
            top[above] = top[top[above]]
            above = top[above]
        own = float(width[column])
        theirs = float(width[above])
        size = theirs + counts[above] - 1
        apart = front_time(own, own + counts[column] - 1) + front_time(theirs, size)
        # Greedy merging would run on along a chain, where the parent could as well start the next front.
        apart -= _PER_FRONT * max(0.0, 1.0 - _NARROW * theirs / own)
        if front_time(own + theirs, own + size) < apart and not _stays_apart(tree, width, column):
            top[column] = above
            width[above] += width[column]
    return deferred


@routine
def _stays_apart(tree: EliminationTree, width: Integers, column: int) -> bool:
    others = tree.subtree[np.uint32(tree.parent[column])] - tree.subtree[column] - 1
    return (width[column] * tree.counts[column] > _LARGE_PANEL) & (4 * others > tree.subtree[column])


@kernel
def _close_supernodes(lower_counts: Integers, top: Integers, entries: Integers) -> int:
    """Point `top` at each supernode's last column, and add up J's `entries` there. Returns their number."""
    count = 0
    for step in range(len(top)):
        column = np.uint32(len(top) - 1 - step)
        last = top[top[column]]
        top[column] = last
        entries[last] += lower_counts[column]
        count += last == column
    return count


@kernel
def _list_fronts(
    tree: EliminationTree, top: Integers, width: Integers, fronts: Supernodes, waiting: Integers, slot: Integers
) -> int:
    """`waiting` is a stack of the fronts whose parent is yet to come, with the area that waits for that parent.

    `slot` comes with each supernode's number of entries, and then says where its next column goes.
    """
    count = depth = first = 0
    for column in range(len(top)):
        if top[np.uint64(column)] != column:
            continue
        entries = signed(slot[column])
        slot[column] = first
        first += width[column]
        own = width[column]
        size = width[column] + tree.counts[column] - 1
        adopted = column
        above = signed(top[tree.parent[column]]) if tree.parent[column] >= 0 else -1
        while True:
            # Until its parent is listed, a front names that parent's last column.
            while depth and fronts.parent[waiting[depth - 1, 0]] == adopted:
                depth -= 1
                fronts.parent[waiting[depth, 0]] = count
            fronts.width[count] = own
            fronts.size[count] = size
            fronts.parent[count] = above
            fronts.entries[count] = entries
            count += 1
            if above < 0:
                break
            area = triangle_length(size + 1)
            siblings = depth > 0 and fronts.parent[waiting[depth - 1, 0]] == above
            waiting[depth, 0] = count - 1
            waiting[depth, 1] = area + (waiting[depth - 1, 1] if siblings else 0)
            depth += 1
            own = 0
            entries = 0
            size = width[above] + tree.counts[above] - 1
            adopted = above
            few = depth < _WAITING_FRONTS or fronts.parent[waiting[depth - _WAITING_FRONTS, 0]] != above
            if few or waiting[depth - 1, 1] <= max(_WAITING_AREAS * triangle_length(size + 1), _WAITING_NUMBERS):
                break
    for column in range(np.uint64(len(top))):
        fronts.nodes[slot[top[column]]] = tree.nodes[column]
        slot[top[column]] += 1
    return count
