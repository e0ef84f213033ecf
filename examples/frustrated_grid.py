"""Belief propagation on a frustrated grid, as its couplings grow from weak to the limit of definiteness.

It needs the extra `plot`, and writes frustrated_grid.png.
"""

import numpy as np
import scipy.sparse as sp
from matplotlib.figure import Figure
from scipy.sparse.linalg import eigsh

import sparsegmrf as sg

SIDE = 30
FEEDBACK = 150
rng = np.random.default_rng(0)
cells = np.arange(SIDE**2).reshape(SIDE, SIDE)
u = np.r_[cells[:-1].ravel(), cells[:, :-1].ravel()]
v = np.r_[cells[1:].ravel(), cells[:, 1:].ravel()]
signs = rng.choice([-1.0, 1.0], len(u))
h = rng.standard_normal(SIDE**2)


def field(coupling):
    potentials = sg.Potentials(SIDE**2).add_nodes(range(SIDE**2), precision=1.0, potential=h)
    return potentials.add_edges(u, v, coupling=coupling * signs).build()


def propagate(J, **settings):
    """The result, or None, and the history of its residual."""
    try:
        result = sg.solvers.belief_propagation(J, h, **settings)
    except sg.ConvergenceError as error:
        return None, error.history
    return result, result.history


# J = I + coupling · S, so its walk radius is proportional to the coupling, and S's spectrum sets the limit.
unit_radius = sg.graph.walk_radius(field(1.0))
limit = -unit_radius / eigsh(field(1.0).precision - sp.eye_array(SIDE**2), k=1, which="SA", v0=h)[0][0]
radii = np.r_[np.linspace(0.2, 0.95, 11), np.linspace(1.0, 0.9999 * limit, 15)]
runs = {
    "default": {},
    "plain sequential": {"schedule": "sequential"},
    f"{FEEDBACK} feedback nodes": {"feedback": FEEDBACK},
}
iterations = {name: np.full(len(radii), np.nan) for name in runs}
errors = {name: np.full(len(radii), np.nan) for name in runs}

figure = Figure(figsize=(13, 4.2), layout="constrained")
history_axes, iteration_axes, error_axes = figure.subplots(1, 3)
print(f"J is definite up to walk radius {limit:.4f}.")
for k, radius in enumerate(radii):
    exact = field(radius / unit_radius)
    for name, settings in runs.items():
        result, history = propagate(exact.precision, **settings)
        if result:
            iterations[name][k] = result.iterations
        if result and result.var is not None:
            errors[name][k] = np.abs(result.var / exact.var() - 1).mean()
        if name == "default":
            mean_error = np.abs(result.mean - exact.mean()).max() / np.abs(exact.mean()).max()
            print(f"walk radius {radius:.3f}: {result}, mean off by {mean_error:.0e}")
        if k in (4, 14, len(radii) - 1) and "feedback" not in settings:
            label = f"{radius:.2f}, {name}" + ("" if result else " (does not finish)")
            color = {4: "C2", 14: "C4"}.get(k, "C3")
            history_axes.semilogy(history, "--" if settings else "-", color=color, label=label)

history_axes.set(title="Convergence, by walk radius", xlabel="iteration", ylabel="relative residual", xlim=(0, 120))
for name, style in zip(runs, ("o-", "x--", ".:"), strict=True):
    iteration_axes.semilogy(radii, iterations[name], style, label=name)
    error_axes.semilogy(radii, errors[name], style, label=name)
iteration_axes.set(title="Iterations to a residual of 1e-8")
error_axes.set(title="Mean relative error of the variances")
for axes in iteration_axes, error_axes:
    axes.axvline(1.0, color="gray", linestyle="--", label="walk-summable to here")
    axes.axvline(limit, color="black", label="definite to here")
    axes.set(xlabel="walk radius")
for axes in figure.axes:
    axes.legend(fontsize="small")
figure.savefig("frustrated_grid.png", dpi=80)
