"""The scheduler: threads take the tasks of a graph inside one kernel, without the GIL.

Such a kernel does `next_task` until the answer is negative, and returns that answer. `task_plan` makes the queue and
runs the threads. No thread waits while it holds a task, so any one of them can finish the graph alone.

A task may open *buffers*, which live until another task is done. They go into the first gap of an arena that is wide
enough, so that pages which have been used are used again.

One lock guards the queue, and both taking and freeing it acquire and release. A task is finished under that lock and
its followers are taken under it, so they see all that it wrote, also where the processor reorders memory, as on ARM.
What is read without the lock serves only as a hint.
"""

from typing import Any, NamedTuple

from numba import types
from numba.extending import intrinsic

from .._base.arrays import Integers
from .jit import routine, signed

# What `next_task` answers in place of a task. The last three end the run for every thread.
NONE_READY, OUT_OF_TIME, ALL_TAKEN, NO_ROOM, ABANDONED = range(-1, -6, -1)

# The columns of `Queue.tasks`.
WAITS = 0  # for how many others the task still waits, or DONE
KEY = 1  # its rank times RANK, plus its number
TIME = 2  # predicted nanoseconds
FOLLOWERS = 3  # where its followers start
OPENS = 4  # the first buffer that it opens, or −1
DONE = -1
RANK = 2**32
NO_KEY = 2**62

# The columns of `Queue.buffers`.
BYTES = 0
CLOSER = 1  # the task that is the last to use the buffer
SIBLING = 2  # the next buffer that the same task opens, or −1
NEIGHBOUR = 3  # the next buffer in the arena, or −1

# The cells of `Queue.control`.
LOCK = 0
ENDING = 1  # 0 while the run goes on
UNTAKEN = 2
ARENA = 3  # the empty buffer that marks the arena's start

# The cells of a worker, which is one thread's own array.
HELD = 0  # the task that it is at, or −1
BUDGET = 1  # the predicted nanoseconds until it returns to Python
STACK = 2  # the address of its own workspace

# A thread looks this often for its next task, in about 0.15 ms. A sleep and the way back would take about as long.
_LOOKS = 200_000


class Queue(NamedTuple):
    """The state of one run, which the lock in `control` guards."""

    control: Integers
    tasks: Integers  # a row for each, and one more that is never done
    followers: Integers
    ready: Integers  # a binary tree with a leaf for each task, whose nodes hold the least key that is ready below
    buffers: Integers
    address: Integers  # of each buffer, or 0 before it is opened


@routine
def next_task(queue: Queue, worker: Integers) -> int:
    """Finish the worker's task, and give it the ready task of least rank. All that this waited for can be read."""
    control = queue.control
    tasks = queue.tasks
    done = worker[HELD]
    if done >= 0:
        if not _lock(control):
            return NONE_READY
        tasks[done, WAITS] = DONE
        for k in range(tasks[done, FOLLOWERS], tasks[done + 1, FOLLOWERS]):
            follower = queue.followers[k]
            tasks[follower, WAITS] -= 1
            if tasks[follower, WAITS] == 0:
                _set_key(queue.ready, follower, tasks[follower, KEY])
        _exchange(control, LOCK, 0)
        worker[HELD] = -1
        worker[BUDGET] -= tasks[done, TIME]
        if worker[BUDGET] < 0:
            return OUT_OF_TIME
    looks = _LOOKS if done >= 0 else 1
    while looks > 0 and peek(control, ENDING) == 0:
        looks -= 1
        if peek(queue.ready, 1) == NO_KEY:
            continue
        if not _lock(control):
            break
        if queue.ready[1] != NO_KEY:
            task = queue.ready[1] & RANK - 1
            if _open_buffers(tasks, queue.buffers, queue.address, control[ARENA], task):
                _set_key(queue.ready, task, signed(NO_KEY))
                worker[HELD] = task
                control[UNTAKEN] -= 1
                if control[UNTAKEN] == 0:
                    _exchange(control, ENDING, ALL_TAKEN)
            else:
                _exchange(control, ENDING, NO_ROOM)
        _exchange(control, LOCK, 0)
        if worker[HELD] >= 0:
            return worker[HELD]
    return peek(control, ENDING) or NONE_READY


@routine
def _lock(control: Integers) -> bool:
    """Whether the lock was got. If not, its holder has lost its core, and this thread should sleep to free one."""
    looks = _LOOKS
    while looks > 0 and (peek(control, LOCK) or _exchange(control, LOCK, 1)):
        looks -= 1
    return looks > 0


@routine
def _set_key(ready: Integers, task: int, key: int) -> None:
    node = (len(ready) >> 1) + task
    while node > 0 and ready[node] != key:
        ready[node] = key
        if ready[node ^ 1] < key:
            key = ready[node ^ 1]
        node >>= 1


@routine
def _open_buffers(tasks: Integers, buffers: Integers, address: Integers, arena: int, task: int) -> bool:
    """Whether there was room. A buffer whose closer is done leaves the arena when a search comes by."""
    buffer = tasks[task, OPENS]
    while buffer >= 0:
        before = arena
        while address[buffer] == 0:
            after = buffers[before, NEIGHBOUR]
            start = address[before] + buffers[before, BYTES]
            if after < 0:
                return False
            if tasks[buffers[after, CLOSER], WAITS] == DONE:
                buffers[before, NEIGHBOUR] = buffers[after, NEIGHBOUR]
            elif start + buffers[buffer, BYTES] <= address[after]:
                address[buffer] = start
                buffers[buffer, NEIGHBOUR] = after
                buffers[before, NEIGHBOUR] = buffer
            else:
                before = after
        buffer = buffers[buffer, SIBLING]
    return True


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


@intrinsic
def peek(_: Any, cells: Any, index: Any) -> Any:
    """cells[index], read afresh each time."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, args), "monotonic", align=8)

    return types.int64(types.int64[::1], types.int64), generate


def _atomic(operation: str) -> Any:
    """Combine cells[index] with a value atomically, and return what was there."""

    @intrinsic
    def combine(_: Any, cells: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.atomic_rmw(operation, _address(context, builder, signature, args), args[2], "acq_rel")

        return types.int64(types.int64[::1], types.int64, types.int64), generate

    return combine


_exchange = _atomic("xchg")
lower_to = _atomic("min")
