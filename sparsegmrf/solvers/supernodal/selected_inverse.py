"""The selected inverse: Σ = J⁻¹ on the pattern of L (Takahashi, Fagan and Chen, 1973).

Going down the tree, each front is handed Σ on the rows of its update, and works out Σ on its whole square.
With b a block of its columns and r the rows below, Σ L = L⁻ᵀ gives

    Σ_rb L_bb = −Σ_rr L_rb        and        Σ_bb L_bb = L_bb⁻ᵀ − Σ_br L_rb.

A front is cut into squares, and keeps those on and below the diagonal, in slabs as in `tiles`. So a small front holds
both triangles, and a large one little more than one. Only the entries that were asked for are kept, so no second array
of L's size is needed.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._native.atomic_tasks import STACK, Queue, next_task
from ..._native.block import Block, block, part, with_stride
from ..._native.jit import kernel, routine, signed
from ..._native.underflow import flush_underflow, restore
from ..._native.vector import LANES, load, pick, route, store, transpose, zeros
from ..._runtime.memory import require_memory
from ..._runtime.threads import thread_count
from .fronts import ALL, Entries, Fronts, column_start, is_tiny
from .schedule import Memory, Pass, Schedule, Slots, Step, slot, step_of
from .tile_tasks import HAND_OUT, RECUR, inverse_tiles
from .tiles import FINISH, FRESH, PIECE, apply_inverse, slab_of


class _Problem(NamedTuple):
    fronts: Fronts
    factor: Floats
    wanted: Entries
    values: Floats  # of the wanted entries
    diagonal: Floats
    piece: int
    flush: bool
    scratch: int  # the numbers at the start of each thread's stack that hold a transposed square


def plan_inversion(fronts: Fronts, schedule: Schedule) -> Pass:
    # This is room enough on any processor.
    side = fronts.size + 7 & -8
    last = (side - 1) // PIECE * PIECE
    lengths = last * (last + PIECE) // 2 + (side - last) * side
    return schedule.plan(fronts, lengths, inverse_tiles, PIECE, upward=False)


def invert(fronts: Fronts, plan: Pass, factor: Floats, wanted: Entries, values: Floats, flush: bool) -> Floats:
    """Σ's diagonal, by column of L. The wanted entries are written to `values`."""
    n = int(fronts.first[-1])
    scratch = plan.piece**2 if n > plan.piece else 0
    stack_length = scratch + int(plan.slots.stack_size.max())
    threads = min(plan.most_threads, thread_count()) if plan.most_threads > 1 else 1
    require_memory(8 * (n + plan.tasks.room + threads * stack_length), "The selected inverse")
    problem = _Problem(fronts, factor, wanted, values, np.empty(n), plan.piece, flush, scratch)
    plan.tasks.run(partial(_work_on, problem, plan.slots, plan.tasks.steps), threads, stack_length)
    return problem.diagonal


@kernel
def _work_on(problem: _Problem, slots: Slots, steps: Integers, queue: Queue, worker: Integers) -> int:
    """Do tasks for a while. Each goes down a run of fronts, or is a part of one square's sum, or of a handing out."""
    fronts = problem.fronts
    piece = problem.piece
    scratch = block(worker[STACK], 0, piece)
    memory = Memory(slots.offset, slots.output, queue.address, worker[STACK] + 8 * problem.scratch, 1)
    mode = flush_underflow(problem.flush)
    while True:
        task = next_task(queue, worker)
        if task < 0:
            break
        step = step_of(steps, task)
        for f in range(step.high - 1, step.low - 1, -1):
            width = fronts.width[f]
            size = fronts.size[f]
            sigma = slot(memory, f, size + LANES - 1 & -LANES)
            left = _square_start(min(step.right, width) - 1, piece)
            while step.kind & RECUR and step.left <= left < width:
                right = min(left + piece, size)
                top = _square_start(min(step.bottom, size) - 1, piece)
                while top >= max(left, step.top):
                    bottom = min(top + piece, size)
                    square = Step(
                        RECUR, f, f + 1, top, bottom, left, right, max(step.start, right), min(step.stop, size)
                    )
                    if right < size:
                        _gather(problem, sigma, square, scratch)
                    if step.start <= left + piece:
                        _finish(problem, f, _rows(sigma, top, piece), top, bottom, left, right)
                    top -= piece
                left -= piece
            if step.kind & HAND_OUT:
                _hand_out(problem, memory, f, sigma, step.top, step.bottom)
    restore(mode)
    return task


