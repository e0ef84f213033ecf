"""Quick passes over J's entries, which spare a plainly sound matrix the full checks."""

from collections.abc import Callable
from itertools import pairwise
from operator import call
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers, for_kernels
from .._base.matrix import ASYMMETRY_TOLERANCE, MAX_ENTRIES, Symmetric, as_symmetric
from .._runtime.task_graph import parallel_map
from ..errors import InvalidInputError
from .block import prefetch
from .graphs import Graph, graph_of, row_spans
from .jit import kernel, signed
from .limits import DENSE_LIMIT

# These passes are bound by memory's speed, and each task takes four bytes for each node.
_FEW_TASKS = 8


def checked_symmetric(J: Any, name: str = "J", label: Callable[[int], str] = str) -> Symmetric:
    """`as_symmetric`, in one pass if J is canonical and exactly symmetric. Small matrices need no compiler."""
    if isinstance(J, Symmetric):
        return J
    if is_compressed(J) and DENSE_LIMIT < J.shape[0] == J.shape[1] == len(J.indptr) - 1:
        indices = J.indptr, J.indices
        # Narrowing an index mustn't bring it into range.
        if all(a.dtype == np.int32 or 0 <= a.min(initial=0) <= a.max(initial=0) <= MAX_ENTRIES for a in indices):
            start, columns = (for_kernels(a.astype(np.int32, copy=False)) for a in indices)
            if (copy := _copy_if_sound(Symmetric(start, columns, for_kernels(J.data)))) is not None:
                return copy
    return as_symmetric(J, name, label)


def _copy_if_sound(given: Symmetric) -> Symmetric | None:
    """The check is one sweep that can't be shared, so a second thread copies meanwhile."""
    copy = Symmetric(*map(np.empty_like, given))

    def check() -> bool:
        return _is_sound(graph_of(given), given.data, given.indptr.astype(np.uint32))

    def fill() -> bool:
        copy.indptr[:] = given.indptr
        copy.indices[:] = given.indices
        copy.data[:] = given.data
        return True

    if len(row_spans(given.n, len(given.data))) == 1:
        return copy if check() and fill() else None
    return copy if all(parallel_map(call, (check, fill))) else None


def mirror_of(pattern: Symmetric) -> Integers:
    """For each stored entry (i, j), where (j, i) is stored."""
    slots = np.arange(len(pattern.indices), dtype=np.uint32)
    return sp.csr_array((slots, pattern.indices, pattern.indptr), shape=(pattern.n, pattern.n)).tocsc().data


def plain_values(J: Any, pattern: Symmetric, mirror: Integers) -> Floats | None:
    """A symmetric copy of a compressed J's values in the pattern's order, or None if J needs the full checks."""
    if J.shape != (pattern.n, pattern.n) or J.indptr.shape != pattern.indptr.shape:
        return None
    if J.indices.shape == pattern.indices.shape and (values := _symmetrised(J, pattern, mirror)) is not None:
        return values
    # SciPy's products leave their rows unsorted, and its sums drop zeros.
    if not J.indptr.dtype == J.indices.dtype in (np.int32, np.int64):
        return None
    indptr, indices, data = map(for_kernels, (J.indptr, J.indices, J.data))
    values = np.zeros(len(pattern.indices))

    def arrange(span: tuple[int, int]) -> bool:
        return _arrange(graph_of(pattern), np.zeros(pattern.n, np.uint32), values, indptr, indices, data, *span)

    if not all(parallel_map(arrange, _few_spans(pattern))):
        return None
    return _symmetrised(pattern.with_data(values), pattern, mirror)


