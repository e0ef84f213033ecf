"""Python's side of the scheduler in `atomic_tasks`: it lists a graph's tasks, starts the threads and sees Ctrl-C."""

import ctypes
import time
from bisect import bisect
from collections.abc import Callable, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._base.arrays import Floats, Integers
from .._runtime.memory import require_memory
from .._runtime.task_graph import parallel_map, usable_threads
from .atomic_tasks import (
    ABANDONED,
    BUDGET,
    BYTES,
    ENDING,
    NEIGHBOUR,
    NO_KEY,
    NO_ROOM,
    NONE_READY,
    OUT_OF_TIME,
    RANK,
    Queue,
)

# Predicted nanoseconds after which a thread comes back to Python, which then sees a Ctrl-C.
TIME_SLICE = 50_000_000
_LONGEST_SLEEP = 2e-3  # seconds
# The arena starts at this many times what one thread would hold at once, for its gaps and for a second thread.
# Two threads use 1.2 to 1.6 times as much on grid1000, cube50 and spacetime_mesh.
SLACK = 1.5
# A task leaves its place in the list once its path to the end takes 1 / this of the time that the threads have left.
_HEAD_START = 4
# A task that opens a buffer may overtake this many critical paths' work for each thread. Without a limit, two threads
# held 118 MB in cube50's inverse, and with this they hold 79 MB. In a replay that costs 1% of their speed.
_LEAD = 0.5

# A call of a kernel that does `next_task` with this queue and this worker.
Work: TypeAlias = Callable[[Queue, Integers], int]


class Buffer(NamedTuple):
    """Workspace that lives from the start of one task to the end of another."""

    length: int  # a multiple of 8 numbers
    opener: int
    closer: int


class TaskList:
    """A graph that is being listed, in the order in which one thread should work. A task's *step* says what to do."""

    def __init__(self) -> None:
        self.steps: list[tuple[int, ...]] = []
        self.times: list[int] = []
        self.followers: list[list[int]] = []

    def add(self, step: tuple[int, ...], time: float, after: Sequence[int]) -> int:
        """Add a task of these predicted nanoseconds that waits for the tasks `after`, and return its number."""
        task = len(self.steps)
        self.steps.append(step)
        self.times.append(int(time) + 1)
        self.followers.append([])
        for earlier in after:
            self.followers[earlier].append(task)
        return task


