# %% [markdown]
# # A global field
#
# Stations all over the world have measured an anomaly of temperature, and you want a map with its uncertainty. No flat
# map will do for the model. It would part the two sides of the date line, and stretch the distances near the poles. So
# this tutorial puts the Matérn field of [kriging](kriging.md) on the sphere itself. It needs the extra `plot`.
#
# ## The mesh
#
# Points on the sphere are (longitude, latitude) in degrees. Lengths are in the unit of the radius, which by default is
# the Earth's in kilometres. We expect a range of about 5,000 km, so edges of an eighth of that are short enough. A
# sphere has no boundary, and needs no margin.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.sparse.linalg import spsolve

import sparsegmrf as sg

mesh = sg.models.Mesh.sphere(max_edge=600)
model = sg.models.Matern(mesh)
print(mesh)

# %% [markdown]
# ## The stations
#
# We simulate the truth, so that we can check the map. Solving with a root of the precision turns white noise into a
# draw of the field, as `sample` does, and gives the same draw on every machine. The stations crowd in the north, and
# their longitudes run from 0 to 360. Those from −180 to 180 would do as well.

# %%
rng = np.random.default_rng(1)
truth = spsolve(model.precision_root(range=5000.0, sigma=1.5), rng.standard_normal(mesh.n))

latitudes = np.degrees(np.arcsin(2 * rng.beta(2.5, 1.2, 700) - 1))
stations = pd.DataFrame({"lon": rng.uniform(0, 360, 700), "lat": latitudes})
stations["anomaly"] = model.projector(stations) @ truth + rng.normal(0, 0.3, 700)

# %% [markdown]
# ## The fit
#
# The call is the same as for a flat mesh. For a GeoDataFrame, write `on="geometry"`.

# %%
fit = sg.fit("anomaly ~ 1", stations, effects={"field": sg.Effect(model, on=["lon", "lat"])})
for name in ("range", "sigma"):
    row = fit.hyperparameter_table.loc[f"field.{name}"]
    print(f"The {name} is {row['median']:.1f}, with an interval from {row['lower']:.1f} to {row['upper']:.1f}.")

# %% [markdown]
# The truth was 5,000 km and 1.5. The globe is only a few ranges wide, so one draw fixes the ratio of the two much
# better than either, and the predictions depend mostly on that ratio.
#
# The date line is no edge, and a pole is one place whatever its longitude:

# %%
places = pd.DataFrame({"lon": [179.9, -179.9, 0, 120], "lat": [10, 10, 90, 90]})
print(places.join(fit.predict(places)[["mean", "std"]]).round(1))

# %% [markdown]
# ## The map
#
# The plots draw the sphere in longitude and latitude.

# %% The mesh with the stations, the truth, the prediction and its standard deviation
predicted = fit.predict(pd.DataFrame(mesh.vertices, columns=["lon", "lat"]))
covered = ((predicted["lower"] < truth) & (truth < predicted["upper"])).mean()
print(f"The 95% intervals hold at {covered:.0%} of the vertices.")

figure, panels = plt.subplots(2, 2, figsize=(10, 5.2), layout="compressed")
colours = {"cmap": "RdBu_r", "vmin": -4.5, "vmax": 4.5}
sg.plot.mesh(mesh, ax=panels[0, 0], linewidth=0.2).set_title("Mesh and stations")
panels[0, 0].plot((stations["lon"] + 180) % 360 - 180, stations["lat"], "k.", markersize=2)
sg.plot.values(truth, mesh, ax=panels[0, 1], **colours).set_title("Truth")
sg.plot.values(predicted["std"], mesh, ax=panels[1, 0], cmap="magma").set_title("Standard deviation")
sg.plot.values(predicted["mean"], mesh, ax=panels[1, 1], **colours).set_title("Prediction")
figure.savefig("globe_maps.png")

# %% [markdown]
# The pattern runs on from the right edge into the left. It looks stretched near the poles only because the map is. The
# prediction is least sure in the south, where the stations are few.
#
# ## Where to go next
#
# - [Domains](../domains.md) says more about the sphere, and turns the places of events, such as earthquakes, into
#   counts.
# - [Models](../models.md) shows how a `Kronecker` product adds time.
