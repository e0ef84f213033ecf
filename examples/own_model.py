# %% [markdown]
# # A model of your own
#
# A share's price is calm for months and then wild for weeks. How volatile was it on each day? The usual answer is a
# stochastic volatility model, in which a hidden series sets the *spread* of the data. In all the built-in families of
# responses, such a series sets the mean. This tutorial writes the prior and the family that the problem needs, and
# gives both to `sg.fit`. At the end it gets the same prior in a second way, from a domain of your own.
#
# It needs the extra `plot`. The data are Google's daily closing prices in 2004–08, from matplotlib's sample data.
#
# ## The data
#
# A day's return is the change in the logarithm of the price, in percent. The market closes for weekends and holidays,
# so the days are unevenly spaced.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.sparse as sp
from matplotlib.cbook import get_sample_data
from scipy import stats

import sparsegmrf as sg

prices = get_sample_data("goog.npz")["price_data"]
dates = prices["date"][1:]
days = (dates - dates[0]).astype(int)
data = pd.DataFrame({"day": days, "change": 100 * np.diff(np.log(prices["adj_close"]))})
print(data.head(4).round(2))

# %% [markdown]
# ## The prior
#
# Let x(t) be the logarithm of the volatility, less its long-run level. It should drift slowly, and be pulled back
# towards zero. The Ornstein–Uhlenbeck process does that. Its standard deviation is `sigma`, its correlation falls by a
# factor of e in `memory` days, and its log density is
#
# > −½ (∫ x² dt / memory + memory · ∫ x′² dt) / (2 sigma²).
#
# With a node for each trading day, the two integrals become xᵀCx and xᵀGx. C is diagonal, and holds the length of time
# that each node stands for. G sums the squared steps between neighbours, each divided by its gap.


# %%
def lengths(times):
    gaps = np.diff(times)
    return (np.append(gaps, 0) + np.append(0, gaps)) / 2


def roughness(times):
    n = len(times)
    steps = sp.eye_array(n - 1, n, k=1) - sp.eye_array(n - 1, n)
    return steps.T @ sp.diags_array(1 / np.diff(times)) @ steps


# %% [markdown]
# So the precision matrix J is a sum of fixed matrices, each times a number that depends on the hyperparameters. The
# base class for such a model is `sg.models.Linear`. You declare the nodes' labels and the range of each hyperparameter,
# and give the terms and their coefficients. The base class supplies the fields, the log determinant and the gradients.


# %%
class Drift(sg.models.Linear):
    def __init__(self, times):
        memory = sg.models.Hyperparameter(lower=0, default=30.0)
        sigma = sg.models.Hyperparameter(lower=0, default=1.0)
        super().__init__(times, {"memory": memory, "sigma": sigma})
        self.times = times

    def precision_terms(self):
        return [sp.diags_array(lengths(self.times)), roughness(self.times)]

    def precision_coefficients(self, memory, sigma):
        return [1 / (2 * memory * sigma**2), memory / (2 * sigma**2)]


# %% [markdown]
# Check a new model against what you know of it before you fit anything. Far from the ends, two days that are `memory`
# apart should each have the variance sigma², and the correlation 1 / e = 0.368.

# %%
covariance = Drift(days).field(memory=28.0, sigma=2.0).cov([700, 728])
print(f"variance {covariance[0, 0]:.2f}, correlation {covariance[0, 1] / covariance[0, 0]:.3f}")

# %% [markdown]
# ## The family
#
# A family is the distribution of a response given its linear predictor η. Ours says that the return is exp(η) times a
# Student's t variable, whose heavy tails allow for a sudden jump on a day of news. So the link function is the
# logarithm, here of the scale. The degrees of freedom `nu` are a hyperparameter of the family.
#
# A subclass of `sg.inference.Family` must give the log density and its first two derivatives by η. A fit checks those
# derivatives against finite differences, so a slip in the algebra is an error and not a wrong answer. The other methods
# are optional. We define `guess`, the η from which the search starts, since the default supposes that η sets the mean.


