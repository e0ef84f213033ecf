"""How far a J is from the minimum of f(J) = −ln det J + tr(SJ) + λ Σ |Jᵢⱼ|, with the sum off the diagonal.

Let W = J⁻¹. At the minimum, Wᵢᵢ = Sᵢᵢ, Wᵢⱼ = Sᵢⱼ + λ sign Jᵢⱼ on the edges, and |Wᵢⱼ − Sᵢⱼ| ≤ λ elsewhere. The
residuals R say by how much each of those conditions fails.

The dual point is S + U, where U is W − S clipped to [−λ, λ], with a zero diagonal. It is W + E with |E| ≤ |R|, and

    gap = f(J) − ln det(S + U) − p = Σ (λ|Jᵢⱼ| − UᵢⱼJᵢⱼ) + tr(JE) − ln det(I + JE).

The sum is at most Σ |Jᵢⱼ| |Rᵢⱼ|. The rest is at most δ² / (2 − 2δ) for any δ < 1 with δ² ≥ tr(JEJE). The sums Dᵢ of the
rows of |J| give one, δ² = Σ DᵢDⱼRᵢⱼ², because diag(D) − J is semidefinite. So the residuals bound the gap without a
dense matrix.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from ..._base.arrays import Floats, inner
from .pattern import Pattern


class Solution(NamedTuple):
    J: sp.csr_array
    objective: float
    bound: float  # on the gap
    gap: float | None


class Problem(NamedTuple):
    """The objective, for matrices on one pattern."""

    pattern: Pattern
    correlations: Floats
    penalty: float

    def penalties(self) -> Floats:
        return self.penalty * (self.pattern.counts - 1)

    def objective(self, values: Floats, logdet: float) -> float:
        return inner(self.pattern.counts, self.correlations * values + self.penalties() * np.abs(values)) - logdet

    def residuals(self, values: Floats, covariances: Floats) -> Floats:
        """The subgradient that is nearest to zero."""
        slopes = self.correlations - covariances
        penalties = self.penalties()
        return slopes + np.where(values == 0, np.clip(-slopes, -penalties, penalties), penalties * np.sign(values))

    def distance(self, values: Floats, residuals: Floats) -> float:
        """The number δ. Where it is below 1, the dual point is positive definite, so f has a minimum."""
        sums = self.pattern.node_sums(np.abs(values))
        weights = self.pattern.counts * sums[self.pattern.rows] * sums[self.pattern.columns]
        return float(np.sqrt(inner(weights, residuals**2)))

    def gap_bound(self, values: Floats, residuals: Floats) -> float:
        return inner(self.pattern.counts, np.abs(values * residuals)) + self.unpenalised_bound(values, residuals)

    def unpenalised_bound(self, values: Floats, residuals: Floats) -> float:
        """The bound without the gap's first sum, which is zero if λ is."""
        return gap_within(self.distance(values, residuals))


def gap_within(distance: float) -> float:
    """The most that tr(JE) − ln det(I + JE) can be, given δ."""
    return distance**2 / (2 - 2 * distance) if distance < 1 else np.inf


def duality_gap(objective: float, inverse: Floats, S: Floats, penalty: float) -> float:
    """`inverse` is J⁻¹. It is overwritten, and only its upper triangle is read."""
    dual = inverse
    dual -= S
    np.clip(dual, -penalty, penalty, out=dual)
    np.fill_diagonal(dual, 0.0)
    dual += S
    root, failed = lapack.dpotrf(dual.T, lower=True, overwrite_a=True, clean=False)
    # Rounding may take the difference below zero.
    return np.inf if failed else max(objective - 2 * float(np.log(root.diagonal()).sum()) - len(S), 0.0)
