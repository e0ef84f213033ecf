"""Steep links, far tails and contradictions, where the posterior is a thin layer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import norm, ortho_group

import sparsegmrf as sg
from tests.networks.layers import Item, posterior, random_items, standard_normals


def query_on_x(items, bystanders=0):
    net = standard_normals(["X", *range(bystanders)])
    net.add_gaussian("sum", dict.fromkeys(["X", *range(bystanders)], 1.0), variance=1)
    for k, item in enumerate(items):
        item.add_to(net, ("T", k), {"X": 1.0})
    return net.query({("T", k): 1 for k in range(len(items))})


def assert_posterior(q, node, expected):
    """The oracle's own rounding grows with the log evidence."""
    log_evidence, mean, std = expected
    tolerance = 1e-6 + 1e-14 * abs(log_evidence)
    assert q.log_evidence() == pytest.approx(log_evidence, abs=1e-6, rel=1e-11)
    assert q.mean(node) == pytest.approx(mean, abs=tolerance * std, rel=1e-14)
    assert q.std(node) == pytest.approx(std, rel=10 * tolerance, abs=0)


def check_one_predictor(seed):
    rng = np.random.default_rng(seed)
    items = random_items(rng, rng.integers(1, 6))
    assert_posterior(query_on_x(items), "X", posterior(items))


def check_rotated(seed, size):
    """Independent problems along orthogonal directions."""
    rng = np.random.default_rng(seed)
    rotation = ortho_group.rvs(size, random_state=rng)
    net = standard_normals(range(size))
    evidence = {}
    parts = []
    for axis, direction in enumerate(rotation):
        items = random_items(rng, rng.integers(1, 4), steepest=1e3)
        parts.append(posterior(items))
        for k, item in enumerate(items):
            item.add_to(net, (axis, k), dict(enumerate(direction)))
            evidence[axis, k] = 1
    logs, means, stds = np.transpose(parts)
    q = net.query(evidence)
    frame = q.to_frame()
    assert q.log_evidence() == pytest.approx(logs.sum(), abs=1e-6, rel=1e-11)
    assert_allclose(frame["mean"], means @ rotation, atol=1e-6 * stds.max() + 1e-13, rtol=0)
    assert_allclose(frame["std"], np.sqrt(stds**2 @ rotation**2), rtol=1e-5)


def check_oblique(seed, size):
    """A threshold on x plus a node that nothing else sees is a probit on x."""
    rng = np.random.default_rng(seed)
    items = random_items(rng, rng.integers(size, size + 3), steepest=1e3)
    net = standard_normals(range(size))
    for k, item in enumerate(items):
        if 0 < k < size:
            items[k] = item._replace(kind="probit")
            item._replace(kind="threshold").add_to(net, ("T", k), {0: 1.0, k: 1 / item.slope})
        else:
            item.add_to(net, ("T", k), {0: 1.0})
    assert_posterior(net.query({("T", k): 1 for k in range(len(items))}), 0, posterior(items))


def check_total_probability(seed, size):
    """Planes in general position: the two states of one more link must add up to the answer without it."""
    rng = np.random.default_rng(seed)
    net = standard_normals(range(size))
    count = rng.integers(size + 1, size + 4)
    corner = rng.choice([0, 1, 8]) * rng.normal(size=size)
    for k, item in enumerate(random_items(rng, count, steepest=1e3)):
        direction = rng.normal(size=size)
        kind = "logistic" if item.kind == "threshold" and k >= size else item.kind
        centre = direction @ corner + 10 ** rng.uniform(-3, 0) * rng.normal()
        Item(kind, item.slope, centre).add_to(net, ("T", k), dict(enumerate(direction)))
    evidence = {("T", k): 1 for k in range(count)}
    whole = net.query(evidence)
    through = Item(rng.choice(["threshold", "probit"]), 10 ** rng.uniform(0, 3), whole.mean(0))
    through.add_to(net, "split", {0: 1.0})
    halves = [net.query(evidence | {"split": state}) for state in (0, 1)]
    logs = np.array([half.log_evidence() for half in halves])
    assert logsumexp(logs) == pytest.approx(whole.log_evidence(), abs=1e-6, rel=1e-12)
    shares = np.exp(logs - logsumexp(logs))
    for node in range(size):
        shifts = np.array([half.mean(node) - whole.mean(node) for half in halves])
        assert shares @ shifts == pytest.approx(0, abs=1e-5 * whole.std(node))
        variance = shares @ ([half.var(node) for half in halves] + shifts**2)
        assert variance == pytest.approx(whole.var(node), rel=1e-5, abs=0)


def test_a_threshold_against_a_steep_probit_leaves_a_thin_layer():
    net = standard_normals("X").add_threshold("T", {"X": 1}, 0.3).add_probit("P", {"X": 100})
    q = net.query({"T": 1, "P": 0})
    assert q.log_evidence() == pytest.approx(-463.29, abs=0.005)
    assert q.std("X") == pytest.approx(3.3e-4, rel=0.01)
    assert_posterior(q, "X", posterior([Item("threshold", 1, 0.3), Item("probit", -100, 0)]))
    x = 0.3 + np.array([-1e-4, 1e-4, 1e-3])
    assert_allclose(q.pdf("X", x), (x > 0.3) * np.exp(norm.logpdf(x) + norm.logcdf(-100 * x) - q.log_evidence()))


