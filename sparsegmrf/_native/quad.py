"""Four numbers in a register, whatever the processor, for loops that memory bounds before arithmetic does."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from .block import BLOCK, element_pointer

_REGISTER = ir.VectorType(ir.DoubleType(), 4)
_INT32 = ir.IntType(32)


class QuadType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="sparsegmrf.Quad")


QUAD = QuadType()


@register_model(QuadType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, quad_type: QuadType) -> None:
        super().__init__(manager, quad_type, _REGISTER)


def _place(builder: Any, x: Any, row: Any) -> Any:
    return builder.bitcast(element_pointer(builder, x, row, row.type(0)), _REGISTER.as_pointer())


@intrinsic
def quad(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = _REGISTER(None)
        for lane, number in enumerate(args):
            result = builder.insert_element(result, number, _INT32(lane))
        return result

    return QUAD(*[types.float64] * 4), generate


@intrinsic
def read(_: Any, x: Any, row: Any) -> Any:
    """x[row : row + 4, 0]."""
    return QUAD(BLOCK, types.int64), lambda context, builder, _, args: builder.load(_place(builder, *args), align=8)


@intrinsic
def write(_: Any, numbers: Any, x: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[0], _place(builder, *args[1:]), align=8)
        return context.get_dummy_value()

    return types.none(QUAD, BLOCK, types.int64), generate


@intrinsic
def less(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a − b c, for three quads or three numbers, in one instruction where there is one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fsub(args[0], builder.fmul(*args[1:], flags=["contract"]), flags=["contract"])

    return a(a, a, a), generate


@intrinsic
def sums(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sum of each quad's numbers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def fold(left: Any, right: Any, *halves: list[int]) -> Any:
            return builder.fadd(*(builder.shuffle_vector(left, right, ir.VectorType(_INT32, 4)(h)) for h in halves))

        pairs = (fold(*args[k : k + 2], [0, 4, 2, 6], [1, 5, 3, 7]) for k in (0, 2))
        result = fold(*pairs, [0, 1, 4, 5], [2, 3, 6, 7])
        return cgutils.pack_array(builder, [builder.extract_element(result, _INT32(lane)) for lane in range(4)])

    return types.UniTuple(types.float64, 4)(*[QUAD] * 4), generate
