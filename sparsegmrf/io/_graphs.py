"""Read and write neighbourhood graphs, in the format that a file's suffix names."""

import os
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._base.adjacency import GraphLike, as_adjacency, weight_attribute
from .._base.labels import as_labels
from .._runtime.memory import require_memory
from ..errors import InvalidInputError
from . import _gal, _gwt, _inla
from ._listing import Listing, edges_of
from ._source import as_path, read_bytes, reading, suffix_of, write_bytes

if TYPE_CHECKING:
    import networkx as nx

_FORMATS = {".graph": "graph", ".adj": "graph", ".gal": "gal", ".gwt": "gwt", ".kwt": "gwt"}
# Bytes of memory for each byte of a file, and for networkx's nodes and edges, as tracemalloc finds them on a lattice.
_MEMORY_FOR_A_BYTE = 20
_MEMORY_FOR_A_NODE = 450
_MEMORY_FOR_AN_EDGE = 150


def read_graph(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    union: bool = False,
    ids: Iterable[Hashable] | None = None,
    weight: str | bool | None = None,
    first_id: int | None = None,
) -> "nx.Graph":
    """Read a neighbourhood graph from a .graph, .gal or .gwt file.

    The nodes of a .graph file are its integers, ascending. Those of .gal and .gwt are text, in the file's order.
    A node is never its own neighbour, and a neighbour listed twice counts once. Reading takes time in proportion to
    the file's length.

    Parameters
    ----------
    path : str or path
        The file. It may be gzipped, and a .graph file may be text or binary.
    format : {"graph", "gal", "gwt"}, optional
        The file's format. By default the suffix decides, where .adj means "graph" and .kwt means "gwt".
    union : bool, default False
        Take two nodes as neighbours if either lists the other. By default one-way neighbours are an error.
    ids : sequence, optional
        For .gal and .gwt: all the ids, in the order wanted. They supply the islands that a .gwt file leaves out.
        The number 2 matches the file's 02, as long as the match is one to one.
    weight : str or bool, optional
        For .gwt: keep the values, as the edge attribute of this name. True means "weight".
    first_id : {0, 1}, optional
        For .graph: number the nodes from this id, whether the file counts from 0 or from 1. R-INLA always numbers
        them from 1, so data that were prepared for it need ``first_id=1``. By default the file's numbers stay.

    Returns
    -------
    networkx.Graph
        The neighbours as edges, ready for a model such as `sparsegmrf.models.ICAR`.

    Raises
    ------
    InvalidInputError
        If the file is missing, cut short, damaged or inconsistent. The message names the line.

    Notes
    -----
    A .graph file holds n, and then n records ``id k neighbour…`` in any order. Line breaks mean nothing, and ``#``
    starts a comment. Its binary form is −1 and then those numbers, as little-endian 32-bit integers.

    The header of .gal and .gwt is ``n`` or ``0 n layer field``, where another number may stand for the 0. In .gwt, a
    line ``c c 0`` names the island c, and `write_graph` writes such lines. Values that are kept must be the same in
    both directions, and not negative. A node that `ids` matches keeps the file's spelling.

    Text is UTF-8. Line ends, a byte-order mark, tabs, blank lines and the case of the suffix make no difference. A
    header that claims more than 50,000,000 nodes, or more than the file holds, is refused before anything of that size
    is allocated. Most of the time goes into building the networkx graph.

    Examples
    --------
    >>> import pathlib, tempfile, sparsegmrf as sg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "path.graph")
    ...     _ = path.write_text("3  1 1 2  2 2 1 3  3 1 2")
    ...     list(sg.io.read_graph(path).edges)
    [(1, 2), (2, 3)]
    """
    source = as_path(path)
    attribute = weight_attribute(weight)
    kind = _format_of(source, format)
    if attribute and kind != "gwt":
        raise InvalidInputError(f"A .{kind} file holds no weights, so weight= doesn't apply to it.")
    if ids is not None and kind == "graph":
        raise InvalidInputError("A .graph file numbers its own nodes, so ids= doesn't apply to it.")
    if first_id is not None and kind != "graph":
        raise InvalidInputError(f"The ids in a .{kind} file are text, so first_id= doesn't apply to it.")
    if first_id is not None and (not isinstance(first_id, int | np.integer) or first_id not in (0, 1)):
        raise InvalidInputError(f"first_id must be 0 or 1, not {first_id!r}.")
    if ids is not None and not isinstance(ids, Iterable):
        raise InvalidInputError(f"ids must be a sequence of ids, not {ids!r}.")
    wanted = None if ids is None else as_labels(ids, "ids")
    with reading(source):
        data = read_bytes(source, _MEMORY_FOR_A_BYTE)
        if kind == "graph":
            listing = _inla.parse(data)
        else:
            listing = _gal.parse(data, wanted) if kind == "gal" else _gwt.parse(data, wanted, bool(attribute))
        return _graph_of(listing, union, attribute, first_id)


