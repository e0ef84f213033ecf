"""Threads and memory."""

import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import sparsegmrf as sg
from sparsegmrf._runtime import memory, task_graph, threads
from sparsegmrf._runtime.task_graph import TaskGraph, parallel_map
from sparsegmrf.solvers.supernodal.schedule import Schedule


def running_threads():
    """`threading` doesn't know of a task graph's helper threads. Those that have said goodbye get a moment to leave."""
    time.sleep(0.1)
    return len(sys._current_frames())


def test_the_thread_count_follows_the_block_and_then_the_environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5,2")
    with sg.threads(3):
        with sg.threads(1):
            assert threads.thread_count() == 1
        assert threads.thread_count() == 3
    assert threads.thread_count() == 5


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", True])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises(sg.InvalidInputError, match="number of threads"), sg.threads(count):
        pass


def test_idle_threads_help_with_a_tasks_pieces():
    together, met = threading.Barrier(3, timeout=30), []
    with sg.threads(3):
        task_graph = TaskGraph([[]], most_threads=3)
    task_graph.run(lambda task: task_graph.share(lambda piece: met.append(together.wait()), 3))
    assert sorted(met) == [0, 1, 2]


def test_an_error_in_any_thread_reaches_the_caller_and_stops_the_followers():
    started = []

    def work(task):
        started.append(task)
        task_graph.share(lambda piece: 1 / (piece - 5), 9)

    with sg.threads(4):
        task_graph = TaskGraph([[2], [2], []], most_threads=4)
    with pytest.raises(ZeroDivisionError):
        task_graph.run(work)
    assert 2 not in started


def test_the_caller_works_alone_where_no_thread_can_start(monkeypatch):
    def refuse(function, arguments):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(task_graph, "start_new_thread", refuse)
    with sg.threads(3):
        assert parallel_map(abs, [-1, -2, -3]) == [1, 2, 3]


def test_helpers_work_beside_the_caller_and_leave_with_the_call():
    before, meeting = running_threads(), threading.Barrier(3, timeout=30)

    def count(_):
        meeting.wait()
        seen = running_threads()
        meeting.wait()
        return seen

    with sg.threads(3):
        assert parallel_map(count, range(3)) == [before + 2] * 3
    assert running_threads() == before


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="this system can't signal a thread")
@pytest.mark.parametrize("again", [False, True])
def test_ctrl_c_waits_for_the_task_that_a_helper_is_at(again):
    caller, meeting, finished = threading.get_ident(), threading.Barrier(2, timeout=30), []

    def work(_):
        meeting.wait()
        if threading.get_ident() == caller:
            raise KeyboardInterrupt
        time.sleep(0.2)
        if again:
            signal.pthread_kill(caller, signal.SIGINT)
            time.sleep(0.2)
        finished.append(True)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with sg.threads(2), pytest.raises(KeyboardInterrupt):
            parallel_map(work, range(2))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert finished


def test_large_fronts_of_two_branches_wait_for_neither():
    # Front 1 tops one branch. The slight leaf after it hangs under front 4, which tops the other.
    parent, times = np.array([1, 5, 4, 4, 5, -1]), np.array([9e6, 8e6, 1e3, 9e6, 8e6, 8e6])
    schedule = Schedule(parent, times, share=np.inf, tasks=4)
    task = next(k for k, (low, high, _) in enumerate(schedule.tasks) if low <= 1 < high)
    assert schedule.above[task] == [len(schedule.tasks) - 1]


def order_of_fronts(schedule, count, upward):
    fronts = []

    def note(task, memory, task_graph):
        fronts.extend(range(task.low, task.high)[:: 1 if upward else -1])

    with sg.threads(1):
        schedule.run(schedule.plan(np.full(count, 8)), note, upward=upward)
    return fronts


def test_a_long_last_branch_starts_before_the_leaves_beside_it():
    # Fronts 0 to 3 hang from the root, and so does the chain from 4 to 7.
    schedule = Schedule(np.array([8, 8, 8, 8, 5, 6, 7, 8, -1]), np.full(9, 1e7), share=np.inf)
    fronts = order_of_fronts(schedule, 9, upward=True)
    assert fronts.index(4) < fronts.index(0)


