"""Warnings that point at the caller's own line, however deep in the package they arise."""

import sys
import warnings

from ..errors import AmbiguousInputWarning


def warn(warning: Warning) -> None:
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("sparsegmrf.", "contextlib", "functools")):
        frame = frame.f_back
        level += 1
    warnings.warn(warning, stacklevel=level)


def warn_ambiguous(message: str) -> None:
    """The message says how the input was read, and how the caller can settle the matter."""
    warn(AmbiguousInputWarning(message))
