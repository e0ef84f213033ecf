"""Find the redundant rows in a chain of constraints, without making the rows orthonormal, which would fill them in.

In Aᵀ = QR, the diagonal of R holds the length that each row keeps once the earlier ones are taken out. R is a band
if the rows are in a good order, and Givens rotations find it without Q (George and Heath, 1980; Heath, 1982).
"""

import math

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ..._base.arrays import Floats, Integers
from ..._base.matrix import owners
from ..._base.warn import warn
from ..._native.jit import kernel, routine
from ...errors import IllConditionedWarning
from .orthonormal import INDEPENDENCE, unit_rows
from .sparse_rows import Rows, marks, rows_of

# Nothing here tracks the growth of rounding, so a length between INDEPENDENCE and this proves nothing.
_DOUBTFUL = 1e-8
# A rotation made from numbers below this could lose its digits to underflow.
_UNDERFLOW = 1e-200


def independent_rows(unit: sp.csr_array, widest: int) -> NDArray[np.bool_] | None:
    """Which of these rows of length 1 to keep. None if that is in doubt, or takes a wider band than `widest`."""
    # A row with a node of its own takes part in no dependence. Most state-space models have only such rows.
    is_private = (np.bincount(unit.indices)[unit.indices] == 1) & (np.abs(unit.data) > _DOUBTFUL)
    kept = np.bincount(owners(unit)[is_private], minlength=unit.shape[0]) > 0
    rest = np.flatnonzero(~kept & (np.diff(unit.indptr) > 0))
    if not len(rest):
        return kept
    touched = marks(unit[rest])
    if np.bincount(touched.indices).max() > widest:
        return None
    rest = rest[reverse_cuthill_mckee(sp.csr_array(touched @ touched.T), symmetric_mode=True)]
    lengths = _remaining_lengths(unit[rest], widest)
    if lengths is None or ((lengths > INDEPENDENCE) & (lengths < _DOUBTFUL)).any():
        return None
    kept[rest] = lengths > INDEPENDENCE
    return kept


def warn_if_needed(A: sp.csr_array, dropped: Integers) -> None:
    """Warn if one of the rows that were dropped as redundant is certainly not.

    A row with a node of its own takes part in no dependence, and once it is set aside others may have one. So
    x₀ = 0 and xₜ₊₁ = 2xₜ are independent, although each step halves the distance from a dependence.
    """
    if not len(dropped):
        return
    unit = unit_rows(A)[0]
    owner = owners(unit)
    nodes = unit.indices
    is_large = np.abs(unit.data) > _DOUBTFUL
    is_independent = np.zeros(A.shape[0], bool)
    while (is_private := (np.bincount(nodes)[nodes] == 1) & is_large).any():
        is_independent[owner[is_private]] = True
        left = ~is_independent[owner]
        owner, nodes, is_large = owner[left], nodes[left], is_large[left]
    if is_independent[dropped].any():
        message = (
            "The constraints are ill-conditioned: one is independent of the others, but too nearly implied by them to "
            "be imposed, so the answers may be wrong. That happens where a long chain of them grows from a fixed "
            "start. Choose the nodes' units so that it doesn't grow."
        )
        warn(IllConditionedWarning(message))


def _remaining_lengths(unit: sp.csr_array, widest: int) -> Floats | None:
    k = unit.shape[0]
    columns = unit.T.tocsr()
    columns.sort_indices()
    used = np.flatnonzero(np.diff(columns.indptr))
    first = columns.indices[columns.indptr[used]]
    width = int((columns.indices[columns.indptr[used + 1] - 1] - first).max()) + 1
    if width > widest:
        return None
    order = np.argsort(first, kind="stable")
    starts = np.searchsorted(first[order], np.arange(k + 1)).astype(np.int64)
    lengths = np.empty(k)
    _triangulate(rows_of(columns[used[order]]), starts, np.zeros((k, width)), np.empty(width), lengths)
    return lengths


@kernel
def _triangulate(columns: Rows, starts: Integers, R: Floats, work: Floats, lengths: Floats) -> None:
    """`starts` gives, for each row of A, the columns that begin there. R's rows are stored from the diagonal on."""
    for row in range(len(lengths)):
        for column in range(starts[row], starts[row + 1]):
            for k in range(len(work)):
                work[k] = 0.0
            for entry in range(columns.start[column], columns.start[column + 1]):
                work[columns.column[entry] - row] = columns.value[entry]
            _rotate_in(R, row, work)
        lengths[row] = abs(R[row, 0])
        if lengths[row] <= INDEPENDENCE:
            # The row adds no direction, so what it took from the later rows goes back to them.
            for k in range(len(work)):
                work[k] = R[row, k]
            work[0] = 0.0
            _rotate_in(R, row, work)


@routine
def _rotate_in(R: Floats, row: int, work: Floats) -> None:
    for shift in range(min(len(work), len(R) - row)):
        length = math.hypot(R[row + shift, 0], work[shift])
        if work[shift] == 0 or length < _UNDERFLOW:
            continue
        cosine = R[row + shift, 0] / length
        sine = work[shift] / length
        for k in range(shift, len(work)):
            upper = R[row + shift, k - shift]
            R[row + shift, k - shift] = cosine * upper + sine * work[k]
            work[k] = cosine * work[k] - sine * upper
