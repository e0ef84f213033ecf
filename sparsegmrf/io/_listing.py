"""The lists of neighbours in a graph file, and the checks that turn them into undirected edges."""

from collections.abc import Callable, Hashable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers
from .._base.matrix import ASYMMETRY_TOLERANCE
from ..errors import InvalidInputError


class Listing(NamedTuple):
    """Entry k says that node `rows[k]` lists node `columns[k]`, and stands at `place(k)` in the file."""

    nodes: list[Hashable]
    rows: Integers
    columns: Integers
    place: Callable[[int], str]
    values: Floats | None = None

    def pair(self, k: int) -> tuple[Hashable, Hashable]:
        return self.nodes[self.rows[k]], self.nodes[self.columns[k]]


def edges_of(listing: Listing, union: bool) -> Integers:
    """One entry for each edge, in node order. Repeats count once, and a node that lists itself gains nothing."""
    entries = np.flatnonzero(listing.rows != listing.columns)
    if not len(entries):
        return entries
    rows = listing.rows[entries]
    columns = listing.columns[entries]
    edge = np.minimum(rows, columns).astype(np.int64) * len(listing.nodes) + np.maximum(rows, columns)
    order = np.argsort(edge, kind="stable")
    entries = entries[order]
    upward = (rows < columns)[order]
    starts = np.flatnonzero(np.diff(edge[order], prepend=-1))
    first = entries[starts]
    one_way = np.logical_or.reduceat(upward, starts) == np.logical_and.reduceat(upward, starts)
    if one_way.any() and not union:
        k = int(first[one_way].min())
        i, j = pair = listing.pair(k)
        others = f", like {one_way.sum() - 1:,} more" if one_way.sum() > 1 else ""
        raise InvalidInputError(
            f"the pair {pair} at {listing.place(k)} is one-way{others}: {i!r} lists {j!r}, which doesn't list {i!r}. "
            "If the file is whole, union=True takes every listed pair as neighbours."
        )
    if listing.values is not None:
        _require_weights(listing, listing.values, entries, np.repeat(first, np.diff(starts, append=len(entries))))
    return first


def _require_weights(listing: Listing, values: Floats, entries: Integers, first: Integers) -> None:
    """Raise for a negative or asymmetric weight. `first` has, for each entry, the first entry of its edge."""
    if (negative := entries[values[entries] < 0]).size:
        k = int(negative.min())
        raise InvalidInputError(f"{listing.place(k)} gives {listing.pair(k)} the negative weight {values[k]}.")
    if (unequal := np.flatnonzero(np.abs(values[entries] - values[first]) > ASYMMETRY_TOLERANCE * values[first])).size:
        k = int(entries[unequal[0]])
        other = int(first[unequal[0]])
        raise InvalidInputError(
            f"weights must be symmetric, but {listing.place(other)} gives {listing.pair(other)} {values[other]}, and "
            f"{listing.place(k)} gives {listing.pair(k)} {values[k]}. Without weight=, the values are ignored."
        )


def neighbour_lines(matrix: sp.csr_array, ids: list[str]) -> Iterator[tuple[str, int, str]]:
    """Yield what a writer needs of each node: its id, its degree, and its neighbours' ids between spaces."""
    named = np.array(ids, object)[matrix.indices].tolist()
    for node, (low, high) in zip(ids, pairwise(matrix.indptr.tolist()), strict=True):
        yield node, high - low, " ".join(named[low:high])
