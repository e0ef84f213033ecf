"""The multifrontal factorisation (Duff and Reid, 1983; Liu, 1992).

Each front gathers J's entries and its children's updates, eliminates its own columns and copies them to its
panel. What is left beyond them is the update for its parent.

Every front has one more row, which usually fits into its padding. It brings in white noise z, scaled like J, and
so the roots' last corners end up with −‖L̂⁻¹z‖²: the probe of definiteness, without another pass over L.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats
from ..._native.block import Block, block, prefetch
from ..._native.jit import kernel, routine, signed
from ..._native.underflow import MODERATE, flush_underflow, restore
from ..._native.vector import LANES, load, store, zeros
from ..._runtime.task_graph import TaskGraph
from .extend_add import add_children
from .fronts import ALL, Entries, Fronts, column_start, rank
from .schedule import Memory, Schedule, Slots, Task, slot
from .tiles import PIECE, apply_pivots, slab

# J's entries lie scattered, so they are asked for a front or two early.
_AHEAD = 48


class _Problem(NamedTuple):
    fronts: Fronts
    entries: Entries
    values: Floats  # J's
    factor: Floats
    notes: Floats  # a row for each front
    piece: int
    flush: bool


# A front's notes: its part of ‖L̂⁻¹z‖², its largest Jᵢᵢ / Lᵢᵢ², and 1 if some Jᵢᵢ is extreme.
_PROBE, _SHRINKAGE, _EXTREME = range(3)


class Outcome(NamedTuple):
    failed: int  # the first column whose pivot isn't positive, or −1
    bound: float  # about 1/λ or more, for J scaled to a unit diagonal
    moderate: bool  # whether J's scale lets underflow be flushed


def factorize(
    fronts: Fronts, entries: Entries, schedule: Schedule, slots: Slots, values: Floats, factor: Floats
) -> Outcome:
    """Fill `factor` with the panels."""
    for flush in True, False:
        notes = np.zeros((len(fronts.size), 3))
        failed = _run(_Problem(fronts, entries, values, factor, notes, PIECE, flush), schedule, slots)
        if not notes[:, _EXTREME].any():
            break
    # Only the probe can be NaN, and `max` keeps a NaN that comes first.
    return Outcome(failed, max(float(notes[:, _PROBE].sum()), float(notes[:, _SHRINKAGE].max(initial=0.0))), flush)


def _run(problem: _Problem, schedule: Schedule, slots: Slots) -> int:
    failures: list[int] = []

    def work(task: Task, memory: Memory, task_graph: TaskGraph) -> None:
        # Earlier columns go on after a failure, so that the first one is found whatever the timing.
        if failures and min(failures) <= problem.fronts.first[task.low]:
            return
        if task.shared:
            failed = _factor_together(problem, memory, task.low, task_graph)
        else:
            failed = _work_on(problem, memory, task.low, task.high, 0, ALL, 0, ALL)
        if failed >= 0:
            failures.append(failed)

    schedule.run(slots, work, upward=True)
    return min(failures, default=-1)


def _factor_together(problem: _Problem, memory: Memory, f: int, task_graph: TaskGraph) -> int:
    """One large front, in pieces."""
    width = int(problem.fronts.width[f])
    size = int(problem.fronts.size[f]) + 1

    def squares(top: int, left: int, right: int) -> int:
        return _work_on(problem, memory, f, f + 1, top, top + PIECE, left, right)

    failed = squares(0, 0, PIECE) if width else -1
    strips = range(0, width, PIECE)
    for left in strips:

        def piece(k: int, left: int = left) -> None:
            nonlocal failed
            top = left + (k + 1) * PIECE
            if k == 0 and top < width:
                # The first piece goes on to the next diagonal square, which keeps that off the critical path.
                failed = squares(top, left, top + PIECE)
            else:
                squares(top, left, left + PIECE)

        if failed >= 0:
            return failed
        task_graph.share(piece, (size - left - 1) // PIECE)
    longest_first = range(len(strips) * PIECE, size, PIECE)[::-1]
    task_graph.share(lambda k: squares(longest_first[k], longest_first[-1], size), len(longest_first))
    return -1


@kernel
def _work_on(
    problem: _Problem, memory: Memory, low: int, high: int, top: int, bottom: int, left: int, right: int
) -> int:
    """Do a run of fronts, within these rows and columns. The squares above and to the left must be done."""
    fronts = problem.fronts
    piece = problem.piece
    mode = flush_underflow(problem.flush)
    for f in range(low, high):
        width = fronts.width[f]
        size = fronts.size[f]
        front = slot(memory, f, 0)
        row = top
        while row < min(bottom, size + 1):
            end = min(row + piece, size + 1)
            first = left
            while first < min(right, end):
                last = reach = min(first + piece, end)
                # J's entries come row by row, so all the squares that can hold any are assembled with the first.
                if first == 0 or first >= width:
                    while reach < min(width, end):
                        reach += piece
                    _clear(front, row, end, first, reach)
                    if first == 0:
                        _add_entries(problem, f, front, row, end)
                    add_children(fronts, memory, f, row, end, first, reach)
                failed = _eliminate(problem, f, front, row, end, first, last)
                if failed >= 0:
                    restore(mode)
                    return fronts.first[f] + failed
                if last > width == size:
                    problem.notes[f, _PROBE] = -slab(front, size & -LANES)[size & LANES - 1, size]
                first += piece
            row += piece
    restore(mode)
    return -1


@routine
def _eliminate(problem: _Problem, f: int, front: Block, top: int, bottom: int, left: int, right: int) -> int:
    """Finish an assembled square, and copy its part of L to the panel. Returns a bad pivot's column, or −1."""
    fronts = problem.fronts
    notes = block(problem.notes, 3 * f, 0)
    start = 0
    zero = zeros(LANES)
    width = fronts.width[f]
    size = fronts.size[f]
    diagonal = fronts.diagonal[fronts.first[f] :]
    while start < min(width, right):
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
    for column in range(fronts.width[f] if bottom > size else 0):
        root = math.sqrt(problem.values[fronts.diagonal[np.uint64(fronts.first[f] + column)]])
        slab(front, size & -LANES)[size & LANES - 1, column] = root * _noise(fronts.first[f] + column)


@routine
def _noise(column: int) -> float:
    """A hash of the number, uniform with mean 0 and variance 1."""
    bits = np.uint64(column + 1)
    for _ in range(3):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(29)
    return signed(bits) * (math.sqrt(3.0) / 2.0**63)
