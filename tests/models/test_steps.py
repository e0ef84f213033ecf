"""Series whose times have gaps, or come in any order."""

import datetime
import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import solve_discrete_lyapunov
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

import sparsegmrf as sg
from tests.matrices import seeds

m = sg.models
dates = pd.to_datetime


def correlations(coefficients, steps):
    """By the companion form and the Yule–Walker recursion."""
    order = len(coefficients)
    lags = np.abs(np.subtract.outer(steps, steps))
    companion = np.vstack([coefficients, np.eye(order)[:-1]])
    covariance = solve_discrete_lyapunov(companion, np.diag(np.eye(order)[0]))
    by_lag = list(covariance[0] / covariance[0, 0])
    while len(by_lag) <= lags.max():
        by_lag.append(np.dot(coefficients, by_lag[: -order - 1 : -1]))
    return np.array(by_lag)[lags]


def assert_steps(model, steps):
    assert_allclose(model.field(coefficients=[0.8]).cov(), 0.8 ** np.abs(np.subtract.outer(steps, steps)))


@pytest.mark.parametrize(
    ("times", "pair", "fault", "correlation"),
    [
        ([2005, 2003, 2004, 2006], [2005, 2003], "aren't in order", 0.64),
        ([2011, 2012, 2016, 2017], [2012, 2016], "aren't evenly spaced", 0.4096),
    ],
)
def test_uneven_times_warn_until_the_step_is_stated(times, pair, fault, correlation):
    with pytest.warns(sg.AmbiguousInputWarning, match=f"{pair[1]} comes one step after {pair[0]}.*{fault}.*step=1"):
        default = m.AR(times)
    for model, expected in (default, 0.8), (m.AR(times, step="position"), 0.8), (m.AR(times, step=1), correlation):
        assert model.labels == times
        assert model.field(coefficients=[0.8]).cov(pair)[0, 1] == pytest.approx(expected)


FREQUENCIES = ("MS", "ME", "QE", "YS", "B", "W", "h", "bh", "SMS", "BME", "BQS", "WOM-2TUE")
MONTHS = pd.Categorical(["Mar", "Jan", "Feb"], ["Jan", "Feb", "Mar"], ordered=True)
UNEVEN = [
    ([11, 12, 1], [10, 11, 0]),
    ([1990, 1995, 2005], [0, 1, 3]),
    ([0.1, 0.2, 0.5], [0, 1, 4]),
    (np.float32(2020 + np.array([0, 1, 4]) / 12), [0, 1, 4]),
    (["2005", "2003", "2004"], [2, 0, 1]),
    (["2024-01", "2024-02", "2024-05"], [0, 1, 4]),
    (MONTHS, [2, 0, 1]),
    (dates(["2024-03-01", "2024-03-02", "2024-03-05"]), [0, 1, 4]),
    (dates(["2024-03-01", "2024-01-01", "2024-02-01"]), [2, 0, 1]),
    (dates(["2024-01-31", "2024-02-29", "2024-05-31"]), [0, 1, 4]),
    (dates(["2024-01-16", "2024-02-15", "2024-05-16"]), [0, 1, 4]),
    (dates(["2024-01-01", "2024-02-05", "2024-05-06"]), [0, 5, 18]),
    (np.array(["2001", "2002", "2005"], "datetime64[Y]"), [0, 1, 4]),
    (pd.PeriodIndex(["2024Q1", "2024Q2", "2025Q1"], freq="Q"), [0, 1, 4]),
    (pd.to_timedelta([0, 1, 4], unit="h"), [0, 1, 4]),
]


@pytest.mark.parametrize(("times", "steps"), UNEVEN)
def test_the_step_that_a_warning_suggests_works(times, steps):
    with pytest.warns(sg.AmbiguousInputWarning, match='step="position"') as caught:
        assert_steps(m.AR(times), range(3))
    text = re.search(r"such as step=(\S+)\. ", str(caught[0].message))[1]
    assert caught[0].filename == __file__
    assert_steps(m.AR(times, step=text.strip("'") if "'" in text else float(text)), steps)


@pytest.mark.parametrize(
    "times",
    [
        range(1990, 2020, 5),
        [2005, 2004, 2003],
        np.arange(0, 1, 0.1),
        np.round(2020 + np.arange(14) / 12, 3),
        ["low", "middle", "high"],
        [("a", 1), ("a", 5), ("b", 0)],
        [datetime.date(2024, 1, 1), "later", 3],
        *(list(pd.date_range("2024-01-01", periods=14, freq=freq)) for freq in FREQUENCIES),
        pd.bdate_range("2024-01-01", periods=14, freq="C", holidays=["2024-01-04"]),
        list(pd.date_range("2024-01-01", periods=14, freq="B"))[::-1],
        [datetime.date(2024, month, 15) for month in range(1, 6)],
        list(pd.date_range("2024-03-29", periods=5, tz="Europe/Paris")),
        list(pd.date_range("2024-10-27", periods=6, freq="h", tz="Europe/Paris")),
        pd.period_range("2024-01", periods=5, freq="M"),
    ],
)
def test_regular_times_and_other_labels_are_consecutive_without_a_word(times):
    assert_steps(m.AR(times), range(len(times)))


