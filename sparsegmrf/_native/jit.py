"""The two decorators that compile our kernels."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler import Compiler
from numba.extending import register_jitable

from .cache import KernelCache
from .registry import register
from .waiting import compiling

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate: workspace is passed in. So they can do without Numba's reference counts, which
# are atomic and would be fought over by the threads, and an array outlives every address taken from it.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# In a kernel, `int` would keep an index's own type, and Numba adds signed to unsigned as floats.
signed: Callable[[Any], int] = cast(Any, np.int64)

# Our pipeline halves the wait, but it reaches into Numba's compiler. So a newer Numba than it has been tried on uses
# its own.
NEWEST_NUMBA = (0, 68)


def _declare_with_numba(function: Callable[..., Any], options: dict[str, Any]) -> None:
    register_jitable(**options)(function)


if numba.version_info.short <= NEWEST_NUMBA:
    from .pipeline import Pipeline, declare_routine
else:
    Pipeline = Compiler  # type: ignore[misc]
    declare_routine = _declare_with_numba


class _KernelCompiler(Pipeline):
    def compile_extra(self, function: Any) -> Any:
        with compiling():
            return super().compile_extra(function)


def kernel(function: Function) -> Function:
    """Compile, on the first call, a function that Python calls. It runs without the GIL."""
    # Numba names the cache after the function, and would miss a change to a callee in another file.
    function.__qualname__ += "_" + _fingerprint(function.__module__)
    compiled = numba.njit(nogil=True, pipeline_class=_KernelCompiler, **_OPTIONS)(function)
    # Numba may fail to read the source, or be kept from every folder. Each process then compiles for itself.
    with suppress(RuntimeError, OSError):
        compiled._cache = KernelCache(function)
    register(f"{function.__module__}.{function.__name__}", compiled)
    return cast(Function, compiled)


def routine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    # Numba tells closures of one function apart only by a counter that each process starts anew. A kernel from the
    # cache would then be linked to another closure's code, so the name must say which closure this is.
    for cell in function.__closure__ or ():
        function.__qualname__ += f"_{cell.cell_contents}"
    declare_routine(function, _OPTIONS)
    return function


@cache
def _fingerprint(module_name: str) -> str:
    """A digest of the modules of ours from which this one imports, directly or not."""
    package = __name__.partition(".")[0] + "."
    found = {module_name}
    unread = [module_name]
    while unread:
        homes = _homes(unread.pop())
        unread += (new := {home for home in homes if home.startswith(package)} - found)
        found |= new
    digest = hashlib.sha256()
    for name in sorted(found):
        digest.update(_source(name))
    return digest.hexdigest()[:8]


@cache
def _homes(module_name: str) -> set[str]:
    """Where a module's names come from. A constant doesn't know that, so the import statements are read too."""
    module = sys.modules[module_name]
    relative = re.findall(rb"^from (\.[\w.]+) import", _source(module_name), re.MULTILINE)
    imported = {resolve_name(name.decode(), module.__package__) for name in relative}
    defining = {str(getattr(value, "__module__", "")) for value in vars(module).values()}
    return imported | defining


@cache
def _source(module_name: str) -> bytes:
    module: Any = sys.modules[module_name]
    return module.__loader__.get_data(module.__file__)
