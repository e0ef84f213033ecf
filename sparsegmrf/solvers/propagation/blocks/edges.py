"""The edges between vector nodes, in coordinates in which each node's own block of J is the identity.

With Jᵢᵢ = RᵢRᵢᵀ, the coupling of two nodes is Cⱼᵢ = Rⱼ⁻¹ Jⱼᵢ Rᵢ⁻ᵀ, whose singular values are their canonical partial
correlations. Messages follow a change of a node's coordinates, so this alters no answer. It makes their changes and
priorities comparable, whatever the units of a node's entries.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...._base.arrays import Floats, Integers, offsets
from ...._base.matrix import Symmetric, adopt
from ...._native.block import block
from ...._native.graphs import Graph, graph_of
from ...._native.jit import kernel, routine, signed
from ....errors import ConvergenceError
from ...definiteness import definiteness_error_along
from ...diagnostics.decomposition import SAFE
from ..edges import Edges, edges_of
from .algebra import cholesky, clear, solve_backward, solve_forward, subtract_abt, transpose
from .nodes import VectorNodes, require_blocks


class BlockEdges(NamedTuple):
    """Node i's slot for j has Cⱼᵢ, and the message from j to i. Each `_at` says where a slot's numbers start."""

    nodes: VectorNodes
    # Its coupling is a bound on C's largest singular value, and a node's own block is its diagonal times I.
    slots: Edges
    root: Floats  # each node's R
    coupling: Floats
    coupling_at: Integers
    precision_at: Integers
    potential_at: Integers

    def workspace(self) -> Floats:
        """Six rows, each with room for any block."""
        return np.empty((6, self.nodes.largest**2))


def slots_of(matrix: Symmetric, nodes: VectorNodes) -> Edges:
    """The graph in which two nodes are joined if any entry of their block of J isn't zero. All its numbers are 1."""
    count = len(nodes.sizes)
    # Only the pages that get written cost memory.
    found = Graph(np.empty(count + 1, np.uint32), np.empty(len(matrix.data), np.uint32))
    used = _list_neighbours(graph_of(matrix), matrix.data, nodes.first, nodes.owners(), found, np.full(count, -1))
    arrays = np.ones(used), found.neighbours[:used].view(np.int32), found.start.view(np.int32)
    pattern = sp.csr_array(arrays, shape=(count, count))
    pattern.sort_indices()
    return edges_of(adopt(pattern))


def block_edges(matrix: Symmetric, diagonal: Floats, nodes: VectorNodes, slots: Edges) -> BlockEdges:
    """It raises if a node's own block isn't positive definite."""
    receivers = np.repeat(nodes.sizes, np.diff(slots.start))
    coupling_at = offsets(receivers * nodes.sizes[slots.neighbour])
    precision_at = offsets(receivers * receivers)
    require_blocks(2 * int(coupling_at[-1]) + 3 * int(precision_at[-1]))
    slots = slots._replace(coupling=np.empty(len(receivers)))
    root = np.zeros(nodes.square[-1])
    edges = BlockEdges(nodes, slots, root, np.zeros(coupling_at[-1]), coupling_at, precision_at, offsets(receivers))
    failed = _gather(graph_of(matrix), matrix.data, edges)
    if failed >= 0:
        message = f'The block of vector node {failed} is too near to singular. solver="cholesky" can tell whether J is.'
        raise _error_at(matrix, nodes, failed) or ConvergenceError(message)
    # Rounding lets a singular block through with a tiny pivot.
    shares = (root[nodes.diagonal] / np.sqrt(diagonal)) ** 2
    if shares.min(initial=1.0) < SAFE and (error := _error_at(matrix, nodes, nodes.owners()[shares.argmin()])):
        raise error
    _whiten(edges, edges.workspace())
    return edges


