"""Queries on networks with discrete nodes, against enumeration, quadrature and closed forms."""

from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import expit, logsumexp, ndtr
from scipy.stats import norm, truncnorm

import sparsegmrf as sg
from sparsegmrf.networks import BayesianNetwork, linear
from sparsegmrf.networks.elimination import Elimination
from tests.matrices import grid, seeds
from tests.networks.oracle import EVERY_KIND, build, check_query, probability, random_description, random_evidence

G = "conditional_gaussian"


def standard(*names):
    net = BayesianNetwork()
    for name in names:
        net.add_gaussian(name, variance=1)
    return net


def switched(first, second):
    net = BayesianNetwork().add_discrete("M", states=["a", "b"], probabilities=[0.5, 0.5])
    return net.add_conditional_gaussian("X", parents=["M"], cases={("a",): first, ("b",): second})


@given(seeds, st.lists(st.sampled_from(["discrete", G]), min_size=1, max_size=7), st.sampled_from([0, 32]))
def test_conditional_linear_gaussian_queries_match_enumeration(seed, kinds, dense_limit):
    description = random_description(seed, [*kinds, G])
    net = build(description)
    evidence = random_evidence(net, seed)
    with patch.object(linear, "_DENSE_UNKNOWNS", dense_limit):
        q = net.query(evidence)
    assert q.exact
    check_query(description, evidence, q, 1e-11, points=2)
    for name in {name for name in description if not description[name][3]} - set(evidence):
        weights, means, variances = q.mixture(name)
        assert (weights.sum(), weights @ means) == pytest.approx((1, q.mean(name)))
        assert weights @ (variances + means**2) - q.mean(name) ** 2 == pytest.approx(q.var(name))
        assert_allclose(net.query(evidence, [name]).mixture(name).weights.max(), weights.max())
        # A density is a ratio of two evidences.
        assert np.log(q.pdf(name, 0.3)) == pytest.approx(
            net.query(evidence | {name: 0.3}).log_evidence() - q.log_evidence()
        )


@settings(max_examples=40)
@given(seeds, st.lists(st.sampled_from(["logistic", "probit", "softmax"]), min_size=1, max_size=2), st.booleans())
def test_smooth_links_with_discrete_parents_and_children_match_quadrature(seed, links, observed):
    description = random_description(seed, ["discrete", G, G, *links, G, "discrete"], density=0.7)
    net = build(description)
    evidence = random_evidence(net, seed, 0.5 * observed)
    q = net.query(evidence, nodes=list(description))
    check_query(description, evidence, q, 1e-8, points=36)
    for name in {"n1", "n2"} - set(evidence):
        expected = net.query(evidence | {name: 0.3}, nodes=[]).log_evidence() - q.log_evidence()
        assert np.log(q.pdf(name, 0.3)) == pytest.approx(expected, abs=1e-8)


@settings(max_examples=15)
@given(seeds, st.sampled_from([0, 1]))
def test_a_threshold_with_discrete_parents_and_a_child_matches_quadrature(seed, state):
    description = random_description(seed, ["discrete", G, "threshold", G], density=1.0)
    cuts = [case["threshold"] / case["weights"]["n1"] for case in description["n2"][2].values()]

    def integral(power, states):
        def joint(x):
            values = [{"n0": m, "n1": x, "n2": t, "n3": 0.4} for m in description["n0"][3] for t in states]
            return x**power * sum(np.prod([probability(description, name, v) for name in v]) for v in values)

        return quad(joint, -14, 14, points=np.clip(cuts, -13, 13), epsabs=1e-13, epsrel=1e-9)[0]

    q, total = build(description).query({"n3": 0.4}), integral(0, [0, 1])
    assert q.exact
    assert q.probabilities("n2")[state] == pytest.approx(integral(0, [state]) / total, abs=1e-8)
    assert q.var("n1") + q.mean("n1") ** 2 == pytest.approx(integral(2, [0, 1]) / total, abs=1e-8)
    assert q.log_evidence() == pytest.approx(np.log(total), abs=1e-8)


def test_normalisers_count():
    q = switched({"variance": 1}, {"variance": 4}).query({"X": 0})
    assert q.probabilities("M") == pytest.approx({"a": 2 / 3, "b": 1 / 3})
    assert q.most_likely("M") == "a"


