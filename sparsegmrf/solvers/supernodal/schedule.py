"""Cut the tree of fronts into tasks for the threads, and plan where each front's workspace lies.

Nothing here depends on the number of threads, and every sum has a fixed order, so neither do the results.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers, offsets
from ..._native.block import Block, block
from ..._native.jit import kernel, routine
from ..._runtime.task_graph import TaskGraph

# Predicted nanoseconds. A task must outlast the 20 µs that Python takes to start it, yet end soon after Ctrl-C.
SHORTEST_TASK = 4e5
_LONGEST_TASK = 5e7
_TASKS = 48
# A front that takes this long is a task of its own, which idle threads help with.
SHARED_FRONT = 2e6
# On the benchmark workloads, 12 gains as much as putting the longest way first throughout.
_HEAD_START = 12
# Without helper threads a `TaskGraph` has no state, so one serves every caller.
_SERIAL = TaskGraph([], 1)


class Slots(NamedTuple):
    """Where each front keeps what passes between it and its parent.

    That is on one of its task's two stacks, which alternate with depth so that nothing is ever moved, or,
    if the parent belongs to another task, in its task's output buffer. Read backwards, the plan serves a pass down
    the tree as well.
    """

    offset: Integers
    output: Integers  # the task whose output holds it, or −1
    stack_size: Integers  # by task
    output_size: Integers


class Memory(NamedTuple):
    """A plan's addresses during one task."""

    offset: Integers
    output: Integers
    output_address: Integers
    stack_address: int
    scale: int


@routine
def slot(memory: Memory, front: int, stride: int) -> Block:
    task = memory.output[front]
    address = memory.stack_address if task < 0 else memory.output_address[task]
    return block(address, memory.offset[front] * memory.scale, stride)


class Task(NamedTuple):
    """The fronts from `low` up to `high`."""

    low: int
    high: int
    shared: bool