def _few_spans(pattern: Symmetric) -> list[tuple[int, int]]:
    """Spans of rows with equal numbers of entries, for tasks that each need an array as long as J's side."""
    count = len(pattern.indices)
    tasks = min(len(row_spans(pattern.n, count)), _FEW_TASKS)
    if tasks == 1:
        return [(0, pattern.n)]
    cuts = np.searchsorted(pattern.indptr, (np.arange(tasks + 1) * count // tasks).astype(np.int32))
    return list(pairwise(cuts.tolist()))


def is_compressed(J: Any) -> bool:
    """Whether J is in CSR or CSC form, with float64 values. For a symmetric matrix the two are the same."""
    return (
        sp.issparse(J)
        and J.format in ("csr", "csc")
        and J.ndim == 2
        and J.dtype == np.float64
        and J.data.shape == J.indices.shape == (J.indices.size,)
    )


def _symmetrised(J: Any, pattern: Symmetric, mirror: Integers) -> Floats | None:
    """A symmetric copy of J's values, or None unless it has the pattern and is plainly finite and symmetric."""
    given = for_kernels(J.data)
    count = len(given)
    result = np.empty(count)
    spans = row_spans(count, count)

    def check(span: tuple[int, int]) -> tuple[bool, bool]:
        """Whether this share of the pattern is the same, and whether its values are exactly symmetric too."""
        low, high = span
        entries = slice(low, high)
        rows = slice(low * pattern.n // max(count, 1), high * pattern.n // max(count, 1) + 1)
        same = (J.indptr[rows] == pattern.indptr[rows]).all() and (J.indices[entries] == pattern.indices[entries]).all()
        return same, same and _copy(given, mirror, result, low, high)

    same, exact = map(all, zip(*parallel_map(check, spans), strict=True))
    if exact or (same and all(parallel_map(lambda span: _average(given, mirror, result, *span), spans))):
        return result
    return None


def embedded(J: Any, pattern: Symmetric) -> Symmetric:
    """J, fully checked, on a pattern that holds its own."""
    matrix = checked_symmetric(J)
    if matrix.n != pattern.n:
        raise InvalidInputError(f"J has {matrix.n} rows, but the analysed matrix had {pattern.n}.")
    if pattern.has_pattern_of(matrix):
        return pattern.with_data(matrix.data)
    rows = matrix.rows()
    slots = pattern.find(rows, matrix.indices)
    inside = slots >= 0
    if (stray := ~inside & (matrix.data != 0)).any():
        k = np.argmax(stray)
        raise InvalidInputError(
            f"J[{rows[k]}, {matrix.indices[k]}] is {matrix.data[k]}, but it lies outside the analysed pattern. "
            "Analyse the new matrix, or store an explicit zero there in the one that you analyse."
        )
    values = np.zeros(len(pattern.indices))
    values[slots[inside]] = matrix.data[inside]
    return pattern.with_data(values)


@kernel
def _is_sound(graph: Graph, values: Floats, unmatched: Integers) -> bool:
    """Each entry above the diagonal must meet its twin as the first `unmatched` entry of the twin's row."""
    n = len(graph.start) - 1
    count = len(values)
    sound = graph.start[0] == 0 and graph.start[n] == count
    for row in range(n):
        sound &= graph.start[row] < graph.start[row + 1]
    for row in range(n):
        first = signed(unmatched[row])
        end = signed(graph.start[row + 1])
        if not sound or first >= end or graph.neighbours[first] != row:
            return False
        previous = row - 1
        for k in range(first, end):
            coming = unmatched[min(signed(graph.neighbours[min(k + 32, count - 1)]), n)]
            prefetch(values, coming)
            prefetch(graph.neighbours, coming)
            column = signed(graph.neighbours[k])
            if not previous < column < n or unmatched[column] >= graph.start[column + 1]:
                return False
            twin = unmatched[column]
            previous = column
            sound &= (graph.neighbours[twin] == row) & (values[twin] - values[k] == 0.0)
            unmatched[column] += 1
    return sound


@kernel
def _arrange(
    graph: Graph, ends: Integers, values: Floats, indptr: Integers, indices: Integers, data: Floats, low: int, high: int
) -> bool:
    """Put these rows' entries into their slots. Fails if one has none, comes twice or is malformed."""
    for row in range(low, high):
        first = signed(graph.start[row])
        for slot in range(first, signed(graph.start[row + 1])):
            ends[graph.neighbours[slot]] = slot + 1
        if not 0 == indptr[0] <= indptr[row] <= indptr[row + 1] <= len(indices):
            return False
        for k in range(indptr[row], indptr[row + 1]):
            column = indices[k]
            if not 0 <= column < len(ends) or ends[column] <= first:
                return False
            values[signed(ends[column]) - 1] = data[k]
            ends[column] = 0
    return True


@kernel
def _copy(given: Floats, mirror: Integers, result: Floats, low: int, high: int) -> bool:
    """Whether the values are finite and exactly symmetric, which takes half the scattered reads of `_average`."""
    for k in range(low, high):
        coming = min(k + 64, high - 1)
        prefetch(given, min(signed(mirror[np.uint64(coming)]), coming))
        result[np.uint64(k)] = value = given[np.uint64(k)]
        if value - given[np.uint64(min(signed(mirror[np.uint64(k)]), k))] != 0.0:
            return False
    return True


@kernel
def _average(given: Floats, mirror: Integers, result: Floats, low: int, high: int) -> bool:
    sound = True
    for k in range(np.uint64(low), np.uint64(high)):
        value = given[k]
        other = given[mirror[k]]
        # An infinity or a NaN on either side fails this in one of the two directions.
        sound &= abs(value - other) <= ASYMMETRY_TOLERANCE * abs(value)
        result[k] = 0.5 * value + 0.5 * other
    return sound
