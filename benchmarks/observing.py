"""One more observation at a time, with the mean and all variances after each: as an update, and afresh."""

import time

import numpy as np

import sparsegmrf as sg

from .report import markdown
from .workloads import build, potential

STEPS = 200
NOISE_VARIANCE = 0.1


def chain(prior, nodes, values, update):
    """The seconds for each step, and the last posterior."""
    field = prior
    start = time.perf_counter()
    for node, value in zip(nodes, values, strict=True):
        field = field.observe([value], at=[node], noise_variance=NOISE_VARIANCE, update=update)
        field.mean()
        field.var()
    return (time.perf_counter() - start) / len(nodes), field


def row(name):
    J = build(name)
    prior = sg.GMRF(J, potential(J.shape[0]))
    prior.mean()
    prior.var()
    rng = np.random.default_rng(0)
    nodes = rng.integers(prior.n, size=STEPS)
    values = rng.standard_normal(STEPS)
    runs = {True: [], False: []}
    for _ in range(2):
        for update, results in runs.items():
            results.append(chain(prior, nodes, values, update))
    (ours, updated), (theirs, afresh) = (min(results, key=lambda result: result[0]) for results in runs.values())
    np.testing.assert_allclose(updated.mean(), afresh.mean(), atol=1e-10)
    np.testing.assert_allclose(updated.var(), afresh.var(), rtol=1e-10)
    return [name, f"{1e3 * ours:.3g} ms", f"{1e3 * theirs:.3g} ms", f"**{theirs / ours:.1f}**"]


def tables():
    rows = [["workload", "update=True", "afresh", "times as fast"], ["---", "---:", "---:", "---:"], row("grid300")]
    return markdown(f"One more observation, with the mean and all variances, averaged over {STEPS} in a row", rows)


if __name__ == "__main__":
    print(tables())