@routine
def _square_start(row: int, piece: int) -> int:
    """The first row of this row's square. Most fronts have only one, and are spared the division."""
    return 0 if row < piece else row - row % piece


@routine
def _rows(sigma: Block, top: int, piece: int) -> Block:
    """The row of squares that starts at `top`, for `slab_of`. The stride of `sigma` is its side."""
    length = min(top + piece, sigma.stride)
    return with_stride(part(sigma, (top * (top + piece) >> 1) - top * length, 0), length)


@routine
def _slab(sigma: Block, row: int, piece: int) -> Block:
    return slab_of(_rows(sigma, _square_start(row, piece), piece), row)


@routine
def _gather(problem: _Problem, sigma: Block, square: Step, scratch: Block) -> None:
    """Add to a square what a stretch of the columns beyond it give, from the last square of those to the first."""
    _, f, _, top, bottom, left, right, _, _ = square
    piece = problem.piece
    width = problem.fronts.width[f]
    size = problem.fronts.size[f]
    target = _rows(sigma, top, piece)
    start = _square_start(square.stop - 1, piece)
    while start >= square.start:
        stop = min(start + piece, size)
        source = target
        if start > top:
            source = part(scratch, -start * LANES, -top)
            below = _rows(sigma, start, piece)
            for k in range(start, stop, LANES):
                for row in range(top, bottom, LANES):
                    transpose(part(slab_of(source, row), 0, k), part(slab_of(below, k), 0, row))
        flags = FRESH if stop == size else 0
        for column in range(left, min(right, width), LANES):
            panel = block(problem.factor, column_start(problem.fronts, f, column), size - column - 1)
            apply_inverse(
                target, source, (max(top, column), bottom), panel, column, width - column, (start, stop), flags
            )
        start -= piece


@routine
def _finish(problem: _Problem, f: int, rows: Block, top: int, bottom: int, left: int, right: int) -> None:
    """Finish a square, from its last columns to its first. One on the diagonal is mirrored."""
    width = problem.fronts.width[f]
    size = problem.fronts.size[f]
    flags = FRESH if right == size else 0
    for column in range(min(right, width) - 1 & -LANES, left - 1, -LANES):
        panel = block(problem.factor, column_start(problem.fronts, f, column), size - column - 1)
        after = column + LANES
        count = min(width - column, LANES)
        apply_inverse(
            rows, rows, (max(top, after), bottom), panel, column, count, (column + count, right), flags | FINISH
        )
        if top == left:
            _mirror_below(rows, column, bottom)
            apply_inverse(rows, rows, (column, after), panel, column, count, (after, right), flags)
            _finish_diagonal(problem, f, part(slab_of(rows, column), 0, column), column, count)


@routine
def _mirror_below(rows: Block, column: int, bottom: int) -> None:
    """In a square on the diagonal, copy the tiles below this column's first to their places above the diagonal."""
    for row in range(column + LANES, bottom, LANES):
        transpose(part(slab_of(rows, column), 0, row), part(slab_of(rows, row), 0, column))


@routine
def _finish_diagonal(problem: _Problem, f: int, tile: Block, first: int, count: int) -> None:
    """The same recurrence within a tile on the diagonal, a column at a time."""
    zero = zeros(LANES)
    rows = min(problem.fronts.size[f] - first, LANES)
    for c in range(count - 1, -1, -1):
        lower = block(problem.factor, column_start(problem.fronts, f, first + c) + first, 0)
        inverse = 1.0 / lower[c, 0]
        column = load(zero, tile, 0, c, LANES)
        variance = tile[c, c]
        for k in range(c + 1, rows):
            column -= load(zero, tile, 0, k, LANES) * lower[k, 0]
        store(column * inverse, tile, 0, c, LANES)
        for k in range(c + 1, rows):
            tile[c, k] = tile[k, c]
            variance -= tile[k, c] * lower[k, 0]
        tile[c, c] = problem.diagonal[np.uint64(problem.fronts.first[f] + first + c)] = (variance + inverse) * inverse


