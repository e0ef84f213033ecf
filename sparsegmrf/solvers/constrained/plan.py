"""Choose how to impose constraints on the matrices of one pattern.

The correction costs dense columns for every constraint. Where there are many, the short ones are eliminated instead:
by a sweep if they overlap in a chain, and else in a sparse basis. The correction then imposes only the others.

The correction takes up to two solves and two columns of n numbers for each row, and about nk² operations for k rows.
Separate components share those, so 5,000 islands with a sum each cost what one does, also where an intercept or an
overall sum joins them. Short rows go to the correction too if:

- the solver is iterative or the user's own, or the field is small enough to go dense;
- they are too few to matter, or join nodes so far apart that the factor would fill in more than their columns cost;
- a chain has fewer than two rows for each slot of its front, or rounding leaves it in doubt which are redundant;
- elimination would lose digits and the columns are affordable. If they aren't, it is used all the same, and warns or
  raises as any factorisation does;
- rounding defeats the sweep, as it can where a recursion has solutions that grow quickly and noise at only a few steps.

Where J is definite only on the subspace, some of these methods give the right answers and the others raise.
"""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Integers
from ..._base.matrix import Symmetric
from ..._native.limits import DENSE_LIMIT
from ..._runtime.locks import Once
from ..interface import Factor, Factoring, Solver
from .basis import null_basis, short_rows
from .chain import ROWS_FOR_A_SLOT, Chain
from .eliminated import LostDigits, is_affordable
from .factoring import Factorer, factor_by_group, factor_on_subspace
from .partition import Partition, partition, plain_partition
from .reduced import AnalysedFactorer, Reduction, layout_of
from .sparse_rows import marks
from .subspace import Subspace
from .sweep import LOW_CEILING, WIDE_CEILING, Sweep, SweptFactor

# A basis must save this many solves, and half of them, to be worth a second pattern.
_SAVED_SOLVES = 32
# Costs in flops of the dense kernels: for each entry of L in a factor and its inverse, and in one of many solves.
_PER_FACTOR_ENTRY = 300
_PER_SOLVED_ENTRY = 20
# The same for each number in the correction's dense columns, apart from their products with each other.
_PER_COLUMN_ENTRY = 1000


class _Swept(NamedTuple):
    sweep: Sweep
    log_gram: float

    def factor(self, J: Symmetric, factor: AnalysedFactorer, strict: bool) -> Factor:
        for ceiling in WIDE_CEILING, LOW_CEILING:
            with suppress(LostDigits):
                return SweptFactor(self.sweep, J, self.log_gram, True, ceiling)
        if strict:
            raise LostDigits
        return SweptFactor(self.sweep, J, self.log_gram, False, WIDE_CEILING)


class _Elimination(NamedTuple):
    method: Reduction | _Swept
    rest: sp.csr_array  # the orthonormal rows that it leaves to the correction
    group: Integers  # of each node, where J and all the rows join nodes
    every: sp.csr_array  # orthonormal rows that show which nodes are fixed
    has_stand_in: bool  # whether the correction alone is affordable


class Plan:
    """It depends on J's pattern, and not on its values."""

    def __init__(self, pattern: Symmetric, subspace: Subspace, solver: Solver) -> None:
        self._subspace = subspace
        self._partition: Once[Partition] = Once()
        self._elimination: _Elimination | None = None
        # Whoever chose an iterative solver can't afford a factor, and a solver of the user's own expects J itself.
        if pattern.n <= DENSE_LIMIT or not (solver.is_direct_method and solver._takes_symmetric):
            return
        if subspace.chain:
            self._elimination = _by_sweep(pattern, subspace.chain)
        if self._elimination is None:
            self._elimination = _by_basis(pattern, subspace.Q, self._partitioned(pattern).solves, solver)

    def factor(self, J: Symmetric, factor: Factorer, factor_analysed: AnalysedFactorer) -> Factor:
        """A factor whose inverse is J's covariance on the subspace. `factor` gets matrices with J's pattern."""
        if (found := self._elimination) is not None:
            eliminate = partial(found.method.factor, factor=factor_analysed, strict=found.has_stand_in)
            try:
                return factor_by_group(J, found.rest, found.group, eliminate, found.every)
            except LostDigits:
                pass
        return factor_on_subspace(J, self._subspace.Q, self._partitioned(J), factor)

    def _partitioned(self, pattern: Symmetric) -> Partition:
        return self._partition.get(lambda: partition(pattern, self._subspace.Q))


def _by_sweep(pattern: Symmetric, chain: Chain) -> _Elimination | None:
    has_stand_in = is_affordable(pattern.n, 2 * chain.length)
    # Only orthonormal rows tell a node that is fixed from one that has lost its digits.
    if has_stand_in and chain.long_rows_fix_a_node():
        return None
    sweep = Sweep(pattern, chain.short)
    if ROWS_FOR_A_SLOT * sweep.width > chain.length:
        return None
    group = plain_partition(pattern, chain.rows).group if chain.long.shape[0] else np.zeros(pattern.n, np.int64)
    return _Elimination(_Swept(sweep, chain.log_gram), chain.long, group, sp.csr_array((0, pattern.n)), has_stand_in)


def _by_basis(pattern: Symmetric, Q: sp.csr_array, solves: int, solver: Solver) -> _Elimination | None:
    """`solves` is how many the correction alone would take."""
    n = pattern.n
    if solves < _SAVED_SOLVES:
        return None
    alone, clustered = short_rows(Q)
    if not 0 < len(alone) + len(clustered) < n:
        return None
    rest = Q[np.delete(np.arange(Q.shape[0]), np.concatenate([alone, clustered]))]
    group = plain_partition(pattern, Q).group
    left = 2 * int(np.bincount(group[rest.indices[rest.indptr[:-1]]], minlength=1).max())
    if solves - left < max(_SAVED_SOLVES, left):
        return None
    rows = Q[alone].sorted_indices(), Q[clustered]
    basis = null_basis(*rows, np.ones(n))
    # Forming ZᵀJZ takes this many products, which bounds its entries.
    lengths = np.diff(basis.Z.indptr).astype(np.float64)
    if (lengths * (marks(pattern) @ lengths)).sum() > 4 * n * solves:
        return None
    layout = layout_of(pattern, basis, solver)
    cost = _cost(layout.analysis, n, left)
    # Mostly the dense columns alone settle it, and J needs no analysis.
    if cost > _cost(solver, n, solves) and cost > _cost(solver.analyze(pattern), n, solves):
        return None
    return _Elimination(Reduction(*rows, solver, layout), rest, group, Q, is_affordable(n, solves))


def _cost(analysis: Factoring, n: int, solves: int) -> float:
    """Of all variances, with a correction of so many solves. A factor that has had no analysis counts as free."""
    entries = getattr(analysis, "nnz", 0)
    factoring = 3 * getattr(analysis, "flops", 0.0) + _PER_FACTOR_ENTRY * entries
    return factoring + solves * (_PER_SOLVED_ENTRY * entries + n * (_PER_COLUMN_ENTRY + solves))
