"""The least eigenvalue λ of Ĵ, which is J scaled to a unit diagonal. An error can be 1 / λ times its residual.

The caller's own iteration may never meet λ: its right-hand side can have so little of that direction that the residual
is small long before. White noise has some of every direction. So an iteration that has solved for noise has met them
all, and has magnified the lowest most, whose eigenvalue a few Lanczos steps from its solution then give.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Protocol

import numpy as np

from ..._base.arrays import EPSILON, Floats
from ..lanczos import lowest_pair
from .functions import Scaled

# It adds ever better solutions of J d = b to its second argument, in place, and yields estimates of ‖b − J d‖.
Improve = Callable[[Floats, Floats], Iterator[float]]

# Down to this, aiming at Gershgorin's bound takes fewer iterations than finding λ would.
USEFUL_MARGIN = 1e-4
# Each direction starts with about 1 of the noise. Once only this is left in all, none is likely to have been missed.
NOISE_LEFT = 0.01
_LANCZOS_STEPS = 12


class Rows(Protocol):
    """J's rows on this process. What takes or gives a vector is collective."""

    @property
    def diagonal(self) -> Floats: ...

    @property
    def lengths(self) -> Floats:
        """The number of entries in each row."""

    def __matmul__(self, x: Floats) -> Floats: ...

    def residual_and_coupling(self, x: Floats, b: Floats) -> tuple[Floats, Floats]:
        """b − Jx, and each row's Σ |Jᵢⱼ| |xⱼ| over j ≠ i."""

    def dot(self, a: Floats, b: Floats) -> float: ...

    def largest(self, value: float) -> float:
        """Over all processes."""

    def noise(self) -> Floats:
        """Fixed, with mean 0 and variance 1."""


def dominance_margin(rows: Rows) -> float:
    """Gershgorin's lower bound on λ."""
    ones = np.ones(len(rows.diagonal))
    coupling = rows.residual_and_coupling(ones, ones)[1]
    with np.errstate(over="ignore"):
        return 1 - rows.largest((coupling / rows.diagonal).max(initial=0.0))


def ritz_value(rows: Rows, x: Floats) -> float:
    """An upper bound on λ, from the Krylov space of x. It is near λ if x solves for noise."""
    root = np.sqrt(rows.diagonal)
    start = x * root
    start /= rows.largest(np.abs(start).max(initial=0.0))
    scaled = Scaled(rows, root, _LANCZOS_STEPS, rows.dot)
    return max(lowest_pair(scaled, start, _LANCZOS_STEPS, rows.dot)[0], EPSILON)


def search(rows: Rows, improve: Improve) -> Iterator[float | None]:
    """Solve for noise. It yields None for each step that leaves λ unknown, and lastly λ."""
    root = np.sqrt(rows.diagonal)
    # This keeps the squares of both b and b / root in range.
    unit = np.sqrt(rows.largest(root.max(initial=0.0)))
    noise = rows.noise()
    b = noise * root / unit
    x = np.zeros(len(b))
    goal = NOISE_LEFT * np.sqrt(rows.dot(b, b) / rows.dot(noise, noise))
    for estimate in improve(b, x):
        if estimate <= goal:
            # The estimate is in the caller's units, where it may speak for only a few rows.
            left = (b - rows @ x) / root * unit
            excess = np.sqrt(rows.dot(left, left)) / NOISE_LEFT
            if excess <= 1:
                break
            goal = estimate / (2 * excess)
        yield None
    yield ritz_value(rows, x)


def found_within(searching: Iterator[float | None], steps: int) -> float | None:
    """λ, if this many more steps of a search find it."""
    return next(filter(None, islice(searching, steps)), None)


def balancing_units(rows: Rows) -> Floats | None:
    """The roots of J's diagonal, if multigrid should get Ĵ instead of J.

    Multigrid takes a constant for the smoothest vector, which it is only if the nodes share their units. So it gets
    whichever of the two matrices has row sums nearer to zero.
    """
    root = np.sqrt(rows.diagonal)
    ones = np.ones(len(root))
    with np.errstate(over="ignore"):
        as_given = rows.dot(np.abs(rows @ ones) / rows.diagonal, ones)
    balanced = rows.dot(np.abs(rows @ (1 / root)) / root, ones)
    return root if 2 * balanced < as_given else None
