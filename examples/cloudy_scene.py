# %% [markdown]
# # A cloudy scene, from xarray to xarray
#
# A satellite has measured the temperature of the land, but clouds hide much of it. We want a whole map, on the
# same coordinates, that says how far each filled cell can be trusted. This tutorial needs the extras `plot` and
# `xarray`.
#
# ## The scene
#
# We simulate the scene, so that we know what lies under the clouds. Its temperature has a trend, weather that changes
# over tens of kilometres, and the texture of fields and woods. As in most satellite products, y descends. A corner is
# sea, which the instrument doesn't measure.

# %%
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import sparsegmrf as sg

rng = np.random.default_rng(0)
shape = (120, 180)


def texture(length):
    """A random field of variance 1, whose correlation fades over this many cells."""
    waves = 2 - 2 * np.cos(2 * np.pi * np.fft.fftfreq(400))
    spectrum = np.fft.fft2(rng.standard_normal((400, 400))) / (8 / length**2 + np.add.outer(waves, waves))
    field = np.fft.ifft2(spectrum).real
    return field[: shape[0], : shape[1]] / field.std()


coordinates = {"y": 4000.0 - np.arange(shape[0]), "x": 500.0 + np.arange(shape[1])}
truth = xr.DataArray(2.5 * texture(60) + 1.2 * texture(5) + rng.normal(0, 0.3, shape), coordinates)
truth += 35 + 0.03 * (truth.x - 500)
land = np.hypot(truth.y - 3880, truth.x - 500) > 45
cover = texture(30)
scene = truth.where(land & (cover < np.quantile(cover, 0.67))).rename("temperature").assign_attrs(units="°C")
hidden = land & scene.isnull()
print(f"Clouds hide {hidden.sum() / land.sum():.0%} of the land.")

# %% [markdown]
# ## Filling it
#
# One call does the work. The model "matern" suits large gaps: near a cloud's edge it follows the cells beside it, and
# further in it falls back on the weather and the trend. The mask keeps the sea empty. With `spacing="auto"`, lengths
# are in the coordinates' kilometres.

# %%
filled = sg.raster.fill(scene, model="matern", mask=land, keep_observed=True, spacing="auto")
for field in ("fine", "middle", "coarse"):
    length = filled.hyperparameters[f"{field}.range"]
    print(f"The {field} field has a range of {length:.0f} km.")
print(f"The noise is {filled.noise:.1f} °C.")

# %% [markdown]
# The fine field has found the texture, and the other two share the weather, without any starting values from us. The
# noise exceeds the true 0.3 °C, because it also holds the finest of the texture.
#
# The mean and the standard deviation are DataArrays with the scene's coordinates and attributes, so they plot, select
# and save as the scene does.

# %% The scene with its clouds, the filled map, its standard deviation and its error
figure, panels = plt.subplots(2, 2, figsize=(9, 5.4), layout="constrained", sharex=True, sharey=True)
colours = {"cmap": "inferno", "vmin": truth.min(), "vmax": truth.max()}
maps = {
    "The scene": (scene, colours),
    "Filled": (filled.mean, colours),
    "Standard deviation": (filled.std, {"cmap": "viridis", "vmin": 0}),
    "Error": (filled.mean - truth, {"cmap": "RdBu_r"}),
}
for panel, (title, (values, style)) in zip(panels.flat, maps.items(), strict=True):
    values.plot(ax=panel, add_labels=False, cbar_kwargs={"label": "°C", "shrink": 0.85}, **style)
    panel.set(title=title, aspect="equal", facecolor="lightgrey")
figure.savefig("cloudy_scene_maps.png")

# %% [markdown]
# ## Is it right?
#
# We compare the filled cells with those that the clouds hid. These were measured with noise, so their intervals add the
# noise's variance to the surface's. The default model, a thin plate, continues the slopes at a cloud's edge. Under
# these clouds it does nearly as well, but its error grows faster under wider ones.

# %%
plate = sg.raster.fill(scene, mask=land)
errors = {}
coverage = {}
for name, result in (("matern", filled), ("plate", plate)):
    error = (result.mean - truth).where(hidden)
    errors[name] = np.sqrt((error**2).mean())
    coverage[name] = (abs(error) < 1.96 * np.hypot(result.std, result.noise)).sum() / hidden.sum()
    print(f"{name}: the RMS error is {errors[name]:.1f} °C, and the 95% intervals hold {coverage[name]:.1%}.")

# %% [markdown]
# ## Where to go next
#
# - [Rasters](../rasters.md) describes the models, bands and masks, and the tiles that a whole satellite scene needs.
# - [The command line](../command-line.md#fill) does the same from a NetCDF file or a GeoTIFF to another.
