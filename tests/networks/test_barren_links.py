"""Links without evidence, such as a test's unanswered items, which their block predicts together."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit, ndtr, softmax

import sparsegmrf as sg
from sparsegmrf.networks import planning
from sparsegmrf.networks.margins import Margins
from tests.matrices import seeds
from tests.networks.layers import Item, posterior, random_items, standard_normals
from tests.networks.oracle import build, random_description


def item_bank(count, abilities=1):
    rng = np.random.default_rng(0)
    slopes = rng.uniform(0.5, 2, (count, abilities))
    intercepts = rng.normal(size=count)
    net = standard_normals(range(abilities))
    for k in range(count):
        net.add_logistic(("item", k), dict(enumerate(slopes[k])), intercepts[k])
    answers = rng.random(count // 2) < expit(0.4 * slopes.sum(axis=1) + intercepts)[: count // 2]
    return net, {("item", k): int(answer) for k, answer in enumerate(answers)}, slopes, intercepts


def work_of(call):
    """The links that were evaluated at a point, and the plans that were made."""
    with (
        patch.object(Margins, "_changes", autospec=True, side_effect=Margins._changes) as changes,
        patch.object(planning.Plan, "__init__", autospec=True, side_effect=planning.Plan.__init__) as plans,
    ):
        call()
    return sum(call.args[0].offsets.size * len(call.args[1]) for call in changes.call_args_list), plans.call_count


@pytest.mark.parametrize(("count", "abilities", "points"), [(500, 1, 2000), (40, 2, 150)])
def test_unanswered_items_match_a_fine_grid(count, abilities, points):
    net, evidence, slopes, intercepts = item_bank(count, abilities)
    grid = np.stack(np.meshgrid(*[np.linspace(-7, 7, points)] * abilities), axis=-1).reshape(-1, abilities)
    predictors = grid @ slopes.T + intercepts
    signs = 2 * np.array(list(evidence.values())) - 1
    weights = softmax(log_expit(signs * predictors[:, : count // 2]).sum(axis=1) - 0.5 * (grid**2).sum(axis=1))
    q = net.query(evidence)
    found = [q.probabilities(("item", k))[1] for k in range(count // 2, count)]
    assert_allclose(found, weights @ expit(predictors[:, count // 2 :]), atol=1e-8)
    assert q.mean(0) == pytest.approx(weights @ grid[:, 0], abs=1e-8)


@pytest.mark.parametrize("answered", [True, False])
def test_the_work_grows_in_proportion_to_the_items(answered):
    def work(count):
        net, evidence, _, _ = item_bank(count)
        return work_of(lambda: net.query(evidence if answered else {}))

    evaluations, plans = work(50 if answered else 10)
    more_evaluations, more_plans = work(500 if answered else 100)
    assert more_evaluations <= 20 * evaluations
    assert more_plans == plans


@pytest.mark.parametrize("seed", range(3))
def test_steep_and_rare_items_keep_their_digits(seed):
    rng = np.random.default_rng(seed)
    seen = random_items(rng, 3, steepest=30)
    log_evidence, mean, std = posterior(seen)
    barren = [
        Item(kind, steepness / std, mean + distance * std)
        for kind in ("logistic", "probit", "softmax")
        for steepness, distance in [(1, 0.5), (7, -1), (1e3, 0.2), (2, 12)]
    ]
    net = standard_normals("X")
    for k, item in enumerate(seen + barren):
        item.add_to(net, k, {"X": 1.0})
    q = net.query(dict.fromkeys(range(3), 1))
    expected = [np.exp(posterior([*seen, item])[0] - log_evidence) for item in barren]
    assert_allclose([q.probabilities(3 + k)[1] for k in range(len(barren))], expected, rtol=1e-5)


@pytest.mark.slow
@settings(max_examples=15)
@given(seeds, st.lists(st.sampled_from(["logistic", "probit", "threshold"]), min_size=3, max_size=3))
def test_a_predicted_state_is_a_ratio_of_two_evidences(seed, links):
    kinds = ["discrete", "conditional_gaussian", "conditional_gaussian", *links]
    net = build(random_description(seed, kinds, density=0.7))
    evidence = {"n3": net.sample(1, rng=seed)["n3"].tolist()[0]}
    q = net.query(evidence)
    for name in "n4", "n5":
        state = q.most_likely(name)
        joint = net.query(evidence | {name: state}, nodes=[]).log_evidence()
        assert q.probabilities(name)[state] == pytest.approx(np.exp(joint - q.log_evidence()), abs=1e-7)


def test_barren_probits_of_a_gaussian_posterior_stay_exact():
    net = standard_normals("X").add_gaussian("Y", {"X": 1}, variance=1)
    for k in range(5):
        net.add_probit(k, {"X": k})
    q = net.query({"Y": 1.0})
    assert q.exact
    slopes = np.arange(5)
    assert_allclose([q.probabilities(k)[1] for k in slopes], ndtr(0.5 * slopes / np.sqrt(1 + 0.5 * slopes**2)))
    assert_allclose(q.mixture("X"), [[1], [0.5], [0.5]])


def test_a_barren_softmax_of_one_state_is_certain():
    net = standard_normals("X").add_softmax("S", {"only": {"weights": {"X": 1}}}).add_logistic("B", {"X": 1})
    assert net.query({"B": 1}).probabilities("S") == {"only": 1}


def test_an_astronomical_number_of_configurations_is_not_written_out():
    net = standard_normals("X")
    for k in range(60):
        net.add_probit(k, {"X": 1.0}).add_discrete(("copy", k), [0, 1], {0: [0.9, 0.1], 1: [0.1, 0.9]}, parents=[k])
    with pytest.raises(sg.UnsupportedQueryError, match="more than 1,000,000,000,000,000 configurations"):
        net.query({("copy", k): 1 for k in range(60)})
