"""The symbolic factorisation: L's structure, the plans of the numerical phases, and the memory that they need."""

from functools import cached_property

import numpy as np

from ..._base.arrays import Integers, offsets
from ..._native.graphs import Graph
from .fronts import Entries, locate, panel_length
from .layout import lay_out
from .numeric import plan_factorization
from .schedule import SHARED_FRONT, Pass, Schedule
from .selected_inverse import plan_inversion
from .solve import SolvePlan
from .supernodes import Supernodes, front_time
from .tiles import triangle_length

_FEW_NUMBERS = 2**20  # a closer bound than their sum isn't worth its time


def bytes_to_factor(supernodes: Supernodes) -> int:
    """L, its index arrays and the workspace of a factorisation."""
    _, width, size, parent, entries = supernodes
    panels = panel_length(width, size).sum(dtype=float)
    return int(8 * (panels + _peak_updates(parent, triangle_length(size + 1)) + size.sum()) + 8 * entries.sum())


def _peak_updates(parent: Integers, areas: Integers) -> float:
    """The most numbers that fronts of these areas hold at once, as they pass up the tree, with threads' slack."""
    if (total := float(areas.sum(dtype=float))) < _FEW_NUMBERS:
        return total
    consumed = np.bincount(parent + 1, areas, len(parent) + 1)[1:]
    return min(1.5 * float((np.cumsum(areas - consumed) + consumed).max()), total)


class SymbolicFactor:
    """All that the numerical phases need to know of a pattern. Factors share it, and never change it.

    Attributes
    ----------
    nodes, column_of
        The node of each of L's columns, and the column of each node.
    parent
        Each front's parent in the supernodal elimination tree, or −1.
    fronts, entries
        Each front's rows, and the places in it of J's entries below the diagonal.
    schedule
        The tasks of a factorisation or a selected inverse.
    """

    def __init__(self, graph: Graph, supernodes: Supernodes) -> None:
        self.nodes = supernodes.nodes
        self.parent = supernodes.parent
        self.fronts, self.entries, self.column_of = lay_out(graph, supernodes)
        width = self.fronts.width
        size = self.fronts.size
        self.schedule = Schedule(self.parent, front_time(width.astype(float), size.astype(float)), SHARED_FRONT)

    @cached_property
    def solve_plan(self) -> SolvePlan:
        return SolvePlan(self.fronts, self.parent, self.nodes, self.column_of)

    @cached_property
    def factor_plan(self) -> Pass:
        return plan_factorization(self.fronts, self.schedule)

    @cached_property
    def inverse_plan(self) -> Pass:
        return plan_inversion(self.fronts, self.schedule)

    @cached_property
    def pivot_offsets(self) -> Integers:
        fronts = self.fronts
        front = np.repeat(np.arange(len(fronts.width)), fronts.width)
        return fronts.panel_start[front] + panel_length(np.arange(len(front)) - fronts.first[front], fronts.size[front])

    def select(self, rows: Integers, columns: Integers) -> tuple[Entries, Integers]:
        """The entries at these pairs of nodes that L stores, and which of the pairs those are."""
        front, row, column = locate(self.fronts, self.column_of[rows], self.column_of[columns])
        stored = np.flatnonzero(front >= 0)
        stored = stored[np.argsort(front[stored], kind="stable")]
        start = offsets(np.bincount(front[stored], minlength=len(self.fronts.width)))
        places = (array[stored].astype(self.fronts.places.dtype) for array in (row, column))
        return Entries(start, stored.astype(np.uint32), *places), stored
