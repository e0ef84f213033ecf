"""Graphs on which orderings differ, as definite matrices."""

import networkx as nx
import numpy as np
import scipy.sparse as sp
from hypothesis import strategies as st

from benchmarks import workloads


def of_edges(n, u, v):
    apart = u != v
    return workloads.shifted(workloads.laplacian(n, u[apart], v[apart]))


def expander(n):
    rng = np.random.default_rng(0)
    return of_edges(n, np.tile(np.arange(n), 3), np.concatenate([rng.permutation(n) for _ in range(3)]))


def preferential(n):
    return of_edges(n, *np.array(nx.barabasi_albert_graph(n, 2, seed=0).edges()).T)


def communities(count, size):
    """Random graphs that one edge in a hundred joins."""
    rng = np.random.default_rng(0)
    n = count * size
    u = rng.integers(n, size=4 * n)
    within = u // size * size + rng.integers(size, size=4 * n)
    return of_edges(n, u, np.where(rng.random(4 * n) < 0.01, rng.integers(n, size=4 * n), within))


def with_unknowns(J, size):
    return sp.kron(J, np.ones((size, size)) + np.eye(size), format="csr")


@st.composite
def medleys(draw):
    """Shuffled unions of meshes, hubs, cliques and lone nodes, with a few edges across."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    makers = [
        lambda: workloads.mesh(int(rng.integers(10, 600))),
        lambda: with_unknowns(workloads.mesh(int(rng.integers(10, 250))), 3),
        lambda: workloads.crossed(600, 300, int(rng.integers(2, 12))),
        lambda: with_unknowns(sp.eye_array(2), int(rng.integers(2, 60))),
        lambda: sp.eye_array(int(rng.integers(1, 300))),
        lambda: expander(int(rng.integers(10, 400))),
    ]
    J = sp.block_diag([make() for make in draw(st.lists(st.sampled_from(makers), min_size=1, max_size=4))], "csr")
    n = J.shape[0]
    J = J + of_edges(n, *rng.integers(n, size=(2, draw(st.sampled_from([0, 3, 50])))))
    order = rng.permutation(n)
    return J[order][:, order]
