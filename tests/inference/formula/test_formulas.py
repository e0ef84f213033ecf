"""A formula means what its reader takes it to mean, in the fit and afterwards."""

import datetime
import pickle
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sparsegmrf as sg

COUNT = 30
rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": rng.standard_normal(COUNT),
        "x": rng.standard_normal(COUNT),
        "age": rng.integers(18, 90, COUNT).astype(np.int8),
        "hours": rng.integers(5, 60, COUNT).astype(np.uint8),
        "people": rng.integers(10**7, 10**8, COUNT),
        "a": rng.random(COUNT) < 0.5,
        "b": rng.random(COUNT) < 0.5,
        "g": rng.choice(["p", "q", "r"], COUNT),
        "dose": rng.choice([0.1, 0.2, 0.3], COUNT).astype(np.float32),
        "x 1": rng.random(COUNT),
        "x_1": rng.random(COUNT),
        "Sepal.Length": 1 + rng.random(COUNT),
    }
)
x, age, hours, people, a, b = (DATA[name].to_numpy(float) for name in ("x", "age", "hours", "people", "a", "b"))
# Three groups with the means 1, 3 and 6.
Y = [0.9, 1.1, 2.9, 3.1, 5.9, 6.1]
YEARS = [2017, 2017, 2018, 2018, 2019, 2019]
DAYS = pd.Series(pd.to_datetime([f"2020-03-0{day}" for day in "113366"]))


def means(fit, **columns):
    return fit.predict(columns)["mean"].to_numpy()


TERMS = {
    "age * hours + I(age**2)": [age, hours, age**2, age * hours],
    "np.log(age)": [np.log(age)],
    "I(hours - 100)": [hours - 100],
    "I(-hours)": [-hours],
    "I(people**3)": [people**3],
    "np.power(people, 3)": [people**3],
    "I(people.pow(3))": [people**3],
    "poly(people, 3, raw=True)": [people, people**2, people**3],
    "I(age**-1)": [1 / age],
    "np.reciprocal(age)": [1 / age],
    "I(a + b)": [a + b],
    "I(a - b)": [a - b],
    "I((x > 0) + (x > 1))": [1.0 * (x > 0) + (x > 1)],
    "np.exp(a)": [np.exp(a)],
    "I(a ^ b)": [a != b],
    "I(~(a * b))": [1 - a * b],
    "I((a & b) == 1)": [a * b],
    "I(age & 1 == 1)": [age % 2],
    "I(dose > 0.1)": [DATA["dose"] > 0.15],
    "I(dose == 0.3)": [DATA["dose"] > 0.25],
    "log(Sepal.Length)": [np.log(DATA["Sepal.Length"])],
    "center(`x 1`) + x_1": [DATA["x 1"] - DATA["x 1"].mean(), DATA["x_1"]],
    "np.where(x > 0, 'up', 'down')": [x > 0],
    "I(x.apply(lambda x: x**2))": [x**2],
    "I(np.array([x, a]).max(axis=0))": [np.maximum(x, a)],
    "I(x - x.mean())": [x - x.mean()],
    "I((x - np.mean(x)) / np.std(x))": [(x - x.mean()) / x.std()],
    "I(x / max(x))": [x / x.max()],
    "I(x / len(x))": [x / COUNT],
    "I(x - x.iloc[0])": [x - x[0]],
    "I(x > x.median())": [x > np.median(x)],
    "np.digitize(x, np.quantile(x, [0.3, 0.6]))": [np.digitize(x, np.quantile(x, [0.3, 0.6]))],
    "I(g.map(x.groupby(g).mean()))": [DATA.groupby("g")["x"].transform("mean")],
}


@pytest.mark.parametrize("term", TERMS)
def test_a_term_is_what_float64_gives_and_stays_so_in_a_few_rows(term):
    X = np.column_stack([np.ones(COUNT), *TERMS[term]])
    scale = np.abs(X).max(axis=0)
    expected = np.linalg.lstsq(X / scale, DATA["y"])[0] / scale
    fit = sg.fit(f"y ~ {term}", DATA)
    assert_allclose(fit.coefficients["mean"], expected, rtol=1e-7)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(DATA[5:8])["mean"], X[5:8] @ expected, rtol=1e-7)


def test_whole_numbers_still_name_levels_as_whole_numbers():
    assert sg.fit("y ~ C(age % 2 + 1)", DATA).coefficients.index[1] == "C(age % 2 + 1)[T.2]"


