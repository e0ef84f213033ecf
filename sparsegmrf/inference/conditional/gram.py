"""J + AᵀWA for many diagonal W, and its adjoint diag(A Σ Aᵀ), on one pattern.

Both run over each node's rows of data, with that node's row of the pattern scattered, so they need no memory for
the pairs of entries that a row of A holds.
"""

import copy
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, Integers, for_kernels
from ..._base.matrix import MAX_ENTRIES, Symmetric, as_symmetric
from ..._native.graphs import Graph, graph_of
from ..._native.jit import kernel
from ..._native.symmetry import mirror_of
from ...errors import InvalidInputError


class _Sparse(NamedTuple):
    start: Integers
    place: Integers
    value: Floats


class Gram:
    """`pattern` holds those of the prior and of AᵀA. It is the prior's own, if A adds nothing."""

    def __init__(self, prior: Symmetric, A: sp.csr_array) -> None:
        if A.nnz > MAX_ENTRIES:
            raise InvalidInputError(f"The design has {A.nnz:,} entries; the limit is {MAX_ENTRIES:,}.")
        self.A, self.transposed = A, A.T.tocsr()
        links = _marks(self.transposed) @ _marks(A) + _marks(prior.csr())
        self.pattern = prior if links.nnz == len(prior.indices) else as_symmetric(links)
        self.prior_slots = self.pattern.find(prior.rows(), prior.indices)
        self._rows, self._columns, self._mirror = _arrays(A), _arrays(self.transposed), mirror_of(self.pattern)

    def with_design(self, A: sp.csr_array) -> "Gram":
        """For another A that has this one's pattern."""
        result = copy.copy(self)
        result.A = A
        result.transposed = A.T.tocsr()
        result._rows = _arrays(A)
        result._columns = _arrays(result.transposed)
        return result

    def added_to(self, prior: Floats, weights: Floats) -> Symmetric:
        entries, slots = np.zeros(len(self.pattern.indices)), np.empty(self.pattern.n, np.uint32)
        weights = for_kernels(weights)
        _accumulate(graph_of(self.pattern), self._mirror, self._rows, self._columns, weights, slots, entries)
        entries[self.prior_slots] += prior
        return self.pattern.with_data(entries)

    def variances(self, covariances: Floats) -> Floats:
        """From Σ on the pattern."""
        result = np.zeros(self.A.shape[0])
        _contract(graph_of(self.pattern), covariances, self._rows, self._columns, np.empty(self.pattern.n), result)
        return np.maximum(result, 0.0)

    def covariances_with(self, B: sp.csr_array, covariances: Floats) -> Floats:
        """diag(B Σ Aᵀ) for a B that has A's pattern, from the variances of the sum and of the difference."""
        plus, minus = (
            self.with_design(sp.csr_array((self.A.data + sign * B.data, B.indices, B.indptr), shape=B.shape))
            for sign in (1, -1)
        )
        return (plus.variances(covariances) - minus.variances(covariances)) / 4


def _marks(matrix: sp.csr_array) -> sp.csr_array:
    return sp.csr_array((np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr), shape=matrix.shape)


def _arrays(matrix: sp.csr_array) -> _Sparse:
    matrix.sort_indices()
    return _Sparse(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data)


@kernel
def _accumulate(
    pattern: Graph, mirror: Integers, rows: _Sparse, columns: _Sparse, weights: Floats, slots: Integers, entries: Floats
) -> None:
    for node in range(len(slots)):
        own = range(pattern.start[node], pattern.start[node + 1])
        for entry in own:
            slots[pattern.neighbours[entry]] = entry
        for k in range(columns.start[node], columns.start[node + 1]):
            row = columns.place[k]
            share = weights[row] * columns.value[k]
            for j in range(rows.start[row], rows.start[row + 1]):
                if rows.place[j] > node:
                    break
                entries[slots[rows.place[j]]] += share * rows.value[j]
        for entry in own:
            if pattern.neighbours[entry] >= node:
                break
            entries[mirror[entry]] = entries[entry]


@kernel
def _contract(
    pattern: Graph, covariances: Floats, rows: _Sparse, columns: _Sparse, near: Floats, result: Floats
) -> None:
    for node in range(len(near)):
        for entry in range(pattern.start[node], pattern.start[node + 1]):
            near[pattern.neighbours[entry]] = covariances[entry]
        near[node] /= 2
        for k in range(columns.start[node], columns.start[node + 1]):
            row, total = columns.place[k], 0.0
            for j in range(rows.start[row], rows.start[row + 1]):
                if rows.place[j] > node:
                    break
                total += rows.value[j] * near[rows.place[j]]
            result[row] += 2 * columns.value[k] * total
