"""The points x with Ax = e."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ..._base.arrays import Floats, Integers
from .chain import chain_of
from .clusters import clusters_of, left_singular
from .orthonormal import orthonormal_rows
from .redundancy import warn_if_needed

# How far a point may lie off the subspace, as a share of the size of its own numbers or of the field's spread.
_OFF_SUBSPACE = 1e-8
# Between orthonormal vectors, a product below this is rounding.
_NOISE = 1e-14
# A combination of constraints with less than this length on the dropped nodes binds the kept ones.
_BINDING = 1e-10


class Subspace:
    """Raises `Contradiction` if there is no such point.

    Attributes
    ----------
    A, e, size
        The constraints as given, and a bound on the numbers that went into e.
    rows, values
        The same as rows @ x = values, with rows of length 1 and none redundant. Without a chain they are orthonormal.
    chain : Chain or None
        What stands in for orthonormal rows, where those would be dense.
    point : ndarray, shape (n,)
        The point nearest to 0.
    """

    def __init__(self, A: sp.csr_array, e: Floats, size: Floats | None = None) -> None:
        self.A = A.copy()
        self.e = e
        self.size = np.abs(e) if size is None else size
        self.A.eliminate_zeros()
        self.chain = chain = chain_of(self.A, e, self.size)
        if chain:
            self.rows, self.values, self._log_volume = chain.rows, chain.values, chain.log_volume
        else:
            self.rows, self.values, self._log_volume, dropped = orthonormal_rows(self.A, e, self.size)
            warn_if_needed(self.A, dropped)
        self.point: Floats = chain.point if chain else self.rows.T @ self.values
        self.count: int = self.rows.shape[0]

    @cached_property
    def Q(self) -> sp.csr_array:
        """Orthonormal rows with A's span. For a chain of k rows they hold about k n numbers."""
        if not self.chain:
            return self.rows
        found = orthonormal_rows(self.rows)
        warn_if_needed(self.chain.short, found.dropped[found.dropped < self.chain.short.shape[0]])
        return found.Q

    @property
    def offset(self) -> Floats:
        """Qx on the subspace."""
        return self.Q @ self.point if self.chain else self.values

    def joined(self, A: sp.csr_array, e: Floats) -> "Subspace":
        rows = sp.vstack([self.A, A], format="csr")
        return Subspace(rows, np.concatenate([self.e, e]), np.concatenate([self.size, np.abs(e)]))

    def restricted(self, free: Integers, known: Floats, sizes: Floats) -> "Subspace":
        """The subspace of the free nodes, given the others' values. `known` and `sizes` are zero on the free."""
        return Subspace(self.A[:, free], self.e - self.A @ known, self.size + abs(self.A) @ sizes)

    def contains(self, points: Floats, spread: Floats) -> NDArray[np.bool_]:
        """For points of shape (k, n). `spread` gives each node a scale for when its values are near zero."""
        scale = (np.abs(points) + spread) @ abs(self.rows).T + np.abs(self.values)
        excess = np.abs(points @ self.rows.T - self.values) - _OFF_SUBSPACE * scale
        if (excess > 0).any():
            excess -= self._unmoved(points) @ abs(self.rows).T
        return (excess <= 0).all(axis=1)

    def _unmoved(self, points: Floats) -> Floats:
        """How far each node that stays at `point` might have moved: it counts as fixed if that is only rounding."""
        cluster = clusters_of(self.rows)[1]
        members = sp.csr_array((np.ones(len(cluster)), cluster, np.arange(len(cluster) + 1)))
        moves = np.abs(points - self.point)
        return _NOISE * (moves @ members)[:, cluster] * (moves == 0)

    def implied(self, kept: Integers, entangled: NDArray[np.bool_]) -> tuple[sp.csr_array, Floats]:
        """The constraints that bind the kept nodes whatever the others are, as rows over those nodes and their values.

        `entangled` marks the nodes of each cluster of rows that has a dropped node, and it splits no cluster.
        """
        n = self.rows.shape[1]
        if not self.chain:
            rotation, lengths = left_singular(self.rows[:, np.setdiff1d(np.arange(n), kept, assume_unique=True)])
            binding = rotation[np.flatnonzero(lengths <= _BINDING)]
            return sp.csr_array(binding @ self.rows[:, kept]), binding @ self.values
        whole = np.flatnonzero(~entangled[self.rows.indices[self.rows.indptr[:-1]]])
        binding = sp.csr_array((0, n))
        if len(nodes := kept[entangled[kept]]):
            # A combination of nodes is bound if no move within the subspace changes it.
            rotation, lengths = left_singular(self.chain.projector_rows(nodes))
            binding = rotation[np.flatnonzero(lengths <= _BINDING)] @ sp.eye_array(n, format="csr")[nodes]
        rows = sp.vstack([self.rows[whole], binding], format="csr")
        return rows[:, kept], np.concatenate([self.values[whole], binding @ self.point])

    def log_stretch(self, free: Integers, part: "Subspace") -> float:
        """ln of the factor by which volume across `part` shrinks when only the other nodes are looked at.

        `part` is what `restricted` gave. The factor is the product of the nonzero singular values of Q[:, free], and
        also of those of the other nodes' rows in the projector onto the subspace.
        """
        if not self.chain:
            return orthonormal_rows(overlaps(part.Q, self.Q[:, free])).log_volume
        if part.count == self.count:
            return Subspace(self.rows[:, free], np.zeros(self.count))._log_volume - 0.5 * self.chain.log_gram
        others = np.delete(np.arange(self.rows.shape[1]), free)
        lengths = np.sort(left_singular(self.chain.projector_rows(others))[1])
        return float(np.log(lengths[self.count - part.count :]).sum())


def overlaps(first: sp.csr_array, second: sp.csr_array) -> sp.csr_array:
    """first @ secondᵀ for rows no longer than 1, without the rounding noise that would join its clusters."""
    product = sp.csr_array(first @ second.T)
    product.data[np.abs(product.data) < _NOISE] = 0.0
    product.eliminate_zeros()
    return product
