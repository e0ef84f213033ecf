"""A single solve gives the same numbers in whatever order its threads take the tasks."""

import signal
import threading
import time
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from benchmarks.workloads import crossed
from sparsegmrf._native.atomic_tasks import ALL_TAKEN, NONE_READY, counters_of
from sparsegmrf.solvers.supernodal import solve
from sparsegmrf.solvers.supernodal.fronts import ALL
from sparsegmrf.solvers.supernodal.solve_vector import run_solve_tasks
from tests.matrices import definite_matrices, grid, seeds
from tests.solvers.supernodal.test_factor import tiny_tasks


def in_random_order(rng):
    """A stand-in for the kernel, which takes any of the ready tasks."""

    def run(fronts, solve, tasks, counters, lower, upper):
        while len(ready := np.flatnonzero(counters.waits == 0)):
            task = rng.choice(ready)
            run_solve_tasks(fronts, solve, tasks[task : task + 1], counters_of([[]]), lower, upper)
            np.subtract.at(
                counters.waits, [task, *counters.followers[counters.start[task] : counters.start[task + 1]]], 1
            )
        assert (counters.waits == -1).all()
        return ALL_TAKEN

    return run


@given(definite_matrices(), seeds)
def test_any_order_that_the_graph_allows_gives_the_same_bits(J, seed):
    rng = np.random.default_rng(seed)
    b = rng.standard_normal(J.shape[0])
    with sg.threads(1), tiny_tasks(8):
        factor = sg.solvers.cholesky(J, "amd")
        mean, draw = factor.solve(b), factor.color(b)
        with patch.object(solve, "run_solve_tasks", in_random_order(rng)):
            assert_array_equal(factor.solve(b), mean)
            assert_array_equal(factor.color(b), draw)


@pytest.mark.parametrize("make", [lambda: crossed(50_000, 5000, 1701), lambda: grid(36, 36, 36)])
def test_large_fronts_are_solved_in_tiles_by_any_number_of_threads(make):
    J = make()
    factor, x = sg.solvers.cholesky(J), np.random.default_rng(0).standard_normal(J.shape[0])
    with sg.threads(1):
        alone = factor.solve(J @ x)
    assert_allclose(alone, x, atol=1e-11)
    tasks, *_ = factor._decomposition.symbolic.solve_plan._tiled_tasks
    assert np.count_nonzero(tasks[:, 4] < ALL) >= 20
    with patch.object(solve, "run_solve_tasks", in_random_order(np.random.default_rng(0))), sg.threads(1):
        assert_array_equal(factor.solve(J @ x), alone)
    for threads in [2, 3, 8] * 10:
        with sg.threads(threads):
            assert_array_equal(factor.solve(J @ x), alone)


def test_a_thread_comes_back_to_python_when_nothing_is_ready_and_after_a_long_task():
    factor, answers = sg.solvers.cholesky(grid(20, 20)), []

    def spy(fronts, solve, tasks, counters, lower, upper):
        counters.waits[0] += 1
        answers.append(run_solve_tasks(fronts, solve, tasks, counters, lower, upper))
        counters.waits[0] -= 1
        long = tasks.copy()
        long[:, -1] = 10**9
        answers.extend(run_solve_tasks(fronts, solve, long, counters, lower, upper) for _ in range(4))
        return answers[-1]

    with patch.object(solve, "run_solve_tasks", spy):
        assert_allclose(grid(20, 20) @ factor.solve(np.ones(400)), 1.0)
    assert answers == [NONE_READY, 0, 1, 2, ALL_TAKEN]


def test_a_chain_of_fronts_gets_no_second_thread():
    plan = sg.solvers.cholesky(grid(1000, 60), "natural")._decomposition.symbolic.solve_plan
    assert plan._schedule.most_threads > 2
    assert plan._tiled_tasks[2] == 1


def test_ctrl_c_takes_the_remaining_tasks_from_the_helpers():
    J, b, remaining, begun = grid(20, 20), np.ones(400), [], threading.Event()

    def interrupted(fronts, solve, tasks, counters, lower, upper):
        if threading.get_ident() == threading.main_thread().ident:
            begun.wait(60)
            signal.raise_signal(signal.SIGINT)
        begun.set()
        deadline = time.monotonic() + 10
        while (counters.waits >= 0).any() and time.monotonic() < deadline:
            time.sleep(0.001)
        remaining.append(counters.waits.copy())
        return run_solve_tasks(fronts, solve, tasks, counters, lower, upper)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with sg.threads(2), tiny_tasks():
            factor = sg.solvers.cholesky(J)
            with patch.object(solve, "run_solve_tasks", interrupted), pytest.raises(KeyboardInterrupt):
                factor.solve(b)
            assert_allclose(J @ factor.solve(b), b)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(remaining) == 1
    assert (remaining[0] < 0).all()
