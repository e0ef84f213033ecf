"""A mesh around scattered points: merge them, draw a boundary, fill the space with a lattice, and refine.

Outlines are polygons whose sides face fixed directions, so one is just its *support* function in each of them.
Unlike a convex hull, such a polygon has only blunt corners, is widened by adding a number, and exists for points on
a line.
"""

import math
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ..._base.arrays import Floats, Integers, as_floats, as_vector, ranges, require
from ..._runtime.memory import require_memory
from ...errors import InvalidInputError
from .points import ROUNDING
from .refining import BYTES_PER_VERTEX, Sizes, refine

_SIDES = 16
_ANGLES = 2 * np.pi * np.arange(_SIDES) / _SIDES
_NORMALS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
# The lattice's spacing over the longest edge. Below √3 / 2, a vertex added among its triangles makes no edge that is
# too long, so refinement can't spread through it.
_LATTICE_STEP = 0.85
_ROW_HEIGHT = math.sqrt(3) / 2
# Qhull works with squared coordinates, so it tells points apart only down to about 1e-7 of the width.
_RESOLUTION = 1e-6
_MOST_VERTICES = 10_000_000


def mesh_around(points: Floats, margin: Any, max_edge: Any, merge: Any) -> tuple[Floats, Integers]:
    """The vertices and the triangles of `Mesh.around`."""
    if not len(points):
        raise InvalidInputError("points must hold at least one point.")
    low = points.min(axis=0)
    high = points.max(axis=0)
    extent = math.hypot(*(high - low))
    margin, inner, outer, merge = _lengths(extent, margin, max_edge, merge)
    # From here on the mesh is centred, and about 1 wide.
    centre = (low + high) / 2
    width = extent + 2 * margin
    local = (points - centre) / width
    hull = np.array([(x * local[:, 0] + y * local[:, 1]).max() for x, y in _NORMALS])
    _require_size(hull, margin / width, inner / width, outer / width, width)
    rounding = ROUNDING * (1 + np.abs(centre).max() / width)
    finest = max(_RESOLUTION, 100 * rounding)
    for name, length in (("margin", margin), ("max_edge", inner)):
        if length < 10 * finest * width:
            raise InvalidInputError(
                f"{name} is {length:.3g}, but a mesh {width:.3g} wide at these coordinates resolves no less than "
                f"{10 * finest * width:.3g}."
            )
    kept = _thin(local, max(merge / width, finest))
    # Edges must stay within their limits when they are moved back, and rounded.
    sizes = Sizes(min(inner / width, 2.0) - rounding, min(outer / width, 2.0) - rounding, _NORMALS, hull + rounding)
    boundary = hull + margin / width
    interior = _interior_points(boundary, sizes, local[kept])
    vertices, triangles = refine(np.vstack([local[kept], _corners(boundary), interior]), sizes)
    return np.vstack([points[kept], centre + width * vertices[len(kept) :]]), triangles


def _lengths(extent: float, margin: Any, max_edge: Any, merge: Any) -> tuple[float, float, float, float]:
    """The margin, the inner and the outer edge, and the merging distance: checked, or their defaults."""
    if margin is None and extent == 0:
        raise InvalidInputError("The points are all at one place, which gives the mesh no size. Give a margin.")
    margin = extent / 4 if margin is None else _as_length(margin, "margin")
    if margin == 0:
        raise InvalidInputError(
            "margin must be positive. For a mesh that ends at the points' hull, use "
            "Mesh(points, scipy.spatial.Delaunay(points).simplices)."
        )
    if max_edge is None:
        inner = (extent or 2 * margin) / 30
        outer = max(3 * inner, margin / 3)
    else:
        pair = as_vector(max_edge, 2, "max_edge")
        require(pair > 0, pair, "max_edge", "positive")
        inner, outer = pair.tolist()
        if inner > outer:
            raise InvalidInputError(f"max_edge is (inner, outer), so {inner} must not be more than {outer}.")
    return margin, inner, outer, min(inner / 5, extent / 50) if merge is None else _as_length(merge, "merge")


def _as_length(value: Any, name: str) -> float:
    length = as_floats(value, name)
    if length.ndim or not 0 <= length < 1e150:
        raise InvalidInputError(f"{name} must be one finite distance, not {value!r}.")
    return float(length)


