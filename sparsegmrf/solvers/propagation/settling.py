"""Passing the precision messages until they settle."""

import numpy as np

from ..._base.arrays import Floats
from .message_graph import MessageGraph
from .rounds import Rounds

# Precisions have settled once a round changes them by less than this. On the benchmark grids that takes about ten.
SETTLED = 1e-8
# At the limit of settling, as on a nearly singular ring, round k changes them by about 1 / k².
_SETTLING_ROUNDS = 50_000
# What may be spent on a tol below SETTLED, which rounding can put out of reach.
_POLISHING_ROUNDS = 1000


class Settling:
    """Works on `precision` in place, a round at a time."""

    def __init__(self, graph: MessageGraph, precision: Floats, damping: float, tol: float) -> None:
        self._graph = graph
        self._tol = tol
        self._pace = 1 - damping
        self._rounds = Rounds(graph, precision, None, "auto", damping)
        self._left = int(_SETTLING_ROUNDS / self._pace)
        self._polished = 0
        self.over = self._settled = False

    def step(self) -> None:
        change = self._rounds.step()
        self._left -= 1
        self._polished += change <= SETTLED
        self._settled = change <= self._tol or self._polished * self._pace > _POLISHING_ROUNDS
        self.over = self._settled or change == np.inf or not self._left

    def finish(self) -> Floats | None:
        """The settled messages, or None if they reach no valid fixed point."""
        while not self.over:
            self.step()
        precision = self._rounds.messages.precision
        return precision if self._settled and self._graph.is_proper(precision) else None
