"""Another library's column as a pandas Series. The libraries' own conversions would need pyarrow."""

from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
import pandas as pd


def to_pandas(series: nw.Series) -> pd.Series:
    """Numbers, dates and categories keep their meaning. Anything else becomes Python objects."""
    kind = series.dtype
    values: Any
    if kind == nw.Categorical or kind == nw.Enum:
        values = _categorical(series)
    elif kind == nw.Date:
        values = _ticks(series.cast(nw.Datetime("ms"))).view("datetime64[ms]")
    elif isinstance(kind, nw.Datetime):
        values = pd.DatetimeIndex(_ticks(series).view(f"datetime64[{kind.time_unit}]"))
        if kind.time_zone:
            values = values.tz_localize("UTC").tz_convert(kind.time_zone)
    elif isinstance(kind, nw.Duration):
        values = _ticks(series).view(f"timedelta64[{kind.time_unit}]")
    elif kind == nw.Decimal:
        # Python rounds a decimal to the nearest float, which the libraries' casts don't promise.
        values = np.array(series.to_list(), np.float64)
    elif kind == nw.Int128 or kind == nw.UInt128:
        values = series.cast(nw.Float64).to_numpy()
    elif kind.is_numeric():
        values = series.to_numpy()
    elif kind == nw.Boolean:
        values = series.cast(nw.Float64).to_numpy() if series.null_count() else series.to_numpy()
    else:
        values = _objects(series)
    return pd.Series(values, name=series.name or None, dtype=values.dtype)


def _categorical(series: nw.Series) -> pd.Categorical:
    # A polars Categorical lists the categories of other columns too, and in no meaningful order.
    if series.dtype == nw.Categorical and series.implementation.is_polars():
        return pd.Categorical(_objects(series))
    return pd.Categorical(
        _objects(series),
        categories=series.cat.get_categories().drop_nulls().to_list(),
        ordered=nw.is_ordered_categorical(series),
    )


def _ticks(series: nw.Series) -> np.ndarray:
    """Times as NumPy stores them, in UTC and with the least integer for a gap."""
    return series.cast(nw.Int64).fill_null(np.iinfo(np.int64).min).to_numpy()


def _objects(series: nw.Series) -> np.ndarray:
    return np.fromiter(series.to_list(), object, len(series))
