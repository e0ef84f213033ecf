"""LAPACK's Cholesky for matrices so small that a first answer shouldn't wait for a compiler."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.linalg import blas, lapack

from .._base.arrays import EPSILON, Floats, as_columns, inner
from .._base.matrix import MatrixLike, Symmetric, adopt, as_finite_csr
from .._runtime.accuracy import warn_if_inaccurate
from .._runtime.blas_threads import single_threaded_blas
from .diagnostics.decomposition import Decomposition
from .diagnostics.witness import decompose_definite
from .interface import Factor, batches, require_pattern


class DenseDecomposition(Decomposition):
    """BLAS is held to one thread, since its sums would otherwise depend on their number."""

    def __init__(self, pattern: Symmetric) -> None:
        self.nodes = np.arange(pattern.n)
        self._places = pattern.rows() * np.intp(pattern.n) + pattern.indices

    def decompose(self, values: Floats) -> int:
        n = len(self.nodes)
        dense = np.zeros((n, n), order="F")
        dense.ravel("F")[self._places] = values
        with single_threaded_blas():
            self._lower, status = lapack.dpotrf(dense, lower=True, overwrite_a=True)
        # Some builds of LAPACK let a NaN pivot pass.
        broken = np.flatnonzero(np.isnan(self.pivots()[: status - 1 if status else None]))
        return int(broken[0]) if len(broken) else status - 1

    def pivots(self) -> Floats:
        return self._lower.diagonal()

    def lower(self) -> Floats:
        return self._lower

    def apply(self, b: Floats, *, lower: bool = True, upper: bool = True) -> Floats:
        x = np.array(b, np.float64, order="C")
        if not x.size:
            return x
        if x.ndim == 1:
            if lower:
                x = blas.dtrsv(self._lower, x, lower=True, overwrite_x=True)
            if upper:
                x = blas.dtrsv(self._lower, x, lower=True, trans=True, overwrite_x=True)
            return x
        # To BLAS the array is its transpose, so L divides it from the right.
        rows = x.T
        with single_threaded_blas():
            if lower:
                rows = blas.dtrsm(1.0, self._lower, rows, side=1, lower=True, trans_a=True, overwrite_b=True)
            if upper:
                rows = blas.dtrsm(1.0, self._lower, rows, side=1, lower=True, overwrite_b=True)
        return rows.T

    def inverse_factor(self) -> Floats:
        """L⁻¹, whose columns' inner products are the covariances."""
        if not self._lower.size:
            return self._lower
        with single_threaded_blas():
            return lapack.dtrtri(self._lower, lower=True)[0]

    def variances(self) -> Floats:
        return _squared_norms(self.inverse_factor().T)


class DenseFactor(Factor):
    def __init__(self, matrix: Symmetric) -> None:
        super().__init__(matrix.n)
        self._decomposition = DenseDecomposition(matrix)
        error = decompose_definite(matrix, self._decomposition)
        # The variances give the sharper estimate, but only a J that is in doubt is worth inverting for it.
        if error:
            error = max(error, EPSILON * inner(matrix.diagonal(), self.inverse_diagonal()))
        warn_if_inaccurate(error)

    def solve(self, b: ArrayLike) -> Floats:
        return self._decomposition.apply(as_columns(b, self.shape[0], "b"))

    def logdet(self) -> float:
        return 2 * float(np.log(self._decomposition.pivots()).sum())

    def inverse_diagonal(self) -> Floats:
        # Many fields are asked for nothing else, and L⁻¹ would double what each of them holds.
        return _squared_norms(self._root.T) if "_root" in vars(self) else self._decomposition.variances()

    def color(self, z: ArrayLike) -> Floats:
        return self._decomposition.apply(as_columns(z, self.shape[0], "z"), lower=False)

    def covariances_on_pattern(self, pattern: sp.csr_array) -> Floats:
        require_pattern(pattern, self.shape[0])
        if not pattern.nnz:
            return np.empty(0)
        with single_threaded_blas():
            triangle = lapack.dlauum(self._root, lower=True)[0]
        rows = adopt(pattern).rows()
        return triangle[np.maximum(rows, pattern.indices), np.minimum(rows, pattern.indices)]

    def linear_var(self, A: MatrixLike) -> Floats:
        rows = as_finite_csr(A, "A", self.shape[0])
        result = np.empty(rows.shape[0])
        for batch in batches(rows.shape[0], self.shape[0]):
            result[batch] = _squared_norms(rows[batch] @ self._root.T)
        return result

    @cached_property
    def _root(self) -> Floats:
        return self._decomposition.inverse_factor()


def _squared_norms(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)
