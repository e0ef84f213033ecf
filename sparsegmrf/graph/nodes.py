"""J as a matrix of blocks, with one row and one column for each vector node."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers, offsets
from .._base.matrix import Symmetric, adopt
from .._base.vector_labels import VectorLabels
from ..gmrf.precision import Precision


def node_matrix(precision: Precision) -> Symmetric:
    """A matrix over the nodes that is zero where J's whole block is. For scalar nodes it is J."""
    matrix = precision.matrix
    labels = precision.labels
    if not isinstance(labels, VectorLabels):
        return matrix
    count = len(labels.node_names)
    places = labels.node_of[matrix.rows()], labels.node_of[matrix.indices]
    return adopt(sp.csr_array(((matrix.data != 0).astype(np.float64), places), shape=(count, count)))


def edges_of(matrix: Symmetric) -> tuple[Integers, Integers]:
    """The rows and the columns of the nonzeros above the diagonal."""
    rows = matrix.rows()
    upper = (rows < matrix.indices) & (matrix.data != 0)
    return rows[upper], matrix.indices[upper]


def blocks_of(precision: Precision, u: Integers, v: Integers) -> Iterator[tuple[Integers, Floats]]:
    """The blocks J[u, v] of some pairs of nodes. For each shape, it gives which pairs have it, and their stack."""
    labels = precision.labels
    sizes = labels.node_sizes
    starts = offsets(sizes)
    for height, width in np.unique(np.column_stack([sizes[u], sizes[v]]), axis=0):
        pairs = np.flatnonzero((sizes[u] == height) & (sizes[v] == width))
        rows = labels.node_entries[starts[u[pairs], None] + np.arange(height)]
        columns = labels.node_entries[starts[v[pairs], None] + np.arange(width)]
        slots = precision.matrix.find(rows[:, :, None], columns[:, None, :])
        yield pairs, np.where(slots < 0, 0.0, precision.matrix.data[slots])


def block_list(precision: Precision, u: Integers, v: Integers) -> list[Floats]:
    """The blocks J[u, v], in the order of the pairs."""
    found: dict[int, Floats] = {}
    for pairs, stack in blocks_of(precision, u, v):
        found.update(zip(pairs.tolist(), stack, strict=True))
    return [found[pair] for pair in range(len(u))]
