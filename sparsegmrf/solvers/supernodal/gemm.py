"""The dense product in which solves for many right-hand sides, and the whole inverse, spend their flops."""

from collections.abc import Callable

from ..._native.blas import PLAIN, TRANSPOSED, dgemm
from ..._native.block import Block, part
from ..._native.jit import routine
from ..._native.vector import LANES, TILE_REGISTERS, load, store, zeros

# Flags of `subtract_product`.
TRANSPOSE = 1  # b is given as its transpose
OVERWRITE = 2  # c counts as zero and isn't read

TILE_COLUMNS = 4
_TALL = TILE_REGISTERS * LANES

# Our tiles don't pack their operands. BLAS does, which pays once `a` outgrows the cache and is used often.
BLAS_MIN_ENTRIES = 24_000
_BLAS_MIN_SIDE = 24


def _tile(height: int) -> Callable[..., None]:
    """The product for at most `height` rows and four columns of c, which stay in registers throughout."""

    @routine
    def tile(c: Block, a: Block, b: Block, rows: int, columns: int, depth: int, flags: int) -> None:
        zero = zeros(height)
        count = height if height == _TALL else rows
        # Missing columns repeat the last one, which needs no branch and writes the same numbers again.
        j1 = min(1, columns - 1)
        j2 = min(2, columns - 1)
        j3 = min(3, columns - 1)
        down, across = (b.stride, 1) if flags & TRANSPOSE else (1, b.stride)
        c0 = c1 = c2 = c3 = zero
        for k in range(depth):
            column = load(zero, a, 0, k, count)
            factors = part(b, k * down, 0)
            c0 -= column * factors[0, 0]
            c1 -= column * factors[j1 * across, 0]
            c2 -= column * factors[j2 * across, 0]
            c3 -= column * factors[j3 * across, 0]
        if not flags & OVERWRITE:
            c0 += load(zero, c, 0, 0, count)
            c1 += load(zero, c, 0, j1, count)
            c2 += load(zero, c, 0, j2, count)
            c3 += load(zero, c, 0, j3, count)
        store(c0, c, 0, 0, count)
        store(c1, c, 0, j1, count)
        store(c2, c, 0, j2, count)
        store(c3, c, 0, j3, count)

    return tile


_tall_tile = _tile(_TALL)
_medium_tile = _tile(2 * LANES)
_short_tile = _tile(LANES)


@routine
def subtract_product(c: Block, a: Block, b: Block, rows: int, columns: int, depth: int, flags: int) -> None:
    """c −= a b, where c is rows × columns and a is rows × depth."""
    if rows * depth >= BLAS_MIN_ENTRIES and min(columns, depth) >= _BLAS_MIN_SIDE:
        kept = 0.0 if flags & OVERWRITE else 1.0
        dgemm((PLAIN, TRANSPOSED if flags & TRANSPOSE else PLAIN, rows, columns, depth, -1.0, a, b, kept, c))
        return
    j = 0
    while j < columns:
        factors = part(b, j, 0) if flags & TRANSPOSE else part(b, 0, j)
        i = 0
        while rows - i >= _TALL:
            _tall_tile(part(c, i, j), part(a, i, 0), factors, rows - i, columns - j, depth, flags)
            i += _TALL
        while rows - i > LANES:
            _medium_tile(part(c, i, j), part(a, i, 0), factors, rows - i, columns - j, depth, flags)
            i += 2 * LANES
        if i < rows:
            _short_tile(part(c, i, j), part(a, i, 0), factors, rows - i, columns - j, depth, flags)
        j += TILE_COLUMNS
