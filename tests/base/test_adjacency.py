import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from libpysal.graph import Graph
from libpysal.weights import W
from numpy.testing import assert_array_equal

import sparsegmrf as sg
from sparsegmrf._base.adjacency import as_adjacency

NEIGHBOURS = {"c": ["a"], "a": ["b", "c"], "island": [], "b": ["a"]}
WEIGHTS = {"c": [3.0], "a": [2.0, 3.0], "island": [], "b": [2.0]}
EXPECTED = np.array([[0, 3, 0, 0], [3, 0, 0, 2], [0, 0, 0, 0], [0, 2, 0, 0]])


def pysal_w(neighbours, weights=None):
    return W(neighbours, weights, id_order=list(neighbours), silence_warnings=True)


@given(st.integers(1, 25), st.integers(0, 99), st.sampled_from([int, str, lambda k: (k, "x")]), st.booleans())
def test_a_networkx_graph_agrees_with_networkx(n, seed, name, weighted):
    rng, G = np.random.default_rng(seed), nx.Graph()
    G.add_nodes_from(map(name, rng.permutation(n).tolist()))
    G.add_edges_from((name(u), name(v), {"w": rng.random()}) for u, v in nx.gnp_random_graph(n, 0.2, seed).edges)
    matrix, labels = as_adjacency(G, "w" if weighted else None)
    assert labels == list(G)
    assert isinstance(matrix, sp.csr_array)
    assert matrix.dtype == np.float64
    assert matrix.has_canonical_format
    assert_array_equal(matrix.toarray(), nx.to_numpy_array(G, weight="w" if weighted else None))


@pytest.mark.parametrize("make", [pysal_w, Graph.from_dicts])
def test_libpysal_keeps_its_order_and_is_binary_unless_asked(make):
    G = make(NEIGHBOURS, WEIGHTS)
    matrix, labels = as_adjacency(G)
    assert labels == list(NEIGHBOURS)
    assert_array_equal(matrix.toarray(), EXPECTED != 0)
    assert_array_equal(as_adjacency(G, True)[0].toarray(), EXPECTED)


@pytest.mark.parametrize("container", [np.array, np.ndarray.tolist, sp.coo_array, sp.csc_matrix, sp.lil_array])
def test_a_matrix_gives_its_values_without_its_diagonal(container):
    matrix, labels = as_adjacency(container(EXPECTED + 7 * np.eye(4, dtype=int)))
    assert labels == range(4)
    assert matrix.nnz == 4
    assert_array_equal(matrix.toarray(), EXPECTED)


def test_the_callers_matrix_is_left_alone_and_stored_zeros_are_no_edges():
    given = sp.csr_array(([1.0, 0.0, 1.0 + 1e-15], [1, 2, 0], [0, 2, 3, 3]), shape=(3, 3))
    matrix = as_adjacency(given)[0]
    assert matrix.nnz == 2
    assert matrix[0, 1] == matrix[1, 0]
    assert given.data.tolist() == [1.0, 0.0, 1.0 + 1e-15]


@pytest.mark.parametrize("kind", [nx.Graph, nx.MultiGraph, nx.DiGraph, nx.MultiDiGraph])
def test_loops_and_parallel_edges_add_nothing(kind):
    G = kind([(0, 1), (1, 0), (0, 1), (1, 1)])
    assert as_adjacency(G)[0].toarray().tolist() == [[0, 1], [1, 0]]


def test_a_loop_needs_no_weight():
    assert as_adjacency(nx.Graph([(0, 1, {"weight": 2}), (1, 1, {})]), True)[0].data.tolist() == [2, 2]


@pytest.mark.parametrize("n", [0, 2])
def test_no_edges(n):
    assert as_adjacency(nx.empty_graph(n), "w")[0].shape == (n, n)


ONE_WAY = {0: [1], 1: [0], 2: [1]}


@pytest.mark.parametrize(
    ("G", "union", "words"),
    [
        (nx.DiGraph(ONE_WAY), lambda G: G.to_undirected(), "G.to_undirected()"),
        (sp.csr_array([[0, 1, 0], [1, 0, 0], [0, 1, 0]]), lambda G: G.maximum(G.T), "G.maximum(G.T)"),
        (pysal_w(ONE_WAY), lambda G: G.symmetrize(), "G.symmetrize()"),
        (Graph.from_dicts(ONE_WAY), lambda G: G.to_W().symmetrize(), "G.to_W().symmetrize()"),
    ],
)
def test_one_way_neighbours_are_named_with_a_remedy_that_works(G, union, words):
    with pytest.raises(sg.InvalidInputError, match=r"pair \(2, 1\)") as caught:
        as_adjacency(G)
    assert words in str(caught.value)
    assert as_adjacency(union(G))[0].toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("G", "weight", "cause"),
    [
        (nx.Graph([("a", "b", {"w": -1})]), "w", r"\('a', 'b'\) is -1"),
        (nx.Graph([("a", "b", {"w": np.inf})]), "w", "is inf"),
        (nx.Graph([("a", "b", {"w": 1}), ("b", "c", {})]), "w", r"\('b', 'c'\) lacks it"),
        (nx.Graph([("a", "b", {"w": "far"})]), "w", "has 'far'"),
        (nx.Graph([("a", "b", {"w": [1, 2]})]), "w", r"has \[1, 2\]"),
        (nx.MultiGraph([("a", "b", {"w": 1})]), "w", "multigraph"),
        (nx.path_graph(2), 1.5, "name of an edge attribute"),
        (Graph.from_dicts(NEIGHBOURS).transform("r"), True, "standardised by row"),
        ([[0, 1], [2, 0]], None, r"\(0, 1\) weighs 1.0 and \(1, 0\) weighs 2.0"),
        ([[1, -1], [-1, 1]], None, "not negative"),
        ([[0, np.nan], [np.nan, 0]], None, "is nan"),
        ([[0, 1], [1, 0]], "length", "names an edge attribute"),
        ([[0, 1, 1], [1, 0, 1]], None, "square"),
        ("map.gal", None, "read_graph"),
        (5, None, "networkx graph"),
    ],
)
def test_bad_graphs_are_explained(G, weight, cause):
    with pytest.raises(sg.InvalidInputError, match=cause):
        as_adjacency(G, weight)
