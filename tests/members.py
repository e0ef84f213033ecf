"""Batches of matrices on one pattern."""

import numpy as np
import scipy.sparse as sp


def canonical(J):
    matrix = sp.csr_array(J, copy=True)
    matrix.sum_duplicates()
    return matrix


def members_like(J, *shape, seed=0):
    """The stored entries of matrices as definite as J, each with other units and another diagonal."""
    rng = np.random.default_rng(seed)
    rows, columns = J.tocoo().coords
    units = np.exp(0.3 * rng.standard_normal((*shape, J.shape[0])))
    return (J.data + rng.random((*shape, J.nnz)) * (rows == columns)) * (units[..., rows] * units[..., columns])


def dense_members(J, values):
    matrices = np.zeros(values.shape[:-1] + J.shape)
    matrices[..., *J.tocoo().coords] = values
    return matrices
