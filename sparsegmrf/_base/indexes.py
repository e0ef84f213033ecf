"""The names that a Series or a table gives its values. Values count by position, so the names must not disagree.

A default RangeIndex names nothing. Other integers from 0 to n − 1 may be row numbers or labels, so they only warn.
"""

import re
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InvalidInputError
from .arrays import Integers
from .dates import date_key
from .warn import warn_ambiguous

if TYPE_CHECKING:
    import pandas as pd

_WHOLE = re.compile(r"[+-]?[0-9]{1,100}(\.0*)?")
# What polars and R call the columns of a matrix that has no names.
_PLACEHOLDERS = (("column_", 0), ("V", 1))


class Comparison(NamedTuple):
    """Two equally long lists of names, as numbers that are equal where the names are."""

    given: Integers
    wanted: Integers

    def is_same(self) -> bool:
        return np.array_equal(self.given, self.wanted)

    def is_permutation(self) -> bool:
        return np.array_equal(np.sort(self.given), np.sort(self.wanted))

    def first_difference(self) -> int:
        return int(np.argmax(self.given != self.wanted))


def plain(label: Hashable) -> Hashable:
    """What different spellings of a label share, such as 2 and "02", or a date and its Timestamp."""
    if isinstance(label, tuple):
        return tuple(map(plain, label))
    if isinstance(label, str):
        return int(label.partition(".")[0]) if _WHOLE.fullmatch(label.strip()) else label
    return date_key(label)


def index_of(value: Any, axis: int = 0) -> "pd.Index | None":
    """The index along the first axis, or along the last if `axis` is −1."""
    if hasattr(value, "axes"):
        return value.axes[axis]
    if hasattr(value, "indexes") and value.ndim:
        return value.indexes.get(value.dims[axis])
    if hasattr(value, "schema") and axis == -1:
        import narwhals
        import pandas as pd

        return pd.Index(narwhals.from_native(value, eager_only=True).columns)
    return None


def names_of(value: Any, axis: int = 0) -> "pd.Index | None":
    """The index along that axis, or None if it is absent or a default one that names nothing."""
    index = index_of(value, axis)
    if index is None or not len(index):
        return None
    is_default = hasattr(index, "step") and index.start == 0 and index.step == 1 and index.name is None
    return None if is_default or _holds_placeholders(index) else index


def compare(given: Any, wanted: Any) -> Comparison:
    """Compare two lists of names.

    Different spellings count as one name only if the lists differ as they stand, since 2 and "02" may both occur.
    """
    import pandas as pd

    for numbers, others in (given, wanted), (wanted, given):
        # Row numbers beside text are common, and need no pass over either.
        if numbers.dtype == np.int64 and len(others) and isinstance(plain(others[0]), str | tuple):
            return Comparison(np.zeros(len(given), np.int64), np.ones(len(wanted), np.int64))
    both = np.concatenate(_of_one_type(given, wanted))
    codes, distinct = pd.factorize(both, use_na_sentinel=False)
    exact = Comparison(*np.split(codes, 2))
    if both.dtype != object or exact.is_permutation():
        return exact
    merged = pd.factorize(_plain_array(distinct), use_na_sentinel=False)[0]
    return Comparison(*np.split(merged[codes], 2))


def counts_rows(names: Any, *, in_order: bool = False) -> bool:
    """Whether the names are 0 to n − 1."""
    comparison = compare(names, np.arange(len(names)))
    return comparison.is_same() if in_order else comparison.is_permutation()


def shares_index(index: "pd.Index", beside: Mapping[str, Any]) -> bool:
    """Whether one of the arguments `beside` has this very index.

    The indexes' own names must agree too, as a groupby's ids may equal another table's row numbers.
    """
    others = (index_of(other) for other in beside.values())
    return any(index.equals(other) and index.names == other.names for other in others if other is not None)


def require_same_rows(value: Any, name: str, beside: Mapping[str, Any], axis: int = 0) -> None:
    """Raise or warn if `value` lists the rows of the arguments `beside` it in another order."""
    index = names_of(value, axis)
    if index is None or shares_index(index, beside):
        return
    for other_name, other in beside.items():
        rows = index_of(other)
        if rows is None or len(rows) != len(index):
            continue
        comparison = compare(index, rows)
        if comparison.is_same():
            return
        if comparison.is_permutation():
            k = comparison.first_difference()
            message = (
                f"{name} is read by position, but its index has {name_at(index, k)} where that of {other_name} has "
                f"{name_at(rows, k)}. Put them in one order. If its index means nothing, pass its to_numpy()."
            )
            report_wrong_order(message, may_be_meant=counts_rows(rows))
            return


def require_same_columns(table: Any, name: str, beside: Mapping[str, Any]) -> None:
    """Raise or warn if a table's columns are in another order than those of a table, or a Series, `beside` it."""
    if getattr(table, "ndim", 2) != 2 or (columns := names_of(table, -1)) is None:
        return
    for other_name, other in beside.items():
        others = names_of(other, -1)
        if others is None or len(others) != len(columns):
            continue
        comparison = compare(columns, others)
        if comparison.is_permutation() and not comparison.is_same():
            k = comparison.first_difference()
            message = (
                f"{name} is read by position, but it has the column {name_at(columns, k)} where {other_name} has "
                f"{name_at(others, k)}. Put them in one order. If its names mean nothing, pass its to_numpy()."
            )
            report_wrong_order(message, may_be_meant=counts_rows(others))


def report_wrong_order(message: str, *, may_be_meant: bool) -> None:
    """Warn if the caller may have meant this order, and otherwise raise."""
    if not may_be_meant:
        raise InvalidInputError(message)
    warn_ambiguous(message)


def column_order(matrix: Any) -> Integers | None:
    """For a square table whose columns name its rows in another order, the column of each row."""
    rows = names_of(matrix)
    columns = None if rows is None else names_of(matrix, -1)
    if rows is None or columns is None or len(rows) != len(columns):
        return None
    comparison = compare(columns, rows)
    if comparison.is_same() or not comparison.is_permutation():
        return None
    order = np.empty(len(rows), np.int64)
    order[np.argsort(comparison.wanted, kind="stable")] = np.argsort(comparison.given, kind="stable")
    return order


def name_at(index: "pd.Index", position: int) -> str:
    return repr(index[position : position + 1].tolist()[0])


def _holds_placeholders(index: "pd.Index") -> bool:
    if not isinstance(index[0], str):
        return False
    return any(
        index[0] == f"{prefix}{first}" and index.tolist() == [f"{prefix}{first + k}" for k in range(len(index))]
        for prefix, first in _PLACEHOLDERS
    )


def _of_one_type(*lists: Any) -> list[NDArray[Any]]:
    if all(names.dtype == np.int64 for names in lists):
        return [np.asarray(names) for names in lists]
    return [np.fromiter(names.tolist(), object, len(names)) for names in lists]


def _plain_array(names: NDArray[Any]) -> NDArray[Any]:
    return np.fromiter(map(plain, names), object, len(names))
