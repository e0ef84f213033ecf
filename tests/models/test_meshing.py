import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial import ConvexHull, KDTree

from sparsegmrf import InvalidInputError, TooLargeError
from sparsegmrf.models import Mesh

SCATTER = np.random.default_rng(0).random((60, 2))
CLOUDS = {
    "uniform": SCATTER,
    "clusters": np.vstack([SCATTER[:3], 0.5 + 1e-3 * SCATTER, 1e-9 * SCATTER]),
    "square lattice": np.indices((9, 9)).reshape(2, -1).T / 8,
    "circle": np.exp(2j * np.pi * np.arange(90) / 90).view(float).reshape(-1, 2),
    "level line": SCATTER * [1, 0],
    "slanting line": SCATTER[:, :1] * [1, 0.3],
    "two points": SCATTER[:2],
    "repeats": np.tile(SCATTER[:5], (4, 1)),
}


def sides(mesh):
    corners = mesh.vertices[mesh.triangles]
    return np.sort(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2), axis=1).T


def check(mesh, points, margin, inner, outer, merge):
    """Everything that `around` promises."""
    short, middle, long = sides(mesh)
    assert np.degrees(np.arccos((middle**2 + long**2 - short**2) / (2 * middle * long))).min() > 20.99
    assert long.max() <= outer

    origin = points[0]
    hull = ConvexHull(mesh.vertices - origin)
    assert mesh.mass().sum() == pytest.approx(hull.volume, rel=1e-8)
    assert ((points - origin) @ hull.equations[:, :2].T + hull.equations[:, 2]).max() < -margin * (1 - 1e-4)

    # Mixtures of the points lie in their hull.
    mixtures = np.random.default_rng(0).dirichlet(np.full(len(points), 1 / len(points)), 300) @ (points - origin)
    for row in mesh.projector(np.vstack([points, origin + mixtures])).tolil().rows:
        corners = mesh.vertices[row]
        assert np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1).max() <= inner

    kept = mesh.vertices[: np.argmin(KDTree(points).query(mesh.vertices)[0] == 0)]
    width = np.hypot(*np.ptp(points, axis=0)) + 2 * margin
    assert KDTree(kept).query(points)[0].max() <= max(merge, 1e-6 * width) * (1 + 1e-6)
    assert KDTree(kept).query(kept, 2)[0][:, 1].min() >= merge * (1 - 1e-6)


@pytest.mark.parametrize("name", CLOUDS)
def test_the_defaults_follow_the_extent(name):
    points = CLOUDS[name]
    extent = np.hypot(*np.ptp(points, axis=0))
    mesh = Mesh.around(points)
    check(mesh, points, extent / 4, extent / 30, extent / 10, extent / 150)
    assert mesh.n < 2500


@given(
    name=st.sampled_from(list(CLOUDS)),
    margin=st.sampled_from([0.002, 0.1, 1.5]),
    inner=st.sampled_from([0.12, 0.3, 50.0]),
    ratio=st.sampled_from([1, 1.2, 10]),
    merge=st.sampled_from([0, 0.01, 0.4]),
    units=st.sampled_from([(1, 0), (1e-30, 0), (1e30, 0), (300, (500_000, 7_400_000))]),
)
def test_every_promise_holds(name, margin, inner, ratio, merge, units):
    points = CLOUDS[name] * units[0] + units[1]
    margin, inner, outer, merge = units[0] * np.array([margin, inner, ratio * inner, merge])
    check(Mesh.around(points, margin=margin, max_edge=(inner, outer), merge=merge), points, margin, inner, outer, merge)


def test_points_that_are_far_enough_apart_are_the_first_vertices_in_their_order():
    mesh = Mesh.around(pd.DataFrame(np.vstack([SCATTER, SCATTER + 1e-12])), merge=0)
    assert_array_equal(mesh.vertices[: len(SCATTER)], SCATTER)


def test_the_same_points_give_the_same_mesh():
    first, second = Mesh.around(SCATTER), Mesh.around(SCATTER.copy())
    assert_array_equal(first.vertices, second.vertices)
    assert_array_equal(first.triangles, second.triangles)


def test_one_edge_holds_everywhere_and_a_pair_saves_vertices():
    even, graded = Mesh.around(SCATTER, margin=1, max_edge=0.1), Mesh.around(SCATTER, margin=1, max_edge=(0.1, 0.5))
    check(even, SCATTER, 1, 0.1, 0.1, 0.02)
    assert graded.n < even.n / 2
    # Equilateral triangles with the longest edges allowed need the fewest vertices.
    assert even.n < 2 * even.mass().sum() / (np.sqrt(3) / 2 * 0.1**2)


def test_one_point_needs_only_a_margin():
    point = np.array([[3.0, 4.0]])
    check(Mesh.around(point, margin=3), point, 3, 0.2, 1, 0)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([], {}, "at least one point"),
        ([[1, 2], [1, 2]], {}, "all at one place.*Give a margin"),
        ([[0, 0], [1, np.nan]], {}, r"points\[1, 1\] is nan"),
        (np.eye(3), {}, r"shape \(m, 2\)"),
        (SCATTER, {"margin": 0}, "margin must be positive"),
        (SCATTER, {"margin": -1}, "margin must be one finite distance"),
        (SCATTER, {"margin": (1, 2)}, "margin must be one finite distance"),
        (SCATTER, {"margin": 1e-9}, "margin is 1e-09, but .* resolves no less than"),
        (SCATTER, {"margin": 1e9}, "max_edge is .* resolves no less than"),
        (SCATTER, {"merge": np.nan}, "merge must be one finite distance"),
        (SCATTER, {"max_edge": 0}, "max_edge must be positive"),
        (SCATTER, {"max_edge": (1, 2, 3)}, r"shape \(2,\)"),
        (SCATTER, {"max_edge": (2, 1)}, r"\(inner, outer\)"),
        (SCATTER, {"max_edge": 1e-5}, r"about 4.\de\+10 vertices"),
        (SCATTER, {"max_edge": 1e-300}, "the limit is 10,000,000"),
    ],
)
def test_bad_input_is_named(points, options, message):
    with pytest.raises(InvalidInputError, match=message):
        Mesh.around(points, **options)


def test_a_mesh_that_cannot_fit_is_refused_before_it_is_begun(monkeypatch):
    monkeypatch.setattr("sparsegmrf._runtime.memory.available_memory", lambda: 10**8)
    with pytest.raises(TooLargeError, match=r"A mesh of about 4,\d{3},\d{3} vertices"):
        Mesh.around(SCATTER, max_edge=1e-3)