@routine
def _hand_out(problem: _Problem, memory: Memory, f: int, sigma: Block, low: int, high: int) -> None:
    """Give the caller what it wants of rows `low` to `high`, and the children as large a part of their squares."""
    fronts = problem.fronts
    wanted = problem.wanted
    piece = problem.piece
    for k in range(wanted.start[f], wanted.start[f + 1]):
        row = signed(wanted.row[k])
        if low <= row < high:
            problem.values[wanted.source[k]] = _slab(sigma, row & -LANES, piece)[
                row & LANES - 1, signed(wanted.column[k])
            ]
    child = fronts.last_child[f]
    while child >= 0:
        own = fronts.width[child]
        size = fronts.size[child]
        places = fronts.places[fronts.row_start[child] :]
        theirs = slot(memory, child, size + LANES - 1 & -LANES)
        tiny = is_tiny(fronts, child, f)
        # Both triangles can be copied only from one square to another.
        both = not tiny and size <= piece and fronts.size[f] <= piece
        top = _square_start(own, piece)
        while top < size:
            # The children's rows of squares are dealt out among the tasks.
            if high == ALL or low <= (child * piece + top) % fronts.size[f] < high:
                rows = _rows(theirs, top, piece)
                first = max(top, own)
                bottom = min(top + piece, size)
                if tiny:
                    _copy_numbers(sigma, rows, places, own, first, bottom, piece)
                else:
                    _copy_slabs(sigma, rows, places, own, first, bottom, piece, both)
                if not both:
                    _mirror(rows, first, bottom)
            top += piece
        child = fronts.sibling[child]


@routine
def _copy_slabs(
    sigma: Block, rows: Block, places: Integers, own: int, top: int, bottom: int, piece: int, both: bool
) -> None:
    """Fill these rows of a child's update, up to the diagonal or in `both` triangles."""
    zero = zeros(LANES)
    i = top - own
    count = bottom - own
    while i < count:
        # The next few rows lie in one slab here, and in one of the child's.
        row = signed(places[np.uint64(i)]) & -LANES
        their_row = own + i & -LANES
        routes = 0
        while i < min(count, their_row + LANES - own) and places[np.uint64(i)] < row + LANES:
            routes |= route(signed(places[np.uint64(i)]) - row, own + i - their_row)
            i += 1
        source = _slab(sigma, row, piece)
        target = part(slab_of(rows, their_row), 0, own)
        for j in range(count if both else i):
            given = load(zero, source, 0, signed(places[np.uint64(j)]), LANES)
            store(pick(given, routes, load(zero, target, 0, j, LANES)), target, 0, j, LANES)


@routine
def _copy_numbers(sigma: Block, rows: Block, places: Integers, own: int, top: int, bottom: int, piece: int) -> None:
    """The same for a tiny child, whose rows hardly ever share a slab."""
    for i in range(top, bottom):
        row = signed(places[np.uint64(i - own)])
        source = _slab(sigma, row & -LANES, piece)
        target = slab_of(rows, i & -LANES)
        for j in range(own, i + 1):
            target[i & LANES - 1, j] = source[row & LANES - 1, signed(places[np.uint64(j - own)])]


@routine
def _mirror(rows: Block, top: int, bottom: int) -> None:
    """Make a square on the diagonal symmetric, from row `top` on."""
    for column in range(top & -LANES, bottom, LANES):
        _mirror_below(rows, column, bottom)
        tile = part(slab_of(rows, column), 0, column)
        for i in range(min(bottom - column, LANES)):
            for j in range(i):
                tile[j, i] = tile[i, j]
