"""What ``solver=`` means."""

from typing import Any

from .._base.matrix import MatrixLike
from .._native.limits import DENSE_LIMIT
from .._native.symmetry import checked_symmetric
from ..errors import InvalidInputError
from .cholmod_backend import Cholmod
from .dense import DenseFactor
from .interface import Factor, Factoring, Solver
from .iterative.solver import ConjugateGradient
from .petsc.solver import Petsc
from .propagation.solver import BeliefPropagation
from .supernodal.factor import Cholesky


class Automatic(Solver):
    """Our own exact solver, whatever else is installed."""

    is_direct_method = True
    _takes_symmetric = True

    def __init__(self, uses: int = 1) -> None:
        self._sparse = Cholesky(uses=uses)

    def analyze(self, J: MatrixLike) -> Factoring:
        matrix = checked_symmetric(J)
        return self if matrix.n <= DENSE_LIMIT else self._sparse.analyze(matrix)

    def factor(self, J: MatrixLike) -> Factor:
        matrix = checked_symmetric(J)
        return DenseFactor(matrix) if matrix.n <= DENSE_LIMIT else self._sparse.factor(matrix)

    def _arguments(self) -> dict[str, Any]:
        return {"uses": self._sparse.uses}


SOLVERS: dict[str, type[Solver]] = {
    "auto": Automatic,
    "cholesky": Cholesky,
    "cholmod": Cholmod,
    "gabp": BeliefPropagation,
    "cg": ConjugateGradient,
    "petsc": Petsc,
}


def as_solver(solver: str | Solver, uses: int = 1) -> Solver:
    """`uses` is how many factorisations will follow, for a solver that is only named."""
    if isinstance(solver, Solver):
        return solver
    if isinstance(solver, str) and solver in SOLVERS:
        kind = SOLVERS[solver]
        return kind(uses=uses) if issubclass(kind, Automatic | Cholesky) else kind()
    raise InvalidInputError(
        f"solver must be one of {tuple(SOLVERS)} or an instance of sparsegmrf.solvers.Solver, not {solver!r}."
    )