def test_a_centred_term_is_predicted_about_the_fitted_mean():
    fit = sg.fit("y ~ I(x - x.mean())", {"x": range(10), "y": range(0, 20, 2)}, hold={"noise.variance": 1})
    assert_allclose(means(fit, x=[8, 9]), [16, 18])


@pytest.mark.parametrize(
    "term",
    [
        "x.rank()",
        "x.cumsum()",
        "x.shift().fillna(0)",
        "lag(x).fillna(0)",
        "np.r_[0, np.diff(x)]",
        "np.sort(x)",
        "np.arange(len(x))",
        "x.rolling(2, min_periods=1).mean()",
        "x - x.groupby(g).transform('mean')",
        "x.apply(lambda value: value - x.mean())",
        "C(x.rank() > 2)",
    ],
)
def test_a_term_that_needs_the_other_rows_is_predicted_only_in_the_fitted_ones(term):
    fit = sg.fit(f"y ~ I({term})", DATA)
    assert_allclose(fit.predict(DATA), fit.predictor)
    for call in (fit.predict, lambda frame: fit.sample(1, frame=frame)):
        with pytest.raises(sg.InvalidInputError, match=r"depends on the other rows.*center\(x\)"):
            call(DATA[5:9])


@pytest.mark.parametrize("kind", [float, Decimal, np.float32])
def test_fractions_held_as_objects_get_one_slope(kind):
    column = pd.Series([kind(value) for value in (0.5, 0.5, 1.5, 1.5, 3, 3)], dtype=object)
    assert sg.fit("y ~ x", {"y": Y, "x": column}).coefficients.loc["x", "mean"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("column", "convert"),
    [
        (pd.Series([1, 1, 3, 3, 6, 6], dtype=object), pd.to_numeric),
        (pd.Series(list("113366")), pd.to_numeric),
        (pd.Series([f"{k}.5" for k in "113366"]), pd.to_numeric),
        (DAYS.dt.date, pd.to_datetime),
    ],
)
def test_what_may_be_codes_stays_a_factor_with_a_warning_whose_remedies_work(column, convert):
    with pytest.warns(sg.AmbiguousInputWarning, match=rf"C\(x\).*{convert.__name__}") as caught:
        fit = sg.fit("y ~ x", {"y": Y, "x": column})
    assert [warning.filename for warning in caught] == [__file__]
    assert_allclose(fit.coefficients["mean"], [1, 2, 5])
    assert_allclose(means(fit, x=convert(column)[::2]), [1, 3, 6])
    assert_allclose(sg.fit("y ~ C(x)", {"y": Y, "x": column}).coefficients["mean"], [1, 2, 5])
    assert sg.fit("y ~ x", {"y": Y, "x": convert(column)}).coefficients.loc["x", "mean"] == pytest.approx(1)


def test_measurements_that_one_word_made_text_warn():
    with pytest.warns(sg.AmbiguousInputWarning, match="'x' holds numbers as text"):
        sg.fit("y ~ x", DATA.assign(x=[*map(str, x[:14]), "n/a"] * 2))


@pytest.mark.parametrize("later", [[2017, 2018, 2019], [2017.0, 2018.0, 2019.0], ["2017", "2018", "2019"]])
def test_a_factor_stays_one_at_prediction(later):
    fit = sg.fit("y ~ year", {"y": Y, "year": pd.Categorical(YEARS)})
    assert_allclose(means(fit, year=later), [1, 3, 6])


def test_a_number_stays_one_at_prediction():
    fit = sg.fit("y ~ x", {"y": Y, "x": [1, 1, 3, 3, 6, 6]})
    assert_allclose(means(fit, x=pd.Categorical([2.5, 7])), [2.5, 7])
    with pytest.raises(sg.InvalidInputError, match="must hold numbers, but it has 'many' in row 1"):
        fit.predict({"x": ["2", "many"]})


def test_flags_and_zeros_and_ones_stand_for_each_other():
    flags = {"y": Y[:4], "flag": [False, False, True, True]}
    assert_allclose(means(sg.fit("y ~ C(flag)", flags), flag=[0, 1]), [1, 3])
    assert_allclose(means(sg.fit("y ~ C(flag)", flags | {"flag": [0, 0, 1, 1]}), flag=[True, False]), [3, 1])
    assert_allclose(means(sg.fit("y ~ flag", flags), flag=[0.5]), [2])


