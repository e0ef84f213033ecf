"""SciPy's BLAS, callable from cached kernels, and held to one thread while ours run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic
from threadpoolctl import ThreadpoolController

from .._locks import after_fork
from .block import BLOCK, call_llvm

PLAIN, TRANSPOSED = ord("N"), ord("T")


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
                    pointers += [data, reference(stride, types.int64, types.intc)]
                else:
                    integer = types.int8 if i < flags else types.intc
                    pointers.append(reference(value, kind, kind if kind == types.float64 else integer))
            call_llvm(builder, symbol, ir.VoidType(), pointers)
            return context.get_dummy_value()

        return types.none(arguments), generate

    return call


dgemm = _routine("dgemm", flags=2)


class _Hold:
    """BLAS's thread count belongs to the process, so the first caller lowers it and the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: set[object] = set()
        self._limiter: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        holder = object()
        try:
            with self._lock:
                self._holders.add(holder)
                if self._limiter is None:
                    self._limiter = _libraries().limit(limits=1)
            yield
        finally:
            with self._lock:
                self._holders.discard(holder)
                self._restore_if_free()

    def _restore_if_free(self) -> None:
        if self._limiter is not None and not self._holders:
            self._limiter.restore_original_limits()
            self._limiter = None

    def forget_holders(self) -> None:
        self._lock, self._holders = threading.Lock(), set()
        self._restore_if_free()


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


single_threaded_blas = _Hold()
after_fork(single_threaded_blas.forget_holders)
