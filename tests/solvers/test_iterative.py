"""Conjugate gradients, multigrid, draws without a factor, and the estimates."""

import sys

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from benchmarks.workloads import laplacian, lattice, rough, shifted
from sparsegmrf.solvers import ConjugateGradient
from sparsegmrf.solvers.iterative import drawing, multigrid, products
from tests.dense import draw_covariance, on_subspace
from tests.gmrf.test_constraints import islands
from tests.matrices import check_witness, random_definite, seeds


def iterations(J, preconditioner):
    steps, h = [], np.random.default_rng(0).standard_normal(J.shape[0])
    solver = ConjugateGradient(preconditioner=preconditioner, callback=lambda *step: steps.append(step))
    assert np.linalg.norm(J @ sg.GMRF(J, h, solver=solver).mean() - h) <= 1e-8 * np.linalg.norm(h)
    return len(steps)


@given(st.integers(1, 60), st.integers(1, 19), seeds)
def test_each_column_of_a_block_meets_the_tolerance_on_its_own_scale(n, k, seed):
    rng, J = np.random.default_rng(seed), random_definite(n, 4, seed)
    b, sizes = rng.standard_normal((n, k)), 10.0 ** rng.integers(-200, 200, k)
    b[:, rng.integers(k)] = 0
    x = ConjugateGradient().factor(J).solve(b * sizes) / sizes
    assert (np.linalg.norm(J @ x - b, axis=0) <= 1.001e-8 * np.linalg.norm(b, axis=0)).all()


@pytest.mark.parametrize("preconditioner", ["jacobi", "amg"])
@pytest.mark.parametrize("columns", [(), (5,)])
def test_threads_change_no_bit(preconditioner, columns, monkeypatch):
    monkeypatch.setattr(products, "_LEAST_WORK", 3000)
    J, b = shifted(lattice(20, 20, 20)), np.random.default_rng(0).standard_normal((8000, *columns))
    factor, found = ConjugateGradient(preconditioner=preconditioner).factor(J), []
    for count in 1, 3:
        with sg.threads(count):
            found.append(factor.solve(b))
    assert_array_equal(*found)
    assert_allclose(found[0], sg.solvers.cholesky(J).solve(b), atol=1e-6)


def test_multigrid_needs_few_iterations_at_any_size_and_auto_knows_when(monkeypatch):
    small, large, easy = rough(14), rough(30), shifted(lattice(50, 50))
    assert iterations(large, "auto") == iterations(large, "amg") <= 1.5 * iterations(small, "amg") < 40
    assert iterations(easy, "auto") == iterations(easy, "jacobi") > 40
    monkeypatch.setitem(sys.modules, "pyamg", None)
    assert iterations(small, "auto") > 100
    with pytest.raises(sg.MissingExtraError, match="'amg'"):
        iterations(small, "amg")


@pytest.mark.parametrize("shift", [1e-2, 1e-6])
def test_auto_does_not_coarsen_a_social_graph_with_hubs(shift, monkeypatch):
    monkeypatch.delattr(multigrid.Coarsening, "extend")
    # Early nodes attract most of the later ones' edges.
    later = np.repeat(np.arange(1, 5000), 4)
    earlier = (later * np.random.default_rng(0).random(len(later)) ** 2).astype(int)
    J = shifted(laplacian(5000, later, earlier), shift)
    assert iterations(J, "auto") == iterations(J, "jacobi") < 100


def test_auto_keeps_the_multigrid_of_a_cube_whose_levels_it_has_paid_for():
    J = shifted(lattice(30, 30, 30), 1e-3)
    assert iterations(J, "auto") == iterations(J, "amg") < 20


def test_multigrid_needs_few_iterations_in_mixed_units():
    units = sp.diags_array(10 ** np.random.default_rng(0).uniform(-2, 2, 2500))
    assert iterations(units @ shifted(lattice(50, 50), 1e-2) @ units, "amg") < 20


def test_multigrid_copes_where_nothing_coarsens():
    assert iterations(abs(shifted(lattice(80, 80), 0.01)), "amg") < 200


@pytest.mark.parametrize("preconditioner", ["jacobi", "amg"])
def test_negative_curvature_that_the_probe_misses_is_met_on_the_way(preconditioner):
    J = shifted(lattice(3000), -1e-4)
    ConjugateGradient(preconditioner="jacobi").factor(J)
    with pytest.raises(sg.NotPositiveDefiniteError, match="indefinite") as caught:
        sg.GMRF(J, 1.0, solver=ConjugateGradient(preconditioner=preconditioner)).mean()
    check_witness(J, caught.value)


