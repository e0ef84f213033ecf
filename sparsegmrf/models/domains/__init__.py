"""The places that a spatial field lives on: regular grids, triangular meshes and the base class for others."""

from .domain import Domain
from .grid import Grid
from .mesh import Mesh

__all__ = ["Domain", "Grid", "Mesh"]
