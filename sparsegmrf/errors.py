"""The exceptions and warnings of sparsegmrf."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

__all__ = [
    "AmbiguousInputWarning",
    "ConvergenceError",
    "ConvergenceWarning",
    "GMRFError",
    "IllConditionedWarning",
    "InvalidInputError",
    "MissingExtraError",
    "NotPositiveDefiniteError",
    "TooLargeError",
    "UnsupportedQueryError",
]


class GMRFError(Exception):
    """The base of every error that sparsegmrf raises."""


class InvalidInputError(GMRFError, ValueError):
    """An argument is wrong. The message names the cause, and the node or entry."""


class UnsupportedQueryError(GMRFError, NotImplementedError):
    """The solver cannot answer this query exactly. The message names a way that can."""


class MissingExtraError(GMRFError, ImportError):
    """An optional dependency isn't installed. The message names the extra that brings it."""


class TooLargeError(GMRFError, MemoryError):
    """The work was refused, before allocating, because it cannot fit in memory.

    Attributes
    ----------
    needed, available : int
        Bytes.
    """

    def __init__(self, message: str, needed: int, available: int) -> None:
        super().__init__(message)
        self.needed = needed
        self.available = available

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], self.needed, self.available), vars(self)


class NotPositiveDefiniteError(GMRFError, np.linalg.LinAlgError):
    """J is not positive definite.

    Attributes
    ----------
    kind : {"semidefinite", "indefinite"}
        The verdict on J scaled to a unit diagonal. "semidefinite" means singular to working precision.
    witness : ndarray, shape (n,)
        A vector v, in node order, with vᵀJv < 0 (indefinite) or Jv ≈ 0 (semidefinite).
    nodes : list
        Where the witness isn't zero: labels for a field, positions for a matrix.
    """

    def __init__(self, message: str, kind: str, witness: ArrayLike, nodes: Sequence[Hashable]) -> None:
        super().__init__(message)
        self.kind = kind
        self.witness = np.array(witness, dtype=np.float64)
        self.nodes = list(nodes)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], self.kind, self.witness, self.nodes), vars(self)


class ConvergenceError(GMRFError, np.linalg.LinAlgError):
    """An iterative solver did not reach its tolerance.

    Attributes
    ----------
    history : ndarray
        The relative residual at each iteration.
    """

    def __init__(self, message: str, history: ArrayLike = ()) -> None:
        super().__init__(message)
        self.history = np.array(history, dtype=np.float64)


class IllConditionedWarning(RuntimeWarning):
    """J is definite, but so near to singular that answers may have fewer than four right digits."""


class ConvergenceWarning(RuntimeWarning):
    """The search for the hyperparameters stopped before it found a maximum."""


class AmbiguousInputWarning(UserWarning):
    """An input may not mean what it was read as. The message says how it was read, and how to settle the matter."""
