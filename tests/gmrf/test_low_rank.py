"""`observe(update=True)` gives the posterior of dense algebra, from its prior's factor where that is sound."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import sparsegmrf as sg
from sparsegmrf.gmrf import observations
from tests.dense import check_moments, on_subspace
from tests.matrices import grid, random_definite, seeds


class Counting(sg.solvers.Cholesky):
    """The built-in solver, which counts its factorisations."""

    def __init__(self):
        super().__init__()
        self.count = 0

    def analyze(self, J):
        solver = self
        analysis = super().analyze(J)

        class Counted:
            nnz = analysis.nnz

            def factor(self, J):
                solver.count += 1
                return analysis.factor(J)

        return Counted()


def lattice(side, solver="auto"):
    J = grid(side, side)
    return sg.GMRF(J, np.random.default_rng(0).standard_normal(side**2), solver=solver)


@given(st.integers(3, 80), st.sampled_from(["auto", "cholesky"]), st.booleans(), st.integers(1, 8), seeds)
def test_a_chain_of_updates_agrees_with_dense_algebra(n, solver, constrained, steps, seed):
    rng = np.random.default_rng(seed)
    J = random_definite(n, 3, seed).toarray()
    h = rng.standard_normal(n)
    constraints = rng.standard_normal((2, n)) * constrained
    field = sg.GMRF(J, h, solver=solver).constrain(constraints, constraints.sum(axis=1))
    evidence = 0.0
    for _ in range(steps):
        mean, covariance, _ = on_subspace(J, h, constraints, constraints.sum(axis=1))
        count = rng.integers(1, 4)
        A = rng.standard_normal((count, n)) * (rng.random((count, n)) < rng.choice([0.05, 0.5]))
        y = rng.standard_normal(count)
        variance = 10 ** rng.uniform(-2, 2, count)
        # A posterior starts from whatever its prior has already worked out.
        for query in rng.permutation([field.mean, field.var, field.logdet])[: rng.integers(4)]:
            query()
        field = field.observe(y, A=A, noise_variance=variance, update=True)
        evidence += multivariate_normal(A @ mean, A @ covariance @ A.T + np.diag(variance)).logpdf(y)
        J = J + A.T / variance @ A
        h = h + A.T @ (y / variance)
    mean, covariance, logdet = on_subspace(J, h, constraints, constraints.sum(axis=1))
    check_moments(field, mean, covariance, 1e-8)
    assert field.logdet() == pytest.approx(logdet, abs=1e-7)
    assert field.log_evidence() == pytest.approx(evidence, abs=1e-6)
    assert_allclose(field.precision.toarray(), J, atol=1e-10)
    assert_allclose(field.potential, h, atol=1e-10)


def test_a_long_chain_seldom_factors_and_stays_exact():
    solver = Counting()
    prior = lattice(30, solver)
    rng = np.random.default_rng(1)
    nodes = rng.integers(prior.n, size=150)
    y = rng.standard_normal(150)
    field = prior
    for node, value in zip(nodes, y, strict=True):
        field = field.observe([value], at=[node], noise_variance=0.1, update=True)
        field.mean()
        field.var()
    assert 1 < solver.count < 10
    J = prior.precision.toarray() + np.diag(np.bincount(nodes, minlength=prior.n) / 0.1)
    covariance = np.linalg.inv(J)
    assert_allclose(field.var(), covariance.diagonal(), rtol=1e-12)
    assert_allclose(field.mean(), covariance @ (prior.potential + np.bincount(nodes, y, prior.n) / 0.1), atol=1e-12)


def test_branches_share_one_factor_and_leave_each_other_alone():
    solver = Counting()
    trunk = lattice(12, solver).observe([1.0], at=[3], noise_variance=0.5, update=True)
    before = trunk.var().copy(), trunk.mean().copy()

    def branch(node):
        return trunk.observe([2.0], at=[node], noise_variance=0.5, update=True).var()

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(branch, range(12)))
    assert solver.count == 1
    assert_array_equal((trunk.var(), trunk.mean()), before)
    for node, result in enumerate(results):
        J = trunk.precision.toarray()
        J[node, node] += 2
        assert_allclose(result, np.linalg.inv(J).diagonal())


@pytest.mark.parametrize("variance", [1e-3, 1e-8, 1e-14, 1e-200])
def test_precise_values_keep_the_digits_of_their_variances(variance):
    prior = lattice(10)
    prior.var()
    field = prior
    for node in 5, 6, 5:
        field = field.observe([1.0], at=[node], noise_variance=variance, update=True)
    J = prior.precision.toarray()
    J[[5, 6], [5, 6]] += np.array([2, 1]) / variance
    scale = J.diagonal() ** -0.5
    assert_allclose(field.var(), scale**2 * np.linalg.inv(scale[:, None] * J * scale).diagonal(), rtol=1e-11)


@pytest.mark.parametrize("anchor", [0.0, 1e-12])
def test_an_improper_or_ill_conditioned_prior_gives_its_posterior_without_a_word(anchor):
    prior = sg.Potentials(3).add_differences([1, 2], [0, 1]).add_nodes([0], precision=anchor).build()
    field = prior.observe([0.0], at=[0], noise_variance=1.0, update=True)
    field = field.observe([4.0], at=[2], noise_variance=1.0, update=True)
    assert_allclose(field.mean(), [1, 2, 3])
    assert_allclose(field.var(), [0.75, 1, 0.75])
    with pytest.warns(sg.IllConditionedWarning) if anchor else pytest.raises(sg.NotPositiveDefiniteError):
        prior.mean()


@pytest.mark.parametrize("solver", ["cg", "gabp"])
def test_an_iterative_solver_gives_an_ordinary_posterior(solver):
    field = lattice(9, solver).observe([5.0], at=[4], noise_variance=0.1, update=True)
    assert_allclose(field.mean(), np.linalg.solve(field.precision.toarray(), field.potential), atol=1e-6)


def test_an_updated_field_does_all_that_another_does(tmp_path):
    prior = lattice(9)
    A = sp.csr_array(([1.0, -1.0], ([0, 0], [0, 80])), shape=(1, 81))
    prior.mean()
    ours, theirs = (prior.observe([1.0], A=A, noise_variance=0.3, update=update) for update in (True, False))
    ours.save(tmp_path / "field.npz")
    steps = [
        lambda field: field,
        lambda field: pickle.loads(pickle.dumps(field)),
        lambda field: field.condition([2], [1.0]),
        lambda field: field.constrain(np.ones(81), 2.0),
        lambda field: field.marginal([0, 5, 9]),
        lambda field: field.with_potential(1.0),
        lambda field: field.observe([2.0], at=[7], noise_variance=1.0),
    ]
    for field in ours, sg.load(tmp_path / "field.npz"):
        for step in steps:
            check_moments(step(field), step(theirs).mean(), step(theirs).cov())
            assert step(field).log_evidence() == pytest.approx(step(theirs).log_evidence())
    assert repr(ours) == repr(theirs)
    assert ours.entropy() == pytest.approx(theirs.entropy())
    assert ours.logpdf(np.ones(81)) == pytest.approx(theirs.logpdf(np.ones(81)))
    assert_allclose(ours.estimate_var(10, rng=0).value, theirs.estimate_var(10, rng=0).value)
    assert not sg.graph.separated(ours, [0], [80], range(1, 80))


def test_a_total_is_observed_without_its_clique(monkeypatch):
    n = 5000
    prior = sg.GMRF(sp.eye_array(n))
    field = prior.observe([n + 1.0], A=np.ones((1, n)), noise_variance=1.0, update=True)
    assert_allclose(field.mean(), 1)
    assert_allclose(field.var(), n / (n + 1))
    monkeypatch.setattr(observations, "_BYTES_OF_AN_ENTRY", 1e12)
    with pytest.raises(sg.TooLargeError, match="joins 5,000 nodes"):
        prior.observe([1.0], A=np.ones((1, n)), noise_variance=1.0)


def test_many_long_rows_in_two_calls_agree_with_dense_algebra():
    rng = np.random.default_rng(0)
    prior = lattice(20)
    A = rng.standard_normal((12, prior.n))
    y = rng.standard_normal(12)
    field = prior
    for part in slice(6), slice(6, None):
        field = field.observe(y[part], A=A[part], noise_variance=1.0, update=True)
    assert len(field._precision.low_rank.correction.blocks) == 2
    covariance = np.linalg.inv(prior.precision + A.T @ A)
    check_moments(field, covariance @ (prior.potential + A.T @ y), covariance)


def test_update_must_be_a_truth_value():
    with pytest.raises(sg.InvalidInputError, match="True or False"):
        lattice(2).observe([1.0], at=[0], noise_variance=1.0, update="no")
