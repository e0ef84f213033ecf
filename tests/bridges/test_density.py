"""What the bridges rest on, which needs neither JAX nor PyMC."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.linalg import null_space

from sparsegmrf.bridges._density import model_logpdf
from sparsegmrf.bridges._reflection import Reflection
from sparsegmrf.solvers.constrained.orthonormal import orthonormal_rows
from tests.dense import dense, pseudo_logdet
from tests.matrices import seeds
from tests.models.catalogue import CATALOGUE, build


def basis_of(model):
    return np.eye(model.n) if model.constraints() is None else null_space(dense(model.constraints()))


def dense_logpdf(model, values, x):
    J, Z = dense(model.precision(**values)), basis_of(model)
    logdet, rank = pseudo_logdet(Z.T @ J @ Z)
    return 0.5 * (logdet - rank * np.log(2 * np.pi) - x @ J @ x)


@pytest.mark.parametrize("name", CATALOGUE)
def test_every_models_density_and_gradient(name):
    (model, values), rng = build(name), np.random.default_rng(0)
    values = model._checked(values)
    x, along = (basis_of(model) @ rng.standard_normal((basis_of(model).shape[1], 2))).T
    value, by_x, gradient = model_logpdf(model, values, x)
    assert value == pytest.approx(dense_logpdf(model, values, x))
    direction = {key: rng.standard_normal(np.shape(number)) for key, number in values.items()}
    high, low = (
        dense_logpdf(model, {key: values[key] + step * direction[key] for key in values}, x + step * along)
        for step in (1e-6, -1e-6)
    )
    assert by_x @ along + sum(np.sum(gradient[key] * direction[key]) for key in values) == pytest.approx(
        (high - low) / 2e-6, rel=1e-6
    )
    if model.constraints() is not None:
        assert model_logpdf(model, values, x + dense(model.constraints())[0])[0] == -np.inf


@given(seeds)
def test_the_reflection_gives_an_orthonormal_basis_of_the_subspace(seed):
    rng = np.random.default_rng(seed)
    shapes = rng.integers(1, 8, (5, 2))
    A = sp.block_diag(
        [rng.standard_normal(shape) * (rng.random(shape) < 0.7) for shape in shapes] + [sp.coo_array([[1.0, 2.0]])]
    )
    reflection = Reflection(orthonormal_rows(sp.csr_array(A.toarray())).Q)
    Z = reflection(np.eye(A.shape[1])[reflection.free]).T
    assert_allclose(Z @ Z.T, (N := null_space(A.toarray())) @ N.T, atol=1e-9)
