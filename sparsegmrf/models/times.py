"""Read numbers, dates and durations as places on a line. Dates and durations count in days."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._base.arrays import Floats, as_floats, as_vector, require
from .._base.dates import as_dates, is_duration
from ..errors import InvalidInputError

_DAY = np.timedelta64(1, "D")


class TimeAxis(NamedTuple):
    """How a model's times were read, so that later ones are read in the same way."""

    kind: str
    # The date at 0, which is one of the model's own so that short gaps keep their digits.
    origin: Any = None

    def places(self, times: Any, name: str) -> Floats:
        """Finite numbers of shape (len(times),), for times of this axis's kind."""
        index = _as_index(times, name)
        if not len(index):
            return np.zeros(0)
        if (kind := _kind_of(index)) != self.kind:
            raise InvalidInputError(f"{name} must hold {self.kind}, as the model does, not {kind}.")
        return self._on_axis(index)

    def length(self, value: Any, name: str) -> float:
        """A number, or on an axis of dates or durations also a duration."""
        if is_duration(value) and self.kind != "numbers":
            return TimeAxis("durations").places([value], name).item()
        if self.kind != "numbers" and not isinstance(value, Real):
            raise InvalidInputError(
                f"{name} must be a number of days or a duration, such as pandas.Timedelta(days=365.25), not {value!r}."
            )
        return as_vector(value, 1, name).item()

    def _on_axis(self, index: Any) -> Floats:
        if self.kind == "numbers":
            return index.copy()
        elapsed = index if self.origin is None else index - self.origin
        return elapsed.to_numpy() / _DAY


def read_times(times: Any, name: str) -> tuple[TimeAxis, Floats]:
    """The axis of these times, and their places on it: numbers as they are, and dates as days since the earliest."""
    index = _as_index(times, name)
    kind = _kind_of(index)
    axis = TimeAxis(kind, index.min() if kind.startswith("dates") else None)
    return axis, axis._on_axis(index)


def _as_index(times: Any, name: str) -> Any:
    """A pandas index of dates or durations, or else an array of finite numbers."""
    if getattr(times, "ndim", 1) != 1:
        raise InvalidInputError(f"{name} must be one-dimensional, but its shape is {times.shape}.")
    if hasattr(times, "__len__") and (dates := as_dates(times, name)) is not None:
        return dates
    numbers = as_floats(times, name)
    if numbers.ndim != 1:
        raise InvalidInputError(f"{name} must be one-dimensional, but its shape is {numbers.shape}.")
    require(np.isfinite(numbers), numbers, name, "finite")
    return numbers


def _kind_of(index: Any) -> str:
    if index.dtype.kind == "M":
        return "dates without a time zone" if index.tz is None else "dates with a time zone"
    return "durations" if index.dtype.kind == "m" else "numbers"
