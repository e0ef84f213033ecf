"""A fixed pattern, and the matrices that rows of values make on it, for the JAX and PyTorch bridges."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._base.arrays import Floats
from .._base.labels import as_labels
from .._base.matrix import as_csr, as_symmetric
from .._native.symmetry import mirror_of
from .._runtime.locks import Once, SharedLock
from ..errors import InvalidInputError, NotPositiveDefiniteError
from ..gmrf.precision import Precision
from ..solvers.batched.columns import Columns
from ..solvers.choice import as_solver
from ..solvers.interface import Solver
from ..solvers.workspace import Workspace

# Relative to √(JᵢᵢJⱼⱼ). It lets a check by finite differences move one entry, and catches a missing triangle.
_ASYMMETRY = 1e-3
# A sampler factors at every step.
USES = 1000


class Prepared:
    """A symmetric pattern with its symbolic analysis, as `prepare` returns it.

    It keeps the factor of the last single matrix that it was used with, and none of a batch's.

    Attributes
    ----------
    rows, columns : numpy.ndarray of int
        The row and the column of each stored entry, in the order that values have.
    """

    def __init__(self, pattern: sp.sparray | sp.spmatrix, solver: str | Solver = "auto") -> None:
        if not sp.issparse(pattern):
            raise InvalidInputError(f"pattern must be a SciPy sparse matrix, not a {type(pattern).__name__}.")
        given = as_csr(pattern, "pattern")
        given.data[:] = 1.0
        if given.shape[0] == given.shape[1] and not (stored := given.diagonal()).all():
            raise InvalidInputError(
                f"pattern must store the whole diagonal, but lacks that of row {np.argmin(stored)}."
            )
        matrix = as_symmetric(given, "pattern")
        self.rows = matrix.rows()
        self.columns = matrix.indices.copy()
        self._template = Precision(matrix, as_labels(matrix.n), as_solver(solver, uses=USES))
        self._mirror = mirror_of(matrix)
        self._diagonal = np.flatnonzero(self.rows == self.columns)
        self._lock = SharedLock()
        self._last: tuple[Floats, Precision | float] | None = None
        self._batch_columns: Once[Columns] = Once()

    def __repr__(self) -> str:
        return f"Prepared({len(self._diagonal)} nodes, {len(self.rows)} entries)"


def require_symmetry(pattern: Prepared, values: Floats, name: str = "values") -> None:
    if (excess := _asymmetric_entries(pattern, values)).any():
        k = np.argmax(excess)
        i = pattern.rows[k]
        j = pattern.columns[k]
        raise InvalidInputError(
            f"{name} must be symmetric, but J[{i}, {j}] is {values[k]} and J[{j}, {i}] is "
            f"{values[pattern._mirror[k]]}. They hold both triangles, in canonical CSR order."
        )


def symmetric_parts(pattern: Prepared, values: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """(J + Jᵀ) / 2 for each row of values, and whether that J is finite and nearly symmetric.

    Where every J is exactly symmetric, the first is `values` itself.
    """
    valid = np.asarray(np.isfinite(values).all(axis=-1))
    mirrored = values.take(pattern._mirror, axis=-1)
    if np.array_equal(values, mirrored):
        return values, valid
    with np.errstate(all="ignore"):
        return 0.5 * values + 0.5 * mirrored, valid & ~_asymmetric_entries(pattern, values).any(axis=-1)


def precision_of(pattern: Prepared, symmetric: Floats) -> Precision:
    template = pattern._template
    return template.with_matrix(template.matrix.with_data(symmetric))


def factor(pattern: Prepared, values: Floats, workspace: Workspace) -> Precision | float:
    """One matrix's factored symmetric part, or else the −inf or NaN that stands for its log determinant."""
    symmetric, valid = symmetric_parts(pattern, values)
    if not valid:
        return np.nan
    precision = precision_of(pattern, symmetric).factoring_in(workspace)
    try:
        precision.factor()
    except NotPositiveDefiniteError:
        return -np.inf
    return precision


def remembered_factor(pattern: Prepared, values: Floats) -> Precision | float:
    """The same, kept for the next call."""
    with pattern._lock.writing():
        if pattern._last is None or not np.array_equal(pattern._last[0], values):
            pattern._last = None
            kept = values.copy()
            pattern._last = kept, factor(pattern, kept, Workspace())
        return pattern._last[1]


def _asymmetric_entries(pattern: Prepared, values: Floats) -> NDArray[np.bool_]:
    root = np.sqrt(np.abs(values.take(pattern._diagonal, axis=-1)))
    with np.errstate(all="ignore"):
        tolerance = _ASYMMETRY * root.take(pattern.rows, axis=-1) * root.take(pattern.columns, axis=-1)
        return np.abs(values - values.take(pattern._mirror, axis=-1)) > tolerance
