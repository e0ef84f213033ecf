"""The multifrontal factorisation (Duff and Reid, 1983; Liu, 1992).

Each front gathers J's entries and its children's updates, eliminates its own columns and copies them to its
panel. What is left beyond them is the update for its parent.

Every front has one more row, which usually fits into its padding. It brings in white noise z, scaled like J, and
so the roots' last corners end up with −‖L̂⁻¹z‖²: the probe of definiteness, without another pass over L.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._native.atomic_tasks import STACK, Queue, lower_to, next_task, peek
from ..._native.block import Block, block, prefetch
from ..._native.jit import kernel, routine, signed
from ..._native.underflow import MODERATE, flush_underflow, restore
from ..._native.vector import LANES, load, store, zeros
from .extend_add import add_children
from .fronts import Entries, Fronts, column_start, rank
from .schedule import Memory, Pass, Schedule, Slots, Step, slot, step_of
from .tile_tasks import factor_tiles
from .tiles import PIECE, apply_pivots, slab, triangle_length

# J's entries lie scattered, so they are asked for a front or two early.
_AHEAD = 48


class _Problem(NamedTuple):
    fronts: Fronts
    entries: Entries
    values: Floats  # J's
    factor: Floats
    notes: Floats  # a row for each task
    failed: Integers  # one cell: the first column yet whose pivot isn't positive, or n
    piece: int
    flush: bool


# A task's notes: its part of ‖L̂⁻¹z‖², its largest Jᵢᵢ / Lᵢᵢ², and 1 if some Jᵢᵢ is extreme.
_PROBE, _SHRINKAGE, _EXTREME = range(3)
# A row fills a cache line, which threads would otherwise fight over.
_NOTES = 8


class Outcome(NamedTuple):
    failed: int  # the first column whose pivot isn't positive, or −1
    bound: float  # about 1/λ or more, for J scaled to a unit diagonal
    moderate: bool  # whether J's scale lets underflow be flushed


def plan_factorization(fronts: Fronts, schedule: Schedule) -> Pass:
    return schedule.plan(fronts, triangle_length(fronts.size + 1), factor_tiles, PIECE, upward=True)


def factorize(fronts: Fronts, entries: Entries, plan: Pass, values: Floats, factor: Floats) -> Outcome:
    """Fill `factor` with the panels."""
    n = int(fronts.first[-1])
    steps = plan.tasks.steps
    for flush in True, False:
        notes = np.zeros((len(steps), _NOTES))
        problem = _Problem(fronts, entries, values, factor, notes, np.array([n], np.int64), plan.piece, flush)
        work = partial(_work_on, problem, plan.slots, steps)
        plan.tasks.run(work, plan.most_threads, int(plan.slots.stack_size.max()))
        failed = int(problem.failed[0])
        if failed < n:
            # Whether a task beyond the failure ran is a matter of timing.
            notes[fronts.first[steps[:, Step._fields.index("low")]] > failed] = 0.0
        if not notes[:, _EXTREME].any():
            break
    # Only the probe can be NaN, and `max` keeps a NaN that comes first.
    bound = max(float(notes[:, _PROBE].sum()), float(notes[:, _SHRINKAGE].max()))
    return Outcome(failed if failed < n else -1, bound, flush)


@kernel
def _work_on(problem: _Problem, slots: Slots, steps: Integers, queue: Queue, worker: Integers) -> int:
    """Do tasks for a while. Each is a run of fronts, or a part of one square's sum."""
    fronts = problem.fronts
    piece = problem.piece
    memory = Memory(slots.offset, slots.output, queue.address, worker[STACK], 1)
    mode = flush_underflow(problem.flush)
    while True:
        task = next_task(queue, worker)
        if task < 0:
            break
        step = step_of(steps, task)
        notes = block(problem.notes, _NOTES * task, 0)
        for f in range(step.low, step.high):
            # Earlier columns go on after a failure, so that the first one is found whatever the timing.
            if peek(problem.failed, 0) < fronts.first[f + 1]:
                break
            width = fronts.width[f]
            size = fronts.size[f]
            front = slot(memory, f, 0)
            row = step.top
            while row < min(step.bottom, size + 1):
                end = min(row + piece, size + 1)
                first = step.left
                while first < min(step.right, end):
                    last = reach = min(first + piece, end)
                    # J's entries come row by row, so all the squares that can hold any are assembled with the first.
                    if first == 0 or first >= width:
                        while reach < min(width, end):
                            reach += piece
                        _clear(front, row, end, first, reach)
                        if first == 0:
                            _add_entries(problem, f, front, row, end)
                        add_children(fronts, memory, f, row, end, first, reach)
                    square = Step(step.kind, f, f + 1, row, end, first, last, step.start, step.stop)
                    failed = _eliminate(problem, front, square, notes)
                    if failed >= 0:
                        lower_to(problem.failed, 0, fronts.first[f] + failed)
                        row = size + 1
                        break
                    if last > width == size and step.stop >= width:
                        notes[_PROBE, 0] -= slab(front, size & -LANES)[size & LANES - 1, size]
                    first += piece
                row += piece
    restore(mode)
    return task


