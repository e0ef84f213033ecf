"""A symmetric V-cycle on the levels of pyamg's classical coarsening, with threaded Chebyshev smoothing."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats
from ..._base.extras import import_extra
from ..._base.matrix import Symmetric
from ..._runtime.accuracy import collect_accuracy_warnings
from ..._runtime.memory import require_memory
from ...errors import ConvergenceError, NotPositiveDefiniteError
from ..definiteness import definiteness_error_along
from ..supernodal.factor import CholeskyFactor, cholesky
from .products import Operator

# With edge weights over four decades on a 70³ grid, these took 14 iterations. Ruge and Stüben's usual threshold without
# the second pass took 80, smoothed aggregation 33, and both took longer to set up.
_COARSENING = {
    "strength": ("classical", {"theta": 0.5, "norm": "min"}),
    "CF": ("RS", {"second_pass": True}),
    "interpolation": "direct",
}
_COARSEST = 300
_MOST_FACTORED = 5000
_MOST_LEVELS = 40
# Scaled by its rows' absolute sums a level has no eigenvalue above 1. These are the reciprocals of the roots of
# Chebyshev's quadratic on [1/5, 1].
_WEIGHTS = 1 / (0.6 + 0.4 * np.sqrt(0.5)), 1 / (0.6 - 0.4 * np.sqrt(0.5))
# With the set-up's temporaries, as measured on 3-D grids.
BYTES_PER_ENTRY = 100

# It writes its answer for r to z, and returns each column's rᵀz.
Preconditioner = Callable[[Floats, Floats], Floats]


class _Level(NamedTuple):
    A: Operator
    down: Operator | None
    up: Operator | None


class Coarsening:
    """pyamg's levels, made one at a time, so that the caller can weigh what the next will cost.

    With `units`, they are those of J with its rows and columns divided by these.
    """

    def __init__(self, matrix: Symmetric, units: Floats | None) -> None:
        self._pyamg = import_extra("pyamg", "amg", "Multigrid")
        require_memory(BYTES_PER_ENTRY * len(matrix.data), "Multigrid", 'preconditioner="jacobi" needs far less.')
        self.matrix = matrix
        self.units = units
        values = matrix.data if units is None else matrix.data / units[matrix.rows()] / units[matrix.indices]
        # pyamg wants writable arrays, though it leaves a canonical matrix as it is.
        self.last = sp.csr_array((values, matrix.indices, matrix.indptr), shape=(matrix.n, matrix.n))
        self.levels: list[_Level] = []
        self.over = matrix.n <= _COARSEST

    def next_cost(self) -> float:
        """In products with J. Coarsening visits each pair of a node's neighbours, and may join them."""
        return float(np.square(np.diff(self.last.indptr), dtype=np.float64).sum() / len(self.matrix.data))

    def extend(self) -> None:
        options = {"presmoother": None, "postsmoother": None, "max_coarse": _COARSEST, "max_levels": 2}
        with np.errstate(all="ignore"):
            fine, *coarse = self._pyamg.ruge_stuben_solver(self.last, **_COARSENING, **options).levels
        if not coarse or not np.isfinite(coarse[0].A.data).all():
            self.over = True
            return
        self.levels.append(_Level(_smoother(self.last), Operator(fine.R), Operator(fine.P)))
        self.last = coarse[0].A
        self.over = self.last.shape[0] <= _COARSEST or len(self.levels) + 1 >= _MOST_LEVELS


class Multigrid:
    def __init__(self, coarsening: Coarsening) -> None:
        while not coarsening.over:
            coarsening.extend()
        last = coarsening.last
        self._units = coarsening.units
        self._levels = [*coarsening.levels, _Level(_smoother(last), None, None)]
        # Without negative couplings nothing coarsens, and the last level is only smoothed.
        self._coarsest = None
        if last.shape[0] <= _MOST_FACTORED:
            self._coarsest = self._factor(coarsening.matrix, sp.csr_array(0.5 * (last + last.T)))

    def _factor(self, matrix: Symmetric, last: sp.csr_array) -> CholeskyFactor:
        try:
            with collect_accuracy_warnings():
                return cholesky(last)
        except NotPositiveDefiniteError as error:
            direction = error.witness
            for level in reversed(self._levels):
                direction = direction if level.up is None else level.up @ direction
            if self._units is not None:
                direction = direction / self._units
            raise definiteness_error_along(matrix, direction) or ConvergenceError(
                'Multigrid\'s coarsest level is singular to working precision. Use preconditioner="jacobi".'
            ) from None

    def for_width(self, k: int) -> Preconditioner:
        """With workspace of its own for k columns."""
        work = [np.empty((3 if depth else 1, level.A.shape[0], k)) for depth, level in enumerate(self._levels)]
        if self._units is None:
            return partial(self._cycle, work, 0)
        return partial(self._balanced_cycle, work, self._units[:, None])

    def _balanced_cycle(self, work: list[Floats], units: Floats, b: Floats, x: Floats) -> Floats:
        products = self._cycle(work, 0, b / units, x)
        x /= units
        return products

    def _cycle(self, work: list[Floats], depth: int, b: Floats, x: Floats) -> Floats:
        (A, down, up), spare = self._levels[depth], work[depth][0]
        if down is None and self._coarsest is not None:
            x[:] = self._coarsest.solve(b)
            return np.einsum("ij,ij->j", b, x)
        A.relax_from_zero(b, _WEIGHTS[0], spare)
        A.relax(spare, b, _WEIGHTS[1], x)
        if down is not None and up is not None:
            _, coarse_b, coarse_x = work[depth + 1]
            A.residual(x, b, spare)
            down.multiply(spare, coarse_b)
            self._cycle(work, depth + 1, coarse_b, coarse_x)
            up.add_product(coarse_x, x)
        A.relax(x, b, _WEIGHTS[1], spare)
        return A.relax(spare, b, _WEIGHTS[0], x)


def _smoother(A: sp.csr_array) -> Operator:
    sums = sp.csr_array((np.abs(A.data), A.indices, A.indptr), shape=A.shape) @ np.ones(A.shape[0])
    return Operator(A, 1 / np.where(sums > 0, sums, np.inf))
