"""The sum of the terms so far, in what is the same for scalar nodes and for vector nodes."""

from abc import ABC, abstractmethod
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.arrays import Floats, Integers, as_vector, require
from .._base.indexes import require_same_columns, require_same_rows
from .._base.labels import Labels, Nodes
from .._base.matrix import MatrixLike, Symmetric, as_finite_csr, stack_entries, weighted_gram
from ..errors import InvalidInputError
from .batch import Batch, batches_of
from .blocks import product, square_root, symmetrised, transposed


class Squares(NamedTuple):
    """Terms −½ rᵀWr with r = Σₐ Hₐxₐ − z, as stacks. `starts` has the first entries of the nodes xₐ in its rows."""

    starts: Integers
    H: list[Floats]
    z: Floats
    W: Floats

    def rows(self, n: int) -> sp.csr_array:
        """A B for which BᵀB is these terms' part of J."""
        root = square_root(self.W)
        count = self.starts.shape[1]
        rows = np.arange(len(root) * count).reshape(len(root), 1, count)
        parts = []
        for start, H in zip(self.starts, self.H, strict=True):
            arrays = np.broadcast_arrays(product(root, H), rows, entries_from(start, H.shape[1]))
            values, row, column = (array.ravel() for array in arrays)
            parts.append(sp.coo_array((values, (row, column)), shape=(rows.size, n)))
        return without_empty_rows(stack_entries(parts).tocsr())


class Terms(ABC):
    """J and h as they grow. Each method checks all its arguments before it adds anything."""

    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        self.potential = np.zeros(len(labels))
        self._linear: list[sp.csr_array] = []
        self._squares: list[Squares] = []
        self._has_couplings = False

    @abstractmethod
    def add_nodes(self, nodes: Nodes, precision: Any, potential: Any) -> None: ...

    @abstractmethod
    def add_edges(self, u: Nodes, v: Nodes, coupling: Any, *, masks: bool = True) -> None: ...

    @abstractmethod
    def add_differences(self, u: Nodes, v: Nodes, precision: Any, offset: Any) -> None: ...

    @abstractmethod
    def matrix(self) -> sp.csr_array | Symmetric:
        """J, which stores an entry wherever a term lies, even if its value is 0."""

    @abstractmethod
    def _add_to_diagonal(self, starts: Integers, blocks: Floats) -> None:
        """Add a stack of symmetric blocks to J, each from this row and column on."""

    @abstractmethod
    def _add_off_diagonal(self, rows: Integers, columns: Integers, blocks: Floats) -> None:
        """Add a stack of blocks to J, each from this row and this column on, and their transposes too."""

    @abstractmethod
    def _other_rows(self) -> list[sp.csr_array] | None:
        """Rows for the terms that `known_rows` leaves out, or None if a node's precision is no square."""

    def add_linear(self, A: MatrixLike, y: ArrayLike, precision: ArrayLike) -> None:
        rows = as_finite_csr(A, "A", len(self.labels))
        weight = as_vector(precision, rows.shape[0], "precision")
        require(weight >= 0, weight, "precision", "zero or more")
        linear = rows.T @ (weight * as_vector(y, rows.shape[0], "y"))
        self.labels.require_order(A, "A", axis=-1)
        require_same_rows(y, "y", {"A": A})
        require_same_rows(precision, "precision", {"A": A, "y": y})
        gram = weighted_gram(rows, weight)
        upper = _upper_triangle(gram, rows)
        diagonal = gram.diagonal()
        weighted = np.flatnonzero(diagonal)
        self._add_off_diagonal(upper.row, upper.col, upper.data[None, None])
        self._add_to_diagonal(weighted, diagonal[None, None, weighted])
        self.potential += linear
        rows.data *= np.repeat(np.sqrt(weight), np.diff(rows.indptr))
        self._linear.append(rows)

    def add_factors(self, nodes: Any, H: Any, z: Any, precision: Any) -> None:
        sides = _numbered(nodes, "nodes")
        jacobians = _numbered(H, "H")
        if len(sides) != len(jacobians):
            raise InvalidInputError(
                f"nodes and H must each have one item for every node of a factor, as [u, v] and [Hu, Hv] do, "
                f"but they have {len(sides)} and {len(jacobians)}."
            )
        checked = [_read_factors(batch, jacobians, z, precision) for batch in batches_of(self.labels, sides)]
        for squares in checked:
            self._add_squares(squares)

    def known_rows(self) -> list[sp.csr_array]:
        """Rows whose Gram matrix is the part of J that needn't be diagonally dominant."""
        return [*self._linear, *(squares.rows(len(self.labels)) for squares in self._squares)]

    def root(self) -> sp.csr_array | None:
        """A B with J = BᵀB and a row for each scalar term, or None if some term is no square."""
        others = None if self._has_couplings else self._other_rows()
        if others is None:
            return None
        nothing = sp.csr_array((0, len(self.labels)))
        return without_empty_rows(sp.vstack([nothing, *others, *self.known_rows()], format="csr"))

    def _add_squares(self, squares: Squares) -> None:
        """J[a, b] gains HₐᵀWH_b, and hₐ gains HₐᵀWz."""
        starts, H, z, W = squares
        weighted = [product(transposed(each), W) for each in H]
        for a, start in enumerate(starts):
            self._add_to_diagonal(start, symmetrised(product(weighted[a], H[a])))
            self._add_to_potential(start, product(weighted[a], z))
        for a, b in combinations(range(len(H)), 2):
            self._add_off_diagonal(starts[a], starts[b], product(weighted[a], H[b]))
        self._squares.append(squares)

    def _add_to_potential(self, starts: Integers, columns: Floats) -> None:
        entries = entries_from(starts, len(columns))
        np.add.at(self.potential, entries.ravel(), np.broadcast_to(columns[:, 0], entries.shape).ravel())


