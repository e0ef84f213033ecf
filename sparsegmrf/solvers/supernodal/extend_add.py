"""The extend-add: a front gathers its children's updates, in a fixed order."""

import numpy as np

from ..._base.arrays import Integers
from ..._native.block import Block, part, prefetch
from ..._native.jit import routine, signed
from ..._native.vector import LANES, load, pick, route, splice, store, zeros
from .fronts import Fronts, is_tiny, rank
from .schedule import Memory, slot
from .tiles import slab


@routine
def add_children(fronts: Fronts, memory: Memory, f: int, top: int, bottom: int, left: int, right: int) -> None:
    """Add the children's updates, as far as they lie in these rows and columns."""
    child = fronts.last_child[f]
    front = slot(memory, f, 0)
    zero = zeros(LANES)
    while child >= 0:
        if is_tiny(fronts, child, f):
            child = _add_tiny(fronts, memory, f, child, top, bottom, left, right)
            continue
        own = fronts.width[child]
        count = fronts.size[child] - fronts.width[child] + 1
        update = slot(memory, child, 0)
        places = fronts.places[fronts.row_start[child] :]
        i = rank(places, count, top)
        first = rank(places, count, left)
        last = rank(places, count, right)
        while i < count and places[np.uint64(i)] < bottom:
            # The child's next few rows all go to one slab. They lie in at most two of its own.
            row = signed(places[np.uint64(i)]) & -LANES
            source = own + i
            routes = 0
            while i < count and places[np.uint64(i)] < row + LANES:
                routes |= route(own + i & LANES - 1, signed(places[np.uint64(i)]) - row)
                i += 1
            upper = slab(update, source & -LANES)
            lower = slab(update, own + i - 1 & -LANES)
            target = slab(front, row)
            lane = source & LANES - 1
            for j in range(first, min(last, i)):
                column = signed(places[np.uint64(j)])
                given = splice(load(zero, upper, 0, own + j, LANES), load(zero, lower, 0, own + j, LANES), lane)
                store(load(zero, target, 0, column, LANES) + pick(given, routes, zero), target, 0, column, LANES)
        child = fronts.sibling[child]


@routine
def _add_tiny(fronts: Fronts, memory: Memory, f: int, child: int, top: int, bottom: int, left: int, right: int) -> int:
    """`add_children` for a run of tiny children, a number at a time. Returns the child after them.

    Most numbers miss the cache. So a row is asked for when it is found, and added when the next one is found.
    """
    front = slot(memory, f, 0)
    waiting = front, front, fronts.places[0:], 0, 0
    while child >= 0 and is_tiny(fronts, child, f):
        own = fronts.width[child]
        update = slot(memory, child, 0)
        places = fronts.places[fronts.row_start[child] :]
        low = high = first = last = 0
        # Counting has no branch to mispredict, unlike `rank`.
        for k in range(fronts.size[child] - own + 1):
            place = signed(places[np.uint64(k)])
            low = low + (place < top)
            high = high + (place < bottom)
            first = first + (place < left)
            last = last + (place < right)
        for i in range(low, high):
            target = _row(front, signed(places[np.uint64(i)]))
            source = part(_row(update, own + i), 0, own)
            for j in range(first, min(last, i + 1)):
                prefetch(source, j)
                prefetch(target, signed(places[np.uint64(j)]))
            _add_row(*waiting)
            waiting = target, source, places, first, min(last, i + 1)
        child = fronts.sibling[child]
    _add_row(*waiting)
    return child


@routine
def _row(front: Block, row: int) -> Block:
    return part(slab(front, row & -LANES), row & LANES - 1, 0)


@routine
def _add_row(target: Block, source: Block, places: Integers, first: int, last: int) -> None:
    for j in range(first, last):
        target[0, signed(places[np.uint64(j)])] += source[0, j]
