"""The mode of N(0, I) times some links' probabilities, by Newton's method with continuation.

A threshold or a steep link would stall the method, so each starts smoothed and is sharpened by stages.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from .._base.arrays import Floats
from .margins import Margins, all_coefficients

_STAGES = 10.0 ** np.arange(1, 21)
_MOST_STEPS = 100
_MOST_HALVINGS = 60
# Newton's method stops at this decrement, and the stages once the mode moves less than this.
_DECREMENT = 1e-4
_SETTLED = 0.02
# A link whose log probability is above this isn't contradicted, so its exact steepness hardly moves the mode.
_SATISFIED = -5.0
# Thresholds that leave a region thinner than this, relative to its position, differ only by rounding.
_SLIVER = 5e-15
# Directions whose weighted mean is shorter than this oppose each other.
_OPPOSED = 1e-13


class Mode(NamedTuple):
    point: Floats
    # The length of each margin's part in the gradient. The mass lies in a thin layer across those where it is long.
    gradient_norms: Floats


def find_mode(groups: list[Margins], size: int) -> Mode | None:
    """Find the mode in `size` dimensions, or return None if the thresholds exclude each other."""
    point = np.zeros(size)
    for steepest in _STAGES:
        centred = [group.shifted(point) for group in groups]
        move, gradient_norms = _newton([_smoothed(group, steepest) for group in centred], point)
        point = point + move
        centred = [group.shifted(point) for group in groups]
        smoothed = [group.take((group.steepness() > steepest) | (group.kind == "threshold")) for group in centred]
        if _are_infeasible([group for group in centred if group.kind == "threshold"], point):
            return None
        logs = np.concatenate([group.log_probabilities()[0] for group in smoothed])
        settled = steepest > _STAGES[0] and np.abs(move).max() < _SETTLED
        if not len(logs) or (settled and logs.min() > _SATISFIED):
            break
    return Mode(point, gradient_norms)


def _smoothed(group: Margins, steepest: float) -> Margins:
    """The links with their steepness capped at `steepest`. A threshold becomes a probit of that steepness."""
    scale = steepest / group.steepness()
    if group.kind != "threshold":
        scale = np.minimum(scale, 1.0)
    kind = "probit" if group.kind == "threshold" else group.kind
    return Margins(kind, scale[:, None, None] * group.coefficients, scale[:, None] * group.offsets)


def _newton(groups: list[Margins], start: Floats) -> tuple[Floats, Floats]:
    """The move from `start`, which is the groups' origin, to the mode, and the margins' gradient norms there."""
    move = np.zeros(len(start))
    for _ in range(_MOST_STEPS):
        gradients, rows = (np.vstack(parts) for parts in zip(*(group.derivatives() for group in groups), strict=True))
        point = start + move
        gradient = gradients.sum(axis=0) - point
        # The curvature itself would lose the prior's part beside a steep link's. Its square root doesn't.
        root = np.linalg.inv(np.linalg.qr(np.vstack([rows, np.eye(len(start))]), mode="r"))
        whitened = gradient @ root
        if not whitened @ whitened > _DECREMENT:
            break
        step = root @ whitened
        for _ in range(_MOST_HALVINGS):
            if sum(group.log_ratio(step[None])[0] for group in groups) > step @ (point + step / 2):
                break
            step /= 2
        else:
            break
        move += step
        groups = [group.shifted(step) for group in groups]
    return move, np.hypot.reduce(gradients, axis=1, initial=0.0)


def _are_infeasible(thresholds: list[Margins], point: Floats) -> bool:
    """Whether no point meets all the thresholds, as those that fail or only just hold here oppose each other."""
    if sum(len(group.offsets) for group in thresholds) < 2:
        return False
    lengths = np.concatenate([group.steepness() for group in thresholds])
    distances = np.concatenate([group.offsets[:, 0] for group in thresholds]) / lengths
    tight = distances <= _SLIVER * (1 + np.abs(point).max())
    if tight.sum() < 2:
        return False
    directions = all_coefficients(thresholds, len(point))[tight] / lengths[tight, None]
    system = np.vstack([directions.T, np.ones(len(directions))])
    return bool(nnls(system, np.append(np.zeros(len(point)), 1.0))[1] < _OPPOSED)
