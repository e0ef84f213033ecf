"""The Schur complement J_aa − J_ab J_bb⁻¹ J_ba, which is the precision of a marginal.

Each connected piece of the dropped nodes b joins up the kept nodes that border on it, and no others. Pieces
don't interact, so one right-hand side serves one border node of every piece at once.
"""

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Integers, offsets
from .._base.matrix import Symmetric, as_symmetric, stack_entries
from .._native.components import component_numbers
from .._runtime.memory import require_memory
from ..solvers.interface import batches
from .precision import Precision


def schur_complement(precision: Precision, kept: Integers) -> Symmetric:
    """The precision of the kept nodes' marginal, for a J without constraints."""
    matrix = precision.matrix
    own = precision.matrix.principal(kept)
    dropped = np.setdiff1d(np.arange(matrix.n), kept, assume_unique=True)
    coupling = matrix.csr()[kept][:, dropped].tocoo()
    coupling.eliminate_zeros()
    if coupling.nnz == 0:
        return own
    inner = precision.on_nodes(matrix.principal(dropped), dropped)
    piece_of = component_numbers(inner.matrix)

    # A border is a pair of a piece and a kept node beside it. Its rank is its number within the piece.
    keys, border = np.unique(piece_of[coupling.col] * len(kept) + coupling.row, return_inverse=True)
    piece, node = np.divmod(keys, len(kept))
    lengths = np.bincount(piece)
    first = offsets(lengths)[piece]
    rank = np.arange(len(keys)) - first
    fill = np.square(lengths, dtype=float).sum()
    require_memory(80 * fill, f"The marginal, which joins up to {lengths.max():,} nodes all to each other,")
    by_border = sp.csr_array((coupling.data, (border, coupling.col)), shape=(len(keys), len(dropped)))
    by_rank = sp.csr_array((coupling.data, (rank[border], coupling.col)), shape=(lengths.max(), len(dropped)))

    # Each pair of nodes is summed once and then mirrored, so that the result is symmetric to the last bit.
    parts = [0.5 * own.csr().tocoo()]
    for batch in batches(lengths.max(), max(len(dropped), len(keys))):
        products = by_border @ inner.solve(by_rank[batch].T.toarray(order="C"))
        rows, columns = np.nonzero(np.arange(batch.start, batch.stop) <= rank[:, None])
        others = node[first[rows] + batch.start + columns]
        values = np.where(others == node[rows], -0.5, -1.0) * products[rows, columns]
        parts.append(sp.coo_array((values, (node[rows], others)), shape=(len(kept), len(kept))))
    half = stack_entries(parts).tocsr().tocoo()
    return as_symmetric(stack_entries([half, half.T]))
