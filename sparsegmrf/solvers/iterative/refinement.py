"""Iterative refinement of one solution, until the stopping rule is met or can't be.

In each pass an iteration solves J d = r for the present residual. Its steps report only the norm that they have anyway.
The rule is checked where that norm says that it should be met, mostly twice in a solve, and a pass goes on after a
check unless its recurrence has drifted from the truth.
"""

from collections.abc import Callable

import numpy as np

from ..._base.arrays import EPSILON, Floats
from ..._runtime.accuracy import warn_if_inaccurate
from ...errors import ConvergenceError
from .stopping import Check, StoppingRule

# Once a recurrence's rᵀMr has fallen by this factor, it has nothing more to give, and its pass should end.
SPENT = 1e-40
# A backward error below this is rounding's, and another pass that doesn't help won't be followed by one that does.
_ROUNDING = 1e-13
_MOST_IDLE_PASSES = 3
# A step's norm may speak for only a few rows, so a check is also due once the steps have grown by this factor.
_GROWTH = 1.5
# A check costs about one step, so it is cheaper to come a little late than too early.
_AIM_LOWER = 1.25


class Unsolved(Exception):
    """The rule can't be met. `exhausted` says that max_iter is the cause, and not rounding."""

    def __init__(self, exhausted: bool, error: float) -> None:
        self.exhausted = exhausted
        self.estimate = f"The relative error may be about {error:.0e}."


