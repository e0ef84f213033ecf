"""Small problems compile nothing, and get the answers that the kernels would give."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import sparsegmrf as sg
from sparsegmrf._base.matrix import as_symmetric
from sparsegmrf._native.components import component_numbers
from sparsegmrf._native.patterns import add_outer
from sparsegmrf.inference.conditional import gram
from tests import jobs
from tests.limits import USERS_LIMIT, dense_limit
from tests.matrices import definite_matrices, grid, lattice, random_definite, seeds

pytestmark = pytest.mark.users_limit


def both_ways(work):
    """What it returns without kernels, and with them."""
    small = work()
    with dense_limit(0):
        return small, work()


@pytest.mark.slow
def test_queries_and_fits_on_289_nodes_neither_compile_nor_load_a_kernel(tmp_path):
    assert jobs.report_on(17, tmp_path, *jobs.WITH_THE_DEFAULT_SOLVER) == {"compiled": [], "loaded": []}


@settings(max_examples=15)
@given(definite_matrices(USERS_LIMIT), seeds)
def test_the_dense_factor_agrees_with_the_inverse(J, seed):
    n = J.shape[0]
    factor = sg.GMRF(J)._precision.factor()
    covariance = np.linalg.inv(J.toarray())
    A = sp.random_array((5, n), density=0.3, rng=seed, format="csr")
    root = factor.color(np.eye(n))
    jobs.close(root @ root.T, covariance)
    jobs.close(factor.color(np.ones(n)), root.sum(axis=1))
    jobs.close(factor.solve(np.eye(n, 3)), covariance @ np.eye(n, 3))
    jobs.close(factor.inverse_diagonal(), covariance.diagonal())
    jobs.close(factor.linear_var(A), (A @ covariance @ A.T).diagonal())
    jobs.close(factor.covariances_on_pattern(sp.csr_array(np.ones((n, n)))), covariance.ravel())


def test_the_bits_do_not_depend_on_the_threads_of_blas():
    J = random_definite(300, 40, 0)

    def answers(threads):
        with threadpool_limits(threads):
            field = sg.GMRF(J, 1.0)
            return np.vstack([field.mean(), field.var(), field.cov(), field.sample(99, rng=0)])

    assert_array_equal(answers(1), answers(3))


def test_differences_keep_their_digits_under_a_weak_anchor():
    steps = sp.eye_array(299, 300, k=1) - sp.eye_array(299, 300)
    field = sg.Potentials(300).add_linear(steps).add_nodes([0], precision=1e-8).build()
    assert_allclose(field.linear_var(steps), 1.0, rtol=1e-11)


def test_an_ill_conditioned_field_warns():
    walk = sg.Potentials(300).add_differences(range(1, 300), range(299)).add_nodes([0], precision=1e-10)
    with pytest.warns(sg.IllConditionedWarning):
        walk.build().mean()


@pytest.mark.parametrize("part", [lattice(9, 9), lattice(2), sp.eye_array(3) * 1.6 - 0.6 * np.ones((3, 3))])
def test_a_field_that_is_not_definite_gets_the_same_messages(part):
    J = sp.block_diag([grid(10, 10), part, grid(10, 10)], format="csr")

    def messages():
        with pytest.raises(sg.NotPositiveDefiniteError) as caught:
            sg.GMRF(J).mean()
        return str(caught.value), str(sg.graph.definiteness(J))

    small, compiled = both_ways(messages)
    assert small == compiled


@given(st.integers(1, 60), st.sampled_from([0, 1, 2, 4]), seeds, st.booleans())
def test_components_get_the_same_numbers(n, degree, seed, zeros):
    matrix = as_symmetric(random_definite(n, degree, seed))
    matrix = matrix.with_data(np.where(np.abs(matrix.data) < 0.3, 0.0, matrix.data))
    assert_array_equal(*both_ways(lambda: component_numbers(matrix, np.arange(3, n, 7), zeros=zeros)))


def test_an_outer_product_is_added_on_the_pattern():
    pattern = as_symmetric(grid(12, 12))
    left, right = np.random.default_rng(0).standard_normal((2, pattern.n, 9))
    for found in both_ways(lambda: add_outer(pattern, pattern.data.copy(), left, right)):
        jobs.close(found, pattern.data + (left @ right.T)[pattern.rows(), pattern.indices])


@given(definite_matrices(30), st.integers(0, 40), st.sampled_from([0.05, 0.3, 1]), seeds)
def test_a_fits_products_with_the_design_agree_with_dense_ones(J, rows, density, seed):
    prior = as_symmetric(J)
    A = sp.random_array((rows, prior.n), density=density, rng=seed, format="csr")
    weights = np.random.default_rng(seed).random(rows)
    covariance = np.linalg.inv(J.toarray())
    for product in both_ways(lambda: gram.Gram(prior, A).with_design(2 * A)):
        total = product.added_to(prior.data, weights).csr().toarray()
        assert_array_equal(total, total.T)
        jobs.close(total, J.toarray() + 4 * A.T @ (weights[:, None] * A.toarray()))
        variances = product.variances(covariance[product.pattern.rows(), product.pattern.indices])
        jobs.close(variances, 4 * (A @ covariance @ A.T).diagonal())


@settings(max_examples=8)
@given(st.integers(3, 30), seeds, st.sampled_from([0.0, 1e6]))
def test_a_mesh_is_refined_and_searched_to_the_same_bits(count, seed, offset):
    rng = np.random.default_rng(seed)
    sites = offset + rng.random((count, 2))
    small, compiled = both_ways(lambda: sg.models.Mesh.around(sites, margin=0.4, max_edge=(0.3, 0.5)))
    assert small.n <= USERS_LIMIT
    assert_array_equal(small.vertices, compiled.vertices)
    assert_array_equal(small.triangles, compiled.triangles)
    on_edges = small.vertices[small.triangles[:, :2]].mean(axis=1)
    points = np.vstack([small.vertices, on_edges, offset + rng.uniform(-1, 2, (1500, 2))])
    assert_array_equal(*both_ways(lambda: small.projector(points, outside="zero").toarray()))


@settings(max_examples=8)
@given(st.integers(40, 90), seeds)
def test_a_network_gives_the_same_draws_and_answers(n, seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(n)
    B = sp.tril(sp.random_array((n, n), density=0.1, rng=rng) / 2, -1, format="csr")[order][:, order]

    def answers():
        network = sg.networks.BayesianNetwork.from_sparse(B, np.arange(n) / n, 1 + np.arange(n) % 3)
        weighted = network.query({3: 1.0}, method="sampling", samples=2000, rng=0)
        exact = network.query({3: 1.0, 7: 0.5})
        found = network.sample(5, rng=0), weighted.to_frame()["mean"], exact.to_frame()[["mean", "std"]]
        return np.concatenate([np.ravel(part) for part in found])

    jobs.close(*both_ways(answers), 1e-11)
