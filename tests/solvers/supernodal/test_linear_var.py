from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sparsegmrf as sg
from sparsegmrf.solvers.supernodal import linear_var
from sparsegmrf.solvers.supernodal.decomposition import Supernodal
from sparsegmrf.solvers.supernodal.inverse_factor import column_depths, squared_norms
from sparsegmrf.solvers.supernodal.solve import SolvePlan
from tests.matrices import P3, grid, seeds

J = grid(40, 40)
COVARIANCE = np.linalg.inv(J.toarray())


def contrasts(distance):
    return sp.csr_array(sp.diags_array([1.0, -2.0], offsets=[0, distance], shape=(1600 - distance, 1600)))


def check(A):
    """The number of selected inverses and of solved columns that the right answer took."""
    factor = sg.solvers.cholesky(J)
    with (
        patch.object(Supernodal, "invert", autospec=True, side_effect=Supernodal.invert) as invert,
        patch.object(SolvePlan, "run", autospec=True, side_effect=SolvePlan.run) as sweep,
    ):
        assert_allclose(factor.linear_var(A), (A @ COVARIANCE * A.toarray()).sum(axis=1), rtol=1e-11)
    return invert.call_count, sum(call.args[2][0].size for call in sweep.call_args_list)


def test_rows_on_the_pattern_share_one_inverse():
    assert check(contrasts(40)) == (1, 0)


def test_many_rows_off_the_pattern_get_a_wider_factor_where_that_is_cheaper(monkeypatch):
    monkeypatch.setattr(linear_var, "_PER_ORDERED_ENTRY", 0)
    inverses, columns = check(contrasts(83))
    assert inverses >= 1
    assert columns == 0


def random_pairs(n):
    columns = np.random.default_rng(0).integers(n, size=2 * n)
    return sp.csr_array((np.tile([1.0, -1.0], n), (np.repeat(np.arange(n), 2), columns)), shape=(n, n))


def solved_columns(call):
    with patch.object(SolvePlan, "run", autospec=True, side_effect=SolvePlan.run) as sweep:
        result = call()
    return result, sum(call.args[2][0].size for call in sweep.call_args_list)


def test_distant_pairs_on_a_lattice_take_solves_in_proportion_to_its_side():
    assert check(random_pairs(1600))[1] <= 5 * 40


@pytest.mark.parametrize("n", [4000, 40_000])
def test_distant_pairs_in_a_time_series_take_few_solves_however_long_it_is(n):
    diagonal = np.r_[1, np.full(n - 2, 1 + 0.999**2), 1]
    J = sp.diags_array([np.full(n - 1, -0.999), diagonal, np.full(n - 1, -0.999)], offsets=[-1, 0, 1])
    factor = sg.solvers.cholesky(J)
    first, second = np.random.default_rng(0).integers(n, size=(n, 2)).T
    variances, columns = solved_columns(lambda: factor.linear_var(random_pairs(n)))
    assert_allclose(variances, 2 * (1 - 0.999 ** np.abs(first - second)) / (1 - 0.999**2), rtol=1e-8)
    assert columns <= 200


def test_new_pairs_of_two_crossed_effects_take_solves_in_proportion_to_the_smaller_one():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"pupil": rng.integers(600, size=2400), "item": rng.integers(60, size=2400)})
    frame["y"] = rng.normal(size=600)[frame["pupil"]] + rng.normal(size=60)[frame["item"]] + rng.normal(size=2400)
    fit = sg.fit("y ~ 1", frame, effects={"pupil": sg.models.IID(600), "item": sg.models.IID(60)})
    new = frame.assign(item=rng.permutation(frame["item"].to_numpy()))
    predicted, columns = solved_columns(lambda: fit.predict(new))
    A = np.column_stack([np.ones(2400), np.eye(600)[new["pupil"]], np.eye(60)[new["item"]]])
    covariance = np.linalg.inv(fit.posterior.precision.toarray())
    assert_allclose(predicted["std"] ** 2, (A @ covariance * A).sum(axis=1), rtol=1e-8)
    assert columns <= 2 * 60


@given(seeds, st.integers(1, 120), st.sampled_from(["amd", "dissection", "natural"]), st.sampled_from([0.5, 2, 6]))
def test_solves_by_level_are_right_on_any_forest_and_any_rows(seed, n, ordering, degree):
    rng = np.random.default_rng(seed)
    couplings = np.triu(rng.normal(size=(n, n)) * (rng.random((n, n)) < degree / n), 1)
    J = couplings + couplings.T + np.diag(0.1 + np.abs(couplings + couplings.T).sum(axis=1))
    A = rng.normal(size=(30, n)) * (rng.random((30, n)) < rng.random((30, 1)) ** 3)
    decomposition = sg.solvers.cholesky(sp.csr_array(J), ordering)._decomposition.supernodal()
    depths = column_depths(decomposition.symbolic.parent, decomposition.symbolic.fronts.width)
    with patch("sparsegmrf.solvers.interface._BATCH_NUMBERS", 1):
        variances = squared_norms(decomposition, depths, sp.csr_array(A))
    assert_allclose(variances, (A @ np.linalg.inv(J) * A).sum(axis=1), rtol=1e-10)


def test_a_few_rows_and_long_rows_are_solved():
    assert check(contrasts(83)[:5]) == (0, 5)
    assert check(sp.vstack([contrasts(40), np.ones((2, 1600)), sp.csr_array((1, 1600))], format="csr")) == (1, 2)


def test_pairs_are_looked_up_in_rounds(monkeypatch):
    monkeypatch.setattr(linear_var, "_MOST_PAIRS", 2400)
    assert check(contrasts(40)) == (2, 0)


def test_a_small_difference_of_large_variances_keeps_its_digits():
    factor = sg.solvers.cholesky(P3 + sp.diags_array([2.0**-33, 0, 0]))
    assert factor.linear_var(np.tile([0, 0.3, -0.3], (500, 1))) == pytest.approx(0.09, rel=1e-9)
