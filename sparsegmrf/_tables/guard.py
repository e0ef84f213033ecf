"""Keep threads from leaving `warnings.filters` changed.

pandas saves, changes and restores the filters whenever it looks up a type. That goes wrong if two threads overlap, so
only one thread at a time works on a table. That work holds the interpreter's lock for most of its time anyway, and no
solve is part of it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .._runtime.locks import after_fork

# A caller's projector or family runs inside, and may itself read a table.
_lock = threading.RLock()


@contextmanager
def using_pandas() -> Iterator[None]:
    with _lock:
        yield


def _reset_lock() -> None:
    global _lock
    _lock = threading.RLock()


after_fork(_reset_lock)
