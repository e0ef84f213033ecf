"""Log determinants and solves on NumPy arrays, for the JAX and PyTorch bridges. Leading axes are batches.

The gradient of ln det J with respect to J's stored entries is Σ there, which is one selected inverse. Where J isn't
positive definite, ln det J is −inf and its gradient 0, so that a sampler rejects the point and goes on. For values that
aren't finite and symmetric it is NaN. In both cases a solve gives NaN.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, for_kernels
from .._runtime.accuracy import collect_accuracy_warnings
from ..gmrf.precision import Precision
from ..solvers.batched.factors import Factors
from ._batches import factor_each
from ._prepared import Prepared

_MOST_REFINEMENTS = 60


def logdet(pattern: Prepared, values: Floats) -> Floats:
    return _logdet(pattern, values, None)


def logdet_and_gradient(pattern: Prepared, values: Floats) -> tuple[Floats, Floats]:
    gradient = np.empty(values.shape)
    return _logdet(pattern, values, _rows(gradient)), gradient


def solve(pattern: Prepared, values: Floats, b: Floats) -> Floats:
    """J⁻¹b, for b of shape (..., n, k). The leading axes broadcast, and each J is factored once."""
    batch = np.broadcast_shapes(values.shape[:-1], b.shape[:-2])
    lengths = (1,) * (len(batch) + 1 - values.ndim) + values.shape[:-1]
    # Along these axes J stays the same, so they become more columns of b.
    shared = [axis for axis, length in enumerate(lengths) if length == 1]
    last = list(range(-len(shared), 0))
    arranged = np.moveaxis(np.broadcast_to(b, batch + b.shape[-2:]), shared, last)
    if not arranged.size:
        return np.empty(batch + b.shape[-2:])
    x = _solve(pattern, _rows(values), arranged.reshape(math.prod(lengths), b.shape[-2], -1))
    return np.ascontiguousarray(np.moveaxis(x.reshape(arranged.shape), last, shared))


def _rows(values: Floats) -> Floats:
    return for_kernels(values).reshape(math.prod(values.shape[:-1]), values.shape[-1])


def _logdet(pattern: Prepared, values: Floats, gradient: Floats | None) -> Floats:
    result = np.empty(values.shape[:-1])
    flat = result.reshape(-1)

    def use_many(span: slice, factors: Factors, _: Floats | None) -> None:
        flat[span] = factors.logdet()
        if gradient is not None:
            factors.write_covariances(gradient[span])

    def use_one(member: int, found: Precision | float) -> None:
        flat[member] = found.logdet() if isinstance(found, Precision) else found
        if gradient is not None:
            with collect_accuracy_warnings():
                gradient[member] = found.covariances() if isinstance(found, Precision) else 0.0

    factor_each(pattern, _rows(values), use_many, use_one)
    return result


def _solve(pattern: Prepared, values: Floats, b: Floats) -> Floats:
    if not np.isfinite(b).all():
        finite = np.isfinite(b).all(axis=1, keepdims=True)
        return np.where(finite, _solve(pattern, values, np.where(finite, b, 0.0)), np.nan)
    x = np.empty(b.shape)

    def use_many(span: slice, factors: Factors, rest: Floats | None) -> None:
        x[span] = _refined(pattern, factors.solve, rest, b[span])

    def use_one(member: int, found: Precision | float) -> None:
        if isinstance(found, Precision):
            symmetric = found.matrix.data
            rest = None if np.array_equal(values[member], symmetric) else values[member, None] - symmetric
            x[member] = _refined(pattern, partial(_solve_one, found), rest, b[member, None])[0]
        else:
            x[member] = np.nan

    factor_each(pattern, values, use_many, use_one)
    return x


def _solve_one(precision: Precision, b: Floats) -> Floats:
    """Solve for a batch of one. A single column goes as a vector, for which solvers have quicker paths."""
    return precision.solve(b[0, :, 0] if b.shape[2] == 1 else b[0]).reshape(b.shape)


def _refined(pattern: Prepared, solve: Callable[[Floats], Floats], rest: Floats | None, b: Floats) -> Floats:
    """Solve with each J as given. `solve` knows only its symmetric part, and refinement makes up for the rest.

    Each column of b, whose shape is (members, n, k), stops by itself, and is NaN if it doesn't converge.
    """
    x = solve(b)
    if rest is None:
        return x
    count, n, k = b.shape
    shifts = n * np.arange(count)[:, None]
    places = (pattern.rows + shifts).ravel(), (pattern.columns + shifts).ravel()
    blocks = sp.coo_array((rest.ravel(), places), shape=(count * n, count * n))
    change = x
    size = np.inf
    running = np.ones((count, 1, k), bool)
    converged = ~running
    for _ in range(_MOST_REFINEMENTS):
        change = -solve((blocks @ change.reshape(count * n, k)).reshape(b.shape))
        x = x + change
        before = size
        size = np.abs(change).max(axis=1, keepdims=True)
        converged |= running & (size <= 1e-16 * np.abs(x).max(axis=1, keepdims=True))
        running &= ~converged & (size <= before)
        if not running.any():
            break
        change = np.where(running, change, 0.0)
    return np.where(converged, x, np.nan)
