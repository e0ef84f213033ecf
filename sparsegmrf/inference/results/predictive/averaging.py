"""The expectation of a monotone probability F(z) under the standard normal z, however steep F is.

That is a predictive distribution function, with z the predictor's normal score. Where the noise is wider than the
predictor's spread, F is gentle and a Gauss-Hermite rule serves. Where it is narrower, F is nearly a step.

Write F = Φ(u). The expectation is then the mass of a standard normal pair under the falling curve u(z). In the
coordinates v = (z − u) / √2 and w = (z + u) / √2 the pair is still standard normal, and the curve has a slope of at
most 1 whatever F is. So Φ(w(v)) is always gentle, and it remains to find the z at which the curve meets each node v.

Beside a sum over 14,001 nodes, for 12 families with spreads of η from 0.02 to 4 and exposures up to 8,000, the largest
error in a probability was 6e-5, and 1e-3 for the zero-inflated negative binomial.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from ...._base.arrays import Floats, Integers
from ...conditional.tilted import _LAST_POLYNOMIALS, COARSE, gauss_hermite
from .collapse import intervals_of

# It takes the scores, with the shape (j, 1) or (j, m), and the positions of m rows, to F with the shape (j, m).
Curve = Callable[[Floats, Integers], Floats]

_THREE = gauss_hermite(3)
_TURNED = gauss_hermite(13)
# Three nodes serve if u changes by less than this from the first to the last, and is all but straight.
_LEAST_STEEP = 0.9
_STRAIGHT = 0.1
# Nine serve if the last two Hermite coefficients are below this, for an expectation of ½.
_GENTLE = 0.008
_ENDS = np.array([[-9.0], [9.0]])
# A distribution function has no digits beyond this score.
_LAST_SCORE = 7.0
_SETTLED = 1e-3
_MOST_PASSES = 10


def averaged(curve: Curve, rows: Integers) -> Floats:
    """A row's answer doesn't depend on the others."""
    values = curve(_THREE.nodes[:, None], rows)
    found = np.einsum("j,ji->i", _THREE.weights, values)
    low, middle, high = _scores(values)
    change = np.abs(high - low)
    left = np.flatnonzero(~((change < _LEAST_STEEP) & (np.abs(high + low - 2 * middle) < _STRAIGHT * change)))
    if not len(left):
        return found

    values = curve(COARSE.nodes[:, None], rows[left])
    mean = np.einsum("j,ji->i", COARSE.weights, values)
    found[left] = mean
    tail = np.abs(np.einsum("pj,ji->pi", _LAST_POLYNOMIALS * COARSE.weights, values)).sum(axis=0)
    is_steep = tail > 2 * _GENTLE * np.sqrt(np.abs(mean * (1 - mean))) + 1e-12
    if is_steep.any():
        found[left[is_steep]] = _turned(curve, rows[left[is_steep]], values[:, is_steep])
    return found


def _turned(curve: Curve, rows: Integers, at_nodes: Floats) -> Floats:
    # F is scaled to fall from 1 to 0, which takes out an atom that doesn't depend on η, such as the extra zeros.
    first, last = curve(_ENDS, rows)
    rise = np.where(first == last, 1.0, first - last)
    values = np.vstack([first, at_nodes, last])
    z = np.broadcast_to(np.concatenate([_ENDS[0], COARSE.nodes, _ENDS[1]])[:, None], values.shape)
    differences = z - _scores((values - last) / rise)
    wanted = np.sqrt(2) * _TURNED.nodes[:, None]
    roots = np.full((len(wanted), len(rows)), np.inf)
    active = np.arange(len(rows))
    for _ in range(_MOST_PASSES):
        # Both rise along the curve, so each may be sorted by itself.
        z = np.sort(z, axis=0)
        differences = np.sort(differences, axis=0)
        trial = _interpolated(wanted, differences, z)
        moves = np.einsum("j,ji->i", np.sqrt(_TURNED.weights), np.abs(trial - roots[:, active]))
        roots[:, active] = trial
        kept = moves > _SETTLED
        active = active[kept]
        if not len(active):
            break
        trial = trial[:, kept]
        scores = _scores((curve(trial, rows[active]) - last[active]) / rise[active])
        z = np.vstack([z[:, kept], trial])
        differences = np.vstack([differences[:, kept], trial - scores])
    return last + (first - last) * np.einsum("j,ji->i", _TURNED.weights, ndtr((2 * roots - wanted) / np.sqrt(2)))


def _scores(probabilities: Floats) -> Floats:
    return np.clip(ndtri(np.clip(probabilities, 0.0, 1.0)), -_LAST_SCORE, _LAST_SCORE)


def _interpolated(x: Floats, known: Floats, found: Floats) -> Floats:
    columns = known.shape[1]
    left = intervals_of(x, known) * columns + np.arange(columns)
    start = known.take(left)
    place = (x - start) / np.maximum(known.take(left + columns) - start, 1e-300)
    return found.take(left) + np.clip(place, 0.0, 1.0) * (found.take(left + columns) - found.take(left))
