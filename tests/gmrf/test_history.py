"""What a field remembers of its priors and its data, against dense algebra."""

import gc
import pickle
import sys
import traceback
import weakref

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import sparsegmrf as sg
from tests.dense import on_subspace
from tests.matrices import T, grid


def test_a_constraint_reaches_the_first_prior_through_marginals_of_marginals():
    J = grid(5).toarray()
    field = sg.GMRF(J).observe([1.0], at=[1], noise_variance=0.5).marginal([4, 3, 0, 2]).marginal([2, 4, 0])
    field = field.condition([0], [0.3]).marginal([4, 2]).constrain([1.0, -2.0])
    covariance = on_subspace(J, 0, [[0, 0, -2, 0, 1]])[1]
    of_data = covariance[np.ix_([1, 0], [1, 0])] + np.diag([0.5, 0.0])
    assert field.log_evidence() == pytest.approx(multivariate_normal.logpdf([1.0, 0.3], cov=of_data))


def test_pickling_takes_no_deeper_stack_for_a_longer_chain():
    field = sg.GMRF(T)
    for _ in range(150):
        field = field.observe([1.0], at=[0], noise_variance=150.0).marginal([0, 1, 2])
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(traceback.extract_stack()) + 140)
    try:
        # Python's own pickler obeys the limit in every version, which the one in C does not.
        stored = pickle._dumps(field)
    finally:
        sys.setrecursionlimit(limit)
    at_once = sg.GMRF(T).observe(np.ones(150), at=np.zeros(150, int), noise_variance=150.0)
    assert pickle.loads(stored).log_evidence() == pytest.approx(at_once.log_evidence())


def test_a_posterior_does_not_keep_the_factors_of_the_steps_since_its_prior():
    step = sg.GMRF(T).observe([1.0], at=[0], noise_variance=1.0)
    factor = weakref.ref(step._precision.factor())
    posterior = step.observe([2.0], at=[2], noise_variance=1.0)
    del step
    gc.collect()
    assert factor() is None
    of_data = np.linalg.inv(T)[np.ix_([0, 2], [0, 2])] + np.eye(2)
    assert posterior.log_evidence() == pytest.approx(multivariate_normal.logpdf([1.0, 2.0], cov=of_data))
