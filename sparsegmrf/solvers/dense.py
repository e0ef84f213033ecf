"""LAPACK's Cholesky for matrices so small that a first answer shouldn't wait for a compiler."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.linalg import lapack, solve_triangular

from .._base.arrays import EPSILON, Floats, as_columns, inner
from .._base.matrix import Symmetric, adopt
from .._runtime.accuracy import warn_if_inaccurate
from .diagnostics.decomposition import InPlaceDecomposition
from .diagnostics.witness import decompose_definite
from .interface import Factor, require_pattern


class DenseDecomposition(InPlaceDecomposition):
    def __init__(self, pattern: Symmetric) -> None:
        self.nodes = np.arange(pattern.n)
        self._pattern = pattern

    def decompose(self, values: Floats) -> int:
        self._lower, status = lapack.dpotrf(self._pattern.with_data(values).csr().toarray(), lower=True)
        # Some builds of LAPACK let a NaN pivot pass.
        broken = np.flatnonzero(np.isnan(self.pivots()[: status - 1 if status else None]))
        return int(broken[0]) if len(broken) else status - 1

    def pivots(self) -> Floats:
        return self._lower.diagonal()

    def sweep(self, x: Floats, *, lower: bool, upper: bool) -> None:
        if lower:
            x[:] = solve_triangular(self._lower, x, trans="N", lower=True, check_finite=False)
        if upper:
            x[:] = solve_triangular(self._lower, x, trans="T", lower=True, check_finite=False)


class DenseFactor(Factor):
    def __init__(self, matrix: Symmetric) -> None:
        super().__init__(matrix.n)
        self._decomposition = DenseDecomposition(matrix)
        error = decompose_definite(matrix, self._decomposition)
        self._root = self._decomposition.apply(np.eye(matrix.n), upper=False)
        self._variances = np.square(self._root).sum(axis=0)
        warn_if_inaccurate(max(error, EPSILON * inner(matrix.diagonal(), self._variances)))

    def solve(self, b: ArrayLike) -> Floats:
        return self._decomposition.apply(as_columns(b, self.shape[0], "b"))

    def logdet(self) -> float:
        return 2 * float(np.log(self._decomposition.pivots()).sum())

    def inverse_diagonal(self) -> Floats:
        return self._variances.copy()

    def color(self, z: ArrayLike) -> Floats:
        return self._decomposition.apply(as_columns(z, self.shape[0], "z"), lower=False)

    def covariances_on_pattern(self, pattern: sp.csr_array) -> Floats:
        require_pattern(pattern, self.shape[0])
        return (self._root.T @ self._root)[adopt(pattern).rows(), pattern.indices]
