import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import sparsegmrf as sg
from sparsegmrf._base.matrix import as_symmetric
from sparsegmrf._native import symmetry
from tests.matrices import grid

INDICES = st.integers(-2, 400) | st.sampled_from([2**31 - 1, -(2**31)])
VALUES = st.sampled_from([0.0, np.nan, np.inf, -1.0 + 1e-14, 7.0])
DAMAGE = st.tuples(st.sampled_from(["indptr", "indices"]), st.integers(0, 400), INDICES) | st.tuples(
    st.just("data"), st.integers(0, 400), VALUES
)


def outcome(check, J):
    try:
        return check(J)
    except sg.InvalidInputError as error:
        return [str(error)]


def damaged(J, damage, wide):
    J.indptr, J.indices = (a.astype(np.int64 if wide else np.int32) for a in (J.indptr, J.indices))
    for name, at, value in damage:
        array = getattr(J, name)
        array[at % len(array)] = array[at % len(array)] + 2**32 if wide and value == 0 else value
    return J


def shuffled_rows(J, seed):
    order = np.lexsort((np.random.default_rng(seed).random(J.nnz), J.tocoo().row))
    return sp.csr_array((J.data[order], J.indices[order], J.indptr.copy()), shape=J.shape)


@settings(max_examples=400)
@given(st.lists(DAMAGE, max_size=2), st.booleans())
def test_the_quick_pass_agrees_with_the_full_checks(damage, wide):
    J = damaged(sp.csr_array(grid(9, 9)), damage, wide)
    for quick, full in zip(outcome(symmetry.checked_symmetric, J), outcome(as_symmetric, J), strict=True):
        assert_array_equal(quick, full)


def test_a_sound_matrix_is_copied_without_the_full_checks(monkeypatch):
    monkeypatch.delattr(symmetry, "as_symmetric")
    copy = symmetry.checked_symmetric(J := sp.csr_array(grid(9, 9)))
    assert not any(np.shares_memory(a, b) for a in copy for b in (J.indptr, J.indices, J.data))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("at", [(0, 0), (0, 1), (1, 0)])
def test_a_refactorisation_sees_a_bad_value_in_either_triangle(at, value):
    factor = sg.solvers.cholesky(J := sp.csr_array(grid(9, 9)))
    J[at] = value
    with pytest.raises(sg.InvalidInputError, match="finite"):
        factor.refactor(J)


@settings(max_examples=400)
@given(st.lists(DAMAGE, max_size=2), st.booleans(), st.integers(0, 9))
def test_a_refactorisation_of_unsorted_rows_agrees_with_the_full_checks(damage, wide, seed):
    whole = sp.csr_array(grid(9, 9))
    analysis, part = sg.solvers.analyze(whole), whole.copy()
    if seed % 2:
        part[0, 1] = part[1, 0] = 0.0
        part.eliminate_zeros()
    J = damaged(shuffled_rows(part, seed), damage, wide)
    expected = outcome(lambda J: symmetry.embedded(J, as_symmetric(whole)), J)
    for quick, full in zip(outcome(analysis._check, J), expected, strict=True):
        assert_array_equal(quick, full)


def test_a_product_of_scipys_is_refactored_without_the_full_checks_and_stays_unsorted(monkeypatch):
    A = sp.csr_array(grid(9, 9))
    factor, J = sg.solvers.cholesky(2 * A @ A), A.T @ A
    indices = J.indices.copy()
    assert not J.has_sorted_indices
    monkeypatch.delattr(symmetry, "checked_symmetric")
    factor.refactor(J)
    assert factor.logdet() == pytest.approx(2 * np.linalg.slogdet(A.toarray())[1], rel=1e-12)
    assert_array_equal(J.indices, indices)
