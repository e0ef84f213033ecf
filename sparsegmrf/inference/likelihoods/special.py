"""Differences of ln Γ and of its derivative that keep their digits.

A negative binomial's size runs to infinity for Poisson counts, and there the plain differences are all rounding.
Stirling's series has the large terms in closed form, so that they cancel on paper.
"""

import numpy as np
from scipy.special import digamma, gammaln

from ..._base.arrays import Floats

# From here on, the terms that are left out of the series are below 1e-17.
_STIRLING_FROM = 100.0


def log_rising_factorial(start: float, count: Floats) -> Floats:
    """ln Γ(start + count) − ln Γ(start)."""
    end = start + count
    if start < _STIRLING_FROM:
        return gammaln(end) - gammaln(start)

    def tail(inverse: Floats | float) -> Floats | float:
        return inverse / 12 - inverse**3 / 360 + inverse**5 / 1260

    return count * np.log(start) + ((end - 0.5) * np.log1p(count / start) - count) + (tail(1 / end) - tail(1 / start))


def digamma_rise(start: float, count: Floats) -> Floats:
    """ψ(start + count) − ψ(start)."""
    end = start + count
    if start < _STIRLING_FROM:
        return digamma(end) - digamma(start)

    def tail(inverse: Floats | float) -> Floats | float:
        return inverse / 2 + inverse**2 / 12 - inverse**4 / 120 + inverse**6 / 252

    return np.log1p(count / start) + (tail(1 / start) - tail(1 / end))
