"""Recognise dates and durations, whatever their type or unit."""

import datetime
import sys
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InvalidInputError

if TYPE_CHECKING:
    import pandas as pd


def is_date(value: Any) -> bool:
    return isinstance(value, datetime.date | np.datetime64) or is_period(value)


def is_period(value: Any) -> bool:
    # A Period can exist only once pandas is loaded, and loading it is slow.
    return isinstance(value, getattr(sys.modules.get("pandas"), "Period", ()))


def is_duration(value: Any) -> bool:
    return isinstance(value, datetime.timedelta | np.timedelta64)


def holds_date(label: Any) -> bool:
    """Whether a label is a date or a duration, or a tuple with one."""
    return any(map(holds_date, label)) if isinstance(label, tuple) else is_date(label) or is_duration(label)


def date_key(label: Hashable) -> Hashable:
    """The label with its dates as Timestamps and its durations as Timedeltas, which are equal across units."""
    if isinstance(label, tuple):
        return tuple(map(date_key, label))
    if isinstance(label, int | str) or not holds_date(label):
        return label
    import pandas as pd  # slow to load

    try:
        if isinstance(label, pd.Period):
            return label.start_time
        return pd.Timedelta(label) if is_duration(label) else pd.Timestamp(label)
    except (ValueError, OverflowError):
        # What pandas can't hold is equal to nothing that it can.
        return label


def items_of(column: Any) -> list[Any]:
    """Dates with their time zone, which polars and pyarrow drop when they convert a column to an array."""
    return column.to_pylist() if hasattr(column, "to_pylist") else list(column)


def as_dates(values: Any, name: str) -> "pd.DatetimeIndex | pd.TimedeltaIndex | None":
    """A sequence of dates or of durations as an index, or None if its first item is neither.

    A day without a time is its midnight, and a Period is its start.
    """
    first = next(iter(values), None)
    if hasattr(first, "as_py"):
        first = items_of(values[:1])[0]
    if not (is_date(first) or is_duration(first)):
        return None
    import pandas as pd  # slow to load

    held_by_pandas = isinstance(values, pd.Index | pd.Series | pd.api.extensions.ExtensionArray)
    if not held_by_pandas and not isinstance(values, np.ndarray):
        values = items_of(values)
    try:
        index = pd.Index(values)
        if isinstance(index, pd.PeriodIndex):
            index = index.to_timestamp()
        if not isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
            index = _from_objects(index.tolist())
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidInputError(f"{name} must hold only dates, or only durations: {error}") from None
    if index.hasnans:
        raise InvalidInputError(f"{name} has no date at position {np.argmax(index.isna())}.")
    # Differences in nanoseconds overflow at 292 years.
    if index.unit == "ns" and not (index.asi8 % 1000).any():
        return index.as_unit("us")
    return index


def _from_objects(items: list[Any]) -> "pd.DatetimeIndex | pd.TimedeltaIndex":
    import pandas as pd

    is_alike = is_duration if is_duration(items[0]) else is_date
    if strangers := [item for item in items if not is_alike(item)]:
        raise ValueError(f"{strangers[0]!r} is unlike {items[0]!r}.")
    if is_alike is is_duration:
        return pd.TimedeltaIndex(items)
    moments = [item.start_time if isinstance(item, pd.Period) else item for item in items]
    zoned = {getattr(moment, "tzinfo", None) is not None for moment in moments}
    if len(zoned) > 1:
        raise ValueError("some have a time zone, and some have none.")
    return pd.DatetimeIndex(pd.to_datetime(moments, utc=zoned.pop()))
