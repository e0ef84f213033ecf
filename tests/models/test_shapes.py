import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse.csgraph import connected_components
from shapely import Point, Polygon, box

from sparsegmrf import InvalidInputError
from sparsegmrf.models import Matern, Mesh
from tests.limits import USERS_LIMIT, dense_limit
from tests.models.coasts import archipelago, check, points_of, region_of, rough_ring, sides_and_angles
from tests.models.hard_shapes import KINDS, hard_case
from tests.reference import reference_case

SQUARE = box(0, 0, 4, 4)
BOW_TIE = Polygon([(0, 0), (4, 3), (4, 0), (0, 3)])
# Each shape, with the number of connected pieces that it has.
PLAIN = {
    "a hole with a lake in it": ((SQUARE - box(1, 1, 3, 3)) | box(1.5, 1.5, 2.5, 2.5), 2),
    "a narrow channel": (SQUARE - box(1.8, 0, 2.2, 2) - box(1.8, 2.004, 2.2, 4), 1),
    "a thin wall": (SQUARE - box(2, 0, 2.01, 4), 2),
    "a thin breakwater in many pieces": (shapely.segmentize(SQUARE - box(2, 0, 2.01, 3), 0.02), 1),
    "parts that share a corner": (box(0, 0, 2, 2) | box(2, 2, 4, 4), 1),
    "a hole that touches the coast": (Polygon(SQUARE.exterior, [[(0, 1.7), (2, 1), (2, 3)]]), 1),
    "a needle": (Polygon([(0, 0), (4, 0), (3, 0.05)]), 1),
    "a sharp notch": (SQUARE - Polygon([(2, 1), (1.9, 5), (2.1, 5)]), 1),
}


def pieces(mesh):
    return connected_components(mesh.mass(consistent=True, coefficient=mesh.inside) != 0)[0] - np.sum(
        mesh.mass(coefficient=mesh.inside) == 0
    )


@pytest.mark.parametrize("margin", [0, 1])
@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_shape_is_followed_exactly(name, margin):
    shape, count = PLAIN[name]
    mesh = Mesh.within(shape, max_edge=(0.4, 1), margin=margin)
    check(mesh, shape, None, 0.4, 1, margin)
    assert (region_of(mesh) ^ shape).area < 1e-12
    assert pieces(mesh) == count


def check_generated(seed, kind, inner, margin, far):
    rng = np.random.default_rng(seed)
    shape = shapely.make_valid(Polygon(2 * rng.random((8, 2)))) if kind == "scribble" else archipelago(rng, 400, kind)
    unit = 1000 if far else 1
    shape = shapely.make_valid(shapely.transform(shape, lambda xy: unit * xy + far * np.array([5e5, 7.4e6])))
    points = points_of(shape, rng, 20)
    inner, outer, margin = unit * np.array([inner, 3 * inner, margin])
    check(Mesh.within(shape, points, (inner, outer), margin), shape, points, inner, outer, margin)


GENERATED = (
    st.integers(0, 2**32),
    st.sampled_from([1.0, 1.3, 2.0, "scribble"]),
    st.sampled_from([0.08, 0.2, 5.0]),
    st.sampled_from([0, 0.01, 0.5]),
    st.booleans(),
)


@settings(max_examples=4)
@given(*GENERATED)
def test_every_promise_holds_on_a_rough_coast(seed, kind, inner, margin, far):
    check_generated(seed, kind, inner, margin, far)


@pytest.mark.slow
@settings(max_examples=80)
@given(*GENERATED)
def test_every_promise_holds_on_many_rough_coasts(seed, kind, inner, margin, far):
    check_generated(seed, kind, inner, margin, far)


@pytest.mark.parametrize("degrees", [0.2, 5, 20, 24, 26, 35, 59])
def test_only_the_tip_of_a_sharp_corner_has_sharp_triangles(degrees):
    angle = np.radians(degrees)
    wedge = Polygon([(0, 0), (3, 0), (3, 3 * np.tan(angle))])
    mesh = Mesh.within(wedge, max_edge=0.5, margin=0.5)
    is_sharp = sides_and_angles(mesh)[1] < 20.99
    assert np.linalg.norm(mesh.vertices[mesh.triangles[is_sharp]], axis=2).max(initial=0) < 0.2 * (degrees < 25) + 1e-9
    assert mesh.mass(coefficient=mesh.inside).sum() == pytest.approx(wedge.area)


def least_angle(mesh):
    return sides_and_angles(mesh)[1].min()


@pytest.mark.parametrize("margin", [0, 1])
@pytest.mark.parametrize("is_water", [False, True])
def test_a_strip_that_tapers_until_it_closes_has_a_blunt_end(is_water, margin):
    strip = Polygon([(0, 2), (0.5, 2), (1, 2), (1, 2 + 1e-6), (0.5, 2 + 1e-6), (0, 2.03)])
    shape = box(-4, 0, 0, 4) | strip if is_water else SQUARE - strip
    points = [[0.499, 2], [0.5, 2]]
    for kept in (None, points):
        mesh = Mesh.within(shape, kept, max_edge=(0.4, 1), margin=margin)
        check(mesh, shape, kept, 0.4, 1, margin)
        assert least_angle(mesh) > 20.99


