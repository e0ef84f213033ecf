"""Run a solve's tasks on threads, with the workspace that they need."""

from functools import cached_property, partial

import numpy as np

from ..._base.arrays import Floats, Integers, offsets
from ..._native.blas import single_threaded_blas
from ..._native.task_plan import TaskList, TaskPlan, aligned
from .fronts import ALL, Fronts
from .schedule import Schedule, Step
from .solve_block import BlockSolve, run_block_tasks
from .solve_tasks import BACKWARD, FORWARD, GATHER, round_trip, sweep_time
from .solve_vector import Solve, run_vector_tasks, solve_in_cache
from .trsm import STRIP

# A solve is short, so it has fewer tasks than a factorisation. On two cores, 128 took up to 9% longer than 16.
_TASKS = 32
# A front is cut into tiles if it takes this many predicted nanoseconds, and this share of a sweep.
TILED_FRONT = 4e5
_TILED_SHARE = 1 / 64
# An L of up to this many numbers stays in the cache. On a 64 × 64 grid, the queue and the requests for L would add
# a fifth to the time.
CACHED = 2**18


def _serial_plan() -> TaskPlan:
    """For any tree that is too small for threads: all of it forwards, then backwards, then the gather."""
    tasks = TaskList()
    after: list[int] = []
    for kind in FORWARD, BACKWARD, GATHER:
        after = [tasks.add(Step(kind, 0, ALL), 0, after)]
    return TaskPlan(tasks)


_SERIAL = _serial_plan()


class SolvePlan:
    """The tasks of a solve, for one pattern. What passes between fronts is small, so it all fits at once."""

    def __init__(self, fronts: Fronts, parent: Integers, nodes: Integers, column_of: Integers) -> None:
        self._fronts = fronts
        self._order = nodes, column_of
        times = sweep_time(fronts.width, fronts.size)
        schedule = Schedule(parent, times, max(TILED_FRONT, _TILED_SHARE * times.sum()), _TASKS)
        self._most_threads = schedule.most_threads
        self._slots = schedule.place(fronts.size)
        self._homes, self._space = schedule.side_by_side(self._slots)
        self.tasks = round_trip(schedule, fronts) if schedule.most_threads > 1 else _SERIAL

    def run(self, factor: Floats, b: Floats, lower: bool, upper: bool) -> Floats:
        """Solve with L if `lower`, and then with Lᵀ if `upper`. b is (n,) or (n, k), in the caller's order."""
        x = np.empty(b.shape) if lower else b.take(self._order[0], axis=0)
        result = np.empty(b.shape)
        if b.ndim == 1:
            space = np.empty(self._space + 7)
            solve = Solve(factor, self._homes, aligned(space), *self._order, b, x, result, lower, upper)
            if len(factor) <= CACHED and self._most_threads < 2:
                solve_in_cache(self._fronts, solve)
            else:
                self.tasks.run(partial(run_vector_tasks, self._fronts, solve, self.tasks.steps), self._most_threads)
            return result
        count = b.shape[1]
        starts = offsets(self._slots.output_size)
        outputs = np.empty(starts[-1] * count + 7)
        addresses = aligned(outputs) + 8 * count * starts
        block = BlockSolve(factor, self._slots, addresses, self._scratch, *self._order, b, x, result, lower, upper)
        work = partial(run_block_tasks, self._fronts, block, self.tasks.steps)
        stack_length = self._scratch + count * int(self._slots.stack_size.max())
        # Four columns take about as long as one.
        slowness = max(1, count // 4)
        with single_threaded_blas():
            self.tasks.run(work, self._most_threads * slowness, stack_length, slowness)
        return result

    @cached_property
    def _scratch(self) -> int:
        return STRIP * int(self._fronts.size.max())
