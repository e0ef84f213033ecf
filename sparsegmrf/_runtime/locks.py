"""A lock that pickles, and that is free again in the child of a `fork`."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class SharedLock:
    """Many readers or one writer. A waiting writer keeps new readers out, so neither side may nest."""

    def __init__(self) -> None:
        self._reset()
        _all_locks.add(self)

    def _reset(self) -> None:
        self._entry = threading.Lock()
        # Enter the lock itself: a Condition's `with` is Python code, where Ctrl-C could leave the lock held.
        self._guard = threading.RLock()
        self._idle = threading.Condition(self._guard)
        self._readers: set[object] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    @contextmanager
    def reading(self) -> Iterator[None]:
        reader = object()
        try:
            with self._entry:
                self._readers.add(reader)
            yield
        finally:
            with self._guard:
                self._readers.discard(reader)
                self._idle.notify()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._entry:
            with self._guard:
                self._idle.wait_for(lambda: not self._readers)
            yield


class Once(Generic[Value]):
    """A value that is computed by the first thread to ask, while the others wait."""

    def __init__(self, value: Value | None = None) -> None:
        self.value = value
        self._lock = SharedLock()

    def get(self, compute: Callable[[], Value]) -> Value:
        if self.value is None:
            with self._lock.writing():
                if self.value is None:
                    self.value = compute()
        return self.value


def after_fork(action: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def _free_all() -> None:
    for lock in _all_locks:
        lock._reset()


_all_locks: weakref.WeakSet[SharedLock] = weakref.WeakSet()
after_fork(_free_all)
