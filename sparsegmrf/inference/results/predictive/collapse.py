"""A mixture over hundreds of points, as a few distributions that are cheap to evaluate.

The points are cut into strata by the family's hyperparameters alone, as those are all that a response depends on beside
η. Within a stratum each row's mixture for η is tabulated, so no point's share of it is lost.

Beside all 17 to 283 points one by one, for 8 families on 60 rows in 6 groups and in new groups, the largest error in a
probability was 7e-4. A made-up mixture with very unequal spreads gave 1.1e-3.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from ...._base.arrays import Floats, Integers
from ....models.hyperparameter import Hyperparameter, Values
from ...posterior.marginals import Marginals

# A table has its entries near these normal scores.
_SCORES = np.array([-7.0, -4.3, -2.9, -1.9, -1.1, -0.45, 0.0, 0.45, 1.1, 1.9, 2.9, 4.3, 7.0])
# For a hyperparameter whose free coordinate has up to these standard deviations, the cuts in multiples of that.
_SPREADS = (0.04, 0.25, 0.8)
_CUTS = ((), (0.0,), (-1.0, 0.0, 1.0), (-1.6, -0.8, 0.0, 0.8, 1.6))


class Tabulated(NamedTuple):
    """Each column's quantiles at some normal scores. Monotone cubics join them, and straight lines continue them."""

    known_scores: Floats
    known_values: Floats

    def take(self, columns: Integers) -> "Tabulated":
        return Tabulated(self.known_scores[:, columns], self.known_values[:, columns])

    def values(self, z: Floats) -> Floats:
        return _cubic(z, self.known_scores, self.known_values)

    def scores(self, x: Floats) -> Floats:
        return _cubic(x, self.known_values, self.known_scores)


class Stratum(NamedTuple):
    values: Values  # the family's
    share: Floats  # for each row
    eta: Marginals | Tabulated  # with one point


def strata_of(
    marginals: Marginals, points: Sequence[Values], kinds: Mapping[str, Hyperparameter], factors: Floats | float = 1.0
) -> list[Stratum]:
    """`factors` multiply the points' weights, and may differ from row to row."""
    weights = np.broadcast_to(marginals.weights[:, None] * factors, marginals.means.shape)
    found = []
    for values, members in _cells(marginals.weights, points, kinds):
        own = np.maximum(weights[members], 1e-300)
        share = own.sum(axis=0)
        skewness = None if marginals.skewness is None else marginals.skewness[members]
        # Their weights are in `own`, as a Marginals has the same ones in every row.
        parts = Marginals(np.ones(len(own)), marginals.means[members], marginals.stds[members], skewness)
        found.append(Stratum(values, share, parts if len(own) == 1 else _tabulated(parts, own / share)))
    return found


def collapsed(marginals: Marginals) -> Marginals | Tabulated:
    """All the points as one."""
    return strata_of(marginals, [{}], {})[0].eta


def intervals_of(x: Floats, known: Floats) -> Integers:
    """For each entry of x, the interval of its column of `known` that holds it, or else the nearest."""
    return np.add.reduce(known[1:-1, None] <= x, axis=0, dtype=np.uint8).astype(np.intp)


def _cells(
    weights: Floats, points: Sequence[Values], kinds: Mapping[str, Hyperparameter]
) -> list[tuple[Values, NDArray[np.bool_]]]:
    names = [name for name in kinds if any(np.any(point[name] != points[0][name]) for point in points)]
    if not names:
        return [(points[0], np.ones(len(weights), bool))]
    blocks = [np.array([np.ravel(kinds[name]._free(point[name])) for point in points]) for name in names]
    free = np.clip(np.hstack(blocks), -1e100, 1e100)
    centre = weights @ free
    spread = np.sqrt(weights @ (free - centre) ** 2)
    standard = (free - centre) / np.where(spread > 0, spread, 1.0)
    cuts = [_CUTS[kind] for kind in np.searchsorted(_SPREADS, spread)]
    places = np.column_stack([np.searchsorted(own, column) for own, column in zip(cuts, standard.T, strict=True)])
    cell = np.unique(places, axis=0, return_inverse=True)[1].ravel()
    members = cell == np.arange(cell.max() + 1)[:, None]
    shares = members @ weights
    centres = (members * weights) @ standard / shares[:, None]
    # The cells' centres are moved apart, to make up for the variance within the cells.
    between = np.sqrt(shares @ centres**2)
    centres = centre + spread * centres / np.where([len(own) > 0 for own in cuts], np.maximum(between, 0.5), 1.0)
    ends = np.cumsum([block.shape[1] for block in blocks])[:-1]
    found = []
    for own_centre, own_members in zip(centres, members, strict=True):
        values = dict(points[0])
        for name, own in zip(names, np.split(own_centre, ends), strict=True):
            values[name] = kinds[name]._value(own.reshape(np.shape(values[name]))[()])
        found.append((values, own_members))
    return found


def _tabulated(parts: Marginals, weights: Floats) -> Tabulated:
    # A predictor that is known exactly still needs entries that rise.
    parts.stds = np.maximum(parts.stds, 1e-10 * np.abs(parts.means) + 1e-100)
    values = np.empty((len(_SCORES), len(parts)))
    scores = np.empty(values.shape)
    for j, z in enumerate(_SCORES):
        values[j] = np.einsum("ki,ki->i", weights, parts.values(z))
        # The smaller tail has the digits.
        side = -1.0 if z > 0 else 1.0
        tail = np.einsum("ki,ki->i", weights, ndtr(side * parts.scores(values[j])))
        scores[j] = side * ndtri(np.clip(tail, 1e-300, 1 - 1e-16))
    return Tabulated(np.maximum.accumulate(scores) + 1e-10 * _SCORES[:, None], values)


def _cubic(x: Floats, known: Floats, found: Floats) -> Floats:
    """Hermite's interpolation in each column, with the slopes of parabolas, limited as by Fritsch and Carlson."""
    widths = np.diff(known, axis=0)
    secants = np.diff(found, axis=0) / widths
    inner = (widths[1:] * secants[:-1] + widths[:-1] * secants[1:]) / (widths[1:] + widths[:-1])
    slopes = np.vstack([secants[:1], np.minimum(inner, 3 * np.minimum(secants[:-1], secants[1:])), secants[-1:]])
    columns = known.shape[1]
    left = intervals_of(x, known) * columns + np.arange(columns)
    width = widths.take(left)
    secant = secants.take(left)
    place = np.clip((x - known.take(left)) / width, -1e3, 1e3)
    inside = np.clip(place, 0.0, 1.0)
    bend = (1 - inside) * (slopes.take(left) - secant) - inside * (slopes.take(left + columns) - secant)
    return found.take(left) + width * (place * secant + inside * (1 - inside) * bend)
