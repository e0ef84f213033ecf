"""A front's lower triangle in slabs of one register's height, and the arithmetic on a tile of such slabs.

A slab is LANES rows. It keeps its columns one after another, up to the end of its square on the diagonal, and
the slabs follow each other. So every access is a whole, aligned register, and a product reads its operands in
sequence with nothing to pack. Frison and others describe such a layout in "BLASFEO" (2018). Rows past the front's
end are zero, and what lies above the diagonal is scratch.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..._native.block import BLOCK, Block, call_llvm, element_pointer, part, with_stride
from ..._native.jit import routine
from ..._native.vector import LANES, REGISTER, repeat

# A large front is worked on in squares of this side, a multiple of 8. Three fit the cache, and threads share them.
# From 96 to 288, cube50's time stayed within its noise.
PIECE = 192

# Flags of `apply_inverse`.
FRESH = 1  # Σ_rb counts as zero and isn't read
FINISH = 2  # afterwards, Σ_rb ← Σ_rb L_bb⁻¹

_Factor: TypeAlias = Callable[[int, Any], Any]


@routine
def triangle_length(size: Any) -> Any:
    """Room for a front of this size on any processor, for one front or for arrays of them."""
    padded = size + 7 & -8
    return padded * (padded + 8) >> 1


@routine
def slab(front: Block, row: int) -> Block:
    """The slab that starts at this row, a multiple of LANES."""
    return with_stride(part(front, row * (row + LANES) >> 1, 0), LANES)


class _Tile:
    """Emits the arithmetic on LANES columns of a few slabs, which the compiler then keeps in registers."""

    def __init__(self, builder: Any, slabs: Any, column: Any) -> None:
        self._builder = builder
        self._slabs = cgutils.unpack_tuple(builder, slabs)
        self._column = column
        self._cells = [[cgutils.alloca_once_value(builder, REGISTER(None)) for _ in self._slabs] for _ in range(LANES)]

    def load(self, c: int) -> None:
        for cell, place in zip(self._cells[c], self._places(self._slabs, self._column, c), strict=True):
            self._builder.store(self._builder.load(place, align=8), cell)

    def store(self, c: int) -> None:
        for cell, place in zip(self._cells[c], self._places(self._slabs, self._column, c), strict=True):
            self._builder.store(self._builder.load(cell), place, align=8)

    def subtract_product(self, slabs: Any, start: Any, stop: Any, factor: _Factor) -> None:
        """From each column c, subtract these slabs' columns k from `start` to `stop`, times factor(c, k)."""
        sources = cgutils.unpack_tuple(self._builder, slabs)
        with cgutils.for_range(self._builder, stop, start) as loop:
            values = [self._builder.load(place, align=8) for place in self._places(sources, loop.index)]
            for c in range(LANES):
                self._subtract(c, values, factor(c, loop.index))

    def divide(self, c: int, others: range, factor: _Factor) -> None:
        """Finish column c by substitution, and take it out of the others."""
        k = self._builder.add(self._column, self._column.type(c))
        values = self._scale(c, self._builder.fdiv(ir.DoubleType()(1), factor(c, k)))
        for other in others:
            self._subtract(other, values, factor(other, k))

    def eliminate(self, c: int) -> None:
        """Finish column c of a tile on the diagonal. A pivot that isn't positive leaves zero or NaN there."""
        b = self._builder
        lane = ir.IntType(32)
        values = [b.load(cell) for cell in self._cells[c]]
        pivot = b.extract_element(values[0], lane(c))
        # Dividing by the pivot keeps the slow square root off the path to the next pivot.
        inverse = b.fdiv(pivot.type(1), pivot)
        root = call_llvm(b, "llvm.sqrt.f64", pivot.type, [pivot])
        for later in range(c + 1, LANES):
            self._subtract(later, values, b.fmul(b.extract_element(values[0], lane(later)), inverse))
        b.store(b.insert_element(self._scale(c, b.fmul(root, inverse))[0], root, lane(c)), self._cells[c][0])

    def for_first(self, count: Any, step: Callable[[int], None], c: int = 0) -> None:
        """Take a step on each of the first `count` columns."""
        if c < LANES:
            with self._builder.if_then(self._builder.icmp_signed(">", count, count.type(c))):
                step(c)
                self.for_first(count, step, c + 1)

    def _places(self, slabs: list[Any], column: Any, beyond: int = 0) -> list[Any]:
        pointers = (element_pointer(self._builder, x, column.type(beyond * LANES), column) for x in slabs)
        return [self._builder.bitcast(pointer, REGISTER.as_pointer()) for pointer in pointers]

    def _scale(self, c: int, factor: Any) -> list[Any]:
        b = self._builder
        values = [b.fmul(b.load(cell), repeat(b, factor)) for cell in self._cells[c]]
        for value, cell in zip(values, self._cells[c], strict=True):
            b.store(value, cell)
        return values

    def _subtract(self, c: int, values: list[Any], factor: Any) -> None:
        b = self._builder
        factors = repeat(self._builder, factor)
        for value, cell in zip(values, self._cells[c], strict=True):
            b.store(b.fsub(b.load(cell), b.fmul(value, factors, flags=["contract"]), flags=["contract"]), cell)


