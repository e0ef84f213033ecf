"""The schedules: which nodes send when."""

import numpy as np

from ..._base.arrays import Floats
from ..._native.graphs import row_spans
from ..._runtime.task_graph import parallel_map
from .message_graph import MessageGraph
from .messages import Heap, Messages


class Rounds:
    """Messages on their way to a fixed point. In one round, as many nodes send as there are."""

    def __init__(self, graph: MessageGraph, precision: Floats, h: Floats | None, schedule: str, damping: float) -> None:
        self._graph = graph
        self._schedule = schedule
        self._damping = float(damping)
        self._h = np.empty(0) if h is None else graph.own_potentials(h)
        self.messages = Messages(precision, np.zeros(0 if h is None else graph.potential_count))
        self._backward = False
        if schedule == "synchronous":
            self._next = Messages(*(np.empty_like(array) for array in self.messages))
        elif schedule == "residual":
            self._heap = Heap.of(graph.node_count)

    def step(self) -> float:
        """One round. Returns the largest relative change of a precision, or infinity if one isn't positive."""
        graph = self._graph
        old = self.messages
        h = self._h
        damping = self._damping
        n = graph.node_count
        if self._schedule == "residual":
            return graph.send_by_priority(old, h, damping, self._heap)
        if self._schedule == "synchronous":
            new = self._next
            spans = row_spans(n, graph.precision_count)
            self.messages = new
            self._next = old
            return max(parallel_map(lambda span: graph.send_in_order(old, new, h, damping, (*span, 1)), spans))
        # "auto" alternates the direction, which carries news both ways along a chain.
        turns = (n - 1, -1, -1) if self._backward else (0, n, 1)
        self._backward = self._schedule == "auto" and not self._backward
        return graph.send_in_order(old, old, h, damping, turns)

    def means(self, unit: float) -> Floats | None:
        """The beliefs' means times `unit`, or None if a precision isn't positive."""
        return self._graph.means(self.messages, self._h, unit)
