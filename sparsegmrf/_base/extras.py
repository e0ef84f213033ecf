"""Optional dependencies."""

from importlib import import_module
from typing import Any

from ..errors import MissingExtraError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs the extra '{extra}' ({error}). In a clone of sparsegmrf, run: pip install \".[{extra}]\""
        ) from error
