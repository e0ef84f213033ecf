"""Count the steps between the times of a series, and notice times that aren't evenly spaced in their order."""

import re
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import EPSILON, Integers, as_floats
from .._base.dates import as_dates, is_duration, is_period
from .._base.labels import Labels
from .._base.warn import warn_ambiguous
from ..errors import InvalidInputError

if TYPE_CHECKING:
    import pandas as pd

_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}")
# A time may miss the grid by this share of a step, beyond the rounding of its type.
_OFF_GRID = 1e-6
# Rounding that may move a time by more than this share of a step is no excuse.
_MOST_ROUNDING = 0.05
# Fractions still count as evenly spaced if their gaps differ by this share, as months printed as 2020.083 do.
_PRINTED = 0.02
# Sums of two counts of steps must fit in 64 bits.
_MOST_STEPS = 2**62
# Monthly means are stamped with the middle of the month, which is one of these days.
_MID_MONTH = (14, 15, 16)
# What a warning may suggest, longest first.
_FREQUENCIES = ("YS", "QS", "MS", "W", "D", "h", "min", "s", "ms", "us")


class Times(NamedTuple):
    """Labels as numbers, or as a pandas index of dates or durations. Periods and categories are also numbered."""

    values: Any
    ordinals: Integers | None = None


def steps_of(labels: Labels, given: Any, step: Any, model: str) -> Integers:
    """Each node's number of steps after the earliest. `given` is what the labels were made from."""
    positions = np.arange(len(labels))
    if (isinstance(step, str) and step == "position") or not len(labels):
        return positions
    if step is None:
        _warn_if_uneven(labels, given, model)
        return positions
    times = _as_times(labels, given)
    if times is None:
        raise InvalidInputError(
            f"step={step!r} needs finite numbers or dates, but the labels are {labels!r}. To take them as "
            'consecutive, pass step="position".'
        )
    steps, on_grid = _count(times, 1 if _is_own_period(labels[0], step) else step)
    if not on_grid.all():
        earliest = labels.name(int(times.values.argmin()))
        raise InvalidInputError(
            f"The time {labels.name(int(np.argmin(on_grid)))} is not on the grid that step={step!r} lays from the "
            f"earliest, {earliest}. Give a step that reaches every time."
        )
    order = np.argsort(steps, kind="stable")
    if (ties := np.flatnonzero(np.diff(steps[order]) == 0)).size:
        first, second = labels.at(order[ties[0] : ties[0] + 2])
        raise InvalidInputError(f"The times {first!r} and {second!r} fall on the same step.")
    return steps


def with_hidden(labels: Labels, hidden: Integers) -> Labels:
    """The labels, and after them one for each of these steps that has no time of its own."""
    added = np.fromiter((("hidden", step) for step in hidden.tolist()), object, len(hidden))
    return Labels(np.concatenate([np.asarray(labels).astype(object), added]))


def _as_times(labels: Labels, given: Any) -> Times | None:
    values = np.asarray(labels)
    if values.dtype == np.int64:
        return Times(values)
    if all(isinstance(label, str) for label in values):
        return _from_text(values) or _from_categories(given)
    if (dates := as_dates(values, "The times")) is not None:
        return Times(dates, _ordinals(values))
    return _from_numbers(values, getattr(given, "dtype", None))


def _from_numbers(values: NDArray[Any], dtype: Any) -> Times | None:
    try:
        numbers = as_floats(values, "The times")
    except InvalidInputError:
        return None
    if not np.isfinite(numbers).all():
        return None
    # The labels have been widened, but the times still carry their own type's rounding.
    return Times(numbers.astype(np.float32) if str(dtype).lower() == "float32" else numbers)


def _from_text(values: NDArray[Any]) -> Times | None:
    """Numbers and ISO 8601 dates, as a file's column holds them before it is parsed."""
    if not _ISO_DATE.match(values[0]):
        return _from_numbers(values, None)
    import pandas as pd  # slow to load

    try:
        return Times(pd.to_datetime(values, format="ISO8601"))
    except ValueError:
        return None


def _from_categories(given: Any) -> Times | None:
    if not getattr(getattr(given, "dtype", None), "ordered", False):
        return None
    import pandas as pd

    return Times(pd.Categorical(given).codes.astype(np.int64))


def _ordinals(values: NDArray[Any]) -> Integers | None:
    if not is_period(values[0]):
        return None
    import pandas as pd

    index = pd.Index(values.tolist())
    return index.asi8 if isinstance(index, pd.PeriodIndex) else None


def _is_own_period(label: Any, step: Any) -> bool:
    """Periods spell a month "M", which pandas refuses for dates."""
    return is_period(label) and isinstance(step, str) and step in (label.freqstr, label.freqstr.partition("-")[0])


