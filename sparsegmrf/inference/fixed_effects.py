"""The fixed effects, in coordinates that keep their digits."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import qr, solve_triangular

from .._base.arrays import EPSILON, Floats
from .._base.labels import describe
from .._runtime.memory import require_memory
from ..errors import InvalidInputError
from .formula.terms import Terms

# A column that differs from a combination of the others by less than this share of its length is collinear.
_COLLINEAR = 1e-11


class Fixed:
    """The columns X, and γ with Xβ = X̃γ, where the mostly nonzero columns of X̃ are orthonormal on the rows seen.

    Normal equations in β would lose all their digits to a covariate such as a timestamp. Indicators stay sparse.
    """

    def __init__(self, terms: Terms, seen: np.ndarray) -> None:
        self.terms = terms
        self.names = terms.names
        self.original = terms.fitted
        X, count = self.original[seen].tocsc(), len(self.names)
        if (empty := np.flatnonzero(np.diff(X.indptr) == 0)).size:
            idle = describe([self.names[k] for k in empty], "term")
            raise InvalidInputError(f"Every row with a response has 0 for the {idle}, so nothing determines it.")
        self._dense = np.flatnonzero(2 * np.diff(X.indptr) > X.shape[0])
        self._sparse = np.setdiff1d(np.arange(count), self._dense)
        self._triangle = self._triangle_of(X[:, self._dense])
        self._lengths = abs(X[:, self._sparse]).max(axis=0).toarray().ravel() if len(self._sparse) else np.empty(0)
        inverse = solve_triangular(self._triangle, np.eye(len(self._dense)))
        back = sp.block_diag([sp.csr_array(inverse), sp.diags_array(1 / self._lengths)], format="csr")
        # β = back @ γ. The flat prior has the density 1 in β.
        self.back = back[np.argsort(np.concatenate([self._dense, self._sparse]))]
        self.log_jacobian = -float(np.log(np.abs(self._triangle.diagonal())).sum() + np.log(self._lengths).sum())

    def transformed(self, X: sp.csr_array) -> sp.csr_array:
        dense = solve_triangular(self._triangle, X[:, self._dense].toarray().T, trans="T").T
        return sp.hstack([sp.csr_array(dense), X[:, self._sparse] @ sp.diags_array(1 / self._lengths)], format="csr")

    def terms_in(self, direction: Floats, least: float) -> list[str]:
        """The terms that add more than `least` to a predictor that has the coefficients γ = direction."""
        sizes = np.abs(self.back @ direction) * abs(self.original).max(axis=0).toarray().ravel()
        return [self.names[k] for k in np.flatnonzero(sizes > least)]

    def _triangle_of(self, X: sp.csc_array) -> Floats:
        (m, count), names = X.shape, [self.names[k] for k in self._dense]
        if not count:
            return np.empty((0, 0))
        if m < count:
            raise InvalidInputError(f"The formula has {len(self.names)} terms, but only {m} rows have a response.")
        require_memory(64 * m * count, f"A design with {count:,} dense columns")
        triangle = qr(X.toarray(), mode="r")[0][:count] / np.sqrt(m)
        lengths = np.hypot.reduce(triangle, axis=0)
        for k in np.flatnonzero(np.abs(triangle.diagonal()) <= (_COLLINEAR + m**0.5 * EPSILON) * lengths)[:1]:
            shares = np.abs(solve_triangular(triangle[:k, :k], triangle[:k, k])) * lengths[:k]
            raise collinear([*(names[j] for j in np.flatnonzero(shares > 1e-7 * lengths[k])), names[k]])
        return triangle


def collinear(terms: list[str]) -> InvalidInputError:
    return InvalidInputError(f"The {describe(terms, 'term')} are collinear in the rows that have a response. Drop one.")
