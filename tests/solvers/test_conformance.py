"""One suite for every solver: each query is either right, or refused with a way forward."""

import pickle
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import splu
from scipy.stats import multivariate_normal

import sparsegmrf as sg
from benchmarks.workloads import lattice
from sparsegmrf.solvers.choice import SOLVERS
from tests.backends import require, require_cholmod
from tests.dense import draw_covariance, on_subspace
from tests.matrices import P3, T, check_witness, equicorrelated, grid, random_definite, star


class LU(sg.solvers.Factor):
    def __init__(self, J):
        super().__init__(J.shape[0])
        self.J = J

    def solve(self, b):
        return splu(self.J.tocsc()).solve(b)


class OnlySolves(sg.solvers.Solver):
    def factor(self, J):
        return LU(J)


EVERYTHING = frozenset({"logdet", "var", "sample"})
DRAWS = frozenset({"sample"})


class Case(NamedTuple):
    solver: object
    answers: frozenset = EVERYTHING
    answers_on_forests: frozenset = frozenset()
    tolerance: float = 1e-10
    checks_definiteness: bool = True


CASES = {
    "auto": Case("auto"),
    "cholesky": Case("cholesky"),
    "multilevel": Case(sg.solvers.Cholesky(ordering="multilevel")),
    "metis": Case(sg.solvers.Cholesky(ordering="metis")),
    "cholmod": Case("cholmod"),
    "gabp": Case("gabp", frozenset(), EVERYTHING, 1e-7),
    "gabp with feedback": Case(sg.solvers.BeliefPropagation(tol=1e-12, feedback=1000)),
    "cg": Case("cg", DRAWS, tolerance=1e-7),
    "amg": Case(sg.solvers.ConjugateGradient(1e-11, preconditioner="amg"), DRAWS, tolerance=1e-9),
    "petsc": Case("petsc", DRAWS, tolerance=1e-7),
    "petsc with gamg": Case(sg.solvers.Petsc(preconditioner="gamg"), DRAWS, tolerance=1e-7),
    "petsc with mumps": Case(sg.solvers.Petsc("mumps", tol=1e-12), DRAWS | {"logdet"}),
    "only solves": Case(OnlySolves(), frozenset(), checks_definiteness=False),
}
MATRICES = {
    "one node": sp.csr_array([[4.0]]),
    "forest": sp.block_diag([T, star(70), [[2.0]]], format="csr"),
    "small": random_definite(12, 4, seed=0),
    "frustrated": random_definite(150, 5, seed=1),
    "grid": grid(13, 11),
}


@pytest.fixture(params=CASES)
def case(request):
    if request.param == "cholmod":
        require_cholmod()
    if request.param.startswith("petsc"):
        require("petsc4py")
    return CASES[request.param]


class Problem:
    def __init__(self, case, name):
        J = MATRICES[name]
        self.n, self.h = J.shape[0], np.random.default_rng(0).standard_normal(J.shape[0])
        self.field, self.covariance = sg.GMRF(J, self.h, solver=case.solver), np.linalg.inv(J.toarray())
        self.mean, self.tolerance = self.covariance @ self.h, case.tolerance
        self.answers = case.answers | (case.answers_on_forests if name in ("one node", "forest") else set())

    def check(self, answer, expected):
        assert_allclose(answer, expected, rtol=0, atol=self.tolerance * max(1, np.abs(expected).max(initial=0)))

    def check_optional(self, capability, query, expected):
        if capability in self.answers:
            self.check(query(), expected)
        else:
            with pytest.raises(sg.UnsupportedQueryError, match='solver="cholesky"'):
                query()


@pytest.fixture(params=MATRICES)
def problem(case, request):
    return Problem(case, request.param)


def test_every_named_solver_is_in_the_suite():
    assert set(SOLVERS) <= set(CASES)


def test_mean(problem):
    problem.check(problem.field.mean(), problem.mean)
    problem.check(problem.field.with_potential(-2 * problem.h).mean(), -2 * problem.mean)
    assert not problem.field.with_potential(0).mean().any()


