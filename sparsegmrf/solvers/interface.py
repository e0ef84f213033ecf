"""What a field asks of a solver."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from .._base.arrays import Floats, Integers, as_floats
from .._base.matrix import MatrixLike, Symmetric, as_finite_csr
from ..errors import GMRFError, InvalidInputError, UnsupportedQueryError

# Many right-hand sides are solved in batches of at most this many numbers, or of 8 columns.
_BATCH_NUMBERS = 2**23


class Unconstrained(NamedTuple):
    """The unconstrained matrix and factor inside a constrained one, and what the constraints change exactly."""

    factor: "Factor"
    matrix: Symmetric
    logdet: float  # to add
    share: Any  # of the unconstrained variances that counts: 0 at a node where they don't, and else 1
    variances: Any  # to add


class Factor(ABC):
    """A solver's state for one positive definite matrix J.

    A subclass need only define `solve`, which serves means, covariance blocks, observing, conditioning, marginals and
    constraints. Define any other hook only if it is exact. A query that needs a missing one raises
    `UnsupportedQueryError` and names it. `Solver` has an example.

    - `logdet` serves densities, the evidence and `sparsegmrf.fit`.
    - `inverse_diagonal` serves a field's `var` and `std`.
    - `color` serves draws.
    - `linear_var` serves the variances of linear combinations. Without it, each costs one solve.
    - `covariances_on_pattern` serves a fit's gradients and variances, and the bridges' gradients. Without it, each
      gradient costs n solves, which is slow beyond a few thousand nodes.

    Parameters
    ----------
    n : int
        The number of J's rows.

    Attributes
    ----------
    shape : tuple of int
        J's shape, (n, n).
    solves_exactly : bool
        Whether `solve` is right to rounding, which is the default. Set it to False, on the class or the instance, if
        `solve` stops at a tolerance. Its solves are then never used for the covariances of a gradient, so a fit raises
        unless `covariances_on_pattern` is defined.
    """

    solves_exactly: bool = True
    # What messages call it, if not by the name of its class.
    _name = ""

    def __init__(self, n: int) -> None:
        self.shape = (n, n)

    @abstractmethod
    def solve(self, b: ArrayLike) -> Floats:
        """Solve Jx = b.

        Parameters
        ----------
        b : array_like, shape (n,) or (n, k)
            One right-hand side, or one in each column.

        Returns
        -------
        ndarray
            J⁻¹b, in the shape of b.
        """

    def logdet(self) -> float:
        """Compute the log determinant.

        Returns
        -------
        float
            The value of ln det J.

        Raises
        ------
        UnsupportedQueryError
            If the solver cannot give it exactly.
        """
        raise self._unsupported("the log determinant", reason="it does not define logdet")

    def inverse_diagonal(self) -> Floats:
        """Compute the marginal variances.

        Returns
        -------
        ndarray, shape (n,)
            The diagonal of J⁻¹.

        Raises
        ------
        UnsupportedQueryError
            If the solver cannot give it exactly.
        """
        other_way = ", or cov(nodes) for a few nodes"
        raise self._unsupported("all variances", other_way, reason="it does not define inverse_diagonal")

    def color(self, z: ArrayLike) -> Floats:
        """Turn white noise into draws from N(0, J⁻¹).

        Parameters
        ----------
        z : array_like, shape (n,) or (n, k)
            Independent standard normal numbers, with a column for each draw.

        Returns
        -------
        ndarray
            Cz, in the shape of z, for a fixed matrix C with CCᵀ = J⁻¹.

        Raises
        ------
        UnsupportedQueryError
            If the solver cannot give exact draws.
        """
        raise self._unsupported("draws", reason="it does not define color")

    def covariances_on_pattern(self, pattern: sp.csr_array) -> Floats:
        """Compute J⁻¹ at the stored entries of a sparse matrix.

        On J's own pattern this is the selected inverse, which is the gradient of ln det J. A fit asks for it once for
        each gradient. Unless overridden it costs n solves, in batches of about 2²³ numbers or of 8 columns, so a
        solver for more than a few thousand nodes should override it.

        Parameters
        ----------
        pattern : scipy.sparse.csr_array, shape (n, n)
            Only the places of its stored entries matter. Fields and fits pass the pattern of the J that was factored.

        Returns
        -------
        ndarray, shape (pattern.nnz,)
            J⁻¹ at each stored entry, in the order of ``pattern.data``.

        Raises
        ------
        UnsupportedQueryError
            If it isn't overridden and `solves_exactly` is False.
        """
        if not self.solves_exactly:
            reason = "its solves_exactly is False and it does not define covariances_on_pattern"
            raise self._unsupported("the covariances that a gradient needs", reason=reason)
        n = self.shape[0]
        require_pattern(pattern, n)
        values = np.empty(pattern.nnz)
        for batch in batches(n, n):
            width = batch.stop - batch.start
            # J⁻¹ is symmetric, so these columns of it are its rows too.
            columns = as_floats(self.solve(np.eye(n, width, -batch.start)), "The solver's answer")
            starts = pattern.indptr[batch.start : batch.stop + 1]
            entries = slice(starts[0], starts[-1])
            values[entries] = columns[pattern.indices[entries], np.repeat(np.arange(width), np.diff(starts))]
        return values

    def linear_var(self, A: MatrixLike) -> Floats:
        """Compute the variances of linear combinations of the nodes.

        Unless overridden, it costs one solve for each row of A.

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
        result = np.empty(rows.shape[0])
        for batch in batches(rows.shape[0], self.shape[0]):
            columns = rows[batch].T.toarray(order="C")
            result[batch] = np.einsum("ij,ij->j", columns, self.solve(columns))
        return result

    def as_linear_operator(self) -> LinearOperator:
        """Wrap `solve` for the functions of `scipy.sparse.linalg`.

        Returns
        -------
        scipy.sparse.linalg.LinearOperator
            J⁻¹, of shape (n, n).
        """
        solve = self.solve
        return LinearOperator(self.shape, matvec=solve, rmatvec=solve, matmat=solve, rmatmat=solve, dtype=np.float64)

    # Only the package's own iterative, constrained and supernodal factors override the members below.

    @property
    def _extra_noise(self) -> int:
        """How many more rows of noise than n `color` takes."""
        return 0

    def _solve_to_rounding(self, b: Floats) -> Floats:
        """`solve`, for answers whose differences will be taken. An iteration goes on past its tolerance."""
        return self.solve(b)

    def _large_block(self, nodes: Integers) -> Floats | None:
        """J⁻¹ on these rows and columns, if there is a quicker way than a solve for each."""
        return None

    def _node_covariances(self) -> Floats | None:
        """Each vector node's own block of J⁻¹, row by row and node after node, if the solver finds them itself."""
        return None

    def _unconstrained(self, matrix: Symmetric) -> Unconstrained:
        """What is left without the constraints. `matrix` is the one that this is the factor of."""
        return Unconstrained(self, matrix, 0.0, 1.0, 0.0)

    def _unsupported(self, query: str, other_way: str = "", *, reason: str = "") -> UnsupportedQueryError:
        fault = f"{self._name or type(self).__name__} cannot give {query} exactly"
        if reason:
            fault += f", as {reason}"
        return UnsupportedQueryError(f'{fault}. Use solver="cholesky"{other_way}.')


