"""Besag's intrinsic conditional autoregression."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.adjacency import GraphLike, as_labelled_adjacency
from .._base.arrays import Floats, inner
from .._base.matrix import MatrixLike, adopt, as_finite_csr
from .._native.components import component_numbers
from ..gmrf.normalisation import PseudoDeterminant
from ..gmrf.precision import Precision
from ..solvers.constrained.subspace import Subspace
from .arguments import as_flag
from .hyperparameter import PRECISION, Values
from .log_determinant import LogDeterminant, scaled_log_determinant
from .model import Model
from .overrides import differs
from .pattern import Pattern
from .pc import PC, SELDOM, Prior, node_spread
from .sparsity import as_null_space, indicators


class ICAR(Model, hooks=True):
    """The intrinsic conditional autoregression: xᵀJx = precision · Σ wᵢⱼ (xᵢ − xⱼ)², over the graph's edges.

    A node without neighbours has the variance 1 / precision, and no constraint.

    Parameters
    ----------
    G : networkx graph, libpysal W or Graph, or matrix of weights
        The regions and their neighbours. A matrix must be symmetric, and self-loops are left out.
    scaled : bool
        Scale each component so that at precision 1 its variances have the geometric mean 1 (Sørbye and Rue, 2014).
        That costs all the variances, once.
    constrained : bool
        Each component of two or more nodes sums to zero. Otherwise each one's level is free.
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

    def __init__(
        self,
        G: GraphLike,
        scaled: bool = True,
        constrained: bool = True,
        *,
        weight: str | bool | None = None,
        labels: Iterable[Hashable] | None = None,
    ) -> None:
        self._scaled = as_flag(scaled, "scaled")
        self._constrained = as_flag(constrained, "constrained")
        W, nodes = as_labelled_adjacency(G, weight, labels)
        super().__init__(nodes, {"precision": PRECISION})
        degree = W.sum(axis=1)
        self._laplacian = adopt(as_finite_csr(sp.diags_array(np.where(degree > 0, degree, 1.0), format="csr") - W, "J"))
        self._component = component_numbers(self._laplacian)
        self._sums = indicators(self._component, least=2)
        self._layout = Pattern(self._laplacian)

    def precision(self, /, **hyperparameters: Any) -> sp.csr_array:
        values = self._checked(hyperparameters)
        factors = self._factors[self._component]
        with np.errstate(all="ignore"):
            entries = np.repeat(values["precision"] * factors, np.diff(self._laplacian.indptr)) * self._laplacian.data
        return self._layout.precision(entries, self, values)

    def null_space(self, /, **hyperparameters: Any) -> sp.csc_array | None:
        self._checked(hyperparameters)
        return as_null_space(self._sums.T)

    def constraints(self) -> sp.csr_array | None:
        return self._sums.copy() if self._constrained and self._sums.shape[0] else None

    def log_determinant(self, /, **hyperparameters: Any) -> LogDeterminant:
        precision = self._checked(hyperparameters)["precision"]
        logdet, rank = self._unscaled[0]
        scaling = ((np.bincount(self._component) - 1) * np.log(self._factors)).sum()
        return scaled_log_determinant(logdet + scaling, rank, precision)

    def precision_gradient(self, weights: MatrixLike, names: Collection[str], /, **hyperparameters: Any) -> Values:
        self._checked(hyperparameters)
        by_node = np.add.reduceat(self._layout.gather(weights) * self._laplacian.data, self._laplacian.indptr[:-1])
        return dict.fromkeys(names, inner(by_node, self._factors[self._component]))

    def prior_variances(self, /, **hyperparameters: Any) -> Floats | None:
        precision = self._checked(hyperparameters)["precision"]
        if not (self._scaled and self._constrained) or (variances := self._unscaled[1]) is None:
            return None
        return variances / self._factors[self._component] / precision

    def default_priors(self, A: sp.csr_array, spread: float) -> Mapping[str, Prior]:
        sigma = node_spread(A, spread)
        if not self._scaled and self._sums.nnz:
            # This is the prior of the scaled model. A node without neighbours says nothing of the weights' units.
            variances = self._under_sums().variances()[self._sums.indices]
            sigma /= float(np.exp(np.log(variances).mean() / 2))
        return {"precision": PC(sigma, SELDOM)}

    def _under_sums(self) -> Precision:
        """The Laplacian, where each component sums to zero."""
        # The model's fields go on to use this analysis.
        precision = self._template(self._layout).with_matrix(self._laplacian)
        if not self._constrained or differs(type(self), ICAR, "constraints"):
            return precision.within(Subspace(self._sums, np.zeros(self._sums.shape[0])))
        return precision

    @cached_property
    def _unscaled(self) -> tuple[PseudoDeterminant, Floats | None]:
        """The Laplacian's pseudo-determinant and, if scaling needs them, its variances under the sums."""
        precision = self._under_sums()
        determinant = PseudoDeterminant(precision.logdet(), precision.dimension)
        return determinant, precision.variances() if self._scaled else None

    @cached_property
    def _factors(self) -> Floats:
        """The number by which scaling multiplies each component's J."""
        sizes = np.bincount(self._component)
        if not self._scaled or (variances := self._unscaled[1]) is None:
            return np.ones(len(sizes))
        return np.exp(np.bincount(self._component, np.log(variances)) / sizes)
