"""From a pose graph's arrays of factors to its means and all covariance blocks. The contenders take turns."""

from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from .orderings import seconds, table

POSES = 10_000
# The robot stays among this many crossings each way, so that it closes about 0.7 loops for each pose.
STREETS = 70
ROUNDS = 2
RUNS_IN_A_ROUND = 15
PRIOR = 1e6


class Factors(NamedTuple):
    """Edges −½ rᵀWr with r = Hu x_u + Hv x_v − z. Pose 0 has the prior N(0, I / PRIOR)."""

    u: np.ndarray
    v: np.ndarray
    Hu: np.ndarray
    Hv: np.ndarray
    z: np.ndarray
    W: np.ndarray


def drive(poses, streets, rng):
    """A walk along a city's streets, as poses (x, y, heading), and the last pose that was at each one's crossing."""
    path = np.zeros((poses, 3))
    earlier = np.full(poses, -1)
    last_visit = {0j: 0}
    place = 0j
    direction = 1 + 0j
    for pose in range(1, poses):
        direction *= rng.choice([1, 1, 1, 1j, -1j])
        while not (0 <= (place + direction).real < streets and 0 <= (place + direction).imag < streets):
            direction *= 1j
        place += direction
        path[pose] = place.real, place.imag, np.angle(direction)
        earlier[pose] = last_visit.get(place, -1)
        last_visit[place] = pose
    return path, earlier


def simulated(poses=POSES, streets=STREETS):
    """Odometry and loop closures, linearised at the true path. Each has a full noise matrix of its own."""
    rng = np.random.default_rng(0)
    path, earlier = drive(poses, streets, rng)
    closing = np.flatnonzero(earlier >= 0)
    u = np.concatenate([np.arange(poses - 1), earlier[closing]])
    v = np.concatenate([np.arange(1, poses), closing])
    dx, dy, _ = (path[v] - path[u]).T
    cos = np.cos(path[u, 2])
    sin = np.sin(path[u, 2])
    zero = np.zeros(len(u))
    Hv = np.column_stack([cos, sin, zero, -sin, cos, zero, zero, zero, zero + 1]).reshape(-1, 3, 3)
    Hu = -Hv
    Hu[:, 0, 2] = cos * dy - sin * dx
    Hu[:, 1, 2] = -cos * dx - sin * dy
    root = np.array([[0.05], [0.05], [0.01]]) * (np.eye(3) + 0.2 * rng.standard_normal((len(u), 3, 3)).clip(-1.5, 1.5))
    z = (root @ rng.standard_normal((len(u), 3, 1)))[:, :, 0]
    return Factors(u, v, Hu, Hv, z, np.linalg.inv(root @ root.mT))


def field_of(factors, like=None):
    import sparsegmrf as sg

    u, v, Hu, Hv, z, W = factors
    potentials = sg.Potentials(int(v.max()) + 1, size=3).add_nodes([0], precision=PRIOR)
    return potentials.add_factors([u, v], [Hu, Hv], z, precision=W).build(like=like)


def ours(factors, like=None):
    field = field_of(factors, like)
    return field.by_node(field.mean()), field.cov_blocks()


def scalar(J, h):
    import sparsegmrf as sg

    field = sg.GMRF(J, h)
    return field.mean(), field.var()


def gtsam_graph(factors):
    """GTSAM's linear factors take only diagonal noise, so NumPy whitens them all first."""
    import gtsam

    u, v, Hu, Hv, z, W = factors
    root = np.linalg.cholesky(W).mT
    unit = gtsam.noiseModel.Unit.Create(3)
    graph = gtsam.GaussianFactorGraph()
    graph.add(0, np.sqrt(PRIOR) * np.eye(3), np.zeros(3), unit)
    whitened = root @ Hu, root @ Hv, (root @ z[:, :, None])[:, :, 0]
    for first, second, A, B, b in zip(u.tolist(), v.tolist(), *whitened, strict=True):
        graph.add(first, A, second, B, b, unit)
    return graph


def gtsam_by_tree(factors, ordering):
    """One elimination serves the means and the marginals. With `gtsam.Marginals` there would be two."""
    import gtsam

    tree = gtsam_graph(factors).eliminateMultifrontal(getattr(gtsam.Ordering.OrderingType, ordering))
    solution = tree.optimize()
    poses = range(int(factors.v.max()) + 1)
    return np.array([solution.at(pose) for pose in poses]), np.array([tree.marginalCovariance(pose) for pose in poses])


def require_same(found, expected, tolerance=1e-6):
    """The means against the largest of them, and each covariance against its own largest entry."""
    mean, blocks = found
    their_mean, their_blocks = expected
    errors = np.abs(blocks - their_blocks).max(axis=(1, 2)) / np.abs(their_blocks).max(axis=(1, 2))
    if np.abs(mean - their_mean).max() > tolerance * np.abs(their_mean).max() or errors.max() > tolerance:
        raise AssertionError("The contenders' answers differ.")


def tables():
    factors = simulated()
    field = field_of(factors)
    answer = ours(factors)
    quick = {
        "sparsegmrf": partial(ours, factors),
        "sparsegmrf, with `like=`": partial(ours, factors, field),
        "a new scalar field's `mean()` and `var()`": partial(scalar, field.precision, field.potential),
    }
    orderings = ("COLAMD", "METIS") if find_spec("gtsam") else ()
    slow = {f"GTSAM from Python, with {name}": partial(gtsam_by_tree, factors, name) for name in orderings}
    require_same(ours(factors, field), answer)
    mean, variances = scalar(field.precision, field.potential)
    require_same((mean.reshape(-1, 3), variances.reshape(-1, 3, 1) * np.eye(3)), (answer[0], answer[1] * np.eye(3)))
    for job in slow.values():
        require_same(answer, job())
    times = dict.fromkeys(quick | slow, np.inf)
    for _ in range(ROUNDS):
        for name, job in [*quick.items()] * RUNS_IN_A_ROUND + [*slow.items()]:
            times[name] = min(times[name], seconds(job))
    rows = [
        [name, f"{1e3 * time:.3g} ms" if time < 1 else f"{time:.3g} s", f"**{time / times['sparsegmrf']:.2f}**"]
        for name, time in times.items()
    ]
    if not slow:
        rows.append(["GTSAM from Python", "missing", "no ratio"])
    title = f"The means and covariance blocks of {POSES:,} poses, from the arrays of {len(factors.u):,} factors"
    return table(title, ["contender", "time", "÷ sparsegmrf's"], rows)


if __name__ == "__main__":
    print(tables())
