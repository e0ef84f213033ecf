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

from ..._arrays import Floats, Integers, inner
from ..._native.block import prefetch
from ..._native.jit import kernel
from .edges import Edges
from .messages import beliefs

# On a mesh the far ends of the edges lie scattered, so they are asked for this many edges early.
_AHEAD = 32


class Sweeps(NamedTuple):
    """Each edge once, in the order of its later end.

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
    _find_gains(edges, precision, believed, sweeps)
    np.maximum(sweeps.weight / believed, 1 / diagonal, out=sweeps.weight)
    return sweeps


def amplification(sweeps: Sweeps, noise: Floats) -> float:
    """A lower bound on MJ's largest eigenvalue. It is huge where the sweeps are unstable."""
    residual, smoothed, image = noise * np.sqrt(sweeps.diagonal), np.empty(len(noise)), np.empty(len(noise))
    size = _smooth(sweeps, residual, smoothed)
    return _multiply(sweeps, smoothed, 0.0, np.zeros(len(noise)), image) / size


def conjugate_gradients(sweeps: Sweeps, b: Floats, x: Floats) -> Iterator[float]:
    """Add to x in place the solution of J x = b, yielding the norm of the updated residual after each step."""
    residual, smoothed, direction, image = b.copy(), np.empty(len(b)), np.zeros(len(b)), np.empty(len(b))
    previous = np.inf
    while (size := _smooth(sweeps, residual, smoothed)) > 0:
        curvature = _multiply(sweeps, smoothed, size / previous, direction, image)
        if not curvature > 0:
            raise NegativeCurvature(direction)
        _advance(size / curvature, direction, image, x, residual)
        previous = size
        yield float(np.sqrt(inner(residual, residual)))


@kernel
def _find_gains(edges: Edges, precision: Floats, believed: Floats, sweeps: Sweeps) -> None:
    k = 0
    for j in range(len(believed)):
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
def _smooth(sweeps: Sweeps, b: Floats, x: Floats) -> float:
    """x ← M b. Returns bᵀM b."""
    later, earlier, gain = sweeps.later, sweeps.earlier, sweeps.gain
    for j in range(len(b)):
        x[j] = b[j]
    for k in range(len(gain)):
        prefetch(x, earlier[np.uint64(min(k + _AHEAD, len(gain) - 1))])
        x[later[k]] += gain[k] * x[earlier[k]]
    size = 0.0
    for j in range(len(b)):
        size += x[j] * sweeps.weight[j] * x[j]
        x[j] *= sweeps.weight[j]
    for k in range(len(gain) - 1, -1, -1):
        prefetch(x, earlier[np.uint64(max(k - _AHEAD, 0))])
        x[earlier[k]] += gain[k] * x[later[k]]
    return size


@kernel
def _multiply(sweeps: Sweeps, smoothed: Floats, memory: float, direction: Floats, image: Floats) -> float:
    """direction ← smoothed + memory · direction, and image ← J direction. Returns their product."""
    for j in range(len(direction)):
        direction[j] = smoothed[j] + memory * direction[j]
        image[j] = sweeps.diagonal[j] * direction[j]
    for k in range(len(sweeps.coupling)):
        i, j, coupling = sweeps.earlier[k], sweeps.later[k], sweeps.coupling[k]
        coming = sweeps.earlier[np.uint64(min(k + _AHEAD, len(sweeps.coupling) - 1))]
        prefetch(image, coming)
        prefetch(direction, coming)
        image[i] += coupling * direction[j]
        image[j] += coupling * direction[i]
    curvature = 0.0
    for j in range(len(direction)):
        curvature += direction[j] * image[j]
    return curvature


@kernel
def _advance(step: float, direction: Floats, image: Floats, x: Floats, residual: Floats) -> None:
    for j in range(len(x)):
        x[j] += step * direction[j]
        residual[j] -= step * image[j]