@pytest.mark.parametrize(
    ("times", "step", "steps"),
    [
        ([1990, 2005, 2000], 1, [0, 15, 10]),
        ([10**18 + 3, 10**18, 10**18 + 1], 1, [3, 0, 1]),
        (2020 + np.array([4, 0, 1]) / 12, 1 / 12, [4, 0, 1]),
        ([datetime.date(2024, 3, day) for day in (5, 1, 2)], 1, [4, 0, 1]),
        (dates(["2024-03-05", "2024-03-01", "2024-03-04"]), "B", [2, 0, 1]),
        (dates(["2024-03-05", "2024-03-01", "2024-03-02"]), datetime.timedelta(hours=12), [8, 0, 2]),
        (dates(["2024-03-05", "2024-03-01", "2024-03-02"]), np.timedelta64(1, "D"), [4, 0, 1]),
        (dates(["2024-04-02", "2024-03-29", "2024-03-30"]).tz_localize("Europe/Paris"), "D", [4, 0, 1]),
        (dates(["2024-03-31 03:00", "2024-03-31 01:00"]).tz_localize("Europe/Paris"), "h", [1, 0]),
        (dates(["2025-01-01", "2024-01-01", "2024-03-01"]), "2MS", [6, 0, 1]),
        (dates(["2024-05-09", "2024-01-09", "2024-02-09"]), pd.DateOffset(months=1), [4, 0, 1]),
        *((pd.PeriodIndex(["2024-05", "2024-01", "2024-02"], freq="M"), step, [4, 0, 1]) for step in (1, "M", "MS")),
    ],
)
def test_steps_are_counted_in_the_times_own_terms(times, step, steps):
    assert_steps(m.AR(times, step=step), steps)


@pytest.mark.parametrize(
    ("times", "step", "message"),
    [
        ([1, 2, 3.5], 1, "3.5 is not on the grid"),
        ([1, 3, 6], 2, "6 is not on the grid"),
        ([1, 1 + 1e-12, 2], 1, "same step"),
        ([0, 1e30], 1, "too many"),
        ([1, np.nan], 1, "finite numbers or dates"),
        (["a", "b"], 1, 'step="position"'),
        ([1, 2], "MS", "must be a number"),
        *(([1, 2], step, "positive") for step in (0, -1, np.nan, True)),
        (dates(["2024-01-01", "2024-02-02"]), "MS", "2024-02-02.* is not on the grid"),
        (dates(["2024-03-01", "2024-03-02"]), "B", "2024-03-02.* is not on the grid"),
        (dates(["2024-01-01", "2024-02-01"]), 1, "needs a unit.*'MS'"),
        (dates(["2024-01-01", "2024-02-01"]), "monthly", "pandas frequency"),
        (dates(["2024-01-01", "2024-02-01"]), "-1D", "positive"),
        (dates(["2024-01-01", None]), "D", "no date at position 1"),
        (pd.to_timedelta([1, 2], unit="D"), "MS", "fixed length"),
    ],
)
def test_times_that_the_step_does_not_reach_are_named(times, step, message):
    with pytest.raises(sg.InvalidInputError, match=message):
        m.AR(times, step=step)


@settings(max_examples=30)
@given(st.integers(1, 4), st.integers(1, 70), st.sampled_from([1.0, 1.2, 2.0, 9.0]), seeds)
def test_any_order_is_exact_across_gaps(order, count, spread, seed):
    rng = np.random.default_rng(seed)
    times = rng.choice(int(count * spread), count, replace=False)
    coefficients = m.AR(1, order).hyperparameters["coefficients"]._value(rng.uniform(-3, 3, order))
    model = m.AR(times, order, step=1)
    field = model.field(precision=2.0, coefficients=coefficients)
    assert model.sites == list(model.labels)[:count] == list(times)
    assert model.n == count or count > 32
    assert_allclose(field.cov(times), correlations(coefficients, times) / 2, atol=1e-9)
    J = field.precision.toarray()
    assert_array_equal(J, J.T)
    assert_allclose(np.linalg.inv(J).diagonal(), field.var(), rtol=1e-9)
    assert field.logdet() == pytest.approx(np.linalg.slogdet(J)[1], abs=1e-8)


def test_the_determinant_keeps_its_digits_beside_a_double_unit_root():
    root = 1 - Fraction(1, 2**14)
    coefficients = [2 * root, -(root**2)]
    by_lag = [Fraction(1), coefficients[0] / (1 - coefficients[1])]
    while len(by_lag) < 30:
        by_lag.append(coefficients[0] * by_lag[-1] + coefficients[1] * by_lag[-2])
    times = np.array([0, 3, 5, 6, 10, 17, 29])
    rest = np.array(by_lag)[np.abs(np.subtract.outer(times, times))]
    logdet = 0.0
    while len(rest):
        logdet -= np.log(float(rest[0, 0]))
        rest = rest[1:, 1:] - np.outer(rest[0, 1:], rest[0, 1:]) / rest[0, 0]
    field = m.AR(times, 2, step=1).field(coefficients=np.array(coefficients, float))
    assert field.logdet() == pytest.approx(logdet, abs=1e-5)


