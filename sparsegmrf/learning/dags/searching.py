"""Learn a network's arcs from a table."""

from collections.abc import Mapping
from typing import Any, Literal

import networkx as nx

from ..._runtime.blas_threads import single_threaded_blas
from ..._tables.table import Frame
from ...errors import InvalidInputError
from .arcs import Arcs, as_restrictions
from .candidate import Candidate
from .checks import require_searchable
from .climbing import hill_climbing, tabu
from .data import column_labels, read
from .families import FamilyScores


def search_dag(
    frame: Frame,
    method: Literal["tabu", "hill_climbing"] = "tabu",
    required: Arcs = (),
    forbidden: Arcs = (),
    max_parents: int | None = None,
    *,
    kinds: Mapping[Any, str] | None = None,
) -> nx.DiGraph:
    """Search for the arcs of a Bayesian network with a high `bic` on a table.

    The search starts from the required arcs, and adds, removes or reverses one arc at a time. Where no such move
    raises the score, it tries reversing each arc and climbing on from there. No single move improves the result, but
    it need not be the best of all graphs. Nothing is random. Discrete nodes get only discrete parents, and no node
    gets parents with which `networks.fit` would refuse it.

    The score can't tell apart graphs that imply the same independences, so an arc is not a cause.

    For p columns, the search holds a few p × p arrays, and a move costs O(p²). Once the table has been summarised,
    only moves that involve discrete columns read its N rows again, at a cost of O(Np).

    Parameters
    ----------
    frame : DataFrame of pandas or polars, pyarrow.Table, or a dict of columns
        Each column becomes a node. Text, boolean and categorical columns are discrete, and numeric ones continuous.
    method : {"tabu", "hill_climbing"}
        Tabu search goes on from hill climbing's answer, through worse graphs. So it takes a little longer, and ends
        at least as high.
    required, forbidden : iterable of (parent, child)
        Arcs that the graph must have, and must not have. Forbidding an arc leaves its reverse allowed.
    max_parents : int, optional
        The most parents that a node may have.
    kinds : mapping from node to {"continuous", "discrete"}, optional
        Overrides a column's type. A numeric column of only 0 and 1 needs a kind. Give `networks.fit` the same.

    Returns
    -------
    networkx.DiGraph
        A node for each column, in their order, and the arcs.

    Raises
    ------
    InvalidInputError
        If a value is missing, a column is constant, a copy or a linear function of others, the rows are too few for
        the score to have a maximum, or the restrictions can't all hold. The message names the nodes.

    Notes
    -----
    Tabu search takes the best moves even though they lose, and leaves the last 10 changed pairs alone. It stops after
    20 moves without a new best graph.

    With no more rows than continuous columns, a node could be fitted exactly, so pass a small `max_parents`. A dose
    that is always 0 in the untreated group doesn't get the group as a parent, as `bic` has no score for that.

    Examples
    --------
    >>> import numpy as np, sparsegmrf as sg
    >>> rain, sun, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> data = {"crop": rain + sun + noise, "rain": rain, "sun": sun}
    >>> list(sg.learning.search_dag(data).edges)
    [('rain', 'crop'), ('sun', 'crop')]
    """
    if method not in ("tabu", "hill_climbing"):
        raise InvalidInputError(f'method must be "tabu" or "hill_climbing", not {method!r}.')
    labels = column_labels(frame)
    restrictions = as_restrictions(required, forbidden, max_parents, labels)
    families = FamilyScores(read(frame, labels, kinds))
    search = tabu if method == "tabu" else hill_climbing
    with single_threaded_blas():
        require_searchable(families, restrictions.max_parents)
        found = search(Candidate(families, restrictions))
    dag = nx.DiGraph()
    dag.add_nodes_from(labels)
    dag.add_edges_from((labels[parent], labels[child]) for parent, child in sorted(found.arcs()))
    return dag
