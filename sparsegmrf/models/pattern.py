"""The one sparsity pattern that all of a model's precision matrices have."""

import weakref
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, read_only
from .._base.labels import Labels
from .._base.matrix import Symmetric, as_csr, as_symmetric
from ..errors import InvalidInputError
from .hyperparameter import Values


class PrecisionOverflowError(InvalidInputError):
    """The hyperparameters are in range, but too extreme for J to be finite. A sampler rejects such a point."""


class Pattern:
    """A symmetric pattern. It knows the matrices that it has filled, so that they aren't validated again.

    Attributes
    ----------
    matrix : Symmetric
        A matrix with this pattern.
    size : int
        The number of entries.
    """

    def __init__(self, matrix: Symmetric) -> None:
        self.matrix = matrix
        self.size = len(matrix.indices)
        self._blank: sp.csr_array | None = None

    def __getstate__(self) -> dict[str, Any]:
        # A copy of the blank matrix would have arrays of its own, which could be written.
        return vars(self) | {"_blank": None}

    @classmethod
    def of(cls, given: Any, labels: Labels, name: str) -> "Pattern":
        """The pattern that filled this matrix, or else a new one."""
        seal = _intact_seal(given)
        if seal and (pattern := seal.pattern()) and pattern.matrix.n == len(labels):
            return pattern
        return cls(checked_matrix(given, labels, name))

    def filled(self, entries: Floats) -> sp.csr_array:
        """A SciPy matrix over read-only arrays."""
        if self._blank is None:
            self._blank = self.matrix.csr()
        # SciPy's constructor takes longer than all the arithmetic of a small model.
        matrix = object.__new__(sp.csr_array)
        vars(matrix).update(vars(self._blank))
        matrix.data = read_only(entries)
        matrix._seal = _Seal(self, matrix, entries)
        return matrix

    def precision(self, entries: Floats, model: object, values: Values) -> sp.csr_array:
        """`filled`, for symmetric entries that may have overflowed at these values."""
        if not np.isfinite(entries).all():
            shown = ", ".join(f"{name}={value}" for name, value in values.items())
            raise PrecisionOverflowError(f"The precision matrix of {type(model).__name__} overflows at {shown}.")
        return self.filled(entries)

    def entries_of(self, given: Any, labels: Labels, name: str) -> Floats:
        """The entries of a symmetric matrix, which must have no nonzero outside the pattern."""
        if (entries := self._own_entries(given)) is not None:
            return entries
        matrix = checked_matrix(given, labels, name)
        if matrix.has_pattern_of(self.matrix):
            return matrix.data
        rows = matrix.rows()
        slots = self.matrix.find(rows, matrix.indices)
        if (outside := np.flatnonzero((slots < 0) & (matrix.data != 0))).size:
            place = f"{labels.name(rows[outside[0]])}, {labels.name(matrix.indices[outside[0]])}"
            raise InvalidInputError(
                f"A model keeps one pattern, but {name} has an entry at ({place}) for some values only. "
                "Store a zero there for the others."
            )
        entries = np.zeros(self.size)
        entries[slots[slots >= 0]] = matrix.data[slots >= 0]
        return entries

    def gather(self, weights: Any) -> Floats:
        """The values that any square matrix has at the pattern's entries."""
        if (entries := self._own_entries(weights)) is not None:
            return entries
        n = self.matrix.n
        if np.shape(weights) != (n, n):
            raise InvalidInputError(f"weights must have J's shape {(n, n)}, not {np.shape(weights)}.")
        if getattr(weights, "format", None) == "csr" and self.matrix.has_pattern_of(weights):
            return np.asarray(weights.data, np.float64)
        return as_csr(weights, "weights")[self.matrix.rows(), self.matrix.indices]

    def _own_entries(self, given: Any) -> Floats | None:
        seal = _intact_seal(given)
        return seal.entries if seal and seal.pattern() is self else None


class _Seal:
    """It records the read-only arrays with which a matrix left `Pattern.filled`."""

    def __init__(self, pattern: Pattern, matrix: sp.csr_array, entries: Floats) -> None:
        self.pattern = weakref.ref(pattern)
        self.arrays = (matrix.data, matrix.indices, matrix.indptr)
        self.entries = entries

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled or deep copy of the matrix can be written, so it gets None for a seal.
        return type(None), ()


def _intact_seal(given: Any) -> _Seal | None:
    seal = getattr(given, "_seal", None)
    if not isinstance(seal, _Seal) or given.data.flags.writeable:
        return None
    data, indices, indptr = seal.arrays
    return seal if given.data is data and given.indices is indices and given.indptr is indptr else None


def checked_matrix(given: Any, labels: Labels, name: str) -> Symmetric:
    matrix = as_symmetric(given, name)
    if matrix.n != len(labels):
        raise InvalidInputError(f"{name} must have a row for each of the {len(labels)} nodes, not {matrix.n}.")
    labels.require_order(given, name)
    return matrix
