"""Cut the tree of fronts into jobs for the threads, and plan where each front's workspace lies.

Nothing here depends on the number of threads, and every sum has a fixed order, so neither do the results.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers, offsets
from ..._native.block import Block, block
from ..._native.jit import kernel, routine
from ..._runtime.task_graph import Team

# Predicted nanoseconds. A job must outlast the 20 µs that Python takes to start it, yet end soon after Ctrl-C.
SHORTEST_JOB, _LONGEST_JOB = 4e5, 5e7
_JOBS = 48
# A front that takes this long is a job of its own, which idle threads help with.
SHARED_FRONT = 2e6
# On the benchmark workloads, 12 gains as much as putting the longest way first throughout.
_HEAD_START = 12
# Without helpers a team has no state, so one serves every caller.
_ALONE = Team([], 1)


class Slots(NamedTuple):
    """Where each front keeps what passes between it and its parent.

    That is on one of its job's two stacks, which alternate with depth so that nothing is ever moved, or,
    if the parent belongs to another job, in its job's outbox. Read backwards, the plan serves a pass down
    the tree as well.
    """

    offset: Integers
    outbox: Integers  # the job whose outbox holds it, or −1
    stack_size: Integers  # by job
    outbox_size: Integers


class Memory(NamedTuple):
    """A plan's addresses during one job."""

    offset: Integers
    outbox: Integers
    outbox_address: Integers
    stack_address: int
    scale: int


@routine
def slot(memory: Memory, front: int, stride: int) -> Block:
    job = memory.outbox[front]
    address = memory.stack_address if job < 0 else memory.outbox_address[job]
    return block(address, memory.offset[front] * memory.scale, stride)


class Job(NamedTuple):
    """The fronts from `low` up to `high`."""

    low: int
    high: int
    shared: bool


