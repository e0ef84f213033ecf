"""Smooth a survey over a map with islands and unsampled regions. The map and the data are simulated.

It needs the extra `plot`, geopandas and libpysal, and writes regions_with_islands.png.
"""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from libpysal.graph import Graph
from matplotlib.figure import Figure

import sparsegmrf as sg

rng = np.random.default_rng(0)
coasts = shapely.buffer(shapely.points([[4, 5], [6, 4], [11.5, 7], [11, 2]]), [3.6, 3, 1.5, 0.7])
centres = rng.uniform(0, [13, 9], (500, 2))
cells = gpd.GeoSeries(shapely.voronoi_polygons(shapely.multipoints(centres)).geoms)
shapes = [*cells.clip(shapely.union_all(coasts)).sort_index(), shapely.Point(9, 8.5).buffer(0.3)]
regions = gpd.GeoDataFrame(geometry=shapes, index=[f"R{k:03}" for k in range(len(shapes))])

model = sg.models.BYM2(Graph.build_contiguity(regions, strict=True))
prior = model.field(precision=1.0, phi=0.9)
truth = pd.Series(model.projector(regions.index) @ prior.sample(rng=rng), regions.index)
survey = pd.DataFrame({"region": rng.choice(regions.index, 300)})
survey["value"] = truth[survey["region"]].to_numpy() + rng.normal(0, 1, len(survey))

posterior = prior.observe(survey["value"], A=model.projector(survey["region"]), noise_variance=1.0)
averages = survey.groupby("region")["value"].mean().reindex(regions.index)
smoothed = pd.Series(model.projector(regions.index) @ posterior.mean(), regions.index)
errors = {name: (found - truth)[averages.notna()].std() for name, found in [("raw", averages), ("smoothed", smoothed)]}
print(f"{posterior}; error where sampled: {errors['raw']:.2f} raw, {errors['smoothed']:.2f} smoothed")

figure = Figure(figsize=(12, 2.8), layout="compressed")
raw_axes, mean_axes, std_axes = figure.subplots(1, 3)
scale = {"vmin": -2.5, "vmax": 2.5, "cmap": "RdBu_r", "edgecolor": "gray"}
sg.plot.values(averages, regions, ax=raw_axes, **scale).set_title("The survey's averages")
sg.plot.mean(posterior, regions, part="b", ax=mean_axes, **scale).set_title("Mean")
sg.plot.std(posterior, regions, part="b", ax=std_axes).set_title("Standard deviation")
figure.savefig("regions_with_islands.png", dpi=80)
