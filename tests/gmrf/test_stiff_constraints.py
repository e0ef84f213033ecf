"""Constraints that all but fix their nodes, against closed forms: each answer is right, or comes with a warning."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from sparsegmrf.solvers.constrained import cancellation
from tests.dense import check_moments, on_subspace
from tests.gmrf.test_many_constraints import banded, kinds, method_of, short_rows
from tests.limits import LOWERED_LIMIT, dense_limit
from tests.matrices import seeds


def growth(n, rate):
    return sp.eye_array(n - 1, n, k=1) - rate * sp.eye_array(n - 1, n)


def decay(n, rate, unit=1.0):
    """The field of unit · x, where x₀ is N(1, 1) and xₜ₊₁ = rate · xₜ, and its mean, which is also its spread."""
    unit = np.broadcast_to(unit, n)
    start = np.eye(n)[0] / unit
    field = sg.GMRF(sp.diags_array(start**2), start).constrain(growth(n, rate) @ sp.diags_array(1 / unit))
    return field, unit * rate ** np.arange(n)


@pytest.mark.parametrize("weight", [1e-5, 1e-7, 1e-9, 1e-12])
def test_a_node_with_a_tiny_share_of_another_is_not_fixed(weight):
    field = sg.GMRF(np.eye(2), [0.0, 1.0]).constrain([1.0, -weight])
    shape = np.array([weight, 1.0])
    assert_allclose(field.mean(), shape)
    assert_allclose(field.var(), shape**2)
    assert_allclose(field.linear_var([[3.0, 0.0], [1.0, -weight]]), [9 * weight**2, 0.0])


@settings(max_examples=20)
@given(st.floats(0.5, 1.0), seeds)
def test_a_short_decay_in_any_units_keeps_its_digits(rate, seed):
    field, shape = decay(16, rate, 10 ** np.random.default_rng(seed).uniform(-3, 3, 16))
    assert_allclose(field.mean(), shape, rtol=1e-5)
    assert_allclose(field.var(), shape**2, rtol=1e-5)
    assert_allclose(field.linear_var(np.eye(16)), shape**2, rtol=1e-5)
    assert_allclose(field.cov(np.arange(16)), np.outer(shape, shape), rtol=1e-5)


def test_covariances_on_the_edges_keep_their_digits():
    shape = 0.5 ** np.arange(30)
    J = banded(np.random.default_rng(0), 30)
    found = sg.GMRF(J).constrain(growth(30, 0.5))._precision.covariances()
    edges = J.sorted_indices().tocoo()
    assert_allclose(found, shape[edges.row] * shape[edges.col] / (shape @ J @ shape), rtol=1e-6)


@pytest.mark.users_limit
@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5])
def test_a_decay_to_below_rounding_has_a_density_at_its_own_draws(rate):
    field, shape = decay(100, rate)
    x = field.sample(5, rng=0)
    assert_allclose(field.logpdf(x), -0.5 * (np.log(2 * np.pi * shape @ shape) + (x[:, 0] - 1) ** 2))
    assert field.logpdf(x[0] + 1e-10 * np.eye(100)[80]) == -np.inf


def test_lost_digits_are_reported_where_solves_would_be_too_many(monkeypatch):
    monkeypatch.setattr(cancellation, "_CHEAP", 0)
    field = sg.GMRF(sp.eye_array(20)).constrain(sp.kron(sp.eye_array(10), [[1.0, -1e-7]]))
    with pytest.warns(sg.IllConditionedWarning, match="`cov` of a few nodes"):
        field.var()
    with pytest.warns(sg.IllConditionedWarning):
        field.linear_var(np.eye(20))
    assert_allclose(field.cov([0]), 1e-14)


@pytest.mark.parametrize("n", [60, 100])
def test_growth_from_a_fixed_start_warns(n):
    with dense_limit(320):
        free = sg.GMRF(sp.eye_array(n)).constrain(growth(n, 2.0))
        with pytest.warns(sg.IllConditionedWarning, match="too nearly implied"):
            free.constrain(np.eye(n)[0])
        with pytest.warns(sg.IllConditionedWarning, match="too nearly implied"):
            free.condition([0], [0.0])
        # These are the units that the warning asks for.
        level = sg.GMRF(sp.diags_array(4.0 ** np.arange(n))).constrain(growth(n, 1.0))
        assert_array_equal(level.constrain(np.eye(n)[0]).var(), 0)


@kinds
def test_the_rows_of_the_constraints_have_no_variance_and_no_warning(kind):
    rng = np.random.default_rng(1)
    J = banded(rng)
    A = np.vstack([short_rows(kind, rng), rng.standard_normal(120)])
    with dense_limit(LOWERED_LIMIT):
        assert_allclose(sg.GMRF(J).constrain(A).linear_var(A), 0, atol=1e-25)


@kinds
def test_an_update_builds_on_an_elimination(kind):
    rng = np.random.default_rng(1)
    A = np.vstack([short_rows(kind, rng), rng.standard_normal(120)])
    with dense_limit(LOWERED_LIMIT):
        field = sg.GMRF(banded(rng), 1.0).constrain(A, 1.0)
        for node in (3, 100):
            field = field.observe([1.0], at=[node], noise_variance=0.5, update=True)
    assert method_of(field).__name__ == "LowRankFactor"
    check_moments(field, *on_subspace(field.precision, field.potential, A, np.ones(len(A)))[:2])


@kinds
def test_a_field_that_is_definite_only_on_the_subspace_is_right_or_gets_a_remedy(kind):
    rng = np.random.default_rng(1)
    J = banded(rng)
    A = short_rows(kind, rng)
    gram = sp.csr_array(A.T @ A)
    expected = on_subspace(J, 1.0, A)[:2]
    with dense_limit(LOWERED_LIMIT):
        check_moments(sg.GMRF(J - 20 * gram, 1.0).constrain(A), *expected)
    with dense_limit(320):
        with pytest.raises(sg.NotPositiveDefiniteError, match="multiple of AᵀA"):
            sg.GMRF(J - 20 * gram, 1.0).constrain(A).mean()
        check_moments(sg.GMRF(J - 20 * gram + 30 * gram, 1.0).constrain(A), *expected)


@pytest.mark.parametrize("n", [300, 900])
@pytest.mark.parametrize("roots", [[0.9], [1.11], [1.11, 0.9], [1.11, 1.35], [-1.35, -1.11, -0.99], [-0.9, -0.9, 1.05]])
def test_a_well_conditioned_recursion_is_imposed_whether_its_solutions_grow_or_fade(roots, n):
    rng = np.random.default_rng(0)
    count = n - len(roots)
    A = sum(weight * np.eye(count, n, lag) for lag, weight in enumerate(np.poly(roots)))
    e = rng.standard_normal(count)
    h = rng.standard_normal(n)
    field = sg.GMRF(sp.eye_array(n), h).constrain(sp.csr_array(A), e)
    basis = np.linalg.qr(A.T, mode="complete")[0][:, count:]
    mean = np.linalg.solve(np.vstack([A, basis.T]), np.append(e, basis.T @ h))
    np.testing.assert_allclose(field.mean(), mean, atol=1e-9 * np.abs(mean).max())
    np.testing.assert_allclose(field.var(), np.square(basis).sum(axis=1), atol=1e-9)
    assert field.logpdf(field.mean()) == pytest.approx(-0.5 * len(roots) * np.log(2 * np.pi))


def test_a_long_fading_recursion_neither_overflows_nor_loses_its_values():
    n = 20_000
    A = sp.eye_array(n - 1, n) - 0.9 * sp.eye_array(n - 1, n, k=1)
    field = sg.GMRF(sp.eye_array(n)).constrain(A, 0.1)
    # The solutions are 1 + c · fading, and the mean is the one nearest to 0.
    fading = 0.9 ** np.arange(n)[::-1]
    np.testing.assert_allclose(field.mean(), 1 - fading * fading.sum() / (fading @ fading), atol=1e-12)
    np.testing.assert_allclose(field.var(), fading**2 / (fading @ fading), atol=1e-12)
