"""The warning that rounding may have spoilt an answer, and the switch that collects its estimates instead."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .._base.warn import warn
from ..errors import IllConditionedWarning

# The estimate of the relative error above which we warn.
TOLERATED_ERROR = 1e-4
MORE_OBSERVATIONS = "More observations or a stronger anchor would mend that."
_collected: ContextVar[list[float] | None] = ContextVar("collected", default=None)


@contextmanager
def collect_accuracy_warnings() -> Iterator[list[float]]:
    """List the estimated errors instead of warning, for a search whose final choice is worked out again."""
    errors: list[float] = []
    token = _collected.set(errors)
    try:
        yield errors
    finally:
        _collected.reset(token)


def warn_if_inaccurate(error: float, remedy: str = MORE_OBSERVATIONS) -> bool:
    if (errors := _collected.get()) is not None:
        errors.append(error)
    if errors is not None or not error > TOLERATED_ERROR:
        return False
    message = f"J is ill-conditioned: rounding may give the answers a relative error of about {error:.0e}. {remedy}"
    warn(IllConditionedWarning(message))
    return True
