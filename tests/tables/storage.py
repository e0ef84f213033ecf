"""The same columns, stored in every way that keeps their values."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st

pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")


def _as(*types):
    return [lambda column, kind=kind: column.astype(kind) for kind in types]


def _decimals(column):
    return pd.Series([Decimal(repr(value)) for value in column.tolist()], dtype=object)


def _arrow(kind):
    return lambda column: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(column.tolist(), kind)))


WHOLE = _as("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "Int8", "UInt8", "int8[pyarrow]")
REAL = _as("float16", "float32", "float64", "Float32", "Float64", "float32[pyarrow]")
FRACTIONS = [*REAL, *_as(object), _decimals, lambda column: _arrow(pa.decimal128(12, 4))(_decimals(column))]
FLAGS = _as(bool, "boolean", "bool[pyarrow]")
TEXT = [
    *_as(object, str, "string[python]", "string[pyarrow]", "category"),
    _arrow(pa.large_string()),
    lambda column: pd.Series(pd.Categorical(column, ["", *sorted(set(column))])),
]
DATES = [
    *_as("datetime64[s]", "datetime64[ms]", "datetime64[us]", "datetime64[ns]", object),
    _arrow(pa.timestamp("ms")),
]
INSTANTS = [
    *(lambda column, zone=zone: column.dt.tz_convert(zone) for zone in ("UTC", "Asia/Kolkata", "America/New_York")),
    lambda column: column.dt.as_unit("s"),
    _arrow(pa.timestamp("us", "Europe/Paris")),
]
DURATIONS = [*_as("timedelta64[s]", "timedelta64[ns]", object), _arrow(pa.duration("ms"))]
# A later frame is read as the fitted one was, so there a column may also take the guise of another kind.
LATER = {
    id(WHOLE): [*REAL, *_as(object, "category", str), _decimals],
    id(FRACTIONS): _as("category", str),
    id(FLAGS): _as("int8", "float32", object, "category"),
    id(TEXT): [lambda column: pd.Series(pd.Categorical(column, sorted(set(column), reverse=True), ordered=True))],
    id(DATES): [lambda column: column.dt.date, *_as(str, "category")],
}

INDEXES = [
    pd.RangeIndex,
    lambda count: pd.RangeIndex(count)[::-1],
    lambda count: pd.Index([7] * count),
    lambda count: pd.Index([f"row {k % 5}" for k in range(count)]),
    lambda count: pd.MultiIndex.from_arrays([np.arange(count) % 2, np.arange(count) // 3]),
    lambda count: pd.date_range("2001", periods=count),
]


def _to_arrow(frame):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return pa.concat_tables([table[:3], table[3:]])


def _to_polars(frame):
    # Older versions of polars have no half floats, and turn any categories into text.
    plain = {name: "float32" for name, kind in frame.dtypes.items() if kind == np.float16}
    for name, column in frame.select_dtypes("category").items():
        if column.cat.categories.dtype.kind != "O":
            plain[name] = column.cat.categories.dtype
    return pl.from_arrow(_to_arrow(frame.astype(plain)))


LIBRARIES = [
    lambda frame: frame,
    lambda frame: {name: column.array for name, column in frame.items()},
    _to_arrow,
    _to_polars,
    lambda frame: _to_polars(frame).to_dict(),
]


def stored(frame, kinds, later=False):
    """A strategy for the frame in other types, row order, index and library, with the order of its rows."""
    # One seed decides all, so that even the first few examples are varied.
    return st.integers(0, 2**32).map(lambda seed: restored(frame, kinds, later, np.random.default_rng(seed)))


def restored(frame, kinds, later, rng):
    def pick(options):
        return options[rng.integers(len(options))]

    order = rng.permutation(len(frame))
    if later:
        order = order[: pick([1, 4, len(frame)])]
    columns = {}
    for name in rng.permutation(list(kinds)).tolist():
        ways = kinds[name] + (LATER.get(id(kinds[name]), []) if later else [])
        columns[name] = pick(ways)(frame[name].iloc[order].reset_index(drop=True))
    changed = pd.DataFrame(columns).set_axis(pick(INDEXES)(len(order)))
    return pick(LIBRARIES)(changed), order
