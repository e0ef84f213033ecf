"""Factor J in a sparse basis Z of the constraints' null space, where the covariance is Z (ZᵀJZ)⁻¹ Zᵀ."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ..._base.arrays import Floats, Integers, as_columns
from ..._base.matrix import MatrixLike, Symmetric, adopt, as_finite_csr
from ..._native.jit import kernel
from ..._native.symmetry import mirror_of
from ..._runtime.accuracy import collect_accuracy_warnings, warn_if_inaccurate
from ...errors import NotPositiveDefiniteError
from ..diagnostics.messages import not_positive_definite
from ..interface import Factor, Factoring, Solver, require_pattern
from .basis import Basis, null_basis
from .eliminated import ACCURATE, EliminatedFactor, LostDigits, require_curved
from .properness import without_noise
from .sparse_rows import Rows, marks, rows_of

# It factors a matrix with the help of its pattern's analysis.
AnalysedFactorer = Callable[[Factoring, Symmetric], Factor]


class Layout(NamedTuple):
    """What the patterns of Z and of J decide."""

    basis: Basis
    pattern: Symmetric  # of ZᵀJZ
    mirror: Integers
    analysis: Factoring

    def fits(self, basis: Basis) -> bool:
        pairs = (
            (self.basis.kept, basis.kept),
            (self.basis.Z.indptr, basis.Z.indptr),
            (self.basis.Z.indices, basis.Z.indices),
        )
        return all(np.array_equal(*pair) for pair in pairs)


def layout_of(pattern: Symmetric, basis: Basis, solver: Solver) -> Layout:
    reduced = adopt(_reduced_pattern(marks(pattern), basis.Z))
    reduced = reduced.with_data(np.ones(len(reduced.indices)))
    analysis = solver._restricted(basis.kept).analyze(reduced)
    return Layout(basis, reduced.with_data(np.empty(0)), mirror_of(reduced), analysis)


class Reduction:
    """Short rows and a solver, with the layout that the latest J needed."""

    def __init__(self, alone: sp.csr_array, clustered: sp.csr_array, solver: Solver, layout: Layout) -> None:
        self._alone = alone
        self._clustered = clustered
        self._solver = solver
        self._layout = layout

    def factor(self, J: Symmetric, factor: AnalysedFactorer, strict: bool) -> Factor:
        """If `strict`, it raises `LostDigits` where the answers would be inaccurate."""
        basis = null_basis(self._alone, self._clustered, np.abs(J.diagonal()))
        layout = self._layout
        if not layout.fits(basis):
            self._layout = layout = layout_of(J, basis, self._solver)
        values = _on_pattern(basis.Z.T.tocsr(), J, basis.Z, layout.pattern)
        values += values[layout.mirror]
        values *= 0.5
        try:
            with collect_accuracy_warnings() as errors:
                inner = factor(layout.analysis, layout.pattern.with_data(values))
        except NotPositiveDefiniteError as error:
            direction = basis.Z @ error.witness
            require_curved(J, direction)
            raise (
                LostDigits if strict else not_positive_definite(J, error.kind, without_noise(direction, J))
            ) from None
        if strict and max(errors, default=0.0) > ACCURATE:
            raise LostDigits
        warn_if_inaccurate(max(errors, default=0.0))
        return ReducedFactor(inner, basis, J, layout.pattern.with_data(values))


class ReducedFactor(EliminatedFactor):
    """`inner` is the factor of `reduced`, which is ZᵀJZ."""

    def __init__(self, inner: Factor, basis: Basis, J: Symmetric, reduced: Symmetric) -> None:
        super().__init__(J.n)
        self._inner = inner
        self._basis = basis
        self._Z = basis.Z
        self._Zt = basis.Z.T.tocsr()
        self._J = J
        self._reduced = reduced

    def solve(self, b: ArrayLike) -> Floats:
        return self._Z @ self._inner.solve(self._Zt @ as_columns(b, self.shape[0], "b"))

    def color(self, z: ArrayLike) -> Floats:
        return self._Z @ self._inner.color(as_columns(z, self.shape[0], "z")[self._basis.kept])

    def logdet(self) -> float:
        return self._inner.logdet() - self._basis.log_gram

    def inverse_diagonal(self) -> Floats:
        diagonal = sp.eye_array(self.shape[0], format="csr")
        return np.maximum(self._covariances(diagonal, self._reduced.csr()), 0.0)

    def linear_var(self, A: MatrixLike) -> Floats:
        return self._inner.linear_var(as_finite_csr(A, "A", self.shape[0]) @ self._Z)

    def covariances_on_pattern(self, pattern: sp.csr_array) -> Floats:
        require_pattern(pattern, self.shape[0])
        if self._J.has_pattern_of(pattern):
            return self._covariances(self._J, self._reduced.csr())
        return self._covariances(pattern, _reduced_pattern(marks(pattern), self._Z))

    def _covariances(self, wanted: sp.csr_array | Symmetric, needed: sp.csr_array) -> Floats:
        """`needed` holds the entries of (ZᵀJZ)⁻¹ that go into the wanted ones."""
        inverse = adopt(needed).with_data(self._inner.covariances_on_pattern(needed))
        return _on_pattern(self._Z, inverse, self._Zt, wanted)


def _reduced_pattern(pattern: sp.csr_array, Z: sp.csr_array) -> sp.csr_array:
    touched = marks(Z)
    # Transposing the product's transpose sorts its rows, in less time than sorting does.
    return (touched.T.tocsr() @ (pattern.T.tocsr() @ touched)).T.tocsr()


def _on_pattern(left: sp.csr_array, middle: Symmetric, right: sp.csr_array, wanted: sp.csr_array | Symmetric) -> Floats:
    """left @ middle @ right at the stored entries of `wanted`. SciPy's product would drop those that cancel."""
    result = rows_of(wanted)._replace(value=np.empty(len(wanted.indices)))
    _triple_product(rows_of(left), rows_of(middle), rows_of(right), np.zeros(right.shape[1]), result)
    return result.value


@kernel
def _triple_product(left: Rows, middle: Rows, right: Rows, sums: Floats, result: Rows) -> None:
    for row in range(len(result.start) - 1):
        for entry in range(result.start[row], result.start[row + 1]):
            sums[result.column[entry]] = 0.0
        for first in range(left.start[row], left.start[row + 1]):
            i = left.column[first]
            for second in range(middle.start[i], middle.start[i + 1]):
                j = middle.column[second]
                product = left.value[first] * middle.value[second]
                for third in range(right.start[j], right.start[j + 1]):
                    sums[right.column[third]] += product * right.value[third]
        for entry in range(result.start[row], result.start[row + 1]):
            result.value[entry] = sums[result.column[entry]]
