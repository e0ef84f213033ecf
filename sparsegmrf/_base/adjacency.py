"""The one form in which a neighbourhood graph travels inside the package: a weight matrix, and labels."""

from collections.abc import Collection, Sequence
from itertools import chain
from operator import itemgetter, methodcaller
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
import scipy.sparse as sp

from ..errors import InvalidInputError
from .arrays import Floats, Integers, as_floats
from .labels import Labels, as_labels, labels_of_matrix, optional_labels
from .matrix import ASYMMETRY_TOLERANCE, MatrixLike, as_square

if TYPE_CHECKING:
    import libpysal  # type: ignore[import-not-found, import-untyped, unused-ignore]
    import networkx as nx

# What a caller may give as a neighbourhood graph.
GraphLike: TypeAlias = Union["nx.Graph", "libpysal.weights.W", "libpysal.graph.Graph", MatrixLike]

# For each kind of graph, the call that makes one-way neighbours mutual.
_UNION = {
    "networkx": "G.to_undirected()",
    "libpysal W": "G.symmetrize()",
    "libpysal Graph": "G.to_W().symmetrize()",
    "matrix": "G.maximum(G.T), or numpy.maximum(G, G.T) for a dense array",
}


def as_adjacency(G: GraphLike, weight: str | bool | None = None) -> tuple[sp.csr_array, Labels]:
    """A graph's weights, as a new canonical, exactly symmetric matrix with positive entries, and its labels.

    A node is never its own neighbour, so self-loops and a matrix's diagonal are left out. A weight of zero is no
    edge. Parallel edges count once, and can't carry weights. Asymmetry at the level of rounding is averaged.

    Parameters
    ----------
    G : networkx graph, libpysal W or Graph, sparse matrix or array_like
        The nodes are `list(G)`, libpysal's ids in its order, or a matrix's positions.
    weight : str or bool, optional
        The edge attribute of a networkx graph that holds its weights, where True means "weight". For libpysal,
        True takes its weights. By default each edge weighs 1, but a matrix's values are always weights.

    Examples
    --------
    >>> import networkx as nx
    >>> W, labels = as_adjacency(nx.Graph([("b", "a", {"length": 2.5})]), weight="length")
    >>> W.toarray().tolist(), labels
    ([[0.0, 2.5], [2.5, 0.0]], ['b', 'a'])
    """
    return _read(G, weight, None, "pass networkx.from_pandas_adjacency of a DataFrame whose index they are")


def as_labelled_adjacency(G: GraphLike, weight: str | bool | None, labels: Any) -> tuple[sp.csr_array, Labels]:
    """`as_adjacency` for a call that has the argument `labels`, which names a matrix's rows."""
    return _read(G, weight, optional_labels(labels), "pass labels={}")


def _read(G: Any, weight: Any, given: Labels | None, remedy: str) -> tuple[sp.csr_array, Labels]:
    attribute = weight_attribute(weight)
    if hasattr(G, "is_multigraph"):
        kind = "networkx"
        entries, labels = _from_networkx(G, attribute)
    elif hasattr(G, "id_order") and hasattr(G, "neighbors"):
        kind = "libpysal W"
        entries, labels = _from_weights(G, bool(attribute))
    elif hasattr(G, "unique_ids") and hasattr(G, "adjacency"):
        kind = "libpysal Graph"
        entries, labels = _from_table(G, bool(attribute))
    else:
        kind = "matrix"
        entries, labels = _from_matrix(G, given, remedy)
    if given is not None and given is not labels and given != labels:
        raise InvalidInputError(
            f"labels names a matrix's rows, but G has labels of its own: {labels!r}. Leave it out, or relabel G."
        )
    if kind != "networkx" and attribute not in (None, "weight"):
        raise InvalidInputError(f"weight={weight!r} names an edge attribute, which a {kind} lacks. Use weight=True.")

    rows = entries.row
    columns = entries.col
    values = entries.data
    if not (kept := (rows != columns) & (values != 0)).all():
        rows = rows[kept]
        columns = columns[kept]
        values = values[kept]
    if (wrong := np.flatnonzero(~(np.isfinite(values) & (values > 0)))).size:
        k = wrong[0]
        pair = f"({labels.name(rows[k])}, {labels.name(columns[k])})"
        raise InvalidInputError(f"G's weights must be finite and not negative, but that of {pair} is {values[k]}.")
    matrix = sp.coo_array((values, (rows, columns)), shape=entries.shape).tocsr()
    if kind != "matrix" and not attribute:
        matrix.data[:] = 1.0
    return _symmetric(matrix, labels, _UNION[kind]), labels


def weight_attribute(weight: Any) -> str | None:
    """The edge attribute that an argument `weight` names."""
    if weight is None or isinstance(weight, bool | np.bool_):
        return "weight" if weight else None
    if not isinstance(weight, str) or not weight:
        raise InvalidInputError(f"weight must be the name of an edge attribute, True or None, not {weight!r}.")
    return weight


