"""Build a field from its node, edge, difference and linear potentials, and from factors on vector nodes."""

from .builder import Potentials

__all__ = ["Potentials"]
