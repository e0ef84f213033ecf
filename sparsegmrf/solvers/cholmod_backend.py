"""CHOLMOD, through scikit-sparse 0.4 or 0.5, behind the interface of our own factor.

CHOLMOD orders, factors and solves. The variances come from our selected inverse, on a copy of its factor.
It is always run in its supernodal mode, which is LLᵀ: its other form, LDLᵀ, accepts some indefinite matrices.
"""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from threadpoolctl import ThreadpoolController

from .._base.arrays import Floats
from .._base.extras import import_extra
from .._base.matrix import MatrixLike, Symmetric, as_symmetric
from .._runtime.blas_threads import blas_threads, find_libraries_again, single_threaded_blas
from .._runtime.locks import Once, SharedLock
from .._runtime.threads import thread_count
from ..errors import GMRFError, InvalidInputError
from .diagnostics.decomposition import InPlaceDecomposition
from .interface import Solver
from .supernodal.decomposition import Invertible, Supernodal
from .supernodal.factor import Analysis, CholeskyFactor

_ORDERINGS = ("auto", "amd", "metis", "nesdis", "natural")
# scikit-sparse 0.5 warns in each solve if the least pivot over the greatest is below n · ε. Twice that is a margin.
_LEAST_RCOND_PER_NODE = 2 * np.finfo(float).eps


class Cholmod(Solver):
    """CHOLMOD's supernodal Cholesky factorisation as a field's solver.

    It answers every query exactly. The variances come from our selected inverse, on a copy of CHOLMOD's factor.

    CHOLMOD's OpenMP loops are turned off during our calls, which keeps `fork` safe. Calls on one analysis run one at a
    time, and Ctrl-C waits for the running call. A pickle holds J's values, which are factored again on first use. Under
    scikit-sparse 0.5, CHOLMOD prints a warning of its own when a matrix is not positive definite.

    Parameters
    ----------
    ordering : {"auto", "amd", "metis", "nesdis", "natural"}
        One of CHOLMOD's own fill-reducing orderings. "auto" is its default strategy.

    Raises
    ------
    MissingExtraError
        If scikit-sparse, which the extra `cholmod` brings, is not installed.
    """

    is_direct_method = True
    _takes_symmetric = True

    def __init__(self, ordering: str = "auto") -> None:
        if not isinstance(ordering, str) or ordering not in _ORDERINGS:
            raise InvalidInputError(f"CHOLMOD's ordering must be one of {_ORDERINGS}, not {ordering!r}.")
        _library()
        self.ordering = ordering

    def __repr__(self) -> str:
        return f"Cholmod(ordering={self.ordering!r})"

    def analyze(self, J: MatrixLike) -> Analysis:
        return _Analysis(as_symmetric(J), self.ordering)

    def factor(self, J: MatrixLike) -> CholeskyFactor:
        matrix = as_symmetric(J)
        return self.analyze(matrix).factor(matrix)

    def _arguments(self) -> dict[str, Any]:
        return {"ordering": self.ordering}


def cholmod(J: MatrixLike, ordering: str = "auto") -> CholeskyFactor:
    """Factor a sparse symmetric positive definite matrix with CHOLMOD.

    Parameters
    ----------
    J : sparse matrix or array_like, shape (n, n)
        Symmetric and positive definite, with both triangles. Stored zeros count as part of the pattern.
    ordering : {"auto", "amd", "metis", "nesdis", "natural"}
        One of CHOLMOD's own fill-reducing orderings. "auto" is its default strategy.

    Returns
    -------
    CholeskyFactor
        The factorisation, with the same methods as that of `cholesky`.

    Raises
    ------
    MissingExtraError
        If scikit-sparse, which the extra `cholmod` brings, is not installed.
    NotPositiveDefiniteError
        If J is indefinite, or singular to working precision. The error holds a witness.
    TooLargeError
        If the factor can't fit in memory. It is raised before the factor is allocated.
    """
    return Cholmod(ordering).factor(J)