def entries_from(starts: Integers, size: int) -> Integers:
    """The positions of the entries of nodes of one size, in the shape (size, m)."""
    return starts + np.arange(size)[:, None]


def without_empty_rows(rows: sp.csr_array) -> sp.csr_array:
    rows.eliminate_zeros()
    return rows[np.flatnonzero(np.diff(rows.indptr))]


def _read_factors(batch: Batch, H: dict[str, Any], z: Any, precision: Any) -> Squares:
    require_same_columns(precision, "precision", {"z": z})
    height = batch.height(H, z, precision)
    stacks = [batch.matrices(H[name], name, height, size) for name, size in zip(H, batch.sizes, strict=True)]
    return Squares(batch.starts, stacks, batch.vectors(z, "z", height), batch.noise_precision(precision, height))


def _numbered(items: Any, name: str) -> dict[str, Any]:
    """The items of the argument `nodes` or `H`, under the names that messages give them."""
    is_list = isinstance(items, list | tuple) or (isinstance(items, np.ndarray) and items.ndim > 0)
    if not is_list or not len(items):
        example = "[u, v]" if name == "nodes" else "[Hu, Hv]"
        raise InvalidInputError(f"{name} must be a list with one item for every node of a factor, such as {example}.")
    return {f"{name}[{k}]": item for k, item in enumerate(items)}


def _upper_triangle(gram: sp.csr_array, A: sp.csr_array) -> sp.coo_array:
    """The entries of AᵀWA above its diagonal, with the zeros that SciPy's product leaves out."""
    upper = sp.triu(gram, 1, format="coo")
    stored = sp.csr_array((np.ones(A.nnz, bool), A.indices, A.indptr), shape=A.shape)
    pattern = stored.T.tocsr() @ stored
    if pattern.nnz == gram.nnz:
        return upper
    return stack_entries([upper, 0.0 * sp.triu(pattern, 1, format="coo")])
