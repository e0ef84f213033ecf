import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import sparsegmrf as sg
from benchmarks.workloads import lattice
from sparsegmrf.solvers.supernodal.band import Band
from tests.matrices import check_witness

N = 1000


def banded(width, density, seed=0):
    rng = np.random.default_rng(seed)
    diagonals = [rng.uniform(-0.4, 0.4, N - d) * (rng.random(N - d) < density) for d in range(1, width + 1)]
    root = sp.diags_array([rng.uniform(1, 2, N), *diagonals], offsets=-np.arange(width + 1), format="csr")
    return sp.csr_array(root.T @ root)


@pytest.mark.parametrize(("width", "density"), [(0, 1), (1, 1), (1, 0.7), (2, 1), (4, 0.3), (6, 1)])
def test_every_answer_is_that_of_dense_algebra(width, density):
    J, rng = banded(width, density), np.random.default_rng(1)
    factor = sg.solvers.cholesky(3 * J, "natural")
    assert isinstance(factor._decomposition, Band)
    assert factor.L.shape == J.shape  # a copy that the refactorisation must outdate
    factor.refactor(J)
    L, sigma, b = np.linalg.cholesky(J.toarray()), np.linalg.inv(J.toarray()), rng.standard_normal((N, 3))
    A = sp.csr_array(rng.random((5, N)) < 0.01, dtype=float)
    counts = np.count_nonzero(L, axis=0)
    assert (factor.analysis.nnz, factor.analysis.flops) == (counts.sum(), (counts**2).sum())
    for one in factor, pickle.loads(pickle.dumps(factor)):
        assert_allclose(one.solve(b), sigma @ b, atol=1e-12)
        assert_allclose(one.solve(b[:, 0]), sigma @ b[:, 0], atol=1e-12)
        assert_allclose(L.T @ one.color(b), b, atol=1e-12)
        assert_allclose(one.whiten(b), L.T @ b, atol=1e-12)
        assert_allclose(one.L.toarray(), L, atol=1e-13)
        assert_allclose(one.inverse_diagonal(), sigma.diagonal())
        assert_allclose(one.selected_inverse().toarray(), sigma * (J.toarray() != 0), atol=1e-13)
        assert_allclose(one.linear_var(A), (A @ sigma @ A.T).diagonal())
        assert one.logdet() == pytest.approx(2 * np.log(L.diagonal()).sum())


@pytest.mark.parametrize(("shift", "kind"), [(0.0, "semidefinite"), (-1e-4, "indefinite")])
def test_a_chain_that_is_not_definite_has_a_witness(shift, kind):
    J = 0.1 * lattice(N) + shift * sp.eye_array(N)
    with pytest.raises(sg.NotPositiveDefiniteError) as caught:
        sg.solvers.cholesky(J)
    assert caught.value.kind == kind
    check_witness(J, caught.value)