class Refinement:
    """Call `begin_pass`, `step` until it says to stop, and `end_pass`, for as long as the solve isn't `over`.

    `learn` makes the rule learn the spectrum. `history` has ‖b − Jx‖ / ‖b‖ at the start and after each step.
    `to_rounding` aims at every digit that there is, and still accepts what `tol` allows.
    """

    def __init__(
        self,
        rule: StoppingRule,
        b: Floats,
        learn: Callable[[], None],
        start: Floats | None = None,
        *,
        to_rounding: bool = False,
    ) -> None:
        self._to_rounding = to_rounding
        self._rule = rule
        self._learn = learn
        self._unit = self._unit_of(b)
        self._b = b / self._unit
        self._norm = self._norm_of(self._b)
        self.x = np.zeros(len(b))
        self.history = [1.0 if self._norm else 0.0]
        self.over = not self._norm
        self._check: Check | None = None
        self._exhausted = False
        self._idle_passes = 0
        self._best_unmet = np.inf
        self._best_residual = np.inf
        self._next_check = np.inf
        if start is not None and self._norm:
            with np.errstate(all="ignore"):
                guess = start / self._unit
                distance = self._norm_of(rule.rows @ guess - self._b)
            # A start from other units can be so far off that rounding would lose b beside it.
            if EPSILON * distance < self._norm:
                self._examine(guess)

    @property
    def shortfall(self) -> float:
        """By what factor the residual has yet to fall."""
        return max(self._check.shortfall if self._check else 0.0, self.history[-1] / self._rule.tol)

    def begin_pass(self) -> Floats:
        """The right-hand side for the correction."""
        self._origin = self.x if self._check else None
        self._checked_at = -1
        if self._check is None:
            self._pass_unit = 1.0
            self._goal = self._rule.tol
            return self._b
        # What rounding leaves in the largest rows would drown the others.
        residual = self._check.unexplained if self._check.shortfall > 1 else self._check.residual
        self._pass_unit = self._unit_of(residual)
        residual = residual / self._pass_unit
        self._goal = self._relative(self._norm_of(residual)) / (_AIM_LOWER * self.shortfall)
        return residual

    def step(self, estimate: float, correction: Floats) -> bool:
        """Note a step's estimate of its residual's norm. Returns whether the pass should stop."""
        relative = self._relative(estimate)
        self.history.append(relative)
        if relative > self._goal and len(self.history) < self._next_check:
            return False
        check = self._examine(self._corrected(correction))
        self._goal = relative / (_AIM_LOWER * max(self.shortfall, 1.0))
        unmet = check.unmet_norm / self._norm if check.shortfall > 1 else self.history[-1]
        return self.over or unmet > 2 * relative

    def end_pass(self, correction: Floats, *, exhausted: bool = False) -> None:
        """`exhausted` says that max_iter allows no more steps."""
        self._exhausted = exhausted
        check = self._check
        if check is None or self._checked_at != len(self.history):
            check = self._examine(self._corrected(correction))
        if self.over:
            return
        residual = max(self.history[-1], self._rule.tol)
        helped = 0 < check.unmet_largest < 0.5 * self._best_unmet or residual < 0.9 * self._best_residual
        self._best_unmet = min(self._best_unmet, check.unmet_largest or np.inf)
        self._best_residual = min(self._best_residual, residual)
        self._idle_passes += not helped
        stalled = self._idle_passes >= (1 if check.backward_error < _ROUNDING else _MOST_IDLE_PASSES)
        self.over = exhausted or stalled or not np.isfinite(check.shortfall)

    def solution(self, *, strict: bool = False) -> Floats:
        """x in the caller's units. It warns or raises if x may be wrong.

        Even the exact x, once rounded, can have ‖r‖ > tol · ‖b‖, as where b lies on nodes with small units. Only
        `strict` refuses that.
        """
        rule = self._rule
        check = self._check
        if check is None:
            return self.x
        usable = np.isfinite(check.shortfall) and check.backward_error < 1
        met = self.history[-1] <= rule.tol
        if self._exhausted and check.shortfall > 1:
            error = rule.error(self._remaining(), self.x) if usable else 1.0
            if not (met and error <= rule.tolerated_error):
                raise Unsolved(True, error)
        else:
            error = rule.error(check.backward_error, self.x) if usable else 1.0
            stalled = not self._exhausted and check.backward_error <= rule.tol
            excused = stalled and not strict and error <= rule.tolerated_error
            if not (met or excused) or check.backward_error > max(rule.tol, _ROUNDING):
                raise Unsolved(self._exhausted, error)
            if error > rule.tolerated_error:
                warn_if_inaccurate(error)
        return self._in_given_units()

    def _remaining(self) -> float:
        """The backward error against sizes that have their ceiling, which more steps could have lowered."""
        return self._rule.check(self.x, self._b, self._unit).shortfall * self._rule.share

    def _examine(self, x: Floats) -> Check:
        # A solve that max_iter has cut short of tol fails anyway, and shouldn't first wait for the spectrum.
        if not self._exhausted or self._norm_of(self._b - self._rule.rows @ x) <= self._rule.tol * self._norm:
            self._learn()
        self.x = x
        self._check = check = self._rule.check(x, self._b, self._unit, to_rounding=self._to_rounding)
        self.history[-1] = self._norm_of(check.residual) / self._norm
        self._checked_at = len(self.history)
        self._next_check = _GROWTH * len(self.history) + 10
        self.over = self.shortfall <= 1
        return check

    def _corrected(self, correction: Floats) -> Floats:
        return correction.copy() if self._origin is None else self._origin + self._pass_unit * correction

    def _in_given_units(self) -> Floats:
        with np.errstate(all="ignore"):
            result = self.x * self._unit
            kept = result / self._unit
            if self._rule.rows.largest(float(not np.array_equal(kept, self.x))):
                residual = self._norm_of(self._b - self._rule.rows @ kept) / self._norm
                if not residual <= max(self._rule.tol, 2 * self.history[-1]):
                    message = "The mean is too large or too small for float64. Rescale J or h."
                    raise ConvergenceError(message, self.history)
        return result

    def _relative(self, estimate: float) -> float:
        return float(estimate * self._pass_unit / self._norm)

    def _norm_of(self, vector: Floats) -> float:
        return float(np.sqrt(self._rule.rows.dot(vector, vector)))

    def _unit_of(self, b: Floats) -> float:
        """A power of two, so that dividing is exact, that keeps the squares of both b and b / √Jᵢᵢ in range."""
        size = np.abs(b)
        largest = self._rule.rows.largest(size.max(initial=0.0))
        if not largest:
            return 1.0
        size /= largest
        size /= self._rule.root
        exponent = np.frexp(largest)[1] + np.frexp(self._rule.rows.largest(size.max(initial=0.0)))[1] // 2
        return float(np.ldexp(1.0, np.clip(exponent - 1, -1022, 1023)))
