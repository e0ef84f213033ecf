"""Quick passes over J's entries, which spare a plainly sound matrix the full checks.

A canonical and exactly symmetric J passes in one sweep, which threads share. Any other is left to the full checks.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from operator import call
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers, for_kernels
from .._base.matrix import ASYMMETRY_TOLERANCE, MAX_ENTRIES, Symmetric, as_symmetric
from .._runtime.task_graph import parallel_map, usable_threads
from ..errors import InvalidInputError
from .block import prefetch
from .graphs import Graph, graph_of, is_scattered, row_spans
from .jit import kernel, signed
from .limits import DENSE_LIMIT

# These passes are bound by memory's speed, and each task takes four bytes for each node.
_FEW_TASKS = 8
# Entries that are enough to share out the rows within a few percent.
_SAMPLE = 499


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
    graph = graph_of(given)
    count = len(given.data)
    if given.indptr[0] != 0 or given.indptr[-1] != count or not (given.indptr[:-1] < given.indptr[1:]).all():
        return None
    copy = Symmetric(given.indptr.copy(), np.empty_like(given.indices), np.empty(count))
    began: dict[int, Integers] = {}
    ended: dict[int, Integers] = {}

    def sweep(low: int, high: int) -> bool:
        unmatched = _unmatched_from(graph, low)
        if low:
            began[low] = unmatched[low:].copy()
        ended[high] = unmatched[high:]
        return _is_sound(graph, given.data, unmatched, low, high)

    def fill(low: int, high: int) -> bool:
        copy.indices[low:high] = given.indices[low:high]
        copy.data[low:high] = given.data[low:high]
        return True

    parts = row_spans(count, count)
    if len(parts) == 1:
        return copy if sweep(0, given.n) and fill(0, count) else None
    # Unless the twins lie scattered, the copy takes nearly as long as the sweep, and so it gets a thread.
    threads = usable_threads(min(len(parts), _FEW_TASKS))
    sweeps = _sweeps(given, threads if is_scattered(graph) else threads - 1)
    tasks = [partial(sweep, *span) for span in sweeps] + [partial(fill, *span) for span in parts]
    # If each sweep began where the one before ended, then together they are a single sweep.
    if all(parallel_map(call, tasks)) and all(np.array_equal(began[row], ended[row]) for row in began):
        return copy
    return None


def _sweeps(matrix: Symmetric, tasks: int) -> list[tuple[int, int]]:
    """At most this many spans of rows, with about equal numbers of entries above the diagonal."""
    if tasks < 2:
        return [(0, matrix.n)]
    count = len(matrix.indices)
    sample = np.linspace(0, count - 1, _SAMPLE).astype(np.int32)
    rows = np.searchsorted(matrix.indptr, sample, side="right") - 1
    rows = np.append(rows[rows <= matrix.indices[sample]], matrix.n)
    cuts = rows[np.arange(1, tasks) * len(rows) // tasks]
    return list(pairwise(sorted({0, *cuts.tolist(), matrix.n})))


def mirror_of(pattern: Symmetric) -> Integers:
    """For each stored entry (i, j), where (j, i) is stored."""
    count = len(pattern.indices)
    tasks = len(row_spans(pattern.n, count))
    if tasks == 1:
        slots = np.arange(count, dtype=np.uint32)
        return sp.csr_array((slots, pattern.indices, pattern.indptr), shape=(pattern.n, pattern.n)).tocsc().data
    graph = graph_of(pattern)
    mirror = np.empty(count, np.uint32)

    def sweep(span: tuple[int, int]) -> None:
        _pair_twins(graph, _unmatched_from(graph, span[0]), mirror, *span)

    parallel_map(sweep, _sweeps(pattern, usable_threads(min(tasks, _FEW_TASKS))))
    return mirror


def _unmatched_from(graph: Graph, low: int) -> Integers:
    """Where each row's next entry lies when a sweep comes to row `low`."""
    unmatched = graph.start.copy()
    if low:
        _skip_to(graph, unmatched, low)
    return unmatched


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

    if not all(parallel_map(arrange, row_spans(pattern.n, len(values), _FEW_TASKS))):
        return None
    return _symmetrised(pattern.with_data(values), pattern, mirror)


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
def _skip_to(graph: Graph, unmatched: Integers, low: int) -> None:
    """In each row from `low` on, pass over the entries that a sweep of the earlier rows should match."""
    for row in range(np.uint64(low), np.uint64(len(unmatched) - 1)):
        if graph.neighbours[graph.start[row]] < low:
            skipped = 0
            for k in range(graph.start[row], graph.start[row + np.uint64(1)]):
                skipped += graph.neighbours[k] < low
            unmatched[row] += skipped


@kernel
def _is_sound(graph: Graph, values: Floats, unmatched: Integers, low: int, high: int) -> bool:
    """Each entry above the diagonal must meet its twin as the first `unmatched` entry of the twin's row."""
    n = len(graph.start) - 1
    count = len(values)
    sound = True
    for row in range(low, high):
        first = signed(unmatched[np.uint64(row)])
        end = signed(graph.start[np.uint64(row + 1)])
        if first >= end or graph.neighbours[np.uint64(first)] != row:
            return False
        previous = row - 1
        for k in range(first, end):
            coming = unmatched[np.uint64(min(signed(graph.neighbours[np.uint64(min(k + 64, count - 1))]), n))]
            prefetch(values, coming)
            prefetch(graph.neighbours, coming)
            column = graph.neighbours[np.uint64(k)]
            if not previous < column < n or unmatched[column] >= graph.start[column + np.uint32(1)]:
                return False
            twin = unmatched[column]
            previous = signed(column)
            sound &= (graph.neighbours[twin] == row) & (values[twin] - values[np.uint64(k)] == 0.0)
            unmatched[column] += 1
    return sound


@kernel
def _pair_twins(graph: Graph, unmatched: Integers, mirror: Integers, low: int, high: int) -> None:
    """The sweep of `_is_sound`, for a pattern that has passed it."""
    for row in range(np.uint64(low), np.uint64(high)):
        for k in range(unmatched[row], graph.start[row + np.uint64(1)]):
            column = graph.neighbours[k]
            twin = unmatched[column]
            mirror[k] = twin
            mirror[twin] = k
            unmatched[column] += 1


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
