"""The graphical lasso reaches the gap that it reports, by each method, and the extended BIC chooses its penalty."""

import pickle
import re
import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import sparsegmrf as sg
from sparsegmrf.learning import fit_precision, graphical_lasso
from sparsegmrf.learning.sparse import correlations, descent, penalised, working_set
from tests.learning.sparse.cases import lattice, lattice_draws, mixed, objective_and_gap, standardised
from tests.limits import dense_limit
from tests.matrices import seeds
from tests.reference import reference_case


def check(X, penalty, tol=1e-7):
    result = graphical_lasso(X, penalty, tol)
    objective, gap = objective_and_gap(result.field, X, penalty)
    assert gap <= tol + 1e-10
    assert result.objective == pytest.approx(objective, abs=1e-9)
    assert result.gap == pytest.approx(gap, abs=1e-9)
    return result


@pytest.fixture(params=["dense", "sparse", "sweeps"])
def method(request, monkeypatch):
    monkeypatch.setattr(penalised, "_FILLED", 0.0 if request.param == "sweeps" else np.inf)
    with dense_limit(320 if request.param == "dense" else 0):
        yield


@pytest.fixture
def no_dense_matrix(monkeypatch):
    monkeypatch.setattr(correlations, "WHOLE_LIMIT", 50)
    monkeypatch.setattr(working_set, "WHOLE_LIMIT", 50)
    monkeypatch.setattr(penalised, "_MOST_DENSE", 50)
    monkeypatch.setattr(correlations, "_STRIP_NUMBERS", 2000)
    monkeypatch.setattr(correlations, "_LEAST_STRIP", 16)


@pytest.mark.slow
@pytest.mark.reference
def test_the_reference_case_holds(method):
    folder, expected = reference_case("graphical_lasso")
    frame = pd.read_csv(folder / "data.csv")
    with np.load(folder / "expected.npz") as entries:
        for k, fit in enumerate(expected["fits"]):
            result = graphical_lasso(frame, fit["penalty"], tol=1e-8)
            J = np.zeros((30, 30))
            J[entries[f"row_{k}"], entries[f"col_{k}"]] = entries[f"value_{k}"]
            assert_allclose(np.triu(standardised(result.field, frame.to_numpy())), J, atol=1e-5, rtol=0)
            assert result.objective == pytest.approx(fit["objective"], abs=1e-8)
            assert result.edges == fit["edges"]
            assert result.gap <= 1e-8


@settings(max_examples=15)
@given(st.integers(5, 40), st.integers(1, 14), st.floats(0.02, 1.1), seeds, st.sampled_from([0, 320]))
def test_the_gap_is_reached_on_any_data(rows, columns, penalty, seed, limit):
    with dense_limit(limit):
        check(mixed(rows, columns, seed), penalty)


@pytest.mark.parametrize("tol", [1e-1, 1e-9])
def test_each_method_reports_its_true_gap(method, tol):
    check(lattice_draws((6, 7), 30), 0.2, tol)


@pytest.mark.slow
def test_strong_correlations_are_solved(method):
    check(np.random.default_rng(0).standard_normal((60, 36)).cumsum(axis=1), 0.1)


@pytest.mark.parametrize("hard", [penalised._HARD, pytest.param(np.inf, marks=pytest.mark.slow)])
def test_a_random_walk_with_a_small_penalty_is_solved_whichever_method_starts(hard, monkeypatch):
    monkeypatch.setattr(penalised, "_HARD", hard)
    with dense_limit(320):
        check(np.random.default_rng(0).standard_normal((50, 100)).cumsum(axis=1), 0.01, 1e-6)


def test_the_sweeps_need_no_help_with_a_common_factor(monkeypatch):
    monkeypatch.delattr(penalised, "solve_by_newton")
    rng = np.random.default_rng(0)
    check(rng.standard_normal((50, 1)) + rng.standard_normal((50, 90)), 0.1)


def test_newtons_method_finishes_what_the_sweeps_leave(monkeypatch):
    monkeypatch.setattr(descent, "_BRIEF_SWEEPS", 2)
    check(lattice_draws((9, 9), 100), 0.15)


def test_two_columns_have_a_closed_form():
    X = mixed(30, 2, 1)
    r = np.corrcoef(X.T)[0, 1]
    field = graphical_lasso(X, abs(r) / 4).field
    assert_allclose(field.cov(), np.cov(X.T, ddof=0) * [[1, 0.75], [0.75, 1]], rtol=1e-6)
    assert_allclose(field.mean(), X.mean(axis=0))


def test_components_of_all_sizes_are_put_back_in_their_places():
    rng = np.random.default_rng(0)
    blocks = [lattice_draws((1, size), 1000, seed) for seed, size in enumerate([70, 1, 1, *[2, 3, 5] * 10])]
    X = rng.permutation(np.hstack(blocks), axis=1)
    graph = sg.graph.markov_graph(check(X, 0.15).field)
    thresholded = nx.from_numpy_array(np.abs(np.corrcoef(X.T)) > 0.15)
    assert list(nx.connected_components(graph)) == list(nx.connected_components(thresholded))


