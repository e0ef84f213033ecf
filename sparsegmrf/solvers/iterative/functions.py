"""Ĵ^(−1/2) z and zᵀ ln(Ĵ) z by the Lanczos recurrence, for Ĵ scaled to a unit diagonal.

Both are integrals over t of (T + t)⁻¹e₁, for the recurrence's tridiagonal T. So they need no eigenvectors, and their
error is bounded by the residual that conjugate gradients would have after as many steps.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..._base.arrays import Floats, inner
from ...errors import ConvergenceError
from ..lanczos import Dot, lowest_direction, recurrence

# The trapezoidal rule in ln t, whose error is about exp(−2π² / step), over all that Ĵ's spectrum can reach.
_STEP = 0.6
_SHIFTS = np.exp(np.arange(-100, 75, _STEP))
# The quadrature's bias is of second order in this, and far below the sampling error for up to 1e9 nodes.
_QUADRATURE_RESIDUAL = 1e-4


class NonpositiveCurvature(Exception):
    """J, or else the preconditioner, doesn't curve upwards along this direction."""

    def __init__(self, direction: Floats, history: list[float]) -> None:
        self.direction = direction
        self.history = history


class Scaled(NamedTuple):
    """Ĵ as an operator. `dot` sums over all processes, and so gives each the same number."""

    J: Any
    root: Floats  # of J's diagonal
    most_steps: int
    dot: Dot = inner

    def __matmul__(self, x: Floats) -> Floats:
        return self.J @ (x / self.root) / self.root


def inverse_root(scaled: Scaled, z: Floats, tol: float) -> Floats:
    """A vector with the covariance J⁻¹, for white noise z. The recurrence runs twice, to need no basis."""
    result = np.zeros(len(z))
    length = np.sqrt(scaled.dot(z, z))
    if not length:
        return result
    weights = sum(np.sqrt(t) * column for t, column in _resolvents(_coefficients(scaled, z, tol)))
    for weight, (vector, _, _) in zip(np.array(weights), recurrence(scaled, z, scaled.dot), strict=False):
        result += weight * vector
    return _STEP / np.pi * length * result / scaled.root


def log_form(scaled: Scaled, z: Floats) -> float:
    """zᵀ (ln Ĵ − (Ĵ − I)) z. For random signs its mean is ln det Ĵ, and the second term only removes noise."""
    steps = _coefficients(scaled, z, _QUADRATURE_RESIDUAL)
    logarithm = _STEP * sum(t * (1 / (1 + t) - column[0]) for t, column in _resolvents(steps))
    return float(scaled.dot(z, z) * (logarithm - (steps[0, 0] - 1)))


def _coefficients(scaled: Scaled, z: Floats, tol: float) -> Floats:
    steps = list[tuple[float, float]]()
    history = [1.0]
    eliminated = 0.0
    for _, diagonal, beside in recurrence(scaled, z, scaled.dot):
        steps.append((diagonal, beside))
        if not (pivot := diagonal - eliminated) > 0:
            raise NonpositiveCurvature(lowest_direction(scaled, z, len(steps), scaled.dot) / scaled.root, history)
        eliminated = beside**2 / pivot
        history.append(history[-1] * beside / pivot)
        if history[-1] <= tol:
            break
        if len(steps) >= scaled.most_steps:
            message = (
                f"The Lanczos recurrence reached a relative residual of {history[-1]:.2g} in {len(steps):,} steps."
            )
            raise ConvergenceError(
                f'{message} J is ill-conditioned: raise max_iter, or use solver="cholesky".', history
            )
    return np.array(steps)


def _resolvents(steps: Floats) -> Iterator[tuple[float, Floats]]:
    diagonal = steps[:, 0]
    beside = steps[:-1, 1]
    first = np.eye(len(steps), 1)
    for t in _SHIFTS:
        yield t, lapack.dptsv(diagonal + t, beside, first)[2][:, 0] if len(beside) else 1 / (diagonal + t)
