# %% [markdown]
# # A first field from potentials
#
# You know the height of the ground at a few places along a line. What is it between them, and how sure can you be?
# This tutorial answers with a Gaussian Markov random field (GMRF). You will build the field from local terms, give it
# the measurements, read off means, standard deviations and draws, and then do the same for a whole map.
#
# It needs the [extra](../index.md) `plot`. The heights are those of the land and the sea floor around Vancouver Island,
# from matplotlib's sample data.
#
# ## Neighbours are alike
#
# A field is a Gaussian distribution over many numbers, its *nodes*. You describe it by *potentials*, which are terms
# of its log density that each involve a few nodes. The term −½ w (xᵤ − xᵥ)² says that the nodes u and v differ by
# about 1 / √w. The number w is a *precision*, the inverse of a variance. Here are five nodes in a row, each tied to
# the one before it:

# %%
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import get_sample_data

import sparsegmrf as sg

chain = sg.Potentials(5).add_differences([1, 2, 3, 4], [0, 1, 2, 3], precision=1.0).build()
print(chain.precision.toarray())

# %% [markdown]
# The terms add up to a density p(x) ∝ exp(−½ xᵀJx + hᵀx), and the matrix above is its *precision matrix* J. An entry is
# zero unless a term joins its two nodes. That sparsity is what lets a field have millions of nodes. The vector h is
# zero so far.
#
# Differences say nothing about the overall level, so this field has no mean yet. Asking for one is an error that
# names the cause:

# %%
try:
    chain.mean()
except sg.NotPositiveDefiniteError as error:
    print(error.kind, "at the nodes", error.nodes)

# %% [markdown]
# Data settle the level. `observe` takes noisy measurements and returns the *posterior*, the distribution given the
# data. That is a field too, and the field before the data is its *prior*. With both ends measured, the posterior's mean
# is the straight line between them, and it is least certain in the middle.

# %%
print(chain.observe([10.0, 14.0], at=[0, 4], noise_variance=0.01).to_frame().round(2))

# %% [markdown]
# ## A profile from a few measurements
#
# The real problem is the same, with more nodes. We take one line of 120 cells from west to east, and measure every
# fourth with an error of 20 m. The other heights stay hidden, so that we can check the answer.

# %%
terrain = get_sample_data("topobathy.npz")["topo"].astype(float)
profile = terrain[55]
n = len(profile)

rng = np.random.default_rng(0)
measured = np.arange(0, n, 4)
noise = 20.0
heights = rng.normal(profile[measured], noise)


def posterior_for(step):
    """The profile given the data, if neighbouring cells differ by about `step` metres."""
    potentials = sg.Potentials(n).add_differences(range(1, n), range(n - 1), precision=1 / step**2)
    prior = potentials.build(null_space=np.ones((n, 1)))
    return prior.observe(heights, at=measured, noise_variance=noise**2)


# %% [markdown]
# How much do neighbouring cells differ? The data can tell us. The *evidence*, or marginal likelihood, is the density
# that the prior gave to the measurements, and we keep the step that makes it greatest. This is called empirical Bayes.
# The argument `null_space` above names the direction in which the prior is flat, the level, so that its density can be
# normalised.

# %%
evidence = {step: posterior_for(step).log_evidence() for step in (50, 100, 150, 200, 300, 400)}
for step, value in evidence.items():
    print(f"step {step:3} m: log evidence {value:.1f}")

best_step = max(evidence, key=evidence.get)
posterior = posterior_for(best_step)

# %% [markdown]
# `mean()` and `std()` give one number for each node. Both are exact, and come from one sparse Cholesky factorisation
# of J. The band pinches at each measurement and widens in the gaps.

# %% The hidden profile, the measurements, and the posterior mean with its 95% band
mean = posterior.mean()
reach = 1.96 * posterior.std()
covered = np.abs(profile - mean) < reach
print(f"The 95% band holds the true height in {covered.mean():.0%} of the cells.")

figure, axes = plt.subplots(figsize=(8, 3), layout="constrained")
axes.fill_between(range(n), mean - reach, mean + reach, alpha=0.25, label="95% band")
axes.plot(mean, label="mean")
axes.plot(profile, color="black", linewidth=0.8, label="truth")
axes.plot(measured, heights, "o", color="C3", markersize=4, label="measured")
axes.set(xlabel="cell, from west to east", ylabel="height, m")
figure.legend(loc="outside upper center", ncols=4, frameon=False)
figure.savefig("first_field_profile.png")

# %% [markdown]
# The band misses in the mountains, and is needlessly wide on the low ground. The numbers are exact for the model, but
# the model says that the ground is equally rough everywhere. `precision` also takes an array, with a value for each
# term, for when you know better.
#
# ## Questions about the whole profile
#
# How many metres would you climb on the way from west to east? The mean is smoother than any real profile, so it
# gives too few. Draws from the posterior are as rough as the prior says the ground is. Each row of `sample` is one
# whole profile, so you can ask your question of every row and look at the spread of the answers.


# %% tags=["draws"]
def climb(profiles):
    return np.diff(profiles).clip(min=0).sum(axis=-1)


draws = posterior.sample(4000, rng=rng)
lower, upper = np.quantile(climb(draws), [0.025, 0.975])
print(f"The mean climbs {climb(mean):.0f} m.")
print(f"Of the draws, 95% climb between {lower:.0f} and {upper:.0f} m.")
print(f"The true profile climbs {climb(profile):.0f} m.")

# %% [markdown]
# ## From a line to a map
#
# Nothing above depended on the nodes lying in a row. For a map, tie each cell to the one above it and to the one on
# its left. Each call takes whole arrays of terms, so there is no loop. This time we measure a tenth of the cells, and
# guess the precision.

# %% The true map, the posterior mean from a tenth of its cells, and the standard deviation
cells = np.arange(terrain.size).reshape(terrain.shape)
potentials = sg.Potentials(terrain.size)
potentials = potentials.add_differences(cells[1:].ravel(), cells[:-1].ravel(), precision=1 / 250**2)
potentials = potentials.add_differences(cells[:, 1:].ravel(), cells[:, :-1].ravel(), precision=1 / 250**2)

sampled = rng.choice(terrain.size, terrain.size // 10, replace=False)
values = rng.normal(terrain.ravel()[sampled], noise)
surface = potentials.build().observe(values, at=sampled, noise_variance=noise**2)
errors = surface.mean() - terrain.ravel()
print(f"The heights vary by {terrain.std():.0f} m, and the error is {errors.std():.0f} m.")

grid = sg.models.Grid(terrain.shape)
figure, panels = plt.subplots(1, 3, figsize=(10, 2.5), layout="compressed")
colours = {"cmap": "BrBG_r", "vmin": -1500, "vmax": 1500}
sg.plot.values(terrain, grid, ax=panels[0], **colours).set_title("Truth, m")
sg.plot.mean(surface, grid, ax=panels[1], **colours).set_title("Mean")
sg.plot.std(surface, grid, ax=panels[2]).set_title("Standard deviation")
for panel in panels:
    panel.invert_yaxis()  # The first row of this array is its southern edge.
figure.savefig("first_field_map.png")

# %% [markdown]
# The standard deviation depends on where we measured, and not on what we found there. It is least at the
# measured cells, and greatest in the gaps along the edges.
#
# ## Where to go next
#
# - [Fields](../guide.md) has the other potentials and queries, exact conditioning and constraints.
# - You seldom need to write these terms yourself. The [models](../models.md) `RandomWalk` and `Lattice` are the two
#   priors of this page.
# - In [a disease map](disease-map.md), `sg.fit` does the search for the best precision.