def test_a_tolerance_that_is_not_met_raises_with_the_history():
    J, h = shifted(lattice(30, 30), 1e-6), np.cos(np.arange(900))
    with pytest.raises(sg.ConvergenceError, match="Raise max_iter") as caught:
        sg.GMRF(J, h, solver=ConjugateGradient(max_iter=7)).mean()
    assert len(caught.value.history) == 8
    with pytest.raises(sg.ConvergenceError, match="Raise tol"):
        sg.GMRF(J, h, solver=ConjugateGradient(tol=1e-17)).mean()


def curved(solver="cg"):
    second = sp.csr_array(np.diff(np.eye(30), 2, axis=0))
    return (
        sg.Potentials(30)
        .add_linear(second, precision=2.0)
        .add_differences([0], [9])
        .add_nodes([0, 29], 1.0)
        .build(solver)
    )


ROOTED = {
    "dominant": lambda: sg.GMRF(abs(shifted(lattice(5, 6))), solver="cg"),
    "terms": curved,
    "observed and conditioned": lambda: (
        curved().observe([1.0], A=[np.arange(30.0)], noise_variance=9).condition([4], [1])
    ),
    "matern": lambda: sg.models.Matern(sg.models.Grid((3, 3, 4))).field(range=2, sigma=1, solver="cg"),
}


@pytest.mark.parametrize("name", ROOTED)
def test_draws_come_by_perturbation_where_a_root_is_known(name, monkeypatch, tmp_path):
    monkeypatch.delattr(drawing, "inverse_root")
    field = ROOTED[name]()
    covariance = np.linalg.inv(field.precision.toarray())
    assert_allclose(draw_covariance(field), covariance, atol=1e-6 * covariance.max())
    field.save(tmp_path / "field.npz")
    assert_array_equal(sg.load(tmp_path / "field.npz").sample(3, rng=0), field.sample(3, rng=0))


def test_other_draws_come_by_lanczos():
    field = sg.GMRF(curved().precision, solver="cg")
    covariance = np.linalg.inv(field.precision.toarray())
    assert field._precision.factor()._extra_noise == 0
    assert_allclose(draw_covariance(field), covariance, atol=1e-6 * covariance.max())


def with_border():
    R, sums = islands(40)
    A = sp.hstack([sp.eye_array(R.shape[0]), np.ones((R.shape[0], 1))])
    return sp.block_diag([R, [[0.0]]]) + A.T @ A, sp.hstack([sums, sp.csr_array((40, 1))])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("J", "A"),
    [
        (shifted(lattice(6, 6, 6)), None),
        (shifted(lattice(12, 12), 0.5) @ shifted(lattice(12, 12), 0.5), None),
        (lattice(6, 6, 5), np.ones((1, 180))),
        with_border(),
    ],
    ids=["dominant", "lanczos", "sum to zero", "border"],
)
def test_errors_divided_by_the_standard_errors_have_unit_spread(J, A):
    A = np.zeros((1, J.shape[0])) if A is None else A
    field, (_, covariance, logdet) = sg.GMRF(J, solver="cg").constrain(A), on_subspace(J, 0, A)
    value, error = np.array([field.estimate_var(48, rng=seed) for seed in range(20)]).transpose(1, 0, 2)
    scores = (value - covariance.diagonal())[error > 0] / error[error > 0]
    assert 0.9 < scores.std() < 1.25
    assert abs(scores.mean()) < 0.45
    assert_allclose(value[error == 0], np.tile(covariance.diagonal(), (20, 1))[error == 0], atol=1e-7)
    value, error = np.array([field.estimate_logdet(12, rng=seed) for seed in range(30)]).T
    assert 0.7 < np.sqrt(np.mean(((value - logdet) / error) ** 2)) < 1.5


def test_an_improper_prior_has_an_estimate_and_exact_queries_name_the_estimates():
    prior = sg.models.Lattice((9, 9)).field(solver="cg")
    value, error = prior.estimate_logdet(rng=0)
    assert abs(value - sg.models.Lattice((9, 9)).field().logdet()) < 3 * error < 4
    posterior = prior.observe(1.0, noise_variance=1.0)
    for query, other in (posterior.var, "estimate_var"), (posterior.logdet, "estimate_logdet"):
        with pytest.raises(sg.UnsupportedQueryError, match=other):
            query()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ConjugateGradient(tol=0), "tol must be"),
        (lambda: ConjugateGradient(max_iter=0), "max_iter must be"),
        (lambda: ConjugateGradient(preconditioner="ilu"), "preconditioner must be"),
        (lambda: sg.solvers.Petsc("lu"), "method must be"),
        (lambda: curved().estimate_var(1), "samples must be"),
    ],
)
def test_bad_settings_are_named(call, message):
    with pytest.raises(sg.InvalidInputError, match=message):
        call()
