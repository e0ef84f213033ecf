"""The selected inverse: Σ = J⁻¹ on the pattern of L (Takahashi, Fagan and Chen, 1973).

Going down the tree, each front is handed Σ on the rows of its update, and works out Σ on its whole square.
With b a block of its columns and r the rows below, Σ L = L⁻ᵀ gives

    Σ_rb L_bb = −Σ_rr L_rb        and        Σ_bb L_bb = L_bb⁻ᵀ − Σ_br L_rb.

The square lies in slabs, as in `tiles`, but holds both triangles. Only the entries that were asked for are kept,
so no second array of L's size is needed.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._native.block import Block, block, part, with_stride
from ..._native.jit import kernel, routine, signed
from ..._native.underflow import flush_underflow, restore
from ..._native.vector import LANES, load, pick, route, store, transpose, zeros
from ..._runtime.task_graph import TaskGraph
from .fronts import ALL, Entries, Fronts, column_start, is_tiny, rank
from .schedule import Memory, Schedule, Slots, Task, slot
from .tiles import FINISH, FRESH, PIECE, apply_inverse

# For each strip of a front's columns: the rows below its square, what they add to the square, and the square itself.
_BELOW = 1
_CROSS = 2
_SQUARE = 4
_HAND_OUT = 8


class _Problem(NamedTuple):
    fronts: Fronts
    factor: Floats
    wanted: Entries
    values: Floats  # of the wanted entries
    diagonal: Floats
    piece: int
    flush: bool


@routine
def square_length(size: Any) -> Any:
    """Room for a front of this size on any processor, for one front or for arrays of them."""
    return (size + 7 & -8) ** 2


def invert(
    fronts: Fronts, schedule: Schedule, slots: Slots, factor: Floats, wanted: Entries, values: Floats, flush: bool
) -> Floats:
    """Σ's diagonal, by column of L. The wanted entries are written to `values`."""
    problem = _Problem(fronts, factor, wanted, values, np.empty(fronts.first[-1]), PIECE, flush)

    def work(task: Task, memory: Memory, task_graph: TaskGraph) -> None:
        if task.shared:
            _invert_together(problem, memory, task.low, task_graph)
        else:
            _work_on(problem, memory, task.low, task.high, _BELOW | _CROSS | _SQUARE | _HAND_OUT, -1, 0, ALL)

    schedule.run(slots, work, upward=False)
    return problem.diagonal


