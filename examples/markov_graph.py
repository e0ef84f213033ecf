# %% [markdown]
# # A Markov graph from draws
#
# You have a table with a hundred columns, and most of them are correlated. Which depend on each other directly, and
# which only through others? For Gaussian data the answer is in the precision matrix J: two columns are independent
# given all the rest exactly if their entry is zero. This tutorial draws a table from a field on a grid, forgets the
# grid, and finds it again. It needs the extra `plot`.
#
# ## A table from a grid
#
# Each of 10 × 10 nodes is tied to its four neighbours, with a *partial correlation* of 0.24. That is the correlation of
# two nodes given all the others.

# %% tags=["draws"]
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd

import sparsegmrf as sg

grid = nx.grid_2d_graph(10, 10)
places = {f"r{row}c{column}": (column, row) for row, column in grid}
grid = nx.relabel_nodes(grid, dict(zip(grid, places, strict=True)))
truth = sg.GMRF(np.eye(100) - 0.24 * nx.to_numpy_array(grid), labels=list(grid))

rng = np.random.default_rng(0)
frame = pd.DataFrame(truth.sample(2000, rng=rng), columns=list(grid))
print(frame.iloc[:3, :6].round(2))

# %% [markdown]
# ## The graphical lasso
#
# Correlation spreads along paths, so joining every two columns that are clearly correlated gives far too many edges.
# The *graphical lasso* estimates J itself. It maximises the likelihood less a penalty on the sizes of J's entries,
# which sets most of them to exactly zero. By default the penalty is chosen by the extended BIC, a score that charges
# for each edge. The lowest score wins.

# %% tags=["draws"]
result = sg.learning.graphical_lasso(frame)
learnt = sg.graph.markov_graph(result.field)

true_edges = set(map(frozenset, grid.edges))
found = set(map(frozenset, learnt.edges))
print(f"The penalty is {result.penalty:.2f}.")
print(f"Of the {len(true_edges)} edges, {len(found & true_edges)} are found. False edges: {len(found - true_edges)}.")

# %% The graph of clear correlations, the learnt graph, and the extended BIC along the path of penalties
correlated = nx.from_pandas_adjacency((frame.corr().abs() > 0.1) & ~np.eye(100, dtype=bool))

figure, panels = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
for panel, graph, title in zip(
    panels, (correlated, learnt), ("Correlation above 0.1", "Graphical lasso"), strict=False
):
    colours = ["C0" if grid.has_edge(*edge) else "C3" for edge in graph.edges]
    nx.draw(graph, places, ax=panel, node_size=12, node_color="black", edge_color=colours)
    panel.set(title=title, aspect="equal")
path = result.path
panels[2].plot(path["penalty"], path["ebic"] - path["ebic"].min(), "o-", markersize=4)
panels[2].axvline(result.penalty, color="black", linewidth=0.8)
panels[2].set(title="The choice of the penalty", xlabel="penalty", ylabel="extended BIC above its least")
panels[2].set_yscale("symlog", linthresh=100)
panels[2].set_ylim(-20, 1e5)
figure.savefig("markov_graph_edges.png")

# %% [markdown]
# Blue edges are the grid's, and red ones are false. A larger penalty loses true edges, which costs much likelihood. A
# smaller one lets in false edges, which gain too little to pay for themselves.
#
# ## Fit the strengths on that graph
#
# The penalty that removes false edges also shrinks the true ones. `fit_precision` takes a graph as known, and finds the
# field of greatest likelihood on it. We compare the estimates by the mean partial correlation of neighbours, and by
# the log density that they give to new rows.

# %% tags=["draws"]
fields = {
    "inverse of S": sg.GMRF.from_moments(frame.mean(), frame.cov(), labels=list(grid)),
    "lasso": result.field,
    "refit": sg.learning.fit_precision(learnt, frame),
    "truth": truth,
}
new_rows = truth.sample(2000, rng=rng)
neighbours = nx.to_numpy_array(grid, dtype=bool)
strengths = {name: sg.graph.partial_correlations(field).toarray()[neighbours].mean() for name, field in fields.items()}
scores = {name: field.logpdf(new_rows).mean() for name, field in fields.items()}
print(pd.DataFrame({"partial correlation": strengths, "log density": scores}).round(2))

# %% [markdown]
# The refit is nearly as good as the truth. The inverse of the sample covariance S is right on average, but it spends
# the data on 4,950 pairs where 180 matter.
#
# ## Ask it questions
#
# The estimate is a field like any other, labelled by the table's columns. Here is what a high value at one node says
# about the nodes to its right:

# %% tags=["draws"]
given = fields["refit"].condition(["r4c4"], [3.0])
print(given.to_frame().loc[["r4c5", "r4c6", "r4c7"]].round(2))

# %% [markdown]
# ## Where to go next
#
# - [Learning](../learning.md) describes the graphical lasso's choices and limits.
# - [The graph of a field](../graph.md) reads separation and Markov blankets off J.
