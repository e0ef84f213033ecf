"""Covariance blocks against dense algebra, by every route."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sparsegmrf as sg
from sparsegmrf.gmrf import selected
from sparsegmrf.gmrf.precision import Precision
from tests.dense import on_subspace
from tests.matrices import T, grid, seeds
from tests.solvers.test_conformance import case  # noqa: F401
from tests.vector_fields import check_blocks, entries_of, random_terms, some_sizes


@pytest.fixture
def work(monkeypatch):
    """The selected inverses and the solves that are asked for."""
    counts = {"inverses": 0, "solves": 0}
    covariances = Precision.covariances
    columns = Precision.covariance_columns

    def inverting(precision):
        counts["inverses"] += 1
        return covariances(precision)

    def solving(precision, positions):
        counts["solves"] += len(positions)
        return columns(precision, positions)

    monkeypatch.setattr(Precision, "covariances", inverting)
    monkeypatch.setattr(Precision, "covariance_columns", solving)
    return counts


def positions(groups, sizes):
    entries = entries_of(sizes)
    return [np.concatenate([entries[node] for node in group]) for group in groups]


@settings(max_examples=40)
@given(some_sizes(50), st.integers(0, 3), st.sampled_from([1, 3, 40]), st.sampled_from([0, 1e12]), seeds)
def test_any_groups_are_exact_under_any_constraints_whichever_route_is_cheaper(sizes, rank, count, cost, seed):
    rng = np.random.default_rng(seed)
    field = random_terms(sizes, seed, loops=3).build()
    covariance = np.linalg.inv(field.precision.toarray())
    if rank := min(rank, field.n - 1):
        A = rng.standard_normal((rank, field.n)) * (rng.random((rank, field.n)) < rng.choice([0.05, 1]))
        A[np.arange(rank), np.arange(rank)] = 3.0
        covariance = on_subspace(field.precision, 0, A)[1]
        field = field.constrain(A)
    groups = [rng.integers(len(sizes), size=rng.integers(1, 4)).tolist() for _ in range(count)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(selected, "_PER_SOLVED_ENTRY", cost)
        check_blocks(field.cov_blocks(groups), covariance, positions(groups, sizes))
    check_blocks(field.cov_blocks(), covariance, entries_of(sizes))


@pytest.mark.parametrize("loops", [0, 4])
def test_every_solver_gives_exact_blocks_or_refuses_as_for_variances(case, loops):  # noqa: F811
    sizes = [2, 3, 1] * 5
    field = random_terms(sizes, 0, loops=loops).build(case.solver)
    covariance = np.linalg.inv(field.precision.toarray())
    groups = [[k, 14 - k] for k in range(6)]
    check_blocks(field.cov_blocks(groups), covariance, positions(groups, sizes), 100 * case.tolerance)
    try:
        blocks = field.cov_blocks()
    except sg.UnsupportedQueryError:
        with pytest.raises(sg.UnsupportedQueryError, match='solver="cholesky"'):
            field.var()
    else:
        check_blocks(blocks, covariance, entries_of(sizes), 100 * case.tolerance)


def columns_of(field, nodes):
    return sp.linalg.splu(field.precision.tocsc()).solve(sp.eye_array(field.n, format="csc")[:, nodes].toarray())


@pytest.mark.parametrize("constrained", [False, True])
@pytest.mark.parametrize(
    ("partner", "inverses", "solves"),
    [(lambda u: u + 1, 1, 0), (lambda u: u + 3, 1, 0), (lambda u: 0 * u, 1, 1)],
    ids=["neighbours", "off the pattern", "one shared node"],
)
def test_many_groups_take_one_selected_inverse(partner, inverses, solves, constrained, work):
    field = sg.GMRF(grid(40, 40))
    u = np.flatnonzero(np.arange(field.n) % 40 < 37)
    pairs = np.column_stack([u, partner(u)])
    tried = pairs[::97].ravel()
    expected = columns_of(field, tried)[tried]
    if constrained:
        field = field.constrain(np.ones(field.n))
        # The constant is an eigenvector of J, so its share of the covariance goes.
        expected -= 1 / field.precision.sum()
    found = field.cov_blocks(pairs)
    assert work == {"inverses": inverses, "solves": solves}
    check_blocks(found[::97], expected, np.arange(len(tried)).reshape(-1, 2))


def test_a_few_groups_take_only_their_solves(work):
    field = sg.GMRF(grid(40, 40))
    assert_allclose(field.cov_blocks([[5, 1500]])[0], columns_of(field, [5, 1500])[[5, 1500]])
    assert work == {"inverses": 0, "solves": 2}


def test_a_factor_too_large_for_memory_leaves_the_solves(work, monkeypatch):
    monkeypatch.setattr(selected, "available_memory", lambda: 0)
    J = grid(20, 20)
    pairs = np.column_stack([np.arange(397), np.arange(3, 400)])
    check_blocks(sg.GMRF(J).cov_blocks(pairs), np.linalg.inv(J.toarray()), pairs)
    assert work["solves"] > 300


def test_a_long_chain_of_states_has_the_covariances_of_its_recursion():
    F = np.array([[0.9, 0.3], [0.0, 0.8]])
    t = np.arange(599)
    field = sg.Potentials(600, size=2).add_nodes([0], 1.0).add_factors([t + 1, t], [1, -F]).build()
    expected = [np.eye(2)]
    for _ in t:
        expected.append(F @ expected[-1] @ F.T + np.eye(2))
    assert field._precision.factor().analysis._width == 3
    assert_allclose(field.cov_blocks(), expected, atol=1e-12)
    lagged = field.cov_blocks(np.column_stack([t[:-4] + 5, t[:-4]]))
    assert_allclose(lagged[:, :2, 2:], np.linalg.matrix_power(F, 5) @ expected[:-5], atol=1e-12)


class Knowing(sg.solvers.Solver):
    """It finds the nodes' blocks itself, from the sizes that it was told."""

    def __init__(self, sizes=None):
        self.sizes = sizes

    def _with_sizes(self, sizes, rows=None):
        return Knowing(sizes)

    def factor(self, J):
        inverse = np.linalg.inv(J.toarray())
        factor = sg.solvers.ConjugateGradient().factor(J)
        factor._node_covariances = lambda: np.concatenate(
            [inverse[np.ix_(e, e)].ravel() for e in entries_of(self.sizes)]
        )
        return factor