def _require_size(hull: Floats, margin: float, inner: float, outer: float, width: float) -> None:
    fine = _area(hull + min(inner, margin))
    whole = _area(hull + margin)
    with np.errstate(all="ignore"):
        parts = np.array([fine, whole - fine]) / (_ROW_HEIGHT * np.square(_LATTICE_STEP * np.array([inner, outer])))
    count = float(np.nansum(parts))
    if count > _MOST_VERTICES:
        raise InvalidInputError(
            f"Edges of at most {inner * width:.3g}, and {outer * width:.3g} in the margin, would take about "
            f"{count:.2g} vertices for a mesh {width:.3g} wide; the limit is {_MOST_VERTICES:,}. "
            "Is max_edge in the units of the points?"
        )
    require_memory(BYTES_PER_VERTEX * count, f"A mesh of about {count:,.0f} vertices", "Give a larger max_edge.")


def _thin(points: Floats, distance: float) -> Integers:
    """The rising numbers of some points that are at least `distance` apart, and leave no other that far from them.

    Listing the near pairs could take m² steps. Instead, squares of that side are given four colours. Points in
    different squares of one colour can't be near, so each such square keeps its first point at once. A square keeps
    at most four, which bounds the rounds.
    """
    column, row = ((points - points.min(axis=0)) // distance).astype(np.int64).T
    square = column * (row.max() + 1) + row
    colour = 2 * (column % 2) + row % 2
    left = np.arange(len(points))
    kept = []
    while len(left):
        candidates = left[colour[left] == colour[left[0]]]
        kept.append(chosen := candidates[np.unique(square[candidates], return_index=True)[1]])
        left = left[_are_clear(points[left], points[chosen], distance)]
    return np.sort(np.concatenate(kept))


def _are_clear(points: Floats, others: Floats, distance: float) -> Any:
    return np.isinf(KDTree(others).query(points, distance_upper_bound=distance)[0])


def _interior_points(boundary: Floats, sizes: Sizes, taken: Floats) -> Floats:
    """Equilateral lattices, fine over the points and coarse in the margin. They keep clear of what is there."""
    fine = _LATTICE_STEP * sizes.inner
    coarse = _LATTICE_STEP * sizes.outer
    core = boundary - fine / 2 if fine == coarse else np.minimum(sizes.support + fine, boundary - fine / 2)
    inside = _lattice(core, fine)
    around = _lattice(boundary - coarse / 2, coarse)
    around = around[(around @ _NORMALS.T > core + coarse / 2).any(axis=1)]
    return np.vstack([inside[_are_clear(inside, taken, fine / 2)], around[_are_clear(around, taken, coarse / 2)]])


def _lattice(support: Floats, step: float) -> Floats:
    """The points of an equilateral lattice inside a polygon, row by row."""
    height = _ROW_HEIGHT * step
    rows = np.arange(math.ceil(-support[3 * _SIDES // 4] / height), math.floor(support[_SIDES // 4] / height) + 1)
    y = height * rows
    shift = (rows % 2) / 2
    right = _NORMALS[:, 0] > 0.1
    left = _NORMALS[:, 0] < -0.1
    room = support - y[:, None] * _NORMALS[:, 1]
    first = np.ceil((room[:, left] / _NORMALS[left, 0]).max(axis=1) / step - shift).astype(np.int64)
    last = np.floor((room[:, right] / _NORMALS[right, 0]).min(axis=1) / step - shift).astype(np.int64)
    counts = np.maximum(last - first + 1, 0)
    return np.column_stack([step * (ranges(first, counts) + np.repeat(shift, counts)), np.repeat(y, counts)])


def _corners(support: Floats) -> Floats:
    """Where each side meets the next, counter-clockwise."""
    normals = np.stack([_NORMALS, np.roll(_NORMALS, -1, axis=0)], axis=1)
    return np.linalg.solve(normals, np.column_stack([support, np.roll(support, -1)])[..., None])[..., 0]


def _area(support: Floats) -> float:
    x, y = _corners(support).T
    return float((x * np.roll(y, -1) - y * np.roll(x, -1)).sum() / 2)
