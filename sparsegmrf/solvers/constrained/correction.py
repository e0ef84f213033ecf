"""Impose constraints on a factor, and take out the anchors that made its matrix definite.

Let M = J + UUᵀ, where each column of U anchors one node, and S = M⁻¹. Under Qx = 0, M has the covariance

    S_c = S − SQᵀ G⁻¹ QS,             G = QSQᵀ,

and Woodbury's identity on that subspace gives J's:

    Σ = S_c + S_c U D⁻¹ Uᵀ S_c,       D = I − Uᵀ S_c U.

The determinant of J on the subspace is det M · det G · det D. So Σ = S + V diag(±1) Vᵀ, where V has a column for
each constraint and each anchor. Groups share no node, so they share the columns in which V is stored.

With G = LLᵀ, V's first columns are V₁ = SQᵀL⁻ᵀ, and P = I − V₁L⁻¹Q projects onto the subspace, with S_c = P S Pᵀ.
Solves use that form. P moves each node by what its variance allows, whereas I − QᵀQ would spread the huge numbers of a
precise observation, or of a node with other units, over all the rest.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from ..._base.arrays import EPSILON, Floats, Integers, as_columns, as_floats
from ..._base.matrix import Symmetric, adopt
from ..._native.blas import single_threaded_blas
from ..._native.patterns import add_outer
from ..._runtime.accuracy import warn_if_inaccurate
from ..._runtime.memory import require_memory
from ..interface import Factor, Unconstrained, batches, checked_covariances
from .cancellation import SOLVE_NOISE, Cancellation
from .clusters import padding, ranks_within, stacks
from .properness import NEARLY_SINGULAR, indistinct_constraints, require_proper
from .subspace import overlaps

# Only a node that orthonormal rows leave less than this share of its squared length can be fixed.
_UNFREE = 16 * EPSILON
# With a larger relative error in V, a right-hand side is projected twice, as the answer always is.
_ROUGH = 1e-12


class CorrectedFactor(Factor):
    """`base` is the factor of J + diag(weights). Each group that has a weight must have a row of Q.

    Where `base` is itself under constraints, `every` has its rows together with Q's.
    """

    def __init__(
        self,
        base: Factor,
        J: Symmetric,
        weights: Floats,
        Q: sp.csr_array,
        group: Integers,
        every: sp.csr_array | None = None,
    ) -> None:
        super().__init__(J.n)
        self.solves_exactly = base.solves_exactly
        self._every = Q if every is None else every
        self._base = base
        self._J = J
        self._anchored = J.plus_diagonal(weights)
        self._Q = Q
        self._Qt = Q.T
        anchors = np.flatnonzero(weights)
        # Groups with constraints are numbered from 0, and all others share the next number.
        active, row_group = np.unique(group[Q.indices[Q.indptr[:-1]]], return_inverse=True)
        numbers = np.full(group.max() + 1, len(active))
        numbers[active] = np.arange(len(active))
        self._group = numbers[group]
        row_column = ranks_within(row_group)
        self._split = int(row_column.max()) + 1
        anchor_column = self._split + ranks_within(self._group[anchors])
        width = int(anchor_column.max(initial=self._split - 1)) + 1
        self._signs = np.where(np.arange(width) < self._split, -1.0, 1.0)
        self._noise_slots = self._group[anchors] * width + anchor_column

        what = f"Imposing {self._split:,} constraints on one connected part of {J.n:,} nodes"
        require_memory(32 * J.n * width + 48 * Q.shape[0] * width, what)
        # A last row of zeros is there for padding to index.
        packed = np.zeros((J.n + 1, width))
        roots = np.sqrt(weights[anchors])
        packed[Q.indices, np.repeat(row_column, np.diff(Q.indptr))] = Q.data
        packed[anchors, anchor_column] = roots
        for batch in batches(width, J.n):
            packed[:-1, batch] = base._solve_to_rounding(packed[:-1, batch].copy())
        with single_threaded_blas():
            US = roots[:, None] * packed[anchors]
            self._error = self._whiten(packed, J, Q @ packed[:-1], US, row_group, self._group[anchors])
        warn_if_inaccurate(self._error)
        self._packed = self._V = packed[:-1]
        if len(active) > 1:
            slots = np.minimum(self._group, len(active) - 1)[:, None] * width + np.arange(width)
            arrays = self._packed.ravel(), slots.ravel(), np.arange(J.n + 1) * width
            self._V = sp.csr_array(arrays, shape=(J.n, len(active) * width))
        self._all_signs = np.tile(self._signs, len(active))

    @property
    def _extra_noise(self) -> int:
        return self._base._extra_noise + len(self._noise_slots)

    def _whiten(
        self, packed: Floats, J: Symmetric, QS: Floats, US: Floats, row_group: Integers, anchor_group: Integers
    ) -> float:
        """Turn S[Qᵀ U] into V, in place. Returns an estimate of the relative error."""
        QS, US = (np.vstack([products, packed[-1]]) for products in (QS, US))
        self._log_volume = 0.0
        error = 0.0
        inverses = []
        weakest = np.zeros(J.n + 1)
        claimed = np.full(row_group.max() + 2, np.nan)
        for rows, anchors, nodes in stacks(row_group, anchor_group, self._group):
            first = slice(rows.shape[1])
            second = slice(self._split, self._split + anchors.shape[1])
            G = QS[rows, first] + padding(rows)
            lower = _cholesky(G)
            pivots = lower.diagonal(axis1=1, axis2=2) ** 2
            inverse = np.asarray(np.linalg.inv(lower), np.float64)
            error = max(error, _error_of(G, inverse))
            packed[nodes, first] = imposed = packed[nodes, first] @ inverse.mT
            self._log_volume += np.log(pivots).sum()
            inverses.append(_entries(inverse, rows, row_group[rows[:, 0]] * packed.shape[1]))
            if not anchors.size:
                continue
            cross = inverse @ QS[rows, second]
            values, vectors = np.linalg.eigh(np.eye(anchors.shape[1]) - US[anchors, second] + cross.mT @ cross)
            released = (packed[nodes, second] - imposed @ cross) @ vectors
            least = values[:, 0]
            weakest[nodes] = released[:, :, 0]
            claimed[row_group[rows[:, 0]]] = np.where(least < NEARLY_SINGULAR, least * (1 - least), np.nan)
            if least.min() > 0:
                packed[nodes, second] = released / np.sqrt(values)[:, None]
                self._log_volume += np.log(values).sum()
        entries, slots, columns = map(np.concatenate, zip(*inverses, strict=True))
        shape = (row_group.max() + 1) * packed.shape[1], len(row_group)
        # L⁻¹, with a row for each of V's columns.
        self._whitener = sp.csr_array((entries, (slots, columns)), shape=shape)
        if np.isnan(claimed).all():
            return error
        return max(error, require_proper(J, self._anchored, weakest[:-1], self._group, claimed))

    def solve(self, b: ArrayLike) -> Floats:
        return self._solve_with(self._base.solve, as_columns(b, self.shape[0], "b"))

    def _solve_to_rounding(self, b: Floats) -> Floats:
        return self._solve_with(self._base._solve_to_rounding, b)

    def _solve_with(self, solve: Callable[[Floats], Floats], b: Floats) -> Floats:
        with single_threaded_blas():
            if self._error > _ROUGH:
                b = b - self._Qt @ (self._whitener.T @ (self._V.T @ b))
            shares = self._V.T @ b
        x = solve(b - self._Qt @ (self._whitener.T @ shares))
        return self._projected(x, (np.maximum(self._all_signs, 0.0) * shares.T).T)

    def logdet(self) -> float:
        return self._base.logdet() + float(self._log_volume)

    def inverse_diagonal(self) -> Floats:
        before = self._base.inverse_diagonal()
        return self._cancellation().variances(before * ~self._fixed, before + self._change())

    def linear_var(self, A: sp.csr_array) -> Floats:
        before = self._base.linear_var(A)
        after = before.copy()
        with single_threaded_blas():
            for batch in batches(A.shape[0], 4 * len(self._signs)):
                after[batch] += (A[batch] @ self._V) ** 2 @ self._all_signs
        if self._every is not self._Q:
            # The base's own constraints leave the rows that they fix a variance that is only rounding.
            scale = A.power(2) @ np.einsum("ij,ij->i", self._packed, self._packed)
            before = np.where(before > SOLVE_NOISE * scale, before, 0.0)
        return self._cancellation().linear_variances(A, before, after, self._every)

    def color(self, z: ArrayLike) -> Floats:
        """z has `_extra_noise` more rows than there are nodes."""
        inner, own = np.split(as_floats(z, "z"), [self.shape[0] + self._base._extra_noise])
        x = self._base.color(inner)
        shares = np.zeros((len(self._all_signs), *x.shape[1:]))
        shares[self._noise_slots] = own
        return self._projected(x, shares)

    def covariances_on_pattern(self, pattern: sp.csr_array) -> Floats:
        """`pattern` must be J's."""
        values = checked_covariances(self._base, pattern).copy()
        entries = adopt(pattern)
        before = entries.with_data(values).csr().diagonal() * ~self._fixed
        # No edge joins two groups, so the columns that they share don't mix.
        values = add_outer(entries, values, self._packed * self._signs, self._packed)
        return self._cancellation().covariances(entries, before, values)

    def _unconstrained(self, matrix: Symmetric) -> Unconstrained:
        inner = self._base._unconstrained(self._anchored)
        free = ~self._fixed
        is_sampled = np.any(inner.share)
        variances = free * (inner.variances + self._change()) if is_sampled else self.inverse_diagonal()
        return inner._replace(
            logdet=inner.logdet + float(self._log_volume), share=free * inner.share, variances=variances
        )

    def _cancellation(self) -> Cancellation:
        return Cancellation(self._solve_to_rounding, self._J, self._error, len(self._signs))

    def _change(self) -> Floats:
        return np.einsum("ij,ij,j->i", self._packed, self._packed, self._signs)

    @cached_property
    def _fixed(self) -> NDArray[np.bool_]:
        """The nodes whose values the constraints leave no freedom."""
        every = self._every
        fixed = np.bincount(every.indices, every.data**2, self.shape[0]) > 1 - _UNFREE
        if fixed.any():
            # Any weight on another node that is more than rounding frees this one, whose units may be as much smaller.
            nodes = np.flatnonzero(fixed)
            columns = sp.csr_array(every.T)
            links = overlaps(columns[nodes], columns).tocoo()
            own = nodes[links.row]
            fixed[own[links.col != own]] = False
        return fixed

    def _projected(self, x: Floats, released: Floats) -> Floats:
        """P x + V · released. A second projection removes what rounding left of the first."""
        with single_threaded_blas():
            x = x + self._V @ (released - self._whitener @ (self._Q @ x))
            x -= self._V @ (self._whitener @ (self._Q @ x))
        x[self._fixed] = 0.0
        return x


def _entries(blocks: Floats, rows: Integers, first_slots: Integers) -> tuple[Floats, Integers, Integers]:
    """The values, rows and columns of a stack of lower triangles, without its padding."""
    real = np.tril((rows[:, :, None] >= 0) & (rows[:, None, :] >= 0))
    block, row, column = np.nonzero(real)
    return blocks[real], first_slots[block] + row, rows[block, column]


def _error_of(G: Floats, whitener: Floats) -> float:
    """The relative error in G⁻¹, for a stack of G and of L⁻¹. G's asymmetry shows how good its solves were."""
    diagonal = G.diagonal(axis1=1, axis2=2)
    root = np.sqrt(diagonal)
    noise = (np.abs(G - G.mT) / root[:, :, None] / root[:, None, :]).max(axis=(1, 2))
    growth = (diagonal * np.einsum("gij,gij->gj", whitener, whitener)).max(axis=1)
    return float((np.maximum(noise, EPSILON) * growth).max())


def _cholesky(G: Floats) -> Floats:
    try:
        return np.asarray(np.linalg.cholesky(G), np.float64)
    except np.linalg.LinAlgError:
        raise indistinct_constraints() from None