def test_without_a_dense_matrix_the_gap_is_none_but_still_within_tol(no_dense_matrix):
    X = lattice_draws((9, 10), 60)
    result = graphical_lasso(X, 0.2, 1e-6)
    objective, gap = objective_and_gap(result.field, X, 0.2)
    assert result.gap is None
    assert gap <= 1e-6
    assert result.objective == pytest.approx(objective, abs=1e-9)


@pytest.mark.slow
def test_many_nodes_take_far_less_memory_than_a_dense_matrix():
    noise = np.random.default_rng(0).standard_normal((200, 6001))
    X = noise[:, 1:] + noise[:, :-1]
    graphical_lasso(X[:, :500], 0.3)
    tracemalloc.start()
    result = graphical_lasso(X, 0.3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 6000**2 / 3
    assert_allclose(result.field.var(), X.var(axis=0), rtol=1e-5)


def test_no_penalty_inverts_the_covariance():
    X = mixed(40, 6, 0)
    assert_allclose(check(X, 0).field.cov(), np.cov(X.T, ddof=0), rtol=1e-9)


@pytest.mark.parametrize("rows", [3, 4, 50])
def test_no_penalty_is_refused_if_the_columns_are_dependent(rows):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 3)), columns=list("abc")).eval("d = a + b")
    with pytest.raises(sg.InvalidInputError, match=r"no maximum.*'[a-d]'.*positive penalty"):
        graphical_lasso(frame, 0)
    assert graphical_lasso(frame, 0.1).gap < 1e-6


def test_the_extended_bic_recovers_a_grid_and_is_that_of_the_refit():
    X = lattice_draws((5, 5), 3000)
    result = graphical_lasso(X)
    graph = sg.graph.markov_graph(result.field)
    assert nx.utils.edges_equal(graph.edges, lattice(5, 5).edges)
    score = -2 * fit_precision(graph, X).logpdf(X).sum() + 40 * (np.log(3000) + 2 * np.log(25))
    path = result.path.set_index("penalty")
    assert path.loc[result.penalty, "ebic"] == path["ebic"].min() == pytest.approx(score, abs=1e-3)
    assert result.objective == pytest.approx(check(X, result.penalty).objective, abs=1e-6)


def test_a_path_finds_the_graph_by_each_method(method):
    X = lattice_draws((2, 3), 2000)
    result = graphical_lasso(X, gamma=1)
    assert objective_and_gap(result.field, X, result.penalty)[1] < 1e-6
    assert nx.utils.edges_equal(sg.graph.markov_graph(result.field).edges, lattice(2, 3).edges)


@pytest.mark.parametrize("columns", [1, 2, 30])
def test_independent_columns_get_no_edge(columns):
    assert graphical_lasso(np.random.default_rng(0).normal(size=(200, columns))).edges == 0


def test_a_strong_pair_does_not_hide_a_weak_one():
    a, b, c, d = np.random.default_rng(0).standard_normal((4, 5000))
    result = graphical_lasso({"a": a, "b": a + 0.01 * b, "c": c, "d": d + 0.1 * c})
    assert list(sg.graph.markov_graph(result.field).edges) == [("a", "b"), ("c", "d")]


def test_the_path_ends_where_the_likelihood_has_no_maximum():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc")).eval("d = a + b")
    result = graphical_lasso(frame)
    assert np.isinf(result.path["ebic"].iloc[-1])
    assert result.edges == 2


def test_the_bits_do_not_depend_on_the_threads():
    X = lattice_draws((12, 12), 200)

    def answer(threads):
        with threadpool_limits(threads), sg.threads(threads):
            return graphical_lasso(X, 0.15).field.precision.toarray()

    assert_array_equal(answer(1), answer(2))


def test_a_result_survives_pickling():
    result = graphical_lasso(mixed(30, 4, 0))
    assert_array_equal(pickle.loads(pickle.dumps(result)).field.var(), result.field.var())


def test_a_tolerance_below_rounding_is_refused_with_one_that_works(no_dense_matrix):
    X = lattice_draws((8, 8), 100)
    with pytest.raises(sg.ConvergenceError, match="Pass a tol of") as caught:
        graphical_lasso(X, 0.2, 1e-30)
    assert graphical_lasso(X, 0.2, float(re.search(r"tol of (\S+)", str(caught.value))[1])).edges


@pytest.mark.parametrize(
    ("name", "value"),
    [("penalty", value) for value in (-0.1, np.nan, np.inf, "bic", None, True, np.ones(2))]
    + [("tol", 0), ("tol", "1"), ("gamma", -1)],
)
def test_bad_settings_are_refused(name, value):
    with pytest.raises(sg.InvalidInputError, match=f"{name} must be"):
        graphical_lasso(mixed(10, 3, 0), **{name: value})
