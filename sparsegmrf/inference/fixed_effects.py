"""The fixed effects as a part of a latent model, in coordinates that keep their digits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import qr, solve_triangular

from .._base.arrays import EPSILON, Floats
from .._base.labels import describe
from .._runtime.memory import require_memory
from ..errors import InvalidInputError
from ..models import Basis, Linear, LogDeterminant, Model
from .latent import Part

# A column that differs from a combination of the others by less than this share of its length is collinear.
_COLLINEAR = 1e-11


class FixedEffects(Part):
    """Independent coefficients β of the design matrix X, each with a prior mean and precision. At 0 the prior is flat.

    Normal equations in β would lose all their digits to a covariate such as a timestamp. So the latent vector holds γ,
    with Xβ = X̃γ, where the mostly nonzero columns of X̃ are orthonormal on these rows. Indicators stay sparse.
    """

    def __init__(
        self, terms: Sequence[str], X: sp.csr_array, mean: Floats | None = None, precision: Floats | None = None
    ) -> None:
        self.terms = terms
        columns = X.tocsc()
        counts = np.diff(columns.indptr)
        if (empty := np.flatnonzero(counts == 0)).size:
            idle = describe([terms[k] for k in empty.tolist()], "term")
            raise InvalidInputError(f"Every row with a response has 0 for the {idle}, so nothing determines it.")
        self._largest = abs(columns).max(axis=0).toarray().ravel()
        self._dense = np.flatnonzero(2 * counts > X.shape[0])
        self._sparse = np.flatnonzero(2 * counts <= X.shape[0])
        self._triangle = self._triangle_of(columns[:, self._dense])
        self._precision = np.zeros(len(terms)) if precision is None else precision
        identity = sp.eye_array(len(terms), format="csr")
        super().__init__(self._prior_in(identity, identity, 0.0), mean)

    def in_basis(self, rows: sp.csr_array) -> sp.csr_array:
        # A product with the triangle's inverse would round before the large terms cancel.
        dense = solve_triangular(self._triangle, rows[:, self._dense].toarray().T, trans="T").T
        sparse = rows[:, self._sparse] @ sp.diags_array(1 / self._largest[self._sparse])
        return sp.hstack([sp.csr_array(dense), sparse], format="csr")

    def terms_in(self, direction: Floats, least: float) -> list[str]:
        sizes = np.abs(self._to_coefficients() @ direction) * self._largest
        return [self.terms[k] for k in np.flatnonzero(sizes > least).tolist()]

    def _basis(self) -> Basis:
        lengths = self._largest[self._sparse]
        from_coefficients = self._in_order(self._triangle.T, lengths).T
        log_volume = -float(np.log(np.abs(self._triangle.diagonal())).sum() + np.log(lengths).sum())
        to_coefficients = self._to_coefficients()
        return Basis(to_coefficients, self._prior_in(to_coefficients, from_coefficients, log_volume))

    def _to_coefficients(self) -> sp.csr_array:
        inverse = solve_triangular(self._triangle, np.eye(len(self._dense)))
        return self._in_order(inverse, 1 / self._largest[self._sparse])

    def _in_order(self, dense: Floats, sparse: Floats) -> sp.csr_array:
        """A block for the dense terms and a diagonal for the others, with the rows in the order of the terms."""
        blocks = sp.block_diag([sp.csr_array(dense), sp.diags_array(sparse)], format="csr")
        return blocks[np.argsort(np.concatenate([self._dense, self._sparse]))]

    def _prior_in(self, to_coefficients: sp.csr_array, inverse: sp.sparray, log_volume: float) -> Model:
        """The prior of z, for β = to_coefficients @ z. Where it is flat, it has the density 1 in β."""
        flat = self._precision == 0
        J = to_coefficients.T @ sp.diags_array(self._precision) @ to_coefficients
        null_space = sp.eye_array(len(flat)) if flat.all() else sp.csc_array(inverse)[:, np.flatnonzero(flat)]
        logdet = float(np.log(self._precision[~flat]).sum()) + 2 * log_volume
        return _ConstantPrior(J, null_space, logdet)

    def _triangle_of(self, X: sp.csc_array) -> Floats:
        m, count = X.shape
        if not count:
            return np.empty((0, 0))
        if m < count:
            raise InvalidInputError(f"The formula has {len(self.terms)} terms, but only {m} rows have a response.")
        require_memory(64 * m * count, f"A design with {count:,} dense columns")
        triangle = qr(X.toarray(), mode="r")[0][:count] / np.sqrt(m)
        lengths = np.hypot.reduce(triangle, axis=0)
        for k in np.flatnonzero(np.abs(triangle.diagonal()) <= (_COLLINEAR + m**0.5 * EPSILON) * lengths)[:1]:
            shares = np.abs(solve_triangular(triangle[:k, :k], triangle[:k, k])) * lengths[:k]
            involved = [*np.flatnonzero(shares > 1e-7 * lengths[k]), k]
            raise collinear([self.terms[term] for term in self._dense[involved]])
        return triangle


class _ConstantPrior(Linear):
    """A prior without hyperparameters."""

    def __init__(self, J: sp.sparray, null_space: sp.sparray, logdet: float) -> None:
        super().__init__(J.shape[0])
        self._J = J
        self._null_space = null_space
        self._logdet = logdet

    def precision_terms(self) -> list[sp.sparray]:
        return [self._J]

    def precision_coefficients(self, **hyperparameters: Any) -> list[float]:
        return [1.0]

    def null_space(self, **hyperparameters: Any) -> sp.sparray:
        return self._null_space

    def log_determinant(self, **hyperparameters: Any) -> LogDeterminant:
        return LogDeterminant(self._logdet, self.n - self._null_space.shape[1], lambda names: {})


def collinear(terms: list[str]) -> InvalidInputError:
    return InvalidInputError(f"The {describe(terms, 'term')} are collinear in the rows that have a response. Drop one.")
