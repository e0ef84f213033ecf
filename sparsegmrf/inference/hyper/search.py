"""The hyperparameters that maximise the marginal likelihood, or with priors the posterior, and their errors."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._base.arrays import Floats
from ..._runtime.accuracy import collect_accuracy_warnings
from ...errors import ConvergenceError, InvalidInputError, NotPositiveDefiniteError
from ...models.hyperparameter import Hyperparameter, Values
from ..conditional.marginal_likelihood import Objective
from .bfgs import Maximum, Point, Trial, flat_below, maximise
from .priors import jacobian

# No coordinate goes further than this from its start. A bounded one would soon round to its bound.
_FURTHEST = 32.0
_PRIOR_STEP = 1e-4
# A coordinate that moves by this much for each step of a frozen one is on its way to a boundary too.
_CARRIED_ALONG = 0.2


class Estimate(NamedTuple):
    values: Values
    standard_errors: Values  # of those that were estimated
    free_errors: Values  # the same in the free coordinates
    at_boundary: tuple[str, ...]
    converged: bool
    # For those that were stopped to keep J's digits, the log likelihood's slope in the free coordinate.
    cut_short: Mapping[str, float]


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
        return Estimate(start, {}, {}, (), True, {})
    origin = coordinates.free(start)

    def log_prior(free: Floats, name: str) -> float:
        with np.errstate(all="ignore"):
            return priors[name](free[coordinates.places[name]])

    def prior_gradient(free: Floats) -> Floats:
        total = np.zeros(len(free))
        for name in priors:
            for step in np.atleast_2d(_PRIOR_STEP * np.eye(len(free))[coordinates.places[name]]):
                total += step * (log_prior(free + step, name) - log_prior(free - step, name)) / (2 * _PRIOR_STEP**2)
        return total

    def evaluate(free: Floats) -> Trial:
        with collect_accuracy_warnings() as errors:
            found = objective(held | coordinates.values(free))
        report(found.value)
        value = found.value + sum(log_prior(free, name) for name in priors)

        def point() -> Point:
            with collect_accuracy_warnings() as later_errors:
                slopes = found.gradient(coordinates.kinds)
            parts = [rows @ np.atleast_1d(slopes[name]) for name, rows in coordinates.jacobians(free).items()]
            return Point(free, value, np.hstack(parts) + prior_gradient(free), max(errors + later_errors, default=0.0))

        return Trial(value, point)

    def attempt(free: Floats) -> Trial | None:
        if np.abs(free - origin).max() > _FURTHEST:
            return None
        try:
            trial = evaluate(free)
        except (NotPositiveDefiniteError, ConvergenceError, InvalidInputError):
            return None
        return trial if np.isfinite(trial.value) else None

    if outside := [name for name in priors if not np.isfinite(log_prior(origin, name))]:
        name = outside[0]
        raise InvalidInputError(
            f"The prior for {name!r} must be positive on all its range, but isn't at {start[name]}."
        )
    maximum = maximise(attempt, evaluate(origin).point())
    standard_errors, free_errors, at_boundary = _errors(coordinates, origin, maximum)
    slopes = np.abs(maximum.frozen * maximum.point.gradient)
    cut_short = {
        name: float(np.sum(slopes[place]))
        for name, place in coordinates.places.items()
        if np.any(maximum.frozen[place])
    }
    values = held | coordinates.values(maximum.point.place)
    return Estimate(values, standard_errors, free_errors, at_boundary, maximum.converged, cut_short)


def _errors(coordinates: Coordinates, origin: Floats, maximum: Maximum) -> tuple[Values, Values, tuple[str, ...]]:
    """By the delta method. They are NaN at a boundary, and infinite along a ridge that the data leave level."""
    frozen = maximum.frozen != 0
    sizes, free_axes = np.linalg.eigh(maximum.curvature[np.ix_(~frozen, ~frozen)])
    axes = np.zeros((len(frozen), len(sizes)))
    axes[~frozen] = free_axes
    flat = sizes < flat_below(maximum.point)
    loose = (axes[:, flat] ** 2).sum(axis=1) > 0.01
    root = axes[:, ~flat] / np.sqrt(sizes[~flat])
    # The search stops at once on a ridge, but follows a slope that levels off for a long way.
    gone = frozen | (loose & (np.abs(maximum.point.place - origin) > 4))
    gone |= (np.abs(root @ root.T @ maximum.curvature[:, frozen]) > _CARRIED_ALONG).any(axis=1)
    marks = np.where(gone, np.nan, np.where(loose, np.inf, 0.0))
    errors, free_errors, at_boundary = {}, {}, []
    for name, rows in coordinates.jacobians(maximum.point.place).items():
        place = coordinates.places[name]
        spread = np.linalg.norm(rows.T @ np.atleast_2d(root[place]), axis=1) + np.sum(marks[place])
        errors[name] = spread if coordinates.kinds[name].size else float(spread[0])
        free_errors[name] = np.linalg.norm(root[place], axis=-1) + marks[place]
        if gone[place].any():
            at_boundary.append(name)
    return errors, free_errors, tuple(at_boundary)
