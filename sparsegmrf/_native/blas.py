"""SciPy's BLAS, callable from cached kernels."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from .._runtime.blas_threads import single_threaded_blas as single_threaded_blas
from .block import BLOCK, call_llvm

PLAIN = ord("N")
TRANSPOSED = ord("T")

# SciPy may be built for 32-bit or 64-bit integers. BLAS takes each by its address, and Numba's platforms are
# little-endian, so a 64-bit cell reads the same in both builds. That holds only for integers that BLAS doesn't write.
_INTEGER = types.int64


def _routine(name: str, flags: int) -> Any:
    """A BLAS routine that takes a tuple of its arguments, with a Block for each matrix and its stride.

    The first `flags` arguments are characters. Kernels refer to the routine by name, as an address
    would keep them out of Numba's cache.
    """
    symbol = f"sparsegmrf_{name}"
    binding.add_symbol(symbol, get_cython_function_address("scipy.linalg.cython_blas", name))

    @intrinsic
    def call(_: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            def reference(value: Any, kind: Any, wanted: Any) -> Any:
                return cgutils.alloca_once_value(builder, context.cast(builder, value, kind, wanted))

            pointers = []
            for i, (value, kind) in enumerate(zip(cgutils.unpack_tuple(builder, args[0]), arguments, strict=True)):
                if kind == BLOCK:
                    data, stride = (builder.extract_value(value, field) for field in (0, 1))
                    pointers += [data, reference(stride, types.int64, _INTEGER)]
                else:
                    integer = types.int8 if i < flags else _INTEGER
                    pointers.append(reference(value, kind, kind if kind == types.float64 else integer))
            call_llvm(builder, symbol, ir.VoidType(), pointers)
            return context.get_dummy_value()

        return types.none(arguments), generate

    return call


dgemm = _routine("dgemm", flags=2)
