"""The normalisation of an improper prior, exactly and with no jitter.

Let N be a basis of J's null space, and S one node for each column such that N[S] is invertible. Adding
weights w to J's diagonal at S makes it definite without changing its pattern, and

    det(J + diag(w)) = pdet(J) · ∏w · det(N[S])² / det(NᵀN).

Where Nᵀh = 0, the solution of (J + diag(w)) x = h also solves Jx = h.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.linalg import qr
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from .._base.arrays import Floats, Integers, as_floats, offsets
from .._base.labels import Labels
from .._base.matrix import Symmetric, as_finite_csr, stack_entries
from .._runtime.memory import require_memory
from ..errors import InvalidInputError

# The largest entry of JN, on the scale of a unit diagonal. It is loose enough for a basis that an eigensolver computed.
_TOLERANCE = 1e-8
# The largest vᵀJv, on that scale. It is of second order in a basis's error, so it can be tighter.
_CURVATURE = 1e-10
# Columns that are independent by less than this are taken for dependent.
_INDEPENDENCE = 1e-12
# A computed direction lies in the null space if it is within this share of its size.
_WITHIN = 1e-6


class NullSpace:
    """A basis of J's null space, checked against J.

    Attributes
    ----------
    anchors : ndarray, shape (n,)
        The weights w, and zero off S.
    correction : float
        ln pdet(J) − ln det(J + diag(w)).
    """

    def __init__(self, basis: sp.csc_array, matrix: Symmetric, labels: Labels) -> None:
        self.basis = basis
        self.dimension = basis.shape[1]
        diagonal = np.abs(matrix.diagonal())
        self._root = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        self._sizes = abs(sp.diags_array(self._root) @ basis).max(axis=0).toarray().ravel()
        if not self._sizes.all():
            raise InvalidInputError(f"Column {np.argmin(self._sizes)} of null_space is zero.")
        self._check(matrix, labels)
        pinned, log_ratio, orthogonal = _pin(basis, self._root)
        self._check_flat(matrix, orthogonal)
        self.anchors = np.zeros(matrix.n)
        self.anchors[pinned] = self._root[pinned] ** 2
        self.correction = log_ratio - 2 * float(np.log(self._root[pinned]).sum())

    def require_bounded(self, h: Floats) -> None:
        """Raise if the density grows without bound along the null space."""
        gradient = self.basis.T @ h
        if (unbounded := np.abs(gradient) > _TOLERANCE * (abs(self.basis).T @ np.abs(h) + self._sizes)).any():
            column = np.argmax(unbounded)
            raise InvalidInputError(
                f"The prior can't be normalised: its density grows along column {column} of null_space, whose "
                f"product with h is {gradient[column]:.3g}. Give h = J @ mean, or pass mean=."
            )

    def contains(self, directions: Floats) -> NDArray[np.bool_]:
        """For each column, whether it is the one direction of the null space that has its values at the anchors."""
        pinned = np.flatnonzero(self.anchors)
        nearest = self.basis @ splu(self.basis[pinned].tocsc()).solve(directions[pinned])
        root = self._root[:, None]
        return np.abs(root * (directions - nearest)).max(axis=0) <= _WITHIN * np.abs(root * directions).max(axis=0)

    def _check(self, matrix: Symmetric, labels: Labels) -> None:
        residual = (matrix.csr() @ self.basis).tocoo()
        excess = np.abs(residual.data) / (self._root[residual.row] * self._sizes[residual.col])
        if (excess > _TOLERANCE).any():
            k = np.argmax(excess)
            raise InvalidInputError(
                f"Column {residual.col[k]} of null_space is not in J's null space: J times it is "
                f"{residual.data[k]:.3g} at node {labels.name(int(residual.row[k]))}."
            )

    def _check_flat(self, matrix: Symmetric, orthogonal: sp.csc_array) -> None:
        """A small residual can hide a ridge on J's diagonal, or a wrong direction between two similar columns."""
        unit = orthogonal @ sp.diags_array(1 / abs(orthogonal).max(axis=0).toarray().ravel())
        curvature = (unit * (matrix.csr() @ unit)).sum(axis=0) / (unit.power(2).T @ self._root**2)
        if (np.abs(curvature) > _CURVATURE).any():
            column = np.argmax(np.abs(curvature))
            raise InvalidInputError(
                f"Column {column} of null_space is not in J's null space: along the direction that it adds, "
                f"J scaled to a unit diagonal has curvature {curvature[column]:.3g}."
            )


