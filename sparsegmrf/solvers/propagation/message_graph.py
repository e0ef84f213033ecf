"""What the methods of propagation ask of J's graph, whether its nodes are numbers or vectors."""

from abc import ABC, abstractmethod

from ..._base.arrays import Floats, Integers
from ..._base.matrix import Symmetric
from .acceleration import Sweeps
from .blocks.forest import BlockForest
from .forest import Forest
from .messages import Heap, Messages


class MessageGraph(ABC):
    """The layout and the arithmetic of messages on one J. Only the graph knows what their numbers mean.

    Covariances are each node's own block, row by row and node after node. For scalar nodes those are the variances.
    """

    def __init__(self, matrix: Symmetric, diagonal: Floats, node_count: int) -> None:
        self.matrix = matrix
        self.diagonal = diagonal
        self.node_count = node_count

    @property
    @abstractmethod
    def precision_count(self) -> int:
        """How many numbers all the precision messages have."""

    @property
    @abstractmethod
    def potential_count(self) -> int:
        """How many numbers all the potential messages have."""

    @abstractmethod
    def forest(self) -> Forest | BlockForest | None:
        """None if there is a cycle."""

    @abstractmethod
    def cuts(self, most: int) -> Integers:
        """At most this many feedback nodes."""

    @abstractmethod
    def own_potentials(self, h: Floats) -> Floats:
        """h, as the methods below take it. They take an empty array where only precisions are sent."""

    @abstractmethod
    def send_in_order(
        self, old: Messages, new: Messages, h: Floats, damping: float, turns: tuple[int, int, int]
    ) -> float:
        """The nodes of range(*turns) send. Returns what `Rounds.step` does."""

    @abstractmethod
    def send_by_priority(self, held: Messages, h: Floats, damping: float, heap: Heap) -> float:
        """The heap's first node sends, as many times as there are nodes."""

    @abstractmethod
    def is_proper(self, precision: Floats) -> bool:
        """Whether every node believes a positive definite precision."""

    @abstractmethod
    def means(self, held: Messages, h: Floats, unit: float) -> Floats | None:
        """The beliefs' means times `unit`, or None if the beliefs aren't proper."""

    @abstractmethod
    def covariances(self, precision: Floats) -> Floats:
        """Those of proper beliefs."""

    @abstractmethod
    def variances(self, covariances: Floats) -> Floats:
        """The blocks' diagonals."""

    @abstractmethod
    def sweeps(self, precision: Floats) -> Sweeps:
        """The preconditioner that proper beliefs give."""

    @abstractmethod
    def loaded(self) -> "MessageGraph":
        """The graph on which messages pass as if the nodes' own precisions were raised until they dominate."""
