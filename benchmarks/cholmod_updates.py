"""CHOLMOD's side of updates.py. It runs in the peer's interpreter."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_void_p
from functools import partial

import numpy as np
import scipy.sparse as sp
import sksparse.cholmod

ORDERINGS = ("amd", "metis", "nesdis")
# The extension's handle also finds the functions of the CHOLMOD that it is linked to.
LIBRARY = ctypes.CDLL(sksparse.cholmod.__file__)
REAL = 1
ROOM_FOR_SETTINGS = 2**16


class Sparse(ctypes.Structure):
    """The `cholmod_sparse` of the library's interface."""

    _fields_ = (
        *((name, c_size_t) for name in ("nrow", "ncol", "nzmax")),
        *((name, c_void_p) for name in ("p", "i", "nz", "x", "z")),
        *((name, c_int) for name in ("stype", "itype", "xtype", "dtype", "sorted", "packed")),
    )


class Dense(ctypes.Structure):
    _fields_ = (
        *((name, c_size_t) for name in ("nrow", "ncol", "nzmax", "d")),
        *((name, c_void_p) for name in ("x", "z")),
        *((name, c_int) for name in ("xtype", "dtype")),
    )


class Factor(ctypes.Structure):
    """The start of a `cholmod_factor`."""

    _fields_ = (("n", c_size_t), ("minor", c_size_t), ("Perm", ctypes.POINTER(c_int)))


LIBRARY.cholmod_analyze_p.restype = ctypes.POINTER(Factor)
LIBRARY.cholmod_solve.restype = ctypes.POINTER(Dense)


def as_sparse(matrix, stype):
    matrix = sp.csc_matrix(matrix).sorted_indices()
    arrays = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data
    start, rows, values = (array.ctypes.data for array in arrays)
    result = Sparse(*matrix.shape, matrix.nnz, start, rows, None, values, None, stype, 0, REAL, 0, 1, 1)
    result.arrays = arrays
    return byref(result)


class Wrapped:
    """Updates need the simplicial form, which holds fewest zeros if it is made so from the start."""

    def __init__(self, J, ordering):
        self.solve = sksparse.cholmod.cholesky(J, mode="simplicial", ordering_method=ordering)
        self.update = self.solve.update_inplace
        self.downdate = partial(self.solve.update_inplace, subtract=True)

    def prepare(self, w):
        return w


class Bare:
    """`cholmod_updown` alone, without the wrapper's checks and its permutation of each column."""

    def __init__(self, J, permutation):
        self.common = ctypes.create_string_buffer(ROOM_FOR_SETTINGS)
        LIBRARY.cholmod_start(self.common)
        matrix = as_sparse(sp.tril(J), stype=-1)
        given = np.array(permutation, np.int32)
        self.factor = LIBRARY.cholmod_analyze_p(matrix, c_void_p(given.ctypes.data), None, c_size_t(0), self.common)
        LIBRARY.cholmod_factorize(matrix, self.factor, self.common)
        self.permutation = np.array(self.factor.contents.Perm[: J.shape[0]])
        # To a packed simplicial LDLᵀ, and then without the zeros that the supernodes stored.
        assert LIBRARY.cholmod_change_factor(REAL, 0, 0, 1, 1, self.factor, self.common)
        assert LIBRARY.cholmod_resymbol(matrix, None, c_size_t(0), 1, self.factor, self.common)

    def prepare(self, w):
        return as_sparse(w[self.permutation], stype=0)

    def update(self, w):
        LIBRARY.cholmod_updown(1, w, self.factor, self.common)

    def downdate(self, w):
        LIBRARY.cholmod_updown(0, w, self.factor, self.common)

    def solve(self, h):
        n = len(h)
        given = Dense(n, 1, n, n, h.ctypes.data, None, REAL, 0)
        found = LIBRARY.cholmod_solve(0, self.factor, byref(given), self.common)
        x = np.frombuffer(ctypes.string_at(found.contents.x, 8 * n))
        LIBRARY.cholmod_free_dense(byref(found), self.common)
        return x


def contenders(J):
    J = sp.csc_matrix(J)
    wrapped = [Wrapped(J, ordering) for ordering in ORDERINGS]
    return {"scikit-sparse": wrapped, "bare": [Bare(J, each.solve.P()) for each in wrapped]}
