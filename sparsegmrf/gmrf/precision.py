"""A field's J together with its constraints and its solver, and the results that are cached for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers, Seed, as_count, as_floats, as_generator
from .._base.labels import Labels
from .._base.matrix import Symmetric
from .._runtime.accuracy import TOLERATED_ERROR, collect_accuracy_warnings
from .._runtime.locks import Once
from ..errors import GMRFError, NotPositiveDefiniteError
from ..solvers.choice import Automatic
from ..solvers.constrained.plan import Plan
from ..solvers.constrained.subspace import Subspace
from ..solvers.diagnostics.messages import not_positive_definite
from ..solvers.interface import Factor, Factoring, Solver, checked_covariances
from ..solvers.iterative.estimates import Estimate, Estimator
from ..solvers.workspace import Workspace


class Precision:
    """J, its constraints and its solver, with the factor, the variances and the log determinant once they are found.

    Fields that differ only in h share one of these. Those with one pattern share its symbolic analysis.
    """

    def __init__(
        self, matrix: Symmetric, labels: Labels, solver: Solver, analysis: Once[Factoring] | None = None
    ) -> None:
        self.matrix = matrix
        self.labels = labels
        self.solver = solver
        self._analysis = analysis or Once()
        self.subspace: Subspace | None = None
        # Rows whose Gram matrix is a part of J, kept only for a solver that draws by perturbation.
        self.terms: sp.csr_array | None = None
        self._plan: Once[Plan] = Once()
        self._factor: Once[Factor] = Once()
        self._variances: Once[Floats] = Once()
        self._logdet: Once[float] = Once()
        self._workspace: Workspace | None = None
        self._is_unsound = False

    @property
    def dimension(self) -> int:
        """The number of nodes, less the number of independent constraints."""
        return len(self.labels) - (self.subspace.count if self.subspace else 0)

    def with_matrix(self, matrix: Symmetric) -> "Precision":
        """Another J under the same constraints."""
        result = Precision(matrix, self.labels, self.solver)
        result.subspace = self.subspace
        if matrix.indices is self.matrix.indices:
            result._analysis = self._analysis
            result._plan = self._plan
        return result

    def within(self, subspace: Subspace | None) -> "Precision":
        """The same J under other constraints."""
        result = Precision(self.matrix, self.labels, self.solver, self._analysis)
        result.subspace = subspace if subspace and subspace.count else None
        result.terms = self.terms
        return result

    def set_terms(self, *terms: sp.csr_array | None) -> "Precision":
        """Record rows whose Gram matrix is a part of J, if the solver draws by perturbation, and return this object.

        Call it only on a new object, before anything is factored.
        """
        if self.solver._perturbs and (known := [rows for rows in terms if rows is not None]):
            self.terms = sp.vstack(known, format="csr")
        return self

    def factoring_in(self, workspace: Workspace) -> "Precision":
        """Have the next factorisation made in this workspace, and return this object.

        Call it only on a new object. The factor lasts until the workspace is used again.
        """
        self._workspace = workspace
        return self

    def on_nodes(self, matrix: Symmetric, positions: Integers) -> "Precision":
        """The precision of a matrix on some of these nodes, with their labels and without constraints."""
        return Precision(matrix, self.labels.take(positions), self.solver._restricted(positions))

    def factor(self) -> Factor:
        return self._factor.get(self._make_factor)

    def has_sound_factor(self) -> bool:
        """Factor J if that takes no error and no warning. If it does, they are left for a query of this very field."""
        if self._factor.value is None and not self._is_unsound:
            try:
                with collect_accuracy_warnings() as errors:
                    factor = self._make_factor()
            except NotPositiveDefiniteError:
                errors = [np.inf]
            self._is_unsound = max(errors, default=0.0) > TOLERATED_ERROR
            if not self._is_unsound:
                self._factor.get(lambda: factor)
        return not self._is_unsound

    def factor_entries(self) -> int | None:
        """The entries of L, if J has been analysed by a solver that tells."""
        return getattr(self._analysis.value, "nnz", None)

    def known_variances(self) -> Floats | None:
        return self._variances.value

    def solve(self, b: Floats) -> Floats:
        factor = self.factor()
        # An iterative solver may find out only now that J is not definite.
        with self.labelling():
            x = np.array(as_floats(factor.solve(b), "The solver's answer"))
        if x.shape != b.shape:
            raise GMRFError(f"The solver answered a right-hand side of shape {b.shape} with shape {x.shape}.")
        return x

    def mode(self, h: Floats) -> Floats:
        """The point that maximises −½ xᵀJx + hᵀx under the constraints."""
        if self.subspace is None:
            return self.solve(h.copy())
        x = self.subspace.point
        # The second round recovers the digits that the correction's differences lose.
        for _ in range(2):
            x = x + self.solve(h - self.matrix.csr() @ x)
        return x

    def conditional_std(self) -> Floats:
        """Each node's standard deviation given the others, or 0 where there is none: a scale for tolerances."""
        diagonal = self.matrix.diagonal()
        return 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))

    def covariance_columns(self, positions: Integers) -> Floats:
        """These columns of Σ, at one solve each."""
        units = np.zeros((self.matrix.n, len(positions)))
        units[positions, np.arange(len(positions))] = 1.0
        return self.solve(units)

    def exact(self) -> "Precision":
        """This object if its solver is direct, and otherwise the same J with a direct solver."""
        return self if self.solver.is_direct_method else Precision(self.matrix, self.labels, Automatic())

    def linear_variances(self, A: sp.csr_array) -> Floats:
        factor = self.factor()
        with self.labelling():
            return factor.linear_var(A)

    def variances(self) -> Floats:
        return self._variances.get(lambda: np.array(self.factor().inverse_diagonal(), np.float64))

    def covariances(self) -> Floats:
        """Σ at J's stored entries, which is also the gradient of `logdet` with respect to them."""
        return checked_covariances(self.factor(), self.matrix.csr())

    def logdet(self) -> float:
        return self._logdet.get(lambda: float(self.factor().logdet()))

    def estimate(self, estimator: Estimator, samples: int, rng: Seed) -> Estimate:
        count = as_count(samples, "samples", least=2)
        generator = as_generator(rng)
        factor = self.factor()
        with self.labelling():
            return estimator(factor, self.matrix, count, generator)

    def labelled(self, error: NotPositiveDefiniteError) -> NotPositiveDefiniteError:
        """The same error, with the nodes' labels in place of their positions."""
        return not_positive_definite(self.matrix, error.kind, error.witness, self.labels.at)

    def _make_factor(self) -> Factor:
        workspace = self._workspace
        self._workspace = None
        if workspace is not None:
            workspace.reserve(self._factor)
        factor = partial(self._factor_on_pattern, workspace=workspace)
        with self.labelling():
            if self.subspace is None:
                return factor(self.matrix)
            plan = self._plan.get(partial(Plan, self.matrix, self.subspace, self.solver))
            return plan.factor(self.matrix, factor, (workspace or Workspace()).factor)

    def _factor_on_pattern(self, matrix: Symmetric, workspace: Workspace | None) -> Factor:
        if self.terms is not None:
            return self.solver._factor_with(matrix, self.terms)
        J = matrix if self.solver._takes_symmetric else matrix.csr()
        analysis = self._analysis.get(lambda: self.solver.analyze(J))
        return analysis.factor(J) if workspace is None else workspace.factor(analysis, J)

    @contextmanager
    def labelling(self) -> Iterator[None]:
        """Within the block, an error that says that J is not definite names the nodes by label."""
        try:
            yield
        except NotPositiveDefiniteError as error:
            named = self.labelled(error)
            if self.subspace:
                named.args = (f"{named} {_remark(self.subspace, error)}",)
            raise named from None


def _remark(subspace: Subspace, error: NotPositiveDefiniteError) -> str:
    """What the constraints have to do with a J that isn't definite."""
    if error.kind == "semidefinite":
        return "The constraints don't hold that direction."
    if np.abs(subspace.rows @ error.witness).max() <= 1e-8 * np.abs(error.witness).max():
        return "Constraints can't make up for that."
    return (
        "The constraints Ax = e rule that direction out, but J must be semidefinite beyond them too. If it is definite "
        "within them, add a large enough multiple of AᵀA to J, which changes no answer."
    )
