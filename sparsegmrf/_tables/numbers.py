"""A column that has to hold numbers."""

import numpy as np
import pandas as pd

from ..errors import InvalidInputError
from .levels import distinct_values, number_in
from .table import rows_named
from .widening import is_number_type, like, unboxed, widened


def parsed(column: pd.Series) -> pd.Series:
    """A column as bool, int64 or float64. Text is read, and whatever is no number becomes NaN."""
    column = widened(column)
    if (numbers := unboxed(column)) is not None:
        return numbers
    codes, distinct = distinct_values(column)
    return like(column, np.array([*map(number_in, distinct), None], np.float64)[codes])


def as_numbers(column: pd.Series, name: str, *, read_text: bool = False) -> pd.Series:
    """A column as bool, int64 or float64, with NaN in its gaps. `name` stands for it in the error."""
    column = widened(column)
    if (numbers := unboxed(column)) is not None:
        return numbers
    numbers = parsed(column)
    present = column.notna().to_numpy()
    # In a column of text, the cell to mend is the one that made it text.
    wrong = present & numbers.isna().to_numpy()
    if not wrong.any():
        if read_text or not present.any():
            return numbers
        wrong = present & ~np.array([is_number_type(type(cell)) for cell in column])
    cell = column[wrong].iloc[:1].tolist()[0]
    raise InvalidInputError(f"{name} must hold numbers, but it has {cell!r} in {rows_named(column.index, wrong)}.")
