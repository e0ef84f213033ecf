"""Canonical CSR: the one form in which matrices travel inside the package."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from ..errors import InvalidInputError
from .arrays import Floats, Integers, as_floats, ranges, read_only
from .indexes import column_order

# What a caller may give as a matrix.
MatrixLike: TypeAlias = sp.sparray | sp.spmatrix | ArrayLike

MAX_ENTRIES = 2**31 - 1
# Relative to √(JᵢᵢJⱼⱼ). It lets through the inverse of a covariance whose condition number is about 1e6.
ASYMMETRY_TOLERANCE = 1e-10
# Up to about this size, making SciPy's matrix takes longer than reading every entry.
_FEW_ENTRIES = 30_000


class Symmetric(NamedTuple):
    """A finite, exactly symmetric matrix with sorted rows, no duplicates and every diagonal entry stored.

    Its arrays belong to the package and are never written, so matrices may share them.
    """

    indptr: NDArray[np.int32]
    indices: NDArray[np.int32]
    data: Floats

    @property
    def n(self) -> int:
        return len(self.indptr) - 1

    def csr(self) -> sp.csr_array:
        """A SciPy matrix over read-only views of the arrays."""
        arrays = read_only(self.data), read_only(self.indices), read_only(self.indptr)
        matrix = sp.csr_array(arrays, shape=(self.n, self.n))
        matrix.has_canonical_format = True
        return matrix

    def rows(self) -> NDArray[np.int32]:
        """The row of each stored entry."""
        return np.repeat(np.arange(self.n, dtype=np.int32), np.diff(self.indptr))

    def diagonal(self) -> Floats:
        if len(self.data) < _FEW_ENTRIES:
            return self.data[self.indices == self.rows()]
        return self.csr().diagonal()

    def with_data(self, data: Floats) -> "Symmetric":
        return Symmetric(self.indptr, self.indices, data)

    def plus_diagonal(self, diagonal: Floats | float) -> "Symmetric":
        data = self.data.copy()
        added = np.broadcast_to(diagonal, self.n)
        nodes = np.flatnonzero(added)
        # Often only a few nodes get a weight, so only their rows are searched.
        lengths = self.indptr[nodes + 1] - self.indptr[nodes]
        slots = ranges(self.indptr[nodes], lengths)
        data[slots[self.indices[slots] == np.repeat(nodes, lengths)]] += added[nodes]
        return self.with_data(data)

    def principal(self, kept: Integers) -> "Symmetric":
        """The submatrix on these rows and columns, in their order."""
        part = self.csr()[kept][:, kept]
        part.sort_indices()
        return adopt(part)

    def has_pattern_of(self, other: Any) -> bool:
        return all(
            ours is theirs or np.array_equal(ours, theirs)
            for ours, theirs in ((self.indptr, other.indptr), (self.indices, other.indices))
        )

    def find(self, rows: Integers, columns: Integers) -> Integers:
        """Where these entries are stored, or −1."""
        stored = self.rows() * np.int64(self.n) + self.indices
        wanted = rows.astype(np.int64) * self.n + columns
        # The last diagonal entry is stored, so no search runs off the end.
        slots = np.searchsorted(stored, wanted)
        return np.where(stored[slots] == wanted, slots, -1)

    def plus(self, other: sp.csr_array) -> "Symmetric":
        """The sum with a symmetric matrix. It shares this pattern if the other's nonzeros lie inside it."""
        added = other.tocoo()
        added.eliminate_zeros()
        slots = self.find(added.row, added.col)
        if (slots < 0).any():
            return as_symmetric(stack_entries([self.csr().tocoo(), added]))
        total = self.data + np.bincount(slots, added.data, len(self.data))
        return as_symmetric(self.with_data(total).csr())._replace(indptr=self.indptr, indices=self.indices)


def as_csr(matrix: Any, name: str, columns: int | None = None) -> sp.csr_array:
    """A finite float64 copy in canonical form. Stored zeros stay, since they are part of the pattern."""
    if not sp.issparse(matrix):
        matrix = as_floats(matrix, name)
    if matrix.ndim != 2 or columns not in (None, matrix.shape[1]):
        wanted = "a matrix" if columns is None else f"a matrix with one column for each of the {columns} nodes"
        raise InvalidInputError(f"{name} must be {wanted}, but its shape is {matrix.shape}.")
    if sp.issparse(matrix):
        _require_well_formed(matrix, name)
        if matrix.dtype.kind == "c":
            _refuse_complex(matrix.tocoo(), name)
    # Widen before adding duplicates, which could overflow a small integer type.
    if sp.issparse(matrix) and matrix.format == "coo":
        matrix = sp.coo_array((matrix.data.astype(np.float64), matrix.coords), shape=matrix.shape)
    given = sp.csr_array(matrix)
    copied = given.data.astype(np.float64), given.indices.copy(), given.indptr.copy()
    result = sp.csr_array(copied, shape=given.shape)
    result.sum_duplicates()
    return result


def as_finite_csr(matrix: Any, name: str, columns: int | None = None) -> sp.csr_array:
    result = as_csr(matrix, name, columns)
    require_finite(result, name, str)
    return result


def as_square(matrix: Any, name: str) -> sp.csr_array:
    """`as_csr` for a square matrix. A table whose columns name its rows in another order is put in the rows' order."""
    result = as_csr(matrix, name)
    if result.shape[0] != result.shape[1]:
        raise InvalidInputError(f"{name} must be square, but its shape is {result.shape}.")
    if (order := column_order(matrix)) is not None:
        result = result[:, order]
        result.sort_indices()
    return result


