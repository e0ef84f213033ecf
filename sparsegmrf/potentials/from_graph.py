"""The terms that a networkx graph holds."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._base.arrays import as_floats
from .._base.labels import as_labels
from .._base.vector_labels import VectorLabels
from ..errors import InvalidInputError
from .scalar import ScalarTerms
from .terms import Terms
from .vector import VectorTerms


def terms_of_graph(G: Any) -> Terms:
    if not hasattr(G, "is_directed"):
        raise InvalidInputError(f"G must be a networkx graph, not a {type(G).__name__}.")
    if G.is_directed():
        raise InvalidInputError(
            f"G is a directed graph ({type(G).__name__}), but a Markov graph is undirected. "
            "If its directions mean nothing, pass G.to_undirected()."
        )
    names = as_labels(list(G))
    edges = list(G.edges(data="coupling"))
    for u, v, coupling in edges:
        if coupling is None:
            raise InvalidInputError(f"The edge between {u!r} and {v!r} has no attribute 'coupling'.")
    precisions = [value for _, value in G.nodes(data="precision", default=0.0)]
    potentials = [value for _, value in G.nodes(data="potential", default=0.0)]
    terms: Terms = ScalarTerms(names)
    if any(getattr(value, "ndim", 0) == 2 for value in precisions):
        sizes = [_size(node, value) for node, value in zip(names, precisions, strict=True)]
        terms = VectorTerms(VectorLabels.of_sizes(names, sizes))
        potentials = [np.full(d, b) if np.isscalar(b) else b for b, d in zip(potentials, sizes, strict=True)]
        edges = [_oriented(u, v, attributes) for u, v, attributes in G.edges(data=True)]
    terms.add_nodes(np.ones(len(G), bool), precisions, potentials)
    u, v, couplings = ([edge[part] for edge in edges] for part in range(3))
    terms.add_edges(u, v, couplings, masks=False)
    return terms


def _size(node: Hashable, precision: Any) -> int:
    block = as_floats(precision, f"The precision of node {node!r}")
    if block.ndim != 2:
        raise InvalidInputError(
            f"Other nodes of G are vectors, so node {node!r} needs a square matrix as its precision, to give its size."
        )
    return len(block)


def _oriented(u: Hashable, v: Hashable, attributes: dict[str, Any]) -> tuple[Hashable, Hashable, Any]:
    """An edge as the node of its block's rows, the node of its columns, and the block."""
    rows = attributes.get("rows")
    if rows not in (u, v):
        raise InvalidInputError(
            f"The edge between {u!r} and {v!r} needs an attribute 'rows' that names one of them: the node whose "
            "entries are the rows of its coupling."
        )
    return rows, v if rows == u else u, attributes["coupling"]
