"""Two passes on a forest of vector nodes, which on a chain are a Kalman filter and its smoother in information form.

Node i sends from the precision Pᵢ = LᵢLᵢᵀ. With Bᵢ = Jₚᵢ Lᵢ⁻ᵀ it tells its parent p the precision −BᵢBᵢᵀ, so Lᵢ and Bᵢ
are the columns of a Cholesky factor without fill outside the blocks. On the way back,

    Σᵢ = Lᵢ⁻ᵀ (I + Bᵢᵀ Σₚ Bᵢ) Lᵢ⁻¹.
"""

from typing import NamedTuple

import numpy as np

from ...._base.arrays import Floats, Integers, inner, offsets
from ...._base.matrix import Symmetric
from ...._native.block import block
from ...._native.graphs import Graph, graph_of
from ...._native.jit import kernel, signed
from ...diagnostics.decomposition import SAFE, Decomposition
from ..edges import Pruning
from .algebra import (
    cholesky,
    clear,
    set_identity,
    solve_backward,
    solve_both_sides,
    solve_forward,
    subtract_ab,
    subtract_abt,
    subtract_atb,
)
from .nodes import VectorNodes


class _Tree(NamedTuple):
    order: Integers  # children before their parents
    parent: Integers  # or −1
    below_at: Integers  # where each node's B starts


class _Columns(NamedTuple):
    own: Floats  # each node's L
    below: Floats  # each node's B


class BlockForest(Decomposition):
    """`diagonal` is that of the matrix."""

    def __init__(self, matrix: Symmetric, diagonal: Floats, nodes: VectorNodes, pruning: Pruning) -> None:
        self._graph = graph_of(matrix)
        self._diagonal = diagonal
        self._layout = nodes
        parent_sizes = np.where(pruning.parent >= 0, nodes.sizes[pruning.parent], 0)
        self._tree = _Tree(pruning.order, pruning.parent, offsets(nodes.sizes * parent_sizes))
        self.nodes = nodes.rows_of(pruning.order)

    def decompose(self, values: Floats) -> int:
        self._columns = _Columns(np.zeros(self._layout.square[-1]), np.zeros(self._tree.below_at[-1]))
        self._covariances: Floats | None = None
        return _send_up(self._graph, values, self._layout, self._tree, self._columns)

    def pivots(self) -> Floats:
        return self._columns.own[self._layout.diagonal][self.nodes]

    def apply(self, b: Floats, *, lower: bool = True, upper: bool = True) -> Floats:
        x = np.array(b, order="C")
        if x.size:
            _pass(self._layout, self._tree, self._columns, x.reshape(len(x), -1), lower, upper)
        return x

    def probe(self, matrix: Symmetric) -> bool:
        # The covariances are wanted anyway, and they give trace(Ĵ⁻¹) itself.
        return inner(self._diagonal, self.covariances()[self._layout.diagonal]) < 1 / SAFE

    def covariances(self) -> Floats:
        if self._covariances is None:
            self._covariances = np.empty(len(self._columns.own))
            work = np.empty(np.diff(self._tree.below_at).max(initial=0))
            _spread_covariances(self._layout, self._tree, self._columns, self._covariances, work)
        return self._covariances


@kernel
def _send_up(graph: Graph, values: Floats, nodes: VectorNodes, tree: _Tree, columns: _Columns) -> int:
    """The columns start at zero. Returns the first one whose pivot isn't positive, or −1."""
    done = 0
    for i in tree.order:
        size = nodes.sizes[i]
        first = nodes.first[i]
        parent = tree.parent[i]
        parent_size = nodes.sizes[parent] if parent >= 0 else 0
        parent_first = nodes.first[parent] if parent >= 0 else 0
        own = block(columns.own, nodes.square[i], size)
        below = block(columns.below, tree.below_at[i], parent_size)
        for j in range(size):
            for entry in range(graph.start[first + j], graph.start[first + j + 1]):
                row = signed(graph.neighbours[entry])
                if first <= row < first + size:
                    own[row - first, j] += values[entry]
                elif parent_first <= row < parent_first + parent_size:
                    below[row - parent_first, j] = values[entry]
        failed = cholesky(own, size)
        if failed >= 0:
            return done + failed
        done += size
        if parent >= 0:
            solve_forward(below, own, parent_size, size)
            receiver = block(columns.own, nodes.square[parent], parent_size)
            subtract_abt(receiver, below, below, parent_size, parent_size, size)
    return -1


@kernel
def _pass(nodes: VectorNodes, tree: _Tree, columns: _Columns, x: Floats, up: bool, down: bool) -> None:
    k = x.shape[1]
    for place in range(len(tree.order) if up else 0):
        i = tree.order[place]
        size = nodes.sizes[i]
        parent = tree.parent[i]
        part = block(x, nodes.first[i] * k, k)
        solve_forward(part, block(columns.own, nodes.square[i], size), k, size)
        if parent >= 0:
            below = block(columns.below, tree.below_at[i], nodes.sizes[parent])
            subtract_abt(block(x, nodes.first[parent] * k, k), part, below, k, nodes.sizes[parent], size)
    for place in range(len(tree.order) - 1 if down else -1, -1, -1):
        i = tree.order[place]
        size = nodes.sizes[i]
        parent = tree.parent[i]
        part = block(x, nodes.first[i] * k, k)
        if parent >= 0:
            below = block(columns.below, tree.below_at[i], nodes.sizes[parent])
            subtract_ab(part, block(x, nodes.first[parent] * k, k), below, k, size, nodes.sizes[parent])
        solve_backward(part, block(columns.own, nodes.square[i], size), k, size)


@kernel
def _spread_covariances(nodes: VectorNodes, tree: _Tree, columns: _Columns, covariances: Floats, work: Floats) -> None:
    for place in range(len(tree.order) - 1, -1, -1):
        i = tree.order[place]
        size = nodes.sizes[i]
        parent = tree.parent[i]
        covariance = block(covariances, nodes.square[i], size)
        set_identity(covariance, 1.0, size)
        if parent >= 0:
            parent_size = nodes.sizes[parent]
            below = block(columns.below, tree.below_at[i], parent_size)
            product = block(work, 0, parent_size)
            clear(product, parent_size * size)
            inherited = block(covariances, nodes.square[parent], parent_size)
            subtract_ab(product, inherited, below, parent_size, size, parent_size)
            subtract_atb(covariance, below, product, size, size, parent_size)
        solve_both_sides(covariance, block(columns.own, nodes.square[i], size), size)
