"""Another library's column as a pandas Series. The libraries' own conversions would need pyarrow."""

import narwhals.stable.v1 as nw
import numpy as np
import pandas as pd


def to_pandas(series: nw.Series) -> pd.Series:
    """Numbers, dates and categories keep their meaning. Anything else becomes Python objects."""
    kind = series.dtype
    if kind == nw.Categorical or kind == nw.Enum:
        values = _categorical(series)
    elif kind == nw.Date:
        values = series.cast(nw.Datetime("ms")).to_numpy()
    elif isinstance(kind, nw.Datetime) and kind.time_zone:
        instants = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        values = pd.DatetimeIndex(instants, tz="UTC").tz_convert(kind.time_zone)
    elif kind == nw.Decimal:
        # Python rounds a decimal to the nearest float, which the libraries' casts don't promise.
        values = np.array(series.to_list(), np.float64)
    elif kind == nw.Int128 or kind == nw.UInt128:
        values = series.cast(nw.Float64).to_numpy()
    elif kind.is_numeric() or kind == nw.Datetime or kind == nw.Duration:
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


def _objects(series: nw.Series) -> np.ndarray:
    return np.fromiter(series.to_list(), object, len(series))
