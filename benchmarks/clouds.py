"""How well `sg.raster.fill` fills cloud-shaped gaps, beside GDAL's `fillnodata`.

`python -m benchmarks.clouds [COVERS]` hides 30% of each scene under so many covers of cloud, 12 by default. A cover is
the highest part of a Matérn field, whose range takes 15, 30 and 60 cells in turn, and which is ragged and rounded in
turn. Each fill chooses its own hyperparameters. A simulated scene is drawn afresh for each cover, and the terrain is
the whole of the demo's.

The error is the root mean square over the hidden cells. An interval is that of a new measurement. A few large clouds
make most of the error, so chance moves a ratio by several percent. To show that, the last line kriges the scene of one
scale under the very model that made it, which no method beats on average.
"""

import sys
import time

import numpy as np
from matplotlib.cbook import get_sample_data
from rasterio.fill import fillnodata
from scipy.ndimage import gaussian_filter

import sparsegmrf as sg

from .rasters import torus
from .report import markdown

COVERS = 12
HIDDEN = 0.3
CLOUD_RANGES = (15, 30, 60)
CLOUD_SMOOTHNESS = (1, 3)
SHAPE = (200, 300)


def terrain(seed):
    with get_sample_data("jacksboro_fault_dem.npz") as sample:
        return sample["elevation"].astype(float)


def measured(surface, noise, seed):
    return surface[: SHAPE[0], : SHAPE[1]] + np.random.default_rng([seed, 0]).normal(0, noise, SHAPE)


SCENES = {
    "The demo's terrain": terrain,
    "Two scales": lambda seed: measured(1.5 * torus(6, [seed, 1]) + 2.5 * torus(80, [seed, 2]), 0.1, seed),
    "One scale": lambda seed: measured(torus(30, [seed, 1]), 0.05, seed),
    "Rough, through a blurring sensor": lambda seed: measured(
        gaussian_filter(torus(150, [seed, 1], 0.25), 0.5), 0.01, seed
    ),
    "Smooth": lambda seed: measured(torus(40, [seed, 1], 2.5), 0.02, seed),
}


def clouds(shape, seed):
    length = CLOUD_RANGES[seed % len(CLOUD_RANGES)]
    cover = torus(length, [seed, 3], CLOUD_SMOOTHNESS[seed % len(CLOUD_SMOOTHNESS)])[: shape[0], : shape[1]]
    return cover > np.quantile(cover, 1 - HIDDEN)


def ideal_ratio(seed):
    """The error of kriging one scale under its own model, over the plate's."""
    truth = SCENES["One scale"](seed)
    hidden = clouds(SHAPE, seed)
    data = np.where(hidden, np.nan, truth)
    padded = np.pad(data, 40, constant_values=np.nan)
    prior = sg.models.Matern(sg.models.Grid(padded.shape)).field(range=30.0, sigma=1.0)
    ideal = prior.observe(padded.ravel(), noise_variance=0.05**2).mean().reshape(padded.shape)[40:-40, 40:-40]
    return np.linalg.norm((ideal - truth)[hidden]) / np.linalg.norm((sg.raster.fill(data).mean - truth)[hidden])


def spread(values, digits):
    return f"**{np.mean(values):.{digits}f}** ({min(values):.{digits}f} to {max(values):.{digits}f})"


def trial(truth, seed):
    """The three errors, the two models' coverages, and their times."""
    hidden = clouds(truth.shape, seed)
    means = []
    coverages = []
    times = []
    for model in ("matern", "plate"):
        start = time.perf_counter()
        filled = sg.raster.fill(np.where(hidden, np.nan, truth), model)
        times.append(time.perf_counter() - start)
        means.append(filled.mean)
        coverages.append(np.mean((np.abs(filled.mean - truth) < 1.96 * np.hypot(filled.std, filled.noise))[hidden]))
    means.append(fillnodata(np.where(hidden, 0, truth), np.uint8(~hidden), max_search_distance=max(truth.shape)))
    return [np.sqrt(np.mean((mean - truth)[hidden] ** 2)) for mean in means], coverages, times


def table(covers=COVERS):
    rows = [["scene", "error ÷ the plate's", "÷ GDAL's", "intervals hold, %", "the plate's", "time", "the plate's"]]
    rows.append(["---"] + ["---:"] * 6)
    for name, scene in SCENES.items():
        trials = [trial(scene(seed), seed) for seed in range(covers)]
        errors, coverages, times = map(np.array, zip(*trials, strict=True))
        ratios = [spread(each, 2) for each in errors[:, 0] / errors.T[1:]]
        ours, plates = 100 * coverages.T
        seconds = [f"{each:.2g} s" for each in times.mean(axis=0)]
        rows.append([name, *ratios, spread(ours, 1), f"{plates.mean():.1f}", *seconds])
    ideal = spread([ideal_ratio(seed) for seed in range(covers)], 2)
    title = f'"matern" under {covers} covers of cloud: the mean, the least and the greatest'
    return f"{markdown(title, rows)}\n\nOne scale under its own model, ÷ the plate's: {ideal}"


if __name__ == "__main__":
    print(table(*map(int, sys.argv[1:])))