class TaskPlan:
    """A graph of tasks, ready to run any number of times, also at once.

    Attributes
    ----------
    steps
        A row for each task.
    followers
        For each task, those that wait for it.
    useful_threads
        Twice the gain that the critical path allows, less one. So many threads come close to that gain.
    room
        The numbers that the arena starts with.
    """

    def __init__(self, tasks: TaskList, buffers: Sequence[Buffer] = ()) -> None:
        self.steps = np.fromiter(chain.from_iterable(tasks.steps), np.int64).reshape(len(tasks.steps), -1)
        self.followers = tasks.followers
        self._times = tasks.times
        self._buffers = buffers
        self._paths = longest_paths(tasks.followers, tasks.times)
        self.useful_threads = round(2 * sum(tasks.times) / max(self._paths) - 1)
        self.room = min(int(SLACK * self._held_at_once()) & -8, sum(buffer.length for buffer in buffers))
        self._queues: dict[int, Queue] = {}

    def __getstate__(self) -> dict[str, Any]:
        # A queue could come back as read-only arrays.
        return vars(self) | {"_queues": {}}

    def ranks(self, threads: int) -> list[int]:
        """The listed order keeps few buffers alive, but would leave its last branch to one thread. So near the end,
        tasks with a long path go first. Without buffers they always do.
        """
        urgency = self._paths
        if self._buffers:
            remaining = list(accumulate(reversed(self._times)))[::-1]
            head_start = _HEAD_START * threads if threads > 1 else 0
            urgency = [max(left, head_start * path) for left, path in zip(remaining, self._paths, strict=True)]
        ranks = [0] * len(urgency)
        for rank, task in enumerate(sorted(range(len(urgency)), key=urgency.__getitem__, reverse=True)):
            ranks[task] = rank
        return ranks

    def followers_on(self, threads: int) -> list[list[int]]:
        """`followers`, and more that keep a thread which is idle for a moment from opening buffers long before time.

        A task that opens one also waits for the task that ranks a certain amount of work ahead of it.
        """
        followers = [list(later) for later in self.followers]
        order = np.argsort(self.ranks(threads)).tolist()
        ends = list(accumulate(self._times[task] for task in order))
        lead = _LEAD * threads * max(self._paths)
        openers = {buffer.opener for buffer in self._buffers}
        for task, end in zip(order, ends, strict=True):
            place = bisect(ends, end - self._times[task] - lead) - 1
            # Waiting only for tasks that were listed earlier leaves no way to a cycle.
            if task in openers and place >= 0 and order[place] < task:
                followers[order[place]].append(task)
        return followers

    def run(self, work: Work, most_threads: int, stack_length: int = 0, slowness: int = 1) -> None:
        """Do every task. Each thread gets a stack of this many numbers. Tasks take `slowness` times their time."""
        threads = usable_threads(min(most_threads, self.useful_threads))
        control, tasks, followers, ready, buffers, address = self._queues.get(threads) or self._first_queue(threads)
        queue = Queue(control.copy(), tasks.copy(), followers, ready.copy(), buffers, address)
        budget = TIME_SLICE // slowness
        if not self._buffers:
            _run_threads(work, queue, threads, stack_length, budget)
            return
        arena = [np.empty(self.room + 7)]
        while _run_threads(work, queue := _extended(queue, arena[-1]), threads, stack_length, budget) == NO_ROOM:
            # More threads hold more at once. The next run starts with all that this one needed.
            more = max(self.room // 2 & -8, *(buffer.length for buffer in self._buffers))
            require_memory(8 * more, "The threads' workspace", "Fewer threads, set by sg.threads, need less.")
            arena.append(np.empty(more + 7))
            self.room = sum(len(part) - 7 for part in arena)

    def _held_at_once(self) -> int:
        change = [0] * (len(self._times) + 1)
        for length, opener, closer in self._buffers:
            change[opener] += length
            change[closer + 1] -= length
        return max(accumulate(change))

    def _first_queue(self, threads: int) -> Queue:
        """The state in which every run on this many threads starts."""
        count = len(self._times)
        keys = [rank * RANK + task for task, rank in enumerate(self.ranks(threads))]
        followers = self.followers_on(threads) if self._buffers and threads > 1 else self.followers
        listed = np.fromiter(chain.from_iterable(followers), np.int64)
        waits = np.bincount(listed, minlength=count).tolist()
        ready = [NO_KEY] * count + [NO_KEY if wait else key for wait, key in zip(waits, keys, strict=True)]
        for node in range(count - 1, 0, -1):
            ready[node] = min(ready[2 * node], ready[2 * node + 1])
        opens = [-1] * (count + 1)
        buffers = []
        for number, (length, opener, closer) in enumerate(self._buffers):
            buffers.append((8 * length, closer, opens[opener], -1))
            opens[opener] = number
        starts = [0, *accumulate(map(len, followers))]
        queue = self._queues[threads] = Queue(
            np.array([0, 0, count, len(buffers)], np.int64),
            np.array([[*waits, 1], [*keys, NO_KEY], [*self._times, 0], starts, opens], np.int64).T.copy(),
            listed,
            np.array(ready, np.int64),
            np.array(buffers, np.int64).reshape(-1, 4),
            np.zeros(len(buffers), np.int64),
        )
        return queue


def longest_paths(followers: Sequence[Sequence[int]], times: Sequence[float]) -> list[float]:
    """The time from each task's start to the end of the graph, with any number of threads."""
    paths = list(times)
    for task in reversed(range(len(paths))):
        if followers[task]:
            paths[task] += max(map(paths.__getitem__, followers[task]))
    return paths


def aligned(array: Floats) -> int:
    """The address of the first cache line that starts in the array. `__array_interface__` takes six times as long."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array.data)) + 63 & -64


def _extended(queue: Queue, part: Floats) -> Queue:
    """The queue with one more part in its arena, between two buffers that never close. No gap follows the second."""
    count = len(queue.buffers)
    never = len(queue.tasks) - 1
    start = aligned(part)
    buffers = np.concatenate([queue.buffers, [(0, never, -1, count + 1), (NO_KEY, never, -1, -1)]])
    if buffers[count - 1, BYTES] == NO_KEY:
        buffers[count - 1, NEIGHBOUR] = count
    queue.control[ENDING] = 0
    return queue._replace(buffers=buffers, address=np.append(queue.address, [start, start + 8 * (len(part) - 7)]))


def _run_threads(work: Work, queue: Queue, threads: int, stack_length: int, budget: int) -> int:
    """Returns why the run ended. If one thread raises, the others get no further task."""
    if threads == 1:
        _keep_working(work, queue, stack_length, budget)
    else:
        parallel_map(
            lambda _: _keep_working(work, queue, stack_length, budget),
            range(threads),
            abandon=lambda: queue.control.put(ENDING, ABANDONED),
        )
    return queue.control[ENDING]


def _keep_working(work: Work, queue: Queue, stack_length: int, budget: int) -> None:
    """Call the kernel until the run ends, with ever longer sleeps while no task is ready."""
    stack = np.empty(stack_length + 7)
    worker = np.array([-1, budget, aligned(stack) if stack_length else 0], np.int64)
    idle_since = time.perf_counter()
    while (answer := work(queue, worker)) in (NONE_READY, OUT_OF_TIME):
        if worker[BUDGET] < budget:
            worker[BUDGET] = budget
            idle_since = time.perf_counter()
        if answer == NONE_READY:
            time.sleep(min((time.perf_counter() - idle_since) / 4, _LONGEST_SLEEP))
