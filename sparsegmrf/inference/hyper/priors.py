"""Priors on hyperparameters, as densities of their free coordinates."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats
from ...errors import InvalidInputError
from ...models import BYM2, Matern, Model
from ...models.composite import Composite
from ...models.differences import by_complex_step
from ...models.hyperparameter import Hyperparameter
from ...models.linear import Pencil

# The distance from the base model, and its derivative.
Distance = Callable[[float], tuple[float, float]]
# The power of each kind of hyperparameter that is a standard deviation.
_POWERS = {"precision": -0.5, "sigma": 1.0, "variance": 0.5, "size": -0.5}


@dataclass(frozen=True)
class PC:
    """A penalised-complexity prior (Simpson, Rue, Riebler, Martins and Sørbye, 2017), set by one tail.

    It is exponential in the distance from the model that lacks the effect. As in R-INLA, the tail is

    - for a precision, a variance or a sigma: P(standard deviation > u) = alpha;
    - for a negative binomial's size: P(1 / √size > u) = alpha;
    - for a Matérn range, and for BYM2's phi: P(value < u) = alpha.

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


def jacobian(kind: Hyperparameter, free: Any) -> Floats:
    """Row k holds the values' derivatives by free coordinate k."""
    return np.atleast_2d(by_complex_step(lambda at: kind._value(at["free"]), {"free": free}, ["free"])["free"])


def log_prior(prior: Any, name: str, kind: Hyperparameter, owner: Model | None, own: str) -> Callable[[Any], float]:
    """The log density of the free coordinate. `own` is the name that the owner, a model or none, knows."""
    if not isinstance(prior, PC) and not callable(prior):
        raise InvalidInputError(f"The prior for {name!r} must be a PC or a log density, not {prior!r}.")
    density = _penalised(prior, name, kind, owner, own) if isinstance(prior, PC) else prior
    return lambda free: float(density(kind._value(free))) + np.linalg.slogdet(jacobian(kind, free))[1]


def _penalised(prior: PC, name: str, kind: Hyperparameter, owner: Any, own: str) -> Callable[[float], float]:
    while isinstance(owner, Composite) and "." in own:
        part, _, own = own.partition(".")
        owner = owner.parts[part]
    if isinstance(owner, BYM2) and own == "phi":
        if prior.u >= 1:
            raise InvalidInputError(f"The PC prior for {name!r} needs u below 1, not {prior.u}.")
        distance = _mixing_distance(owner)
        rate = -np.log1p(-prior.alpha) / distance(prior.u)[0]
    elif isinstance(owner, Matern) and own == "range":
        distance = _power(-owner.domain.dimension / 2)
        rate = -np.log(prior.alpha) / distance(prior.u)[0]
    elif own in _POWERS and (kind.lower, kind.upper, kind.size) == (0, np.inf, None):
        distance, rate = _power(_POWERS[own]), -np.log(prior.alpha) / prior.u
    else:
        raise InvalidInputError(f"There is no PC prior for {name!r}. Give its log density as a function instead.")

    def density(value: float) -> float:
        length, slope = distance(value)
        return np.log(rate * abs(slope)) - rate * length

    return density


def _power(power: float) -> Distance:
    return lambda value: (value**power, power * value ** (power - 1))


def _mixing_distance(model: BYM2) -> Distance:
    """√(2 KL) from independent regions: the square is phi · (tr R⁺ − n) − ln det((1 − phi) I + phi R⁺)."""
    spatial, unit = model._spatial, {"precision": 1.0}
    n, (logdet, rank), excess = spatial.n, spatial._measure(unit), spatial.field().var().sum() - spatial.n
    if rank == n:
        raise InvalidInputError("The graph has no edge, so phi makes no difference and has no PC prior.")
    pencil = Pencil(spatial.precision(), sp.eye_array(n))

    def distance(phi: float) -> tuple[float, float]:
        odds = phi / (1 - phi)
        shifted = pencil._measured({"t": odds})
        volume = n * np.log1p(-phi) + shifted.measure.logdet - logdet - (n - rank) * np.log(odds)
        change = (shifted.slopes(["t"])["t"] - (n - rank) / odds) / (1 - phi) ** 2 - n / (1 - phi)
        length = np.sqrt(phi * excess - volume)
        return length, (excess - change) / (2 * length)

    return distance
