"""With check=False, positive pivots suffice."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from tests.matrices import T, check_witness, grid

WEIGHT = 2.0**50


def barrier(n):
    """I with one heavy difference, as for an active constraint. Every entry is exact, and J 1 = 1."""
    w = sp.csc_array(([1.0, -1.0], ([0, 1], [0, 0])), shape=(n, 1))
    return sp.csr_array(sp.eye_array(n) + WEIGHT * w @ w.T), w


@pytest.mark.parametrize("n", [2, 400, 2000])
def test_a_matrix_beyond_the_test_is_factored_and_refactored(n):
    J = barrier(n)[0]
    with pytest.raises(sg.NotPositiveDefiniteError):
        sg.solvers.cholesky(J)
    analysis = sg.solvers.analyze(J)
    for factor in (sg.solvers.cholesky(J, check=False), analysis.factor(J, check=False)):
        assert_allclose(factor.solve(np.ones(n)), 1.0, rtol=0.2)
        factor = pickle.loads(pickle.dumps(factor))
        factor.refactor(4 * J)
        assert_allclose(factor.solve(np.ones(n)), 0.25, rtol=0.2)
    with pytest.raises(sg.NotPositiveDefiniteError):
        analysis.factor(J)


@pytest.mark.parametrize("n", [2, 2000])
def test_it_holds_for_updates_and_downdates(n):
    w = barrier(n)[1]
    factor = sg.solvers.cholesky(sp.eye_array(n), check=False)
    # The first widens the pattern, and the others don't.
    for _ in range(2):
        factor.update(np.sqrt(WEIGHT) * w)
        assert_allclose(factor.solve(np.ones(n)), 1.0, rtol=0.2)
        factor.downdate(np.sqrt(WEIGHT) * w)
        assert_allclose(factor.inverse_diagonal(), 1.0)


def test_a_pivot_that_is_not_positive_still_raises():
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        sg.solvers.cholesky(T - np.eye(3), check=False)
    check_witness(T - np.eye(3), caught.value)
    factor = sg.solvers.cholesky(T, check=False)
    before = factor.L.data
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        factor.downdate([0, 1.1, 0])
    check_witness(T - np.diag([0, 1.21, 0]), caught.value)
    assert_array_equal(factor.L.data, before)


def test_only_the_variances_warn():
    factor = sg.solvers.cholesky(barrier(2)[0], check=False)
    with pytest.warns(sg.IllConditionedWarning):
        factor.inverse_diagonal()


def test_the_factor_itself_is_the_same():
    J = grid(20, 20)
    assert_array_equal(sg.solvers.cholesky(J, check=False).L.data, sg.solvers.cholesky(J).L.data)
