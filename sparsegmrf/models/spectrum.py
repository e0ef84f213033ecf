"""Sums over the eigenvalues of a large sparse matrix, from a few dozen log determinants.

The divergence of a graph's model from independence is Σᵢ f(μᵢ), over the eigenvalues of a semidefinite M, where f is
smooth in ln μ. So are the functions ln(μ + s), whose sums are the log determinants of M + sI, and for shifts s that are
evenly spaced on a log scale they span every such f almost exactly. A quadrature rule Σₖ wₖ f(μₖ) that gets those
determinants right therefore gives every divergence, term by term and without cancellation.

Above 320 regions the rule costs up to 55 factorisations on the graph's pattern, once for each model and each sign of
rho. After that, a value of the prior costs none.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._base.arrays import EPSILON, Floats
from .._native.limits import DENSE_LIMIT
from .._runtime.accuracy import collect_accuracy_warnings
from .._runtime.blas_threads import single_threaded_blas
from .linear import Pencil

# The spacing of ln s. The rule's error falls like exp(−π² / step).
_STEP = 0.5
# The shifts stop once all eigenvalues together respond to them as this share of a zero one does.
_RESOLVED = 0.05
# A shift below this share of the largest eigenvalue is mostly rounding.
_LEAST_SHIFT = 1e-11
# The relative error to which the rule is held to each sum.
_TOLERANCE = 1e-11


class Spectrum(NamedTuple):
    """A quadrature rule for the positive eigenvalues, and the number of those that are zero."""

    values: Floats
    weights: Floats
    nullity: int

    def with_zeros(self) -> tuple[Floats, Floats]:
        """The values and the weights for all the eigenvalues."""
        if not self.nullity:
            return self.values, self.weights
        return np.append(self.values, 0.0), np.append(self.weights, self.nullity)


def spectrum_of(M: sp.csr_array, nullity: int) -> Spectrum:
    """For a small M the eigenvalues themselves, and otherwise a rule that is right to six or seven digits."""
    n = M.shape[0]
    if nullity == n:
        return Spectrum(np.empty(0), np.empty(0), nullity)
    if n > DENSE_LIMIT:
        return _from_determinants(M, nullity)
    with single_threaded_blas():
        values = np.linalg.eigvalsh(M.toarray())[nullity:]
    return Spectrum(np.maximum(values, EPSILON * values[-1]), np.ones(len(values)), nullity)


def _from_determinants(M: sp.csr_array, nullity: int) -> Spectrum:
    n = M.shape[0]
    sums = abs(M).sum(axis=1)
    highest = sums.max()
    shifts, drops = _drops(M, nullity, highest)
    gaps = -np.diff(shifts)
    rounding = EPSILON * (n + (nullity + drops) * highest / shifts[1:])
    # Gershgorin's circles give the other bound.
    lowest = max(_lower_bound(shifts, drops, rounding[-1]), (2 * M.diagonal() - sums).min())
    values = _chebyshev_points(min(lowest, highest), highest)

    # The first three moments stand for the shifts beyond the largest eigenvalue.
    centre = M.diagonal().mean()
    squares = (M - centre * sp.eye_array(n)).power(2).sum()
    moments = [n - nullity, nullity * centre, squares - nullity * centre**2]
    sizes = np.array([n, np.sqrt(n * squares), squares])

    functions = np.vstack(
        [np.log1p(gaps[:, None] / (values + shifts[1:, None])), np.vander(values - centre, 3, True).T]
    )
    errors = np.append(_TOLERANCE * drops + rounding, _TOLERANCE * sizes)
    # A drop is about the step times the number of eigenvalues below its shift, which a weight there shouldn't exceed.
    counts = 1 + np.interp(np.log(values), np.log(shifts[:0:-1]), drops[::-1]) / _STEP
    weights = counts * _ridge_regression(functions * counts / errors[:, None], np.append(drops, moments) / errors)
    return Spectrum(values, weights, nullity)


def _drops(M: sp.csr_array, nullity: int, highest: float) -> tuple[Floats, Floats]:
    """Falling shifts, and by how much Σ ln(μ + s) over the positive eigenvalues falls from each to the next."""
    pencil = Pencil(M, sp.eye_array(M.shape[0]))
    shifts = []
    logdets = []
    for shift in highest * np.exp(np.arange(4 * _STEP, np.log(_LEAST_SHIFT), -_STEP)):
        with collect_accuracy_warnings():
            logdets.append(pencil.log_determinant(t=shift).value - nullity * np.log(shift))
        shifts.append(shift)
        if len(logdets) > 2 and logdets[-2] - logdets[-1] < _RESOLVED * _STEP:
            break
    return np.array(shifts), -np.diff(logdets)


def _lower_bound(shifts: Floats, drops: Floats, rounding: float) -> float:
    """No one eigenvalue can add more than the whole of Σ 1 / (μ + s), or of Σ 1 / (μ + s)², at the last shifts."""
    gaps = -np.diff(shifts[-3:])
    slopes = (drops[-2:] + np.array([-100, 100]) * rounding) / gaps
    bend = 2 * abs(slopes[1] - slopes[0]) / gaps.sum()
    return max(1 / slopes[1] - shifts[-2], bend**-0.5 - shifts[-3], shifts[-1] / 10)


def _chebyshev_points(lowest: float, highest: float) -> Floats:
    """On a log scale, and at least twice as dense as the shifts."""
    width = np.log(highest / lowest)
    angles = np.linspace(0, np.pi, 16 + int(3 * width / _STEP))
    return lowest * np.exp(width * (1 - np.cos(angles)) / 2)


def _ridge_regression(A: Floats, b: Floats) -> Floats:
    """The x that minimises |Ax − b|² + |x|²."""
    with single_threaded_blas():
        left, singular, right = np.linalg.svd(A, full_matrices=False)
        return right.T @ (singular / (singular**2 + 1) * (left.T @ b))
