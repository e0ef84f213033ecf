"""Each row's tilted distribution: its Gaussian marginal, with the exact likelihood in place of the row's site.

A site is the parabola that stands in for a row's log likelihood. With η = centre + std · z, the tilted density is
φ(z) exp(r(z)), where r is the log likelihood less the site. Most rows have a gentle r, which nine Gauss-Hermite nodes
integrate. The others get a trapezoidal rule that reaches ten standard deviations.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermevander
from numpy.typing import NDArray
from scipy.special import ndtri

from ..._base.arrays import Floats
from ...gmrf.observations import Observations
from ..likelihoods.evaluation import JointLogLikelihood, LogLikelihood

# It takes one block's likelihood and η, which has the shape (m,) or (k, m), to an array of that shape.
RowFunction = Callable[[LogLikelihood, Floats], Floats]

# With the last two Hermite coefficients of exp(r) below this, the coarse rule's moments are right to about 5e-4.
_GENTLE = 0.02
# A row with little leverage has a small r, so its coefficients must also be small beside the leverage.
_GENTLE_SHARE = 0.3
# So many numbers at a time stay in the cache.
_AT_ONCE = 2**15


class Rule(NamedTuple):
    """For expectations under the standard normal distribution."""

    nodes: Floats
    weights: Floats


def gauss_hermite(count: int) -> Rule:
    nodes, weights = hermegauss(count)
    return Rule(nodes, weights / weights.sum())


def _stretched_trapezoid(count: int) -> Rule:
    """Its nodes are a quarter apart in the middle, which follows the edge of a likelihood beside a wide prior."""
    even = np.linspace(-2.1, 2.1, count)
    nodes = 2.5 * np.sinh(even)
    weights = np.cosh(even) * np.exp(-0.5 * nodes**2)
    return Rule(nodes, weights / weights.sum())


COARSE = gauss_hermite(9)
FINE = _stretched_trapezoid(43)
_LAST_POLYNOMIALS = hermevander(COARSE.nodes, 8)[:, 7:].T / np.sqrt([[math.factorial(7)], [math.factorial(8)]])


class Tier:
    """The rows that share a rule."""

    def __init__(self, likelihood: JointLogLikelihood, centre: Floats, rule: Rule, rows: NDArray[np.bool_]) -> None:
        self.rule = rule
        self.rows: NDArray[np.bool_] | slice = slice(None) if rows.all() else rows
        self._blocks: list[tuple[LogLikelihood, NDArray[np.bool_] | None, Floats]] = []
        for (block, chosen), (_, own_centre) in zip(likelihood.split(rows), likelihood.split(centre), strict=True):
            if block.is_built_in or chosen.all():
                self._blocks.append((block.subset(chosen), None, own_centre[chosen]))
            else:
                # Someone else's family may hold columns of its own, so it always gets every row.
                self._blocks.append((block, chosen, own_centre))

    def evaluate(self, function: RowFunction, eta: Floats) -> Floats:
        """For η with a column for each of the tier's rows."""
        found = np.empty(eta.shape)
        start = 0
        for block, chosen, centre in self._blocks:
            own = slice(start, start + (len(centre) if chosen is None else int(np.count_nonzero(chosen))))
            start = own.stop
            if own.start == own.stop:
                continue
            if block.is_built_in:
                step = max(1, _AT_ONCE // len(centre))
                for first in range(0, len(eta), step):
                    found[first : first + step, own] = function(block, eta[first : first + step, own])
                continue
            kept = slice(None) if chosen is None else chosen
            for node, values in enumerate(eta[:, own]):
                whole = centre.copy()
                whole[kept] = values
                found[node, own] = function(block, whole)[kept]
        return found


class Tilted:
    """For sites whose centre is the predictor's mean.

    Attributes
    ----------
    log_mass, mean, variance, third : ndarray
        ln E exp(r), where r is 0 at the centre, and the first three cumulants of z.
    is_rough : ndarray of bool
        The rows that needed the fine rule.
    """

    def __init__(self, likelihood: JointLogLikelihood, sites: Observations, variances: Floats) -> None:
        self._centre = sites.centre
        self._std = np.sqrt(variances)
        self._slope = sites.gradient * self._std
        self._leverage = sites.weight * variances
        coarse = Tier(likelihood, sites.centre, COARSE, np.ones(len(variances), bool))
        masses = self._masses(coarse)
        tail = np.abs(np.einsum("pk,ki->pi", _LAST_POLYNOMIALS, masses)).sum(axis=0)
        allowed = np.minimum(_GENTLE, _GENTLE_SHARE * np.abs(self._leverage) + 1e-9)
        self.is_rough = ~(tail <= allowed * masses.sum(axis=0))
        self._tiers = [(coarse, masses)]
        if self.is_rough.any():
            fine = Tier(likelihood, sites.centre, FINE, self.is_rough)
            self._tiers.append((fine, self._masses(fine)))

        sums = np.empty((4, len(variances)))
        for tier, masses in self._tiers:
            sums[:, tier.rows] = np.einsum("kp,ki->pi", np.vander(tier.rule.nodes, 4, increasing=True), masses)
        self.log_mass = np.log(sums[0])
        self.mean, square, cube = sums[1:] / sums[0]
        self.variance = square - self.mean**2
        self.third = cube - self.mean * (3 * self.variance + self.mean**2)

    def expectation(self, function: RowFunction) -> Floats:
        """That of a function of η, in each row."""
        found = np.empty(len(self._std))
        for tier, masses in self._tiers:
            with np.errstate(all="ignore"):
                terms = np.where(masses > 0, masses * tier.evaluate(function, self._points(tier)), 0.0)
            found[tier.rows] = terms.sum(axis=0) / masses.sum(axis=0)
        return found

    def rough_quantiles(self, scores: Floats) -> Floats:
        """The quantiles of z with these normal scores, with a column for each rough row."""
        masses = self._tiers[-1][1]
        masses = masses / masses.sum(axis=0)
        # Each half of the distribution function comes from its own tail, at the edges between the nodes.
        below = np.cumsum(masses, axis=0)[:-1]
        above = np.cumsum(masses[::-1], axis=0)[-2::-1]
        own = np.where(below < above, 1, -1) * ndtri(np.clip(np.minimum(below, above), 1e-300, 0.5))
        edges = (FINE.nodes[1:] + FINE.nodes[:-1]) / 2
        columns = np.arange(masses.shape[1])
        found = np.empty((len(scores), len(columns)))
        for k, score in enumerate(scores):
            after = np.clip((own < score).sum(axis=0), 1, len(edges) - 1)
            low = own[after - 1, columns]
            share = np.clip((score - low) / np.maximum(own[after, columns] - low, 1e-12), 0, 1)
            found[k] = edges[after - 1] + share * (edges[after] - edges[after - 1])
        return found

    def _points(self, tier: Tier) -> Floats:
        return self._centre[tier.rows] + tier.rule.nodes[:, None] * self._std[tier.rows]

    def _masses(self, tier: Tier) -> Floats:
        z = tier.rule.nodes[:, None]
        tilt = tier.evaluate(LogLikelihood.log_kernel, self._points(tier))
        with np.errstate(all="ignore"):
            # Both rules have a node at the centre.
            tilt -= tilt[len(z) // 2].copy()
            tilt -= z * (self._slope[tier.rows] - 0.5 * z * self._leverage[tier.rows])
        # Outside a family's domain its density may be NaN, which is no mass.
        tilt[np.isnan(tilt)] = -np.inf
        masses = np.exp(np.minimum(tilt, 300.0, out=tilt), out=tilt)
        masses *= tier.rule.weights[:, None]
        return masses