def as_basis(basis: Any, n: int) -> sp.csc_array | None:
    """Check and copy an argument `null_space`. One without columns becomes None."""
    if basis is None:
        return None
    if not sp.issparse(basis):
        basis = as_floats(basis, "null_space")
    if basis.ndim == 1:
        basis = basis.reshape(-1, 1)
    if basis.ndim != 2 or basis.shape[0] != n:
        raise InvalidInputError(f"null_space must have shape ({n}, k), not {basis.shape}.")
    columns = as_finite_csr(basis, "null_space").tocsc()
    columns.eliminate_zeros()
    return columns if columns.shape[1] else None


def _pin(basis: sp.csc_array, root: Floats) -> tuple[Integers, float, sp.csc_array]:
    """Choose the nodes S that get the weights. Groups of columns that share no node are treated separately.

    Return S, ln det(NᵀN) − ln det(N[S])², and N made orthogonal on the scale of a unit diagonal.
    """
    n, k = basis.shape
    entries = basis.tocoo()
    links = sp.coo_array((np.ones(basis.nnz), (entries.col, entries.row + k)), shape=(n + k, n + k))
    group = connected_components(links, directed=False)[1][:k]
    members = np.bincount(group)

    # A map's components give one column each, and there may be thousands.
    alone = abs(basis[:, np.flatnonzero(members[group] == 1)])
    pinned = [np.empty(0, np.int64)]
    log_ratio = 0.0
    single = members[group[entries.col]] == 1
    orthogonal = [sp.coo_array((entries.data[single], (entries.row[single], entries.col[single])), shape=(n, k))]
    if alone.shape[1]:
        column = np.repeat(np.arange(alone.shape[1]), np.diff(alone.indptr))
        largest = np.lexsort((-alone.data * root[alone.indices], column))[alone.indptr[:-1]]
        pinned.append(alone.indices[largest])
        log_ratio += np.log(np.bincount(column, (alone.data / alone.data[largest][column]) ** 2)).sum()

    ranking = np.argsort(group, kind="stable")
    starts = offsets(members)
    for number in np.flatnonzero(members > 1):
        columns = ranking[starts[number] : starts[number + 1]]
        part = basis[:, columns]
        rows, local = np.unique(part.indices, return_inverse=True)
        require_memory(96 * len(rows) * len(columns), f"A null space with {len(columns)} overlapping columns")
        dense = sp.csc_array((part.data, local, part.indptr), shape=(len(rows), len(columns))).toarray()
        dense /= np.abs(dense * root[rows, None]).max(axis=0)
        orthonormal, triangle = qr(dense * root[rows, None], mode="economic")
        independent = np.abs(triangle.diagonal()) > _INDEPENDENCE * np.abs(triangle).max(axis=0)[: len(triangle)]
        if len(rows) < len(columns) or not independent.all():
            column = columns[np.argmin(np.append(independent, False))]
            raise InvalidInputError(f"Column {column} of null_space depends on the earlier ones. Give a basis.")
        chosen = qr(orthonormal.T, mode="r", pivoting=True)[1][: len(columns)]
        pinned.append(rows[chosen])
        places = np.repeat(rows, len(columns)), np.tile(columns, len(rows))
        orthogonal.append(sp.coo_array(((orthonormal / root[rows, None]).ravel(), places), shape=(n, k)))
        volume = np.log(np.abs(qr(dense, mode="r")[0].diagonal())).sum()
        log_ratio += 2 * (volume - np.linalg.slogdet(dense[chosen])[1])
    return np.concatenate(pinned), float(log_ratio), stack_entries(orthogonal).tocsc()
