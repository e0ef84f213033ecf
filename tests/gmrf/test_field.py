"""A field's queries, its errors, and what derived fields share."""

import copy
import pickle
import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from tests.matrices import P3, T, equicorrelated, grid, star


@pytest.fixture(params=["auto", "cholesky"])
def solver(request):
    return request.param


class Counting(sg.solvers.Solver):
    analyses = factors = 0

    def analyze(self, J):
        self.analyses += 1
        return self

    def factor(self, J):
        self.factors += 1
        return sg.solvers.cholesky(J)


def test_the_mean_may_be_given_in_place_of_h(solver):
    field = sg.GMRF(T, mean=[1, 2, 3], labels=list("abc"), solver=solver)
    assert_array_equal(field.potential, [0, 0, 4])
    frame = field.to_frame()
    assert (list(frame.index), list(frame.columns)) == (["a", "b", "c"], ["mean", "std"])
    assert_allclose(frame, np.c_[[1, 2, 3], np.sqrt([0.75, 1, 0.75])])


def test_covariance_off_the_pattern_counts(solver):
    field = sg.GMRF(T, solver=solver)
    assert_allclose(field.linear_var([[1, 0, 1]]), [2])
    assert_allclose(field.cov([2, 0]), [[0.75, 0.25], [0.25, 0.75]])


def test_units_do_not_decide_definiteness(solver):
    D = np.diag([1e-8, 1, 1e8])
    assert_allclose(sg.GMRF(D @ T @ D, solver=solver).var(), [0.75e16, 1, 0.75e-16], rtol=1e-13)


def test_a_long_second_order_walk_has_the_right_digits_or_says_that_it_is_ill_conditioned(solver):
    n, N = 10_000, 9_998
    second_differences = sp.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(N, n))
    field = sg.Potentials(n).add_linear(second_differences, precision=0.1).build(solver).condition([0, 1], 0)
    with warnings.catch_warnings(action="error"):
        try:
            outcome = field.var()[-1]
        except (sg.IllConditionedWarning, sg.NotPositiveDefiniteError) as complaint:
            outcome = str(complaint)
    assert "ill-conditioned" in str(outcome) or outcome == pytest.approx(N * (N + 1) * (2 * N + 1) / 0.6, rel=1e-4)


@pytest.mark.parametrize("diagonal", [[4.0], [4.0, 1.0, 0.25]])
def test_independent_nodes_have_the_obvious_answers(solver, diagonal):
    field, variances = sg.GMRF(np.diag(diagonal), 2, solver=solver), 1 / np.array(diagonal)
    assert_allclose(field.mean(), 2 * variances)
    assert_allclose(field.var(), variances)
    assert_allclose(field.cov(), np.diag(variances))
    assert field.entropy() == pytest.approx(0.5 * np.log(2 * np.pi * np.e * variances).sum())


@pytest.mark.parametrize(
    "tell",
    [
        lambda field: field.condition([], []),
        lambda field: field.condition([False] * 3, []),
        lambda field: field.observe([np.nan] * 3, noise_variance=1),
        lambda field: field.observe(np.ma.masked_all(3), noise_variance=np.nan),
        lambda field: field.observe([], at=[], noise_variance=1),
        lambda field: field.observe([], A=np.zeros((0, 3)), noise_variance=1),
        lambda field: field.marginal(range(3)),
    ],
)
def test_observing_nothing_changes_nothing(solver, tell):
    post = tell(sg.GMRF(T, [1, 0, 1], solver=solver))
    assert_allclose(post.expand(post.mean()), [1, 1, 1])
    assert_allclose(post.var(), [0.75, 1, 0.75])
    assert post.log_evidence() == 0