@pytest.mark.parametrize("upward", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_every_front_has_one_turn_on_the_right_side_of_its_parents(seed, upward):
    rng, count = np.random.default_rng(seed), 300
    parent, orphans = np.full(count, -1), []
    for front in range(count):  # adopting the latest orphans gives a postorder
        for _ in range(min(rng.integers(3), len(orphans))):
            parent[orphans.pop()] = front
        orphans.append(front)
    schedule = Schedule(parent, 10 ** rng.uniform(3, 7, count), share=2e6)
    fronts = order_of_fronts(schedule, count, upward)
    assert sorted(fronts) == list(range(count))
    position, children = np.argsort(fronts), np.flatnonzero(parent >= 0)
    assert ((position[children] < position[parent[children]]) == upward).all()


def test_a_thread_whose_start_was_interrupted_takes_no_task(monkeypatch):
    late, done = [], []

    def interrupt(function, arguments):
        late.append(lambda: function(*arguments))
        raise KeyboardInterrupt

    monkeypatch.setattr(task_graph, "start_new_thread", interrupt)
    with sg.threads(2), pytest.raises(KeyboardInterrupt):
        parallel_map(done.append, [1, 2])
    late[0]()
    assert not done


def test_a_failed_tasks_stack_outlives_the_threads_that_help_with_it(monkeypatch):
    schedule = Schedule(np.array([-1, -1]), np.array([1e9, 1e9]), share=1.0)
    both, arrays, alive, empty = threading.Barrier(2, timeout=30), [], [], np.empty
    slots, take_tasks = schedule.plan(np.array([8, 8])), TaskGraph._take_tasks

    def allocate(size):
        array = empty(size)
        if size > 7:  # more than the slack for alignment
            arrays.append(weakref.ref(array))
        return array

    def work(task, memory, task_graph):
        both.wait()
        raise ZeroDivisionError

    def take_tasks_and_look(task_graph, run_task):
        take_tasks(task_graph, run_task)
        both.wait()
        alive.extend(array() is not None for array in arrays)

    monkeypatch.setattr(np, "empty", allocate)
    monkeypatch.setattr(TaskGraph, "_take_tasks", take_tasks_and_look)
    with sg.threads(2), pytest.raises(ZeroDivisionError):
        schedule.run(slots, work, upward=True)
    assert alive == [True] * 4


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/jobs/ours",
            "sys/fs/cgroup/jobs/ours/memory.max": "max",
            "sys/fs/cgroup/jobs/memory.max": "5000",
            "sys/fs/cgroup/jobs/memory.stat": "anon 300\nfile 3000\nshmem 600\nslab_unreclaimable 100",
            "sys/fs/cgroup/jobs/cpu.max": "150000 100000",
        },
        {
            "proc/self/cgroup": "4:memory:/ours\n2:cpu,cpuacct:/",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "5000",
            "sys/fs/cgroup/memory/memory.stat": "total_cache 3000\ntotal_rss 400\ntotal_shmem 600",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "150000",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
        },
    ],
)
def test_a_containers_limits_count(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    assert memory.available_memory() == 4000
    assert threads._quotas.__wrapped__() == (2,)


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_a_system_without_proc_has_what_is_available_and_not_all_its_memory(platform, tmp_path, monkeypatch):
    if sys.platform == "win32":
        platform = "win32"  # macOS's limits can't be asked for there
    with monkeypatch.context() as patch:
        patch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16 * 10**9, available=10**8))
        patch.setattr(memory, "_ROOT", tmp_path)
        patch.setattr(sys, "platform", platform)
        with pytest.raises(sg.TooLargeError, match="only 100 MB more"):
            memory.require_memory(10**9, "The factor")


def test_free_swap_counts_on_linux(tmp_path, monkeypatch):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/meminfo").write_text("SwapTotal: 9 kB\nSwapFree: 2 kB\n")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1000))
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    assert memory.available_memory() == 3048


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_a_resource_limit_counts():
    code = (
        "import resource; from sparsegmrf._runtime.memory import available_memory as left; "
        "resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9)); print(left())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 2 * 10**9


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_a_factor_that_barely_fits_the_address_space_is_made_or_refused():
    code = """
import resource, sparsegmrf as sg
from tests.matrices import grid
J = grid(30, 30, 30)
analysis = sg.solvers.analyze(J)
sg.solvers.cholesky(grid(10, 10))
for room in 1.05, 4:
    held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (held + int(room * analysis.memory), hard))
    try:
        with sg.threads(16):
            print(analysis.factor(J).solve([0.1] * 30**3).mean().round(9))
    except sg.TooLargeError:
        print("refused")
"""
    output = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2], timeout=200)
    assert output.split() == [b"refused", b"1.0"]
