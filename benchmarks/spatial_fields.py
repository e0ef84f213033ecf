"""Anisotropic, barrier and non-stationary fits beside the plain Matérn fit, each on a draw of its own field.

Each fit's estimates are checked against the truth.
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy.spatial import Delaunay

from .orderings import table

VERTICES = 100_000
ROUNDS = 2
PLAIN = {"range": 20.0, "sigma": 2.0}
TRUTHS = {
    "plain": PLAIN,
    "anisotropic": PLAIN | {"ratio": 2.5, "angle": 30.0},
    "barrier": PLAIN,
    "non-stationary": PLAIN | {"range_slopes": [0.3], "sigma_slopes": [-0.2]},
}


def sea(size):
    """A jittered lattice of unit edges, whose land is a pattern of long islands that covers a fifth of it."""
    side = round(size**0.5)
    vertices = np.indices((side, side + 1), float).reshape(2, -1).T
    is_inner = ((vertices > 0) & (vertices < vertices.max(axis=0))).all(axis=1)
    vertices[is_inner] += np.random.default_rng(0).uniform(-0.3, 0.3, (is_inner.sum(), 2))
    triangles = Delaunay(vertices).simplices
    east, north = vertices[triangles].mean(axis=1).T
    return vertices, triangles, np.sin(east / 4) * np.sin(north / 15) < 0.5


def model_of(name, vertices, triangles, inside):
    import sparsegmrf as sg

    mesh = sg.models.Mesh(vertices, triangles, inside=inside)
    if name == "barrier":
        return sg.models.Barrier(mesh)
    if name == "non-stationary":
        east, north = (vertices / vertices.std(axis=0)).T
        return sg.models.Matern(mesh, range_by=east - east.mean(), sigma_by=north - north.mean())
    return sg.models.Matern(mesh, anisotropic=name == "anisotropic")


def survey(name, shape):
    """As many rows as vertices, all in the water."""
    rng = np.random.default_rng(1)
    size = len(shape[0])
    points = rng.uniform(0, shape[0].max(axis=0), (2 * size, 2))
    points = points[model_of("barrier", *shape).covers(points)][:size]
    model = model_of(name, *shape)
    frame = pd.DataFrame(points, columns=["east", "north"]).assign(x=rng.standard_normal(size))
    field = model.projector(points) @ model.field(**TRUTHS[name]).sample(rng=rng)
    return frame.assign(y=0.5 * frame["x"] + field + rng.normal(0, 0.5, size))


def timed_fit(name, shape, frame):
    """The seconds from the bare mesh and the table, and the largest error of an estimate in its standard errors."""
    import sparsegmrf as sg

    start = time.perf_counter()
    fit = sg.fit("y ~ x", frame, effects={"f": sg.Effect(model_of(name, *shape), on=["east", "north"])})
    seconds = time.perf_counter() - start
    truth = {f"f.{key}": value for key, value in TRUTHS[name].items()} | {"noise.variance": 0.25}
    error = max(np.max(np.abs(fit.hyperparameters[key] - truth[key]) / fit.standard_errors[key]) for key in truth)
    assert fit.converged
    assert error < 4
    return seconds, error


def tables(size=VERTICES, rounds=ROUNDS):
    shape = sea(size)
    frames = {name: survey(name, shape) for name in TRUTHS}
    small = sea(2000)
    timed_fit("plain", small, survey("plain", small))
    runs = [[timed_fit(name, shape, frame) for name, frame in frames.items()] for _ in range(rounds)]
    best = np.min(runs, axis=0)
    rows = [
        [name, f"{seconds:.3g} s", f"**{seconds / best[0, 0]:.2f}**", f"{error:.1f}"]
        for name, (seconds, error) in zip(TRUTHS, best, strict=True)
    ]
    columns = ["field", "fit", "÷ plain", "largest error, in standard errors"]
    return table(f"Fits of spatial fields on {len(shape[0]):,} vertices", columns, rows)


if __name__ == "__main__":
    print(tables(*map(int, sys.argv[1:])))
