"""Solves with L and Lᵀ, and products with Lᵀ, on C-ordered (n, k) arrays.

Seen as a column-major block such an array is k × n, with the right-hand sides along the vectors, and the
solves are the panel's own divisions. A single right-hand side goes to `substitution`.
"""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._native.block import Block, block, part
from ..._native.jit import kernel, routine
from .fronts import Fronts, column_start, unpack
from .gemm import TRANSPOSE, subtract_product
from .schedule import Memory, slot
from .trsm import STRIP, clear, copy, divide, divide_transposed


class RightHandSides(NamedTuple):
    """Right-hand sides, as C-ordered (n, k) arrays."""

    given: Floats  # in the caller's order
    nodes: Integers  # for each column of L, its row in `given`
    x: Floats  # in the order of L's columns


def sweep(
    fronts: Fronts, memory: Memory, low: int, high: int, factor: Floats, rhs: RightHandSides, transposed: bool
) -> None:
    """A run of fronts' part in x ← L⁻¹ given, or in x ← L⁻ᵀx."""
    space = np.empty(STRIP * fronts.size[low:high].max(initial=0))
    (_backward if transposed else _forward)(fronts, memory, low, high, factor, rhs, space)


@kernel
def gather(target: Floats, source: Floats, rows: Integers, low: int, high: int) -> None:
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
def _collect(fronts: Fronts, memory: Memory, f: int, rhs: RightHandSides) -> Block:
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
    return work


@kernel
def _forward(
    fronts: Fronts, memory: Memory, low: int, high: int, factor: Floats, rhs: RightHandSides, space: Floats
) -> None:
    x = rhs.x
    count = rhs.x.shape[1]
    for f in range(low, high):
        width = fronts.width[f]
        size = fronts.size[f]
        own = block(x, fronts.first[f] * count, count)
        work = _collect(fronts, memory, f, rhs)
        for j in range(0, width, STRIP):
            end = min(j + STRIP, width)
            strip = part(work, 0, j)
            panel = unpack(fronts, factor, f, j, end, space)
            divide_transposed(strip, count, part(panel, j, j), end - j)
            subtract_product(part(work, 0, end), strip, part(panel, end, j), count, size - end, end - j, TRANSPOSE)
        copy(own, work, width * count)


@kernel
def _backward(
    fronts: Fronts, memory: Memory, low: int, high: int, factor: Floats, rhs: RightHandSides, space: Floats
) -> None:
    x = rhs.x
    count = rhs.x.shape[1]
    solution = block(x, 0, count)
    for f in range(high - 1, low - 1, -1):
        width = fronts.width[f]
        size = fronts.size[f]
        own = part(solution, 0, fronts.first[f])
        work = slot(memory, f, count)
        rows = fronts.rows[fronts.row_start[f] :]
        for i in range(size - width):
            copy(part(work, 0, width + i), part(solution, 0, rows[i]), count)
        for j in range((width - 1) // STRIP * STRIP, -1, -STRIP):
            end = min(j + STRIP, width)
            strip = part(own, 0, j)
            panel = unpack(fronts, factor, f, j, end, space)
            subtract_product(strip, part(work, 0, end), part(panel, end, j), count, end - j, size - end, 0)
            divide(strip, count, part(panel, j, j), end - j)
            copy(part(work, 0, j), strip, (end - j) * count if j else 0)
