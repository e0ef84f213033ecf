"""Conjugate gradients as a field's solver."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ..._base.arrays import Floats, as_columns, as_count
from ..._base.matrix import MatrixLike, Symmetric, as_symmetric
from ..._runtime.memory import require_memory
from ...errors import InvalidInputError
from ..definiteness import probe
from ..interface import Factor, Solver
from .automatic import multigrid_if_it_pays
from .conjugate import Limits, conjugate_gradients, improve
from .drawing import PerturbationFactor, explained, most_steps
from .multigrid import Coarsening, Multigrid, Preconditioner
from .products import Operator
from .refinement import Refinement
from .rows import AllRows
from .spectrum import balancing_units
from .stopping import StoppingRule

_PRECONDITIONERS = "auto", "jacobi", "amg"
# Columns that share a pass over J. More of them save little, and only fill the memory.
_WIDTH = 8


class Iterative(Solver):
    """A solver that draws by perturbation, and so wants to know J's terms."""

    _takes_symmetric = True
    _perturbs = True

    def __init__(self, tol: float, max_iter: int | None) -> None:
        if not isinstance(tol, Real) or not 0 < tol < 1:
            raise InvalidInputError(f"tol must be a number between 0 and 1, not {tol!r}.")
        self._tol: float = float(tol)
        self._max_iter: int | None = None if max_iter is None else as_count(max_iter, "max_iter", least=1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._arguments().items())})"

    def factor(self, J: MatrixLike) -> Factor:
        return self._factor_with(as_symmetric(J), None)


class ConjugateGradient(Iterative):
    """Preconditioned conjugate gradients, in memory proportional to J's entries.

    A field gets means, covariance blocks and draws to `tol`, and `estimate_var` and `estimate_logdet`. J is first
    tried by diagonal dominance and then by a short Lanczos probe. Passing that is no proof that J is definite.

    Parameters
    ----------
    tol : float
        For the true relative residual ‖Jx − b‖ / ‖b‖, and for each row's residual against that row's own size. The
        iteration also goes on until the estimated relative error is below 100 · tol, if rounding allows that.
    max_iter : int, optional
        The default is 10 n, but at least 2,000 and at most 100,000.
    preconditioner : {"auto", "jacobi", "amg"}
        "amg" is algebraic multigrid, and needs the extra `amg`. "auto" takes it if it is installed and fits in memory,
        unless J is small, or dominance or a trial shows that Jacobi's is quicker than multigrid's set-up.
    callback : callable, optional
        Called with each iteration's number and residual.

    Notes
    -----
    Products are threaded, and up to eight right-hand sides share each pass over J. Each constraint of a connected field
    costs two more solves, once, which go on until only rounding is left.

    A draw costs one solve where a square root of J is known. That holds for a diagonally dominant J, for what
    `Potentials` builds from differences and linear terms, for a `Matern` of even alpha, and for any of those after
    `observe` or `condition`. Other draws take the Lanczos recurrence twice, which multigrid doesn't help.

    The estimated error needs the least eigenvalue of J scaled to a unit diagonal. Unless J is strongly dominant, that
    takes one rough solve for fixed noise, which callbacks, histories and `max_iter` don't count. If the estimate stays
    above both 1e-4 and 100 · tol, the solver warns or raises. It gives the order of magnitude at best, and is often too
    high. Where a solution decays away from its right-hand side, as a column of `cov` does, entries below about 1e-12 of
    the weakest driven row's are right only in absolute terms. All iterative solvers stop by this rule.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.GMRF([[2, -1], [-1, 2]], [3, 0], solver=sg.solvers.ConjugateGradient(tol=1e-10)).mean()
    array([2., 1.])
    """

    def __init__(
        self,
        tol: float = 1e-8,
        max_iter: int | None = None,
        preconditioner: str = "auto",
        *,
        callback: Callable[[int, float], object] | None = None,
    ) -> None:
        super().__init__(tol, max_iter)
        if not isinstance(preconditioner, str) or preconditioner not in _PRECONDITIONERS:
            raise InvalidInputError(f"preconditioner must be one of {_PRECONDITIONERS}, not {preconditioner!r}.")
        if callback is not None and not callable(callback):
            raise InvalidInputError(f"callback must be a function of the iteration and the residual, not {callback!r}.")
        self._preconditioner = preconditioner
        self._callback = callback

    def _factor_with(self, matrix: Symmetric, terms: sp.csr_array | None) -> Factor:
        probe(matrix)
        limits = Limits(self._tol, self._max_iter or most_steps(matrix.n), self._callback)
        return _Iteration(matrix, terms, limits, self._preconditioner)

    def _arguments(self) -> dict[str, Any]:
        return {"tol": self._tol, "max_iter": self._max_iter, "preconditioner": self._preconditioner}


class _Iteration(PerturbationFactor):
    _name = "Conjugate gradients"

    def __init__(self, matrix: Symmetric, terms: sp.csr_array | None, limits: Limits, preconditioner: str) -> None:
        super().__init__(matrix, terms, limits.tol, limits.max_iter)
        diagonal = matrix.diagonal()
        self._J = Operator(matrix, 1 / diagonal)
        self._limits = limits
        self._rule = StoppingRule(AllRows(matrix, diagonal), limits.tol)
        self._multigrid: Multigrid | None = None
        if preconditioner == "amg" and matrix.n:
            self._multigrid = Multigrid(Coarsening(matrix, balancing_units(self._rule.rows)))
        elif preconditioner == "auto":
            with explained(matrix):
                jacobi = partial(improve, self._J, self._jacobi)
                self._multigrid = multigrid_if_it_pays(matrix, self._rule, jacobi, limits.max_iter)

    def solve(self, b: ArrayLike) -> Floats:
        return self._solve(b, to_rounding=False)

    def _solve_to_rounding(self, b: Floats) -> Floats:
        return self._solve(b, to_rounding=True)

    def _solve(self, b: ArrayLike, *, to_rounding: bool) -> Floats:
        given = as_columns(b, self.shape[0], "b")
        if not given.size:
            return np.zeros(given.shape)
        columns = given.reshape(len(given), -1)
        result = np.empty(columns.shape)
        width = min(_WIDTH, columns.shape[1])
        require_memory((88 + 24 * bool(self._multigrid)) * len(given) * width, "The vectors of conjugate gradients")
        with explained(self._matrix):
            for start in range(0, columns.shape[1], width):
                block = slice(start, start + width)
                part = [Refinement(self._rule, each, self._learn, to_rounding=to_rounding) for each in columns.T[block]]
                result.T[block] = conjugate_gradients(self._J, self._preconditioner(len(part)), part, self._limits)
        return result.reshape(given.shape)

    def _learn(self) -> None:
        steps = 2 * max(self._limits.max_iter, most_steps(self.shape[0]))
        self._rule.learn_spectrum(lambda b, x: improve(self._J, self._preconditioner(1), b, x), steps)

    def _preconditioner(self, width: int) -> Preconditioner:
        return self._multigrid.for_width(width) if self._multigrid else self._jacobi

    def _jacobi(self, r: Floats, z: Floats) -> Floats:
        return self._J.relax_from_zero(r, 1.0, z)
