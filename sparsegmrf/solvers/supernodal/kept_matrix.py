"""The J of a factor, as the exact sum of the one that was given and of all the changes since.

In floating point, J + w wᵀ − w wᵀ loses J beside a large w. So an entry's changes are held as a few numbers whose sum
is exact, by the error-free sums of Knuth and products of Dekker, and are rounded only when J is wanted.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, Integers, offsets
from ..._base.matrix import Symmetric, adopt
from ..._native.jit import kernel, routine
from ..._runtime.locks import Once
from ...errors import InvalidInputError
from .change import Change
from .fronts import rank

# Each part holds 53 bits. This many are enough for terms of about one size, and this many for any.
_FIRST_PARTS = 3
_MOST_PARTS = 41
# It cuts a number into two halves, whose products are exact.
_SPLITTER = 2.0**27 + 1


class _Sums(NamedTuple):
    """The changes to J's upper triangle."""

    keys: Integers  # n · row + column, ascending
    parts: Floats  # a row for each key


class _Terms(NamedTuple):
    given: Symmetric
    sums: _Sums
    waiting: list[Change]


_NO_SUMS = _Sums(np.empty(0, np.int64), np.empty((0, _FIRST_PARTS)))


class KeptMatrix:
    """Adding a change only lists it. Any number of threads may read, while none adds."""

    def __init__(self, given: Symmetric) -> None:
        self._terms = _Terms(given, _NO_SUMS, [])
        self._rounded = Once(given)

    def copy(self) -> "KeptMatrix":
        given, sums, waiting = self._terms
        twin = KeptMatrix(given)
        twin._terms = _Terms(given, sums, waiting.copy())
        twin._rounded.value = self._rounded.value
        return twin

    def add(self, change: Change) -> None:
        self._rounded.value = None
        self._terms.waiting.append(change)

    def matrix(self) -> Symmetric:
        """J, rounded once. It has the given pattern, with any entries that the changes add."""
        return self._rounded.get(self._sum)

    def given(self) -> Symmetric:
        """J before the changes, on the pattern of `matrix`."""
        self.matrix()
        return self._terms.given

    def _sum(self) -> Symmetric:
        given, sums, waiting = self._terms
        if waiting:
            sums = _with_changes(sums, waiting, given.n)
        upper = np.divmod(sums.keys, given.n)
        rows = np.concatenate(upper)
        columns = np.concatenate(upper[::-1])
        slots = given.find(rows, columns)
        if (missing := slots < 0).any():
            given = _with_zeros(given, rows[missing], columns[missing])
            slots = given.find(rows, columns)
        values = _rounded_sum([given.data[slots[: len(sums.keys)]], *sums.parts.T])
        if not np.isfinite(values).all():
            k = np.argmin(np.isfinite(values))
            raise InvalidInputError(f"W is too large: J[{rows[k]}, {columns[k]}] would overflow.")
        data = given.data.copy()
        data[slots] = np.tile(values, 2)
        self._terms = _Terms(given, sums, [])
        return given.with_data(data)


def _with_zeros(matrix: Symmetric, rows: Integers, columns: Integers) -> Symmetric:
    """The matrix with these entries, which are distinct and new, stored as zeros."""
    n = matrix.n
    keys = np.sort(rows * n + columns)
    places = np.searchsorted(matrix.rows() * np.int64(n) + matrix.indices, keys)
    indptr = matrix.indptr + offsets(np.bincount(rows, minlength=n))
    arrays = np.insert(matrix.data, places, 0.0), np.insert(matrix.indices, places, keys % n), indptr
    return adopt(sp.csr_array(arrays, shape=(n, n)))


def _with_changes(sums: _Sums, changes: list[Change], n: int) -> _Sums:
    lengths = [change.start[1:] - change.start[:-1] for change in changes]
    signs = np.repeat([change.sign for change in changes], [len(each) for each in lengths])
    start = offsets(np.concatenate(lengths))
    nodes = np.concatenate([change.nodes for change in changes])
    values = np.concatenate([change.values for change in changes])
    support = sp.csr_array((np.ones(len(nodes), bool), nodes, start), shape=(len(signs), n))
    pairs = sp.triu(support.T @ support)
    # On many keys, sorting takes a small part of the time of `np.union1d`.
    keys = np.sort(np.concatenate([sums.keys, pairs.row * np.int64(n) + pairs.col]))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    earlier = np.searchsorted(keys, sums.keys)
    held = count = sums.parts.shape[1]
    while True:
        result = _Sums(keys, np.zeros((len(keys), count)))
        result.parts[earlier, :held] = sums.parts
        if _add_products(start, nodes, values, signs, n, result):
            return result
        count += 2


def _rounded_sum(parts: list[Floats]) -> Floats:
    """Each sweep moves more of the sum into the first part, until the others are below its last digit."""
    with np.errstate(all="ignore"):
        for _ in range(_MOST_PARTS):
            before = parts.copy()
            for k in range(len(parts) - 1, 0, -1):
                parts[k - 1], parts[k] = _two_sum(parts[k - 1], parts[k])
            if all(map(np.array_equal, before, parts)):
                break
    return parts[0]


@kernel
def _add_products(start: Integers, nodes: Integers, values: Floats, signs: Floats, n: int, sums: _Sums) -> bool:
    """Returns False if some sum needs more parts."""
    keys = sums.keys
    for column in range(len(signs)):
        end = start[column + 1]
        for first in range(start[column], end):
            place = 0
            for second in range(first, end):
                key = nodes[first] * n + nodes[second]
                if keys[place] != key:
                    place = rank(keys, len(keys), key)
                product, error = _two_product(signs[column] * values[first], values[second])
                if not (_add(sums.parts, place, product) and _add(sums.parts, place, error)):
                    return False
                place += 1
    return True


@routine
def _add(parts: Floats, place: int, term: float) -> bool:
    """Each part passes on what it can't hold. An overflow stays behind in its part."""
    for k in range(parts.shape[1]):
        parts[place, k], term = _two_sum(parts[place, k], term)
        if not abs(term) > 0.0:
            return True
    return False


@routine
def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded sum and its error, for two numbers or two arrays."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@routine
def _two_product(a: float, b: float) -> tuple[float, float]:
    """The rounded product and its error."""
    product = a * b
    a_high = _high_half(a)
    b_high = _high_half(b)
    a_low = a - a_high
    b_low = b - b_high
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


@routine
def _high_half(a: float) -> float:
    scaled = _SPLITTER * a
    return scaled - (scaled - a)
