"""Penalised-complexity priors and their distances (Simpson, Rue, Riebler, Martins and Sørbye, 2017)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.optimize import brentq

from ..errors import InvalidInputError
from .hyperparameter import Hyperparameter
from .starting import node_variance

# The probability of the tail that sets a default prior.
SELDOM = 0.05
# The power of each kind of hyperparameter that is a standard deviation.
SIGMA_POWERS = {"precision": -0.5, "sigma": 1.0, "variance": 0.5, "size": -0.5}
_TINY = np.finfo(np.float64).tiny


@dataclass(frozen=True)
class PC:
    """A penalised-complexity prior (Simpson, Rue, Riebler, Martins and Sørbye, 2017), set by one tail.

    It is exponential in the distance from the model that lacks the effect. The tail is

    - for a precision, a variance or a sigma: P(standard deviation > u) = alpha;
    - for a negative binomial's size: P(1 / √size > u) = alpha;
    - for a Matérn range, and for BYM2's phi: P(value < u) = alpha;
    - for an anisotropic Matérn's ratio: P(ratio > u) = alpha;
    - for the rho of a CAR, Leroux or SAR model: P(|rho| > u) = alpha;
    - for an AR model's coefficients: P(|ψ| > u) = alpha, for each partial autocorrelation ψ independently.

    Parameters
    ----------
    u : float
        Where the tail starts.
    alpha : float
        The tail's probability.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> priors = {"region.precision": sg.inference.PC(1.0, 0.01), "region.phi": sg.inference.PC(0.5, 0.5)}
    """

    u: float
    alpha: float

    def __post_init__(self) -> None:
        if not (
            isinstance(self.u, Real) and isinstance(self.alpha, Real) and 0 < self.u < np.inf and 0 < self.alpha < 1
        ):
            raise InvalidInputError(f"PC needs u > 0 and 0 < alpha < 1, not {self.u!r} and {self.alpha!r}.")


@dataclass(frozen=True, repr=False)
class Density:
    """A prior that isn't a PC one: the log density of the hyperparameter's value, and its words in a summary."""

    function: Callable[[Any], float]
    description: str

    def __call__(self, value: Any) -> float:
        return self.function(value)

    def __repr__(self) -> str:
        return self.description


Prior: TypeAlias = PC | Callable[[Any], float]


class PCDistance(NamedTuple):
    """The distance of a model from its base model, in which a penalised-complexity (PC) prior is exponential.

    Attributes
    ----------
    function : callable
        It takes a value of the hyperparameter to the distance and the distance's derivative. For a vector it does so
        for each element, and the elements are independent under the prior.
    rate : callable
        It takes the u and alpha of `sparsegmrf.inference.PC` to the exponential's rate, and so says what they mean.
    tail : str, optional
        The words before u with which a summary names the tail, such as "sigma >".
    mass : callable, optional
        It takes the rate to the integral of rate · exp(−rate · distance) · |derivative| over the range. By default
        that is 1, as it is for a distance that runs once from 0 to infinity.

    Examples
    --------
    For a variance, the distance is the standard deviation, and the tail is P(distance > u) = alpha.

    >>> import numpy as np, sparsegmrf as sg
    >>> distance = sg.models.PCDistance(lambda v: (v**0.5, 0.5 * v**-0.5), lambda u, alpha: -np.log(alpha) / u)
    >>> distance.function(4.0)
    (2.0, 0.25)
    """

    function: Callable[[Any], tuple[Any, Any]]
    rate: Callable[[float, float], float]
    tail: str = ""
    mass: Callable[[float], float] | None = None


def pc_log_density(distance: PCDistance, rate: float, value: Any, rounding: float = 0.0) -> float:
    """The log density of a value. Where rate · distance is below `rounding`, the parabola that touches it stands in."""
    length, slope = distance.function(value)
    exponent = rate * length
    if rounding:
        exponent = exponent + np.maximum(rounding - exponent, 0) ** 2 / (2 * rounding)
    height = rate if distance.mass is None else rate / distance.mass(rate)
    return np.sum(np.log(height) + np.log(np.maximum(np.abs(slope), _TINY)) - exponent)


def distance_from_zero(
    function: Callable[[Any], tuple[Any, Any]], tail: str, ends: Callable[[], Mapping[int, float]]
) -> PCDistance:
    """For a base model at 0, and the tail P(|value| > u) = alpha.

    `ends` gives the distance at the end of the range, for each sign that the value may have. Where that is finite, the
    exponential is cut off there. Both signs have one rate, so the density is continuous at 0.
    """

    def mass(rate: float) -> float:
        return sum(-np.expm1(-rate * end) for end in ends().values())

    def rate_for(u: float, alpha: float) -> float:
        furthest = np.array(list(ends().values()))
        starts = np.array([function(sign * u)[0] for sign in ends()])
        if not starts.min() > 1e-200:
            raise InvalidInputError(f"the model can't be told from its base model at u = {u}. Give a larger u.")

        def excess(log_rate: float) -> float:
            rate = np.exp(log_rate) / starts.min()
            return np.sum(np.exp(-rate * starts) * -np.expm1(-rate * (furthest - starts))) / mass(rate) - alpha

        if not excess(-60.0) > 0:
            most = largest_tail(function, ends(), u)
            raise InvalidInputError(f"the distance is bounded, so at u = {u} alpha must be below {most:.3g}.")
        return np.exp(brentq(excess, -60.0, 10.0, xtol=1e-13)) / starts.min()

    return PCDistance(function, rate_for, tail, mass)


def largest_tail(function: Callable[[Any], tuple[Any, Any]], ends: Mapping[int, float], u: float) -> float:
    """P(|value| > u) as the rate falls to 0, where the prior is uniform in the distance."""
    return float(1 - sum(function(sign * u)[0] for sign in ends) / sum(ends.values()))


def power_of(power: float) -> Callable[[float], tuple[float, float]]:
    return lambda value: (value**power, power * value ** (power - 1))


def node_spread(A: sp.csr_array, spread: float) -> float:
    """The standard deviation of a node at which the rows of Ax have about this one."""
    return spread * float(np.sqrt(node_variance(A, 1.0) or 1.0))


def stretches(length: float) -> float:
    """Into how many stretches a default prior cuts a second-order model that is so many nodes long.

    Such a model's variance grows so fast with its length that a curve with a few dozen bends needs a standard deviation
    far above its own. So the prior bounds the standard deviation within one stretch.
    """
    return min(max(length / 10, 1.0), 10.0)


def priors_of_spreads(declared: Mapping[str, Hyperparameter], spread: float) -> dict[str, Prior]:
    """For each hyperparameter that sets a standard deviation, the PC prior under which that seldom exceeds `spread`."""
    return {name: PC(spread, SELDOM) for name, kind in declared.items() if distance_of_spread(name, kind)}


def distance_of_spread(name: str, kind: Hyperparameter) -> PCDistance | None:
    """The standard deviation, for a hyperparameter whose name and range show that it sets one."""
    if name not in SIGMA_POWERS or not kind._is_positive_number():
        return None
    tail = "1/√size >" if name == "size" else "sigma >"
    return PCDistance(power_of(SIGMA_POWERS[name]), lambda u, alpha: -np.log(alpha) / u, tail)
