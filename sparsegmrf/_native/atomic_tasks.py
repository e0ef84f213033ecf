"""A graph of tasks that threads work through inside one kernel, for tasks too short to start from Python.

No thread waits while it holds a task, so any one of them can finish the graph alone.
"""

import time
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from .._base.arrays import Integers, offsets
from .jit import routine

ALL_TAKEN = -1
NONE_READY = -2
_LONGEST_SLEEP = 2e-3  # seconds


class TaskCounters(NamedTuple):
    """The atomic counters of a graph of tasks. One run uses up `waits`, so each needs a copy."""

    waits: Integers  # for how many others each task still waits; negative once it is taken
    start: Integers  # into `followers`
    followers: Integers


def counters_of(followers: Sequence[Sequence[int]]) -> TaskCounters:
    flat = np.fromiter(chain.from_iterable(followers), np.int64)
    start = offsets(np.fromiter(map(len, followers), np.int64))
    return TaskCounters(np.bincount(flat, minlength=len(followers)).astype(np.int64), start, flat)


def run_until_done(counters: TaskCounters, run_tasks: Callable[[], int]) -> None:
    """Call a kernel until it answers ALL_TAKEN, with ever longer sleeps while it answers NONE_READY.

    If this thread is interrupted, the others get no further task.
    """
    try:
        idle_since = time.perf_counter()
        while (answer := run_tasks()) != ALL_TAKEN:
            if answer == NONE_READY:
                time.sleep(min((time.perf_counter() - idle_since) / 4, _LONGEST_SLEEP))
            else:
                idle_since = time.perf_counter()
    finally:
        counters.waits.fill(-1)


@routine
def take(counters: TaskCounters, spins: int) -> int:
    """The first task that is ready, which no other thread will get. All that its predecessors wrote can be read.

    If none is, it goes on for `spins` looks at a task, of about a nanosecond each.
    """
    count = len(counters.waits)
    first = 0
    looks = 0
    while looks <= spins:
        while first < count and _peek(counters.waits, first) < 0:
            first += 1
        if first == count:
            return ALL_TAKEN
        for task in range(first, count):
            if _peek(counters.waits, task) == 0 and _count_down(counters.waits, task) == 0:
                return task
        looks += count - first + 1
    return NONE_READY


@routine
def finish(counters: TaskCounters, task: int) -> None:
    for k in range(counters.start[task], counters.start[task + 1]):
        _count_down(counters.waits, counters.followers[k])


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


@intrinsic
def _peek(_: Any, counts: Any, index: Any) -> Any:
    """counts[index], read afresh each time."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, args), "monotonic", align=8)

    return types.int64(types.int64[::1], types.int64), generate


@intrinsic
def _count_down(_: Any, counts: Any, index: Any) -> Any:
    """Subtract 1 from counts[index] atomically, and return what was there."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("sub", _address(context, builder, signature, args), args[1].type(1), "acq_rel")

    return types.int64(types.int64[::1], types.int64), generate
