"""A grid's stiffness matrix under a coefficient that varies by cell.

Each cell is cut into its 2ᵈ corners. In a corner, the gradient g is made of the differences across the d faces that
meet there, with zero for a face that has no kept cell behind it. The energy is the sum of volume · gᵀHg over all
corners, so it is linear in H, and positive semidefinite if H is. Summed over a cell's corners, Hₐₐ multiplies the mean
square of the two differences along axis a, and Hₐᵦ multiplies the product of two central differences.
"""

from itertools import combinations, product

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, Integers
from ..._base.matrix import stack_entries


def weighted_stiffness(coefficient: Floats, spacing: Floats, neighbours: list[dict[int, Integers]]) -> sp.csr_array:
    """The stiffness matrix, whose pattern depends only on whether the coefficient is a scalar or a tensor.

    `neighbours[axis][step]` is each node's neighbour at a step of −1 or 1, or the node itself where it has none.
    """
    n = len(coefficient)
    nodes = np.arange(n, dtype=np.int32)
    volume = spacing.prod()
    is_tensor = coefficient.ndim == 3
    # These entries and their mirror images make up the matrix, apart from its diagonal.
    parts = []

    def add(rows: Integers, columns: Integers, values: Floats) -> None:
        apart = rows != columns
        parts.append(sp.coo_array((values[apart], (rows[apart], columns[apart])), shape=(n, n)))

    for axis, width in enumerate(spacing):
        along = coefficient[:, axis, axis] if is_tensor else coefficient
        following = neighbours[axis][1]
        add(nodes, following, -volume / width**2 * (along + along[following]) / 2)
    if is_tensor:
        for a, b in combinations(range(len(spacing)), 2):
            weights = volume / (4 * spacing[a] * spacing[b]) * coefficient[:, a, b]
            for step_a, step_b in product((-1, 1), repeat=2):
                add(neighbours[a][step_a], neighbours[b][step_b], step_a * step_b * weights)

    half = stack_entries(parts).tocsr().tocoo()
    # A constant field has no energy, so each row sums to zero.
    diagonal = -np.bincount(half.row, half.data, n) - np.bincount(half.col, half.data, n)
    on_diagonal = sp.coo_array((diagonal.astype(np.float64), (nodes, nodes)), shape=(n, n))
    return stack_entries([half, half.T, on_diagonal]).tocsr()
