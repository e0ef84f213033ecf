"""Besag's intrinsic conditional autoregression."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.adjacency import as_labelled_adjacency
from .._base.arrays import Floats
from .._base.matrix import Symmetric, adopt, as_finite_csr
from .._native.components import component_numbers
from ..gmrf.normalisation import PseudoDeterminant
from ..solvers.constrained.subspace import Subspace
from .hyperparameter import PRECISION, Values
from .linear import BuiltIn, as_flag, indicators


class ICAR(BuiltIn):
    """The intrinsic conditional autoregression: xᵀJx = precision · Σ wᵢⱼ (xᵢ − xⱼ)², over the graph's edges.

    A node without neighbours has the variance 1 / precision, and no constraint.

    Parameters
    ----------
    G : networkx graph, libpysal W or Graph, or matrix of weights
    scaled : bool
        Scale each component so that at precision 1 its variances have the geometric mean 1 (Sørbye and Rue, 2014).
        That costs all the variances, once.
    constrained : bool
        Each component sums to zero. Otherwise each one's level is free.
    weight : str or True, optional
        The edge attribute that holds a graph's weights, or True for libpysal's. By default they are 1. A
        matrix's values are always weights.
    labels : sequence of distinct hashables, optional
        For a matrix, the labels of its rows, such as a DataFrame's index. By default they are 0 to n − 1.

    Examples
    --------
    >>> import networkx as nx, sparsegmrf as sg
    >>> G = nx.Graph([("a", "b"), ("b", "c")])
    >>> G.add_node("island")
    >>> sg.models.ICAR(G).field(precision=1.0).var().round(3)
    array([1.357, 0.543, 1.357, 1.   ])
    """

    _knows_measure = True

    def __init__(
        self, G: Any, scaled: bool = True, constrained: bool = True, *, weight: Any = None, labels: Any = None
    ) -> None:
        self._scaled, self._constrained = as_flag(scaled, "scaled"), as_flag(constrained, "constrained")
        W, nodes = as_labelled_adjacency(G, weight, labels)
        super().__init__(nodes, {"precision": PRECISION})
        degree = W.sum(axis=1)
        self._laplacian = adopt(as_finite_csr(sp.diags_array(np.where(degree > 0, degree, 1.0), format="csr") - W, "J"))
        self._component = component_numbers(self._laplacian)
        self._sums = indicators(self._component, least=2)

    def constraints(self) -> sp.csr_array | None:
        """A row of ones for each component of two or more nodes, or None."""
        return self._sums.copy() if self._constrained and self._sums.shape[0] else None

    def _flat(self, values: Values) -> sp.sparray:
        return self._sums.T

    @cached_property
    def _pattern(self) -> Symmetric:
        return self._laplacian

    @cached_property
    def _unscaled(self) -> tuple[PseudoDeterminant, Floats | None]:
        """The Laplacian's measure, and if scaling needs them, its variances under the sums."""
        precision = self._template().with_matrix(self._laplacian)
        if not self._constrained:
            precision = precision.within(Subspace(self._sums, np.zeros(self._sums.shape[0])))
        return PseudoDeterminant(
            precision.logdet(), precision.dimension
        ), precision.variances() if self._scaled else None

    @cached_property
    def _factors(self) -> Floats:
        """By component."""
        sizes = np.bincount(self._component)
        if not self._scaled or (variances := self._unscaled[1]) is None:
            return np.ones(len(sizes))
        return np.exp(np.bincount(self._component, np.log(variances)) / sizes)

    def _entries(self, values: Values) -> Floats:
        by_node = values["precision"] * self._factors[self._component]
        return np.repeat(by_node, np.diff(self._laplacian.indptr)) * self._laplacian.data

    def _measure(self, values: Values) -> PseudoDeterminant:
        logdet, rank = self._unscaled[0]
        scaling = ((np.bincount(self._component) - 1) * np.log(self._factors)).sum()
        return PseudoDeterminant(logdet + scaling + rank * np.log(values["precision"]), rank)

    def _variances(self, values: Values) -> Floats | None:
        if not (self._scaled and self._constrained) or (variances := self._unscaled[1]) is None:
            return None
        return variances / self._factors[self._component] / values["precision"]
