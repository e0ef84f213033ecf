"""The selected inverse: Σ = J⁻¹ on the pattern of L (Takahashi, Fagan and Chen, 1973).

Going down the tree, each front is handed Σ on the rows of its update, and works out Σ on its whole square.
With b a strip of its columns and r the rows below, Σ L = L⁻ᵀ gives

    Σ_rb L_bb = −Σ_rr L_rb        and        Σ_bb L_bb = L_bb⁻ᵀ − Σ_br L_rb.

Only the entries that were asked for are kept, so no second array of L's size is needed.
"""

from typing import NamedTuple

import numpy as np

from ..._arrays import Floats, Integers
from ..._native.blas import single_threaded_blas
from ..._native.block import Block, block, part
from ..._native.graphs import row_spans
from ..._native.jit import kernel, routine, signed
from ..._native.underflow import flush_underflow, restore
from ..._native.vector import LANES, load, store, zeros
from ..._team import Team, parallel_map
from .fronts import Entries, Fronts, unpack
from .numeric import ALL_COLUMNS
from .panels import STRIP, copy, divide, substitute
from .products import BLAS_MIN_ENTRIES, OVERWRITE, TILE_COLUMNS, TRIANGLE, subtract_product
from .schedule import Job, Memory, Schedule, Slots, slot

# The side of the pieces in which threads share a large front. On cube50, 192 and 384 were no better.
PIECE = 256

_UNPACK, _BELOW, _CROSS, _DIAGONAL = 1, 2, 4, 8


class _Problem(NamedTuple):
    fronts: Fronts
    factor: Floats
    wanted: Entries
    values: Floats  # of the wanted entries
    diagonal: Floats
    flush: bool


def invert(
    fronts: Fronts, schedule: Schedule, slots: Slots, factor: Floats, wanted: Entries, values: Floats, flush: bool
) -> Floats:
    """Σ's diagonal, by column of L. The wanted entries are written to `values`."""
    problem = _Problem(fronts, factor, wanted, values, np.empty(fronts.first[-1]), flush)
    widest = int(fronts.size.max(initial=0))

    def work(job: Job, memory: Memory, team: Team) -> None:
        if job.shared:
            _invert_together(problem, memory, job.low, team)
        else:
            _work_on(problem, memory, job.low, job.high, np.empty(STRIP * widest), 0, ALL_COLUMNS)

    with single_threaded_blas(widest**2 >= BLAS_MIN_ENTRIES):
        schedule.run(slots, work, upward=False)
    return problem.diagonal


def invert_wholly(fronts: Fronts, factor: Floats, columns: Integers) -> Floats:
    """Σ on all pairs of these columns of L. It goes through all of Σ, for callers who want most of that."""
    n, result = int(fronts.first[-1]), np.empty((len(columns), len(columns)))
    sigma, work = np.empty(n * n), np.empty(n * (fronts.size - fronts.width).max(initial=0))
    space = np.empty((fronts.width * fronts.size).max(initial=0))
    with single_threaded_blas():
        # In runs of fronts, between which Ctrl-C is seen.
        for high in range(len(fronts.width), 0, -256):
            _fill(fronts, factor, max(high - 256, 0), high, sigma, work, space)
    parallel_map(lambda span: _pick(sigma.reshape(n, n), columns, result, *span), row_spans(len(columns), result.size))
    return result


@kernel
def _fill(fronts: Fronts, factor: Floats, low: int, high: int, values: Floats, work: Floats, space: Floats) -> None:
    """The same recurrence, on all the later rows instead of the front's own."""
    n = fronts.first[-1]
    sigma = block(values, 0, n)
    for f in range(high - 1, low - 1, -1):
        first, width, end, count = (
            fronts.first[f],
            fronts.width[f],
            fronts.first[f + 1],
            fronts.size[f] - fronts.width[f],
        )
        panel, rows = unpack(fronts, factor, f, 0, width, space), fronts.rows[fronts.row_start[f] :]
        for top, bottom in (end, n), (first, end):
            known, target = block(work, 0, bottom - top), part(sigma, top, first)
            for k in range(count):
                copy(part(known, 0, k), part(sigma, top, rows[k]), bottom - top)
            subtract_product(target, known, part(panel, width, 0), bottom - top, width, count, OVERWRITE)
            if top == end:
                divide(target, n - end, panel, width)
                _mirror(sigma, end, n, first, end)
        _invert_diagonal(part(sigma, first, first), panel, width)


@kernel
def _pick(sigma: Floats, columns: Integers, result: Floats, low: int, high: int) -> None:
    for i in range(low, high):
        source, target = sigma[columns[i]], result[i]
        for j in range(len(columns)):
            target[j] = source[columns[j]]


