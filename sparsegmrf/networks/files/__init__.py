"""Networks in other tools' files. docs/files.md lists the formats, and `read` has their rules."""

from .reading import read

__all__ = ["read"]
