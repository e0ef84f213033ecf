"""Frames of polars and pyarrow, built without pandas."""

import datetime
import subprocess
import sys
from decimal import Decimal

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparsegmrf as sg

pl = pytest.importorskip("polars")

Y = [0.9, 1.1, 2.9, 3.1, 5.9, 6.1]
DAYS = [datetime.date(2020, 3, day) for day in (1, 1, 3, 3, 6, 6)]
SIZES = ["low", "low", "mid", "mid", "high", "high"]


@pytest.fixture(params=["polars", "pyarrow"])
def make(request):
    return pl.DataFrame if request.param == "polars" else pytest.importorskip("pyarrow").table


@pytest.mark.parametrize(
    "x", [[1, 1, 3, 3, 6, 6], DAYS, [Decimal(k) for k in "113366"], [datetime.timedelta(int(k)) for k in "113366"]]
)
def test_numbers_dates_and_durations_get_one_slope(make, x):
    fit = sg.fit("y ~ x", make({"y": Y, "x": x, "unused": [[1], None] * 3}))
    assert fit.coefficients.loc["x", "mean"] == pytest.approx(1)
    assert_allclose(fit.predict(make({"x": x[::-2]}))["mean"], [6, 3, 1])


@pytest.mark.parametrize("y", [[1, None, 0, 0, 1, 1], [True, None, False, False, True, True]])
def test_a_null_response_is_predicted(make, y):
    assert_allclose(sg.fit("y ~ 1", make({"y": y}), "binomial").predictor["mean"], [np.log(3 / 2)] * 6)


@pytest.mark.parametrize("x", [[1, 2, 3, 4, 5, 6], SIZES, DAYS, [True, False] * 3])
def test_a_null_covariate_is_named(make, x):
    frame = make({"y": Y, "x": [*x[:2], None, *x[3:]]})
    with pytest.raises(sg.InvalidInputError, match="'x' has no value in row 2"):
        sg.fit("y ~ x", frame)
    with pytest.raises(sg.InvalidInputError, match="'x' has 1 missing values, the first in row 2"):
        sg.networks.fit(nx.DiGraph([("x", "y")]), frame)


@pytest.mark.parametrize("ids", [DAYS, [Decimal(f"0.{k}") for k in "113366"]])
def test_ids_find_the_labels_that_were_taken_from_them(make, ids):
    effects = {"id": sg.models.IID(ids[::-2])}
    held = {"id.precision": 1e-6, "noise.variance": 1}
    fit = sg.fit("y ~ 0", make({"y": Y, "id": ids}), effects=effects, hold=held)
    assert_allclose(fit.effects["id"]["mean"], [6, 3, 1], rtol=1e-5)


def test_an_enum_keeps_its_order_and_a_categorical_is_sorted():
    frame = pl.DataFrame({"y": Y, "g": SIZES})
    declared = frame.cast({"g": pl.Enum(["none", "low", "mid", "high"])})
    assert sg.fit("y ~ g", declared).coefficients.index.tolist() == ["Intercept", "g[T.mid]", "g[T.high]"]
    found = sg.fit("y ~ g", frame.cast({"g": pl.Categorical})).coefficients
    assert found.index.tolist() == ["Intercept", "g[T.low]", "g[T.mid]"]


def test_a_dictionary_of_numbers_is_a_factor():
    pa = pytest.importorskip("pyarrow")
    fit = sg.fit(
        "y ~ year", pa.table({"y": Y, "year": pa.array([2017, 2017, 2018, 2018, 2019, 2019]).dictionary_encode()})
    )
    assert_allclose(fit.predict({"year": [2019, 2017]})["mean"], [6, 1])


def test_a_time_zone_is_kept():
    times = pl.Series([datetime.datetime(2020, 3, 1, int(hour)) for hour in "113366"]).dt.replace_time_zone(
        "Asia/Tokyo"
    )
    fit = sg.fit("y ~ I(t.dt.hour)", pl.DataFrame({"y": Y, "t": times}))
    assert_allclose(fit.coefficients["mean"], [0, 1], atol=1e-12)
    assert_allclose(fit.predict({"t": times.dt.convert_time_zone("UTC")})["mean"], [1, 1, 3, 3, 6, 6])


def test_a_lazy_frame_is_refused_with_the_remedy():
    with pytest.raises(sg.InvalidInputError, match=r"not a LazyFrame.*collect"):
        sg.fit("y ~ 1", pl.LazyFrame({"y": Y}))


@pytest.mark.slow
def test_polars_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import polars as pl, sparsegmrf as sg
frame = pl.DataFrame({"y": [1.0, 2, 4, 3, 7, 9], "g": list("aabbab"), "d": [0, 1, 2, 3, 5, 8]})
print(sg.fit("y ~ g + d", frame.cast({"g": pl.Categorical, "d": pl.Date})).predict(frame.cast({"d": pl.Date})).shape)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert result.stdout == "(6, 4)\n", result.stderr
