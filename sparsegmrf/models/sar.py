"""The simultaneous autoregression."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.adjacency import GraphLike, as_labelled_adjacency
from .._base.matrix import MatrixLike
from .divergence import Autoregression
from .hyperparameter import PRECISION, Hyperparameter, Values
from .linear import Linear, Pencil
from .log_determinant import LogDeterminant
from .pc import PCDistance, Prior


class SAR(Linear):
    """The simultaneous autoregression x = rho · W̃x + noise, with rho in (−1, 1).

    So J = precision · (I − rho · W̃)ᵀ(I − rho · W̃). W̃ is the weights with each row divided by its sum, which makes
    W̃x the neighbours' average. `precision` is that of the noise.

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
    >>> sg.models.SAR(nx.path_graph(2)).precision(rho=0.5).toarray()
    array([[ 1.25, -1.  ],
           [-1.  ,  1.25]])
    """

    def __init__(
        self, G: GraphLike, *, weight: str | bool | None = None, labels: Iterable[Hashable] | None = None
    ) -> None:
        self._W, nodes = as_labelled_adjacency(G, weight, labels)
        super().__init__(nodes, {"precision": PRECISION, "rho": Hyperparameter(-1, 1)})
        degree = self._W.sum(axis=1)
        self._degree = np.where(degree > 0, degree, 1.0)
        root = sp.diags_array(self._degree**-0.5)
        # This matrix is symmetric, and similar to I − rho · W̃.
        self._similar = Pencil(sp.eye_array(self.n), -root @ self._W @ root)
        self._dependence = Autoregression(self._W, self._degree, squared=True)

    def precision_terms(self) -> Sequence[MatrixLike]:
        average = sp.diags_array(1 / self._degree) @ self._W
        return [sp.eye_array(self.n), average + average.T, average.T @ average]

    def precision_coefficients(self, /, **hyperparameters: Any) -> ArrayLike:
        precision = hyperparameters["precision"]
        rho = hyperparameters["rho"]
        return [precision, -precision * rho, precision * rho**2]

    def coefficient_derivatives(self, /, **hyperparameters: Any) -> Mapping[str, ArrayLike]:
        precision = hyperparameters["precision"]
        rho = hyperparameters["rho"]
        return {"precision": [1.0, -rho, rho**2], "rho": [0.0, -precision, 2 * precision * rho]}

    def log_determinant(self, /, **hyperparameters: Any) -> LogDeterminant:
        values = self._checked(hyperparameters)
        precision = values["precision"]
        root = self._similar.log_determinant(t=values["rho"])

        def gradient(names: Collection[str]) -> Values:
            return {name: 2 * root.gradient(["t"])["t"] if name == "rho" else self.n / precision for name in names}

        return LogDeterminant(self.n * np.log(precision) + 2 * root.value, self.n, gradient)

    def pc_distance(self, name: str) -> PCDistance | None:
        return self._dependence.pc_distance() if name == "rho" else super().pc_distance(name)

    def default_priors(self, A: sp.csr_array, spread: float) -> Mapping[str, Prior]:
        return {**super().default_priors(A, spread), **self._dependence.default_priors()}
