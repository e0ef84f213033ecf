"""All of Σ = J⁻¹, by the selected inverse's recurrence, for callers who want most of it."""

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._native.blas import single_threaded_blas
from ..._native.block import Block, block, part
from ..._native.graphs import row_spans
from ..._native.jit import kernel, routine
from ..._runtime.task_graph import parallel_map
from .fronts import Fronts, unpack
from .gemm import OVERWRITE, TILE_COLUMNS, subtract_product
from .trsm import copy, divide, substitute


def invert_wholly(fronts: Fronts, factor: Floats, columns: Integers) -> Floats:
    """Σ on all pairs of these columns of L."""
    n = int(fronts.first[-1])
    result = np.empty((len(columns), len(columns)))
    sigma = np.empty(n * n)
    work = np.empty(n * (fronts.size - fronts.width).max(initial=0))
    space = np.empty((fronts.width * fronts.size).max(initial=0))
    with single_threaded_blas():
        # In runs of fronts, between which Ctrl-C is seen.
        for high in range(len(fronts.width), 0, -256):
            _fill(fronts, factor, max(high - 256, 0), high, sigma, work, space)
    parallel_map(lambda span: _pick(sigma.reshape(n, n), columns, result, *span), row_spans(len(columns), result.size))
    return result


@kernel
def _fill(fronts: Fronts, factor: Floats, low: int, high: int, values: Floats, work: Floats, space: Floats) -> None:
    """Go down a run of fronts, on all the later rows instead of each front's own."""
    n = fronts.first[-1]
    sigma = block(values, 0, n)
    for f in range(high - 1, low - 1, -1):
        first = fronts.first[f]
        width = fronts.width[f]
        end = fronts.first[f + 1]
        count = fronts.size[f] - fronts.width[f]
        panel = unpack(fronts, factor, f, 0, width, space)
        rows = fronts.rows[fronts.row_start[f] :]
        for top, bottom in (end, n), (first, end):
            known = block(work, 0, bottom - top)
            target = part(sigma, top, first)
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
        source = sigma[columns[i]]
        target = result[i]
        for j in range(len(columns)):
            target[j] = source[columns[j]]


@routine
def _invert_diagonal(sigma: Block, lower: Block, size: int) -> None:
    """Turn −Σ_br L_rb, in the lower triangle of `sigma`, into Σ_bb: the same recurrence, by four columns."""
    end = size
    while end > 0:
        j = (end - 1) // TILE_COLUMNS * TILE_COLUMNS
        width = end - j
        below = size - end
        if below:
            target = part(sigma, end, j)
            factors = part(lower, end, j)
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