@routine
def _eliminate(problem: _Problem, front: Block, square: Step, notes: Block) -> int:
    """Apply pivots to an assembled square, and copy what they finish to L. Returns a bad pivot's column, or −1."""
    fronts = problem.fronts
    _, f, _, top, bottom, left, right, start, _ = square
    zero = zeros(LANES)
    width = fronts.width[f]
    size = fronts.size[f]
    diagonal = fronts.diagonal[fronts.first[f] :]
    while start < min(width, right, square.stop):
        stop = min(start + problem.piece, width)
        for first in range(left, right, LANES):
            apply_pivots(front, max(top, first), bottom, first, start, stop)
            for column in range(first, min(first + LANES, stop)):
                if first >= top:
                    pivot = slab(front, first)[column - first, column]
                    given = problem.values[diagonal[np.uint64(column)]]
                    if not MODERATE[0] < given < MODERATE[1]:
                        notes[_EXTREME, 0] = 1.0
                    if not pivot > 0.0:
                        return column
                    notes[_SHRINKAGE, 0] = max(notes[_SHRINKAGE, 0], given / (pivot * pivot))
                target = block(problem.factor, column_start(fronts, f, column), 0)
                row = max(top, column)
                end = min(bottom, size)
                while row < end:
                    count = min(LANES - (row & LANES - 1), end - row)
                    store(load(zero, slab(front, row & -LANES), row & LANES - 1, column, count), target, row, 0, count)
                    row += count
        start += problem.piece
    return -1


@routine
def _clear(front: Block, top: int, bottom: int, left: int, right: int) -> None:
    # The compiler would call memset for a zero that it can see, which costs more than a small front's stores.
    zero = zeros(LANES) * float(top)
    for row in range(top, bottom, LANES):
        target = slab(front, row)
        for column in range(left, min((right + LANES - 1) & -LANES, row + LANES)):
            store(zero, target, 0, column, LANES)


@routine
def _add_entries(problem: _Problem, f: int, front: Block, top: int, bottom: int) -> None:
    """Put J's entries, and the probe's noise, into these rows."""
    fronts = problem.fronts
    entries = problem.entries
    size = problem.fronts.size[f]
    start = entries.start[f]
    count = entries.start[f + 1] - entries.start[f]
    for k in range(start + rank(entries.row[start:], count, top), start + rank(entries.row[start:], count, bottom)):
        prefetch(problem.values, entries.source[np.uint64(min(k + _AHEAD, len(entries.source) - 1))])
        row = signed(entries.row[np.uint64(k)])
        column = signed(entries.column[np.uint64(k)])
        slab(front, row & -LANES)[row & LANES - 1, column] = problem.values[entries.source[np.uint64(k)]]
    for row in range(top, min(bottom, fronts.width[f])):
        source = fronts.diagonal[np.uint64(fronts.first[f] + row)]
        slab(front, row & -LANES)[row & LANES - 1, row] = problem.values[source]
    for column in range(fronts.width[f] if bottom > size else 0):
        root = math.sqrt(problem.values[fronts.diagonal[np.uint64(fronts.first[f] + column)]])
        slab(front, size & -LANES)[size & LANES - 1, column] = root * white_noise(fronts.first[f] + column)


@routine
def white_noise(column: int) -> float:
    """A hash of the number, uniform with mean 0 and variance 1."""
    bits = np.uint64(column + 1)
    for _ in range(3):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(29)
    return signed(bits) * (math.sqrt(3.0) / 2.0**63)
