"""A triangulation of the sphere: an icosahedron's faces, cut into equal triangles and projected from the centre.

That projection takes straight lines to great circles. So a point's triangle follows from its barycentric coordinates
in a face, without a search.

With k = κ · radius, a Matérn field's covariance at the angle θ is proportional to
Σ (2l + 1) Pₗ(cos θ) / (k² + l (l + 1))^α, over the Legendre polynomials Pₗ. It is scaled so that `sigma` is the
standard deviation at any range. The plane's scaling would give 4% more variance at a range of one radius.
"""

import math
from typing import Any

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._runtime.memory import require_memory
from ...errors import InvalidInputError
from .meshing import MOST_VERTICES, as_length
from .points import ROUNDING, Outside, place_of
from .refining import BYTES_PER_VERTEX

# A face's side over its distance from the centre. Projection stretches no edge by more.
_STRETCH = 12 / (math.sqrt(3) * (3 + math.sqrt(5)))
# With its tail as an integral, the series of the variance then has about nine right digits.
_TERMS = 64


class Sphere:
    """The geometry of `Mesh.sphere`.

    Attributes
    ----------
    directions : ndarray, shape (n, 3)
        The vertices as unit vectors.
    triangles : ndarray, shape (t, 3)
        Counter-clockwise, seen from outside.
    """

    def __init__(self, max_edge: Any, radius: Any) -> None:
        self.radius = _as_positive(radius, "radius")
        self._cuts = cuts = _cuts_for(_as_positive(max_edge, "max_edge"), self.radius)
        corners, faces = _icosahedron()
        self._faces = corners[faces]
        # Point (i, j) of a face has the weights (cuts − i − j, i, j) on its corners.
        i, j = np.nonzero(np.add.outer(np.arange(cuts + 1), np.arange(cuts + 1)) <= cuts)
        weights = np.column_stack([cuts - i - j, i, j])
        # Faces that share a point give it the same weights on the same corners.
        codes = np.sort(np.where(weights > 0, faces[:, None] * (cuts + 1) + weights, 0), axis=2)
        keys = codes @ (len(corners) * (cuts + 1)) ** np.arange(3, dtype=np.int64)
        _, first, numbers = np.unique(keys.ravel(), return_index=True, return_inverse=True)
        self._numbers = np.zeros((len(faces), cuts + 1, cuts + 1), np.int32)
        self._numbers[:, i, j] = numbers.reshape(keys.shape)
        on_faces = (weights @ self._faces).reshape(-1, 3)[first]
        self._lengths = np.linalg.norm(on_faces, axis=1)
        self.directions = on_faces / self._lengths[:, None]
        up = i + j < cuts
        down = i + j < cuts - 1
        upright = self._numbers[:, i[up, None] + np.array([0, 1, 0]), j[up, None] + np.array([0, 0, 1])]
        inverted = self._numbers[:, i[down, None] + np.array([1, 0, 1]), j[down, None] + np.array([1, 1, 0])]
        self.triangles = np.concatenate([upright, inverted], axis=1).reshape(-1, 3).astype(np.int64)

    def degrees(self) -> Floats:
        """The vertices' longitudes and latitudes."""
        x, y, z = self.directions.T
        return np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]))

    def areas(self) -> Floats:
        """The curved triangles' areas, by the formula of Van Oosterom and Strackee."""
        a, b, c = self.directions[self.triangles.T]
        volume = _dot(a, np.cross(b - a, c - a))
        return 2 * self.radius**2 * np.arctan2(volume, 1 + _dot(a, b) + _dot(b, c) + _dot(c, a))

    def edge_vectors(self) -> tuple[Floats, Floats]:
        """East and north, each (t, 3), of the edge opposite each corner, in a flat triangle of the same area."""
        corners = self.directions[self.triangles]
        edges = corners[:, [2, 0, 1]] - corners[:, [1, 2, 0]]
        normal = np.cross(edges[:, 0], edges[:, 1])
        doubled_area = np.linalg.norm(normal, axis=1, keepdims=True)
        # The poles are vertices, so no triangle is level.
        east = np.cross([0.0, 0.0, 1.0], normal)
        east /= np.linalg.norm(east, axis=1, keepdims=True)
        north = np.cross(normal / doubled_area, east)
        scale = np.sqrt(2 * self.areas()[:, None] / doubled_area)
        return scale * _dot(edges, east[:, None]), scale * _dot(edges, north[:, None])

    def locate(self, degrees: Floats) -> tuple[Integers, Floats]:
        """The vertices of each point's triangle and its barycentric weights, both (m, 3)."""
        require_latitudes(degrees)
        directions = as_directions(degrees)
        face = np.argmax(directions @ self._faces.sum(axis=1).T, axis=1)
        shares = np.maximum(np.einsum("mi,mij->mj", directions, np.linalg.inv(self._faces)[face]), 0)
        u, v = self._cuts * shares[:, 1:].T / shares.sum(axis=1)
        i = np.minimum(u.astype(np.int64), self._cuts - 1)
        j = np.minimum(v.astype(np.int64), self._cuts - 1 - i)
        u = u - i
        v = v - j
        is_inverted = (u + v > 1) & (i + j < self._cuts - 1)
        nodes = self._numbers[
            face[:, None],
            np.column_stack([i + is_inverted, i + 1, i]),
            np.column_stack([j + is_inverted, j, j + 1]),
        ]
        weights = np.where(is_inverted, [u + v - 1, 1 - v, 1 - u], [1 - u - v, u, v]).T
        weights[weights <= 4 * ROUNDING * self._cuts] = 0.0
        # These weights are for points in the face, and the vertices lie further out along the same rays.
        weights *= self._lengths[nodes]
        return nodes, weights / weights.sum(axis=1, keepdims=True)

    def variance_ratio(self, kappa2: Any, alpha: int) -> Any:
        """With k = κ · radius, it is (α − 1) k^(2α − 2) Σ (2l + 1) / (k² + l (l + 1))^α, over all degrees l."""
        k2 = kappa2 * self.radius**2
        head = sum((2 * degree + 1) / (1 + degree * (degree + 1) / k2) ** alpha for degree in range(_TERMS)) / k2
        # The rest is the midpoint rule for an integral, with the first correction of Euler and Maclaurin.
        base = 1 + (_TERMS**2 - 0.25) / k2
        slope = (2 - 4 * alpha * _TERMS**2 / (k2 * base)) / (k2 * base**alpha)
        return (alpha - 1) * (head + slope / 24) + 1 / base ** (alpha - 1)

    def unrolled(self, centre: float = 0.0) -> tuple[Floats, Integers]:
        """Triangles that cover a map around this longitude: their corners (k, 3, 2) in degrees, and nodes (k, 3).

        A triangle on the map's edge appears at both sides. One at a pole, which the map draws out, becomes two.
        """
        degrees = self.degrees()
        degrees[:, 0] = wrapped(degrees[:, 0] - centre)
        is_pole = np.abs(degrees[:, 1]) == 90
        at_pole = is_pole[self.triangles].any(axis=1)
        plain = self.triangles[~at_pole]
        polar = self.triangles[at_pole]
        turned = (np.argmax(is_pole[polar], axis=1)[:, None] + np.arange(3)) % 3
        polar = np.take_along_axis(polar, turned, axis=1)
        nodes = np.vstack([plain, polar, polar[:, [0, 2, 0]]])
        longitudes = degrees[np.vstack([plain, polar[:, [1, 1, 2]], polar[:, [1, 2, 2]]]), 0]
        turns = (np.ptp(longitudes, axis=1, keepdims=True) > 180) & (longitudes < 0)
        twice = turns.any(axis=1)
        longitudes = np.vstack([longitudes + 360 * turns, longitudes[twice] - 360 * ~turns[twice]])
        nodes = np.vstack([nodes, nodes[twice]])
        return np.stack([longitudes + centre, degrees[nodes, 1]], axis=2), nodes


