"""The terms of a field whose nodes are vectors."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers
from .._base.indexes import require_same_columns
from .._base.labels import Nodes
from .._base.matrix import ASYMMETRY_TOLERANCE, Symmetric
from .._base.vector_labels import VectorLabels
from .assembly import Blocks, assemble
from .batch import Batch, batches_of
from .blocks import identity, is_semidefinite
from .terms import Squares, Terms


class VectorTerms(Terms):
    labels: VectorLabels

    def __init__(self, labels: VectorLabels) -> None:
        super().__init__(labels)
        self._diagonal: list[Blocks] = []
        self._off_diagonal: list[Blocks] = []
        # The quadratic parts of `add_nodes`, which are squares only if they are semidefinite.
        self._node_terms: list[Squares] = []

    def add_nodes(self, nodes: Nodes, precision: Any, potential: Any) -> None:
        require_same_columns(precision, "precision", {"potential": potential})
        checked = []
        for batch in batches_of(self.labels, {"nodes": nodes}):
            size = batch.common_size()
            P = batch.symmetric(precision, "precision", size)
            checked.append((batch.starts, P, batch.vectors(potential, "potential", size)))
        for starts, P, b in checked:
            self._add_to_diagonal(starts[0], P)
            self._add_to_potential(starts[0], b)
            self._node_terms.append(Squares(starts, [identity(len(P))], np.zeros((len(P), 1, 1)), P))

    def add_edges(self, u: Nodes, v: Nodes, coupling: Any, *, masks: bool = True) -> None:
        batches = batches_of(self.labels, {"u": u, "v": v}, masks)
        checked = [(batch.starts, batch.matrices(coupling, "coupling", *batch.sizes)) for batch in batches]
        for (rows, columns), blocks in checked:
            self._add_off_diagonal(rows, columns, blocks)
            self._has_couplings |= bool(blocks.any())

    def add_differences(self, u: Nodes, v: Nodes, precision: Any, offset: Any) -> None:
        checked = [_read_differences(batch, precision, offset) for batch in batches_of(self.labels, {"u": u, "v": v})]
        for squares in checked:
            self._add_squares(squares)

    def matrix(self) -> Symmetric:
        return assemble(self.labels, self._diagonal, self._off_diagonal)

    def known_rows(self) -> list[sp.csr_array]:
        return [*super().known_rows(), *(each.rows(len(self.labels)) for each in self._node_terms if _is_square(each))]

    def _add_to_diagonal(self, starts: Integers, blocks: Floats) -> None:
        self._diagonal.append(Blocks.of(starts, starts, blocks))

    def _add_off_diagonal(self, rows: Integers, columns: Integers, blocks: Floats) -> None:
        self._off_diagonal.append(Blocks.of(rows, columns, blocks))

    def _other_rows(self) -> list[sp.csr_array] | None:
        return [] if all(map(_is_square, self._node_terms)) else None


def _read_differences(batch: Batch, precision: Any, offset: Any) -> Squares:
    require_same_columns(precision, "precision", {"offset": offset})
    size = batch.common_size()
    W = batch.noise_precision(precision, size)
    return Squares(batch.starts, [identity(size), -identity(size)], batch.vectors(offset, "offset", size), W)


def _is_square(terms: Squares) -> bool:
    return bool(is_semidefinite(terms.W, ASYMMETRY_TOLERANCE).all())
