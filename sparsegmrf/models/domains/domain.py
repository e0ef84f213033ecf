"""What a Matérn field needs of the space that it lives on."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from ..._base.arrays import Floats, Integers, as_count, as_floats, require
from ..._base.matrix import Symmetric, as_finite_csr, as_symmetric
from ...errors import InvalidInputError, UnsupportedQueryError
from .points import as_points


class Domain(ABC):
    """A space cut into elements, on which `Matern` solves its stochastic partial differential equation (SPDE).

    A field on a domain is x(s) = Σᵢ xᵢ φᵢ(s), with one basis function φᵢ for each node. `Grid` and `Mesh` are
    domains. To write another, such as a circle or a river network, define `dimension`, `coordinates`,
    `mass`, `stiffness` and `projector`. Define `distance_across` too if the coordinates are not lengths. There is no
    constructor to call, and `dimension` and `coordinates` may be class attributes.

    `Matern` checks what each member returns when it first needs it, and an error names the member that is at fault.
    Of the stiffness matrix it checks the shape, the symmetry and the diagonal, and takes on trust that it is
    semidefinite. A field's range is in the unit of length that `mass` and `stiffness` use.

    A fit attaches a field by as many columns as the domain has coordinates, as in ``sg.Effect(model, on=["x", "y"])``.
    Only a grid can be spread over MPI ranks, so `precision_rows` and `local_field` refuse any other domain.

    Examples
    --------
    A circle has one dimension and two coordinates.

    >>> import numpy as np, scipy.sparse as sp, sparsegmrf as sg
    >>> class Circle(sg.models.Domain):
    ...     dimension = 1
    ...     angles = sg.models.Grid(360, spacing=np.pi / 180, periodic=True)
    ...     coordinates = np.column_stack([np.cos(angles.coordinates), np.sin(angles.coordinates)])
    ...     def mass(self):
    ...         return self.angles.mass()
    ...     def stiffness(self):
    ...         return self.angles.stiffness()
    ...     def projector(self, points):
    ...         return self.angles.projector(np.arctan2(points[:, 1], points[:, 0]))
    >>> sg.models.Matern(Circle()).field(range=1.0, sigma=2.0).std()[:3].round(2)
    array([2., 2., 2.])
    """

    @property
    @abstractmethod
    def dimension(self) -> int:
        """The dimension of the space itself: 1 for a curve or a network and 2 for a surface, wherever they lie.

        It sets a field's smoothness, its variance and the penalised-complexity prior of its range.
        """

    @property
    @abstractmethod
    def coordinates(self) -> Floats:
        """The nodes' places, with a row for each node and a column for each coordinate that a point has."""

    # Unlike a property, this lets a subclass assign `self.n`.
    @cached_property
    def n(self) -> int:
        """The number of nodes, which by default is the number of rows of `coordinates`."""
        return len(_as_coordinates(self))

    @abstractmethod
    def mass(self, *, coefficient: ArrayLike | None = None) -> Floats:
        """Integrate each basis function, which gives the diagonal of the lumped mass matrix C.

        Parameters
        ----------
        coefficient : float or array_like of shape (elements,), optional
            A weight c that is constant on each element. The default is 1. A stationary, isotropic `Matern` field
            never passes it, so a domain for such fields may leave the argument out.

        Returns
        -------
        numpy.ndarray of shape (n,)
            ∫ c φᵢ. Without a coefficient, this is the positive length, area or volume that node i stands for.
        """

    @abstractmethod
    def stiffness(self, *, coefficient: ArrayLike | None = None) -> sp.csr_array:
        """Assemble the stiffness matrix G, for which xᵀGx = ∫ ∇xᵀ H ∇x.

        Parameters
        ----------
        coefficient : float or array_like, optional
            The H that is constant on each element: one number, one for each element, one symmetric d × d tensor,
            or one for each element, where d is `dimension`. The default is 1. A stationary, isotropic `Matern`
            field never passes it, so a domain for such fields may leave the argument out.

        Returns
        -------
        scipy.sparse.csr_array of shape (n, n)
            Gᵢⱼ = ∫ ∇φᵢᵀ H ∇φⱼ. It is symmetric and linear in H, and without a coefficient it is positive semidefinite.
        """

    @abstractmethod
    def projector(self, points: Floats) -> sp.csr_array:
        """Build the matrix A for which Ax is the field at some points.

        Parameters
        ----------
        points : numpy.ndarray of shape (m, number of coordinates)
            One point in each row. `Matern` passes finite floats.

        Returns
        -------
        scipy.sparse.csr_array of shape (m, n)
            Aₖᵢ = φᵢ(points[k]).

        Raises
        ------
        InvalidInputError
            If a point is not in the domain.
        """

    def covers(self, points: ArrayLike) -> NDArray[np.bool_]:
        """Say which points can have data or predictions, which are those that `projector` takes.

        A mesh's coast is simplified, so it may miss a point just inside the shape that it was made from. A grid or a
        mesh answers at the cost of `projector`. Any other domain calls that O(log m) times for each point outside.

        Parameters
        ----------
        points : array_like or DataFrame of shape (m, number of coordinates), or GeoSeries
            One point in each row.

        Returns
        -------
        numpy.ndarray of bool, shape (m,)
            False for a point beyond the boundary, in a hole or in a masked cell.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.models.Grid(3, mask=[True, False, True]).covers([0.2, 1.0, 2.4, 2.6])
        array([ True, False,  True, False])
        """
        return self._covers(points)

    def distance_across(self, nodes: Integers) -> float:
        """Say roughly how far apart some nodes lie, from which a fit takes a Matérn field's starting range.

        The default is the diagonal of their bounding box. Replace it if the coordinates are not in the unit of length
        that `mass` and `stiffness` use, as longitude and latitude are not.

        Parameters
        ----------
        nodes : numpy.ndarray of int, shape (k,)
            At least one node number.

        Returns
        -------
        float
            The greatest distance between two of them, to within a factor of two or so.
        """
        return float(np.linalg.norm(np.ptp(checked_coordinates(self)[nodes], axis=0)))

    @cached_property
    def _coordinate_count(self) -> int:
        return checked_coordinates(self).shape[1]

    def _checked_projector(self, at: ArrayLike) -> sp.csr_array:
        """Call `projector` with the array that it is promised, and check what it returns."""
        points = as_points(at, self._coordinate_count)
        name = f"{type(self).__name__}.projector()"
        rows = as_finite_csr(self.projector(points), name, self.n)
        if rows.shape[0] != len(points):
            raise InvalidInputError(
                f"{name} must have a row for each of the {len(points)} points, not {rows.shape[0]}."
            )
        return rows

    def _covers(self, points: ArrayLike) -> NDArray[np.bool_]:
        """A projector refuses all its points for one that is outside, so they are halved until that one is alone."""
        places = as_points(points, self._coordinate_count)
        try:
            self.projector(places)
        except InvalidInputError:
            if len(places) <= 1:
                return np.zeros(len(places), bool)
            return np.concatenate([self._covers(half) for half in np.array_split(places, 2)])
        return np.ones(len(places), bool)

    def _column_order(self, names: Sequence[Any]) -> list[int]:
        """For each coordinate, which of the columns with these names holds it."""
        return list(range(len(names)))

    def _variance_ratio(self, kappa2: Any, alpha: int) -> Any:
        """The variance of the SPDE's solution here over that in flat space. κ² may be complex, or an array."""
        return 1.0

    def _slab(self, start: int, stop: int, reach: int) -> tuple["Domain", Integers, int]:
        """A part of the domain that holds the nodes from `start` to `stop`, and all within `reach` edges of them.

        Returns that part, each of its nodes' numbers in the whole, and the number of node `start` in the part.
        """
        raise UnsupportedQueryError(
            f"Only a grid's rows can be built alone. On a {type(self).__name__}, slice precision()."
        )


