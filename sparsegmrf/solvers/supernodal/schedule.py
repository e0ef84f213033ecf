"""Cut the tree of fronts into tasks for the threads, and plan where each front's workspace lies.

Nothing here depends on the number of threads, and every sum has a fixed order, so neither do the results.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._base.arrays import Floats, Integers, offsets
from ..._native.block import Block, block
from ..._native.jit import kernel, routine
from ..._native.task_plan import Buffer, TaskList, TaskPlan
from .fronts import ALL, Fronts

# Predicted nanoseconds. A thread must get two of the shortest tasks to be worth starting, and the longest must end
# soon after Ctrl-C.
SHORTEST_TASK = 4e5
_LONGEST_TASK = 5e7
# Sixteen for each of 32 cores.
_TASKS = 512
# A front that takes this long, and half as long as a task, is cut into tasks of its own.
SHARED_FRONT = 6e5


class Slots(NamedTuple):
    """Where each front keeps what passes between it and its parent.

    That is on one of its thread's two stacks, which alternate with depth so that nothing is ever moved, or in an
    output buffer, if the parent belongs to another run or threads share the front. Read backwards, the plan serves a
    pass down the tree as well.
    """

    offset: Integers
    output: Integers  # the output that holds it, or −1
    stack_size: Integers  # by run
    output_size: Integers


class Memory(NamedTuple):
    """A plan's addresses for one thread."""

    offset: Integers
    output: Integers
    output_address: Integers
    stack_address: int
    scale: int


@routine
def slot(memory: Memory, front: int, stride: int) -> Block:
    output = memory.output[front]
    address = memory.stack_address if output < 0 else memory.output_address[output]
    return block(address, memory.offset[front] * memory.scale, stride)


class Run(NamedTuple):
    """The fronts from `low` up to `high`: one task, or a single front whose tasks the threads share."""

    low: int
    high: int
    shared: bool


class Step(NamedTuple):
    """A task's work on the fronts from `low` up to `high`: these rows and columns, and this stretch of their sums."""

    kind: int
    low: int
    high: int
    top: int = 0
    bottom: int = ALL
    left: int = 0
    right: int = ALL
    start: int = 0
    stop: int = ALL


NOTHING = Step(0, 0, 0)
# The kind of a step that does all there is to do for its fronts. It has the bits of every other kind.
WHOLE = -1


@routine
def step_of(steps: Integers, task: int) -> Step:
    row = steps[task]
    return Step(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8])


class Span(NamedTuple):
    """Among the tasks of a run: the first, the one before anything is handed to children, and the last."""

    first: int
    handing: int
    last: int


# Adds the tasks of a shared front, given its number, width and size, the side of a square, and what it waits for.
Tiling: TypeAlias = Callable[[TaskList, int, int, int, int, list[int]], Span]


class Pass(NamedTuple):
    """All that a pass up or down the tree needs."""

    tasks: TaskPlan
    slots: Slots
    piece: int
    most_threads: int


