"""Threads and memory."""

import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import sparsegmrf as sg
from sparsegmrf._runtime import memory, task_graph, threads
from sparsegmrf._runtime.task_graph import parallel_map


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


def test_an_error_in_a_helper_reaches_the_caller_and_no_further_task_begins():
    caller = threading.get_ident()
    meeting = threading.Barrier(2, timeout=30)
    abandoned = threading.Event()
    started = []

    def work(task):
        started.append(task)
        meeting.wait()
        if threading.get_ident() != caller:
            raise ZeroDivisionError
        assert abandoned.wait(30)

    with sg.threads(2), pytest.raises(ZeroDivisionError):
        parallel_map(work, range(9), abandoned.set)
    assert sorted(started) == [0, 1]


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
