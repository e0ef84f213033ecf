"""The way of a solve up the tree and down again, on one team of threads."""

import numpy as np

from ..._arrays import Floats, Integers, offsets
from ..._native.blas import single_threaded_blas
from ..._team import Team
from .fronts import Fronts
from .schedule import Memory, Schedule, aligned
from .triangular import Sides, gather, sweep, sweep_time

# A solve is short, and each job costs Python's time, so it has fewer of them than a factorisation.
_JOBS = 16
_ROWS_TO_GATHER = 50_000  # in one job, at least


class Sweeps:
    """What passes between fronts here is small. So all of it may wait at once, and the longest path goes first."""

    def __init__(self, fronts: Fronts, parent: Integers, nodes: Integers, column_of: Integers) -> None:
        self._fronts, self._nodes, self._column_of = fronts, nodes, column_of
        self._schedule = schedule = Schedule(parent, sweep_time(fronts.width, fronts.size), np.inf, _JOBS)
        self._slots = schedule.plan(fronts.size)
        self._outbox_start = offsets(self._slots.outbox_size)
        jobs = range(len(schedule.jobs))
        to_root, to_leaf = list(schedule.times), list(schedule.times)
        for job in jobs:
            to_leaf[job] += max((to_leaf[other] for other in schedule.below[job]), default=0.0)
        for job in reversed(jobs):
            to_root[job] += max((to_root[other] for other in schedule.above[job]), default=0.0)
        self._turns = [
            (job, transposed)
            for transposed, path in ((False, to_root), (True, to_leaf))
            for job in sorted(jobs, key=path.__getitem__, reverse=True)
        ]
        turn_of = {step: turn for turn, step in enumerate(self._turns)}
        # The last turns put the result into the caller's order.
        pieces = min(len(nodes) // _ROWS_TO_GATHER + 1, _JOBS)
        self._cuts = [len(nodes) * k // pieces for k in range(pieces + 1)]
        last = [len(self._turns) + k for k in range(pieces)]
        self._followers = [
            [turn_of[other, True] for other in schedule.below[job]] or last
            if transposed
            else [turn_of[job, True], *(turn_of[other, False] for other in schedule.above[job])]
            for job, transposed in self._turns
        ] + [[]] * pieces

    def run(self, factor: Floats, b: Floats, lower: bool, upper: bool) -> Floats:
        """Solve with L if `lower`, and then with Lᵀ if `upper`. b and the result are (n, k), in the caller's order."""
        schedule, slots, count, result = self._schedule, self._slots, b.shape[1], np.empty(b.shape)
        sides = Sides(b, self._nodes, np.empty(b.shape) if lower else b.take(self._nodes, axis=0))
        outboxes = np.empty(self._outbox_start[-1] * count + 7)
        addresses = aligned(outboxes) + 8 * count * self._outbox_start
        team = Team(self._followers, min(int(schedule.most_threads * max(1.0, count / 4)), len(schedule.jobs)))

        def work(turn: int) -> None:
            if (piece := turn - len(self._turns)) >= 0:
                gather(result, sides.x, self._column_of, *self._cuts[piece : piece + 2])
                return
            job, transposed = self._turns[turn]
            if upper if transposed else lower:
                stack = np.empty(slots.stack_size[job] * count + 7)
                memory = Memory(slots.offset, slots.outbox, addresses, aligned(stack), count)
                sweep(self._fronts, memory, *schedule.jobs[job][:2], factor, sides, transposed)

        with single_threaded_blas(count > 1):
            team.run(work)
        return result
