"""The tasks of a solve, up the tree and down again, and which of them waits for which."""

from ..._base.arrays import Floats, Integers
from ..._native.task_plan import TaskList, TaskPlan
from .fronts import Fronts
from .schedule import NOTHING, Schedule, Step

FORWARD, BACKWARD, GATHER = range(3)

# Nanoseconds in one sweep.
_PER_FRONT = 100.0
_PER_ENTRY = 0.8
# A large front's rows and columns are cut into about this many stretches, each a multiple of 8 and this long or more.
_STRETCHES = 6
SHORTEST_STRETCH = 256
# The least number of rows in one gathering task, and the most such tasks.
_ROWS_TO_GATHER = 20_000
_GATHERS = 32


def sweep_time(width: Integers, size: Integers) -> Floats:
    """Predicted nanoseconds for each front's part in one sweep."""
    return _PER_FRONT + _PER_ENTRY * width * (size - 0.5 * width)


def round_trip(schedule: Schedule, fronts: Fronts) -> TaskPlan:
    """Up the tree, down again, and lastly the tasks that put the results in order."""
    tasks = TaskList()
    up: dict[int, int] = {}
    down: dict[int, int] = {}
    tiled = [shared and fronts.width[low] > 0 for low, _, shared in schedule.runs]
    for k, (low, high, _) in enumerate(schedule.runs):
        after = [up[child] for child in schedule.below[k]]
        if tiled[k]:
            up[k] = _Tiles(tasks, fronts, low).forward(after)
        else:
            up[k] = tasks.add(Step(FORWARD, low, high), schedule.times[k], after)
    for k, (low, high, _) in reversed(list(enumerate(schedule.runs))):
        after = [up[k], *(down[above] for above in schedule.above[k])]
        if tiled[k]:
            down[k] = _Tiles(tasks, fronts, low).backward(after)
        else:
            down[k] = tasks.add(Step(BACKWARD, low, high), schedule.times[k], after)
    solved = tasks.add(NOTHING, 0, list(down.values()))
    n = int(fronts.first[-1])
    pieces = min(n // _ROWS_TO_GATHER + 1, _GATHERS)
    for k in range(pieces):
        tasks.add(Step(GATHER, n * k // pieces, n * (k + 1) // pieces), 0, [solved])
    return TaskPlan(tasks)


class _Tiles:
    """On the way up, a tile reads x in its columns and adds to its rows. On the way down it does the reverse.

    So it follows the diagonal tile that gives its x, and has a fixed place among those that add to the same numbers.
    """

    def __init__(self, tasks: TaskList, fronts: Fronts, f: int) -> None:
        self._tasks = tasks
        self._f = f
        self._width = int(fronts.width[f])
        self._size = int(fronts.size[f])
        self._side = max(self._size // _STRETCHES + 7 & -8, SHORTEST_STRETCH)

    def forward(self, after: list[int]) -> int:
        """The first tile collects from the children. Returns a task that waits for all."""
        latest: dict[int, list[int]] = {0: after}  # by row
        for left in range(0, self._width, self._side):
            latest[left] = [self._add(FORWARD, left, left, latest[left])]
            for top in range(left + self._side, self._size, self._side):
                latest[top] = [self._add(FORWARD, top, left, latest[left] + latest.get(top, []))]
        return self._tasks.add(NOTHING, 0, [task for (task,) in latest.values()])

    def backward(self, after: list[int]) -> int:
        """A step without columns fetches x. Returns the last task."""
        fetched = self._tasks.add(Step(BACKWARD, self._f, self._f + 1, top=self._size, right=0), 0, after)
        solved: dict[int, int] = {}
        for left in reversed(range(0, self._width, self._side)):
            latest = fetched
            for top in reversed(range(left, self._size, self._side)):
                latest = self._add(BACKWARD, top, left, [latest, solved.get(top, fetched)])
            solved[left] = latest
        return solved[0]

    def _add(self, kind: int, top: int, left: int, after: list[int]) -> int:
        side = self._side
        area = min(side, self._size - top) * min(side, self._width - left) / (1 + (top == left))
        step = Step(kind, self._f, self._f + 1, top, top + side, left, left + side)
        return self._tasks.add(step, _PER_ENTRY * area, after)
