"""Explicit SIMD for kernels: a few registers' worth of one column of a `Block`.

Most fronts have a few dozen rows. At that length a compiler's own vector loops spend their time in set-up
and scalar remainders, where these loads and stores mask the lanes that aren't wanted. Vectors add, subtract
and multiply with each other and with scalars. LLVM maps them onto whatever the processor has.
"""

import operator
from functools import partial
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .block import BLOCK, call_llvm, element_pointer
from .jit import routine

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
            first = builder.bitcast(place, ir.DoubleType().as_pointer())
            last = builder.sub(count, count.type(1))
            for lane in reversed(range(LANES - 1)):
                offset = builder.select(builder.icmp_signed("<", last, count.type(lane)), last, count.type(lane))
                builder.store(builder.extract_element(register, _INT32(lane)), builder.gep(first, [offset]))


@intrinsic
def splice(_: Any, upper: Any, lower: Any, first: Any) -> Any:
    """One register's numbers from lane `first` on, with another's in the lanes before."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        upper, lower = (builder.extract_value(vector, 0) for vector in args[:2])
        return cgutils.pack_array(builder, [builder.select(_mask(builder, args[2]), lower, upper)])

    return upper(upper, lower, types.int64), generate


@routine
def route(source: int, target: int) -> int:
    """Tells `pick` to move a lane. Routes to different lanes combine with `|`."""
    return (LANES | source) << 8 * target


@intrinsic
def pick(_: Any, vector: Any, routes: Any, rest: Any) -> Any:
    """One register's numbers, moved along the routes. The other lanes are those of `rest`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given, rest = (builder.extract_value(vector, 0) for vector in args[::2])
        lanes = partial(ir.Constant, ir.VectorType(args[1].type, LANES))
        codes = builder.lshr(repeat(builder, args[1]), lanes(list(range(0, 8 * LANES, 8))))
        moved = _permute(builder, given, builder.and_(codes, lanes([LANES - 1] * LANES)))
        routed = builder.icmp_signed("!=", builder.and_(codes, lanes([LANES] * LANES)), lanes(None))
        return cgutils.pack_array(builder, [builder.select(routed, moved, rest)])

    return vector(vector, types.int64, rest), generate


@intrinsic
def transpose(_: Any, target: Any, source: Any) -> Any:
    """Copy a square of side LANES, transposed."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def place(x: Any, column: int) -> Any:
            pointer = element_pointer(builder, x, *map(ir.IntType(64), (0, column)))
            return builder.bitcast(pointer, REGISTER.as_pointer())

        values = [builder.load(place(args[1], column), align=8) for column in range(LANES)]
        half = LANES // 2
        halves = ([start + i // 2 + i % 2 * LANES for i in range(LANES)] for start in (0, half))
        masks = [ir.Constant(ir.VectorType(_INT32, LANES), lanes) for lanes in halves]
        # Each perfect shuffle turns the bits of (column, row) by one place.
        for _round in range(half.bit_length()):
            values = [builder.shuffle_vector(values[k], values[k + half], mask) for k in range(half) for mask in masks]
        for column, value in enumerate(values):
            builder.store(value, place(args[0], column), align=8)
        return context.get_dummy_value()

    return types.none(BLOCK, BLOCK), generate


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


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, VectorType) and b in (a, types.float64) else None

    @lower_builtin(operation, VectorType, VectorType)
    @lower_builtin(operation, VectorType, types.Float)
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left = cgutils.unpack_tuple(builder, args[0])
        scalar = signature.args[1] == types.float64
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