def test_covariance_blocks_and_linear_variances(problem):
    nodes = [problem.n - 1, 0, problem.n // 2]
    problem.check(problem.field.cov(nodes), problem.covariance[np.ix_(nodes, nodes)])
    A = np.random.default_rng(1).standard_normal((4, problem.n))
    problem.check(problem.field.linear_var(A), np.diag(A @ problem.covariance @ A.T))


def test_variances(problem):
    problem.check_optional("var", problem.field.var, problem.covariance.diagonal())


def test_density_and_entropy(problem):
    normal = multivariate_normal(problem.mean, problem.covariance)
    problem.check_optional("logdet", problem.field.logdet, -np.linalg.slogdet(problem.covariance)[1])
    problem.check_optional("logdet", problem.field.entropy, normal.entropy())
    problem.check_optional("logdet", lambda: problem.field.logpdf(problem.h), normal.logpdf(problem.h))


def test_draws_are_a_square_root_of_the_covariance_times_the_noise(problem):
    def covariance_of_draws():
        if problem.field._precision.factor()._extra_noise:
            return draw_covariance(problem.field)
        noise = np.random.default_rng(5).standard_normal((2 * problem.n, problem.n))
        root = np.linalg.lstsq(noise, problem.field.sample(2 * problem.n, rng=5) - problem.mean)[0]
        return root.T @ root

    problem.check_optional("sample", covariance_of_draws, problem.covariance)


def test_observing(problem):
    posterior, prior_variance = problem.field.observe([2.0], at=[0], noise_variance=0.5), problem.covariance[0, 0]
    gain = problem.covariance[0] / (prior_variance + 0.5)
    problem.check(posterior.mean(), problem.mean + gain * (2.0 - problem.mean[0]))
    evidence = multivariate_normal(problem.mean[0], prior_variance + 0.5).logpdf(2.0)
    problem.check_optional("logdet", posterior.log_evidence, evidence)


def test_conditioning_and_marginals(problem):
    posterior, gain = problem.field.condition([0], [2.0]), problem.covariance[0] / problem.covariance[0, 0]
    problem.check(posterior.expand(posterior.mean()), problem.mean + gain * (2.0 - problem.mean[0]))
    nodes = np.arange(problem.n)[::-3]
    expected = np.linalg.inv(problem.covariance[np.ix_(nodes, nodes)])
    problem.check(problem.field.marginal(nodes).precision.toarray(), expected)


def test_a_used_field_pickles(problem):
    mean = problem.field.mean()
    twin = pickle.loads(pickle.dumps(problem.field))
    assert_array_equal(twin.mean(), mean)
    problem.check(twin.cov([0]), problem.covariance[:1, :1])


@pytest.mark.parametrize("case", [name for name in CASES if CASES[name].checks_definiteness], indirect=True)
@pytest.mark.parametrize("h", [[1, -1, 0], [0, 0, 0]])
@pytest.mark.parametrize(("J", "kind"), [(equicorrelated(-0.6), "indefinite"), (0.1 * P3, "semidefinite")])
def test_a_matrix_that_is_not_definite_is_refused_even_if_an_iteration_would_end_at_once(case, J, kind, h):
    with pytest.raises(sg.NotPositiveDefiniteError, match="'a', 'b' and 'c'") as caught:
        sg.GMRF(J, h, labels=["a", "b", "c"], solver=case.solver).mean()
    assert (caught.value.kind, caught.value.nodes) == (kind, ["a", "b", "c"])
    check_witness(J, caught.value)


@pytest.mark.parametrize("solver", ["lu", None, OnlySolves])
def test_an_unknown_solver_is_named(solver):
    with pytest.raises(sg.InvalidInputError, match="solver must be one of"):
        sg.GMRF(T, solver=solver)


def test_constraints(problem):
    A = np.vstack([np.ones(problem.n), np.arange(problem.n) % 3 == 0])
    mean, covariance, logdet = on_subspace(problem.field.precision, problem.h, A, A[:, 0])
    problem.field = problem.field.constrain(A, A[:, 0])
    problem.check(problem.field.mean(), mean)
    problem.check(problem.field.cov([0]), covariance[:1, :1])
    problem.check_optional("var", problem.field.var, np.diag(covariance))
    problem.check_optional("logdet", problem.field.logdet, logdet)
    problem.check_optional("sample", lambda: draw_covariance(problem.field), covariance)


def test_a_constraint_makes_a_singular_field_proper(case):
    J, h = lattice(9, 8), np.cos(np.arange(72))
    mean = sg.GMRF(J, h, solver=case.solver).constrain(np.ones(72)).mean()
    assert_allclose(mean, on_subspace(J, h, np.ones(72))[0], atol=10 * case.tolerance)
    with pytest.raises(sg.NotPositiveDefiniteError, match="semidefinite"):
        sg.GMRF(J, h, solver=case.solver).constrain(np.arange(72) - 35.5).mean()


def test_estimates_lie_within_their_errors(problem):
    logdet = -np.linalg.slogdet(problem.covariance)[1]
    for query, expected in (("estimate_var", problem.covariance.diagonal()), ("estimate_logdet", logdet)):
        value, error = getattr(problem.field, query)(40, rng=0)
        assert np.mean(np.abs(value - expected) <= 4 * error + 1e-7) > 0.97
