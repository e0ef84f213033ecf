"""Newton's method for the objective on one pattern, with or without a penalty."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, inner
from .log_determinant import Point, factoring
from .newton_step import Step, newton_step
from .optimality import Problem, gap_within

_MOST_STEPS = 200
_MOST_HALVINGS = 30
_SUFFICIENT_DECREASE = 1e-4
# The objective is self-concordant, so a step whose sᵀHs is below this lowers it, even where rounding hides that.
_SAFE = 0.01
# Rounding has the last word once this many steps that are this short have brought no progress.
_PATIENCE = 4
_SHORT = 1e-9
# A step is solved for only roughly, so a bound takes this many, each for what the last one left.
_REFINEMENTS = 3
# The Hessian's condition is the square of J's, so it has few digits left once a standardised Jᵢᵢ is this large.
RUNAWAY = 1e7
CEILING = 1e12


class Iterate(NamedTuple):
    point: Point
    objective: float
    bound: float  # on the gap, among the matrices of the pattern


def minimise(problem: Problem, start: Floats, tol: float, ceiling: float = CEILING) -> Iterate:
    """Go from a definite start until the bound is within `tol`, a value passes the ceiling, or progress ends."""
    factor = factoring(problem.pattern)
    point = factor(start)
    assert point is not None
    least = np.inf
    idle = 0
    for steps in range(_MOST_STEPS + 1):
        residuals = problem.residuals(point.values, point.covariances)
        bound = problem.gap_bound(point.values, residuals)
        if bound < 0.9 * least:
            least = bound
            idle = 0
        if bound <= tol or idle == _PATIENCE or steps == _MOST_STEPS or point.values.max() > ceiling:
            break
        is_penalised = problem.penalties() > 0
        signs = np.sign(np.where(point.values == 0, -residuals, point.values))
        signs[~is_penalised] = 0.0
        gradient = problem.pattern.counts * residuals
        step = newton_step(point, gradient, ~is_penalised | (signs != 0), signs)
        # A J that runs away doubles with each step, for as long as the Hessian has digits.
        is_stuck = point.values.max() > RUNAWAY and step.change.max() < 0.1 * point.values.max()
        idle += is_stuck or inner(step.change, step.curvature) < _SHORT
        if (moved := _line_search(problem, factor, point, gradient, step)) is None:
            break
        point = moved
    return Iterate(point, problem.objective(point.values, point.logdet), bound)


def bound_by_step(problem: Problem, point: Point) -> float:
    """A bound on the gap without a penalty, which is sharp near the minimum even where J is ill-conditioned.

    There rounding moves all of W together. That is harmless, but it is far from the dual point that differs from W on
    the pattern alone. Moving W by −WsW, for a Newton step s, adds only √(sᵀHs) to δ, and leaves far smaller residuals.
    """
    counts = problem.pattern.counts
    residuals = problem.residuals(point.values, point.covariances)
    moved = 0.0
    for _ in range(_REFINEMENTS):
        step = newton_step(point, counts * residuals, np.ones(len(counts), bool), np.zeros(len(counts)))
        moved += abs(inner(step.change, step.curvature)) ** 0.5
        residuals = residuals + step.curvature / counts
    return gap_within(moved + problem.distance(point.values, residuals))


def _line_search(
    problem: Problem, factor: Callable[[Floats], Point | None], point: Point, gradient: Floats, step: Step
) -> Point | None:
    before = problem.objective(point.values, point.logdet)
    slope = inner(gradient, step.change)
    bend = inner(step.change, step.curvature)
    for length in 0.5 ** np.arange(_MOST_HALVINGS):
        if (moved := factor(point.values + length * step.change)) is None:
            continue
        after = problem.objective(moved.values, moved.logdet)
        if bend < _SAFE or after <= before + _SUFFICIENT_DECREASE * length * slope:
            return moved
    return None
