"""J as a graph of vector nodes."""

from copy import copy
from functools import cached_property

import numpy as np

from ...._base.arrays import Floats, Integers
from ...._base.matrix import Symmetric
from ..acceleration import DOMINANCE, Sweeps
from ..edges import prune
from ..message_graph import MessageGraph
from ..messages import Heap, Messages, beliefs
from .edges import BlockEdges, block_edges, slots_of
from .forest import BlockForest
from .messages import conclude, send, whiten_potentials
from .nodes import VectorNodes
from .sweeps import block_sweeps


class BlockGraph(MessageGraph):
    def __init__(self, matrix: Symmetric, nodes: VectorNodes) -> None:
        super().__init__(matrix, matrix.diagonal(), len(nodes.sizes))
        self._nodes = nodes
        self._slots = slots_of(matrix, nodes)
        self._pruning, _, self.is_forest = prune(self._slots)

    @cached_property
    def _edges(self) -> BlockEdges:
        """The two passes on a forest do without them."""
        return block_edges(self.matrix, self.diagonal, self._nodes, self._slots)

    @property
    def precision_count(self) -> int:
        return int(self._edges.precision_at[-1])

    @property
    def potential_count(self) -> int:
        return int(self._edges.potential_at[-1])

    def forest(self) -> BlockForest | None:
        return BlockForest(self.matrix, self.diagonal, self._nodes, self._pruning) if self.is_forest else None

    def cuts(self, most: int) -> Integers:
        if self.is_forest or not most:
            return np.empty(0, np.int64)
        return prune(self._edges.slots, most)[1]

    def own_potentials(self, h: Floats) -> Floats:
        whitened = h.copy()
        whiten_potentials(self._edges, whitened)
        return whitened

    def send_in_order(
        self, old: Messages, new: Messages, h: Floats, damping: float, turns: tuple[int, int, int]
    ) -> float:
        return send(self._edges, old, new, h, damping, turns, Heap.of(0), self._edges.workspace())

    def send_by_priority(self, held: Messages, h: Floats, damping: float, heap: Heap) -> float:
        return send(self._edges, held, held, h, damping, (0, self.node_count, 1), heap, self._edges.workspace())

    def is_proper(self, precision: Floats) -> bool:
        nothing = np.empty(0)
        return conclude(self._edges, Messages(precision, nothing), nothing, nothing, nothing, self._edges.workspace())

    def means(self, held: Messages, h: Floats, unit: float) -> Floats | None:
        means = np.empty(self.matrix.n)
        return unit * means if conclude(self._edges, held, h, means, np.empty(0), self._edges.workspace()) else None

    def covariances(self, precision: Floats) -> Floats:
        nothing = np.empty(0)
        blocks = np.empty(self._nodes.square[-1])
        conclude(self._edges, Messages(precision, nothing), nothing, nothing, blocks, self._edges.workspace())
        return blocks

    def variances(self, covariances: Floats) -> Floats:
        return covariances[self._nodes.diagonal]

    def sweeps(self, precision: Floats) -> Sweeps:
        return block_sweeps(self._edges, precision)

    def loaded(self) -> "BlockGraph":
        slots = self._edges.slots
        strength = beliefs(slots, np.zeros(self.node_count), slots.coupling)
        loaded = copy(self)
        loaded._edges = self._edges._replace(slots=slots._replace(diagonal=np.maximum(1.0, DOMINANCE * strength)))
        return loaded
