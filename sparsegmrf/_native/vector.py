"""Explicit SIMD for kernels: a few registers' worth of one column of a `Block`.

Most fronts have a few dozen rows. At that length a compiler's own vector loops spend their time in set-up
and scalar remainders, where these loads and stores mask the lanes that aren't wanted. Vectors add, subtract
and multiply with each other and with scalars. LLVM maps them onto whatever the processor has.
"""

import operator
from functools import partial, reduce
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .block import BLOCK, call_llvm, element_pointer

_features = config.CPU_FEATURES
if _features is None:
    _features = binding.get_host_cpu_features().flatten() if config.ENABLE_AVX else ""

# Numbers in a register, and the most registers that one column of a four-column tile can take.
LANES, TILE_REGISTERS = (8, 4) if "+avx512f" in _features else (4, 3)
# Without AVX-512 a masked store is microcode on AMD's processors, and takes as long as twenty plain ones.
_MASKED_STORES = LANES == 8

_INT32 = ir.IntType(32)
REGISTER = ir.VectorType(ir.DoubleType(), LANES)


class VectorType(types.Type):
    """A list of registers. LLVM would take one long vector apart into numbers, unless its length is a power of two."""

    def __init__(self, registers: int) -> None:
        self.registers = registers
        super().__init__(name=f"sparsegmrf.Vector{registers}")


@register_model(VectorType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.ArrayType(REGISTER, vector.registers))


def repeat(builder: Any, scalar: Any) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, LANES), None), scalar, _INT32(0))
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(_INT32, LANES), None))


def _mask(builder: Any, count: Any) -> Any:
    lanes = ir.Constant(ir.VectorType(count.type, LANES), list(range(LANES)))
    return builder.icmp_signed("<", lanes, repeat(builder, count))


def _places(builder: Any, vector: VectorType, args: Any) -> tuple[list[Any], Any]:
    """For the arguments of `load` and `store`: each register's address, and how many numbers are left for the last."""
    first = builder.bitcast(element_pointer(builder, *args[1:4]), REGISTER.as_pointer())
    left = builder.sub(args[4], args[4].type(LANES * (vector.registers - 1)))
    return [builder.gep(first, [_INT32(k)]) for k in range(vector.registers)], left


@intrinsic(prefer_literal=True)
def zeros(_: Any, length: Any) -> Any:
    """A vector of zeros. Its length must be a constant multiple of LANES."""
    if not isinstance(length, types.IntegerLiteral):
        return None
    vector = VectorType(length.literal_value // LANES)
    return vector(length), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@intrinsic
def load(_: Any, like: Any, x: Any, row: Any, column: Any, count: Any) -> Any:
    """x[row : row + count, column], cut or filled with zeros. `count` must reach into the last register."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (*whole, last), left = _places(builder, like, args)
        options = [last, _INT32(8), _mask(builder, left), ir.Constant(REGISTER, None)]
        end = call_llvm(builder, f"llvm.masked.load.v{LANES}f64.p0", REGISTER, options)
        return cgutils.pack_array(builder, [*(builder.load(place, align=8) for place in whole), end])

    return like(like, BLOCK, types.int64, types.int64, types.int64), generate


@intrinsic
def store(_: Any, vector: Any, x: Any, row: Any, column: Any, count: Any) -> Any:
    """Write at most `count` of the vector's numbers to x[row:, column]. It must reach into the last register."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (*whole, last), left = _places(builder, vector, args)
        *values, end = cgutils.unpack_tuple(builder, args[0])
        for value, place in zip(values, whole, strict=True):
            builder.store(value, place, align=8)
        _store_part(builder, end, last, left)
        return context.get_dummy_value()

    return types.none(vector, BLOCK, types.int64, types.int64, types.int64), generate


def _store_part(builder: Any, register: Any, place: Any, count: Any) -> None:
    if _MASKED_STORES:
        options = [register, place, _INT32(8), _mask(builder, count)]
        call_llvm(builder, f"llvm.masked.store.v{LANES}f64.p0", ir.VoidType(), options)
        return
    with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES))) as (full, short):
        with full:
            builder.store(register, place, align=8)
        with short:
            # From the top down, a lane that isn't wanted goes where a wanted one then overwrites it.
            first, last = builder.bitcast(place, ir.DoubleType().as_pointer()), builder.sub(count, count.type(1))
            for lane in reversed(range(LANES - 1)):
                offset = builder.select(builder.icmp_signed("<", last, count.type(lane)), last, count.type(lane))
                builder.store(builder.extract_element(register, _INT32(lane)), builder.gep(first, [offset]))


