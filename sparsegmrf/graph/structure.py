"""The Markov graph, which has an edge wherever Jᵢⱼ isn't zero. A stored zero is no edge.

A vector node is one vertex, and two are joined unless their whole block of J is zero.
"""

from collections.abc import Hashable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.arrays import Floats, offsets, ranges
from .._base.vector_labels import VectorLabels
from .._native.components import component_numbers
from ..errors import InvalidInputError
from ..gmrf import GMRF
from ..gmrf.precision import Precision
from .nodes import block_list, edges_of, node_matrix
from .precision import MatrixOrField, markov_precision

if TYPE_CHECKING:
    import networkx as nx


def markov_graph(J: MatrixOrField) -> "nx.Graph":
    """The pairwise Markov graph of a matrix or a field, with its potentials.

    `Potentials.from_networkx` is the way back. networkx keeps a dictionary for each node and edge, so on a large
    field prefer this package's other functions, which build no graph.

    Parameters
    ----------
    J : GMRF, sparse matrix or array_like
        A field, whose nodes are its labels, or a symmetric matrix, whose nodes are its positions.

    Returns
    -------
    networkx.Graph
        Its nodes, in node order, have the attributes ``precision`` (Jᵢᵢ) and ``potential`` (hᵢ), and its edges have
        ``coupling`` (Jᵢⱼ). For vector nodes those are arrays, and an edge's ``rows`` names the node i.

    Raises
    ------
    UnsupportedQueryError
        If the field has constraints, under which J's zeros don't mean independence.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> list(sg.graph.markov_graph([[2, -1, 0], [-1, 2, -1], [0, -1, 2]]).edges(data="coupling"))
    [(0, 1, -1.0), (1, 2, -1.0)]
    """
    import networkx as nx  # slow to load, and needed only here

    precision = markov_precision(J)
    graph = nx.Graph()
    matrix = precision.matrix
    labels = precision.labels
    potentials = J._h if isinstance(J, GMRF) else np.zeros(matrix.n)
    if any(label is None for label in labels.node_names):
        raise InvalidInputError("networkx does not allow None as a node's label.")
    if isinstance(labels, VectorLabels):
        _add_blocks(graph, precision, potentials)
        return graph
    terms = zip(labels, matrix.diagonal().tolist(), potentials.tolist(), strict=True)
    graph.add_nodes_from((label, {"precision": a, "potential": b}) for label, a, b in terms)
    rows = matrix.rows()
    upper = (rows < matrix.indices) & (matrix.data != 0)
    edges = zip(labels.at(rows[upper]), labels.at(matrix.indices[upper]), matrix.data[upper].tolist(), strict=True)
    graph.add_weighted_edges_from(edges, weight="coupling")
    return graph


def _add_blocks(graph: Any, precision: Precision, h: Floats) -> None:
    labels = precision.labels
    names = labels.node_names
    every = np.arange(len(names))
    potentials = np.split(h[labels.node_entries], offsets(labels.node_sizes)[1:])[:-1]
    own = zip(names, block_list(precision, every, every), potentials, strict=True)
    graph.add_nodes_from((name, {"precision": P, "potential": b}) for name, P, b in own)
    u, v = edges_of(node_matrix(precision))
    edges = zip(names.at(u), names.at(v), block_list(precision, u, v), strict=True)
    graph.add_edges_from((first, second, {"coupling": C, "rows": first}) for first, second, C in edges)


def markov_blanket(J: MatrixOrField, node: Hashable) -> list[Hashable]:
    """A node's neighbours, given which it is independent of all the other nodes.

    For a field it reads only the node's own rows of J.

    Parameters
    ----------
    J : GMRF, sparse matrix or array_like
        A field, whose nodes are its labels, or a symmetric matrix, whose nodes are its positions.
    node : hashable
        The node's label.

    Returns
    -------
    list
        The neighbours' labels, in node order.

    Raises
    ------
    UnsupportedQueryError
        If the field has constraints, under which J's zeros don't mean independence.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.graph.markov_blanket([[2, -1, 0], [-1, 2, -1], [0, -1, 2]], 1)
    [0, 2]
    """
    precision = markov_precision(J)
    matrix = precision.matrix
    labels = precision.labels
    position = labels.node_names.positions([node], "node", masks=False)[0]
    rows = labels.positions([node], "node", masks=False)
    slots = ranges(matrix.indptr[rows], matrix.indptr[rows + 1] - matrix.indptr[rows])
    neighbours = matrix.indices[slots[matrix.data[slots] != 0]]
    if isinstance(labels, VectorLabels):
        neighbours = np.unique(labels.node_of[neighbours])
    return labels.node_names.at(neighbours[neighbours != position])


def components(J: MatrixOrField) -> list[list[Hashable]]:
    """The connected components of the Markov graph, which are independent of each other.

    It costs one pass over J.

    Parameters
    ----------
    J : GMRF, sparse matrix or array_like
        A field, whose nodes are its labels, or a symmetric matrix, whose nodes are its positions.

    Returns
    -------
    list of lists
        The labels of each component in node order. The lists are in the order of their first nodes.

    Raises
    ------
    UnsupportedQueryError
        If the field has constraints, under which J's zeros don't mean independence.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.graph.components([[2, 0, -1], [0, 2, 0], [-1, 0, 2]])
    [[0, 2], [1]]
    """
    precision = markov_precision(J)
    numbers = component_numbers(node_matrix(precision))
    members = precision.labels.node_names.at(np.argsort(numbers, kind="stable"))
    bounds = offsets(np.bincount(numbers)).tolist()
    return [members[low:high] for low, high in pairwise(bounds)]
