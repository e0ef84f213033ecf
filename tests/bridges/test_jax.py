"""The JAX bridge against JAX's own dense algebra."""

from itertools import product

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import sparsegmrf as sg
from sparsegmrf._runtime.threads import thread_count
from sparsegmrf.bridges import _prepared, _rules
from tests.api import signature
from tests.backends import require
from tests.matrices import C4, random_definite
from tests.members import canonical, dense_members, members_like

jax = require("jax")
jnp, bridge = jax.numpy, sg.bridges.jax
jax.config.update("jax_enable_x64", True)


@pytest.fixture(params=[7, 90])
def J(request):
    matrix = sp.csr_array(random_definite(request.param, 3, 0))
    matrix.sum_duplicates()
    return matrix


def dense(J, values):
    return jnp.zeros(J.shape).at[J.tocoo().coords].set(values)


def check_same(ours, theirs, *arguments):
    """The value and every gradient, eagerly and compiled."""
    numbers = tuple(range(len(arguments)))
    expected = jax.value_and_grad(theirs, numbers)(*arguments)
    for function in (jax.value_and_grad(ours, numbers), jax.jit(jax.value_and_grad(ours, numbers))):
        jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-8, atol=1e-10), function(*arguments), expected)


def test_the_names_are_pinned():
    assert {name: signature(getattr(bridge, name)) for name in bridge.__all__[1:]} == {
        "logdet": "(pattern, values)",
        "logpdf": "(pattern, values, x, mean=None)",
        "prepare": "(pattern, solver='auto')",
        "solve": "(pattern, values, b)",
    }


def test_the_log_determinant_of_a_ring_and_its_derivative():
    J = sp.csr_array(C4 + sp.eye_array(4))
    ones = 1.0 * (J.tocoo().row == J.tocoo().col)
    assert_allclose(
        jax.value_and_grad(lambda t: bridge.logdet(J, t * (J.data - ones) + ones))(1.0), [np.log(45), 32 / 15]
    )


def test_logpdf_and_its_gradients(J):
    x, mean = np.random.default_rng(0).standard_normal((2, J.shape[0]))

    def expected(values, x, mean):
        Q = dense(J, values)
        return 0.5 * (jnp.linalg.slogdet(Q / (2 * np.pi))[1] - (x - mean) @ Q @ (x - mean))

    check_same(lambda *given: bridge.logpdf(J, *given), expected, J.data, x, mean)
    assert_allclose(bridge.logpdf(J, J.data, np.stack([x, mean])), sg.GMRF(J).logpdf([x, mean]))


@pytest.mark.parametrize("columns", [(), (3,)])
def test_solve_and_its_gradients(J, columns):
    b, pattern = np.random.default_rng(0).standard_normal((J.shape[0], *columns)), bridge.prepare(J)
    ours = lambda values, b: jnp.sin(bridge.solve(pattern, values, b)).sum()  # noqa: E731
    theirs = lambda values, b: jnp.sin(jnp.linalg.solve(dense(J, values), b)).sum()  # noqa: E731
    check_same(ours, theirs, J.data, b)
    check_same(ours, theirs, J.data * (1 + 1e-5 * np.cos(np.arange(J.nnz))), b)
    assert_allclose(jax.jacfwd(ours, 1)(J.data, b), jax.grad(theirs, 1)(J.data, b), atol=1e-10)


def test_vmap_over_values_and_over_points(J):
    scales, x = np.array([0.5, 1.0, 4.0]), np.random.default_rng(0).standard_normal((3, J.shape[0]))
    values = scales[:, None] * J.data
    slopes = jax.jit(jax.vmap(jax.grad(lambda v, x: bridge.logpdf(J, v, x))))(values, x)
    for scale, point, slope in zip(scales, x, slopes, strict=True):
        assert_allclose(slope, 0.5 * (np.linalg.inv(scale * J.toarray()) - np.outer(point, point))[J.tocoo().coords])
    assert_allclose(jax.vmap(lambda b: bridge.solve(J, J.data, b))(x) @ J.toarray(), x, atol=1e-10)


def test_vmap_hands_over_the_whole_batch_in_one_call(monkeypatch):
    J = canonical(random_definite(30, 3, 0))
    counts = []
    factor_each = _rules.factor_each
    monkeypatch.setattr(_rules, "factor_each", lambda *given: counts.append(len(given[1])) or factor_each(*given))
    values = members_like(J, 11)
    points = np.random.default_rng(0).standard_normal((3, J.shape[0]))

    def total(logdet, solve):
        def one(values, b):
            return logdet(values) * jnp.sin(solve(values, b)).sum()

        return lambda *given: jax.vmap(jax.vmap(one, (0, None)), (None, 0))(*given).sum()

    ours = total(lambda values: bridge.logdet(J, values), lambda values, b: bridge.solve(J, values, b))
    theirs = total(lambda v: jnp.linalg.slogdet(dense(J, v))[1], lambda v, b: jnp.linalg.solve(dense(J, v), b))
    found, expected = (jax.jit(jax.value_and_grad(function, (0, 1)))(values, points) for function in (ours, theirs))
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-8, atol=1e-10), found, expected)
    assert counts == [11, 11, 11]