def _from_networkx(G: Any, attribute: str | None) -> tuple[sp.coo_array, Labels]:
    nodes = list(G)
    labels = as_labels(nodes)
    neighbours = list(map(dict(G.adjacency()).__getitem__, nodes))
    rows, columns = _pairs(labels, neighbours)
    if attribute is None:
        return _entries(np.ones(len(rows)), rows, columns, labels)
    if G.is_multigraph():
        raise InvalidInputError(
            "G is a multigraph, whose parallel edges leave a pair's weight open. Merge them into a networkx.Graph."
        )
    edges = list(chain.from_iterable(map(methodcaller("values"), neighbours)))
    loops = rows == columns
    for k in np.flatnonzero(loops).tolist():
        edges[k] = {attribute: 0.0}
    try:
        values = as_floats(list(map(itemgetter(attribute), edges)), "weight")
    except (KeyError, InvalidInputError):
        values = None
    if values is None or values.shape != rows.shape:
        k = next(k for k, edge in enumerate(edges) if not _is_number(edge.get(attribute)))
        fault = f"has {edges[k][attribute]!r}" if attribute in edges[k] else "lacks it"
        raise InvalidInputError(
            f"Every edge needs a number as its attribute {attribute!r}, but "
            f"({labels.name(rows[k])}, {labels.name(columns[k])}) {fault}."
        )
    return _entries(values, rows, columns, labels)


def _is_number(value: Any) -> bool:
    try:
        return value is not None and as_floats(value, "weight").ndim == 0
    except InvalidInputError:
        return False


def _from_weights(W: Any, weighted: bool) -> tuple[sp.coo_array, Labels]:
    ids = list(W.id_order)
    labels = as_labels(ids)
    rows, columns = _pairs(labels, list(map(W.neighbors.__getitem__, ids)))
    if not weighted:
        return _entries(np.ones(len(rows)), rows, columns, labels)
    values = as_floats(list(chain.from_iterable(map(W.weights.__getitem__, ids))), "G's weights")
    if values.shape != rows.shape:
        raise InvalidInputError(f"G lists {len(rows):,} neighbours, but {values.size:,} weights.")
    return _entries(values, rows, columns, labels)


def _from_table(graph: Any, weighted: bool) -> tuple[sp.coo_array, Labels]:
    labels = as_labels(graph.unique_ids)
    table = graph.adjacency
    rows, columns = (labels.positions(table.index.get_level_values(level), "G", masks=False) for level in (0, 1))
    values = as_floats(table.to_numpy(), "G's weights")
    return _entries(values if weighted else (values != 0).astype(np.float64), rows, columns, labels)


def _from_matrix(G: Any, labels: Labels | None, remedy: str) -> tuple[sp.coo_array, Labels]:
    if isinstance(G, str | dict) or not (hasattr(G, "shape") or isinstance(G, Sequence)) or hasattr(G, "geometry"):
        raise InvalidInputError(
            f"G must be a networkx graph, a libpysal W or Graph, or a square matrix, not a {type(G).__name__}. "
            "sparsegmrf.io.read_graph(path) reads a file."
        )
    matrix = as_square(G, "G")
    return matrix.tocoo(), labels_of_matrix(G, matrix.shape[0], "G", labels, remedy)


def _pairs(labels: Labels, neighbours: list[Collection[Any]]) -> tuple[Integers, Integers]:
    """The positions of each node and its neighbours, from one collection of labels for each node."""
    degrees = np.fromiter(map(len, neighbours), np.int64, len(neighbours))
    named = np.fromiter(chain.from_iterable(neighbours), np.asarray(labels).dtype, degrees.sum())
    return np.repeat(np.arange(len(labels)), degrees), labels.positions(named, "G", masks=False)


def _entries(values: Floats, rows: Integers, columns: Integers, labels: Labels) -> tuple[sp.coo_array, Labels]:
    return sp.coo_array((values, (rows, columns)), shape=(len(labels), len(labels))), labels


def _symmetric(matrix: sp.csr_array, labels: Labels, union: str) -> sp.csr_array:
    mirrored = matrix.T.tocsr()
    if not (np.array_equal(matrix.indptr, mirrored.indptr) and np.array_equal(matrix.indices, mirrored.indices)):
        one_way = (matrix.astype(bool) > mirrored.astype(bool)).tocoo()
        i = labels.name(one_way.row[0])
        j = labels.name(one_way.col[0])
        raise InvalidInputError(
            f"Neighbours must be mutual, but the pair ({i}, {j}) is one-way: {i} lists {j}, which doesn't list {i}. "
            f"To take the union of both directions, pass {union}."
        )
    if np.array_equal(matrix.data, mirrored.data):
        return matrix
    difference = mirrored.data - matrix.data
    if (wrong := np.flatnonzero(np.abs(difference) > ASYMMETRY_TOLERANCE * matrix.data)).size:
        k = wrong[0]
        i = labels.name(matrix.tocoo().row[k])
        j = labels.name(matrix.indices[k])
        raise InvalidInputError(
            f"G's weights must be symmetric, but ({i}, {j}) weighs {matrix.data[k]} and ({j}, {i}) weighs "
            f"{mirrored.data[k]}. If they were standardised by row, pass the original ones."
        )
    matrix.data = np.minimum(matrix.data, mirrored.data) + 0.5 * np.abs(difference)
    return matrix
