"""J = L D Lᵀ, its solves and its selected inverse, for WIDTH matrices at a time.

A small sparse factor has columns of a few entries, too short to fill a vector. But all matrices of one pattern take the
same steps, so here each lane of a vector belongs to another matrix. A `Block` has a row for each lane, and a column for
each entry of L or each node. L's diagonal holds D⁻¹. No lane affects another, even if it holds NaN.
"""

from typing import Any

import numpy as np

from ..._base.arrays import Floats
from ..._native.block import Block, block
from ..._native.jit import kernel, routine
from ..._native.vector import load, store, zeros
from .columns import Columns

# One cache line.
WIDTH = 8


@kernel
def factor_groups(columns: Columns, values: Floats, factors: Floats, pivots: Floats) -> None:
    """Factor each row of `values`, and put its D into `pivots`, by node. It goes on past pivots of any sign."""
    count = len(values)
    size = len(columns.rows)
    for first in range(0, count, WIDTH):
        L = block(factors, first * size, WIDTH)
        for entry in range(size):
            _put(L, entry, zeros(WIDTH))
        for lane in range(WIDTH):
            # Spare lanes repeat the last matrix.
            member = min(first + lane, count - 1)
            for entry in range(np.uint64(len(columns.places))):
                L[lane, columns.places[entry]] = values[member, entry]
        for column in range(len(columns.nodes)):
            diagonal = columns.start[column]
            for lane in range(min(WIDTH, count - first)):
                pivots[first + lane, columns.nodes[column]] = L[lane, diagonal]
            for lane in range(WIDTH):
                L[lane, diagonal] = 1.0 / L[lane, diagonal]
            _eliminate(columns, column, L)


@kernel
def invert_groups(columns: Columns, factors: Floats, work: Floats, covariances: Floats) -> None:
    """Put each J⁻¹, at J's stored entries, into a row of `covariances`. `work` has the size of one group's factor."""
    count = len(covariances)
    inverse = block(work, 0, WIDTH)
    for first in range(0, count, WIDTH):
        L = block(factors, first * len(columns.rows), WIDTH)
        for column in range(len(columns.nodes) - 1, -1, -1):
            _invert_column(columns, column, L, inverse)
        for lane in range(min(WIDTH, count - first)):
            for entry in range(np.uint64(len(columns.places))):
                covariances[first + lane, entry] = inverse[lane, columns.places[entry]]


@kernel
def solve_groups(columns: Columns, factors: Floats, work: Floats, b: Floats) -> None:
    """Overwrite b, of shape (matrices, n, k), with J⁻¹b. `work` has WIDTH numbers for each node."""
    count, n, right_sides = b.shape
    x = block(work, 0, WIDTH)
    for first in range(0, count, WIDTH):
        L = block(factors, first * len(columns.rows), WIDTH)
        for k in range(right_sides):
            for lane in range(WIDTH):
                member = min(first + lane, count - 1)
                for column in range(n):
                    x[lane, column] = b[member, columns.nodes[column], k]
            _substitute(columns, L, x)
            for lane in range(min(WIDTH, count - first)):
                for column in range(n):
                    b[first + lane, columns.nodes[column], k] = x[lane, column]


@routine
def _eliminate(columns: Columns, column: int, L: Block) -> None:
    """Subtract the column's outer product from the later columns, and divide it by its pivot."""
    diagonal = columns.start[column]
    end = columns.start[column + 1]
    pair = np.uint64(columns.pair_start[column])
    reciprocal = _get(L, diagonal)
    for upper in range(diagonal + 1, end):
        multiplier = _get(L, upper) * reciprocal
        for lower in range(upper, end):
            target = columns.targets[pair]
            _put(L, target, _get(L, target) - _get(L, lower) * multiplier)
            pair += np.uint64(1)
        _put(L, upper, multiplier)


@routine
def _invert_column(columns: Columns, column: int, L: Block, inverse: Block) -> None:
    """Takahashi's recurrence: Σᵢⱼ = δᵢⱼ / Dⱼ − Σₖ Σᵢₖ Lₖⱼ, for the rows i and k > j of column j."""
    diagonal = columns.start[column]
    end = columns.start[column + 1]
    pair = np.uint64(columns.pair_start[column])
    for entry in range(diagonal + 1, end):
        _put(inverse, entry, zeros(WIDTH))
    variance = _get(L, diagonal)
    for upper in range(diagonal + 1, end):
        multiplier = _get(L, upper)
        total = _get(inverse, upper) - _get(inverse, columns.targets[pair]) * multiplier
        pair += np.uint64(1)
        # Only one triangle of Σ is kept, so each of its entries serves two rows.
        for lower in range(upper + 1, end):
            covariance = _get(inverse, columns.targets[pair])
            _put(inverse, lower, _get(inverse, lower) - covariance * multiplier)
            total -= covariance * _get(L, lower)
            pair += np.uint64(1)
        _put(inverse, upper, total)
        variance -= total * multiplier
    _put(inverse, diagonal, variance)


@routine
def _substitute(columns: Columns, L: Block, x: Block) -> None:
    n = len(columns.nodes)
    for column in range(n):
        known = _get(x, column)
        for entry in range(columns.start[column] + 1, columns.start[column + 1]):
            row = columns.rows[entry]
            _put(x, row, _get(x, row) - _get(L, entry) * known)
    for column in range(n - 1, -1, -1):
        total = _get(x, column) * _get(L, columns.start[column])
        for entry in range(columns.start[column] + 1, columns.start[column + 1]):
            total -= _get(L, entry) * _get(x, columns.rows[entry])
        _put(x, column, total)


@routine
def _get(x: Block, column: Any) -> Any:
    return load(zeros(WIDTH), x, 0, column, WIDTH)


@routine
def _put(x: Block, column: Any, numbers: Any) -> None:
    store(numbers, x, 0, column, WIDTH)
