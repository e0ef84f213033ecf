"""Random networks as plain descriptions, and their posteriors by brute force, written apart from the package.

A description maps each node to the arguments of its `add_` method, in which "cases" is always present.
"""

from itertools import product

import numpy as np
from scipy.special import expit, ndtr, softmax
from scipy.stats import multivariate_normal

import sparsegmrf as sg


def build(description):
    net = sg.networks.BayesianNetwork()
    for name, (kind, parents, cases, states) in description.items():
        if kind == "discrete":
            net.add_discrete(name, states=states, parents=parents, probabilities=cases)
        else:
            getattr(net, f"add_{kind}")(name, parents=parents, cases=cases)
    return net


def random_description(seed, kinds, density=0.6):
    rng, description = np.random.default_rng(seed), {}
    for number, kind in enumerate(kinds):
        earlier = [name for name in description if rng.random() < density]
        parents = [name for name in earlier if description[name][3]][-2:]
        inputs = [name for name in earlier if not description[name][3]]

        def linear(inputs=inputs):
            return {"weights": {name: rng.uniform(-0.9, 0.9) for name in inputs}, "intercept": rng.normal()}

        states = {"conditional_gaussian": [], "discrete": ["a", "b", "c"][: rng.integers(2, 4)], "softmax": [*"xyz"]}
        states = states.get(kind, [0, 1])
        cases = {}
        for key in product(*(description[name][3] for name in parents)):
            cases[key] = {
                "discrete": rng.dirichlet(np.ones(len(states) or 1)).tolist(),
                "conditional_gaussian": linear() | {"variance": rng.uniform(0.4, 1.5)},
                "softmax": {"logits": {state: linear() for state in states}},
                "threshold": {"weights": linear()["weights"], "threshold": rng.normal()},
            }.get(kind, linear())
        description[f"n{number}"] = kind, parents, cases, states
    return description


def probability(description, name, values):
    """Of a node's value given its parents'. Continuous values may be arrays."""
    kind, parents, cases, states = description[name]
    case, own = cases[tuple(values[parent] for parent in parents)], values[name]

    def linear(term):
        return term.get("intercept", 0) + sum(weight * values[k] for k, weight in term["weights"].items())

    if kind == "discrete":
        return case[states.index(own)]
    if kind == "conditional_gaussian":
        return np.exp(-0.5 * (own - linear(case)) ** 2 / case["variance"]) / np.sqrt(2 * np.pi * case["variance"])
    if kind == "softmax":
        return softmax(np.broadcast_arrays(*map(linear, case["logits"].values())), axis=0)[states.index(own)]
    one = {"logistic": expit, "probit": ndtr, "threshold": lambda eta: 1.0 * (eta > case["threshold"])}[kind](
        linear(case)
    )
    return one if own else 1 - one


def enumerate_posterior(description, evidence, points=40):
    """The evidence's probability, and for each discrete configuration (values, weights) at Gauss–Hermite points."""
    names = [name for name in description if not description[name][3]]
    seen = np.array([name in evidence for name in names], bool)
    discrete = [name for name in description if description[name][3]]
    nodes, masses = np.polynomial.hermite_e.hermegauss(points)
    grid = np.indices([points] * (~seen).sum()).reshape((~seen).sum(), points ** (~seen).sum())
    parts = []
    for states in product(*([evidence[name]] if name in evidence else description[name][3] for name in discrete)):
        values = evidence | dict(zip(discrete, states, strict=True))
        cases = [description[name][2][tuple(values[p] for p in description[name][1])] for name in names]
        B = np.array([[case["weights"].get(name, 0) for name in names] for case in cases]).reshape(len(names), -1)
        total = np.linalg.inv(np.eye(len(names)) - B)
        mean = total @ [case["intercept"] for case in cases]
        covariance = total * [case["variance"] for case in cases] @ total.T
        y, known = np.array([evidence[name] for name in names if name in evidence]), covariance[np.ix_(seen, seen)]
        gain = covariance[np.ix_(~seen, seen)] @ np.linalg.inv(known)
        root = np.linalg.cholesky(covariance[np.ix_(~seen, ~seen)] - gain @ covariance[np.ix_(seen, ~seen)])
        x = (mean[~seen] + gain @ (y - mean[seen]))[:, None] + root @ nodes[grid]
        values |= dict(zip([name for name in names if name not in evidence], x, strict=True))
        weights = (masses / masses.sum())[grid].prod(axis=0)
        weights = weights * (multivariate_normal(mean[seen], known).pdf(y) if seen.any() else 1.0)
        for name in discrete:
            weights = weights * probability(description, name, values)
        parts.append((values, weights))
    return sum(weights.sum() for _, weights in parts), parts


def check_query(description, evidence, q, tolerance, points):
    total, parts = enumerate_posterior(description, evidence, points)

    def expectation(function):
        return sum((weights * function(values)).sum() for values, weights in parts) / total

    assert abs(q.log_evidence() - np.log(total)) <= tolerance
    for name, (_, _, _, states) in description.items():
        for state in states:
            assert abs(q.probabilities(name)[state] - expectation(lambda v: v[name] == state)) <= tolerance  # noqa: B023
        if not states:
            mean = expectation(lambda v: v[name])  # noqa: B023
            assert abs(q.mean(name) - mean) <= tolerance
            assert abs(q.var(name) - expectation(lambda v: (v[name] - mean) ** 2)) <= tolerance  # noqa: B023


EVERY_KIND = ["discrete", "conditional_gaussian", "conditional_gaussian", "threshold", "probit", "logistic", "softmax"]
EVERY_KIND += ["conditional_gaussian", "discrete"]


def random_evidence(net, seed, share=0.4):
    row, rng = net.sample(1, rng=seed), np.random.default_rng(seed)
    return {name: row[name].tolist()[0] for name in row if rng.random() < share}
