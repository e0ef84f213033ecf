"""A small Markov graph or Bayesian network, as nodes and edges."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import Floats, as_vector
from .._base.labels import describe, labels_of_matrix
from .._base.matrix import MatrixLike, as_symmetric
from ..errors import InvalidInputError
from ..gmrf import GMRF
from ..graph import markov_graph
from ..networks import BayesianNetwork
from .canvas import axes, matplotlib
from .layers import clearest_bend, label_sizes, layered_layout

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NODES = 200
# How far an edge curves to avoid a node, as a share of its length.
_BEND = 0.3
# A chain of up to this many nodes is drawn in one row.
_SHORTEST_ROW = 6
# A figure that is made for a network has this font or a larger one. These are its rows' spacing, the gap between its
# labels, and its longest side, in inches.
_LEAST_FONT = 9.0
_ROW = 0.8
_GAP = 0.35
_LONGEST_SIDE = 30.0
_CONTINUOUS_KINDS = ("gaussian", "conditional_gaussian")


def graph(
    subject: GMRF | BayesianNetwork | nx.DiGraph | MatrixLike,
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
    subject : GMRF, sparse matrix, array_like, BayesianNetwork or networkx.DiGraph
        What to draw. A DiGraph must have no cycle, and all of its nodes are round.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure's, which grows to hold a network's rows, up to 30 inches a
        side.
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
        places = layered_layout(drawn)
    else:
        places = _winding_layout(drawn) if _is_chain(drawn) else _stress_layout(drawn)
    is_sized_here = ax is None and positions is None and drawn.is_directed()
    ax = axes(ax)
    font = float(np.clip(40 / np.sqrt(len(drawn)), 5, 11))
    labels = [str(node) for node in places]
    points = np.array(list(places.values()))
    pad = 0.12 * (np.ptp(points, axis=0).max() or 1.0)
    if is_sized_here:
        pad = 0.6
        font = _enlarge(ax, labels, np.ptp(points, axis=0) + 2 * pad, max(font, _LEAST_FONT))
    left, bottom = points.min(axis=0) - pad
    right, top = points.max(axis=0) + pad
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="auto" if drawn.is_directed() else "equal")
    ax.set_axis_off()
    if is_sized_here:
        # The arcs are bent for the axes' final size.
        ax.figure.draw_without_rendering()  # type: ignore[union-attr, unused-ignore]
    bends = _bends(ax, drawn, places, label_sizes(labels, font))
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
            connectionstyle=f"arc3,rad={bends[start, end]}",
            patchA=nodes[start].get_bbox_patch(),
            patchB=nodes[end].get_bbox_patch(),
            linestyle="--" if np.size(coupling) == 1 and coupling > 0 else "-",
            color="0.25",
            mutation_scale=1.3 * font,
            # After the nodes, whose boxes find their size only as they are drawn.
            zorder=4,
        )
        ax.add_artist(edge)
    return ax


def _enlarge(ax: "Axes", labels: list[str], extent: Floats, font: float) -> float:
    """Make the figure hold so many columns and rows of labels. Returns the font, which shrinks if it can't."""
    figure: Any = ax.figure
    needed = extent * [label_sizes(labels, font)[:, 0].max() + _GAP, _ROW]
    figure.set_size_inches(np.maximum(figure.get_size_inches(), np.minimum(needed, _LONGEST_SIDE)))
    # Rows have twice the room that their labels need.
    return font * min(1.0, _LONGEST_SIDE / needed[0], 2 * _LONGEST_SIDE / needed[1])


def _bends(ax: "Axes", drawn: nx.Graph, places: dict[Hashable, Any], sizes: Floats) -> dict[Any, float]:
    """How far each edge curves."""
    if not drawn.is_directed():
        return {(start, end): _BEND * _is_blocked(places, start, end) for start, end in drawn.edges}
    frame = np.array(ax.bbox.size) / ax.figure.dpi
    centres = ax.transLimits.transform(np.array(list(places.values()))) * frame
    number = {node: k for k, node in enumerate(places)}
    return {
        (start, end): clearest_bend(centres, sizes, frame, number[start], number[end]) for start, end in drawn.edges
    }


def _as_graph(source: Any) -> tuple[nx.Graph, set[Hashable]]:
    """The graph, and its discrete nodes."""
    if isinstance(source, nx.Graph):
        _require_few(len(source))
        if not nx.is_directed_acyclic_graph(source):
            raise InvalidInputError(
                "subject must be a matrix, a field, a BayesianNetwork or a DiGraph without cycles. networkx.draw draws "
                "any graph."
            )
        dag = nx.empty_graph(list(source), nx.DiGraph)
        dag.add_edges_from(source.edges())
        return dag, set()
    if not isinstance(source, GMRF | BayesianNetwork):
        matrix = as_symmetric(source)
        labels_of_matrix(source, matrix.n, "subject", None, "pass sparsegmrf.GMRF(subject, labels={})")
        source = matrix
    _require_few(len(source.labels.node_names) if isinstance(source, GMRF | BayesianNetwork) else source.n)
    if isinstance(source, BayesianNetwork):
        discrete = {node for node in source.labels if source.parameters(node)["kind"] not in _CONTINUOUS_KINDS}
        return source.dag(), discrete
    return markov_graph(source), set()


def _require_few(n: int) -> None:
    if not 0 < n <= _MOST_NODES:
        raise InvalidInputError(
            f"A diagram shows 1 to {_MOST_NODES} nodes, but there are {n:,}. "
            "sparsegmrf.plot.sparsity shows the structure of a field of any size."
        )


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


def _is_blocked(places: dict[Hashable, Any], start: Hashable, end: Hashable) -> bool:
    """Whether a straight edge would run through another node, and so look like two edges."""
    x, y = (np.array(list(places.values())) - places[start]).T
    dx, dy = places[end] - places[start]
    along = x * dx + y * dy
    across = x * dy - y * dx
    square = dx * dx + dy * dy
    return bool(((along > 0.01 * square) & (along < 0.99 * square) & (np.abs(across) < 0.04 * square)).any())
