"""Feedback message passing, with whole vector nodes as the feedback nodes."""

import numpy as np

from ...._base.arrays import Floats, Integers
from ...._base.matrix import Symmetric
from ..feedback import Feedback
from ..message_graph import MessageGraph
from ..settings import Settings
from .graph import BlockGraph
from .nodes import VectorNodes, vector_nodes


class BlockFeedback(Feedback):
    def __init__(
        self, matrix: Symmetric, settings: Settings, nodes: VectorNodes, chosen: Integers, warm: Floats | None
    ) -> None:
        self._layout = nodes
        self._others = np.setdiff1d(np.arange(len(nodes.sizes)), chosen, assume_unique=True)
        super().__init__(matrix, settings, nodes.rows_of(chosen), warm)

    def _graph_of_rest(self, part: Symmetric) -> MessageGraph:
        return BlockGraph(part, vector_nodes(self._layout.sizes[self._others]))

    def covariances(self) -> Floats | None:
        if (own := self._inner.covariances()) is None:
            return None
        blocks = self._layout.gram(self._join(self._root, self._gains @ self._root))
        entries = self._layout.entries_of(self._others)
        blocks[entries] += own * self._layout.gram(self._unit[:, None])[entries]
        return blocks
