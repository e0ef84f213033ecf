"""How a public `refactor` call would scale, projected from a trace of its tasks on one thread.

The trace cuts the call into the tasks that threads would share, and the rest, which is serial. A projection replays
the tasks on more cores, in the scheduler's own order. It knows nothing of the memory that cores would fight over.

The serial share is the sum of three shares of the whole call: the time outside the tasks, that of starting 32 threads,
and that in which a single task is ready.
"""

import heapq
import math
import sys
import timeit
from time import perf_counter
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import sparsegmrf as sg
from sparsegmrf._native import task_plan
from sparsegmrf._native.atomic_tasks import BUDGET, ENDING, OUT_OF_TIME, RANK
from sparsegmrf._native.task_plan import TaskList, TaskPlan
from sparsegmrf._runtime.task_graph import Team, parallel_map
from sparsegmrf._runtime.threads import thread_count

from .report import markdown
from .workloads import build

WORKLOADS = "grid1000", "cube50", "spacetime_mesh"
CORES = 8, 32
ROUNDS = 3


class Phase(NamedTuple):
    """Tasks for which threads are started, with the seconds that each took."""

    plan: TaskPlan
    seconds: np.ndarray
    most_threads: int


class Trace(NamedTuple):
    outside: float  # the seconds outside any phase
    phases: list[Phase]


class Recorder:
    """Stands in for the two ways to run threads. It does their tasks one by one, and times each."""

    def __init__(self):
        self.phases = []
        self.inside = 0.0
        self._plan = None
        self._run_plan = TaskPlan.run

    def trace(self, call):
        with (
            sg.threads(max(CORES)),
            patch.object(Team, "run", lambda team, work: self._run_team(team.count, work)),
            patch.object(TaskPlan, "run", lambda plan, *arguments: self._note_plan(plan, *arguments)),
            patch.object(task_plan, "_run_threads", self._run_queue),
        ):
            start = perf_counter()
            call()
            return Trace(perf_counter() - start - self.inside, self.phases)

    def _run_team(self, count, work):
        start = perf_counter()
        before = len(self.phases), self.inside
        seconds = np.array([timeit.timeit(lambda task=task: work(task), number=1) for task in range(count)])
        # Tasks within a task count as part of it.
        self.phases[before[0] :] = [Phase(independent(count), seconds, count)]
        self.inside = before[1] + perf_counter() - start

    def _note_plan(self, plan, *arguments):
        self._plan = plan
        self._run_plan(plan, *arguments)

    def _run_queue(self, work, queue, threads, stack_length, budget):
        start = perf_counter()
        if not self.phases or self.phases[-1].plan is not self._plan or self.phases[-1].seconds.all():
            self.phases.append(Phase(self._plan, np.zeros(len(self._plan.steps)), threads))

        def one_task(queue, worker):
            task = queue.ready[1] % RANK
            worker[BUDGET] = 0
            begun = perf_counter()
            answer = work(queue, worker)
            if answer == OUT_OF_TIME:
                self.phases[-1].seconds[task] = perf_counter() - begun
            return answer

        task_plan._keep_working(one_task, queue, stack_length, budget)
        self.inside += perf_counter() - start
        return queue.control[ENDING]


def independent(count):
    tasks = TaskList()
    for task in range(count):
        tasks.add((task,), 0, [])
    return TaskPlan(tasks)


def least_trace(call):
    """The least time of each task, and of the rest, in a few traces."""
    traces = [Recorder().trace(call) for _ in range(ROUNDS)]
    phases = [
        same[0]._replace(seconds=np.min([phase.seconds for phase in same], axis=0))
        for same in zip(*(trace.phases for trace in traces), strict=True)
    ]
    return Trace(min(trace.outside for trace in traces), phases)


