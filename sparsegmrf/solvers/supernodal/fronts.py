"""The rows of every front, and the maps that leave the numerical phase with nothing to search for."""

from typing import Any, NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._native.block import Block, block
from ..._native.jit import kernel, routine
from ..._native.vector import LANES, load, store, zeros

ALL = 2**31  # beyond any front's rows


class Fronts(NamedTuple):
    """The structure of L, by front in postorder.

    Front f is a square whose rows are its own `width` columns and then the later rows that they touch.
    Its *panel*, the first `width` columns, is stored in L, each column from the diagonal down. The square
    below and to the right of the panel is its *update*, which is added into its parent.
    """

    first: Integers  # first column
    width: Integers
    size: Integers
    last_child: Integers  # −1 for none
    sibling: Integers  # the previous child of the same parent
    panel_start: Integers
    row_start: Integers  # into `rows` and `places`
    rows: Integers  # the update's rows, ascending
    places: Integers  # where each of them lies in the parent's square, and lastly that square's size
    diagonal: Integers  # for each column, where its diagonal entry lies among J's values


class Entries(NamedTuple):
    """Entries of a symmetric matrix, grouped by the panel in which they lie.

    `row` and `column` have the type of the fronts' `places`, which is 16 bits wide wherever that is enough.
    """

    start: Integers
    source: Integers  # in the caller's array of values
    row: Integers  # in the front's square
    column: Integers


@routine
def panel_length(width: Any, size: Any) -> Any:
    """The numbers in a panel's first `width` columns, for one front or for arrays of them."""
    return width * size - (width * (width - 1) >> 1)


@routine
def column_start(fronts: Fronts, f: int, column: int) -> int:
    """Where a panel's column would start in L, if it didn't leave out the rows above the diagonal."""
    return fronts.panel_start[f] + panel_length(column, fronts.size[f]) - column


@routine
def is_tiny(fronts: Fronts, child: int, f: int) -> bool:
    """Whether a child has so few of its parent's rows that they hardly ever share a vector."""
    return (fronts.size[child] - fronts.width[child]) * 32 < fronts.size[f]


@routine
def rank(values: Integers, count: int, limit: int) -> int:
    """How many of the first `count` values, which ascend, are below the limit."""
    if limit == 0 or count == 0:
        return 0
    low = count if values[np.uint64(count - 1)] < limit else 0
    while low < count:
        middle = (low + count) >> 1
        if values[np.uint64(middle)] < limit:
            low = middle + 1
        else:
            count = middle
    return low


@routine
def unpack(
    fronts: Fronts, factor: Floats, f: int, left: int, right: int, space: Floats | int, top: int = 0, bottom: int = ALL
) -> Block:
    """Copy these columns and rows of a panel to `space`, and return a block that is indexed like the whole panel."""
    size = fronts.size[f]
    zero = zeros(LANES)
    panel = block(space, -left * size, size)
    for column in range(left, right):
        source = block(factor, column_start(fronts, f, column), 0)
        row = max(column, top)
        while row < min(size, bottom):
            store(load(zero, source, row, 0, size - row), panel, row, column, size - row)
            row += LANES
    return panel


def locate(fronts: Fronts, rows: Integers, columns: Integers) -> tuple[Integers, Integers, Integers]:
    """For each entry of L, its front and its row and column there. The front is −1 for one that isn't stored."""
    rows, columns = np.maximum(rows, columns).astype(np.int64), np.minimum(rows, columns).astype(np.int64)
    front = np.repeat(np.arange(len(fronts.width)), fronts.width)[columns]
    columns -= fronts.first[front]
    _find_places(fronts, rows, front)
    return front, rows, columns


@kernel
def _find_places(fronts: Fronts, rows: Integers, front: Integers) -> None:
    for k in range(len(rows)):
        f = front[k]
        width = fronts.width[f]
        place = rows[k] - fronts.first[f]
        if place >= width:
            later = fronts.rows[fronts.row_start[f] :]
            count = fronts.size[f] - width
            place = width + rank(later, count, rows[k])
            if place == fronts.size[f] or later[place - width] != rows[k]:
                front[k] = -1
        rows[k] = place


@kernel
def fill_panels(
    fronts: Fronts,
    start: Integers,
    rows: Integers,
    values: Floats,
    ours: Integers,
    theirs: Integers,
    panels: Floats,
    place: Integers,
) -> None:
    """Copy in a CSC factor, of which only zeros may lie outside. `ours` and `theirs` translate column numbers."""
    for f in range(len(fronts.width)):
        first = fronts.first[f]
        width = fronts.width[f]
        size = fronts.size[f]
        for i in range(size):
            place[first + i if i < width else fronts.rows[fronts.row_start[f] + i - width]] = i
        for j in range(width):
            for k in range(start[theirs[first + j]], start[theirs[first + j] + 1]):
                if values[k] != 0.0:
                    panels[column_start(fronts, f, j) + place[ours[rows[k]]]] = values[k]