def test_vmap_rejects_only_the_bad_members_and_takes_an_empty_batch():
    J = canonical(random_definite(30, 3, 0))
    values = members_like(J, 11)
    values[4] *= -1
    densities = jax.jit(jax.vmap(lambda values: bridge.logpdf(J, values, np.zeros(30))))
    expected = np.linalg.slogdet(dense_members(J, values) / (2 * np.pi))[1] / 2
    expected[4] = -np.inf
    assert_allclose(densities(values), expected)
    assert densities(values[:0]).shape == (0,)


def test_a_second_derivative_is_right_or_raises():
    J = sp.csr_array(C4 + sp.eye_array(4))
    x = np.arange(4.0)

    def density(scale, x=x):
        return bridge.logpdf(J, scale * J.data, x)

    def in_a_loop(scale):
        return jax.lax.scan(lambda total, step: (total + density(step * scale), None), 0.0, x + 1)[0]

    for function in (density, jax.jit(density), in_a_loop):
        for outer, inner in product([jax.grad, jax.jacfwd], repeat=2):
            with pytest.raises(sg.UnsupportedQueryError, match="second derivative"):
                jax.eval_shape(outer(inner(function)), 1.0)
    assert_allclose(jax.jit(jax.hessian(jax.jit(density), 1))(2.0, x), -2 * J.toarray())
    assert_allclose(jax.jit(jax.jacfwd(jax.grad(density, 1)))(2.0, x), -J @ x)
    assert_allclose(jax.jit(jax.jacfwd(jax.grad(density), 1))(2.0, x), -J @ x)
    ours = jax.jit(jax.hessian(lambda values: bridge.solve(J, values, x)))
    theirs = jax.jit(jax.hessian(lambda values: jnp.linalg.solve(dense(J, values), x)))
    assert_allclose(ours(J.data), theirs(J.data), atol=1e-12)


def test_values_that_are_not_definite(J):
    x = np.ones(J.shape[0])
    value, slope = jax.jit(jax.value_and_grad(lambda v: bridge.logpdf(J, v, x)))(-J.data)
    assert value == -np.inf
    assert np.isfinite(slope).all()
    assert np.isnan([bridge.logdet(J, -J.data), *bridge.solve(J, -J.data, x)]).all()


def test_the_thread_count_at_tracing_reaches_the_callback(J, monkeypatch):
    seen = []
    factor = _prepared.factor
    monkeypatch.setattr(_prepared, "factor", lambda *given: seen.append(thread_count()) or factor(*given))
    pattern = bridge.prepare(J)
    compiled = jax.jit(jax.grad(lambda values: bridge.logdet(pattern, values)))
    with sg.threads(37):
        bridge.logdet(pattern, J.data).block_until_ready()
        compiled(2 * J.data).block_until_ready()
    compiled(3 * J.data).block_until_ready()
    bridge.logdet(pattern, 4 * J.data).block_until_ready()
    assert seen == [37, 37, 37, thread_count()]


def test_bad_input_is_named():
    J = sp.csr_array([[2.0, -1], [-1, 2]])
    for call, message in [
        (lambda: bridge.logdet(J, [2.0, -1, 2]), r"shape \(4,\)"),
        (lambda: bridge.logdet(J, [2.0, -1, 0, 2]), r"J\[0, 1\] is -1.0 and J\[1, 0\] is 0.0"),
        (lambda: bridge.logdet(sp.triu(J), [2.0, -1, 2]), "one triangle"),
        (lambda: bridge.logdet(J - 2 * sp.eye_array(2), [1.0, 1]), "whole diagonal"),
        (lambda: bridge.logpdf(J, J.data, np.ones(3)), r"shape \(..., 2\)"),
    ]:
        with pytest.raises(sg.InvalidInputError, match=message):
            call()
    assert np.isnan(jax.jit(lambda v: bridge.logpdf(J, v, np.ones(2)))(np.array([2.0, -1, 0, 2])))
    jax.config.update("jax_enable_x64", False)
    try:
        with pytest.raises(sg.InvalidInputError, match="x64"):
            bridge.logdet(J, J.data)
    finally:
        jax.config.update("jax_enable_x64", True)


@pytest.mark.slow
def test_nuts_in_numpyro_recovers_a_car_on_a_map_with_an_island():
    numpyro = require("numpyro")
    model = sg.models.CAR(nx.disjoint_union(nx.grid_2d_graph(14, 14), nx.empty_graph(1)))
    rng, J = np.random.default_rng(0), model.precision(rho=-0.5)
    y, pattern = model.field(precision=2.0, rho=0.9).sample(rng=rng) + rng.normal(0, 0.1, model.n), bridge.prepare(J)

    def joint():
        tau = numpyro.sample("tau", numpyro.distributions.LogNormal(0, 2))
        rho = numpyro.sample("rho", numpyro.distributions.Uniform(-1, 1))
        x = numpyro.sample("x", numpyro.distributions.Normal(y, 0.1).to_event(1))
        numpyro.factor(
            "field", bridge.logpdf(pattern, tau * jnp.where(pattern.rows == pattern.columns, J.data, -rho), x)
        )

    run = numpyro.infer.MCMC(numpyro.infer.NUTS(joint), num_warmup=150, num_samples=200, progress_bar=False)
    run.run(jax.random.PRNGKey(0))
    for name, truth, most in ("tau", 2.0, 0.4), ("rho", 0.9, 0.15):
        draws = np.asarray(run.get_samples()[name])
        assert abs(draws.mean() - truth) < 3 * draws.std() < 3 * most
