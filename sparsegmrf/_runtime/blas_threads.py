"""Hold BLAS to one thread while ours run, so that its sums keep their order.

Some libraries have one count for the process, and others one for each thread. threadpoolctl finds the libraries, but
what its own limits reach depends on its version: in 3.8, OpenBLAS obeys only the first thread that set a limit. So
each library's own functions set the count here.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

from .locks import after_fork

_held: ContextVar[bool] = ContextVar("sparsegmrf_holds_blas", default=False)


class Control(NamedTuple):
    """How to read and write one library's number of threads."""

    read: Callable[[], int]
    write: Callable[[int], object]
    per_thread: bool


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread for the caller, and for the helpers of each `Team` that it runs."""
    with ExitStack() as restore:
        restore.callback(_held.set, _held.get())
        _held.set(True)
        for control in _controls().values():
            if control.per_thread:
                restore.callback(control.write, control.read())
                control.write(1)
        holder = object()
        restore.callback(_shared.release, holder)
        _shared.acquire(holder)
        yield


def holds_blas() -> bool:
    """Whether this thread is inside `single_threaded_blas`."""
    return _held.get()


def blas_threads() -> int:
    """The most threads that a BLAS call from this thread may use once nobody holds it."""
    return max((_shared.usual_count(library) for library in _libraries()), default=1)


def find_libraries_again() -> None:
    """An extension that was just imported may have brought a BLAS of its own."""
    _libraries.cache_clear()
    _controls.cache_clear()


class _SharedCounts:
    """The counts that belong to the process. The first holder notes them, and the last one restores them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: set[object] = set()
        self._usual: dict[str, int] = {}

    def acquire(self, holder: object) -> None:
        with self._lock:
            self._holders.add(holder)
            for path, control in _controls().items():
                if not control.per_thread and (count := control.read()) != 1:
                    self._usual.setdefault(path, count)
                    control.write(1)

    def release(self, holder: object) -> None:
        with self._lock:
            self._holders.discard(holder)
            if not self._holders:
                self._restore()

    def usual_count(self, library: Any) -> int:
        with self._lock:
            return self._usual.get(library.filepath) or library.num_threads or 1

    def forget_holders(self) -> None:
        self._lock = threading.Lock()
        self._holders = set()
        self._restore()

    def _restore(self) -> None:
        for path, count in self._usual.items():
            _controls()[path].write(count)
        self._usual = {}


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _controls() -> dict[str, Control]:
    return {library.filepath: _control(library) for library in _libraries()}


def _control(library: Any) -> Control:
    functions = library.dynlib
    if library.internal_api == "mkl":
        exchange = functions.MKL_Set_Num_Threads_Local
        return Control(partial(_mkl_local_count, exchange), exchange, per_thread=True)
    if library.internal_api != "openblas":
        return Control(library.get_num_threads, library.set_num_threads, per_thread=False)
    if library.threading_layer == "openmp" and hasattr(functions, "omp_set_num_threads"):
        return Control(functions.omp_get_max_threads, functions.omp_set_num_threads, per_thread=True)
    # Each build of OpenBLAS puts its own prefix and suffix on the names.
    reader = next(name for name in library.check_symbols if hasattr(functions, name))
    writer = reader.replace("_get_", "_set_")
    return Control(getattr(functions, reader), getattr(functions, writer), per_thread=False)


def _mkl_local_count(exchange: Callable[[int], int]) -> int:
    """MKL tells a thread's own count only in exchange for another. It is 0 if the thread follows the process."""
    count = exchange(0)
    exchange(count)
    return count


_shared = _SharedCounts()
after_fork(_shared.forget_holders)
