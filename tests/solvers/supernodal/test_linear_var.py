from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import sparsegmrf as sg
from sparsegmrf.solvers.supernodal import linear_var
from sparsegmrf.solvers.supernodal.decomposition import Supernodal
from sparsegmrf.solvers.supernodal.sweeps import Sweeps
from tests.matrices import P3, grid

J = grid(40, 40)
COVARIANCE = np.linalg.inv(J.toarray())


def contrasts(distance):
    return sp.csr_array(sp.diags_array([1.0, -2.0], offsets=[0, distance], shape=(1600 - distance, 1600)))


def check(A):
    """The number of selected inverses and of solved columns that the right answer took."""
    factor = sg.solvers.cholesky(J)
    with (
        patch.object(Supernodal, "invert", autospec=True, side_effect=Supernodal.invert) as invert,
        patch.object(Sweeps, "run", autospec=True, side_effect=Sweeps.run) as sweep,
    ):
        assert_allclose(factor.linear_var(A), (A @ COVARIANCE * A.toarray()).sum(axis=1), rtol=1e-11)
    return invert.call_count, sum(call.args[2].shape[1] for call in sweep.call_args_list)


def test_rows_on_the_pattern_share_one_inverse():
    assert check(contrasts(40)) == (1, 0)


def test_many_rows_off_the_pattern_get_a_wider_factor():
    assert check(contrasts(83)) == (2, 0)


def test_a_few_rows_and_long_rows_are_solved():
    assert check(contrasts(83)[:5]) == (0, 5)
    assert check(sp.vstack([contrasts(40), np.ones((2, 1600)), sp.csr_array((1, 1600))], format="csr")) == (1, 2)


def test_pairs_are_looked_up_in_rounds(monkeypatch):
    monkeypatch.setattr(linear_var, "_MOST_PAIRS", 2400)
    assert check(contrasts(40)) == (2, 0)


def test_a_small_difference_of_large_variances_keeps_its_digits():
    factor = sg.solvers.cholesky(P3 + sp.diags_array([2.0**-33, 0, 0]))
    assert factor.linear_var(np.tile([0, 0.3, -0.3], (500, 1))) == pytest.approx(0.09, rel=1e-9)
