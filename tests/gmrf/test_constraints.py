"""Fields under Ax = e, against dense algebra on a basis of the subspace."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag, null_space
from scipy.stats import multivariate_normal

import sparsegmrf as sg
from benchmarks.workloads import laplacian, lattice
from tests.dense import check_moments, on_subspace, pseudo_logdet, singular_logpdf
from tests.matrices import P3, T, grid, random_definite, seeds

solvers = pytest.mark.parametrize("solver", ["auto", "cholesky"])
# Random walks as (order, steps). One of order 0 is proper, and one of no steps is flat.
walks = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 8)).filter(any), min_size=1, max_size=6)


def walk_matrices(walks):
    D = block_diag(*(np.diff(np.eye(order + steps), order, axis=0) for order, steps in walks))
    return D.T @ D, block_diag(*(np.vander(np.arange(order + steps), order) for order, steps in walks))


def random_rows(rng, count, n):
    return rng.standard_normal((count, n)) * (rng.random((count, n)) < rng.choice([0.1, 0.3, 1.0], (count, 1)))


def islands(count, seed=0):
    """A Laplacian of paths of 2 to 9 nodes, and a row of ones for each."""
    sizes = np.random.default_rng(seed).integers(2, 10, count)
    piece = np.repeat(np.arange(count), sizes)
    joined = np.flatnonzero(piece[:-1] == piece[1:])
    sums = sp.csr_array((np.ones(len(piece)), (piece, np.arange(len(piece)))))
    return sp.csr_array(laplacian(len(piece), joined, joined + 1)), sums


@pytest.fixture
def widths(monkeypatch):
    """The number of right-hand sides of each solve."""
    seen, solve = [], sg.solvers.CholeskyFactor.solve
    monkeypatch.setattr(
        sg.solvers.CholeskyFactor, "solve", lambda self, b: seen.append(np.size(b) // len(b)) or solve(self, b)
    )
    return seen


@solvers
@given(st.integers(1, 40), st.integers(1, 12), seeds)
@example(n=10, count=12, seed=72010)
def test_a_proper_field_agrees_with_dense_algebra(solver, n, count, seed):
    rng = np.random.default_rng(seed)
    J, h, A = random_definite(n, rng.choice([0, 1, 4]), seed), rng.standard_normal(n), random_rows(rng, count, n)
    A = np.vstack([A, rng.standard_normal(count) @ A])
    e = A @ rng.standard_normal(n)
    field, (mean, covariance, logdet) = sg.GMRF(J, h, solver=solver).constrain(A, e), on_subspace(J, h, A, e)
    check_moments(field, mean, covariance)
    assert field.logdet() == pytest.approx(logdet, abs=1e-8)
    x = field.sample(3, rng=rng)
    assert_allclose(x @ A.T, np.tile(e, (3, 1)), atol=1e-11)
    assert_allclose(field.logpdf(x), singular_logpdf(x, mean, covariance), atol=1e-7)
    rank = n - np.linalg.matrix_rank(A)
    assert field.entropy() == pytest.approx(0.5 * (rank * np.log(2 * np.pi * np.e) - logdet), abs=1e-8)


@solvers
@given(walks, st.integers(0, 3), seeds)
def test_constraints_make_a_singular_field_proper_without_a_null_space(solver, walks, extra, seed):
    rng, (J, N) = np.random.default_rng(seed), walk_matrices(walks)
    A, h = np.vstack([N.T, random_rows(rng, extra + 1, len(J))]), rng.standard_normal(len(J))
    e = A @ rng.standard_normal(len(J))
    field, (mean, covariance, logdet) = sg.GMRF(J, h, solver=solver).constrain(A, e), on_subspace(J, h, A, e)
    check_moments(field, mean, covariance, 1e-8)
    assert field.logdet() == pytest.approx(logdet, abs=1e-7)


@solvers
@given(walks, st.integers(1, 6), seeds)
def test_too_few_constraints_leave_a_witness_or_an_improper_density(solver, walks, count, seed):
    rng, (J, N) = np.random.default_rng(seed), walk_matrices(walks)
    n = len(J)
    A = np.vstack([np.round(2 * random_rows(rng, count, n)), J[:1]])
    Z, centre, x = null_space(A), rng.standard_normal(n), rng.standard_normal(n)
    logdet, rank = pseudo_logdet(Z.T @ J @ Z)
    # The constraints' own rows may be added to h freely, as they are constant on the subspace.
    h = J @ centre + A.T @ rng.standard_normal(len(A))
    field = sg.GMRF(J, h, null_space=N, solver=solver).constrain(A, A @ x)
    mode = x + Z @ np.linalg.pinv(Z.T @ J @ Z, rcond=1e-11) @ Z.T @ (h - J @ x) if rank else x
    expected = 0.5 * (logdet - rank * np.log(2 * np.pi) - (x - mode) @ J @ (x - mode))
    assert field.logpdf(x) == pytest.approx(expected, abs=1e-6)
    if rank < Z.shape[1]:
        with pytest.raises(sg.NotPositiveDefiniteError, match="semidefinite") as caught:
            field.mean()
        assert_allclose(np.vstack([J, A]) @ caught.value.witness, 0, atol=1e-6)


@solvers
@given(st.integers(4, 25), st.lists(st.sampled_from("ockm"), min_size=1, max_size=5), seeds)
def test_any_order_of_calls_gives_the_evidence_under_the_constrained_prior(solver, n, steps, seed):
    rng = np.random.default_rng(seed)
    J, h, truth = random_definite(n, rng.choice([0.5, 3]), seed), rng.standard_normal(n), rng.standard_normal(n)
    field, units = sg.GMRF(J, h, solver=solver), np.eye(n)
    constraints, data, noise = [np.zeros((1, n))], [np.zeros((0, n))], []
    for step in steps:
        nodes = np.array(field.labels)
        rows, some = random_rows(rng, 2, len(nodes)), rng.permutation(nodes)[: max(1, len(nodes) // 4)]
        if step == "o":
            field = field.observe(rows @ truth[nodes], A=rows, noise_variance=0.5)
            data, noise = [*data, rows @ units[nodes]], [*noise, 0.5, 0.5]
        elif step == "k":
            field = field.constrain(rows, rows @ truth[nodes])
            constraints.append(rows @ units[nodes])
        elif len(nodes) > 1 and step == "c":
            field = field.condition(some, truth[some])
            data, noise = [*data, units[some]], [*noise, *[0.0] * len(some)]
        elif len(nodes) > 1:
            field = field.marginal(rng.permutation(np.setdiff1d(nodes, some)))
    A, B, nodes = np.vstack(constraints), np.vstack(data), np.array(field.labels)
    mean, covariance, _ = on_subspace(J, h, A, A @ truth)
    spread = B @ covariance @ B.T + np.diag(noise)
    values = np.linalg.eigvalsh(spread)
    if ((values > 1e-13) & (values < 1e-5)).any():
        return  # The oracle's rank would be a guess.
    gain = (
        covariance
        @ B.T
        @ (np.linalg.pinv(spread, 1e-9 / values.max(initial=1e-9), hermitian=True) if len(B) else spread)
    )
    check_moments(
        field,
        (mean + gain @ B @ (truth - mean))[nodes],
        (covariance - gain @ B @ covariance)[np.ix_(nodes, nodes)],
        1e-7,
    )
    assert field.log_evidence() == pytest.approx(singular_logpdf(B @ truth, B @ mean, spread), abs=1e-6, rel=1e-7)


def test_a_ring_has_no_bias():
    n = 10_000
    field = sg.GMRF(laplacian(n, np.arange(n), (np.arange(n) + 1) % n)).constrain(np.ones(n))
    assert_allclose(field.var(), (n * n - 1) / (12 * n), rtol=1e-9)


def test_a_nearly_singular_field_keeps_its_digits():
    J = lattice(12, 12) + 1e-12 * sp.eye_array(144)
    check_moments(sg.GMRF(J).constrain(np.ones(144)), *on_subspace(J, 0, np.ones(144))[:2], 1e-12)


@solvers
def test_redundant_constraints_change_nothing_and_contradictory_ones_raise(solver):
    field = sg.GMRF(np.diag([1, 1 / 3]), labels=["a", "b"], solver=solver).constrain([[1, 1]])
    for same in field, field.constrain([[2, 2]]), field.constrain(np.zeros((0, 2))), field.constrain([0, 0]):
        assert_allclose(same.cov(), 0.75 * np.array([[1, -1], [-1, 1]]))
        assert same.logpdf([1, -1]) == pytest.approx(multivariate_normal(None, same.cov(), True).logpdf([1, -1]))
    with pytest.raises(sg.InvalidInputError, match=r"contradict.*row 0 of A, on nodes 'a' and 'b', is off by 1\."):
        field.constrain([[1, 1]], 1)
    with pytest.raises(sg.InvalidInputError, match="own constraint on nodes 'a' and 'b'"):
        field.constrain(np.eye(2), 1)
    with pytest.raises(sg.InvalidInputError, match="Row 1 of A is zero"):
        field.constrain([[1, 1], [0, 0]], [0, 2])
    with pytest.raises(sg.InvalidInputError, match="values break the constraint on nodes 'a' and 'b', by 3"):
        field.condition(["a", "b"], [1, 2])


def test_nearly_parallel_constraints_are_told_from_redundant_ones():
    years = np.arange(2000.0, 2020)
    A = np.vstack([years**0, years, years**2, (years - 2010) ** 2])
    plain = np.vander(years - 2010, 3).T
    check_moments(sg.GMRF(grid(20), 1.0).constrain(A), *on_subspace(grid(20), 1.0, plain)[:2], 1e-8)


@pytest.mark.parametrize("unit", [1e-16, 1.0, 1e16])
def test_tolerances_follow_the_units(unit):
    field = sg.GMRF(np.diag([1, 1 / 3]) / unit).constrain([1, 1])
    assert np.isfinite(field.logpdf(field.sample(200, rng=0))).all()
    assert field.logpdf([unit**0.5, 0]) == -np.inf
    assert_allclose(field.var(), 0.75 * unit)


def test_a_node_that_a_constraint_fixes_has_no_variance():
    field = sg.GMRF(T).constrain([[1, 1, 0], [1, -1, 0]], [3, 1])
    assert_allclose(field.mean(), [2, 1, 0.5])
    assert_array_equal(field.std()[:2], 0)
    assert field.linear_var([[3, 7, 0]]) == 0


def test_lost_digits_are_recovered():
    assert_allclose(sg.GMRF(np.diag([1e-15, 1.0])).constrain([1, 1]).var(), 1.0, rtol=1e-9)


def test_an_indefinite_field_is_refused():
    with pytest.raises(sg.NotPositiveDefiniteError, match="indefinite") as caught:
        sg.GMRF(J := np.eye(4) - 0.8 * (1 - np.eye(4))).constrain([1, -1, 0, 0]).mean()
    assert caught.value.witness @ J @ caught.value.witness < 0


def test_the_error_names_what_the_constraints_leave_free():
    field = sg.GMRF(block_diag(P3.toarray(), P3.toarray()), labels=list("abcdef")).constrain([1, 1, 1, 0, 0, 0])
    with pytest.raises(sg.NotPositiveDefiniteError, match=r"'d', 'e' and 'f' are joined .* constraints don't hold"):
        field.var()


def test_a_field_that_is_flat_everywhere_is_refused_at_once():
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        sg.GMRF(sp.csr_array((20_000, 20_000))).constrain(np.ones(20_000)).mean()
    assert caught.value.witness.sum() == pytest.approx(0, abs=1e-12)


def test_components_share_their_solves(widths):
    J, sums = islands(60)
    field = sg.GMRF(J, h := np.cos(np.arange(J.shape[0]))).constrain(sums, np.arange(60.0))
    field.var()
    assert widths == [2]
    check_moments(field, *on_subspace(J, h, sums, np.arange(60.0))[:2])


@pytest.mark.parametrize("outer", ["none", "on the border", "over everything"])
def test_covariates_that_join_all_components_are_set_apart(widths, outer):
    R, sums = islands(60)
    n, rng = R.shape[0], np.random.default_rng(1)
    design = sp.hstack([sp.eye_array(n), np.column_stack([np.ones(n), rng.standard_normal((n, 2))])], format="csr")
    rows = {"none": np.zeros(n + 3), "on the border": np.arange(n + 3) > n, "over everything": rng.random(n + 3)}
    A = sp.vstack([sp.hstack([sums, sp.csr_array((60, 3))]), rows[outer][None].astype(float)])
    prior, y = sp.block_diag([R, sp.csr_array((3, 3))]), rng.standard_normal(n)
    field = sg.GMRF(prior).constrain(A).observe(y, A=design, noise_variance=1.0)
    field.var()
    assert sum(widths) < 20
    mean, covariance, logdet = on_subspace(prior + design.T @ design, design.T @ y, A)
    check_moments(field, mean, covariance)
    assert field.logdet() == pytest.approx(logdet)


def test_collinear_covariates_on_the_border_have_a_witness():
    R, sums = islands(60)
    n = R.shape[0]
    design = sp.hstack([sp.eye_array(n), np.ones((n, 2))], format="csr")
    prior = sg.GMRF(sp.block_diag([R, sp.csr_array((2, 2))])).constrain(sp.hstack([sums, sp.csr_array((60, 2))]))
    with pytest.raises(sg.NotPositiveDefiniteError, match="semidefinite") as caught:
        prior.observe(np.zeros(n), A=design, noise_variance=1.0).mean()
    assert caught.value.nodes == [n, n + 1]


@pytest.mark.parametrize("needed", [False, True])
def test_one_constraint_over_all_components_does_not_join_them(widths, needed):
    R, sums = islands(100)
    n = R.shape[0]
    A = sp.vstack([np.random.default_rng(0).random((1, n)), sums[int(needed) :]])
    field = sg.GMRF(R, 1.0).constrain(A, 1.0)
    field.var()
    assert needed or sum(widths) < 10
    mean, covariance, logdet = on_subspace(R, 1.0, A, 1.0)
    check_moments(field, mean, covariance)
    assert field.logdet() == pytest.approx(logdet)


def test_thousands_of_components_need_no_dense_array():
    R, sums = islands(5000)
    n = R.shape[0]
    sg.GMRF(grid(10, 10)).var()
    tracemalloc.start()
    field = sg.GMRF(R, null_space=sums.T).constrain(sums).observe(np.ones(n), noise_variance=1.0).condition([0], [0.3])
    variances, evidence, draw = field.var(), field.log_evidence(), field.sample(rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * 5000 / 20
    assert np.isfinite(evidence)
    assert_allclose(sums @ field.expand(draw), 0, atol=1e-12)
    last = sums[[-1]].indices
    expected = on_subspace(R[last][:, last] + sp.eye_array(len(last)), 0, np.ones(len(last)))[1]
    assert_allclose(variances[last - 1], np.diag(expected))


def test_draws_have_the_right_spread_whatever_the_threads():
    field = sg.GMRF(lattice(90, 90)).constrain(np.ones(8100))
    draws = field.sample(400, rng=0)
    with sg.threads(1):
        assert_array_equal(sg.GMRF(lattice(90, 90)).constrain(np.ones(8100)).sample(400, rng=0), draws)
    # The anchored corner is where a missing correction would show.
    assert draws[:, 0].var() / field.var()[0] == pytest.approx(1, abs=0.25)
    assert (draws.var(axis=0) / field.var()).mean() == pytest.approx(1, abs=0.03)


def test_a_new_potential_keeps_the_constraints_and_a_pickle_keeps_everything():
    field = sg.GMRF(P3).constrain([1, 1, 1], 3.0)
    field.mean()
    check_moments(
        pickle.loads(pickle.dumps(field.with_potential([1, 0, 0]))), *on_subspace(P3, [1, 0, 0], [1, 1, 1], 3)[:2]
    )


def test_independence_is_not_read_off_a_constrained_field():
    field, graph = sg.GMRF(T).constrain([1, 1, 1]), sg.graph
    queries = [graph.markov_graph, graph.components, graph.partial_correlations, sg.networks.BayesianNetwork.from_gmrf]
    queries += [lambda f: graph.markov_blanket(f, 0), lambda f: graph.separated(f, 0, 2, 1)]
    for query in [*queries, lambda f: graph.marginally_independent(f, 0, 2)]:
        with pytest.raises(sg.UnsupportedQueryError, match="constraints"):
            query(field)
    assert graph.separated(field.precision, 0, 2, 1)
    assert graph.is_positive_definite(field)


@pytest.mark.parametrize(
    ("A", "e", "message"),
    [([1, 1], 0, "each of the 3 nodes"), ([1, np.nan, 1], 0, "finite"), ([1, 1, 1], [0, 0], r"shape \(1,\)")],
)
def test_bad_constraints_are_named(A, e, message):
    with pytest.raises(sg.InvalidInputError, match=message):
        sg.GMRF(T).constrain(A, e)
