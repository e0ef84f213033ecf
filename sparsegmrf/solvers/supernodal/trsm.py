"""Triangular division on blocks, four columns at a time."""

from ..._native.block import Block, part, with_stride
from ..._native.jit import routine
from ..._native.vector import LANES, load, store, zeros
from .gemm import TILE_COLUMNS, TRANSPOSE, subtract_product

# Columns are taken in strips, so that most of a wide panel's work is one large product for each strip.
STRIP = 48


@routine
def clear(x: Block, count: int) -> None:
    """Zero `count` consecutive numbers."""
    for i in range(count):
        x[i, 0] = 0.0


@routine
def copy(target: Block, source: Block, count: int) -> None:
    """Copy `count` consecutive numbers."""
    for i in range(count):
        target[i, 0] = source[i, 0]


@routine
def substitute(x: Block, rows: int, triangle: Block, columns: int, transposed: bool) -> None:
    """x ← x L⁻ᵀ, or x L⁻¹ if not `transposed`, for a lower triangle L of at most four columns."""
    last = columns - 1
    t = triangle
    own = 1
    other = triangle.stride
    if not transposed:
        # The same recurrence, with the columns taken from the last to the first.
        x = with_stride(part(x, 0, last), -x.stride)
        t = part(triangle, last, last)
        own = -triangle.stride
        other = -1
    j1 = min(1, last)
    j2 = min(2, last)
    j3 = min(3, last)
    step = own + other
    r0 = 1.0 / t[0, 0]
    r1 = 1.0 / t[j1 * step, 0]
    r2 = 1.0 / t[j2 * step, 0]
    r3 = 1.0 / t[j3 * step, 0]
    t10 = t[j1 * own, 0]
    t20 = t[j2 * own, 0]
    t30 = t[j3 * own, 0]
    t21 = t[j2 * own + j1 * other, 0]
    t31 = t[j3 * own + j1 * other, 0]
    t32 = t[j3 * own + j2 * other, 0]
    zero = zeros(LANES)
    i = 0
    while i < rows:
        count = rows - i
        x0 = load(zero, x, i, 0, count) * r0
        x1 = (load(zero, x, i, j1, count) - x0 * t10) * r1
        x2 = (load(zero, x, i, j2, count) - x0 * t20 - x1 * t21) * r2
        x3 = (load(zero, x, i, j3, count) - x0 * t30 - x1 * t31 - x2 * t32) * r3
        # In this order, a real column overwrites what a missing one left in its place.
        store(x3, x, i, j3, count)
        store(x2, x, i, j2, count)
        store(x1, x, i, j1, count)
        store(x0, x, i, 0, count)
        i += LANES


@routine
def divide_transposed(x: Block, rows: int, lower: Block, columns: int) -> None:
    """x ← x L⁻ᵀ, for a lower triangle L no wider than a strip."""
    for j in range(0, columns, TILE_COLUMNS):
        target = part(x, 0, j)
        width = min(TILE_COLUMNS, columns - j)
        if j > 0:
            subtract_product(target, x, part(lower, j, 0), rows, width, j, TRANSPOSE)
        substitute(target, rows, part(lower, j, j), width, True)


@routine
def divide(x: Block, rows: int, lower: Block, columns: int) -> None:
    """x ← x L⁻¹, for a lower triangle L."""
    end = columns
    while end > 0:
        j = (end - 1) // TILE_COLUMNS * TILE_COLUMNS
        strip = j - j % STRIP
        if end < columns:
            # A strip's first step brings in all later strips; its other steps need the strip alone.
            start = j if end % STRIP else strip
            until = min(strip + STRIP, columns) if end % STRIP else columns
            subtract_product(
                part(x, 0, start), part(x, 0, end), part(lower, end, start), rows, end - start, until - end, 0
            )
        substitute(part(x, 0, j), rows, part(lower, j, j), end - j, False)
        end = j
