"""The supernodal Cholesky factorisation as users see it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ..._base.arrays import EPSILON, Floats, Integers, as_columns, as_count, read_only
from ..._base.matrix import MatrixLike, Symmetric, adopt, as_finite_csr
from ..._native.graphs import graph_of
from ..._native.symmetry import checked_symmetric, embedded, is_compressed, mirror_of, plain_values
from ..._runtime.accuracy import MORE_OBSERVATIONS, TOLERATED_ERROR, warn_if_inaccurate
from ..._runtime.locks import Once, SharedLock
from ..._runtime.memory import available_memory, require_memory
from ...errors import GMRFError, NotPositiveDefiniteError
from ..diagnostics.cancellation import DIGITS_CANCELLED, cancellation_error, require_diagonal_left
from ..diagnostics.dominance import is_safely_dominant
from ..diagnostics.witness import decompose_definite, decompose_positive
from ..interface import Factor, Solver, require_pattern
from ..ordering.etree import elimination_tree
from ..ordering.select import Ordering, check_ordering, order
from .band import Band, band_width, cost_of_full_band
from .change import Change, as_change, lies_within, require_room_to_grow
from .decomposition import Invertible, Supernodal
from .kept_matrix import KeptMatrix
from .linear_var import linear_variances
from .supernodes import Supernodes, find_supernodes
from .symbolic import SymbolicFactor, bytes_to_factor
from .updater import Updater

# Right-hand sides in one sweep. More of them no longer read L less often, but overflow the cache.
_SWEEP_WIDTH = 64
# A pattern that grows keeps its ordering until the factor's flops have grown by this factor.
_STALE_ORDERING = 1.5
# Once the full test has estimated this error, each change takes that test again, whatever the probe says.
_ERROR_NEAR_A_WARNING = TOLERATED_ERROR / 10


class Analysis:
    """The ordering and the symbolic factorisation of a pattern.

    `analyze` makes one, and has an example. Any number of factors may share it.

    Parameters
    ----------
    J : sparse matrix or array_like, shape (n, n)
        Symmetric, with both triangles. Stored zeros count as part of the pattern.
    ordering : {"auto", "amd", "dissection", "multilevel", "metis", "natural"} or array_like
        The fill-reducing ordering, or a permutation of range(n). "auto" takes the one with the least predicted
        time, the ordering's own included. All the named ones but "natural" put dense rows last.
    uses : int
        How many factorisations will follow. The more there are, the longer "auto" looks for a small factor.

    Attributes
    ----------
    shape : tuple of int
        J's shape, (n, n).
    nnz : int
        The entries of L, with its diagonal.
    flops : float
        The floating-point operations of a factorisation: the sum of the squares of L's column counts.
    memory : int
        An estimate of the bytes that a factorisation needs, with its workspace.
    ordering : str
        The ordering that was used: "amd", "dissection", "multilevel", "metis", "natural" or "given".
    """

    def __init__(self, J: MatrixLike, ordering: Ordering = "auto", *, uses: int = 1) -> None:
        matrix = checked_symmetric(J)
        self._pattern = matrix.with_data(np.empty(0))
        self.shape = (matrix.n, matrix.n)
        uses = as_count(uses, "uses", least=1)
        self._supernodes: Once[Supernodes] = Once()
        may_stay = isinstance(ordering, str) and ordering in ("auto", "natural")
        width = band_width(matrix) if may_stay else None
        if width is not None and (cost := cost_of_full_band(matrix, width)):
            self.ordering = "natural"
            self.nnz, self.flops = cost
            self._permutation: Integers = np.arange(matrix.n, dtype=np.uint32)
        else:
            self.ordering, tree = order(matrix, ordering, uses)
            self.nnz = tree.nnz
            self.flops = tree.flops
            self._permutation = tree.permutation
            if width is None or self.ordering != "natural":
                width = None
                self._supernodes = Once(find_supernodes(tree))
        self._width = width
        self._asked = ordering if isinstance(ordering, str) else "given"
        self._uses = uses
        self._flops_when_ordered = self.flops
        self.memory = self._front_bytes if width is None else 8 * matrix.n * (width + 2)
        # Its arrays grow with the factor, so they wait until the factor is known to fit.
        self._symbolic_factor: Once[SymbolicFactor] = Once()

    def __repr__(self) -> str:
        return f"Analysis(n={self.shape[0]}, ordering={self.ordering!r}, nnz={self.nnz}, flops={self.flops:.3g})"

    @property
    def permutation(self) -> Integers:
        """The p for which `J[p][:, p]` = L Lᵀ."""
        return read_only(self._permutation.astype(np.int64))

    def factor(self, J: MatrixLike, *, check: bool = True) -> "CholeskyFactor":
        """Factor a matrix that has the analysed pattern, at a cost of `flops`.

        Parameters
        ----------
        J : sparse matrix or array_like, shape (n, n)
            Symmetric and positive definite, with the analysed pattern or a part of it.
        check : bool
            Whether to test for near-singularity. If False, positive pivots suffice, also in refactors and updates.

        Returns
        -------
        CholeskyFactor
            A new factor, which shares this analysis.

        Raises
        ------
        InvalidInputError
            If J is not symmetric and finite, or has an entry outside the analysed pattern.
        NotPositiveDefiniteError
            If J is indefinite, or singular to working precision. The error holds a witness.
        TooLargeError
            If the factor can't fit in memory. It is raised before the factor is allocated.
        """
        return CholeskyFactor(self, J, check=check)

    def _widened(self, matrix: Symmetric) -> "Analysis":
        """A new analysis, for a pattern that holds this one."""
        wider = Analysis(matrix, "natural" if self.ordering == "natural" else self._permutation)
        if self._asked not in ("natural", "given") and wider.flops > _STALE_ORDERING * self._flops_when_ordered:
            return Analysis(matrix, self._asked, uses=self._uses)
        wider.ordering = self.ordering
        wider._asked = self._asked
        wider._uses = self._uses
        wider._flops_when_ordered = self._flops_when_ordered
        return wider

    @cached_property
    def _mirror(self) -> Integers:
        return mirror_of(self._pattern)

    @cached_property
    def _front_bytes(self) -> int:
        return bytes_to_factor(self._find_supernodes())

    def _find_supernodes(self) -> Supernodes:
        """A band needs them only for its rarer queries."""
        graph = graph_of(self._pattern)
        return self._supernodes.get(lambda: find_supernodes(elimination_tree(graph, self._permutation)))

    def _check(self, J: MatrixLike) -> Symmetric:
        if isinstance(J, Symmetric) and J.indices is self._pattern.indices and J.indptr is self._pattern.indptr:
            return J
        if is_compressed(J) and (values := plain_values(J, self._pattern, self._mirror)) is not None:
            return self._pattern.with_data(values)
        return embedded(J, self._pattern)

    def _require_room(self, needed: int) -> None:
        remedy = 'solver="cg" needs no factor: it gives means and draws, and estimates the variances.'
        if self.ordering in ("natural", "given"):
            remedy = f'ordering="auto" may give a smaller factor. {remedy}'
        require_memory(needed, f"The Cholesky factor, with {self.nnz:,} entries,", remedy)

    def _allocate(self) -> Invertible:
        if self._width is None:
            return self._allocate_fronts()
        self._require_room(self.memory)
        return Band(self._pattern, self._width, self._allocate_fronts)

    def _allocate_fronts(self) -> Supernodal:
        self._require_room(self._front_bytes)
        supernodes = self._find_supernodes()
        return Supernodal(self._symbolic_factor.get(lambda: SymbolicFactor(graph_of(self._pattern), supernodes)))


class CholeskyFactor(Factor):
    """The sparse Cholesky factorisation `J[p][:, p]` = L Lᵀ.

    `cholesky`, `cholmod` and `Analysis.factor` make one. Arguments and results are in the caller's order, and only `L`
    is permuted. A factor pickles, survives `fork`, and may be used from several threads at once.

    Parameters
    ----------
    analysis : Analysis
        The ordering and the symbolic factorisation.
    J : sparse matrix or array_like, shape (n, n)
        Symmetric and positive definite, with the analysed pattern or a part of it.
    check : bool
        Whether to test for near-singularity. If False, positive pivots suffice, also in refactors and updates.

    Attributes
    ----------
    analysis : Analysis
        The analysis that the factor was made with, or a new one if an update has widened the pattern.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> factor = sg.solvers.cholesky([[4, 2], [2, 2]], "natural")
    >>> factor.L.toarray()
    array([[2., 0.],
           [1., 1.]])
    >>> factor.refactor([[1, 0], [0, 4]])
    >>> factor.solve([1, 1])
    array([1.  , 0.25])
    """

    def __init__(self, analysis: Analysis, J: MatrixLike, *, check: bool = True) -> None:
        super().__init__(analysis.shape[0])
        matrix = analysis._check(J)
        self.analysis = analysis
        self._decomposition = analysis._allocate()
        self._lock = SharedLock()
        self._checked = bool(check)
        self._kept: KeptMatrix | None = None  # None while the factor is empty
        self._updater: Updater | None = None
        self._tested_error = 0.0
        self.refactor(matrix)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n={self.shape[0]}, nnz={self.analysis.nnz})"

    def __getstate__(self) -> dict[str, Any]:
        with self._lock.reading():
            changeable = {"_decomposition": self._decomposition, "_kept": self._kept, "_updater": self._updater}
            return vars(self) | {name: value.copy() for name, value in changeable.items() if value is not None}

    def refactor(self, J: MatrixLike) -> None:
        """Factor another matrix in place, without a new analysis or new memory for L.

        Bad input leaves the factor as it was. If J isn't positive definite, or the call is interrupted, every query
        raises until a `refactor` succeeds.

        Parameters
        ----------
        J : sparse matrix or array_like, shape (n, n)
            Symmetric and positive definite, with the analysed pattern or a part of it.

        Raises
        ------
        InvalidInputError
            If J is not symmetric and finite, or has an entry outside the analysed pattern.
        NotPositiveDefiniteError
            If J is indefinite, or singular to working precision. The error holds a witness.
        """
        matrix = self.analysis._check(J)
        with self._lock.writing():
            # Another thread's update may have widened the pattern by now.
            matrix = self.analysis._check(matrix)
            self._kept = None
            self._updater = None
            error = self._decompose(matrix, self._decomposition)
            self._tested_error = error
            self._kept = KeptMatrix(matrix)
            self._warned = False
        self._warn(error)

    def update(self, W: MatrixLike) -> None:
        """Change the factor in place, to that of J + W Wᵀ.

        Each column of W costs the entries of L on its path in the elimination tree, and the first call after a
        factorisation about one solve more. If W Wᵀ has entries outside the analysed pattern, the factor gets a new
        `analysis` and is computed anew. It is also computed anew where that is quicker or more accurate, and always if
        it is CHOLMOD's. That needs memory for a second L. A call that raises leaves the factor as it was.

        Parameters
        ----------
        W : sparse matrix or array_like, shape (n,) or (n, k)
            One vector, or one in each column. In CSC or COO form, or as a sparse vector, only its entries are read.

        Raises
        ------
        InvalidInputError
            If W has the wrong shape or is not finite, or if J would overflow.
        NotPositiveDefiniteError
            If W so swamps J that the sum is singular to working precision. The error holds a witness.
        TooLargeError
            If a wider pattern or a new factor can't fit in memory.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> factor = sg.solvers.cholesky([[2, -1], [-1, 1]])
        >>> factor.update([0, 2])
        >>> factor.solve([1, 4])
        array([1., 1.])
        """
        self._change(as_change(W, self.shape[0], 1.0))

    def downdate(self, W: MatrixLike) -> None:
        """Change the factor in place, to that of J − W Wᵀ.

        It costs what `update` does. Where more than four digits would cancel, the factor is computed anew from the
        exact sum of J and all the changes. A call that raises leaves the factor as it was.

        Digits that were lost before J was given can't be brought back. If downdates cancel most digits of that J, there
        is an `IllConditionedWarning`, and if only its rounding is left, the result counts as singular.

        Parameters
        ----------
        W : sparse matrix or array_like, shape (n,) or (n, k)
            One vector, or one in each column. In CSC or COO form, or as a sparse vector, only its entries are read.

        Raises
        ------
        InvalidInputError
            If W has the wrong shape or is not finite, or if J would overflow.
        NotPositiveDefiniteError
            If J − W Wᵀ is indefinite, or singular to working precision. The error holds a witness.
        TooLargeError
            If a wider pattern or a new factor can't fit in memory.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> factor = sg.solvers.cholesky([[2, -1], [-1, 5]])
        >>> factor.downdate([0, 2])
        >>> factor.inverse_diagonal()
        array([1., 2.])
        """
        self._change(as_change(W, self.shape[0], -1.0))

    @property
    def permutation(self) -> Integers:
        """The p for which `J[p][:, p]` = L Lᵀ."""
        return self.analysis.permutation

    @property
    def L(self) -> sp.csc_array:
        """The lower triangular factor, copied into a new SciPy matrix."""
        with self._reading():
            return self._decomposition.supernodal().lower(self.permutation)

    def solve(self, b: ArrayLike) -> Floats:
        """Solve Jx = b, at a cost of 4 · nnz(L) flops for each column.

        Parameters
        ----------
        b : array_like, shape (n,) or (n, k)
            One right-hand side, or one in each column.

        Returns
        -------
        ndarray
            J⁻¹b, in the shape of b.
        """
        return self._sweep(as_columns(b, self.shape[0], "b"), lower=True)

    def color(self, z: ArrayLike) -> Floats:
        """Turn white noise into draws from N(0, J⁻¹), at half the cost of a solve.

        Parameters
        ----------
        z : array_like, shape (n,) or (n, k)
            Independent standard normal numbers, with a column for each draw.

        Returns
        -------
        ndarray
            The x with x[p] = L⁻ᵀ z[p], in the shape of z.
        """
        return self._sweep(as_columns(z, self.shape[0], "z"), lower=False)

    def whiten(self, x: ArrayLike) -> Floats:
        """Turn draws from N(0, J⁻¹) back into white noise, which undoes `color`.

        Parameters
        ----------
        x : array_like, shape (n,) or (n, k)
            One vector, or one in each column.

        Returns
        -------
        ndarray
            The z with z[p] = Lᵀ x[p], so that zᵀz = xᵀJx, in the shape of x.
        """
        columns = as_columns(x, self.shape[0], "x")
        with self._reading():
            return self._decomposition.supernodal().multiply_upper(columns)

    def logdet(self) -> float:
        """Compute the log determinant from L's diagonal.

        Returns
        -------
        float
            The value of ln det J = 2 Σ ln Lᵢᵢ.
        """
        with self._reading():
            return 2 * float(np.log(self._decomposition.pivots()).sum())

    def inverse_diagonal(self) -> Floats:
        """Compute the marginal variances, at the cost of about two factorisations.

        Returns
        -------
        ndarray, shape (n,)
            The diagonal of J⁻¹.
        """
        with self._reading() as kept:
            self._warn_of_inflation(kept.matrix(), diagonal := self._decomposition.variances())
        return diagonal

    def selected_inverse(self) -> sp.csr_array:
        """Compute J⁻¹ on the analysed pattern, at the cost of about two factorisations.

        Returns
        -------
        scipy.sparse.csr_array, shape (n, n)
            The entries of J⁻¹ on the pattern, in both triangles, from Takahashi's recurrence.
        """
        with self._reading() as kept:
            matrix = kept.matrix()
            arrays = self._analysed_covariances(matrix), matrix.indices.copy(), matrix.indptr.copy()
        return sp.csr_array(arrays, shape=self.shape)

    def linear_var(self, A: MatrixLike) -> Floats:
        """Compute the variances of linear combinations of the nodes.

        Rows on a few neighbouring nodes share one selected inverse. Any other row costs at most half a solve, and
        many short ones share half a solve for each level of the elimination tree.

        Parameters
        ----------
        A : sparse matrix or array_like, shape (m, n)
            The weights of one combination in each row.

        Returns
        -------
        ndarray, shape (m,)
            The diagonal of A J⁻¹ Aᵀ.
        """
        rows = as_finite_csr(A, "A", self.shape[0])
        with self._reading() as kept:
            return linear_variances(self._decomposition.supernodal(), kept.matrix(), rows, self.analysis.flops)

    def covariances_on_pattern(self, pattern: sp.csr_array) -> Floats:
        """Compute J⁻¹ at the stored entries of a sparse matrix.

        Within the analysed pattern it costs about two factorisations. With any entry outside that, it costs n solves.

        Parameters
        ----------
        pattern : scipy.sparse.csr_array, shape (n, n)
            Only the places of its stored entries matter.

        Returns
        -------
        ndarray, shape (pattern.nnz,)
            J⁻¹ at each stored entry, in the order of ``pattern.data``.
        """
        require_pattern(pattern, self.shape[0])
        with self._reading() as kept:
            matrix = kept.matrix()
            if matrix.has_pattern_of(pattern):
                return self._analysed_covariances(matrix)
            slots = matrix.find(adopt(pattern).rows(), pattern.indices)
            if (slots >= 0).all():
                return self._analysed_covariances(matrix)[slots]
        return super().covariances_on_pattern(pattern)

    def _analysed_covariances(self, matrix: Symmetric) -> Floats:
        diagonal, values = self._decomposition.covariances(matrix, lambda: self.analysis._mirror)
        self._warn_of_inflation(matrix, diagonal)
        return values

    def _large_block(self, nodes: Integers) -> Floats | None:
        # All of J⁻¹ takes less time than solving for half of it, and at most four times the block's memory.
        if 2 * len(nodes) < self.shape[0] or 8 * (3 * self.shape[0] ** 2 + len(nodes) ** 2) > available_memory():
            return None
        with self._reading():
            return self._decomposition.supernodal().inverse_block(nodes)

    def _decompose(self, matrix: Symmetric, decomposition: Invertible) -> float:
        """Returns an estimate of the answers' relative error."""
        if self._checked:
            return decompose_definite(matrix, decomposition, is_safely_dominant)
        decompose_positive(matrix, decomposition)
        return 0.0

    def _change(self, change: Change) -> None:
        with self._lock.writing():
            kept = self._require_kept()
            if not len(change.nodes):
                return
            if not lies_within(change, self.analysis._pattern):
                require_room_to_grow(change)
            elif self._rotate(kept, change):
                return
            try:
                self._factor_anew(kept, change)
            except NotPositiveDefiniteError as error:
                result = "J + W Wᵀ" if change.sign > 0 else "J − W Wᵀ"
                error.args = (f"The factor is unchanged, since with {result} in place of J, {error}",)
                raise

    def _rotate(self, kept: KeptMatrix, change: Change) -> bool:
        if not isinstance(self._decomposition, (Supernodal, Band)) or self._tested_error > _ERROR_NEAR_A_WARNING:
            return False
        if self._updater is None:
            self._updater = Updater(kept.matrix(), self.analysis.nnz, self.analysis.flops, self._checked)
        # A fork, or Ctrl-C between two of these steps, finds the factor empty and never half changed.
        self._kept = None
        try:
            done = self._updater.apply(self._decomposition, change)
        except BaseException:
            self._kept = kept if self._updater.is_whole else None
            raise
        if done:
            kept.add(change)
            self._warned = False
        self._kept = kept
        return done

    def _factor_anew(self, kept: KeptMatrix, change: Change) -> None:
        """The new factor is made beside the old one, which an error or a warning that raises leaves as it was."""
        kept = kept.copy()
        kept.add(change)
        matrix = kept.matrix()
        analysis = self.analysis
        if len(matrix.indices) > len(analysis._pattern.indices):
            analysis = analysis._widened(matrix)
        decomposition = analysis._allocate()
        may_cancel = self._checked and change.sign < 0
        if may_cancel:
            require_diagonal_left(matrix, kept.given(), decomposition)
        error = self._decompose(matrix, decomposition)
        cancelled = cancellation_error(matrix, kept.given(), decomposition) if may_cancel else 0.0
        remedy = DIGITS_CANCELLED if cancelled > 2 * error else MORE_OBSERVATIONS
        warned = warn_if_inaccurate(max(error, cancelled), remedy)
        self._kept = None
        self.analysis = analysis
        self._decomposition = decomposition
        self._updater = None
        self._warned = warned
        self._tested_error = error
        self._kept = kept

    def _require_kept(self) -> KeptMatrix:
        if self._kept is None:
            raise GMRFError(
                "This factor is empty, because its last refactor failed, or a change to it was cut short by Ctrl-C or "
                "a fork. Refactor it with a positive definite J."
            )
        return self._kept

    @contextmanager
    def _reading(self) -> Iterator[KeptMatrix]:
        with self._lock.reading():
            yield self._require_kept()

    def _sweep(self, b: Floats, lower: bool) -> Floats:
        with self._reading():
            if b.ndim == 1 or b.shape[1] <= _SWEEP_WIDTH:
                return self._decomposition.apply(b, lower=lower)
            result = np.empty(b.shape)
            for start in range(0, b.shape[1], _SWEEP_WIDTH):
                batch = slice(start, start + _SWEEP_WIDTH)
                result[:, batch] = self._decomposition.apply(b[:, batch], lower=lower)
            return result

    def _warn_of_inflation(self, matrix: Symmetric, variances: Floats) -> None:
        self._warn(EPSILON * self._decomposition.inflation(matrix, variances))

    def _warn(self, error: float) -> None:
        self._warned = self._warned or warn_if_inaccurate(error)


