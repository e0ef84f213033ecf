"""What the two ways of eliminating short constraints share, and when they give way to the correction."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ..._base.arrays import Floats
from ..._base.matrix import Symmetric, adopt
from ..diagnostics.messages import not_positive_definite
from ..diagnostics.witness import curvature_of
from ..interface import Factor, Unconstrained
from .properness import without_noise

# An elimination whose estimated relative error is below this needs no second opinion.
ACCURATE = 1e-8
# The correction's dense columns may hold this many numbers. A chain of 2,000 constraints then takes it about a minute.
_AFFORDABLE = 2**24


class LostDigits(Exception):
    """The elimination can't vouch for its answer, so the correction should be used."""


def is_affordable(n: int, solves: int) -> bool:
    """Whether a correction with so many solves can stand in for an elimination."""
    return n * solves <= _AFFORDABLE


def require_curved(J: Symmetric, direction: Floats) -> None:
    """Raise unless J itself curves upwards along this direction, which meets the constraints."""
    witness = without_noise(direction, J)
    curvature, rounding = curvature_of(J, witness)
    if witness.any() and curvature <= rounding:
        raise not_positive_definite(J, "indefinite" if curvature < -rounding else "semidefinite", witness)


class EliminatedFactor(Factor):
    """No unconstrained factor lies inside it, so there is nothing to sample, and its estimates are the exact values."""

    def _unconstrained(self, matrix: Symmetric) -> Unconstrained:
        identity = adopt(sp.eye_array(matrix.n, format="csr"))
        return Unconstrained(_Identity(matrix.n), identity, self.logdet(), 0.0, self.inverse_diagonal())


class _Identity(Factor):
    def solve(self, b: ArrayLike) -> Floats:
        return np.array(b, np.float64)

    def color(self, z: ArrayLike) -> Floats:
        return self.solve(z)
