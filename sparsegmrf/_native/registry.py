"""The list of the package's kernels, to which `@kernel` adds each one as its module is imported."""

from collections.abc import Callable
from typing import Any

_kernels: dict[str, Callable[..., Any]] = {}


def register(name: str, compiled: Callable[..., Any]) -> None:
    _kernels[name] = compiled


def registered_kernels() -> dict[str, Callable[..., Any]]:
    """Numba's dispatcher for each kernel of the modules imported so far, by the module's name and then its own."""
    return dict(_kernels)
