"""Belief propagation on a forest: one pass from the leaves to the roots, and one back.

That is a Cholesky factorisation without fill, in which a node's pivot is the precision that it sends from. As
a `Decomposition` it gets the engine's own test of definiteness and its witnesses.
"""

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._base.matrix import Symmetric
from ..._native.jit import kernel
from ..diagnostics.decomposition import InPlaceDecomposition
from .edges import Pruning


class Forest(InPlaceDecomposition):
    def __init__(self, matrix: Symmetric, pruning: Pruning) -> None:
        self.nodes = pruning.order.astype(np.intp)
        column_of = np.empty(matrix.n, np.int64)
        column_of[self.nodes] = np.arange(matrix.n)
        parent = pruning.parent[self.nodes]
        self._parent = np.where(parent >= 0, column_of[parent], -1)
        self._diagonal_at = matrix.find(self.nodes, self.nodes)
        self._coupling_at = matrix.find(self.nodes, np.where(parent >= 0, parent, self.nodes))

    def decompose(self, values: Floats) -> int:
        self._root = values[self._diagonal_at]
        self._gain = values[self._coupling_at]
        return _send_up(self._parent, self._root, self._gain)

    def pivots(self) -> Floats:
        return self._root

    def sweep(self, x: Floats, *, lower: bool, upper: bool) -> None:
        _pass(self._parent, self._root, self._gain, x, lower, upper)

    def covariances(self) -> Floats:
        result = self._root**-2
        _spread_variances(self._parent, self._gain, result)
        return self.unpermuted(result)


@kernel
def _send_up(parent: Integers, pivot: Floats, coupling: Floats) -> int:
    """Turn the diagonal into the pivots' roots, and the couplings to the parents into gains."""
    for i in range(len(parent)):
        if not pivot[i] > 0.0:
            return i
        if parent[i] >= 0:
            gain = -coupling[i] / pivot[i]
            pivot[parent[i]] += gain * coupling[i]
            coupling[i] = gain
        pivot[i] = np.sqrt(pivot[i])
    return -1


@kernel
def _pass(parent: Integers, root: Floats, gain: Floats, x: Floats, up: bool, down: bool) -> None:
    for i in range(len(parent) if up else 0):
        for k in range(x.shape[1]):
            if parent[i] >= 0:
                x[parent[i], k] += gain[i] * x[i, k]
            x[i, k] /= root[i]
    for i in range(len(parent) - 1 if down else -1, -1, -1):
        for k in range(x.shape[1]):
            x[i, k] /= root[i]
            if parent[i] >= 0:
                x[i, k] += gain[i] * x[parent[i], k]


@kernel
def _spread_variances(parent: Integers, gain: Floats, variances: Floats) -> None:
    for i in range(len(parent) - 1, -1, -1):
        if parent[i] >= 0:
            variances[i] += gain[i] * variances[parent[i]] * gain[i]
