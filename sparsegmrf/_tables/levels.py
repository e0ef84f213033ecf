"""Find a column's values among a factor's levels, though the two may be stored differently."""

from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from .._base.arrays import Integers
from .._base.dates import date_key
from ..errors import InvalidInputError
from .widening import is_number_type


def distinct_values(column: pd.Series) -> tuple[Integers, list[Any]]:
    """Each row's number among the distinct values, or −1 for a gap, and those values in the order of appearance."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError as error:
        raise InvalidInputError(f"The column {column.name!r} must hold a single value in each row: {error}.") from None
    return codes, distinct.tolist()


def level_codes(column: pd.Series, levels: Sequence[Hashable]) -> Integers:
    """Each row's position among the levels, or −1.

    A value that is no level may stand for one: 2 for "02", a midnight for its date, 1 for True. Text never stands
    for other text, and a value that could be either of two levels is neither.
    """
    codes, distinct = distinct_values(column)
    exact = dict(zip(levels, range(len(levels)), strict=True))
    found = [exact.get(value, -1) for value in distinct]
    if -1 in found:
        owners: dict[Hashable, list[int]] = {}
        for position, level in enumerate(levels):
            owners.setdefault(_meaning(level), []).append(position)
        for k in np.flatnonzero(np.array(found) < 0):
            value = distinct[k]
            rivals = owners.get(_meaning(value), [])
            if len(rivals) == 1 and not (isinstance(value, str) and isinstance(levels[rivals[0]], str)):
                found[k] = rivals[0]
    return np.array([*found, -1])[codes]


def as_levels(column: pd.Series, levels: Sequence[Hashable]) -> pd.Series:
    """The column as objects, in which each value that stands for a level is that level."""
    codes = level_codes(column, levels)
    known = np.fromiter(levels, object, len(levels))
    cells = np.where(codes >= 0, known[codes], column.to_numpy(object))
    return pd.Series(cells, column.index, dtype=object, name=column.name)


def number_in(value: Any) -> int | float | None:
    """The finite number that a value is, or that its text reads as."""
    if not isinstance(value, str):
        return float(value) if is_number_type(type(value)) else None
    # Python reads "1_2" as twelve.
    if "_" in value:
        return None
    try:
        number = float(value)
    except ValueError:
        return None
    if not np.isfinite(number):
        return None
    # A long id keeps all its digits.
    return int(value) if value.strip().isdecimal() else number


def _meaning(value: Any) -> Hashable:
    if isinstance(value, str | Decimal) and (number := number_in(value)) is not None:
        return number
    return date_key(value)
