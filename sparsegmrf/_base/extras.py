"""Optional dependencies."""

from importlib import import_module
from typing import Any

from ..errors import MissingExtraError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional module, or raise an error that says which extra `purpose` needs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs the extra '{extra}' ({error}). In a clone of sparsegmrf, run: pip install \".[{extra}]\""
        ) from error
