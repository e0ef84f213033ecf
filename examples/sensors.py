# %% [markdown]
# # Placing sensors one at a time
#
# You may put 60 temperature sensors into a lake, and want the map that they give to be good everywhere. A simple rule
# does well: put each sensor where the map is least certain, given those before it. A Gaussian field's variances don't
# depend on the readings, so the whole plan can be made before anyone gets into a boat.
#
# The rule needs all the variances after every sensor. This tutorial gets them from one factorisation, with
# `observe(update=True)`. It needs the extra `plot`.
#
# ## The lake
#
# The lake is a mask on a grid, with an island and a peninsula. The prior is a
# [Matérn field](../spatial-fields.md) on its cells, whose correlation fades over a *range* of 40 cells, and whose
# standard deviation is 1 °C in open water. The field doesn't reach across land, and it varies more along the shores and
# most in the bays.

# %%
import matplotlib.pyplot as plt
import numpy as np

import sparsegmrf as sg

row, column = np.indices((100, 160))
water = np.hypot((row - 50) / 48, (column - 80) / 78) < 1
water &= np.hypot(row - 58, column - 48) > 13
water &= (abs(column - 105) > 5) | (row > 62)

lake = sg.models.Grid(water.shape, mask=water)
prior = sg.models.Matern(lake).field(range=40.0, sigma=1.0)
noise_variance = 0.2**2
print(f"The lake has {prior.n} cells. Their standard deviations reach {prior.std().max():.1f} °C.")

# %% [markdown]
# ## The plan
#
# Each step finds the cell with the largest variance and observes it. Any value will do as the reading, so we use 0.
# With `update=True` the posterior keeps the prior's factor, and the step costs one solve. If a sensor's error were a
# hundredth of the prior's standard deviation or less, the step would factor anew instead, so that no digits are lost.

# %%
posterior = prior
sites = []
worst = []
for _ in range(60):
    sites.append(int(posterior.var().argmax()))
    posterior = posterior.observe([0.0], at=[prior.labels[sites[-1]]], noise_variance=noise_variance, update=True)
    worst.append(posterior.std().max())
print(f"With 60 sensors the largest standard deviation is {worst[-1]:.2f} °C.")

# %% [markdown]
# Is the plan better than chance? We try twenty random ones. All 60 values of such a plan go into one call, and each
# posterior branches from the same prior, which no update changes.

# %% The standard deviation before and after, with the sensors, and the largest one after each sensor
rng = np.random.default_rng(0)
worst_at_random = []
for _ in range(20):
    cells = [prior.labels[position] for position in rng.choice(prior.n, 60, replace=False)]
    worst_at_random.append(prior.observe(np.zeros(60), at=cells, noise_variance=noise_variance).std().max())
print(f"The best of the random plans leaves {min(worst_at_random):.1f} °C.")

figure = plt.figure(figsize=(8, 5.2), layout="constrained")
maps, chart = figure.subfigures(2)
before, after = maps.subplots(1, 2)
curve = chart.subplots()
colours = {"cmap": "magma", "vmin": 0, "vmax": prior.std().max()}
sg.plot.values(prior.std(), lake, ax=before, **colours).set_title("Prior standard deviation, °C")
sg.plot.values(posterior.std(), lake, ax=after, **colours).set_title("With 60 sensors")
after.scatter(column[water][sites], row[water][sites], s=12, color="cyan")
before.set_axis_off()
after.set_axis_off()
curve.plot(range(1, 61), worst, marker=".", label="placed one at a time")
curve.plot(np.full(20, 60), worst_at_random, "x", label="placed at random")
curve.set(xlabel="sensors", ylabel="largest standard deviation, °C")
curve.legend(loc="upper center")
figure.savefig("sensors_plan.png")

# %% [markdown]
# Most sensors go to the shores, where the prior knows least. That suits the aim of a small worst case, and another
# aim, such as a small average variance, would draw more of them into open water.
#
# ## The readings
#
# Once the sensors are in the lake, their readings give the map. We simulate a lake from the prior, and check the map's
# intervals against it. The variances are those that the updates foretold.

# %% tags=["draws"]
truth = prior.sample(rng=rng)
readings = rng.normal(truth[sites], np.sqrt(noise_variance))
at_once = prior.observe(readings, at=[prior.labels[site] for site in sites], noise_variance=noise_variance)
covered = np.mean(abs(at_once.mean() - truth) < 1.96 * at_once.std())
print(f"The 95% intervals hold in {covered:.0%} of the cells.")
print("The variances agree:", np.allclose(at_once.var(), posterior.var(), rtol=1e-9, atol=0))

# %% [markdown]
# ## Where to go next
#
# - [Fields](../guide.md) has the other ways to observe, and `help(sg.GMRF.observe)` says more about updates.
# - [Solvers](../solvers.md) shows how to update a factor in place, for a tool that works with matrices and not fields.
