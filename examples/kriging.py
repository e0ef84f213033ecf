# %% [markdown]
# # Kriging with an SPDE
#
# A survey has measured the height of the ground at 800 scattered points, and you want a map with its uncertainty.
# Kriging, also known as Gaussian process regression, gives both. In its textbook form it factors a dense covariance
# matrix of all the points, whose cost grows with the cube of their number.
#
# The SPDE approach avoids that matrix. The usual covariance for kriging is Matérn's. A field with that covariance
# solves a stochastic partial differential equation (SPDE), and finite elements on a mesh turn that equation into a
# sparse precision matrix. This tutorial builds the mesh, estimates the field's range and variance, predicts the map,
# and checks it against textbook kriging.
#
# It needs the extra `plot`. The heights come from the elevation model of the Jacksboro fault in matplotlib's sample
# data.
#
# ## The survey
#
# We take the survey from a known terrain, so that we can check the map afterwards, and give each
# measurement an error of 10 m. Distances are counted in cells.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.cbook import get_sample_data
from scipy.spatial.distance import cdist
from scipy.special import k1

import sparsegmrf as sg

terrain = get_sample_data("jacksboro_fault_dem.npz")["elevation"][100:200, 150:280]
rows, columns = np.indices(terrain.shape)
cells = pd.DataFrame({"x": columns.ravel(), "y": rows[::-1].ravel(), "height": terrain.ravel()})
survey = cells.sample(800, random_state=0)
noise = 10.0
survey["height"] = np.random.default_rng(0).normal(survey["height"], noise)
print(survey.head(3).round(1))

# %% [markdown]
# ## The mesh
#
# The field has a node at each vertex of a mesh, and is linear on each triangle. Two choices matter, and both depend on
# the *range*, the distance at which the correlation has fallen to about 0.14. Among the points, the edges should be no
# longer than a fifth of the range. Around them there should be a margin of about one range, because the variance is
# inflated near the boundary. The triangles in the margin may be large. We guess a range of 30 cells, and will compare
# that with the estimate.

# %% The mesh, fine among the survey's points and coarse in the margin
mesh = sg.models.Mesh.around(survey[["x", "y"]], margin=30, max_edge=(2.5, 12))
print(f"The mesh has {mesh.n} vertices.")

figure, axes = plt.subplots(figsize=(6.5, 4.6), layout="constrained")
axes.triplot(*mesh.vertices.T, mesh.triangles, color="silver", linewidth=0.4)
points = axes.scatter(survey["x"], survey["y"], c=survey["height"], s=7, zorder=2)
axes.set(aspect="equal", xlabel="x", ylabel="y")
figure.colorbar(points, label="height, m")
figure.savefig("kriging_mesh.png")

# %% [markdown]
# ## Estimate the covariance
#
# The model is height = a linear trend in x + a Matérn field + noise. Kriging with such a trend is called universal
# kriging, and the noise is its *nugget*. The effect's `on` names the columns that hold each point's coordinates.
# There is no variogram to fit by eye, since `sg.fit` finds the range and the field's standard deviation `sigma` by
# restricted maximum likelihood (REML). It would estimate the noise's variance too, but we know that, so we hold it.

# %%
relief = sg.Effect(sg.models.Matern(mesh), on=["x", "y"])
fit = sg.fit("height ~ x", survey, effects={"relief": relief}, hold={"noise.variance": noise**2})
print(fit.summary())

# %% [markdown]
# The estimated range is close enough to our guess for the mesh to serve. If it were far off, we would build another
# mesh and fit again. The criteria serve only for [comparing fits](../comparing.md), so their remarks don't matter here.
#
# ## Predict the map
#
# `predict` takes a table with the same columns, at any places inside the mesh. Its `std` is the uncertainty of the
# surface. An interval for a new measurement needs the noise's variance as well.

# %% The terrain, its prediction from the survey, the standard deviation and the error
predicted = fit.predict(cells)
errors = predicted["mean"] - cells["height"]
unseen = ~cells.index.isin(survey.index)
covered = (errors.abs() < 1.96 * predicted["std"])[unseen].mean()
print(f"Away from the survey the error is {errors[unseen].std():.1f} m.")
print(f"The 95% intervals hold in {covered:.0%} of those cells.")

grid = sg.models.Grid(terrain.shape)
figure, panels = plt.subplots(2, 2, figsize=(8, 5.2), layout="compressed")
colours = {"vmin": terrain.min(), "vmax": terrain.max()}
sg.plot.values(cells["height"], grid, ax=panels[0, 0], **colours).set_title("Truth, m")
sg.plot.values(predicted["mean"], grid, ax=panels[0, 1], **colours).set_title("Prediction")
sg.plot.values(predicted["std"], grid, ax=panels[1, 0], cmap="magma").set_title("Standard deviation")
sg.plot.values(errors, grid, ax=panels[1, 1], cmap="RdBu_r", vmin=-80, vmax=80).set_title("Error")
for panel in panels.flat:
    panel.set_axis_off()
figure.savefig("kriging_map.png")

# %% [markdown]
# The standard deviation is small near the survey's points and large in the gaps. The errors show a limit of the model.
# One range and one sigma serve both the hills and the plain, so the intervals are too narrow in the hills and too wide
# on the plain, and over the whole map they hold a little less often than they should.
#
# ## Is this really kriging?
#
# With only 800 points we can afford the dense calculation, and compare. In two dimensions the default `Matern` has the
# smoothness ν = 1, whose covariance at the distance d is σ² κd K₁(κd), with κ = √8 / range. We solve the equations
# of universal kriging with the same hyperparameters, and predict a thousand of the cells.


# %%
def covariance(first, second):
    distance = cdist(first[["x", "y"]], second[["x", "y"]])
    scaled = np.maximum(np.sqrt(8) * distance / fit.hyperparameters["relief.range"], 1e-12)
    return fit.hyperparameters["relief.sigma"] ** 2 * scaled * k1(scaled)


K = covariance(survey, survey) + noise**2 * np.eye(len(survey))
X = np.column_stack([np.ones(len(survey)), survey["x"]])
system = np.block([[K, X], [X.T, np.zeros((2, 2))]])
solution = np.linalg.solve(system, np.append(survey["height"], [0, 0]))

targets = cells[unseen].sample(1000, random_state=1)
dense = covariance(targets, survey) @ solution[:-2] + solution[-2] + solution[-1] * targets["x"]
difference = dense - predicted["mean"][targets.index]
print(f"Dense kriging has an error of {(dense - targets['height']).std():.1f} m in these cells.")
print(f"The SPDE has an error of {errors[targets.index].std():.1f} m.")
print(f"The two predictions differ by {difference.std():.1f} m.")

# %% [markdown]
# The two differ by much less than either differs from the truth, and a finer mesh brings them closer. The SPDE's cost
# depends on the mesh and hardly on the number of points, so the same code serves a survey that is far too large for
# the dense matrix.
#
# ## Where to go next
#
# - [Domains](../domains.md) covers rasters, masks, and meshes with coastlines or holes.
# - [Fitting](../fitting.md) describes the other methods and options, and [families](../families.md) what to use for
#   counts at points.
# - If you know the hyperparameters, you need no fit. [Grids and meshes](../domains.md) shows how to observe
#   `Matern(mesh).field(range=..., sigma=...)` at any points.
