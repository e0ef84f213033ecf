"""Short constraints, which a basis or a sweep eliminates, against dense algebra and a Kalman smoother."""

import pickle
import tracemalloc

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import null_space

import sparsegmrf as sg
from benchmarks import constraints as workloads
from benchmarks.constraints import kalman_smoother, trend_data, trend_prior, trend_rows
from benchmarks.workloads import lattice
from sparsegmrf.solvers.constrained import plan, sweep
from sparsegmrf.solvers.constrained.reduced import ReducedFactor
from sparsegmrf.solvers.constrained.sweep import SweptFactor
from tests.dense import check_moments, on_subspace, pseudo_logdet, singular_logpdf
from tests.gmrf.test_constraints import walk_matrices
from tests.limits import LOWERED_LIMIT, dense_limit
from tests.matrices import grid, seeds

METHODS = {"sums": ReducedFactor, "clusters": ReducedFactor, "chain": SweptFactor, "equalities": SweptFactor}
kinds = pytest.mark.parametrize("kind", METHODS)


@pytest.fixture(autouse=True)
def _small_fields_are_eliminated():
    with dense_limit(LOWERED_LIMIT), sg.threads(1):
        yield


def method_of(field):
    """The class of the factor under any correction."""
    factor = field._precision.factor()
    return type(getattr(factor, "_base", factor))


