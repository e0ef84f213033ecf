"""Convert between DataFrames and arrays that have a row for each node, in which a state is its number."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from .._base.arrays import Floats
from .._base.labels import Labels, describe
from .._base.warn import warn_ambiguous
from .._tables.guard import using_pandas
from .._tables.levels import distinct_values, level_codes
from .._tables.numbers import parsed
from .._tables.readings import other_meaning
from .._tables.table import Table
from .._tables.widening import unboxed, widened
from ..errors import InvalidInputError

States = dict[int, tuple[Hashable, ...]]  # of the discrete nodes, by position


@using_pandas()
def columns_for(frame: Any, labels: Labels) -> pd.DataFrame:
    """The nodes' columns, in node order, with no missing value."""
    table = Table(frame)
    position = labels.lookup(table.names)
    copies = np.bincount(position[position >= 0], minlength=len(labels))
    for fault, faulty in (("no column", copies == 0), ("more than one column", copies > 1)):
        if faulty.any():
            raise InvalidInputError(f"The data have {fault} for {describe(labels.at(np.flatnonzero(faulty)))}.")
    chosen = table.take(np.argsort(position)[np.count_nonzero(position < 0) :])
    if (missing := chosen.isna().to_numpy(dtype=bool)).any():
        column, row = np.argwhere(missing.T)[0]
        raise InvalidInputError(
            f"Node {labels.name(column)} has {missing[:, column].sum():,} missing values, the first in row "
            f"{_row(chosen, row)}. Drop or fill those rows."
        )
    return chosen


@using_pandas()
def states_of(column: pd.Series, name: str, is_discrete: bool) -> tuple[Hashable, ...]:
    """A column's states, or nothing if it is continuous. `is_discrete` says that the caller has settled which."""
    column = widened(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return tuple(column.cat.categories.tolist())
    numbers = unboxed(column)
    if numbers is not None and numbers.dtype.kind != "b" and not is_discrete:
        if numbers.isin([0, 1]).all():
            raise InvalidInputError(
                f"Node {name} holds only 0 and 1, so it could be discrete or continuous. "
                f'Pass kinds={{{name}: "discrete"}} or "continuous", or make the column boolean or categorical.'
            )
        return ()
    distinct = distinct_values(column if numbers is None else numbers)[1]
    try:
        distinct.sort()
    except TypeError:
        types = sorted({type(value).__name__ for value in distinct})
        raise InvalidInputError(f"Node {name} holds values of type {' and '.join(types)}. Give it one type.") from None
    if not is_discrete and not isinstance(distinct[0], str | bool):
        raise InvalidInputError(
            f"Node {name} holds values of type {type(distinct[0]).__name__}. Convert them to numbers, or pass "
            f'kinds={{{name}: "discrete"}}.'
        )
    if not is_discrete and other_meaning(distinct):
        warn_ambiguous(
            f"Node {name} holds numbers as text, so it is read as discrete, with {len(distinct):,} states. "
            f'Pass kinds={{{name}: "discrete"}} if that is meant, or else "continuous".'
        )
    return tuple(int(value) if isinstance(value, float) and value.is_integer() else value for value in distinct)


@using_pandas()
def to_array(columns: pd.DataFrame, labels: Labels, states: States) -> Floats:
    values = np.empty(columns.shape[::-1])
    continuous = np.setdiff1d(np.arange(len(labels)), list(states))
    kinds = {dtype: dtype.kind in "iuf" for dtype in set(columns.dtypes)}
    numeric = np.array([kinds[dtype] for dtype in columns.dtypes], bool)[continuous]
    values[continuous[numeric]] = columns.iloc[:, continuous[numeric]].to_numpy(dtype=np.float64).T
    for k in continuous[~numeric]:
        values[k] = parsed(columns.iloc[:, k]).to_numpy(np.float64)
    for k, own in states.items():
        numbers = level_codes(widened(columns.iloc[:, k]), own)
        values[k] = np.where(numbers >= 0, numbers, np.nan)
    if not np.isfinite(values).all():
        column, row = np.argwhere(~np.isfinite(values))[0]
        wanted = f"one of its states {list(states[column])}" if column in states else "a finite number"
        found = columns.iloc[[row], column].tolist()[0]
        raise InvalidInputError(f"Node {labels.name(column)} is {found!r} in row {_row(columns, row)}, not {wanted}.")
    return values


@using_pandas()
def to_frame(values: Floats, labels: Labels, states: States) -> pd.DataFrame:
    categorical = {
        k: pd.Categorical.from_codes(values[k].astype(np.intp), pd.Index(own, tupleize_cols=False))
        for k, own in states.items()
    }
    continuous = np.setdiff1d(np.arange(len(labels)), list(states))
    frame = pd.DataFrame(values[continuous].T if states else values.T, columns=continuous, copy=False)
    if states:
        frame = pd.concat([frame, pd.DataFrame(categorical)], axis=1).sort_index(axis=1)
    frame.columns = pd.Index(np.asarray(labels), tupleize_cols=False)
    return frame


def _row(frame: pd.DataFrame, position: int) -> str:
    return repr(frame.index[[position]].tolist()[0])
