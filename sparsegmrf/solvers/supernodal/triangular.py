"""Solves with L and Lᵀ, and products with Lᵀ, on C-ordered (n, k) arrays.

Seen as a column-major block such an array is k × n, with the right-hand sides along the vectors, and the
solves are the panel's own divisions. A single right-hand side takes its vectors along L's columns.
"""

from typing import NamedTuple

import numpy as np

from ..._arrays import Floats, Integers
from ..._native.block import Block, block, part, prefetch
from ..._native.jit import kernel, routine
from ..._native.vector import LANES, load, store, total, zeros
from .fronts import Fronts, column_start, unpack
from .panels import STRIP, clear, copy, divide, divide_transposed
from .products import TRANSPOSE, subtract_product
from .schedule import Memory, slot

# L is read in short streams, which the processor doesn't foresee. Asking for it this many numbers ahead
# halves a solve's time.
_AHEAD = 1024
_ROWS_AHEAD = 32  # the same for the caller's rows, which lie scattered


def sweep_time(width: Integers, size: Integers) -> Floats:
    """Predicted nanoseconds for each front's part in one sweep."""
    return 100.0 + 0.8 * width * (size - 0.5 * width)


class Sides(NamedTuple):
    """Right-hand sides, as C-ordered (n, k) arrays."""

    given: Floats  # in the caller's order
    nodes: Integers  # for each column of L, its row in `given`
    x: Floats  # in the order of L's columns


def sweep(fronts: Fronts, memory: Memory, low: int, high: int, factor: Floats, sides: Sides, transposed: bool) -> None:
    """A run of fronts' part in x ← L⁻¹ given, or in x ← L⁻ᵀx."""
    if sides.x.shape[1] == 1:
        (_backward_one if transposed else _forward_one)(fronts, memory, low, high, factor, sides)
    else:
        space = np.empty(STRIP * fronts.size[low:high].max(initial=0))
        (_backward_many if transposed else _forward_many)(fronts, memory, low, high, factor, sides, space)


@kernel
def gather(target: Floats, source: Floats, rows: Integers, low: int, high: int) -> None:
    """target[low:high] = source[rows[low:high]]. Threads that scattered instead would fight over cache lines."""
    count = target.shape[1]
    ours, theirs = block(target, 0, count), block(source, 0, count)
    for i in range(low, high):
        row = rows[np.uint64(i)]
        ours[0, i] = theirs[0, row]
        for k in range(1, count):
            ours[k, i] = theirs[k, row]


@kernel
def multiply_upper(fronts: Fronts, factor: Floats, x: Floats) -> None:
    """x ← Lᵀ x."""
    for f in range(len(fronts.width)):
        first, width, size = fronts.first[f], fronts.width[f], fronts.size[f]
        for j in range(width):
            column = block(factor, column_start(fronts, f, j), 0)
            for k in range(x.shape[1]):
                x[first + j, k] *= column[j, 0]
            for i in range(j + 1, size):
                row = first + i if i < width else fronts.rows[fronts.row_start[f] + i - width]
                for k in range(x.shape[1]):
                    x[first + j, k] += column[i, 0] * x[row, k]


@routine
def _collect(fronts: Fronts, memory: Memory, f: int, sides: Sides) -> Block:
    """The front's right-hand sides: its own rows, plus what its children pass up."""
    width, count = fronts.width[f], sides.x.shape[1]
    work = slot(memory, f, count)
    for j in range(width):
        copy(part(work, 0, j), block(sides.given, sides.nodes[fronts.first[f] + j] * count, 0), count)
    clear(part(work, 0, width), (fronts.size[f] - width) * count)
    child = fronts.last_child[f]
    while child >= 0:
        passed = part(slot(memory, child, count), 0, fronts.width[child])
        places = fronts.places[fronts.row_start[child] :]
        for i in range(fronts.size[child] - fronts.width[child]):
            for k in range(count):
                work[k, places[i]] += passed[k, i]
        child = fronts.sibling[child]
    return work


@kernel
def _forward_one(fronts: Fronts, memory: Memory, low: int, high: int, factor: Floats, sides: Sides) -> None:
    zero, L, given, x, nodes = zeros(LANES), block(factor, 0, 0), block(sides.given, 0, 0), sides.x, sides.nodes
    for f in range(low, high):
        width, size, own = fronts.width[f], fronts.size[f], block(x, fronts.first[f], 1)
        work = slot(memory, f, 1)
        for i in range(0, size, LANES):
            store(zero * float(low), work, i, 0, LANES)
        for column in range(fronts.first[f], fronts.first[f + 1]):
            prefetch(sides.given, nodes[np.uint64(min(column + _ROWS_AHEAD, len(nodes) - 1))])
            work[column - fronts.first[f], 0] = given[nodes[np.uint64(column)], 0]
        child = fronts.last_child[f]
        while child >= 0:
            passed, first = part(slot(memory, child, 1), fronts.width[child], 0), fronts.row_start[child]
            for i in range(fronts.size[child] - fronts.width[child]):
                work[fronts.places[np.uint64(first + i)], 0] += passed[i, 0]
            child = fronts.sibling[child]
        for j in range(0, width, LANES):
            end, left = min(j + LANES, width), load(zero, work, j, 0, LANES)
            start = at = column_start(fronts, f, j)
            ahead = max(_AHEAD, LANES * (size - j))
            # What is read above the diagonal reaches only lanes that are done with.
            for column in range(j, end):
                prefetch(factor, at + j + ahead)
                own[column, 0] = value = work[column, 0] * (1.0 / L[at + column, 0])
                left -= load(zero, L, at + j, 0, size - j) * value
                store(left, work, j, 0, LANES)
                at += size - column - 1
            for i in range(j + LANES, size, LANES):
                left, at = load(zero, work, i, 0, LANES), start + i
                for column in range(j, end):
                    prefetch(factor, at + ahead)
                    left -= load(zero, L, at, 0, size - i) * own[column, 0]
                    at += size - column - 1
                store(left, work, i, 0, LANES)


