"""How often the 95% intervals of method="inla" cover the truth, when the truth is drawn from the priors of the fit.

Each data set has 30 Gaussian points on a Matérn field, and 30 more places to predict. An exact posterior covers 95%,
whatever the priors are. The default method, which holds the hyperparameters at their mode, is shown beside it.

The predictor is checked at all 60 places, and a new y at the 30 without data. The targets are 94 to 96% for those, and
93 to 97% for each parameter. The priors are lognormal, and `--priors pc` takes PC priors, and several times as long.
"""

import argparse
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

import sparsegmrf as sg

from .orderings import table

FITS = 2000
POINTS = 30
SIDE = 7
TAIL = 0.05


class Lognormal(NamedTuple):
    median: float
    sigma: float

    def __call__(self, value):
        return -np.log(value) - 0.5 * (np.log(value / self.median) / self.sigma) ** 2


PC = sg.inference.PC
NAMES = "field.range", "field.sigma", "noise.variance"
# The PC priors reach an absent field, no noise and an endless range. Their fits take four times as long.
PRIORS = {
    "lognormal": (Lognormal(3.0, 0.6), Lognormal(1.0, 0.5), Lognormal(0.25, 1.0)),
    "pc": (PC(1.5, TAIL), PC(3.0, TAIL), PC(1.0, TAIL)),
}
COEFFICIENTS = pd.Series({"Intercept": 1.0, "x": 0.5})
# The bounds on the coverage, in percent.
ROWS = {"the predictor": (94, 96), "a new y": (94, 96)}
PARAMETERS = dict.fromkeys([*COEFFICIENTS.index, *NAMES], (93, 97))


def drawn(priors, rng):
    if isinstance(priors[0], Lognormal):
        return [rng.lognormal(np.log(prior.median), prior.sigma) for prior in priors]
    # Under a PC prior a sigma is exponential, and in the plane so is the inverse of the range.
    limits = np.array([1 / priors[0].u, priors[1].u, priors[2].u])
    return rng.exponential(limits / -np.log(TAIL)) ** [-1, 1, 2]


def simulate(model, priors, rng):
    """Twice as many rows as are fitted, and the true hyperparameters."""
    truth = pd.Series(drawn(priors, rng), NAMES)
    frame = pd.DataFrame(rng.uniform(0, SIDE - 1, (2 * POINTS, 2)), columns=["east", "north"])
    with warnings.catch_warnings(action="ignore", category=sg.IllConditionedWarning):
        field = model.field(range=truth["field.range"], sigma=truth["field.sigma"]).sample(rng=rng)
    frame["x"] = rng.standard_normal(len(frame))
    frame["eta"] = COEFFICIENTS["Intercept"] + COEFFICIENTS["x"] * frame["x"]
    frame["eta"] += model.projector(frame[["east", "north"]]) @ field
    frame["y"] = rng.normal(frame["eta"], truth["noise.variance"] ** 0.5)
    return frame, truth


def covered(priors, seed):
    """For each method, the share of each kind of interval that holds the truth."""
    model = sg.models.Matern(sg.models.Grid((SIDE, SIDE)))
    frame, hyperparameters = simulate(model, priors, np.random.default_rng(seed))
    hidden = frame.assign(y=frame["y"].where(frame.index < POINTS))
    effects = {"field": sg.Effect(model, on=["east", "north"])}
    options = {"effects": effects, "priors": dict(zip(NAMES, priors, strict=True)), "progress": False}
    found = []
    for method in "inla", "laplace":
        with warnings.catch_warnings(action="ignore"):
            fit = sg.fit("y ~ x", hidden, method=method, **options)
            rows = [inside(frame["eta"], fit.predictor), inside(frame["y"][POINTS:], fit.predict(scale="observation"))]
        shares = pd.Series([each.mean() for each in rows], ROWS)
        parameters = [inside(COEFFICIENTS, fit.coefficients), inside(hyperparameters, fit.hyperparameter_table)]
        found.append(pd.concat([shares, *(1.0 * each for each in parameters)]).rename(method))
    return found


def inside(truth, intervals):
    own = intervals.loc[truth.index]
    return (own["lower"] <= truth) & (truth <= own["upper"])


def simulation(priors, fits):
    with ProcessPoolExecutor() as pool:
        each = tqdm(pool.map(partial(covered, priors), range(fits)), total=fits, mininterval=10)
        found = pd.DataFrame([shares for pair in each for shares in pair])
    return 100 * found.groupby(level=0).mean(), 100 * found.loc["inla"].sem()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("--fits", type=int, default=FITS)
    parser.add_argument("--priors", choices=PRIORS, default="lognormal")
    arguments = parser.parse_args()
    fits = arguments.fits
    coverage, errors = simulation(PRIORS[arguments.priors], fits)
    bounds = ROWS | PARAMETERS
    rows = [
        [name, f"{low} to {high}", f"**{coverage[name]['inla']:.1f}**", f"{errors[name]:.2f}", f"{default:.1f}"]
        for (name, (low, high)), default in zip(bounds.items(), coverage.loc["laplace"], strict=True)
    ]
    header = ["interval for", "target", '"inla"', "its standard error", "the default method"]
    print(table(f"Coverage of 95% intervals in {fits:,} fits, in percent", header, rows))
    return int(not all(low <= coverage[name]["inla"] <= high for name, (low, high) in bounds.items()))


if __name__ == "__main__":
    sys.exit(main())
