"""Fit simulated data sets from the default start, fit each again from the true values, and count the clean fits.

A fit is clean if it converges, or stops at a boundary that it names, without a warning or an error, and no more than
0.1 below the second fit's log marginal likelihood. Every data set has an answer, so every refusal is a false one.

The first 500 seeds draw one of the four basic families. Later ones go through the other families, links and columns.

The data sets have 60 to 5,000 rows, in units from 1e-5 to 1e5. A fifth have several effects. A tenth have an awkward
one: an absent effect, a long walk on a straight line or with near ties, or a surface smoother than its Matérn field.
Another tenth have very precise data.
"""

import argparse
import sys
import warnings
from collections import Counter
from typing import NamedTuple

import sparsegmrf as sg

from .simulated_fits import FAMILIES, case
from .simulated_responses import VARIANTS

SHORTFALL = 0.1
TARGET = 0.99
BASIC_FITS = 500
FURTHER_FITS = 200


class Outcome(NamedTuple):
    kind: str
    detail: str = ""


CLEAN = ("converged", "at a boundary")


def attempt(problem, start=None):
    """The fit or its error, and its warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        # That describes the simulated mesh, and not how the search ended.
        warnings.simplefilter("ignore", sg.ResolutionWarning)
        try:
            return sg.fit("y ~ x", problem.frame, start=start, progress=False, **problem.options), caught
        except sg.GMRFError as error:
            return error, caught


def outcome_of(problem):
    first, caught = attempt(problem)
    if isinstance(first, sg.GMRFError):
        return Outcome("refused", str(first))
    if caught or not first.converged:
        return Outcome("warned", " ".join(str(warning.message) for warning in caught))
    second, _ = attempt(problem, problem.truth)
    if isinstance(second, sg.GMRFError):
        return Outcome("refused", f"From the true values: {second}")
    if (gap := second.log_marginal_likelihood - first.log_marginal_likelihood) > SHORTFALL:
        return Outcome("stopped short", f"{gap:.3g} below, at {first.hyperparameters}, not {second.hyperparameters}")
    return Outcome("at a boundary" if first.at_boundary else "converged")


def family_of(seed, chosen=None):
    """One of the chosen families in turn, or else the campaign's own."""
    if not chosen and seed < BASIC_FITS:
        return None
    names = chosen or list(VARIANTS)
    # Every tenth seed has the same kind of effects, so the turns slip by one after each round.
    return names[(seed + seed // len(names)) % len(names)]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.campaign", description=__doc__)
    parser.add_argument("--fits", type=int, default=BASIC_FITS + FURTHER_FITS)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--families", nargs="+", choices=[*FAMILIES, *VARIANTS], help="fit only these, in turn")
    arguments = parser.parse_args()
    tally = Counter()
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.fits):
        with warnings.catch_warnings(action="ignore", category=sg.IllConditionedWarning):
            problem = case(seed, family_of(seed, arguments.families))
        outcome = outcome_of(problem)
        tally[outcome.kind] += 1
        if outcome.kind not in CLEAN:
            print(f"Seed {seed} ({problem.title}) {outcome.kind}: {outcome.detail}", flush=True)
    clean = sum(tally[kind] for kind in CLEAN)
    print(f"{clean} of {arguments.fits} fits are clean: {dict(tally)}")
    return int(clean < TARGET * arguments.fits or tally["refused"] > 0)


if __name__ == "__main__":
    sys.exit(main())
