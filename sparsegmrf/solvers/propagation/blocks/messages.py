"""Sending block messages, and the beliefs that they give.

With j's message taken out of its belief, node i tells j the precision −Cⱼᵢ Pᵢ∖ⱼ⁻¹ Cⱼᵢᵀ and the potential
−Cⱼᵢ Pᵢ∖ⱼ⁻¹ tᵢ∖ⱼ. From zero the precisions only fall, in the order of symmetric matrices, so once a belief isn't
positive definite there is no valid fixed point.
"""

import numpy as np

from ...._base.arrays import Floats
from ...._native.block import Block, block
from ...._native.jit import kernel, routine, signed
from ..messages import Heap, Messages, reorder
from .algebra import (
    add,
    cholesky,
    clear,
    copy,
    difference,
    set_identity,
    solve_backward,
    solve_both_sides,
    solve_forward,
    subtract_abt,
)
from .edges import BlockEdges, restore_mean, whiten_potential


@kernel
def whiten_potentials(edges: BlockEdges, h: Floats) -> None:
    for i in range(len(edges.nodes.sizes)):
        whiten_potential(edges, h, i)


@routine
def believe_precision(edges: BlockEdges, held: Floats, i: int, precision: Block) -> None:
    size = edges.nodes.sizes[i]
    set_identity(precision, edges.slots.diagonal[i], size)
    for slot in range(edges.slots.start[i], edges.slots.start[i + 1]):
        add(precision, block(held, edges.precision_at[slot], size), size * size)


@routine
def _believe_potential(edges: BlockEdges, held: Floats, h: Floats, i: int, potential: Block) -> None:
    size = edges.nodes.sizes[i]
    copy(potential, block(h, edges.nodes.first[i], 1), size)
    for slot in range(edges.slots.start[i], edges.slots.start[i + 1]):
        add(potential, block(held, edges.potential_at[slot], 1), size)


@routine
def _deliver(sent: Block, old: Floats, new: Floats, at: int, count: int, damping: float) -> tuple[float, float]:
    """Returns the largest change that a message would make without damping, and its largest entry."""
    before = block(old, at, 1)
    after = block(new, at, 1)
    change = 0.0
    largest = 1e-300
    for k in range(count):
        value = sent[k, 0]
        change = max(change, abs(value - before[k, 0]))
        largest = max(largest, abs(value))
        after[k, 0] = value + damping * (before[k, 0] - value)
    return change, largest


@kernel
def send(
    edges: BlockEdges, old: Messages, new: Messages, h: Floats, damping: float, turns: tuple[int, int, int],
    heap: Heap, work: Floats,
) -> float:  # fmt: skip
    """The nodes of range(*turns) send, or in each turn the heap's first node if it has any.

    Returns the largest relative change of a precision, or infinity if a belief isn't positive definite.
    """
    slots = edges.slots
    room = work.shape[1]
    potential = block(work, 0, 1)
    cavity_potential = block(work, room, 1)
    largest = 0.0
    for turn in range(turns[0], turns[1], turns[2]):
        i = heap.nodes[0] if len(heap.nodes) else turn
        size = edges.nodes.sizes[i]
        precision = block(work, 2 * room, size)
        cavity = block(work, 3 * room, size)
        believe_precision(edges, old.precision, i, precision)
        copy(cavity, precision, size * size)
        if cholesky(cavity, size) >= 0:
            return np.inf
        if len(h):
            _believe_potential(edges, old.potential, h, i, potential)
        unsent = 0.0
        for slot in range(slots.start[i], slots.start[i + 1]):
            j = signed(slots.neighbour[slot])
            out = slots.opposite[slot]
            other_size = edges.nodes.sizes[j]
            difference(cavity, precision, block(old.precision, edges.precision_at[slot], size), size * size)
            if cholesky(cavity, size) >= 0:
                return np.inf
            coupling = block(work, 4 * room, other_size)
            copy(coupling, block(edges.coupling, edges.coupling_at[slot], other_size), other_size * size)
            solve_forward(coupling, cavity, other_size, size)
            sent = block(work, 5 * room, other_size)
            count = other_size * other_size
            clear(sent, count)
            subtract_abt(sent, coupling, coupling, other_size, other_size, size)
            news, scale = _deliver(sent, old.precision, new.precision, edges.precision_at[out], count, damping)
            largest = max(largest, news / scale)
            if len(h):
                difference(cavity_potential, potential, block(old.potential, edges.potential_at[slot], 1), size)
                solve_forward(cavity_potential, cavity, 1, size)
                sent = block(work, 5 * room, 1)
                clear(sent, other_size)
                subtract_abt(sent, cavity_potential, coupling, 1, other_size, size)
                news += _deliver(sent, old.potential, new.potential, edges.potential_at[out], other_size, damping)[0]
            if len(heap.nodes):
                reorder(heap, j, heap.priority[j] + (1.0 - damping) * news)
                unsent += damping * news
        if len(heap.nodes):
            reorder(heap, i, unsent)
    return largest


@kernel
def conclude(edges: BlockEdges, held: Messages, h: Floats, means: Floats, covariances: Floats, work: Floats) -> bool:
    """Whether all beliefs are positive definite. Arrays that aren't empty get their moments, in J's own coordinates."""
    nodes = edges.nodes
    for i in range(len(nodes.sizes)):
        size = nodes.sizes[i]
        factor = block(work, 0, size)
        believe_precision(edges, held.precision, i, factor)
        if cholesky(factor, size) >= 0:
            return False
        if len(means):
            mean = block(means, nodes.first[i], 1)
            _believe_potential(edges, held.potential, h, i, mean)
            solve_forward(mean, factor, 1, size)
            solve_backward(mean, factor, 1, size)
            restore_mean(edges, means, i)
        if len(covariances):
            covariance = block(covariances, nodes.square[i], size)
            set_identity(covariance, 1.0, size)
            solve_both_sides(covariance, factor, size)
            solve_both_sides(covariance, block(edges.root, nodes.square[i], size), size)
    return True
