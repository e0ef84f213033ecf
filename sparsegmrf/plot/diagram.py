"""A small Markov graph or Bayesian network, as nodes and edges."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import as_vector
from .._base.labels import describe, labels_of_matrix
from .._base.matrix import MatrixLike, as_symmetric
from ..errors import InvalidInputError
from ..gmrf import GMRF
from ..graph import markov_graph
from ..networks import BayesianNetwork
from .canvas import axes, matplotlib

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NODES = 200
# How far an edge curves to avoid a node, as a share of its length.
_BEND = 0.3
# A chain of up to this many nodes is drawn in one row.
_SHORTEST_ROW = 6
_CONTINUOUS_KINDS = ("gaussian", "conditional_gaussian")


def graph(
    subject: GMRF | BayesianNetwork | MatrixLike,
    *,
    ax: "Axes | None" = None,
    positions: Mapping[Any, ArrayLike] | None = None,
) -> "Axes":
    """Draw the Markov graph of a matrix or a field, or the arcs of a Bayesian network. The limit is 200 nodes.

    In a Markov graph, a dashed edge is a negative partial correlation, Jᵢⱼ > 0. A vector node is one vertex, and an
    edge that stands for a block is solid. In a network, parents are above their children, and discrete nodes are
    square.

    Parameters
    ----------
    subject : GMRF, sparse matrix, array_like or BayesianNetwork
        What to draw.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure's.
    positions : mapping from each label to (x, y), optional
        Where the nodes go. The default is a layout that is the same every time.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> from matplotlib.figure import Figure
    >>> ax = sg.plot.graph(sg.GMRF([[2, -1], [-1, 2]], labels=["a", "b"]), ax=Figure().subplots())
    >>> [text.get_text() for text in ax.texts]
    ['a', 'b']
    """
    matplotlib("axes")
    drawn, discrete = _as_graph(subject)
    if positions is not None:
        places = _checked(positions, drawn)
    elif drawn.is_directed():
        places = _layered_layout(drawn)
    else:
        places = _winding_layout(drawn) if _is_chain(drawn) else _stress_layout(drawn)
    ax = axes(ax)
    font = float(np.clip(40 / np.sqrt(len(drawn)), 5, 11))
    nodes = {}
    for node, place in places.items():
        shape, colour = ("square", "#fbe3c0") if node in discrete else ("circle", "#d9e6f5")
        # A circle around a long name would hide its neighbours.
        shape = "round" if shape == "circle" and len(str(node)) > 3 else shape
        box = {"boxstyle": f"{shape},pad=0.4", "facecolor": colour, "edgecolor": "0.25"}
        x, y = place
        nodes[node] = ax.text(x, y, str(node), ha="center", va="center", size=font, bbox=box, parse_math=False)
    for start, end, coupling in drawn.edges(data="coupling", default=0.0):
        edge = matplotlib("patches").FancyArrowPatch(
            places[start],
            places[end],
            arrowstyle="-|>" if drawn.is_directed() else "-",
            connectionstyle=f"arc3,rad={_BEND * _is_blocked(places, start, end)}",
            patchA=nodes[start].get_bbox_patch(),
            patchB=nodes[end].get_bbox_patch(),
            linestyle="--" if np.size(coupling) == 1 and coupling > 0 else "-",
            color="0.25",
            mutation_scale=1.3 * font,
            # After the nodes, whose boxes find their size only as they are drawn.
            zorder=4,
        )
        ax.add_artist(edge)
    points = np.array(list(places.values()))
    pad = 0.12 * (np.ptp(points, axis=0).max() or 1.0)
    left, bottom = points.min(axis=0) - pad
    right, top = points.max(axis=0) + pad
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="auto" if drawn.is_directed() else "equal")
    ax.set_axis_off()
    return ax


def _as_graph(source: Any) -> tuple[nx.Graph, set[Hashable]]:
    """The graph, and its discrete nodes."""
    if isinstance(source, nx.Graph):
        raise InvalidInputError("subject must be a matrix, a field or a BayesianNetwork. networkx.draw draws a graph.")
    if not isinstance(source, GMRF | BayesianNetwork):
        matrix = as_symmetric(source)
        labels_of_matrix(source, matrix.n, "subject", None, "pass sparsegmrf.GMRF(subject, labels={})")
        source = matrix
    n = len(source.labels.node_names) if isinstance(source, GMRF | BayesianNetwork) else source.n
    if not 0 < n <= _MOST_NODES:
        raise InvalidInputError(
            f"A diagram shows 1 to {_MOST_NODES} nodes, but there are {n:,}. "
            "sparsegmrf.plot.sparsity shows the structure of a field of any size."
        )
    if isinstance(source, BayesianNetwork):
        discrete = {node for node in source.labels if source.parameters(node)["kind"] not in _CONTINUOUS_KINDS}
        return source.dag(), discrete
    return markov_graph(source), set()


def _checked(positions: Any, drawn: nx.Graph) -> dict[Hashable, Any]:
    if not isinstance(positions, Mapping):
        raise InvalidInputError(f"positions must map each label to (x, y), not be a {type(positions).__name__}.")
    if missing := [node for node in drawn if node not in positions]:
        raise InvalidInputError(f"positions lacks {describe(missing)}.")
    return {node: as_vector(positions[node], 2, f"The position of node {node!r}") for node in drawn}


def _is_chain(drawn: nx.Graph) -> bool:
    return len(drawn) > 1 and nx.is_tree(drawn) and max(degree for _, degree in drawn.degree) <= 2


def _winding_layout(chain: nx.Graph) -> dict[Hashable, Any]:
    """Rows that run to and fro, since a long chain's nodes would pile up on one line."""
    end = next(node for node, degree in chain.degree if degree == 1)
    width = max(_SHORTEST_ROW, int(np.ceil(np.sqrt(len(chain)))))
    places = {}
    for step, node in enumerate(nx.dfs_preorder_nodes(chain, end)):
        row, column = divmod(step, width)
        places[node] = np.array([width - 1 - column if row % 2 else column, -row], float)
    return {node: places[node] for node in chain}


def _stress_layout(drawn: nx.Graph) -> dict[Hashable, Any]:
    """Places whose distances are near to those along the edges. Separate components stay a little further apart."""
    steps = dict(nx.shortest_path_length(drawn))
    apart = 1 + 0.75 * max(max(row.values()) for row in steps.values())
    return nx.kamada_kawai_layout(drawn, {node: dict.fromkeys(drawn, apart) | row for node, row in steps.items()})


def _layered_layout(dag: nx.DiGraph) -> dict[Hashable, Any]:
    """A row for each generation, in which nodes are sorted by where their parents are."""
    places: dict[Hashable, Any] = {}
    for depth, generation in enumerate(nx.topological_generations(dag)):
        row = sorted(generation, key=lambda node: np.mean([places[p][0] for p in dag.predecessors(node)] or [0.0]))
        places |= {node: np.array([k - (len(row) - 1) / 2, -depth]) for k, node in enumerate(row)}
    return {node: places[node] for node in dag}


def _is_blocked(places: dict[Hashable, Any], start: Hashable, end: Hashable) -> bool:
    """Whether a straight edge would run through another node, and so look like two edges."""
    x, y = (np.array(list(places.values())) - places[start]).T
    dx, dy = places[end] - places[start]
    along = x * dx + y * dy
    across = x * dy - y * dx
    square = dx * dx + dy * dy
    return bool(((along > 0.01 * square) & (along < 0.99 * square) & (np.abs(across) < 0.04 * square)).any())
