"""The hyperparameters that maximise the marginal likelihood, or with priors the posterior, and their errors."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Floats
from ..errors import ConvergenceError, InvalidInputError, NotPositiveDefiniteError
from ..models.hyperparameter import Hyperparameter, Values
from ..solvers.verdict import TOLERATED_ERROR, only_trying
from .ascent import FLAT, Point, ascend
from .objective import Objective
from .priors import jacobian

# No coordinate goes further than this from its start. A bounded one would soon round to its bound.
_FURTHEST = 32.0
_PRIOR_STEP = 1e-4
# Towards a boundary J loses its conditioning. A gain below this isn't worth the digits, and may be mere rounding.
_WORTH_THE_DIGITS = 0.01


class Estimate(NamedTuple):
    values: Values
    standard_errors: Values  # of those that were estimated
    free_errors: Values  # the same in the free coordinates
    at_boundary: tuple[str, ...]
    converged: bool


class Coordinates:
    """The hyperparameters that aren't held, as one unbounded vector."""

    def __init__(self, kinds: dict[str, Hyperparameter]) -> None:
        self.kinds, self.places, size = kinds, dict[str, Any](), 0
        for name, kind in kinds.items():
            self.places[name] = size if kind.size is None else slice(size, size + kind.size)
            size += kind.size or 1

    def free(self, values: Values) -> Floats:
        return np.hstack([kind._free(values[name]) for name, kind in self.kinds.items()])

    def values(self, free: Floats) -> Values:
        return {name: kind._checked(kind._value(free[self.places[name]]), name) for name, kind in self.kinds.items()}

    def jacobians(self, free: Floats) -> dict[str, Floats]:
        return {name: jacobian(kind, free[self.places[name]]) for name, kind in self.kinds.items()}


def estimate(
    objective: Objective,
    start: Values,
    held: Values,
    priors: Mapping[str, Callable[[Any], float]],
    report: Callable[[float], None],
) -> Estimate:
    coordinates = Coordinates({name: kind for name, kind in objective.design.declared.items() if name not in held})
    if not coordinates.kinds:
        return Estimate(start, {}, {}, (), True)
    origin = coordinates.free(start)
    accurate: dict[tuple[float, ...], float] = {}  # the values at the places tried where J was well conditioned

    def log_prior(free: Floats, name: str) -> float:
        with np.errstate(all="ignore"):
            return priors[name](free[coordinates.places[name]])

    def evaluate(free: Floats) -> tuple[float, Callable[[], Floats]]:
        found = objective(held | coordinates.values(free))
        report(found.value)

        def gradient() -> Floats:
            slopes = found.gradient(coordinates.kinds)
            total = np.hstack(
                [rows @ np.atleast_1d(slopes[name]) for name, rows in coordinates.jacobians(free).items()]
            )
            for name in priors:
                for step in np.atleast_2d(_PRIOR_STEP * np.eye(len(free))[coordinates.places[name]]):
                    total += step * (log_prior(free + step, name) - log_prior(free - step, name)) / (2 * _PRIOR_STEP**2)
            return total

        return found.value + sum(log_prior(free, name) for name in priors), gradient

    def attempt(free: Floats) -> tuple[float, Callable[[], Floats]] | None:
        if np.abs(free - origin).max() > _FURTHEST:
            return None
        try:
            with only_trying() as errors:
                found = evaluate(free)
        except (NotPositiveDefiniteError, ConvergenceError, InvalidInputError):
            return None
        if not np.isfinite(found[0]):
            return None
        # The variances will give another estimate of the error, which may be a few times larger.
        if max(errors, default=0.0) < TOLERATED_ERROR / 4:
            accurate[tuple(free)] = found[0]
        return found

    if outside := [name for name in priors if not np.isfinite(log_prior(origin, name))]:
        name = outside[0]
        raise InvalidInputError(
            f"The prior for {name!r} must be positive on all its range, but isn't at {start[name]}."
        )
    first = evaluate(origin)
    point = Point(origin, first[0], first[1]())
    del first  # it holds a factor
    point, curvature, converged = ascend(attempt, point)
    standard_errors, free_errors, at_boundary = _errors(coordinates, origin, point, curvature)
    place = point.place
    if at_boundary and accurate and tuple(place) not in accurate:
        best = max(accurate, key=accurate.__getitem__)
        place = np.array(best) if accurate[best] > point.value - _WORTH_THE_DIGITS else place
    return Estimate(held | coordinates.values(place), standard_errors, free_errors, at_boundary, converged)


def _errors(
    coordinates: Coordinates, origin: Floats, point: Point, curvature: Floats
) -> tuple[Values, Values, tuple[str, ...]]:
    """By the delta method. They are NaN at a boundary, and infinite along a ridge that the data leave level."""
    sizes, axes = np.linalg.eigh(curvature)
    flat = sizes < FLAT
    loose = (axes[:, flat] ** 2).sum(axis=1) > 0.01
    # The search stops at once on a ridge, but follows a slope that levels off for a long way.
    gone = loose & (np.abs(point.place - origin) > 4)
    root = axes[:, ~flat] / np.sqrt(sizes[~flat])
    marks = np.where(gone, np.nan, np.where(loose, np.inf, 0.0))
    errors, free_errors, at_boundary = {}, {}, []
    for name, rows in coordinates.jacobians(point.place).items():
        place = coordinates.places[name]
        spread = np.linalg.norm(rows.T @ np.atleast_2d(root[place]), axis=1) + np.sum(marks[place])
        errors[name] = spread if coordinates.kinds[name].size else float(spread[0])
        free_errors[name] = np.linalg.norm(root[place], axis=-1) + marks[place]
        at_boundary += [name] * bool(gone[place].any())
    return errors, free_errors, tuple(at_boundary)
