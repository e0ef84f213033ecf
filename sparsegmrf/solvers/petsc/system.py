"""PETSc's solvers on a spread matrix, held to the stopping rule. Every method is collective."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._base.arrays import EPSILON, Floats
from ..._runtime.accuracy import warn_if_inaccurate
from ...errors import ConvergenceError, GMRFError, InvalidInputError, NotPositiveDefiniteError, UnsupportedQueryError
from ..diagnostics.witness import INDEFINITE
from ..iterative.drawing import dominant_root, most_steps
from ..iterative.functions import NonpositiveCurvature, inverse_root
from ..iterative.refinement import Refinement, Unsolved
from ..iterative.spectrum import NOISE_LEFT, balancing_units
from ..iterative.stopping import StoppingRule
from ..lanczos import lowest_direction
from .matrix import DistributedMatrix
from .ranks import libraries, together

# The Lanczos steps of successive searches for a witness, once it is known that there should be one.
_SEARCHES = 40, 200, 1000, 5000
# MUMPS: keep the root front out of ScaLAPACK, so that the inertia is exact; find null pivots; give the determinant.
_MUMPS_CONTROLS = {13: 1, 24: 1, 33: 1}
# With its usual 10 steps GAMG underrates the largest eigenvalue after precise observations, and isn't definite.
_GAMG_OPTIONS = {"pc_gamg_esteig_ksp_max_it": 40}
# A direct solve is refused if its residual misses tol or this, whichever is looser.
_DIRECT_TOL = 1e-12
# PETSc can't go on from where it stopped, so a later pass aims this much lower than seems to be needed.
_MARGIN = 0.01
_NOISE_PASSES = 4
# A right-hand side on weak rows can raise the residual of precise ones by many powers of ten on the way.
_DIVERGED = 1e30


class Settings(NamedTuple):
    method: str
    preconditioner: str
    tol: float
    max_iter: int
    options: Mapping[str, Any]


class System:
    def __init__(self, J: DistributedMatrix, settings: Settings) -> None:
        self.J = J
        self.settings = settings
        self._petsc = libraries()[0]
        dominant = J.probe()
        self._direct = settings.method == "mumps"
        tol = max(settings.tol, _DIRECT_TOL) if self._direct else settings.tol
        self._rule = StoppingRule(J, tol, exact=self._direct)
        # MUMPS gets J scaled to a unit diagonal, so that its idea of a null pivot doesn't depend on the units.
        units = self._rule.root if self._direct else balancing_units(J)
        self._scaled = units is not None
        self._root = np.ones(len(J.diagonal)) if units is None else units
        with self._translated():
            self._set_up()
        if self._direct:
            self._logdet = self._checked_logdet(dominant)

    def solve(self, b: Floats, *, to_rounding: bool = False) -> Floats:
        if b.ndim == 2:
            solutions = [self.solve(column, to_rounding=to_rounding) for column in b.T]
            return np.array(solutions).reshape(b.shape[::-1]).T
        refinement = Refinement(self._rule, b, self._learn, to_rounding=to_rounding)
        history = refinement.history
        reduction = None
        reason = 0
        while not refinement.over:
            residual = refinement.begin_pass()
            correction = self._inverse(residual, reduction)
            reason = self._ksp.getConvergedReason()
            norms = self._ksp.getConvergenceHistory()
            history += (history[-1] * norms[1:-1] / norms[:1]).tolist()
            if reason < 0 and not self._ran_out(reason):
                self._break_down(reason, residual, history)
            # The check at the end of the pass puts the true residual in this place.
            history.append(history[-1])
            refinement.end_pass(correction, exhausted=reason < 0)
            reduction = max(_MARGIN / max(refinement.shortfall, 1.0), EPSILON)
        try:
            return refinement.solution()
        except Unsolved as error:
            remedy = "Rounding allows no less for this J. Raise tol"
            if error.exhausted:
                remedy = f"Its reason is {self._name(reason)}. Raise max_iter"
            elif self._direct:
                remedy = "MUMPS's solution doesn't solve the system. Check PETSc's options"
            raise ConvergenceError(
                f"PETSc reached a relative residual of {history[-1]:.2g}. {error.estimate} {remedy}, or on one machine "
                'use solver="cholesky".',
                history,
            ) from None

    def _learn(self) -> None:
        self._rule.learn_spectrum(self._improve, _NOISE_PASSES)

    def _improve(self, b: Floats, x: Floats) -> Iterator[float]:
        """Whole solves for noise. Their estimate of zero has each of them checked."""
        n = self.J.rows.shape[1]
        steps = 2 * max(self.settings.max_iter, most_steps(n))
        while True:
            x += self._inverse(b - self.J @ x, 0.1 * NOISE_LEFT / np.sqrt(n), steps)
            reason = self._ksp.getConvergedReason()
            if reason < 0 and not self._ran_out(reason):
                self._break_down(reason, b, [1.0])
            yield 0.0

    def logdet(self) -> float:
        if self.settings.method != "mumps":
            raise UnsupportedQueryError(
                'PETSc\'s conjugate gradients cannot give the log determinant exactly. Use Petsc(method="mumps"), '
                'solver="cholesky", or estimate_logdet(), which has a standard error.'
            )
        return self._logdet

    def draw(self, generator: np.random.Generator) -> Floats:
        """From N(0, J⁻¹): by perturbation if J is dominant, else by Lanczos."""
        if self._square_root is not None:
            noise = generator.standard_normal(self._square_root.getLocalSize()[0])
            return self.solve(self.J.apply(self._square_root.multTranspose, noise))
        with self.explained():
            scaled = self.J.scaled(self.settings.max_iter)
            return inverse_root(scaled, generator.standard_normal(len(self._root)), self.settings.tol)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except NonpositiveCurvature as error:
            self.J.require_definite_along(error.direction)
            raise ConvergenceError(
                "The iteration broke down, as J is at best barely definite.", error.history
            ) from None

    @cached_property
    def _square_root(self) -> Any:
        with together(self.J.comm):
            rows = dominant_root(self.J.rows, self.J.diagonal, self.J.first)
        return self.J.shared(rows) if self.J.everywhere(rows is not None) else None

    def _set_up(self, shift: float = 0.0) -> None:
        """Only MUMPS takes a shift of Ĵ's diagonal. It then expects tiny pivots, and doesn't take them for null."""
        self._ksp = self._petsc.KSP().create(self.J.comm)
        ksp = self._ksp
        pc = self._ksp.getPC()
        settings = self.settings
        mat = self.J.mat
        has = self._petsc.Sys.hasExternalPackage
        kind = settings.preconditioner
        kind = (
            "mumps" if settings.method == "mumps" else kind if kind != "auto" else "hypre" if has("hypre") else "gamg"
        )
        if kind in ("mumps", "hypre") and not has(kind):
            raise InvalidInputError(f"This PETSc was built without {kind}. conda-forge's has it.")
        if self._scaled:
            mat = mat.copy()
            scale = self.J.vector(1 / self._root)
            mat.diagonalScale(scale, scale)
            mat.shift(shift)
        mat.setOption(self._petsc.Mat.Option.SYMMETRIC, True)
        ksp.setOperators(mat)
        ksp.setType("preonly" if kind == "mumps" else "cg")
        pc.setType("cholesky" if kind == "mumps" else kind)
        if kind == "mumps":
            pc.setFactorSolverType("mumps")
            pc.setFactorSetUpSolverType()
            for control, value in (_MUMPS_CONTROLS | ({24: 0} if shift else {})).items():
                pc.getFactorMatrix().setMumpsIcntl(control, value)
        else:
            ksp.setNormType(self._petsc.KSP.NormType.UNPRECONDITIONED)
            ksp.setTolerances(rtol=0.5 * settings.tol, atol=0.0, divtol=_DIVERGED, max_it=settings.max_iter)
            ksp.setConvergenceHistory(settings.max_iter + 1, reset=True)
        with self._options({**(_GAMG_OPTIONS if kind == "gamg" else {}), **settings.options}):
            ksp.setFromOptions()
            ksp.setUp()

    @contextmanager
    def _options(self, options: Mapping[str, Any]) -> Iterator[None]:
        """They go into PETSc's one database only for a while, and never over those of the command line."""
        database = self._petsc.Options()
        added = [name for name in options if not database.hasName(name)]
        try:
            for name in added:
                database[name] = options[name]
            yield
        finally:
            for name in added:
                database.delValue(name)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except self._petsc.Error as error:
            raise GMRFError(f"PETSc failed: {error}") from None

    def _inverse(self, b: Floats, reduction: float | None, steps: int | None = None) -> Floats:
        """One of PETSc's solves. It keeps the tolerance or the limit that it was set up with where that is None."""
        usual = self._ksp.getTolerances()
        self._ksp.setTolerances(rtol=reduction, max_it=steps)
        try:
            with self._translated():
                return self.J.apply(self._ksp.solve, b / self._root) / self._root
        finally:
            self._ksp.setTolerances(*usual)

    def __matmul__(self, x: Floats) -> Floats:
        """Ĵ⁻¹x, under MUMPS."""
        return self.J.apply(self._ksp.solve, x)

    def _factor(self) -> Any:
        pc = self._ksp.getPC()
        if pc.getType() != "cholesky" or pc.getFactorSolverType() != "mumps":
            raise InvalidInputError('PETSc\'s options replace MUMPS. Leave them out, or use Petsc(method="cg").')
        factor = pc.getFactorMatrix()
        if (status := factor.getMumpsInfog(1)) < 0:
            raise GMRFError(f"MUMPS failed with INFOG(1) = {status}. At -9 or -13 it lacks memory.")
        return factor

    def _checked_logdet(self, dominant: bool) -> float:
        """Raise unless the factor shows J to be definite. Returns ln det J."""
        J = self.J
        factor = self._factor()
        if factor.getMumpsInfog(12) or factor.getMumpsInfog(28):
            self._find_witness(factor)
        if not dominant:
            direction = J.noise()
            for _ in range(3):
                direction = self @ (direction / np.sqrt(J.dot(direction, direction)))
            J.require_definite_along(found := direction / self._root)
            warn_if_inaccurate(EPSILON * J.dot(direction, direction) / J.dot(found, J @ found))
        scaling = J.dot(np.log(J.diagonal), np.ones(len(self._root)))
        return float(np.log(factor.getMumpsRinfog(12)) + np.log(2) * factor.getMumpsInfog(34) + scaling)

    def _find_witness(self, factor: Any) -> None:
        """The inertia shows that there is one. With a shift, the inverse's lowest direction or its largest is it."""
        J = self.J
        counts = (factor.getMumpsInfog(12), factor.getMumpsInfog(28))
        # On several ranks, a factor that is used again keeps its first count of negative pivots.
        factor.destroy()
        self._ksp.destroy()
        with self._translated():
            self._set_up(INDEFINITE)
        if self._factor().getMumpsInfog(12):
            for steps in _SEARCHES:
                J.require_definite_along(self @ lowest_direction(self, J.noise(), steps, J.dot) / self._root)
        direction = J.noise()
        for _ in range(5):
            direction = self @ (direction / np.sqrt(J.dot(direction, direction)))
        J.require_definite_along(direction / self._root)
        message = "J is not positive definite: MUMPS found {} negative and {} null pivots.".format(*counts)
        raise NotPositiveDefiniteError(
            message, "semidefinite", direction / self._root, range(J.first, J.first + len(direction))
        )

    def _ran_out(self, reason: int) -> bool:
        return self._name(reason) in ("DIVERGED_MAX_IT", "DIVERGED_ITS")

    def _break_down(self, reason: int, b: Floats, history: list[float]) -> None:
        for steps in _SEARCHES:
            self.J.search(b / self._rule.root, steps)
        raise ConvergenceError(
            f"PETSc reached a relative residual of {history[-1]:.2g}. Its reason is {self._name(reason)}.", history
        )

    def _name(self, reason: int) -> str:
        return next((name for name, code in vars(self._petsc.KSP.ConvergedReason).items() if code == reason), "unknown")
