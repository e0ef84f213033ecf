"""The mass and moments of a normal density times some links' probabilities, in one to three dimensions.

It nests adaptive Gauss–Lobatto rules, in log space, and each level works on all its outer points at once. The
integrand is log-concave, and so is its integral over the later axes. Along any axis it therefore has one peak, which
lies next to the highest point seen so far. The rule has a point at each end of a panel, so however thin the layer
that holds the mass is, the points show on which side to look for it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from .._base.arrays import EPSILON, Floats, Integers
from ..errors import ConvergenceError
from .breakpoints import axes_of
from .margins import Margins

MOST_DIMENSIONS = 3

_ORDER = 16
_LEGENDRE = legendre.Legendre.basis(_ORDER - 1)
_POINTS = np.concatenate([[-1.0], _LEGENDRE.deriv().roots().real, [1.0]])
# The rule on [0, 1].
_NODES = (_POINTS + 1) / 2
_WEIGHTS = 1 / (_ORDER * (_ORDER - 1) * _LEGENDRE(_POINTS) ** 2)
# The two last Legendre coefficients of a panel. Their size is the error of a rule of half this one's degree.
_TAIL = np.linalg.inv(legendre.legvander(_POINTS, _ORDER - 1))[-2:] / 2
_TOLERANCE = 2e-7
# A row whose log mass is this far below another's needs fewer digits, but enough to show where the peak is.
_MINOR = 15.0
_ROUGH_TOLERANCE = 1e-2
# Beyond a point that is this far below the peak, a log-concave function has 1e-14 of its mass.
_NEGLIGIBLE = 32.0
# The relative rounding error of a logarithm or a coordinate, and a width at which any panel is a point.
_ROUNDING = 16 * EPSILON
_NARROWEST = 1e-80
_MOST_ROUNDS = 200
_MOST_PANELS_IN_A_ROW = 500
# The rows of a level that are integrated together, times the numbers kept or worked out at each point.
_BATCH = 2**14

Integrand = Callable[[Floats, Floats], tuple[Floats, Floats]]


class Integral(NamedTuple):
    log_mass: float
    mean: Floats
    covariance: Floats
    probabilities: Floats


class _Panels(NamedTuple):
    row: Integers
    left: Floats
    right: Floats


def integrate(groups: list[Margins], mode: Floats, others: Sequence[Margins] = ()) -> Integral:
    """Integrate over v = u − mode, for u ~ N(0, I). The links are given in v.

    The mass is relative to the smooth links' probability at v = 0, and to exp(−|mode|² / 2). The moments are v's,
    and `probabilities` are the expectations of those of the `others`, which must be smooth.
    """
    size = len(mode)
    axes = axes_of(groups, size)
    smooth = [_ending_at(groups, axis) for axis in range(size)]
    moment_count = (size + 1) ** 2
    count = moment_count + sum(len(group.offsets) for group in others)
    batch = max(_BATCH // (count + sum(group.offsets.size for group in groups)), 1)

    def integrand(points: Floats, outer: Floats) -> tuple[Floats, Floats]:
        """For the last coordinate and all later ones, the log mass and the expectations. `outer` is the others' log."""
        axis = points.shape[1] - 1
        logs = -points[:, axis] * (mode[axis] + points[:, axis] / 2)
        for group in smooth[axis]:
            logs += group.log_ratio(points)
        if axis + 1 < size:
            log_mass, expectations = beyond(points, outer + logs)
            return logs + log_mass, expectations
        extended = np.column_stack([np.ones(len(points)), points])
        moments = (extended[:, :, None] * extended[:, None, :]).reshape(len(points), -1)
        if not others:
            return logs, moments
        return logs, np.hstack([moments, *(np.exp(group.log_probabilities(points)) for group in others)])

    def beyond(prefix: Floats, outer: Floats) -> tuple[Floats, Floats]:
        log_mass = np.empty(len(prefix))
        expectations = np.empty((len(prefix), count))
        for start in range(0, len(prefix), batch):
            rows = slice(start, start + batch)
            cuts = axes[prefix.shape[1]].cuts(prefix[rows])
            found = _along_axis(integrand, prefix[rows], outer[rows], cuts, count, moment_count)
            log_mass[rows], expectations[rows] = found
        return log_mass, expectations

    with np.errstate(divide="ignore"):
        log_mass, expectations = beyond(np.empty((1, 0)), np.zeros(1))
    moments = expectations[0, :moment_count].reshape(size + 1, -1)
    mean = moments[0, 1:]
    covariance = moments[1:, 1:] - np.outer(mean, mean)
    return Integral(log_mass[0] - 0.5 * size * np.log(2 * np.pi), mean, covariance, expectations[0, moment_count:])


def not_converged() -> ConvergenceError:
    return ConvergenceError('The quadrature did not reach its tolerance. Use method="sampling".')


