"""Gram–Schmidt on the rows of Ax = e, which finds the redundant rows and those that contradict the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ..._base.arrays import EPSILON, Floats, Integers
from ..._native.blas import single_threaded_blas
from ..._runtime.memory import require_memory
from ..diagnostics.decomposition import fixed_noise
from .clusters import clusters_of, gathered, scattered, stacks

# A unit row that keeps less than this length, once the others are taken out, depends on them.
INDEPENDENCE = 1e-12
# Such a row's right-hand side must agree with theirs to this share of the numbers that went into it.
AGREEMENT = 1e-11
# Up to this many overlapping rows are never worth splitting.
_FEW_ROWS = 64
# The made-up error falls short of a true one by this factor about once in 10,000 rows.
_OVER_PROBE = 100


class Contradiction(Exception):
    def __init__(self, row: int, gap: float) -> None:
        self.row = row
        self.gap = gap


class Orthonormal(NamedTuple):
    Q: sp.csr_array  # orthonormal rows with the span of A's
    e: Floats  # Ax = e becomes Qx = this
    log_volume: float  # ½ ln det(AAᵀ), over the independent rows
    dropped: Integers  # the rows that depend on the others


class _RowRecords(NamedTuple):
    """What goes with each row through the elimination. Errors are taken to add in squares.

    Along a chain of rows, that rule counts one error many times over, and its bound grows where the errors cancel. So
    a made-up error of random direction goes through the same arithmetic, and caps the bound.
    """

    e: Floats
    size: Floats  # squared, of the numbers that went into e
    rounding: Floats  # squared, of the row's own rounding error
    length: Floats  # what was left of the row, or 0 if it depends on the others
    probe: NDArray[Any]  # the made-up error, complex so that it seldom cancels by chance

    @classmethod
    def start(cls, e: Floats, size: Floats, rounding: float) -> "_RowRecords":
        k = len(e)
        return cls(e, size**2, np.full(k, rounding**2), np.ones(k), rounding * np.exp(2j * np.pi * fixed_noise(k)))

    def take(self, rows: Integers) -> "_RowRecords":
        return _RowRecords(*(np.where(rows >= 0, column[rows], 0.0) for column in self))


def orthonormal_rows(A: sp.csr_array, e: Floats | None = None, size: Floats | None = None) -> Orthonormal:
    """Raises `Contradiction`. `size` bounds the numbers that each entry of e was computed from."""
    k = A.shape[0]
    unit, norms = unit_rows(A)
    # Short rows go first, so that few rows fill in.
    order = np.argsort(np.diff(A.indptr), kind="stable")
    unit = unit[order]
    e = np.zeros(k) if e is None else (e / norms)[order]
    size = np.abs(e) if size is None else (size / norms)[order]
    records = _RowRecords.start(e, size, EPSILON)
    with naming_rows(order, norms), single_threaded_blas():
        Q = _eliminate_all(unit, records)
    return _independent(Q, records, norms, order)


def orthonormal_remainders(remainders: Floats, e: Floats, size: Floats, norms: Floats) -> Orthonormal:
    """The same for what is left of unit rows once others are taken out. `norms` were their lengths as given."""
    k, n = remainders.shape
    # Each of the n steps that took the others out may have added its rounding.
    records = _RowRecords.start(e.copy(), size, n**0.5 * EPSILON)
    with single_threaded_blas():
        blocks = _eliminate(np.array(remainders[None], order="C"), np.arange(k)[None], np.arange(n)[None], records)
    return _independent(scattered([blocks], (k, n)), records, norms, np.arange(k))


def unit_rows(A: sp.csr_array) -> tuple[sp.csr_array, Floats]:
    """A's rows scaled to the length 1, and their lengths. An empty row counts as having the length 1."""
    k = A.shape[0]
    counts = np.diff(A.indptr)
    owner = np.repeat(np.arange(k), counts)
    largest = np.full(k, np.finfo(float).tiny)
    np.maximum.at(largest, owner, np.abs(A.data))
    norms = np.where(counts > 0, largest * np.sqrt(np.bincount(owner, (A.data / largest[owner]) ** 2, k)), 1.0)
    return sp.csr_array((A.data / norms[owner], A.indices, A.indptr), shape=A.shape), norms


@contextmanager
def naming_rows(taken: Integers, norms: Floats) -> Iterator[None]:
    """A `Contradiction` among these unit rows leaves the block in terms of the rows as they were given."""
    try:
        yield
    except Contradiction as error:
        row = int(taken[error.row])
        raise Contradiction(row, error.gap * norms[row]) from None


