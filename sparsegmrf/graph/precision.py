"""The precision matrix and the labels behind an argument J, which is a matrix or a field."""

from typing import TypeAlias

from .._base.labels import as_labels, labels_of_matrix
from .._base.matrix import MatrixLike, as_symmetric
from ..errors import InvalidInputError, UnsupportedQueryError
from ..gmrf import GMRF
from ..gmrf.precision import Precision
from ..solvers.choice import Automatic

# What each function of this package takes as J.
MatrixOrField: TypeAlias = MatrixLike | GMRF


def markov_precision(J: MatrixOrField, *, names_nodes: bool = True) -> Precision:
    """`precision_of` for a query that reads independence off J's zeros, which constraints would make wrong."""
    precision = precision_of(J, names_nodes=names_nodes)
    if precision.subspace:
        raise UnsupportedQueryError(
            "The field has constraints, which make nodes dependent where J has zeros. For the structure of J "
            "itself, pass field.precision. For dependence under the constraints, use field.cov(nodes)."
        )
    return precision


def precision_of(J: MatrixOrField, *, names_nodes: bool = True) -> Precision:
    """A field's own precision, or that of a matrix, which is checked and copied.

    A table's nodes are its positions, so its index draws a warning. Pass `names_nodes=False` to leave that out where
    neither the question nor the answer names a node.
    """
    if isinstance(J, GMRF):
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