def _ending_at(groups: list[Margins], axis: int) -> list[Margins]:
    """The smooth links that depend on this axis and on no later one."""
    result = []
    for group in groups:
        depends = np.abs(group.coefficients).sum(axis=1) > 0
        chosen = depends[:, axis] & ~depends[:, axis + 1 :].any(axis=1)
        if group.kind != "threshold" and chosen.any():
            result.append(group.take(chosen))
    return result


def _along_axis(
    integrand: Integrand, prefix: Floats, outer: Floats, cuts: Floats, count: int, unchecked: int
) -> tuple[Floats, Floats]:
    """Each row's log mass and its `count` expectations. All but the first `unchecked` get their own error test."""
    panels = _between(np.arange(len(prefix)), cuts)
    total = np.full(len(prefix), -np.inf)
    highest = total.copy()
    finished: list[tuple[Integers, Floats, Floats]] = []
    while len(panels.row):
        if len(finished) == _MOST_ROUNDS or len(panels.row) > _MOST_PANELS_IN_A_ROW * (len(prefix) + 4):
            raise not_converged()
        row, left, right = panels
        width = right - left
        points = left[:, None] * (1 - _NODES) + right[:, None] * _NODES
        owners = np.repeat(row, _ORDER)
        logs, expectations = integrand(np.column_stack([prefix[owners], points.ravel()]), outer[owners])
        if np.isnan(logs).any():
            raise not_converged()
        logs = logs.reshape(-1, _ORDER)
        expectations = expectations.reshape(-1, _ORDER, count)
        peak = logs.max(axis=1)
        np.maximum.at(highest, row, peak)
        values = np.exp(logs - np.where(peak > -np.inf, peak, 0.0)[:, None])
        log_scale = peak + np.log(width)

        # The rule overstates a thin layer at a panel's end. Between two points, the lower one can't.
        least = total.copy()
        np.logaddexp.at(least, row, log_scale + np.log(np.minimum(values[:, 1:], values[:, :-1]) @ np.diff(_NODES)))
        error = np.abs(values @ _TAIL.T).sum(axis=1)
        if count > unchecked:
            tails = (values[:, None, :] * _TAIL) @ expectations[..., unchecked:]
            error = np.maximum(error, np.abs(tails).sum(axis=1).max(axis=1))
        matters = logs >= highest[row, None] - _NEGLIGIBLE
        done = log_scale + np.log(error) <= _log_allowed_error(least, outer)[row]
        done |= ~matters.any(axis=1) | (width <= _ROUNDING * np.abs(left) + _NARROWEST)

        kept = done & matters.any(axis=1)
        weights = values[kept] * _WEIGHTS
        np.logaddexp.at(total, row[kept], log_scale[kept] + np.log(weights.sum(axis=1)))
        finished.append((row[kept], log_scale[kept], (weights[:, None, :] @ expectations[kept])[:, 0]))
        panels = _refined(row[~done], points[~done], matters[~done])
    return total, _expectations(finished, total, count)


def _log_allowed_error(least: Floats, outer: Floats) -> Floats:
    """For a panel of each row, given lower bounds on the rows' log masses."""
    seen = least > -np.inf
    result = least.copy()
    if seen.any():
        whole = least[seen] + outer[seen]
        slack = np.clip(whole.max() - whole - _MINOR, 0.0, np.log(_ROUGH_TOLERANCE / _TOLERANCE))
        noise = _ROUNDING * np.abs(least[seen])
        result[seen] += np.maximum(np.log(_TOLERANCE) + slack, np.log(noise)) + noise
    return result


def _refined(row: Integers, points: Floats, matters: np.ndarray) -> _Panels:
    """Trim each panel to the points that matter and their neighbours, and halve it unless that has done as much."""
    each = np.arange(len(row))
    left = points[each, np.maximum(matters.argmax(axis=1) - 1, 0)]
    right = points[each, np.minimum(_ORDER - matters[:, ::-1].argmax(axis=1), _ORDER - 1)]
    halved = 2 * (right - left) > points[:, -1] - points[:, 0]
    middle = np.where(halved, (left + right) / 2, right)
    return _between(row, np.column_stack([left, middle, right]))


def _between(rows: Integers, cuts: Floats) -> _Panels:
    """The panels that aren't empty, given each row's ascending cuts."""
    line, k = np.nonzero(np.diff(cuts, axis=1) > 0)
    return _Panels(rows[line], cuts[line, k], cuts[line, k + 1])


def _expectations(finished: list[tuple[Integers, Floats, Floats]], total: Floats, count: int) -> Floats:
    sums = np.zeros((len(total), count))
    log_totals = np.where(total > -np.inf, total, 0.0)
    for rows, log_scales, parts in finished:
        np.add.at(sums, rows, np.exp(log_scales - log_totals[rows])[:, None] * parts)
    # The first is the expectation of 1. Dividing by it removes the rounding of very large logarithms.
    return sums / np.where(sums[:, :1] > 0, sums[:, :1], 1.0)