def _independent(Q: sp.csr_array, records: _RowRecords, norms: Floats, order: Integers) -> Orthonormal:
    """Q and the records are for the given rows in this order."""
    kept = np.flatnonzero(records.length)
    log_volume = float(np.log(records.length[kept] * norms[order[kept]]).sum())
    return Orthonormal(Q[kept], records.e[kept], log_volume, order[records.length == 0])


def _eliminate_all(unit: sp.csr_array, records: _RowRecords) -> sp.csr_array:
    k, n = unit.shape
    if np.bincount(unit.indices, minlength=1).max() <= 1 and unit.data.all() and np.diff(unit.indptr).all():
        return unit  # rows that share no node are orthogonal already
    split, clusters = _split(unit)
    parts = [_eliminate(gathered(unit, rows, columns), rows, columns, records) for rows, columns in stacks(*clusters)]
    Q = scattered(parts, (k, n))
    if split == k:
        return Q
    require_memory(56 * (k - split) * n, f"Working on {k - split:,} constraints that overlap the others")
    late = unit[split:].toarray()
    for _ in range(2):
        shares = (Q @ late.T).T
        late -= shares @ Q
        for signed in (records.e, records.probe):
            signed[split:] -= shares @ signed
        for column in (records.size, records.rounding):
            column[split:] += shares**2 @ column
    return Q + scattered([_eliminate(late[None], np.arange(split, k)[None], np.arange(n)[None], records)], (k, n))


def _split(unit: sp.csr_array) -> tuple[int, tuple[Integers, Integers]]:
    """How many rows to take by cluster, and their clusters. One long row could otherwise join thousands."""

    def attempt(late: int) -> tuple[float, int, tuple[Integers, Integers]]:
        rows, columns = clusters_of(unit[: k - late])
        entries = np.bincount(columns, minlength=k + n)[rows].sum(dtype=float) + late * n
        return entries, k - late, (rows, columns)

    k, n = unit.shape
    best = attempt(0)
    late = 1
    most = np.bincount(best[2][0], minlength=1).max()
    while most > _FEW_ROWS and 2 * late < most and late * n < best[0]:
        best = min(best, attempt(late), key=lambda found: found[0])
        late = 2 * late
    return best[1:]


def _eliminate(
    blocks: Floats, rows: Integers, columns: Integers, whole: _RowRecords
) -> tuple[Floats, Integers, Integers]:
    records = whole.take(rows)
    real = rows >= 0
    _sweep(blocks, rows, records, 0, rows.shape[1])
    # Scaling up what little is left of a row also scales up its rounding errors along the earlier rows.
    if ((records.length > 0) & (records.length < 0.1)).any():
        _sweep(blocks, rows, records._replace(rounding=np.zeros(rows.shape)), 0, rows.shape[1])
    for column, part in zip(whole, records, strict=True):
        column[rows[real]] = part[real]
    return blocks, rows, columns


def _sweep(blocks: Floats, rows: Integers, records: _RowRecords, low: int, high: int) -> None:
    """Make the rows from low to high orthonormal, by halves so that the work is in matrix products."""
    if high - low == 1:
        _normalise(blocks[:, low], rows[:, low], _RowRecords(*(column[:, low] for column in records)))
        return
    middle = (low + high) // 2
    done = slice(low, middle)
    rest = slice(middle, high)
    _sweep(blocks, rows, records, low, middle)
    for _ in range(2):
        shares = blocks[:, rest] @ blocks[:, done].mT
        blocks[:, rest] -= shares @ blocks[:, done]
        for signed in (records.e, records.probe):
            signed[:, rest] -= np.einsum("gij,gj->gi", shares, signed[:, done])
        for column in (records.size, records.rounding):
            column[:, rest] += np.einsum("gij,gj->gi", shares**2, column[:, done])
    _sweep(blocks, rows, records, middle, high)


def _normalise(vectors: Floats, rows: Integers, records: _RowRecords) -> None:
    length = np.linalg.norm(vectors, axis=1)
    cap = np.square(_OVER_PROBE * np.abs(records.probe))
    if (is_overstated := records.rounding > cap).any():
        for column in (records.size, records.rounding):
            column[is_overstated] *= cap[is_overstated] / records.rounding[is_overstated]
    noise = 16 * np.sqrt(records.rounding)
    independent = length > INDEPENDENCE + noise
    wrong = ~independent & (np.abs(records.e) > (AGREEMENT + noise) * np.sqrt(records.size))
    if wrong.any():
        raise Contradiction(int(rows[wrong][0]), float(records.e[wrong][0]))
    scale = np.divide(1.0, length, out=np.zeros(len(length)), where=independent)
    vectors *= scale[:, None]
    records.e[:] *= scale
    records.probe[:] *= scale
    records.size[:] *= scale**2
    records.rounding[:] *= scale**2
    records.length[:] *= length * independent
