"""Run a solve's tasks on threads, with the workspace that they need."""

from functools import cached_property

import numpy as np

from ..._base.arrays import Floats, Integers, offsets
from ..._native.atomic_tasks import TaskCounters, counters_of, run_until_done
from ..._native.blas import single_threaded_blas
from ..._runtime.task_graph import TaskGraph, parallel_map, usable_threads
from .fronts import ALL, Fronts
from .schedule import Memory, Schedule, aligned
from .solve_block import RightHandSides, gather, sweep
from .solve_tasks import SolveTask, round_trip, sweep_time, table_of, tiled_steps, whole_steps
from .solve_vector import BACKWARD, FORWARD, GATHER, Solve, Step, run_solve_tasks

# A solve is short, so it has fewer tasks than a factorisation.
_TASKS = 16
# A front is cut into tiles if it takes this many predicted nanoseconds, and this share of a sweep.
TILED_FRONT = 4e5
_TILED_SHARE = 1 / 32

# On one thread: the whole tree forwards, then backwards, then the gather.
_SERIAL_TASKS = table_of([SolveTask(kind, 0, Step(0, ALL)) for kind in (FORWARD, BACKWARD, GATHER)])
_SERIAL = _SERIAL_TASKS, counters_of([[1], [2], []]), 1


class SolvePlan:
    """The tasks of a solve, for one pattern. What passes between fronts is small, so it all fits at once."""

    def __init__(self, fronts: Fronts, parent: Integers, nodes: Integers, column_of: Integers) -> None:
        self._fronts = fronts
        self._nodes = nodes
        self._column_of = column_of
        times = sweep_time(fronts.width, fronts.size)
        self._schedule = Schedule(parent, times, max(TILED_FRONT, _TILED_SHARE * times.sum()), _TASKS)
        self._slots = self._schedule.plan(fronts.size)
        self._homes, self._space = self._schedule.side_by_side(self._slots)

    def run(self, factor: Floats, b: Floats, lower: bool, upper: bool) -> Floats:
        """Solve with L if `lower`, and then with Lᵀ if `upper`. b and the result are (n, k), in the caller's order."""
        rhs = RightHandSides(b, self._nodes, np.empty(b.shape) if lower else b.take(self._nodes, axis=0))
        result = np.empty(b.shape)
        if b.shape[1] == 1:
            self._run_one(factor, rhs, result, lower, upper)
        else:
            self._run_many(factor, rhs, result, lower, upper)
        return result

    @cached_property
    def _tiled_tasks(self) -> tuple[Integers, TaskCounters, int]:
        steps = tiled_steps(self._schedule, self._fronts)
        tasks, followers = round_trip(steps, len(self._nodes))
        return table_of(tasks), counters_of(followers), min(self._schedule.most_threads, steps.useful_threads())

    @cached_property
    def _whole_tasks(self) -> tuple[list[SolveTask], list[list[int]]]:
        return round_trip(whole_steps(self._schedule), len(self._nodes))

    def _run_one(self, factor: Floats, rhs: RightHandSides, result: Floats, lower: bool, upper: bool) -> None:
        """Python would take up to a tenth of the time to start the tasks, so the threads take them inside a kernel."""
        tasks, counters, threads = self._tiled_tasks if self._schedule.most_threads > 1 else _SERIAL
        counters = TaskCounters(counters.waits.copy(), *counters[1:])
        space = np.empty(self._space + 7)
        arrays = self._nodes, self._column_of, rhs.given.ravel(), rhs.x.ravel(), result.ravel()

        def work(_: int) -> None:
            solve = Solve(factor, self._homes, aligned(space), *arrays)
            run_until_done(counters, lambda: run_solve_tasks(self._fronts, solve, tasks, counters, lower, upper))

        parallel_map(work, range(usable_threads(threads)))

    def _run_many(self, factor: Floats, rhs: RightHandSides, result: Floats, lower: bool, upper: bool) -> None:
        schedule = self._schedule
        slots = self._slots
        count = result.shape[1]
        tasks, followers = self._whole_tasks
        starts = offsets(slots.output_size)
        outputs = np.empty(starts[-1] * count + 7)
        addresses = aligned(outputs) + 8 * count * starts

        def work(index: int) -> None:
            kind, number, step = tasks[index]
            if kind == GATHER:
                gather(result, rhs.x, self._column_of, step.low, step.high)
            elif lower if kind == FORWARD else upper:
                stack = np.empty(slots.stack_size[number] * count + 7)
                memory = Memory(slots.offset, slots.output, addresses, aligned(stack), count)
                sweep(self._fronts, memory, step.low, step.high, factor, rhs, kind == BACKWARD)

        with single_threaded_blas():
            TaskGraph(followers, min(int(schedule.most_threads * max(1.0, count / 4)), len(schedule.tasks))).run(work)