@pytest.mark.parametrize("bystanders", [0, 50])
@pytest.mark.parametrize("slope", [1e4, 1e6, 1e9, 1e12])
@pytest.mark.parametrize("kind", ["probit", "logistic"])
def test_a_layer_thinner_than_the_rounding_of_its_place_is_exponential(kind, slope, bystanders):
    q = query_on_x([Item("threshold", 1, 2.0), Item(kind, -slope, 0.0)], bystanders)
    rate = 2 + (2 * slope**2 if kind == "probit" else slope)
    at_the_wall = norm.logpdf(2) + Item(kind, -slope, 0.0).log_probability(2.0)
    assert q.log_evidence() == pytest.approx(at_the_wall - np.log(rate), abs=1e-6, rel=1e-14)
    assert q.mean("X") == pytest.approx(2 + 1 / rate, rel=1e-11)
    assert q.std("X") * rate == pytest.approx(1, rel=1e-6)


@pytest.mark.parametrize("slope", [1e3, 1e6, 1e9])
def test_two_probits_that_contradict_each_other_leave_a_narrow_normal(slope):
    q = query_on_x([Item("probit", slope, 3.0), Item("probit", -slope, 1.0)])
    assert q.mean("X") == pytest.approx(2, abs=2 / slope**2 + 1e-14)
    assert q.std("X") * slope == pytest.approx(0.5**0.5, rel=1e-6)


@pytest.mark.parametrize("slope", [1e4, 1e7, 1e10])
def test_an_oblique_layer_leaves_the_direction_along_it_alone(slope):
    net = standard_normals("XY").add_threshold("T", {"X": 0.6, "Y": 0.8}, 1)
    net.add_probit("P", {"X": 0.6 * slope, "Y": 0.8 * slope}).add_probit("Q", {"X": 0.8, "Y": -0.6})
    q = net.query({"T": 1, "P": 0, "Q": 1})
    expected = 0.6 + 0.8 / np.sqrt(np.pi), 0.64 * (1 - 1 / np.pi)
    assert (q.mean("X"), q.var("X")) == pytest.approx(expected, abs=1e-7)


def test_a_layer_beyond_the_quadrature_is_an_error():
    with pytest.raises(sg.ConvergenceError, match="quadrature"):
        query_on_x([Item("threshold", 1, 1.0), Item("probit", -1e100, 0.0)])


def test_a_node_that_follows_a_pinned_one_closely_keeps_its_variance():
    net = standard_normals("X").add_gaussian("Y", {"X": 1}, variance=1e-18).add_threshold("T", {"X": 1}, 1e9)
    q = net.query({"T": 1})
    assert (q.var("X") * 1e18, q.var("Y") * 1e18) == pytest.approx((1, 2), rel=1e-5)


def test_a_thin_layer_weighs_a_discrete_parent_rightly():
    net = standard_normals("X").add_discrete("M", ["a", "b"], [0.5, 0.5]).add_threshold("T", {"X": 1}, 0.3)
    net.add_probit("P", parents=["M"], cases={"a": {"weights": {"X": 100}}, "b": {"intercept": 30.3}})
    thin = posterior([Item("threshold", 1, 0.3), Item("probit", -100, 0)])[0]
    odds = np.exp(thin - norm.logsf(0.3) - norm.logsf(30.3))
    assert net.query({"T": 1, "P": 0}).probabilities("M")["a"] == pytest.approx(odds / (1 + odds), abs=1e-7)


@pytest.mark.parametrize("sides", [7, 150])
def test_a_tiny_polygon_of_many_thresholds_has_its_area(sides):
    centre = np.array([2.0, -5.0])
    net = standard_normals("xy")
    for k, angle in enumerate(0.1 + 2 * np.pi * np.arange(sides) / sides):
        normal = np.array([np.cos(angle), np.sin(angle)])
        net.add_threshold(k, dict(zip("xy", normal, strict=True)), normal @ centre + 1e-6)
    area = sides * 1e-12 * np.tan(np.pi / sides)
    expected = np.log(area) + norm.logpdf(centre).sum()
    assert net.query(dict.fromkeys(range(sides), 0)).log_evidence() == pytest.approx(expected, abs=1e-6)


def test_thresholds_that_meet_in_one_point_but_for_rounding_are_impossible():
    net = standard_normals("xy").add_threshold(0, {"x": 1}, 0.1).add_threshold(1, {"y": 1}, 0.7)
    net.add_threshold(2, {"x": 1, "y": 1}, 0.8).add_threshold(3, {"x": 3}, 0.1 * 3)
    for evidence in {0: 1, 1: 1, 2: 0}, {0: 1, 3: 0}:
        with pytest.raises(sg.InvalidInputError, match="probability zero"):
            net.query(evidence, nodes=[])


@pytest.mark.parametrize("seed", range(25))
def test_random_links_on_one_predictor_match_adaptive_quadrature(seed):
    check_one_predictor(seed)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("check", [check_rotated, check_oblique, check_total_probability])
def test_random_links_on_two_predictors_are_right(check, seed):
    check(seed, 2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("check", [check_rotated, check_oblique])
def test_random_links_on_three_predictors_are_right(check, seed):
    check(seed, 3)


@pytest.mark.slow
def test_a_campaign_of_random_links_is_right():
    for seed in range(100, 150):
        check_one_predictor(seed)
        check_rotated(seed, 2)
        check_oblique(seed, 2)
        check_total_probability(seed, 2)
