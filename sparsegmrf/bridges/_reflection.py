"""Orthonormal coordinates on the subspace Qx = 0, without a dense basis.

Let E pick k nodes, and turn Q's rows so that Q Eᵀ is symmetric and negative semidefinite. The reflection in the span
of the rows of Q − E then swaps Q's rows with E's, and so takes the subspace to the vectors that are 0 at those nodes.
"""

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats
from ..solvers.constrained.clusters import clusters_of, gathered, padding, scattered, stacks
from ..solvers.constrained.orthonormal import orthonormal_rows


class Reflection:
    """A Householder reflection, its own inverse and transpose. `free` lists the nodes that hold the coordinates."""

    def __init__(self, Q: sp.csr_array) -> None:
        parts = []
        picked = []
        for rows, columns in stacks(*clusters_of(Q)):
            blocks = gathered(Q, rows, columns)
            real = rows >= 0
            count = rows.shape[1]
            left, _, right = np.linalg.svd(blocks[:, :, :count] * real[:, None, :] + padding(rows))
            normals = -(left @ right).mT @ blocks
            normals[:, :, :count] -= real[:, :, None] * np.eye(count)
            parts.append((normals, rows, columns))
            picked.append(columns[:, :count][real])
        self._normals = orthonormal_rows(scattered(parts, Q.shape)).Q
        self._transposed = self._normals.T.tocsr()
        self.free = np.setdiff1d(np.arange(Q.shape[1]), np.concatenate(picked))

    def __call__(self, x: Floats) -> Floats:
        """Reflect the vectors that lie along the last axis of x."""
        columns = x.reshape(-1, x.shape[-1]).T
        return x - 2 * (self._transposed @ (self._normals @ columns)).T.reshape(x.shape)