def _invert_together(problem: _Problem, memory: Memory, f: int, team: Team) -> None:
    """One large front, in pieces."""
    width, size = int(problem.fronts.width[f]), int(problem.fronts.size[f])
    space = np.empty(PIECE * size)

    def in_pieces(step: int, left: int, right: int, starts: range) -> None:
        def piece(k: int) -> None:
            low, high = starts[k], min(starts[k] + starts.step, starts.stop)
            _strip_piece(problem, memory, f, space, step, left, right, low, high)

        team.share(piece, len(starts))

    for left in reversed(range(0, width, PIECE)):
        right = min(left + PIECE, width)
        _strip_piece(problem, memory, f, space, _UNPACK, left, right, 0, 0)
        in_pieces(_BELOW, left, right, range(right, size, PIECE))
        in_pieces(_CROSS, left, right, range(left, right, PIECE // 4))
        _strip_piece(problem, memory, f, space, _DIAGONAL, left, right, 0, 0)
    starts = range(0, size, PIECE)
    team.share(lambda k: _work_on(problem, memory, f, f + 1, space[:0], starts[k], starts[k] + PIECE), len(starts))


@kernel
def _work_on(problem: _Problem, memory: Memory, low: int, high: int, space: Floats, left: int, right: int) -> None:
    """Go down a run of fronts, and hand out their columns from `left` up to `right`. Without `space`, only that."""
    fronts, wanted, mode = problem.fronts, problem.wanted, flush_underflow(problem.flush)
    for f in range(high - 1, low - 1, -1):
        width, size = fronts.width[f], fronts.size[f]
        sigma, end = slot(memory, f, size), width if len(space) else 0
        while end > 0:
            start = (end - 1) // STRIP * STRIP
            panel = unpack(fronts, problem.factor, f, start, end, space)
            _strip(sigma, panel, size, _BELOW | _CROSS | _DIAGONAL, start, end, 0, size)
            end = start
        for j in range(left, min(right, width)):
            problem.diagonal[fronts.first[f] + j] = sigma[j, j]
        for k in range(wanted.start[f], wanted.start[f + 1]):
            offset = signed(wanted.offset[k])
            if left * size <= offset < right * size:
                problem.values[wanted.source[k]] = sigma[offset, 0]
        child = fronts.last_child[f]
        while child >= 0:
            _hand_down(fronts, memory, child, sigma, left, right)
            child = fronts.sibling[child]
    restore(mode)


@routine
def _hand_down(fronts: Fronts, memory: Memory, child: int, sigma: Block, left: int, right: int) -> None:
    """Give a child Σ on the rows of its update, as far as it lies in these columns of its parent."""
    own, size, start = fronts.width[child], fronts.size[child], fronts.row_start[child]
    target, places, runs = part(slot(memory, child, size), own, own), fronts.places[start:], fronts.runs[start:]
    zero, i = zeros(LANES), 0
    while i < size - own:
        row, run = signed(places[i]), signed(runs[i])
        for j in range(size - own):
            column = signed(places[j])
            if left <= column < right:
                for k in range(0, run, LANES):
                    store(load(zero, sigma, row + k, column, run - k), target, i + k, j, run - k)
        i += run


@kernel
def _strip_piece(
    problem: _Problem, memory: Memory, f: int, space: Floats, steps: int, left: int, right: int, low: int, high: int
) -> None:
    size, mode = problem.fronts.size[f], flush_underflow(problem.flush)
    panel = unpack(problem.fronts, problem.factor, f, left, right if steps & _UNPACK else left, space)
    _strip(slot(memory, f, size), panel, size, steps, left, right, low, high)
    restore(mode)


@routine
def _strip(sigma: Block, panel: Block, size: int, steps: int, left: int, right: int, low: int, high: int) -> None:
    """Take these steps for the columns from `left` up to `right`, within rows or columns `low` to `high`."""
    width, below, triangle = right - left, size - right, part(panel, left, left)
    if steps & _BELOW:
        top = max(low, right)
        target = part(sigma, top, left)
        subtract_product(target, part(sigma, top, right), part(panel, right, left), high - top, width, below, OVERWRITE)
        divide(target, high - top, triangle, width)
        _mirror(sigma, top, high, left, right)
    if steps & _CROSS:
        j, stop = max(low, left), min(high, right)
        target, flags = part(sigma, j, j), OVERWRITE | TRIANGLE
        subtract_product(target, part(sigma, j, right), part(panel, right, j), right - j, stop - j, below, flags)
    if steps & _DIAGONAL:
        _invert_diagonal(part(sigma, left, left), triangle, width)


@routine
def _invert_diagonal(sigma: Block, lower: Block, size: int) -> None:
    """Turn −Σ_br L_rb, in the lower triangle of `sigma`, into Σ_bb: the same recurrence, by four columns."""
    end = size
    while end > 0:
        j = (end - 1) // TILE_COLUMNS * TILE_COLUMNS
        width, below = end - j, size - end
        if below:
            target, factors = part(sigma, end, j), part(lower, end, j)
            subtract_product(target, part(sigma, end, end), factors, below, width, below, 0)
            substitute(target, below, part(lower, j, j), width, False)
            _mirror(sigma, end, size, j, end)
            subtract_product(part(sigma, j, j), part(sigma, j, end), factors, width, width, below, 0)
        for column in range(end - 1, j - 1, -1):
            inverse = 1.0 / lower[column, column]
            sigma[column, column] += inverse
            for row in range(end - 1, column - 1, -1):
                value = sigma[row, column]
                for k in range(column + 1, end):
                    value -= sigma[row, k] * lower[k, column]
                sigma[row, column] = sigma[column, row] = value * inverse
        end = j


@routine
def _mirror(x: Block, top: int, bottom: int, left: int, right: int) -> None:
    """Copy a block from below the diagonal to above it."""
    for i in range(top, bottom):
        for j in range(left, right):
            x[j, i] = x[i, j]
