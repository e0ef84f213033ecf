# %% [markdown]
# # A Bayesian network
#
# A pump runs hotter under load, and hotter still when it is worn. You can't see the wear or the true heat. You have
# only a noisy gauge, and an alarm that tends to ring above 75 °C. The gauge reads 72 °C. Should you replace the pump?
#
# A Bayesian network describes how causes lead to effects, and then reasons backwards from the effects. This tutorial
# builds a *hybrid* network, which has both discrete and continuous nodes, asks it questions, and then learns such a
# network from a table. It needs the extra `plot`. The pump and its numbers are invented.
#
# ## Describe the causes
#
# Each arc leads from a cause, the *parent*, to its *child*. Add each node after its parents, with its distribution
# given them. A Gaussian node is an intercept, plus a weighted sum of its continuous parents, plus noise. The heat has
# one such *case* for each state of the pump. The alarm is a discrete child of a continuous node, and rings with a
# probability that is logistic in the heat.

# %% The network, with arcs from the pump and the load to the heat, and from the heat to the gauge and the alarm
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import sparsegmrf as sg

cases = {
    ("sound",): {"intercept": 40, "weights": {"load": 0.4}, "variance": 3**2},
    ("worn",): {"intercept": 35, "weights": {"load": 0.9}, "variance": 5**2},
}
net = sg.networks.BayesianNetwork()
net = net.add_discrete("pump", ["sound", "worn"], [0.75, 0.25])
net = net.add_gaussian("load", intercept=50, variance=10**2)
net = net.add_conditional_gaussian("heat", ["pump"], cases)
net = net.add_gaussian("gauge", weights={"heat": 1}, variance=7**2)
net = net.add_logistic("alarm", weights={"heat": 0.5}, intercept=-0.5 * 75, states=["silent", "ringing"])

figure, axes = plt.subplots(figsize=(4, 3), layout="constrained")
sg.plot.graph(net, ax=axes)
figure.savefig("bayesian_network_graph.png")

# %% [markdown]
# ## Ask it
#
# `query` takes the evidence, which is what you have observed, and gives the posterior of the other nodes.

# %%
answer = net.query({"gauge": 72.0})
print(f"The pump is worn with probability {answer.probabilities('pump')['worn']:.2f}.")
print(f"The heat is {answer.mean('heat'):.1f} ± {answer.std('heat'):.1f} °C.")

# %% [markdown]
# The gauge has raised the probability of wear from 0.25, but it leaves the matter open. The posterior of the heat is
# not one normal distribution. It is exactly a mixture of two, one for each state of the pump:

# %%
mixture = answer.mixture("heat")
print(pd.DataFrame({"weight": mixture.weights, "mean": mixture.means, "std": np.sqrt(mixture.variances)}).round(2))

# %% [markdown]
# ## Add the alarm
#
# Listening for the alarm tells you more. With a logistic node in the evidence the posterior has no closed form, so the
# query integrates numerically, to about six digits. Its `method` says which way it took.

# %% The posterior density of the heat and the probability of wear, for four sets of evidence
situations = {
    "nothing known": {},
    "gauge 72": {"gauge": 72.0},
    "gauge 72, silent": {"gauge": 72.0, "alarm": "silent"},
    "gauge 72, ringing": {"gauge": 72.0, "alarm": "ringing"},
}
answers = {name: net.query(evidence, nodes=["pump", "heat"]) for name, evidence in situations.items()}

heats = np.linspace(40, 105, 131)
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3), layout="constrained", width_ratios=[3, 2])
for name, answer in answers.items():
    worn = answer.probabilities("pump")["worn"]
    print(f"{name:18} P(worn) = {worn:.3f}  ({answer.method})")
    left.plot(heats, answer.pdf("heat", heats))
    right.barh(name, worn)
left.set(title="Posterior density of the heat", xlabel="°C")
right.set(title="Probability of wear", xlim=(0, 1))
right.invert_yaxis()
figure.savefig("bayesian_network_posteriors.png")

# %% [markdown]
# If the alarm is ringing, replace the pump. If it is silent, the gauge has probably read too high.
#
# ## One cause explains another away
#
# The load and the wear are independent, until you learn something about the heat that they both cause. After that, a
# heavy load explains the reading and clears the pump, while a light load leaves only the wear to blame. `d_separated`
# reads such independence from the arcs alone.

# %%
print("Independent with nothing known:", net.d_separated("pump", "load"))
print("Independent given the gauge:", net.d_separated("pump", "load", given=["gauge"]))
for load in 40.0, 70.0:
    worn = net.query({"gauge": 72.0, "load": load}).probabilities("pump")["worn"]
    print(f"Gauge 72 at load {load:.0f}: P(worn) = {worn:.3f}")

# %% [markdown]
# ## Learn the numbers from data
#
# Usually you know the arcs but not the numbers. Suppose that you have a log of 3,000 inspections, in each of which
# the pump was opened and its true heat measured. We simulate that log from the network.

# %% tags=["draws"]
log = net.sample(3000, rng=0)
print(log.groupby("pump", observed=True)[["load", "heat", "gauge"]].mean().round(1))

# %% [markdown]
# `sg.networks.fit` takes the arcs as a `networkx.DiGraph`, and the table. Numeric columns become Gaussian nodes, and
# the others discrete ones. The estimates come close to the numbers that we started from, and so does the answer.

# %% tags=["draws"]
learned = sg.networks.fit(net.dag(), log)
for (state,), case in learned.parameters("heat")["cases"].items():
    line = f"{case['intercept']:.1f} + {case['weights']['load']:.2f} · load"
    print(f"{state}: heat = {line} ± {np.sqrt(case['variance']):.1f}")
print(f"Gauge 72: P(worn) = {learned.query({'gauge': 72.0}).probabilities('pump')['worn']:.2f}")

# %% [markdown]
# ## Where to go next
#
# - [Bayesian networks](../networks.md) lists every kind of node, the limits of exact queries, and sampling for networks
#   beyond them. [Files](../files.md) shows how to save one.
# - [Learning a network](learning-a-network.md) finds the arcs too, when you don't know them.
# - A network whose nodes are all Gaussian is a field. `to_gmrf()` returns it, with all the queries of
#   [the first tutorial](first-field.md).