@intrinsic
def spread(_: Any, pair: Any, first: Any, lanes: Any) -> Any:
    """Two registers' numbers, from lane `first` on, dealt out to the lanes whose bits are set. The others are zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        upper, lower = (builder.extract_value(args[0], [k, 0]) for k in (0, 1))
        # No more than a register's worth is wanted, so the numbers have different lanes and fit into one.
        both = builder.select(_mask(builder, args[1]), lower, upper)
        ranks = [[(bits % 2**lane).bit_count() for lane in range(LANES)] for bits in range(2**LANES)]
        narrow, wide = ir.VectorType(ir.IntType(8), LANES), ir.VectorType(args[1].type, LANES)
        name, values = "sparsegmrf_ranks", ir.Constant.literal_array([ir.Constant(narrow, row) for row in ranks])
        table = builder.module.globals.get(name) or cgutils.global_constant(builder.module, name, values)
        rank = builder.zext(builder.load(builder.gep(table, [_INT32(0), args[2]])), wide)
        sources = builder.and_(builder.add(rank, repeat(builder, args[1])), ir.Constant(wide, [LANES - 1] * LANES))
        bits = builder.and_(repeat(builder, args[2]), ir.Constant(wide, [2**lane for lane in range(LANES)]))
        wanted = builder.icmp_signed("!=", bits, ir.Constant(wide, None))
        dealt = builder.select(wanted, _permute(builder, both, sources), ir.Constant(REGISTER, None))
        return cgutils.pack_array(builder, [dealt])

    return pair.dtype(pair, types.int64, types.int64), generate


def _permute(builder: Any, register: Any, sources: Any) -> Any:
    """register[sources]. LLVM has no portable form of the one instruction that does this."""
    if LANES == 8:
        return call_llvm(builder, "llvm.x86.avx512.permvar.df.512", REGISTER, [register, sources])
    if "+avx2" in _features:
        # It moves halves of numbers: 2s and 2s + 1 for the number s.
        step, odd = (ir.Constant(sources.type, [value] * LANES) for value in (2 + 2**33, 2**32))
        halves = builder.bitcast(builder.add(builder.mul(sources, step), odd), ir.VectorType(_INT32, 8))
        singles = builder.bitcast(register, ir.VectorType(ir.FloatType(), 8))
        return builder.bitcast(call_llvm(builder, "llvm.x86.avx2.permps", singles.type, [singles, halves]), REGISTER)
    result = register
    for lane in map(_INT32, range(LANES)):
        number = builder.extract_element(register, builder.extract_element(sources, lane))
        result = builder.insert_element(result, number, lane)
    return result


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a vector's numbers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, length = reduce(builder.fadd, cgutils.unpack_tuple(builder, args[0])), LANES
        while length := length // 2:
            lanes = (ir.Constant(ir.VectorType(_INT32, length), [*range(i, i + length)]) for i in (0, length))
            value = builder.fadd(*[builder.shuffle_vector(value, value, half) for half in lanes])
        return builder.extract_element(value, _INT32(0))

    return types.float64(vector), generate


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, VectorType) and b in (a, types.float64) else None

    @lower_builtin(operation, VectorType, VectorType)
    @lower_builtin(operation, VectorType, types.Float)
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, scalar = cgutils.unpack_tuple(builder, args[0]), signature.args[1] == types.float64
        right = [repeat(builder, args[1])] * len(left) if scalar else cgutils.unpack_tuple(builder, args[1])
        # Fusing a multiply with an add is the only liberty: NaN and the order of sums are respected.
        apply = partial(getattr(builder, instruction), flags=["contract"])
        return cgutils.pack_array(builder, list(map(apply, left, right)))


for _operations, _instruction in (
    ((operator.add, operator.iadd), "fadd"),
    ((operator.sub, operator.isub), "fsub"),
    ((operator.mul,), "fmul"),
):
    for _operation in _operations:
        _define(_operation, _instruction)
