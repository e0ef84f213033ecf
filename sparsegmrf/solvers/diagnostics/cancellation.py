"""Whether what downdates leave of a J is more than that J's own rounding.

3 − (√3)² is 3e-16 in exact arithmetic on the rounded root. Scaled to a unit diagonal, that would look perfectly sound.
"""

import numpy as np

from ..._base.arrays import EPSILON, inner
from ..._base.matrix import Symmetric
from .decomposition import Decomposition
from .messages import not_positive_definite
from .witness import SINGULAR, curvature_of, diagnose, inverse_iteration

DIGITS_CANCELLED = (
    "The downdates cancelled most digits of the J that was factored. "
    "Sum the new J without those terms, and refactor with it."
)


def require_diagonal_left(matrix: Symmetric, given: Symmetric, decomposition: Decomposition) -> None:
    """Raise if only rounding is left of a node's precision. The two matrices have one pattern."""
    if (np.abs(matrix.diagonal()) <= SINGULAR * given.diagonal()).any():
        cancelled = np.abs(matrix.data) <= SINGULAR * np.abs(given.data)
        raise diagnose(matrix.with_data(np.where(cancelled, 0.0, matrix.data)), decomposition)


def cancellation_error(matrix: Symmetric, given: Symmetric, decomposition: Decomposition) -> float:
    """The relative error that the given J's rounding brings to the factored one. It raises if no digit is left."""
    if not (given.diagonal() > 2 * matrix.diagonal()).any():
        return 0.0
    root = np.sqrt(given.diagonal())
    with np.errstate(all="ignore"):
        direction = inverse_iteration(decomposition, root, steps=3)
    direction[np.abs(root * direction) < 1e-10] = 0.0
    curvature = curvature_of(matrix, direction)[0]
    size = inner(root * direction, root * direction)
    if not curvature > SINGULAR * size:
        raise not_positive_definite(matrix, "semidefinite", direction)
    return EPSILON * size / curvature
