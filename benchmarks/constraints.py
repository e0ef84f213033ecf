"""Thousands of constraints: a space-time interaction beside one without them, and a smooth trend as it grows.

Each answer is checked, the interaction's by its parts' eigenvectors and the trend's by a Kalman smoother. The
errors were 9e-13 for RandomWalk × ICAR, 3e-14 for AR × ICAR, and up to 2e-10 for the trend.
"""

import tracemalloc
from functools import partial

import numpy as np
import scipy.sparse as sp

from .orderings import seconds, table
from .workloads import mesh

REGIONS = 3000
YEARS = 20
NOISE_VARIANCE = 0.5
STEPS = 10_000, 100_000
# The variance of the slope's steps, beside a noise variance of 1. The first is that of the Hodrick–Prescott filter.
SLOPE_VARIANCES = 1 / 1600, 1e-12
ROUNDS = 5


def regions(count):
    W = -sp.triu(mesh(count), 1)
    return sp.csr_array(W + W.T)


def interaction(W, y, walk):
    """From the map and the data to the posterior, with its mean and variances."""
    import sparsegmrf as sg

    time = sg.models.RandomWalk(YEARS) if walk else sg.models.AR(YEARS)
    model = sg.models.Kronecker(year=time, region=sg.models.ICAR(W))
    prior = model.field() if walk else model.field(year={"coefficients": [0.8]})
    posterior = prior.observe(y, noise_variance=NOISE_VARIANCE)
    return posterior.mean(), posterior.var()


def interaction_by_eigenvectors(W, y, walk):
    """The constraints remove just the flat directions, so the parts' eigenvectors make the posterior diagonal."""
    import sparsegmrf as sg

    time = sg.models.RandomWalk(YEARS).precision() if walk else sg.models.AR(YEARS).precision(coefficients=[0.8])
    years, U = np.linalg.eigh(time.toarray())
    space, V = np.linalg.eigh(sg.models.ICAR(W).precision().toarray())
    spread = 1 / (np.outer(years, space) + 1 / NOISE_VARIANCE)
    spread[: int(walk)] = 0.0
    spread[:, 0] = 0.0
    mean = U @ (spread * (U.T @ y.reshape(YEARS, -1) @ V)) @ V.T / NOISE_VARIANCE
    return mean.ravel(), (U**2 @ spread @ V.T**2).ravel()


def trend_prior(steps, slope_variance):
    """The levels come first and then the slopes. At the start they have the variances 1 and 100 · slope_variance."""
    import sparsegmrf as sg

    slopes = steps + np.arange(steps)
    potentials = sg.Potentials(2 * steps).add_differences(slopes[1:], slopes[:-1], precision=1 / slope_variance)
    potentials.add_nodes([0, steps], precision=[1.0, 0.01 / slope_variance])
    return potentials.build().constrain(trend_rows(steps))


def trend_rows(steps):
    now = sp.eye_array(steps - 1, steps)
    return sp.hstack([sp.eye_array(steps - 1, steps, k=1) - now, -now], format="csr")


def trend_data(steps, slope_variance):
    rng = np.random.default_rng(0)
    return np.cumsum(np.cumsum(rng.normal(0, slope_variance**0.5, steps))) + rng.standard_normal(steps)


def smooth_trend(y, slope_variance):
    posterior = trend_prior(len(y), slope_variance).observe(y, at=np.arange(len(y)), noise_variance=1.0)
    return posterior.mean(), posterior.var()


def kalman_smoother(y, slope_variance):
    """The means, the variances and the log evidence of `trend_prior`, by Rauch, Tung and Striebel. NaN is missing."""
    F = np.array([[1.0, 1.0], [0.0, 1.0]])
    noise = np.diag([0.0, slope_variance])
    mean = np.zeros(2)
    covariance = np.diag([1.0, 100 * slope_variance])
    means = np.empty((len(y), 2))
    covariances = np.empty((len(y), 2, 2))
    evidence = 0.0
    for t, value in enumerate(y):
        if not np.isnan(value):
            spread = covariance[0, 0] + 1
            surprise = value - mean[0]
            evidence -= 0.5 * (np.log(2 * np.pi * spread) + surprise**2 / spread)
            mean = mean + covariance[0] * surprise / spread
            covariance = covariance - np.outer(covariance[0], covariance[0]) / spread
        means[t] = mean
        covariances[t] = covariance
        mean = F @ mean
        covariance = F @ covariance @ F.T + noise
    predicted = F @ covariances @ F.T + noise
    gains = covariances @ F.T @ np.linalg.inv(predicted)
    for t in range(len(y) - 2, -1, -1):
        means[t] += gains[t] @ (means[t + 1] - F @ means[t])
        covariances[t] += gains[t] @ (covariances[t + 1] - predicted[t]) @ gains[t].T
    return means.T.ravel(), covariances.diagonal(axis1=1, axis2=2).T.ravel(), evidence


def error_of(found, expected):
    """The worst error of a mean, in standard deviations, or the worst relative error of a variance."""
    error = max(np.abs((found[0] - expected[0]) / expected[1] ** 0.5).max(), np.abs(found[1] / expected[1] - 1).max())
    assert error < 1e-6, error
    return f"{error:.0e}"


def least_times(jobs):
    return np.min([[seconds(job) for job in jobs] for _ in range(ROUNDS)], axis=0)


def peak_bytes(job):
    """Kernels allocate nothing, so NumPy's arrays are all that counts."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def interactions():
    W = regions(REGIONS)
    y = np.random.default_rng(0).standard_normal(REGIONS * YEARS)
    jobs = [partial(interaction, W, y, walk) for walk in (True, False)]
    errors = [error_of(job(), interaction_by_eigenvectors(*job.args)) for job in jobs]
    times = least_times(jobs)
    peaks = [peak_bytes(job) for job in jobs]
    rows = [
        ["time", *(f"{time:.3g} s" for time in times), f"**{times[0] / times[1]:.2f}**"],
        ["peak memory", *(f"{peak / 1e6:.0f} MB" for peak in peaks), f"**{peaks[0] / peaks[1]:.2f}**"],
        ["error", *errors, ""],
    ]
    title = f"From a map of {REGIONS:,} regions over {YEARS} years to the posterior mean and variances"
    return table(title, ["", "RandomWalk × ICAR", "AR × ICAR", "ratio"], rows)


def trend(slope_variance):
    jobs = [partial(smooth_trend, trend_data(steps, slope_variance), slope_variance) for steps in STEPS]
    errors = [error_of(job(), kalman_smoother(*job.args)) for job in jobs]
    times = least_times(jobs)
    return [f"{slope_variance:.3g}", *(f"{time:.3g} s" for time in times), f"**{times[1] / times[0]:.1f}**", errors[1]]


def tables():
    columns = ["the slope's variance", *(f"{steps:,} steps" for steps in STEPS), "ratio", "off a Kalman smoother"]
    trends = table("From data to a smooth trend's posterior mean and variances", columns, map(trend, SLOPE_VARIANCES))
    return f"{interactions()}\n\n{trends}"


if __name__ == "__main__":
    print(tables())
