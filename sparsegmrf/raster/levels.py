"""Three Matérn fields of smoothness 2: one on the cells, one on every fifth, and one on every fifth of those.

A real scene varies at every scale, and one field describes only the scales near its range. A likelihood is ruled by
neighbouring cells, so with two fields it spends both on short scales, and leaves none for the middle of a large gap.

On its own grid, whose cells have the area 1 and whose stiffness is G, a field has the precision Q = K³ / s, with
K = κ² + G, κ² = 16 / range² and s = 8πκ⁴ sigma².

A grid's values reach the next finer one as the coefficients of quadratic B-splines. Linear interpolation would put
kinks into the surface, and on a smooth scene the likelihood would sooner drop the field than have them.

A level's nodes are the sums z = its field + A · (z of the next coarser level). So the first nodes are the surface
itself. The data then add only D / σ² to the diagonal of J, which keeps its digits however small the noise is, and the
surface's variances are on the diagonal of J⁻¹.
"""

import math
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from scipy.interpolate import BSpline

from .._base.arrays import Floats
from ..models import Grid
from ..solvers.workspace import Workspace
from .scene import Booleans
from .systems import System

LEVELS = ("fine", "middle", "coarse")
# On terrain and satellite scenes, a step of 4 filled gaps as well but was slower, and 10 and then 4 did up to 2% worse.
_STEP = 5
# The distance between each level's nodes, in cells.
STEPS: Floats = _STEP ** np.arange(len(LEVELS), dtype=np.float64)
SMOOTHNESS = 2
POWER = SMOOTHNESS + 1
# The splines need one node beyond each edge. Two more keep the boundary, where the variance doubles, off the scene.
_NODES_BEYOND = 3


class Field:
    """One field's grid, with the matrices that take it from the nodes and to the cells."""

    def __init__(self, grid: Grid, from_nodes: sp.sparray, interpolations: list[sp.csr_array]) -> None:
        self.n = grid.n
        self.stiffness = grid.stiffness()
        self.from_nodes = sp.csr_array(from_nodes)
        self._interpolations = interpolations
        self._operator: System | None = None
        self._workspace = Workspace()

    def to_cells(self, values: Floats) -> Floats:
        for interpolation in reversed(self._interpolations):
            values = interpolation @ values
        return values

    def terms(self) -> list[sp.csr_array]:
        """The powers of G that Q is a sum of, on the nodes."""
        plain = self.from_nodes
        once = self.stiffness @ plain
        products = [plain.T @ plain, plain.T @ once, once.T @ once, once.T @ (self.stiffness @ once)]
        # The sums for an entry and for its mirror image may round differently.
        return [sp.csr_array(product + product.T) / 2 for product in products]

    def forms(self, kappa2: float, values: Floats) -> tuple[Floats, Floats]:
        """The matrices valuesᵀ K² values and valuesᵀ K³ values."""
        once = kappa2 * values + self.stiffness @ values
        twice = kappa2 * once + self.stiffness @ once
        return gram(once, once), gram(once, twice)

    def invert(self, kappa2: float, values: Floats) -> tuple[float, float, Floats]:
        """The values of ln det K, tr K⁻¹ and K⁻¹ · values."""
        self._operator = self._operator or System([self.stiffness])
        factor = self._operator.factor([1.0], kappa2, self._workspace)
        return factor.logdet(), float(factor.inverse_diagonal().sum()), factor.solve(values)


class Levels:
    """What the cells alone decide: the fields, and the system of J."""

    def __init__(self, cells: Booleans, spacing: Floats) -> None:
        grids = [Grid(cells.shape, None if cells.all() else cells, spacing)]
        interpolations = []
        for _ in LEVELS[1:]:
            down, across = map(_splines, grids[-1].shape)
            interpolations.append(sp.csr_array(sp.kron(down, across, format="csr")))
            grids.append(Grid((down.shape[1], across.shape[1]), spacing=spacing))
        interpolations[0] = interpolations[0][cells.ravel()]
        starts = np.cumsum([0, *(grid.n for grid in grids)])
        self.n = grids[0].n
        self.size = int(starts[-1])
        sums = [sp.eye_array(stop - start, self.size, k=start, format="csr") for start, stop in pairwise(starts)]
        own = [finer - A @ coarser for A, (finer, coarser) in zip(interpolations, pairwise(sums), strict=True)]
        own.append(sums[-1])
        self.fields = [Field(grid, own[k], interpolations[:k]) for k, grid in enumerate(grids)]
        self.system = System([term for field in self.fields for term in field.terms()])


def binomial(kappa2: float, power: int) -> Floats:
    """The coefficients of (κ² + G)^power, from that of I."""
    return np.array([math.comb(power, k) * kappa2 ** (power - k) for k in range(power + 1)])


def gram(left: Floats, right: Floats) -> Floats:
    """It does without BLAS, whose sums depend on its number of threads."""
    return np.einsum("ij,ik->jk", left, right)


def _splines(length: int) -> sp.csr_array:
    """The interpolation along one axis, from nodes at every fifth place.

    The nodes are centred on the axis, so a raster gives the same result whichever way its rows run.
    """
    last = -(-(length - 1) // _STEP)
    overhang = (_STEP * last - (length - 1)) / 2
    knots = np.arange(-_NODES_BEYOND - 1.5, last + _NODES_BEYOND + 2)
    return BSpline.design_matrix((overhang + np.arange(length)) / _STEP, knots, 2)
