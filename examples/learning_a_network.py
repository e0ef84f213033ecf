# %% [markdown]
# # Learning a network
#
# A farm's records show that the plots which were watered most gave the smallest crops. Should it water less?
#
# This tutorial learns a Bayesian network from such a table, draws it, and asks it two questions that sound alike: what
# to expect when you *see* much watering, and what to expect when you *order* it. It needs the extra `plot`.
#
# ## The table
#
# The farm is invented, so that we can check the answers. Its workers water more in hot seasons and on sand. Water
# raises the soil's moisture, which helps the crop. Heat dries the soil, and also harms the crop directly.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import sparsegmrf as sg

rng = np.random.default_rng(0)
plots = 2000
soil = rng.choice(["clay", "sand"], plots)
heat = rng.normal(24, 3, plots)
water = 40 + 3 * (heat - 24) + 8 * (soil == "sand") + rng.normal(0, 5, plots)
moisture = 20 + 0.3 * water - 0.8 * (heat - 24) - 6 * (soil == "sand") + rng.normal(0, 1.5, plots)
crop = 2 + 0.2 * moisture - 0.25 * (heat - 24) + rng.normal(0, 0.4, plots)
weeds = 0.5 * moisture + rng.normal(0, 2, plots)
table = pd.DataFrame({"soil": soil, "heat": heat, "water": water, "moisture": moisture, "crop": crop, "weeds": weeds})
print(table.head(3).round(1))
print(f"The correlation of water and crop is {table['water'].corr(table['crop']):.2f}.")

# %% [markdown]
# ## Search for the arcs
#
# `search_dag` looks for the directed acyclic graph (DAG) with the best Bayesian information criterion (BIC), a score
# that rewards fit and charges for each parameter. Tell it what you know. Here, nothing on the farm changes the weather,
# so we forbid all arcs into the heat. `fit` then estimates each node's distribution given its parents.

# %% The learned network: soil and heat lead to water and moisture, water to moisture, and moisture to crop and weeds
dag = sg.learning.search_dag(table, forbidden=[(column, "heat") for column in table])
net = sg.networks.fit(dag, table)
for node in dag:
    print(f"{node:8} <- {', '.join(dag.predecessors(node)) or 'nothing'}")

positions = {"soil": (0, 3), "heat": (2, 3), "water": (1, 2.2), "moisture": (1, 1), "weeds": (0, 0), "crop": (2, 0)}
figure, axes = plt.subplots(figsize=(4, 3.5), layout="constrained")
sg.plot.graph(net, ax=axes, positions=positions)
figure.savefig("learning_a_network_graph.png")

# %% [markdown]
# These are the arcs that made the table.
#
# ## Observe a node, or set it
#
# `query({"water": 60})` describes the plots that happened to get 60 mm. They were mostly hot and sandy, and so their
# crop was poor. `do({"water": 60})` gives a new network, in which every plot gets 60 mm whatever its weather and soil:
# the arcs into the water are cut.

# %% The expected crop falls with the water that is observed, and rises with the water that is set
amounts = [25.0, 45.0, 65.0]
observed = [net.query({"water": amount}) for amount in amounts]
ordered = [net.do({"water": amount}).query() for amount in amounts]
answers = pd.DataFrame(
    {
        "heat, observed": [answer.mean("heat") for answer in observed],
        "heat, set": [answer.mean("heat") for answer in ordered],
        "crop, observed": [answer.mean("crop") for answer in observed],
        "crop, set": [answer.mean("crop") for answer in ordered],
    },
    index=amounts,
)
print(answers.round(1))

figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
axes.scatter(table["water"], table["crop"], s=4, color="0.8", label="the plots")
axes.plot(amounts, answers["crop, observed"], "o-", label="water is observed")
axes.plot(amounts, answers["crop, set"], "s--", label="water is set")
axes.set(xlabel="water, mm", ylabel="crop, t/ha")
axes.legend()
figure.savefig("learning_a_network_effects.png")

# %% [markdown]
# Observing the water tells you about the heat, while setting it leaves the heat as it was. The farm should not water
# less: 40 mm more add about 2.4 t/ha, which is the simulation's 40 × 0.3 × 0.2.
#
# ## Arcs aren't causes
#
# That answer rests on two things that the table can't show. One is that no common cause is missing from it. The other
# is the direction of the arcs, since graphs that imply the same independences have the same score. Take just the heat
# and the crop, with the arc either way:

# %%
for cause, effect in ("heat", "crop"), ("crop", "heat"):
    pair = sg.learning.search_dag(table[["heat", "crop"]], required=[(cause, effect)])
    shaded = sg.networks.fit(pair, table).do({"heat": 20.0}).query()
    score = sg.learning.bic(pair, table)
    print(f"{cause} -> {effect}: BIC {score:.1f}, and with the heat set to 20 the crop is {shaded.mean('crop'):.1f}")

# %% [markdown]
# The scores are equal, yet one network says that cooling helps and the other that it does nothing. A learned network
# is good for prediction as it stands. Before you call `do`, give the search the directions that you know.
#
# ## Where to go next
#
# - [Learning](../learning.md) describes the score, the two searches and their limits.
# - [Bayesian networks](../networks.md) lists what else a network can answer.