@pytest.mark.parametrize("order", [1, 3])
def test_huge_gaps_cost_nothing_and_scattered_times_stay_sparse(order):
    coefficients = [0.5, -0.3, 0.2][:order]
    field = m.AR([0, 1, 10**17, 10**17 + 2], order, step=1).field(coefficients=coefficients)
    assert_allclose(field.cov()[:2, 2:], 0, atol=1e-15)
    assert_allclose(field.cov()[2:, 2:], correlations(coefficients, [0, 2]))
    times = np.cumsum(np.random.default_rng(0).integers(2, 10**6, 5000))
    assert m.AR(times, order, step=1).precision(coefficients=coefficients).nnz <= 7 * order * len(times)


@pytest.mark.parametrize(("order", "gaps"), [(1, (1, 5)), (2, (1, 4)), (2, (2, 4))])
def test_a_fit_on_shuffled_months_with_gaps_finds_the_dense_maximum(order, gaps):
    rng = np.random.default_rng(1)
    steps = rng.permutation(np.cumsum(rng.integers(*gaps, 80)))
    y = rng.multivariate_normal(np.zeros(80), correlations([0.8, -0.1][:order], steps) + 0.1 * np.eye(80))
    months = np.datetime64("2000-01") + steps
    frame = pd.DataFrame({"y": y, "month": months.astype("datetime64[D]").tolist()})
    model = m.AR(months, order, step="MS")
    fit = sg.fit("y ~ 0", frame, effects={"month": model}, hold={"noise.variance": 0.1})

    def loss(values):
        covariance = correlations(values[1:], steps) / values[0] + 0.1 * np.eye(80)
        return -multivariate_normal(cov=covariance).logpdf(y)

    found = np.append(fit.hyperparameters["month.precision"], fit.hyperparameters["month.coefficients"])
    assert fit.log_marginal_likelihood == pytest.approx(-loss(found), abs=1e-8)
    assert minimize(loss, found, method="Nelder-Mead").fun > loss(found) - 1e-4
    assert len(fit.effects["month"]) == 80


@pytest.mark.parametrize("times", [np.array([5, 0, 1, 3, 9, 10, 12, 16]), np.cumsum([2, 3] * 17)[::-1]])
def test_a_product_with_gaps_is_fitted_to_the_dense_maximum(times):
    rng = np.random.default_rng(2)
    copies = 4

    def covariance(values):
        return np.kron(correlations(values[1:], times), np.eye(copies)) / values[0] + 0.1 * np.eye(len(times) * copies)

    def loss(values):
        return -multivariate_normal(cov=covariance(values)).logpdf(y)

    y = rng.multivariate_normal(np.zeros(len(times) * copies), covariance([1.0, 0.8, -0.1]))
    frame = pd.DataFrame({"y": y, "t": np.repeat(times, copies), "s": np.tile(np.arange(copies), len(times))})
    model = m.Kronecker(t=m.AR(times, 2, step=1), s=m.IID(copies))
    fit = sg.fit("y ~ 0", frame, effects={"u": model}, hold={"noise.variance": 0.1})
    found = np.append(fit.hyperparameters["u.precision"], fit.hyperparameters["u.t.coefficients"])
    assert fit.log_marginal_likelihood == pytest.approx(-loss(found), abs=1e-8)
    assert all(loss(found + change) > loss(found) for change in 1e-3 * np.vstack([np.eye(3), -np.eye(3)]))


def test_a_seasonal_pattern_keeps_its_phase_across_gaps():
    times = [2, 0, 1, 7, 5]
    with pytest.warns(sg.AmbiguousInputWarning, match="Seasonal takes its times as consecutive"):
        m.Seasonal(times, 3)
    y = [0.3, 1.0, -1.2, -0.9, 0.5]
    sparse = m.Seasonal(times, 3, step=1).field().observe(y, at=times, noise_variance=0.1)
    whole = m.Seasonal(8, 3).field().observe(y, at=times, noise_variance=0.1)
    assert_allclose(sparse.mean()[:5], whole.mean()[times])
    assert sparse.log_evidence() == pytest.approx(whole.log_evidence())
    with pytest.raises(sg.TooLargeError, match="1,000,000,000,000,001 steps"):
        m.Seasonal([0, 1, 10**15], 3, step=1)


@pytest.mark.parametrize(
    ("times", "code", "step"),
    [([202411, 202412, 202502], "%Y%m", "MS"), ([20240130, 20240131, 20240202], "%Y%m%d", "D")],
)
def test_numbers_that_spell_dates_are_not_told_to_count_by_one(times, code, step):
    with pytest.warns(sg.AmbiguousInputWarning, match=f"format='{code}'.*step='{step}'"):
        sg.models.AR(times)
    model = sg.models.AR(pd.to_datetime(list(map(str, times)), format=code), step=step)
    assert model.field(coefficients=[0.8]).cov()[1, 2] == pytest.approx(0.64)
