"""Generated coasts, and a check of all that `Mesh.within` promises."""

import numpy as np
import shapely
from scipy.spatial import KDTree


def rough_ring(rng, count, decay=1.3, radius=1.0, centre=(0, 0)):
    """A closed curve whose log radius has a spectrum that falls as this power. At 1 it is Brownian."""
    k = np.arange(1, count // 2 + 1)
    spectrum = rng.normal(size=(len(k), 2)) @ [1, 1j] / (k + 1.0) ** decay
    wiggle = np.fft.irfft(np.append(0, spectrum), count)
    curve = radius * np.exp(0.25 * wiggle / wiggle.std() + 2j * np.pi * np.arange(count) / count)
    return np.column_stack([curve.real, curve.imag]) + centre


def archipelago(rng, count, decay=1.3, islands=6):
    """A rough sea with bays, islands and outlying parts, of all sizes down to a thousandth of its own."""
    shape = shapely.Polygon(rough_ring(rng, count, decay))
    for k in range(islands):
        blob = shapely.Polygon(
            rough_ring(rng, count // 8, decay, 0.5 * 500 ** -(rng.random() ** 2), rng.normal(0, 0.7, 2))
        )
        shape = shape - blob if k % 3 else shape | blob
    return shape


def points_of(shape, rng, count):
    """Points in the shape, on its corners, on its edges, and a hair's breadth inside them."""
    low, high = np.reshape(shape.bounds, (2, 2))
    on_edges = shapely.get_coordinates(
        shapely.line_interpolate_point(shape.boundary, rng.random(count), normalized=True)
    )
    near = on_edges + rng.normal(size=(count, 2)) * (high - low) * 10 ** rng.uniform(-12, -2, (count, 1))
    within = np.vstack([rng.uniform(low, high, (count, 2)), near])
    corners = rng.choice(shapely.get_coordinates(shape), count)
    return np.vstack([within[shapely.contains_xy(shape, *within.T)], on_edges, corners])


def sharp_corners(edges, rounding=0.0):
    """The places at which two of these edges, of shape (e, 2, 2), meet at less than 25°, also in mid-edge."""
    places = np.unique(edges.reshape(-1, 2), axis=0)
    tree = shapely.STRtree(shapely.linestrings(edges))
    place, edge = tree.query(shapely.points(places), predicate="dwithin", distance=rounding)
    legs = ((edges[edge] - places[place, None]) @ [1, 1j]).ravel()
    place = np.repeat(place, 2)[np.abs(legs) > rounding]
    legs = legs[np.abs(legs) > rounding]
    i, j = KDTree(place[:, None]).query_pairs(0, output_type="ndarray").T
    return places[place[i[np.abs(np.angle(legs[i] / legs[j], deg=True)) < 25.001]]]


def edges_of(shape):
    xy, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(shape)), return_index=True)
    return np.stack([xy[:-1], xy[1:]], axis=1)[np.diff(ring) == 0]


def coast_of(mesh):
    """The vertex numbers of the edges that belong to one inside triangle only."""
    sides = np.sort(mesh.triangles[mesh.inside][:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2))
    keys, counts = np.unique(sides @ [mesh.n, 1], return_counts=True)
    return np.column_stack(np.divmod(keys[counts == 1], mesh.n))


def sides_and_angles(mesh):
    """Each triangle's longest side and its least angle."""
    corners = mesh.vertices[mesh.triangles]
    short, middle, long = np.sort(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2), axis=1).T
    return long, np.degrees(np.arccos(np.minimum((middle**2 + long**2 - short**2) / (2 * middle * long), 1)))


def region_of(mesh):
    return shapely.coverage_union_all(shapely.polygons(mesh.vertices[mesh.triangles[mesh.inside]]))


def check_angles(mesh, shape, inner):
    """A sharp triangle must span the tip of a sharp corner of the mesh's coast, and the shape must have that corner."""
    sharp = mesh.triangles[sides_and_angles(mesh)[1] < 20.99]
    if not len(sharp):
        return
    coast = coast_of(mesh)
    own = sharp_corners(edges_of(shape), 1e-14 * np.abs(shape.bounds).max())
    tips = sharp_corners(mesh.vertices[coast])
    tips = tips[KDTree(own).query(tips)[0] < inner / 500]
    is_allowed = np.isin(sharp, coast) & (KDTree(tips).query(mesh.vertices[sharp])[0] < inner / 2)
    assert is_allowed.all(), f"A sharp triangle is at {mesh.vertices[sharp[~is_allowed][0]]}."


def check(mesh, shape, points, inner, outer, margin):
    corners = mesh.vertices[mesh.triangles]
    centres = corners.mean(axis=1)
    longest = sides_and_angles(mesh)[0]
    assert longest[mesh.inside].max() <= inner
    assert longest.max() <= outer
    check_angles(mesh, shape, inner)

    # The triangles don't overlap, and they stray from the shape only near its coast.
    region = region_of(mesh)
    assert region.is_valid
    np.testing.assert_allclose(mesh.mass(coefficient=mesh.inside).sum(), region.area, rtol=1e-7)
    astray = centres[shapely.contains_xy(shape, *centres.T) != mesh.inside]
    coast = shape.boundary
    shapely.prepare(coast)
    assert shapely.dwithin(coast, shapely.points(astray), inner / 2).all()
    low, high = np.reshape(shape.bounds, (2, 2))
    probes = np.random.default_rng(0).uniform(low, high, (300, 2))
    is_covered = shapely.intersects_xy(region, *probes.T)
    astray = probes[is_covered != shapely.intersects_xy(shape, *probes.T)]
    assert shapely.dwithin(coast, shapely.points(astray), inner / 2).all()

    if margin:
        hull = shapely.MultiPoint(mesh.vertices).convex_hull
        np.testing.assert_allclose(mesh.mass().sum(), hull.area, rtol=1e-7)
        assert hull.exterior.distance(shape) >= margin * (1 - 1e-6)
    else:
        assert mesh.inside.all()
        np.testing.assert_array_equal(mesh.projector(probes, outside="zero").sum(axis=1) > 0, is_covered)
    if points is not None:
        assert shapely.dwithin(region, shapely.points(points), 1e-14 * np.abs(shape.bounds).max()).all()
        np.testing.assert_allclose(mesh.projector(points) @ (mesh.vertices - low), points - low, atol=1e-6 * inner)
