"""The posterior precision of a window. Its pattern doesn't depend on the gaps, so windows of one shape share it."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats
from .._base.matrix import MatrixLike, Symmetric, as_symmetric
from ..solvers.choice import Automatic
from ..solvers.interface import Factor
from ..solvers.workspace import Workspace
from .scene import Booleans

Structure = TypeVar("Structure")

# About how many factorisations an analysis serves, which decides how long the ordering may take.
_USES = 4


class System:
    """The matrices J = Σₖ cₖ Tₖ + diag(d), with one pattern and one analysis. For a single term, `pattern` is T."""

    def __init__(self, terms: Sequence[MatrixLike]) -> None:
        matrices = [sp.csr_array(term) for term in terms]
        # Each row holds a term's entries on the pattern.
        self._terms: sp.csr_array | None = None
        if len(matrices) == 1:
            self.pattern = as_symmetric(matrices[0])
        else:
            # With the smallest first, few of the sums are large.
            self.pattern = as_symmetric(sum(map(abs, sorted(matrices, key=lambda term: term.nnz))))
            self._terms = sp.vstack([_laid_on(self.pattern, matrix) for matrix in matrices], format="csr")
        self._diagonal = np.flatnonzero(self.pattern.indices == self.pattern.rows())
        self._analysis = Automatic(_USES).analyze(self.pattern)

    def factor(
        self, coefficients: Sequence[float], diagonal: Floats | Booleans | float, workspace: Workspace
    ) -> Factor:
        """Factor J, in place of the workspace's last factor."""
        entries = coefficients[0] * self.pattern.data if self._terms is None else np.array(coefficients) @ self._terms
        entries[self._diagonal] += diagonal
        return workspace.factor(self._analysis, self.pattern.with_data(entries))

    def traces(self, factor: Factor) -> tuple[Floats, Floats]:
        """Each tr(J⁻¹Tₖ) of several terms, and the diagonal of J⁻¹, from one selected inverse."""
        assert self._terms is not None
        covariances = factor.covariances_on_pattern(self.pattern.csr())
        return self._terms @ covariances, covariances[self._diagonal]


class Latest(Generic[Structure]):
    """It builds a model's structure on some cells, and keeps only the latest, which bounds the memory."""

    def __init__(self, build: Callable[[Booleans], Structure]) -> None:
        self.workspace = Workspace()
        self._build = build
        self._kept: tuple[Booleans, Structure] | None = None

    def on(self, cells: Booleans) -> Structure:
        if self._kept is None or not np.array_equal(self._kept[0], cells):
            # The old structure and its factor are freed before the new ones are made.
            self._kept = None
            self.workspace = Workspace()
            self._kept = (cells, self._build(cells))
        return self._kept[1]


def _laid_on(pattern: Symmetric, term: sp.csr_array) -> sp.csr_array:
    """The term's nonzeros as one row, each in the place where the pattern stores it."""
    term.sum_duplicates()
    term.eliminate_zeros()
    entries = term.tocoo(copy=False)
    slots = pattern.find(entries.row, entries.col).astype(np.int32)
    return sp.csr_array((entries.data, slots, np.array([0, len(slots)], np.int32)), shape=(1, len(pattern.indices)))
