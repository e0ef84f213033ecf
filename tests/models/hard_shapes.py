"""Generated shapes, about 4 wide, whose coasts touch, nearly touch or close."""

import numpy as np
import shapely
from shapely import Polygon, affinity, box

from tests.models.coasts import archipelago, points_of, rough_ring

SQUARE = box(-2, -2, 2, 2)


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def valid(shape):
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shape)))
    return shapely.multipolygons(parts[shapely.area(parts) > 0])


def polygon_of(corners):
    return valid(Polygon(np.column_stack([np.real(corners), np.imag(corners)])))


def as_parts_or_holes(rng, pieces):
    union = shapely.union_all(pieces)
    return union if rng.random() < 0.5 else SQUARE - union


def petal(rng, start, stop):
    """A sector between two bearings, with straight, curved or rough sides."""
    radii = np.linspace(0, rng.uniform(0.3, 1.8), rng.choice([2, 40]))
    bend = rng.choice([0, 0.3]) * rng.random() * radii
    roughness = rng.choice([0, 0.2]) * rng.random((2, len(radii)))
    inward = (stop - start) * np.minimum(bend + roughness, 0.45)
    out = radii * np.exp(1j * (start + inward[0]))
    back = radii * np.exp(1j * (stop - inward[1]))
    return polygon_of([*out, radii[-1] * np.exp(0.5j * (start + stop)), *back[:0:-1]])


def rosette(rng):
    """Parts or holes that meet at one point, at angles from a tenth of a degree up."""
    angles = log_uniform(rng, 0.002 if rng.random() < 0.3 else 0.3, 1.5, 2 * rng.integers(2, 5))
    bearings = np.cumsum(angles * min(1, 6 / angles.sum()))
    return as_parts_or_holes(rng, [petal(rng, *pair) for pair in bearings.reshape(-1, 2)])


def fan(rng):
    """Triangles at one point, with sides of very unequal length. Half the fans have angles of just over 25° there."""
    count = 2 * rng.integers(1, 7)
    angles = rng.uniform(25, 29, count) if rng.random() < 0.5 else log_uniform(rng, 0.1, 29, count)
    ends = log_uniform(rng, 1e-3, 1.9, count) * np.exp(1j * np.radians(np.cumsum(angles)))
    triangles = [polygon_of([0, *pair]) for pair in ends.reshape(-1, 2)]
    return as_parts_or_holes(rng, [box(-1.9, 1.92, 1.9, 1.99), *triangles])


def corner_at_an_edge(rng):
    """Triangles whose corners touch a straight coast, or miss it by a little."""
    triangles = []
    for x in (-1.2, 0.1, 1.3):
        bearings = np.cumsum(log_uniform(rng, 0.02, 1.4, 2))
        corner = x + 1j * rng.choice([0, log_uniform(rng, 1e-9, 1e-3), log_uniform(rng, 5e-5, 1e-3)])
        triangles.extend(polygon_of([corner, *(corner + rng.uniform(0.1, 0.6, 2) * np.exp(1j * bearings))]).geoms)
    if rng.random() < 0.5:
        return shapely.MultiPolygon([box(-2, -2, 2, 0), *triangles])
    return Polygon(box(-2, 0, 2, 2).exterior, [triangle.exterior for triangle in triangles])


def tangent_discs(rng):
    radii = rng.uniform(0.2, 0.9, 2)
    distance = rng.choice([-1, 0, 1]) * log_uniform(rng, 1e-8, 1e-3)
    left = shapely.Point(-radii[0], 0).buffer(radii[0], quad_segs=rng.choice([3, 8, 100]))
    right = shapely.Point(radii[1] + distance, 0).buffer(radii[1], quad_segs=rng.choice([3, 8, 100]))
    return as_parts_or_holes(rng, [left, right])


def taper(rng):
    """A channel or a wall whose width wanders about that at which it closes."""
    x = np.linspace(0, rng.uniform(0.3, 1.5), rng.choice([2, 5, 30]))
    width = log_uniform(rng, 1e-5, 1e-2, len(x))
    if rng.random() < 0.5:
        width = np.sort(width)[::-1]
    middle = x + 1j * rng.choice([0, 0.1]) * np.sin(5 * x)
    strip = polygon_of([*(middle + 0.5j * width), *(middle - 0.5j * width)[::-1]])
    return as_parts_or_holes(rng, [box(-1.9, -1, 0.01, 1), strip])


def misfit_border(rng):
    """Two maps of one border, which leave slivers between them."""
    border = rough_ring(rng, rng.choice([16, 100]), 1.6, 0.2)
    other = border + rng.normal(size=border.shape) * log_uniform(rng, 1e-5, 3e-3)
    return (SQUARE - polygon_of(border @ [1, 1j])) | polygon_of(other @ [1, 1j])


def raster(rng):
    """Cells that share corners, at times sheared until those corners are sharp."""
    count = rng.choice([6, 15, 40])
    i, j = np.nonzero(rng.random((count, count)) < rng.uniform(0.4, 0.8))
    cells = shapely.union_all(box(i, j, i + 1, j + 1))
    shear = rng.choice([0, 0, rng.uniform(0.5, 2.5)])
    return affinity.affine_transform(cells, np.array([1, shear, 0, 1, 0, 0]) * 3 / count)


def fractal(rng):
    return archipelago(rng, 400, rng.choice([0.7, 1.0, 1.3]))


def scribble(rng):
    return polygon_of(4 * rng.random((12, 2)) @ [1, 1j])


KINDS = {
    kind.__name__: kind
    for kind in (rosette, fan, corner_at_an_edge, tangent_discs, taper, misfit_border, raster, fractal, scribble)
}


def hard_case(kind, seed):
    """A shape, its points or None, the inner and the outer edge, and the margin."""
    rng = np.random.default_rng(seed)
    shape = KINDS[kind](rng)
    if rng.random() < 0.5:
        shape = affinity.rotate(shape, rng.uniform(0, 360))
    shape = valid(shape)
    points = points_of(shape, rng, rng.choice([10, 100])) if rng.random() < 0.5 else None
    inner = rng.choice([0.15, 0.3, 1.0])
    return shape, points, inner, 3 * inner, rng.choice([0, 0.5])
