"""Fields from a dense mean and covariance."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from tests.matrices import definite_matrices, equicorrelated, lattice, seeds, shifted

pytestmark = pytest.mark.parametrize("solver", ["auto", "cholesky"])


def inverse(J):
    cov = np.linalg.inv(J)
    return 0.5 * (cov + cov.T)


@given(definite_matrices(80), st.sampled_from([0, 12]), seeds)
def test_the_zeros_of_the_precision_are_recovered_in_any_units(solver, J, decades, seed):
    rng, J = np.random.default_rng(seed), J.toarray()
    scale = 10 ** rng.uniform(-decades, decades, len(J))
    mean, units = scale * rng.standard_normal(len(J)), np.outer(scale, scale)
    field = sg.GMRF.from_moments(mean, inverse(J) * units, solver=solver)
    assert field.precision.nnz == np.count_nonzero(J)
    assert_allclose(field.precision.toarray() * units, J, rtol=0, atol=1e-11)
    assert_array_equal(field.mean(), mean)


@pytest.mark.parametrize("ridge", [1e-4, 1e-6, 1e-8])
def test_dropping_entries_leaves_an_ill_conditioned_covariance_as_it_was(solver, ridge):
    J = shifted(lattice(6, 7), ridge).toarray()
    field = sg.GMRF.from_moments(0, inverse(J), solver=solver)
    assert_array_equal(field.precision.toarray() != 0, J != 0)
    assert_allclose(field.cov(), inverse(J), rtol=16 * np.finfo(float).eps * np.linalg.cond(J))


@pytest.mark.parametrize(("steps", "entries"), [(300, 5 * 40 - 6), (1, 40 * 40)])
def test_zeros_are_given_up_rather_than_digits(solver, steps, entries, monkeypatch):
    monkeypatch.setattr("sparsegmrf.gmrf.moments._MOST_STEPS", steps)
    twice_summed = np.tri(40) @ np.tri(40)
    cov = 0.37 * twice_summed @ twice_summed.T
    field = sg.GMRF.from_moments(0, cov, solver=solver)
    assert field.precision.nnz == entries
    assert_allclose(field.var(), cov.diagonal(), rtol=1e-8)


def test_a_weak_edge_is_kept(solver):
    J = np.array([[1, 0.5, 1e-12], [0.5, 1, 0], [1e-12, 0, 1]])
    assert_allclose(sg.GMRF.from_moments(0, inverse(J), solver=solver).precision.toarray(), J, rtol=1e-3)


@pytest.mark.parametrize(("correlation", "kind"), [(-0.6, "indefinite"), (-0.5, "semidefinite")])
def test_a_covariance_that_is_not_definite_is_named_as_such(solver, correlation, kind):
    cov = equicorrelated(correlation)
    with pytest.raises(sg.NotPositiveDefiniteError, match="The covariance is not") as caught:
        sg.GMRF.from_moments(0, cov, labels=["a", "b", "c"], solver=solver)
    assert (caught.value.kind, caught.value.nodes) == (kind, ["a", "b", "c"])
    assert caught.value.witness @ cov @ caught.value.witness < 1e-12


@pytest.mark.parametrize(
    ("mean", "cov", "message"),
    [(0, [[2, 1], [0.5, 2]], "covariance must be symmetric"), ([1, 2, 3], np.eye(2), "mean"), (0, [1, 2], "matrix")],
)
def test_bad_moments_are_refused(solver, mean, cov, message):
    with pytest.raises(sg.InvalidInputError, match=message):
        sg.GMRF.from_moments(mean, cov, solver=solver)
