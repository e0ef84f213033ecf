"""Forward and back substitution for a single right-hand side, four columns of L at a time.

Most fronts are so small that every loop's unforeseen end counts. So a front is rounded up to whole fours of rows
and of columns. A missing column repeats the last one, with no effect. A missing row is read from whatever follows
in L, which must be finite, and lands in the workspace's padding or meets a zero there.

Reading L is most of a solve's time. That is why its columns are packed, with no room for those missing rows.
"""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._native.atomic_tasks import Queue, next_task
from ..._native.block import Block, block, part, prefetch
from ..._native.jit import kernel, routine, signed
from ..._native.quad import less, quad, read, sums, write
from .fronts import ALL, Fronts, column_start
from .schedule import Step, step_of
from .solve_tasks import BACKWARD, FORWARD, GATHER

# L ends in this many zeros, for the missing rows of its last column.
OVERRUN = 3

_AHEAD = 4096
_ROWS_AHEAD = 256


class Solve(NamedTuple):
    """What the threads of one solve share."""

    factor: Floats
    homes: Integers  # where each front's workspace starts in `space`
    space: int  # an address
    nodes: Integers  # for each column of L, its place in `given` and `result`
    column_of: Integers  # the other way round
    given: Floats
    x: Floats  # in the order of L's columns
    result: Floats
    lower: bool  # whether to solve with L
    upper: bool  # and with Lᵀ


@kernel
def run_vector_tasks(fronts: Fronts, solve: Solve, steps: Integers, queue: Queue, worker: Integers) -> int:
    """Do tasks for a while. A gather's `low` and `high` are nodes."""
    while True:
        task = next_task(queue, worker)
        if task < 0:
            break
        step = step_of(steps, task)
        if step.kind == FORWARD and solve.lower:
            _forward(fronts, solve, step.low, min(step.high, len(fronts.size)), step)
        elif step.kind == BACKWARD and solve.upper:
            _backward(fronts, solve, step.low, min(step.high, len(fronts.size)), step)
        elif step.kind == GATHER:
            _gather(solve, step.low, min(step.high, len(solve.x)))
    return task


@kernel
def solve_in_cache(fronts: Fronts, solve: Solve) -> None:
    """The whole solve for a small L. Without a step, the sweeps are compiled without tiles and requests for L."""
    first = signed(0)
    if solve.lower:
        _forward(fronts, solve, first, len(fronts.size), None)
    if solve.upper:
        _backward(fronts, solve, first, len(fronts.size), None)
    _gather(solve, first, len(solve.x))


@routine
def _gather(solve: Solve, low: int, high: int) -> None:
    for node in range(low, high):
        solve.result[np.uint64(node)] = solve.x[solve.column_of[np.uint64(node)]]


@routine
def _bounds(step: Step | None) -> tuple[int, int, int, int]:
    if step is None:
        return 0, ALL, 0, ALL
    return step.top, step.bottom, step.left, step.right


@routine
def _request(factor: Floats, place: int) -> None:
    """Ask for each 16 kB of L from its four quarters in turn, as `place` runs through: more streams flow faster."""
    line = place & -2048 | (place & 16) << 6 | place >> 2 & 504
    prefetch(factor, line)
    prefetch(factor, line + 512)


@routine
def _request_beside(factor: Floats, start: int, length: int, row: int) -> None:
    """A tile's columns don't follow each other in L. Ask for this row of four of them, two at a time."""
    place = start + row + (row >> 1 & 2) * length
    prefetch(factor, place)
    prefetch(factor, place + length)


@routine
def _next_columns(c0: Block, left: int, length: int) -> tuple[Block, Block, Block]:
    """The three columns after one of this length. With that one, the panel has `left` more."""
    c1 = part(c0, (left > 1) * (length - 1), 0)
    c2 = part(c1, (left > 2) * (length - 2), 0)
    return c1, c2, part(c2, (left > 3) * (length - 3), 0)


