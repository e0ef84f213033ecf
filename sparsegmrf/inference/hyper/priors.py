"""Priors on hyperparameters, as densities of their free coordinates."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._base.arrays import Floats
from ...errors import InvalidInputError
from ...models import PCDistance
from ...models.differences import by_complex_step, by_differences, require_derivative
from ...models.hyperparameter import Hyperparameter, irregular_values
from ...models.pc import PC, Density, pc_log_density
from .sigmas import OfSigma

DistanceOf = Callable[[str], PCDistance | None]

# A PC density of both signs has a corner at 0, whose curvature would make a standard error far too small. So the search
# rounds it over the fifth of the prior's mass that is nearest to it, which lowers the peak by a tenth.
_ROUNDING = 0.2


def jacobian(kind: Hyperparameter, free: Any) -> Floats:
    """Row k holds the values' derivatives by free coordinate k."""
    return np.atleast_2d(by_complex_step(lambda at: kind._value(at["free"]), {"free": free}, ["free"])["free"])


def log_prior(
    prior: Any, name: str, kind: Hyperparameter, distance_of: DistanceOf, rounded: bool = False
) -> Callable[[Any], float]:
    """The log density of the free coordinate. Only a PC prior asks for the distance, which may cost factorisations.

    A PC prior whose base model is at 0, inside the range, has a corner there. The posterior's mode often sits in it,
    where the curvature says nothing of the spread. So a search for the mode should have that corner `rounded`.
    """
    if isinstance(prior, PC):
        return _penalised(prior, name, kind._elementwise(), distance_of(name), rounded)
    if not callable(prior):
        raise InvalidInputError(f"The prior for {name!r} must be a PC or a log density, not {prior!r}.")
    return partial(free_density, prior, kind)


def free_density(prior: Any, kind: Hyperparameter, free: Any) -> float:
    """From a function that gives the log density of the value."""
    return float(prior(kind._value(free))) + _log_volume(kind, free)


def describe_prior(prior: Any, name: str, kind: Hyperparameter, distance_of: DistanceOf) -> str:
    """The few words with which a summary gives a prior."""
    if isinstance(prior, OfSigma):
        return "given as a function of sigma"
    if not isinstance(prior, PC):
        return prior.description if isinstance(prior, Density) else "given as a function"
    distance = distance_of(name)
    u = _short_of(kind._elementwise().upper, float(prior.u))
    alpha = _short_of(1.0, float(prior.alpha))
    words = f"PC: P({distance.tail} {u}) = {alpha}" if distance and distance.tail else f"PC({u}, {alpha})"
    return f"{words} for each" if (kind.size or 1) > 1 else words


def _short_of(upper: float, number: float) -> str:
    """Three digits, and as many more as tell the number from the end of its range."""
    extra = int(np.clip(-np.log10(max(upper - number, 1e-14)), 0, 14))
    return f"{float(f'{number:.{3 + extra}g}'):.{max(6, 3 + extra)}g}"


def _log_volume(kind: Hyperparameter, free: Any) -> float:
    if type(kind) is Hyperparameter and kind._is_positive_number():
        return free
    return np.linalg.slogdet(jacobian(kind, free))[1]


def _penalised(
    prior: PC, name: str, kind: Hyperparameter, distance: PCDistance | None, rounded: bool
) -> Callable[[Any], float]:
    if distance is None:
        raise InvalidInputError(
            f"There is no PC prior for {name!r}. Give its log density as a function instead, or if it belongs to a "
            "model of your own, define pc_distance() there and declare it with hooks=True."
        )
    if prior.u >= kind.upper:
        raise InvalidInputError(f"The PC prior for {name!r} needs u below {kind.upper:g}, not {prior.u}.")
    _check(distance, name, kind)
    try:
        rate = distance.rate(prior.u, prior.alpha)
    except InvalidInputError as error:
        raise InvalidInputError(f"The PC prior for {name!r} can't be set: {error}") from None

    has_corner = kind.lower < 0 < kind.upper and not np.any(distance.function(0 * kind._start())[0])
    rounding = _ROUNDING if rounded and has_corner else 0.0

    def density(free: Any) -> float:
        value = kind._value(free)
        # Near a bound the value is rounded, and a steep distance and the volume must be taken at the very same place.
        return pc_log_density(distance, rate, value, rounding) + _log_volume(kind, kind._free(value))

    return density


def _check(distance: PCDistance, name: str, kind: Hyperparameter) -> None:
    values = irregular_values({name: kind})
    found = distance.function(values[name])
    if np.shape(found) != (2, *np.shape(values[name])):
        raise InvalidInputError(
            f"The PC distance for {name!r} must give the distance and its derivative, not {found!r}."
        )
    differences = by_differences(lambda at: np.sum(distance.function(at[name])[0]), values, name, kind)
    # A distance that is about to underflow has no digits to compare.
    size = np.maximum(np.abs(found[0]), 1e-200)
    require_derivative(found[1], differences, size, f"The derivative of the PC distance for {name!r}")
