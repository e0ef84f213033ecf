"""The settings of belief propagation, checked once."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

from ..._base.arrays import as_count
from ...errors import InvalidInputError

SCHEDULES = ("auto", "sequential", "synchronous", "residual")
# A plain iteration may circle for ever, where conjugate gradients end within a few times n steps. By default it
# goes on for as long as this many rounds halve its residual.
_PLAIN_ROUNDS = 10_000


def step_limit(n: int) -> int:
    """The steps that conjugate gradients get with the sweeps, and then again without."""
    return max(10 * n, 1000)


@dataclass(frozen=True)
class Settings:
    tol: float
    max_iter: int | None
    schedule: str
    damping: float
    callback: Callable[[int, float], object] | None
    progress: bool

    def __post_init__(self) -> None:
        if not (isinstance(self.tol, Real) and 0 < self.tol < 1):
            raise InvalidInputError(f"tol must lie strictly between 0 and 1, not {self.tol!r}.")
        if self.max_iter is not None:
            as_count(self.max_iter, "max_iter", least=1)
        if not isinstance(self.schedule, str) or self.schedule not in SCHEDULES:
            raise InvalidInputError(f"schedule must be one of {SCHEDULES}, not {self.schedule!r}.")
        if not (isinstance(self.damping, Real) and 0 <= self.damping < 1):
            raise InvalidInputError(f"damping must be at least 0 and less than 1, not {self.damping!r}.")
        if not (self.callback is None or callable(self.callback)):
            raise InvalidInputError(f"callback must be a function of (iteration, residual), not {self.callback!r}.")

    def is_exhausted(self, n: int, history: list[float]) -> bool:
        """Whether no iteration may follow those of this history."""
        count = len(history) - 1
        if self.max_iter or self.schedule == "auto":
            return count >= (self.max_iter or 2 * step_limit(n))
        return count > 0 and count % _PLAIN_ROUNDS == 0 and not history[-1] < 0.5 * history[-1 - _PLAIN_ROUNDS]