def short_rows(kind, rng, n=120):
    """Independent rows on nodes that are near each other."""
    if kind == "sums":
        supports = np.split(np.arange(n), np.flatnonzero(rng.random(n - 1) < 0.3) + 1)
    elif kind == "clusters":
        supports = [first + np.arange(6) for first in range(0, n, 6) for _ in range(rng.integers(1, 4))]
    elif kind == "chain":
        supports = [first + np.arange(rng.integers(3, 5)) for first in range(0, n - 4, 2)]
    else:
        supports = [first + np.arange(2) for first in range(n // 2)]
    A = np.zeros((len(supports), n))
    for row, nodes in zip(A, supports, strict=True):
        sizes = 1.0 if kind == "equalities" else rng.uniform(0.5, 2, len(nodes))
        row[nodes] = sizes * rng.choice([-1, 1], len(nodes))
    return A


def banded(rng, n=120):
    root = sp.diags_array([rng.uniform(1, 2, n), rng.uniform(-0.8, 0.8, n - 1)], offsets=[0, 1])
    return sp.csr_array(root.T @ root)


def check_covariances(field, covariance, pattern):
    entries = pattern.tocoo()
    found = field._precision.factor().covariances_on_pattern(pattern)
    assert_allclose(found, covariance[entries.row, entries.col], atol=1e-9)


@kinds
@settings(max_examples=10)
@given(st.integers(0, 2), st.integers(0, 3), st.booleans(), st.sampled_from(["auto", "cholesky"]), seeds)
def test_every_query_agrees_with_dense_algebra(kind, long, redundant, shuffled, solver, seed):
    rng = np.random.default_rng(seed)
    J = banded(rng)
    A = short_rows(kind, rng)
    repeats = [rng.uniform(1, 2, 2) @ A[first : first + 2] for first in rng.integers(len(A) - 1, size=redundant)]
    A = rng.permutation(np.vstack([A, *repeats, rng.standard_normal((long, 120))]))
    if shuffled:
        order = rng.permutation(120)
        J = J[order][:, order]
        A = A[:, order]
    h = rng.standard_normal(120)
    e = A @ rng.standard_normal(120)
    field = sg.GMRF(J, h, solver=solver).constrain(A, e)
    mean, covariance, logdet = on_subspace(J, h, A, e)
    # On so few nodes, a long row is short enough to join the clusters into one.
    assert method_of(field) is METHODS[kind] or (long and METHODS[kind] is ReducedFactor)
    check_moments(field, mean, covariance)
    check_covariances(field, covariance, field.precision)
    check_covariances(field, covariance, sp.csr_array(rng.random((120, 120)) < 0.01))
    assert_allclose(field.linear_var(np.vstack([A, np.zeros(120)])), 0, atol=1e-10)
    assert field.logdet() == pytest.approx(logdet, abs=1e-8)
    x = field.sample(3, rng=rng)
    assert_allclose(x @ A.T, np.tile(e, (3, 1)), atol=1e-11)
    assert_allclose(field.logpdf(x), singular_logpdf(x, mean, covariance), atol=1e-7)
    assert field.logpdf(x[0] + 1e-4 * A[0]) == -np.inf


@kinds
@settings(max_examples=15)
@given(st.lists(st.sampled_from("oockm"), min_size=1, max_size=4), seeds)
def test_any_chain_of_calls_in_any_units_agrees_with_dense_algebra(kind, steps, seed):
    rng = np.random.default_rng(seed)
    J = banded(rng)
    h, truth = rng.standard_normal((2, 120))
    # The field is of unit · x, and the oracle of x. Evidence on a subspace depends on the units' ratios.
    is_even = rng.random() < 0.5
    unit = np.ones(120) if is_even else 10 ** (rng.uniform(-9, 9) + rng.uniform(-1, 1, 120))
    constraints = [short_rows(kind, rng)]
    data = [np.zeros((0, 120))]
    noise = []
    inverse = sp.diags_array(1 / unit)
    field = sg.GMRF(inverse @ J @ inverse, h / unit).constrain(constraints[0] / unit, constraints[0] @ truth)
    assert method_of(field) is METHODS[kind]
    for step in steps:
        nodes = np.array(field.labels)
        near = rng.integers(len(nodes) - 4) + np.arange(4)
        some = nodes[np.union1d(near[: rng.integers(5)], rng.integers(len(nodes), size=2))]
        rows = np.zeros((2, 120))
        rows[0, nodes[near]] = rng.standard_normal(4)
        rows[1, nodes] = rng.standard_normal(len(nodes))
        if step == "o":
            rows[1] = np.arange(120) == some[0]
            field = field.observe(rows @ truth, A=(rows / unit)[:, nodes], noise_variance=0.5)
            data.append(rows)
            noise += [0.5, 0.5]
        elif step == "k":
            field = field.constrain((rows / unit)[:, nodes], rows @ truth)
            constraints.append(rows)
        elif step == "c":
            field = field.condition(some, (truth * unit)[some])
            data.append(np.eye(120)[some])
            noise += [0.0] * len(some)
        else:
            field = field.marginal(np.setdiff1d(nodes, some))
    A = np.vstack(constraints)
    B = np.vstack(data)
    mean, covariance, _ = on_subspace(J, h, A, A @ truth)
    spread = B @ covariance @ B.T + np.diag(noise)
    values, vectors = np.linalg.eigh(spread)
    if ((values > 1e-13) & (values < 1e-5)).any():
        return  # The oracle's rank would be a guess.
    kept = values > 1e-9
    gain = covariance @ B.T @ (vectors[:, kept] / values[kept]) @ vectors[:, kept].T
    nodes = np.array(field.labels)
    assert_allclose(field.mean() / unit[nodes], (mean + gain @ B @ (truth - mean))[nodes], atol=1e-7)
    assert_allclose(field.var() / unit[nodes] ** 2, np.diag(covariance - gain @ B @ covariance)[nodes], atol=1e-7)
    if is_even:
        assert field.log_evidence() == pytest.approx(singular_logpdf(B @ truth, B @ mean, spread), abs=1e-6, rel=1e-7)


@kinds
def test_precise_observations_cost_the_other_nodes_no_digits(kind):
    rng = np.random.default_rng(1)
    J = banded(rng)
    A = short_rows(kind, rng)
    mean, covariance, _ = on_subspace(J, 1.0, A)
    at = np.flatnonzero(covariance.diagonal() > 0.01)[::9][-(6 if kind == "equalities" else 12) :]
    y = rng.standard_normal(len(at))
    prior = sg.GMRF(J, 1.0).constrain(A)
    prior.var()
    field = prior.observe(y, at=at, noise_variance=1e-14)
    gain = np.linalg.solve(covariance[np.ix_(at, at)], covariance[at]).T
    assert method_of(field) is METHODS[kind]
    check_moments(field, mean + gain @ (y - mean[at]), covariance - gain @ covariance[at], 1e-10)
    assert_allclose(field.var()[at], 1e-14, rtol=1e-6)


@kinds
def test_a_saved_or_pickled_field_gives_the_same_answers(kind, tmp_path):
    rng = np.random.default_rng(2)
    A = short_rows(kind, rng)
    field = sg.GMRF(banded(rng), 1.0).constrain(A, 1.0).observe([2.0], at=[100], noise_variance=1.0)
    field.var()
    field.save(tmp_path / "field.npz")
    for twin in (sg.load(tmp_path / "field.npz"), pickle.loads(pickle.dumps(field))):
        assert method_of(twin) is METHODS[kind]
        assert_array_equal(twin.sample(rng=0), field.sample(rng=0))
        assert twin.log_evidence() == field.log_evidence()
    assert_allclose(field.estimate_var(2, rng=0).value, field.var())
    assert field.estimate_logdet(2, rng=0).value == pytest.approx(field.logdet())


@kinds
@pytest.mark.parametrize("rows", [1, 3, 50])
def test_a_row_that_contradicts_the_others_is_named(kind, rows):
    rng = np.random.default_rng(3)
    A = short_rows(kind, rng)
    e = rng.standard_normal(len(A))
    field = sg.GMRF(banded(rng)).constrain(A, e)
    assert field.constrain(A[:rows].sum(axis=0), e[:rows].sum()).logdet() == pytest.approx(field.logdet())
    with pytest.raises(sg.InvalidInputError, match=r"contradict each other: .* on node.* is off by 0\.001"):
        field.constrain(A[:rows].sum(axis=0), e[:rows].sum() + 1e-3)
    with pytest.raises(sg.InvalidInputError, match="Row 0 of A is zero"):
        field.constrain(np.zeros(120), 1.0)
    with pytest.raises(sg.InvalidInputError, match="values break the constraint"):
        field.condition(np.flatnonzero(A[5]), 7.0)


@kinds
@pytest.mark.parametrize("fault", ["semidefinite", "indefinite"])
def test_an_improper_field_has_a_witness_that_meets_the_constraints(kind, fault):
    rng = np.random.default_rng(4)
    A = short_rows(kind, rng)
    A = A[np.count_nonzero(A, axis=1) > 1]
    assert method_of(sg.GMRF(grid(120)).constrain(A)) is METHODS[kind]
    v = null_space(A) @ rng.standard_normal(120 - len(A))
    # Each pair of neighbours is tied so that v costs nothing.
    root = sp.diags_array([v[1:], -v[:-1]], offsets=[0, 1], shape=(119, 120))
    J = root.T @ root - (fault == "indefinite") * 0.01 * sp.eye_array(120)
    with pytest.raises(sg.NotPositiveDefiniteError, match=fault) as caught:
        sg.GMRF(J).constrain(A).var()
    witness = caught.value.witness
    assert_allclose(A @ witness, 0, atol=1e-8)
    assert witness @ J @ witness < (1e-12 if fault == "semidefinite" else 0)


@pytest.mark.parametrize("kind", ["chain", "equalities"])
@settings(max_examples=10)
@given(st.sampled_from([3, 6, 20]), st.booleans(), seeds)
def test_a_singular_field_under_a_chain_has_the_density_of_dense_algebra(kind, size, summed, seed):
    rng = np.random.default_rng(seed)
    J, N = walk_matrices([(order, size - order) for order in rng.integers(1, 3, 120 // size)])
    A = np.vstack([np.round(2 * short_rows(kind, rng)), np.full(120, summed)])
    Z = null_space(A)
    logdet, rank = pseudo_logdet(Z.T @ J @ Z)
    x, centre = rng.standard_normal((2, 120))
    h = J @ centre + A.T @ rng.standard_normal(len(A))
    field = sg.GMRF(J, h, null_space=N).constrain(A, A @ x)
    step = Z @ np.linalg.pinv(Z.T @ J @ Z, rcond=1e-11) @ Z.T @ (h - J @ x)
    assert field.logpdf(x) == pytest.approx(0.5 * (logdet - rank * np.log(2 * np.pi) - step @ J @ step), abs=1e-6)
    if rank < Z.shape[1]:
        with pytest.raises(sg.NotPositiveDefiniteError, match="semidefinite") as caught:
            field.mean()
        assert_allclose(np.vstack([J, A]) @ caught.value.witness, 0, atol=1e-6)


def interaction(regions=24, years=12, order=1, islands=False):
    G = nx.convert_node_labels_to_integers(nx.grid_2d_graph(regions // 4, 4))
    if islands:
        G = nx.disjoint_union_all([G, nx.path_graph(1), nx.path_graph(2), nx.path_graph(3)])
    return sg.models.Kronecker(year=sg.models.RandomWalk(years, order), region=sg.models.ICAR(G))


@pytest.mark.parametrize(("order", "islands"), [(1, False), (1, True), (2, False)])
def test_a_walk_times_a_map_agrees_with_dense_algebra(order, islands):
    model = interaction(48, 6, order, islands)
    A = model.constraints()
    prior = model.field(precision=2.0)
    y = np.random.default_rng(0).standard_normal(model.n)
    field = prior.observe(y, noise_variance=1.0)
    mean, covariance, logdet = on_subspace(field.precision, y, A)
    assert method_of(field) is ReducedFactor
    check_moments(field, mean, covariance)
    check_covariances(field, covariance, field.precision)
    assert field.logdet() == pytest.approx(logdet)
    plain = sg.GMRF(prior.precision, null_space=model.null_space()).constrain(A)
    assert plain.logdet() == pytest.approx(prior.logdet())
    if order == 1:
        assert method_of(plain) is ReducedFactor
        assert_allclose(plain.var(), prior.var())
    else:
        with pytest.raises(sg.NotPositiveDefiniteError, match="semidefinite") as caught:
            plain.var()
        assert_allclose(sp.vstack([A, prior.precision]) @ caught.value.witness, 0, atol=1e-6)


@pytest.mark.slow
def test_a_fit_with_an_interaction_is_that_of_the_correction_alone(monkeypatch):
    rng = np.random.default_rng(0)
    year, region = np.divmod(np.arange(6 * 48), 48)
    table = {"year": year, "region": region, "y": rng.poisson(np.exp(2 + interaction(48, 6).field().sample(rng=rng)))}

    def fit():
        effect = sg.Effect(interaction(48, 6), on=["year", "region"])
        return sg.fit("y ~ 1", table, family="poisson", effects={"both": effect})

    found = fit()
    assert method_of(found.posterior) is ReducedFactor
    monkeypatch.setattr(plan, "_by_basis", lambda *_: None)
    expected = fit()
    assert found.log_marginal_likelihood == pytest.approx(expected.log_marginal_likelihood, abs=1e-7)
    assert_allclose(found.effects["both"], expected.effects["both"], atol=1e-6)


def test_thousands_of_sums_need_no_dense_columns():
    W = workloads.regions(400)
    y = np.random.default_rng(0).standard_normal(400 * workloads.YEARS)
    found = workloads.interaction(W, y, walk=True)
    assert_allclose(found, workloads.interaction_by_eigenvectors(W, y, walk=True), atol=1e-11)
    tracemalloc.start()
    with sg.threads(2):
        threaded = workloads.interaction(W, y, walk=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(threaded, found)
    # The correction would hold two columns for each region, and work on copies of them.
    assert peak < 2 * (8 * len(y) * 2 * 400)


def test_rows_that_would_fill_the_factor_are_left_to_the_correction():
    nodes = np.random.default_rng(0).permutation(10_000)[:5000]
    A = sp.csr_array((np.ones(5000), (np.arange(5000) // 250, nodes)), shape=(20, 10_000))
    assert method_of(sg.GMRF(grid(100, 100)).constrain(A)) is sg.solvers.CholeskyFactor


def test_a_basis_that_would_lose_digits_gives_way_to_the_correction():
    walk = sg.models.RandomWalk(200, order=2).precision()
    J = sp.kron(grid(20), walk + 1e-3 * sp.eye_array(200))
    field = sg.GMRF(J).constrain(sp.kron(sp.eye_array(20), np.ones((1, 200))))
    assert method_of(field) is sg.solvers.CholeskyFactor
    alone = on_subspace(walk + 1e-3 * sp.eye_array(200), 0, np.ones(200))[1]
    assert_allclose(field.var(), np.outer(sg.GMRF(grid(20)).var(), alone.diagonal()).ravel(), rtol=1e-6)


@pytest.mark.parametrize("slope_variance", [1e4, 1 / 1600, 1e-14])
def test_a_smooth_trend_agrees_with_a_kalman_smoother(slope_variance):
    y = trend_data(3000, slope_variance)
    y[1000 : 1010 if slope_variance > 1 else 1300] = np.nan
    field = trend_prior(3000, slope_variance).observe(y, at=np.arange(3000), noise_variance=1.0)
    mean, variances, evidence = kalman_smoother(y, slope_variance)
    assert_allclose((field.mean() - mean) / variances**0.5, 0, atol=1e-6)
    assert_allclose(field.var(), variances, rtol=1e-7)
    assert field.log_evidence() == pytest.approx(evidence, abs=1e-6)


def test_a_long_trend_answers_without_orthonormal_rows():
    n = 20_000
    prior = trend_prior(n, 1.0)
    t = np.arange(n, dtype=float)
    assert_allclose(prior.var(), np.append(1 + 100 * t**2 + (t - 1) * t * (2 * t - 1) / 6, 100 + t), rtol=1e-7)
    bend = sp.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(n - 2, 2 * n))
    assert_allclose(prior.linear_var(bend), 1.0, rtol=1e-7)
    start = prior.marginal([0, 1, n])
    assert_allclose(start.cov(), [[1, 1, 0], [1, 101, 100], [0, 100, 100]], atol=1e-5)
    assert prior.condition([0, n], [1.0, 2.0]).log_evidence() == pytest.approx(-np.log(20 * np.pi) - 0.52, abs=1e-6)
    tied = prior.condition([0, 1, n], [1.0, 3.0, 2.0])
    assert tied.log_evidence() == pytest.approx(start.logpdf([1.0, 3.0, 2.0]), abs=1e-6)
    assert "Q" not in vars(prior._precision.subspace)


def flat_trend(n, h=0.0, levels=None):
    """Nothing holds the first level and slope."""
    J = sp.block_diag([sp.csr_array((n, n)), 50 * lattice(n)], format="csr")
    basis = sp.block_diag([sp.eye_array(n, levels or n), np.ones((n, 1))])
    return sg.GMRF(J, h, null_space=basis).constrain(trend_rows(n))


@pytest.mark.parametrize("summed", [False, True])
def test_a_trend_with_a_flat_start_is_normalised_on_what_stays_flat(summed):
    A = np.vstack([trend_rows(70).toarray(), summed * (np.arange(140) < 70)])
    prior = flat_trend(70).constrain(A[-1])
    J = prior.precision
    Z = null_space(A)
    logdet, rank = pseudo_logdet(Z.T @ J @ Z)
    y = trend_data(70, 0.02)
    field = prior.observe(y, at=np.arange(70), noise_variance=1.0)
    x, covariance, posterior_logdet = on_subspace(field.precision, field.potential, A)
    check_moments(field, x, covariance)
    log_prior = 0.5 * (logdet - rank * np.log(2 * np.pi) - x @ J @ x)
    log_likelihood = -0.5 * (70 * np.log(2 * np.pi) + ((y - x[:70]) ** 2).sum())
    assert prior.logpdf(x) == pytest.approx(log_prior, abs=1e-6)
    expected = log_prior + log_likelihood - 0.5 * (posterior_logdet - Z.shape[1] * np.log(2 * np.pi))
    assert field.log_evidence() == pytest.approx(expected, abs=1e-6)
    assert "Q" not in vars(prior._precision.subspace)


def test_a_long_flat_trend_has_a_witness_and_its_null_space_is_checked():
    n = 10_000
    with pytest.raises(sg.NotPositiveDefiniteError, match="semidefinite") as caught:
        flat_trend(n).observe([1.0], at=[n // 2], noise_variance=1.0).mean()
    assert_allclose(trend_rows(n) @ caught.value.witness, 0, atol=1e-9)
    assert np.ptp(caught.value.witness[n:]) < 1e-9
    with pytest.raises(sg.NotPositiveDefiniteError, match="Even beyond the directions in null_space"):
        flat_trend(n, levels=n // 2).logdet()
    with pytest.raises(sg.InvalidInputError, match="density grows along a direction of null_space"):
        flat_trend(n, h=1.0).logpdf(np.zeros(2 * n))


@pytest.mark.parametrize("rate", [0.5, 0.999, 2.0])
def test_a_decay_without_noise_does_not_overflow(rate):
    n = 3000
    A = sp.eye_array(n - 1, n, k=1) - rate * sp.eye_array(n - 1, n)
    field = sg.GMRF(sp.eye_array(n), 1.0).constrain(A)
    shape = rate ** (np.arange(n) - (n - 1.0) * (rate > 1))
    shape /= np.linalg.norm(shape)
    assert method_of(field) is SweptFactor
    assert_allclose(field.mean(), shape * shape.sum(), atol=1e-11)
    assert_allclose(field.var(), shape**2, atol=1e-13)
    assert field.logdet() == pytest.approx(0, abs=1e-9)


def test_a_sweep_that_would_lose_digits_gives_way_to_the_correction(monkeypatch):
    monkeypatch.setattr(sweep, "ACCURATE", 0.0)
    A = trend_rows(70)
    prior = trend_prior(70, 0.02)
    monkeypatch.setattr(sweep, "_EXCESS", 0.0)
    field = prior.observe(trend_data(70, 0.02), at=np.arange(70), noise_variance=1.0)
    assert method_of(field) is sg.solvers.CholeskyFactor
    check_moments(field, *on_subspace(field.precision, field.potential, A)[:2])


def test_a_fixed_season_and_covariates_stay_in_a_narrow_front():
    n = 240
    rng = np.random.default_rng(0)
    season = sp.diags_array([1.0] * 12, offsets=range(12), shape=(n - 11, n + 2))
    design = sp.hstack([sp.eye_array(n), rng.standard_normal((n, 2))], format="csr")
    y = rng.standard_normal(n)
    field = sg.GMRF(sp.csr_array((n + 2, n + 2))).constrain(season).observe(y, A=design, noise_variance=1.0)
    assert method_of(field) is SweptFactor
    check_moments(field, *on_subspace(design.T @ design, design.T @ y, season)[:2])


def test_nodes_that_a_chain_fixes_have_no_variance():
    steps = sp.eye_array(99, 100, k=1) - sp.eye_array(99, 100)
    ramp = sg.GMRF(grid(100)).constrain(steps, 1.0)
    for field in (ramp.constrain(np.eye(100)[40], 40.0), ramp.constrain(np.ones(100), 4950.0)):
        assert_allclose(field.mean(), np.arange(100), atol=1e-10)
        assert_array_equal(field.var(), 0)
