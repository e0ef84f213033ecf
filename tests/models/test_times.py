"""Dates and durations as the places of a model's nodes."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sparsegmrf as sg
from sparsegmrf.models.times import read_times

DAYS = ["2024-03-01", "2024-03-02", "2024-03-05"]
NAIVE = {
    **{unit: np.array(DAYS, f"datetime64[{unit}]") for unit in ("D", "h", "s", "us", "ns")},
    "scalars": [np.datetime64(day) for day in DAYS],
    "index": pd.to_datetime(DAYS),
    "series": pd.Series(pd.to_datetime(DAYS), index=[7, 3, 5]),
    "categorical": pd.Series(pd.to_datetime(DAYS)).astype("category"),
    "timestamps": [pd.Timestamp(day) for day in DAYS],
    "date": [datetime.date.fromisoformat(day) for day in DAYS],
    "datetime": [datetime.datetime.fromisoformat(day) for day in DAYS],
    "periods": pd.PeriodIndex(DAYS, freq="D"),
    "mixed": [datetime.date(2024, 3, 1), np.datetime64("2024-03-02"), pd.Timestamp("2024-03-05")],
}
OTHERS = {
    "zoned": pd.to_datetime(DAYS).tz_localize("Asia/Tokyo"),
    "durations": pd.to_timedelta([0, 24, 96], unit="h"),
}


@pytest.mark.parametrize("kind", NAIVE | OTHERS)
def test_a_walk_on_dates_has_a_variance_for_each_day(kind):
    walk = sg.models.RandomWalk((NAIVE | OTHERS)[kind], scaled=False)
    assert_allclose(walk.field().linear_var([[-1, 1, 0], [0, -1, 1]]), [1, 3])


def test_nanoseconds_keep_their_digits():
    times = np.datetime64("2024-03-01", "ns") + np.array([0, 1, 4])
    assert_allclose(read_times(times, "x")[1] * 86400e9, [0, 1, 4], rtol=1e-14)


def test_a_cycle_of_dates_takes_a_duration_as_its_period():
    by_dates = sg.models.RandomWalk(NAIVE["D"], cyclic=True, period=datetime.timedelta(weeks=1))
    by_numbers = sg.models.RandomWalk([0, 1, 4], cyclic=True, period=7)
    assert_allclose(by_dates.precision().toarray(), by_numbers.precision().toarray())


@pytest.mark.parametrize("kind", NAIVE)
def test_later_dates_of_any_type_are_read_on_the_same_axis(kind):
    axis, _ = read_times(np.array(["2024-02", "2024-04"], "datetime64[M]"), "x")
    assert_allclose(axis.places(NAIVE[kind], "at"), [29, 30, 33])


@pytest.mark.parametrize("later", [[1, 2], *OTHERS.values()])
def test_later_times_of_another_kind_are_refused(later):
    with pytest.raises(sg.InvalidInputError, match="must hold dates without a time zone"):
        read_times(NAIVE["D"], "x")[0].places(later, "at")


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (NAIVE["index"][::-1], r"increasing.*locations\[1\] is 2024-03-02"),
        (pd.to_datetime([DAYS[0], None, DAYS[2]]), "no date at position 1"),
        (pd.to_datetime([None, *DAYS]), "no date at position 0"),
        ([datetime.date(2024, 3, 1), 5], "only dates"),
        ([pd.Timestamp(DAYS[0]), pd.Timestamp(DAYS[1], tz="UTC")], "time zone"),
    ],
)
def test_bad_dates_are_named(dates, message):
    with pytest.raises(sg.InvalidInputError, match=message):
        sg.models.RandomWalk(dates)


@pytest.mark.parametrize("own", NAIVE)
def test_dates_match_whatever_their_type_or_unit(own):
    walk = sg.models.RandomWalk(NAIVE[own])
    product = sg.models.Kronecker(day=walk, site=sg.models.IID(["a"])).field()
    for other in NAIVE.values():
        assert walk.projector(other).indices.tolist() == [0, 1, 2]
        assert_allclose(walk.field().cov(other), walk.field().cov())
        assert product.labels.index((list(other)[2], "a")) == 2


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
@pytest.mark.parametrize("days", [NAIVE["date"], NAIVE["datetime"], list(OTHERS["zoned"].to_pydatetime())])
def test_dates_from_other_libraries_keep_their_time_zone(library, days):
    module = pytest.importorskip(library)
    column = module.Series(days) if library == "polars" else module.array(days)
    assert sg.models.RandomWalk(column).projector(pd.to_datetime(days)).indices.tolist() == [0, 1, 2]
    assert sg.models.RandomWalk(days).projector(column).indices.tolist() == [0, 1, 2]


def test_a_moment_matches_in_any_zone_but_not_without_one():
    walk = sg.models.RandomWalk(OTHERS["zoned"])
    assert walk.projector(OTHERS["zoned"].tz_convert("UTC")).indices.tolist() == [0, 1, 2]
    with pytest.raises(sg.InvalidInputError, match="unknown ids"):
        walk.projector(NAIVE["index"])


def test_a_year_does_not_match_its_first_month():
    with pytest.raises(sg.InvalidInputError, match="unknown id"):
        sg.models.AR(pd.period_range("2024-01", periods=3, freq="M")).projector([pd.Period("2024", "Y")])


def test_dates_in_nanoseconds_may_span_centuries():
    days = pd.to_datetime(["1700-01-01", "1700-01-02", "2200-01-01"]).as_unit("ns")
    assert_allclose(read_times(days, "x")[1], [0, 1, (datetime.date(2200, 1, 1) - datetime.date(1700, 1, 1)).days])
    assert_allclose(sg.models.AR(days, step="D").field(coefficients=[0.8]).cov()[0], [1, 0.8, 0], atol=1e-15)