def _invert_together(problem: _Problem, memory: Memory, f: int, task_graph: TaskGraph) -> None:
    """One large front, in pieces."""
    width = int(problem.fronts.width[f])
    size = int(problem.fronts.size[f])

    def in_pieces(step: int, left: int, starts: range) -> None:
        task_graph.share(
            lambda k: _work_on(problem, memory, f, f + 1, step, left, starts[k], starts[k] + starts.step), len(starts)
        )

    for left in reversed(range(0, width, PIECE)):
        right = min(left + PIECE, size)
        in_pieces(_BELOW, left, range(right, size, PIECE))
        in_pieces(_CROSS, left, range(left, right if right < size else left, max(PIECE // 32, 1) * 8))
        _work_on(problem, memory, f, f + 1, _SQUARE, left, 0, ALL)
    in_pieces(_HAND_OUT, 0, range(0, size, PIECE))


@kernel
def _work_on(
    problem: _Problem, memory: Memory, low: int, high: int, steps: int, strip: int, begin: int, end: int
) -> None:
    """Go down a run of fronts and take these steps, in one strip or with −1 in all, from `begin` up to `end`."""
    fronts = problem.fronts
    piece = problem.piece
    mode = flush_underflow(problem.flush)
    for f in range(high - 1, low - 1, -1):
        width = fronts.width[f]
        size = fronts.size[f]
        sigma = slot(memory, f, size + LANES - 1 & -LANES)
        left = max(strip, 0)
        while strip < 0 and left + piece < width:
            left += piece
        while max(strip, 0) <= left < width:
            right = min(left + piece, size)
            top = max(right, begin)
            while steps & _BELOW and top < min(end, size):
                bottom = min(top + piece, size)
                _gather(problem, f, sigma, top, bottom, left, right)
                _finish(problem, f, sigma, top, bottom, left, right)
                top = bottom
            if steps & _CROSS:
                _gather(problem, f, sigma, max(left, begin), min(right, end), left, right)
            if steps & _SQUARE:
                _finish(problem, f, sigma, left, right, left, right)
            left -= piece
        if steps & _HAND_OUT:
            _hand_out(problem, memory, f, sigma, begin, end)
    restore(mode)


@routine
def _slab(sigma: Block, row: int) -> Block:
    return with_stride(part(sigma, 0, row), LANES)


@routine
def _gather(problem: _Problem, f: int, sigma: Block, top: int, bottom: int, left: int, right: int) -> None:
    """Start these rows of a strip with what the columns beyond its square add, a cacheful at a time."""
    width = problem.fronts.width[f]
    size = problem.fronts.size[f]
    start = right
    while start < size:
        stop = min(start + problem.piece, size)
        for column in range(left, min(right, width, bottom), LANES):
            panel = block(problem.factor, column_start(problem.fronts, f, column), size - column - 1)
            flags = FRESH if start == right else 0
            apply_inverse(sigma, max(top, column), bottom, panel, column, width - column, start, stop, flags)
        start = stop


@routine
def _finish(problem: _Problem, f: int, sigma: Block, top: int, bottom: int, left: int, right: int) -> None:
    """Finish these rows of a strip, from its last columns to its first, and mirror them."""
    width = problem.fronts.width[f]
    size = problem.fronts.size[f]
    flags = FRESH if right == size else 0
    for column in range(min(right, width) - 1 & -LANES, left - 1, -LANES):
        panel = block(problem.factor, column_start(problem.fronts, f, column), size - column - 1)
        below = max(top, column + LANES)
        count = min(width - column, LANES)
        apply_inverse(sigma, below, bottom, panel, column, count, column + count, right, flags | FINISH)
        for row in range(below, bottom, LANES):
            transpose(part(_slab(sigma, column), 0, row), part(_slab(sigma, row), 0, column))
        if top <= column:
            apply_inverse(sigma, column, column + LANES, panel, column, count, column + LANES, right, flags)
            _finish_diagonal(problem, f, part(_slab(sigma, column), 0, column), column, count)


@routine
def _finish_diagonal(problem: _Problem, f: int, tile: Block, first: int, count: int) -> None:
    """The same recurrence within a tile on the diagonal, a column at a time."""
    zero = zeros(LANES)
    rows = min(problem.fronts.size[f] - first, LANES)
    for c in range(count - 1, -1, -1):
        lower = block(problem.factor, column_start(problem.fronts, f, first + c) + first, 0)
        inverse = 1.0 / lower[c, 0]
        column = load(zero, tile, 0, c, LANES)
        variance = tile[c, c]
        for k in range(c + 1, rows):
            column -= load(zero, tile, 0, k, LANES) * lower[k, 0]
        store(column * inverse, tile, 0, c, LANES)
        for k in range(c + 1, rows):
            tile[c, k] = tile[k, c]
            variance -= tile[k, c] * lower[k, 0]
        tile[c, c] = problem.diagonal[np.uint64(problem.fronts.first[f] + first + c)] = (variance + inverse) * inverse


@routine
def _hand_out(problem: _Problem, memory: Memory, f: int, sigma: Block, left: int, right: int) -> None:
    """Give these columns of Σ to the caller, as far as it wants them, and to the children."""
    fronts = problem.fronts
    wanted = problem.wanted
    zero = zeros(LANES)
    for k in range(wanted.start[f], wanted.start[f + 1]):
        row = signed(wanted.row[k])
        column = signed(wanted.column[k])
        if left <= column < right:
            problem.values[wanted.source[k]] = _slab(sigma, row & -LANES)[row & LANES - 1, column]
    child = fronts.last_child[f]
    while child >= 0:
        own = fronts.width[child]
        size = fronts.size[child]
        places = fronts.places[fronts.row_start[child] :]
        theirs = slot(memory, child, size + LANES - 1 & -LANES)
        count = size - own
        i = 0
        # A small child isn't worth a visit from every piece, so its number chooses one.
        if count < problem.piece:
            first = 0
            last = count if right == ALL or left <= child % fronts.size[f] < right else 0
        else:
            first = rank(places, count, left)
            last = rank(places, count, right)
        if last - first == count and is_tiny(fronts, child, f):
            _hand_to_tiny(sigma, theirs, places, own, count)
            i = count
        while i < count and first < last:
            # The next few rows lie in one slab here, and in one of the child's.
            row = signed(places[np.uint64(i)]) & -LANES
            their_row = own + i & -LANES
            routes = 0
            while i < min(count, their_row + LANES - own) and places[np.uint64(i)] < row + LANES:
                routes |= route(signed(places[np.uint64(i)]) - row, own + i - their_row)
                i += 1
            source = _slab(sigma, row)
            target = part(_slab(theirs, their_row), 0, own)
            for j in range(first, last):
                given = load(zero, source, 0, signed(places[np.uint64(j)]), LANES)
                store(pick(given, routes, load(zero, target, 0, j, LANES)), target, 0, j, LANES)
        child = fronts.sibling[child]


@routine
def _hand_to_tiny(sigma: Block, theirs: Block, places: Integers, own: int, count: int) -> None:
    """Most reads miss the cache, so read one triangle and write both."""
    for i in range(own, own + count):
        row = signed(places[np.uint64(i - own)])
        for j in range(own, i + 1):
            value = _slab(sigma, row & -LANES)[row & LANES - 1, signed(places[np.uint64(j - own)])]
            _slab(theirs, i & -LANES)[i & LANES - 1, j] = _slab(theirs, j & -LANES)[j & LANES - 1, i] = value