@pytest.mark.parametrize("margin", [0, 1])
@pytest.mark.parametrize("distance", [0, 1e-9, 1e-4])
def test_a_wedge_between_two_coasts_stays_sharp_only_if_they_meet(distance, margin):
    shape = Polygon(SQUARE.exterior, [[(1.3, distance), (3, 0.2), (2, 2)]])
    mesh = Mesh.within(shape, max_edge=(0.4, 1), margin=margin)
    check(mesh, shape, None, 0.4, 1, margin)
    assert (least_angle(mesh) < 20.99) == (distance == 0)
    assert (region_of(mesh) ^ shape).area < 1e-12 + 4 * distance + 1e-7 * (distance > 0)


@pytest.mark.parametrize("margin", [0, 1])
def test_parts_that_touch_stay_joined_when_simplifying_narrows_the_wedge_between_them(margin):
    shape = box(-2, -2, 2, 0) | Polygon([(0, 0), (0.02, 0.01), (1, 0.35), (0, 2)])
    mesh = Mesh.within(shape, max_edge=(0.4, 1), margin=margin)
    check(mesh, shape, None, 0.4, 1, margin)
    assert least_angle(mesh) > 20.99
    assert pieces(mesh) == 1


def check_hard(kind, seed):
    shape, points, inner, outer, margin = hard_case(kind, seed)
    check(Mesh.within(shape, points, (inner, outer), margin), shape, points, inner, outer, margin)


def test_a_patch_for_one_point_does_not_lose_another():
    check_hard("corner_at_an_edge", 115)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_every_promise_holds_where_coasts_touch_or_close(kind, seed):
    check_hard(kind, seed)


def test_simplifying_makes_no_sharp_corner():
    teeth = [box(x, 3, x + 0.02, 4 + 0.1 * x**2) for x in np.arange(0.1, 3.9, 0.3)]
    comb = shapely.segmentize(shapely.union_all([SQUARE, *teeth]).buffer(0.005), 0.01)
    mesh = Mesh.within(comb, max_edge=0.3)
    assert least_angle(mesh) > 20.99
    assert shapely.hausdorff_distance(region_of(mesh).boundary, comb.boundary) < 0.15


@pytest.mark.slow
def test_the_detail_of_a_coast_costs_few_vertices_even_with_points_on_it():
    rng = np.random.default_rng(0)
    corners = rough_ring(rng, 8000, 1.8)
    shape = Polygon(corners)
    ideal = shape.area / (np.sqrt(3) / 2 * 0.1**2)
    assert Mesh.within(shape, max_edge=0.1).n < 2.2 * ideal
    mesh = Mesh.within(shape, corners, max_edge=0.1)
    check(mesh, shape, corners, 0.1, 0.1, 0)
    assert mesh.n < 3 * ideal


def test_specks_are_left_out_unless_they_hold_a_point():
    rocks = [Point(x, y).buffer(0.002) for x in np.arange(0.5, 8) for y in np.arange(0.5, 4)]
    shape = SQUARE ^ shapely.union_all(rocks)
    assert region_of(Mesh.within(shape, max_edge=0.5)).equals(SQUARE)
    mesh = Mesh.within(shape, [[6.5, 2.5]], max_edge=0.5)
    assert pieces(mesh) == 2
    assert mesh.projector([[6.5, 2.5]]).sum() == pytest.approx(1)


def test_a_sliver_closes_but_a_point_in_it_stays_inside():
    crack = SQUARE - box(2, 0, 2 + 1e-9, 4)
    assert pieces(Mesh.within(crack, max_edge=0.5)) == 1
    hair = SQUARE | box(4, 2, 6, 2 + 1e-9)
    assert Mesh.within(hair, max_edge=0.5).vertices.max() == 4
    mesh = Mesh.within(hair, [[5, 2]], max_edge=0.5)
    assert mesh.projector([[5, 2]]).sum() == pytest.approx(1)
    assert mesh.mass().sum() == pytest.approx(16, rel=1e-3)


@pytest.mark.parametrize("width", [1e-8, 2e-5])
@pytest.mark.slow
def test_a_sliver_along_a_rough_border_is_not_pulled_open(width):
    rng = np.random.default_rng(0)
    county = Polygon(rough_ring(rng, 600, 1.5))
    shape = box(-3, -3, 3, 3) - (county.buffer(width, join_style="mitre") - county)
    points = points_of(shape, rng, 20)
    mesh = Mesh.within(shape, points, max_edge=0.4)
    assert mesh.mass().sum() == pytest.approx(36, rel=1e-4)
    np.testing.assert_allclose(mesh.projector(points) @ mesh.vertices, points, atol=1e-9)


