"""A mesh of triangles in the plane or on the sphere, with linear finite elements."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from ..._base.arrays import Floats, Integers, as_floats, read_only, require
from ..._base.labels import describe
from ...errors import InvalidInputError
from .coefficients import as_coefficient
from .domain import Domain
from .geometries import Shape, as_region, check_flat, check_spherical, crs_of, shared_crs
from .locating import BoxTree, box_tree, locate
from .meshing import mesh_around
from .points import ROUNDING, as_points, check_outside, refuse_outside, weight_rows
from .shapes.filling import mesh_within
from .sphere import Sphere

if TYPE_CHECKING:
    from pyproj import CRS  # type: ignore[import-not-found, unused-ignore]


class Mesh(Domain):
    """A triangulation. Its nodes are its vertices, and a field is linear on each triangle.

    The domain may have bays, holes and separate pieces. `Mesh.around` makes a mesh for scattered points,
    `Mesh.within` for a region with a coast, and `Mesh.sphere` for the globe. As a `Domain`, a mesh has the triangles
    as its elements.

    Parameters
    ----------
    vertices : array_like or DataFrame, shape (n, 2)
        The vertices' coordinates in the plane. Each vertex must belong to a triangle.
    triangles : array_like or DataFrame, shape (t, 3)
        Vertex numbers from 0, clockwise or not.
    inside : bool array of shape (t,), optional
        True for each triangle that lies in the region of interest, such as the water of a coast. The default is all.

    Raises
    ------
    InvalidInputError
        If a vertex is out of range, unused or not finite, a triangle is degenerate or repeated, or two triangles lie
        on the same side of an edge. Overlaps between triangles that share no edge are not detected.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> mesh = sg.models.Mesh([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]])
    >>> mesh.projector([[0.5, 0.25]]) @ [0, 4, 8, 4]
    array([3.])
    """

    _crs: Any = None
    _sphere: Sphere | None = None
    _ends_at_coast = False
    # The shape before it was simplified, as well-known binary, if the mesh covers land too.
    _shape: bytes | None = None

    def __init__(self, vertices: ArrayLike, triangles: ArrayLike, *, inside: ArrayLike | None = None) -> None:
        self._vertices = as_points(vertices, 2, "vertices")
        self._crs = crs_of(vertices)
        check_flat(self._crs)
        self._triangles = _as_triangles(triangles, self.n)
        if inside is not None:
            self._inside = _as_inside(inside, len(self._triangles))
        signed_areas = _signed_areas(self._vertices, self._triangles)
        self._areas = np.abs(signed_areas)
        self._oriented = np.where(signed_areas[:, None] > 0, self._triangles, self._triangles[:, ::-1]).astype(np.int32)
        _refuse_overlaps(self._oriented, self.n)
        if (unused := np.flatnonzero(np.bincount(self._triangles.ravel(), minlength=self.n) == 0)).size:
            raise InvalidInputError(
                f"Every vertex must belong to a triangle, but none has {describe(unused.tolist(), 'vertex number')}."
            )

    @classmethod
    def around(
        cls,
        points: ArrayLike,
        *,
        margin: float | None = None,
        max_edge: float | tuple[float, float] | None = None,
        merge: float | None = None,
    ) -> "Mesh":
        """Make a convex mesh with vertices at some points, and a margin around them.

        No angle is below 21°, and the same input gives the same mesh. It costs about one Delaunay triangulation of the
        result. Below, the extent is the diagonal of the points' bounding box.

        Parameters
        ----------
        points : array_like or DataFrame of shape (m, 2), or GeoSeries
            The places to cover, which may lie on a line. A single place has no extent, so it needs a `margin`.
        margin : float, optional
            The least distance from any point to the boundary, positive. A Matérn field's variance is inflated within
            about one range of the boundary. The default is a quarter of the extent.
        max_edge : float or (float, float), optional
            No edge is longer. Of a pair, the first holds for the triangles that meet the points' convex hull, and the
            second for the margin. For a Matérn field, make the first a fifth of the range or less. The default is
            a thirtieth of the extent, and for the margin three times that or a third of the margin, whichever is more.
        merge : float, optional
            Points that are nearer than this to a kept point get no vertex of their own. `projector` still interpolates
            at their true places. The default is a fifth of the inner `max_edge`, and at most a fiftieth of the extent.
            Less makes tiny triangles between close points. Those within a millionth of the mesh's width always merge.

        Returns
        -------
        Mesh
            A mesh whose first vertices are the points that merging keeps, in their order.

        Raises
        ------
        InvalidInputError
            If the mesh would have more than 10,000,000 vertices, or if `margin` or `max_edge` is less than a hundred
            thousandth of its width.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> mesh = sg.models.Mesh.around([[0, 0], [0.001, 0], [4, 1], [2, 3]], margin=2, max_edge=(0.5, 1.5))
        >>> mesh.vertices[:3]
        array([[0., 0.],
               [4., 1.],
               [2., 3.]])
        """
        mesh = cls(*mesh_around(as_points(points, 2), margin, max_edge, merge))
        mesh._crs = crs_of(points)
        check_flat(mesh._crs)
        return mesh

    @classmethod
    def within(
        cls,
        shape: Shape,
        points: ArrayLike | None = None,
        max_edge: float | tuple[float, float] | None = None,
        margin: float = 0,
    ) -> "Mesh":
        """Make a mesh of a region, which may have a rough coast, holes and many parts. It needs the extra "geo".

        The coast is simplified to the mesh's resolution, which is the inner `max_edge`, or a twentieth of the largest
        part's extent if that is less. It moves by at most half of the resolution, and only beside edges shorter than
        that. Parts and holes less than a fifth of it across are left out, except for parts that hold one of `points`.
        Channels and spits stay, with triangles as small as they are narrow. They close where they are narrower than
        about a thousandth of the resolution, or four millionths of the mesh's width, and a point there keeps a small
        patch. Parts that touch at a point stay joined.

        No angle is below 21°, except in the tip of a sharp corner of the shape itself, within `max_edge` of it. That
        is a place where two edges of the shape, of one coast or of two that touch, meet at less than 25°. The same
        input gives the same mesh. It costs one or two Delaunay triangulations of the result, and about O(c log c) for
        c points on the coast. An extent is the diagonal of a bounding box.

        Parameters
        ----------
        shape : shapely Polygon or MultiPolygon, GeoSeries or GeoDataFrame
            The region, such as the water of a bay. Several polygons stand for their union.
        points : array_like or DataFrame of shape (m, 2), or GeoSeries, optional
            Places in the shape or on its coast, which stay inside however it is simplified. They need not become
            vertices. One counts as on the coast up to a thousandth of the resolution outside it.
        max_edge : float or (float, float), optional
            No edge is longer. Of a pair, the first holds inside the shape and the second outside. The default is a
            thirtieth of the shape's extent, and outside three times that or a third of the margin, whichever is more.
        margin : float, default 0
            With 0, the mesh ends at the coast. Otherwise it is convex, covers the holes, and reaches at least this far
            beyond the shape.

        Returns
        -------
        Mesh
            A mesh whose `inside` marks the triangles of the shape.

        Raises
        ------
        InvalidInputError
            If a polygon crosses itself, or a point lies outside the shape, and the message names the place. Also if
            the mesh would have more than 10,000,000 vertices, or a length is too small to resolve.

        Examples
        --------
        >>> import shapely, sparsegmrf as sg
        >>> lake = shapely.box(0, 0, 10, 6) - shapely.box(4, 2, 6, 4)
        >>> mesh = sg.models.Mesh.within(lake, max_edge=(1, 3), margin=2)
        >>> mesh.mass(coefficient=mesh.inside).sum().round(9).item()
        56.0
        """
        crs = shared_crs(crs_of(shape), crs_of(points), "the shape", "points")
        places = as_points([] if points is None else points, 2)
        region = as_region(shape, "shape")
        vertices, triangles, inside = mesh_within(region, places, max_edge, margin)
        check_flat(crs)
        mesh = cls(vertices, triangles)
        mesh._inside = inside
        mesh._crs = crs
        mesh._ends_at_coast = True
        mesh._shape = None if inside.all() else region.wkb
        return mesh

    @classmethod
    def sphere(cls, max_edge: float, radius: float = 6371.0) -> "Mesh":
        """Make a mesh of the whole globe, by cutting each face of an icosahedron into equal triangles.

        Its vertices, and the points that it takes, are (longitude, latitude) in degrees. Longitudes may run from −180
        or from 0. Lengths, areas and a Matérn field's range are in the unit of `radius`, along the surface. A tensor
        in `stiffness` is in the directions east and north. It has about 17.5 (radius / max_edge)² vertices, and
        locates a point in constant time.

        Parameters
        ----------
        max_edge : float
            No edge is longer, along its great circle.
        radius : float, default 6371.0
            The sphere's radius. The default is the Earth's in kilometres.

        Returns
        -------
        Mesh
            A mesh without a boundary, with a vertex at each pole.

        Raises
        ------
        InvalidInputError
            If the mesh would have more than 10,000,000 vertices.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> globe = sg.models.Mesh.sphere(max_edge=1000)
        >>> globe
        Mesh(812 vertices, 1620 triangles, on a sphere of radius 6371)
        >>> (globe.projector([[-170, 20]]) - globe.projector([[190, 20]])).count_nonzero().item()
        0
        """
        return _SphericalMesh(Sphere(max_edge, radius))

    def __repr__(self) -> str:
        return f"Mesh({self.n} vertices, {len(self._triangles)} triangles)"

    @property
    def vertices(self) -> Floats:
        """The vertices' coordinates, shape (n, 2)."""
        return read_only(self._vertices)

    @property
    def triangles(self) -> Integers:
        """Each triangle's vertex numbers as they were given, shape (t, 3)."""
        return read_only(self._triangles)

    @property
    def inside(self) -> NDArray[np.bool_]:
        """Whether each triangle lies in the region of interest, and not in a hole or the margin, shape (t,)."""
        return read_only(self._inside)

    @property
    def crs(self) -> "CRS | None":
        """The coordinate reference system of the geometries that the mesh was made from, or None."""
        return self._crs

    @property
    def n(self) -> int:
        """The number of nodes, which are the vertices."""
        return len(self._vertices)

    @property
    def dimension(self) -> int:
        """The dimension of a surface, which is 2."""
        return 2

    @property
    def coordinates(self) -> Floats:
        """The nodes' places, which are the `vertices`, shape (n, 2)."""
        return self.vertices

    @overload
    def mass(self, consistent: Literal[False] = False, *, coefficient: ArrayLike | None = None) -> Floats: ...

    @overload
    def mass(self, consistent: bool, *, coefficient: ArrayLike | None = None) -> Floats | sp.csr_array: ...

    def mass(self, consistent: bool = False, *, coefficient: ArrayLike | None = None) -> Floats | sp.csr_array:
        """Integrate the basis functions, or their products, over the mesh.

        The basis function φᵢ is 1 at vertex i and 0 at the others. A triangle gives each of its vertices a third of
        its area, or adds area · (1 + [i = j]) / 12 to the consistent mass matrix. It costs O(t) for t triangles.

        Parameters
        ----------
        consistent : bool, default False
            Whether to return the consistent mass matrix in place of the lumped masses.
        coefficient : float or array_like of shape (t,), optional
            A weight c for each row of `triangles`. The default is 1.

        Returns
        -------
        numpy.ndarray of shape (n,), or scipy.sparse.csr_array of shape (n, n)
            The lumped masses ∫ c φᵢ, or the consistent mass matrix ∫ c φᵢφⱼ.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.models.Mesh([[0, 0], [3, 0], [3, 2], [0, 2]], [[0, 1, 2], [0, 2, 3]]).mass()
        array([2., 1., 2., 1.])
        """
        areas = self._areas
        if coefficient is not None:
            areas = areas * as_coefficient(coefficient, len(areas), "triangle")
        if consistent:
            return self._assemble(areas[:, None, None] * (1 + np.eye(3)) / 12)
        return np.bincount(self._triangles.ravel(), np.repeat(areas / 3, 3), self.n)

    def stiffness(self, *, coefficient: ArrayLike | None = None) -> sp.csr_array:
        """Assemble the stiffness matrix G, for which xᵀGx = ∫ ∇xᵀ H ∇x.

        A triangle adds nᵢᵀ H nⱼ / (4 · area) to Gᵢⱼ, where nᵢ is its edge opposite vertex i, turned by a right angle.
        Nothing flows through the boundary. It costs O(t) for t triangles.

        Parameters
        ----------
        coefficient : float or array_like of shape (t,), (2, 2) or (t, 2, 2), optional
            H, as a number or a symmetric tensor in the two coordinates, for all triangles or for each row of
            `triangles`. The default is 1.

        Returns
        -------
        scipy.sparse.csr_array of shape (n, n)
            G, which is linear in H, and positive semidefinite if H is. It stores every edge of the mesh, also where
            the value is zero.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.models.Mesh([[0, 0], [1, 0], [0, 1]], [[0, 1, 2]]).stiffness().toarray()
        array([[ 1. , -0.5, -0.5],
               [-0.5,  0.5,  0. ],
               [-0.5,  0. ,  0.5]])
        """
        x, y = self._edge_vectors()
        H = None if coefficient is None else as_coefficient(coefficient, len(x), "triangle", 2)[..., None, None]
        if H is None:
            products = _outer(x, x) + _outer(y, y)
        elif H.ndim == 3:
            products = H * (_outer(x, x) + _outer(y, y))
        else:
            # The edge (x, y), turned by a right angle, is (−y, x).
            products = (
                H[:, 0, 0] * _outer(y, y) + H[:, 1, 1] * _outer(x, x) - H[:, 0, 1] * (_outer(x, y) + _outer(y, x))
            )
        return self._assemble(products / (4 * self._areas[:, None, None]))

    def projector(self, points: ArrayLike, outside: Literal["raise", "zero"] = "raise") -> sp.csr_array:
        """Build the matrix A of barycentric coordinates, for which Ax is the field at the points.

        A point within rounding of an edge or a vertex counts as on it, also at the boundary, and so has two entries
        or one. It costs O(m log t), after O(t log t) at the first call, unless the triangles are long and thin.

        Parameters
        ----------
        points : array_like or DataFrame of shape (m, 2), or GeoSeries
            One point in each row. On the sphere that is a longitude and a latitude, in degrees.
        outside : {"raise", "zero"}
            Whether a point in no triangle is an error, or gets a row of zeros.

        Returns
        -------
        scipy.sparse.csr_array of shape (m, n)
            The interpolation weights, with a row for each point.

        Raises
        ------
        InvalidInputError
            If a point is outside and `outside` is "raise", or a latitude is beyond 90°. The message names the first
            such point. Also if the points are marked with another coordinate reference system than the mesh.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> mesh = sg.models.Mesh([[0, 0], [1, 0], [0, 1]], [[0, 1, 2]])
        >>> mesh.projector([[0.25, 0.5], [1, 1]], outside="zero").toarray()
        array([[0.25, 0.25, 0.5 ],
               [0.  , 0.  , 0.  ]])
        """
        check_outside(outside)
        places = as_points(points, 2)
        self._check_crs(points, "points")
        nodes, weights = self._locate(places)
        if outside == "raise":
            box = self._vertices.min(axis=0), self._vertices.max(axis=0)
            refuse_outside(places, weights.sum(axis=1) > 0, "the mesh", *box)
        return weight_rows(nodes, weights, self.n)

    def _covers(self, points: ArrayLike) -> NDArray[np.bool_]:
        return np.diff(self.projector(points, outside="zero").indptr) > 0

    @cached_property
    def _tree(self) -> BoxTree:
        return box_tree(self._vertices, self._oriented)

    @cached_property
    def _inside(self) -> NDArray[np.bool_]:
        return np.ones(len(self._triangles), bool)

    def _locate(self, places: Floats) -> tuple[Integers, Floats]:
        return locate(self._tree, places, self.n)

    def _edge_vectors(self) -> tuple[Floats, Floats]:
        return _opposite_edges(self._vertices, self._oriented)

    def _check_crs(self, given: Any, name: str) -> None:
        """Check that geometries which say what their coordinates mean suit this mesh."""
        shared_crs(self._crs, crs_of(given), "the mesh", name)
        check_flat(crs_of(given))

    def _checked_projector(self, at: ArrayLike) -> sp.csr_array:
        # This projector checks its own points, and a subclass's may read a table's columns by name.
        return self.projector(at)

    def _assemble(self, elements: Floats) -> sp.csr_array:
        """The sum of one 3 × 3 matrix for each triangle."""
        rows = np.repeat(self._oriented, 3, axis=1)
        columns = np.tile(self._oriented, 3)
        return sp.csr_array((elements.ravel(), (rows.ravel(), columns.ravel())), shape=(self.n, self.n))


