"""The proper conditional autoregression."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.adjacency import GraphLike, as_labelled_adjacency
from .._base.matrix import MatrixLike
from .divergence import Autoregression
from .hyperparameter import PRECISION, Dependence
from .linear import Linear
from .pc import PCDistance, Prior


class CAR(Linear):
    """The proper conditional autoregression on a graph with the weights W.

    J = precision · (diag(max(degree, 1)) − rho · W), with rho in (−1, 1). A node's degree is the sum of its weights.

    Parameters
    ----------
    G : networkx graph, libpysal W or Graph, or matrix of weights
        The regions and their neighbours. A matrix must be symmetric, and self-loops are left out.
    weight : str or True, optional
        The edge attribute that holds a graph's weights, or True for libpysal's. By default they are 1. A
        matrix's values are always weights.
    labels : sequence of distinct hashables, optional
        For a matrix, the labels of its rows, such as a DataFrame's index. By default they are 0 to n − 1.

    Examples
    --------
    >>> import networkx as nx, sparsegmrf as sg
    >>> sg.models.CAR(nx.path_graph(2)).field(precision=1.0, rho=0.6).var()
    array([1.5625, 1.5625])
    """

    def __init__(
        self, G: GraphLike, *, weight: str | bool | None = None, labels: Iterable[Hashable] | None = None
    ) -> None:
        self._W, nodes = as_labelled_adjacency(G, weight, labels)
        super().__init__(nodes, {"precision": PRECISION, "rho": Dependence(-1, 1)})
        self._diagonal = np.maximum(self._W.sum(axis=1), 1.0)
        self._dependence = Autoregression(self._W, self._diagonal, squared=False)

    def precision_terms(self) -> Sequence[MatrixLike]:
        return [sp.diags_array(self._diagonal), self._W]

    def precision_coefficients(self, /, **hyperparameters: Any) -> ArrayLike:
        precision = hyperparameters["precision"]
        rho = hyperparameters["rho"]
        return [precision, -precision * rho]

    def coefficient_derivatives(self, /, **hyperparameters: Any) -> Mapping[str, ArrayLike]:
        precision = hyperparameters["precision"]
        rho = hyperparameters["rho"]
        return {"precision": [1.0, -rho], "rho": [0.0, -precision]}

    def pc_distance(self, name: str) -> PCDistance | None:
        return self._dependence.pc_distance() if name == "rho" else super().pc_distance(name)

    def default_priors(self, A: sp.csr_array, spread: float) -> Mapping[str, Prior]:
        return {**super().default_priors(A, spread), **self._dependence.default_priors()}
