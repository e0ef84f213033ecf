"""The Markov graph, which has an edge wherever Jᵢⱼ isn't zero. A stored zero is no edge."""

from collections.abc import Hashable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.arrays import offsets
from .._native.components import component_numbers
from ..errors import InvalidInputError
from .subject import Field, markov_precision, node_sets

if TYPE_CHECKING:
    import networkx as nx


def markov_graph(J: Any) -> "nx.Graph":
    """The pairwise Markov graph of a matrix or a field, with its potentials.

    Nodes, in node order, have the attributes ``precision`` (Jᵢᵢ) and ``potential`` (hᵢ), and edges have
    ``coupling`` (Jᵢⱼ). `Potentials.from_networkx` is the way back. networkx keeps a dictionary for each node
    and edge, so on a large field prefer this module's other functions, which build no graph.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> list(sg.graph.markov_graph([[2, -1, 0], [-1, 2, -1], [0, -1, 2]]).edges(data="coupling"))
    [(0, 1, -1.0), (1, 2, -1.0)]
    """
    import networkx as nx  # slow to load, and needed only here

    precision, graph = markov_precision(J), nx.Graph()
    matrix, labels = precision.matrix, precision.labels
    potentials = J._h if isinstance(J, Field) else np.zeros(matrix.n)
    terms = zip(labels, matrix.diagonal().tolist(), potentials.tolist(), strict=True)
    if any(label is None for label in labels):
        raise InvalidInputError("networkx does not allow None as a node's label.")
    graph.add_nodes_from((label, {"precision": a, "potential": b}) for label, a, b in terms)
    rows = matrix.rows()
    upper = (rows < matrix.indices) & (matrix.data != 0)
    edges = zip(labels.at(rows[upper]), labels.at(matrix.indices[upper]), matrix.data[upper].tolist(), strict=True)
    graph.add_weighted_edges_from(edges, weight="coupling")
    return graph


def markov_blanket(J: Any, node: Hashable) -> list[Hashable]:
    """A node's neighbours, in node order. Given them, it is independent of all the other nodes.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.graph.markov_blanket([[2, -1, 0], [-1, 2, -1], [0, -1, 2]], 1)
    [0, 2]
    """
    precision = markov_precision(J)
    matrix, position = precision.matrix, precision.labels.positions([node], "node", masks=False)[0]
    row = slice(matrix.indptr[position], matrix.indptr[position + 1])
    neighbours = matrix.indices[row]
    return precision.labels.at(neighbours[(matrix.data[row] != 0) & (neighbours != position)])


def separated(J: Any, a: Any, b: Any, given: Any = ()) -> bool:
    """Whether every path from a to b passes through `given`. If so, a and b are independent given those nodes.

    Each of the three is a list, set or mask of nodes, or one node, and they must not overlap. It costs one pass
    over J. The converse can fail where paths cancel, as `marginally_independent` shows.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> chain = [[2, -1, 0], [-1, 2, -1], [0, -1, 2]]
    >>> sg.graph.separated(chain, [0], [2]), sg.graph.separated(chain, [0], [2], given=[1])
    (False, True)
    """
    precision = markov_precision(J)
    first, second, barred = node_sets(precision.labels, a=a, b=b, given=given)
    numbers = component_numbers(precision.matrix, barred)
    return not np.isin(numbers[first], numbers[second]).any()


def components(J: Any) -> list[list[Hashable]]:
    """The connected components, which are independent of each other, as lists of nodes.

    Each list is in node order, and the lists are in the order of their first nodes.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.graph.components([[2, 0, -1], [0, 2, 0], [-1, 0, 2]])
    [[0, 2], [1]]
    """
    precision = markov_precision(J)
    numbers = component_numbers(precision.matrix)
    members, bounds = precision.labels.at(np.argsort(numbers, kind="stable")), offsets(np.bincount(numbers)).tolist()
    return [members[low:high] for low, high in pairwise(bounds)]
