"""J as a graph with a node for each row."""

from copy import copy

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._base.matrix import Symmetric
from .acceleration import DOMINANCE, Sweeps, sweep_preconditioner
from .edges import edges_of, prune
from .forest import Forest
from .message_graph import MessageGraph
from .messages import Heap, Messages, beliefs, send_by_priority, send_in_order


class ScalarGraph(MessageGraph):
    def __init__(self, matrix: Symmetric) -> None:
        self._edges = edges_of(matrix)
        super().__init__(matrix, self._edges.diagonal, matrix.n)

    @property
    def precision_count(self) -> int:
        return len(self._edges.coupling)

    @property
    def potential_count(self) -> int:
        return len(self._edges.coupling)

    def forest(self) -> Forest | None:
        pruning, _, is_forest = prune(self._edges)
        return Forest(self.matrix, pruning) if is_forest else None

    def cuts(self, most: int) -> Integers:
        return prune(self._edges, most)[1] if most else np.empty(0, np.int64)

    def own_potentials(self, h: Floats) -> Floats:
        return h

    def send_in_order(
        self, old: Messages, new: Messages, h: Floats, damping: float, turns: tuple[int, int, int]
    ) -> float:
        return send_in_order(self._edges, old, new, h, damping, *turns)

    def send_by_priority(self, held: Messages, h: Floats, damping: float, heap: Heap) -> float:
        return send_by_priority(self._edges, held, h, damping, heap)

    def is_proper(self, precision: Floats) -> bool:
        return bool((self._believed(precision) > 0).all())

    def means(self, held: Messages, h: Floats, unit: float) -> Floats | None:
        precision = self._believed(held.precision)
        return beliefs(self._edges, h, held.potential) * (unit / precision) if (precision > 0).all() else None

    def covariances(self, precision: Floats) -> Floats:
        return 1 / self._believed(precision)

    def variances(self, covariances: Floats) -> Floats:
        return covariances

    def sweeps(self, precision: Floats) -> Sweeps:
        return sweep_preconditioner(self._edges, precision)

    def loaded(self) -> "ScalarGraph":
        edges = self._edges
        root = np.sqrt(edges.diagonal)
        strength = beliefs(edges, np.zeros(len(root)), np.abs(edges.coupling) / root[edges.neighbour]) * root
        loaded = copy(self)
        loaded._edges = edges._replace(diagonal=np.maximum(edges.diagonal, DOMINANCE * strength))
        return loaded

    def _believed(self, precision: Floats) -> Floats:
        return beliefs(self._edges, self._edges.diagonal, precision)