def test_nothing_underflows():
    q = switched({"variance": 1}, {"intercept": -0.02, "variance": 1}).query({"X": 50})
    assert q.probabilities("M")["a"] == pytest.approx(0.731098, abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "mean", "variance"), [("threshold", 0.797885, 0.363380), ("probit", 0.564190, 0.681690)]
)
def test_an_observed_discrete_child_in_closed_form(kind, mean, variance):
    q = getattr(standard("X"), f"add_{kind}")("T", weights={"X": 1}).query({"T": 1})
    assert (q.mean("X"), q.var("X"), q.log_evidence()) == pytest.approx((mean, variance, np.log(0.5)), abs=1e-6)
    assert q.exact
    x = np.array([-1.0, 0.5])
    assert_allclose(q.pdf("X", x), 2 * norm.pdf(x) * (x > 0 if kind == "threshold" else ndtr(x)))
    with pytest.raises(sg.UnsupportedQueryError, match="'X' is no finite Gaussian mixture"):
        q.mixture("X")


@pytest.mark.parametrize(("low", "high"), [(-1, 2), (0.3, 0.3001), (6, 7), (40, 41), (-300, -200)])
def test_two_thresholds_truncate_a_normal_however_narrow_or_far_out(low, high):
    net = standard("X").add_threshold("above", {"X": 1}, low).add_threshold("beyond", {"X": 3}, 3 * high)
    q, end = net.query({"above": 1, "beyond": 0}), min(low, high, key=abs)
    mass, first = (
        quad(
            lambda x, k=k: (x - end) ** k * np.exp((end**2 - x**2) / 2),
            max(low, end - 40 / abs(end)),
            min(high, end + 40 / abs(end)),
        )[0]
        for k in (0, 1)
    )
    assert (q.exact, q.method) == (False, "quadrature")
    assert (q.mean("X"), q.log_evidence()) == pytest.approx(
        (end + first / mass, np.log(mass) + norm.logpdf(end)), abs=1e-8
    )


def test_a_threshold_far_in_the_tail():
    q = standard("X").add_threshold("T", {"X": 1}, 1e5).query({"T": 1})
    assert (q.mean("X"), q.var("X") * 1e10) == pytest.approx((1e5 + 1e-5, 1), rel=1e-9)
    assert standard("X").add_threshold("T", {"X": 1}, 9).query({"T": 1}).var("X") == pytest.approx(
        truncnorm.var(9, np.inf)
    )


@pytest.mark.parametrize("weight", [0.1, 3.0, 50.0, 1e3, 1e6])
@pytest.mark.parametrize("centre", [0.0, 1.7, 12.0])
def test_a_logistic_child_however_steep(weight, centre):
    q = standard("X").add_logistic("B", {"X": weight}, -weight * centre).query({"B": 1})
    cuts = np.unique(np.clip([-10, 0, 3, 25, *(centre + np.array([-40, -4, 0, 4, 40]) / weight)], -10, 25))
    mass, first, second = (
        quad(
            lambda x, k=k: x**k * norm.pdf(x) * expit(weight * (x - centre)),
            -10,
            25,
            points=cuts,
            epsabs=0,
            epsrel=1e-10,
        )[0]
        for k in range(3)
    )
    expected = np.log(mass), first / mass, second / mass - (first / mass) ** 2
    assert (q.log_evidence(), q.mean("X"), q.var("X")) == pytest.approx(expected, abs=1e-7)


@settings(max_examples=12)
@given(seeds, st.sampled_from([2, 3]), st.sampled_from(["threshold", "probit"]), st.sampled_from([1.0, 0.01]))
@pytest.mark.slow
def test_orthant_probabilities_follow_sheppards_formula(seed, count, kind, spread):
    weights, net = 1 + 3 * spread * np.random.default_rng(seed).standard_normal((count, 3)), standard(0, 1, 2)
    for k, row in enumerate(weights):
        getattr(net, f"add_{kind}")(("T", k), dict(enumerate(row)))
    covariance = weights @ weights.T + np.eye(count) * (kind == "probit")
    correlations = (covariance / np.sqrt(np.outer(*[covariance.diagonal()] * 2)))[np.triu_indices(count, 1)]
    expected = 0.5**count + np.arcsin(correlations).sum() / (2 ** (count - 1) * np.pi)
    q = net.query({("T", k): 1 for k in range(count)})
    assert q.log_evidence() == pytest.approx(np.log(expected), abs=1e-7)


