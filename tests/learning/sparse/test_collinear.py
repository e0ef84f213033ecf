"""Nearly collinear columns, like those of spectra, whose J is too ill-conditioned for its Hessian."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigh

import sparsegmrf as sg
from sparsegmrf.learning import fit_precision, graphical_lasso
from sparsegmrf.learning.sparse import ebic, maximum_likelihood, whitened
from sparsegmrf.learning.sparse.log_determinant import factoring
from sparsegmrf.learning.sparse.newton import bound_by_step
from sparsegmrf.learning.sparse.optimality import Problem
from sparsegmrf.learning.sparse.pattern import Pattern
from tests.learning.sparse.cases import lattice, standardised


def spectra(rows, columns, noise=3e-5):
    rng = np.random.default_rng(0)
    shapes = np.cos(np.outer(np.arange(5), np.linspace(0, 3, columns))) * 0.1 ** np.arange(5)[:, None]
    return rng.standard_normal((rows, 5)) @ shapes + noise * rng.standard_normal((rows, columns))


def log_det_covariance(X):
    singular_values = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    return np.log(singular_values**2 / len(X)).sum()


def deviance(field, X):
    """−2ℓ for each row, less p ln 2π, by dense algebra."""
    L = np.linalg.cholesky(field.precision.toarray())
    return np.square((X - X.mean(axis=0)) @ L).sum() / len(X) - 2 * np.log(L.diagonal()).sum()


def two_cliques():
    return nx.compose(nx.complete_graph(9), nx.complete_graph(range(3, 12)))


@pytest.fixture
def no_closed_form(monkeypatch):
    monkeypatch.setattr(maximum_likelihood, "decomposable_maximum", lambda correlations, pattern: None)


def band(nodes, width):
    return nx.power(nx.path_graph(nodes), width)


def common_factor(columns, noise):
    rng = np.random.default_rng(0)
    return rng.standard_normal((100, 1)) + noise * rng.standard_normal((100, columns))


def test_a_complete_graph_gives_the_inverse(monkeypatch):
    monkeypatch.setattr(whitened, "_MOST_NUMBERS", 0)
    X = spectra(100, 12)
    assert_allclose(deviance(fit_precision(np.ones((12, 12)), X), X), log_det_covariance(X) + 12, atol=1e-5, rtol=0)


@pytest.mark.slow
def test_two_cliques_have_their_closed_form(no_closed_form):
    X = spectra(100, 12)
    least = log_det_covariance(X[:, :9]) + log_det_covariance(X[:, 3:]) - log_det_covariance(X[:, 3:9]) + 12
    assert_allclose(deviance(fit_precision(two_cliques(), X), X), least, atol=1e-5, rtol=0)


@pytest.mark.slow
def test_a_fit_that_fails_blames_the_columns_and_not_the_rows(monkeypatch, no_closed_form):
    monkeypatch.setattr(whitened, "_MOST_NUMBERS", 0)
    with pytest.raises(sg.ConvergenceError, match=r"nearly collinear.*node \d+\. Leave out"):
        fit_precision(two_cliques(), spectra(100, 12))


@pytest.mark.slow
def test_the_extended_bic_scores_such_graphs():
    X = spectra(100, 12)
    result = graphical_lasso(X)
    refit = 100 * (deviance(fit_precision(result, X), X) + 12 * np.log(2 * np.pi))
    assert result.edges > 11
    assert result.path["ebic"].min() == pytest.approx(refit + result.edges * np.log(100 * 12**2), abs=0.05)


@pytest.mark.slow
def test_a_refit_that_stops_short_gives_a_bound_and_a_warning(monkeypatch, no_closed_form):
    monkeypatch.setattr(whitened, "_MOST_NUMBERS", 0)
    monkeypatch.setattr(maximum_likelihood, "_inverse", lambda problem: None)
    with pytest.warns(sg.ConvergenceWarning, match="upper bounds") as caught:
        result = graphical_lasso(spectra(100, 12))
    assert len(caught) == 1
    assert result.edges > 11
    assert np.isfinite(result.path["ebic"]).all()


@pytest.mark.slow
def test_the_empty_graph_does_not_win_for_want_of_a_rival(monkeypatch):
    X = spectra(5, 12, noise=0.01)
    assert graphical_lasso(X).edges
    monkeypatch.setattr(ebic, "_MOST_REFINEMENTS", 2)
    with pytest.raises(sg.InvalidInputError, match=r"no graph with edges.*Pass a number"):
        graphical_lasso(X)
    assert graphical_lasso(X, 0.5).edges


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_long_band_has_its_closed_form(is_shuffled):
    X = spectra(100, 400)
    order = np.random.default_rng(0).permutation(400) if is_shuffled else np.arange(400)
    G = nx.empty_graph(order.tolist())
    G.add_edges_from(band(400, 4).edges)
    cliques = sum(log_det_covariance(X[:, k : k + 5]) for k in range(396))
    separators = sum(log_det_covariance(X[:, k : k + 4]) for k in range(1, 396))
    field = fit_precision(G, X)
    assert nx.utils.edges_equal(sg.graph.markov_graph(field).edges, G.edges)
    assert_allclose(deviance(field, X[:, order]), cliques - separators + 400, atol=1e-4, rtol=0)


def test_an_exact_relation_in_a_band_has_no_maximum():
    X = np.random.default_rng(0).standard_normal((50, 100))
    X[:, 12] = X[:, 10] - X[:, 11]
    with pytest.raises(sg.InvalidInputError, match=r"no maximum.*nodes 10, 11 and 12,"):
        fit_precision(band(100, 2), X)


@pytest.mark.parametrize("noise", [1e-2, 1e-3, 5e-4])
def test_a_grid_of_nearly_equal_columns_is_fitted(noise):
    G = lattice(30, 30)
    X = common_factor(900, noise)
    J = standardised(fit_precision(G, X), X)
    assert np.count_nonzero(J) == 900 + 2 * len(G.edges)
    errors = (np.linalg.inv(J) - np.corrcoef(X.T))[J != 0]
    assert np.ptp(errors) < 1e-12
    # Rounding J's entries moves all the covariances together, by about ε times its norm.
    assert np.abs(errors).max() < 5 * np.finfo(float).eps * np.linalg.norm(J)


@pytest.mark.parametrize("side", [6, 20])
@pytest.mark.parametrize("noise", [1.0, 1e-2])
def test_newton_steps_bound_the_gap_closely(side, noise):
    X = common_factor(side**2, noise)
    best = standardised(fit_precision(lattice(side, side), X), X)
    pattern = Pattern(side**2, *best.nonzero())
    problem = Problem(pattern, pattern.values_of(np.corrcoef(X.T)), 0.0)
    # Adding to the diagonal moves W along its leading eigenvector, as rounding does.
    for change in (1e-6 * best, 1e-6 * np.eye(side**2)):
        ratios = eigh(change, best, eigvals_only=True)
        gap = (ratios - np.log1p(ratios)).sum()
        assert 0.99 * gap < bound_by_step(problem, factoring(pattern)(pattern.values_of(best + change))) < 2 * gap


def test_a_maximum_beyond_double_precision_is_not_said_to_be_absent():
    with pytest.raises(sg.ConvergenceError, match=r"double precision, most of all at nodes \d+, "):
        fit_precision(lattice(20, 20), common_factor(400, 1e-5))