# %%
class Returns(sg.inference.Family):
    def __init__(self):
        super().__init__(link="log", hyperparameters={"nu": sg.models.Hyperparameter(lower=2, default=10.0)})

    def log_density(self, data, eta, nu):
        return stats.t.logpdf(data.y, nu, scale=np.exp(eta))

    def derivatives(self, data, eta, nu):
        share = data.y**2 / (data.y**2 + nu * np.exp(2 * eta))
        first = (nu + 1) * share - 1
        second = -2 * (nu + 1) * share * (1 - share)
        return first, second

    def guess(self, data):
        return np.full(len(data), np.log(data.y.std()))


# %% [markdown]
# ## Fit with both
#
# They go into `sg.fit` just as the built-in ones do. The effect's name is the column that holds each row's node, and
# the intercept is the long-run level of the log volatility.

# %%
fit = sg.fit("change ~ 1", data, family=Returns(), effects={"day": Drift(days)})
print(fit.summary())

# %% [markdown]
# The volatility remembers its past for some months, though four years of data leave that uncertain. The small `nu`
# says that the tails are heavy even after allowing for it. The inverse link takes the predictor and its interval back
# to percent, where the predictor's mean becomes a median.

# %% The daily returns, and their estimated scale with its 95% interval
scale = fit.family.link.inverse(fit.predictor[["mean", "lower", "upper"]])

figure, (top, bottom) = plt.subplots(2, 1, figsize=(8, 4.2), sharex=True, layout="constrained")
top.plot(dates, data["change"], color="gray", linewidth=0.5)
top.set(ylabel="return, %")
bottom.fill_between(dates, scale["lower"], scale["upper"], alpha=0.25)
bottom.plot(dates, scale["mean"])
bottom.set(ylabel="scale, %")
figure.savefig("own_model_volatility.png")

# %% [markdown]
# Was the hidden series worth it? Fit again without the effect, so that the scale is constant. Both fits have the same
# fixed effects, so their marginal likelihoods can be compared.

# %%
constant = sg.fit("change ~ 1", data, family=Returns())
gain = fit.log_marginal_likelihood - constant.log_marginal_likelihood
print(f"The drifting volatility raises the log marginal likelihood by {gain:.1f}.")

# %% [markdown]
# ## A domain of your own
#
# C and G are the mass and stiffness matrices of finite elements on a line, and those are what `Matern` needs of any
# space. So there is a second way to this prior: describe the space as a `sg.models.Domain`, and let `Matern` build J.
# A domain also has a `projector`, which interpolates between the nodes, so the field gets a value at any time. The
# same five members would describe a circle, a sphere or a river network.


# %%
class Timeline(sg.models.Domain):
    dimension = 1

    def __init__(self, times):
        self.times = times
        self.positions = sg.models.Grid(len(times))

    @property
    def coordinates(self):
        return self.times[:, None]

    def mass(self):
        return lengths(self.times)

    def stiffness(self):
        return roughness(self.times)

    def projector(self, points):
        # A time outside the record becomes a position outside the grid, which refuses it.
        return self.positions.projector(np.interp(points, self.times, range(self.n), left=-1, right=self.n))


# %% [markdown]
# On a line, the Matérn field with `alpha=1` is the Ornstein–Uhlenbeck process, and its range is twice the memory. The
# two fits should therefore agree. This one can also predict for days 1 and 2, which were a weekend.

# %%
matern = sg.models.Matern(Timeline(days), alpha=1)
again = sg.fit("change ~ 1", data, family=Returns(), effects={"time": sg.Effect(matern, on=["day"])})
print(f"Half the range is {again.hyperparameters['time.range'] / 2:.1f} days.")
print(f"The log marginal likelihood is {again.log_marginal_likelihood:.3f}.")
print(again.family.link.inverse(again.predict({"day": [0, 1, 2, 3]})[["mean", "lower", "upper"]]).round(2))

# %% [markdown]
# ## Where to go next
#
# - If J isn't a sum of fixed terms, subclass `sg.models.Model` and return J itself. [Extending](../extending.md)
#   describes that, the other hooks of a model, a family and a domain, and a solver of your own.
# - [Models](../models.md), [families](../families.md) and [domains](../domains.md) list the ones that are built in.
