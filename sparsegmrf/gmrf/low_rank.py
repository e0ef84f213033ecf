"""A posterior that answers from its prior's factor, by Woodbury's identity.

The observations since the last factorisation are the k rows of B, scaled to unit noise. With the prior's covariance Σ₀,

    I + BΣ₀Bᵀ = CCᵀ,    V = C⁻¹BΣ₀,    Σ = Σ₀ − VᵀV.

More observations append rows to C and V, at one solve each, and change no earlier row. So posteriors share those.
Their other solves cost about twice the usual. A variance may have shrunk by up to the sum, over the k values, of the
prior variance divided by the noise variance, so that sum is what MOST_SHRINKAGE limits.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, solve_triangular

from .._base.arrays import Floats, Integers, as_columns
from .._base.matrix import MatrixLike, Symmetric, as_finite_csr, owners
from .._runtime.blas_threads import single_threaded_blas
from .._runtime.locks import Once
from .._runtime.memory import available_memory
from ..solvers.constrained.subspace import Subspace
from ..solvers.interface import Factor, Factoring, Unconstrained
from .observations import Gram, Observations
from .precision import Precision

# No variance may be below its prior's by more than this factor, so the subtraction costs at most four digits.
MOST_SHRINKAGE = 1e4
# V may hold this many times the numbers of L. On grids and meshes, its solves then cost about what factoring does.
_SIZE_OVER_FACTOR = 3
# The entries in a column of L that are assumed where the solver doesn't tell.
_USUAL_COLUMN = 10
# Beyond this, the work on C would outgrow a solve.
_MOST_RANK = 200
# So few take less time one by one than making a SciPy matrix does.
_FEW_PRODUCTS = 4096


class Entries(NamedTuple):
    """Those of a sparse matrix. Making SciPy's matrices of them would take a third as long as an update's solve."""

    row: Integers
    column: Integers
    value: Floats

    def times(self, X: Floats, height: int) -> Floats:
        if len(self.value) * X.shape[1] > _FEW_PRODUCTS:
            return sp.coo_array((self.value, (self.row, self.column)), shape=(height, len(X))) @ X
        result = np.zeros((height, X.shape[1]))
        np.add.at(result, self.row, self.value[:, None] * X[self.column])
        return result


class Correction(NamedTuple):
    """B, C and V, and the terms that the same observations add to J."""

    B: Entries
    C: Floats
    # V's rows, in one block for each call of `observe`.
    blocks: tuple[Floats, ...]
    grams: tuple[Gram, ...]

    @classmethod
    def empty(cls) -> "Correction":
        return cls(Entries(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)), np.empty((0, 0)), (), ())

    def extended(self, prior: Precision, A: sp.csr_array, root: Floats, gram: Gram) -> "Correction | None":
        """The correction with the rows diag(root) A too, or None if it would lose too many digits."""
        rank = len(self.C)
        count = len(root)
        row = owners(A)
        new = Entries(row, A.indices, A.data * root[row])
        border = np.empty((count, 0))
        if rank:
            # The new rows times Vᵀ need only the columns of V that they use.
            used, places = np.unique(new.column, return_inverse=True)
            columns = np.concatenate([block.take(used, axis=1) for block in self.blocks])
            border = new._replace(column=places).times(columns.T, count)
        old = self.B
        B = Entries(np.append(old.row, row + rank), np.append(old.column, new.column), np.append(old.value, new.value))
        # The current covariance times the new rows is Σ₀Bᵀ times these weights, which takes one solve for each.
        weights = np.concatenate([-_divide(self.C, border.T, transposed=True), np.eye(count)])
        covariances = prior.solve(Entries(B.column, B.row, B.value).times(weights, A.shape[1]))
        explained = root[:, None] * (A @ covariances)
        # The trace of BΣ₀Bᵀ bounds its largest eigenvalue, and so how far any variance has shrunk.
        trace = np.square(self.C).sum() - rank + np.square(border).sum() + explained.trace()
        if not 1 + trace <= MOST_SHRINKAGE:
            return None
        C = np.zeros((rank + count, rank + count))
        C[:rank, :rank] = self.C
        C[rank:, :rank] = border
        if count == 1:
            C[rank, rank] = np.sqrt(1 + explained.item())
            block = np.multiply(covariances, 1 / C[rank, rank], out=covariances).T
        else:
            with single_threaded_blas():
                C[rank:, rank:] = cholesky(np.eye(count) + explained, lower=True, check_finite=False)
            block = _divide(C[rank:, rank:], covariances.T)
        return Correction(B, C, (*self.blocks, block), (*self.grams, gram))


class LowRankFactor(Factor):
    """The covariance Σ₀ − VᵀV. `variances` are those after the first `counted` blocks of V, if they are known."""

    def __init__(self, prior: Precision, correction: Correction, variances: Floats | None, counted: int) -> None:
        super().__init__(len(prior.labels))
        self.prior = prior
        self.correction = correction
        self.variances = variances
        self.counted = counted
        self._whole: Once[Precision] = Once()

    def whole(self) -> Precision:
        """The same posterior with its J summed up, for the queries that need J or its own factor."""
        return self._whole.get(lambda: _summed(self.prior, self.correction.grams))

    @cached_property
    def _rows(self) -> sp.csr_array:
        B = self.correction.B
        return sp.csr_array((B.value, (B.row, B.column)), shape=(len(self.correction.C), self.shape[0]))

    def solve(self, b: ArrayLike) -> Floats:
        B = self._rows
        C = self.correction.C
        right = as_columns(b, self.shape[0], "b")
        half = _divide(C, B @ self.prior.solve(right))
        return self.prior.solve(right - B.T @ _divide(C, half, transposed=True))

    def logdet(self) -> float:
        return self.prior.logdet() + 2 * float(np.log(self.correction.C.diagonal()).sum())

    def inverse_diagonal(self) -> Floats:
        result = self.prior.variances() if self.variances is None else self.variances
        for block in self.correction.blocks[self.counted :]:
            squares = np.square(block[0]) if len(block) == 1 else np.einsum("ij,ij->j", block, block)
            result = np.subtract(result, squares, out=squares)
        # A node that constraints fix has no variance, and rounding may take it below that.
        return result if self.prior.subspace is None else np.maximum(result, 0.0)

    def linear_var(self, A: MatrixLike) -> Floats:
        rows = as_finite_csr(A, "A", self.shape[0])
        result = self.prior.linear_variances(rows)
        for block in self.correction.blocks:
            result = result - np.square(rows @ block.T).sum(axis=1)
        return np.maximum(result, 0.0)

    def color(self, z: ArrayLike) -> Floats:
        """A draw x from the prior becomes x − Vᵀ(C + I)⁻¹Bx, with no more noise (Andrews, 1968)."""
        B = self._rows
        C = self.correction.C
        x = self.prior.factor().color(z)
        weights = _divide(C + np.eye(len(C)), B @ x)
        return x - self.prior.solve(B.T @ _divide(C, weights, transposed=True))

    def covariances_on_pattern(self, pattern: sp.csr_array) -> Floats:
        # The prior's selected inverse would cost most of this, and lacks the edges that the observations add.
        return self.whole().factor().covariances_on_pattern(pattern)

    @property
    def _extra_noise(self) -> int:
        return self.prior.factor()._extra_noise

    def _unconstrained(self, matrix: Symmetric) -> Unconstrained:
        return self.whole().factor()._unconstrained(matrix)


class UpdatedPrecision(Precision):
    """A precision whose factor is a low-rank one. Summing J takes longer than an update, so that waits for a use."""

    def __init__(self, low_rank: LowRankFactor) -> None:
        prior = low_rank.prior
        super().__init__(prior.matrix, prior.labels, prior.solver)
        del self.matrix
        del self._analysis
        self.subspace = prior.subspace
        self.low_rank = low_rank
        self._factor = Once(low_rank)

    @cached_property
    def matrix(self) -> Symmetric:  # type: ignore[override]
        return self.low_rank.whole().matrix

    @cached_property
    def _analysis(self) -> Once[Factoring]:  # type: ignore[override]
        return self.low_rank.whole()._analysis

    def with_matrix(self, matrix: Symmetric) -> Precision:
        return self.low_rank.whole().with_matrix(matrix)

    def within(self, subspace: Subspace | None) -> Precision:
        return self.low_rank.whole().within(subspace)


def updated(
    precision: Precision, observations: Observations, gram: Gram, mode: Floats | None
) -> tuple[Precision, Floats | None]:
    """The posterior's precision, and its mode if that follows from `mode`, the one before these observations.

    Where a low-rank change would cost more time or digits than a new factor, the precision is an ordinary one.
    """
    if isinstance(precision, UpdatedPrecision):
        before = precision.low_rank
    else:
        before = LowRankFactor(precision, Correction.empty(), None, 0)
    prior = before.prior
    root = np.sqrt(observations.weight)
    A = observations.A
    correction = None
    if _is_worth_updating(prior, len(before.correction.C), len(root)):
        with np.errstate(over="ignore", invalid="ignore"):
            correction = before.correction.extended(prior, A, root, gram)
    if correction is None:
        return _summed(prior, (*before.correction.grams, gram)), None

    if (variances := precision.known_variances()) is None:
        after = LowRankFactor(prior, correction, before.variances, before.counted)
    else:
        after = LowRankFactor(prior, correction, variances, len(before.correction.blocks))
    if mode is not None:
        corner = correction.C[-len(root) :, -len(root) :]
        innovation = _divide(corner, root * (observations.centre - A @ mode))
        block = correction.blocks[-1]
        step = innovation[0] * block[0] if len(block) == 1 else np.einsum("i,ij->j", innovation, block)
        mode = np.add(mode, step, out=step)
    return UpdatedPrecision(after), mode


def _is_worth_updating(prior: Precision, rank: int, added: int) -> bool:
    n = len(prior.labels)
    if not prior.solver.is_direct_method or not n or rank + added > _MOST_RANK or not prior.has_sound_factor():
        return False
    entries = prior.factor_entries() or _USUAL_COLUMN * n
    if (rank + added) * n > _SIZE_OVER_FACTOR * entries:
        return False
    # The solve holds a few copies of the new rows. Asking the system takes longer than a small update.
    needed = 4 * 8 * added * n
    return needed < 2**26 or needed < available_memory()


def _summed(prior: Precision, grams: tuple[Gram, ...]) -> Precision:
    return prior.with_matrix(prior.matrix.plus(Gram.total(grams).matrix()))


def _divide(lower: Floats, b: Floats, *, transposed: bool = False) -> Floats:
    """lower⁻¹b or lower⁻ᵀb. BLAS is held to one thread, since its sums would otherwise depend on their number."""
    if not b.size:
        return b
    if len(lower) == 1:
        return b / lower.item()
    with single_threaded_blas():
        return solve_triangular(lower, b, lower=True, trans=int(transposed), check_finite=False)