def _count(times: Times, step: Any) -> tuple[Integers, NDArray[np.bool_]]:
    """The steps, and whether each time lies on one."""
    is_number = isinstance(step, int | float | np.integer | np.floating) and not is_duration(step)
    if is_number and (isinstance(step, bool) or not 0 < step < np.inf):
        raise InvalidInputError(f"step must be positive and finite, not {step!r}.")
    if times.values.dtype.kind not in "mM":
        if not is_number:
            raise InvalidInputError(f'The times are numbers, so step must be a number or "position", not {step!r}.')
        return _count_numbers(times.values, step)
    if not is_number:
        return _count_dates(times.values, step)
    if times.ordinals is not None:
        return _count_numbers(times.ordinals, step)
    return _count_days(times.values, step)


def _count_numbers(values: NDArray[Any], step: Any) -> tuple[Integers, NDArray[np.bool_]]:
    span = values.max().item() - values.min().item()
    if span / step >= _MOST_STEPS:
        raise InvalidInputError(f"The times span {span / step:.3g} steps, which is too many to count.")
    if values.dtype == np.int64 and step == int(step) and max(span, step) < _MOST_STEPS:
        steps, rest = np.divmod(values - values.min(), int(step))
        return steps, rest == 0
    wide = values.astype(np.float64)
    ratios = (wide - wide.min()) / float(step)
    epsilon = np.finfo(np.float32).eps if values.dtype == np.float32 else EPSILON
    rounding = min(4 * float(epsilon) * np.abs(wide).max() / float(step), _MOST_ROUNDING)
    return np.rint(ratios).astype(np.int64), np.abs(ratios - np.rint(ratios)) <= _OFF_GRID + rounding


def _count_days(dates: "pd.Index", days: Any) -> tuple[Integers, NDArray[np.bool_]]:
    """A bare number counts days, unless no two dates are so close: step=1 on month starts means something else."""
    if days == int(days):
        steps, on_grid = _count_dates(dates, f"{int(days)}D")
        if len(dates) == 1 or np.diff(np.sort(steps)).min() <= 1:
            return steps, on_grid
    example = _likely_frequency(dates)
    raise InvalidInputError(f"For these times step={days!r} needs a unit. Give a frequency, such as step={example!r}.")


def _count_dates(dates: "pd.Index", step: Any) -> tuple[Integers, NDArray[np.bool_]]:
    import pandas as pd

    offset = _as_offset(step)
    if isinstance(offset, pd.offsets.Week):
        # "W" means Sundays to pandas, but a weekly series may fall on any day.
        offset = pd.offsets.Day(7 * offset.n)
    is_days = isinstance(offset, pd.offsets.Day)
    is_fixed = is_days or isinstance(offset, pd.Timedelta | pd.offsets.Tick)
    if dates.dtype.kind == "m" and not is_fixed:
        raise InvalidInputError(f"The times are durations, so step must have a fixed length, which {step!r} lacks.")
    if dates.dtype.kind == "M" and (is_days or not is_fixed):
        # Days and months follow the wall clock, whatever daylight saving does to their length.
        dates = dates.tz_localize(None)
    if months := _months_in(offset):
        return _count_months(dates, months)
    if not is_fixed:
        steps = pd.date_range(dates.min(), dates.max(), freq=offset).get_indexer(dates)
        return steps, steps >= 0
    length = pd.Timedelta(days=offset.n) if is_days else pd.Timedelta(offset)
    steps, rest = divmod(dates - dates.min(), length)
    return np.asarray(steps, np.int64), np.asarray(rest == pd.Timedelta(0))


def _months_in(offset: Any) -> int:
    """The length of a step of whole months, and otherwise 0."""
    from pandas import offsets

    if isinstance(offset, offsets.YearBegin | offsets.YearEnd):
        return 12 * offset.n
    if isinstance(offset, offsets.QuarterBegin | offsets.QuarterEnd):
        return 3 * offset.n
    return offset.n if isinstance(offset, offsets.MonthBegin | offsets.MonthEnd) else 0


def _count_months(dates: "pd.DatetimeIndex", length: int) -> tuple[Integers, NDArray[np.bool_]]:
    """The dates may fall anywhere in their months, so long as all fall where the earliest does."""
    first = dates.argmin()
    months = np.asarray(12 * dates.year + dates.month, np.int64)
    days = np.asarray(dates.day)
    places = [days == days[first], np.asarray(dates.is_month_end), np.isin(days, _MID_MONTH)]
    alike = max((place for place in places if place[first]), key=np.sum)
    steps, rest = np.divmod(months - months[first], length)
    return steps, alike & (rest == 0)


def _as_offset(step: Any) -> Any:
    import pandas as pd

    try:
        offset = pd.Timedelta(step) if is_duration(step) else pd.tseries.frequencies.to_offset(step)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(
            f'step must be a pandas frequency such as "D" or "MS", a duration, or "position", not {step!r}: {error}'
        ) from None
    anchor = pd.Timestamp("2000-01-01")
    if not anchor + offset > anchor:
        raise InvalidInputError(f"step must be positive, not {step!r}.")
    return offset


