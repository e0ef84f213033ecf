"""A skewed distribution with mean 0 and variance 1, as an increasing function of a standard normal z.

The function is z + t √(4 + z²), centred and scaled. For a small t it gives the Cornish-Fisher quantiles. Its tails stay
normal, so E exp(η) exists, and it has an inverse in closed form, so the distribution function costs one `ndtr`.
"""

import numpy as np

from ..._base.arrays import Floats
from .tilted import gauss_hermite

_SHOULDER = 4.0
# Nearer to 1, the short tail would end in a spike.
_MOST_TILT = 0.85

_NODES, _WEIGHTS = gauss_hermite(80)
_MEAN = float(_WEIGHTS @ np.sqrt(_SHOULDER + _NODES**2))
_VARIANCE = _SHOULDER + 1 - _MEAN**2


class Skewed:
    """With these skewnesses, as far as `MOST_SKEWNESS`. Every method broadcasts against them."""

    def __init__(self, skewness: Floats) -> None:
        self._tilt = np.interp(skewness, _SKEWNESSES, _TILTS)
        self._std = np.sqrt(1 + _VARIANCE * self._tilt**2)

    def value(self, z: Floats) -> Floats:
        """The quantile with this normal score."""
        return (z + self._tilt * (np.sqrt(_SHOULDER + z * z) - _MEAN)) / self._std

    def score(self, value: Floats) -> Floats:
        """The inverse of `value`."""
        plain = value * self._std + self._tilt * _MEAN
        rest = 1 - self._tilt**2
        return (plain - self._tilt * np.sqrt(plain * plain + _SHOULDER * rest)) / rest

    def slope(self, z: Floats) -> Floats:
        """The derivative of `value`."""
        return (1 + self._tilt * z / np.sqrt(_SHOULDER + z * z)) / self._std


def _skewnesses(tilts: Floats) -> Floats:
    values = _NODES + tilts[:, None] * (np.sqrt(_SHOULDER + _NODES**2) - _MEAN)
    return values**3 @ _WEIGHTS / (1 + _VARIANCE * tilts**2) ** 1.5


_TILTS = np.linspace(-_MOST_TILT, _MOST_TILT, 69)
_SKEWNESSES = _skewnesses(_TILTS)
MOST_SKEWNESS = float(_SKEWNESSES[-1])
