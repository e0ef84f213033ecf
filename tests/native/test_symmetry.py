from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import sparsegmrf as sg
from sparsegmrf._base.matrix import as_symmetric
from sparsegmrf._native import graphs, symmetry
from tests.matrices import definite_matrices, grid

INDICES = st.integers(-2, 400) | st.sampled_from([2**31 - 1, -(2**31)])
VALUES = st.sampled_from([0.0, np.nan, np.inf, -1.0 + 1e-14, 7.0])
DAMAGE = st.tuples(st.sampled_from(["indptr", "indices"]), st.integers(0, 400), INDICES) | st.tuples(
    st.just("data"), st.integers(0, 400), VALUES
)
TASKS = st.sampled_from([7, 100, 1000])


def outcome(check, J):
    try:
        return check(J)
    except sg.InvalidInputError as error:
        return [str(error)]


def in_tasks(check, entries):
    """The same check on three threads, in tasks of this many entries."""

    def shared(J):
        with sg.threads(3), patch.object(graphs, "_ENTRIES_PER_TASK", entries):
            return check(J)

    return shared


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
@given(st.lists(DAMAGE, max_size=2), st.booleans(), TASKS)
def test_the_quick_pass_agrees_with_the_full_checks(damage, wide, entries):
    J = damaged(sp.csr_array(grid(9, 9)), damage, wide)
    check = in_tasks(symmetry.checked_symmetric, entries)
    for quick, full in zip(outcome(check, J), outcome(as_symmetric, J), strict=True):
        assert_array_equal(quick, full)


@pytest.mark.parametrize("entries", [7, 1000])
def test_a_sound_matrix_is_copied_without_the_full_checks(monkeypatch, entries):
    monkeypatch.delattr(symmetry, "as_symmetric")
    copy = in_tasks(symmetry.checked_symmetric, entries)(J := sp.csr_array(grid(9, 9)))
    assert not any(np.shares_memory(a, b) for a in copy for b in (J.indptr, J.indices, J.data))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("at", [(0, 0), (0, 1), (1, 0)])
def test_a_refactorisation_sees_a_bad_value_in_either_triangle(at, value):
    factor = sg.solvers.cholesky(J := sp.csr_array(grid(9, 9)))
    J[at] = value
    with pytest.raises(sg.InvalidInputError, match="finite"):
        factor.refactor(J)


@settings(max_examples=400)
@given(st.lists(DAMAGE, max_size=2), st.booleans(), st.integers(0, 9), st.booleans(), TASKS)
def test_a_refactorisation_agrees_with_the_full_checks(damage, wide, seed, unsorted, entries):
    whole = sp.csr_array(grid(9, 9))
    analysis, part = sg.solvers.analyze(whole), whole.copy()
    if seed % 2:
        part[0, 1] = part[1, 0] = 0.0
        part.eliminate_zeros()
    J = damaged(shuffled_rows(part, seed) if unsorted else part, damage, wide)
    expected = outcome(lambda J: symmetry.embedded(J, as_symmetric(whole)), J)
    for quick, full in zip(outcome(in_tasks(analysis._check, entries), J), expected, strict=True):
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


@pytest.mark.parametrize("name", ["indptr", "indices"])
def test_a_refactorisation_in_many_tasks_sees_every_changed_index(name):
    whole = sp.csr_array(grid(9, 9))
    check = in_tasks(sg.solvers.analyze(whole)._check, 7)
    for at in range(len(getattr(whole, name))):
        J = whole.copy()
        getattr(J, name)[at] += 1
        with pytest.raises(sg.InvalidInputError):
            check(J)


@given(definite_matrices(), TASKS)
def test_the_mirror_transposes(J, entries):
    pattern = as_symmetric(J)
    mirror = in_tasks(symmetry.mirror_of, entries)(pattern)
    assert_array_equal(pattern.rows()[mirror], pattern.indices)
    assert_array_equal(pattern.indices[mirror], pattern.rows())


def test_shared_sweeps_see_every_entry_without_a_twin(monkeypatch):
    monkeypatch.setattr(symmetry, "as_symmetric", lambda *_: "refused")
    check = in_tasks(symmetry.checked_symmetric, 7)
    dense = grid(9, 9).toarray()
    for row in range(0, 81, 4):
        for column in range(2, 81, 4):
            lopsided = dense.copy()
            lopsided[row, column] = 1.0
            assert check(sp.csr_array(lopsided)) == "refused"
