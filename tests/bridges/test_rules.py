"""The batched rules that the JAX and PyTorch bridges share, against dense algebra. They need neither library."""

import pickle
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from sparsegmrf.bridges import _batches, _prepared, _rules
from sparsegmrf.bridges._prepared import Prepared
from sparsegmrf.bridges._refusals import require_members
from sparsegmrf.solvers.batched import factors
from tests.matrices import check_witness, definite_matrices, grid, lattice, seeds
from tests.members import canonical, dense_members, members_like

J = canonical(grid(9, 9))
IS_DIAGONAL = np.equal(*J.tocoo().coords)


@pytest.fixture(params=["in vectors", "one to a thread", "in turn"])
def pattern(request, monkeypatch):
    monkeypatch.setattr(factors, "_STEPS_PER_TASK", 0)
    if request.param == "one to a thread":
        monkeypatch.setattr(_batches, "_MOST_FLOPS_FOR_VECTORS", 0)
    prepared = Prepared(J, type("Own", (sg.solvers.Cholesky,), {})() if request.param == "in turn" else "cholesky")
    yield prepared
    assert (prepared._batch_columns.value is not None) == (request.param == "in vectors")


def answers(pattern, values, b):
    return *_rules.logdet_and_gradient(pattern, values), _rules.solve(pattern, values, b)


def check_answers(J, values, b, found):
    matrices = dense_members(J, values)
    symmetric = (matrices + matrices.mT) / 2
    expected = np.linalg.slogdet(symmetric)[1], np.linalg.inv(symmetric)[..., *J.tocoo().coords]
    for ours, theirs in zip(found, [*expected, np.linalg.solve(matrices, b)], strict=True):
        assert_allclose(ours, theirs, rtol=1e-10, atol=1e-11, strict=True)


@settings(max_examples=50)
@given(
    definite_matrices(80),
    mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=4),
    st.integers(0, 3),
    st.sampled_from([0, 1e-5]),
    seeds,
)
def test_leading_axes_broadcast(J, shapes, k, asymmetry, seed):
    J = canonical(J)
    rng = np.random.default_rng(seed)
    of_values, of_b = shapes.input_shapes
    values = members_like(J, *of_values, seed=seed)
    values *= 1 + asymmetry * rng.random(values.shape)
    b = rng.standard_normal((*of_b, J.shape[0], k))
    check_answers(J, values, b, answers(Prepared(J), values, b))


def test_the_bits_do_not_depend_on_the_threads(pattern):
    values = members_like(J, 35)
    values[::3] *= 1 + 1e-5 * np.cos(np.arange(J.nnz))
    values[6] *= 1e100
    b = np.random.default_rng(0).standard_normal((35, 81, 2))
    with sg.threads(1):
        alone = answers(pattern, values, b)
    check_answers(J, values, b, alone)
    with sg.threads(3):
        for one, many in zip(alone, answers(pattern, values, b), strict=True):
            assert_array_equal(one, many)


def test_bad_members_get_the_answers_of_single_calls_and_spoil_no_other(pattern):
    values = members_like(J, 12)
    values[1] = J.data - IS_DIAGONAL
    values[3] = lattice(9, 9).data
    values[4, 1] += 1
    values[6, 5] = np.nan
    values[9, 0] = np.inf
    b = np.ones((12, 81, 2))
    b[2, 7, 1] = np.inf
    logdet, gradient, x = answers(pattern, values, b)
    bad = [1, 3, 4, 6, 9]
    assert_array_equal(logdet[bad], [-np.inf, -np.inf, np.nan, np.nan, np.nan])
    assert not gradient[bad].any()
    assert np.isnan(x[bad]).all()
    assert np.isnan(x[2, :, 1]).all()
    good = np.setdiff1d(range(12), bad)
    check_answers(J, values[good], b[good, :, :1], (logdet[good], gradient[good], x[good, :, :1]))