class _Analysis(Analysis):
    def __init__(self, matrix: Symmetric, ordering: str) -> None:
        self._symbolic = Once(_native_class()(matrix, ordering) if matrix.n else None)
        super().__init__(matrix, self._symbolic.value.permutation if self._symbolic.value else "natural")
        self.ordering = ordering

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_symbolic": Once()}

    def _allocate(self) -> Invertible:
        if not self.shape[0]:
            return super()._allocate()
        self._require_room(self.memory)
        return _Decomposition(self)

    def _widened(self, matrix: Symmetric) -> Analysis:
        return _Analysis(matrix, self.ordering)

    def symbolic(self) -> "_Native":
        native = self._symbolic.get(lambda: _native_class()(self._pattern, self.ordering))
        if not np.array_equal(native.permutation, self._permutation):
            raise GMRFError("This was pickled with a CHOLMOD that orders J differently. Factor J anew.")
        return native


class _Decomposition(InPlaceDecomposition, Invertible):
    """It pickles as J's values, which are factored again when first needed."""

    def __init__(self, analysis: _Analysis, values: Floats | None = None) -> None:
        self._analysis = analysis
        self._values = values
        self.nodes = analysis.permutation
        self._numeric: Once[Any] = Once()
        self._copy: Once[Supernodal] = Once()

    def copy(self) -> "_Decomposition":
        return _Decomposition(self._analysis, self._values)

    def decompose(self, values: Floats) -> int:
        self._values = values
        self._copy = Once()
        # A failure may leave CHOLMOD's factor in any state, so only a sound one is used again.
        reusable = self._numeric.value
        self._numeric.value = None
        with self._native() as native:
            if not native.refactors_in_place:
                reusable = None
            self._numeric.value, failed = native.factor(values, reusable)
        return failed

    def pivots(self) -> Floats:
        with self._factored() as (native, numeric):
            return native.pivots(numeric)

    def apply(self, b: Floats, *, lower: bool = True, upper: bool = True) -> Floats:
        with self._factored() as (native, numeric):
            would_warn = native.would_warn(numeric)
        if would_warn:
            # Its test of near-singularity depends on the nodes' units, and ours has checked J already. A filter can't
            # silence it safely, since all threads share the filters, so our copy of its factor solves instead.
            return self.supernodal().apply(b, lower=lower, upper=upper)
        return super().apply(b, lower=lower, upper=upper)

    def sweep(self, x: Floats, *, lower: bool, upper: bool) -> None:
        with self._factored() as (native, numeric):
            if lower:
                x[:] = native.solve(numeric, x, transposed=False)
            if upper:
                x[:] = native.solve(numeric, x, transposed=True)

    def supernodal(self) -> Supernodal:
        def convert() -> Supernodal:
            result = self._analysis._allocate_fronts()
            with self._factored() as (native, numeric):
                result.adopt(native.lower(numeric), self.nodes)
            return result

        return self._copy.get(convert)

    @contextmanager
    def _native(self) -> Iterator["_Native"]:
        native = self._analysis.symbolic()
        # The factors of one analysis share CHOLMOD's workspace.
        with native.lock.writing(), _without_openmp(), _within_thread_count():
            yield native

    @contextmanager
    def _factored(self) -> Iterator[tuple["_Native", Any]]:
        with self._native() as native:
            yield native, self._numeric.get(lambda: native.factor(self._values, None)[0])


