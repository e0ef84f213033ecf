"""A matrix or a field, as this package's functions see it."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from .._base.arrays import Floats, Integers
from .._base.labels import Labels, as_labels, describe, labels_of_matrix
from .._base.matrix import as_symmetric
from ..errors import InvalidInputError, UnsupportedQueryError
from ..gmrf.precision import Precision
from ..solvers.choice import Automatic


@runtime_checkable
class Field(Protocol):
    _precision: Precision
    _h: Floats


def markov_precision(J: Any, *, names_nodes: bool = True) -> Precision:
    """For queries that read independence off J."""
    precision = precision_of(J, names_nodes=names_nodes)
    if precision.subspace:
        raise UnsupportedQueryError(
            "The field has constraints, which make nodes dependent where J has zeros. For the structure of J "
            "itself, pass field.precision. For dependence under the constraints, use field.cov(nodes)."
        )
    return precision


def precision_of(J: Any, *, names_nodes: bool = True) -> Precision:
    """If neither the question nor the answer names a node, a table loses nothing with its index."""
    if isinstance(J, Field):
        return J._precision
    if hasattr(J, "is_directed"):
        kind = "a directed networkx graph" if J.is_directed() else "a networkx graph"
        raise InvalidInputError(
            f"J must be a matrix or a field, not {kind}. "
            "sparsegmrf.Potentials.from_networkx(G).build() makes a field of an undirected one."
        )
    matrix = as_symmetric(J)
    labels = as_labels(matrix.n)
    if names_nodes:
        labels = labels_of_matrix(J, matrix.n, "J", None, "pass sparsegmrf.GMRF(J, labels={})")
    return Precision(matrix, labels, Automatic())


def node_sets(labels: Labels, **sets: Any) -> list[Integers]:
    """The positions of sets of nodes that must not overlap. One label stands for the set of that node."""
    found: dict[str, Integers] = {}
    for name, nodes in sets.items():
        if isinstance(nodes, str) or nodes in labels:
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
