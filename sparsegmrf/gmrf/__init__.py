"""The distribution class `GMRF`, and the parts that it is made of."""

from .field import GMRF, load

__all__ = ["GMRF", "load"]