def require_latitudes(degrees: Floats) -> None:
    if (beyond := np.abs(degrees[:, 1]) > 90).any():
        first = int(np.argmax(beyond))
        fault = f"Point {first}, at {place_of(degrees[first])}, has a latitude beyond 90°"
        if others := int(beyond.sum()) - 1:
            fault += f", along with {others:,} more of the {len(degrees):,} points"
        fault += ". Points on the sphere are (longitude, latitude), in degrees."
        raise Outside(fault, beyond).error("Are the columns swapped?")


def wrapped(longitudes: Floats) -> Floats:
    """The same longitudes from −180° to 180°. Those that are so already keep every bit."""
    return longitudes - 360 * np.rint(longitudes / 360)


def _as_positive(value: Any, name: str) -> float:
    length = as_length(value, name)
    if length < 1e-150:
        raise InvalidInputError(f"{name} must be positive, not {value!r}.")
    return length


def _cuts_for(max_edge: float, radius: float) -> int:
    """Into how many edges to cut each side of the icosahedron."""
    cuts = _STRETCH * radius / max_edge
    count = 10 * cuts * cuts + 2
    if count > MOST_VERTICES:
        raise InvalidInputError(
            f"Edges of at most {max_edge:.3g} would take about {count:.2g} vertices on a sphere of radius {radius:g}; "
            f"the limit is {MOST_VERTICES:,}. max_edge is in the unit of the radius, and not in degrees."
        )
    require_memory(BYTES_PER_VERTEX * count, f"A mesh of about {count:,.0f} vertices", "Give a larger max_edge.")
    return math.ceil(cuts)


def _icosahedron() -> tuple[Floats, Integers]:
    """Its corners are the two poles, and ten that zigzag round the equator."""
    k = np.arange(10)
    latitudes = np.where(k % 2, -1, 1) * math.degrees(math.atan(0.5))
    # No corner is on the date line.
    belt = as_directions(np.column_stack([36.0 * k + 10, latitudes]))
    following = (k + 2) % 10
    caps = np.column_stack([10 + k % 2, k, following])
    sides = np.column_stack([k, (k + 1) % 10, following])
    faces = np.vstack([caps, sides])
    faces[1::2] = faces[1::2, ::-1]
    return np.vstack([belt, [0, 0, 1], [0, 0, -1]]), faces


def as_directions(degrees: Floats) -> Floats:
    longitude = np.radians(wrapped(degrees[:, 0]))
    latitude = np.radians(degrees[:, 1])
    across = np.cos(latitude)
    return np.column_stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)])


def _dot(first: Floats, second: Floats) -> Floats:
    return np.einsum("...i,...i->...", first, second)
