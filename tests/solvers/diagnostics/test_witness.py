"""Definite, semidefinite or indefinite: the diagnoses of the solvers that factor."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from benchmarks.workloads import lattice
from tests.backends import require_cholmod
from tests.matrices import C4, P3, T, check_witness, definite_matrices, equicorrelated, grid, seeds, star
from tests.solvers.supernodal.test_factor import tiny_tasks


@pytest.fixture(params=["auto", "cholesky", "cholmod"], scope="module")
def solver(request):
    if request.param == "cholmod":
        require_cholmod()
    return request.param


def refusal(J, solver):
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        sg.GMRF(J, solver=solver).logdet()
    check_witness(J, caught.value)
    return caught.value


@pytest.mark.parametrize("R", [P3, C4, lattice(100, 100), lattice(14, 15, 16), lattice(60, 60) @ lattice(60, 60)])
@pytest.mark.parametrize("scale", [0.1, 1.0, 1 / 3, 7e11])
def test_rounding_never_lets_a_singular_matrix_pass(R, scale, solver):
    error = refusal(scale * R, solver)
    assert (error.kind, error.nodes) == ("semidefinite", list(range(R.shape[0])))
    assert "singular to working precision" in str(error)


@pytest.mark.parametrize("shape", [(3,), (100, 100)])
def test_a_small_ridge_is_definite(shape, solver):
    spectrum = 1e-8 + sum(np.ix_(*(2 - 2 * np.cos(np.pi * np.arange(side) / side) for side in shape)))
    J = lattice(*shape) + 1e-8 * sp.eye_array(spectrum.size)
    assert sg.GMRF(J, solver=solver).logdet() == pytest.approx(np.log(spectrum).sum(), abs=1e-6)


@given(seeds)
def test_a_singular_matrix_is_caught_when_no_pivot_is_small(solver, seed):
    # The last node carries almost none of the null vector, so rounding makes its pivot large.
    weights = np.random.default_rng(seed).uniform(1, 2, 29) * np.logspace(6, -6, 29)
    differences = np.diff(np.eye(30), axis=0)
    assert refusal(differences.T @ (weights[:, None] * differences), solver).kind == "semidefinite"


@given(definite_matrices(), st.sampled_from([-1.0, -1e-3, -1e-8, 0.0, 1e-7]), seeds)
def test_the_diagnosis_follows_the_least_eigenvalue_in_any_units(solver, J, least, seed):
    dense = J.toarray() + equicorrelated(0.01, J.shape[0])
    values, vectors = np.linalg.eigh(dense)
    root = vectors[:, 1:] * np.sqrt(values[1:] - values[0] + 0.1)
    units = 10 ** np.random.default_rng(seed).uniform(-8, 8, len(dense))
    J = (root @ root.T + least * np.outer(vectors[:, 0], vectors[:, 0])) * np.outer(units, units)
    if least > 0:
        assert np.isfinite(sg.GMRF(J, solver=solver).logdet())
    else:
        assert refusal(J, solver).kind == ("indefinite" if least else "semidefinite")


@pytest.mark.parametrize(
    ("J", "kind", "nodes", "words"),
    [
        (equicorrelated(-0.6), "indefinite", [0, 1, 2], "too strong"),
        (np.diag([1.0, -2, 3]), "indefinite", [1], "negative, -2"),
        ([[1, 2], [2, 1]], "indefinite", [0, 1], "nodes 0 and 1"),
        ([[0, 1], [1, 0]], "indefinite", [0, 1], "too strong"),
        ([[5, 1e-9], [1e-9, 0]], "indefinite", [0, 1], "too strong"),
        ([[1, 1, 0], [1, 1, 1], [0, 1, 1]], "indefinite", [0, 1, 2], "too strong"),
        (sp.block_diag([P3, equicorrelated(-0.6), grid(9, 9)]), "indefinite", [3, 4, 5], "nodes 3, 4 and 5"),
        (np.diag([1.0, 0, 3]), "semidefinite", [1], "node 1 is joined to nothing"),
        (np.zeros((9, 9)), "semidefinite", list(range(9)), "6 more groups"),
        (sp.block_diag([grid(9, 9), P3]), "semidefinite", [81, 82, 83], "anchored by nothing"),
        ([[1, 1], [1, 1]], "semidefinite", [0, 1], "move together"),
    ],
)
def test_the_error_names_the_kind_and_the_nodes(J, kind, nodes, words, solver):
    error = refusal(sp.csr_array(J, dtype=float), solver)
    assert (error.kind, error.nodes) == (kind, nodes)
    assert words in str(error)


def test_one_bad_triangle_in_a_large_grid_is_found_by_any_number_of_threads(solver):
    J, nodes = sp.lil_array(grid(40, 40)), [700, 701, 741]
    J[np.ix_(nodes, nodes)] = 4.1 * equicorrelated(-0.7)
    with tiny_tasks():
        errors = []
        for threads in 1, 2, 5:
            with sg.threads(threads):
                errors.append(refusal(J.tocsr(), solver))
    assert set(nodes) <= set(errors[0].nodes)
    assert len(errors[0].nodes) < 20
    for error in errors[1:]:
        assert_array_equal(error.witness, errors[0].witness)


def test_a_hub_whose_diagonal_was_summed_with_rounding_is_not_called_indefinite(solver):
    J = 0.1 * star(5000)
    J[0, 0] = np.cumsum(np.full(4999, 0.1))[-1] * (1 - 2e-13)
    assert refusal(J, solver).kind == "semidefinite"


def test_units_do_not_decide_the_diagnosis(solver):
    units = np.array([1e-8, 1, 1e8])
    assert_allclose(sg.GMRF(T * np.outer(units, units), solver=solver).var(), [0.75e16, 1, 0.75e-16])


@pytest.mark.parametrize("n", [50, 300, 700, 1500, 4000, 10_000])
def test_a_long_second_order_walk_is_right_or_says_it_is_ill_conditioned(n, solver):
    steps = sp.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(n - 2, n)).tocsr()[:, 2:]
    try:
        with warnings.catch_warnings(action="error"):
            outcome = sg.GMRF(0.1 * steps.T @ steps, solver=solver).var()[-1]
    except (sg.IllConditionedWarning, sg.NotPositiveDefiniteError) as complaint:
        outcome = str(complaint)
    if isinstance(outcome, str):
        assert n > 300
        assert "ill-conditioned" in outcome
    else:
        assert outcome == pytest.approx((n - 2) * (n - 1) * (2 * n - 3) / 0.6, rel=1e-4)


def test_the_warning_comes_once_and_points_at_the_caller(solver):
    with pytest.warns(sg.IllConditionedWarning) as caught:
        sg.GMRF(P3 + 1e-13 * sp.eye_array(3), solver=solver).to_frame()
    assert [warning.filename for warning in caught] == [__file__]


def test_the_error_pickles_and_is_a_linalg_error(solver):
    error = refusal(equicorrelated(-0.6), solver)
    twin = pickle.loads(pickle.dumps(error))
    assert isinstance(twin, np.linalg.LinAlgError)
    assert (str(twin), twin.kind, twin.nodes) == (str(error), error.kind, error.nodes)
    assert_array_equal(twin.witness, error.witness)
