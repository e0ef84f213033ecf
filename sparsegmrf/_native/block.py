"""`Block`: a column-major piece of a dense matrix, for kernels.

As in BLAS it is an address and a column stride, and its shape travels beside it. `x[i, j]` is one load,
with none of the index wrapping that a Numba array pays for.
"""

import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, make_attribute_wrapper, models, register_model, type_callable

Block: TypeAlias = Any

_POINTER = types.CPointer(types.float64)


class BlockType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="sparsegmrf.Block")


BLOCK = BlockType()


@register_model(BlockType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, block_type: BlockType) -> None:
        super().__init__(manager, block_type, [("data", _POINTER), ("stride", types.int64)])


make_attribute_wrapper(BlockType, "data", "data")
make_attribute_wrapper(BlockType, "stride", "stride")


def call_llvm(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    """Call an LLVM intrinsic, or a function that was registered by name."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def element_pointer(builder: Any, x: Any, row: Any, column: Any) -> Any:
    data = builder.extract_value(x, 0)
    stride = builder.extract_value(x, 1)
    return builder.gep(data, [builder.add(row, builder.mul(column, stride))])


@intrinsic
def block(_: Any, memory: Any, offset: Any, stride: Any) -> Any:
    """The block that starts `offset` numbers into `memory`, a contiguous float64 array or an address."""
    is_array = isinstance(memory, types.Array)
    if is_array and not (memory.dtype == types.float64 and memory.is_contig):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if is_array:
            data = context.make_array(memory)(context, builder, args[0]).data
        else:
            data = builder.inttoptr(args[0], ir.DoubleType().as_pointer())
        return cgutils.make_anonymous_struct(builder, [builder.gep(data, [args[1]]), args[2]])

    return BLOCK(memory if is_array else types.int64, types.int64, types.int64), generate


@intrinsic
def part(_: Any, x: Any, row: Any, column: Any) -> Any:
    """x[row:, column:]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.insert_value(args[0], element_pointer(builder, *args), 0)

    return BLOCK(BLOCK, types.int64, types.int64), generate


@intrinsic
def with_stride(_: Any, x: Any, stride: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.insert_value(args[0], args[1], 1)

    return BLOCK(BLOCK, types.int64), generate


def prefetch(array: Any, index: Any) -> None:
    """Ask for the cache line of array.flat[index], or of a block's [0, index]. It may lie outside the array.

    In a kernel that is interpreted, it does nothing.
    """


@type_callable(prefetch)
def _type_prefetch(context: Any) -> Any:
    return lambda array, index: types.none(array, types.int64)


@lower_builtin(prefetch, types.Any, types.int64)
def _prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = signature.args[0]
    if array == BLOCK:
        pointer = element_pointer(builder, args[0], args[1].type(0), args[1])
    else:
        pointer = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
    # For reading, into every cache level, as data.
    options = (ir.IntType(32)(option) for option in (0, 3, 1))
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [builder.bitcast(pointer, cgutils.voidptr_t), *options])
    return context.get_dummy_value()


@type_callable(operator.getitem)
def _type_read(context: Any) -> Any:
    return lambda x, index: types.float64 if x == BLOCK else None


@type_callable(operator.setitem)
def _type_write(context: Any) -> Any:
    return lambda x, index, value: types.none if x == BLOCK else None


def _indexed(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    index = zip(cgutils.unpack_tuple(builder, args[1]), signature.args[1], strict=True)
    return element_pointer(builder, args[0], *(context.cast(builder, i, kind, types.int64) for i, kind in index))


@lower_builtin(operator.getitem, BlockType, types.BaseTuple)
def _read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_indexed(context, builder, signature, args))


@lower_builtin(operator.setitem, BlockType, types.BaseTuple, types.Float)
def _write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _indexed(context, builder, signature, args))
    return context.get_dummy_value()