def test_several_polygons_stand_for_their_union():
    parts = [box(0, 0, 2, 4), box(2, 0, 4, 3), box(1, 2, 4, 4)]
    raised = shapely.force_3d(SQUARE, 7.0)
    for shape in (shapely.MultiPolygon(parts), gpd.GeoSeries([*parts, None]), gpd.GeoDataFrame(geometry=parts), raised):
        assert region_of(Mesh.within(shape, max_edge=2)).equals(SQUARE)


def test_the_default_edge_follows_the_extent_and_the_mesh_is_repeatable():
    shape = archipelago(np.random.default_rng(1), 200)
    first = Mesh.within(shape)
    edge = np.hypot(*np.ptp(shapely.get_coordinates(shape), axis=0)) / 30
    check(first, shape, None, edge, edge, 0)
    assert_array_equal(Mesh.within(shape).vertices, first.vertices)


def test_a_small_mesh_has_the_same_bits_without_the_compiler():
    meshes = []
    for limit in (USERS_LIMIT, 0):
        with dense_limit(limit):
            meshes.append(Mesh.within(SQUARE - Polygon([(2, 1), (1.5, 5), (2.1, 5)]), max_edge=1, margin=1))
    assert meshes[0].n < USERS_LIMIT
    assert_array_equal(meshes[0].vertices, meshes[1].vertices)
    assert_array_equal(meshes[0].triangles, meshes[1].triangles)


def test_the_variance_doubles_at_a_straight_coast():
    mesh = Mesh.within(box(0, 0, 6, 6), max_edge=0.15)
    field = Matern(mesh).field(range=1.5, sigma=1.0)
    middle = np.linalg.norm(mesh.vertices[:, None] - [[3, 3], [3, 0]], axis=2).argmin(axis=0)
    np.testing.assert_allclose(field.var()[middle], [1, 2], rtol=0.05)


@pytest.mark.reference
def test_the_outline_of_the_parana_mesh_is_meshed_again():
    folder, expected = reference_case("parana_mesh")
    shape = region_of(Mesh(pd.read_csv(folder / "vertices.csv"), pd.read_csv(folder / "triangles.csv")))
    gauges = pd.read_csv(folder / "points.csv").to_numpy()[:40]
    mesh = Mesh.within(shape, gauges, max_edge=0.4)
    check(mesh, shape, gauges, 0.4, 0.4, 0)
    assert mesh.mass().sum() == pytest.approx(expected["area"], rel=1e-9)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        (BOW_TIE, {}, r"it crosses itself at \(2, 1.5\)"),
        (gpd.GeoSeries([SQUARE, BOW_TIE], index=["a", "b"]), {}, r"row 'b' crosses itself at \(2, 1.5\)"),
        (Polygon(SQUARE.exterior, [box(5, 5, 6, 6).exterior]), {}, r"at \(6, 5\): hole lies outside shell"),
        (Polygon([(0, 0), (1, 0), (1, np.inf)]), {}, r"corner \(1, inf\), which is not finite"),
        (Polygon(), {}, "shape is empty"),
        (SQUARE.exterior, {}, "must hold polygons, but it holds a LinearRing"),
        (np.eye(3, 2), {}, "must be a shapely Polygon"),
        (box(0, 0, 1, 1e-9), {}, "nowhere wider than"),
        (
            SQUARE,
            {"points": [[1, 1], [5, 2], [9, 9]]},
            r"Point 1, at \(5, 2\), is outside the shape by 1, along with 1",
        ),
        (SQUARE, {"points": [[1, np.nan]]}, r"points\[0, 1\] is nan"),
        (SQUARE, {"margin": -1}, "margin must be one finite distance"),
        (SQUARE, {"margin": 1e-9}, "margin is 1e-09, but .* resolves no less than"),
        (SQUARE, {"max_edge": 0}, "max_edge must be positive"),
        (SQUARE, {"max_edge": 1e-4}, "the limit is 10,000,000"),
    ],
)
def test_bad_input_is_named(shape, options, message):
    with pytest.raises(InvalidInputError, match=message):
        Mesh.within(shape, **options)


def test_the_remedy_for_a_crossing_works():
    assert Mesh.within(shapely.make_valid(BOW_TIE), max_edge=1).mass().sum() == pytest.approx(6)


def test_the_flags_of_a_mesh_are_checked_copied_and_read_only():
    arrays = [[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]]
    flags = np.array([True, False])
    mesh = Mesh(*arrays, inside=flags)
    flags[1] = True
    assert mesh.inside.tolist() == [True, False]
    assert not mesh.inside.flags.writeable
    assert Mesh(*arrays).inside.tolist() == [True, True]
    for wrong, message in (([True], r"shape \(2,\)"), ([0, 2], "True or False")):
        with pytest.raises(InvalidInputError, match=message):
            Mesh(*arrays, inside=wrong)
