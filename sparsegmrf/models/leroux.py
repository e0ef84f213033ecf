"""Leroux's blend of independent and intrinsic precisions."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components

from .._base.adjacency import GraphLike, as_labelled_adjacency
from .._base.matrix import MatrixLike
from .divergence import STRONG_DEPENDENCE, blend_of_precisions
from .hyperparameter import PRECISION, Dependence
from .linear import Linear
from .pc import PC, PCDistance, Prior, distance_from_zero
from .spectrum import Spectrum, spectrum_of

# Dependence is strong where a node's neighbours weigh this many times as much as its own term, as five do at rho = 0.8.
_STRONG_PULL = 20.0


class Leroux(Linear):
    """Leroux's blend of independent nodes and an intrinsic autoregression.

    J = precision · ((1 − rho) · I + rho · R), with rho in [0, 1), where R is the graph's Laplacian.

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
    >>> sg.models.Leroux(nx.path_graph(2)).field(precision=1.0, rho=0.6).var()
    array([1.5625, 1.5625])
    """

    def __init__(
        self, G: GraphLike, *, weight: str | bool | None = None, labels: Iterable[Hashable] | None = None
    ) -> None:
        self._W, nodes = as_labelled_adjacency(G, weight, labels)
        super().__init__(nodes, {"precision": PRECISION, "rho": Dependence(0, 1, closed="left")})

    def precision_terms(self) -> Sequence[MatrixLike]:
        return [sp.eye_array(self.n), self._laplacian()]

    def precision_coefficients(self, /, **hyperparameters: Any) -> ArrayLike:
        precision = hyperparameters["precision"]
        rho = hyperparameters["rho"]
        return [precision * (1 - rho), precision * rho]

    def coefficient_derivatives(self, /, **hyperparameters: Any) -> Mapping[str, ArrayLike]:
        precision = hyperparameters["precision"]
        rho = hyperparameters["rho"]
        return {"precision": [1 - rho, rho], "rho": [-precision, precision]}

    def pc_distance(self, name: str) -> PCDistance | None:
        if name != "rho":
            return super().pc_distance(name)
        distance = partial(blend_of_precisions, *self._spectrum.with_zeros())
        return distance_from_zero(distance, "rho >", lambda: {1: np.inf})

    def default_priors(self, A: sp.csr_array, spread: float) -> Mapping[str, Prior]:
        degree = max(self._W.sum() / self.n, 1e-10)
        rho = PC(float(_STRONG_PULL / (_STRONG_PULL + degree)), STRONG_DEPENDENCE)
        return {**super().default_priors(A, spread), **({"rho": rho} if self._W.count_nonzero() else {})}

    def _laplacian(self) -> sp.csr_array:
        return sp.csr_array(sp.diags_array(self._W.sum(axis=1)) - self._W)

    @cached_property
    def _spectrum(self) -> Spectrum:
        return spectrum_of(self._laplacian(), connected_components(self._W > 0, directed=False)[0])
