# %% [markdown]
# # A disease map
#
# Which counties of North Carolina had a raised risk of sudden infant death in 1974–78? The raw rates can't say,
# because in a small county one death more or less changes the rate severalfold. This tutorial fits a Poisson model in
# which neighbouring counties share information, maps the probability that each one's risk is raised, and then chooses
# between models.
#
# It needs the extra `plot`, geopandas and libpysal. The data are from Cressie, *Statistics for Spatial Data* (1993),
# as libpysal ships them.
#
# ## The data
#
# Each county has a number of births and of deaths. Its *expected* deaths are those that it would have had at the rate
# of the whole state, and the raw ratio is the observed number over the expected one.

# %%
from importlib.resources import files

import geopandas as gpd
import matplotlib.pyplot as plt

import sparsegmrf as sg

folder = files("libpysal") / "examples" / "sids2"
counties = gpd.read_file(folder / "sids2.shp").set_index("FIPSNO", drop=False)
counties = counties.rename(columns={"NAME": "name", "BIR74": "births", "SID74": "deaths"})
counties["expected"] = counties["births"] * counties["deaths"].sum() / counties["births"].sum()
counties["raw"] = counties["deaths"] / counties["expected"]
print(counties.nsmallest(5, "births")[["name", "births", "deaths", "expected", "raw"]].round(2))

# %% [markdown]
# The smallest counties expect less than one death each. A ratio of zero there doesn't mean that they are safe.
#
# ## The model
#
# We take the deaths in county i as Poisson, with the mean expectedᵢ · exp(ηᵢ). So exp(ηᵢ) is the county's *relative
# risk*, and the logarithm is the link function. The linear predictor ηᵢ is an intercept plus an effect of the county.
#
# The effects get a BYM2 prior, named after Besag, York and Mollié, which mixes a part that is smooth over the map with
# a part that is independent in each county. It has two *hyperparameters*, the numbers that shape a prior. `precision`
# is one over the effects' variance, and `phi` is the share of that variance which is smooth. All that the prior needs
# of the map is which counties are neighbours.

# %%
neighbours = sg.io.read_graph(folder / "sids2.gal")
model = sg.models.BYM2(neighbours)
print(f"{neighbours.number_of_nodes()} counties share {neighbours.number_of_edges()} borders.")

# %% [markdown]
# ## Fit it
#
# The formula names the response and the *fixed effects*, which are the terms of an ordinary regression. Here there is
# only the intercept. `sg.Effect` says which column holds each row's county, and the *exposure* is the column that
# multiplies the mean. A hundred small counts say little about the hyperparameters, so we don't settle for one estimate
# of them. `method="inla"` averages over their posterior.
#
# That needs priors. Every hyperparameter has a default one, which we keep for `phi`. For the precision we give a
# penalised-complexity (PC) prior, which says that the effects' standard deviation exceeds 1 with a probability of 0.01.

# %%
effects = {"county": sg.Effect(model, on="FIPSNO")}
priors = {"county.precision": sg.inference.PC(1.0, 0.01)}
poisson = {"family": "poisson", "exposure": "expected", "method": "inla"}
fit = sg.fit("deaths ~ 1", counties, effects=effects, priors=priors, **poisson)
print(fit.summary())

# %% [markdown]
# The counties' log risks have a standard deviation `sigma` of about 0.4. Probably most of that is smooth over the map,
# but the interval of `phi` is wide. Everything below allows for this uncertainty. If the approximation were doubtful,
# the summary would say so at its top. Its *sites* are the effect's ids, which here are the counties. The guides explain
# [its method](../posterior.md#how-it-is-computed) and [its criteria](../comparing.md).
#
# ## Map the risk
#
# On the scale of the response, a prediction is the mean count for one unit of exposure, which here is the relative
# risk. `exceedance` gives the probability that it is above a threshold.

# %%
risk = fit.predict(scale="response").rename(columns={"mean": "risk"})
table = counties[["name", "deaths", "expected", "raw"]].join(risk[["risk", "lower", "upper"]])
table["raised"] = fit.exceedance(1.0, scale="response")
table["doubled"] = fit.exceedance(2.0, scale="response")
print(table.nlargest(5, "risk").round(2).to_string(index=False))

