"""The tasks of one large front, in a factorisation and in the selected inverse.

The front is cut into squares, and (i, j) is the one in row i and column j of them. The first few columns of squares,
the *strips*, hold the front's own columns. A square's sum over the other strips is cut into stretches that double in
length with their distance. So the far ones are added early, and little is left when the nearest strip is done.
"""

from ..._native.task_plan import TaskList
from .schedule import NOTHING, Span, Step

# The kinds of step in the selected inverse. A run of whole fronts does both.
RECUR = 1
HAND_OUT = 2

# Nanoseconds for one multiplication with its addition, as in `front_time`, and for assembling or handing out one
# number. They only put tasks in order.
_PER_PRODUCT = 0.044
_PER_NUMBER = 1.0


def factor_tiles(tasks: TaskList, f: int, width: int, size: int, piece: int, after: list[int]) -> Span:
    """Square (i, 0) also assembles the rest of row i's strips, and a square beyond the strips assembles itself."""
    heights = _heights(size + 1, piece)
    strips = -(-width // piece)
    first = tasks.add(NOTHING, 0, after)
    finished: dict[tuple[int, int], int] = {}

    def add(i: int, j: int, start: int, stop: int, earlier: list[int]) -> int:
        depth = min(stop * piece, width) - start * piece
        assembled = min(i + 1, strips) if j == 0 < strips else j >= strips
        time = heights[i] * heights[j] * (_PER_PRODUCT * depth / (1 + (i == j) + (stop > j)) + _PER_NUMBER * assembled)
        rows = i * piece, (i + 1) * piece
        columns = j * piece, (j + 1) * piece
        return tasks.add(Step(0, f, f + 1, *rows, *columns, start * piece, stop * piece), time, earlier or [first])

    for j in range(strips):
        cuts = [j + 1 - distance for distance in reversed(_doubling(j + 1))]
        for i in range(j, len(heights)):
            previous: list[int] = []
            for start, stop in zip([0, *cuts], cuts, strict=False):
                previous = [add(i, j, start, stop, [*previous, finished[i, stop - 1], finished[j, stop - 1]])]
            finished[i, j] = add(i, j, j, j + 1, previous if i == j else [*previous, finished[j, j]])
    ends = [finished[i, strips - 1] for i in range(strips - 1, len(heights))] if strips else []
    for i in range(strips, len(heights)):
        for j in range(strips, i + 1):
            ends.append(add(i, j, 0, strips, [finished[i, strips - 1], finished[j, strips - 1]] if strips else []))
    return Span(first, first, tasks.add(NOTHING, 0, ends))


def inverse_tiles(tasks: TaskList, f: int, width: int, size: int, piece: int, after: list[int]) -> Span:
    """Square (i, j) sums over row i of Σ beyond strip j, of which the part above the diagonal lies in column i."""
    heights = _heights(size, piece)
    count = len(heights)
    strips = -(-width // piece)
    first = tasks.add(NOTHING, 0, after)
    finished: dict[tuple[int, int], int] = {}
    for j in reversed(range(strips)):
        columns = j * piece, (j + 1) * piece
        for i in reversed(range(j, count)):
            # What the parent handed out is there from the start, so it needs no cuts.
            reach = count if i == j else min(strips + 1, count)
            cuts = [j + distance for distance in reversed(_doubling(reach - j))] or [j + 1]
            previous = [first]
            for start, stop in zip(cuts, [count, *cuts], strict=False):
                if i == j:
                    previous += [finished[k, j] for k in range(start, stop)]
                elif min(start, i) < strips:
                    previous.append(finished[i, min(start, i)])
                depth = sum(heights[start:stop]) + (start == j + 1) * heights[j] / 2
                time = _PER_PRODUCT * heights[i] * min(piece, width - j * piece) * depth / (1 + (i == j))
                step = Step(RECUR, f, f + 1, i * piece, (i + 1) * piece, *columns, start * piece, stop * piece)
                previous = [tasks.add(step, time, previous)]
            finished[i, j] = previous[0]
    complete = tasks.add(NOTHING, 0, [finished.get((0, 0), first)])
    steps = [Step(HAND_OUT, f, f + 1, top, top + piece) for top in range(0, size, piece)]
    ends = [tasks.add(step, _PER_NUMBER * piece * size / 2, [complete]) for step in steps]
    return Span(first, complete, tasks.add(NOTHING, 0, ends))


def _heights(size: int, piece: int) -> list[int]:
    return [min(piece, size - top) for top in range(0, size, piece)]


def _doubling(limit: int) -> list[int]:
    """1, 2, 4, … below the limit."""
    return [1 << power for power in range((limit - 1).bit_length())]
