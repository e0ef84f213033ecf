"""Sparse matrices as the kernels take them, and their bare patterns."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, Integers
from ..._base.matrix import Symmetric


class Rows(NamedTuple):
    start: Integers
    column: Integers
    value: Floats


def rows_of(matrix: sp.csr_array | Symmetric) -> Rows:
    start, column = (np.require(array, np.int32, ["C", "W"]) for array in (matrix.indptr, matrix.indices))
    return Rows(start, column, np.require(matrix.data, np.float64, ["C", "W"]))


def marks(matrix: sp.csr_array | Symmetric) -> sp.csr_array:
    """True at every stored entry, so that no sum or product cancels."""
    shape = (matrix.n, matrix.n) if isinstance(matrix, Symmetric) else matrix.shape
    return sp.csr_array((np.ones(len(matrix.indices), bool), matrix.indices, matrix.indptr), shape=shape)
