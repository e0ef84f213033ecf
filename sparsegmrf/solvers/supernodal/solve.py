"""A solve on a team of threads: the workspace, and who hands out the turns."""

from functools import cached_property

import numpy as np

from ..._base.arrays import Floats, Integers, offsets
from ..._native.atomic_tasks import Board, attend, board_of
from ..._native.blas import single_threaded_blas
from ..._runtime.task_graph import Team, parallel_map, team_size
from .fronts import ALL, Fronts
from .schedule import Memory, Schedule, aligned
from .solve_block import Sides, gather, sweep
from .solve_tasks import Turn, round_trip, sweep_time, table_of, tiled_steps, whole_steps
from .solve_vector import BACKWARD, FORWARD, GATHER, Solve, Step, take_turns

# A solve is short, so it has fewer jobs than a factorisation.
_JOBS = 16
# A front is cut into tiles if it takes this many predicted nanoseconds, and this share of a sweep.
TILED_FRONT, _TILED_SHARE = 4e5, 1 / 32

_ONE_JOB = table_of([Turn(kind, 0, Step(0, ALL)) for kind in (FORWARD, BACKWARD, GATHER)]), board_of([[1], [2], []]), 1


class Sweeps:
    """What passes between fronts here is small, so all of it may wait at once."""

    def __init__(self, fronts: Fronts, parent: Integers, nodes: Integers, column_of: Integers) -> None:
        self._fronts, self._nodes, self._column_of = fronts, nodes, column_of
        times = sweep_time(fronts.width, fronts.size)
        self._schedule = Schedule(parent, times, max(TILED_FRONT, _TILED_SHARE * times.sum()), _JOBS)
        self._slots = self._schedule.plan(fronts.size)
        self._homes, self._space = self._schedule.side_by_side(self._slots)

    def run(self, factor: Floats, b: Floats, lower: bool, upper: bool) -> Floats:
        """Solve with L if `lower`, and then with Lᵀ if `upper`. b and the result are (n, k), in the caller's order."""
        sides = Sides(b, self._nodes, np.empty(b.shape) if lower else b.take(self._nodes, axis=0))
        result = np.empty(b.shape)
        (self._run_one if b.shape[1] == 1 else self._run_many)(factor, sides, result, lower, upper)
        return result

    @cached_property
    def _tiled_turns(self) -> tuple[Integers, Board, int]:
        steps = tiled_steps(self._schedule, self._fronts)
        turns, followers = round_trip(steps, len(self._nodes))
        return table_of(turns), board_of(followers), min(self._schedule.most_threads, steps.useful_threads())

    @cached_property
    def _whole_turns(self) -> tuple[list[Turn], list[list[int]]]:
        return round_trip(whole_steps(self._schedule), len(self._nodes))

    def _run_one(self, factor: Floats, sides: Sides, result: Floats, lower: bool, upper: bool) -> None:
        """Python would take up to a tenth of the time to start the turns, so the threads take them inside a kernel."""
        turns, board, threads = self._tiled_turns if self._schedule.most_threads > 1 else _ONE_JOB
        board, space = Board(board.waits.copy(), *board[1:]), np.empty(self._space + 7)
        arrays = self._nodes, self._column_of, sides.given.ravel(), sides.x.ravel(), result.ravel()

        def work(_: int) -> None:
            solve = Solve(factor, self._homes, aligned(space), *arrays)
            attend(board, lambda: take_turns(self._fronts, solve, turns, board, lower, upper))

        parallel_map(work, range(team_size(threads)))

    def _run_many(self, factor: Floats, sides: Sides, result: Floats, lower: bool, upper: bool) -> None:
        schedule, slots, count = self._schedule, self._slots, result.shape[1]
        turns, followers = self._whole_turns
        starts = offsets(slots.outbox_size)
        outboxes = np.empty(starts[-1] * count + 7)
        addresses = aligned(outboxes) + 8 * count * starts

        def work(turn: int) -> None:
            kind, job, step = turns[turn]
            if kind == GATHER:
                gather(result, sides.x, self._column_of, step.low, step.high)
            elif lower if kind == FORWARD else upper:
                stack = np.empty(slots.stack_size[job] * count + 7)
                memory = Memory(slots.offset, slots.outbox, addresses, aligned(stack), count)
                sweep(self._fronts, memory, step.low, step.high, factor, sides, kind == BACKWARD)

        with single_threaded_blas():
            Team(followers, min(int(schedule.most_threads * max(1.0, count / 4)), len(schedule.jobs))).run(work)
