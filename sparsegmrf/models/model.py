"""What every model has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers
from .._base.labels import Labels, as_labels
from .._base.matching import match_labels
from .._base.matrix import Symmetric, as_finite_csr, as_symmetric
from .._base.warn import warn, warn_ambiguous
from .._runtime.locks import Once
from ..errors import IllConditionedWarning, InvalidInputError
from ..gmrf import GMRF
from ..gmrf.normalisation import Normalisation, PseudoDeterminant
from ..gmrf.precision import Precision
from ..solvers.choice import as_solver
from ..solvers.constrained.subspace import Subspace
from ..solvers.interface import Solver
from .differences import by_complex_step, by_differences
from .hyperparameter import Hyperparameter, Values, checked_declaration, checked_values
from .pc import PCDistance, distance_of_spread


class Measured(NamedTuple):
    """A prior's measure, and a function that gives its log determinant's derivatives by these hyperparameters."""

    measure: PseudoDeterminant
    slopes: Callable[[Collection[str]], Values]


class LogDeterminant(NamedTuple):
    """A prior's log determinant under its constraints, its rank, and a function for its derivatives by name."""

    value: float
    rank: int
    gradient: Callable[[Collection[str]], Values]


class Basis(NamedTuple):
    """Coordinates z in which a fit keeps its digits: the nodes are x = matrix @ z, and z has this prior."""

    matrix: sp.csr_array
    prior: "Model"


