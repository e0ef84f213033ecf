"""A solver that is written against the public hooks alone serves fields and fits."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from sparsegmrf.solvers import interface
from tests.matrices import grid, random_definite


class OnlySolves(sg.solvers.Factor):
    def __init__(self, J):
        super().__init__(J.shape[0])
        self.dense = J.toarray()
        # A subclass may have members with likely names, which mean something else.
        self.exact = self.is_exact = False
        self.covariances = self.selected_inverse = None

    def solve(self, b):
        return np.linalg.solve(self.dense, b)


class Dense(OnlySolves):
    def logdet(self):
        return np.linalg.slogdet(self.dense)[1]

    def inverse_diagonal(self):
        return np.linalg.inv(self.dense).diagonal()

    def color(self, z):
        return np.linalg.solve(np.linalg.cholesky(self.dense).T, z)


class Inexact(Dense):
    solves_exactly = False


class KeepsCovariances(Inexact):
    def covariances_on_pattern(self, pattern):
        self.kept = np.linalg.inv(self.dense)[pattern.tocoo().coords]
        self.kept.flags.writeable = False
        return self.kept


class WrongShape(Dense):
    def covariances_on_pattern(self, pattern):
        return np.linalg.inv(self.dense)


class Making(sg.solvers.Solver):
    def __init__(self, kind):
        self.kind = kind
        self.calls = 0

    def factor(self, J):
        self.calls += 1
        return self.kind(J)


def fit(solver, family="poisson"):
    generator = np.random.default_rng(0)
    step = np.arange(200) % 20
    x = generator.standard_normal(200)
    data = {"y": generator.poisson(np.exp(1 + 0.3 * x + np.sin(step / 3))), "x": x, "step": step}
    return sg.fit("y ~ x", data, family, effects={"step": sg.models.RandomWalk(20)}, solver=solver)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("kind", [Dense, KeepsCovariances])
def test_a_solver_of_ones_own_serves_a_constrained_fit(kind, family):
    solver = Making(kind)
    found = fit(solver, family)
    expected = fit("auto", family)
    assert solver.calls > 2
    assert found.log_marginal_likelihood == pytest.approx(expected.log_marginal_likelihood)
    assert_allclose(found.coefficients, expected.coefficients, atol=1e-6)
    assert_allclose(found.effects["step"], expected.effects["step"], atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "error", "message"),
    [
        (OnlySolves, sg.UnsupportedQueryError, "does not define logdet"),
        (Inexact, sg.UnsupportedQueryError, "solves_exactly is False .* covariances_on_pattern"),
        (WrongShape, sg.GMRFError, "WrongShape.covariances_on_pattern must return one number for each"),
    ],
)
def test_a_fit_names_the_hook_that_fails_it(kind, error, message):
    with pytest.raises(error, match=message):
        fit(Making(kind))


@pytest.mark.parametrize(("query", "hook"), [("var", "inverse_diagonal"), ("logdet", "logdet"), ("sample", "color")])
def test_a_field_names_the_hook_that_is_missing(query, hook):
    with pytest.raises(sg.UnsupportedQueryError, match=f"OnlySolves .* does not define {hook}"):
        getattr(sg.GMRF(grid(3, 3), solver=Making(OnlySolves)), query)()


@pytest.mark.parametrize("make", [OnlySolves, sg.solvers.cholesky])
@pytest.mark.parametrize("where", ["own", "part", "outside"])
def test_covariances_are_right_on_any_pattern_and_across_batches(make, where, monkeypatch):
    monkeypatch.setattr(interface, "_BATCH_NUMBERS", 1)
    J = sp.csr_array(random_definite(21, 4, seed=0))
    patterns = {"own": J, "part": sp.triu(J, 1, format="csr"), "outside": sp.csr_array(np.tri(21, k=-9))}
    expected = np.linalg.inv(J.toarray())[patterns[where].tocoo().coords]
    assert_allclose(make(J).covariances_on_pattern(patterns[where]), expected, atol=1e-10)


@pytest.mark.parametrize("make", [OnlySolves, sg.solvers.cholesky])
@pytest.mark.parametrize("pattern", [np.eye(9), sp.eye_array(9, format="coo"), sp.eye_array(8, format="csr")])
def test_a_pattern_of_another_format_or_size_is_refused(make, pattern):
    with pytest.raises(sg.InvalidInputError, match=r"csr_array of shape \(9, 9\)"):
        make(grid(3, 3)).covariances_on_pattern(pattern)


def test_only_a_direct_method_is_trusted_to_tell_zero_from_nearly_zero():
    calls = []
    for direct in False, True:
        solver = Making(Dense)
        solver.is_direct_method = direct
        assert not sg.graph.marginally_independent(sg.GMRF(grid(3, 3), solver=solver), [0], [8])
        calls.append(solver.calls)
    assert_array_equal(calls, [0, 1])