@routine
def _forward(fronts: Fronts, solve: Solve, low: int, high: int, step: Step | None) -> None:
    """A run of fronts' part in x ← L⁻¹ given[nodes], within the step's rows and columns."""
    # The compiler would call memset for a zero that it can see.
    zero = quad(0.0 * low, 0.0, 0.0, 0.0)
    factor = solve.factor
    top, bottom, left, right = _bounds(step)
    streamed = step is not None and bottom == ALL
    for column in range(fronts.first[low], fronts.first[low if top else high]):
        solve.x[np.uint64(column)] = solve.given[solve.nodes[np.uint64(column)]]
    for f in range(low, high):
        width = fronts.width[f]
        size = fronts.size[f]
        own = block(solve.x, fronts.first[f], 0)
        work = block(solve.space, solve.homes[f], 0)
        end = min(bottom, size)
        if width == 1 and right == ALL and fronts.last_child[f] < 0:
            _forward_leaf(factor, fronts.panel_start[f], size, own, work)
            continue
        i = 0
        start = fronts.row_start[f]
        while i < (0 if top else size):
            prefetch(fronts.places, start + i)
            write(zero, work, i)
            write(zero, work, i + 4)
            i += 8
        child = -1 if top else fronts.last_child[f]
        while child >= 0:
            passed = block(solve.space, solve.homes[child] + fronts.width[child], 0)
            start = fronts.row_start[child]
            for i in range(fronts.size[child] - fronts.width[child]):
                prefetch(fronts.places, start + i + _ROWS_AHEAD)
                work[fronts.places[np.uint64(start + i)], 0] += passed[i, 0]
            child = fronts.sibling[child]
        c0 = block(factor, column_start(fronts, f, left), 0)
        j = left
        while j < min(right, width):
            c1, c2, c3 = _next_columns(c0, width - j, size - j)
            x1 = x2 = x3 = 0.0
            if j >= top:
                own[j, 0] = x0 = (work[j, 0] + own[j, 0]) * (1.0 / c0[j, 0])
                w1 = less(work[j + 1, 0], c0[j + 1, 0], x0)
                w2 = less(work[j + 2, 0], c0[j + 2, 0], x0)
                w3 = less(work[j + 3, 0], c0[j + 3, 0], x0)
                if j + 1 < width:
                    own[j + 1, 0] = x1 = (w1 + own[j + 1, 0]) * (1.0 / c1[j + 1, 0])
                    w2 = less(w2, c1[j + 2, 0], x1)
                    w3 = less(w3, c1[j + 3, 0], x1)
                if j + 2 < width:
                    own[j + 2, 0] = x2 = (w2 + own[j + 2, 0]) * (1.0 / c2[j + 2, 0])
                    w3 = less(w3, c2[j + 3, 0], x2)
                if j + 3 < width:
                    own[j + 3, 0] = x3 = (w3 + own[j + 3, 0]) * (1.0 / c3[j + 3, 0])
                else:
                    write(quad(x0, w1, w2, w3), work, j)
            else:
                x0 = own[j, 0]
                x1 = own[j + 1, 0] if j + 1 < width else 0.0
                x2 = own[j + 2, 0] if j + 2 < width else 0.0
                x3 = own[j + 3, 0] if j + 3 < width else 0.0
            q0 = quad(x0, x0, x0, x0)
            q1 = quad(x1, x1, x1, x1)
            q2 = quad(x2, x2, x2, x2)
            q3 = quad(x3, x3, x3, x3)
            i = max(j + 4, top)
            wanted = column_start(fronts, f, j) + j + _AHEAD
            beside = column_start(fronts, f, j + 4)
            if streamed:
                _request(factor, wanted)
            while i < end:
                if streamed:
                    _request(factor, wanted + 16)
                elif bottom != ALL:
                    _request_beside(factor, beside, size - j - 6, i)
                rest = less(less(read(work, i), read(c0, i), q0), read(c1, i), q1)
                write(less(less(rest, read(c2, i), q2), read(c3, i), q3), work, i)
                i = i + 4
                wanted = wanted + 16
            c0 = part(c3, size - j - 4, 0)
            j += 4