@pytest.mark.parametrize("empty", [lambda field: field.condition(range(3), 1), lambda field: field.marginal([])])
def test_a_field_over_no_nodes_answers_every_query(solver, empty):
    field = empty(sg.GMRF(T, solver=solver))
    assert field.mean().shape == field.var().shape == field.sample().shape == (0,)
    assert (field.cov().shape, field.sample(2).shape, field.to_frame().shape) == ((0, 0), (2, 0), (0, 2))
    assert field.logdet() == field.entropy() == field.logpdf([]) == 0


def test_draws_are_rows_that_follow_the_seed_and_the_covariance(solver):
    field = sg.GMRF(star(4), mean=[1, 2, 3, 4], solver=solver)
    draws = field.sample(40_000, rng=0)
    assert (field.sample().shape, field.sample(0).shape, draws.shape) == ((4,), (0, 4), (40_000, 4))
    assert_array_equal(draws, field.sample(40_000, rng=np.random.default_rng(0)))
    # Five standard errors of each estimate.
    assert_allclose(draws.mean(axis=0), [1, 2, 3, 4], atol=0.036)
    assert_allclose(np.cov(draws.T), 1 + np.diag([0, 1, 1, 1]), atol=0.071)


@pytest.mark.parametrize(
    ("J", "kind"), [(equicorrelated(-0.6), "indefinite"), (0.1 * P3.toarray(), "semidefinite")], ids=["less", "zero"]
)
@pytest.mark.parametrize("query", ["mean", "var", "cov", "logdet", "entropy", "sample", "to_frame"])
def test_a_failure_carries_its_kind_a_witness_and_labels(solver, J, kind, query):
    labels = ["gone", "sound", ("a", 1), "b", 0]
    field = sg.GMRF(sp.block_diag([sp.eye_array(2), J]), labels=labels, solver=solver).condition(["gone"], 0)
    with pytest.raises(sg.NotPositiveDefiniteError, match=kind) as caught:
        getattr(field, query)()
    error = caught.value
    assert isinstance(error, sg.GMRFError)
    assert isinstance(error, np.linalg.LinAlgError)
    assert (error.kind, error.nodes, error.witness[0]) == (kind, labels[2:], 0)
    v = error.witness[1:] / np.linalg.norm(error.witness)
    assert v @ J @ v < -0.1 if kind == "indefinite" else np.abs(J @ v).max() < 1e-12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: sg.GMRF([[2, -1], [0, 2]]), "one triangle"),
        (lambda f: sg.GMRF(np.diag([1, np.nan]), labels=["a", "b"]), r"J\['b', 'b'\]"),
        (lambda f: sg.GMRF(T, [1, 2]), r"shape \(3,\)"),
        (lambda f: sg.GMRF(T, 0, mean=0), "not both"),
        (lambda f: f.with_potential([0, np.inf, 0]), "node 'b'"),
        (lambda f: f.observe([1, np.inf], at=["a", "c"], noise_variance=1), "node 'c'"),
        (lambda f: f.observe([1, 2], at=["a", "c"], noise_variance=[1, 0]), "use condition.*node 'c'"),
        (lambda f: f.observe([1], at=["c"], noise_variance=np.nan), "noise_variance.*node 'c'"),
        (lambda f: f.observe([1e10], at=["c"], noise_variance=1e-300), "noise_variance.*node 'c'"),
        (lambda f: f.observe([1], A=[[1, 1, 1]], noise_variance=-1), "row 0 of A"),
        (lambda f: f.observe([1], at=["a"], A=[[1, 1, 1]], noise_variance=1), "not both"),
        (lambda f: f.observe([1, 2], noise_variance=1), r"shape \(3,\)"),
        (lambda f: f.condition(["b"], [np.nan]), "node 'b'"),
        (lambda f: f.condition(["b", "b"], [1, 2]), "more than once"),
        (lambda f: f.linear_var([[1, 1]]), "3 nodes"),
        (lambda f: f.logpdf(np.zeros((3, 2))), r"\(k, 3\)"),
        (lambda f: f.logpdf([0, np.nan, 0]), "finite"),
        (lambda f: f.expand(np.zeros(3), fill=[1, 2]), "one number"),
        (lambda f: f.sample(-1), "size"),
        (lambda f: f.sample(rng="seed"), "rng"),
    ],
)
def test_bad_input_is_a_value_error_that_names_its_cause(call, message):
    with pytest.raises(sg.GMRFError, match=message) as caught:
        call(sg.GMRF(T, labels=["a", "b", "c"]))
    assert isinstance(caught.value, ValueError)