@routine
def _height(rows: int) -> int:
    """How many slabs the next tile takes. Three fill the registers, but four go as two and two, as one is slow."""
    count = (rows + LANES - 1) // LANES
    return 2 if count == 4 else min(count, 3)


@intrinsic
def _pivot_tile(_: Any, slabs: Any, across: Any, column: Any, start: Any, stop: Any, on_diagonal: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slabs, across, column, start, stop, on_diagonal = args
        tile = _Tile(builder, slabs, column)
        pivots = builder.sub(stop, column)
        has_pivots = builder.icmp_signed(">", pivots, pivots.type(0))

        def factor(c: int, k: Any) -> Any:
            return builder.load(element_pointer(builder, across, k.type(c), k))

        for c in range(LANES):
            tile.load(c)
        tile.subtract_product(slabs, start, builder.select(has_pivots, column, stop), factor)
        with builder.if_then(has_pivots), builder.if_else(on_diagonal) as (on, below):
            with on:
                tile.for_first(pivots, tile.eliminate)
            with below:
                tile.for_first(pivots, lambda c: tile.divide(c, range(c + 1, LANES), factor))
        for c in range(LANES):
            tile.store(c)
        return context.get_dummy_value()

    return types.none(slabs, BLOCK, types.int64, types.int64, types.int64, types.boolean), generate


@routine
def apply_pivots(front: Block, top: int, bottom: int, column: int, start: int, stop: int) -> None:
    """Eliminate pivots `start` to `stop` from rows `top` to `bottom` of LANES columns, and finish any among these.

    `top`, `column` and `start` are multiples of LANES, and don't rise in that order.
    """
    across = slab(front, column)
    while top < bottom:
        first = slab(front, top)
        second = slab(front, top + LANES)
        height = _height(bottom - top)
        if height == 3:
            _pivot_tile((first, second, slab(front, top + 2 * LANES)), across, column, start, stop, top == column)
        elif height == 2:
            _pivot_tile((first, second), across, column, start, stop, top == column)
        else:
            _pivot_tile((first,), across, column, start, stop, top == column)
        top += height * LANES


@intrinsic
def _inverse_tile(
    _: Any, slabs: Any, sources: Any, panel: Any, column: Any, count: Any, start: Any, stop: Any, flags: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slabs, sources, panel, column, count, start, stop, flags = args
        tile = _Tile(builder, slabs, column)
        number = count.type
        present = [builder.icmp_signed(">", count, number(c)) for c in range(LANES)]
        # Each column of L is one shorter than the last. A missing one repeats the first, and is never stored.
        places = (element_pointer(builder, panel, number(-c * (c - 1) // 2), number(c)) for c in range(LANES))
        first = builder.extract_value(panel, 0)
        lower = [builder.select(there, place, first) for there, place in zip(present, places, strict=True)]

        def factor(c: int, k: Any) -> Any:
            return builder.load(builder.gep(lower[c], [k]))

        with builder.if_then(builder.icmp_signed("==", builder.and_(flags, number(FRESH)), number(0))):
            for c in range(LANES):
                tile.load(c)
        tile.subtract_product(sources, start, stop, factor)
        with builder.if_then(builder.icmp_signed("!=", builder.and_(flags, number(FINISH)), number(0))):
            for c in reversed(range(LANES)):
                with builder.if_then(present[c]):
                    tile.divide(c, range(c), factor)
        tile.for_first(count, tile.store)
        return context.get_dummy_value()

    return types.none(slabs, sources, BLOCK, *[types.int64] * 5), generate


@routine
def slab_of(rows: Block, row: int) -> Block:
    """Among slabs of one length, which is the block's stride, the one that starts at this row."""
    return with_stride(part(rows, 0, row), LANES)


@routine
def apply_inverse(
    target: Block,
    source: Block,
    rows: tuple[int, int],
    panel: Block,
    column: int,
    count: int,
    terms: tuple[int, int],
    flags: int,
) -> None:
    """Σ_rb −= Σ_rk L_kb for these ranges of rows r and terms k, and at most LANES columns b.

    `target` holds Σ_rb and `source` Σ_rk, as for `slab_of`. `panel` is L's `column`, with the distance to the next.
    """
    top, bottom = rows
    start, stop = terms
    while top < bottom:
        ours = slab_of(target, top), slab_of(target, top + LANES), slab_of(target, top + 2 * LANES)
        theirs = slab_of(source, top), slab_of(source, top + LANES), slab_of(source, top + 2 * LANES)
        height = _height(bottom - top)
        if height == 3:
            _inverse_tile(ours, theirs, panel, column, count, start, stop, flags)
        elif height == 2:
            _inverse_tile(ours[:2], theirs[:2], panel, column, count, start, stop, flags)
        else:
            _inverse_tile(ours[:1], theirs[:1], panel, column, count, start, stop, flags)
        top += height * LANES
