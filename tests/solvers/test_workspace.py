"""A loop's factors share one workspace, and never give each other's answers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparsegmrf as sg
from sparsegmrf.solvers.workspace import Workspace
from tests.dense import on_subspace
from tests.matrices import grid

J = grid(12, 12)
B = np.cos(np.arange(144))


def multiples(field, workspace, *scales):
    template = field._precision
    matrices = (template.matrix.with_data(scale * template.matrix.data) for scale in scales)
    return [template.with_matrix(matrix).factoring_in(workspace) for matrix in matrices]


def test_the_next_factor_is_made_in_the_memory_of_the_last():
    first, second = multiples(sg.GMRF(J), Workspace(), 1, 2)
    panels = first.factor()._decomposition._panels
    assert second.factor()._decomposition._panels is panels


@pytest.mark.parametrize("constrained", [False, True])
def test_a_matrix_whose_factor_was_overwritten_still_gives_its_own_answers(constrained):
    field = sg.GMRF(J)
    expected = np.linalg.solve(J.toarray(), B)
    if constrained:
        field = field.constrain(np.ones(144))
        expected = on_subspace(J, B, np.ones(144))[0]
    precisions = multiples(field, Workspace(), 1, 2, 3)
    for k in 0, 1, 0, 2, 1, 0, 2:
        assert_allclose((k + 1) * precisions[k].solve(B), expected, atol=1e-10)
    assert_allclose(3 * pickle.loads(pickle.dumps(precisions[2])).solve(B), expected, atol=1e-10)


def test_a_failed_factorisation_spoils_neither_the_last_matrix_nor_the_next():
    before, negative, after = multiples(sg.GMRF(J), Workspace(), 1, -1, 2)
    before.factor()
    with pytest.raises(sg.NotPositiveDefiniteError):
        negative.factor()
    assert_allclose(J @ before.solve(B), B, atol=1e-10)
    assert_allclose(2 * J @ after.solve(B), B, atol=1e-10)


def test_a_workspace_serves_another_pattern_too():
    workspace = Workspace()
    for matrix in J, grid(9, 16):
        (precision,) = multiples(sg.GMRF(matrix), workspace, 1)
        assert_allclose(matrix @ precision.solve(B), B, atol=1e-10)