class Schedule:
    """Jobs, each a run of fronts in postorder, and the jobs to which each hands its results."""

    def __init__(self, parent: Integers, times: Floats, share: float, jobs: int = _JOBS) -> None:
        """`times` are the fronts' predicted nanoseconds. A front that takes `share` or more stands alone."""
        total = float(times.sum())
        self.most_threads = int(total / (2 * SHORTEST_JOB))
        self._parent, self._job_of = parent, np.zeros(len(parent), np.int64)
        self.jobs, self.times = [Job(0, len(parent), False)], [total]
        self.above: list[list[int]] = [[]]
        self.below: list[list[int]] = [[]]
        if self.most_threads > 1:
            self._cut(times, min(max(total / jobs, SHORTEST_JOB), _LONGEST_JOB), share)

    def _cut(self, times: Floats, limit: float, share: float) -> None:
        parent = self._parent
        _assign_jobs(parent, times, np.zeros(len(parent)), limit, share, self._job_of)
        starts = np.flatnonzero(np.diff(self._job_of, prepend=-1))
        bounds, count = [*starts.tolist(), len(parent)], len(starts)
        self.jobs = [Job(*job) for job in zip(bounds, bounds[1:], (times[starts] >= share).tolist(), strict=False)]
        self.times = np.add.reduceat(times, starts).tolist()
        receiver = np.where(parent >= 0, self._job_of[parent], self._job_of)
        crossing = receiver != self._job_of
        self.above, self.below = [[] for _ in range(count)], [[] for _ in range(count)]
        for link in np.unique(self._job_of[crossing] * count + receiver[crossing]).tolist():
            self.above[link // count].append(link % count)
            self.below[link % count].append(link // count)

    def plan(self, lengths: Integers) -> Slots:
        """Slots of these lengths, one for each front."""
        count, jobs = len(lengths), len(self.jobs)
        slots = Slots(*(np.zeros(size, np.int64) for size in (count, count, jobs, jobs)))
        _place(self._parent, self._job_of, lengths, slots, np.zeros((count, 2), np.int64))
        return slots

    def side_by_side(self, slots: Slots) -> tuple[Integers, int]:
        """Where each front's slot starts if all stacks and outboxes lie in one array, and that array's length."""
        if self.most_threads < 2:
            return slots.offset, int(slots.stack_size[0])
        starts = offsets(np.concatenate([slots.stack_size, slots.outbox_size]))
        return slots.offset + starts[self._job_of + len(self.jobs) * (slots.outbox >= 0)], int(starts[-1])

    @cached_property
    def _upward(self) -> tuple[list[int], list[list[int]]]:
        """Postorder keeps few outboxes alive, but would leave its last branch to one thread. So near the end, jobs
        with a long way to the root go first.
        """
        way = [0.0] * len(self.jobs)
        for k in reversed(range(len(way))):
            way[k] = self.times[k] * (not self.jobs[k].shared) + max((way[job] for job in self.above[k]), default=0.0)
        urgency = np.maximum(np.cumsum(self.times[::-1])[::-1], _HEAD_START * np.array(way))
        return _in_turns(np.argsort(-urgency, kind="stable").tolist(), self.above)

    @cached_property
    def _downward(self) -> tuple[list[int], list[list[int]]]:
        return _in_turns(list(range(len(self.jobs)))[::-1], self.below)

    def run(self, slots: Slots, work: Callable[[Job, Memory, Team], object], *, upward: bool) -> None:
        """Call `work` on every job, children first or parents first."""
        if self.most_threads < 2:  # one job, so no outbox has an address
            stack = np.empty(slots.stack_size[0] + 7)
            work(self.jobs[0], Memory(slots.offset, slots.outbox, slots.outbox_size, aligned(stack), 1), _ALONE)
            return
        outboxes: dict[int, Floats] = {}
        # Kept here, because threads that help with a job go on writing to its stack after it has raised.
        stacks: dict[int, Floats] = {}
        addresses = np.zeros(len(self.jobs), np.int64)
        # An outbox lives while some job that reads it has yet to finish.
        claims: list[list[Floats]] = [[] for _ in self.jobs]
        order, followers = self._upward if upward else self._downward
        team = Team(followers, self.most_threads)

        def run_job(turn: int) -> None:
            job = order[turn]
            for owner in [job] if upward else self.below[job]:
                # On the way down several jobs may fill one outbox. `setdefault` lets just one make it.
                outbox = outboxes.setdefault(owner, np.empty(slots.outbox_size[owner] + 7))
                addresses[owner] = aligned(outbox)
            stack = stacks[job] = np.empty(slots.stack_size[job] + 7)
            work(self.jobs[job], Memory(slots.offset, slots.outbox, addresses, aligned(stack), 1), team)
            if upward:
                for reader in self.above[job]:
                    claims[reader].append(outboxes[job])
                claims[job].clear()
            outboxes.pop(job, None)
            del stacks[job]

        team.run(run_job)


def _in_turns(order: list[int], followers: list[list[int]]) -> tuple[list[int], list[list[int]]]:
    """Each turn's job, and the turns that wait for it."""
    turn_of = {job: turn for turn, job in enumerate(order)}
    return order, [[turn_of[other] for other in followers[job]] for job in order]


def aligned(array: Floats) -> int:
    """The address of the first cache line that starts in the array."""
    return array.__array_interface__["data"][0] + 63 & -64


@kernel
def _assign_jobs(
    parent: Integers, times: Floats, subtree: Floats, limit: float, share: float, job_of: Integers
) -> None:
    """A job is either a run of whole subtrees, which can start at once, or a stretch of the tree's top."""
    for f in range(len(parent)):
        subtree[f] += times[f] if times[f] < share else np.inf
        if parent[f] >= 0:
            subtree[parent[f]] += subtree[f]
    job = start = 0
    filled, on_top = 0.0, False
    for f in range(len(parent)):
        is_top = subtree[f] > limit
        if not is_top and parent[f] >= 0 and subtree[parent[f]] <= limit:
            continue
        time = times[f] if is_top else subtree[f]
        # Mixing the two kinds would make a subtree wait, which only a slight one may.
        mixed = is_top != on_top and (filled if is_top else time) > limit / 8
        # So would going on from a stretch of the top into another branch, and there only a slight stretch may.
        astray = on_top and filled > limit / 8 and parent[start - 1] != f and parent[start - 1] != parent[f]
        if start and (mixed or astray or filled + time > limit or times[f] >= share):
            job, filled, on_top = job + 1, 0.0, False
        filled += time if times[f] < share else np.inf
        on_top |= is_top
        for member in range(start, f + 1):
            job_of[member] = job
        start = f + 1


@kernel
def _place(parent: Integers, job_of: Integers, lengths: Integers, slots: Slots, state: Integers) -> None:
    """`state` holds each front's stack, 0 or 1, and the total length of its children on the other one."""
    for f in range(len(parent) - 1, -1, -1):
        if parent[f] >= 0:
            state[f, 0] = 1 - state[parent[f], 0]
    own_top = other_top = own_peak = other_peak = side = start = 0
    for f in range(len(parent)):
        job, length = job_of[f], (lengths[f] + 7) // 8 * 8
        if state[f, 0] != side:
            side, own_top, other_top, own_peak, other_peak = (1 - side, other_top, own_top, other_peak, own_peak)
        if parent[f] >= 0 and job_of[parent[f]] != job:
            slots.outbox[f], slots.offset[f] = job, slots.outbox_size[job]
            slots.outbox_size[job] += length
        else:
            slots.outbox[f], slots.offset[f] = -1, own_top
            own_peak = max(own_peak, own_top + length)
            if parent[f] >= 0:
                own_top += length
                state[parent[f], 1] += length
        other_top -= state[f, 1]
        if f + 1 == len(parent) or job_of[f + 1] != job:
            for member in range(start, f + 1):
                if slots.outbox[member] < 0 and state[member, 0] != side:
                    slots.offset[member] += own_peak
            slots.stack_size[job] = own_peak + other_peak
            own_peak = other_peak = 0
            start = f + 1
