"""Log determinants and solves on a fixed pattern, on NumPy arrays, for the JAX bridge.

The gradient of ln det J with respect to J's stored entries is Σ there, which is one selected inverse. Where J isn't
positive definite, ln det J is −inf and its gradient 0, so that a sampler rejects the point and goes on.
"""

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats
from .._base.labels import as_labels
from .._base.matrix import as_csr, as_symmetric
from .._native.symmetry import mirror_of
from .._runtime.accuracy import collect_accuracy_warnings
from .._runtime.locks import SharedLock
from ..errors import InvalidInputError, NotPositiveDefiniteError
from ..gmrf.precision import Precision
from ..solvers.choice import as_solver
from ..solvers.interface import Solver

# Relative to √(JᵢᵢJⱼⱼ). It lets a check by finite differences move one entry, and catches a missing triangle.
_ASYMMETRY = 1e-3
_MOST_REFINEMENTS = 60


class Prepared:
    """A symmetric pattern with its symbolic analysis, as `prepare` returns it.

    It keeps the factor of the last values that it was used with.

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
        # A sampler factors at every step.
        self._template = Precision(matrix, as_labels(matrix.n), as_solver(solver, uses=1000))
        self._mirror = mirror_of(matrix)
        self._diagonal = np.flatnonzero(self.rows == self.columns)
        self._lock = SharedLock()
        self._last: tuple[Floats, Precision | float] | None = None

    def __repr__(self) -> str:
        return f"Prepared({len(self._diagonal)} nodes, {len(self.rows)} entries)"


def require_symmetry(pattern: Prepared, values: Floats) -> None:
    if (k := _asymmetric_entry(pattern, values)) is not None:
        i = pattern.rows[k]
        j = pattern.columns[k]
        raise InvalidInputError(
            f"values must be symmetric, but J[{i}, {j}] is {values[k]} and J[{j}, {i}] is "
            f"{values[pattern._mirror[k]]}. They hold both triangles, in canonical CSR order."
        )


def logdet(pattern: Prepared, values: Floats) -> float:
    """The log determinant, which is NaN for values that aren't finite and symmetric."""
    found = _factored(pattern, values)
    return found.logdet() if isinstance(found, Precision) else found


def logdet_and_gradient(pattern: Prepared, values: Floats) -> tuple[float, Floats]:
    found = _factored(pattern, values)
    if not isinstance(found, Precision):
        return found, np.zeros(len(values))
    with collect_accuracy_warnings():
        return found.logdet(), found.covariances()


def solve(pattern: Prepared, values: Floats, b: Floats) -> Floats:
    """Solve with J as given. Only its symmetric part is factored, and refinement makes up for the rest."""
    found = _factored(pattern, values)
    if isinstance(found, Precision) and np.isfinite(b).all():
        x = found.solve(b)
        rest = found.matrix.with_data(values - found.matrix.data).csr()
        if not rest.data.any():
            return x
        change = x
        size = np.inf
        for _ in range(_MOST_REFINEMENTS):
            change = -found.solve(rest @ change)
            before = size
            x = x + change
            size = np.abs(change).max(initial=0)
            if size <= 1e-16 * np.abs(x).max(initial=0):
                return x
            if size > before:
                break
    return np.full(b.shape, np.nan)


def _asymmetric_entry(pattern: Prepared, values: Floats) -> int | None:
    root = np.sqrt(np.abs(values[pattern._diagonal]))
    with np.errstate(all="ignore"):
        excess = np.abs(values - values[pattern._mirror]) > _ASYMMETRY * root[pattern.rows] * root[pattern.columns]
    return int(np.argmax(excess)) if excess.any() else None


def _factored(pattern: Prepared, values: Floats) -> Precision | float:
    """The factored matrix, which is kept for the next call, or else the −inf or NaN that is its log determinant."""
    with pattern._lock.writing():
        if pattern._last is None or not np.array_equal(pattern._last[0], values):
            pattern._last = None
            pattern._last = values.copy(), _factor(pattern, values)
        return pattern._last[1]


def _factor(pattern: Prepared, values: Floats) -> Precision | float:
    if not np.isfinite(values).all() or _asymmetric_entry(pattern, values) is not None:
        return np.nan
    template = pattern._template
    precision = template.with_matrix(template.matrix.with_data(0.5 * values + 0.5 * values[pattern._mirror]))
    try:
        precision.factor()
    except NotPositiveDefiniteError:
        return -np.inf
    return precision
