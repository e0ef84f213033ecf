"""A domain, a model, a family and a solver of a user's own, through public names alone, in one fit."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import linalg, stats
from scipy.optimize import minimize

import sparsegmrf as sg


class Circle(sg.models.Domain):
    dimension = 1

    def __init__(self, n):
        self.angles = 2 * np.pi * np.arange(n) / n

    @property
    def coordinates(self):
        return np.column_stack([np.cos(self.angles), np.sin(self.angles)])

    def mass(self):
        return np.full(self.n, self.angles[1])

    def stiffness(self):
        rises = np.eye(self.n) - np.roll(np.eye(self.n), 1, axis=1)
        return sp.csr_array(rises.T @ rises / self.angles[1])

    def projector(self, points):
        angles = np.arctan2(points[:, 1], points[:, 0])
        return np.column_stack([np.interp(angles, self.angles, hat, period=2 * np.pi) for hat in np.eye(self.n)])


class Tethered(sg.models.Linear):
    """J = precision · (G + pull · C), for a field that sums to zero."""

    def __init__(self, domain):
        self.domain = domain
        positive = sg.models.Hyperparameter(lower=0, default=1.0)
        super().__init__(domain.n, {"precision": positive, "pull": positive})

    def precision_terms(self):
        return [self.domain.stiffness(), sp.diags_array(self.domain.mass())]

    def precision_coefficients(self, precision, pull):
        return [precision, precision * pull]

    def constraints(self):
        return [self.domain.mass()]

    def projector(self, at):
        return self.domain.projector(at)


class Gamma(sg.inference.Family):
    def __init__(self):
        super().__init__("log", {"shape": sg.models.Hyperparameter(lower=0, default=1.0)})

    def log_density(self, data, eta, shape):
        return stats.gamma.logpdf(data.y, shape, scale=np.exp(eta) / shape)

    def derivatives(self, data, eta, shape):
        scaled = shape * data.y * np.exp(-eta)
        return scaled - shape, -scaled


class DenseFactor(sg.solvers.Factor):
    def __init__(self, J):
        super().__init__(J.shape[0])
        self.lower = linalg.cholesky(J.toarray(), lower=True)

    def solve(self, b):
        return linalg.cho_solve((self.lower, True), b)

    def logdet(self):
        return 2 * np.log(self.lower.diagonal()).sum()


class Dense(sg.solvers.Solver):
    calls = 0

    def factor(self, J):
        self.calls += 1
        return DenseFactor(J)


def dense_laplace(A, y, R, shape):
    """For a flat intercept, which is A's first column, and the prior precision R on the other columns."""
    J = linalg.block_diag(0, R)
    x = np.zeros(len(J))
    for _ in range(25):
        weights = shape * y * np.exp(-A @ x)
        H = J + A.T * weights @ A
        x += np.linalg.solve(H, A.T @ (weights - shape) - J @ x)
    data = stats.gamma.logpdf(y, shape, scale=np.exp(A @ x) / shape).sum()
    value = data + (np.linalg.slogdet(R)[1] - np.linalg.slogdet(H)[1] + np.log(2 * np.pi) - x @ J @ x) / 2
    return value, A @ x, np.sqrt(np.einsum("ij,ji->i", A, np.linalg.solve(H, A.T)))


@pytest.mark.parametrize("kind", ["own", "matern"])
def test_a_users_model_family_and_solver_fit_together_on_a_users_domain(kind):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 300)
    y = rng.gamma(8.0, np.exp(0.5 + 0.4 * np.sin(3 * angles) + 0.3 * np.cos(5 * angles)) / 8)
    frame = pd.DataFrame({"east": np.cos(angles), "north": np.sin(angles), "y": y})
    circle = Circle(40)
    model = Tethered(circle) if kind == "own" else sg.models.Matern(circle)
    solver = Dense()
    fit = sg.fit("y ~ 1", frame, Gamma(), effects={"f": sg.Effect(model, on=["east", "north"])}, solver=solver)
    assert (fit.converged, fit.at_boundary) == (True, ())
    assert solver.calls > 10

    free = linalg.null_space([circle.mass()]) if kind == "own" else np.eye(40)
    A = np.column_stack([np.ones(300), circle.projector(frame[["east", "north"]].to_numpy()) @ free])

    def reference(logarithms):
        *own, shape = np.exp(logarithms)
        J = model.precision(**dict(zip(model.hyperparameters, own, strict=True))).toarray()
        return dense_laplace(A, y, free.T @ J @ free, shape)

    found = np.log(list(fit.hyperparameters.values()))
    best = minimize(lambda at: -reference(at)[0], found + 0.3)
    assert_allclose(found, best.x, atol=2e-3)
    value, mean, std = reference(found)
    assert fit.log_marginal_likelihood == pytest.approx(value, abs=1e-7)
    assert_allclose(fit.predict(frame)[["mean", "std"]], np.column_stack([mean, std]), atol=1e-7)
