"""`laplace`, for tools that bring their own prior."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad
from scipy.optimize import minimize

import sparsegmrf as sg
from sparsegmrf.inference import Binomial, Gaussian, NegativeBinomial, Poisson, laplace
from tests.dense import check_moments
from tests.matrices import T, grid


def test_a_gaussian_likelihood_gives_what_observe_does():
    rng = np.random.default_rng(0)
    prior = sg.GMRF(grid(10, 10), rng.standard_normal(100)).constrain(np.ones(100), 3).condition([7], [1.0])
    A, y = (
        sp.csr_array(rng.random((30, 99)) * (rng.random((30, 99)) < 0.05)),
        np.append(rng.standard_normal(29), np.nan),
    )
    found, expected = laplace(prior, Gaussian(y), A, variance=0.4), prior.observe(y, A=A, noise_variance=0.4)
    check_moments(found, expected.mean(), expected.cov())
    assert found.log_evidence() == pytest.approx(expected.log_evidence())
    assert found.labels == prior.labels


def test_the_mean_is_the_mode_and_the_field_saves(tmp_path):
    prior, y = sg.GMRF(T, mean=[1, 0, 2]), np.array([0, 7, 3000])
    post = laplace(prior, Poisson(y, exposure=[1, 2, 0.01]))
    mean = np.array([1, 2, 0.01]) * np.exp(post.mean())
    best = minimize(lambda x: -prior.logpdf(x) - stats.poisson.logpmf(y, [1, 2, 0.01] * np.exp(x)).sum(), [0, 3, 12])
    assert_allclose(post.mean(), best.x, atol=1e-4)
    assert_allclose(post.precision.toarray(), T + np.diag(mean), rtol=1e-9)
    post.save(tmp_path / "post.npz")
    assert sg.load(tmp_path / "post.npz").log_evidence() == pytest.approx(post.log_evidence())


def test_the_evidence_nears_the_integral_as_data_grow():
    for trials, tolerance in (100, 5e-3), (10_000, 5e-5):
        y = 0.3 * trials
        exact = quad(
            lambda x, y=y, n=trials: stats.norm.pdf(x) * stats.binom.pmf(y, n, 1 / (1 + np.exp(-x))),
            -3,
            2,
            points=[-0.85],
        )
        assert laplace(sg.GMRF([[1.0]]), Binomial([y], trials)).log_evidence() == pytest.approx(
            np.log(exact[0]), abs=tolerance
        )


def test_a_huge_size_gives_the_poisson():
    prior, y = sg.models.ICAR(nx.path_graph(4), constrained=False).field(), [0, 3, 9, np.nan]
    found, expected = laplace(prior, NegativeBinomial(y), size=1e12), laplace(prior, Poisson(y))
    assert found.log_evidence() == pytest.approx(expected.log_evidence(), abs=1e-9)


def test_a_mode_at_infinity_is_refused():
    with pytest.raises(sg.ConvergenceError, match="separation"):
        laplace(sg.models.RandomWalk(3, constrained=False).field(), Poisson([0, 0, 0]))


def test_bad_arguments_are_named():
    prior = sg.GMRF(T)
    assert laplace(prior, Poisson([np.nan] * 3)) is prior
    with pytest.raises(sg.InvalidInputError, match="2 rows, but the field has 3 nodes"):
        laplace(prior, Poisson([1, 2]))
    with pytest.raises(sg.InvalidInputError, match="needs a value for the hyperparameter 'variance'"):
        laplace(prior, Gaussian([1, 2, 3]))
    with pytest.raises(sg.NotPositiveDefiniteError, match="node 'b'"):
        laplace(sg.GMRF(np.diag([1.0, 0]), labels=["a", "b"]), Poisson([1, np.nan]))
