"""The mean and the variance of a response's mean, or of a new response, by quadrature over η at every point."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...._base.arrays import Floats
from ...conditional.tilted import Rule, gauss_hermite
from ...likelihoods.links import IDENTITY
from .conditions import Conditions
from .heavy_tails import rests_on_extremes
from .hooks import mean_of, unit_rows
from .predictor import Predictor, at_point, shifted

# Any posterior of Student's t has a tail with df ≤ 2. Points without a variance are left out up to this weight.
_NEGLIGIBLE = 0.01


def _trapezoid(step: float, last: float) -> Rule:
    """It reaches far to the right, as exp(2η) has its mass at the score 2 · std."""
    nodes = np.arange(-7.0, last, step)
    weights = np.exp(-0.5 * nodes**2)
    return Rule(nodes, weights / weights.sum())


# Each rule serves standard deviations of η up to its limit, and the last serves the rest.
_LIMITS = (0.25, 1.0, 3.0)
_RULES = (gauss_hermite(5), gauss_hermite(12), _trapezoid(1 / 3, 14.0), _trapezoid(0.1, 30.0))


class Moments(NamedTuple):
    """Given each of k points, for m rows."""

    weights: Floats
    means: Floats
    variances: Floats

    def times(self, other: "Moments") -> "Moments":
        """Those of a product, whose factors are independent given the point."""
        variances = self.variances * (other.variances + other.means**2) + other.variances * self.means**2
        return Moments(self.weights, self.means * other.means, variances)

    def mean(self) -> Floats:
        return np.einsum("k,ki->i", self.weights, self.means)

    def std(self) -> Floats:
        squares = self.variances + (self.means - self.mean()) ** 2
        exists = np.isfinite(squares)
        share = np.einsum("k,ki->i", self.weights, exists)
        variance = np.einsum("k,ki->i", self.weights, np.where(exists, squares, 0.0)) / share
        return np.where(share > 1 - _NEGLIGIBLE, np.sqrt(variance), np.inf)

    def are_unsound(self, least_variance: Floats | float = 0.0) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Whether each mean rests on extreme points, and whether each standard deviation does."""
        of_means = rests_on_extremes(self.weights, np.abs(self.means))
        squares = self.variances + (self.means - self.mean()) ** 2
        return of_means, of_means | rests_on_extremes(self.weights, squares, least_variance)


def moments_of(predictor: Predictor, conditions: Conditions | None = None) -> Moments:
    """Those of a new response under these conditions, or without any those of the mean for one unit."""
    marginals = predictor.for_expectations()
    data = unit_rows(len(marginals))
    if conditions is not None:
        marginals = shifted(marginals, conditions.offset)
        data = conditions.data
    family = predictor.family
    is_linear = family.link == IDENTITY and predictor.shifts is not None
    means = np.empty(marginals.means.shape)
    variances = np.empty(means.shape)
    for point, values in enumerate(predictor.points):
        tiers = np.zeros(len(data), int) if is_linear else np.searchsorted(_LIMITS, marginals.stds[point])
        for tier in np.flatnonzero(np.bincount(tiers)):
            nodes, weights = _RULES[tier]
            chosen = tiers == tier
            own = data._subset(chosen)
            distribution = at_point(marginals, point).take(np.flatnonzero(chosen))
            eta = distribution.values(nodes[:, None])
            if is_linear:
                mean = mean_of(family, own, distribution.mean(), values)
                variance = (distribution.std() * own.exposure * own.trials) ** 2
            else:
                found = mean_of(family, own, eta, values)
                mean = np.einsum("j,ji->i", weights, found)
                # With the weight inside, the square overflows only if the answer does.
                deviations = np.sqrt(weights)[:, None] * (found - mean)
                variance = np.einsum("ji,ji->i", deviations, deviations)
            if conditions is not None:
                noise = np.broadcast_to(family.variance(own, eta, **values), eta.shape)
                variance += np.einsum("j,ji->i", weights, noise)
            means[point, chosen] = mean
            variances[point, chosen] = variance
    return Moments(marginals.weights, means, variances)