def test_a_tiny_triangle_is_found():
    net = standard("x", "y").add_threshold(0, {"x": 1}, 1.0).add_threshold(1, {"y": 1}, -0.5)
    q = net.add_threshold(2, {"x": 1, "y": 1}, 0.5001).query({0: 1, 1: 1, 2: 0})
    centre = np.array([1.0, -0.5]) + 1e-4 / 3
    assert q.log_evidence() == pytest.approx(np.log(0.5e-8) + norm.logpdf(centre).sum(), abs=1e-7)
    assert (q.mean("x"), q.mean("y")) == pytest.approx(centre, abs=1e-8)


def test_a_threshold_on_observed_parents_is_strict():
    net = standard("X").add_threshold("T", {"X": 2}, 1, states=["low", "high"])
    assert [net.query({"X": x}).most_likely("T") for x in (0.5, 0.5001)] == ["low", "high"]


def test_links_without_evidence_cost_nothing_together_and_leave_their_parents_gaussian():
    net = standard(*range(8))
    for k in range(8):
        net.add_probit(f"T{k}", {k: 1.0, (k + 1) % 8: 1.0}, intercept=k / 4)
    q = net.query()
    assert q.exact
    assert_allclose([q.probabilities(f"T{k}")[1] for k in range(8)], ndtr(np.arange(8) / 4 / np.sqrt(3)))
    assert_allclose(q.mixture(3), [[1], [0], [1]], atol=1e-15)


def test_many_children_of_one_parent_are_one_predictor():
    net, states = standard("X"), np.random.default_rng(0).integers(2, size=60)
    for k in range(60):
        net.add_logistic(k, {"X": 1 + k / 60})
    signed = (2 * states - 1) * (1 + np.arange(60) / 60)
    expected = quad(lambda x: norm.pdf(x) * expit(signed * x).prod(), -3, 3, epsabs=0)[0]
    assert net.query(dict(enumerate(states))).log_evidence() == pytest.approx(np.log(expected), abs=1e-8)


def test_a_long_hidden_markov_chain_matches_the_forward_and_backward_recursions():
    n, transition = 2000, np.array([[0.9, 0.1], [0.3, 0.7]])
    y, net = np.random.default_rng(0).normal(1, 3, n), BayesianNetwork().add_discrete(0, [0, 1], [0.5, 0.5])
    for t in range(n):
        if t:
            net.add_discrete(t, [0, 1], parents=[t - 1], probabilities=dict(enumerate(transition)))
        net.add_conditional_gaussian(("y", t), [t], {0: {"variance": 1}, 1: {"intercept": 2, "variance": 4}})
    emission = norm.logpdf(y[:, None], [0, 2], [1, 2])
    forward, backward = emission + np.log(0.5), np.zeros((n, 2))
    for t in range(1, n):
        forward[t] = emission[t] + np.logaddexp(*(forward[t - 1][:, None] + np.log(transition)))
        backward[-t - 1] = np.logaddexp(*(backward[-t] + emission[-t] + np.log(transition)).T)
    q, evidence = net.query({("y", t): y[t] for t in range(n)}), logsumexp(forward[-1])
    assert q.log_evidence() == pytest.approx(evidence, rel=1e-12)
    assert_allclose([q.probabilities(t)[1] for t in range(n)], np.exp(forward + backward - evidence)[:, 1], atol=1e-9)


def switching_chain(n, joined=True):
    net = standard(("x", -1))
    for t in range(n):
        weights = {("x", t - 1): 0.5} if joined else {}
        net.add_discrete(("m", t), [0, 1], [0.5, 0.5])
        cases = {m: {"weights": weights, "intercept": m, "variance": 1} for m in (0, 1)}
        net.add_conditional_gaussian(("x", t), [("m", t)], cases).add_gaussian(("y", t), {("x", t): 1}, variance=1)
    return net


def test_independent_parts_are_treated_apart():
    q = switching_chain(100, joined=False).query({("y", t): 0.5 for t in range(100)})
    assert q.log_evidence() == pytest.approx(100 * norm.logpdf(0.5, 0, np.sqrt(2)))
    assert_allclose(q.mixture(("x", 7)), [[0.5, 0.5], [0.25, 0.75], [0.5, 0.5]])


