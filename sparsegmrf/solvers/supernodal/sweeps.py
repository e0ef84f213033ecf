"""The way of a solve through the tree: permute, go up, come down and permute back, on one team of threads."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from ..._arrays import Floats, Integers, offsets
from ..._native.blas import single_threaded_blas
from ..._team import Team
from .fronts import Fronts
from .schedule import Memory, Schedule, aligned
from .triangular import sweep, sweep_time

# A solve is short, and each job costs Python's time, so it has fewer of them than a factorisation.
_JOBS = 16
_ROWS_TO_MOVE = 2**16  # in one piece


class Move(NamedTuple):
    """target[i] = source[rows[i]]."""

    target: Floats
    source: Floats
    rows: Integers

    def run(self, team: Team) -> None:
        def piece(k: int) -> None:
            span = slice(k * _ROWS_TO_MOVE, (k + 1) * _ROWS_TO_MOVE)
            # With any other mode, NumPy would copy the result.
            self.source.take(self.rows[span], axis=0, out=self.target[span], mode="clip")

        team.share(piece, -(-len(self.rows) // _ROWS_TO_MOVE))


class Sweeps:
    """What passes between fronts here is small. So all of it may wait at once, and the longest path goes first."""

    def __init__(self, fronts: Fronts, parent: Integers) -> None:
        self._fronts = fronts
        self._schedule = schedule = Schedule(parent, sweep_time(fronts.width, fronts.size), np.inf, _JOBS)
        self._slots = schedule.plan(fronts.size)
        self._outbox_start = offsets(self._slots.outbox_size)
        count = len(schedule.jobs)
        to_root, to_leaf = list(schedule.times), list(schedule.times)
        for job in range(count):
            to_leaf[job] += max((to_leaf[other] for other in schedule.below[job]), default=0.0)
        for job in reversed(range(count)):
            to_root[job] += max((to_root[other] for other in schedule.above[job]), default=0.0)
        up, down = (sorted(range(count), key=lambda job: -path[job]) for path in (to_root, to_leaf))
        # Turn 0 is the first move, and the last turn is the other.
        self._turns = [(0, False), *((job, False) for job in up), *((job, True) for job in down), (0, True)]
        turn_of = {step: turn for turn, step in enumerate(self._turns[1:-1], 1)}
        self._followers = [list(range(1, count + 1))]
        for job, transposed in self._turns[1:-1]:
            later = [turn_of[other, transposed] for other in (schedule.below if transposed else schedule.above)[job]]
            self._followers.append([*later, 2 * count + 1 if transposed else turn_of[job, True]])
        self._followers.append([])

    def run(self, factor: Floats, x: Floats, lower: bool, upper: bool, moves: tuple[Move, Move] | None = None) -> None:
        """x ← L⁻¹x if `lower`, and then x ← L⁻ᵀx if `upper`, between the two moves."""
        schedule, slots, count = self._schedule, self._slots, x.shape[1]
        outboxes = np.empty(self._outbox_start[-1] * count + 7)
        addresses = aligned(outboxes) + 8 * count * self._outbox_start
        team = Team(self._followers, int(schedule.most_threads * max(1.0, count / 4)))

        def work(turn: int) -> None:
            job, transposed = self._turns[turn]
            if not 0 < turn < len(self._turns) - 1:
                if moves:
                    moves[transposed].run(team)
            elif upper if transposed else lower:
                stack = np.empty(slots.stack_size[job] * count + 7)
                memory = Memory(slots.offset, slots.outbox, addresses, aligned(stack), count)
                sweep(self._fronts, memory, *schedule.jobs[job][:2], factor, x, transposed)

        with single_threaded_blas() if count > 1 else nullcontext():
            team.run(work)
