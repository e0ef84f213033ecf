"""Conjugate gradients over the potential messages.

With the precisions fixed, the potentials are linear in h. Start them at zero, let every node send to its later
neighbours and then, in reverse, to its earlier ones. The means that result are M h, with

    M = (I − G)⁻ᵀ D (I − G)⁻¹,    Gⱼᵢ = −Jᵢⱼ / Pᵢ∖ⱼ for i < j,    Dᵢ = (1 − Σⱼ₍>ᵢ₎ Gⱼᵢ gⱼ→ᵢ) / Pᵢ,

where gⱼ→ᵢ is the gain of the message back. M is symmetric, and positive definite once Dᵢ is held at 1 / Jᵢᵢ or
more, so it serves as a preconditioner. It needs no array of potential messages.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._native.block import prefetch
from ..._native.graphs import Graph, breadth_first_order, is_scattered
from ..._native.jit import kernel, routine
from ..iterative.products import Operator
from ..iterative.refinement import SPENT
from .edges import Edges, sweep_order
from .messages import beliefs

# On a mesh the far ends of the edges lie scattered, so they are asked for this many edges early.
_AHEAD = 32
# Loading raises a node's own precision to this many times the strength of its couplings.
DOMINANCE = 1.05


class Sweeps(Protocol):
    def smooth(self, x: Floats) -> float:
        """x ← M x. Returns xᵀM x, of the x that came in."""


class SweepPreconditioner(NamedTuple):
    """Each edge once, in the order in which a sweep reaches its later end.

    One flat loop over them is twice as quick on a mesh as a loop for each node, whose length can't be predicted.
    """

    later: Integers
    earlier: Integers
    gain: Floats
    weight: Floats  # D

    def smooth(self, x: Floats) -> float:
        return _smooth(self, x)


class NegativeCurvature(Exception):
    """Its argument is a direction along which J doesn't curve upward."""


def unswept(weight: Floats) -> SweepPreconditioner:
    """A diagonal M, in which no message counts."""
    return SweepPreconditioner(np.empty(0, np.uint32), np.empty(0, np.uint32), np.empty(0), weight)


def sweep_preconditioner(edges: Edges, precision: Floats) -> SweepPreconditioner:
    """For messages that were passed on these edges, whose diagonal may be a loaded one."""
    diagonal = edges.diagonal
    count = len(edges.coupling) // 2
    n = len(diagonal)
    later, earlier = np.empty((2, count), np.uint32)
    sweeps = SweepPreconditioner(later, earlier, np.empty(count), np.ones(n))
    believed = beliefs(edges, diagonal, precision)
    graph = Graph(edges.start, edges.neighbour)
    if is_scattered(graph):
        # In a random order news travels only a few edges in a sweep. Breadth first, mesh200k takes a fifth fewer steps.
        _find_gains_in_any_order(edges, breadth_first_order(graph), precision, believed, sweeps, np.zeros(n, np.uint8))
    else:
        _find_gains(edges, sweep_order(edges), precision, believed, sweeps)
    np.maximum(sweeps.weight / believed, 1 / diagonal, out=sweeps.weight)
    return sweeps


def amplification(J: Operator, sweeps: Sweeps, noise: Floats) -> float:
    """A lower bound on MJ's largest eigenvalue, for noise on the scale of h. It is huge for unstable sweeps."""
    smoothed = noise.copy()
    size = sweeps.smooth(smoothed)
    return _multiply(J, smoothed, np.empty(len(noise))) / size


def conjugate_gradients(J: Operator, sweeps: Sweeps, b: Floats, x: Floats) -> Iterator[float]:
    """Add to x in place the solution of J x = b, yielding the norm of the updated residual after each step."""
    # The steps wait for memory, so one spare vector is in turn the residual r, M r, and J times the direction.
    residual = b.copy()
    spare = b.copy()
    direction = np.zeros(len(b))
    previous = np.inf
    first = size = sweeps.smooth(spare)
    while size > SPENT * first:
        _update_direction(spare, size / previous, direction)
        curvature = _multiply(J, direction, spare)
        if not curvature > 0:
            raise NegativeCurvature(direction)
        previous = size
        yield float(np.sqrt(_advance(size / curvature, direction, spare, x, residual)))
        size = sweeps.smooth(spare)


def _multiply(J: Operator, direction: Floats, image: Floats) -> float:
    """image ← J direction, on all the threads. Returns their product."""
    return J.multiply_and_dot(direction.reshape(-1, 1), image.reshape(-1, 1)).item()


@kernel
def _find_gains(
    edges: Edges, order: Integers, precision: Floats, believed: Floats, sweeps: SweepPreconditioner
) -> None:
    k = 0
    for j in order:
        for slot in range(edges.start[j], edges.later[j]):
            _add_edge(edges, precision, believed, sweeps, j, slot, k)
            k += 1


@kernel
def _find_gains_in_any_order(
    edges: Edges, order: Integers, precision: Floats, believed: Floats, sweeps: SweepPreconditioner, passed: Integers
) -> None:
    k = 0
    for place in range(len(order)):
        if place + 16 < len(order):
            prefetch(edges.start, order[place + 16])
            coming = edges.start[order[place + 8]]
            prefetch(edges.neighbour, coming)
            prefetch(edges.opposite, coming)
            prefetch(edges.coupling, coming)
            prefetch(precision, coming)
        j = order[place]
        for slot in range(edges.start[j], edges.start[j + 1]):
            if passed[edges.neighbour[slot]]:
                _add_edge(edges, precision, believed, sweeps, j, slot, k)
                k += 1
        passed[j] = 1


@routine
def _add_edge(
    edges: Edges, precision: Floats, believed: Floats, sweeps: SweepPreconditioner, j: int, slot: int, k: int
) -> None:
    i = edges.neighbour[slot]
    coupling = edges.coupling[slot]
    gain = -coupling / (believed[i] - precision[edges.opposite[slot]])
    sweeps.later[k] = j
    sweeps.earlier[k] = i
    sweeps.gain[k] = gain
    sweeps.weight[i] += gain * coupling / (believed[j] - precision[slot])


@kernel
def _smooth(sweeps: SweepPreconditioner, x: Floats) -> float:
    later = sweeps.later
    earlier = sweeps.earlier
    gain = sweeps.gain
    for k in range(len(gain)):
        prefetch(x, earlier[np.uint64(min(k + _AHEAD, len(gain) - 1))])
        x[later[k]] += gain[k] * x[earlier[k]]
    size = 0.0
    for j in range(len(x)):
        size += x[j] * sweeps.weight[j] * x[j]
        x[j] *= sweeps.weight[j]
    for k in range(len(gain) - 1, -1, -1):
        prefetch(x, earlier[np.uint64(max(k - _AHEAD, 0))])
        x[earlier[k]] += gain[k] * x[later[k]]
    return size


@kernel
def _update_direction(smoothed: Floats, memory: float, direction: Floats) -> None:
    for j in range(len(direction)):
        direction[j] = smoothed[j] + memory * direction[j]


@kernel
def _advance(step: float, direction: Floats, image: Floats, x: Floats, residual: Floats) -> float:
    """Take the step, and leave a copy of the new residual in `image`. Returns the square of its norm."""
    square = 0.0
    for j in range(len(x)):
        x[j] += step * direction[j]
        residual[j] = image[j] = left = residual[j] - step * image[j]
        square += left * left
    return square
