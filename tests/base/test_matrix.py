"""The forms in which J may come."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from tests.matrices import T


def with_arrays(change):
    J = sp.csr_array(T)
    J.data, J.indices, J.indptr = change(J.data, J.indices, J.indptr)
    return J


def frozen(*arrays):
    for array in arrays:
        array.flags.writeable = False
    return arrays


def unsorted_with_duplicates():
    return sp.csr_array(([-1.0, 1, 1, 1, -1, -1, 1, 1, -1, 1], [1, 0, 0, 1, 2, 0, 1, 2, 1, 2], [0, 3, 7, 10]))


FORMS = [
    *(getattr(sp, f"{form}_array")(T) for form in ("coo", "csc", "lil", "dia", "dok", "bsr")),
    sp.csr_matrix(T),
    T,
    T.tolist(),
    T.astype(int),
    sp.csr_array(T.astype(np.int8)),
    sp.csr_array(T.astype(np.float32)),
    with_arrays(lambda data, indices, indptr: (data, indices.astype(np.int64), indptr.astype(np.int64))),
    with_arrays(frozen),
    unsorted_with_duplicates(),
    T + 1e-16 * np.triu(np.ones((3, 3)), 1),
    sp.coo_array(([*sp.coo_array(T).data, 0.0], np.hstack([sp.coo_array(T).coords, [[0], [2]]]))),
]


@pytest.mark.parametrize("J", FORMS)
def test_every_container_gives_the_same_answers(J):
    factor = sg.solvers.cholesky(J)
    factor.refactor(J)
    for logdet, variances in (factor.logdet(), factor.inverse_diagonal()), (sg.GMRF(J).logdet(), sg.GMRF(J).var()):
        assert logdet == pytest.approx(np.log(4))
        assert_allclose(variances, [0.75, 1, 0.75])


def test_the_callers_arrays_stay_as_they_were():
    J, before = unsorted_with_duplicates(), unsorted_with_duplicates()
    sg.solvers.cholesky(J).refactor(J)
    for name in "data", "indices", "indptr":
        assert_array_equal(getattr(J, name), getattr(before, name))


def test_duplicates_of_a_small_integer_type_do_not_overflow():
    assert sg.GMRF(sp.coo_array((np.int8([100, 100]), ([0, 0], [0, 0])))).precision[0, 0] == 200


def test_asymmetry_is_tested_in_the_nodes_own_units():
    precision = sg.GMRF([[1e16, 1 + 1e-5], [1, 1]]).precision
    assert precision[0, 1] == precision[1, 0]
    with pytest.raises(sg.InvalidInputError, match="symmetric"):
        sg.GMRF(1e-20 * np.array([[2, 1.001], [1, 2]]))


@pytest.mark.parametrize(
    ("J", "cause"),
    [
        ([[2, -1], [0, 2]], r"Only one triangle.*J \+ J.T"),
        (sp.tril(sp.coo_array(T)), "Only one triangle"),
        ([[2, -1], [-1.5, 2]], r"J\[0, 1\] is -1.0 and J\[1, 0\] is -1.5.$"),
        ([[2, 1j], [-1j, 2]], r"J\[0, 1\] is complex"),
        (sp.csr_array([[2, 1j], [-1j, 2]]), r"complex: J\[0, 1\]"),
        ([[2, 0], [0, np.nan]], r"J\[1, 1\] is nan"),
        (sp.csc_array([[2, np.inf], [np.inf, 2]]), r"J\[0, 1\] is inf"),
        (np.ones((2, 3)), r"square.*\(2, 3\)"),
        ([1.0, 2.0], r"shape is \(2,\)"),
        ([[1, 2], [3]], "regular shape"),
        ("J.mtx", "real numbers"),
        (None, "matrix"),
        (with_arrays(lambda data, indices, indptr: (data, indices + 1, indptr)), "between 0 and 2"),
        (with_arrays(lambda data, indices, indptr: (data, indices - 1, indptr)), "between 0 and 2"),
        (with_arrays(lambda data, indices, indptr: (data, indices, indptr[[0, 2, 1, 3]])), "rise"),
        (with_arrays(lambda data, indices, indptr: (data[:3], indices, indptr)), "disagree"),
    ],
)
@pytest.mark.parametrize("reader", [sg.GMRF, sg.solvers.cholesky])
def test_a_bad_matrix_is_refused_with_its_cause(reader, J, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        reader(J)
    assert isinstance(caught.value, sg.GMRFError)
