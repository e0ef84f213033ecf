"""When an iteration has solved J x = b. Conjugate gradients, belief propagation and PETSc all stop by this rule.

‖r‖ ≤ tol · ‖b‖, for r = b − Jx, speaks only for the rows with the largest numbers. So each row is also held to its own
size (Oettli and Prager, 1964), which no change of units alters:

    |rᵢ| ≤ min(tol, 100 · tol · λ) · sizeᵢ,        size = |J||x| + |b|.

Here λ is the least eigenvalue of J scaled to a unit diagonal, and max |rᵢ| / (λ · sizeᵢ) estimates the relative error.
A size has a floor, since x may decay without end, and a ceiling, since a high level mustn't hide a small signal. No row
is asked for less than rounding leaves.
"""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import EPSILON, Floats
from ..._native.jit import kernel
from ..._runtime.accuracy import TOLERATED_ERROR
from .spectrum import USEFUL_MARGIN, Improve, Rows, dominance_margin, found_within, ritz_value, search

# The estimated error may be this many times tol. Conjugate gradients mostly leave a far smaller one.
_ERROR_OVER_TOL = 100.0
# A stationary iteration leaves all its error along λ's direction, where it was 1.6 times the estimate on a lattice.
_STATIONARY_ERROR_OVER_TOL = 25.0
# No row's size counts as less than this share of that of the weakest row that drives x.
_FLOOR = 1e-4
# No row's size counts as more than this many of its node's standard deviations given the others.
_CEILING = 100.0
_TINY = float(np.finfo(float).tiny)


class Check(NamedTuple):
    """What the rule finds of one x."""

    residual: Floats
    unexplained: Floats  # the residual, but zero where rounding explains it
    shortfall: float  # by what factor the worst row misses the rule
    backward_error: float  # max |rᵢ| / sizeᵢ
    unmet_largest: float  # of the rows that miss the rule, scaled to a unit diagonal
    unmet_norm: float  # of the same rows, in b's units


class _Limits(NamedTuple):
    share: float
    floor: float
    ceiling: float


class StoppingRule:
    """For one J. `exact` says that each pass is a direct solve, whose conditioning has been checked already.

    `stationary` says that the iteration repeats one fixed step, as the textbook's belief propagation does.
    """

    def __init__(self, rows: Rows, tol: float, *, exact: bool = False, stationary: bool = False) -> None:
        self._error_over_tol = _STATIONARY_ERROR_OVER_TOL if stationary else _ERROR_OVER_TOL
        self.rows = rows
        self.tol = tol
        self.root = np.sqrt(rows.diagonal)
        self.tolerated_error = max(TOLERATED_ERROR, _ERROR_OVER_TOL * tol)
        self._rounding = EPSILON * (1 + np.sqrt(rows.lengths))
        self._ceiling = np.inf if exact else _CEILING
        self.least_eigenvalue: float | None = 1.0
        if not exact:
            margin = dominance_margin(rows)
            self.least_eigenvalue = margin if margin >= USEFUL_MARGIN else None

    def learn_spectrum(self, improve: Improve, most_steps: int) -> None:
        """It costs about half a solve, once. Where the iteration can't tell λ, the worst is assumed."""
        if self.least_eigenvalue is None:
            self.least_eigenvalue = found_within(search(self.rows, improve), most_steps) or EPSILON

    @property
    def share(self) -> float:
        """What a row's residual may be, as a share of its size."""
        return self.tol * min(1.0, self._error_over_tol * (self.least_eigenvalue or 1.0))

    def error(self, backward_error: float, x: Floats) -> float:
        """An estimate of x's relative error."""
        return max(backward_error, EPSILON) / (self.least_eigenvalue or ritz_value(self.rows, x))

    def check(self, x: Floats, b: Floats, unit: float, *, to_rounding: bool = False) -> Check:
        """For x and b that are the caller's divided by `unit`. It costs about two products with J."""
        rows = self.rows
        residual, size = rows.residual_and_coupling(x, b)
        strongest, weakest = _add_own_terms(self.root, x, b, size)
        # A precise observation's own row is huge. What it passes on to its neighbours is not.
        strongest = rows.largest(strongest)
        weakest = -rows.largest(-weakest)
        floor = _FLOOR * min(max(weakest, EPSILON * strongest), strongest)
        limits = _Limits(0.0 if to_rounding else self.share, floor, self._ceiling / float(unit))
        unmet = np.empty(len(x))
        worst = _compare(limits, self.root, self._rounding, residual, size, unmet)
        shortfall, backward_error, unmet_largest = map(rows.largest, worst)
        return Check(residual, size, shortfall, backward_error, unmet_largest, np.sqrt(rows.dot(unmet, unmet)))


@kernel
def _add_own_terms(root: Floats, x: Floats, b: Floats, size: Floats) -> tuple[float, float]:
    """Turn couplings into sizes. Returns the largest coupling, and the least size where b isn't zero, both scaled."""
    strongest = 0.0
    weakest = np.inf
    for i in range(len(x)):
        scale = 1 / root[i]
        strongest = max(strongest, size[i] * scale)
        size[i] += abs(x[i]) * root[i] * root[i] + abs(b[i])
        if b[i] != 0.0:
            weakest = min(weakest, size[i] * scale)
    return strongest, weakest


@kernel
def _compare(
    limits: _Limits, root: Floats, rounding: Floats, residual: Floats, sizes: Floats, unmet: Floats
) -> tuple[float, float, float]:
    """Overwrite `sizes` with the residual that rounding doesn't explain, and fill in that of the unmet rows."""
    shortfall = 0.0
    backward_error = 0.0
    unmet_largest = 0.0
    for i in range(len(root)):
        size = max(sizes[i], limits.floor * root[i], _TINY)
        left = abs(residual[i])
        if not left + size < np.inf:
            return np.inf, np.inf, np.inf
        allowed = max(limits.share * min(size, limits.ceiling * root[i]), rounding[i] * size)
        # Few rows are the worst so far, so the tests save divisions.
        if left > shortfall * allowed:
            shortfall = left / allowed
        if left > backward_error * size:
            backward_error = left / size
        unmet[i] = left if left > allowed else 0.0
        if unmet[i] > unmet_largest * root[i]:
            unmet_largest = left / root[i]
        sizes[i] = residual[i] if left > 0.5 * rounding[i] * size else 0.0
    return shortfall, backward_error, unmet_largest
