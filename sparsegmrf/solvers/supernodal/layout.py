"""Lay out the fronts: follow each row from its entries in J up the tree. Rows come in order, so lists are sorted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Integers, offsets
from ..._native.block import prefetch
from ..._native.graphs import Graph
from ..._native.jit import kernel, signed
from ..ordering.triangle import COLUMN, ROW, SOURCE, in_spans, reordered
from .fronts import Entries, Fronts, panel_length
from .supernodes import Supernodes

# Places in fronts up to this size take 16 bits. A larger front, of 17 GB or more, has the kernels compiled again.
LARGEST_SHORT = 2**16 - 1

# Entries between the stages of prefetching, for dense rows, whose entries lie all over the tree.
_AHEAD = 16

# What `_trace_rows` needs of a front, in half a cache line.
_STATE = np.dtype(
    [(name, np.uint32) for name in ("parent", "first", "filled", "latest", "entry_slot", "subtree_start")]
    + [("row_slot", np.int64)]
)


class _Work(NamedTuple):
    front_of: Integers  # for each column
    states: NDArray[np.void]


def lay_out(graph: Graph, supernodes: Supernodes) -> tuple[Fronts, Entries, Integers]:
    """The fronts, the places of the entries below the diagonal of the graph's matrix, and each node's column."""
    nodes, width, size, parent, entry_counts = supernodes
    row_start = offsets(size - width + 1)
    entry_start = offsets(entry_counts)
    count = len(width)
    row_count = row_start[-1]
    entry_count = entry_start[-1]
    place_type = np.uint16 if size.max(initial=0) <= LARGEST_SHORT else np.uint32
    fronts = Fronts(
        offsets(width),
        width,
        np.empty(count, np.int64),
        np.full(count, -1, np.int64),
        np.full(count, -1, np.int64),
        offsets(panel_length(width, size)),
        row_start,
        np.empty(row_count, np.uint32),
        np.empty(row_count, place_type),
        np.empty(len(nodes), np.uint32),
    )
    entries = Entries(
        entry_start, np.empty(entry_count, np.uint32), *(np.empty(entry_count, place_type) for _ in range(2))
    )
    work = _Work(np.empty(len(nodes), np.uint32), np.empty(count, _STATE))
    _link_fronts(parent, fronts, entry_start, work)

    def trace(listed: Integers, low: int, high: int) -> int:
        return _trace_rows(listed, low, high, fronts, entries, work)

    matrix = reordered(graph, nodes)
    for left in in_spans(matrix, trace, fronts.diagonal, by_column=False):
        trace(left, 0, len(nodes))
    fronts.size[:] = work.states["filled"]
    fronts.places[row_start[:-1] + fronts.size - width] = fronts.size[parent]
    return fronts, entries, matrix.column_of


@kernel
def _link_fronts(parents: Integers, fronts: Fronts, entry_start: Integers, work: _Work) -> None:
    front_of, states = work
    for f in range(len(states)):
        states[f].subtree_start = fronts.first[f]
    for f in range(len(states)):
        state = states[f]
        parent = parents[f]
        state.parent = parent
        state.first = fronts.first[f]
        state.filled = fronts.width[f]
        state.latest = len(front_of)
        state.row_slot = fronts.row_start[f] - fronts.width[f]
        state.entry_slot = entry_start[f]
        for column in range(fronts.first[f], fronts.first[f + 1]):
            front_of[np.uint64(column)] = f
        if parent >= 0:
            fronts.sibling[f] = fronts.last_child[parent]
            fronts.last_child[parent] = f
            states[parent].subtree_start = min(states[parent].subtree_start, state.subtree_start)


@kernel
def _trace_rows(listed: Integers, low: int, high: int, fronts: Fronts, entries: Entries, work: _Work) -> int:
    front_of, states = work
    left = 0
    count = np.uint64(len(listed))
    for k in range(count):
        if k + np.uint64(2 * _AHEAD) < count:
            prefetch(front_of, listed[k + np.uint64(2 * _AHEAD), COLUMN])
            prefetch(states, front_of[listed[k + np.uint64(_AHEAD), COLUMN]])
        row = listed[k, ROW]
        column = listed[k, COLUMN]
        home = front_of[row]
        if states[home].subtree_start < low or fronts.first[home + np.uint32(1)] > high:
            listed[np.uint64(left), ROW] = row
            listed[np.uint64(left), COLUMN] = column
            listed[np.uint64(left), SOURCE] = listed[k, SOURCE]
            left += 1
            continue
        own_place = signed(row) - signed(states[home].first)
        states[home].latest = row
        f = front_of[column]
        origin = state = states[f]
        while state.latest != row:
            above = states[state.parent]
            slot = np.uint64(state.row_slot + signed(state.filled))
            fronts.rows[slot] = row
            fronts.places[slot] = own_place if state.parent == home else signed(above.filled) - (above.latest == row)
            state.filled += 1
            state.latest = row
            state = above
        entries.source[origin.entry_slot] = listed[k, SOURCE]
        entries.row[origin.entry_slot] = own_place if f == home else signed(origin.filled) - 1
        entries.column[origin.entry_slot] = column - origin.first
        origin.entry_slot += 1
    return left
