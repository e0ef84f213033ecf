"""The limits and the breakpoints of a nested integral, along each axis given the earlier coordinates.

The integrand changes quickly near some planes: by a *step* at a threshold, and by a *ramp* at a smooth link. A step
beyond which the integrand is 0 is a *bound*.
"""

from typing import Any, NamedTuple

import numpy as np

from .._base.arrays import Floats
from .margins import Margins

# A log-concave factor can only narrow the normal, so this box around the mode holds the mass.
_BOX = np.array([-8.5, -3.0, 0.0, 3.0, 8.5])
# In widths of a ramp: a logistic curve is within 1e-7 of its limit at 16.
_AROUND_A_RAMP = np.array([-16.0, -3.0, 0.0, 3.0, 16.0])
# A ramp that is this many times narrower than the normal is worth its cuts.
_STEEP = 8.0
# Only so many planes, the nearest to the mode, give cuts. The refinement finds the others.
_MOST_RAMPS = 6
_MOST_STEPS = 24
# Only so many bounds from either side are paired into bounds of the earlier axes.
_MOST_PAIRED = 64


class Planes(NamedTuple):
    """The function changes quickly where normal · u + offset is within a few widths of 0. A step has width 0."""

    normals: Floats
    offsets: Floats
    widths: Floats

    def take(self, which: Any) -> "Planes":
        return Planes(*(array[which] for array in self))

    def nearest(self, count: int) -> "Planes":
        distances = (np.abs(self.offsets) + self.widths) / np.abs(self.normals).max(axis=1)
        return self.take(np.argsort(distances, kind="stable")[:count])

    def per_unit(self) -> "Planes":
        """The same planes, scaled so that the last coordinate's coefficient is ±1."""
        scale = np.abs(self.normals[:, -1])
        return Planes(self.normals / scale[:, None], self.offsets / scale, self.widths / scale)

    def crossings(self, prefix: Floats) -> Floats:
        """The last coordinate at which each row of earlier ones meets each plane."""
        return -(self.offsets + prefix @ self.normals[:, :-1].T) / self.normals[:, -1]


class Axis(NamedTuple):
    """The planes that cross one axis. The function is 0 on the negative side of each bound."""

    bounds: Planes
    steep: Planes

    def cuts(self, prefix: Floats) -> Floats:
        """The ends of the first panels, for each row of earlier coordinates."""
        limits = self.bounds.crossings(prefix)
        from_below = self.bounds.normals[:, -1] > 0
        low = limits[:, from_below].max(axis=1, initial=_BOX[0])
        high = limits[:, ~from_below].min(axis=1, initial=_BOX[-1])
        crossings = self.steep.crossings(prefix)
        is_ramp = self.steep.widths > 0
        around = crossings[:, is_ramp, None] + self.steep.widths[is_ramp, None] * _AROUND_A_RAMP
        cuts = np.hstack([np.tile(_BOX, (len(prefix), 1)), crossings[:, ~is_ramp], around.reshape(len(prefix), -1)])
        return np.sort(np.clip(cuts, low[:, None], np.maximum(low, high)[:, None]), axis=1)


def axes_of(groups: list[Margins], size: int) -> list[Axis]:
    """The bounds and the steep planes of each axis, for links whose origin is the mode."""
    nothing = Planes(np.empty((0, size)), np.empty(0), np.empty(0))
    planes = _joined(nothing, *map(_planes_of, groups))
    bounds = planes.take(planes.widths == 0)
    axes = []
    while True:
        crossing = bounds.take(bounds.normals[:, -1] != 0).per_unit()
        steep = planes.take(np.abs(planes.normals[:, -1]) > _STEEP * planes.widths).per_unit()
        steps = steep.take(steep.widths == 0).nearest(_MOST_STEPS)
        steep = _joined(steps, steep.take(steep.widths > 0).nearest(_MOST_RAMPS))
        axes.append(Axis(crossing, steep))
        if len(axes) == size:
            return axes[::-1]
        bounds = _joined(_flattened(bounds.take(bounds.normals[:, -1] == 0)), _fourier_motzkin(crossing))
        planes = _joined(_flattened(planes), _intersections(steep))


def _planes_of(group: Margins) -> Planes:
    """The planes where the state ties with a rival, and where two rivals tie."""
    first, second = np.triu_indices(group.offsets.shape[1], 1)
    normals = np.concatenate([group.coefficients, group.coefficients[:, first] - group.coefficients[:, second]], axis=1)
    offsets = np.concatenate([group.offsets, group.offsets[:, first] - group.offsets[:, second]], axis=1).ravel()
    widths = np.full(len(offsets), float(group.kind != "threshold"))
    return Planes(normals.reshape(len(offsets), -1), offsets, widths)


def _joined(*parts: Planes) -> Planes:
    planes = Planes(*map(np.concatenate, zip(*parts, strict=True)))
    return planes.take(planes.normals.any(axis=1))


def _flattened(planes: Planes) -> Planes:
    """Integrating over the last axis blurs a plane by as much as it leans."""
    return Planes(planes.normals[:, :-1], planes.offsets, planes.widths + np.abs(planes.normals[:, -1]))


def _intersections(planes: Planes) -> Planes:
    """Where two planes, each scaled per unit, cross the last axis at the same point."""
    signs = planes.normals[:, -1]
    normals = planes.normals[:, :-1] * signs[:, None]
    offsets = planes.offsets * signs
    a, b = np.triu_indices(len(signs), 1)
    return Planes(normals[a] - normals[b], offsets[a] - offsets[b], planes.widths[a] + planes.widths[b])


def _fourier_motzkin(bounds: Planes) -> Planes:
    """Fourier–Motzkin elimination: each lower limit of the last axis must lie below each upper one."""
    lower = bounds.take(bounds.normals[:, -1] > 0).nearest(_MOST_PAIRED)
    upper = bounds.take(bounds.normals[:, -1] < 0).nearest(_MOST_PAIRED)
    a, b = np.indices((len(lower.offsets), len(upper.offsets))).reshape(2, -1)
    return Planes(lower.normals[a, :-1] + upper.normals[b, :-1], lower.offsets[a] + upper.offsets[b], np.zeros(len(a)))
