"""A graph of jobs that threads work through inside one kernel, for jobs too short to start from Python.

No thread waits while it holds a job, so any one of them can finish the graph alone.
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

ALL_TAKEN, NONE_READY = -1, -2
_LONGEST_NAP = 2e-3  # seconds


class Board(NamedTuple):
    """One run uses up `waits`, so each needs a copy."""

    waits: Integers  # for how many others each job still waits; negative once it is taken
    start: Integers  # into `followers`
    followers: Integers


def board_of(followers: Sequence[Sequence[int]]) -> Board:
    flat = np.fromiter(chain.from_iterable(followers), np.int64)
    start = offsets(np.fromiter(map(len, followers), np.int64))
    return Board(np.bincount(flat, minlength=len(followers)).astype(np.int64), start, flat)


def attend(board: Board, shift: Callable[[], int]) -> None:
    """Call a kernel until it answers ALL_TAKEN, with ever longer naps while it answers NONE_READY.

    If this thread is interrupted, the others get no further job.
    """
    try:
        idle_since = time.perf_counter()
        while (answer := shift()) != ALL_TAKEN:
            if answer == NONE_READY:
                time.sleep(min((time.perf_counter() - idle_since) / 4, _LONGEST_NAP))
            else:
                idle_since = time.perf_counter()
    finally:
        board.waits.fill(-1)


@routine
def take(board: Board, patience: int) -> int:
    """The first job that is ready, which no other thread will get. All that its forerunners wrote can be read.

    If none is, it goes on for `patience` looks at a job, of about a nanosecond each.
    """
    count, first, looks = len(board.waits), 0, 0
    while looks <= patience:
        while first < count and _peek(board.waits, first) < 0:
            first += 1
        if first == count:
            return ALL_TAKEN
        for job in range(first, count):
            if _peek(board.waits, job) == 0 and _count_down(board.waits, job) == 0:
                return job
        looks += count - first + 1
    return NONE_READY


@routine
def finish(board: Board, job: int) -> None:
    for k in range(board.start[job], board.start[job + 1]):
        _count_down(board.waits, board.followers[k])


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
