"""Let a kernel round numbers below 2e-308 to zero, as x86 takes a hundred times as long over each of them.

Correlations fade exponentially with distance, so a large field's factor and inverse hold many such numbers.
While J's diagonal lies within MODERATE, they are a hundred orders of magnitude below rounding.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .block import call_llvm
from .jit import routine

MODERATE = 1e-200, 1e200

_IS_X86 = binding.get_process_triple().startswith("x86_64")
_FLUSH = 0x8040  # the bits of MXCSR for results and for operands


@intrinsic
def _exchange(_: Any, kept: Any, added: Any) -> Any:
    """Set this thread's mode to mode & kept | added, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not _IS_X86:
            return args[1]
        cell = cgutils.alloca_once(builder, args[0].type)
        pointer = builder.bitcast(cell, cgutils.voidptr_t)
        call_llvm(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), [pointer])
        before = builder.load(cell)
        builder.store(builder.or_(builder.and_(before, args[0]), args[1]), cell)
        call_llvm(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), [pointer])
        return before

    return types.int32(types.int32, types.int32), generate


@routine
def flush_underflow(wanted: bool) -> int:
    """Returns the thread's mode, which the kernel must `restore` before it returns."""
    return _exchange(-1, _FLUSH if wanted else 0)


@routine
def restore(mode: int) -> None:
    _exchange(0, mode)