class Cholesky(Solver):
    """The supernodal Cholesky factorisation as a field's solver.

    Parameters
    ----------
    ordering : {"auto", "amd", "dissection", "multilevel", "metis", "natural"} or array_like
        The fill-reducing ordering, or a permutation of range(n). "auto" takes the one with the least predicted
        time, the ordering's own included. All the named ones but "natural" put dense rows last.
    uses : int
        How many factorisations will follow. The more there are, the longer "auto" looks for a small factor.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.GMRF([[2, -1], [-1, 2]], [3, 0], solver=sg.solvers.Cholesky(ordering="amd")).mean()
    array([2., 1.])
    """

    is_direct_method = True
    _takes_symmetric = True

    def __init__(self, ordering: Ordering = "auto", *, uses: int = 1) -> None:
        self.ordering = check_ordering(ordering)
        self.uses = as_count(uses, "uses", least=1)

    def __repr__(self) -> str:
        return f"Cholesky(ordering={self.ordering!r}, uses={self.uses})"

    def analyze(self, J: MatrixLike) -> Analysis:
        return Analysis(J, self.ordering, uses=self.uses)

    def factor(self, J: MatrixLike) -> CholeskyFactor:
        matrix = checked_symmetric(J)
        return self.analyze(matrix).factor(matrix)

    def _arguments(self) -> dict[str, Any]:
        return {"ordering": self.ordering, "uses": self.uses}

    def _restricted(self, kept: Integers) -> "Cholesky":
        if isinstance(self.ordering, str):
            return self
        position = np.argsort(check_ordering(self.ordering, max(len(self.ordering), kept.max(initial=-1) + 1)))
        return Cholesky(np.argsort(position[kept]))