class _SphericalMesh(Mesh):
    """The same finite elements, with a sphere's areas, edges and distances."""

    _sphere: Sphere

    def __init__(self, sphere: Sphere) -> None:
        self._sphere = sphere
        self._vertices = sphere.degrees()
        self._triangles = sphere.triangles
        self._oriented = sphere.triangles.astype(np.int32)
        self._areas = sphere.areas()

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, on a sphere of radius {self._sphere.radius:g})"

    def distance_across(self, nodes: Integers) -> float:
        diagonal = np.linalg.norm(np.ptp(self._sphere.directions[nodes], axis=0))
        return self._sphere.radius * min(float(diagonal), np.pi)

    def _locate(self, places: Floats) -> tuple[Integers, Floats]:
        return self._sphere.locate(places)

    def _edge_vectors(self) -> tuple[Floats, Floats]:
        return self._sphere.edge_vectors()

    def _check_crs(self, given: Any, name: str) -> None:
        check_spherical(crs_of(given), name)

    def _variance_ratio(self, kappa2: Any, alpha: int) -> Any:
        return self._sphere.variance_ratio(kappa2, alpha)


def _as_triangles(triangles: ArrayLike, n: int) -> Integers:
    numbers = as_floats(triangles, "triangles")
    if numbers.ndim != 2 or numbers.shape[1] != 3 or not len(numbers):
        raise InvalidInputError(f"triangles must have shape (t, 3), with at least one row, not {numbers.shape}.")
    require(numbers == np.rint(numbers), numbers, "triangles", "whole numbers")
    if (wrong := (numbers < 0) | (numbers >= n)).any():
        triangle, corner = np.argwhere(wrong)[0]
        message = f"Triangle {triangle} has vertex {numbers[triangle, corner]:.0f}, but the vertices are 0 to {n - 1}."
        if numbers.min() == 1 and numbers.max() == n:
            message += " The numbers seem to count from 1: subtract 1."
        raise InvalidInputError(message)
    return np.array(numbers, np.int64, order="C")