def write_graph(
    G: GraphLike,
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    binary: bool = False,
    weight: str | bool | None = None,
) -> None:
    """Write a neighbourhood graph as a .graph, .gal or .gwt file.

    An existing file is replaced only by a whole one, which keeps its permissions. A new file follows the umask.

    Parameters
    ----------
    G : networkx graph, libpysal W or Graph, or a square matrix
        For .graph its nodes must be 0 to n − 1 or 1 to n. For .gal and .gwt they must be integers, or text without
        spaces. Self-loops are left out.
    path : str or path
        The file to write. A final .gz compresses it.
    format : {"graph", "gal", "gwt"}, optional
        The file's format. By default the suffix decides.
    binary : bool, default False
        For .graph: write R-INLA's binary form.
    weight : str or bool, optional
        For .gwt: the edge attribute to write, or True for libpysal's weights. By default each edge has the value
        1, but a matrix's values are always weights.

    Raises
    ------
    InvalidInputError
        If the format can't hold G's labels or weights, or G's neighbours are not mutual.

    Examples
    --------
    >>> import networkx as nx, pathlib, tempfile, sparsegmrf as sg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "pair.gal")
    ...     sg.io.write_graph(nx.Graph([("north", "south")]), path)
    ...     path.read_text().splitlines()
    ['2', 'north 1', 'south', 'south 1', 'north']
    """
    target = as_path(path)
    kind = _format_of(target, format)
    if binary and kind != "graph":
        raise InvalidInputError(f"Only .graph has a binary form; .{kind} is text.")
    matrix, labels = as_adjacency(G, weight)
    if kind != "gwt" and (matrix.data != 1).any():
        raise InvalidInputError(
            f"A .{kind} file can't hold weights. Write .gwt, or drop them: leave out weight=, or for a matrix pass "
            "G != 0."
        )
    if kind == "graph":
        write_bytes(target, _inla.render(matrix, labels, binary))
    else:
        write_bytes(target, (_gal if kind == "gal" else _gwt).render(matrix, labels))


def _format_of(path: Path, given: str | None) -> str:
    if given is None and suffix_of(path) in _FORMATS:
        return _FORMATS[suffix_of(path)]
    if given is None:
        raise InvalidInputError(
            f'{path} ends in none of .graph, .adj, .gal, .gwt and .kwt. Pass format="graph", "gal" or "gwt".'
        )
    if given not in _FORMATS.values():
        raise InvalidInputError(f'format must be "graph", "gal" or "gwt", not {given!r}.')
    return given


def _graph_of(listing: Listing, union: bool, attribute: str | None, first_id: int | None) -> "nx.Graph":
    import networkx as nx  # slow to load, and matrices don't need it

    edges = edges_of(listing, union)
    # The nodes are renumbered only now, so that an error about the file names them as the file does.
    if first_id is not None:
        listing = listing._replace(nodes=list(range(first_id, first_id + len(listing.nodes))))
    nodes = np.array(listing.nodes, object)
    require_memory(
        _MEMORY_FOR_A_NODE * len(nodes) + _MEMORY_FOR_AN_EDGE * len(edges), f"A networkx graph of {len(nodes):,} nodes"
    )
    ends = nodes[listing.rows[edges]].tolist(), nodes[listing.columns[edges]].tolist()
    graph = nx.Graph()
    graph.add_nodes_from(listing.nodes)
    if listing.values is None:
        graph.add_edges_from(zip(*ends, strict=True))
    else:
        graph.add_weighted_edges_from(zip(*ends, listing.values[edges].tolist(), strict=True), attribute)
    return graph
