"""The rows of every front, and the maps that leave the numerical phase with nothing to search for."""

from typing import Any, NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers, offsets
from ..._native.block import Block, block
from ..._native.graphs import Graph, look_ahead
from ..._native.jit import kernel, routine
from ..._native.vector import LANES, load, store, zeros
from .supernodes import Supernodes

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
    """Entries of a symmetric matrix, grouped by the panel in which they lie."""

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


def lay_out(graph: Graph, supernodes: Supernodes) -> tuple[Fronts, Entries, Integers]:
    """The fronts, the places of the lower triangle of the matrix whose graph this is, and each node's column."""
    nodes, width, size, _, entry_counts = supernodes
    row_start = offsets(size - width + 1)
    entry_start = offsets(entry_counts)
    count = len(width)
    row_count = row_start[-1]
    entry_count = entry_start[-1]
    fronts = Fronts(
        offsets(width),
        width,
        size.copy(),
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        offsets(panel_length(width, size)),
        row_start,
        np.empty(row_count, np.uint32),
        np.empty(row_count, np.uint32),
        np.empty(len(nodes), np.uint32),
    )
    entries = Entries(entry_start, *(np.empty(entry_count, np.uint32) for _ in range(3)))
    homes = np.empty((len(nodes), 2), np.int32)
    _trace_rows(graph, supernodes, fronts, entries, homes, np.empty(count, _STATE))
    return fronts, entries, homes[:, 0].astype(np.uint32)


def locate(fronts: Fronts, rows: Integers, columns: Integers) -> tuple[Integers, Integers, Integers]:
    """For each entry of L, its front and its row and column there. The front is −1 for one that isn't stored."""
    rows, columns = np.maximum(rows, columns).astype(np.int64), np.minimum(rows, columns).astype(np.int64)
    front = np.repeat(np.arange(len(fronts.width)), fronts.width)[columns]
    columns -= fronts.first[front]
    _find_places(fronts, rows, front)
    return front, rows, columns


# What `_trace_rows` needs of a front, in one cache line.
_STATE = np.dtype(
    [(name, np.int32) for name in ("parent", "first", "filled", "latest")]
    + [(name, np.int64) for name in ("row_slot", "entry_slot")]
)


@kernel
def _trace_rows(
    graph: Graph, supernodes: Supernodes, fronts: Fronts, entries: Entries, homes: Integers, states: Integers
) -> None:
    """Follow each row from its entries in J up the tree. Rows come in order, so every list is sorted."""
    for f in range(len(states)):
        fronts.last_child[f] = fronts.sibling[f] = -1
    for f in range(len(states)):
        state = states[f]
        parent = supernodes.parent[f]
        state.parent = parent
        state.first = fronts.first[f]
        state.filled = fronts.width[f]
        state.latest = -1
        state.row_slot = fronts.row_start[f] - fronts.width[f]
        state.entry_slot = entries.start[f]
        for column in range(fronts.first[f], fronts.first[f + 1]):
            homes[supernodes.nodes[column], 0], homes[supernodes.nodes[column], 1] = column, f
        if parent >= 0:
            fronts.sibling[f] = fronts.last_child[parent]
            fronts.last_child[parent] = f
    for row in range(len(homes)):
        look_ahead(graph, supernodes.nodes, row, len(homes))
        node = supernodes.nodes[row]
        home = homes[node, 1]
        own_place = row - states[home].first
        states[home].latest = row
        for entry in range(graph.start[node], graph.start[node + 1]):
            column = homes[graph.neighbours[entry], 0]
            if column > row:
                continue
            if column == row:
                fronts.diagonal[row] = entry
            f = homes[graph.neighbours[entry], 1]
            origin = state = states[f]
            while state.latest != row:
                above = states[state.parent]
                slot = state.row_slot + state.filled
                fronts.rows[slot] = row
                fronts.places[slot] = own_place if state.parent == home else above.filled - (above.latest == row)
                state.filled += 1
                state.latest = row
                state = above
            place = own_place if f == home else origin.filled - 1
            entries.source[origin.entry_slot] = entry
            entries.row[origin.entry_slot], entries.column[origin.entry_slot] = place, column - origin.first
            origin.entry_slot += 1
    for f in range(len(states)):
        fronts.size[f] = states[f].filled
        fronts.places[states[f].row_slot + states[f].filled] = states[max(states[f].parent, 0)].filled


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
