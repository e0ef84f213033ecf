"""A mesh of a region: simplify its coast, fill it with a lattice, triangulate along the coast, and refine."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...._base.arrays import Floats, Integers, ranges
from ....errors import InvalidInputError
from ..geometries import load_shapely
from ..locating import box_tree, locate
from ..meshing import (
    LATTICE_STEP,
    NORMALS,
    ROW_HEIGHT,
    are_clear,
    as_length,
    edge_limits,
    outline_area,
    outline_corners,
    outline_of,
    require_resolved,
    require_size,
)
from ..points import ROUNDING, as_points, place_of
from ..refining import NONE, Draft, Sizes, delaunay, refine
from .constraining import constrain
from .rings import Rings, extents, past_points, rings_of, without_specks
from .segments import Segments, encloses, separated, subdivided, tangled
from .simplifying import simplified
from .wedges import blunted, with_tips

# In units of the resolution: the least extent of a part or a hole, the narrowest channel, and half a patch.
_SPECK = 1 / 5
_GAP = 1 / 1000
_PATCH = 1 / 50
# However long the edges may be, the largest part is this many times the resolution across.
_LEAST_DETAIL = 20
# The least gap in units of the width. Qhull must still tell apart the two sides of a tip, at a fifth of that.
_FINEST = 4e-6
# The coast's edges over the longest allowed.
_COAST_STEP = 0.95
_ATTEMPTS = 4


class _Lengths(NamedTuple):
    """All in the unit of the scaled region."""

    inner: float
    outer: float
    margin: float
    resolution: float
    gap: float
    rounding: float


def mesh_within(region: Any, points: Floats, max_edge: Any, margin: Any) -> tuple[Floats, Integers, NDArray[np.bool_]]:
    """The vertices, the triangles and the flags of `Mesh.within`."""
    shapely = load_shapely()
    low, high = as_points(np.reshape(region.bounds, (2, 2)), 2, "The shape's bounds")
    extent = math.hypot(*(high - low))
    margin = as_length(margin, "margin")
    inner, outer = edge_limits(max_edge, extent, margin)
    width = extent + 2 * margin
    # From here on the mesh is about 1 wide, and near the origin. This shift and this scale lose no bit.
    centre = np.where(np.abs(low + high) > 4 * (high - low), (low + high) / 2, 0.0)
    scale = 2.0 ** round(math.log2(width))
    region = shapely.transform(region, lambda xy: (xy - centre) / scale)
    local = (points - centre) / scale
    rounding = ROUNDING * (width + np.abs([low, high]).max())
    finest = max(_FINEST * width, 1e4 * rounding)
    outside = outline_area(outline_of(shapely.get_coordinates(region)) + margin / scale) - region.area if margin else 0
    require_size(region.area, outside, inner / scale, outer / scale, scale)
    require_resolved("max_edge", inner, 10 * finest, width)
    if margin:
        require_resolved("margin", margin, 10 * finest, width)
    resolution = min(inner, scale * extents(shapely.get_parts(region)).max() / _LEAST_DETAIL)
    gap = max(_GAP * resolution, finest)
    # Edges must stay within their limits when they are moved back, and rounded.
    limits = min(inner, 2 * width) - rounding, min(outer, 2 * width) - rounding
    lengths = _Lengths(*(np.array([*limits, margin, resolution, gap, rounding]) / scale).tolist())
    _require_covered(region, local, points, lengths.gap, scale)

    hull = outline_of(shapely.get_coordinates(region))
    tree = shapely.STRtree(shapely.points(local))
    rings, sizes = rings_of(without_specks(region, _SPECK * lengths.resolution, tree, lengths.gap))
    true = Segments(rings.vertices, rings.edges())
    rings = simplified(rings, np.minimum(sizes, lengths.resolution), tree, lengths.gap)
    if len(points):
        rings = past_points(rings, tree, lengths.gap, 4 * lengths.rounding)
    for attempt in range(_ATTEMPTS):
        coast = separated(Segments(rings.vertices, rings.edges()), lengths.gap)
        # The new vertices show where a long wedge is too thin.
        coast = separated(subdivided(coast, _COAST_STEP * lengths.inner), lengths.gap)
        if not len(coast.edges):
            raise InvalidInputError(
                f"The shape is nowhere wider than {gap:.3g}, which is the least that this mesh resolves. "
                "Widen it with shape.buffer."
            )
        mesh = _fill(coast, true, hull, lengths)
        vertices = centre + scale * mesh.vertices
        lost = local[~_holds(vertices, mesh.corners[mesh.inside], points)]
        if not len(lost):
            return vertices, mesh.corners, mesh.inside.copy()
        rings = _patched(coast, lost, 2**attempt * max(_PATCH * lengths.resolution, 4 * lengths.gap))
    raise tangled()


def _require_covered(region: Any, local: Floats, points: Floats, gap: float, scale: float) -> None:
    shapely = load_shapely()
    shapely.prepare(region)
    suspects = np.flatnonzero(~shapely.intersects_xy(region, *local.T))
    outside = suspects[~shapely.dwithin(region, shapely.points(local[suspects]), gap)]
    if len(outside):
        first = outside[0]
        distance = scale * shapely.distance(region, shapely.Point(local[first]))
        others = f", along with {len(outside) - 1:,} more of the {len(points):,} points" if len(outside) > 1 else ""
        raise InvalidInputError(
            f"Point {first}, at {place_of(points[first])}, is outside the shape by {distance:.3g}{others}. Check the "
            "order and the units of the coordinates, leave such points out, or widen the shape with shape.buffer."
        )


def _patched(coast: Segments, lost: Floats, half_side: float) -> Rings:
    """Add a small square around each point that snapping or blunting has left outside.

    The coast is already separated, so the next attempt changes it only near the squares, and loses no point elsewhere.
    """
    shapely = load_shapely()
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(coast.vertices[coast.edges])))
    parts = faces[encloses(coast, shapely.get_coordinates(shapely.point_on_surface(faces)))]
    squares = shapely.box(*(lost - half_side).T, *(lost + half_side).T)
    return rings_of(shapely.union_all([*parts, *squares]))[0]


def _fill(coast: Segments, true: Segments, hull: Floats, lengths: _Lengths) -> Draft:
    coast = blunted(coast, true, lengths.gap, lengths.rounding, outside_too=lengths.margin > 0)
    coast, tips = with_tips(coast)
    # Without a margin, the frame only keeps the coast off the hull while it is triangulated.
    boundary = np.maximum(hull, outline_of(coast.vertices)) + (lengths.margin or 0.25)
    frame = outline_corners(boundary)
    lines = coast.vertices[coast.edges]
    taken = np.vstack([coast.vertices, lines.mean(axis=1)])
    fine = LATTICE_STEP * lengths.inner
    seeds = [coast.vertices, _lattice(lines, fine, taken)]
    if lengths.margin:
        coarse = LATTICE_STEP * lengths.outer
        around = _lattice(np.vstack([lines, np.stack([frame, np.roll(frame, 1, axis=0)], axis=1)]), coarse, taken)
        seeds.append(around[(around @ NORMALS.T < boundary - coarse / 2).all(axis=1)])
    draft = constrain(delaunay(np.vstack([*seeds, frame])), coast.edges)
    draft.tips[: len(tips)] = tips
    if not lengths.margin:
        draft = _inside_only(draft, len(draft.vertices) - len(frame))
    return refine(draft, Sizes(lengths.inner, lengths.outer, np.empty((0, 2)), np.empty(0), lengths.gap / 200))


def _lattice(lines: Floats, step: float, taken: Floats) -> Floats:
    """The points of an equilateral lattice that lie behind an odd number of lines, and clear of the taken ones."""
    x = lines[..., 0] / step
    y = lines[..., 1] / (ROW_HEIGHT * step)
    lowest, beyond = np.ceil(np.sort(y, axis=1)).astype(np.int64).T
    line = np.repeat(np.arange(len(lines)), beyond - lowest)
    rows = ranges(lowest, beyond - lowest)
    share = (rows - y[line, 0]) / (y[line, 1] - y[line, 0])
    crossings = x[line, 0] + share * (x[line, 1] - x[line, 0]) - rows % 2 / 2
    # Along each row, the crossings lead in and out by turns.
    order = np.lexsort((crossings, rows))
    first, stop = np.ceil(crossings[order]).astype(np.int64).reshape(-1, 2).T
    rows = np.repeat(rows[order[::2]], stop - first)
    points = step * np.column_stack([ranges(first, stop - first) + rows % 2 / 2, ROW_HEIGHT * rows])
    return points[are_clear(points, taken, 0.55 * step)]


def _inside_only(draft: Draft, vertex_count: int) -> Draft:
    inside = draft.inside
    numbers = np.where(inside, np.cumsum(inside) - 1, NONE)
    neighbours = numbers[draft.neighbours[inside]]
    used = slice(vertex_count)
    return Draft(draft.vertices[used], draft.corners[inside], neighbours, inside[inside], draft.tips[used])


def _holds(vertices: Floats, triangles: Integers, points: Floats) -> NDArray[np.bool_]:
    if not len(points):
        return np.ones(0, bool)
    return locate(box_tree(vertices, triangles.astype(np.int32)), points, len(vertices))[1].sum(axis=1) > 0
