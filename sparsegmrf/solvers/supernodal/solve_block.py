"""Solves with L and Lᵀ, and products with Lᵀ, on C-ordered (n, k) arrays.

Seen as a column-major block such an array is k × n, with the right-hand sides along the vectors, and the
solves are the panel's own divisions. A single right-hand side goes to `solve_vector`.
"""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._native.atomic_tasks import STACK, Queue, next_task
from ..._native.block import block, part
from ..._native.jit import kernel, routine
from .fronts import ALL, Fronts, column_start, unpack
from .gemm import TRANSPOSE, subtract_product
from .schedule import Memory, Slots, Step, slot, step_of
from .solve_tasks import BACKWARD, FORWARD, GATHER
from .trsm import STRIP, clear, copy, divide, divide_transposed


class BlockSolve(NamedTuple):
    """What the threads of one solve share. Right-hand sides are C-ordered (n, k) arrays."""

    factor: Floats
    slots: Slots
    output_address: Integers
    scratch: int  # the numbers at the start of each thread's stack that hold a strip of L
    nodes: Integers  # for each column of L, its row in `given` and `result`
    column_of: Integers  # the other way round
    given: Floats
    x: Floats  # in the order of L's columns
    result: Floats
    lower: bool  # whether to solve with L
    upper: bool  # and with Lᵀ


@kernel
def run_block_tasks(fronts: Fronts, solve: BlockSolve, steps: Integers, queue: Queue, worker: Integers) -> int:
    """Do tasks for a while. A gather's `low` and `high` are nodes."""
    stack = worker[STACK]
    memory = Memory(
        solve.slots.offset, solve.slots.output, solve.output_address, stack + 8 * solve.scratch, solve.x.shape[1]
    )
    while True:
        task = next_task(queue, worker)
        if task < 0:
            break
        step = step_of(steps, task)
        if step.kind == FORWARD and solve.lower:
            _forward(fronts, memory, solve, step, stack)
        elif step.kind == BACKWARD and solve.upper:
            _backward(fronts, memory, solve, step, stack)
        elif step.kind == GATHER:
            _gather(solve.result, solve.x, solve.column_of, step.low, min(step.high, len(solve.x)))
    return task


@routine
def _gather(target: Floats, source: Floats, rows: Integers, low: int, high: int) -> None:
    """target[low:high] = source[rows[low:high]]. Threads that scattered instead would fight over cache lines."""
    count = target.shape[1]
    ours = block(target, 0, count)
    theirs = block(source, 0, count)
    for i in range(low, high):
        row = rows[np.uint64(i)]
        for k in range(count):
            ours[k, i] = theirs[k, row]


@kernel
def multiply_upper(fronts: Fronts, factor: Floats, x: Floats) -> None:
    """x ← Lᵀ x."""
    for f in range(len(fronts.width)):
        first = fronts.first[f]
        width = fronts.width[f]
        size = fronts.size[f]
        for j in range(width):
            column = block(factor, column_start(fronts, f, j), 0)
            for k in range(x.shape[1]):
                x[first + j, k] *= column[j, 0]
            for i in range(j + 1, size):
                row = first + i if i < width else fronts.rows[fronts.row_start[f] + i - width]
                for k in range(x.shape[1]):
                    x[first + j, k] += column[i, 0] * x[row, k]


@routine
def _collect(fronts: Fronts, memory: Memory, f: int, rhs: BlockSolve) -> None:
    """The front's right-hand sides: its own rows, plus what its children pass up."""
    width = fronts.width[f]
    count = rhs.x.shape[1]
    work = slot(memory, f, count)
    for j in range(width):
        copy(part(work, 0, j), block(rhs.given, rhs.nodes[fronts.first[f] + j] * count, 0), count)
    clear(part(work, 0, width), (fronts.size[f] - width) * count)
    child = fronts.last_child[f]
    while child >= 0:
        passed = part(slot(memory, child, count), 0, fronts.width[child])
        places = fronts.places[fronts.row_start[child] :]
        for i in range(fronts.size[child] - fronts.width[child]):
            for k in range(count):
                work[k, places[i]] += passed[k, i]
        child = fronts.sibling[child]


@routine
def _forward(fronts: Fronts, memory: Memory, solve: BlockSolve, step: Step, scratch: int) -> None:
    """A step's part in x ← L⁻¹ given."""
    count = solve.x.shape[1]
    for f in range(step.low, min(step.high, len(fronts.size))):
        right = min(step.right, fronts.width[f])
        bottom = min(step.bottom, fronts.size[f])
        own = block(solve.x, fronts.first[f] * count, count)
        work = slot(memory, f, count)
        if step.top == 0:
            _collect(fronts, memory, f, solve)
        for j in range(step.left, right, STRIP):
            end = min(j + STRIP, right)
            top = max(end, step.top)
            strip = part(work, 0, j)
            panel = unpack(fronts, solve.factor, f, j, end, scratch, step.top, bottom)
            if j >= step.top:
                divide_transposed(strip, count, part(panel, j, j), end - j)
                copy(part(own, 0, j), strip, (end - j) * count)
            subtract_product(part(work, 0, top), strip, part(panel, top, j), count, bottom - top, end - j, TRANSPOSE)


@routine
def _backward(fronts: Fronts, memory: Memory, solve: BlockSolve, step: Step, scratch: int) -> None:
    """A step's part in x ← L⁻ᵀx."""
    count = solve.x.shape[1]
    solution = block(solve.x, 0, count)
    for f in range(min(step.high, len(fronts.size)) - 1, step.low - 1, -1):
        width = fronts.width[f]
        right = min(step.right, width)
        bottom = min(step.bottom, fronts.size[f])
        own = part(solution, 0, fronts.first[f])
        work = slot(memory, f, count)
        rows = fronts.rows[fronts.row_start[f] :]
        for i in range(bottom - width if step.bottom == ALL else 0):
            copy(part(work, 0, width + i), part(solution, 0, rows[i]), count)
        for j in range(step.left + (right - step.left - 1) // STRIP * STRIP, step.left - 1, -STRIP):
            end = min(j + STRIP, right)
            top = max(end, step.top)
            strip = part(own, 0, j)
            panel = unpack(fronts, solve.factor, f, j, end, scratch, step.top, bottom)
            subtract_product(strip, part(work, 0, top), part(panel, top, j), count, end - j, bottom - top, 0)
            if j >= step.top:
                divide(strip, count, part(panel, j, j), end - j)
                copy(part(work, 0, j), strip, (end - j) * count if j else 0)
