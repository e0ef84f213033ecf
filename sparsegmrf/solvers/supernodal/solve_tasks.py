"""The tasks of a solve, up the tree and down again, and which of them waits for which."""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers
from .fronts import Fronts
from .schedule import Schedule
from .solve_vector import BACKWARD, FORWARD, GATHER, Step

# Nanoseconds in one sweep.
_PER_FRONT = 100.0
_PER_ENTRY = 0.8
# A large front's rows and columns are cut into about this many stretches, each a multiple of 8 and this long or more.
_STRETCHES = 6
SHORTEST_STRETCH = 256
# The least number of rows in one gathering task, and the most such tasks.
_ROWS_TO_GATHER = 20_000
_GATHERS = 16


class Steps(NamedTuple):
    """Steps in an order that suits the way up, and for each, the steps that wait for it in either direction."""

    steps: list[Step]
    up: list[list[int]]
    down: list[list[int]]

    def add(self, step: Step) -> int:
        self.steps.append(step)
        self.up.append([])
        self.down.append([])
        return len(self.steps) - 1

    def paths(self, kind: int) -> list[int]:
        """The predicted time from each step's start to the end of its sweep, with any number of threads."""
        path = [step.time + 1 for step in self.steps]
        numbers = range(len(self.steps))
        later, order = (self.up, numbers[::-1]) if kind == FORWARD else (self.down, numbers)
        for k in order:
            path[k] += max((path[other] for other in later[k]), default=0)
        return path

    def useful_threads(self) -> int:
        """A sweep is at best `gain` times as fast as on one thread. Twice as many threads come close to that."""
        gain = sum(step.time + 1 for step in self.steps) / max(self.paths(FORWARD))
        return round(2 * gain - 1)


class SolveTask(NamedTuple):
    kind: int
    number: int  # of its step
    step: Step


def sweep_time(width: Integers, size: Integers) -> Floats:
    """Predicted nanoseconds for each front's part in one sweep."""
    return _PER_FRONT + _PER_ENTRY * width * (size - 0.5 * width)


def whole_steps(schedule: Schedule) -> Steps:
    """A step for each task."""
    tasks = zip(schedule.tasks, schedule.times, strict=True)
    return Steps([Step(task.low, task.high, time=int(time)) for task, time in tasks], schedule.above, schedule.below)


def tiled_steps(schedule: Schedule, fronts: Fronts) -> Steps:
    """The same, with the shared fronts in tiles."""
    result = Steps([], [], [])
    last_of = []
    for task, whole, children in zip(schedule.tasks, whole_steps(schedule).steps, schedule.below, strict=True):
        first = len(result.steps)
        if task.shared and fronts.width[task.low]:
            _add_tiles(result, task.low, int(fronts.width[task.low]), int(fronts.size[task.low]))
        else:
            result.add(whole)
        last_of.append(len(result.steps) - 1)
        for child in children:
            result.up[last_of[child]].append(first)
            result.down[first].append(last_of[child])
    return result


def _add_tiles(result: Steps, f: int, width: int, size: int) -> None:
    """On the way up, a tile reads x in its columns and adds to its rows. On the way down it does the reverse.

    So it follows the diagonal tile that gives its x, and has a fixed place among those that add to the same numbers.
    The first tile collects from the children. A last, empty step waits for the rest, and on the way down fetches x.
    """
    side = max(size // _STRETCHES + 7 & -8, SHORTEST_STRETCH)
    number = {}
    for left in range(0, width, side):
        for top in range(left, size, side):
            area = min(side, size - top) * min(side, width - left) // (1 + (top == left))
            number[top, left] = result.add(Step(f, f + 1, top, top + side, left, left + side, int(_PER_ENTRY * area)))
    last = result.add(Step(f, f + 1, top=size, right=0))
    for (top, left), tile in number.items():
        if top > left:
            result.up[number[left, left]].append(tile)
            result.down[tile].append(number[top - side, left])
        if top == left or left + side >= width:
            result.up[tile].append(last)
        else:
            result.up[tile].append(number[top, left + side])
        result.down[number[top, top] if left < top < width else last].append(tile)


def round_trip(graph: Steps, n: int) -> tuple[list[SolveTask], list[list[int]]]:
    """The tasks, with the longest path first, and the followers of each. The last ones put n results in order."""
    steps, up, down = graph
    tasks = []
    for kind in FORWARD, BACKWARD:
        path = graph.paths(kind)
        tasks += [SolveTask(kind, k, steps[k]) for k in sorted(range(len(steps)), key=path.__getitem__, reverse=True)]
    place = {task[:2]: k for k, task in enumerate(tasks)}
    pieces = min(n // _ROWS_TO_GATHER + 1, _GATHERS)
    gathers = list(range(len(tasks), len(tasks) + pieces))
    followers = [
        [place[BACKWARD, k], *(place[FORWARD, other] for other in up[k])]
        if kind == FORWARD
        else [place[BACKWARD, other] for other in down[k]] or gathers
        for kind, k, _ in tasks
    ]
    tasks += [SolveTask(GATHER, k, Step(n * k // pieces, n * (k + 1) // pieces)) for k in range(pieces)]
    return tasks, followers + [[]] * pieces


def table_of(tasks: list[SolveTask]) -> Integers:
    return np.array([(task.kind, *task.step) for task in tasks], np.int64)
