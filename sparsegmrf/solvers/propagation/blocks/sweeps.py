"""The preconditioner of `acceleration`, for block messages.

    M = (I − G)⁻ᵀ D (I − G)⁻¹,    Gⱼᵢ = −Cⱼᵢ Pᵢ∖ⱼ⁻¹ for i < j,    Dᵢ = Pᵢ⁻¹ (I − Σⱼ₍>ᵢ₎ Gᵢⱼ Gⱼᵢ),

where Gᵢⱼ is the gain of the message back. Dᵢ is symmetric only at a fixed point, so its symmetric part is taken.
M is positive definite once every Dᵢ is.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...._base.arrays import Floats
from ...._native.block import block
from ...._native.jit import kernel, signed
from .algebra import (
    cholesky,
    clear,
    copy,
    difference,
    set_identity,
    solve_backward,
    solve_forward,
    subtract_ab,
    subtract_abt,
    transpose,
)
from .edges import BlockEdges, restore_mean, whiten_potential
from .messages import believe_precision


class BlockSweeps(NamedTuple):
    edges: BlockEdges
    gain: Floats  # −Gⱼᵢ, where i's slot for j has Cⱼᵢ
    weight: Floats  # D

    def smooth(self, x: Floats) -> float:
        return _smooth(self, x, np.empty(self.edges.nodes.largest))


def block_sweeps(edges: BlockEdges, precision: Floats) -> BlockSweeps:
    """For messages whose beliefs are positive definite."""
    nodes = edges.nodes
    sweeps = BlockSweeps(edges, edges.coupling.copy(), np.empty(nodes.square[-1]))
    weak = np.empty(len(nodes.sizes), bool)
    _find_gains(sweeps, precision, edges.workspace())
    _find_weights(sweeps, precision, weak, edges.workspace())
    # A weak weight's eigenvalues are raised to the inverse of the node's own precision.
    for size, chosen in nodes.by_size(np.flatnonzero(weak)):
        entries = nodes.entries_of(chosen)
        values, vectors = np.linalg.eigh(sweeps.weight[entries].reshape(-1, size, size))
        vectors *= np.sqrt(np.maximum(values, 1 / edges.slots.diagonal[chosen, None]))[:, None, :]
        sweeps.weight[entries] = np.einsum("mik,mjk->mij", vectors, vectors).ravel()
    return sweeps


@kernel
def _find_gains(sweeps: BlockSweeps, held: Floats, work: Floats) -> None:
    edges = sweeps.edges
    for i in range(len(edges.nodes.sizes)):
        size = edges.nodes.sizes[i]
        precision = block(work, 0, size)
        cavity = block(work, work.shape[1], size)
        believe_precision(edges, held, i, precision)
        for slot in range(edges.slots.start[i], edges.slots.start[i + 1]):
            other_size = edges.nodes.sizes[edges.slots.neighbour[slot]]
            gain = block(sweeps.gain, edges.coupling_at[slot], other_size)
            difference(cavity, precision, block(held, edges.precision_at[slot], size), size * size)
            if cholesky(cavity, size) >= 0:
                # Only rounding can do this, and M is definite with any gains.
                clear(gain, other_size * size)
            else:
                solve_forward(gain, cavity, other_size, size)
                solve_backward(gain, cavity, other_size, size)


@kernel
def _find_weights(sweeps: BlockSweeps, held: Floats, weak: NDArray[np.bool_], work: Floats) -> None:
    """A weight is weak if it has an eigenvalue below half the inverse of its node's own precision."""
    edges = sweeps.edges
    slots = edges.slots
    for i in range(len(edges.nodes.sizes)):
        size = edges.nodes.sizes[i]
        weight = block(sweeps.weight, edges.nodes.square[i], size)
        product = block(work, 0, size)
        set_identity(product, 1.0, size)
        for slot in range(slots.later[i], slots.start[i + 1]):
            other_size = edges.nodes.sizes[slots.neighbour[slot]]
            there = block(sweeps.gain, edges.coupling_at[slot], other_size)
            back = block(sweeps.gain, edges.coupling_at[slots.opposite[slot]], size)
            subtract_ab(product, back, there, size, size, other_size)
        transpose(weight, product, size, size)
        factor = block(work, work.shape[1], size)
        believe_precision(edges, held, i, factor)
        cholesky(factor, size)
        solve_forward(weight, factor, size, size)
        solve_backward(weight, factor, size, size)
        for j in range(size):
            for k in range(j):
                weight[k, j] = weight[j, k] = 0.5 * (weight[k, j] + weight[j, k])
        copy(product, weight, size * size)
        for j in range(size):
            product[j, j] -= 0.5 / slots.diagonal[i]
        weak[i] = cholesky(product, size) >= 0


@kernel
def _smooth(sweeps: BlockSweeps, x: Floats, work: Floats) -> float:
    """x ← M x, in J's own coordinates. Returns xᵀM x, of the x that came in."""
    edges = sweeps.edges
    nodes = edges.nodes
    slots = edges.slots
    count = len(nodes.sizes)
    for i in range(count):
        whiten_potential(edges, x, i)
    total = 0.0
    negated = block(work, 0, 1)
    for i in range(count):
        size = nodes.sizes[i]
        part = block(x, nodes.first[i], 1)
        for slot in range(slots.later[i], slots.start[i + 1]):
            j = signed(slots.neighbour[slot])
            gain = block(sweeps.gain, edges.coupling_at[slot], nodes.sizes[j])
            subtract_abt(block(x, nodes.first[j], 1), part, gain, 1, nodes.sizes[j], size)
        clear(negated, size)
        subtract_ab(negated, part, block(sweeps.weight, nodes.square[i], size), 1, size, size)
        for k in range(size):
            total -= part[0, k] * negated[0, k]
            part[0, k] = -negated[0, k]
    for i in range(count - 1, -1, -1):
        part = block(x, nodes.first[i], 1)
        for slot in range(slots.later[i], slots.start[i + 1]):
            j = signed(slots.neighbour[slot])
            gain = block(sweeps.gain, edges.coupling_at[slot], nodes.sizes[j])
            subtract_ab(part, block(x, nodes.first[j], 1), gain, 1, nodes.sizes[i], nodes.sizes[j])
    for i in range(count):
        restore_mean(edges, x, i)
    return total