def test_what_the_query_does_not_need_is_dropped_and_too_much_is_refused_at_once():
    net = switching_chain(40)
    assert net.query({("y", 0): 1.0}, nodes=[("x", 2)]).exact
    for evidence in {}, {("y", 39): 1.0}:
        with (
            patch.object(linear.System, "solve", side_effect=AssertionError),
            pytest.raises(sg.UnsupportedQueryError, match=r'configurations of nodes \(.m., 0\).*method="sampling"'),
        ):
            net.query(evidence)


def test_switches_that_only_share_a_parent_are_taken_in_groups():
    net = standard("X")
    for k in range(30):
        cases = {m: {"weights": {"X": m + k}, "variance": 1} for m in (0, 1)}
        net.add_discrete(k, [0, 1], [0.5, 0.5]).add_conditional_gaussian(("Y", k), [k], cases)
    q = net.query()
    assert_allclose([q.var(("Y", k)) for k in range(30)], [1 + (k**2 + (k + 1) ** 2) / 2 for k in range(30)])


def test_too_many_predictors_and_too_wide_a_table_are_refused():
    net = standard(*range(4))
    for k in range(4):
        net.add_logistic(f"B{k}", {k: 1.0, (k + 1) % 4: 2.0})
    with pytest.raises(sg.UnsupportedQueryError, match=r"'B0'.*4 dimensions.*sampling"):
        net.query({f"B{k}": 1 for k in range(4)})
    net, pairs = BayesianNetwork(), [(i, j) for i in range(24) for j in range(i)]
    for i in range(24):
        net.add_discrete(i, [0, 1], [0.5, 0.5])
    for pair in pairs:
        net.add_discrete(pair, [0, 1], dict.fromkeys([(0, 0), (0, 1), (1, 0), (1, 1)], (0.5, 0.5)), parents=pair)
    assert net.query().probabilities((5, 2)) == pytest.approx({0: 0.5, 1: 0.5})
    with pytest.raises(sg.UnsupportedQueryError, match=r"table of more than.*sampling"):
        net.query(dict.fromkeys(pairs, 1))


def test_configurations_of_a_large_field_share_one_analysis():
    net = BayesianNetwork.from_sparse(-0.4 * sp.tril(grid(20, 20), -1), 0.0, 1.0).add_discrete(
        "M", [0, 1, 2], [0.2, 0.3, 0.5]
    )
    covariance = BayesianNetwork.from_sparse(-0.4 * sp.tril(grid(20, 20), -1), 0.0, 1.0).to_gmrf().cov([210, 399])
    rows = np.array([[1.0, 0], [0, 2], [1, -1]])
    cases = {m: {"weights": {210: rows[m, 0], 399: rows[m, 1]}, "variance": 1} for m in range(3)}
    net.add_conditional_gaussian("Y", ["M"], cases).add_probit("T", {210: 1.0})
    with patch.object(
        sg.solvers.Analysis, "__init__", autospec=True, side_effect=sg.solvers.Analysis.__init__
    ) as analyse:
        q = net.query({"Y": 3.0, "T": 1})
    variances, cross = 1 + (rows @ covariance * rows).sum(axis=1), rows @ covariance[0]
    agrees = ndtr(3 * cross / variances / np.sqrt(1 + covariance[0, 0] - cross**2 / variances))
    joint = [0.2, 0.3, 0.5] * norm.pdf(3, 0, np.sqrt(variances)) * agrees
    assert_allclose(list(q.probabilities("M").values()), joint / joint.sum())
    assert analyse.call_count == 1


@given(seeds)
def test_the_log_density_is_the_product_of_the_nodes_own(seed):
    description = random_description(seed, EVERY_KIND)
    frame = build(description).sample(4, rng=seed)
    expected = [np.prod([probability(description, name, row) for name in row]) for row in frame.to_dict("records")]
    assert_allclose(build(description).logpdf(frame), np.log(expected), rtol=1e-9)
    assert [frame[name].dtype == "category" for name in frame] == [kind != G for kind in EVERY_KIND]


