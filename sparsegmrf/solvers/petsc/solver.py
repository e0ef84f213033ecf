"""PETSc as a field's solver."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ..._base.arrays import Floats, as_columns
from ..._base.matrix import Symmetric
from ...errors import InvalidInputError
from ..definiteness import probe
from ..interface import Factor
from ..iterative.drawing import PerturbationFactor, most_steps
from ..iterative.solver import Iterative
from .matrix import DistributedMatrix
from .ranks import LOCK, libraries
from .system import Settings, System

_CHOICES = {"method": ("cg", "mumps"), "preconditioner": ("auto", "hypre", "gamg", "jacobi")}


class Petsc(Iterative):
    """PETSc's solvers, for `GMRF.from_local_rows` under MPI or for a field in one process.

    They need the extra `petsc`.

    Parameters
    ----------
    method : {"cg", "mumps"}
        Conjugate gradients give means and draws to `tol`, and the estimates. MUMPS factors J: its solves are exact,
        it gives the log determinant, and it tells definiteness by the inertia.
    preconditioner : {"auto", "hypre", "gamg", "jacobi"}
        For conjugate gradients. "auto" is hypre's multigrid where PETSc has it, and otherwise PETSc's own.
    tol : float
        The tolerance of the stopping rule, as for `ConjugateGradient`.
    max_iter : int, optional
        The most iterations. The default is 10 n, but at least 2,000 and at most 100,000.
    options : mapping, optional
        PETSc's own, such as ``{"pc_hypre_boomeramg_strong_threshold": 0.5}``. Those on the command line or in
        ``PETSC_OPTIONS`` come before these. A saved field doesn't keep them.

    Notes
    -----
    conda-forge's build of PETSc has MUMPS and hypre. A build for complex numbers or single precision is refused.

    MUMPS gives no exact variances. Its draws are exact where a square root of J is known, and otherwise right to `tol`.
    Its solves are held to the tests on the residual, but not to that on the estimated error.

    On a distributed field, draws come by perturbation where J is diagonally dominant, and otherwise by Lanczos. Ranks
    may share one seed. An uncaught exception on one rank aborts them all, and under ``python -m mpi4py script.py`` so
    does `sys.exit`.
    """

    def __init__(
        self,
        method: str = "cg",
        preconditioner: str = "auto",
        tol: float = 1e-8,
        max_iter: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(tol, max_iter)
        for name, value in (("method", method), ("preconditioner", preconditioner)):
            if not isinstance(value, str) or value not in _CHOICES[name]:
                raise InvalidInputError(f"{name} must be one of {_CHOICES[name]}, not {value!r}.")
        if not isinstance(options, Mapping | None):
            raise InvalidInputError(f"options must be a dict from PETSc's names to values, not {options!r}.")
        self._method = method
        self._preconditioner = preconditioner
        self._options = {str(name).lstrip("-"): value for name, value in (options or {}).items()}

    def _settings(self, n: int) -> Settings:
        return Settings(self._method, self._preconditioner, self._tol, self._max_iter or most_steps(n), self._options)

    def _factor_with(self, matrix: Symmetric, terms: sp.csr_array | None) -> Factor:
        probe(matrix)
        return _SingleProcess(matrix, terms, self._settings(matrix.n))

    def _arguments(self) -> dict[str, Any]:
        # PETSc's options can name files to write and libraries to load, so a saved field must not carry them.
        return {
            "method": self._method,
            "preconditioner": self._preconditioner,
            "tol": self._tol,
            "max_iter": self._max_iter,
        }

    @classmethod
    def _restored(cls, settings: Mapping[str, Any]) -> "Petsc":
        return cls(**settings, options=None)


class _SingleProcess(PerturbationFactor):
    """On one process. It pickles as J, and is set up again when first needed."""

    _name = "PETSc"

    def __init__(self, matrix: Symmetric, terms: sp.csr_array | None, settings: Settings) -> None:
        super().__init__(matrix, terms, settings.tol, settings.max_iter)
        self.solves_exactly = settings.method == "mumps"
        self._settings = settings
        self._kept: list[System] = []
        if matrix.n:
            self._system()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": []}

    def solve(self, b: ArrayLike) -> Floats:
        given = as_columns(b, self.shape[0], "b")
        with LOCK:
            return self._system().solve(given) if given.size else np.zeros(given.shape)

    def _solve_to_rounding(self, b: Floats) -> Floats:
        with LOCK:
            return self._system().solve(b, to_rounding=True) if b.size else np.zeros(b.shape)

    def logdet(self) -> float:
        return self._system().logdet() if self.shape[0] else 0.0

    def _system(self) -> System:
        with LOCK:
            if not self._kept:
                self._kept.append(
                    System(DistributedMatrix(self._matrix.csr(), libraries()[1].COMM_SELF), self._settings)
                )
            return self._kept[0]
