"""Arithmetic on many small matrices at once.

A *stack* has the shape (rows, columns, m), so that NumPy's inner loops run over the m terms and not over a block's few
rows. A stack whose last axis has length 1 is one block that all the terms share.
"""

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats

# Rounding in a block's large entries spills into its small ones, so no row's scale is below this share of the largest.
_LEAST_SCALE = 1e-2


def identity(size: int) -> Floats:
    return np.eye(size)[:, :, None]


def transposed(stack: Floats) -> Floats:
    return stack.swapaxes(0, 1)


def product(left: Floats, right: Floats) -> Floats:
    """Each term's matrix product. It uses no BLAS, so it doesn't depend on the number of threads."""
    return np.einsum("ijm,jkm->ikm", left, right)


def symmetrised(stack: Floats) -> Floats:
    return 0.5 * stack + 0.5 * transposed(stack)


def scales(stack: Floats) -> Floats:
    """For each row of each square block, about the root of its diagonal entry. The shape is (rows, m)."""
    roots = np.sqrt(np.abs(stack.diagonal().T))
    floored = np.maximum(roots, _LEAST_SCALE * roots.max(axis=0, initial=0.0))
    return np.where(floored > 0, floored, np.sqrt(np.abs(stack).max(axis=(0, 1), initial=np.finfo(float).tiny)))


def is_semidefinite(stack: Floats, tolerance: float) -> NDArray[np.bool_]:
    """Whether each symmetric block, scaled to about a unit diagonal, has no eigenvalue below −tolerance."""
    _, result = _cholesky(stack)
    if not result.all():
        doubtful = ~result
        values, _ = _scaled_spectra(stack[..., doubtful])
        result[doubtful] = values[:, 0] >= -tolerance
    return result


def square_root(stack: Floats) -> Floats:
    """An R with RᵀR = W for each semidefinite block W."""
    root, is_definite = _cholesky(stack)
    if not is_definite.all():
        singular = stack[..., ~is_definite]
        values, vectors = _scaled_spectra(singular)
        rows = np.sqrt(np.maximum(values, 0.0))[:, :, None] * vectors.mT
        root[..., ~is_definite] = np.moveaxis(rows, 0, -1) * scales(singular)
    return root


def _cholesky(stack: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """The upper triangular factors, and whether each one's pivots were all positive."""
    root = np.zeros(stack.shape)
    rest = stack
    # A block that fails gets NaN, which stays within it.
    with np.errstate(all="ignore"):
        for j in range(len(stack)):
            row = rest[0] / np.sqrt(rest[0, 0])
            root[j, j:] = row
            rest = rest[1:, 1:] - row[1:, None] * row[None, 1:]
    return root, np.logical_and.reduce(root.diagonal().T > 0)


def _scaled_spectra(stack: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues, of shape (m, rows), and the eigenvectors of the blocks once divided by their `scales`."""
    scale = scales(stack)
    return np.linalg.eigh(np.moveaxis(stack / scale[:, None] / scale[None, :], -1, 0))