def replay(phase, cores):
    """The seconds that a phase takes on this many cores, and those in which only one of them works."""
    threads = min(cores, phase.most_threads)
    followers = phase.plan.followers_on(threads)
    ranks = phase.plan.ranks(threads)
    waits = np.bincount([task for later in followers for task in later], minlength=len(followers))
    ready = sorted((ranks[task], task) for task in np.flatnonzero(waits == 0))
    running = []
    now = alone = 0.0
    while ready or running:
        while ready and len(running) < cores:
            _, task = heapq.heappop(ready)
            heapq.heappush(running, (now + phase.seconds[task], task))
        end, task = heapq.heappop(running)
        if not running:
            alone += end - now
        now = end
        for follower in followers[task]:
            waits[follower] -= 1
            if not waits[follower]:
                heapq.heappush(ready, (ranks[follower], follower))
    return now, alone


def least_seconds(call, threads, rounds=ROUNDS):
    with sg.threads(threads):
        return min(timeit.repeat(call, number=1, repeat=rounds))


def starting(threads):
    """The seconds to start and end this many threads, nearly all of which hold the GIL."""
    return least_seconds(lambda: parallel_map(abs, range(threads)), threads, rounds=20)


class Summary(NamedTuple):
    """Seconds."""

    work: float
    outside: float
    starts: float  # of as many threads as the largest projection uses
    alone: float  # in phases, where one task is all that any number of threads could work on
    critical_path: float

    @property
    def serial_share(self):
        return (self.outside + self.starts + self.alone) / self.work


def summarise(trace):
    unlimited = [replay(phase, math.inf if phase.most_threads > 1 else 1) for phase in trace.phases]
    return Summary(
        work=trace.outside + sum(phase.seconds.sum() for phase in trace.phases),
        outside=trace.outside,
        starts=sum(starting(min(phase.most_threads, max(CORES))) for phase in trace.phases),
        alone=sum(alone for _, alone in unlimited),
        critical_path=trace.outside + sum(seconds for seconds, _ in unlimited),
    )


def projected_seconds(trace, cores):
    total = trace.outside
    for phase in trace.phases:
        threads = min(cores, phase.most_threads)
        total += starting(threads) + replay(phase, threads)[0]
    return total


def row(J, ordering="auto"):
    factor = sg.solvers.cholesky(J, ordering)
    other = 2.0 * J

    def refactor():
        factor.refactor(other)

    refactor()
    cores = thread_count()
    one = least_seconds(refactor, 1)
    measured = least_seconds(refactor, cores)
    trace = least_trace(refactor)
    summary = summarise(trace)
    shares = summary.outside, summary.starts, summary.alone
    return [
        f"{1e3 * one:.3g} ms",
        f"{sum(len(phase.seconds) for phase in trace.phases):,}",
        *(f"{seconds / summary.work:.1%}" for seconds in shares),
        f"**{summary.serial_share:.1%}**",
        f"{summary.critical_path / summary.work:.1%}",
        f"{one / measured:.2f}",
        *(f"{summary.work / projected_seconds(trace, count):.3g}" for count in (cores, *CORES)),
    ]


def table(workloads=WORKLOADS):
    columns = ["one thread", "tasks", "outside the tasks", f"starting {max(CORES)} threads", "a single task ready"]
    columns += ["serial share", "critical path", f"measured on {thread_count()} cores"]
    columns += [f"projected on {cores}" for cores in (thread_count(), *CORES)]
    rows = [["workload", *columns], ["---", *["---:"] * len(columns)]]
    rows += [[name, *row(build(name))] for name in workloads]
    note = (
        "The serial share is the sum of the three columns before it. Shares are of the time of the whole public call. "
        "A projection replays each task's time on one thread, and ignores the limits of memory bandwidth."
    )
    title = "Refactoring on more cores: the serial share, and a projection of the speed-up"
    return f"{markdown(title, rows)}\n\n{note}"


if __name__ == "__main__":
    print(table(sys.argv[1:] or WORKLOADS))
