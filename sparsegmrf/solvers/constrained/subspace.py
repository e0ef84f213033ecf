"""The points x with Ax = e."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ..._base.arrays import Floats, Integers
from .orthonormal import orthonormal_rows

# How far a point may lie off the subspace, as a share of the size of its own numbers or of the field's spread.
_OFF_SUBSPACE = 1e-8
# Between orthonormal vectors, a product below this is rounding.
_NOISE = 1e-14


class Subspace:
    """Raises `Contradiction` if there is no such point.

    Attributes
    ----------
    A, e, size
        The constraints as given, and a bound on the numbers that went into e.
    Q, offset
        The same as Qx = offset, with orthonormal rows and none redundant.
    """

    def __init__(self, A: sp.csr_array, e: Floats, size: Floats | None = None) -> None:
        self.A = A.copy()
        self.e = e
        self.size = np.abs(e) if size is None else size
        self.A.eliminate_zeros()
        self.Q, self.offset, _ = orthonormal_rows(self.A, e, self.size)
        self.count: int = self.Q.shape[0]

    def joined(self, A: sp.csr_array, e: Floats) -> "Subspace":
        rows = sp.vstack([self.A, A], format="csr")
        return Subspace(rows, np.concatenate([self.e, e]), np.concatenate([self.size, np.abs(e)]))

    def restricted(self, free: Integers, known: Floats, sizes: Floats) -> "Subspace":
        """The subspace of the free nodes, given the others' values. `known` and `sizes` are zero on the free."""
        return Subspace(self.A[:, free], self.e - self.A @ known, self.size + abs(self.A) @ sizes)

    def contains(self, points: Floats, spread: Floats) -> NDArray[np.bool_]:
        """For points of shape (k, n). `spread` gives each node a scale for when its values are near zero."""
        scale = (np.abs(points) + spread) @ abs(self.Q).T + np.abs(self.offset)
        return (np.abs(points @ self.Q.T - self.offset) <= _OFF_SUBSPACE * scale).all(axis=1)

    def log_stretch(self, free: Integers, part: "Subspace") -> float:
        """ln of the factor by which volume across `part` shrinks when only the other nodes are looked at.

        `part` is what `restricted` gave. The factor is the product of the nonzero singular values of Q[:, free].
        """
        return orthonormal_rows(overlaps(part.Q, self.Q[:, free])).log_volume


def overlaps(first: sp.csr_array, second: sp.csr_array) -> sp.csr_array:
    """first @ secondᵀ for rows no longer than 1, without the rounding noise that would join its clusters."""
    product = sp.csr_array(first @ second.T)
    product.data[np.abs(product.data) < _NOISE] = 0.0
    product.eliminate_zeros()
    return product
