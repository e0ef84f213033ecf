"""The numbers of a supernodal factor, and the kernels' entry points on them."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, Integers, for_kernels, inner, offsets, ranges
from ..._base.matrix import Symmetric
from ..._native.graphs import row_spans
from ..._runtime.memory import require_memory
from ..._runtime.task_graph import parallel_map
from ..diagnostics.decomposition import SAFE, Decomposition
from .fronts import Entries, fill_panels
from .numeric import Outcome, factorize
from .selected_inverse import invert
from .solve_block import multiply_upper
from .solve_vector import OVERRUN
from .symbolic import SymbolicFactor
from .whole_inverse import invert_wholly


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
        symbolic = self.supernodal().symbolic
        wanted = symbolic.entries
        diagonal, values = self.supernodal().invert(wanted, len(pattern.indices))
        values[mirror()[wanted.source]] = values[wanted.source]
        values[symbolic.fronts.diagonal] = diagonal[symbolic.nodes]
        return diagonal, values


class Supernodal(Invertible):
    """L as one dense panel for each front, in a single array."""

    probes_for_free = True

    def __init__(self, symbolic: SymbolicFactor) -> None:
        self.symbolic = symbolic
        self.nodes = symbolic.nodes
        self._panels = np.empty(int(symbolic.fronts.panel_start[-1]) + OVERRUN)
        self._outcome = Outcome(-1, np.inf, False)

    def decompose(self, values: Floats) -> int:
        if not self._panels.flags.writeable:  # unpickled from a read-only memory map
            self._panels = np.empty(len(self._panels))
        self._panels[-OVERRUN:] = 0.0
        symbolic = self.symbolic
        self._outcome = factorize(symbolic.fronts, symbolic.entries, symbolic.factor_plan, values, self._panels)
        return self._outcome.failed

    def supernodal(self) -> "Supernodal":
        return self

    def adopt(self, L: sp.csc_array, permutation: Integers) -> None:
        """Take over another solver's L, for the ordering that was analysed."""
        start, rows = (np.require(array, np.int64, ["W"]) for array in (L.indptr, L.indices))
        ours = self.symbolic.column_of[permutation]
        fronts = self.symbolic.fronts
        self._panels[:] = 0.0
        fill_panels(fronts, start, rows, L.data, ours, np.argsort(ours), self._panels, np.empty_like(ours))

    def copy(self) -> "Supernodal":
        twin = Supernodal(self.symbolic)
        twin._panels[:] = self._panels
        twin._outcome = self._outcome
        return twin

    def entries_to_change(self) -> Floats:
        """L's own numbers, for an update in place."""
        if not self._panels.flags.writeable:
            self._panels = self._panels.copy()
        return self._panels

    def pivots(self) -> Floats:
        return self._panels[self.symbolic.pivot_offsets]

    def inflation(self, matrix: Symmetric, variances: Floats) -> float:
        def share(span: tuple[int, int]) -> float:
            columns = slice(*span)
            return inner(matrix.data.take(self.symbolic.fronts.diagonal[columns]), variances.take(self.nodes[columns]))

        return sum(parallel_map(share, _gather_spans(matrix.n)))

    def probe(self, matrix: Symmetric) -> bool:
        return self._outcome.bound < 1 / SAFE

    def apply(self, b: Floats, *, lower: bool = True, upper: bool = True) -> Floats:
        if b.shape[1:] == (1,):
            return self.apply(b[:, 0], lower=lower, upper=upper)[:, None]
        if b.shape[1:] == (2,):
            # Two columns leave most of a vector's lanes empty.
            return np.column_stack([self.apply(column, lower=lower, upper=upper) for column in b.T])
        if not b.size:
            return np.empty(b.shape)
        return self.symbolic.solve_plan.run(self._panels, for_kernels(b), lower, upper)

    def unpermuted(self, x: Floats) -> Floats:
        result = np.empty(x.shape)

        def gather(span: tuple[int, int]) -> None:
            nodes = slice(*span)
            # The default mode would write to a buffer first.
            x.take(self.symbolic.column_of[nodes], axis=0, out=result[nodes], mode="clip")

        parallel_map(gather, _gather_spans(len(x)))
        return result

    def multiply_upper(self, x: Floats) -> Floats:
        """Lᵀx, in the caller's order."""
        result = np.ascontiguousarray(x.take(self.nodes, axis=0))
        if result.size:
            multiply_upper(self.symbolic.fronts, self._panels, result.reshape(len(x), -1))
        return self.unpermuted(result)

    def invert(self, wanted: Entries | None = None, count: int = 0) -> tuple[Floats, Floats]:
        """The diagonal of J⁻¹ by node, and an array of `count` numbers that holds the wanted entries."""
        symbolic = self.symbolic
        values = np.zeros(count)
        wanted = wanted or Entries(np.zeros(len(symbolic.entries.start), np.int64), *symbolic.entries[1:])
        diagonal = invert(symbolic.fronts, symbolic.inverse_plan, self._panels, wanted, values, self._outcome.moderate)
        return self.unpermuted(diagonal), values

    def inverse_block(self, nodes: Integers) -> Floats:
        columns = self.symbolic.column_of[nodes].astype(np.uint32)
        return invert_wholly(self.symbolic.fronts, self._panels, columns)

    def lower(self, permutation: Integers) -> sp.csc_array:
        """L for `permutation`, an ordering with the same elimination tree."""
        fronts = self.symbolic.fronts
        n = len(self.nodes)
        require_memory(48 * len(self._panels), "L as a SciPy matrix")
        rank = np.empty(n, np.int32)
        rank[self.symbolic.column_of[permutation]] = np.arange(n)
        # Every front's rows in one list, of which each column takes a tail.
        front_start = offsets(fronts.size)
        below = fronts.size - fronts.width
        rows = np.empty(front_start[-1], np.int32)
        rows[ranges(front_start[:-1], fronts.width)] = rank
        rows[ranges(front_start[:-1] + fronts.width, below)] = rank[fronts.rows[ranges(fronts.row_start[:-1], below)]]
        columns = self.symbolic.column_of[permutation]
        front = np.repeat(np.arange(len(fronts.width)), fronts.width)[columns]
        place = columns - fronts.first[front]
        lengths = fronts.size[front] - place
        values = self._panels[ranges(self.symbolic.pivot_offsets[columns], lengths)]
        arrays = values, rows[ranges(front_start[front] + place, lengths)], offsets(lengths)
        result = sp.csc_array(arrays, shape=(n, n))
        result.eliminate_zeros()
        result.sort_indices()
        return result


def _gather_spans(n: int) -> list[tuple[int, int]]:
    """NumPy widens the positions that it is given, so short spans save memory as well as time."""
    return row_spans(n, 3 * n)
