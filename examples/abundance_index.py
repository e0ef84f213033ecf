# %% [markdown]
# # An abundance index
#
# A trawl survey tows at different places every year, and many tows catch nothing. How did the stock change? The mean
# catch mixes that change with where the tows happened to be. This tutorial fits a model of the density in space and
# time, and adds it up over the whole ground for each year. The survey is simulated, so we can check the answer.
#
# It needs the extra `plot`, and builds on [kriging](kriging.md), which explains Matérn fields and their meshes.
#
# ## The truth
#
# The ground is 100 by 60 km, in cells of 4 km, and it deepens to the east. The fish's log density has four parts: a
# level for each year, a preference for depths near 150 m, a field of lasting good and bad places, and a field that is
# new each year. Both fields have a Matérn covariance with a range of 40 km.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import k1

import sparsegmrf as sg

rng = np.random.default_rng(1)
places = np.mgrid[2:100:4, 2:60:4].reshape(2, -1).T
distances = np.sqrt(8) / 40 * cdist(places, places) + 1e-9
root = np.linalg.cholesky(distances * k1(distances))

levels = {2019: 3.0, 2020: 3.5, 2021: 2.8, 2022: 1.8, 2023: 2.2}
years = list(levels)
ground = pd.DataFrame({"x": places[:, 0], "y": places[:, 1], "area": 16.0})
ground["depth"] = 50 + 2 * ground["x"] + 20 * np.sin(ground["y"] / 10)
ground["lasting"] = 0.8 * root @ rng.standard_normal(len(ground))
cells = pd.concat([ground.assign(year=year) for year in years], ignore_index=True)
passing = 0.5 * rng.standard_normal((len(years), len(ground))) @ root.T
preference = -(((cells["depth"] - 150) / 70) ** 2)
cells["density"] = np.exp(cells["year"].map(levels) + preference + cells["lasting"] + passing.ravel())
truth = (cells["area"] * cells["density"]).groupby(cells["year"]).sum()

# %% [markdown]
# ## The survey
#
# Each year has 120 tows, which sweep different areas. A tow meets a random number of schools, each of a random weight.
# That makes the catch a Tweedie variable: often exactly zero, and otherwise skewed.

# %%
tows = cells.loc[np.concatenate([rng.choice(own, 120, replace=False) for own in cells.groupby("year").groups.values()])]
tows["swept"] = rng.uniform(0.1, 0.3, len(tows))
expected = tows["swept"] * tows["density"]
schools = rng.poisson(np.sqrt(expected))
tows["catch"] = rng.gamma(schools, np.sqrt(expected))
tows = tows[["year", "x", "y", "depth", "swept", "catch"]]
print(f"{(tows['catch'] == 0).mean():.0%} of the {len(tows)} tows are empty.")

# %% [markdown]
# ## A Tweedie model
#
# The formula has a level for each year and a smooth curve in depth. The lasting field is a Matérn model on a mesh, and
# the yearly one is its `Kronecker` product with independent years, which gives each year a new field of that kind. A
# survey seldom says much about two ranges, so `tie=` gives the yearly field the range of the lasting one. The mean
# catch is the swept area, its *exposure*, times exp(η), where η is the sum of all those terms. So exp(η) is a density.

# %%
mesh = sg.models.Mesh.around(places, max_edge=(9, 20), merge=5, margin=30)
matern = sg.models.Matern(mesh)
yearly = sg.models.Kronecker(year=sg.models.IID(years), space=matern)
effects = {
    "field": sg.Effect(matern, on=["x", "y"]),
    "yearly": sg.Effect(yearly, on={"year": "year", "space": ["x", "y"]}),
}
formula = "catch ~ 0 + C(year) + s(depth, k=8)"
tie = {"yearly.space.range": "field.range"}
tweedie = sg.fit(formula, tows, family="tweedie", exposure="swept", effects=effects, tie=tie)
print(tweedie.summary())

# %% [markdown]
# The intervals hold the true range of 40 km, and the family's true dispersion of 2 and power of 1.5. `sg.plot.effect`
# draws each effect in the way that suits it. The mesh reaches beyond the ground, where the field is hardly known.

# %% The effect of depth with its interval, and the lasting field's mean and standard deviation
figure, panels = plt.subplots(1, 3, figsize=(11, 2.8), layout="constrained", width_ratios=[2, 3, 3])
sg.plot.effect(tweedie, "s(depth)", ax=panels[0])
sg.plot.effect(tweedie, "field", ax=panels[1:])
figure.savefig("abundance_index_effects.png")

# %% [markdown]
# ## A delta-gamma model
#
# The other usual choice has two parts: whether a tow catches anything, and how much if it does. Each part gets its own
# copy of the formula and the effects, so each has its own tie. The exposure enters the amount alone.

# %%
ties = {f"{part}.yearly.space.range": f"{part}.field.range" for part in ("presence", "amount")}
delta = sg.fit(formula, tows, family="delta_gamma", exposure="swept", effects=effects, tie=ties)
fits = {"Tweedie": tweedie, "delta-gamma": delta}
ranking = sg.inference.compare(fits)
print(ranking.round(1).to_string())

# %% [markdown]
# `compare` scores each tow by how well the others predict it, and more is better. The Tweedie model is ahead by more
# than two standard errors of the difference, as it should be on data that it made.
#
# ## The index
#
# `total` predicts the density in every cell, multiplies it by the cell's area, and adds up each year's cells. Its
# interval comes from joint draws of all the cells, since their errors are correlated. The column `naive` adds up the
# exponential of the predicted η instead. That is too low on average, because it leaves out the fish that the uncertain
# places may hold.

# %% tags=["draws"]
indices = {name: fit.total(cells, weights="area", by="year", rng=0, size=1000) for name, fit in fits.items()}
naive = (cells["area"] * np.exp(tweedie.predict(cells)["mean"])).groupby(cells["year"]).sum()
print(indices["Tweedie"].assign(truth=truth, naive=naive).round(-2).astype(int))

# %% The two models' yearly indices with their 95% intervals, and the truth
figure, axes = plt.subplots(figsize=(7, 3.4), layout="constrained")
for shift, (name, index) in zip((-0.06, 0.06), indices.items(), strict=True):
    reach = [index["mean"] - index["lower"], index["upper"] - index["mean"]]
    axes.errorbar(index.index + shift, index["mean"], reach, fmt="o", label=name)
axes.plot(truth, "k_", markersize=28, label="truth")
axes.set(xticks=years, ylim=(0, None), ylabel="biomass")
axes.legend(markerscale=0.7)
figure.savefig("abundance_index_years.png")

# %% [markdown]
# Both models follow the stock, and their intervals cover the truth in every year. These fits fix the hyperparameters at
# their estimates. `method="inla"` averages over those too, and `method="ml"` estimates them as sdmTMB does.
#
# ## Where to go next
#
# - [Families](../families.md) describes the Tweedie and the others.
# - [Predicting](../predicting.md) and [comparing](../comparing.md) say how totals and the ranking are computed.
# - [Coming from R](../from-r.md) sets the calls of sdmTMB, glmmTMB and mgcv beside these.
# - [Formulas](../formulas.md) has the other terms, such as random slopes.
