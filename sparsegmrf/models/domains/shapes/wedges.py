"""The sharp wedges of a coast, in which no triangulation can keep its angles above 21°.

A *wedge* is the space between two edges that follow each other round a vertex, its *corner*. Those edges are its
*legs*. A sharp wedge that the shape itself has is kept, and refinement spares its tip. But snapping makes sharp wedges
too, wherever a sliver stops closing, and simplifying may narrow the wedge between two coasts that touch. These are
blunted: the point of the wedge is cut off square, where it is already narrower than anything that the mesh resolves.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...._base.arrays import Floats, Integers
from ..geometries import load_shapely
from ..meshing import are_clear
from ..refining import NONE
from .plane import length
from .segments import Segments, encloses, with_vertices

# Refinement to 21° can go on for ever in a corner that is hardly wider than that.
_SHARP = math.radians(25)
# So that rounding doesn't decide whether the shape has a corner of just that angle.
_ANGLE_SLACK = 1e-6
# A tip takes this share of the shortest edge at its corner, so that two tips never meet.
_TIP = 0.4
# The width of a blunted end, in units of the gap. The end of a leg is half a gap from the other leg, so the cut takes
# no more of a leg than a tip does, and no other piece of coast fits into what is cut off.
_END = _TIP / 2


class _Wedges(NamedTuple):
    """Each runs counter-clockwise from one leg to another. Leg 2e + k is edge e, as seen from its vertex k."""

    corner: Integers
    legs: Integers  # (w, 2)
    angle: Floats

    def where(self, chosen: NDArray[np.bool_] | Integers) -> "_Wedges":
        return _Wedges(self.corner[chosen], self.legs[chosen], self.angle[chosen])


def blunted(coast: Segments, true: Segments, gap: float, rounding: float, outside_too: bool) -> Segments:
    """Blunt the sharp wedges of a separated coast, except at the sharp corners of the true one."""
    wedges = _sharp_wedges(coast)
    if not len(wedges.corner):
        return coast
    own = _own_corners(true, coast.vertices[wedges.corner], gap, rounding)
    while True:
        wedges = wedges.where(are_clear(coast.vertices[wedges.corner], own, gap))
        if not outside_too:
            probes = (coast.vertices[wedges.corner] + _cut_points(coast, wedges, gap).sum(axis=1)) / 3
            wedges = wedges.where(encloses(coast, probes))
        if not len(wedges.corner):
            return coast
        # Neighbours share a leg, so each corner loses one wedge in a round. The sharpest is cut furthest out.
        wedges = wedges.where(np.argsort(wedges.angle, kind="stable"))
        wedges = wedges.where(np.unique(wedges.corner, return_index=True)[1])
        coast = _cut_off(coast, wedges, gap)
        wedges = _sharp_wedges(coast)


def with_tips(coast: Segments) -> tuple[Segments, Integers]:
    """Cut the edges of each sharp corner at one distance from it, and say which corner's tip each vertex is on.

    Later halvings then fall opposite each other, as in Ruppert's concentric shells.
    """
    cut = np.unique(_sharp_wedges(coast).legs)
    corner = coast.edges.ravel()[cut]
    legs = _leg_vectors(coast)[cut]
    shortest = np.full(len(coast.vertices), np.inf)
    np.minimum.at(shortest, corner, length(legs))
    share = _TIP * shortest[corner] / length(legs)
    tips = np.concatenate([np.where(np.isfinite(shortest), np.arange(len(shortest)), NONE), corner])
    return with_vertices(coast, cut // 2, coast.vertices[corner] + share[:, None] * legs), tips


def _leg_vectors(coast: Segments) -> Floats:
    return coast.vertices[coast.edges[:, ::-1].ravel()] - coast.vertices[coast.edges.ravel()]


def _sharp_wedges(coast: Segments) -> _Wedges:
    wedges = _wedges(coast.edges.ravel(), _leg_vectors(coast))
    return wedges.where(wedges.angle < _SHARP)


def _wedges(corner: Integers, legs: Floats) -> _Wedges:
    """The wedges between these vectors, each of which leaves the corner of that number."""
    bearing = np.arctan2(legs[:, 1], legs[:, 0])
    order = np.lexsort((bearing, corner))
    following = np.roll(order, -1)
    following[np.diff(corner[order], append=-1) != 0] = order[np.diff(corner[order], prepend=-1) != 0]
    angle = (bearing[following] - bearing[order]) % (2 * np.pi)
    return _Wedges(corner[order], np.column_stack([order, following]), angle)


def _own_corners(true: Segments, places: Floats, gap: float, rounding: float) -> Floats:
    """The true coast's sharp corners within `gap` of the places. A vertex may touch the middle of another edge."""
    shapely = load_shapely()
    near = true.vertices[~are_clear(true.vertices, places, gap)]
    lines = true.vertices[true.edges]
    edge, vertex = shapely.STRtree(shapely.points(near)).query(shapely.linestrings(lines), "dwithin", rounding)
    legs = (lines[edge] - near[vertex, None]).reshape(-1, 2)
    is_leg = length(legs) > rounding
    wedges = _wedges(np.repeat(vertex, 2)[is_leg], legs[is_leg])
    return near[wedges.corner[wedges.angle < _SHARP + _ANGLE_SLACK]]


def _cut_points(coast: Segments, wedges: _Wedges, gap: float) -> Floats:
    """The two points on each wedge's legs between which it has the width of a blunted end, shape (w, 2, 2)."""
    legs = _leg_vectors(coast)[wedges.legs]
    distance = _END * gap / (2 * np.sin(wedges.angle / 2))
    return coast.vertices[wedges.corner, None] + legs * (distance[:, None] / length(legs))[..., None]


def _cut_off(coast: Segments, wedges: _Wedges, gap: float) -> Segments:
    """End both legs of each wedge short of its corner, and join them there."""
    new = len(coast.vertices) + np.arange(wedges.legs.size).reshape(-1, 2)
    vertices = np.vstack([coast.vertices, _cut_points(coast, wedges, gap).reshape(-1, 2)])
    ends = coast.edges.flatten()
    ends[wedges.legs] = new
    used, ends = np.unique(np.concatenate([ends, new.ravel()]), return_inverse=True)
    return Segments(vertices[used], ends.reshape(-1, 2))