@kernel
def _backward_one(fronts: Fronts, memory: Memory, low: int, high: int, factor: Floats, sides: Sides) -> None:
    zero, x, solution = zeros(LANES), sides.x, block(sides.x, 0, 1)
    for f in range(high - 1, low - 1, -1):
        width, size, own = fronts.width[f], fronts.size[f], block(x, fronts.first[f], 1)
        work, first = slot(memory, f, 1), fronts.row_start[f]
        for i in range(size - width):
            work[width + i, 0] = solution[fronts.rows[np.uint64(first + i)], 0]
        for j in range((width - 1) & -4, -1, -4):
            # Missing columns repeat the last one.
            end = min(j + 4, width)
            j1, j2, j3 = min(j + 1, end - 1), min(j + 2, end - 1), end - 1
            c0, c1 = block(factor, column_start(fronts, f, j), 0), block(factor, column_start(fronts, f, j1), 0)
            c2, c3 = block(factor, column_start(fronts, f, j2), 0), block(factor, column_start(fronts, f, j3), 0)
            s0 = s1 = s2 = s3 = zero
            i, wanted = end, column_start(fronts, f, end) + end - max(_AHEAD, 8 * (size - j))
            while i < size:
                for _ in range(LANES // 2):
                    prefetch(factor, wanted)
                    wanted -= 8
                known = load(zero, work, i, 0, size - i)
                s0 += load(zero, c0, i, 0, size - i) * known
                s1 += load(zero, c1, i, 0, size - i) * known
                s2 += load(zero, c2, i, 0, size - i) * known
                s3 += load(zero, c3, i, 0, size - i) * known
                i += LANES
            x3 = (own[j3, 0] - total(s3)) * (1.0 / c3[j3, 0])
            y3 = x3 if j3 > j2 else 0.0
            x2 = (own[j2, 0] - total(s2) - c2[j3, 0] * y3) * (1.0 / c2[j2, 0])
            y2 = x2 if j2 > j1 else 0.0
            x1 = (own[j1, 0] - total(s1) - c1[j3, 0] * y3 - c1[j2, 0] * y2) * (1.0 / c1[j1, 0])
            y1 = x1 if j1 > j else 0.0
            x0 = (own[j, 0] - total(s0) - c0[j3, 0] * y3 - c0[j2, 0] * y2 - c0[j1, 0] * y1) * (1.0 / c0[j, 0])
            work[j3, 0], work[j2, 0], work[j1, 0], work[j, 0] = x3, x2, x1, x0
            own[j3, 0], own[j2, 0], own[j1, 0], own[j, 0] = x3, x2, x1, x0


@kernel
def _forward_many(
    fronts: Fronts, memory: Memory, low: int, high: int, factor: Floats, sides: Sides, space: Floats
) -> None:
    x, count = sides.x, sides.x.shape[1]
    for f in range(low, high):
        width, size, own = fronts.width[f], fronts.size[f], block(x, fronts.first[f] * count, count)
        work = _collect(fronts, memory, f, sides)
        for j in range(0, width, STRIP):
            end, strip = min(j + STRIP, width), part(work, 0, j)
            panel = unpack(fronts, factor, f, j, end, space)
            divide_transposed(strip, count, part(panel, j, j), end - j)
            subtract_product(part(work, 0, end), strip, part(panel, end, j), count, size - end, end - j, TRANSPOSE)
        copy(own, work, width * count)


@kernel
def _backward_many(
    fronts: Fronts, memory: Memory, low: int, high: int, factor: Floats, sides: Sides, space: Floats
) -> None:
    x, count = sides.x, sides.x.shape[1]
    solution = block(x, 0, count)
    for f in range(high - 1, low - 1, -1):
        width, size, own = fronts.width[f], fronts.size[f], part(solution, 0, fronts.first[f])
        work, rows = slot(memory, f, count), fronts.rows[fronts.row_start[f] :]
        for i in range(size - width):
            copy(part(work, 0, width + i), part(solution, 0, rows[i]), count)
        for j in range((width - 1) // STRIP * STRIP, -1, -STRIP):
            end, strip = min(j + STRIP, width), part(own, 0, j)
            panel = unpack(fronts, factor, f, j, end, space)
            subtract_product(strip, part(work, 0, end), part(panel, end, j), count, end - j, size - end, 0)
            divide(strip, count, part(panel, j, j), end - j)
            copy(part(work, 0, j), strip, (end - j) * count if j else 0)
