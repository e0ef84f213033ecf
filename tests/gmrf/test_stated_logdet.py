"""Priors whose log determinant the caller gives, as J is too ill-conditioned to."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import sparsegmrf as sg
from tests.dense import on_subspace, pseudo_logdet
from tests.matrices import P3, T

STEP = np.array([[1.0, 1.0], [0.0, 1.0]])
FIRST_VARIANCES = np.array([100.0, 10.0])
VARIANCES = np.array([0.3, 0.007])
NOISE = 0.5


def trend(steps, start):
    """A local linear trend's potentials, its ln det J, and data from it. Levels and slopes alternate."""
    A = sp.eye_array(2 * steps) - sp.kron(sp.eye_array(steps, k=-1), sp.csr_array(STEP))
    variances = np.append(FIRST_VARIANCES, np.tile(VARIANCES, steps - 1))
    targets = np.append(start, np.zeros(2 * steps - 2))
    rng = np.random.default_rng(0)
    shocks = (targets + np.sqrt(variances) * rng.standard_normal(2 * steps)).reshape(steps, 2)
    slopes = np.cumsum(shocks[:, 1])
    y = np.cumsum(shocks[:, 0] + np.append(0, slopes[:-1])) + np.sqrt(NOISE) * rng.standard_normal(steps)
    return sg.Potentials(2 * steps).add_linear(A, targets, 1 / variances), -np.log(variances).sum(), y


def observed(prior, y):
    return prior.observe(y, at=range(0, prior.n, 2), noise_variance=NOISE)


def kalman_evidence(y, start):
    mean = np.array(start, float)
    covariance = np.diag(FIRST_VARIANCES)
    total = 0.0
    for value in y:
        spread = covariance[0, 0] + NOISE
        error = value - mean[0]
        total -= 0.5 * (np.log(2 * np.pi * spread) + error**2 / spread)
        gain = covariance[0] / spread
        mean = STEP @ (mean + gain * error)
        covariance = STEP @ (covariance - spread * np.outer(gain, gain)) @ STEP.T + np.diag(VARIANCES)
    return total


@pytest.mark.slow
@pytest.mark.parametrize("start", [[0, 0], [50, 0.3]])
def test_a_long_trend_has_the_kalman_filters_evidence_and_keeps_it_when_saved(start, tmp_path):
    potentials, logdet, y = trend(30_000, start)
    with pytest.raises(sg.NotPositiveDefiniteError, match=r"The evidence needs.*logdet="):
        observed(potentials.build(), y).log_evidence()
    posterior = observed(potentials.build(logdet=logdet), y)
    posterior.save(tmp_path / "trend.npz")
    expected = kalman_evidence(y, start)
    for field in posterior, sg.load(tmp_path / "trend.npz"), pickle.loads(pickle.dumps(posterior)):
        assert field.log_evidence() == pytest.approx(expected, abs=1e-6)


def test_a_matrix_needs_its_mean_as_well_unless_h_is_zero():
    # Singular in double precision, with the determinant 1e-20.
    J = [[1 + 1e-20, -1], [-1, 1]]
    logdet = np.log(1e-20)
    expected = 0.5 * (logdet - 2 * np.log(2 * np.pi) - 4)
    for query in sg.GMRF(J).logdet, lambda: sg.GMRF(J).logpdf([0, 0]):
        with pytest.raises(sg.NotPositiveDefiniteError, match="logdet="):
            query()
    assert sg.GMRF(J, logdet=logdet).logpdf([3, 1]) == pytest.approx(expected)
    assert sg.GMRF(J, logdet=logdet).entropy() == pytest.approx(1 + np.log(2 * np.pi) - logdet / 2)
    with pytest.raises(sg.NotPositiveDefiniteError, match="give mean="):
        sg.GMRF(J, [1, -1], logdet=logdet).logpdf([4, 1])
    assert sg.GMRF(J, mean=[1, 0], logdet=logdet).logpdf([4, 1]) == pytest.approx(expected)


def chain():
    return sg.Potentials(4).add_differences([1, 2], [0, 1], [2.0, 3.0], [1.0, -2.0]).add_linear([[0, 1, -2, 1]], 0.5, 4)


@pytest.mark.parametrize("solver", ["auto", "cholesky"])
@pytest.mark.parametrize(
    ("potentials", "null_space"),
    [
        (chain(), np.ones(4)),
        (chain().add_nodes([0], 0.5, 7.0), None),
        (chain().add_nodes([0, 3], 0.5, 7.0), None),
        (chain().add_nodes([0, 3], [5.0, -0.1]), None),
        (chain().add_nodes([0, 3], 5.0).add_edges([0], [3], 1.0), None),
    ],
)
def test_the_true_value_changes_nothing_and_another_is_used(potentials, null_space, solver):
    plain = potentials.build(solver, null_space=null_space)
    logdet = pseudo_logdet(plain.precision)[0]
    x = np.random.default_rng(0).standard_normal((2, 4))

    def evidence(prior):
        return prior.observe(x[0], noise_variance=0.3).condition([1], [0.2]).log_evidence()

    for shift in 0, 2:
        stated = potentials.build(solver, null_space=null_space, logdet=logdet + shift)
        assert stated.logdet() == logdet + shift
        assert_allclose(stated.logpdf(x), plain.logpdf(x) + shift / 2)
        assert evidence(stated) == pytest.approx(evidence(plain) + shift / 2)
        h = plain.precision @ x[1]
        assert evidence(stated.with_potential(h)) == pytest.approx(evidence(plain.with_potential(h)) + shift / 2)


@pytest.mark.parametrize(("J", "null_space"), [(T, None), (P3, np.ones(3))])
def test_a_derived_field_computes_its_own_determinant(J, null_space):
    field = sg.GMRF(J, null_space=null_space, logdet=123.0)
    assert field.constrain([1, 2, 0]).logdet() == pytest.approx(on_subspace(J, 0, [1, 2, 0])[2])
    assert field.observe(0.0, noise_variance=1).logdet() == pytest.approx(np.linalg.slogdet(J + np.eye(3))[1])


def test_under_constraints_the_error_does_not_advise_it():
    with pytest.raises(sg.NotPositiveDefiniteError, match="null_space=") as caught:
        sg.GMRF(P3, logdet=0.0).constrain([1, -1, 0]).logdet()
    assert "logdet=" not in str(caught.value)


@pytest.mark.parametrize("value", [np.nan, -np.inf, [1.0, 2.0], "1", True, np.linalg.slogdet(T)])
def test_it_must_be_one_finite_number(value):
    with pytest.raises(sg.InvalidInputError, match="logdet must"):
        sg.GMRF(T, logdet=value)


def test_the_warning_for_an_ill_conditioned_prior_names_logdet():
    steps = sp.eye_array(3000) - sp.eye_array(3000, k=-1)
    posterior = sg.Potentials(3000).add_linear(steps @ steps).build().observe(np.zeros(3000), noise_variance=1)
    with pytest.warns(sg.IllConditionedWarning, match="logdet="):
        posterior.log_evidence()
