import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components

import sparsegmrf as sg
from benchmarks import workloads
from sparsegmrf._native.graphs import Graph
from sparsegmrf.solvers.ordering.bisection import MOST_TRIALS, bisect, workspace_for
from sparsegmrf.solvers.ordering.coarsening import coarsen
from sparsegmrf.solvers.ordering.twins import first_twins
from tests.backends import require
from tests.matrices import grid
from tests.solvers.ordering.graphs import communities, medleys, of_edges, preferential, with_unknowns


def adjacency(J):
    edges = sp.csr_array(sp.triu(J, 1) + sp.tril(J, -1) != 0)
    return edges, Graph(edges.indptr.astype(np.uint32), edges.indices.astype(np.uint32))


def flops(J, ordering):
    return sg.solvers.analyze(J, ordering).flops


@settings(max_examples=12)
@given(medleys())
def test_the_factor_agrees_with_dense_algebra(J):
    factor = sg.solvers.cholesky(J, "multilevel")
    assert_array_equal(np.sort(factor.analysis.permutation), np.arange(J.shape[0]))
    assert factor.logdet() == pytest.approx(np.linalg.slogdet(J.toarray())[1])


@settings(max_examples=12)
@given(medleys())
def test_no_edge_crosses_a_separator_and_the_workspace_is_left_clear(J):
    edges, graph = adjacency(J)
    n = J.shape[0]
    hierarchy, _ = coarsen(graph, np.ones(n, np.int32))
    work = workspace_for(hierarchy)
    members = np.arange(n, dtype=np.uint32)
    # The second and third cuts use only a part of each cluster.
    for _ in range(3):
        before = np.sort(members)
        near, far = bisect(hierarchy, work, members, MOST_TRIALS)
        assert_array_equal(np.sort(members), before)
        assert edges[members[:near]][:, members[near : near + far]].nnz == 0
        assert not work.sides.any()
        assert not work.refinement.weight.any()
        members = members[: max(near, 1)]


def test_each_level_is_the_quotient_of_the_one_below():
    edges, graph = adjacency(workloads.mesh(3000))
    hierarchy, _ = coarsen(graph, np.ones(3000, np.int32))
    levels = sp.csr_array((np.ones(len(hierarchy.graph.neighbours)), *hierarchy.graph[::-1]))
    count, level = connected_components(levels)
    assert_array_equal(np.bincount(level, hierarchy.weight), [3000] * count)
    assert np.bincount(level)[-1] <= 20
    below = np.flatnonzero(hierarchy.cluster)
    P = sp.csr_array((np.ones(len(below)), (below, hierarchy.cluster[below])), shape=levels.shape)
    quotient, _ = adjacency(P.T @ levels @ P)
    assert (quotient[3000:] != levels[3000:]).nnz == 0
    assert (edges != levels[:3000, :3000]).nnz == 0


@settings(max_examples=12)
@given(medleys())
def test_twins_are_the_nodes_with_equal_rows(J):
    _, first, group = np.unique(J.toarray() != 0, axis=0, return_index=True, return_inverse=True)
    assert_array_equal(first_twins(adjacency(J)[1]), first[group.ravel()])


@pytest.mark.parametrize(
    "build",
    [
        lambda: workloads.mesh(30_000),
        lambda: workloads.squared(workloads.mesh(12_000)),
        lambda: workloads.space_time_mesh(8, 1000),
        lambda: workloads.mesh(10_000, dimension=3),
        lambda: with_unknowns(workloads.mesh(3000, dimension=3), 4),
        pytest.param(lambda: sp.kron(sp.eye_array(70), grid(14, 14, 14), format="csr"), marks=pytest.mark.slow),
        lambda: preferential(5000),
        lambda: communities(8, 600),
    ],
    ids=["mesh", "power", "kronecker", "3-D", "unknowns", "replicates", "hubs", "communities"],
)
def test_it_rivals_metis(build):
    require("pymetis")
    J = build()
    assert flops(J, "multilevel") <= 1.15 * flops(J, "metis")


def test_the_order_is_the_same_on_any_number_of_threads():
    J = workloads.mesh(50_000)
    orders = []
    for count in 1, 2, 7:
        with sg.threads(count):
            orders.append(sg.solvers.analyze(J, "multilevel").permutation)
    assert_array_equal(orders[0], orders[1])
    assert_array_equal(orders[0], orders[2])


@pytest.mark.parametrize(
    "build",
    [
        lambda: sp.eye_array(100_000, format="csr"),
        lambda: with_unknowns(sp.eye_array(50_000), 2),
        lambda: with_unknowns(sp.eye_array(10), 250),
        lambda: of_edges(60_000, np.arange(60_000), np.arange(60_000) // 500 * 500),
    ],
    ids=["lone nodes", "pairs", "cliques", "stars"],
)
def test_graphs_that_need_no_fill_get_none(build):
    J = build()
    factor = sg.solvers.cholesky(J, "multilevel")
    assert factor.analysis.nnz == sp.tril(J).nnz
    assert_allclose(factor.solve(J @ np.ones(J.shape[0])), 1)