class _Native:
    """A symbolic factor, and the calls on its numeric copies, in scikit-sparse 0.4."""

    refactors_in_place = True

    def __init__(self, pattern: Symmetric, ordering: str) -> None:
        # With 32-bit indices CHOLMOD could not hold a factor of 2³¹ entries.
        self._arrays = pattern.indices.astype(np.int64), pattern.indptr.astype(np.int64)
        self.lock = SharedLock()
        ones = self._matrix(np.ones(len(pattern.indices)))
        self.permutation = np.array(self._analyze(ones, "default" if ordering == "auto" else ordering))

    def _matrix(self, values: Any) -> sp.csc_array:
        return sp.csc_array((values, *self._arrays), shape=(len(self._arrays[1]) - 1,) * 2)

    def _analyze(self, matrix: sp.csc_array, ordering: str) -> Any:
        self._symbolic = _library().analyze(matrix, mode="supernodal", ordering_method=ordering, use_long=True)
        return self._symbolic.P()

    def factor(self, values: Any, reusable: Any) -> tuple[Any, int]:
        """The numeric factor and −1, or None and the column that failed."""
        numeric = reusable or self._symbolic.copy()
        try:
            numeric.cholesky_inplace(self._matrix(values))
        except _library().CholmodNotPositiveDefiniteError as error:
            return None, int(error.column)
        return self._unless_nan(numeric)

    def _unless_nan(self, numeric: Any) -> tuple[Any, int]:
        """Some builds of LAPACK let a NaN pivot pass."""
        broken = np.flatnonzero(np.isnan(self.pivots(numeric)))
        return (None, int(broken[0])) if len(broken) else (numeric, -1)

    def pivots(self, numeric: Any) -> Floats:
        return np.sqrt(numeric.D())

    def lower(self, numeric: Any) -> sp.csc_array:
        return numeric.L()

    def solve(self, numeric: Any, b: Floats, transposed: bool) -> Floats:
        return (numeric.solve_Lt if transposed else numeric.solve_L)(b, use_LDLt_decomposition=False)

    def would_warn(self, numeric: Any) -> bool:
        """Whether `solve` would warn or raise because the pivots are far apart."""
        return False


class _Native5(_Native):
    """The same in scikit-sparse 0.5."""

    # `factorize` leaves a factor simplicial, which makes a second call on it several times slower.
    refactors_in_place = False

    def _analyze(self, matrix: sp.csc_array, ordering: str) -> Any:
        self._symbolic = _library().CholeskyFactor(matrix, order=ordering, supernodal_mode="supernodal")
        return self._symbolic.perm

    def factor(self, values: Any, reusable: Any) -> tuple[Any, int]:
        numeric = self._symbolic.copy()
        try:
            numeric.factorize(self._matrix(values), ldl=False)
        except _library().CholmodNotPositiveDefiniteError as error:
            # The message is the only place that holds the column.
            return None, int(re.findall(r"column (\d+)", str(error))[0])
        return self._unless_nan(numeric)

    def pivots(self, numeric: Any) -> Floats:
        # The `factor` property would cache a view that refers back to its owner, and neither would be freed.
        return numeric.get_factor(kind="LL").diagonal()

    def lower(self, numeric: Any) -> sp.csc_array:
        return numeric.get_factor(kind="LL")

    def solve(self, numeric: Any, b: Floats, transposed: bool) -> Floats:
        return numeric.solve(b, system="Lt" if transposed else "L")

    def would_warn(self, numeric: Any) -> bool:
        return bool(numeric.rcond < _LEAST_RCOND_PER_NODE * len(self.permutation))


def _library() -> Any:
    return import_extra("sksparse.cholmod", "cholmod", "CHOLMOD")


def _native_class() -> type[_Native]:
    return _Native5 if hasattr(_library(), "CholeskyFactor") else _Native


@cache
def _find_its_blas() -> None:
    find_libraries_again()


def _within_thread_count() -> AbstractContextManager[None]:
    """BLAS's count may belong to the process, so the only limit that concurrent callers can share is one thread."""
    _find_its_blas()
    allowed = thread_count()
    return single_threaded_blas() if allowed == 1 or blas_threads() > allowed else nullcontext()


@cache
def _openmp_runtimes() -> list[Any]:
    loaded = ThreadpoolController().select(user_api="openmp").lib_controllers
    return [runtime.dynlib for runtime in loaded if hasattr(runtime.dynlib, "omp_set_max_active_levels")]


@contextmanager
def _without_openmp() -> Iterator[None]:
    """CHOLMOD's own OpenMP loops fight BLAS for the cores, and once they have run a forked child hangs in them."""
    with ExitStack() as restore:
        for runtime in _openmp_runtimes():
            restore.callback(runtime.omp_set_max_active_levels, runtime.omp_get_max_active_levels())
            runtime.omp_set_max_active_levels(0)
        yield