def _warn_if_uneven(labels: Labels, given: Any, model: str) -> None:
    if len(labels) < 3:
        return
    try:
        times = _as_times(labels, given)
    except InvalidInputError:
        # Labels that aren't all times can only be meant as consecutive.
        return
    if times is None:
        return
    numbers: Any = times.values if times.ordinals is None else times.ordinals
    is_dated = numbers.dtype.kind in "mM"
    if _is_regular(numbers, getattr(given, "freq", None)) if is_dated else _is_even(numbers):
        return
    rises = np.asarray(numbers[1:] > numbers[:-1])
    if rises.all() or not rises.any():
        gaps = np.abs(np.diff(numbers.asi8 if is_dated else numbers))
        k = int(np.argmax(gaps))
        fault = "they aren't evenly spaced"
    else:
        k = int(np.argmin(rises))
        fault = "they aren't in order"
    warn_ambiguous(
        f"{model} takes its times as consecutive in the order given, so {labels.name(k + 1)} comes one step after "
        f"{labels.name(k)}, though {fault}. To place them by their values, {_how_to_place(numbers)}. "
        'To keep this reading, pass step="position".'
    )


def _how_to_place(numbers: Any) -> str:
    if numbers.dtype.kind in "mM":
        return f"give the length of a step, such as step={_likely_frequency(numbers)!r}"
    if numbers.dtype == np.int64:
        import pandas as pd  # slow to load

        # These may spell dates, and with step=1 January would come 89 steps after December.
        text = numbers.astype(str)
        for code, digits in ("%Y%m", 6), ("%Y%m%d", 8):
            if (np.strings.str_len(text) == digits).all():
                dates = pd.to_datetime(text, format=code, errors="coerce")
                if not dates.hasnans:
                    conversion = f"pandas.to_datetime(list(map(str, times)), format={code!r})"
                    return f"make them dates with {conversion}, and give step={_likely_frequency(dates)!r}"
    example = _likely_step(numbers)
    return "give the length of a step" if example is None else f"give the length of a step, such as step={example!r}"


def _is_even(numbers: NDArray[Any]) -> bool:
    """Falling times count too, as these models read the same backwards."""
    gaps = np.diff(numbers)
    if (numbers == np.rint(numbers)).all():
        return bool((gaps == gaps[0]).all())
    return bool(np.ptp(gaps) <= _PRINTED * np.abs(gaps).min())


def _likely_step(numbers: NDArray[Any]) -> float | None:
    """A step that reaches every time, if a plain one does."""
    gaps = np.diff(np.unique(numbers))
    if len(gaps) < len(numbers) - 1 or not 0 < gaps.sum() < _MOST_STEPS * min(float(gaps.min()), 1.0):
        return None
    if (gaps == np.rint(gaps)).all():
        return int(np.gcd.reduce(gaps.astype(np.int64)))
    span = float(gaps.sum())
    step = float(f"{span / round(span / float(gaps.min())):.12g}")
    return step if _count_numbers(numbers, step)[1].all() else None


def _likely_frequency(dates: "pd.Index") -> str:
    for frequency in _FREQUENCIES if dates.dtype.kind == "M" else _FREQUENCIES[_FREQUENCIES.index("W") :]:
        steps, on_grid = _count_dates(dates, frequency)
        if on_grid.all() and len(np.unique(steps)) == len(steps):
            return frequency
    return "ns"


def _is_regular(dates: "pd.Index", frequency: Any) -> bool:
    # An index that has a frequency keeps to it.
    if frequency is not None or _is_even(dates.asi8):
        return True
    if dates.dtype.kind == "m":
        return False
    clock = dates.tz_localize(None)
    if clock.has_duplicates:
        return False
    if _is_even(clock.asi8):
        return True
    months, alike = _count_months(clock, 1)
    if alike.all() and months[0] != months[1] and _is_even(months):
        return True
    rising = clock if clock[0] < clock[1] else clock[::-1]
    return any(_follows(rising[:3], offset) and _follows(rising, offset) for offset in _calendars(rising))


def _calendars(dates: "pd.DatetimeIndex") -> list[Any]:
    """The frequencies with unequal gaps that these dates might have. `pandas.infer_freq` overlooks gaps in some."""
    from pandas import offsets

    first, second = dates[:2]
    months = max(12 * (second.year - first.year) + second.month - first.month, 1)
    return [
        offsets.BusinessDay(),
        offsets.BusinessHour(),
        offsets.SemiMonthBegin(),
        offsets.SemiMonthEnd(),
        offsets.BusinessMonthBegin(months),
        offsets.BusinessMonthEnd(months),
        offsets.WeekOfMonth(months, week=min((first.day - 1) // 7, 3), weekday=first.weekday()),
    ]


def _follows(dates: "pd.DatetimeIndex", offset: Any) -> bool:
    import pandas as pd

    return bool((pd.date_range(dates[0], periods=len(dates), freq=offset) == dates).all())
