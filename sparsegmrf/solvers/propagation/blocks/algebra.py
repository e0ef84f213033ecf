"""Dense algebra on blocks of a few rows, where a call to BLAS would cost more than the arithmetic.

Blocks are column-major, and L is a lower Cholesky factor. A vector is a block of one row, so that L⁻¹b is written
bᵀL⁻ᵀ, and the rows of a C-ordered array of k right-hand sides are the columns of a block of k rows.
"""

import numpy as np

from ...._native.block import Block
from ...._native.jit import routine


@routine
def cholesky(a: Block, size: int) -> int:
    """Overwrite a's lower triangle with L. Returns the first column whose pivot isn't positive, or −1."""
    for j in range(size):
        pivot = a[j, j]
        for k in range(j):
            pivot -= a[j, k] * a[j, k]
        if not pivot > 0.0:
            return j
        root = np.sqrt(pivot)
        a[j, j] = root
        for i in range(j + 1, size):
            total = a[i, j]
            for k in range(j):
                total -= a[i, k] * a[j, k]
            a[i, j] = total / root
    return -1


@routine
def solve_forward(x: Block, factor: Block, rows: int, size: int) -> None:
    """x ← x L⁻ᵀ."""
    for j in range(size):
        for i in range(rows):
            total = x[i, j]
            for k in range(j):
                total -= x[i, k] * factor[j, k]
            x[i, j] = total / factor[j, j]


@routine
def solve_backward(x: Block, factor: Block, rows: int, size: int) -> None:
    """x ← x L⁻¹."""
    for j in range(size - 1, -1, -1):
        for i in range(rows):
            total = x[i, j]
            for k in range(j + 1, size):
                total -= x[i, k] * factor[k, j]
            x[i, j] = total / factor[j, j]


@routine
def solve_both_sides(a: Block, factor: Block, size: int) -> None:
    """a ← L⁻ᵀ a L⁻¹, for a symmetric a. The result is exactly symmetric."""
    solve_backward(a, factor, size, size)
    for j in range(size):
        for i in range(j):
            upper = a[i, j]
            a[i, j] = a[j, i]
            a[j, i] = upper
    solve_backward(a, factor, size, size)
    for j in range(size):
        for i in range(j):
            a[i, j] = a[j, i]


@routine
def subtract_ab(c: Block, a: Block, b: Block, rows: int, columns: int, depth: int) -> None:
    """c ← c − a b."""
    for j in range(columns):
        for i in range(rows):
            total = c[i, j]
            for k in range(depth):
                total -= a[i, k] * b[k, j]
            c[i, j] = total


@routine
def subtract_abt(c: Block, a: Block, b: Block, rows: int, columns: int, depth: int) -> None:
    """c ← c − a bᵀ."""
    for j in range(columns):
        for i in range(rows):
            total = c[i, j]
            for k in range(depth):
                total -= a[i, k] * b[j, k]
            c[i, j] = total


@routine
def subtract_atb(c: Block, a: Block, b: Block, rows: int, columns: int, depth: int) -> None:
    """c ← c − aᵀ b."""
    for j in range(columns):
        for i in range(rows):
            total = c[i, j]
            for k in range(depth):
                total -= a[k, i] * b[k, j]
            c[i, j] = total


@routine
def transpose(target: Block, source: Block, rows: int, columns: int) -> None:
    """target ← sourceᵀ, where `target` has this shape."""
    for j in range(columns):
        for i in range(rows):
            target[i, j] = source[j, i]


# The routines below run through `count` consecutive numbers, whatever the block's shape.


@routine
def clear(x: Block, count: int) -> None:
    for k in range(count):
        x[k, 0] = 0.0


@routine
def copy(target: Block, source: Block, count: int) -> None:
    for k in range(count):
        target[k, 0] = source[k, 0]


@routine
def add(target: Block, source: Block, count: int) -> None:
    for k in range(count):
        target[k, 0] += source[k, 0]


@routine
def difference(target: Block, a: Block, b: Block, count: int) -> None:
    for k in range(count):
        target[k, 0] = a[k, 0] - b[k, 0]


@routine
def set_identity(a: Block, scale: float, size: int) -> None:
    clear(a, size * size)
    for j in range(size):
        a[j, j] = scale
