"""Densities and evidence, above all under singular priors."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, null_space
from scipy.stats import multivariate_normal, norm

import sparsegmrf as sg
from tests.matrices import P3, T, seeds

pytestmark = pytest.mark.parametrize("solver", ["auto", "cholesky"])

LOG_TWO_PI = np.log(2 * np.pi)
# Random walks as (order, steps). One of order 0 is proper, and one of no steps is flat.
walks = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 15)).filter(any), min_size=1, max_size=8)


@given(walks, st.sampled_from(["plain", "sparse", "mixed", "orthonormal"]), seeds)
def test_a_singular_prior_is_normalised_by_its_rank_whatever_the_basis(solver, walks, form, seed):
    rng = np.random.default_rng(seed)
    D = block_diag(*(np.diff(np.eye(order + steps), order, axis=0) for order, steps in walks))
    N = block_diag(*(np.vander(np.arange(order + steps), order) for order, steps in walks))
    (rank, n), k = D.shape, N.shape[1]
    shuffle, units = rng.permutation(n), rng.uniform(0.5, 2, n)
    D, N = rng.uniform(0.5, 2, (rank, 1)) * D[:, shuffle] * units, N[shuffle] / units[:, None]
    basis = {
        "plain": N,
        "sparse": sp.coo_array(N * rng.choice([-1e-200, 1, 1e200], k)),
        "mixed": N @ np.linalg.qr(rng.standard_normal((k, k)))[0],
        "orthonormal": null_space(D) if rank else np.eye(n),
    }[form]
    J, centre, x = D.T @ D, rng.standard_normal(n), rng.standard_normal((2, n))
    prior = sg.GMRF(J, J @ centre, null_space=basis, solver=solver)
    logdet = np.linalg.slogdet(D @ D.T)[1]
    constant = 0.5 * (logdet - rank * LOG_TWO_PI)
    assert prior.logdet() == pytest.approx(logdet, abs=1e-8)
    assert_allclose(prior.logpdf(x), constant - 0.5 * np.square((x - centre) @ D.T).sum(axis=1), rtol=0, atol=1e-8)

    # Integrate the free nodes out of prior × likelihood, by completing the square.
    y, noise = rng.standard_normal(n), rng.uniform(0.5, 2, n)
    fixed, free = np.split(rng.permutation(n), [rng.integers(n + 1)])
    Q, b = J + np.diag(1 / noise), J @ centre + y / noise
    mode = x[0].copy()
    mode[free] = np.linalg.solve(Q[np.ix_(free, free)], b[free] - Q[np.ix_(free, fixed)] @ mode[fixed])
    peak = constant - 0.5 * np.square(D @ (mode - centre)).sum() + norm.logpdf(y, mode, np.sqrt(noise)).sum()
    volume = 0.5 * (len(free) * LOG_TWO_PI - np.linalg.slogdet(Q[np.ix_(free, free)])[1])
    post = prior.observe(y, noise_variance=noise).condition(fixed, mode[fixed])
    assert post.log_evidence() == pytest.approx(peak + volume, abs=1e-8)


def test_the_rank_is_used_and_not_the_dimension(solver):
    prior = sg.Potentials(3).add_differences([0, 1], [1, 2], precision=2).build(solver, null_space=np.ones((3, 1)))
    assert prior.logpdf([1, 0, -1]) == pytest.approx(-2.595424, abs=1e-6)


def test_areas_without_data_borrow_from_their_neighbours(solver):
    post = sg.GMRF(P3, null_space=np.ones((3, 1)), solver=solver).observe([0, np.nan, 4], noise_variance=1)
    assert_allclose(post.mean(), [1, 2, 3])
    assert_allclose(post.var(), [0.75, 1, 0.75])
    assert post.log_evidence() == pytest.approx(-3.062780, abs=1e-6)


def test_thousands_of_components_each_count(solver):
    count = 5000
    basis = sp.kron(sp.eye_array(count), np.ones((3, 1)))
    prior = sg.GMRF(sp.kron(sp.eye_array(count), P3), null_space=basis, solver=solver)
    post = prior.observe(np.tile([0, np.nan, 4], count), noise_variance=1)
    assert prior.logdet() == pytest.approx(count * np.log(3), rel=1e-12)
    assert post.log_evidence() / count == pytest.approx(0.5 * np.log(3) + norm.logpdf(4, scale=2), rel=1e-12)


def test_units_do_not_decide_whether_a_basis_fits(solver):
    units = np.array([1e-8, 1, 1e8])
    prior = sg.GMRF(P3.toarray() * np.outer(units, units), null_space=1 / units, solver=solver)
    # The sum of the principal minors of order 2.
    assert prior.logdet() == pytest.approx(np.log(1e16 + 1 + 1e-16), rel=1e-13)


def test_a_trend_may_be_given_in_timestamps(solver):
    D = np.diff(np.eye(50), 2, axis=0)
    prior = sg.GMRF(D.T @ D, null_space=np.vander(1.7e9 + np.arange(50), 2), solver=solver)
    # The offset takes eight of the basis's digits.
    assert prior.logdet() == pytest.approx(np.log(50**2 * (50**2 - 1) / 12), abs=1e-6)


@pytest.mark.parametrize(
    ("J", "basis", "message"),
    [
        (P3, [1, 1, 0], "Column 0 .* not in J's null space.* node 'c'"),
        (P3, [[1, 0], [1, 1], [1, 2]], "Column 1 .* not in J's null space"),
        (P3, np.c_[np.ones(3), 1 + 1e-10 * np.arange(3)], "Column 1 .* not in J's null space"),
        (P3 + 1e-8 * sp.eye_array(3), [1, 1, 1], "Column 0 .* not in J's null space"),
        (P3, [[1, 2]] * 3, "Column 1 .* depends"),
        (P3, np.ones((3, 4)), "Column 1 .* depends"),
        (P3, [[1, 0]] * 3, "Column 1 .* zero"),
        (P3, [[1, 1, 1]], r"shape \(3, k\)"),
        (P3, [1, np.nan, 1], "finite"),
    ],
)
def test_a_wrong_basis_is_refused(solver, J, basis, message):
    with pytest.raises(sg.InvalidInputError, match=message):
        sg.GMRF(J, labels=["a", "b", "c"], null_space=basis, solver=solver)


@pytest.mark.parametrize("basis", [None, [1, 1, 1, 0, 0, 0]], ids=["none", "incomplete"])
def test_evidence_needs_the_whole_null_space(solver, basis):
    J = sp.block_diag([P3, P3])
    post = sg.GMRF(J, null_space=basis, solver=solver).observe(2, noise_variance=1)
    assert_allclose(post.mean(), 2)
    with pytest.raises(sg.NotPositiveDefiniteError, match=r"prior's density\. .*null_space=") as caught:
        post.log_evidence()
    assert caught.value.kind == "semidefinite"
    assert caught.value.nodes[-3:] == [3, 4, 5]
    assert_allclose(J @ caught.value.witness, 0, atol=1e-12)


@pytest.mark.parametrize("query", ["mean", "var", "sample", "entropy", "log_evidence"])
def test_a_component_without_data_leaves_the_field_improper(solver, query):
    prior = sg.GMRF(sp.block_diag([P3, P3]), null_space=np.repeat(np.eye(2), 3, axis=0), solver=solver)
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        getattr(prior.observe([1], at=[0], noise_variance=1), query)()
    assert caught.value.nodes == [3, 4, 5]


def test_a_prior_that_grows_along_its_null_space_has_no_density(solver):
    prior = sg.GMRF(P3, null_space=np.ones(3), solver=solver)
    assert prior.with_potential([1, 0, -1]).logpdf([6, 5, 4]) == pytest.approx(0.5 * np.log(3) - LOG_TWO_PI)
    with pytest.raises(sg.InvalidInputError, match="grows along column 0"):
        prior.with_potential([1, 0, 0]).logpdf([0, 0, 0])


def test_conditioning_on_every_node_gives_the_density(solver):
    post = sg.GMRF(T, mean=[1, 0, 1], solver=solver).condition([2, 0, 1], [3, 1, 2])
    assert post.log_evidence() == pytest.approx(multivariate_normal.logpdf([1, 2, 3], [1, 0, 1], np.linalg.inv(T)))


def test_a_new_potential_starts_a_new_prior(solver):
    prior = sg.GMRF(T, solver=solver).observe(1, noise_variance=1).marginal([0, 1, 2]).with_potential(0)
    expected = multivariate_normal.logpdf([1, 2, 3], cov=np.linalg.inv(T + np.eye(3)) + np.eye(3))
    assert prior.log_evidence() == 0
    assert prior.observe([1, 2, 3], noise_variance=1).log_evidence() == pytest.approx(expected)


def test_evidence_keeps_its_digits_far_from_the_origin(solver):
    post = sg.GMRF(T, mean=1e8, solver=solver).observe([1e8 + 1], at=[1], noise_variance=1e-4)
    assert post.log_evidence() == pytest.approx(norm.logpdf(1, scale=np.sqrt(1.0001)), abs=1e-9)
