"""Preconditioned conjugate gradients for a block of right-hand sides, each held to the stopping rule."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Floats
from ...errors import ConvergenceError
from .functions import NonpositiveCurvature
from .multigrid import Preconditioner
from .products import Operator, advance, update_direction
from .refinement import SPENT, Refinement, Unsolved

# No definite J in double precision lets rᵀMr grow this much.
_DIVERGED = 1e20


class Limits(NamedTuple):
    tol: float
    max_iter: int
    callback: Callable[[int, float], object] | None


def recurrences(
    J: Operator, precondition: Preconditioner, r: Floats, x: Floats, active: NDArray[np.bool_]
) -> Iterator[Floats]:
    """Add the solutions for r to x, and yield the residuals' norms after each step. It overwrites r.

    Each column has its own recurrence, and they share each pass over J. A column stops once it isn't `active`, which
    the caller may bring about between steps.
    """
    z = np.empty(r.shape)
    p = np.zeros(r.shape)
    q = np.empty(r.shape)
    before = np.full(len(active), np.inf)
    first = product = precondition(r, z)
    while active.any():
        update_direction(np.where(active, product / before, 0.0), z, p)
        curvature = J.multiply_and_dot(p, q)
        if (bad := active & ~((curvature > 0) & (product > 0) & np.isfinite(curvature))).any():
            raise NonpositiveCurvature(p[:, np.argmax(bad)].copy(), [])
        before = np.where(active, product, np.inf)
        yield np.sqrt(advance(np.where(active, product, 0.0) / np.where(active, curvature, 1.0), p, q, x, r))
        if not active.any():
            return
        product = precondition(r, z)
        if (bad := active & (product > _DIVERGED * first)).any():
            raise NonpositiveCurvature(x[:, np.argmax(bad)].copy(), [])
        active &= ~(np.abs(product) <= SPENT * first)


def improve(J: Operator, precondition: Preconditioner, b: Floats, x: Floats) -> Iterator[float]:
    """The same for one vector."""
    for norms in recurrences(J, precondition, b[:, None].copy(), x[:, None], np.ones(1, bool)):
        yield float(norms[0])


def conjugate_gradients(J: Operator, precondition: Preconditioner, columns: list[Refinement], limits: Limits) -> Floats:
    """The solutions, as rows. The history is that of the worst column."""
    history = [_worst(columns)]
    try:
        while not all(column.over for column in columns):
            _run_pass(J, precondition, columns, limits, history)
        return np.array([column.solution() for column in columns])
    except NonpositiveCurvature as error:
        raise NonpositiveCurvature(error.direction, history) from None
    except Unsolved as error:
        remedy = "Rounding allows no less for this J. Raise tol"
        if error.exhausted:
            remedy = "Raise max_iter, try multigrid (the extra 'amg')"
        raise ConvergenceError(
            f"Conjugate gradients reached a relative residual of {history[-1]:.2g} in {len(history) - 1:,} iterations. "
            f'{error.estimate} {remedy}, or use solver="cholesky".',
            history,
        ) from None


def _run_pass(
    J: Operator, precondition: Preconditioner, columns: list[Refinement], limits: Limits, history: list[float]
) -> None:
    active = np.array([not column.over for column in columns])
    begun = np.flatnonzero(active)
    residuals = np.zeros((J.shape[0], len(columns)))
    corrections = np.zeros(residuals.shape)
    for k in begun:
        residuals[:, k] = columns[k].begin_pass()
    for norms in recurrences(J, precondition, residuals, corrections, active):
        for k in np.flatnonzero(active):
            active[k] = not columns[k].step(norms[k], corrections[:, k])
        history.append(_worst(columns))
        if limits.callback:
            limits.callback(len(history) - 1, history[-1])
        if len(history) > limits.max_iter:
            break
    for k in begun:
        columns[k].end_pass(corrections[:, k], exhausted=len(history) > limits.max_iter)
    history[-1] = _worst(columns)


def _worst(columns: list[Refinement]) -> float:
    return max(column.history[-1] for column in columns)
