"""A single solve gives the same numbers in whatever order its threads take the turns."""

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
from sparsegmrf._native.atomic_tasks import ALL_TAKEN, NONE_READY, board_of
from sparsegmrf.solvers.supernodal import solve
from sparsegmrf.solvers.supernodal.fronts import ALL
from sparsegmrf.solvers.supernodal.solve_vector import take_turns
from tests.matrices import definite_matrices, grid, seeds
from tests.solvers.supernodal.test_factor import tiny_jobs


def in_random_order(rng):
    """A stand-in for the kernel, which takes any of the ready turns."""

    def run(fronts, solve, turns, board, lower, upper):
        while len(ready := np.flatnonzero(board.waits == 0)):
            turn = rng.choice(ready)
            take_turns(fronts, solve, turns[turn : turn + 1], board_of([[]]), lower, upper)
            np.subtract.at(board.waits, [turn, *board.followers[board.start[turn] : board.start[turn + 1]]], 1)
        assert (board.waits == -1).all()
        return ALL_TAKEN

    return run


@given(definite_matrices(), seeds)
def test_any_order_that_the_graph_allows_gives_the_same_bits(J, seed):
    rng = np.random.default_rng(seed)
    b = rng.standard_normal(J.shape[0])
    with sg.threads(1), tiny_jobs(8):
        factor = sg.solvers.cholesky(J, "amd")
        mean, draw = factor.solve(b), factor.color(b)
        with patch.object(solve, "take_turns", in_random_order(rng)):
            assert_array_equal(factor.solve(b), mean)
            assert_array_equal(factor.color(b), draw)


@pytest.mark.parametrize("make", [lambda: crossed(50_000, 5000, 1701), lambda: grid(36, 36, 36)])
def test_large_fronts_are_solved_in_tiles_by_any_number_of_threads(make):
    J = make()
    factor, x = sg.solvers.cholesky(J), np.random.default_rng(0).standard_normal(J.shape[0])
    with sg.threads(1):
        alone = factor.solve(J @ x)
    assert_allclose(alone, x, atol=1e-11)
    turns, *_ = factor._decomposition.structure.sweeps._tiled_turns
    assert np.count_nonzero(turns[:, 4] < ALL) >= 20
    with patch.object(solve, "take_turns", in_random_order(np.random.default_rng(0))), sg.threads(1):
        assert_array_equal(factor.solve(J @ x), alone)
    for threads in [2, 3, 8] * 10:
        with sg.threads(threads):
            assert_array_equal(factor.solve(J @ x), alone)


def test_a_thread_comes_back_to_python_when_nothing_is_ready_and_after_a_long_turn():
    factor, answers = sg.solvers.cholesky(grid(20, 20)), []

    def spy(fronts, solve, turns, board, lower, upper):
        board.waits[0] += 1
        answers.append(take_turns(fronts, solve, turns, board, lower, upper))
        board.waits[0] -= 1
        long = turns.copy()
        long[:, -1] = 10**9
        answers.extend(take_turns(fronts, solve, long, board, lower, upper) for _ in range(4))
        return answers[-1]

    with patch.object(solve, "take_turns", spy):
        assert_allclose(grid(20, 20) @ factor.solve(np.ones(400)), 1.0)
    assert answers == [NONE_READY, 0, 1, 2, ALL_TAKEN]


def test_a_chain_of_fronts_gets_no_second_thread():
    plan = sg.solvers.cholesky(grid(1000, 60), "natural")._decomposition.structure.sweeps
    assert plan._schedule.most_threads > 2
    assert plan._tiled_turns[2] == 1


def test_ctrl_c_takes_the_remaining_turns_from_the_helpers():
    J, b, boards, begun = grid(20, 20), np.ones(400), [], threading.Event()

    def interrupted(fronts, solve, turns, board, lower, upper):
        if threading.get_ident() == threading.main_thread().ident:
            begun.wait(60)
            signal.raise_signal(signal.SIGINT)
        begun.set()
        deadline = time.monotonic() + 10
        while (board.waits >= 0).any() and time.monotonic() < deadline:
            time.sleep(0.001)
        boards.append(board.waits.copy())
        return take_turns(fronts, solve, turns, board, lower, upper)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with sg.threads(2), tiny_jobs():
            factor = sg.solvers.cholesky(J)
            with patch.object(solve, "take_turns", interrupted), pytest.raises(KeyboardInterrupt):
                factor.solve(b)
            assert_allclose(J @ factor.solve(b), b)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(boards) == 1
    assert (boards[0] < 0).all()
