# %% [markdown]
# # A pose graph
#
# A robot drives round a yard, and adds up the readings of its wheels to know where it is. Their small errors add up
# too, so its path drifts. But now and then it recognises a place where it has been, and measures its pose relative to
# the earlier one. Such a *loop closure* ties the path together.
#
# The poses and these relative measurements make a *pose graph*. This tutorial finds the most probable path by
# Gauss-Newton, in which every step is the mean of a field with [vector nodes](../vector-nodes.md). The last of those
# fields also says how uncertain each pose is. It needs the extra `plot`, and its data are simulated.
#
# ## The drive
#
# A pose is (x, y, heading). `relative` gives one pose as the robot would see it from another: so far ahead, so far to
# the left, and turned by so much. The true path is a figure of eight, driven one and a quarter times.

# %%
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Ellipse

import sparsegmrf as sg


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def relative(start, end):
    dx, dy, turn = (end - start).T
    cos, sin = np.cos(start[:, 2]), np.sin(start[:, 2])
    return np.column_stack([cos * dx + sin * dy, cos * dy - sin * dx, wrapped(turn)])


lap = 120
n = 150
phase = 2 * np.pi * np.arange(n) / lap
heading = np.arctan2(18 * np.cos(2 * phase), 20 * np.cos(phase))
path = np.column_stack([20 * np.sin(phase), 9 * np.sin(2 * phase), heading])
# The first pose defines the map's coordinates.
truth = relative(path[:1], path)

# %% [markdown]
# Each edge of the graph is a measurement of pose v from pose u. The wheels give one for each step. The loop closures
# are at the crossing, and at every sixth pose of the second lap. A wheel that slips moves the robot sideways and turns
# it as well, so the noise is correlated, and its precision W is a full matrix.

