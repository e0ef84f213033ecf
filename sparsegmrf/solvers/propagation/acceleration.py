"""Conjugate gradients over the potential messages.

With the precisions fixed, the potentials are linear in h. Start them at zero, let every node send to its later
neighbours and then, in reverse, to its earlier ones. The means that result are M h, with

    M = (I − G)⁻ᵀ D (I − G)⁻¹,    Gⱼᵢ = −Jᵢⱼ / Pᵢ∖ⱼ for i < j,    Dᵢ = (1 − Σⱼ₍>ᵢ₎ Gⱼᵢ gⱼ→ᵢ) / Pᵢ,

where gⱼ→ᵢ is the gain of the message back. M is symmetric, and positive definite once Dᵢ is held at 1 / Jᵢᵢ or
more, so it serves as a preconditioner. It needs no array of potential messages.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._arrays import Floats, Integers
from ..._native.block import prefetch
from ..._native.jit import kernel
from ..iterative.refinement import SPENT
from .edges import Edges, sweep_order
from .messages import beliefs

# On a mesh the far ends of the edges lie scattered, so they are asked for this many edges early.
_AHEAD = 32


class Sweeps(NamedTuple):
    """Each edge once, in the `sweep_order` of its later end.

    One flat loop over them is twice as quick on a mesh as a loop for each node, whose length can't be predicted.
    """

    later: Integers
    earlier: Integers
    gain: Floats
    coupling: Floats
    weight: Floats  # D
    diagonal: Floats


class NegativeCurvature(Exception):
    """Its argument is a direction along which J doesn't curve upward."""


def sweeps_of(edges: Edges, diagonal: Floats, precision: Floats) -> Sweeps:
    """For messages that were passed on J with this diagonal, which may be a loaded one."""
    count, n = len(edges.coupling) // 2, len(diagonal)
    later, earlier = np.empty((2, count), np.uint32)
    sweeps = Sweeps(later, earlier, np.empty(count), np.empty(count), np.ones(n), edges.diagonal)
    believed = beliefs(edges, diagonal, precision)
    _find_gains(edges, sweep_order(edges), precision, believed, sweeps)
    np.maximum(sweeps.weight / believed, 1 / diagonal, out=sweeps.weight)
    return sweeps


def amplification(sweeps: Sweeps, noise: Floats) -> float:
    """A lower bound on MJ's largest eigenvalue. It is huge where the sweeps are unstable."""
    spare = noise * np.sqrt(sweeps.diagonal)
    size = _smooth(sweeps, spare)
    return _multiply(sweeps, spare, 0.0, np.zeros(len(noise))) / size


def conjugate_gradients(sweeps: Sweeps, b: Floats, x: Floats) -> Iterator[float]:
    """Add to x in place the solution of J x = b, yielding the norm of the updated residual after each step."""
    # The steps wait for memory, so one spare vector is in turn the residual r, M r, and J times the direction.
    residual, spare, direction = b.copy(), b.copy(), np.zeros(len(b))
    previous = np.inf
    first = size = _smooth(sweeps, spare)
    while size > SPENT * first:
        curvature = _multiply(sweeps, spare, size / previous, direction)
        if not curvature > 0:
            raise NegativeCurvature(direction)
        previous = size
        yield float(np.sqrt(_advance(size / curvature, direction, spare, x, residual)))
        size = _smooth(sweeps, spare)


@kernel
def _find_gains(edges: Edges, order: Integers, precision: Floats, believed: Floats, sweeps: Sweeps) -> None:
    k = 0
    for j in order:
        for slot in range(edges.start[j], edges.later[j]):
            i, coupling = edges.neighbour[slot], edges.coupling[slot]
            coming = min(slot + 2 * _AHEAD, len(edges.opposite) - 1)
            prefetch(precision, edges.opposite[coming])
            prefetch(believed, edges.neighbour[coming])
            prefetch(sweeps.weight, edges.neighbour[coming])
            gain = -coupling / (believed[i] - precision[edges.opposite[slot]])
            sweeps.later[k], sweeps.earlier[k], sweeps.gain[k], sweeps.coupling[k] = j, i, gain, coupling
            sweeps.weight[i] += gain * coupling / (believed[j] - precision[slot])
            k += 1


@kernel
def _smooth(sweeps: Sweeps, x: Floats) -> float:
    """x ← M x. Returns xᵀM x, of the x that came in."""
    later, earlier, gain = sweeps.later, sweeps.earlier, sweeps.gain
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
def _multiply(sweeps: Sweeps, x: Floats, memory: float, direction: Floats) -> float:
    """direction ← x + memory · direction, and then x ← J direction. Returns their product."""
    for j in range(len(direction)):
        direction[j] = x[j] + memory * direction[j]
        x[j] = sweeps.diagonal[j] * direction[j]
    for k in range(len(sweeps.coupling)):
        i, j, coupling = sweeps.earlier[k], sweeps.later[k], sweeps.coupling[k]
        coming = sweeps.earlier[np.uint64(min(k + _AHEAD, len(sweeps.coupling) - 1))]
        prefetch(x, coming)
        prefetch(direction, coming)
        x[i] += coupling * direction[j]
        x[j] += coupling * direction[i]
    curvature = 0.0
    for j in range(len(direction)):
        curvature += direction[j] * x[j]
    return curvature


@kernel
def _advance(step: float, direction: Floats, image: Floats, x: Floats, residual: Floats) -> float:
    """Take the step, and leave a copy of the new residual in `image`. Returns the square of its norm."""
    square = 0.0
    for j in range(len(x)):
        x[j] += step * direction[j]
        residual[j] = image[j] = left = residual[j] - step * image[j]
        square += left * left
    return square
