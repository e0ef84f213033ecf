"""The Lanczos recurrence, for the ends of a spectrum, in the memory of three vectors."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from scipy.linalg import eigh_tridiagonal

from .._base.arrays import Floats, inner

# The matrix may be anything with `@`. Where vectors are spread over processes, this sums over all of them.
Dot = Callable[[Floats, Floats], float]


def recurrence(matrix: Any, start: Floats, dot: Dot = inner) -> Iterator[tuple[Floats, float, float]]:
    """Each basis vector with its diagonal and next off-diagonal coefficient, until the Krylov space is spent."""
    vector = start / np.sqrt(dot(start, start))
    previous = np.zeros(len(start))
    beside = 0.0
    while True:
        image = matrix @ vector
        image -= beside * previous
        diagonal = dot(image, vector)
        image -= diagonal * vector
        length = float(np.sqrt(dot(image, image)))
        yield vector, diagonal, length
        if length <= 1e-13 * (abs(diagonal) + beside):
            return
        image /= length
        vector, previous, beside = image, vector, length


def ritz_pair(coefficients: list[tuple[float, float]], index: int) -> tuple[float, Floats]:
    """The eigenvalue of this rank, from below, of the recurrence's tridiagonal matrix, and its eigenvector."""
    diagonal, beside = np.array(coefficients).T
    values, vectors = eigh_tridiagonal(diagonal, beside[:-1], select="i", select_range=(index, index))
    return float(values[0]), vectors[:, 0]


def lowest_pair(matrix: Any, start: Floats, steps: int, dot: Dot = inner) -> tuple[float, Floats]:
    """The least Rayleigh quotient in the Krylov space of `start`, and the basis vectors' weights that give it."""
    return ritz_pair([step[1:] for step in islice(recurrence(matrix, start, dot), steps)], 0)


def lowest_direction(matrix: Any, start: Floats, steps: int, dot: Dot = inner) -> Floats:
    """The vector of `lowest_pair`, for which the recurrence runs a second time."""
    weights = lowest_pair(matrix, start, steps, dot)[1]
    result = np.zeros(len(start))
    for weight, (vector, _, _) in zip(weights, recurrence(matrix, start, dot), strict=False):
        result += weight * vector
    return result
