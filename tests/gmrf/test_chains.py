"""Patterns, units, orderings, thread counts and calls, all varied together."""

import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sparsegmrf as sg
from tests.matrices import random_definite, seeds
from tests.solvers.supernodal.test_factor import ORDERINGS, tiny_tasks

STEPS = st.lists(st.sampled_from(["observe", "update", "condition", "constrain", "marginal"]), min_size=1, max_size=5)


@given(st.integers(40, 90), st.sampled_from([*ORDERINGS, "given"]), st.integers(1, 4), STEPS, seeds)
def test_any_chain_in_any_units_agrees_with_dense_algebra(n, ordering, threads, steps, seed):
    rng = np.random.default_rng(seed)
    J, h = random_definite(n, rng.choice([1, 3, 10]), seed), rng.standard_normal(n)
    cov = np.linalg.inv(J.toarray())
    mean, unit = cov @ h, 10 ** (rng.uniform(-12, 12) + rng.uniform(-2, 2, n))
    # The field is of unit · x, and the oracle of x.
    solver, inverse = sg.solvers.Cholesky(rng.permutation(n) if ordering == "given" else ordering), sp.diags(1 / unit)
    with tiny_tasks(), sg.threads(threads):
        field = sg.GMRF(inverse @ J @ inverse, h / unit, solver=solver)
        for step in steps:
            nodes = np.array(field.labels)
            some, A, y = rng.permutation(nodes)[:2], np.zeros((2, n)), rng.standard_normal(2)
            A[:, nodes] = rng.standard_normal((2, len(nodes))) * (rng.random(len(nodes)) < 0.5)
            if step == "marginal":
                field = field.marginal(rng.permutation(np.setdiff1d(nodes, some)))
                continue
            if step == "condition":
                field, A = field.condition(some, y * unit[some]), np.eye(n)[some]
            elif step == "constrain":
                field = field.constrain((A / unit)[:, nodes], y)
            else:
                field = field.observe(y, A=(A / unit)[:, nodes], noise_variance=1.0, update=step == "update")
            gain = np.linalg.solve(A @ cov @ A.T + (step in ("observe", "update")) * np.eye(2), A @ cov).T
            mean, cov = mean + gain @ (y - A @ mean), cov - gain @ A @ cov
        nodes = np.array(field.labels)
        assert_allclose(field.mean() / unit[nodes], mean[nodes], atol=1e-6)
        assert_allclose(field.var() / unit[nodes] ** 2, cov.diagonal()[nodes], atol=1e-6)
