"""Fill the clouds in a lake's temperature raster, with a standard deviation for each cell. The data are simulated.

It needs the extra `plot`, and writes raster_gaps.png.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize_scalar

import sparsegmrf as sg

rng = np.random.default_rng(0)
rows, columns = np.indices((90, 130))
water = (np.hypot((rows - 45) / 42, (columns - 65) / 62) < 1) & (np.hypot(rows - 35, columns - 85) > 11)
truth = 15 + 50 * gaussian_filter(rng.standard_normal(water.shape), 8)
cloud = gaussian_filter(rng.standard_normal(water.shape), 5) > 0.025
raster = np.where(cloud, np.nan, truth + rng.normal(0, 0.2, water.shape))

lake = sg.models.Grid(raster.shape, mask=water, spacing=0.1)
plate = sg.models.Lattice(lake, order=2)
y = lake.from_raster(raster)


def posterior(log_precision):
    return plate.field(precision=np.exp(log_precision)).observe(y, noise_variance=0.2**2)


search = minimize_scalar(lambda t: -posterior(t).log_evidence(), bounds=(-5, 8), options={"xatol": 0.05})
best = posterior(search.x)
errors = (best.mean() - lake.from_raster(truth))[np.isnan(y)]
print(f"{len(errors)} cells filled, with a root mean square error of {np.sqrt(np.mean(errors**2)):.2f} °C")

figure = Figure(figsize=(12, 2.6), layout="compressed")
data_axes, mean_axes, std_axes = figure.subplots(1, 3)
sg.plot.values(y, lake, ax=data_axes, vmin=11, vmax=19).set_title("Measured, °C")
sg.plot.mean(best, lake, ax=mean_axes, vmin=11, vmax=19).set_title("Mean")
sg.plot.std(best, lake, ax=std_axes).set_title("Standard deviation")
figure.savefig("raster_gaps.png", dpi=80)