# %%
again = np.arange(lap, n, 6)
u = np.concatenate([np.arange(n - 1), [0], again - lap])
v = np.concatenate([np.arange(1, n), [lap // 2], again])

sigma = np.array([0.05, 0.03, 0.02])
noise = np.outer(sigma, sigma) * [[1, 0, 0], [0, 1, 0.6], [0, 0.6, 1]]
W = np.linalg.inv(noise)
errors = np.random.default_rng(1).standard_normal((len(u), 3)) @ np.linalg.cholesky(noise).T
measured = relative(truth[u], truth[v]) + errors

# %% [markdown]
# Adding up the steps, which is called dead reckoning, gives a first guess.

# %%
ahead, left, turn = measured[: n - 1].T
headings = np.cumsum(np.append(0, turn))
places = np.cumsum(np.append(0, (ahead + 1j * left) * np.exp(1j * headings[:-1])))
guess = np.column_stack([places.real, places.imag, headings])


def distance(poses):
    return np.linalg.norm(poses[:, :2] - truth[:, :2], axis=1).mean()


print(f"There are {n} poses and {len(u)} edges. Dead reckoning is off by {distance(guess):.2f} m on average.")

# %% [markdown]
# ## One step is one field
#
# A measurement isn't linear in the poses, because of the headings. But near a guess, small changes δ to the poses give
# it the error Hᵤδᵤ + Hᵥδᵥ − z. Here z is the measurement less what the guess predicts, and each H is a 3 × 3 matrix of
# derivatives. In robotics such a term is called a *factor*, and `add_factors` takes those of all the edges in one call.
# Relative measurements can't say where the map lies, so a tight prior holds the first pose still.


# %%
def linearised(poses):
    predicted = relative(poses[u], poses[v])
    z = measured - predicted
    z[:, 2] = wrapped(z[:, 2])
    cos, sin = np.cos(poses[u, 2]), np.sin(poses[u, 2])
    Hv = np.zeros((len(u), 3, 3))
    Hv[:, 0, :2] = np.column_stack([cos, sin])
    Hv[:, 1, :2] = np.column_stack([-sin, cos])
    Hv[:, 2, 2] = 1
    Hu = -Hv
    Hu[:, 0, 2] = predicted[:, 1]
    Hu[:, 1, 2] = -predicted[:, 0]
    return sg.Potentials(n, size=3).add_nodes([0], precision=1e8).add_factors([u, v], [Hu, Hv], z, precision=W)


# %% [markdown]
# ## Gauss-Newton
#
# The field's mean is the best δ, and `by_node` gives it a row for each pose. We add it to the guess, and linearise
# again. The numbers in J change with every step, but its pattern doesn't. So `like=` lets each field use the ordering
# and the symbolic analysis of the one before.

# %%
poses = guess.copy()
field = None
for step in range(1, 6):
    field = linearised(poses).build(like=field)
    change = field.by_node(field.mean())
    poses += change
    print(f"Step {step} moves a pose by up to {np.abs(change).max():.4f}, and leaves {distance(poses):.2f} m of error.")

# %% [markdown]
# ## How sure is each pose?
#
# At the optimum, the last field is a Gaussian approximation to the posterior, known as Laplace's. `cov_blocks` gives
# every pose's 3 × 3 covariance at once, for about the cost of two more factorisations. The upper left 2 × 2 block is
# that of the position, and its eigenvectors are the axes of an ellipse that holds 95% of the probability.

# %% Dead reckoning drifts, and the optimised path stays within its ellipses of the truth
covariances = field.cov_blocks()
radius = np.sqrt(-2 * np.log(0.05))

figure, panels = plt.subplots(1, 2, figsize=(8, 4.7), layout="compressed", sharex=True, sharey=True)
for panel, estimate, title in zip(panels, (guess, poses), ("Dead reckoning", "Optimised"), strict=True):
    panel.plot(*truth[:, :2].T, color="0.6", linewidth=1, label="truth")
    panel.plot(*estimate[:, :2].T, color="tab:blue", linewidth=1.2, label="estimate")
    panel.set(aspect="equal", title=title, xlabel="x, m")
for pose, covariance in zip(poses[4:lap:4], covariances[4:lap:4], strict=True):
    variances, axes = np.linalg.eigh(covariance[:2, :2])
    angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
    panels[1].add_patch(Ellipse(pose[:2], *2 * radius * np.sqrt(variances), angle=angle, color="tab:orange", alpha=0.3))
panels[0].set_ylabel("y, m")
panels[0].legend(loc="lower left")
figure.savefig("pose_graph_ellipses.png")

offsets = (truth - poses)[1:, :2, None]
inside = (offsets.mT @ np.linalg.solve(covariances[1:, :2, :2], offsets)).ravel() < radius**2
print(f"{inside.mean():.0%} of the true positions lie inside their ellipses.")

# %% [markdown]
# The ellipses are small near the start and where a loop closure ties the path to it. They are largest at the far end of
# the loop that was driven only once. Neighbouring poses share most of their errors, so in one drive the share inside
# the ellipses may be well above or below 95%.
#
# ## Two poses together
#
# That shared error cancels when one pose is seen from another, and a robot needs that relative uncertainty before it
# accepts a new loop closure. It follows from the joint covariance of both poses. `cov_blocks` gives that for any groups
# of nodes, whether or not an edge joins them.

# %%
pairs = np.array([[88, 92], [30, 90]])
difference = np.hstack([-np.eye(2, 3), np.eye(2, 3)])
for (a, b), joint in zip(pairs, field.cov_blocks(pairs), strict=True):
    alone = np.sqrt(np.trace(covariances[b, :2, :2]))
    together = np.sqrt(np.trace(difference @ joint @ difference.T))
    print(f"Pose {b} is known to {alone:.2f} m on the map, and its offset from pose {a} to {together:.2f} m.")

# %% [markdown]
# ## Where to go next
#
# - [Vector nodes](../vector-nodes.md) covers landmarks and other nodes of several sizes, and what each block costs.
# - The last field is like any other. `sample` draws whole paths, and `observe` takes a satellite fix at a pose.
