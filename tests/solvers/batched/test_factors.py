"""Matrices side by side in vectors, against dense algebra."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sparsegmrf._base.matrix import as_symmetric
from sparsegmrf.solvers.batched import factors as module
from sparsegmrf.solvers.batched.columns import columns_of
from sparsegmrf.solvers.batched.factors import Factors
from tests.matrices import definite_matrices, grid, lattice, seeds
from tests.members import canonical, dense_members, members_like


def answers(columns, values, b):
    factors = Factors(columns, values)
    covariances = np.empty(values.shape)
    factors.write_covariances(covariances)
    return factors.safe, factors.logdet(), covariances, factors.solve(b)


@settings(max_examples=40)
@given(definite_matrices(40), st.integers(1, 20), st.integers(0, 3), seeds)
def test_any_ordering_gives_the_dense_answers(J, count, k, seed):
    J = canonical(J)
    rng = np.random.default_rng(seed)
    n = J.shape[0]
    values = members_like(J, count, seed=seed)
    b = rng.standard_normal((count, n, k))
    safe, logdet, covariances, x = answers(columns_of(as_symmetric(J), rng.permutation(n)), values, b)
    matrices = dense_members(J, values)
    assert safe.all()
    assert_allclose(logdet, np.linalg.slogdet(matrices)[1], atol=1e-10)
    assert_allclose(covariances, np.linalg.inv(matrices)[:, *J.tocoo().coords], atol=1e-10)
    assert_allclose(matrices @ x, b, atol=1e-10)


def test_doubtful_members_are_not_safe_and_leave_their_neighbours_alone():
    J = canonical(grid(5, 5))
    columns = columns_of(as_symmetric(J), np.arange(25))
    values = members_like(J, 11)
    b = np.ones((11, 25, 1))
    _, *before = answers(columns, values, b)
    singular = lattice(5, 5).data
    is_diagonal = np.equal(*J.tocoo().coords)
    bad = [0, 2, 3, 5, 7, 8, 10]
    values[bad] = [-J.data, 0 * J.data, singular, singular + 1e-11 * is_diagonal, J.data - is_diagonal, J.data, J.data]
    values[[8, 10], 0] = np.nan, np.inf
    safe, *after = answers(columns, values, b)
    assert np.flatnonzero(~safe).tolist() == bad
    for old, new in zip(before, after, strict=True):
        assert_array_equal(new[safe], old[safe])


def test_the_kernels_stay_within_their_memory(monkeypatch):
    frames = []

    def framed(count):
        frames.append(np.full((count + 2, module.WIDTH), 7.0))
        return frames[-1][1:-1].ravel()

    monkeypatch.setattr(module, "_vectors", framed)
    J = canonical(grid(4, 3))
    answers(columns_of(as_symmetric(J), np.arange(12)), members_like(J, 9), np.ones((9, 12, 2)))
    assert all((frame[[0, -1]] == 7).all() and (frame[1:-1] != 7).all() for frame in frames)
