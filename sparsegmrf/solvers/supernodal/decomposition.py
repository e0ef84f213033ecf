"""The supernodal factor's structure and storage, tying the kernels together."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, Integers, for_kernels, inner, offsets, ranges
from ..._base.matrix import Symmetric
from ..._native.graphs import Graph
from ..._runtime.memory import require_memory
from ..diagnostics.decomposition import SAFE, Decomposition
from .fronts import Entries, fill_panels, lay_out, locate, panel_length
from .numeric import Outcome, factorize
from .schedule import SHARED_FRONT, Schedule, Slots
from .selected_inverse import invert, square_length
from .solve import Sweeps
from .solve_block import multiply_upper
from .solve_vector import OVERRUN
from .supernodes import Supernodes, front_time
from .tiles import triangle_length
from .whole_inverse import invert_wholly

_FEW_NUMBERS = 2**20  # a closer bound than their sum isn't worth its time


def bytes_to_factor(supernodes: Supernodes) -> int:
    """L, its index arrays and the workspace of a factorisation."""
    _, width, size, parent, entries = supernodes
    panels = panel_length(width, size).sum(dtype=float)
    return int(8 * (panels + _waiting(parent, triangle_length(size + 1)) + size.sum()) + 12 * entries.sum())


def _waiting(parent: Integers, areas: Integers) -> float:
    """The most numbers that fronts of these areas hold at once, as they pass up the tree, with threads' slack."""
    if (total := float(areas.sum(dtype=float))) < _FEW_NUMBERS:
        return total
    consumed = np.bincount(parent + 1, areas, len(parent) + 1)[1:]
    return min(1.5 * float((np.cumsum(areas - consumed) + consumed).max()), total)


class Structure:
    """All that the numerical phases need to know of a pattern. Factors share it, and never change it."""

    def __init__(self, graph: Graph, supernodes: Supernodes) -> None:
        self.nodes, self._parent = supernodes.nodes, supernodes.parent
        self.fronts, self.entries, self.column_of = lay_out(graph, supernodes)
        width, size = self.fronts.width, self.fronts.size
        self.schedule = Schedule(self._parent, front_time(width.astype(float), size.astype(float)), SHARED_FRONT)

    @cached_property
    def sweeps(self) -> Sweeps:
        return Sweeps(self.fronts, self._parent, self.nodes, self.column_of)

    @cached_property
    def front_slots(self) -> Slots:
        return self.schedule.plan(triangle_length(self.fronts.size + 1))

    @cached_property
    def inverse_slots(self) -> Slots:
        return self.schedule.plan(square_length(self.fronts.size))

    @cached_property
    def bytes_to_invert(self) -> float:
        return 8 * _waiting(self._parent, square_length(self.fronts.size))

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
        return Entries(start, *(array.astype(np.uint32) for array in (stored, row[stored], column[stored]))), stored


class Invertible(Decomposition):
    """A decomposition that can stand behind a `CholeskyFactor`."""

    @abstractmethod
    def supernodal(self) -> "Supernodal":
        """The same L in our own layout."""

    @abstractmethod
    def copy(self) -> "Invertible":
        """One that pickles, and that a refactorisation of this one leaves alone."""

    def inflation(self, matrix: Symmetric, variances: Floats) -> float:
        """Σ JᵢᵢΣᵢᵢ, by which rounding errors grow."""
        return inner(matrix.diagonal(), variances)

    def variances(self) -> Floats:
        return self.supernodal().invert()[0]

    def covariances(self, pattern: Symmetric, mirror: Callable[[], Integers]) -> tuple[Floats, Floats]:
        """The diagonal of J⁻¹, and its entries on the analysed pattern."""
        wanted = self.supernodal().structure.entries
        diagonal, values = self.supernodal().invert(wanted, len(pattern.indices))
        values[mirror()[wanted.source]] = values[wanted.source]
        return diagonal, values


