# %% [markdown]
# # A coast with a barrier
#
# A survey has measured the salinity of a bay, and you want a map. A long spit shelters a lagoon, into which a river
# runs. So the water on its two sides is quite different, though they are less than a kilometre apart. An ordinary field
# knows only distances, and smooths straight across the spit. A barrier field goes around it.
#
# This tutorial meshes the bay, fits both fields, and compares their maps. It needs the extras `geo` and `plot`, and
# builds on [kriging](kriging.md), which explains Matérn fields and their meshes.
#
# ## The bay
#
# The water is a shapely polygon, with a hole for an island. We compute ours, in kilometres. Yours may come from
# `geopandas.read_file`, and should be projected first, with `to_crs`.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shapely

import sparsegmrf as sg

rng = np.random.default_rng(0)


def blob(x, y, width, height):
    angle = np.linspace(0, 2 * np.pi, 3000, endpoint=False)
    radius = 1 + sum(0.12 / k**1.3 * np.cos(k * angle + rng.uniform(0, 7)) for k in range(2, 200))
    return shapely.Polygon(np.column_stack([x + width * radius * np.cos(angle), y + height * radius * np.sin(angle)]))


spit = shapely.LineString([(-3, -9), (-2.4, -3), (-2.5, 1), (-3.5, 4)]).buffer(0.35)
water = blob(0, 0, 10, 7) - spit - blob(4, 1, 1.5, 1)
print(f"The coast has {shapely.get_num_coordinates(water)} points.")

# %% [markdown]
# We make up the salinity too, so that we can check the maps. It is low in the lagoon, and rises towards its mouth.


# %%
def survey_of(count):
    x, y = rng.uniform([-12, -9], [12, 9], (count, 2)).T
    in_lagoon = x < np.interp(y, [-9, -3, 1, 4], [-3, -2.4, -2.5, -3.5])
    salinity = 32 + np.sin(x / 3) * np.cos(y / 3) - 10 * in_lagoon * np.tanh(np.maximum(4 - y, 0) / 6) ** 2
    return pd.DataFrame({"x": x, "y": y, "salinity": salinity})[shapely.contains_xy(water, x, y)]


survey = survey_of(300)
survey["salinity"] += rng.normal(0, 0.2, len(survey))

# %% [markdown]
# ## The mesh
#
# `Mesh.within` simplifies the coast to the size of the triangles. Given the survey's points, it leaves none of them on
# land. With a margin it meshes the land too, which the barrier model needs, and `mesh.inside` says which triangles are
# water.

# %% The mesh, with the land shaded and the survey's points
mesh = sg.models.Mesh.within(water, survey[["x", "y"]], max_edge=(0.7, 2.5), margin=3)
print(f"The mesh has {mesh.n} vertices.")

figure, axes = plt.subplots(figsize=(7, 4.8), layout="compressed")
sg.plot.mesh(mesh, ax=axes)
points = axes.scatter(survey["x"], survey["y"], c=survey["salinity"], s=16, zorder=3)
figure.colorbar(points, label="salinity")
figure.savefig("coast_mesh.png")

# %% [markdown]
# ## Two fits
#
# `Barrier` has a `range` and a `sigma`, as `Matern` does. On land its range is a tenth of that in the water, so little
# correlation gets across. We test both fits at new places.

# %%
test = survey_of(4000)
fits = {}
errors = {}
for name, model in {"plain": sg.models.Matern(mesh), "barrier": sg.models.Barrier(mesh)}.items():
    fits[name] = sg.fit("salinity ~ 1", survey, effects={"field": sg.Effect(model, on=["x", "y"])})

# The coast was simplified, so a few of the new places are on the mesh's land.
test = test[sg.models.Barrier(mesh).covers(test[["x", "y"]])]
for name, fit in fits.items():
    errors[name] = np.sqrt(np.mean((fit.predict(test)["mean"] - test["salinity"]) ** 2))
    print(f"The {name} field has an error of {errors[name]:.2f}.")

# %% [markdown]
# ## The maps
#
# A fit reports an effect at the mesh's vertices. `outside=False` draws only the water.

# %% The plain field blurs the two sides of the spit, and the barrier field keeps them apart
figure, panels = plt.subplots(1, 2, figsize=(10, 3.6), layout="compressed")
for panel, (name, fit) in zip(panels, fits.items(), strict=True):
    salinity = fit.coefficients.loc["Intercept", "mean"] + fit.effects["field"]["mean"]
    sg.plot.values(salinity.rename("salinity"), mesh, ax=panel, outside=False, vmin=22, vmax=34)
    panel.set_title(f"The {name} field")
figure.savefig("coast_maps.png")

# %% [markdown]
# The plain field lets fresh water seep through the spit, and salt water into the lagoon. To follow the jump at all it
# must also be rough everywhere, so it is worse in the open bay too.
#
# ## Where to go next
#
# - [Domains](../domains.md) says what the mesh keeps of a coast, and how to use GeoDataFrames.
# - [Spatial fields](../spatial-fields.md) gives the barrier's rules. A coast that is open to the sea needs care, as the
#   margin counts as land.
