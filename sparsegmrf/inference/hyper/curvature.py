"""A function whose gradient comes with its rounding error, and its curvature from differences of that gradient."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats

# For the curvature, as a difference of gradients.
_DIFFERENCE = 1e-3
# Near a boundary, rounding would pass for curvature over that step. So a slight one is measured again over a longer.
_SLIGHT = 0.02
_LONG_DIFFERENCE = 0.1
# A curvature below this is a standard error of over 30, which says nothing.
FLAT = 1e-3
# With a smaller error than this, a one-sided difference over the shortest step will do.
ONE_SIDED_BELOW = _DIFFERENCE**2


class Point(NamedTuple):
    place: Floats
    value: float
    gradient: Floats
    error: float = 0.0  # relative in the posterior, and so absolute in the value and the gradient


class Trial(NamedTuple):
    value: float
    point: Callable[[], Point]  # which costs about as much again


# It gives None where there is no value.
Function = Callable[[Floats], Trial | None]


def flat_below(point: Point) -> float:
    """The curvature that can't be told from none at this point."""
    return FLAT + 3 * point.error / _LONG_DIFFERENCE


def curvature_at(function: Function, point: Point, central: bool) -> Floats:
    """The negative Hessian."""

    def quotients(step: Floats) -> Iterator[Floats]:
        """Forwards and backwards, on each side that has a value."""
        for move in step, -step:
            if (trial := function(point.place + move)) is not None:
                gradient = trial.point().gradient
                del trial  # it holds a factor
                yield (point.gradient - gradient) / np.copysign(np.linalg.norm(step), move @ step)

    short = min(max(_DIFFERENCE, point.error**0.5), _LONG_DIFFERENCE)
    rows = np.zeros((len(point.place),) * 2)
    for k, axis in enumerate(np.eye(len(rows))):
        for length in short, _LONG_DIFFERENCE:
            if found := list(islice(quotients(length * axis), 2 if central else 1)):
                rows[k] = np.mean(found, axis=0)
            if rows[k, k] > _SLIGHT + 30 * point.error / short:
                break
    # The error of a one-sided difference is on the scale of the two gradients' own curvatures, so trust the flatter.
    trust = 1 / (np.abs(rows.diagonal()) + 1e-300)
    curvature = (rows * trust + rows.T * trust[:, None]) / (trust + trust[:, None])
    # That error can still exceed the curvature along a ridge, which is therefore measured along the ridge itself.
    for direction, dual in () if central else list(_ridges(curvature, 3 * short)):
        if (quotient := next(quotients(short * direction), None)) is not None:
            curvature += (quotient - curvature @ direction) @ direction * np.outer(dual, dual)
    return curvature


def _ridges(curvature: Floats, share: float) -> Iterator[tuple[Floats, Floats]]:
    """Unit directions with less than this share of their coordinates' curvature, each with its dual vector."""
    curved = curvature.diagonal() > _SLIGHT
    root = np.sqrt(curvature.diagonal()[curved])
    sizes, axes = np.linalg.eigh(curvature[np.ix_(curved, curved)] / root / root[:, None])
    for axis in axes.T[np.abs(sizes) < share]:
        length = np.linalg.norm(axis / root)
        direction, dual = np.zeros((2, len(curved)))
        direction[curved] = axis / root / length
        dual[curved] = axis * root * length
        yield direction, dual
