"""The Markov graph has one vertex for each vector node."""

from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

import sparsegmrf as sg
from tests.matrices import seeds
from tests.vector_fields import NAMINGS, entries_of, random_terms, some_sizes


def sparse_field(sizes, names, seed):
    """Its blocks have few nonzeros or none. It comes with the graph of those that have some."""
    rng = np.random.default_rng(seed)
    terms = sg.Potentials(names, size=sizes).add_nodes(names, 50.0, 1.0)
    G = nx.empty_graph(names)
    for i, j in combinations(range(len(names)), 2):
        coupling = rng.random((sizes[i], sizes[j])) < 0.3 / (sizes[i] * sizes[j])
        terms.add_edges([names[i]], [names[j]], coupling)
        if coupling.any():
            G.add_edge(names[i], names[j])
    return terms.build(), G


@settings(max_examples=25)
@given(some_sizes(), NAMINGS, seeds)
def test_the_structure_is_that_of_the_graph_of_nonzero_blocks(sizes, naming, seed):
    names = [naming(i) for i in range(len(sizes))]
    field, G = sparse_field(sizes, names, seed)
    drawn = sg.graph.markov_graph(field)
    assert list(drawn) == names
    assert set(map(frozenset, drawn.edges)) == set(map(frozenset, G.edges))
    assert [set(part) for part in sg.graph.components(field)] == list(nx.connected_components(G))
    a, b, c = names[:3]
    assert sg.graph.markov_blanket(field, a) == [name for name in names if name in G[a]]
    assert sg.graph.separated(field, a, b, given=c) != nx.has_path(nx.restricted_view(G, [c], []), a, b)
    first, second, *_ = entries_of(sizes)
    covariance = np.linalg.inv(field.precision.toarray())[np.ix_(first, second)]
    assert sg.graph.marginally_independent(field, a, b, tol=0) != covariance.any()


@settings(max_examples=25)
@given(some_sizes(), seeds)
def test_a_graph_leads_back_to_its_field_in_any_order_of_nodes(sizes, seed):
    field = random_terms(sizes, seed, loops=2).build()
    G = sg.graph.markov_graph(field)
    backwards = nx.Graph()
    backwards.add_nodes_from(reversed(list(G.nodes(data=True))))
    backwards.add_edges_from(G.edges(data=True))
    again = sg.Potentials.from_networkx(backwards).build()
    order = np.concatenate(entries_of(sizes)[::-1])
    assert again.labels == [field.labels[k] for k in order]
    assert_array_equal(again.precision.toarray(), field.precision.toarray()[np.ix_(order, order)])
    assert_array_equal(again.potential, field.potential[order])


def test_a_graph_of_blocks_must_give_each_size_and_each_blocks_rows():
    G = sg.graph.markov_graph(random_terms([2, 2, 2], 0).build())
    with pytest.raises(sg.InvalidInputError, match="needs an attribute 'rows'"):
        sg.Potentials.from_networkx(nx.relabel_nodes(G, str))
    G.add_node("new")
    with pytest.raises(sg.InvalidInputError, match="'new' needs a square matrix"):
        sg.Potentials.from_networkx(G)


def chain():
    return sg.Potentials(3, size=2).add_nodes([0], 1.0).add_differences([1, 2], [0, 1], [[2, 1], [1, 2]]).build()


def test_a_node_blocks_a_path_only_if_all_its_entries_are_given():
    assert sg.graph.separated(chain(), [(0, 1)], 2, given=[(1, 0), (1, 1)])
    assert not sg.graph.separated(chain(), 0, 2, given=(1, 0))
    with pytest.raises(sg.InvalidInputError, match="must not overlap"):
        sg.graph.separated(chain(), 0, (0, 1))


@settings(max_examples=25)
@given(some_sizes(), seeds)
def test_the_walk_radius_is_that_of_the_canonical_correlations(sizes, seed):
    field = random_terms(sizes, seed, loops=3).build()
    J = field.precision.toarray()
    correlations = np.zeros((len(sizes), len(sizes)))
    for (i, a), (j, b) in combinations(enumerate(entries_of(sizes)), 2):
        there = np.linalg.solve(J[np.ix_(a, a)], J[np.ix_(a, b)])
        back = np.linalg.solve(J[np.ix_(b, b)], J[np.ix_(b, a)])
        correlations[j, i] = np.sqrt(np.abs(np.linalg.eigvals(there @ back)).max())
    assert_allclose(sg.graph.walk_radius(field), np.linalg.eigvalsh(correlations)[-1], rtol=1e-6)


def test_the_walk_radius_names_a_node_whose_own_block_is_not_definite():
    with pytest.raises(sg.InvalidInputError, match="node 'b'"):
        sg.graph.walk_radius(sg.Potentials(["a", "b"], size=2).add_nodes(["a"], 1.0).build())