def analyze(J: MatrixLike, ordering: Ordering = "auto", *, uses: int = 1) -> Analysis:
    """Order J's pattern and work out the size and the cost of its factor, without making it.

    Parameters
    ----------
    J : sparse matrix or array_like, shape (n, n)
        Symmetric, with both triangles. Stored zeros count as part of the pattern.
    ordering : {"auto", "amd", "dissection", "multilevel", "metis", "natural"} or array_like
        The fill-reducing ordering, or a permutation of range(n). "auto" takes the one with the least predicted
        time, the ordering's own included. All the named ones but "natural" put dense rows last.
    uses : int
        How many factorisations will follow. The more there are, the longer "auto" looks for a small factor.

    Returns
    -------
    Analysis
        The symbolic factorisation, whose `factor` method serves every matrix with this pattern.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> analysis = sg.solvers.analyze([[2, -1, 0], [-1, 2, -1], [0, -1, 2]])
    >>> analysis.nnz
    5
    >>> analysis.factor([[4, 0, 0], [0, 4, 0], [0, 0, 1]]).inverse_diagonal()
    array([0.25, 0.25, 1.  ])
    """
    return Analysis(J, ordering, uses=uses)


def cholesky(J: MatrixLike, ordering: Ordering = "auto", *, uses: int = 1, check: bool = True) -> CholeskyFactor:
    """Analyse and factor a sparse symmetric positive definite matrix.

    Parameters
    ----------
    J : sparse matrix or array_like, shape (n, n)
        Symmetric and positive definite, with both triangles. Stored zeros count as part of the pattern.
    ordering : {"auto", "amd", "dissection", "multilevel", "metis", "natural"} or array_like
        The fill-reducing ordering, or a permutation of range(n). "auto" takes the one with the least predicted
        time, the ordering's own included. All the named ones but "natural" put dense rows last.
    uses : int
        How many factorisations will follow. The more there are, the longer "auto" looks for a small factor.
    check : bool
        Whether to test for near-singularity. If False, positive pivots suffice, also in the factor's refactors and
        updates. That suits the matrices of an interior-point method, which are definite but beyond the test. Solves may
        then have no right digit, and only the variances still come with their `IllConditionedWarning`.

    Returns
    -------
    CholeskyFactor
        The factorisation `J[p][:, p]` = L Lᵀ.

    Raises
    ------
    NotPositiveDefiniteError
        If J is indefinite, or singular to working precision. The error holds a witness.
    TooLargeError
        If the factor can't fit in memory. It is raised before the factor is allocated.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> factor = sg.solvers.cholesky([[2, -1, 0], [-1, 2, -1], [0, -1, 2]])
    >>> factor.solve([1, 0, 1])
    array([1., 1., 1.])
    >>> factor.inverse_diagonal()
    array([0.75, 1.  , 0.75])
    """
    solver = Cholesky(ordering, uses=uses)
    matrix = checked_symmetric(J)
    analysis = solver.analyze(matrix)
    try:
        return analysis.factor(matrix, check=check)
    except NotPositiveDefiniteError as error:
        if check and error.kind == "semidefinite" and analysis._allocate().decompose(matrix.data) < 0:
            error.args = (f"{error} Its pivots are positive, so if you know J to be definite, pass check=False.",)
        raise
