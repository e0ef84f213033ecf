"""Numbers from a table, with errors that name the column and the row as the user knows them."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._base.arrays import Floats, as_floats
from ..._tables.numbers import as_numbers
from ..._tables.table import Table, rows_named
from ...errors import InvalidInputError


class Column:
    """`given` is a Series, an array, or with `length` also a scalar. NaN marks what is missing."""

    def __init__(self, given: Any, role: str, length: int | None = None) -> None:
        named = isinstance(given, pd.Series)
        self.name = f"{role} (column {given.name!r})" if named and given.name is not None else role
        values = as_numbers(given, self.name).to_numpy(np.float64) if named else as_floats(given, role)
        if length is not None and not values.ndim:
            values = np.full(length, values)
        if values.ndim != 1 or length not in (None, len(values)):
            raise InvalidInputError(f"{self.name} must have shape ({length or 'm'},), not {values.shape}.")
        self.values: Floats = values.copy()
        self._index = given.index if named else pd.RangeIndex(len(values))
        self.require(~np.isinf(values), "finite")

    def require(self, ok: NDArray[np.bool_], rule: str) -> None:
        if not ok.all():
            value = self.values[np.argmin(ok)]
            found = "it is missing" if np.isnan(value) else f"it is {value:.12g}"
            raise InvalidInputError(f"{self.name} must be {rule}, but {found} in {rows_named(self._index, ~ok)}.")

    def require_counts(self, used: NDArray[np.bool_]) -> None:
        self.require((self.values >= 0) | ~used, "zero or more")
        self.require((self.values == np.rint(self.values)) | ~used, "a whole number")


def complete(column: pd.Series) -> pd.Series:
    if (missing := column.isna().to_numpy()).any():
        raise InvalidInputError(
            f"The column {column.name!r} has no value in {rows_named(column.index, missing)}. Only the response may "
            "be missing, and no row is dropped: fill the gaps or leave those rows out."
        )
    return column


def as_table(frame: Any) -> Table:
    table = Table(frame)
    if not len(table):
        raise InvalidInputError("The frame has no rows.")
    return table
