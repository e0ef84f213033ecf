"""Leroux's blend of independent and intrinsic precisions."""

from collections.abc import Sequence
from typing import Any

import scipy.sparse as sp

from .._base.adjacency import as_labelled_adjacency
from .hyperparameter import PRECISION, Dependence, Values
from .linear import Linear


class Leroux(Linear):
    """J = precision · ((1 − rho) · I + rho · R), with rho in [0, 1), where R is the graph's Laplacian.

    `G`, `weight` and `labels` are those of `ICAR`.

    Examples
    --------
    >>> import networkx as nx, sparsegmrf as sg
    >>> sg.models.Leroux(nx.path_graph(2)).field(precision=1.0, rho=0.6).var()
    array([1.5625, 1.5625])
    """

    def __init__(self, G: Any, *, weight: Any = None, labels: Any = None) -> None:
        self._W, nodes = as_labelled_adjacency(G, weight, labels)
        super().__init__(nodes, {"precision": PRECISION, "rho": Dependence(0, 1, closed="left")})

    def _terms(self) -> Sequence[sp.sparray]:
        return [sp.eye_array(self.n), sp.diags_array(self._W.sum(axis=1)) - self._W]

    def _coefficients(self, values: Values) -> Sequence[Any]:
        return [values["precision"] * (1 - values["rho"]), values["precision"] * values["rho"]]