class Supernodal(Invertible):
    probes_for_free = True

    def __init__(self, structure: Structure) -> None:
        self.structure, self.nodes = structure, structure.nodes
        self._panels = np.empty(int(structure.fronts.panel_start[-1]) + OVERRUN)
        self._outcome = Outcome(-1, np.inf, False)

    def decompose(self, values: Floats) -> int:
        if not self._panels.flags.writeable:  # unpickled from a read-only memory map
            self._panels = np.empty(len(self._panels))
        s, self._panels[-OVERRUN:] = self.structure, 0.0
        self._outcome = factorize(s.fronts, s.entries, s.schedule, s.front_slots, values, self._panels)
        return self._outcome.failed

    def supernodal(self) -> "Supernodal":
        return self

    def adopt(self, L: sp.csc_array, permutation: Integers) -> None:
        """Take over another solver's L, for the ordering that was analysed."""
        start, rows = (np.require(array, np.int64, ["W"]) for array in (L.indptr, L.indices))
        ours, fronts = self.structure.column_of[permutation], self.structure.fronts
        self._panels[:] = 0.0
        fill_panels(fronts, start, rows, L.data, ours, np.argsort(ours), self._panels, np.empty_like(ours))

    def copy(self) -> "Supernodal":
        twin = Supernodal(self.structure)
        twin._panels[:], twin._outcome = self._panels, self._outcome
        return twin

    def pivots(self) -> Floats:
        return self._panels[self.structure.pivot_offsets]

    def inflation(self, matrix: Symmetric, variances: Floats) -> float:
        return inner(matrix.data.take(self.structure.fronts.diagonal), variances.take(self.nodes))

    def probe(self, matrix: Symmetric) -> bool:
        return self._outcome.bound < 1 / SAFE

    def apply(self, b: Floats, *, lower: bool = True, upper: bool = True) -> Floats:
        if b.shape[1:] == (2,):
            # Two columns leave most of a vector's lanes empty.
            return np.column_stack([self.apply(column, lower=lower, upper=upper) for column in b.T])
        if not b.size:
            return np.empty(b.shape)
        columns = for_kernels(b).reshape(len(b), -1)
        return self.structure.sweeps.run(self._panels, columns, lower, upper).reshape(b.shape)

    def unpermuted(self, x: Floats) -> Floats:
        return x.take(self.structure.column_of, axis=0)

    def multiply_upper(self, x: Floats) -> Floats:
        """Lᵀx, in the caller's order."""
        result = np.ascontiguousarray(x.take(self.nodes, axis=0))
        if result.size:
            multiply_upper(self.structure.fronts, self._panels, result.reshape(len(x), -1))
        return self.unpermuted(result)

    def invert(self, wanted: Entries | None = None, count: int = 0) -> tuple[Floats, Floats]:
        """The diagonal of J⁻¹ by node, and an array of `count` numbers that holds the wanted entries."""
        s, values = self.structure, np.zeros(count)
        require_memory(s.bytes_to_invert, "The selected inverse")
        wanted = wanted or Entries(np.zeros(len(s.entries.start), np.int64), *s.entries[1:])
        diagonal = invert(s.fronts, s.schedule, s.inverse_slots, self._panels, wanted, values, self._outcome.moderate)
        return self.unpermuted(diagonal), values

    def inverse_block(self, nodes: Integers) -> Floats:
        columns = self.structure.column_of[nodes].astype(np.uint32)
        return invert_wholly(self.structure.fronts, self._panels, columns)

    def lower(self, permutation: Integers) -> sp.csc_array:
        """L for `permutation`, an ordering with the same elimination tree."""
        fronts, n = self.structure.fronts, len(self.nodes)
        require_memory(48 * len(self._panels), "L as a SciPy matrix")
        rank = np.empty(n, np.int32)
        rank[self.structure.column_of[permutation]] = np.arange(n)
        # Every front's rows in one list, of which each column takes a tail.
        front_start = offsets(fronts.size)
        below = fronts.size - fronts.width
        rows = np.empty(front_start[-1], np.int32)
        rows[ranges(front_start[:-1], fronts.width)] = rank
        rows[ranges(front_start[:-1] + fronts.width, below)] = rank[fronts.rows[ranges(fronts.row_start[:-1], below)]]
        columns = self.structure.column_of[permutation]
        front = np.repeat(np.arange(len(fronts.width)), fronts.width)[columns]
        place = columns - fronts.first[front]
        lengths = fronts.size[front] - place
        values = self._panels[ranges(self.structure.pivot_offsets[columns], lengths)]
        arrays = values, rows[ranges(front_start[front] + place, lengths)], offsets(lengths)
        result = sp.csc_array(arrays, shape=(n, n))
        result.eliminate_zeros()
        result.sort_indices()
        return result
