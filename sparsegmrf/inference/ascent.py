"""Maximise a smooth function of a few free coordinates, in which a step of 1 is a factor of e.

SciPy's quasi-Newton methods don't suit: a long step can land on a plateau or where no factor exists, and near the
top the gradient is far more exact than the value. So steps are capped, and judged by both.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._arrays import Floats

_LONGEST_STEP, _MOST_STEPS = 2.0, 200
# The decrement gᵀH⁻¹g is twice what is left to gain. Towards a boundary, it shrinks only by a constant factor a step.
_DONE, _DONE_AT_BOUNDARY, _GOOD_ENOUGH = 1e-10, 1e-6, 1e-3
# For the curvature, as a difference of gradients.
_DIFFERENCE = 1e-3
# Near a boundary, rounding would pass for curvature over that step. So a slight one is measured again over a longer.
_SLIGHT, _LONG_DIFFERENCE = 0.02, 0.1
# A curvature below this is a standard error of over 30, which says nothing.
FLAT = 1e-3

# The value, and a function for the gradient. None where there is no value.
Function = Callable[[Floats], tuple[float, Callable[[], Floats]] | None]


class Point(NamedTuple):
    place: Floats
    value: float
    gradient: Floats


class Summit(NamedTuple):
    point: Point
    curvature: Floats  # the negative Hessian
    converged: bool


def ascend(function: Function, point: Point) -> Summit:
    """BFGS with Powell's damping, restarted from the measured curvature until that confirms the top."""
    model, steps = np.diag(np.maximum(np.abs(point.gradient), 1.0)), 0
    for _ in range(4):
        start = point
        while steps < _MOST_STEPS and not _is_top(point, model, 1.0):
            direction = np.linalg.solve(model, point.gradient)
            if (found := _search(function, point, direction / max(np.abs(direction).max() / _LONGEST_STEP, 1))) is None:
                break
            model = _updated(model, found.place - point.place, point.gradient - found.gradient)
            point, steps = found, steps + 1
        curvature = _curvature(function, point)
        sizes, axes = np.linalg.eigh(curvature)
        model = axes * np.maximum(np.abs(sizes), 1e-12 * np.abs(sizes).max() + 1e-12) @ axes.T
        if sizes[0] < -FLAT:
            # A saddle. Its gradient may not lead away from it, but its curvature does.
            away = axes[:, 0] * np.copysign(1.0, axes[:, 0] @ point.gradient)
            point = _search(function, point, away, by_slope=False) or point
        elif _is_top(point, model, 100.0):
            break
        if point is start:
            break
    left = point.gradient @ np.linalg.solve(model, point.gradient)
    return Summit(point, curvature, bool(left < _GOOD_ENOUGH and sizes[0] > -FLAT))


def _is_top(point: Point, model: Floats, leeway: float) -> bool:
    step = np.linalg.solve(model, point.gradient)
    goal = _DONE_AT_BOUNDARY * leeway**0.5 if np.abs(step).max() > 0.1 else _DONE * leeway
    return bool(step @ point.gradient < goal)


def _search(function: Function, point: Point, step: Floats, by_slope: bool = True) -> Point | None:
    noise = 1e-6 + 1e-11 * abs(point.value)
    levelling_off = by_slope and np.abs(step).max() > 0.1 and step @ point.gradient < _GOOD_ENOUGH
    for _ in range(12):
        promised, shrink = step @ point.gradient, 0.25
        if (found := function(point.place + step)) is not None:
            gain = found[0] - point.value
            if gain > 1e-4 * promised:
                gradient = found[1]()
                # A gain that neither end's slope explains is rounding, which only grows towards the boundary.
                rounding = levelling_off and gain > noise + 2 * max(promised, gradient @ step)
                return None if rounding else Point(point.place + step, found[0], gradient)
            if by_slope and gain > -noise and abs((gradient := found[1]()) @ step) < 0.9 * promised:
                return Point(point.place + step, found[0], gradient)
            shrink = float(np.clip(promised / (2 * (promised - gain) or 1.0), 0.1, 0.5))
        if by_slope and promised < _DONE:
            break
        step, found = shrink * step, None
    return None


def _updated(model: Floats, step: Floats, change: Floats) -> Floats:
    expected = model @ step
    before, now = step @ expected, step @ change
    if now < 0.2 * before:
        change = expected + 0.8 * before / (before - now) * (change - expected)
    return model - np.outer(expected, expected) / before + np.outer(change, change) / (step @ change)


def _curvature(function: Function, point: Point) -> Floats:
    def slope(step: Floats) -> Floats | None:
        found = function(point.place + step)
        return found and (point.gradient - found[1]()) / step.sum()

    rows = np.zeros((len(point.place),) * 2)
    for k, axis in enumerate(np.eye(len(rows))):
        for length in _DIFFERENCE, _LONG_DIFFERENCE:
            # Towards the inside, if the other side has no value.
            rows[k] = next((row for row in map(slope, (length * axis, -length * axis)) if row is not None), rows[k])
            if rows[k, k] > _SLIGHT:
                break
    # The error of a one-sided difference is on the scale of the two gradients' own curvatures, so trust the flatter.
    trust = 1 / (np.abs(rows.diagonal()) + 1e-300)
    return (rows * trust + rows.T * trust[:, None]) / (trust + trust[:, None])
