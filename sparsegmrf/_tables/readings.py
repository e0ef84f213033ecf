"""What a column meant in a fit, so that the same column of any later frame is read in the same way."""

import datetime
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._base.labels import describe
from ..errors import InvalidInputError
from .levels import as_levels, distinct_values, level_codes, number_in
from .numbers import as_numbers
from .table import rows_named
from .widening import are_whole, like, unboxed, widened

# Fewer fractions than this beside some text are taken for a factor's levels, such as doses beside "placebo".
_MANY_FRACTIONS = 10


class Reading(ABC):
    """The type that a column had in a fit, which converts the same column of a later frame."""

    @abstractmethod
    def read(self, column: pd.Series, strict: bool = False) -> pd.Series:
        """Convert a widened column without gaps to the fitted column's type.

        A value that the type can't hold gets a wider one. With `strict`, for a formula that depends on the type
        itself, it raises instead.
        """


def reading_of(column: pd.Series) -> Reading:
    """How later frames' columns are to be read, given the fitted one, which is widened and has no gaps."""
    kind = column.dtype
    if isinstance(kind, pd.CategoricalDtype):
        return Categories(kind)
    if kind.kind in "biuf":
        return Number(kind)
    if kind.kind in "mM":
        return Time(kind)
    if kind != np.dtype(object):
        return Other(kind)
    numbers = unboxed(column)
    if numbers is not None and numbers.dtype.kind == "f" and not (numbers == np.rint(numbers)).all():
        return Number(numbers.dtype)
    return Levels(tuple(distinct_values(column)[1]))


@dataclass(frozen=True)
class Number(Reading):
    """Booleans, integers or floats."""

    dtype: np.dtype

    def read(self, column: pd.Series, strict: bool = False) -> pd.Series:
        numbers = as_numbers(column, f"The column {column.name!r}, as in the fit,", read_text=True)
        values = numbers.to_numpy()
        if values.dtype == self.dtype:
            return numbers
        if self.dtype.kind == "b" and np.isin(values, (0, 1)).all():
            return like(column, values.astype(bool))
        if self.dtype.kind in "iu" and are_whole(values.astype(np.float64)):
            return like(column, values.astype(np.int64))
        return like(column, values.astype(np.float64))


@dataclass(frozen=True)
class Levels(Reading):
    """Text, or other objects that name a factor's levels."""

    values: tuple[Any, ...]

    def read(self, column: pd.Series, strict: bool = False) -> pd.Series:
        return as_levels(column, self.values)


@dataclass(frozen=True)
class Categories(Reading):
    """A factor whose levels, and their order, were declared."""

    dtype: pd.CategoricalDtype

    def read(self, column: pd.Series, strict: bool = False) -> pd.Series:
        levels = self.dtype.categories.tolist()
        codes = level_codes(column, levels)
        if (codes >= 0).all():
            return like(column, pd.Categorical.from_codes(codes, dtype=self.dtype))
        if strict or self.dtype.ordered:
            raise unseen_level_error(f"The column {column.name!r}", column, codes < 0, levels)
        levels += distinct_values(column[codes < 0])[1]
        return like(column, pd.Categorical.from_codes(level_codes(column, levels), pd.Index(levels, dtype=object)))


@dataclass(frozen=True)
class Time(Reading):
    """Dates or durations, in one unit and one time zone."""

    dtype: Any

    def read(self, column: pd.Series, strict: bool = False) -> pd.Series:
        if column.dtype.kind != self.dtype.kind:
            column = self._converted(column)
        zone = getattr(self.dtype, "tz", None)
        if (zone is None) != (getattr(column.dtype, "tz", None) is None):
            fitted = "no time zone" if zone is None else f"the time zone {zone}"
            raise InvalidInputError(
                f"The column {column.name!r} had {fitted} in the fit, but its type is now {column.dtype}. "
                "Say which times are meant, with its dt.tz_localize."
            )
        if zone is not None:
            column = column.dt.tz_convert(zone)
        converted = column.astype(self.dtype)
        if not (rounded := (converted != column).to_numpy()).any():
            return converted
        if strict:
            raise InvalidInputError(
                f"The column {column.name!r} was {self.dtype} in the fit, which can't hold its value in "
                f"{rows_named(column.index, rounded)}. Round it, or fit with a finer unit."
            )
        return column

    def _converted(self, column: pd.Series) -> pd.Series:
        cells = widened(like(column, column.to_numpy(object)))
        if cells.dtype.kind == self.dtype.kind:
            return cells
        if self.dtype.kind == "M" and cells.dtype == object:
            codes, distinct = distinct_values(cells)
            try:
                return like(column, pd.DatetimeIndex([_date_in(value) for value in distinct]).array[codes])
            except (TypeError, ValueError) as error:
                raise InvalidInputError(
                    f"The column {column.name!r} must hold dates, as in the fit: {error}."
                ) from None
        wanted = "dates" if self.dtype.kind == "M" else "durations"
        raise InvalidInputError(f"The column {column.name!r} must hold {wanted}, as in the fit, not {column.dtype}.")


@dataclass(frozen=True)
class Other(Reading):
    """Periods, intervals or complex numbers, which no other type stands for."""

    dtype: Any

    def read(self, column: pd.Series, strict: bool = False) -> pd.Series:
        if column.dtype != self.dtype:
            raise InvalidInputError(
                f"The column {column.name!r} must have the type {self.dtype}, as in the fit, not {column.dtype}."
            )
        return column


def unseen_level_error(what: str, column: pd.Series, unknown: np.ndarray, levels: list[Any]) -> InvalidInputError:
    """The error for values that are none of a factor's levels. `what` names the column or the term."""
    values = distinct_values(column[unknown])[1]
    return InvalidInputError(
        f"{what} has a category that the fit hasn't seen: the {describe(values, 'value')}, in "
        f"{rows_named(column.index, unknown)}. The fit has the {describe(levels, 'level')}."
    )


def other_meaning(levels: list[Any]) -> str | None:
    """What values that are read as a factor's levels may have been meant as, if anything."""
    if all(isinstance(level, bool | np.bool_) for level in levels):
        return None
    if all(isinstance(level, datetime.date | pd.Period) for level in levels):
        return "dates"
    numbers = [number for number in map(number_in, levels) if number is not None]
    fractions = sum(number % 1 != 0 for number in numbers)
    if len(numbers) == len(levels) or fractions >= max(_MANY_FRACTIONS, len(levels) / 2):
        return "numbers"
    return None


def _date_in(value: Any) -> Any:
    """One value as a date. Text must be ISO 8601, as any other order of day and month would be a guess."""
    if isinstance(value, str):
        return datetime.datetime.fromisoformat(value)
    if not isinstance(value, datetime.date | np.datetime64):
        raise TypeError(f"{value!r} is no date")
    return value
