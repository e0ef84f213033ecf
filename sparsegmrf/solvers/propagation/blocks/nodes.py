"""Which rows of J make up each vector node, and where its own block lies in a flat array of all such blocks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...._base.arrays import Floats, Integers, as_count, offsets, ranges
from ...._runtime.memory import require_memory
from ....errors import InvalidInputError


class VectorNodes(NamedTuple):
    sizes: Integers
    first: Integers  # each node's first row, and lastly n
    square: Integers  # where each node's own block starts, and lastly where the blocks end
    diagonal: Integers  # where each row's diagonal entry lies among the blocks

    @property
    def largest(self) -> int:
        return int(self.sizes.max(initial=0))

    def owners(self) -> Integers:
        """The node of each row."""
        return np.repeat(np.arange(len(self.sizes), dtype=np.uint32), self.sizes)

    def rows_of(self, nodes: Integers) -> Integers:
        return ranges(self.first[nodes], self.sizes[nodes])

    def entries_of(self, nodes: Integers) -> Integers:
        """Where these nodes' blocks lie."""
        return ranges(self.square[nodes], self.sizes[nodes] ** 2)

    def by_size(self, nodes: Integers) -> Iterator[tuple[int, Integers]]:
        """Each size that occurs among these nodes, with the nodes that have it."""
        sizes = self.sizes[nodes]
        for size in np.unique(sizes).tolist():
            yield size, nodes[sizes == size]

    def gram(self, A: Floats) -> Floats:
        """Each node's own block of AAᵀ."""
        blocks = np.empty(self.square[-1])
        for size, nodes in self.by_size(np.arange(len(self.sizes))):
            rows = A[self.rows_of(nodes)].reshape(len(nodes), size, -1)
            blocks[self.entries_of(nodes)] = np.einsum("mik,mjk->mij", rows, rows).ravel()
        return blocks

    def split(self, blocks: Floats) -> Floats | list[Floats]:
        """Views of the blocks: one array if the nodes have one size, and else a list."""
        if (self.sizes == self.largest).all():
            return blocks.reshape(len(self.sizes), self.largest, self.largest)
        places = zip(self.square[:-1].tolist(), self.sizes.tolist(), strict=True)
        return [blocks[start : start + size * size].reshape(size, size) for start, size in places]


def vector_nodes(sizes: Integers) -> VectorNodes:
    first = offsets(sizes)
    square = offsets(sizes * sizes)
    require_blocks(3 * int(square[-1]))
    # Row r of node i has its diagonal entry at square[i] + (r − first[i]) · (size + 1).
    diagonal = np.repeat(sizes + 1, sizes)
    diagonal *= np.arange(first[-1])
    diagonal += np.repeat(square[:-1] - first[:-1] * (sizes + 1), sizes)
    return VectorNodes(sizes, first, square, diagonal)


def require_blocks(numbers: int) -> None:
    require_memory(8 * numbers, "Belief propagation between vector nodes", 'Use smaller nodes, or solver="cholesky".')


def as_sizes(size: Any, n: int) -> Integers:
    """A caller's `size`, as one size for each node of a J with n rows."""
    try:
        given = np.asarray(size)
    except ValueError:
        raise InvalidInputError("size must be a whole number, or a flat list with one for each node.") from None
    if given.ndim == 0:
        size = as_count(given.item(), "size", least=1)
        if n % size:
            raise InvalidInputError(f"J has {n:,} rows, which is no multiple of size={size}.")
        return np.full(n // size, min(size, n), np.int64)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise InvalidInputError(
            f"size must be a whole number, or a flat list with one for each node, not {given.dtype} values "
            f"of shape {given.shape}."
        )
    if (wrong := np.flatnonzero((given < 1) | (given > n))).size:
        node = wrong[0]
        raise InvalidInputError(f"A size must lie between 1 and J's {n:,} rows, but node {node} has {given[node]}.")
    sizes = given.astype(np.int64)
    if sizes.sum() != n:
        raise InvalidInputError(
            f"The sizes of the {len(sizes):,} nodes add up to {sizes.sum():,}, but J has {n:,} rows."
        )
    return sizes
