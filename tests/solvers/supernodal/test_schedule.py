"""The factor, the inverse and the solves give the same numbers in whatever order their threads take the tasks."""

from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from benchmarks.workloads import crossed
from sparsegmrf._native import task_plan
from sparsegmrf._native.task_plan import TaskPlan
from sparsegmrf.solvers.supernodal import collectors, solve
from sparsegmrf.solvers.supernodal.fronts import ALL
from sparsegmrf.solvers.supernodal.schedule import Schedule, Step
from tests.matrices import definite_matrices, grid, random_definite, seeds
from tests.solvers.supernodal.test_factor import tiny_tasks


def in_random_order(seed):
    """Plans that are first run inside this block take any of the ready tasks."""
    rng = np.random.default_rng(seed)
    return patch.object(TaskPlan, "ranks", lambda plan, threads: rng.permutation(len(plan.steps)).tolist())


def answers(J, ordering="amd"):
    b = np.random.default_rng(0).standard_normal((J.shape[0], 5))
    factor = sg.solvers.cholesky(J, ordering)
    vectors = [factor.solve(b[:, 0]), factor.color(b[:, 0]), factor.solve(b), factor.color(b)]
    return [factor.L.data, factor._decomposition._outcome.bound, factor.selected_inverse().data, *vectors]


def assert_same_bits(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


@given(definite_matrices(), seeds, st.sampled_from([1, 1, 2, 9]))
def test_any_order_that_the_graph_allows_gives_the_same_bits(J, seed, threads):
    with sg.threads(1), tiny_tasks(8):
        expected = answers(J)
        with in_random_order(seed), sg.threads(threads):
            assert_same_bits(answers(J), expected)


@pytest.mark.parametrize("seed", range(4))
def test_so_it_does_in_fronts_of_many_squares(seed):
    J = sp.csr_array(sp.block_diag([grid(9, 9, 9), random_definite(150, 20, seed=seed)]))
    with sg.threads(1), tiny_tasks(8):
        expected = answers(J)
        assert_allclose(J @ expected[3], np.random.default_rng(0).standard_normal((J.shape[0], 5))[:, 0], atol=1e-10)
        with in_random_order(seed), sg.threads(1 + seed**2):
            assert_same_bits(answers(J), expected)


def test_an_arena_that_is_too_small_grows_without_changing_a_bit():
    J = grid(20, 20, 20)
    expected = answers(J)
    with patch.object(task_plan, "SLACK", 0.01), sg.threads(4):
        assert_same_bits(answers(J), expected)


@pytest.mark.parametrize("seed", range(5))
def test_the_first_bad_pivot_is_found_in_any_order(seed):
    J = grid(9, 9, 9)
    with tiny_tasks(8), in_random_order(seed), sg.threads(1 + seed):
        made = sg.solvers.cholesky(J, "amd")._decomposition
        columns = np.random.default_rng(seed).choice(J.shape[0], 4)
        shift = np.zeros(J.shape[0])
        shift[made.nodes[columns]] = 100.0
        assert made.decompose((J - sp.diags_array(shift)).data) == columns.min()


@pytest.mark.parametrize("make", [lambda: crossed(50_000, 5000, 1701), lambda: grid(36, 36, 36)])
def test_large_fronts_are_solved_in_tiles_by_any_number_of_threads(make):
    J = make()
    factor = sg.solvers.cholesky(J)
    x = np.random.default_rng(0).standard_normal(J.shape[0])
    with in_random_order(0), sg.threads(1):
        alone = factor.solve(J @ x)
    assert_allclose(alone, x, atol=1e-11)
    steps = factor._decomposition.symbolic.solve_plan.tasks.steps
    assert np.count_nonzero(steps[:, Step._fields.index("bottom")] < ALL) >= 20
    for threads in [2, 3, 8] * 10:
        with sg.threads(threads):
            assert_array_equal(factor.solve(J @ x), alone)


@given(definite_matrices())
def test_a_small_factor_is_solved_to_the_same_bits_without_the_queue(J):
    expected = answers(J)
    with patch.object(solve, "CACHED", 0):
        assert_same_bits(answers(J), expected)


def test_a_chain_of_fronts_gets_no_second_thread():
    plan = sg.solvers.cholesky(grid(1000, 60), "natural")._decomposition.symbolic.solve_plan
    assert len(plan.tasks.steps) > 10
    assert plan.tasks.useful_threads == 1


def test_large_fronts_leave_only_their_updates_waiting():
    J = grid(30, 30, 30)
    b = np.random.default_rng(0).standard_normal(J.shape[0])
    plain = sg.solvers.cholesky(J)
    with patch.object(collectors, "LARGE_FRONT", 1000):
        lean = sg.solvers.cholesky(J)
    assert_allclose(J @ lean.solve(b), b, atol=1e-12)
    assert_allclose(lean.selected_inverse().data, plain.selected_inverse().data, rtol=1e-12)
    before = plain._decomposition.symbolic.inverse_plan.tasks
    after = lean._decomposition.symbolic.inverse_plan.tasks
    assert after._held_at_once() < 0.9 * before._held_at_once()


def test_one_dense_front_has_work_for_many_threads():
    symbolic = sg.solvers.cholesky(np.eye(2000) + 1.0, "natural")._decomposition.symbolic
    assert symbolic.factor_plan.tasks.useful_threads > 8
    assert symbolic.inverse_plan.tasks.useful_threads > 8


def test_large_fronts_of_two_branches_wait_for_neither():
    # Front 1 tops one branch. The slight leaf after it hangs under front 4, which tops the other.
    parent = np.array([1, 5, 4, 4, 5, -1])
    schedule = Schedule(parent, np.array([9e6, 8e6, 1e3, 9e6, 8e6, 8e6]), share=np.inf, tasks=4)
    run = next(k for k, (low, high, _) in enumerate(schedule.runs) if low <= 1 < high)
    assert schedule.above[run] == [len(schedule.runs) - 1]