@routine
def _backward(fronts: Fronts, solve: Solve, low: int, high: int, step: Step | None) -> None:
    """A run of fronts' part in x ← L⁻ᵀx, within the step's rows and columns."""
    zero = quad(0.0, 0.0, 0.0, 0.0)
    factor = solve.factor
    top, bottom, left, right = _bounds(step)
    streamed = step is not None and bottom == ALL
    for f in range(high - 1, low - 1, -1):
        width = fronts.width[f]
        size = fronts.size[f]
        own = block(solve.x, fronts.first[f], 0)
        work = block(solve.space, solve.homes[f], 0)
        start = fronts.row_start[f]
        last = min(bottom, size) - 1 & -4
        if width == 1 and right == ALL:
            _backward_column(solve, fronts.panel_start[f], fronts.rows[start:], size, own)
            continue
        if bottom == ALL:
            write(zero, work, last)
            for i in range(size - width):
                prefetch(fronts.rows, start + i - _ROWS_AHEAD)
                work[width + i, 0] = solve.x[fronts.rows[np.uint64(start + i)]]
        j = min(right, width) - 1 & -4
        beside = column_start(fronts, f, j)
        while j >= left:
            c0 = block(factor, beside, 0)
            c1, c2, c3 = _next_columns(c0, width - j, size - j)
            s0 = s1 = s2 = s3 = zero
            # From the bottom up, since the rows just below were the last to be solved for.
            i = last
            wanted = beside + min(width - j - 1, 3) * (size - j - 2) + size - _AHEAD
            beside -= 4 * (size - j) + 6
            if streamed:
                _request(factor, wanted)
            while i >= max(j + 4, top):
                if streamed:
                    _request(factor, wanted - 16)
                elif bottom != ALL:
                    _request_beside(factor, beside, size - j + 2, i)
                known = read(work, i)
                s0 = less(s0, read(c0, i), known)
                s1 = less(s1, read(c1, i), known)
                s2 = less(s2, read(c2, i), known)
                s3 = less(s3, read(c3, i), known)
                i = i - 4
                wanted = wanted - 16
            t0, t1, t2, t3 = sums(s0, s1, s2, s3)
            x1 = work[j + 1, 0]
            x2 = work[j + 2, 0]
            x3 = work[j + 3, 0]
            x0 = own[j, 0] + t0
            solving = j >= top
            if j + 3 < width:
                x3 = own[j + 3, 0] + t3
                own[j + 3, 0] = x3 = x3 * (1.0 / c3[j + 3, 0]) if solving else x3
            if j + 2 < width:
                x2 = own[j + 2, 0] + t2
                own[j + 2, 0] = x2 = less(x2, c2[j + 3, 0], x3) * (1.0 / c2[j + 2, 0]) if solving else x2
            if j + 1 < width:
                x1 = own[j + 1, 0] + t1
                if solving:
                    x1 = less(less(x1, c1[j + 3, 0], x3), c1[j + 2, 0], x2) * (1.0 / c1[j + 1, 0])
                own[j + 1, 0] = x1
            if solving:
                x0 = less(less(less(x0, c0[j + 3, 0], x3), c0[j + 2, 0], x2), c0[j + 1, 0], x1) * (1.0 / c0[j, 0])
                write(quad(x0, x1, x2, x3), work, j)
            own[j, 0] = x0
            j -= 4


@routine
def _forward_leaf(factor: Floats, start: int, size: int, own: Block, work: Block) -> None:
    """Random effects give many fronts of a single column, for which one loop is enough."""
    column = block(factor, start, 0)
    row = 0
    own[0, 0] = x = own[0, 0] * (1.0 / column[0, 0])
    while row < size:
        prefetch(factor, start + row + _ROWS_AHEAD)
        write(less(quad(0.0, 0.0, 0.0, 0.0), read(column, row), quad(x, x, x, x)), work, row)
        row += 4


@routine
def _backward_column(solve: Solve, start: int, rows: Integers, size: int, own: Block) -> None:
    column = block(solve.factor, start, 0)
    rest = own[0, 0]
    prefetch(solve.factor, start - _ROWS_AHEAD)
    for i in range(size - 1):
        prefetch(rows, i - _ROWS_AHEAD)
        rest = less(rest, column[i + 1, 0], solve.x[rows[np.uint64(i)]])
    own[0, 0] = rest * (1.0 / column[0, 0])