class Schedule:
    """Tasks, each a run of fronts in postorder, and the tasks to which each hands its results."""

    def __init__(self, parent: Integers, times: Floats, share: float, tasks: int = _TASKS) -> None:
        """`times` are the fronts' predicted nanoseconds. A front that takes `share` or more stands alone."""
        total = float(times.sum())
        self.most_threads = int(total / (2 * SHORTEST_TASK))
        self._parent = parent
        self._task_of = np.zeros(len(parent), np.int64)
        self.tasks = [Task(0, len(parent), False)]
        self.times = [total]
        self.above: list[list[int]] = [[]]
        self.below: list[list[int]] = [[]]
        if self.most_threads > 1:
            self._cut(times, min(max(total / tasks, SHORTEST_TASK), _LONGEST_TASK), share)

    def _cut(self, times: Floats, limit: float, share: float) -> None:
        parent = self._parent
        _assign_tasks(parent, times, np.zeros(len(parent)), limit, share, self._task_of)
        starts = np.flatnonzero(np.diff(self._task_of, prepend=-1))
        bounds = [*starts.tolist(), len(parent)]
        count = len(starts)
        self.tasks = [Task(*task) for task in zip(bounds, bounds[1:], (times[starts] >= share).tolist(), strict=False)]
        self.times = np.add.reduceat(times, starts).tolist()
        receiver = np.where(parent >= 0, self._task_of[parent], self._task_of)
        crossing = receiver != self._task_of
        self.above = [[] for _ in range(count)]
        self.below = [[] for _ in range(count)]
        for link in np.unique(self._task_of[crossing] * count + receiver[crossing]).tolist():
            self.above[link // count].append(link % count)
            self.below[link % count].append(link // count)

    def plan(self, lengths: Integers) -> Slots:
        """Slots of these lengths, one for each front."""
        count = len(lengths)
        tasks = len(self.tasks)
        slots = Slots(*(np.zeros(size, np.int64) for size in (count, count, tasks, tasks)))
        _place(self._parent, self._task_of, lengths, slots, np.zeros((count, 2), np.int64))
        return slots

    def side_by_side(self, slots: Slots) -> tuple[Integers, int]:
        """Where each front's slot starts if all stacks and outputs lie in one array, and that array's length."""
        if self.most_threads < 2:
            return slots.offset, int(slots.stack_size[0])
        starts = offsets(np.concatenate([slots.stack_size, slots.output_size]))
        return slots.offset + starts[self._task_of + len(self.tasks) * (slots.output >= 0)], int(starts[-1])

    @cached_property
    def _upward(self) -> tuple[list[int], list[list[int]]]:
        """Postorder keeps few outputs alive, but would leave its last branch to one thread. So near the end, tasks
        with a long way to the root go first.
        """
        way = [0.0] * len(self.tasks)
        for k in reversed(range(len(way))):
            way[k] = self.times[k] * (not self.tasks[k].shared) + max(
                (way[task] for task in self.above[k]), default=0.0
            )
        urgency = np.maximum(np.cumsum(self.times[::-1])[::-1], _HEAD_START * np.array(way))
        return _renumbered(np.argsort(-urgency, kind="stable").tolist(), self.above)

    @cached_property
    def _downward(self) -> tuple[list[int], list[list[int]]]:
        return _renumbered(list(range(len(self.tasks)))[::-1], self.below)

    def run(self, slots: Slots, work: Callable[[Task, Memory, TaskGraph], object], *, upward: bool) -> None:
        """Call `work` on every task, children first or parents first."""
        if self.most_threads < 2:  # one task, so no output has an address
            stack = np.empty(slots.stack_size[0] + 7)
            work(self.tasks[0], Memory(slots.offset, slots.output, slots.output_size, aligned(stack), 1), _SERIAL)
            return
        outputs: dict[int, Floats] = {}
        # Kept here, because threads that help with a task go on writing to its stack after it has raised.
        stacks: dict[int, Floats] = {}
        addresses = np.zeros(len(self.tasks), np.int64)
        # An output buffer lives while some task that reads it has yet to finish.
        claims: list[list[Floats]] = [[] for _ in self.tasks]
        order, followers = self._upward if upward else self._downward
        task_graph = TaskGraph(followers, self.most_threads)

        def run_task(position: int) -> None:
            task = order[position]
            for owner in [task] if upward else self.below[task]:
                # On the way down several tasks may fill one output. `setdefault` lets just one make it.
                output = outputs.setdefault(owner, np.empty(slots.output_size[owner] + 7))
                addresses[owner] = aligned(output)
            stack = stacks[task] = np.empty(slots.stack_size[task] + 7)
            work(self.tasks[task], Memory(slots.offset, slots.output, addresses, aligned(stack), 1), task_graph)
            if upward:
                for reader in self.above[task]:
                    claims[reader].append(outputs[task])
                claims[task].clear()
            outputs.pop(task, None)
            del stacks[task]

        task_graph.run(run_task)


def _renumbered(order: list[int], followers: list[list[int]]) -> tuple[list[int], list[list[int]]]:
    """The task at each position of this order, and the positions that wait for it."""
    position_of = {task: position for position, task in enumerate(order)}
    return order, [[position_of[other] for other in followers[task]] for task in order]


def aligned(array: Floats) -> int:
    """The address of the first cache line that starts in the array."""
    return array.__array_interface__["data"][0] + 63 & -64


@kernel
def _assign_tasks(
    parent: Integers, times: Floats, subtree: Floats, limit: float, share: float, task_of: Integers
) -> None:
    """A task is either a run of whole subtrees, which can start at once, or a stretch of the tree's top."""
    for f in range(len(parent)):
        subtree[f] += times[f] if times[f] < share else np.inf
        if parent[f] >= 0:
            subtree[parent[f]] += subtree[f]
    task = start = 0
    filled = 0.0
    on_top = False
    for f in range(len(parent)):
        is_top = subtree[f] > limit
        if not is_top and parent[f] >= 0 and subtree[parent[f]] <= limit:
            continue
        time = times[f] if is_top else subtree[f]
        # Mixing the two kinds would make a subtree wait, which only a slight one may.
        mixed = is_top != on_top and (filled if is_top else time) > limit / 8
        # So would going on from a stretch of the top into another branch, and there only a slight stretch may.
        changes_branch = on_top and filled > limit / 8 and parent[start - 1] != f and parent[start - 1] != parent[f]
        if start and (mixed or changes_branch or filled + time > limit or times[f] >= share):
            task = task + 1
            filled = 0.0
            on_top = False
        filled += time if times[f] < share else np.inf
        on_top |= is_top
        for member in range(start, f + 1):
            task_of[member] = task
        start = f + 1


@kernel
def _place(parent: Integers, task_of: Integers, lengths: Integers, slots: Slots, state: Integers) -> None:
    """`state` holds each front's stack, 0 or 1, and the total length of its children on the other one."""
    for f in range(len(parent) - 1, -1, -1):
        if parent[f] >= 0:
            state[f, 0] = 1 - state[parent[f], 0]
    own_top = other_top = own_peak = other_peak = side = start = 0
    for f in range(len(parent)):
        task = task_of[f]
        length = (lengths[f] + 7) // 8 * 8
        if state[f, 0] != side:
            side, own_top, other_top, own_peak, other_peak = (1 - side, other_top, own_top, other_peak, own_peak)
        if parent[f] >= 0 and task_of[parent[f]] != task:
            slots.output[f], slots.offset[f] = task, slots.output_size[task]
            slots.output_size[task] += length
        else:
            slots.output[f], slots.offset[f] = -1, own_top
            own_peak = max(own_peak, own_top + length)
            if parent[f] >= 0:
                own_top += length
                state[parent[f], 1] += length
        other_top -= state[f, 1]
        if f + 1 == len(parent) or task_of[f + 1] != task:
            for member in range(start, f + 1):
                if slots.output[member] < 0 and state[member, 0] != side:
                    slots.offset[member] += own_peak
            slots.stack_size[task] = own_peak + other_peak
            own_peak = other_peak = 0
            start = f + 1
