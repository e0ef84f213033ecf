"""Probabilities that were rounded before they reached us."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sparsegmrf as sg
from tests.matrices import seeds


def stored(row):
    net = sg.networks.BayesianNetwork().add_discrete("D", range(len(row)), row)
    return net.parameters("D")["probabilities"]


def loaded(path, row, parents):
    """From a file in which the row is this text."""
    net = sg.networks.BayesianNetwork().add_discrete("P", [0.5, 1.5], [0.5, 0.5])
    marker = [0.125, 0.25, 0.625]
    rows = {0.5: [1, 0, 0], 1.5: marker} if parents else marker
    net.add_discrete("D", [*"abc"], rows, parents).save(path)
    path.write_text(path.read_text().replace(json.dumps(marker), row))
    return sg.networks.load(path)


@pytest.mark.parametrize(
    "row",
    [
        [0.3333333] * 3,
        [0.333] * 3,
        [0.33] * 3,
        [0.167, 0.167, 0.167, 0.5],
        [0.143] * 7,
        [0.13, 0.88],
        [0.999, 0, 0, 0],
        [0.667, 0.333, 1.23e-05],
        [33.3 / 100] * 3,
        [Decimal("0.333")] * 3,
        np.float32([1 / 3] * 3),
        np.float32([0.333] * 3).tolist(),
        pd.Series([0.333] * 3),
    ],
    ids=str,
)
def test_rounded_probabilities_are_normalised(row):
    values = np.array(row, float)
    assert_allclose(stored(row), values / values.sum(), rtol=1e-15)


@pytest.mark.parametrize(
    "row",
    [
        [0.5, 0.4],
        [0.2, 0.3, 0.4],
        [0.5, 0.49],
        [0.5, 0.51],
        [0.9, 0.06],
        [0.333, 0.333, 0.332],
        [0.3333333, 0.3333333, 0.333333],
        [0.34, 0.34, 0.34, 0, 0, 0],
        [0.5, 0.41, *[0] * 30],
        [Decimal("0.3330")] * 3,
        [33.3] * 3,
        [0, 0],
        [1.001, -0.001],
        [np.inf, 0],
        [np.nan, 1],
    ],
    ids=str,
)
def test_a_sum_that_printing_cannot_explain_is_refused(row):
    with pytest.raises(sg.InvalidInputError, match=r"Node 'D'.*sum to 1"):
        stored(row)


@given(seeds, st.integers(2, 9), st.integers(2, 10), st.sampled_from("feg"), st.sampled_from([float, Decimal]))
def test_any_distribution_is_accepted_as_it_prints(seed, states, digits, style, number):
    exact = np.random.default_rng(seed).dirichlet(np.full(states, 0.5))
    row = stored([number(f"{value:.{digits}{style}}") for value in exact])
    assert sum(row) == pytest.approx(1, abs=1e-8)
    assert_allclose(row, exact, atol=states * 10.0**-digits)


def test_a_sum_within_rounding_of_doubles_is_kept_to_the_bit():
    assert stored([0.1, 0.2, 0.7 + 1e-9]) == [0.1, 0.2, 0.7 + 1e-9]


def test_rounded_cases_give_an_evidence_of_one_in_all():
    net = sg.networks.BayesianNetwork().add_discrete("A", [*"xyz"], dict.fromkeys("xyz", 0.333))
    net.add_discrete("B", range(3), dict.fromkeys("xyz", (0.17, 0.17, 0.67)), parents=["A"])
    assert sum(np.exp(net.query({"B": state}).log_evidence()) for state in range(3)) == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize("parents", [None, ["P"]])
def test_a_file_is_checked_by_its_own_digits(tmp_path, parents):
    path = tmp_path / "net.json"
    for row in "[0.333, 0.333, 0.333]", "[3.3e-1, 3.3e-1, 3.3e-1]", "[0.330, 0.334, 0.335]":
        net = loaded(path, row, parents)
        values = np.array(json.loads(row))
        assert_allclose(list(net.query({"P": 1.5}).probabilities("D").values()), values / values.sum())
        net.save(path)
        assert sg.networks.load(path).parameters("D") == net.parameters("D")
    with pytest.raises(sg.InvalidInputError, match=r"Node 'D'.*sum to 0\.99\."):
        loaded(path, "[0.3300, 0.3300, 0.3300]", parents)
