"""Sum blocks into J's canonical CSR form.

Two nodes that any term joins get their whole block in the pattern, and so does each node with itself. All rows of one
node then have the same columns. So only the pairs of nodes are sorted, and each number goes straight to its place.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers, offsets, ranges
from .._base.matrix import MAX_ENTRIES, Symmetric, require_finite
from .._base.vector_labels import VectorLabels
from .._runtime.memory import require_memory
from ..errors import InvalidInputError
from .blocks import transposed


class Blocks(NamedTuple):
    """A stack of blocks, with the first row and the first column of J that each is added to."""

    rows: Integers
    columns: Integers
    values: Floats

    @classmethod
    def of(cls, rows: Integers, columns: Integers, values: Floats) -> "Blocks":
        """`values` may be one block that all the terms share."""
        return cls(rows, columns, np.broadcast_to(values, (*values.shape[:2], len(rows))))


class _Pattern:
    """J's pattern, for the pairs of nodes (u, v) in both directions."""

    def __init__(self, labels: VectorLabels, u: Integers, v: Integers) -> None:
        sizes = labels.node_sizes
        count = len(sizes)
        own = np.arange(count) * (count + 1)
        keys, block_of = np.unique(np.concatenate([own, u * count + v, v * count + u]), return_inverse=True)
        row, column = np.divmod(keys, max(count, 1))
        # First comes the pattern with one row for each node, in which each block starts at one of these places.
        places = offsets(sizes[column])
        starts = places[offsets(np.bincount(row, minlength=count))]
        indptr = offsets(np.diff(starts)[labels.node_of])
        if indptr[-1] > MAX_ENTRIES:
            raise InvalidInputError(f"The matrix has {indptr[-1]:,} entries; the limit is {MAX_ENTRIES:,}.")
        require_memory(32 * int(indptr[-1]), f"J, with {indptr[-1]:,} entries,")
        columns = ranges(labels.node_starts[column], sizes[column]).astype(np.int32)
        arrays = np.ones(len(columns), bool), columns, starts.astype(np.int32)
        self.indices = sp.csr_array(arrays, shape=(count, len(labels)))[labels.node_of].indices
        self.indptr = indptr
        self._component = labels.component
        # How far along its rows each block starts.
        self.own, self.forward, self.backward = np.split((places[:-1] - starts[row])[block_of], [count, count + len(u)])

    def slots(self, blocks: Blocks, along: Integers) -> Integers:
        """Where each number of these blocks is stored. Their nodes' blocks start this far `along` their rows."""
        height, width, _ = blocks.values.shape
        row_starts = self.indptr[blocks.rows + np.arange(height)[:, None]]
        return row_starts[:, None] + (along + self._component[blocks.columns] + np.arange(width)[:, None])


def assemble(labels: VectorLabels, diagonal: list[Blocks], off_diagonal: list[Blocks]) -> Symmetric:
    """The sum of symmetric blocks on the diagonal, and of other blocks and their transposes."""
    couplings = _merged(off_diagonal)
    none = np.empty(0, np.int64)
    u = labels.node_of[np.concatenate([none, *(blocks.rows for blocks in couplings)])]
    v = labels.node_of[np.concatenate([none, *(blocks.columns for blocks in couplings)])]
    pattern = _Pattern(labels, u, v)
    data = np.zeros(len(pattern.indices))
    first = 0
    # An overflow is reported below, with its entry.
    with np.errstate(over="ignore", invalid="ignore"):
        for blocks in _merged(diagonal):
            slots = pattern.slots(blocks, pattern.own[labels.node_of[blocks.rows]])
            np.add.at(data, slots.ravel(), blocks.values.ravel())
        for blocks in couplings:
            terms = slice(first, first + len(blocks.rows))
            first = terms.stop
            mirrored = Blocks(blocks.columns, blocks.rows, transposed(blocks.values))
            forward = pattern.slots(blocks, pattern.forward[terms])
            backward = pattern.slots(mirrored, pattern.backward[terms]).swapaxes(0, 1)
            # Summing one triangle and mirroring it makes J symmetric to the last bit.
            upper = np.minimum(forward, backward).ravel()
            np.add.at(data, upper, blocks.values.ravel())
            data[np.maximum(forward, backward).ravel()] = data[upper]
    matrix = Symmetric(pattern.indptr.astype(np.int32), pattern.indices.astype(np.int32, copy=False), data)
    require_finite(matrix.csr(), "J", labels.name)
    return matrix


def _merged(parts: list[Blocks]) -> list[Blocks]:
    """One stack for each shape, so that a caller who adds terms one at a time doesn't pay for each again."""
    by_shape: dict[tuple[int, ...], list[Blocks]] = {}
    for part in parts:
        by_shape.setdefault(part.values.shape[:2], []).append(part)
    return [
        Blocks(*(np.concatenate(arrays, axis=-1) for arrays in zip(*alike, strict=True))) for alike in by_shape.values()
    ]