class Factoring(Protocol):
    """What `Solver.analyze` returns: anything that factors the matrices of one pattern."""

    def factor(self, J: Any) -> Factor: ...


class Solver(ABC):
    """A method of solving with J, and its settings.

    Pass an instance as ``solver=`` to a field or a fit. To use another library's linear algebra, write two small
    classes. A `Factor` holds the state for one J, and answers queries on it. A `Solver` holds your settings, and need
    only define `factor`, which makes a factor for each J. Define `analyze` too if matrices of one pattern share work.

    Attributes
    ----------
    is_direct_method : bool
        Whether it factors J, so that all its answers are right to rounding. The default is False, which promises
        nothing: a query that must tell zero from nearly zero, such as `sparsegmrf.graph.marginally_independent`, then
        uses the built-in Cholesky solver, and a field makes no factorisation of its own to sharpen its mean.

    Examples
    --------
    This pair uses SciPy's sparse LU factorisation. It leaves out the test that J is positive definite.

    >>> import numpy as np, sparsegmrf as sg
    >>> from scipy.sparse.linalg import splu
    >>> class LU(sg.solvers.Factor):
    ...     def __init__(self, J):
    ...         super().__init__(J.shape[0])
    ...         self.lu = splu(J.tocsc())
    ...     def solve(self, b):
    ...         return self.lu.solve(b)
    ...     def logdet(self):
    ...         return np.log(np.abs(self.lu.U.diagonal())).sum()
    >>> class SuperLU(sg.solvers.Solver):
    ...     is_direct_method = True
    ...     def factor(self, J):
    ...         return LU(J)
    >>> sg.GMRF([[2, -1], [-1, 2]], [3, 0], solver=SuperLU()).mean()
    array([2., 1.])

    With `solve` and `logdet` alone it also serves a fit, whose random walk has a constraint.

    >>> data = {"y": [1.0, 3.0, 6.0, 8.0, 11.0, 13.0], "step": [0, 0, 1, 1, 2, 2]}
    >>> fit = sg.fit("y ~ 1", data, effects={"step": sg.models.RandomWalk(3)}, solver=SuperLU())
    >>> fit.coefficients["mean"].round(6).tolist()
    [7.0]
    """

    is_direct_method: bool = False

    @abstractmethod
    def factor(self, J: MatrixLike) -> Factor:
        """Prepare to answer queries on J.

        Parameters
        ----------
        J : sparse matrix or array_like, shape (n, n)
            A field hands its J to a subclass as a read-only, canonical, symmetric `scipy.sparse.csr_array`.

        Returns
        -------
        Factor
            The solver's state for this J.

        Raises
        ------
        NotPositiveDefiniteError
            If J is found not to be positive definite. A subclass should raise it too, with positions for nodes.
        """

    def analyze(self, J: MatrixLike) -> Factoring:
        """Do the work that depends on J's pattern alone, which fields of one pattern then share.

        Parameters
        ----------
        J : sparse matrix or array_like, shape (n, n)
            A matrix with the pattern, in the form that `factor` gets.

        Returns
        -------
        object
            Anything with a method ``factor(J)`` for matrices of this pattern. By default it is the solver itself.
        """
        return self

    # Only the package's own solvers override the members below.

    # Whether it takes a field's J as the checked `Symmetric` that it is, and not as a SciPy matrix.
    _takes_symmetric = False
    # Whether it draws by perturbation, so that its fields should keep J's terms for `_factor_with`.
    _perturbs = False

    def _factor_with(self, matrix: Symmetric, terms: sp.csr_array | None) -> Factor:
        """`terms` are rows whose Gram matrix is a part of J."""
        raise NotImplementedError

    def _arguments(self) -> dict[str, Any]:
        """The settings that a saved field keeps."""
        return {}

    @classmethod
    def _restored(cls, settings: Mapping[str, Any]) -> "Solver":
        return cls(**settings)

    def _with_positions(self, positions_of: Callable[..., Integers]) -> "Solver":
        """The solver for a field, whose `Labels.positions` this is. It differs only where a setting names nodes."""
        return self

    def _with_sizes(self, sizes: Integers, rows: Integers | None = None) -> "Solver":
        """The solver for a field of vector nodes, each of which is this many rows of J.

        `rows` lists those node after node, with the nodes in the order of their first rows. By default they are
        consecutive.
        """
        return self

    def _restricted(self, kept: Integers) -> "Solver":
        """The solver for a field on some of the nodes. It differs only where a setting refers to positions."""
        return self