@pytest.mark.parametrize("term", ["I(g.cat.codes)", "I(g > 'low')"])
def test_categories_keep_the_fitted_order(term):
    sizes = pd.Categorical.from_codes([0, 0, 1, 1, 2, 2], ["low", "mid", "high"], ordered=True)
    fit = sg.fit(f"y ~ {term}", {"y": Y, "g": sizes})
    assert_allclose(means(fit, g=pd.Categorical(["high", "low"])), fit.predictor["mean"][[4, 0]])
    with pytest.raises(sg.InvalidInputError, match=r"hasn't seen.*'huge'"):
        fit.predict({"g": ["huge"]})


def test_a_value_that_could_be_either_of_two_levels_is_refused():
    fit = sg.fit("y ~ C(g)", {"y": Y, "g": ["1", "1", "01", "01", "2", "2"]})
    with pytest.raises(sg.InvalidInputError, match="hasn't seen"):
        fit.predict({"g": [1]})


SPELLINGS = {
    "y ~ I(age^2)": r"I\(x\*\*2\)",
    "y ~ I(x^2)": r"I\(x\*\*2\)",
    "y ~ x + x^2": r"I\(x\*\*2\)",
    "y ~ log(age)**2": r"I\(log\(age\)\*\*2\)",
    "y - x ~ a": r"I\(y - x\)",
    "y + x ~ a": r"I\(y \+ x\)",
    "y / age ~ a": r"I\(y / age\)",
    "y^2 ~ a": r"I\(y\*\*2\)",
    "y > 0 ~ a": r"I\(y > 0\)",
    "y ~ factor(g)": r"C\(x\)",
    "y ~ as.factor(g)": r"C\(x\)",
    "y ~ sqrt(age)": r"np\.sqrt",
    "y ~ ifelse(a, x, 0)": r"np\.where",
    "y ~ I(x - mean(x))": r"center\(x\)",
    "y ~ log(age, 2)": r"log\(x\) / log\(base\)",
    "y ~ poly(x, 2, raw=TRUE)": "True and False",
    "y ~ I(g %in% c('p'))": "isin",
    "y ~ I(!a)": "write ~",
    "y ~ I(~age)": "x == 0",
    "y ~ I(a & age > 40)": "parentheses",
    "y ~ I(age == 40 | hours)": "parentheses",
    "y ~ I(a and b)": r"\(a > 0\) & \(b > 0\)",
    "cbind(age, hours) ~ x": "trials=",
    "C(g) ~ x": "one column of numbers",
    "y ~ I(x.mean())": "a value for each of the 30 rows",
    "y ~ I(x * 1j)": "must be real",
    "y ~ C(g, levels=['p', 'q'])": "'r'.*levels= lacks",
    "y ~ I(g.map({'p': 'first'}))": "has no value in row",
}


@pytest.mark.parametrize("formula", SPELLINGS)
def test_a_spelling_that_would_mean_something_else_is_refused_with_ours(formula):
    with pytest.raises(sg.InvalidInputError, match=SPELLINGS[formula]):
        sg.fit(formula, DATA)


def test_removing_a_term_that_is_absent_warns():
    with pytest.warns(sg.AmbiguousInputWarning, match=r"I\(a - age\)"):
        sg.fit("y ~ x - age", DATA)
    for formula in ("y ~ x + age - age", "y ~ . - age", "y ~ (x + age)**2 - x:age - age"):
        assert sg.fit(formula, DATA[["y", "x", "age"]]).coefficients.index.tolist() == ["Intercept", "x"]


@pytest.mark.parametrize("kind", [object, "string", "category"])
def test_a_comparison_is_a_response_and_a_gap_in_it_is_no_failure(kind):
    answer = pd.Series(["yes", "no", None, "yes", "yes", None], dtype=kind)
    fit = sg.fit("I(answer == 'yes') ~ 1", {"answer": answer}, "binomial")
    assert_allclose(fit.predictor["mean"], [np.log(3)] * 6)


