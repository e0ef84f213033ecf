"""The thin plate on any grid: a membrane on each component of the gradient."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, dijkstra

from ..._base.arrays import Integers
from ..domains.grid import Grid


def bending(grid: Grid) -> sp.csr_array:
    """Σₐ EₐᵀLₐEₐ, where Eₐ takes the slopes along axis a, and Lₐ is the stiffness of the grid that they lie on."""
    grid._require_size()
    total = sp.csr_array((grid.n, grid.n))
    for axis, step in enumerate(grid.spacing):
        start, end = _edges(grid, axis)
        if not (count := len(start)):
            continue
        ends = np.column_stack([start, end]).ravel()
        arrays = np.tile([-1 / step, 1 / step], count), ends, np.arange(0, 2 * count + 1, 2, dtype=ends.dtype)
        differences = sp.csr_array(arrays, shape=(count, grid.n))
        has_edge = grid.to_raster(np.bincount(start, minlength=grid.n), fill=0) > 0
        stiffness = Grid(grid.shape, has_edge, grid.spacing, periodic=grid.periodic).stiffness()
        if not grid.mask.all():
            stiffness = stiffness + _bridges(grid, start, end, stiffness)
        total = total + differences.T.tocsr() @ (stiffness @ differences)
    return total


def tilts(grid: Grid, component: Integers) -> sp.csc_array:
    """As columns, the tilts of each component that don't clash where it wraps around a periodic axis."""
    count = component.max() + 1
    dimension = grid.dimension
    place = _unwrapped(grid, component)
    clashes = np.zeros((count, dimension, dimension))
    for axis in range(dimension):
        start, end = _edges(grid, axis)
        # A component that has no extent along an axis has no tilt along it either.
        clashes[np.bincount(component[start], minlength=count) == 0, axis, axis] += 1
        if any(grid.periodic):
            winding = (place[end] - place[start] - np.eye(dimension, dtype=int)[axis]) // grid.shape
            wraps = winding.any(axis=1)
            np.add.at(clashes, component[start[wraps]], winding[wraps, :, None] * winding[wraps, None, :])
    sizes, directions = np.linalg.eigh(clashes)
    free = sizes < 1e-6
    heights = np.einsum("na,nak->nk", place / grid.shape, directions[component])
    node, k = np.nonzero(free[component])
    column = (np.cumsum(free) - 1).reshape(free.shape)[component[node], k]
    return sp.csc_array((heights[node, k], (node, column)), shape=(grid.n, free.sum()))


def _edges(grid: Grid, axis: int) -> tuple[Integers, Integers]:
    """Each cell that is followed by another along this axis, and that other."""
    index = grid._numbers()
    following = np.roll(index, -1, axis)
    if not grid.periodic[axis] or grid.shape[axis] == 1:
        np.moveaxis(following, axis, 0)[-1] = -1
    both = grid.mask & (following >= 0)
    return index[both], following[both]


def _bridges(grid: Grid, start: Integers, end: Integers, stiffness: sp.csr_array) -> sp.csr_array:
    """Stiffness between slopes that a neck one cell wide keeps apart. Without it the plate would hinge there."""
    cells = abs(grid.stiffness())
    pieces, piece = connected_components(stiffness, directed=False)
    if pieces == 1:
        return sp.csr_array(stiffness.shape)
    slope_at = np.full(grid.n, -1)
    slope_at[end] = slope_at[start] = np.arange(len(start))
    distance, _, source = dijkstra(
        cells, indices=np.flatnonzero(slope_at >= 0), unweighted=True, min_only=True, return_predecessors=True
    )
    pairs = sp.triu(cells, 1, format="coo")
    reached = source[pairs.row] >= 0
    here = pairs.row[reached]
    there = pairs.col[reached]
    first = slope_at[source[here]]
    second = slope_at[source[there]]
    apart = piece[first] != piece[second]
    weights = np.prod(grid.spacing) / np.mean(grid.spacing) ** 2 / (distance[here] + distance[there] + 1)[apart]
    links = sp.csr_array((weights, (first[apart], second[apart])), shape=stiffness.shape)
    links = links + links.T
    return sp.diags_array(links.sum(axis=1)) - links


def _unwrapped(grid: Grid, component: Integers) -> Integers:
    """Each cell's offset from the first of its component, along a path that may cross the periodic edges."""
    place = np.argwhere(grid.mask)
    first = np.unique(component, return_index=True)[1]
    if not any(grid.periodic):
        return place - place[first[component]]
    parent = dijkstra(abs(grid.stiffness()), indices=first, unweighted=True, min_only=True, return_predecessors=True)[1]
    parent[first] = first
    offset = place - place[parent]
    offset = np.where(np.abs(offset) > 1, -np.sign(offset), offset)
    # Each round doubles the length of the path that an offset covers.
    while ((further := parent[parent]) != parent).any():
        offset = offset + offset[parent]
        parent = further
    return offset
