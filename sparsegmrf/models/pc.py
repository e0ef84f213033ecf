"""The distances on which penalised-complexity priors rest (Simpson, Rue, Riebler, Martins and Sørbye, 2017)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .hyperparameter import Hyperparameter

# The power of each kind of hyperparameter that is a standard deviation.
_POWERS = {"precision": -0.5, "sigma": 1.0, "variance": 0.5, "size": -0.5}


class PCDistance(NamedTuple):
    """The distance of a model from its base model, in which a penalised-complexity (PC) prior is exponential.

    Attributes
    ----------
    function : callable
        It takes a value of the hyperparameter to the distance and the distance's derivative.
    rate : callable
        It takes the u and alpha of `sparsegmrf.inference.PC` to the exponential's rate, and so says what they mean.

    Examples
    --------
    For a variance, the distance is the standard deviation, and the tail is P(distance > u) = alpha.

    >>> import numpy as np, sparsegmrf as sg
    >>> distance = sg.models.PCDistance(lambda v: (v**0.5, 0.5 * v**-0.5), lambda u, alpha: -np.log(alpha) / u)
    >>> distance.function(4.0)
    (2.0, 0.25)
    """

    function: Callable[[float], tuple[float, float]]
    rate: Callable[[float, float], float]


def power_of(power: float) -> Callable[[float], tuple[float, float]]:
    return lambda value: (value**power, power * value ** (power - 1))


def distance_of_spread(name: str, kind: Hyperparameter) -> PCDistance | None:
    """The standard deviation, for a hyperparameter whose name and range show that it sets one."""
    if name not in _POWERS or not kind._is_positive_number():
        return None
    return PCDistance(power_of(_POWERS[name]), lambda u, alpha: -np.log(alpha) / u)