@pytest.mark.parametrize(
    ("evidence", "nodes"),
    [
        ({"M": "b"}, "node 'M'"),
        ({"N": 1, "X": 0.0}, "node 'N'"),
        ({"T": 1, "X": -1.0}, "nodes 'X' and 'T'"),
        ({"T": 0, "U": 1}, "nodes 'T' and 'U'"),
        ({"T": 1, "V": 0}, "nodes 'T' and 'V'"),
    ],
)
def test_evidence_of_probability_zero_is_named(evidence, nodes):
    net = standard("X").add_threshold("T", {"X": 1}).add_threshold("U", {"X": 1}, 2).add_threshold("V", {"X": 0.3})
    net.add_discrete("M", [*"ab"], [1, 0]).add_discrete("N", [0, 1], {"a": [1, 0], "b": [0, 1]}, parents=["M"])
    with pytest.raises(sg.InvalidInputError, match=f"{nodes} has probability zero"):
        net.query(evidence)
    with pytest.raises(sg.InvalidInputError, match="probability is zero"):
        net.query(evidence, method="sampling", samples=100, rng=0)


@pytest.mark.parametrize("bystanders", [0, 100])
def test_a_node_far_more_certain_than_its_parent_keeps_its_digits(bystanders):
    net = standard(*range(bystanders)).add_gaussian("X", variance=1e10).add_gaussian("Y", {"X": 1}, variance=1e-4)
    q = net.add_threshold("T", {"Y": 1, "X": -1}, 0.01).query()
    assert (q.var("X"), q.probabilities("T")[1]) == pytest.approx((1e10, ndtr(-1)), rel=1e-7)


def test_an_explosive_chain_is_right_or_if_too_long_for_qr_says_why_not():
    def chain(weight, n):
        return BayesianNetwork.from_sparse(weight * sp.eye_array(n, k=-1), 1.0, 1.0)

    q = chain(1.7, 50).query()
    assert (q.mean(49), q.var(49)) == pytest.approx(((1.7**50 - 1) / 0.7, (1.7**100 - 1) / (1.7**2 - 1)), rel=1e-9)
    with pytest.raises(sg.NotPositiveDefiniteError, match=r"ill-conditioned.*sampling"):
        chain(1.01, 5000).query()


def test_a_thin_wedge_far_from_the_prior_is_found():
    net = standard("X", "Y").add_threshold("T1", {"Y": 1}).add_threshold("T2", {"Y": 1, "X": -1e-4}, -9e-4)
    mass = quad(lambda x: norm.pdf(x) * (ndtr(1e-4 * (x - 9)) - 0.5), 9, 14, epsabs=0, epsrel=1e-8)[0]
    assert net.query({"T1": 1, "T2": 0}).log_evidence() == pytest.approx(np.log(mass), abs=1e-7)


def test_a_long_dynamic_probit_model_is_refused_without_a_dense_matrix():
    net = BayesianNetwork.from_sparse(0.5 * sp.eye_array(5000, k=-1), 0.0, 1.0)
    for t in range(5000):
        net.add_probit(("T", t), {t: 1.0})
    with pytest.raises(sg.UnsupportedQueryError, match="at least 4 dimensions"):
        net.query({("T", t): 1 for t in range(5000)})


def test_work_on_independent_parts_grows_with_their_number():
    net = standard(*range(60))
    for k in range(60):
        net.add_probit(("seen", k), {k: 1.0}).add_probit(("a", k), {k: 1.0}).add_probit(("b", k), {k: -1.0})
    with patch.object(Elimination, "run", autospec=True, side_effect=Elimination.run) as run:
        q = net.query({("seen", k): 1 for k in range(60)})
    assert sum(len(call.args[1]) for call in run.call_args_list) <= 3 * 60
    assert (q.probabilities(("a", 7))[1], q.probabilities(("b", 59))[1]) == pytest.approx((2 / 3, 1 / 3))


def test_many_switches_on_a_large_field_are_refused():
    net = BayesianNetwork.from_sparse(0.5 * sp.eye_array(20_000, k=-1), 0.0, 1.0)
    for k in range(12):
        cases = {m: {"weights": {19_999: m}, "variance": 1} for m in (0, 1)}
        net.add_discrete(("M", k), [0, 1], [0.5, 0.5]).add_conditional_gaussian(("Y", k), [("M", k)], cases)
    with pytest.raises(sg.UnsupportedQueryError, match=r"4,096 configurations.*sampling"):
        net.query({("Y", k): 0.0 for k in range(12)})


def test_a_link_that_matters_only_in_an_impossible_case_leaves_a_mixture():
    net = standard("X").add_discrete("M", [0, 1], [1, 0])
    net.add_probit("T", parents=["M"], cases={m: {"weights": {"X": m}} for m in (0, 1)})
    assert_allclose(net.query({"T": 1}).mixture("X"), [[1], [0], [1]])