def _error_at(matrix: Symmetric, nodes: VectorNodes, node: int) -> Exception | None:
    """The error, if the softest direction of this node's own block shows J not to be definite."""
    rows = np.arange(nodes.first[node], nodes.first[node + 1])
    own = matrix.principal(rows).csr().toarray()
    scale = np.sqrt(np.where(own.diagonal() > 0, own.diagonal(), 1.0))
    direction = np.zeros(matrix.n)
    direction[rows] = np.linalg.eigh(own / scale / scale[:, None])[1][:, 0] / scale
    return definiteness_error_along(matrix, direction)


@kernel
def _list_neighbours(
    graph: Graph, values: Floats, first: Integers, owner: Integers, found: Graph, seen_from: Integers
) -> int:
    """Each node is among its own neighbours, which come in no order."""
    used = 0
    for i in range(len(seen_from)):
        found.start[i] = used
        found.neighbours[used] = i
        seen_from[i] = i
        used += 1
        for entry in range(graph.start[first[i]], graph.start[first[i + 1]]):
            j = owner[graph.neighbours[entry]]
            if seen_from[j] != i and values[entry] != 0.0:
                found.neighbours[used] = j
                seen_from[j] = i
                used += 1
    found.start[len(seen_from)] = used
    return used


@kernel
def _gather(graph: Graph, values: Floats, edges: BlockEdges) -> int:
    """Fill in R, and J's own blocks in the later slots. Returns the first node that has no R, or −1."""
    nodes = edges.nodes
    slots = edges.slots
    for i in range(len(nodes.sizes)):
        size = nodes.sizes[i]
        first = nodes.first[i]
        own = block(edges.root, nodes.square[i], size)
        for column in range(size):
            slot = signed(slots.later[i])
            for entry in range(graph.start[first + column], graph.start[first + column + 1]):
                row = signed(graph.neighbours[entry])
                if first <= row < first + size:
                    own[row - first, column] = values[entry]
                elif row > first and values[entry] != 0.0:
                    while nodes.first[signed(slots.neighbour[slot]) + 1] <= row:
                        slot += 1
                    j = slots.neighbour[slot]
                    coupling = block(edges.coupling, edges.coupling_at[slot], nodes.sizes[j])
                    coupling[row - nodes.first[j], column] = values[entry]
        if cholesky(own, size) >= 0:
            return i
    return -1


@kernel
def _whiten(edges: BlockEdges, work: Floats) -> None:
    """Turn J's blocks in the later slots into the couplings of both slots, and bound their singular values."""
    nodes = edges.nodes
    slots = edges.slots
    for i in range(len(nodes.sizes)):
        size = nodes.sizes[i]
        for slot in range(slots.later[i], slots.start[i + 1]):
            j = slots.neighbour[slot]
            other_size = nodes.sizes[j]
            there = block(edges.coupling, edges.coupling_at[slot], other_size)
            back = block(edges.coupling, edges.coupling_at[slots.opposite[slot]], size)
            solve_forward(there, block(edges.root, nodes.square[i], size), other_size, size)
            transpose(back, there, size, other_size)
            solve_forward(back, block(edges.root, nodes.square[j], other_size), size, other_size)
            transpose(there, back, other_size, size)
            # ‖CCᵀ‖ in the Frobenius norm is the root of the sum of the singular values' fourth powers.
            gram = block(work, 0, size)
            clear(gram, size * size)
            subtract_abt(gram, back, back, size, size, other_size)
            total = 0.0
            for k in range(size * size):
                total += gram[k, 0] * gram[k, 0]
            slots.coupling[slot] = slots.coupling[slots.opposite[slot]] = np.sqrt(np.sqrt(total))


@routine
def whiten_potential(edges: BlockEdges, x: Floats, i: int) -> None:
    """Take node i's part of a potential into these coordinates."""
    size = edges.nodes.sizes[i]
    solve_forward(block(x, edges.nodes.first[i], 1), block(edges.root, edges.nodes.square[i], size), 1, size)


@routine
def restore_mean(edges: BlockEdges, x: Floats, i: int) -> None:
    """Take node i's part of a mean back to J's own coordinates."""
    size = edges.nodes.sizes[i]
    solve_backward(block(x, edges.nodes.first[i], 1), block(edges.root, edges.nodes.square[i], size), 1, size)
