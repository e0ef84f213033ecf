"""Quick passes over J's entries, which spare a plainly sound matrix the full checks."""

from collections.abc import Callable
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


def checked_symmetric(J: Any, name: str = "J", label: Callable[[int], str] = str) -> Symmetric:
    """`as_symmetric`, in one pass if J is canonical and exactly symmetric. Small matrices need no compiler."""
    if isinstance(J, Symmetric):
        return J
    if _is_compressed(J) and DENSE_LIMIT < J.shape[0] == J.shape[1] == len(J.indptr) - 1:
        indices = J.indptr, J.indices
        # Narrowing an index mustn't bring it into range.
        if all(a.dtype == np.int32 or 0 <= a.min(initial=0) <= a.max(initial=0) <= MAX_ENTRIES for a in indices):
            copy = Symmetric(J.indptr.astype(np.int32), J.indices.astype(np.int32), np.array(J.data))
            if _is_sound(graph_of(copy), copy.data, copy.indptr.astype(np.uint32)):
                return copy
    return as_symmetric(J, name, label)


def mirror_of(pattern: Symmetric) -> Integers:
    """For each stored entry (i, j), where (j, i) is stored."""
    slots = np.arange(len(pattern.indices), dtype=np.uint32)
    return sp.csr_array((slots, pattern.indices, pattern.indptr), shape=(pattern.n, pattern.n)).tocsc().data


def plain_values(J: Any, pattern: Symmetric) -> Floats | None:
    """J's unchecked values in the pattern's order, or None if J needs the full checks."""
    if not (_is_compressed(J) and J.shape == (pattern.n, pattern.n)):
        return None
    if pattern.has_pattern_of(J):
        return J.data
    # SciPy's products leave their rows unsorted, and its sums drop zeros.
    if J.indptr.shape != pattern.indptr.shape or not J.indptr.dtype == J.indices.dtype in (np.int32, np.int64):
        return None
    given = map(for_kernels, (J.indptr, J.indices, J.data))
    values = np.zeros(len(pattern.indices))
    return values if _arrange(graph_of(pattern), np.full(pattern.n, -1, np.int32), values, *given) else None


def _is_compressed(J: Any) -> bool:
    return (
        sp.issparse(J)
        and J.format in ("csr", "csc")
        and J.ndim == 2
        and J.dtype == np.float64
        and J.data.shape == J.indices.shape == (J.indices.size,)
    )


def symmetrised(values: Floats, mirror: Integers) -> Floats | None:
    """A symmetric copy of the values, or None if they aren't plainly finite and symmetric."""
    given = for_kernels(values)
    result = np.empty(len(values))
    spans = row_spans(len(values), len(values))

    def holds(test: Callable[..., bool]) -> bool:
        return all(parallel_map(lambda span: test(given, mirror, result, *span), spans))

    return result if holds(_copy) or holds(_average) else None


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
def _arrange(graph: Graph, slots: Integers, values: Floats, indptr: Integers, indices: Integers, data: Floats) -> bool:
    """Put each entry into its slot. Fails if one has none, comes twice or is malformed."""
    for row in range(len(slots)):
        first = signed(graph.start[row])
        for slot in range(first, signed(graph.start[row + 1])):
            slots[graph.neighbours[slot]] = slot
        if not 0 == indptr[0] <= indptr[row] <= indptr[row + 1] <= len(indices):
            return False
        for k in range(indptr[row], indptr[row + 1]):
            column = indices[k]
            if not 0 <= column < len(slots) or slots[column] < first:
                return False
            values[slots[column]] = data[k]
            slots[column] = -1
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
