"""A coast as a plane graph, prepared for refinement.

The region is whatever lies behind an odd number of edges. So two edges that fall together cancel, and a sliver closes
without regard to which rings it lay between.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ...._base.arrays import Floats, Integers, ranges
from ....errors import InvalidInputError
from ..geometries import load_shapely
from ..meshing import thin
from .plane import cross, length

_MOST_ROUNDS = 200


class Segments(NamedTuple):
    vertices: Floats
    edges: Integers  # (e, 2), in either direction


def separated(coast: Segments, gap: float) -> Segments:
    """Snap together what nearly touches, until vertices are `gap` apart, and half of that from other edges."""
    shapely = load_shapely()
    for _ in range(_MOST_ROUNDS):
        if not len(coast.edges):
            return coast
        vertices, edges = coast = _merged(coast, gap)
        lines = shapely.linestrings(vertices[edges])
        tree = shapely.STRtree(lines)
        vertex, edge = tree.query(shapely.points(vertices), predicate="dwithin", distance=gap / 2)
        if (is_foreign := (edges[edge] != vertex[:, None]).all(axis=1)).any():
            coast = _routed(vertices, edges, edge[is_foreign], vertex[is_foreign])
            continue
        pairs = tree.query(lines).T
        share_no_end = (edges[pairs[:, 0], :, None] != edges[pairs[:, 1], None, :]).all(axis=(1, 2))
        pairs = pairs[share_no_end & (pairs[:, 0] < pairs[:, 1])]
        pairs = pairs[shapely.intersects(*lines[pairs.T])]
        if not len(pairs):
            return coast
        crossings = shapely.get_coordinates(shapely.intersection(*lines[pairs.T]))
        new = len(vertices) + np.arange(len(pairs))
        coast = _routed(np.vstack([vertices, crossings]), edges, pairs.ravel(), np.repeat(new, 2))
    raise tangled()


def tangled() -> InvalidInputError:
    return InvalidInputError(
        "The shape's coast has details that are too fine and tangled to mesh. Smooth it first, as by "
        "shape.buffer(d).buffer(-d) with d a hundredth of max_edge."
    )


def subdivided(coast: Segments, longest: float) -> Segments:
    """Cut each edge into equal pieces that are no longer than this."""
    start, end = coast.vertices[coast.edges.T]
    pieces = np.ceil(length(end - start) / longest).astype(np.int64)
    edge = np.repeat(np.arange(len(pieces)), pieces - 1)
    share = ranges(np.ones_like(pieces), pieces - 1) / pieces[edge]
    return with_vertices(coast, edge, start[edge] + share[:, None] * (end - start)[edge])


def with_vertices(coast: Segments, edge: Integers, places: Floats) -> Segments:
    """Lead edge[k] through a new vertex at places[k], for each k."""
    new = len(coast.vertices) + np.arange(len(places))
    return _routed(np.vstack([coast.vertices, places]), coast.edges, edge, new)


def encloses(coast: Segments, places: Floats) -> NDArray[np.bool_]:
    """Whether a ray to the right from each place crosses an odd number of edges."""
    shapely = load_shapely()
    lines = coast.vertices[coast.edges]
    far = np.column_stack([np.full(len(places), coast.vertices[:, 0].max()), places[:, 1]])
    rays = shapely.linestrings(np.stack([places, far], axis=1))
    ray, edge = shapely.STRtree(shapely.linestrings(lines)).query(rays)
    start = lines[edge, 0] - places[ray]
    end = lines[edge, 1] - places[ray]
    ends_above = end[:, 1] > 0
    crosses = (ends_above != (start[:, 1] > 0)) & (ends_above == (cross(start, end) > 0))
    return np.bincount(ray[crosses], minlength=len(places)) % 2 == 1


def _merged(coast: Segments, gap: float) -> Segments:
    """Merge near vertices. Then drop the edges that cancel, and the vertices that are left without any."""
    kept = coast.vertices[thin(coast.vertices, gap)]
    low, high = np.sort(KDTree(kept).query(coast.vertices)[1][coast.edges], axis=1).T.astype(np.int64)
    keys, counts = np.unique((low * len(kept) + high)[low != high], return_counts=True)
    used, ends = np.unique(np.column_stack(np.divmod(keys[counts % 2 == 1], len(kept))), return_inverse=True)
    return Segments(kept[used], ends.reshape(-1, 2))


def _routed(vertices: Floats, edges: Integers, edge: Integers, vertex: Integers) -> Segments:
    """Lead edge[k] through vertex[k], for each k."""
    every = np.arange(len(edges))
    owner = np.concatenate([every, edge, every])
    stops = np.concatenate([edges[:, 0], vertex, edges[:, 1]])
    distance = length(vertices[stops] - vertices[edges[owner, 0]])
    distance[len(stops) - len(edges) :] = np.inf
    order = np.lexsort((distance, owner))
    steps = np.column_stack([stops[order[:-1]], stops[order[1:]]])
    return Segments(vertices, steps[np.diff(owner[order]) == 0])
