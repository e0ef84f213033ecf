"""Let a loop of factorisations pass its large arrays on, since fresh pages can cost more than the arithmetic."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from .._base.arrays import Floats

_spares: ContextVar[dict[int, Floats] | None] = ContextVar("spares", default=None)


@contextmanager
def reusing_buffers() -> Iterator[None]:
    """Within the block, a dead owner's buffer serves the next request of its size. One of each size is kept."""
    spares: dict[int, Floats] = {}
    token = _spares.set(spares)
    try:
        yield
    finally:
        _spares.reset(token)
        spares.clear()
        spares[-1] = np.empty(0)  # closed


def buffer_for(owner: object, size: int) -> Floats:
    """Uninitialised numbers, to which nothing may refer once `owner` is gone."""
    if (spares := _spares.get()) is None:
        return np.empty(size)
    buffer = spares.pop(size) if size in spares else np.empty(size)
    weakref.finalize(owner, _hand_back, spares, buffer)
    return buffer


def _hand_back(spares: dict[int, Floats], buffer: Floats) -> None:
    if -1 not in spares:
        spares[len(buffer)] = buffer
