"""The maximum-likelihood field on a known graph, as users call it."""

from collections.abc import Set
from numbers import Real

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..._base.adjacency import GraphLike, as_adjacency, as_labelled_adjacency
from ..._base.arrays import Floats
from ..._base.labels import Labels
from ..._runtime.accuracy import collect_accuracy_warnings
from ..._runtime.blas_threads import single_threaded_blas
from ..._tables.table import Frame
from ...errors import InvalidInputError
from ...gmrf import GMRF
from ...graph import markov_graph
from .columns import as_frame, read_columns
from .lasso import GraphicalLassoResult
from .maximum_likelihood import maximise
from .pattern import Pattern

_TOL_PER_NODE = 1e-11


def fit_precision(G: GraphLike | GMRF | GraphicalLassoResult, frame: Frame | Floats) -> GMRF:
    """Fit the field of greatest likelihood whose Markov graph is G, to independent rows of data.

    Its means are the columns' means. Its variances, and its covariances on G's edges, are the data's own, with the
    divisor n. All other entries of J are zero. There may be far fewer rows than nodes.

    Newton's method finds it, at the cost of some dozens of sparse factorisations and selected inverses. Only the
    covariances on G's edges are computed from the data.

    Parameters
    ----------
    G : networkx.Graph, libpysal W or Graph, sparse matrix, array_like, GMRF or GraphicalLassoResult
        The undirected graph, whose nodes name columns. Weights are ignored. The rows of an adjacency matrix without
        labels stand for the frame's columns, in their order. A field or a result stands for its Markov graph.
    frame : DataFrame, mapping of columns or ndarray, shape (n, p)
        A row for each case. Columns that aren't nodes are ignored, and those of an array are named 0 to p − 1.

    Returns
    -------
    GMRF
        The field, with G's nodes in G's order as its labels, in the data's own units.

    Raises
    ------
    InvalidInputError
        If a node's column is absent, is constant, duplicates another, or has a value that is missing or no finite
        number. Also if the likelihood has no maximum, or if the table is a symmetric matrix.
    ConvergenceError
        If the columns are too nearly collinear for the maximum to be found.

    Notes
    -----
    A clique of k nodes needs more than k rows, and columns that are linearly independent. A graph without large cliques
    can lack a maximum too, which shows as a precision that grows without bound.

    For a complete graph, the covariance matrix is simply inverted. Trees, bands and other decomposable graphs get their
    closed form if, in G's order or a breadth-first one, each node's earlier neighbours are a clique of at most 100.

    Otherwise an ill-conditioned J, or rows that are barely enough, can take thousands of factorisations. Once a node's
    neighbours explain all but about 10⁻⁷ of its variance, the steps need dense QR, which is used while p² (p + edges)
    is below about 4 million. Larger problems then raise `ConvergenceError`.

    Examples
    --------
    >>> import networkx as nx, numpy as np, sparsegmrf as sg
    >>> a, b, c = np.random.default_rng(0).standard_normal((3, 5000)).cumsum(axis=0)
    >>> field = sg.learning.fit_precision(nx.path_graph("abc"), {"a": a, "b": b, "c": c})
    >>> field.precision.toarray().round(1)
    array([[ 2., -1.,  0.],
           [-1.,  2., -1.],
           [ 0., -1.,  1.]])
    """
    frame, names = as_frame(frame)
    adjacency, labels = _read_graph(G, names)
    columns = read_columns(frame, labels)
    n = len(labels)
    with single_threaded_blas(), collect_accuracy_warnings():
        found = maximise(columns, Pattern.of(adjacency), _TOL_PER_NODE * n)
    return columns.field(found.point.pattern.sparse(found.point.values))


def _is_edge_list(G: object, columns: int) -> bool:
    if not isinstance(G, list | tuple | Set) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in G
    ):
        return False
    # Two pairs of numbers are the adjacency matrix of two columns.
    return not (len(G) == columns == 2 and all(isinstance(entry, Real | np.bool_) for pair in G for entry in pair))


def _read_graph(G: GraphLike | GMRF | GraphicalLassoResult, names: pd.Index) -> tuple[sp.csr_array, Labels]:
    if isinstance(G, GMRF | GraphicalLassoResult):
        return as_adjacency(markov_graph(G if isinstance(G, GMRF) else G.field))
    if _is_edge_list(G, len(names)):
        raise InvalidInputError("G seems to list edges. Pass networkx.Graph(edges), and add any nodes that have none.")
    if isinstance(G, pd.DataFrame):
        return as_labelled_adjacency(G, None, G.index)
    if sp.issparse(G) or isinstance(G, np.ndarray | list):
        adjacency, _ = as_adjacency(G)
        if adjacency.shape[0] != len(names):
            raise InvalidInputError(
                f"G is a matrix with {adjacency.shape[0]:,} rows, which stand for the frame's columns, but there are "
                f"{len(names):,} of those."
            )
        return as_labelled_adjacency(adjacency, None, names)
    adjacency, labels = as_adjacency(G)
    if not len(labels):
        raise InvalidInputError("G has no nodes.")
    return adjacency, labels
