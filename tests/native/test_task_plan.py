"""The scheduler, on graphs whose tasks are done in Python."""

import ctypes
import pickle
import signal
import threading
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

import sparsegmrf as sg
from sparsegmrf._native import task_plan
from sparsegmrf._native.atomic_tasks import ALL_TAKEN, BUDGET, ENDING, LOCK, NONE_READY, OUT_OF_TIME, STACK, next_task
from sparsegmrf._native.task_plan import Buffer, TaskList, TaskPlan
from tests.matrices import seeds


@njit(nogil=True)
def take(queue, worker):
    return next_task(queue, worker)


def doing(action):
    def work(queue, worker):
        while (task := take(queue, worker)) >= 0:
            action(task, queue, worker)
        return task

    return work


def plan_of(waits, times=None, buffers=()):
    tasks = TaskList()
    for task, after in enumerate(waits):
        tasks.add((task,), times[task] if times else 1000, after)
    return TaskPlan(tasks, buffers)


def numbers_at(address, length):
    return np.ctypeslib.as_array((ctypes.c_double * length).from_address(int(address)))


@given(seeds, st.integers(1, 80), st.integers(1, 9), st.sampled_from([0.0, 1.5]))
def test_each_task_runs_once_after_those_it_waits_for_and_buffers_keep_their_numbers(seed, count, threads, slack):
    rng = np.random.default_rng(seed)
    waits = [rng.integers(task, size=rng.integers(3)).tolist() if task else [] for task in range(count)]
    buffers = [Buffer(8 * int(rng.integers(1, 9)), opener, task) for task in range(count) for opener in waits[task]]
    done = []

    def action(task, queue, worker):
        assert set(waits[task]) <= set(done)
        for number, (length, opener, closer) in enumerate(buffers):
            if task == opener:
                assert queue.address[number] % 64 == 0
                numbers_at(queue.address[number], length)[:] = number
            if task == closer:
                assert (numbers_at(queue.address[number], length) == number).all()
        done.append(task)

    with sg.threads(threads), patch.object(task_plan, "SLACK", slack):
        plan_of(waits, buffers=buffers).run(doing(action), threads)
    assert sorted(done) == list(range(count))


def test_a_chain_uses_its_buffers_room_again():
    buffers = [Buffer(800, task, task + 1) for task in range(49)]
    plan = plan_of([[], *([task] for task in range(49))], buffers=buffers)
    addresses = set()
    plan.run(doing(lambda task, queue, worker: addresses.update(queue.address[:49].tolist())), 1)
    assert len(addresses - {0}) == 2


def test_threads_work_at_once_and_each_has_its_own_stack():
    meeting = threading.Barrier(3, timeout=30)
    stacks = []

    def action(task, queue, worker):
        stacks.append(worker[STACK])
        meeting.wait()

    with sg.threads(3):
        plan_of([[]] * 3).run(doing(action), 3, stack_length=100)
    assert np.diff(sorted(stacks)).min() >= 800


def test_a_long_last_branch_starts_before_the_leaves_beside_it_unless_one_thread_works():
    plan = plan_of([[], [], [], [], [], [4], [5], [6], [0, 1, 2, 3, 7]], buffers=[Buffer(8, 0, 8)])
    assert plan.ranks(1) == list(range(9))
    assert plan.ranks(2)[4] == 0


def test_an_idle_thread_opens_no_buffer_far_ahead_of_its_turn():
    plan = plan_of([[]] * 100, buffers=[Buffer(8, 90, 90)])
    (earlier,) = (task for task, later in enumerate(plan.followers_on(2)) if later == [90])
    assert 80 < earlier < 90
    assert not any(plan.followers_on(200))


def test_a_thread_comes_back_to_python_after_a_long_task_and_when_the_lock_stays_taken():
    answers = []

    def work(queue, worker):
        for locked in 1, 0, 1, 0, 0, 0:
            queue.control[LOCK] = locked
            worker[BUDGET] = 100
            answers.append(take(queue, worker))
        return answers[-1]

    plan_of([[], [0]], times=[10**9, 1]).run(work, 1)
    assert answers == [NONE_READY, 0, NONE_READY, OUT_OF_TIME, 1, ALL_TAKEN]


def test_ctrl_c_takes_the_remaining_tasks_from_the_helpers():
    plan = plan_of([[]] * 50)
    meeting = threading.Barrier(2, timeout=30)
    pause = threading.Event()
    begun = []

    def action(task, queue, worker):
        begun.append(task)
        meeting.wait()
        if threading.get_ident() == threading.main_thread().ident:
            signal.raise_signal(signal.SIGINT)
        for _ in range(10_000):
            if not queue.control[ENDING]:
                pause.wait(0.001)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with sg.threads(2), pytest.raises(KeyboardInterrupt):
            plan.run(doing(action), 2)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(begun) == 2
    plan.run(doing(lambda task, queue, worker: begun.append(task)), 2)
    assert len(begun) == 52


def test_a_plan_runs_after_it_was_unpickled_from_read_only_buffers():
    plan = plan_of([[], [0]])
    done = []
    work = doing(lambda task, queue, worker: done.append(task))
    plan.run(work, 1)
    buffers = []
    data = pickle.dumps(plan, protocol=5, buffer_callback=buffers.append)
    pickle.loads(data, buffers=[bytes(buffer) for buffer in buffers]).run(work, 1)
    assert done == [0, 1, 0, 1]
