"""The score of a given graph."""

import math
from collections.abc import Mapping
from typing import Any

import networkx as nx

from ..._base.labels import as_labels
from ..._runtime.blas_threads import single_threaded_blas
from ..._tables.table import Frame
from ...errors import InvalidInputError
from .arcs import acyclic_parents, as_arcs
from .data import read
from .families import FamilyScores


def bic(dag: nx.DiGraph, frame: Frame, *, kinds: Mapping[Any, str] | None = None) -> float:
    """The Bayesian information criterion of a network's arcs, with the sign that makes more better.

    For N rows it is Σⱼ (ℓⱼ − dⱼ ln N / 2), where ℓⱼ is the log likelihood of node j given its parents, fitted as
    `networks.fit` does by default. If its discrete parents have q configurations, whether or not all occur, a discrete
    node with r states has dⱼ = q (r − 1) parameters, and a continuous one with k continuous parents has q (k + 2).
    This is bnlearn's "bic", "bic-g" or "bic-cg", according to the columns.

    Graphs that imply the same independences have the same score, so it can't say which way a cause runs. The cost is
    O(N) for each arc into a discrete node, and O(Np²) for each set of discrete parents of the p continuous nodes.

    Parameters
    ----------
    dag : networkx.DiGraph
        Its nodes name columns, and other columns are ignored. A discrete node may have only discrete parents.
    frame : DataFrame of pandas or polars, pyarrow.Table, or a dict of columns
        Text, boolean and categorical columns are discrete, and numeric ones continuous. No value may be missing.
    kinds : mapping from node to {"continuous", "discrete"}, optional
        Overrides a column's type. A numeric column of only 0 and 1 needs a kind.

    Returns
    -------
    float
        The score.

    Raises
    ------
    InvalidInputError
        If the graph has a cycle, a value is missing, or a continuous node has too few rows, collinear parents or no
        variance left. The message names the node.

    Notes
    -----
    Categories without rows count towards r. A continuous node needs k + 2 rows in each configuration that has any.

    Examples
    --------
    >>> import networkx as nx, sparsegmrf as sg
    >>> data = {"soil": ["clay"] * 3 + ["sand"] * 3, "crop": [5.0, 6.0, 7.0, 1.0, 2.0, 3.0]}
    >>> round(sg.learning.bic(nx.DiGraph([("soil", "crop")]), data), 2)
    -16.15
    >>> round(sg.learning.bic(nx.empty_graph(["soil", "crop"], nx.DiGraph), data), 2)
    -20.03
    """
    if not isinstance(dag, nx.DiGraph):
        raise InvalidInputError(f"dag must be a networkx.DiGraph, not a {type(dag).__name__}.")
    if not len(dag):
        raise InvalidInputError("dag has no nodes. For a graph without arcs, add the columns' names as its nodes.")
    labels = as_labels(list(dag))
    parents = acyclic_parents(as_arcs(dag, labels, "dag"), labels, "The arcs")
    families = FamilyScores(read(frame, labels, kinds))
    with single_threaded_blas():
        return math.fsum(families.checked_score(child, own) for child, own in enumerate(parents))
