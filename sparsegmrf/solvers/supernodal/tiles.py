"""A front's lower triangle in slabs of one register's height, and the Cholesky step on a tile of it.

A slab is LANES rows. It keeps its columns one after another, up to the end of its square on the diagonal, and
the slabs follow each other. So every access is a whole, aligned register, and a product reads its operands in
sequence with nothing to pack. Frison and others describe such a layout in "BLASFEO" (2018). Rows past the front's
end are zero, and what lies above the diagonal is scratch.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..._native.block import BLOCK, Block, call_llvm, element_pointer, part, with_stride
from ..._native.jit import routine
from ..._native.vector import LANES, REGISTER, repeat


@routine
def triangle_length(size: Any) -> Any:
    """Room for a front of this size on any processor, for one front or for arrays of them."""
    padded = (size + 7) // 8 * 8
    return padded * (padded + 8) // 2


@routine
def slab(front: Block, row: int) -> Block:
    """The slab that starts at this row, a multiple of LANES."""
    return with_stride(part(front, row * (row + LANES) >> 1, 0), LANES)


class _Tile:
    """Emits the arithmetic on LANES columns of a few slabs, which the compiler then keeps in registers."""

    def __init__(self, builder: Any, slabs: list[Any], column: Any) -> None:
        self._builder, self._slabs, self._column = builder, slabs, column
        self._cells = [
            [cgutils.alloca_once_value(builder, builder.load(place, align=8)) for place in self._places(column, c)]
            for c in range(LANES)
        ]

    def subtract_column(self, k: Any, across: Any) -> None:
        """Subtract the outer product of column k in the tile's slabs and in the slab `across`."""
        values = [self._builder.load(place, align=8) for place in self._places(k)]
        for c in range(LANES):
            self._subtract(c, values, self._number(across, c, k))

    def eliminate(self, c: int) -> None:
        """Finish column c of a tile on the diagonal. A pivot that isn't positive leaves zero or NaN there."""
        b, lane = self._builder, ir.IntType(32)
        values = [b.load(cell) for cell in self._cells[c]]
        pivot = b.extract_element(values[0], lane(c))
        # Dividing by the pivot keeps the slow square root off the path to the next pivot.
        inverse, root = b.fdiv(pivot.type(1), pivot), call_llvm(b, "llvm.sqrt.f64", pivot.type, [pivot])
        for later in range(c + 1, LANES):
            self._subtract(later, values, b.fmul(b.extract_element(values[0], lane(later)), inverse))
        b.store(b.insert_element(self._scale(c, b.fmul(root, inverse))[0], root, lane(c)), self._cells[c][0])

    def divide(self, c: int, across: Any) -> None:
        """Finish column c of a tile below the diagonal, whose square is done and lies in the slab `across`."""
        k = self._builder.add(self._column, self._column.type(c))
        root = self._number(across, c, k)
        values = self._scale(c, self._builder.fdiv(root.type(1), root))
        for later in range(c + 1, LANES):
            self._subtract(later, values, self._number(across, later, k))

    def store(self) -> None:
        for c, cells in enumerate(self._cells):
            for cell, place in zip(cells, self._places(self._column, c), strict=True):
                self._builder.store(self._builder.load(cell), place, align=8)

    def _places(self, column: Any, beyond: int = 0) -> list[Any]:
        pointers = (element_pointer(self._builder, x, column.type(beyond * LANES), column) for x in self._slabs)
        return [self._builder.bitcast(pointer, REGISTER.as_pointer()) for pointer in pointers]

    def _number(self, x: Any, row: int, column: Any) -> Any:
        return self._builder.load(element_pointer(self._builder, x, column.type(row), column))

    def _scale(self, c: int, factor: Any) -> list[Any]:
        b = self._builder
        values = [b.fmul(b.load(cell), repeat(b, factor)) for cell in self._cells[c]]
        for value, cell in zip(values, self._cells[c], strict=True):
            b.store(value, cell)
        return values

    def _subtract(self, c: int, values: list[Any], factor: Any) -> None:
        b, factors = self._builder, repeat(self._builder, factor)
        for value, cell in zip(values, self._cells[c], strict=True):
            b.store(b.fsub(b.load(cell), b.fmul(value, factors, flags=["contract"]), flags=["contract"]), cell)


@intrinsic
def _apply(_: Any, slabs: Any, across: Any, column: Any, start: Any, stop: Any, on_diagonal: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slabs, across, column, start, stop, on_diagonal = args
        tile = _Tile(builder, cgutils.unpack_tuple(builder, slabs), column)
        pivots = builder.sub(stop, column)
        has_pivots = builder.icmp_signed(">", pivots, pivots.type(0))
        with cgutils.for_range(builder, builder.select(has_pivots, column, stop), start) as loop:
            tile.subtract_column(loop.index, across)

        def each_pivot(step: Callable[[int], None], c: int = 0) -> None:
            if c < LANES:
                with builder.if_then(builder.icmp_signed(">", pivots, pivots.type(c))):
                    step(c)
                    each_pivot(step, c + 1)

        with builder.if_then(has_pivots), builder.if_else(on_diagonal) as (on, below):
            with on:
                each_pivot(tile.eliminate)
            with below:
                each_pivot(lambda c: tile.divide(c, across))
        tile.store()
        return context.get_dummy_value()

    return types.none(slabs, BLOCK, types.int64, types.int64, types.int64, types.boolean), generate


@routine
def apply_pivots(front: Block, top: int, bottom: int, column: int, start: int, stop: int) -> None:
    """Eliminate pivots `start` to `stop` from rows `top` to `bottom` of LANES columns, and finish any among these.

    `top`, `column` and `start` are multiples of LANES, and don't rise in that order.
    """
    across = slab(front, column)
    while top < bottom:
        first, second, on_diagonal = slab(front, top), slab(front, top + LANES), top == column
        # Three slabs fill the registers. Four go as two and two, since one alone is slow.
        if bottom - top > 2 * LANES and not 3 * LANES < bottom - top <= 4 * LANES:
            _apply((first, second, slab(front, top + 2 * LANES)), across, column, start, stop, on_diagonal)
            top += 3 * LANES
        elif bottom - top > LANES:
            _apply((first, second), across, column, start, stop, on_diagonal)
            top += 2 * LANES
        else:
            _apply((first,), across, column, start, stop, on_diagonal)
            top += LANES
