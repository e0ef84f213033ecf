"""The kernels stay inside their workspace, and nothing depends on what it held before."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sparsegmrf as sg
from benchmarks.workloads import crossed
from sparsegmrf._native import task_plan
from sparsegmrf.solvers.supernodal import decomposition, solve
from sparsegmrf.solvers.supernodal.fronts import is_tiny
from tests.matrices import definite_matrices, random_definite
from tests.solvers.supernodal.test_factor import tiny_tasks

FRAME, SIGNALLING = 64, 0x7FF0_0000_0000_0007


class PoisonedNumPy:
    """Its `empty` arrays are full of NaN, inside a frame of a NaN that no arithmetic leaves as it is."""

    def __init__(self):
        self.made = []

    def __getattr__(self, name):
        return getattr(np, name)

    def empty(self, shape):
        self.made.append(whole := np.full(int(np.prod(shape)) + 2 * FRAME, SIGNALLING, np.int64))
        inside = whole[FRAME:-FRAME].view(float)
        inside[:] = np.nan
        return inside.reshape(shape)


def check_in_poisoned_memory(J, columns):
    fake, covariance = PoisonedNumPy(), np.linalg.inv(J.toarray())
    b = np.random.default_rng(0).standard_normal((J.shape[0], columns))
    # Kernels can't be compiled while their module's NumPy is replaced.
    sg.solvers.cholesky(J, "amd").solve(b)
    with (
        patch.object(task_plan, "np", fake),
        patch.object(solve, "np", fake),
        patch.object(decomposition, "np", fake),
    ):
        factor = sg.solvers.cholesky(J, "amd")
        assert_allclose(factor.solve(b), covariance @ b, atol=1e-11)
        assert_allclose(factor.selected_inverse().toarray(), covariance * (J.toarray() != 0), atol=1e-11)
    assert len(fake.made) > 5
    assert all((whole[:FRAME] == SIGNALLING).all() and (whole[-FRAME:] == SIGNALLING).all() for whole in fake.made)


@given(definite_matrices(), st.sampled_from([1, 3]), st.sampled_from([8, 24]))
def test_small_tasks_and_pieces(J, columns, piece):
    with sg.threads(2), tiny_tasks(piece):
        check_in_poisoned_memory(J, columns)


@pytest.mark.parametrize("n", [191, 192, 193, 384, 700])
def test_fronts_around_the_edge_of_a_piece(n):
    check_in_poisoned_memory(random_definite(n, n // 2, seed=n), 1)


@pytest.mark.parametrize("piece", [8, 24, 192])
def test_tiny_children_of_a_large_front_among_larger_ones(piece):
    J = crossed(9000, 900, 400)
    with sg.threads(2), tiny_tasks(piece):
        fronts = sg.solvers.cholesky(J, "amd")._decomposition.symbolic.fronts
        assert 200 < sum(is_tiny(fronts, child, -1) for child in range(len(fronts.size) - 1)) < len(fronts.size) - 100
        check_in_poisoned_memory(J, 1)
