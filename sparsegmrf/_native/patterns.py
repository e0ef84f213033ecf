"""Products that are wanted only at a pattern's stored entries."""

import numpy as np

from .._base.arrays import Floats, for_kernels
from .._base.matrix import Symmetric
from .._runtime.blas_threads import single_threaded_blas
from .graphs import Graph, graph_of
from .jit import kernel
from .limits import DENSE_LIMIT

# Up to this many products take NumPy less time than loading a kernel does.
_FEW = 4096


def add_outer(pattern: Symmetric, values: Floats, left: Floats, right: Floats) -> Floats:
    """Add left @ rightᵀ to `values` in place, and return them. Both are of shape (n,) or (n, k)."""
    left, right = (for_kernels(part.reshape(pattern.n, -1)) for part in (left, right))
    if len(values) * left.shape[1] <= _FEW:
        values += (left[pattern.rows()] * right[pattern.indices]).sum(axis=1)
    elif pattern.n <= DENSE_LIMIT:
        with single_threaded_blas():
            values += (left @ right.T)[pattern.rows(), pattern.indices]
    else:
        _add_outer(graph_of(pattern), values, left, right)
    return values


@kernel
def _add_outer(graph: Graph, values: Floats, left: Floats, right: Floats) -> None:
    for row in range(np.uint64(len(left))):
        for entry in range(graph.start[row], graph.start[row + np.uint64(1)]):
            column = graph.neighbours[entry]
            total = 0.0
            for k in range(np.uint64(left.shape[1])):
                total += left[row, k] * right[column, k]
            values[entry] += total
