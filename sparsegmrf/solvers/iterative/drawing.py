"""Draws from N(0, J⁻¹) for a solver that can only solve.

Where J = BᵀB for a known B, J⁻¹Bᵀz is a draw (Papandreou and Yuille, 2010). B has the rows of the terms that the
field remembers, and for the rest of J, if that is diagonally dominant, a row for each edge and each node's slack.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ..._base.arrays import Floats, as_columns
from ..._base.matrix import Symmetric
from ..._runtime.memory import require_memory
from ...errors import ConvergenceError
from ..definiteness import definiteness_error_along
from ..interface import Factor
from .functions import NonpositiveCurvature, Scaled, inverse_root
from .products import Operator

# What subtracting the terms may leave of a zero, as a share of the diagonal.
_ROUNDING = 1e-13


def dominant_root(rows: sp.csr_array, sizes: Floats, first: int = 0) -> sp.csr_array | None:
    """These rows' part of B, or None if they aren't dominant. They start at row `first`. `sizes` is J's diagonal."""
    slack = 2 * rows.diagonal(first) - abs(rows) @ np.ones(rows.shape[1])
    if (slack < -_ROUNDING * sizes).any():
        return None
    require_memory(40 * rows.nnz, "The square root of J that draws need")
    edges = sp.triu(rows, first + 1, format="coo")
    loose = np.flatnonzero(slack > 0)
    root = np.sqrt(np.abs(edges.data))
    values = np.append(np.column_stack([root, np.copysign(root, edges.data)]), np.sqrt(slack[loose]))
    columns = np.append(np.column_stack([edges.row + first, edges.col]), (loose + first).astype(edges.col.dtype))
    starts = np.append(np.arange(0, 2 * edges.nnz, 2), 2 * edges.nnz + np.arange(len(loose) + 1))
    return sp.csr_array((values, columns, starts.astype(columns.dtype)), shape=(len(starts) - 1, rows.shape[1]))


class PerturbationFactor(Factor):
    """`terms` are rows whose Gram matrix is a part of J. A subclass says how to solve."""

    solves_exactly = False

    def __init__(self, matrix: Symmetric, terms: sp.csr_array | None, tol: float, most_steps: int) -> None:
        super().__init__(matrix.n)
        self._matrix = matrix
        self._terms = terms
        self._tol = tol
        self._most_steps = most_steps

    @cached_property
    def _root(self) -> sp.csr_array | None:
        J = self._matrix.csr()
        terms = self._terms
        if (root := dominant_root(J, J.diagonal())) is not None or terms is None:
            return root
        rest = dominant_root(sp.csr_array(J - terms.T @ terms), J.diagonal())
        return None if rest is None else sp.vstack([terms, rest], format="csr")

    @property
    def _extra_noise(self) -> int:
        return 0 if self._root is None else max(self._root.shape[0] - self.shape[0], 0)

    def color(self, z: ArrayLike) -> Floats:
        """To the solver's tolerance. z has `_extra_noise` more rows than there are nodes."""
        noise = as_columns(z, self.shape[0] + self._extra_noise, "z")
        if self._root is not None:
            return self.solve(self._root.T @ noise[: self._root.shape[0]])
        scaled = scaled_operator(self._matrix, self._most_steps)
        with explained(self._matrix):
            columns = [inverse_root(scaled, column, self._tol) for column in noise.reshape(len(noise), -1).T]
        return np.array(columns).T.reshape(noise.shape)

    def logdet(self) -> float:
        raise self._unsupported("the log determinant", ", or estimate_logdet(), which has a standard error")

    def inverse_diagonal(self) -> Floats:
        raise self._unsupported("all variances", ", estimate_var(), which has standard errors, or cov(nodes) for a few")


class Perturbed(PerturbationFactor):
    """Draws on top of any factor's solves."""

    def __init__(self, matrix: Symmetric, solve: Callable[[ArrayLike], Floats]) -> None:
        super().__init__(matrix, None, 1e-8, most_steps(matrix.n))
        self._solve = solve

    def solve(self, b: ArrayLike) -> Floats:
        return self._solve(b)


def most_steps(n: int) -> int:
    """The default. In exact arithmetic n would do, and a lattice needs a few times its side."""
    return max(2000, min(10 * n, 100_000))


def scaled_operator(matrix: Symmetric, steps: int) -> Scaled:
    return Scaled(Operator(matrix), np.sqrt(matrix.diagonal()), steps)


@contextmanager
def explained(matrix: Symmetric) -> Iterator[None]:
    try:
        yield
    except NonpositiveCurvature as error:
        not_definite = definiteness_error_along(matrix, error.direction) if np.isfinite(error.direction).all() else None
        raise not_definite or ConvergenceError(
            "The iteration broke down, as J is at best barely definite. sparsegmrf.graph.definiteness can tell.",
            error.history,
        ) from None
