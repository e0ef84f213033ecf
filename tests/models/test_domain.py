"""Matérn fields on a user's domain, and the coefficients of grids and meshes."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import sparsegmrf as sg
from sparsegmrf.models import Domain, Grid, Lattice, Matern, Mesh


class Circle(Domain):
    """One dimension and two coordinates, through public names alone."""

    dimension = 1

    def __init__(self, n=60, radius=2.0):
        self.angles = 2 * np.pi * np.arange(n) / n
        self.radius = radius
        self.arc = 2 * np.pi * radius / n

    @property
    def coordinates(self):
        return self.radius * np.column_stack([np.cos(self.angles), np.sin(self.angles)])

    def mass(self):
        return np.full(len(self.angles), self.arc)

    def stiffness(self):
        identity = np.eye(len(self.angles))
        differences = identity - np.roll(identity, 1, axis=1)
        return sp.csr_array(differences.T @ differences / self.arc)

    def projector(self, points):
        angles = np.arctan2(points[:, 1], points[:, 0])
        return np.column_stack([np.interp(angles, self.angles, hat, period=2 * np.pi) for hat in np.eye(self.n)])


def circle_with(**members):
    return type("Mine", (Circle,), members)()


def uneven_mesh():
    """Some of its triangles turn clockwise."""
    mesh = Mesh.around(np.random.default_rng(0).uniform(size=(6, 2)), margin=0.3, max_edge=0.4)
    triangles = mesh.triangles.copy()
    triangles[::2] = triangles[::2, ::-1]
    return Mesh(mesh.vertices, triangles)


def areas_of(mesh):
    corners = mesh.vertices[mesh.triangles]
    return np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])) / 2


def random_tensors(rng, count, d):
    roots = rng.normal(size=(count, d, d))
    return roots @ roots.transpose(0, 2, 1)


@pytest.mark.parametrize("alpha", [1, 2, 3])
def test_a_field_on_a_circle_has_the_exact_spectrum(alpha):
    circle = Circle()
    smoothness = alpha - 0.5
    kappa2 = 8 * smoothness / 3.0**2
    tau2 = math.gamma(smoothness) / (math.gamma(alpha) * math.sqrt(4 * math.pi) * kappa2**smoothness * 1.5**2)
    spectrum = tau2 * circle.arc * (kappa2 + (2 * np.sin(circle.angles / 2) / circle.arc) ** 2) ** alpha
    model = Matern(circle, alpha)
    J = model.precision(range=3.0, sigma=1.5).toarray()
    np.testing.assert_allclose(np.linalg.eigvalsh(J), np.sort(spectrum), rtol=1e-8)
    np.testing.assert_allclose(model.field(range=3.0, sigma=1.5).var(), np.mean(1 / spectrum), rtol=1e-8)
    assert model.log_determinant(range=3.0, sigma=1.5).value == pytest.approx(np.log(spectrum).sum())


def test_a_fine_circle_has_the_wrapped_exponential_covariance():
    circle = Circle(600)
    J = Matern(circle, alpha=1).precision(range=4.0, sigma=1.5).toarray()
    kappa = 2 / 4.0
    half = np.pi * circle.radius
    expected = 1.5**2 * np.cosh(kappa * (half - circle.radius * circle.angles)) / np.sinh(kappa * half)
    np.testing.assert_allclose(np.linalg.solve(J, np.eye(600)[0]), expected, rtol=1e-4)


def test_the_pc_prior_of_the_range_follows_the_dimension_and_not_the_coordinates():
    on_circle = Matern(Circle()).pc_distance("range")[0]
    assert on_circle(4.0)[0] == pytest.approx(4.0**-0.5)


def test_a_projector_gets_an_array_and_a_single_column_holds_nodes():
    model = Matern(Circle(4))
    A = model.projector(pd.DataFrame({"x": [1, -2], "y": [1, 0]}))
    assert isinstance(A, sp.csr_array)
    np.testing.assert_allclose(A.toarray(), [[0.5, 0.5, 0, 0], [0, 0, 1, 0]])
    np.testing.assert_array_equal(model.projector([3, 1]).toarray(), np.eye(4)[[3, 1]])
    with pytest.raises(sg.InvalidInputError, match=r"shape \(m, 2\)"):
        model.projector([[1, 2, 3]])


def test_the_starting_range_takes_its_unit_from_distance_across():
    class InDegrees(Circle):
        coordinates = property(lambda self: np.degrees(self.angles)[:, None])

        def distance_across(self, nodes):
            return np.pi * self.radius

    circle = InDegrees()
    start = Matern(circle).starting_values(sp.eye_array(60, format="csr"), None)
    assert start["range"] == pytest.approx(math.sqrt(2 * circle.arc * np.pi * circle.radius))


def test_a_fit_attaches_a_circle_by_two_columns_and_agrees_with_a_periodic_grid():
    rng = np.random.default_rng(0)
    circle = Circle()
    angle = rng.uniform(0, 2 * np.pi, 150)
    data = pd.DataFrame({"east": 2 * np.cos(angle), "north": 2 * np.sin(angle), "along": 2 * angle})
    data["y"] = np.sin(3 * angle) + rng.normal(0, 0.3, 150)
    found = sg.fit("y ~ 1", data, effects={"s": sg.Effect(Matern(circle), on=["east", "north"])})
    line = Matern(Grid(60, spacing=circle.arc, periodic=True))
    expected = sg.fit("y ~ 1", data, effects={"s": sg.Effect(line, on="along")})
    np.testing.assert_allclose(found.predict(data), expected.predict(data), atol=1e-3)
    with pytest.raises(sg.InvalidInputError, match=r"effect 's' .* shape \(m, 2\)"):
        sg.fit("y ~ 1", data, effects={"s": sg.Effect(Matern(circle), on=["east", "north", "along"])})


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"dimension": 1.5}, r"Mine.dimension must be a whole number"),
        ({"n": 0}, r"Mine.n must be a whole number of at least 1"),
        ({"n": 60, "coordinates": np.ones((5, 2))}, r"Mine.coordinates must have a row for each of the 60 nodes"),
        ({"coordinates": np.ones(60)}, r"Mine.coordinates must have a row .* \(60,\)"),
        ({"coordinates": np.full((60, 2), np.nan)}, r"Mine.coordinates must be finite"),
        ({"mass": lambda self: sp.eye_array(60)}, r"Mine.mass\(\) must have shape \(60,\).*summing its rows"),
        ({"mass": lambda self: np.arange(60)}, r"positive and finite, but Mine.mass\(\)\[0\] is 0"),
        ({"stiffness": lambda self: sp.eye_array(5)}, r"Mine.stiffness\(\) must have a row for each of the 60"),
        ({"stiffness": lambda self: sp.eye_array(60, k=1)}, r"Mine.stiffness\(\) must be symmetric"),
        ({"stiffness": lambda self: -Circle.stiffness(self)}, r"at node 0.*check its sign"),
        ({"projector": lambda self, points: np.ones((1, 5))}, r"Mine.projector\(\) .* each of the 60 nodes"),
        ({"projector": lambda self, points: np.ones((2, 60))}, r"each of the 1 points, not 2"),
        ({"projector": lambda self, points: np.full((1, 60), np.nan)}, r"Mine.projector\(\) must be finite"),
        ({"distance_across": lambda self, nodes: -1}, r"Mine.distance_across\(\) must be one finite number"),
    ],
)
def test_an_error_names_the_faulty_member_of_a_domain(members, message):
    def use(domain):
        model = Matern(domain)
        model.field(**model.starting_values(model.projector([[2, 0]]), 1.0))

    with pytest.raises(sg.InvalidInputError, match=message):
        use(circle_with(**members))


def test_what_needs_a_grid_refuses_another_domain():
    with pytest.raises(sg.UnsupportedQueryError, match="On a Circle, slice precision"):
        Matern(Circle()).precision_rows(0, 3, range=1.0, sigma=1.0)
    with pytest.raises(sg.InvalidInputError, match="On a Circle, use"):
        Lattice(Circle())


@pytest.mark.parametrize(
    ("base", "arguments"), [(Grid, [(14, 3)]), (Mesh, [[[0, 0], [2, 0], [0, 2]], [[0, 1, 2]]])], ids=["grid", "mesh"]
)
def test_a_subclass_whose_matrices_take_no_argument_keeps_working(base, arguments):
    class Stiffer(base):
        def mass(self):
            return 2 * super().mass()

        def stiffness(self):
            return 3 * super().stiffness()

        def projector(self, points):
            return super().projector(points[["x", "y"]])

    plain = base(*arguments)
    model = Matern(Stiffer(*arguments))
    C = np.diag(2 * plain.mass())
    K = 2 * C + 3 * plain.stiffness().toarray()
    expected = K @ np.linalg.solve(C, K) / (8 * np.pi)
    np.testing.assert_allclose(model.precision(range=2.0, sigma=1.0).toarray(), expected, atol=1e-12)
    A = model.projector(pd.DataFrame({"name": ["a"], "y": [0.5], "x": [1.0]}))
    np.testing.assert_allclose(A @ plain.coordinates, [[1.0, 0.5]])
    if base is Grid:
        np.testing.assert_allclose(
            model.precision_rows(3, 6, range=2.0, sigma=1.0).toarray(), expected[3:6], atol=1e-12
        )


def test_a_mesh_integrates_linear_functions_exactly_under_piecewise_coefficients():
    rng = np.random.default_rng(1)
    mesh = uneven_mesh()
    areas = areas_of(mesh)
    gradient = np.array([0.7, -1.3])
    x = mesh.vertices @ gradient + 2
    c = rng.uniform(0.5, 2, len(areas))
    H = random_tensors(rng, len(areas), 2)
    corners = x[mesh.triangles]
    midpoints = (corners + np.roll(corners, 1, axis=1)) / 2
    assert mesh.mass(coefficient=c) @ x == pytest.approx(c * areas @ corners.mean(axis=1))
    assert x @ mesh.mass(True, coefficient=c) @ x == pytest.approx(c * areas @ (midpoints**2).mean(axis=1))
    assert x @ mesh.stiffness(coefficient=c) @ x == pytest.approx(c @ areas * (gradient @ gradient))
    assert x @ mesh.stiffness(coefficient=H) @ x == pytest.approx(areas @ (H @ gradient @ gradient))


@pytest.mark.parametrize("shape", [(5,), (4, 5), (3, 4, 3)])
def test_a_grid_integrates_linear_functions_exactly_under_piecewise_coefficients(shape):
    rng = np.random.default_rng(2)
    d = len(shape)
    grid = Grid(shape, spacing=rng.uniform(0.5, 2, d))
    volume = math.prod(grid.spacing)
    gradient = rng.normal(size=d)
    x = grid.coordinates @ gradient
    # The field is constant along an axis in the outer halves of the cells at its ends.
    cells = np.argwhere(grid.mask)
    sloping = np.where((cells == 0) | (cells == np.array(shape) - 1), 0.5, 1.0)
    shares = np.where(np.eye(d, dtype=bool), sloping[:, :, None], sloping[:, :, None] * sloping[:, None, :])
    c = rng.uniform(0.5, 2, grid.n)
    H = random_tensors(rng, grid.n, d)
    np.testing.assert_allclose(grid.mass(coefficient=c), volume * c)
    assert x @ grid.stiffness(coefficient=c) @ x == pytest.approx(volume * c @ sloping @ gradient**2)
    assert x @ grid.stiffness(coefficient=H) @ x == pytest.approx(
        volume * (H * shares).sum(axis=0) @ gradient @ gradient
    )


def test_a_tensor_on_a_mesh_equals_a_stretched_and_sheared_mesh():
    mesh = uneven_mesh()
    stretch = np.array([[2.0, 0.7], [-0.3, 0.6]])
    stretched = Mesh(mesh.vertices @ stretch.T, mesh.triangles)
    determinant = np.linalg.det(stretch)
    G = mesh.stiffness(coefficient=determinant * np.linalg.inv(stretch.T @ stretch))
    np.testing.assert_allclose(G.toarray(), stretched.stiffness().toarray(), atol=1e-12)
    np.testing.assert_allclose(mesh.mass(coefficient=determinant), stretched.mass())


@pytest.mark.parametrize("shape", [(1,), (2, 5), (1, 4), (4, 3, 2)])
@pytest.mark.parametrize("periodic", [False, True])
def test_a_diagonal_tensor_on_a_grid_equals_other_spacings(shape, periodic):
    rng = np.random.default_rng(3)
    mask = rng.random(shape) < 0.8
    stretch = rng.uniform(0.5, 2, len(shape))
    G = Grid(shape, mask, periodic=periodic).stiffness(coefficient=np.diag(stretch.prod() / stretch**2))
    expected = Grid(shape, mask, stretch, periodic=periodic).stiffness()
    np.testing.assert_allclose(G.toarray(), expected.toarray(), atol=1e-12)


def test_plane_waves_are_eigenvectors_of_a_tensor_on_a_torus():
    grid = Grid((8, 6), spacing=(0.5, 2.0), periodic=True)
    H = np.array([[2.0, -0.8], [-0.8, 1.0]])
    phase = 2 * np.pi * np.array([1 / 8, 2 / 6])
    wave = np.cos(np.argwhere(grid.mask) @ phase)
    one_sided = 2 * np.sin(phase / 2) / grid.spacing
    central = np.sin(phase) / grid.spacing
    eigenvalue = np.diag(H) @ one_sided**2 + 2 * H[0, 1] * central.prod()
    np.testing.assert_allclose(grid.stiffness(coefficient=H) @ wave, eigenvalue * wave, atol=1e-12)


@pytest.mark.parametrize("kind", ["grid", "mesh"])
def test_stiffness_is_linear_and_semidefinite_on_one_pattern(kind):
    rng = np.random.default_rng(4)
    domain = Grid((6, 5), rng.random((6, 5)) < 0.8, periodic=(True, False)) if kind == "grid" else uneven_mesh()
    count = domain.n if kind == "grid" else len(domain.triangles)
    H = random_tensors(rng, count, 2)
    indefinite = np.array([[0.0, 1.0], [1.0, 0.0]])
    G, cross, both, zero = (domain.stiffness(coefficient=c) for c in (H, indefinite, H - 2 * indefinite, 0 * H))
    np.testing.assert_allclose(both.toarray(), (G - 2 * cross).toarray(), atol=1e-12)
    np.testing.assert_array_equal(G.toarray(), G.toarray().T)
    assert np.linalg.eigvalsh(G.toarray())[0] > -1e-12
    np.testing.assert_array_equal(zero.indices, G.indices)
    np.testing.assert_array_equal(domain.stiffness(coefficient=0).indices, domain.stiffness().indices)


@pytest.mark.parametrize("domain", [Grid((1, 3)), Mesh([[0, 0], [1, 0], [0, 1]], [[0, 1, 2]])], ids=["grid", "mesh"])
def test_a_bad_coefficient_is_refused(domain):
    with pytest.raises(sg.InvalidInputError, match=r"one for each (kept cell|triangle), but its shape is \(2, 2\)"):
        domain.mass(coefficient=np.eye(2))
    with pytest.raises(sg.InvalidInputError, match=r"tensor of shape \(2, 2\) .* its shape is \(7,\)"):
        domain.stiffness(coefficient=np.ones(7))
    with pytest.raises(sg.InvalidInputError, match="must be finite"):
        domain.stiffness(coefficient=np.nan)
    with pytest.raises(sg.InvalidInputError, match=r"symmetric, but coefficient\[0, 1\] is 2"):
        domain.stiffness(coefficient=[[1, 2], [0, 1]])
