"""Starting values for the Matérn fields and the noise, from the empirical variogram.

A likelihood is ruled by neighbouring cells, so from a poor start it may give every field to the short scale. The
variogram shows every scale alike.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import kv

from .._base.arrays import Floats
from .levels import SMOOTHNESS, STEPS

_LAGS = 20
# A range starts at this many nodes of the field's own grid. That of the fine field may start longer.
_NODES_IN_A_RANGE = 4.0
_FINE_RANGES = _NODES_IN_A_RANGE * np.array([1.0, 1.5, 2.0, 3.0, 4.0])
# No part starts with less than this share, since the likelihood is flat in the logarithm of a small variance.
_LEAST_SHARE = 0.05


class Start(NamedTuple):
    """`nearest` is the variogram at the shortest lag, which bounds the noise's variance."""

    ranges: Floats
    variances: Floats
    noise_variance: float
    nearest: float


def starting_values(residuals: Sequence[Floats], spacing: Floats) -> Start:
    """The best of a few sets of ranges, with the variances by least squares on the relative errors."""
    variance = float(np.mean([np.nanmean(window**2) for window in residuals]))
    usual = _NODES_IN_A_RANGE * STEPS
    lags, halves = _variogram(residuals, spacing)
    if len(lags) <= len(STEPS):
        return Start(usual, np.full(len(STEPS), variance / len(STEPS)), variance / 10, variance)

    def fitted(ranges: Floats) -> tuple[Floats, float]:
        design = np.column_stack([np.ones(len(lags)), 1 - _correlation(lags[:, None] / ranges)])
        return nnls(design / halves[:, None], np.ones(len(lags)), maxiter=100)

    ranges = min((np.append(fine, usual[1:]) for fine in _FINE_RANGES), key=lambda ranges: fitted(ranges)[1])
    parts = fitted(ranges)[0]
    nearest = float(halves[np.argmin(lags)])
    least = _LEAST_SHARE * np.array([nearest, nearest, *[variance] * (len(STEPS) - 1)])
    parts = np.maximum(parts, least)
    return Start(ranges, parts[1:], float(parts[0]), nearest)


def _variogram(residuals: Sequence[Floats], spacing: Floats) -> tuple[Floats, Floats]:
    """Distances along the rows and the columns, and half the mean square of the differences at each."""
    lags = []
    halves = []
    for axis, length in enumerate(residuals[0].shape):
        lines = [np.moveaxis(window, axis, 0) for window in residuals]
        for lag in np.unique(np.geomspace(1, max(length // 2, 1), _LAGS).round().astype(int)):
            squares = np.concatenate([(line[lag:] - line[:-lag]).ravel() ** 2 for line in lines])
            squares = squares[~np.isnan(squares)]
            if squares.any():
                lags.append(lag * spacing[axis])
                halves.append(squares.mean() / 2)
    return np.array(lags), np.array(halves)


def _correlation(distances: Floats) -> Floats:
    """Matérn's, at distances in units of the range."""
    scaled = np.sqrt(8 * SMOOTHNESS) * distances
    return scaled**2 * kv(SMOOTHNESS, scaled) / 2
