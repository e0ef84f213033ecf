"""A whole J on one process, as the stopping rule sees it."""

import numpy as np

from ..._base.arrays import Floats, for_kernels, inner
from ..._base.matrix import Symmetric
from ..._native.graphs import Graph, graph_of, row_spans
from ..._native.jit import kernel
from ..._runtime.task_graph import parallel_map
from ..diagnostics.decomposition import fixed_noise


class AllRows:
    def __init__(self, matrix: Symmetric, diagonal: Floats) -> None:
        self._matrix = matrix
        self.diagonal = diagonal

    @property
    def lengths(self) -> Floats:
        return np.diff(self._matrix.indptr).astype(np.float64)

    def __matmul__(self, x: Floats) -> Floats:
        return self._matrix.csr() @ x

    def residual_and_coupling(self, x: Floats, b: Floats) -> tuple[Floats, Floats]:
        matrix = self._matrix
        residual = np.empty(matrix.n)
        coupling = np.empty(matrix.n)
        arguments = graph_of(matrix), matrix.data, for_kernels(x), for_kernels(b), residual, coupling
        parallel_map(lambda span: _sweep(*arguments, *span), row_spans(matrix.n, len(matrix.data)))
        return residual, coupling

    def dot(self, a: Floats, b: Floats) -> float:
        return inner(a, b)

    def largest(self, value: float) -> float:
        return float(value)

    def noise(self) -> Floats:
        return fixed_noise(self._matrix.n)


@kernel
def _sweep(
    graph: Graph, values: Floats, x: Floats, b: Floats, residual: Floats, coupling: Floats, low: int, high: int
) -> None:
    for row in range(np.uint64(low), np.uint64(high)):
        total = 0.0
        others = 0.0
        for k in range(graph.start[row], graph.start[row + np.uint64(1)]):
            term = values[k] * x[graph.neighbours[k]]
            total += term
            others += 0.0 if graph.neighbours[k] == row else abs(term)
        residual[row] = b[row] - total
        coupling[row] = others
