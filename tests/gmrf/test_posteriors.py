"""Chains of observe, condition and marginal against dense algebra on the covariance."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import sparsegmrf as sg
from tests.matrices import T, definite_matrices, grid, seeds

pytestmark = pytest.mark.parametrize("solver", ["auto", "cholesky"])


class Moments:
    """The Kalman update, which never forms a precision."""

    def __init__(self, mean, cov, labels):
        self.mean, self.cov, self.labels, self.evidence = mean, cov, labels, 0.0

    def update(self, A, y, noise):
        if len(y):
            spread = A @ self.cov @ A.T + np.diag(noise)
            self.evidence += multivariate_normal.logpdf(y, A @ self.mean, spread)
            gain = np.linalg.solve(spread, A @ self.cov).T
            self.mean, self.cov = self.mean + gain @ (y - A @ self.mean), self.cov - gain @ A @ self.cov

    def keep(self, at):
        self.mean, self.cov, self.labels = self.mean[at], self.cov[np.ix_(at, at)], self.named(at)

    def named(self, at):
        return [self.labels[i] for i in at]


def step_both(step, field, dense, rng):
    n = len(dense.mean)
    if step == "marginal":
        at = rng.permutation(n)[: rng.integers(1, n + 1)]
        field = field.marginal(dense.named(at))
        dense.keep(at)
    elif step == "condition":
        at = rng.permutation(n)[: rng.integers(n)]
        values = rng.standard_normal(len(at))
        field = field.condition(dense.named(at), values)
        dense.update(np.eye(n)[at], values, np.zeros(len(at)))
        dense.keep(np.setdiff1d(np.arange(n), at))
    else:
        at = np.arange(n) if step == "all" else rng.integers(n, size=rng.integers(1, 8))
        A = rng.standard_normal((len(at), n)) * (rng.random((len(at), n)) < 3 / n) if step == "A" else np.eye(n)[at]
        y, noise, seen = rng.standard_normal(len(at)), rng.uniform(0.1, 2, len(at)), rng.random(len(at)) < 0.8
        where = {"all": {}, "at": {"at": dense.named(at)}, "A": {"A": sp.csc_array(A)}}[step]
        field = field.observe(np.where(seen, y, np.nan), noise_variance=noise, **where)
        dense.update(A[seen], y[seen], noise[seen])
    return field


steps = st.lists(st.sampled_from(["all", "at", "A", "condition", "marginal"]), max_size=5)


@given(definite_matrices(100), steps, st.sampled_from([int, str, lambda i: ("x", i), lambda i: 40 - i]), seeds)
def test_every_query_agrees_with_dense_algebra_after_any_chain(solver, J, steps, label, seed):
    rng, cov = np.random.default_rng(seed), np.linalg.inv(J.toarray())
    h, labels = rng.standard_normal(len(cov)), [label(i) for i in range(len(cov))]
    field, dense = sg.GMRF(J, h, labels=labels, solver=solver), Moments(cov @ h, cov, labels)
    for step in steps:
        field = step_both(step, field, dense, rng)

    def close(actual, expected):
        assert_allclose(actual, expected, rtol=1e-10, atol=1e-10)

    n, normal = len(dense.mean), multivariate_normal(dense.mean, dense.cov)
    x, at = rng.standard_normal((3, n)), rng.integers(n, size=4)
    A = rng.standard_normal((6, n)) * (rng.random((6, n)) < rng.random((6, 1)) ** 3)
    assert field.labels == dense.labels
    close(field.mean(), dense.mean)
    close(field.precision @ dense.mean, field.potential)
    close(field.var(), dense.cov.diagonal())
    close(field.cov(), dense.cov)
    close(field.cov(dense.named(at)), dense.cov[np.ix_(at, at)])
    close(field.linear_var(A), (A @ dense.cov @ A.T).diagonal())
    close(field.logdet(), -np.linalg.slogdet(dense.cov)[1])
    close(field.logpdf(x), normal.logpdf(x))
    close(field.logpdf(x[0]), normal.logpdf(x[0]))
    close(field.entropy(), normal.entropy())
    close(field.log_evidence(), dense.evidence)
    # Draws are a linear map of the generator's normals, so regression recovers their covariance exactly.
    noise = np.random.default_rng(seed).standard_normal((2 * n + 5, n))
    root = np.linalg.lstsq(noise, field.sample(len(noise), rng=seed) - dense.mean)[0]
    close(root.T @ root, dense.cov)


def test_expand_undoes_every_condition(solver):
    post = sg.GMRF(np.eye(5), solver=solver).condition([3, 0], [30, 5]).observe(0, noise_variance=1).condition([2], 20)
    assert_array_equal(post.expand([1, 4]), [5, 1, 20, 30, 4])
    assert_array_equal(post.expand([[1, 4], [2, 8]], fill=0), [[0, 1, 0, 0, 4], [0, 2, 0, 0, 8]])


def test_a_marginal_joins_only_the_nodes_that_border_on_one_dropped_piece(solver):
    J = grid(201)
    marginal = sg.GMRF(J, solver=solver).marginal(range(0, 201, 4))
    assert marginal.precision.nnz == 3 * 51 - 2
    assert_allclose(marginal.var(), np.linalg.inv(J.toarray()).diagonal()[::4], rtol=1e-12)


def test_a_marginal_with_a_long_border_is_the_same_in_batches(solver, monkeypatch):
    monkeypatch.setattr("sparsegmrf.solvers.interface._BATCH_NUMBERS", 1)
    J, kept = grid(9, 20), np.r_[119:99:-1, 40:60]
    marginal = sg.GMRF(J, solver=solver).marginal(kept)
    assert_allclose(marginal.cov(), np.linalg.inv(J.toarray())[np.ix_(kept, kept)], rtol=0, atol=1e-12)


@pytest.mark.parametrize("then", [lambda f: f, lambda f: f.marginal([0, 1, 2])], ids=["observe", "and marginal"])
@pytest.mark.slow
def test_a_long_chain_equals_one_call_and_pickles(solver, then):
    y, at = np.random.default_rng(0).standard_normal(300), np.arange(300) % 3
    field = prior = sg.GMRF(T, solver=solver)
    for value, node in zip(y, at, strict=True):
        field = then(field.observe([value], at=[node], noise_variance=2))
    field = pickle.loads(pickle.dumps(field))
    spread = np.linalg.inv(T)[np.ix_(at, at)] + 2 * np.eye(300)
    assert field.log_evidence() == pytest.approx(multivariate_normal.logpdf(y, cov=spread), rel=1e-11)
    assert_allclose(field.mean(), prior.observe(y, at=at, noise_variance=2).mean(), rtol=1e-11)
