"""R-INLA's .graph: the integers n, and then n records `id k neighbour…`, as text or as 32-bit binary."""

import re
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Integers, offsets, ranges
from .._base.labels import Labels
from ..errors import InvalidInputError
from ._listing import Listing, neighbour_lines
from ._source import as_numbers, as_text, quote, require_within_limit

_BINARY_MARK = (-1).to_bytes(4, "little", signed=True)
# Beyond this, float64 no longer tells whole numbers apart.
_LARGEST = 2**53

Place = Callable[[int], str]


def parse(data: bytes) -> Listing:
    numbers, place = _binary_numbers(data) if data.startswith(_BINARY_MARK) else _text_numbers(data)
    if not len(numbers):
        raise InvalidInputError("it is empty.")
    if (negative := np.flatnonzero(numbers < 0)).size:
        raise InvalidInputError(f"{place(negative[0])} has the negative number {numbers[negative[0]]}.")
    n = int(numbers[0])
    require_within_limit(n, place(0))
    starts = _record_starts(numbers, place)
    ids = numbers[starts]
    degrees = numbers[starts + 1]
    base = 0 if (ids == 0).any() else 1
    slots = ranges(starts + 2, degrees)
    for noun, where in (("node", starts), ("neighbour", slots)):
        if (outside := where[(numbers[where] < base) | (numbers[where] >= base + n)]).size:
            raise InvalidInputError(
                f"{place(outside[0])} has the {noun} {numbers[outside[0]]}, but the nodes run from {base} to "
                f"{base + n - 1}."
            )
    if (repeated := np.flatnonzero(np.bincount(ids) > 1)).size:
        first, second = starts[ids == repeated[0]][:2]
        raise InvalidInputError(f"node {repeated[0]} has a record at {place(first)} and another at {place(second)}.")
    nodes = range(base, base + n)
    return Listing(list(nodes), np.repeat(ids - base, degrees), numbers[slots] - base, lambda k: place(slots[k]))


def _binary_numbers(data: bytes) -> tuple[Integers, Place]:
    if len(data) % 4:
        raise InvalidInputError(f"it ends at byte {len(data):,}, inside a 32-bit integer, so it is cut short.")
    return np.frombuffer(data, "<i4")[1:].astype(np.int64), lambda k: f"byte {4 * k + 4:,}"


def _text_numbers(data: bytes) -> tuple[Integers, Place]:
    # Only a comment may hold more than ASCII, so its encoding doesn't matter.
    text = re.sub("#.*", "", as_text(data, "replace"))

    def place(k: int) -> str:
        starts = offsets(np.array([len(line.split()) for line in text.split("\n")]))
        return f"line {np.searchsorted(starts, k, side='right')}"

    words = text.split()
    numbers = as_numbers(words, place)
    if (wrong := np.flatnonzero((numbers != np.rint(numbers)) | (np.abs(numbers) > _LARGEST))).size:
        raise InvalidInputError(f"{place(wrong[0])} has {quote(words[wrong[0]])} where a node or a count belongs.")
    return numbers.astype(np.int64), place


def _record_starts(numbers: Integers, place: Place) -> Integers:
    """Where each record starts. That depends on the length of the one before, so they are found one by one."""
    stream = numbers.data
    n = int(numbers[0])
    end = len(numbers)
    starts: list[int] = []
    position = 1
    for _ in range(n):
        if position + 1 >= end:
            break
        starts.append(position)
        position += 2 + stream[position + 1]
    if position > end:
        last = starts[-1]
        raise InvalidInputError(
            f"the record of node {stream[last]} at {place(last)} claims {stream[last + 1]:,} neighbours, but the file "
            f"ends after {end - last - 2:,}. It is cut short, or a count is wrong."
        )
    if len(starts) < n:
        raise InvalidInputError(
            f"{place(0)} claims {n:,} nodes, but the file ends at {place(end - 1)}, after {len(starts):,} records. "
            "It is cut short, or a count is wrong."
        )
    if position < end:
        raise InvalidInputError(
            f"{place(0)} claims {n:,} nodes, but more follows their records, at {place(position)}. A count is wrong."
        )
    return np.array(starts, np.int64)


def render(matrix: sp.csr_array, labels: Labels, binary: bool) -> bytes:
    n = len(labels)
    ids = list(map(str, labels))
    base = 0 if "0" in ids else 1
    unused = set(map(str, range(base, base + n)))
    if unused != set(ids):
        for label, text in zip(labels, ids, strict=True):
            if text not in unused:
                raise InvalidInputError(
                    f"A .graph file can only hold the ids 0 to {n - 1} or 1 to {n}, so it can't hold {label!r}. Write "
                    ".gal, or renumber with networkx.convert_node_labels_to_integers(G, first_label=1)."
                )
            unused.remove(text)
    if not binary:
        records = (f"{node} {degree} {others}".rstrip() for node, degree, others in neighbour_lines(matrix, ids))
        return "\n".join([str(n), *records, ""]).encode()
    numbered = np.fromiter(map(int, ids), np.int64, n)
    degrees = np.diff(matrix.indptr)
    starts = 2 + offsets(degrees + 2)
    stream = np.empty(starts[-1], "<i4")
    stream[:2] = -1, n
    stream[starts[:-1]] = numbered
    stream[starts[:-1] + 1] = degrees
    stream[ranges(starts[:-1] + 2, degrees)] = numbered[matrix.indices]
    return stream.tobytes()