def test_a_solver_is_told_the_sizes_and_asked_for_its_own_blocks(tmp_path):
    sizes = [2, 1, 3, 2]
    field = random_terms(sizes, 0).build(Knowing())
    field.save(tmp_path / "field.npz")
    for each in field, sg.load(tmp_path / "field.npz", solver=Knowing()):
        check_blocks(each.cov_blocks(), np.linalg.inv(field.precision.toarray()), entries_of(sizes))


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        (None, [[0], [1], [2]]),
        (["c", "a"], [[2], [0]]),
        (np.array(["c", "a"]), [[2], [0]]),
        ([("a", "c"), ("b", "b")], [[0, 2], [1, 1]]),
        (np.array([["a", "c"], ["c", "b"]]), [[0, 2], [2, 1]]),
        (pd.DataFrame({"u": ["a", "c"], "v": ["c", "b"]}), [[0, 2], [2, 1]]),
        (pd.Series([["a"], ["c", "b"]]), [[0], [2, 1]]),
        ([["a", "b", "c"], [], ["b"]], [[0, 1, 2], [], [1]]),
        ([], []),
    ],
)
def test_groups_of_scalar_nodes_come_in_many_forms(groups, expected):
    found = sg.GMRF(T, labels=["a", "b", "c"]).cov_blocks(groups)
    check_blocks(found, np.linalg.inv(T), [np.array(group, int) for group in expected])


def test_a_tuple_is_a_group_even_if_it_looks_like_an_entry():
    field = random_terms([2, 2, 2], 0).build()
    assert_allclose(field.cov_blocks([(2, 1)])[0], field.cov([2, 1]))
    assert_allclose(field.cov_blocks([[(2, 1)]]).item(), field.var()[5])


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([[0, 7]], "groups names unknown label 7"),
        (2, "list of lists"),
        ({(0, 1)}, "list of lists"),
        ([{0, 1}], "must have an order"),
        ([[True, False, True]], "not masks"),
        (np.ones((2, 3), bool), "not masks"),
        (np.zeros((2, 2, 2), int), "a row of labels for each group"),
        ([[[0, 1]]], "hashable"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(sg.InvalidInputError, match=message):
        sg.GMRF(T).cov_blocks(groups)