def coordinate_count(domain: Domain) -> int:
    """How many coordinates a point of the domain has."""
    return domain._coordinate_count


def checked_dimension(domain: Domain) -> int:
    return as_count(domain.dimension, f"{type(domain).__name__}.dimension", 1)


def checked_size(domain: Domain) -> int:
    return as_count(domain.n, f"{type(domain).__name__}.n", 1)


def checked_coordinates(domain: Domain) -> Floats:
    coordinates = _as_coordinates(domain)
    if len(coordinates) != domain.n:
        raise InvalidInputError(
            f"{type(domain).__name__}.coordinates must have a row for each of the {domain.n} nodes, "
            f"not {len(coordinates)}."
        )
    return coordinates


def checked_mass(domain: Domain) -> Floats:
    name = f"{type(domain).__name__}.mass()"
    given = domain.mass()
    # The shape comes first, lest a sparse mass matrix be made dense.
    if (shape := np.shape(given)) != (domain.n,):
        advice = " Lump a mass matrix by summing its rows." if shape == (domain.n, domain.n) else ""
        raise InvalidInputError(f"{name} must have shape ({domain.n},), one number for each node, not {shape}.{advice}")
    mass = as_floats(given, name)
    require(np.isfinite(mass) & (mass > 0), mass, name, "positive and finite")
    return mass.copy()


def checked_stiffness(domain: Domain) -> Symmetric:
    name = f"{type(domain).__name__}.stiffness()"
    stiffness = as_symmetric(domain.stiffness(), name)
    if stiffness.n != domain.n:
        raise InvalidInputError(f"{name} must have a row for each of the {domain.n} nodes, not {stiffness.n}.")
    diagonal = stiffness.diagonal()
    if (negative := np.flatnonzero(diagonal < 0)).size:
        raise InvalidInputError(
            f"{name} must be positive semidefinite, but its diagonal is {diagonal[negative[0]]} at node "
            f"{negative[0]}. It stands for minus the Laplacian, so check its sign."
        )
    return stiffness


def checked_distance_across(domain: Domain, nodes: Integers) -> float:
    name = f"{type(domain).__name__}.distance_across()"
    distance = as_floats(domain.distance_across(nodes), name)
    if distance.ndim or not 0 <= distance < np.inf:
        raise InvalidInputError(f"{name} must be one finite number that is not negative, not {distance}.")
    return float(distance)


def _as_coordinates(domain: Domain) -> Floats:
    name = f"{type(domain).__name__}.coordinates"
    coordinates = as_floats(domain.coordinates, name)
    if coordinates.ndim != 2 or not coordinates.size:
        raise InvalidInputError(
            f"{name} must have a row for each node and a column for each coordinate, but its shape is "
            f"{coordinates.shape}."
        )
    require(np.isfinite(coordinates), coordinates, name, "finite")
    return coordinates
