"""A Matérn field whose correlation goes around land, and not across it."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from ..._base.arrays import Floats
from ..._base.matrix import MatrixLike, Symmetric, as_symmetric, owners
from ..._base.warn import warn_ambiguous
from ...errors import InvalidInputError
from ..arguments import Places
from ..domains.mesh import Mesh
from ..domains.points import Outside
from ..hyperparameter import Hyperparameter
from ..log_determinant import LogDeterminant
from .matern_like import MaternLike

# The noise in the barrier has the square of the fraction as its variance, which J divides by.
_LEAST_FRACTION = 1e-6


class Barrier(MaternLike, hooks=True):
    """A Matérn field that land interrupts (Bakka, Vanhatalo, Illian, Simpson and Rue, 2019).

    The triangles outside ``mesh.inside`` are the barrier. There the range is times `fraction`, so two places are
    correlated by way of the water between them. With C the lumped mass, and C̃ and G̃ the mass and the stiffness under a
    coefficient that is 1 inside and fraction² in the barrier, κ = √8 / range and K = κ²C + G̃,

        J = K C̃⁻¹ K / (4π κ² sigma²).

    In open water this is `Matern` with the same `range` and `sigma`. The variance rises within a range of the shore,
    and more so in a narrow inlet. A field or a fit costs what that of `Matern` does on the same mesh.

    Parameters
    ----------
    mesh : Mesh
        One that covers the barrier too, as from `Mesh.within` with a margin. Data must lie in ``mesh.inside``.
    fraction : float
        The barrier's range as a share of `range`, from 1e-6 to 1.

    Notes
    -----
    Take a straight barrier an eighth of the range wide, on a mesh with edges of a 32nd of the range. Its two shores
    keep 0.011 of the correlation that they would have in open water at ``fraction=0.1``, and 0.108 at ``fraction=0.2``.

    A mesh without land draws a warning. The range that a `ResolutionWarning` compares with the cells is the water's.

    Examples
    --------
    >>> import numpy as np, sparsegmrf as sg
    >>> sea = sg.models.Mesh.around([[-1, -1], [1, 1], [1, -1], [-1, 1]], margin=1, max_edge=(0.1, 0.3))
    >>> is_water = np.abs(sea.vertices[sea.triangles].mean(axis=1)[:, 0]) > 0.2
    >>> model = sg.models.Barrier(sg.models.Mesh(sea.vertices, sea.triangles, inside=is_water))
    >>> A = model.projector([[0.4, 0], [0.4, 0.8], [-0.4, 0]])
    >>> post = model.field(range=1.0, sigma=1.0).observe([1.0], A=A[:1], noise_variance=1e-6)
    >>> (A @ post.mean()).round(1)
    array([1. , 0.2, 0. ])
    """

    _domain: Mesh
    _fraction: float
    _alpha = 2

    def __init__(self, mesh: Mesh, fraction: float = 0.1) -> None:
        if not isinstance(mesh, Mesh):
            raise InvalidInputError(
                f"Barrier needs a Mesh, not a {type(mesh).__name__}. Mesh.within(shape, margin=...) makes one. On a "
                "Grid, mask the barrier and use Matern."
            )
        if isinstance(fraction, bool) or not isinstance(fraction, Real) or not _LEAST_FRACTION <= float(fraction) <= 1:
            raise InvalidInputError(f"fraction must be a number from {_LEAST_FRACTION:g} to 1, not {fraction!r}.")
        if not mesh.inside.any():
            raise InvalidInputError("mesh.inside is False everywhere, so all is barrier. True marks the open water.")
        if mesh.inside.all():
            warn_ambiguous(
                "The mesh has no triangle outside mesh.inside, so there is no barrier, and this is the plain Matern "
                "field. Mesh the land too, with Mesh.within(shape, margin=...), or mark it with Mesh(..., inside=...)."
            )
        self._domain = mesh
        self._fraction = float(fraction)
        super().__init__(mesh.n, {"range": Hyperparameter(0), "sigma": Hyperparameter(0)}, scale="sigma")

    @property
    def fraction(self) -> float:
        """The barrier's range as a share of `range`."""
        return self._fraction

    def covers(self, points: ArrayLike) -> NDArray[np.bool_]:
        """Say which points can have data or predictions: those in ``mesh.inside``, or on its shore.

        Parameters
        ----------
        points : array_like or DataFrame, shape (m, 2)
            One point in each row.

        Returns
        -------
        numpy.ndarray of bool, shape (m,)
            False for a point in the barrier, and for one beyond the mesh.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> mesh = sg.models.Mesh([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]], inside=[True, False])
        >>> sg.models.Barrier(mesh).covers([[0.9, 0.1], [0.5, 0.5], [0.1, 0.9], [2, 2]])
        array([ True,  True, False, False])
        """
        return self._is_inside(self._domain.projector(points, outside="zero"))

    def projector(self, at: Places) -> sp.csr_array:
        """Build the matrix that interpolates the field at points in ``mesh.inside``.

        The values in the barrier only serve to part its shores. To see them anyway, use the mesh's own projector.

        Parameters
        ----------
        at : array_like or DataFrame, shape (m, 2)
            The coordinates of one point in each row. A single column of shape (m,) holds the numbers of nodes instead.

        Returns
        -------
        csr_array, shape (m, n)
            The A for which Ax is the field at the points.

        Raises
        ------
        InvalidInputError
            If a point lies in the barrier or beyond the mesh. `covers` finds such points.
        """
        rows = super().projector(at)
        if (inside := self._is_inside(rows)).all():
            return rows
        first = int(np.argmin(inside))
        place = ", ".join(f"{x:.10g}" for x in (rows[[first]] @ self._domain.coordinates)[0])
        fault = f"Point {first}, at ({place}), is inside the barrier"
        if others := int(np.count_nonzero(~inside)) - 1:
            fault += f", along with {others:,} more of the {len(inside):,} points"
        fault += ". The model's covers(points) is False there."
        advice = "Leave such points out, or give them to Mesh.within as points=, which keeps them inside."
        raise Outside(fault, ~inside).error(advice)

    def precision_terms(self) -> Sequence[MatrixLike]:
        share = self._mass / self._noise
        G = self._stiffness.csr()
        mixed = sp.diags_array(share) @ G
        return [sp.diags_array(share * self._mass), (mixed + mixed.T) / 2, G @ (sp.diags_array(1 / self._noise) @ G)]

    def log_determinant(self, /, **hyperparameters: Any) -> LogDeterminant:
        return self._determinant_from_operator(self._checked(hyperparameters), self._noise)

    def precision_root(self, /, **hyperparameters: Any) -> sp.csr_array | None:
        kappa2, tau2 = self._constants(self._checked(hyperparameters))
        return sp.csr_array(sp.diags_array(np.sqrt(tau2 / self._noise)) @ self._operator.precision(t=kappa2))

    def _on(self, slab: Mesh) -> "Barrier":
        return Barrier(slab, self._fraction)

    @property
    def _coefficient(self) -> Floats:
        return np.where(self._domain.inside, 1.0, self._fraction**2)

    @cached_property
    def _stiffness(self) -> Symmetric:
        return as_symmetric(self._domain.stiffness(coefficient=self._coefficient))

    @cached_property
    def _noise(self) -> Floats:
        return self._domain.mass(coefficient=self._coefficient)

    @cached_property
    def _open_triangles(self) -> sp.csr_array:
        """A row for each vertex, with a 1 for each of its triangles that is inside."""
        corners = self._domain.triangles[self._domain.inside].ravel()
        triangles = np.arange(len(corners)) // 3
        return sp.csr_array((np.ones(len(corners), np.int8), (corners, triangles)), shape=(self.n, len(corners) // 3))

    def _is_inside(self, rows: sp.csr_array) -> NDArray[np.bool_]:
        """A point is in a triangle, or on its border, if that has every vertex which the point's row uses."""
        used = sp.csr_array((np.ones(rows.nnz, np.int8), rows.indices, rows.indptr), shape=rows.shape)
        shared = used @ self._open_triangles
        points = owners(shared)
        inside = np.zeros(rows.shape[0], bool)
        inside[points[shared.data == np.diff(rows.indptr)[points]]] = True
        return inside