# %% [markdown]
# All five very probably had a higher risk than the state. That it was twice as high is far less sure. A map of
# estimates hides such differences, so we map the probability too.

# %% The raw ratios, the smoothed risks and the probability of a raised risk in North Carolina
figure, panels = plt.subplots(3, 1, figsize=(7, 7), layout="compressed")
colours = {"cmap": "YlOrRd", "vmin": 0, "vmax": 3, "edgecolor": "gray"}
sg.plot.values(table["raw"], counties, ax=panels[0], **colours).set_title("Observed ÷ expected deaths")
sg.plot.values(table["risk"], counties, ax=panels[1], **colours).set_title("Relative risk")
sg.plot.values(table["raised"], counties, ax=panels[2], cmap="RdBu_r", vmin=0, vmax=1, edgecolor="gray")
panels[2].set_title("Probability of a risk above 1")
for panel in panels:
    panel.set_axis_off()
figure.savefig("disease_map_risk.png")

# %% [markdown]
# The patchwork of the raw ratios has become two areas of raised risk, in the north-east and in the south. The next
# picture shows what the model did to each county. It moved those with few expected deaths far, towards their
# neighbours, and left the large ones nearly where they were.

# %% Each county's raw ratio and its smoothed risk, against its expected deaths
figure, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
axes.vlines(table["expected"], table["raw"], table["risk"], color="lightgray", zorder=0)
axes.scatter(table["expected"], table["raw"], s=12, color="gray", label="raw ratio")
axes.scatter(table["expected"], table["risk"], s=12, color="C3", label="relative risk")
axes.set(xscale="log", xlabel="expected deaths")
axes.legend()
figure.savefig("disease_map_shrinkage.png")

# %% [markdown]
# ## Choose between models
#
# The table also counts each county's non-white births. Does their share explain the pattern, and is the county effect
# still needed beside it? We fit all four combinations, and compare how well each predicts a county from the others.
# That is leave-one-out cross-validation, and it needs no further fits.

# %%
counties["nonwhite"] = counties["NWBIR74"] / counties["births"]
fits = {
    "neither": sg.fit("deaths ~ 1", counties, **poisson),
    "county": fit,
    "covariate": sg.fit("deaths ~ nonwhite", counties, **poisson),
    "both": sg.fit("deaths ~ nonwhite", counties, effects=effects, priors=priors, **poisson),
}
ranking = sg.inference.compare(fits)
print(ranking.round(1).to_string())

# %% [markdown]
# `elpd` adds up the log probability that each county's count gets from the other counties, so more is better. Read each
# `difference` against its standard error, `difference_error`. The model with neither is three standard errors behind,
# and clearly worse. The one with both is best, but only one standard error ahead of the covariate alone, so these data
# don't settle whether the county effect is needed. We keep it, since without it the covariate's interval would assume
# that nothing else varies.

# %%
best = fits[ranking.index[0]]
print(best.coefficients.round(2))
before = fit.marginal("county.sigma").median()
after = best.marginal("county.sigma").median()
print(f"The standard deviation of the county effects falls from {before:.2f} to {after:.2f}.")

# %% [markdown]
# The covariate accounts for much of what the county effects had to explain. This is an association between counties.
# It doesn't show a cause, or the risk of any one child.
#
# ## Check the choice
#
# The best of four models may still be a poor one. `sg.plot.fit` draws the usual checks.

# %% The residuals, the replicated counts and the leave-one-out densities of the best model
sg.plot.fit(best, rng=0)
plt.savefig("disease_map_checks.png")

# %% [markdown]
# The residuals show no trend and are close to normal, and the observed counts lie among those that the model simulates.
# One county is predicted far worse than the rest. `best.loo().pointwise.idxmin()` finds it: Anson, whose 15 deaths
# neither its neighbours nor the covariate explain.
#
# ## Where to go next
#
# - [Fitting](../fitting.md) describes the other effects and methods, and [the posterior](../posterior.md) the default
#   priors.
# - [Predicting](../predicting.md) and [comparing](../comparing.md) say what each of these answers means.
# - [Models](../models.md) has the other priors for maps, and says how islands are treated.
# - [Coming from R](../from-r.md) sets R-INLA's calls beside these.
# - [Kriging with an SPDE](kriging.md) fits data at points.