def test_a_family_gets_wide_columns():
    fit = sg.fit("age ~ 1", DATA, lambda y: sg.inference.Gaussian(y * y))
    assert fit.coefficients["mean"].item() == pytest.approx(np.mean(age**2))


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_date_has_a_slope_for_each_day_since_a_stated_origin(unit):
    fit = sg.fit("y ~ day", {"y": Y, "day": DAYS.dt.as_unit(unit)})
    assert_allclose(fit.coefficients["mean"], [1, 1])
    assert "day is counted in days since 2020-03-01." in fit.summary()
    for later in ([datetime.date(2020, 3, 10)], ["2020-03-10"], np.array(["2020-03-10"], "M8[D]")):
        assert_allclose(means(fit, day=later), [10])
    assert_allclose(means(fit, day=[pd.Timestamp("2020-03-01 00:00:00.864")]), [1.00001], rtol=1e-12)


@pytest.mark.parametrize(
    ("later", "cause"),
    [([18331], "must hold dates"), (["03/10/2020"], "must hold dates"), (DAYS.dt.tz_localize("UTC"), "time zone")],
)
def test_what_is_no_such_date_is_refused(later, cause):
    with pytest.raises(sg.InvalidInputError, match=cause):
        sg.fit("y ~ day", {"y": Y, "day": DAYS}).predict({"day": later})


@pytest.mark.parametrize("term", ["center(day)", "I(day.astype('int64'))", "I((day - day.min()).dt.days)"])
def test_code_sees_later_dates_in_the_fitted_unit(term):
    fit = sg.fit(f"y ~ {term}", {"y": Y, "day": DAYS.dt.as_unit("s")})
    assert_allclose(means(fit, day=DAYS[3:5].dt.as_unit("ns")), [3, 6])


@pytest.mark.parametrize("term", ["g", "0 + g", "C(g)", "C(g, contr.sum)", "C(g, levels=list('zabmc'))"])
def test_a_level_without_rows_is_left_out(term):
    fit = sg.fit(f"y ~ {term}", {"y": Y, "g": pd.Categorical(list("aabbcc"), list("zabmc"))})
    assert_allclose(means(fit, g=list("abc")), [1, 3, 6])
    with pytest.raises(sg.InvalidInputError, match=r"hasn't seen.*'m'"):
        fit.predict({"g": ["m"]})


def test_contrasts_of_ones_own_still_reach_a_level_without_rows():
    fit = sg.fit("y ~ C(g, [[1], [3], [4], [6]])", {"y": Y, "g": pd.Categorical(list("aabbcc"), list("abmc"))})
    assert_allclose(means(fit, g=["m"]), [4])


def test_a_spline_beyond_its_bounds_names_a_remedy_that_works():
    with pytest.raises(sg.InvalidInputError, match="extrapolation='extend'"):
        sg.fit("y ~ bs(x, df=3)", DATA).predict({"x": [9.0]})
    fit = sg.fit("y ~ bs(x, df=3, extrapolation='extend')", DATA)
    assert_allclose(means(fit, x=[9.0]), np.polyval(np.polyfit(x, DATA["y"], 3), [9.0]))


def test_threads_leave_the_warning_filters_alone(monkeypatch):
    options = {"effects": {"g": sg.models.IID(["p", "q", "r"])}, "hold": {"g.precision": 1, "noise.variance": 1}}
    fit = sg.fit("y ~ C(a) + I(age + 1)", DATA, **options)
    net = sg.networks.fit(nx.DiGraph([("g", "y")]), DATA)
    calls = [lambda: fit.predict(DATA), lambda: fit.sample(1, 0, frame=DATA).predictor, lambda: net.logpdf(DATA)]
    calls.append(lambda: sg.fit("y ~ C(a) + I(age + 1)", DATA, **options).predictor)
    expected = [call() for call in calls]
    enter = warnings.catch_warnings.__enter__

    def enter_and_yield(self):
        # Other threads get their turn just where an overlap would do harm.
        found = enter(self)
        time.sleep(0.001)
        return found

    monkeypatch.setattr(warnings.catch_warnings, "__enter__", enter_and_yield)
    filters = warnings.filters
    before = list(filters)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda call: call(), calls * 5))
    assert warnings.filters is filters
    assert filters == before
    for result, wanted in zip(found, expected * 5, strict=True):
        assert_allclose(result, wanted)


def test_nesting_warns_that_r_reads_it_otherwise():
    frame = {"y": [1.0, 3, 2, 5, 4, 9], "x": [0, 1, 2] * 2, "g": list("aaabbb")}
    with pytest.warns(sg.AmbiguousInputWarning, match="R reads it as a:b"):
        fit = sg.fit("y ~ x %in% g", frame)
    assert len(fit.coefficients) == 4