def _as_inside(inside: ArrayLike, count: int) -> NDArray[np.bool_]:
    flags = as_floats(inside, "inside")
    if flags.shape != (count,):
        raise InvalidInputError(f"inside must have shape ({count},), one flag for each triangle, not {flags.shape}.")
    require((flags == 0) | (flags == 1), flags, "inside", "True or False")
    return flags == 1


def _opposite_edges(vertices: Floats, triangles: Integers) -> tuple[Floats, Floats]:
    """The x and the y, each (t, 3), of the edge opposite each corner. They run round the triangle."""
    x = vertices[:, 0][triangles]
    y = vertices[:, 1][triangles]
    return x[:, [2, 0, 1]] - x[:, [1, 2, 0]], y[:, [2, 0, 1]] - y[:, [1, 2, 0]]


def _outer(first: Floats, second: Floats) -> Floats:
    """The outer product of each pair of rows."""
    return first[:, :, None] * second[:, None, :]


def _signed_areas(vertices: Floats, triangles: Integers) -> Floats:
    """The triangles' areas, negative for clockwise ones. A degenerate triangle is an error."""
    x, y = _opposite_edges(vertices, triangles)
    doubled = x[:, 0] * y[:, 1] - y[:, 0] * x[:, 1]
    # A triangle must be higher than three times the slack of `locate`, or a point could be on all its edges at once.
    least_height = 4 * ROUNDING * np.abs(vertices).max(axis=1)[triangles].max(axis=1)
    if (flat := np.abs(doubled) <= least_height * np.hypot(x, y).max(axis=1)).any():
        first = int(np.argmax(flat))
        others = int(flat.sum()) - 1
        message = (
            f"Triangle {first} is degenerate: its vertices {triangles[first].tolist()}, at "
            f"{vertices[triangles[first]].tolist()}, lie on one line to within rounding."
        )
        if others:
            message += f" The same goes for {others:,} more."
        raise InvalidInputError(message)
    return doubled / 2


def _refuse_overlaps(oriented: Integers, n: int) -> None:
    """Counter-clockwise triangles that run along an edge in the same direction lie on the same side of it."""
    edges = (oriented * np.int64(n) + oriented[:, [1, 2, 0]]).ravel()
    ranked = np.sort(edges)
    if (repeated := ranked[1:][ranked[1:] == ranked[:-1]]).size:
        first, second = np.flatnonzero(edges == repeated[0])[:2] // 3
        if (corners := sorted(oriented[first].tolist())) == sorted(oriented[second].tolist()):
            raise InvalidInputError(f"Triangle {second} repeats triangle {first}: both have the vertices {corners}.")
        start, end = divmod(int(repeated[0]), n)
        raise InvalidInputError(
            f"Triangles {first} and {second} overlap: they lie on the same side of the edge from vertex {start} "
            f"to vertex {end}."
        )