def as_symmetric(matrix: Any, name: str = "J", label: Callable[[int], str] = str) -> Symmetric:
    """Check and copy a caller's matrix. `label` gives a position's name in messages."""
    if isinstance(matrix, Symmetric):
        return matrix
    result = as_square(matrix, name)
    n = result.shape[0]
    require_finite(result, name, label)
    mirrored = result.tocsc()
    same_pattern = np.array_equal(result.indptr, mirrored.indptr) and np.array_equal(result.indices, mirrored.indices)
    if not same_pattern or not result.diagonal().all():
        entries = result.tocoo()
        nodes = np.arange(n)
        zero_diagonal = sp.coo_array((np.zeros(n), (nodes, nodes)), shape=(n, n))
        result = stack_entries([entries, entries.T * 0.0, zero_diagonal]).tocsr()
        mirrored = result.tocsc()
    symmetric = adopt(result)
    if np.array_equal(result.data, mirrored.data):
        return symmetric
    tolerance = ASYMMETRY_TOLERANCE
    if getattr(matrix, "dtype", None) == np.float32:
        tolerance = 32 * float(np.finfo(np.float32).eps)
    _require_symmetry(symmetric, mirrored.data, tolerance, name, label)
    return symmetric.with_data(0.5 * result.data + 0.5 * mirrored.data)


def owners(matrix: sp.csr_array) -> Integers:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def stack_entries(parts: list[sp.coo_array]) -> sp.coo_array:
    """The sum of matrices of one shape. Unlike SciPy's `+`, it keeps zeros in the pattern."""
    data, rows, columns = (np.concatenate(a) for a in zip(*((p.data, p.row, p.col) for p in parts), strict=True))
    return sp.coo_array((data, (rows, columns)), shape=parts[0].shape)


def weighted_gram(A: sp.csr_array, weights: Floats) -> sp.csr_array:
    """Aᵀ diag(weights) A."""
    scaled = sp.csr_array((A.data * np.repeat(weights, np.diff(A.indptr)), A.indices, A.indptr), shape=A.shape)
    return A.T.tocsr() @ scaled


def adopt(matrix: sp.csr_array) -> Symmetric:
    """Wrap, without a copy or a check, a matrix of our own that already has the form of a `Symmetric`."""
    if matrix.nnz > MAX_ENTRIES:
        raise InvalidInputError(f"The matrix has {matrix.nnz:,} entries; the limit is {MAX_ENTRIES:,}.")
    indptr, indices = (a.astype(np.int32, copy=False) for a in (matrix.indptr, matrix.indices))
    return Symmetric(indptr, indices, matrix.data)


def _require_well_formed(matrix: Any, name: str) -> None:
    """Check index arrays that may have been set by hand, since SciPy and our kernels both trust them."""
    if matrix.format not in ("csr", "csc"):
        return
    major, minor = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    indptr = matrix.indptr
    indices = matrix.indices
    if len(indptr) != major + 1 or indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
        raise InvalidInputError(f"{name} is malformed: indptr must be {major + 1} numbers that rise from 0.")
    if not indptr[-1] <= len(indices) == len(matrix.data):
        raise InvalidInputError(f"{name} is malformed: indptr, indices and data disagree about its length.")
    used = indices[: indptr[-1]]
    if len(used) and not 0 <= used.min() <= used.max() < minor:
        raise InvalidInputError(f"{name} is malformed: its indices must lie between 0 and {minor - 1}.")


def _refuse_complex(entries: sp.coo_array, name: str) -> None:
    example = ""
    if entries.nnz:
        k = np.argmax(entries.data.imag != 0)
        example = f": {name}[{entries.row[k]}, {entries.col[k]}] is {entries.data[k]}"
    raise InvalidInputError(f"{name} must be real, but it is complex{example}.")


def require_finite(matrix: sp.csr_array, name: str, label: Callable[[int], str], first_row: int = 0) -> None:
    finite = np.isfinite(matrix.data)
    if not finite.all():
        k = np.argmin(finite)
        row = int(np.searchsorted(matrix.indptr, k, side="right")) - 1
        entry = f"{name}[{label(first_row + row)}, {label(int(matrix.indices[k]))}]"
        raise InvalidInputError(f"{name} must be finite, but {entry} is {matrix.data[k]}.")


def _require_symmetry(
    matrix: Symmetric, mirrored: Floats, tolerance: float, name: str, label: Callable[[int], str]
) -> None:
    rows = matrix.rows()
    columns = matrix.indices
    data = matrix.data
    root = np.sqrt(np.abs(matrix.diagonal()))
    wrong = np.abs(data - mirrored) > tolerance * np.maximum(root[rows] * root[columns], np.abs(data))
    if not wrong.any():
        return
    k = np.argmax(wrong)
    i = label(int(rows[k]))
    j = label(int(columns[k]))
    message = f"{name} must be symmetric, but {name}[{i}, {j}] is {data[k]} and {name}[{j}, {i}] is {mirrored[k]}."
    if not (data[rows < columns].any() and data[rows > columns].any()):
        message += (
            " Only one triangle was given. Mirror it with"
            f" {name} + {name}.T - scipy.sparse.diags_array({name}.diagonal())."
        )
    raise InvalidInputError(message)