def test_inputs_are_copied(solver):
    J, A = sp.csr_array(T), sp.csr_array([[1.0, 1, 0]])
    h, y, noise, values = np.ones(3), np.ones(1), np.ones(1), np.ones(1)
    post, twin = (
        sg.GMRF(J, h, solver=solver).observe(y, A=A, noise_variance=noise).condition([2], values) for _ in "ab"
    )
    mean, evidence = twin.expand(twin.mean()), twin.log_evidence()
    for array in (J.data, J.indices, A.data, A.indices, h, y, noise, values):
        array[:] = 0
    assert_array_equal(post.expand(post.mean()), mean)
    assert post.log_evidence() == evidence


@pytest.mark.parametrize("clone", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_what_a_field_keeps_is_read_only(solver, clone):
    field = clone(sg.GMRF(T, 1, solver=solver))
    J = field.precision
    for array in (J.data, J.indices, J.indptr, field.potential, field.mean(), field.var()):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    J.data, frame = np.zeros(7), field.to_frame()
    frame.iloc[:] = 0
    assert_array_equal(field.precision.toarray(), T)
    assert_allclose(field.mean(), [1.5, 2, 1.5])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("factored", [False, True])
def test_a_copy_remembers_its_prior_and_its_observations(solver, clone, factored):
    prior = sg.GMRF(P3, labels=["a", ("b", 1), 7], null_space=np.ones(3), solver=solver)
    post = prior.observe([1, 2], at=["a", 7], noise_variance=2).condition([("b", 1)], [3])
    if factored:
        post.log_evidence()
    twin = clone(post)
    assert twin.labels == ["a", 7]
    assert_allclose(twin.expand(twin.mean()), [7 / 3, 3, 8 / 3])
    assert twin.log_evidence() == post.log_evidence()


def test_a_field_factors_lazily_and_once():
    counting = Counting()
    field = sg.GMRF(T, solver=counting)
    assert counting.factors == 0
    other = field.with_potential([1, 0, 1])
    for f in (field, other):
        f.to_frame(), f.cov(), f.linear_var(np.eye(3)), f.logpdf(f.sample(rng=0)), f.entropy()
    assert (counting.analyses, counting.factors) == (1, 1)
    assert_allclose(other.mean(), [1, 1, 1])


def test_posteriors_share_the_analysis_and_the_priors_factor_until_an_edge_is_added():
    counting = Counting()
    prior = sg.GMRF(P3, null_space=np.ones(3), solver=counting)
    first = prior.observe([1], at=[0], noise_variance=1)
    first.log_evidence()
    first.observe([1], A=[[0, 1, 1]], noise_variance=1).log_evidence()
    assert (counting.analyses, counting.factors) == (1, 3)
    first.observe([1], A=[[1, 0, 1]], noise_variance=1).log_evidence()
    assert (counting.analyses, counting.factors) == (2, 4)


def test_a_large_field_makes_no_dense_square():
    def work(side):
        post = sg.GMRF(grid(side, side)).observe(1, noise_variance=1).condition([0], [1])
        post.to_frame(), post.cov([1, 2]), post.linear_var(sp.eye_array(post.n)), post.sample(2, rng=0)
        post.marginal(range(3, side**2)).log_evidence()

    work(100)  # compile before measuring
    tracemalloc.start()
    try:
        work(100)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10_000**2, "one byte for each pair of nodes"
