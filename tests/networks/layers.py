"""Random steep and contradictory links, and their posterior by SciPy's quadrature, written apart from the package."""

from typing import NamedTuple

import numpy as np
from scipy.integrate import quad
from scipy.special import log_expit, log_ndtr, log_softmax
from scipy.stats import norm

import sparsegmrf as sg


class Item(NamedTuple):
    """A link on the predictor slope · (x − centre), observed as 1. A softmax is observed as 1 between 0 and 2."""

    kind: str
    slope: float
    centre: float

    def log_probability(self, x):
        eta = self.slope * (x - self.centre)
        if self.kind == "softmax":
            return log_softmax([-eta, 0.0, eta - 3.0])[1]
        return log_ndtr(eta) if self.kind == "probit" else log_expit(eta)

    def add_to(self, net, name, weights):
        """With x = Σ weight · node."""
        scaled = {node: self.slope * weight for node, weight in weights.items()}
        offset = self.slope * self.centre
        if self.kind == "threshold":
            net.add_threshold(name, scaled, offset)
        elif self.kind == "softmax":
            falling = {"weights": {node: -weight for node, weight in scaled.items()}, "intercept": offset}
            net.add_softmax(name, {0: falling, 1: {}, 2: {"weights": scaled, "intercept": -offset - 3.0}})
        else:
            getattr(net, f"add_{self.kind}")(name, scaled, -offset)


def random_items(rng, count, steepest=1e4):
    """Whose thresholds leave some room."""
    while True:
        kinds = rng.choice(["threshold", "probit", "logistic", "softmax"], count, p=[0.3, 0.3, 0.3, 0.1])
        slopes = rng.choice([-1, 1], count) * np.exp(rng.uniform(-1, np.log(steepest), count))
        centres = rng.choice([0, 1, 12]) * rng.normal() + 10 ** rng.uniform(-4, 0.7) * rng.normal(size=count)
        items = [Item(str(kind), *numbers) for kind, *numbers in zip(kinds, slopes, centres, strict=True)]
        low, high = limits(items)
        if low < high:
            return items


def limits(items):
    steps = [item for item in items if item.kind == "threshold"]
    low = max((item.centre for item in steps if item.slope > 0), default=-1e6)
    return low, min((item.centre for item in steps if item.slope < 0), default=1e6)


def posterior(items):
    """The log evidence, mean and standard deviation of x ~ N(0, 1), with breaks at all scales around its mode."""
    smooth = [item for item in items if item.kind != "threshold"]

    def log_density(x):
        return sum(item.log_probability(x) for item in smooth) - x * x / 2

    low, high = limits(items)
    left, right = low, high
    for _ in range(140):
        third = (right - left) / 3
        if log_density(left + third) < log_density(right - third):
            left += third
        else:
            right -= third
    mode = (left + right) / 2
    peak = log_density(mode)
    scales = 4.0 ** np.arange(-24, 3)
    ends = [next((d for d in side if log_density(mode + d) < peak - 40), side[-1]) for side in (-scales, scales)]
    reach = np.clip(ends, low - mode, high - mode)
    kinks = [item.centre - mode + width / item.slope for item in smooth for width in (-30, -4, 0, 4, 30)]
    breaks = np.unique(np.clip([0, *kinks, *np.outer(reach, [1 / 16, 1 / 4]).ravel()], *reach))
    mass, first, second = (
        quad(
            lambda d, power=power: d**power * np.exp(log_density(mode + d) - peak),
            *reach,
            points=breaks,
            epsabs=0,
            epsrel=1e-9,
            limit=200,
            full_output=True,
        )[0]
        for power in range(3)
    )
    shift = first / mass
    return np.log(mass) + peak + norm.logpdf(0), mode + shift, np.sqrt(second / mass - shift**2)


def standard_normals(names):
    net = sg.networks.BayesianNetwork()
    for name in names:
        net.add_gaussian(name, variance=1)
    return net
