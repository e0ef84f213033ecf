"""The search for the Matérn model's hyperparameters: Newton's method on the average information, within a box.

It needs five to ten likelihoods where a quasi-Newton method needs several times as many, because the fine field's
parameters are determined a thousand times as well as the coarse field's.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from .._base.arrays import Floats
from .._base.warn import warn
from .._runtime.accuracy import collect_accuracy_warnings
from ..errors import ConvergenceWarning, NotPositiveDefiniteError
from .smoother import Likelihood

_MOST_FITS = 60
_LONGEST_STEP = 1.5
# A gain of a half is a move of one standard error.
_NEGLIGIBLE_GAIN = 0.05
_SHORTEST_STEP = 1e-3
# A step in the noise's variance is a share of it, and not its logarithm. So no noise at all is a few steps away.
_GREATEST_FALL = 0.99
_GREATEST_RISE = 100.0


class Limits(NamedTuple):
    lower: Floats
    upper: Floats


def maximise(function: Callable[[Floats], Likelihood], start: Floats, limits: Limits) -> tuple[Floats, Likelihood]:
    """The best θ, whose last coordinate is the logarithm of the noise's variance, and the function there."""
    theta = start
    radius = _LONGEST_STEP
    with collect_accuracy_warnings():
        best = function(theta)
        for _ in range(_MOST_FITS):
            step = _step(best, theta, limits, radius)
            promised = best.gradient @ step - step @ best.information @ step / 2
            if promised < _NEGLIGIBLE_GAIN or radius < _SHORTEST_STEP:
                return theta, best
            move = np.append(step[:-1], np.log1p(step[-1]))
            try:
                trial = function(theta + move)
            except NotPositiveDefiniteError:
                trial = best._replace(value=-np.inf)
            gain = trial.value - best.value
            if gain > 0:
                theta = theta + move
                best = trial
            if not gain > promised / 4:
                radius = min(radius, float(np.abs(move).max())) / 3
            elif gain > 3 * promised / 4:
                radius = min(2 * radius, _LONGEST_STEP)
    warn(ConvergenceWarning(f"The search for the Matérn fields' ranges and sigmas stopped after {_MOST_FITS} fits."))
    return theta, best


def _step(at: Likelihood, theta: Floats, limits: Limits, radius: float) -> Floats:
    """The maximum of the quadratic model, among the steps that keep to the limits and the radius."""
    share = radius / _LONGEST_STEP
    lower = np.maximum(limits.lower - theta, -radius)
    upper = np.minimum(limits.upper - theta, radius)
    lower[-1] = max(np.expm1(limits.lower[-1] - theta[-1]), (1 - _GREATEST_FALL) ** share - 1)
    upper[-1] = min(np.expm1(limits.upper[-1] - theta[-1]), _GREATEST_RISE**share - 1)
    scale = np.sqrt(np.maximum(at.information.diagonal(), 1e-30))
    sizes, axes = np.linalg.eigh(at.information / np.outer(scale, scale))
    roots = np.sqrt(np.maximum(sizes, 1e-10))
    target = axes.T @ (at.gradient / scale) / roots
    found = lsq_linear(roots[:, None] * axes.T, target, (scale * lower, scale * upper), method="bvls")
    return np.clip(found.x / scale, lower, upper)
