"""J = L D Lᵀ for a narrow band, such as a time series, whose fronts would hold mostly zeros.

Row i of the storage is 1 / Dᵢ and then Lᵢ,ᵢ₋₁, Lᵢ,ᵢ₋₂, …. Without square roots, one pivot soon leads to the next.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, Integers
from ..._base.matrix import Symmetric
from ..._native.block import block
from ..._native.graphs import Graph, graph_of
from ..._native.jit import kernel, signed
from ..._runtime.locks import Once
from .decomposition import Invertible, Supernodal

# At a width of 10 the fronts drew level. Below this length, a second set of kernels isn't worth loading.
_WIDEST = 8
_SHORTEST = 1000


def band_width(pattern: Symmetric) -> int | None:
    """How far the entries reach from the diagonal, if that is little enough."""
    # The first row rules out most other patterns at once.
    if pattern.n < _SHORTEST or pattern.indices[pattern.indptr[1] - 1] > _WIDEST:
        return None
    reach = np.arange(pattern.n, dtype=np.int32)
    reach -= pattern.indices.take(pattern.indptr[:-1])
    width = int(reach.max())
    return max(width, 1) if width <= _WIDEST else None


def cost_of_full_band(pattern: Symmetric, width: int) -> tuple[int, float] | None:
    """L's entries and its flops, if J stores its whole band. No ordering can do better then, as there is no fill."""
    counts = width + 1
    nnz = pattern.n * counts - width * counts // 2
    if len(pattern.indices) + pattern.n != 2 * nnz:
        return None
    return nnz, float((pattern.n - width) * counts**2 + width * counts * (2 * width + 1) // 6)


class Band(Invertible):
    def __init__(self, pattern: Symmetric, width: int, allocate: Callable[[], Supernodal]) -> None:
        self._pattern = pattern
        self._allocate = allocate
        self.width = width
        self.nodes = np.arange(pattern.n)
        self._rows = np.empty((pattern.n, width + 1))
        self._fronts: Once[Supernodal] = Once()

    def decompose(self, values: Floats) -> int:
        self._rows = np.require(self._rows, requirements="W")
        self._fronts = Once()
        return _factor(graph_of(self._pattern), values, self._rows)

    def entries_to_change(self) -> Floats:
        """The rows in one array, for an update in place."""
        self._rows = np.require(self._rows, requirements="W")
        self._fronts.value = None
        return self._rows.reshape(-1)

    def pivots(self) -> Floats:
        return self._rows[:, 0] ** -0.5

    def apply(self, b: Floats, *, lower: bool = True, upper: bool = True) -> Floats:
        x = np.array(b, order="C")
        if x.ndim == 1 and lower and upper:
            _solve_one(self._rows, x)
        elif x.size:
            _sweep(self._rows, x.reshape(len(x), -1), lower, upper)
        return x

    def variances(self) -> Floats:
        return self._inverse()[:, 0].copy()

    def covariances(self, pattern: Symmetric, mirror: Callable[[], Integers]) -> tuple[Floats, Floats]:
        sigma = self._inverse()
        rows = pattern.rows()
        return sigma[:, 0], sigma[np.minimum(rows, pattern.indices), np.abs(rows - pattern.indices)]

    def supernodal(self) -> Supernodal:
        def convert() -> Supernodal:
            n, length = self._rows.shape
            diagonals = [np.ones(n), *(self._rows[d:, d] for d in range(1, length))]
            L = sp.diags_array(diagonals, offsets=-np.arange(length), format="csc") @ sp.diags_array(self.pivots())
            result = self._allocate()
            result.adopt(L.tocsc(), self.nodes)
            return result

        return self._fronts.get(convert)

    def copy(self) -> "Band":
        twin = Band(self._pattern, self.width, self._allocate)
        twin._rows[:] = self._rows
        return twin

    def _inverse(self) -> Floats:
        """Row i is Σᵢᵢ, Σᵢ,ᵢ₊₁, …"""
        _invert(self._rows, sigma := np.zeros(self._rows.shape))
        return sigma


@kernel
def _factor(graph: Graph, values: Floats, rows: Floats) -> int:
    n, length = rows.shape
    L = block(rows, 0, length)
    for i in range(n):
        reach = min(length - 1, i)
        k = signed(graph.start[i])
        # First the row of L D, from left to right.
        for d in range(length - 1, -1, -1):
            stored = signed(graph.neighbours[k]) == i - d
            value = values[k] if stored else 0.0
            k += stored
            if d:
                for e in range(d + 1, reach + 1):
                    value -= L[e, i] * L[e - d, i - d]
                L[d, i] = value
        for d in range(reach, 0, -1):
            entry = L[d, i] * L[0, i - d]
            value -= L[d, i] * entry
            L[d, i] = entry
        if not value > 0.0:
            return i
        L[0, i] = 1.0 / value
    return -1


@kernel
def _solve_one(rows: Floats, values: Floats) -> None:
    """Each row waits for the one before, so that stays in a register."""
    n, length = rows.shape
    L = block(rows, 0, length)
    x = block(values, 0, 1)
    latest = 0.0
    for i in range(n):
        value = x[0, i]
        d = min(length - 1, i)
        while d > 1:
            value -= L[d, i] * x[0, i - d]
            d -= 1
        x[0, i] = latest = value - L[1, i] * latest
    coupling = 0.0
    for i in range(n - 1, -1, -1):
        value = x[0, i] * L[0, i]
        d = min(length - 1, n - 1 - i)
        while d > 1:
            value -= L[d, i + d] * x[0, i + d]
            d -= 1
        x[0, i] = latest = value - coupling * latest
        coupling = L[1, i]


@kernel
def _sweep(rows: Floats, values: Floats, lower: bool, upper: bool) -> None:
    (n, length), count = rows.shape, values.shape[1]
    L = block(rows, 0, length)
    x = block(values, 0, count)
    for i in range(n if lower else 0):
        for c in range(count):
            value = x[c, i]
            for d in range(min(length - 1, i), 0, -1):
                value -= L[d, i] * x[c, i - d]
            x[c, i] = value
    for i in range(n - 1, -1, -1):
        scale = L[0, i] if lower and upper else np.sqrt(L[0, i])
        reach = min(length - 1, n - 1 - i) if upper else 0
        for c in range(count):
            value = x[c, i] * scale
            for d in range(reach, 0, -1):
                value -= L[d, i + d] * x[c, i + d]
            x[c, i] = value


@kernel
def _invert(rows: Floats, result: Floats) -> None:
    """Takahashi's recurrence, from the last row up."""
    n, length = rows.shape
    L = block(rows, 0, length)
    sigma = block(result, 0, length)
    for i in range(n - 1, -1, -1):
        reach = min(length - 1, n - 1 - i)
        variance = L[0, i]
        for d in range(1, reach + 1):
            value = 0.0
            for e in range(1, reach + 1):
                value -= L[e, i + e] * sigma[abs(d - e), i + min(d, e)]
            sigma[d, i] = value
            variance -= L[d, i + d] * value
        sigma[0, i] = variance
