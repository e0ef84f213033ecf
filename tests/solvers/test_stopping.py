"""Every iterative solver is right at every node, whatever the units, the level and the observations' precision."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sparsegmrf as sg
from benchmarks.workloads import lattice, shifted
from sparsegmrf.solvers import BeliefPropagation, ConjugateGradient, Petsc, belief_propagation
from sparsegmrf.solvers.iterative.stopping import StoppingRule
from sparsegmrf.solvers.petsc import ranks
from tests.backends import require
from tests.matrices import frustrated, grid, seeds
from tests.reference import reference_case

KRYLOV = {
    "gabp": BeliefPropagation(),
    "feedback": BeliefPropagation(feedback=2),
    "jacobi": ConjugateGradient(preconditioner="jacobi"),
    "amg": ConjugateGradient(preconditioner="amg"),
    "petsc": Petsc(),
    "petsc with gamg": Petsc(preconditioner="gamg"),
    "petsc with jacobi": Petsc(preconditioner="jacobi"),
    "petsc with mumps": Petsc("mumps"),
}
PLAIN = {
    "sequential": BeliefPropagation(schedule="sequential"),
    "synchronous": BeliefPropagation(schedule="synchronous"),
    "residual": BeliefPropagation(schedule="residual"),
    "damped with feedback": BeliefPropagation(schedule="sequential", damping=0.2, feedback=2),
}
SOLVERS = KRYLOV | PLAIN | {"cholesky": "cholesky"}
ITERATIVE = [*KRYLOV, *PLAIN]


def named(name):
    if name.startswith("petsc"):
        require("petsc4py")
    return SOLVERS[name]


def in_units(J, units):
    """The precision of x / units."""
    return sp.csr_array(sp.diags_array(units) @ J @ sp.diags_array(units))


def cornered(side, solver, variance=1e-8):
    corners = [0, side - 1, side * (side - 1), side * side - 1]
    prior = sg.models.Lattice((side, side)).field(precision=1.0, solver=solver)
    return prior.observe([100.0, 101, 102, 103], at=corners, noise_variance=variance)


@pytest.mark.parametrize(
    "name",
    [*KRYLOV, *(pytest.param(name, marks=pytest.mark.slow) for name in ("sequential", "synchronous", "residual"))],
)
def test_precise_corners_reach_the_middle_of_a_lattice(name):
    mean = cornered(60, named(name)).mean()
    assert mean[1830] == pytest.approx(101.508, abs=1e-3)
    assert_allclose(mean, cornered(60, "cholesky").mean(), rtol=1e-6)


@pytest.mark.parametrize("variance", [1e-8, 1e-14, 1e-100])
@pytest.mark.parametrize("name", KRYLOV)
def test_precise_corners_leave_covariances_draws_and_estimates_right(name, variance):
    field = cornered(20, named(name), variance)
    exact = cornered(20, "cholesky", variance)
    nodes = [0, 1, 210]
    scale = np.outer(exact.std()[nodes], exact.std()[nodes])
    assert_allclose(field.cov(nodes) / scale, exact.cov(nodes) / scale, atol=1e-6)
    value, error = field.estimate_var(20, rng=0)
    assert (np.abs(value - exact.var()) <= 8 * error + 1e-6 * value).all()
    if not name.startswith(("gabp", "feedback")):
        scores = ((field.sample(20, rng=0) - exact.mean()) / exact.std())[:, 20:380]
        assert 0.7 < scores.std() < 1.4


@pytest.mark.parametrize("name", ITERATIVE)
@settings(max_examples=10)
@given(seeds, st.sampled_from([0, 2, 12]), st.sampled_from([0.0, 1e6]), st.booleans())
def test_any_units_level_and_precision_give_the_factors_answer(name, seed, decades, level, signed):
    rng = np.random.default_rng(seed)
    side = int(rng.integers(3, 8 if name in PLAIN else 24))
    n = side * side
    units = 10 ** rng.uniform(-decades, decades, n)
    J = in_units(frustrated(side, 0.95) if signed else lattice(side, side), units)
    nodes = rng.choice(n, 1 + n // 8, replace=False)
    y = (level + rng.standard_normal(len(nodes))) / units[nodes]
    variance = 10 ** rng.uniform(-16, 0, len(nodes)) / units[nodes] ** 2
    field = sg.GMRF(J, solver=named(name)).observe(y, at=nodes, noise_variance=variance)
    exact = sg.GMRF(J, solver="cholesky").observe(y, at=nodes, noise_variance=variance)
    assert_allclose(field.mean() * units, exact.mean() * units, rtol=0, atol=1e-4 if level else 1e-6)
    asked = [nodes[0], rng.integers(n)]
    scale = np.outer(exact.std()[asked], exact.std()[asked])
    assert_allclose(field.cov(asked) / scale, exact.cov(asked) / scale, atol=1e-6)


@pytest.mark.parametrize(("decades", "variance"), [(0, 1e-8), (0, 1e-16), (6, 1e-12)])
@pytest.mark.parametrize("name", [*KRYLOV, "cholesky"])
def test_constraints_hold_beside_precise_observations_and_in_mixed_units(name, decades, variance):
    free = cornered(12, "cholesky", variance)
    units = 10 ** np.random.default_rng(0).uniform(-decades, decades, 144)
    A = np.array([np.ones(144), np.arange(144) % 3 == 0]) / units
    e = A @ np.full(144, 105.0)
    gain = np.linalg.solve(A @ free.cov() @ A.T, A @ free.cov()).T
    covariance = free.cov() - gain @ A @ free.cov()
    field = sg.GMRF(in_units(free.precision, units), free.potential * units, solver=named(name)).constrain(A * units, e)
    assert_allclose(field.mean() * units, free.mean() + gain @ (e - A @ free.mean()), rtol=1e-8)
    nodes = [0, 1, 70]
    scale = np.sqrt(np.outer(covariance[nodes, nodes], covariance[nodes, nodes]))
    found = field.cov(nodes) * np.outer(units[nodes], units[nodes])
    assert_allclose(found / scale, covariance[np.ix_(nodes, nodes)] / scale, atol=1e-6)


def test_a_constraint_does_not_fix_a_node_just_because_its_units_are_small():
    field = sg.GMRF(np.diag([1e20, 1.0])).constrain([1.0, -1e-10])
    assert_allclose(field.var(), [0.5e-20, 0.5])
    assert_allclose(field.cov(), [[0.5e-20, 0.5e-10], [0.5e-10, 0.5]])


@pytest.mark.parametrize("name", ITERATIVE)
def test_a_solution_that_decays_or_is_zero_or_tiny_elsewhere_is_answered(name):
    strip = shifted(lattice(2, 150), 1.0)
    J = sp.block_diag([strip, grid(3, 3), 1e-24 * grid(3, 3)], format="csr")
    h = np.zeros(318)
    h[0] = 1.0
    column = sg.GMRF(J, h, solver=named(name)).mean()
    assert_allclose(column, sg.GMRF(J, h).mean(), rtol=1e-5, atol=1e-10)
    h[-1] = 1e-24
    assert_allclose(sg.GMRF(J, h, solver=named(name)).mean()[-9:], np.linalg.inv(grid(3, 3).toarray())[-1], rtol=1e-5)


def with_precise_sums(solver, variance):
    """The sums' rows hide the rest of the residual, and J's least eigenvalues hide from the mean's own iteration."""
    rng = np.random.default_rng(0)
    A = sp.csr_array((rng.uniform(0.5, 1, 6), (np.arange(6) // 3, rng.choice(64, 6, replace=False))), shape=(2, 64))
    return sg.GMRF(grid(8, 8), solver=solver).observe([100.0, 101.0], A=A, noise_variance=variance)


@pytest.mark.parametrize("name", KRYLOV)
def test_precise_observations_of_sums_are_answered(name):
    assert_allclose(with_precise_sums(named(name), 1e-8).mean(), with_precise_sums("cholesky", 1e-8).mean(), rtol=1e-5)


@pytest.mark.parametrize("name", KRYLOV)
def test_an_error_that_rounding_leaves_is_estimated_in_a_warning(name):
    with pytest.warns(sg.IllConditionedWarning, match="relative error of about") as caught:
        mean = with_precise_sums(named(name), 1e-13).mean()
    estimate = float(str(caught[-1].message).split("about ")[1].split(". ")[0])
    exact = with_precise_sums("cholesky", 1e-7).mean()
    assert np.abs(mean / exact - 1).max() < 10 * estimate < 1


@pytest.mark.parametrize(
    "solver",
    [
        BeliefPropagation(max_iter=5),
        BeliefPropagation(max_iter=5, schedule="synchronous"),
        ConjugateGradient(max_iter=5, preconditioner="jacobi"),
    ],
)
def test_a_small_residual_with_a_large_error_raises_with_an_estimate(solver):
    with pytest.raises(sg.ConvergenceError, match="error may be about") as caught:
        cornered(20, solver, 1e-12).mean()
    assert caught.value.history[-1] < 1e-8


def pose_graph(folder):
    factors = np.load(folder / "factors.npz")
    count = len(factors["u"])
    shape = 3 * count, 3 * (factors["v"].max() + 1)
    ends = [sp.bsr_array((factors[f"H{end}"], factors[end], np.arange(count + 1)), shape=shape) for end in "uv"]
    H = sp.csr_array(ends[0] + ends[1])
    W = sp.bsr_array((factors["W"], np.arange(count), np.arange(count + 1)))
    return H.T @ W @ H + sp.diags_array(1e6 * (np.arange(shape[1]) < 3)), H.T @ (W @ factors["z"].ravel())


@pytest.mark.slow
@pytest.mark.reference
@pytest.mark.parametrize("name", ["gabp", "feedback", "jacobi", "amg"])
def test_an_ill_conditioned_pose_graph_is_solved(name):
    folder, _ = reference_case("mit_pose_graph")
    expected = np.load(folder / "expected.npz")["mean"].ravel()
    with warnings.catch_warnings():
        # J is on the verge of the warning, which the right answer may come with.
        warnings.simplefilter("ignore", sg.IllConditionedWarning)
        mean = sg.GMRF(*pose_graph(folder), solver=named(name)).mean()
    assert np.abs(mean - expected).max() < 1e-4 * np.abs(expected).max()


def test_the_reported_residual_is_in_the_callers_units_and_tol_bounds_it():
    units = 10 ** np.random.default_rng(0).uniform(-8, 8, 100)
    J = in_units(grid(10, 10), units)
    result = belief_propagation(J, units, tol=1e-6)
    assert result.residual == pytest.approx(np.linalg.norm(J @ result.mean - units) / np.linalg.norm(units), rel=1e-3)
    assert result.residual <= 1e-6
    # No float64 vector has a small residual for this h. A field reports none, and answers.
    h = 1.0 * (units == units.min())
    with pytest.raises(sg.ConvergenceError, match="rounding allows no less"):
        belief_propagation(J, h)
    assert_allclose(sg.GMRF(J, h, solver="gabp").mean(), sg.GMRF(J, h).mean(), rtol=1e-7)


def test_an_ordinary_solve_checks_its_rows_only_a_few_times(monkeypatch):
    checks = []
    check = StoppingRule.check
    monkeypatch.setattr(StoppingRule, "check", lambda *given, **more: checks.append(1) or check(*given, **more))
    result = belief_propagation(grid(150, 150), np.random.default_rng(0).standard_normal(22_500))
    assert 1 <= len(checks) <= 3
    assert result.iterations <= np.argmax(result.history <= 1e-8) + 5


def test_petsc_refuses_a_direct_solve_that_leaves_a_large_residual(monkeypatch):
    require("petsc4py")
    factor = Petsc("mumps").factor(grid(5, 5))
    monkeypatch.setattr(factor._system(), "_inverse", lambda b, *_: np.zeros(len(b)))
    with pytest.raises(sg.ConvergenceError, match=r"residual of 1.*MUMPS"):
        factor.solve(np.ones(25))


@pytest.mark.parametrize("scalar", [np.complex128, np.float32])
def test_petsc_for_other_numbers_is_refused(scalar, monkeypatch):
    build = SimpleNamespace(ScalarType=scalar, init=lambda _: None)
    monkeypatch.setattr(ranks, "import_extra", lambda *_: build)
    with pytest.raises(sg.InvalidInputError, match=f"built for {np.dtype(scalar)}"):
        ranks.libraries.__wrapped__()
