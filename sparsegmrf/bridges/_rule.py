"""The values and gradients behind both bridges, on NumPy arrays.

The gradient of ln det J with respect to J's stored entries is Σ there, which is one selected inverse. For a model's
hyperparameters it is contracted with ∂J. Where J isn't positive definite, ln det J is −inf and its gradient 0, so
that a sampler rejects the point and goes on.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats
from .._base.labels import as_labels
from .._base.matrix import as_csr, as_symmetric
from .._native.patterns import add_outer
from .._native.symmetry import mirror_of
from .._runtime.accuracy import collect_accuracy_warnings
from .._runtime.locks import SharedLock
from ..errors import InvalidInputError, NotPositiveDefiniteError
from ..gmrf.observations import LOG_TWO_PI
from ..gmrf.precision import Precision
from ..models import Model
from ..models.hyperparameter import Values
from ..models.pattern import PrecisionOverflowError
from ..solvers.choice import as_solver
from ..solvers.interface import Solver

# Relative to √(JᵢᵢJⱼⱼ). It lets a check by finite differences move one entry, and catches a missing triangle.
_ASYMMETRY = 1e-3
_MOST_REFINEMENTS = 60


class Prepared:
    """A symmetric pattern with its analysis. It remembers the factor of the last values.

    Attributes
    ----------
    rows, columns : ndarray
        Of each stored entry, in the order that values have.
    """

    def __init__(self, pattern: Any, solver: str | Solver = "auto") -> None:
        if not sp.issparse(pattern):
            raise InvalidInputError(f"pattern must be a SciPy sparse matrix, not a {type(pattern).__name__}.")
        given = as_csr(pattern, "pattern")
        given.data[:] = 1.0
        if given.shape[0] == given.shape[1] and not (stored := given.diagonal()).all():
            raise InvalidInputError(
                f"pattern must store the whole diagonal, but lacks that of row {np.argmin(stored)}."
            )
        matrix = as_symmetric(given, "pattern")
        self.rows, self.columns = matrix.rows(), matrix.indices.copy()
        # A sampler factors at every step.
        self._template = Precision(matrix, as_labels(matrix.n), as_solver(solver, uses=1000))
        self._mirror = mirror_of(matrix)
        self._diagonal = np.flatnonzero(self.rows == self.columns)
        self._lock = SharedLock()
        self._last: tuple[Floats, Precision | float] | None = None

    def __repr__(self) -> str:
        return f"Prepared({len(self._diagonal)} nodes, {len(self.rows)} entries)"


def require_symmetry(pattern: Prepared, values: Floats) -> None:
    if (k := _lopsided(pattern, values)) is not None:
        i, j = pattern.rows[k], pattern.columns[k]
        raise InvalidInputError(
            f"values must be symmetric, but J[{i}, {j}] is {values[k]} and J[{j}, {i}] is "
            f"{values[pattern._mirror[k]]}. They hold both triangles, in canonical CSR order."
        )


def logdet(pattern: Prepared, values: Floats) -> float:
    """NaN for values that aren't finite and symmetric."""
    found = _factored(pattern, values)
    return found.logdet() if isinstance(found, Precision) else found


def logdet_and_gradient(pattern: Prepared, values: Floats) -> tuple[float, Floats]:
    found = _factored(pattern, values)
    if not isinstance(found, Precision):
        return found, np.zeros(len(values))
    with collect_accuracy_warnings():
        return found.logdet(), found.covariances()


def solve(pattern: Prepared, values: Floats, b: Floats) -> Floats:
    """With J as given. Only its symmetric part is factored, and refinement makes up for any other."""
    found = _factored(pattern, values)
    if isinstance(found, Precision) and np.isfinite(b).all():
        x, rest = found.solve(b), found.matrix.with_data(values - found.matrix.data).csr()
        if not rest.data.any():
            return x
        change, size = x, np.inf
        for _ in range(_MOST_REFINEMENTS):
            change, before = -found.solve(rest @ change), size
            x, size = x + change, np.abs(change).max(initial=0)
            if size <= 1e-16 * np.abs(x).max(initial=0):
                return x
            if size > before:
                break
    return np.full(b.shape, np.nan)


def model_logpdf(model: Model, given: Values, x: Floats) -> tuple[float, Floats, Values]:
    """A model's log density at x, and its gradients by x and by the hyperparameters."""
    rejected = -np.inf, np.zeros(len(x)), {name: np.zeros(np.shape(value)) for name, value in given.items()}
    with collect_accuracy_warnings(), np.errstate(all="ignore"):
        try:
            values = model._checked(given)
        except InvalidInputError:
            return rejected
        try:
            precision = model._precision(values)
        except PrecisionOverflowError:
            return rejected
        if not np.isfinite(x).all():
            return rejected
        if precision.subspace and not precision.subspace.contains(x[None], precision.spread())[0]:
            return rejected
        try:
            determinant = model.log_determinant(**values)
        except NotPositiveDefiniteError:
            return rejected
        pull = precision.matrix.csr() @ x
        outer = add_outer(precision.matrix, np.zeros(model._pattern.size), x, x)
        direct = model.precision_gradient(model._pattern.filled(outer), given, **values)
        through_determinant = determinant.gradient(given)
        gradient = {name: 0.5 * (through_determinant[name] - direct[name]) for name in given}
        return 0.5 * (determinant.value - determinant.rank * LOG_TWO_PI - (x * pull).sum()), -pull, gradient


def _lopsided(pattern: Prepared, values: Floats) -> int | None:
    root = np.sqrt(np.abs(values[pattern._diagonal]))
    with np.errstate(all="ignore"):
        excess = np.abs(values - values[pattern._mirror]) > _ASYMMETRY * root[pattern.rows] * root[pattern.columns]
    return int(np.argmax(excess)) if excess.any() else None


def _factored(pattern: Prepared, values: Floats) -> Precision | float:
    with pattern._lock.writing():
        if pattern._last is None or not np.array_equal(pattern._last[0], values):
            pattern._last = None
            pattern._last = values.copy(), _factor(pattern, values)
        return pattern._last[1]


def _factor(pattern: Prepared, values: Floats) -> Precision | float:
    if not np.isfinite(values).all() or _lopsided(pattern, values) is not None:
        return np.nan
    template = pattern._template
    precision = template.with_matrix(template.matrix.with_data(0.5 * values + 0.5 * values[pattern._mirror]))
    try:
        precision.factor()
    except NotPositiveDefiniteError:
        return -np.inf
    return precision