class Model(ABC):
    """A family of zero-mean priors on fixed nodes. `field` gives the one for some values of its hyperparameters.

    All of a model's fields have one sparsity pattern, which is analysed once. To write a model, call this
    constructor and define `precision`. Define `null_space` too if J is singular, and `constraints` if it has any.
    `derivatives` is optional. A fit, a `Stack` and a `Kronecker` attach data through `projector`, which a subclass
    may replace too.

    Parameters
    ----------
    n_or_labels : int or sequence of distinct hashables
    hyperparameters : mapping from name to `Hyperparameter`
    sites : sequence of labels, optional
        The nodes that data attach to, if not all.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> class Pair(sg.models.Model):
    ...     def __init__(self):
    ...         super().__init__(["a", "b"], {"rho": sg.models.Hyperparameter(-1, 1)})
    ...     def precision(self, rho):
    ...         return [[1, -rho], [-rho, 1]]
    >>> Pair().field(rho=0.6).var()
    array([1.5625, 1.5625])
    """

    # The hyperparameter that only scales J, which a Kronecker product holds at 1.
    _scale = "precision"
    # Whether `_measure` has a better way than to factor the field.
    _knows_measure = False

    def __init__(
        self, n_or_labels: Any, hyperparameters: Mapping[str, Hyperparameter] | None = None, *, sites: Any = None
    ) -> None:
        self._labels, self._declared = as_labels(n_or_labels), checked_declaration(hyperparameters)
        if not len(self._labels):
            raise InvalidInputError(f"{type(self).__name__} needs at least one node.")
        self._sites = self._labels
        if sites is not None:
            self._site_nodes = self._labels.positions(sites, "sites", distinct=True)
            self._sites = self._labels.take(self._site_nodes)
        self._templates: dict[str | None, tuple[str | Solver, Precision]] = {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n} nodes; {', '.join(self._declared) or 'no hyperparameters'})"

    @property
    def n(self) -> int:
        """The number of nodes."""
        return len(self._labels)

    @property
    def labels(self) -> Labels:
        """The labels of its fields' nodes."""
        return self._labels

    @property
    def sites(self) -> Labels:
        """The ids by which data attach to it. Unless a model says otherwise, they are its labels."""
        return self._sites

    @property
    def hyperparameters(self) -> Mapping[str, Hyperparameter]:
        """Each hyperparameter's range, by name."""
        return MappingProxyType(self._declared)

    @abstractmethod
    def precision(self, **hyperparameters: Any) -> Any:
        """J, as a symmetric matrix in node order."""

    def null_space(self, **hyperparameters: Any) -> Any:
        """A basis of J's null space, of shape (n, k), or None if J is definite."""
        return None

    def constraints(self) -> Any:
        """A matrix A of shape (k, n) such that Ax = 0 for every field, or None."""
        return None

    def derivatives(self, **hyperparameters: Any) -> Mapping[str, Any]:
        """∂J/∂θ by name, as a matrix, or a list of them for a vector. Fitting takes differences for any left out."""
        return {}

    def field(self, *, solver: str | Solver = "auto", **hyperparameters: Any) -> GMRF:
        """The prior for these values. Fields made with one `solver`, the same name or object, share an analysis."""
        return self._field(self._checked(hyperparameters), solver)

    def projector(self, at: Any) -> sp.csr_array:
        """The matrix A, of shape (len(at), n), that picks these sites, for ``field.observe(y, A=A, ...)``.

        An id that is no site may match one as a whole number, as 2 matches "02", so long as that is one to one.
        """
        return self._projector(at, "at")

    def log_determinant(self, **hyperparameters: Any) -> LogDeterminant:
        """ln det J under the constraints, or for an improper prior the logarithm of the pseudo-determinant."""
        found = self._measured(self._checked(hyperparameters))
        return LogDeterminant(*found.measure, found.slopes)

    def precision_gradient(self, weights: sp.csr_array, names: Collection[str], /, **hyperparameters: Any) -> Values:
        """The derivatives of Σᵢⱼ weightsᵢⱼ Jᵢⱼ by these hyperparameters, for weights that have J's pattern."""
        return self._slopes(self._checked(hyperparameters), weights.data, names)

    def starting_values(self, A: sp.csr_array, variance: float | None) -> Values:
        """Hyperparameters at which the rows of Ax have about this variance. For None, any scale will do."""
        values = self._shape_start(np.flatnonzero(np.bincount(A.indices)) if A.nnz else np.arange(self.n))
        weights = abs(A).sum(axis=1)
        if variance is None or not weights.any():
            return values
        # A user's model doesn't say which hyperparameter is its scale, so take the one that the variance follows most.
        typical, powers = self._typical_variance(values), {}
        for name, kind in self.hyperparameters.items():
            if (kind.lower, kind.upper, kind.size) == (0, np.inf, None):
                powers[name] = np.log2(self._typical_variance(values | {name: 2 * values[name]}) / typical)
        scale = self._scale if self._scale in powers else max(powers, key=lambda name: abs(powers[name]), default=None)
        if scale is None or abs(powers[scale]) < 0.5:
            return values
        return values | {scale: values[scale] * (variance / np.mean(weights**2) / typical) ** (1 / powers[scale])}

    def pc_distance(self, name: str) -> PCDistance | None:
        """The distance from the base model along one hyperparameter, or None if it has no PC prior."""
        return distance_of_spread(name, self.hyperparameters[name])

    def _attached(self, at: Any, what: str) -> sp.csr_array:
        """What `projector` gives. Unless a subclass has its own, errors call the ids `what`."""
        if not self._overrides("projector"):
            return self._projector(at, what)
        return as_finite_csr(self.projector(at), f"{type(self).__name__}.projector()", self.n)

    def _overrides(self, method: str) -> bool:
        """Whether the caller's code has replaced this method, in the class or in the instance."""
        return method in vars(self) or is_overridden(type(self), method)

    def _check_overrides(self, user: str) -> None:
        """Object to changes that `user`, which builds on this model's matrices, would pass over."""
        kind = type(self).__name__
        for name, given in (("labels", self._labels), ("sites", self._sites)):
            shown = getattr(self, name)
            if shown is not given and list(shown) != list(given):
                raise InvalidInputError(
                    f"{kind}.{name} differs from what Model's constructor was given. Pass the {name} to that instead."
                )
        if self._overrides("field"):
            warn_ambiguous(
                f"{user} uses {kind}'s precision(), null_space() and constraints(), and never calls its field(). "
                "Move any change of the prior into those, and give the method another name."
            )

    def _projector(self, at: Any, what: str) -> sp.csr_array:
        if isinstance(at, str | tuple | set | dict) or not hasattr(at, "__len__") or getattr(at, "ndim", 1) != 1:
            raise InvalidInputError(f"{what} must be one list, array or column of ids, for a {type(self).__name__}.")
        return picking(self._site_nodes[match_labels(self._sites, at, what)], self.n)

    def _checked(self, given: Mapping[str, Any]) -> Values:
        return checked_values(self.hyperparameters, given, type(self).__name__)

    def _field(self, values: Values, solver: str | Solver = "auto") -> GMRF:
        if (tie := self.conditioning_fault()) is not None:
            warn(IllConditionedWarning(tie))
        precision = self._precision(values, solver)
        if solver == "auto":
            precision._variances = Once(self._variances(values))
        if precision.solver._perturbs:
            precision.knowing(self._root(values))
        known = partial(self._measure, values) if self._knows_measure else None
        normalisation = Normalisation(precision, partial(self.null_space, **values), known)
        return GMRF._of(precision, np.zeros(self.n), np.zeros(self.n), normalisation)

    def _precision(self, values: Values, solver: str | Solver = "auto") -> Precision:
        with np.errstate(all="ignore"):
            entries = self._entries(values)
        if not np.isfinite(entries).all():
            shown = ", ".join(f"{name}={value}" for name, value in values.items())
            raise InvalidInputError(f"The precision matrix of {type(self).__name__} overflows at {shown}.")
        return self._template(solver).with_matrix(self._pattern.with_data(entries))

    def _template(self, solver: str | Solver = "auto") -> Precision:
        """It holds the analysis. Of solvers given as objects only the latest is remembered, lest they pile up."""
        key = solver if isinstance(solver, str) else None
        found = self._templates.get(key)
        if found is None or found[0] != solver:
            method = as_solver(solver)._with_positions(self._labels.positions)
            found = self._templates[key] = solver, Precision(self._pattern, self._labels, method).within(self._subspace)
        return found[1]

    @cached_property
    def _site_nodes(self) -> Integers:
        return np.arange(self.n)

    @cached_property
    def _site_rows(self) -> sp.csr_array:
        """Takes the nodes to the field's values at the sites."""
        return picking(self._site_nodes, self.n)

    def fitting_basis(self) -> Basis | None:
        """For a model whose own nodes would cost a fit its digits."""
        return None

    def conditioning_fault(self) -> str | None:
        """What to tell the user, if two nodes are tied so tightly that J can't be factored."""
        return None

    @cached_property
    def _subspace(self) -> Subspace | None:
        if (given := self.constraints()) is None:
            return None
        A = as_finite_csr(given, f"{type(self).__name__}.constraints()", self.n)
        self._labels.require_order(given, f"{type(self).__name__}.constraints()", axis=-1)
        return Subspace(A, np.zeros(A.shape[0]))

    @cached_property
    def _pattern(self) -> Symmetric:
        """That of J at values so irregular that no entry vanishes by chance."""
        values = {}
        for number, (name, kind) in enumerate(self.hyperparameters.items()):
            free = np.sqrt(2.0 + number + np.arange(kind.size or 1) / np.pi) / 7
            values[name] = kind._value(free[0] if kind.size is None else free)
        return self._checked_matrix(self.precision(**values), "precision")

    def _checked_matrix(self, given: Any, method: str) -> Symmetric:
        name = f"{type(self).__name__}.{method}()"
        matrix = as_symmetric(given, name)
        if matrix.n != self.n:
            raise InvalidInputError(f"{name} must have a row for each of the {self.n} nodes, not {matrix.n}.")
        self._labels.require_order(given, name)
        return matrix

    def _entries(self, values: Values) -> Floats:
        """J's entries on `_pattern`."""
        return self._on_pattern(self.precision(**values), "precision")

    def _on_pattern(self, given: Any, method: str) -> Floats:
        matrix = self._checked_matrix(given, method)
        if matrix.has_pattern_of(self._pattern):
            return matrix.data
        rows, slots = matrix.rows(), self._pattern.find(matrix.rows(), matrix.indices)
        if (outside := np.flatnonzero((slots < 0) & (matrix.data != 0))).size:
            i, j = self._labels.name(rows[outside[0]]), self._labels.name(matrix.indices[outside[0]])
            raise InvalidInputError(
                f"A model keeps one pattern, but {type(self).__name__}.{method}() has an entry at ({i}, {j}) for "
                "some values only. Store a zero there for the others."
            )
        entries = np.zeros(len(self._pattern.indices))
        entries[slots[slots >= 0]] = matrix.data[slots >= 0]
        return entries

    def _measure(self, values: Values) -> PseudoDeterminant:
        """The log determinant and the rank, under the model's constraints."""
        return Normalisation(self._precision(values), partial(self.null_space, **values)).logdet_and_rank()

    def _variances(self, values: Values) -> Floats | None:
        """The prior's, where they are at hand."""
        return None

    def _root(self, values: Values) -> sp.csr_array | None:
        """A sparse B with J = BᵀB, where one is known and J isn't dominant anyway."""
        return None

    def _slopes(self, values: Values, weights: Floats, names: Collection[str]) -> Values:
        """The derivatives of Σ weights · entries."""
        given, found = self.derivatives(**values), {}
        for name in names:
            kind = self.hyperparameters[name]
            if name not in given:
                changes = by_differences(self._entries, values, name, kind)
            elif kind.size is None:
                changes = self._on_pattern(given[name], "derivatives")
            else:
                changes = np.array([self._on_pattern(matrix, "derivatives") for matrix in given[name]])
            found[name] = np.einsum("...i,i->...", changes, weights)
        return found

    def _measured(self, values: Values) -> Measured:
        if self._knows_measure:
            return Measured(
                self._measure(values), partial(by_complex_step, lambda at: self._measure(at).logdet, values)
            )
        normalisation = Normalisation(self._precision(values), partial(self.null_space, **values))

        def slopes(names: Collection[str]) -> Values:
            # tr(Σ ∂J) misses what a null space that turns with a hyperparameter adds to the pseudo-determinant.
            turning = [name for name in names if normalisation.is_improper() and self._turns(values, name)]
            steady = [name for name in names if name not in turning]
            found = self._slopes(values, normalisation.covariances(), steady) if steady else {}
            for name in turning:
                found[name] = by_differences(
                    lambda at: self._measure(at).logdet, values, name, self.hyperparameters[name]
                )
            return found

        return Measured(normalisation.logdet_and_rank(), slopes)

    def _turns(self, values: Values, name: str) -> bool:
        moved = by_differences(lambda at: sp.csr_array(self.null_space(**at)), values, name, self.hyperparameters[name])
        return any(change.count_nonzero() for change in (moved if self.hyperparameters[name].size else [moved]))

    def _typical_variance(self, values: Values) -> float:
        """A node's, to within a factor of ten or so."""
        diagonal = self._pattern.with_data(self._entries(values)).diagonal()[self._site_nodes]
        return float(np.exp(-np.log(diagonal[diagonal > 0]).mean())) if diagonal.any() else 1.0

    def _shape_start(self, nodes: Integers) -> Values:
        """Where fitting starts, apart from the scale, if data lie at these nodes."""
        return {name: kind._start() for name, kind in self.hyperparameters.items()}


def is_overridden(model: type[Model], method: str) -> bool:
    """Whether a class has this method from the caller's code, be that a subclass or a mixin."""
    owner = next(kind for kind in model.__mro__ if method in vars(kind))
    return not owner.__module__.startswith("sparsegmrf.")


def picking(nodes: Integers, n: int) -> sp.csr_array:
    return sp.csr_array((np.ones(len(nodes)), nodes, np.arange(len(nodes) + 1)), shape=(len(nodes), n))
