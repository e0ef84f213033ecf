"""The simultaneous autoregression."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.adjacency import as_labelled_adjacency
from ..gmrf.normalisation import PseudoDeterminant
from .hyperparameter import PRECISION, Hyperparameter, Values
from .linear import Linear, Pencil
from .model import Measured


class SAR(Linear):
    """x = rho · W̃x + noise, so that J = precision · (I − rho · W̃)ᵀ(I − rho · W̃), with rho in (−1, 1).

    W̃ is the weights with each row divided by its sum, so W̃x is the neighbours' average. `precision` is the noise's.
    `G`, `weight` and `labels` are those of `ICAR`.

    Examples
    --------
    >>> import networkx as nx, sparsegmrf as sg
    >>> sg.models.SAR(nx.path_graph(2)).precision(rho=0.5).toarray()
    array([[ 1.25, -1.  ],
           [-1.  ,  1.25]])
    """

    _knows_measure = True

    def __init__(self, G: Any, *, weight: Any = None, labels: Any = None) -> None:
        self._W, nodes = as_labelled_adjacency(G, weight, labels)
        super().__init__(nodes, {"precision": PRECISION, "rho": Hyperparameter(-1, 1)})
        degree = self._W.sum(axis=1)
        self._degree = np.where(degree > 0, degree, 1.0)
        root = sp.diags_array(self._degree**-0.5)
        # It is symmetric, and similar to I − rho · W̃.
        self._similar = Pencil(sp.eye_array(self.n), -root @ self._W @ root)

    def _terms(self) -> Sequence[sp.sparray]:
        average = sp.diags_array(1 / self._degree) @ self._W
        return [sp.eye_array(self.n), average + average.T, average.T @ average]

    def _coefficients(self, values: Values) -> Sequence[Any]:
        return [values["precision"] * (-values["rho"]) ** power for power in range(3)]

    def _measure(self, values: Values) -> PseudoDeterminant:
        return self._measured(values).measure

    def _measured(self, values: Values) -> Measured:
        precision, root = values["precision"], self._similar._measured({"t": values["rho"]})

        def slopes(names: Collection[str]) -> Values:
            return {name: 2 * root.slopes(["t"])["t"] if name == "rho" else self.n / precision for name in names}

        return Measured(PseudoDeterminant(self.n * np.log(precision) + 2 * root.measure.logdet, self.n), slopes)
