"""The proper conditional autoregression."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.adjacency import as_labelled_adjacency
from .hyperparameter import PRECISION, Dependence, Values
from .linear import Linear


class CAR(Linear):
    """J = precision · (diag(max(degree, 1)) − rho · W), with rho in (−1, 1).

    A node's degree is the sum of its weights. `G`, `weight` and `labels` are those of `ICAR`.

    Examples
    --------
    >>> import networkx as nx, sparsegmrf as sg
    >>> sg.models.CAR(nx.path_graph(2)).field(precision=1.0, rho=0.6).var()
    array([1.5625, 1.5625])
    """

    def __init__(self, G: Any, *, weight: Any = None, labels: Any = None) -> None:
        self._W, nodes = as_labelled_adjacency(G, weight, labels)
        super().__init__(nodes, {"precision": PRECISION, "rho": Dependence(-1, 1)})

    def _terms(self) -> Sequence[sp.sparray]:
        return [sp.diags_array(np.maximum(self._W.sum(axis=1), 1.0)), self._W]

    def _coefficients(self, values: Values) -> Sequence[Any]:
        return [values["precision"], -values["precision"] * values["rho"]]