class Schedule:
    """Runs of fronts in postorder, and the runs to which each hands its results."""

    def __init__(self, parent: Integers, times: Floats, share: float, tasks: int = _TASKS) -> None:
        """`times` are the fronts' predicted nanoseconds. A front that takes less than `share` is never shared."""
        total = float(times.sum())
        self.most_threads = int(total / (2 * SHORTEST_TASK))
        self._parent = parent
        self._starts = np.zeros(1, np.int64)
        self._output = np.full(len(parent), -1, np.int32)
        # For each output, the run of its fronts and the run of their parents. A shared root has its own for both.
        self._links: list[tuple[int, int]] = []
        self.runs = [Run(0, len(parent), False)]
        self.times = [total]
        self.above: list[list[int]] = [[]]
        self.below: list[list[int]] = [[]]
        if self.most_threads > 1:
            limit = min(max(total / tasks, SHORTEST_TASK), _LONGEST_TASK)
            self._cut(times, limit, max(share, limit / 2))

    def _cut(self, times: Floats, limit: float, share: float) -> None:
        parent = self._parent
        run_of = np.empty(len(parent), np.int64)
        _assign_runs(parent, times, np.zeros(len(parent)), limit, share, run_of)
        starts = self._starts = np.flatnonzero(np.diff(run_of, prepend=-1))
        bounds = [*starts.tolist(), len(parent)]
        count = len(starts)
        self.runs = [Run(*run) for run in zip(bounds, bounds[1:], (times[starts] >= share).tolist(), strict=False)]
        self.times = np.add.reduceat(times, starts).tolist()
        receiver = np.where(parent >= 0, run_of[parent], run_of)
        outside = np.flatnonzero((receiver != run_of) | (times >= share))
        links, self._output[outside] = np.unique(run_of[outside] * count + receiver[outside], return_inverse=True)
        self._links = [divmod(link, count) for link in links.tolist()]
        self.above = [[] for _ in range(count)]
        self.below = [[] for _ in range(count)]
        for child, above in self._links:
            if child != above:
                self.above[child].append(above)
                self.below[above].append(child)

    def place(self, lengths: Integers) -> Slots:
        """Slots of these lengths, one for each front."""
        count = len(lengths)
        sizes = np.zeros(len(self.runs), np.int64), np.zeros(len(self._links), np.int64)
        slots = Slots(np.empty(count, np.int64), self._output, *sizes)
        _place(self._parent, self._starts, lengths, slots, np.zeros((count, 2), np.int64))
        return slots

    def side_by_side(self, slots: Slots) -> tuple[Integers, int]:
        """Where each front's slot starts if all stacks and outputs lie in one array, and that array's length."""
        if self.most_threads < 2:
            return slots.offset, int(slots.stack_size[0])
        starts = offsets(np.concatenate([slots.stack_size, slots.output_size]))
        stack = np.repeat(np.arange(len(self.runs)), np.diff(self._starts, append=len(self._parent)))
        return slots.offset + starts[np.where(slots.output < 0, stack, len(self.runs) + slots.output)], int(starts[-1])

    def plan(self, fronts: Fronts, lengths: Integers, tiling: Tiling, piece: int, *, upward: bool) -> Pass:
        """A pass with children first or parents first, whose fronts have slots of these lengths."""
        tasks = TaskList()
        spans: dict[int, Span] = {}
        numbers = range(len(self.runs))
        for k in numbers if upward else reversed(numbers):
            low, high, shared = self.runs[k]
            after = [spans[other].last for other in (self.below if upward else self.above)[k]]
            if shared:
                spans[k] = tiling(tasks, low, int(fronts.width[low]), int(fronts.size[low]), piece, after)
            else:
                task = tasks.add(Step(WHOLE, low, high), self.times[k], after)
                spans[k] = Span(task, task, task)
        slots = self.place(lengths)
        buffers = []
        for length, (child, above) in zip(slots.output_size.tolist(), self._links, strict=True):
            if upward or child == above:
                buffers.append(Buffer(length, spans[child].first, spans[above].last))
            else:
                buffers.append(Buffer(length, spans[above].handing, spans[child].last))
        return Pass(TaskPlan(tasks, buffers), slots, piece, self.most_threads)


@kernel
def _assign_runs(
    parent: Integers, times: Floats, subtree: Floats, limit: float, share: float, run_of: Integers
) -> None:
    """A run is either of whole subtrees, which can start at once, or a stretch of the tree's top."""
    for f in range(len(parent)):
        subtree[f] += times[f] if times[f] < share else np.inf
        if parent[f] >= 0:
            subtree[parent[f]] += subtree[f]
    run = start = 0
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
            run = run + 1
            filled = 0.0
            on_top = False
        filled += time if times[f] < share else np.inf
        on_top |= is_top
        for member in range(start, f + 1):
            run_of[member] = run
        start = f + 1


@kernel
def _place(parent: Integers, starts: Integers, lengths: Integers, slots: Slots, state: Integers) -> None:
    """`state` holds each front's stack, 0 or 1, and the total length of its children on the other one."""
    for f in range(len(parent) - 1, -1, -1):
        if parent[f] >= 0:
            state[f, 0] = 1 - state[parent[f], 0]
    own_top = other_top = own_peak = other_peak = side = run = 0
    for f in range(len(parent)):
        length = (lengths[f] + 7) // 8 * 8
        if state[f, 0] != side:
            side, own_top, other_top, own_peak, other_peak = (1 - side, other_top, own_top, other_peak, own_peak)
        if slots.output[f] >= 0:
            slots.offset[f] = slots.output_size[slots.output[f]]
            slots.output_size[slots.output[f]] += length
        else:
            slots.offset[f] = own_top
            own_peak = max(own_peak, own_top + length)
            if parent[f] >= 0:
                own_top += length
                state[parent[f], 1] += length
        other_top -= state[f, 1]
        if f + 1 == (starts[run + 1] if run + 1 < len(starts) else len(parent)):
            for member in range(starts[run], f + 1):
                if slots.output[member] < 0 and state[member, 0] != side:
                    slots.offset[member] += own_peak
            slots.stack_size[run] = own_peak + other_peak
            own_peak = other_peak = 0
            run += 1
