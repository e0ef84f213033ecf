"""Every query of the factor, against dense algebra."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy.fft import dctn, idctn
from scipy.sparse.linalg import cg, eigsh

import sparsegmrf as sg
from sparsegmrf._native import task_plan
from sparsegmrf.solvers.supernodal import collectors, numeric, schedule, selected_inverse, solve, solve_tasks
from sparsegmrf.solvers.supernodal import symbolic as symbolic_module
from tests.backends import METIS
from tests.matrices import T, definite_matrices, grid, random_definite, seeds, star

ORDERINGS = ["auto", "amd", "dissection", "multilevel", *METIS, "natural"]


@contextmanager
def tiny_tasks(piece=16):
    """Send small matrices down the paths of large ones: many tasks, and fronts that the threads share."""
    settings = [(schedule, "SHORTEST_TASK", 1.0), (symbolic_module, "SHARED_FRONT", 900.0)]
    settings += [(solve, "TILED_FRONT", 110.0), (solve_tasks, "SHORTEST_STRETCH", piece)]
    settings += [(collectors, "LARGE_FRONT", 200)]
    with ExitStack() as stack:
        for module, name, value in [*settings, (numeric, "PIECE", piece), (selected_inverse, "PIECE", piece)]:
            stack.enter_context(patch.object(module, name, value))
        yield


def check_against_dense(J, factor, columns=3):
    dense, n = J.toarray(), J.shape[0]
    covariance, p = np.linalg.inv(dense), factor.permutation
    close = {"rtol": 1e-10, "atol": 1e-11}
    assert_allclose(factor.L.toarray(), np.linalg.cholesky(dense[np.ix_(p, p)]), **close)
    assert factor.logdet() == pytest.approx(np.linalg.slogdet(dense)[1], rel=1e-11, abs=1e-11)
    assert_allclose(factor.inverse_diagonal(), covariance.diagonal(), **close)
    assert_allclose(factor._large_block(np.arange(n)[::-1]), covariance[::-1, ::-1], **close)
    assert_allclose(factor.selected_inverse().toarray(), covariance * (dense != 0), **close)
    for b in np.random.default_rng(0).standard_normal(n), np.random.default_rng(0).standard_normal((n, columns)):
        assert_allclose(factor.solve(b), covariance @ b, **close)
        assert_allclose(factor.whiten(factor.color(b)), b, **close)
        assert_allclose((factor.whiten(b) ** 2).sum(axis=0), (b * (dense @ b)).sum(axis=0), **close)


@given(definite_matrices(), st.sampled_from(ORDERINGS), st.integers(1, 4), st.integers(1, 40))
def test_random_patterns_agree_with_dense_algebra(J, ordering, threads, columns):
    with sg.threads(threads):
        check_against_dense(J, sg.solvers.cholesky(J, ordering), columns)


@given(definite_matrices(), st.sampled_from(ORDERINGS), st.integers(1, 4), st.sampled_from([8, 16, 24, 40]))
def test_random_patterns_agree_when_cut_into_many_tasks_and_pieces(J, ordering, threads, piece):
    with sg.threads(threads), tiny_tasks(piece):
        check_against_dense(J, sg.solvers.cholesky(J, ordering))


@given(definite_matrices(), seeds)
def test_a_given_permutation_is_the_one_used(J, seed):
    permutation = np.random.default_rng(seed).permutation(J.shape[0])
    factor = sg.solvers.cholesky(J, permutation)
    assert_array_equal(factor.permutation, permutation)
    check_against_dense(J, factor)


@pytest.mark.parametrize("threads", [1, 3])
def test_large_fronts_are_shared_and_wide_solves_reach_blas(threads):
    J = random_definite(1500, 16, seed=1)
    with sg.threads(threads):
        factor = sg.solvers.cholesky(J)
        assert any(run.shared for run in factor._decomposition.symbolic.schedule.runs)
        check_against_dense(J, factor, columns=150)


@pytest.mark.parametrize("ordering", ["auto", "amd"])
@pytest.mark.parametrize("shape", [(260, 250), (30, 31, 32)])
def test_large_lattices_match_their_cosine_spectrum(shape, ordering):
    spectrum = 0.1 + sum(np.ix_(*(2 - 2 * np.cos(np.pi * np.arange(side) / side) for side in shape)))
    variances = 1 / spectrum
    for axis, side in enumerate(shape):
        squares = idctn(np.eye(side), axes=0, norm="ortho") ** 2
        variances = np.moveaxis(np.tensordot(squares, variances, (1, axis)), 0, axis)
    h = np.random.default_rng(0).standard_normal(shape)
    shuffle = np.random.default_rng(1).permutation(h.size)
    with sg.threads(4):
        factor = sg.solvers.cholesky(grid(*shape)[shuffle][:, shuffle], ordering)
        assert factor.logdet() == pytest.approx(np.log(spectrum).sum(), rel=1e-13)
        assert_allclose(factor.inverse_diagonal(), variances.ravel()[shuffle], rtol=1e-12)
        mean = idctn(dctn(h, norm="ortho") / spectrum, norm="ortho")
        assert_allclose(factor.solve(h.ravel()[shuffle]), mean.ravel()[shuffle], atol=1e-12)


def test_large_sibling_fronts_stay_apart_for_the_solves():
    symbolic = sg.solvers.cholesky(grid(30, 30, 30))._decomposition.symbolic
    children = np.flatnonzero(symbolic.parent == len(symbolic.parent) - 1)
    assert np.count_nonzero(symbolic.fronts.width[children] > 100) == 2


@pytest.mark.parametrize("tasks", [ExitStack, tiny_tasks])
def test_the_probe_that_rides_on_the_factorisation_is_half_a_solve(tasks):
    J = sp.csr_array(sp.block_diag([grid(20, 21) @ grid(20, 21), 1e9 * random_definite(90, 8, seed=2)]))
    with tasks(), sg.threads(3):
        made = sg.solvers.cholesky(J)._decomposition
    noise = njit(lambda n: [numeric.white_noise(column) for column in range(n)])
    z = np.array(noise(100_000))
    assert_allclose([z.mean(), z.var(), z[1:] @ z[:-1] / len(z)], [0, 1, 0], atol=0.01)
    ordered = J.toarray()[np.ix_(made.nodes, made.nodes)]
    y = np.linalg.solve(np.linalg.cholesky(ordered), np.sqrt(ordered.diagonal()) * z[: len(ordered)])
    assert made._outcome.bound == pytest.approx(y @ y, rel=1e-10)


@pytest.mark.parametrize("scale", [1e-307, 1e-290, 1e-199, 1e199, 1e290, 1e307])
def test_flushing_underflow_costs_no_digits_at_any_scale(scale):
    J = grid(12, 12)
    factor, covariance = sg.solvers.cholesky(scale * J), np.linalg.inv(J.toarray())
    assert_allclose(factor.selected_inverse().toarray() * scale, covariance * (J.toarray() != 0), rtol=1e-12)
    assert factor.logdet() == pytest.approx(np.linalg.slogdet(J.toarray())[1] + 144 * np.log(scale), rel=1e-14)


def test_the_callers_arithmetic_still_underflows_gradually():
    tiny = float(np.finfo(float).tiny)
    with sg.threads(1):
        sg.solvers.cholesky(grid(20, 20, 20)).inverse_diagonal()
        assert tiny / 4 * 4 == tiny
        with pytest.raises(sg.NotPositiveDefiniteError):
            sg.solvers.cholesky(grid(12, 12) - sp.eye_array(144))
        assert tiny / 4 * 4 == tiny


def test_results_are_the_same_to_the_bit_for_every_thread_count():
    J, b = grid(28, 28, 28), np.random.default_rng(0).standard_normal((28**3, 5))

    def answers(threads):
        with sg.threads(threads):
            factor = sg.solvers.cholesky(J)
            return factor.logdet(), factor.solve(b), factor.solve(b[:, 0]), factor.selected_inverse().data

    expected = answers(1)
    for threads in 2, 3, 8:
        for answer, wanted in zip(answers(threads), expected, strict=True):
            assert_array_equal(answer, wanted)


@pytest.mark.parametrize("tasks", [ExitStack, tiny_tasks])
def test_many_leaves_under_a_few_covariates_do_not_all_wait_in_memory(tasks):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1200, 30)) * (rng.random((1200, 30)) < 0.8)
    J = sp.csr_array(sp.block_array([[X.T @ X + np.eye(30), X.T], [X, 2 * sp.eye_array(1200)]]))
    with tasks(), sg.threads(2):
        factor = sg.solvers.cholesky(J)
        check_against_dense(J, factor)
    symbolic = factor._decomposition.symbolic
    assert (symbolic.fronts.width == 0).any()
    plan = symbolic.factor_plan
    assert plan.slots.stack_size.max() + plan.tasks.room / task_plan.SLACK < 1200 * 24**2 / 8


@pytest.mark.parametrize("ordering", [*ORDERINGS, [2, 0, 3, 1]])
def test_the_permutation_does_not_leak_into_draws(ordering):
    root = sg.solvers.cholesky(star(4), ordering).color(np.eye(4))
    assert_allclose(root @ root.T, 1 + np.diag([0, 1, 1, 1]))


@pytest.mark.parametrize("ordering", ORDERINGS)
@pytest.mark.parametrize("diagonal", [[], [4.0], [1.0, 2.0, 4.0] * 40])
def test_a_diagonal_matrix_has_the_obvious_answers(diagonal, ordering):
    factor = sg.solvers.cholesky(np.diag(diagonal), ordering)
    assert_allclose(factor.solve(diagonal), np.ones(len(diagonal)))
    assert_allclose(factor.inverse_diagonal() * diagonal, 1)
    assert_allclose(factor.whiten(np.ones(len(diagonal))), np.sqrt(diagonal))
    assert factor.logdet() == pytest.approx(np.log(diagonal).sum())
    assert factor.L.nnz == factor.selected_inverse().nnz == len(diagonal)


def test_right_hand_sides_may_have_any_layout_and_stay_whole():
    factor, b = sg.solvers.cholesky(T), np.arange(12.0).reshape(3, 4)
    b.flags.writeable = False
    for form in b, np.asfortranarray(b), b[:, ::2], b[:, 1], b[:, :1], b[:, :0], b.astype(int), b.tolist():
        assert_allclose(factor.solve(form), np.linalg.solve(T, form), atol=1e-14)
    assert_allclose(factor.solve(sp.csr_array(b)), np.linalg.solve(T, b))


@pytest.mark.parametrize(
    ("b", "cause"), [([1, 2], r"shape \(3,\)"), ([1, np.nan, 2], r"b\[1\] is nan"), ([1, 2, 3j], r"b\[2\] is complex")]
)
def test_a_bad_right_hand_side_is_named(b, cause):
    with pytest.raises(sg.InvalidInputError, match=cause):
        sg.solvers.cholesky(T).solve(b)


def test_the_linear_operator_serves_scipy():
    J = grid(12, 9)
    operator = sg.solvers.cholesky(J).as_linear_operator()
    assert eigsh(operator, k=1, v0=np.arange(108.0))[0] == pytest.approx(10.0)
    assert cg(J, np.arange(108.0), M=operator, maxiter=2)[1] == 0
