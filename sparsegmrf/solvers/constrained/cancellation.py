"""Find anew, by solves, the variances that the correction's subtraction leaves with few digits.

Where constraints take nearly all of a variance s, the difference has an error of ε s. A solve projects the row onto
the subspace before it is squared, which leaves an error of ε² s.
"""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ..._base.arrays import EPSILON, Floats, Integers
from ..._base.matrix import Symmetric
from ..._runtime.accuracy import warn_if_inaccurate
from ..interface import batches

# A variance is found anew if its estimated relative error is above the first number, and if it keeps less than the
# second as a share. With a larger share, a solve would do little better.
_ACCURATE = 1e-7
_SMALL_SHARE = 1e-2
# What a subtraction and a solve leave, as a share, of a variance that is truly zero.
_SUBTRACTION_NOISE = 64 * EPSILON
SOLVE_NOISE = _SUBTRACTION_NOISE**2
# Solves with this many numbers in all take a fraction of a second.
_CHEAP = 2**20
_REMEDY = "The constraints all but fix some nodes. `cov` of a few nodes loses fewer digits."


class Cancellation:
    """`solve` multiplies by J's constrained covariance, which has this relative `error`.

    It took `spent` solves to set up, and up to as many again are made here.
    """

    def __init__(self, solve: Callable[[Floats], Floats], J: Symmetric, error: float, spent: int) -> None:
        self._solve = solve
        self._J = J
        self._error = max(error, EPSILON)
        self._most_solves = max(spent, _CHEAP // J.n)

    def variances(self, before: Floats, after: Floats) -> Floats:
        """Of the nodes, given those without and with the constraints. `before` is 0 for a node that is fixed."""
        result = np.where(before > 0, np.maximum(after, 0.0), 0.0)
        for nodes, _, variances in self._nodes_anew(before, after):
            result[nodes] = variances
        return result

    def covariances(self, pattern: Symmetric, before: Floats, values: Floats) -> Floats:
        """Mend `values`, which are on this pattern, in place. `before` is as for `variances`."""
        for nodes, columns, _ in self._nodes_anew(before, pattern.with_data(values).csr().diagonal()):
            rows = pattern.rows()
            place = np.full(pattern.n, -1)
            place[nodes] = np.arange(len(nodes))
            for own, other in ((rows, pattern.indices), (pattern.indices, rows)):
                # Both of a pair's entries come from one column, so that they stay equal.
                entries = np.flatnonzero((place[own] >= 0) & (place[own] >= place[other]))
                values[entries] = columns[other[entries], place[own[entries]]]
        return values

    def linear_variances(self, A: sp.csr_array, before: Floats, after: Floats, Q: sp.csr_array) -> Floats:
        """The same for A's rows, where Q has the orthonormal constraints."""
        result = np.where(after > _SUBTRACTION_NOISE * before, after, 0.0)
        lost = self._lost(before, after)
        is_spanned = _is_spanned(A[lost], Q)
        result[lost[is_spanned]] = 0.0
        lost = lost[~is_spanned]
        if self._can_afford(before[lost], after[lost]):
            for batch, _, variances in self._anew(A[lost], before[lost]):
                result[lost[batch]] = variances
        return result

    def _nodes_anew(self, before: Floats, after: Floats) -> Iterator[tuple[Integers, Floats, Floats]]:
        lost = self._lost(before, after)
        if self._can_afford(before[lost], after[lost]):
            units = sp.csr_array((np.ones(len(lost)), lost, np.arange(len(lost) + 1)), shape=(len(lost), self._J.n))
            for batch, columns, variances in self._anew(units, before[lost]):
                yield lost[batch], columns, variances

    def _lost(self, before: Floats, after: Floats) -> Integers:
        return np.flatnonzero((before > 0) & (after < min(self._error / _ACCURATE, _SMALL_SHARE) * before))

    def _can_afford(self, before: Floats, after: Floats) -> bool:
        """If not, it warns of what the subtraction has lost."""
        if len(before) > self._most_solves:
            noise = self._error * before
            warn_if_inaccurate((noise / np.maximum(after, noise)).max(), _REMEDY)
        return 0 < len(before) <= self._most_solves

    def _anew(self, A: sp.csr_array, before: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        """For each batch of rows a, the columns x = Σa and the variances aᵀx. Those must also equal xᵀJx."""
        error = 0.0
        for batch in batches(A.shape[0], self._J.n):
            rows = A[batch].T.toarray(order="C")
            columns = self._solve(rows)
            variances = np.einsum("ij,ij->j", rows, columns)
            energies = np.einsum("ij,ij->j", columns, self._J.csr() @ columns)
            size = np.maximum(variances, energies)
            is_free = size > SOLVE_NOISE * before[batch]
            error = max(error, (np.abs(variances - energies)[is_free] / size[is_free]).max(initial=0.0))
            yield batch, columns, np.maximum(variances, 0.0) * is_free
        warn_if_inaccurate(error, "The constraints all but fix some nodes, whose tiny variances are the worst.")


def _is_spanned(A: sp.csr_array, Q: sp.csr_array) -> NDArray[np.bool_]:
    """Whether each row is a combination of Q's, to rounding."""
    result = np.empty(A.shape[0], bool)
    for batch in batches(A.shape[0], A.shape[1]):
        rows = A[batch]
        remainders = rows - (rows @ Q.T) @ Q
        result[batch] = remainders.power(2).sum(axis=1) <= SOLVE_NOISE * rows.power(2).sum(axis=1)
    return result
