"""Forward and back substitution for a single right-hand side, four columns of L at a time.

Most fronts are so small that every loop's unforeseen end counts. So a front is rounded up to whole fours of rows
and of columns. A missing column repeats the last one, with no effect. A missing row is read from whatever follows
in L, which must be finite, and lands in the workspace's padding or meets a zero there.
"""

import numpy as np

from ..._arrays import Floats, Integers
from ..._native.block import Block, block, part, prefetch
from ..._native.jit import kernel, routine
from ..._native.quad import less, quad, read, sums, write
from .fronts import Fronts, column_start
from .schedule import Memory, slot

# L ends in this many zeros, for the missing rows of its last column.
OVERRUN = 3

# The processor foresees columns this long by itself, and then requests for them only get in its way.
_LONG = 512
_AHEAD = 4096
# Asking for the lists of rows also keeps the compiler from unrolling their short loops.
_ROWS_AHEAD = 256


@routine
def _request(factor: Floats, place: int) -> None:
    """Ask for each 16 kB of L from its two halves in turn, as `place` runs through: two streams flow faster."""
    prefetch(factor, place & -2048 | (place & 8) << 7 | place >> 1 & 1016)


@routine
def _four_columns(fronts: Fronts, factor: Floats, f: int, j: int) -> tuple[Block, Block, Block, Block]:
    left, length = fronts.width[np.uint64(f)] - j, fronts.size[np.uint64(f)] - j
    c0 = block(factor, column_start(fronts, f, j), 0)
    c1 = part(c0, (left > 1) * (length - 1), 0)
    c2 = part(c1, (left > 2) * (length - 2), 0)
    return c0, c1, c2, part(c2, (left > 3) * (length - 3), 0)


@kernel
def forward(
    fronts: Fronts, memory: Memory, low: int, high: int, factor: Floats, given: Floats, nodes: Integers, x: Floats
) -> None:
    """A run of fronts' part in x ← L⁻¹ given[nodes]."""
    # The compiler would call memset for a zero that it can see.
    zero, b, solution = quad(0.0 * low, 0.0, 0.0, 0.0), block(given, 0, 0), block(x, 0, 0)
    for column in range(fronts.first[low], fronts.first[high]):
        solution[column, 0] = b[nodes[np.uint64(column)], 0]
    for f in range(low, high):
        width, size, own, work = fronts.width[f], fronts.size[f], block(x, fronts.first[f], 0), slot(memory, f, 1)
        for i in range(0, size, 8):
            prefetch(fronts.places, fronts.row_start[f] + i)
            write(zero, work, i)
            write(zero, work, i + 4)
        child = fronts.last_child[f]
        while child >= 0:
            passed, start = part(slot(memory, child, 1), fronts.width[child], 0), fronts.row_start[child]
            for i in range(fronts.size[child] - fronts.width[child]):
                prefetch(fronts.places, start + i + _ROWS_AHEAD)
                work[fronts.places[np.uint64(start + i)], 0] += passed[i, 0]
            child = fronts.sibling[child]
        for j in range(0, width, 4):
            c0, c1, c2, c3 = _four_columns(fronts, factor, f, j)
            j1, j2, j3 = min(j + 1, width - 1), min(j + 2, width - 1), min(j + 3, width - 1)
            x0 = (work[j, 0] + own[j, 0]) * (1.0 / c0[j, 0])
            w1 = less(work[j + 1, 0], c0[j + 1, 0], x0)
            x1 = (w1 + own[j1, 0]) * (1.0 / c1[j1, 0]) if j1 > j else 0.0
            w2 = less(less(work[j + 2, 0], c0[j + 2, 0], x0), c1[j + 2, 0], x1)
            x2 = (w2 + own[j2, 0]) * (1.0 / c2[j2, 0]) if j2 > j1 else 0.0
            w3 = less(less(less(work[j + 3, 0], c0[j + 3, 0], x0), c1[j + 3, 0], x1), c2[j + 3, 0], x2)
            x3 = (w3 + own[j3, 0]) * (1.0 / c3[j3, 0]) if j3 > j2 else 0.0
            work[j + 1, 0], work[j + 2, 0], work[j + 3, 0] = w1, w2, w3
            own[j3, 0], own[j2, 0], own[j1, 0], own[j, 0] = x3, x2, x1, x0
            q0, q1, q2, q3 = quad(x0, x0, x0, x0), quad(x1, x1, x1, x1), quad(x2, x2, x2, x2), quad(x3, x3, x3, x3)
            i, wanted = j + 4, column_start(fronts, f, j) + j + _AHEAD
            _request(factor, wanted)
            while i < size:
                if size - j < _LONG:
                    _request(factor, wanted + 8)
                    _request(factor, wanted + 16)
                rest = less(less(read(work, i), read(c0, i), q0), read(c1, i), q1)
                write(less(less(rest, read(c2, i), q2), read(c3, i), q3), work, i)
                i, wanted = i + 4, wanted + 16


@kernel
def backward(fronts: Fronts, memory: Memory, low: int, high: int, factor: Floats, x: Floats) -> None:
    """A run of fronts' part in x ← L⁻ᵀx."""
    zero, solution = quad(0.0, 0.0, 0.0, 0.0), block(x, 0, 0)
    for f in range(high - 1, low - 1, -1):
        width, size, own = fronts.width[f], fronts.size[f], block(x, fronts.first[f], 0)
        work, start, bottom = slot(memory, f, 1), fronts.row_start[f], size - 1 & -4
        write(zero, work, bottom)
        for i in range(size - width):
            prefetch(fronts.rows, start + i - _ROWS_AHEAD)
            work[width + i, 0] = solution[fronts.rows[np.uint64(start + i)], 0]
        for j in range(width - 1 & -4, -1, -4):
            c0, c1, c2, c3 = _four_columns(fronts, factor, f, j)
            j1, j2, j3 = min(j + 1, width - 1), min(j + 2, width - 1), min(j + 3, width - 1)
            s0 = s1 = s2 = s3 = zero
            # From the bottom up, since the rows just below were the last to be solved for.
            i, wanted = bottom, column_start(fronts, f, j3) + size - _AHEAD
            _request(factor, wanted)
            while i > j:
                if size - j < _LONG:
                    _request(factor, wanted - 8)
                    _request(factor, wanted - 16)
                known = read(work, i)
                s0, s1 = less(s0, read(c0, i), known), less(s1, read(c1, i), known)
                s2, s3 = less(s2, read(c2, i), known), less(s3, read(c3, i), known)
                i, wanted = i - 4, wanted - 16
            t0, t1, t2, t3 = sums(s0, s1, s2, s3)
            x3 = (own[j3, 0] + t3) * (1.0 / c3[j3, 0]) if j3 > j2 else work[j + 3, 0]
            x2 = less(own[j2, 0] + t2, c2[j + 3, 0], x3) * (1.0 / c2[j2, 0]) if j2 > j1 else work[j + 2, 0]
            t1 = less(less(own[j1, 0] + t1, c1[j + 3, 0], x3), c1[j + 2, 0], x2)
            x1 = t1 * (1.0 / c1[j1, 0]) if j1 > j else work[j + 1, 0]
            t0 = less(less(less(own[j, 0] + t0, c0[j + 3, 0], x3), c0[j + 2, 0], x2), c0[j + 1, 0], x1)
            x0 = t0 * (1.0 / c0[j, 0])
            write(quad(x0, x1, x2, x3), work, j)
            own[j3, 0], own[j2, 0], own[j1, 0], own[j, 0] = x3, x2, x1, x0
