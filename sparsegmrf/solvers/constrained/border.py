"""Put back the few nodes that were set apart because they join everything.

With the border B held at zero, the interior has the covariance Σ_I. The columns of E = I_B − Σ_I J_IB are the
interior's best responses to the border's nodes, T = EᵀJE is the border's marginal precision, and

    Σ = Σ_I + E T⁻¹ Eᵀ.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ..._base.arrays import Floats, Integers, as_columns, as_floats
from ..._base.matrix import Symmetric, adopt
from ..._native.blas import single_threaded_blas
from ..._native.patterns import add_outer
from ..._runtime.accuracy import warn_if_inaccurate
from ..._runtime.memory import require_memory
from ..interface import Factor, Unconstrained, checked_covariances
from .properness import NEARLY_SINGULAR, require_proper


def decoupled(J: Symmetric, border: Integers) -> Symmetric:
    """J with the identity in the border's rows and columns. Its pattern stays, and with that its analysis."""
    apart = np.zeros(J.n, bool)
    rows = J.rows()
    apart[border] = True
    return J.with_data(np.where(apart[rows] | apart[J.indices], rows == J.indices, J.data))


class BorderedFactor(Factor):
    """`interior` is the factor of `decoupled(J, border)`, under constraints that don't touch the border."""

    def __init__(self, interior: Factor, J: Symmetric, border: Integers) -> None:
        super().__init__(J.n)
        self.solves_exactly = interior.solves_exactly
        self._interior = interior
        self._border = border
        self._inside = np.ones(J.n)
        self._inside[border] = 0.0
        require_memory(40 * J.n * len(border), f"Setting apart {len(border):,} nodes that join all the others")
        couplings = self._masked(J.csr()[border].T.toarray(order="C"))
        responses = -self._masked(interior._solve_to_rounding(couplings))
        diagonal = J.diagonal()[border]
        root = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        responses[border, np.arange(len(border))] = 1.0
        responses /= root
        with single_threaded_blas():
            values, vectors = np.linalg.eigh(responses.T @ (J.csr() @ responses))
            responses = responses @ vectors
        if values[0] < NEARLY_SINGULAR:
            warn_if_inaccurate(require_proper(J, J, responses[:, 0], np.zeros(J.n, np.int64), values[:1]))
        self._F = responses / np.sqrt(values)
        self._log_volume = float(np.log(values * root**2).sum())

    @property
    def _extra_noise(self) -> int:
        return self._interior._extra_noise

    def solve(self, b: ArrayLike) -> Floats:
        return self._solve_with(self._interior.solve, as_columns(b, self.shape[0], "b"))

    def _solve_to_rounding(self, b: Floats) -> Floats:
        return self._solve_with(self._interior._solve_to_rounding, b)

    def _solve_with(self, solve: Callable[[Floats], Floats], given: Floats) -> Floats:
        with single_threaded_blas():
            change = self._F @ (self._F.T @ given)
        return solve(self._masked(given)) + change

    def logdet(self) -> float:
        return self._interior.logdet() + self._log_volume

    def inverse_diagonal(self) -> Floats:
        return self._masked(self._interior.inverse_diagonal()) + np.einsum("ij,ij->i", self._F, self._F)

    def linear_var(self, A: sp.csr_array) -> Floats:
        return self._interior.linear_var(A @ sp.diags_array(self._inside)) + ((A @ self._F) ** 2).sum(axis=1)

    def color(self, z: ArrayLike) -> Floats:
        # The interior's draws on the border are white noise that is independent of the rest.
        x = self._interior.color(as_floats(z, "z"))
        with single_threaded_blas():
            return self._masked(x) + self._F @ x[self._border]

    def covariances_on_pattern(self, pattern: sp.csr_array) -> Floats:
        """`pattern` must be J's."""
        values = checked_covariances(self._interior, pattern).copy()
        entries = adopt(pattern)
        values[entries.find(self._border, self._border)] = 0.0
        return add_outer(entries, values, self._F, self._F)

    def _unconstrained(self, matrix: Symmetric) -> Unconstrained:
        inner = self._interior._unconstrained(decoupled(matrix, self._border))
        variances = self._inside * inner.variances + np.einsum("ij,ij->i", self._F, self._F)
        return inner._replace(
            logdet=inner.logdet + self._log_volume, share=self._inside * inner.share, variances=variances
        )

    def _masked(self, x: Floats) -> Floats:
        return (self._inside * x.T).T
