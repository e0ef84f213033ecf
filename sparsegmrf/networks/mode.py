"""The peak of N(0, I) times some links' probabilities, by Newton's method.

A step or a steep slope would stall the method, so they start gentle and are sharpened by stages.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from .._base.arrays import Floats
from .margins import Margins, all_slopes

_STAGES = 10.0 ** np.arange(1, 21)
_MOST_STEPS = 100
_MOST_HALVINGS = 60
# Newton's method stops at this decrement, and the stages once the peak moves less than this.
_DECREMENT = 1e-4
_STILL = 0.02
# A link whose log probability is above this isn't contradicted, so its exact steepness hardly moves the peak.
_SATISFIED = -5.0
# Thresholds that leave a region thinner than this, relative to its place, differ only by rounding.
_SLIVER = 5e-15
# Directions whose weighted mean is shorter than this oppose each other.
_OPPOSED = 1e-13


class Peak(NamedTuple):
    place: Floats
    forces: Floats  # how hard each margin pushes there. The mass lies in a thin layer across those that push hard.


def find_peak(groups: list[Margins], size: int) -> Peak | None:
    """It is None if the thresholds exclude each other."""
    place = np.zeros(size)
    for steepest in _STAGES:
        here = [group.shifted(place) for group in groups]
        move, forces = _climb([_blurred(group, steepest) for group in here], place)
        place = place + move
        here = [group.shifted(place) for group in groups]
        blurred = [group.take((group.steepness() > steepest) | (group.kind == "threshold")) for group in here]
        if _leave_no_room([group for group in here if group.kind == "threshold"], place):
            return None
        logs = np.concatenate([group.log_probabilities()[0] for group in blurred])
        still = steepest > _STAGES[0] and np.abs(move).max() < _STILL
        if not len(logs) or (still and logs.min() > _SATISFIED):
            break
    return Peak(place, forces)


def _blurred(group: Margins, steepest: float) -> Margins:
    """With no slope longer than `steepest`, and a threshold as a probit of that slope."""
    scale = steepest / group.steepness()
    if group.kind != "threshold":
        scale = np.minimum(scale, 1.0)
    kind = "probit" if group.kind == "threshold" else group.kind
    return Margins(kind, scale[:, None, None] * group.slopes, scale[:, None] * group.offsets)


def _climb(groups: list[Margins], start: Floats) -> tuple[Floats, Floats]:
    """The move from `start`, which is the groups' origin, to the peak; and the forces there."""
    move = np.zeros(len(start))
    for _ in range(_MOST_STEPS):
        pushes, rows = (np.vstack(parts) for parts in zip(*(group.derivatives() for group in groups), strict=True))
        place = start + move
        gradient = pushes.sum(axis=0) - place
        # The curvature itself would lose the prior's part beside a steep link's. Its square root doesn't.
        root = np.linalg.inv(np.linalg.qr(np.vstack([rows, np.eye(len(start))]), mode="r"))
        whitened = gradient @ root
        if not whitened @ whitened > _DECREMENT:
            break
        step = root @ whitened
        for _ in range(_MOST_HALVINGS):
            if sum(group.log_ratio(step[None])[0] for group in groups) > step @ (place + step / 2):
                break
            step /= 2
        else:
            break
        move += step
        groups = [group.shifted(step) for group in groups]
    return move, np.hypot.reduce(pushes, axis=1, initial=0.0)


def _leave_no_room(thresholds: list[Margins], place: Floats) -> bool:
    """Whether those that fail at their origin, or only just hold, oppose each other. Then no point meets them all."""
    if sum(len(group.offsets) for group in thresholds) < 2:
        return False
    lengths = np.concatenate([group.steepness() for group in thresholds])
    distances = np.concatenate([group.offsets[:, 0] for group in thresholds]) / lengths
    tight = distances <= _SLIVER * (1 + np.abs(place).max())
    if tight.sum() < 2:
        return False
    directions = all_slopes(thresholds, len(place))[tight] / lengths[tight, None]
    system = np.vstack([directions.T, np.ones(len(directions))])
    return bool(nnls(system, np.append(np.zeros(len(place)), 1.0))[1] < _OPPOSED)
