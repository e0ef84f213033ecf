"""Separation in the Markov graph, which is the global Markov property."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np

from .._base.arrays import Integers
from .._base.labels import Labels, describe
from .._native.components import component_numbers
from ..errors import InvalidInputError
from .nodes import node_matrix
from .precision import MatrixOrField, markov_precision

# What a caller may give as a set of nodes: a list or set of labels, a boolean mask, or one label.
NodeSet: TypeAlias = Iterable[Hashable] | Hashable


def separated(J: MatrixOrField, a: NodeSet, b: NodeSet, given: NodeSet = ()) -> bool:
    """Whether every path from a to b passes through `given`.

    If so, a and b are conditionally independent given those nodes. The converse can fail where paths cancel, as
    `marginally_independent` shows. It costs one pass over J. A vector node is one vertex, which blocks a path only if
    all its entries are given.

    Parameters
    ----------
    J : GMRF, sparse matrix or array_like
        A field, whose nodes are its labels, or a symmetric matrix, whose nodes are its positions.
    a, b : list, set or mask of nodes, or one node
        The two sets of nodes, which must not overlap.
    given : list, set or mask of nodes, or one node, optional
        The nodes that block a path. They must not overlap a or b. By default there are none.

    Returns
    -------
    bool
        True if no path is left between a and b.

    Raises
    ------
    UnsupportedQueryError
        If the field has constraints, under which J's zeros don't mean independence.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> chain = [[2, -1, 0], [-1, 2, -1], [0, -1, 2]]
    >>> sg.graph.separated(chain, [0], [2]), sg.graph.separated(chain, [0], [2], given=[1])
    (False, True)
    """
    precision = markov_precision(J)
    labels = precision.labels
    first, second, known = node_sets(labels, a=a, b=b, given=given)
    is_open = np.zeros(len(labels.node_names), bool)
    is_open[np.delete(labels.node_of, known)] = True
    numbers = component_numbers(node_matrix(precision), np.flatnonzero(~is_open))[labels.node_of]
    return not np.isin(numbers[first], numbers[second]).any()


def node_sets(labels: Labels, **sets: Any) -> list[Integers]:
    """The positions of sets of nodes that must not overlap. One label stands for the set of that node."""
    found: dict[str, Integers] = {}
    for name, nodes in sets.items():
        if isinstance(nodes, str) or nodes in labels.node_names or nodes in labels:
            nodes = [nodes]
        elif isinstance(nodes, set | frozenset) or (isinstance(nodes, tuple) and not nodes):
            nodes = list(nodes)
        positions = labels.positions(nodes, name)
        for other, theirs in found.items():
            if (shared := np.intersect1d(positions, theirs)).size:
                both = describe(labels.at(shared))
                raise InvalidInputError(f"{other} and {name} must not overlap, but both hold {both}.")
        found[name] = positions
    return list(found.values())
