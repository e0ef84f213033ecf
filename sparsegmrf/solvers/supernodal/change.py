"""A change of J by ± W Wᵀ, checked and copied in time proportional to what the caller stored."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, Integers, as_columns, offsets
from ..._base.matrix import Symmetric, as_csr
from ..._native.jit import kernel
from ..._runtime.memory import require_memory
from ...errors import InvalidInputError
from .fronts import rank

# At the peak of summing a new entry of J, placing it and analysing the pattern.
_BYTES_PER_NEW_ENTRY = 128
_CSC = sp.csc_array, sp.csc_matrix


class Change(NamedTuple):
    """W's nonzeros by column, with ascending nodes. Columns of zeros are left out."""

    start: Integers
    nodes: Integers
    values: Floats
    sign: float


def as_change(W: Any, n: int, sign: float) -> Change:
    # The NumPy calls of the general way take half as long as a whole update on 100,000 nodes.
    if isinstance(W, _CSC) and W.shape[0] == n and W.data.dtype.kind == "f":
        change = Change(W.indptr.astype(np.int64), W.indices.astype(np.int64), W.data.astype(np.float64), sign)
        if _is_plain(change.start, change.nodes, change.values, n, W.shape[1]):
            return change
    nodes, columns, values = _sparse_entries(W, n) if sp.issparse(W) else _dense_entries(W, n)
    if np.count_nonzero(values) < len(values):
        nodes, columns, values = (array[values != 0] for array in (nodes, columns, values))
    lengths = np.bincount(columns)
    return Change(offsets(lengths[lengths > 0]), nodes.astype(np.int64), values, sign)


def _dense_entries(W: Any, n: int) -> tuple[Integers, Integers, Floats]:
    rows = np.atleast_2d(as_columns(W, n, "W").T)
    columns, nodes = np.divmod(np.flatnonzero(rows != 0), max(n, 1))
    return nodes, columns, rows[columns, nodes]


def _sparse_entries(W: Any, n: int) -> tuple[Integers, Integers, Floats]:
    if W.ndim > 2 or W.shape[0] != n:
        raise InvalidInputError(f"W must have shape ({n},) or ({n}, k), not {W.shape}.")
    nodes, columns, values = _stored_entries(W)
    if len(nodes) and not 0 <= nodes.min() <= nodes.max() < n:
        raise InvalidInputError(f"W is malformed: its indices must lie between 0 and {n - 1}.")
    values = values.astype(np.float64)
    keys = columns * np.int64(n) + nodes
    if np.count_nonzero(keys[1:] <= keys[:-1]):
        keys, places = np.unique(keys, return_inverse=True)
        values = np.bincount(places, values)
        columns, nodes = np.divmod(keys, n)
    finite = np.isfinite(values)
    if np.count_nonzero(finite) < len(values):
        k = np.argmin(finite)
        where = f"{nodes[k]}, {columns[k]}" if W.ndim == 2 else nodes[k]
        raise InvalidInputError(f"W must be finite, but W[{where}] is {values[k]}.")
    return nodes, columns, values


def _stored_entries(W: Any) -> tuple[Integers, Integers, Any]:
    """Rows, columns and values. CSR has a pointer for each node, so only what isn't plain goes through it."""
    is_real = W.dtype.kind != "c"
    if is_real and W.format == "csc" and len(W.indptr) == W.shape[1] + 1:
        lengths = W.indptr[1:] - W.indptr[:-1]
        if W.indptr[0] == 0 and W.indptr[-1] == len(W.indices) == len(W.data) and not np.count_nonzero(lengths < 0):
            return W.indices, np.arange(len(lengths)).repeat(lengths), W.data
    if is_real and (W.ndim == 1 or W.format in ("coo", "dok")):
        entries = W.tocoo()
    else:
        entries = as_csr(W.reshape((W.shape[0], 1)) if W.ndim == 1 else W, "W").tocoo()
    nodes = entries.coords[0]
    return nodes, entries.coords[1] if entries.ndim == 2 else np.zeros_like(nodes), entries.data


def require_room_to_grow(change: Change) -> None:
    """A column with m nonzeros puts m² entries into J."""
    lengths = np.diff(change.start)
    touched = np.count_nonzero(np.bincount(change.nodes))
    entries = min(np.square(lengths, dtype=float).sum(), float(touched) ** 2)
    what = f"J with W Wᵀ, whose longest column joins {lengths.max():,} nodes to each other,"
    remedy = "Leave the factor as it is, and correct its solves for so long a column by Woodbury's identity."
    require_memory(int(_BYTES_PER_NEW_ENTRY * entries), what, remedy)


@kernel
def _is_plain(start: Integers, nodes: Integers, values: Floats, n: int, count: int) -> bool:
    """Whether the arrays of a CSC matrix with this many columns are sound, and already have the form of a `Change`."""
    if len(start) != count + 1 or start[0] != 0 or not start[count] == len(nodes) == len(values):
        return False
    for column in range(count):
        if not start[column] < start[column + 1] <= len(nodes):
            return False
        previous = -1
        for k in range(start[column], start[column + 1]):
            if not (previous < nodes[k] < n and 0.0 < abs(values[k]) < np.inf):
                return False
            previous = nodes[k]
    return True


def lies_within(change: Change, pattern: Symmetric) -> bool:
    """Whether the pattern holds all of W Wᵀ."""
    return _are_cliques(change.start, change.nodes, pattern.indptr, pattern.indices)


@kernel
def _are_cliques(start: Integers, nodes: Integers, indptr: Integers, indices: Integers) -> bool:
    for column in range(len(start) - 1):
        end = start[column + 1]
        for first in range(start[column], end - 1):
            row = indices[indptr[nodes[first]] : indptr[nodes[first] + 1]]
            place = 0
            for other in nodes[first + 1 : end]:
                # Among the nodes of a long column, the next place is usually the right one.
                if place == len(row) or row[place] != other:
                    place = rank(row, len(row), other)
                if place == len(row) or row[place] != other:
                    return False
                place += 1
    return True