def require_pattern(pattern: sp.csr_array, n: int) -> None:
    if not sp.issparse(pattern) or pattern.format != "csr" or pattern.shape != (n, n):
        given = f"a {type(pattern).__name__} of shape {np.shape(pattern)}"
        raise InvalidInputError(f"pattern must be a scipy.sparse.csr_array of shape {(n, n)}, not {given}.")


def checked_covariances(factor: Factor, pattern: sp.csr_array) -> Floats:
    """`covariances_on_pattern` of a factor that may be a user's. The array may be the factor's own."""
    values = as_floats(factor.covariances_on_pattern(pattern), "The answer of covariances_on_pattern")
    if values.shape != (pattern.nnz,):
        raise GMRFError(
            f"{type(factor).__name__}.covariances_on_pattern must return one number for each of the pattern's "
            f"{pattern.nnz:,} stored entries, but its answer has the shape {values.shape}."
        )
    return values


def batches(count: int, length: int) -> Iterator[slice]:
    """Slices of range(count), for working on that many vectors of this length in bounded memory."""
    step = max(8, _BATCH_NUMBERS // max(length, 1) // 8 * 8)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def noise_batches(count: int, length: int) -> Iterator[slice]:
    """The same, down to single vectors: noise for perturbing a large J is several times its size."""
    step = max(1, min(_BATCH_NUMBERS // max(length, 1), 8))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
