"""What a field asks of a solver."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from .._base.arrays import Floats, Integers
from .._base.matrix import Symmetric, as_finite_csr
from ..errors import UnsupportedQueryError

# Many right-hand sides are solved in batches of at most this many numbers, or of 8 columns.
_BATCH_NUMBERS = 2**23


class Core(NamedTuple):
    """The unconstrained matrix and factor inside a constrained one, and what the constraints change exactly."""

    factor: "Factor"
    matrix: Symmetric
    logdet: float  # to add
    share: Any  # of the core's variances that count: 0 at a node where they don't, and else 1
    variances: Any  # to add


class Factor(ABC):
    """A solver's state for one matrix J of `n` rows. A subclass need only define `solve`.

    `logdet`, `inverse_diagonal` and `color` are optional. Define one only if it is exact. Where it is left
    out, the queries that need it raise `UnsupportedQueryError`.
    """

    _name = ""

    def __init__(self, n: int) -> None:
        self.shape = (n, n)

    @property
    def _extra_noise(self) -> int:
        """How many more rows of noise than n `color` takes."""
        return 0

    @abstractmethod
    def solve(self, b: ArrayLike) -> Floats:
        """J⁻¹b, for b of shape (n,) or (n, k), in the same shape."""

    def logdet(self) -> float:
        """ln det J."""
        raise self._unsupported("the log determinant")

    def inverse_diagonal(self) -> Floats:
        """The diagonal of J⁻¹, shape (n,)."""
        raise self._unsupported("all variances", ", or cov(nodes) for a few nodes")

    def color(self, z: ArrayLike) -> Floats:
        """Cz for a fixed C with CCᵀ = J⁻¹, which turns white noise of shape (n,) or (n, k) into draws."""
        raise self._unsupported("draws")

    def linear_var(self, A: Any) -> Floats:
        """diag(A J⁻¹ Aᵀ) for A of shape (m, n). Unless overridden, it costs one solve for each row."""
        rows = as_finite_csr(A, "A", self.shape[0])
        result = np.empty(rows.shape[0])
        for batch in batches(rows.shape[0], self.shape[0]):
            columns = rows[batch].T.toarray(order="C")
            result[batch] = np.einsum("ij,ij->j", columns, self.solve(columns))
        return result

    def as_linear_operator(self) -> LinearOperator:
        """J⁻¹, for `scipy.sparse.linalg`."""
        solve = self.solve
        return LinearOperator(self.shape, matvec=solve, rmatvec=solve, matmat=solve, rmatmat=solve, dtype=np.float64)

    def _solve_to_rounding(self, b: Floats) -> Floats:
        """`solve`, for answers whose differences will be taken. An iteration goes on past its tolerance."""
        return self.solve(b)

    def _large_block(self, nodes: Integers) -> Floats | None:
        """J⁻¹ on these rows and columns, if there is a quicker way than a solve for each."""
        return None

    def _covariances(self, pattern: Symmetric) -> Floats:
        """J⁻¹ at the stored entries of `pattern`, which is the one that was analysed."""
        raise self._unsupported("the covariances that a gradient needs")

    def _core(self, matrix: Symmetric) -> Core:
        """For the matrix that this is the factor of."""
        return Core(self, matrix, 0.0, 1.0, 0.0)

    def _unsupported(self, query: str, other_way: str = "") -> UnsupportedQueryError:
        return UnsupportedQueryError(
            f'{self._name or type(self).__name__} cannot give {query} exactly. Use solver="cholesky"{other_way}.'
        )


class Factoring(Protocol):
    def factor(self, J: Any) -> Factor: ...


class Solver(ABC):
    """A method and its settings. Pass an instance as ``solver=`` to a field.

    A subclass need only define `factor`. It receives J as a read-only, canonical, symmetric `csr_array`.
    Where J isn't positive definite it should raise `NotPositiveDefiniteError`, with positions for nodes.

    Examples
    --------
    >>> import numpy as np, sparsegmrf as sg
    >>> class Inverse(sg.solvers.Factor):
    ...     def __init__(self, J):
    ...         super().__init__(J.shape[0])
    ...         self.inverse = np.linalg.inv(J.toarray())
    ...     def solve(self, b):
    ...         return self.inverse @ b
    >>> class Inverting(sg.solvers.Solver):
    ...     def factor(self, J):
    ...         return Inverse(J)
    >>> sg.GMRF([[2, -1], [-1, 2]], [3, 0], solver=Inverting()).mean()
    array([2., 1.])
    """

    # Whether it draws by perturbation, so that its fields should keep J's terms for `_factor_with`.
    _perturbs = False

    @abstractmethod
    def factor(self, J: Any) -> Factor:
        """Prepare to answer queries on J."""

    def analyze(self, J: Any) -> Factoring:
        """Do the work that depends on J's pattern alone, and return an object with a `factor` method.

        Fields that have the same pattern share the result. By default it is the solver itself.
        """
        return self

    def _arguments(self) -> dict[str, Any]:
        """For one of our own solvers, the settings that a saved field keeps."""
        return {}

    @classmethod
    def _restored(cls, settings: Mapping[str, Any]) -> "Solver":
        return cls(**settings)

    def _factor_with(self, matrix: Symmetric, terms: sp.csr_array | None) -> Factor:
        """`terms` are rows whose Gram matrix is a part of J."""
        raise NotImplementedError

    def _with_positions(self, positions_of: Callable[..., Integers]) -> "Solver":
        """The solver for a field, whose `Labels.positions` this is. It differs only where a setting names nodes."""
        return self

    def _restricted(self, kept: Integers) -> "Solver":
        """The solver for a field on some of the nodes. It differs only where a setting refers to positions."""
        return self

    def _receive(self, matrix: Symmetric) -> sp.csr_array | Symmetric:
        """The form in which a field hands over J. Our own solvers take it as it is, and skip the checks."""
        return matrix.csr()


def batches(count: int, length: int) -> Iterator[slice]:
    """Slices of range(count), for working on that many vectors of this length in bounded memory."""
    step = max(8, _BATCH_NUMBERS // max(length, 1) // 8 * 8)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def noise_batches(count: int, length: int) -> Iterator[slice]:
    """The same, down to single vectors: noise for perturbing a large J is several times its size."""
    step = max(1, min(_BATCH_NUMBERS // max(length, 1), 8))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
