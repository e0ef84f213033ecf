"""Warnings that point at the caller's own line, however deep in the package they arise."""

import sys
import warnings

from ..errors import AmbiguousInputWarning


def warn(warning: Warning) -> None:
    """Issue the warning at the first line on the stack that lies outside this package."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("sparsegmrf.", "contextlib", "functools")):
        frame = frame.f_back
        level += 1
    warnings.warn(warning, stacklevel=level)


def warn_ambiguous(message: str) -> None:
    """Warn of an ambiguous input. The message says how it was read, and how the caller can settle the matter."""
    warn(AmbiguousInputWarning(message))
