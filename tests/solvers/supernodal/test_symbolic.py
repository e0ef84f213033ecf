"""The symbolic phase against dense elimination, however its passes are cut into spans."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import sparsegmrf as sg
from benchmarks.workloads import crossed, islands, mesh, with_covariates
from sparsegmrf._base.matrix import as_symmetric
from sparsegmrf._native import graphs
from sparsegmrf._native.graphs import graph_of, subgraph
from sparsegmrf.solvers.ordering import triangle
from sparsegmrf.solvers.ordering.etree import elimination_tree
from sparsegmrf.solvers.supernodal import layout, supernodes
from tests.matrices import definite_matrices, grid, seeds, star
from tests.solvers.supernodal.test_factor import check_against_dense, tiny_tasks

SHAPES = [
    grid(12, 13),
    grid(5, 5, 6),
    mesh(150),
    islands(3),
    star(90),
    with_covariates(grid(9, 9)),
    crossed(300, 90, 9),
]
MATRICES = definite_matrices() | st.sampled_from(SHAPES)
ORDERINGS = st.sampled_from(["amd", "dissection", "natural"]) | seeds
SPANS = st.sampled_from([5, 40, 150])


@contextmanager
def short_spans(length):
    with (
        patch.object(triangle, "ENTRIES_PER_SPAN", length),
        patch.object(supernodes, "COLUMNS_PER_SPAN", length),
        patch.object(graphs, "_ENTRIES_PER_TASK", length),
    ):
        yield


def permutation_of(J, ordering):
    if isinstance(ordering, str):
        return sg.solvers.analyze(J, ordering).permutation.astype(np.uint32)
    return np.random.default_rng(ordering).permutation(J.shape[0]).astype(np.uint32)


def filled(pattern):
    """L's pattern, by elimination."""
    lower = np.tril(pattern)
    for column in range(len(lower)):
        lower[column:, column:] |= np.outer(lower[column:, column], lower[column:, column])
    return np.tril(lower)


@given(MATRICES, ORDERINGS, SPANS, st.booleans())
def test_the_tree_and_the_counts_are_those_of_elimination(J, ordering, span, loops):
    graph = graph_of(as_symmetric(J))
    n = J.shape[0]
    if not loops:
        graph = subgraph(graph, np.arange(n, dtype=np.uint32), np.arange(n, dtype=np.int32))
    permutation = permutation_of(J, ordering)
    with sg.threads(3), short_spans(span):
        tree = elimination_tree(graph, permutation)
    pattern = J.toarray() != 0
    lower = filled(pattern[np.ix_(tree.nodes, tree.nodes)])
    below = np.tril(lower, -1)
    assert_array_equal(tree.parent, np.where(below.any(axis=0), below.argmax(axis=0), -1))
    assert_array_equal(tree.counts, lower.sum(axis=0))
    counts = filled(pattern[np.ix_(permutation, permutation)]).sum(axis=0)
    assert (tree.nnz, tree.flops) == (counts.sum(), (counts**2).sum())


@given(MATRICES, ORDERINGS, SPANS)
def test_short_spans_give_the_right_answers_and_the_same_bits_on_any_threads(J, ordering, span):
    permutation = permutation_of(J, ordering)
    with short_spans(span):
        with sg.threads(1):
            alone = sg.solvers.cholesky(J, permutation)
        with sg.threads(5):
            shared = sg.solvers.cholesky(J, permutation)
        check_against_dense(J, shared)
    assert_array_equal(shared.L.toarray(), alone.L.toarray())


@pytest.mark.slow
def test_fronts_too_large_for_short_places():
    J = grid(12, 13)
    with patch.object(layout, "LARGEST_SHORT", 5), tiny_tasks():
        factor = sg.solvers.cholesky(J)
        assert factor._decomposition.symbolic.fronts.places.dtype == np.uint32
        check_against_dense(J, factor)
