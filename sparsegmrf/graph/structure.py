"""The Markov graph, which has an edge wherever Jᵢⱼ isn't zero. A stored zero is no edge."""

from collections.abc import Hashable
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from .._base.arrays import offsets
from .._native.components import component_numbers
from ..errors import InvalidInputError
from ..gmrf import GMRF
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
        ``coupling`` (Jᵢⱼ).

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
    terms = zip(labels, matrix.diagonal().tolist(), potentials.tolist(), strict=True)
    if any(label is None for label in labels):
        raise InvalidInputError("networkx does not allow None as a node's label.")
    graph.add_nodes_from((label, {"precision": a, "potential": b}) for label, a, b in terms)
    rows = matrix.rows()
    upper = (rows < matrix.indices) & (matrix.data != 0)
    edges = zip(labels.at(rows[upper]), labels.at(matrix.indices[upper]), matrix.data[upper].tolist(), strict=True)
    graph.add_weighted_edges_from(edges, weight="coupling")
    return graph


def markov_blanket(J: MatrixOrField, node: Hashable) -> list[Hashable]:
    """A node's neighbours, given which it is independent of all the other nodes.

    For a field it reads only one row of J.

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
    position = precision.labels.positions([node], "node", masks=False)[0]
    row = slice(matrix.indptr[position], matrix.indptr[position + 1])
    neighbours = matrix.indices[row]
    return precision.labels.at(neighbours[(matrix.data[row] != 0) & (neighbours != position)])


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
    numbers = component_numbers(precision.matrix)
    members = precision.labels.at(np.argsort(numbers, kind="stable"))
    bounds = offsets(np.bincount(numbers)).tolist()
    return [members[low:high] for low, high in pairwise(bounds)]
