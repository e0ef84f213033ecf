"""Numba's typing context, with a memory for the calls that it has resolved."""

from functools import cache
from typing import Any


class _Remembering:
    """Numba tries dozens of templates for each `+` and each index, and again in each round of its inference."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._signatures: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        key = function, tuple(arguments), tuple(dict(keywords).items())
        if self._signatures.get(key) is None:
            self._signatures[key] = self._context.resolve_function_type(function, arguments, keywords)
        return self._signatures[key]


@cache
def remembering(context: Any) -> Any:
    return _Remembering(context)
