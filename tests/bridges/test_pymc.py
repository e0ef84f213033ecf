"""The PyMC bridge against dense algebra."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparsegmrf as sg
from tests.api import signature
from tests.backends import require
from tests.bridges.test_density import dense_logpdf
from tests.dense import dense
from tests.models.catalogue import build, islands

pm = require("pymc")
Field = sg.bridges.pymc.Field


def test_the_names_are_pinned():
    assert (sg.bridges.pymc.__all__, signature(Field)) == (["Field"], "(name, model, /, **arguments)")


@pytest.mark.parametrize("name", ["bym2", "ar3", "rw2", "matern mesh", "ar by icar"])
def test_the_density_and_its_gradient_on_the_subspace(name):
    model, values = build(name)
    with pm.Model() as joint:
        variables = {key: pm.Flat(key, shape=np.shape(value)) for key, value in values.items()}
        x = Field("x", model, **variables)
    coordinates, rng = joint.rvs_to_values[x].name, np.random.default_rng(0)
    point = {key: np.array(value, float) for key, value in values.items()}
    point[coordinates] = rng.standard_normal(joint.initial_point()[coordinates].shape)
    logp, field = (
        joint.compile_logp(),
        joint.compile_fn(joint.replace_rvs_by_values([x])[0], inputs=joint.value_vars, on_unused_input="ignore")(point),
    )
    assert np.linalg.norm(field) == pytest.approx(np.linalg.norm(point[coordinates]))
    if model.constraints() is not None:
        assert_allclose(dense(model.constraints()) @ field, 0, atol=1e-12)
    assert logp(point) == pytest.approx(dense_logpdf(model, values, field))
    direction = {variable.name: rng.standard_normal(point[variable.name].shape) for variable in joint.value_vars}
    high, low = (logp({key: point[key] + step * direction[key] for key in point}) for step in (1e-6, -1e-6))
    assert joint.compile_dlogp()(point) @ np.hstack(list(direction.values())) == pytest.approx(
        (high - low) / 2e-6, rel=1e-6
    )


def test_draws_have_the_dense_covariance_and_follow_their_hyperparameters():
    model = sg.models.CAR(islands())
    with pm.Model():
        fixed = Field("fixed", model, precision=2.0, rho=0.8, shape=(6000, 6))
        tau = 1 + 1e6 * pm.Bernoulli("on", 0.5)
        varying = Field("varying", sg.models.ICAR(islands()), precision=tau)
    expected = np.linalg.inv(model.precision(precision=2.0, rho=0.8).toarray())
    assert_allclose(np.cov(pm.draw(fixed, random_seed=0).T), expected, atol=0.07)
    taus, draws = pm.draw([tau, varying], 50, random_seed=0)
    assert_allclose(draws[:, :3].sum(axis=1), 0, atol=1e-12)
    assert ((np.abs(draws).max(axis=1) < 0.01) == (taus > 1)).all()


def test_several_observed_fields_share_their_hyperparameters():
    model, x = sg.models.AR(5), np.random.default_rng(0).standard_normal((3, 5))
    with pm.Model() as joint:
        Field("x", model, coefficients=pm.Flat("rho"), observed=x)
    expected = [model.field(coefficients=rho).logpdf(x).sum() for rho in (0.4, 0.400001, 0.399999)]
    assert joint.compile_logp()({"rho": 0.4}) == pytest.approx(expected[0])
    assert joint.compile_dlogp()({"rho": 0.4})[0] == pytest.approx((expected[1] - expected[2]) / 2e-6, rel=1e-6)
    assert joint.compile_logp()({"rho": 1.5}) == -np.inf


def test_an_improper_model_refuses_prior_draws_and_wrong_names_are_refused():
    with pm.Model():
        with pytest.raises(sg.UnsupportedQueryError, match="no prior draws"):
            pm.draw(Field("x", sg.models.RandomWalk(5, order=2)))
        with pytest.raises(sg.InvalidInputError, match="no hyperparameter 'tau'"):
            Field("z", sg.models.IID(3), tau=1.0)


@pytest.mark.parametrize("options", [{}, {"observed": np.ones((2, 3))}])
def test_a_second_derivative_raises(options):
    with pm.Model() as joint:
        Field("x", sg.models.IID(3), precision=pm.Gamma("precision", 2, 1), **options)
    with pytest.raises(sg.UnsupportedQueryError, match="second derivative"):
        joint.d2logp(negate_output=False)


def test_nuts_recovers_a_bym2_on_a_map_with_an_island():
    model, rng = (
        sg.models.BYM2(nx.disjoint_union(nx.grid_2d_graph(11, 11), nx.empty_graph(1))),
        np.random.default_rng(0),
    )
    counts = rng.poisson(300 * np.exp(model.field(precision=4.0, phi=0.6).sample(rng=rng)[:122]))
    with pm.Model():
        sigma, phi = pm.HalfNormal("sigma", 1), pm.Beta("phi", 2, 2)
        x = Field("x", model, precision=sigma**-2, phi=phi)
        pm.Poisson("y", 300 * pm.math.exp(x[:122]), observed=counts)
        options = {"progressbar": False, "compute_convergence_checks": False, "nuts_sampler": "pymc"}
        draws = pm.sample(200, tune=200, chains=1, random_seed=0, **options).posterior
    assert_allclose(draws["x"][..., 122:243].values.sum(axis=-1), 0, atol=1e-10)
    for name, truth, most in ("sigma", 0.5, 0.08), ("phi", 0.6, 0.2):
        assert abs(draws[name].values.mean() - truth) < 3 * draws[name].values.std() < 3 * most