def test_an_ill_conditioned_member_is_answered_and_named_in_one_warning(pattern):
    values = members_like(J, 9)
    values[5] = lattice(9, 9).data + 1e-12 * IS_DIAGONAL
    with sg.threads(2), pytest.warns(sg.IllConditionedWarning, match="member 5 of the batch") as caught:
        logdet = _rules.logdet(pattern, values)
    assert len(caught) == 1
    assert_allclose(logdet, np.linalg.slogdet(dense_members(J, values))[1], atol=0.01)


def test_a_solve_that_refinement_cannot_finish_is_nan(pattern):
    values = members_like(J, 9)
    rows, columns = J.tocoo().coords
    skew = 1e-3 * np.sign(rows - columns) * np.cos(rows * columns)
    values[4] = lattice(9, 9).data + 1e-7 * IS_DIAGONAL + skew
    b = np.random.default_rng(0).standard_normal((9, 81, 1))
    x = _rules.solve(pattern, values, b)
    failed = np.isnan(x).any(axis=(1, 2))
    assert np.flatnonzero(failed).tolist() == [4]
    assert_allclose((dense_members(J, values) @ x)[~failed], b[~failed], atol=1e-12)
    with pytest.raises(sg.InvalidInputError, match=r"values\[4\].*asymmetry"):
        require_members(pattern, values, failed)


def test_large_members_are_factored_at_once_as_far_as_memory_allows(monkeypatch):
    monkeypatch.setattr(_batches, "_MOST_FLOPS_FOR_VECTORS", 0)
    meeting = threading.Barrier(2, timeout=30)
    factor = _prepared.factor
    seen = set()

    def factor_together(*arguments):
        seen.add(threading.get_ident())
        meeting.wait()
        return factor(*arguments)

    monkeypatch.setattr(_prepared, "factor", factor_together)
    values = members_like(J, 4)
    with sg.threads(2):
        together = _rules.logdet(Prepared(J, "cholesky"), values)
        assert len(seen) == 2
        seen.clear()
        meeting = threading.Barrier(1)
        monkeypatch.setattr(_batches, "available_memory", lambda: 0)
        assert_array_equal(_rules.logdet(Prepared(J, "cholesky"), values), together)
        assert seen == {threading.get_ident()}


def test_one_matrix_is_factored_once_for_a_batch_of_right_hand_sides(monkeypatch):
    calls = []
    factor = _prepared.factor
    monkeypatch.setattr(_prepared, "factor", lambda *given: calls.append(1) or factor(*given))
    b = np.random.default_rng(0).standard_normal((5, 3, 81, 2))
    check_answers(J, J.data[None], b, answers(Prepared(J), J.data[None], b))
    assert len(calls) == 1


def test_the_first_bad_member_is_named_with_its_witness():
    values = members_like(J, 2, 5)
    values[1, 2:] = J.data - IS_DIAGONAL
    prepared = Prepared(J)
    with pytest.raises(
        sg.NotPositiveDefiniteError, match=r"In values\[1, 2\], J is not.* 10 members, 3 failed"
    ) as caught:
        require_members(prepared, values, ~np.isfinite(_rules.logdet(prepared, values)))
    check_witness(dense_members(J, values[1, 2]), caught.value)


def test_a_pattern_pickles_after_a_batch():
    prepared = Prepared(J)
    values = members_like(J, 9)
    expected = _rules.logdet(prepared, values)
    assert_array_equal(_rules.logdet(pickle.loads(pickle.dumps(prepared)), values), expected)


@pytest.mark.users_limit
def test_a_batch_with_the_nodes_of_one_small_field_uses_no_kernel():
    prepared = Prepared(small := canonical(grid(8, 8)))
    _rules.logdet(prepared, members_like(small, 5))
    assert prepared._batch_columns.value is None
    _rules.logdet(prepared, members_like(small, 6))
    assert prepared._batch_columns.value is not None
