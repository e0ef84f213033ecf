"""The interface of a model: the hooks that a subclass may define, each with its general form."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self, cast, final

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.arrays import Floats, as_vector
from .._base.labels import Labels, Nodes, as_labels
from .._base.matching import match_labels
from .._base.matrix import MatrixLike, as_finite_csr
from .._base.warn import warn, warn_ambiguous
from .._runtime.locks import Once
from ..errors import IllConditionedWarning, InvalidInputError
from ..gmrf import GMRF
from ..gmrf.normalisation import Normalisation, PseudoDeterminant
from ..gmrf.precision import Precision
from ..solvers.choice import as_solver
from ..solvers.constrained.subspace import Subspace
from ..solvers.interface import Solver
from .arguments import Places
from .differences import by_differences, require_derivative
from .hyperparameter import Hyperparameter, Values, checked_declaration, checked_values, flattened, irregular_values
from .log_determinant import LogDeterminant, factored_log_determinant
from .overrides import CLOSED_FORMS, MATRIX_HOOKS, OPTIONAL_HOOKS, InheritedHooks, differs, settle_hooks
from .pattern import Pattern
from .pc import PC, SELDOM, PCDistance, Prior, distance_of_spread, node_spread, priors_of_spreads
from .sites import checked_sites, name_of, picking
from .starting import conditional_variance, node_variance, rescaled


class Basis(NamedTuple):
    """Coordinates z in which a fit keeps more digits than in a model's own nodes x.

    Attributes
    ----------
    matrix : csr_array, shape (n, n)
        The nodes are x = matrix @ z.
    prior : Model
        The prior of z, which has the same hyperparameters.
    """

    matrix: sp.csr_array
    prior: "Model"


class Model(ABC):
    """A family of zero-mean priors on fixed nodes, of which `field` gives the one for some hyperparameters.

    All of a model's fields have one sparsity pattern, which is analysed once. To write a model, call this constructor
    and define `precision`. Define `null_space` too if J is singular, `constraints` if it has any, and `projector` if
    data attach by something other than ids, such as coordinates. Every other hook has a general form, which a closed
    form may replace. A subclass that changes the matrices doesn't inherit closed forms, and gets the general ones.

    To replace `log_determinant`, `precision_gradient`, `starting_values`, `pc_distance`, `default_priors`,
    `fitting_basis`, `prior_variances` or `precision_root`, declare the class as ``class Mine(Model, hooks=True)``.
    Without that, members with those names are its own affair, and the package never calls them. A direct subclass of
    `Linear` needn't ask.

    Parameters
    ----------
    n_or_labels : int or sequence of distinct hashables
        The number of nodes, or their labels.
    hyperparameters : mapping from str to Hyperparameter, optional
        The range of each hyperparameter, by any name but "solver".
    sites : sequence of distinct hashables, optional
        The labels of the nodes that data attach to, if not all. With `site_projector` they may be any ids.
    site_projector : matrix of shape (len(sites), n), optional
        It takes the nodes to the field's values at the sites.
    scale : str, optional
        The hyperparameter that sets the size of the field and not its shape, which a `Kronecker` product holds at 1.
        By default it is "precision", if there is one.
    parts : mapping from str to Model, optional
        The models that this one is made of. A fit then gives `projector` a dict with each part's ids under its name,
        and a hyperparameter "part.name" may be given as ``part={"name": value}``.
    ill_conditioning : str, optional
        A message which says that J is too ill-conditioned to factor, and what to do about it. Every field warns with
        it, and a fit raises it unless `fitting_basis` avoids the loss.

    Notes
    -----
    `derivatives`, `coefficient_derivatives` and a PC distance's derivative are checked once against differences. Other
    closed forms are taken on trust, so compare yours with the general one, as in ``Model.log_determinant(model,
    **values)``.

    To change a model's matrices, subclass it. Setting such a method on one model that has closed forms raises a
    `TypeError`. A fit and a composite never call `field`, so they warn if a subclass has its own. Your class may have
    other members, such as `domain`, `sample` or `logdet`, and the package never calls them.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> class Pair(sg.models.Model):
    ...     def __init__(self):
    ...         super().__init__(["a", "b"], {"rho": sg.models.Hyperparameter(-1, 1)})
    ...
    ...     def precision(self, rho):
    ...         return [[1, -rho], [-rho, 1]]
    >>> Pair().field(rho=0.6).var()
    array([1.5625, 1.5625])
    """

    _defines_hooks: ClassVar[bool] = True
    _hook_definitions: ClassVar[dict[str, Any]]
    # For a model with a vector at each id, the names of its components.
    _component_labels: Labels | None = None
    # Whether it has several scales, which a Kronecker product then takes in place of its own.
    _sets_product_scale = False

    def __init__(
        self,
        n_or_labels: Nodes,
        hyperparameters: Mapping[str, Hyperparameter] | None = None,
        *,
        sites: Iterable[Hashable] | None = None,
        site_projector: MatrixLike | None = None,
        scale: str | None = None,
        parts: "Mapping[str, Model] | None" = None,
        ill_conditioning: str | None = None,
    ) -> None:
        self._labels = as_labels(n_or_labels)
        self._declared = checked_declaration(hyperparameters)
        if not len(self._labels):
            raise InvalidInputError(f"{type(self).__name__} needs at least one node.")
        self._sites, self._site_matrix = checked_sites(self._labels, sites, site_projector)
        if scale is not None and scale not in self._declared:
            raise InvalidInputError(f"scale must be one of the hyperparameters {list(self._declared)}, not {scale!r}.")
        self._scale_name = "precision" if scale is None else scale
        self._named_parts = checked_parts(parts or {}, type(self).__name__)
        inherited = (part._ill_conditioning for part in self._named_parts.values())
        self._ill_conditioning: str | None = ill_conditioning or next(filter(None, inherited), None)
        self._templates: dict[str | None, tuple[str | Solver, Precision]] = {}

    def __init_subclass__(cls, hooks: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._defines_hooks = hooks
        asking = [kind for kind in cls.__mro__ if vars(kind).get("_defines_hooks")]
        cls._hook_definitions = settle_hooks(cls, Model, {author for kind in asking for author in kind.__mro__})

    def __setattr__(self, name: str, value: Any) -> None:
        # The class's closed forms would go on describing the old matrices.
        if name in MATRIX_HOOKS and any(map(self._overrides, CLOSED_FORMS)):
            raise TypeError(f"{type(self).__name__}.{name} can't be set on one model. Define it in a subclass.")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n} nodes; {', '.join(self._declared) or 'no hyperparameters'})"

    @property
    def n(self) -> int:
        """The number of nodes."""
        return len(self._labels)

    @property
    def labels(self) -> Labels:
        """The labels of the nodes of the model's fields."""
        return self._labels

    @property
    def sites(self) -> Labels:
        """The ids by which data attach, and at which a fit reports the effect. By default they are the labels."""
        return self._sites

    # Unlike a property, this lets a subclass assign to the name.
    @cached_property
    def site_projector(self) -> sp.csr_array:
        """The matrix of shape (len(sites), n) that takes the nodes to the field's values at the sites."""
        return self._site_rows()

    @property
    def hyperparameters(self) -> Mapping[str, Hyperparameter]:
        """The range of each hyperparameter, by name."""
        return MappingProxyType(self._declared)

    def field(self, /, *, solver: str | Solver = "auto", **hyperparameters: ArrayLike | Mapping[str, Any]) -> GMRF:
        """Build the prior for these hyperparameters.

        Parameters
        ----------
        solver : str or Solver
            Fields that are made with one solver, the same name or object, share a symbolic analysis.
        **hyperparameters
            A value for each one that has no default.

        Returns
        -------
        GMRF
            A field with mean zero and the model's constraints. Nothing is factored until a query needs it. If the
            constraints leave flat directions, it has a density, normalised by its rank, but no variances or draws
            until data pin those down.

        Raises
        ------
        InvalidInputError
            If a hyperparameter is unknown, missing or out of its range.
        """
        return self._field(self._checked(hyperparameters), solver)

    @abstractmethod
    def precision(self, /, **hyperparameters: Any) -> Any:
        """Build the precision J, whose pattern must not depend on the hyperparameters, though entries may be zero.

        Parameters
        ----------
        **hyperparameters
            Their values, by name.

        Returns
        -------
        matrix of shape (n, n)
            A symmetric matrix in node order. A built-in model gives a `csr_array` over read-only arrays.
        """

    def null_space(self, /, **hyperparameters: Any) -> Any:
        """Give the directions in which the prior is flat.

        Parameters
        ----------
        **hyperparameters
            Their values, by name.

        Returns
        -------
        matrix of shape (n, k) or None
            A basis of J's null space, or None if J is definite.
        """
        return None

    def constraints(self) -> Any:
        """Give the linear constraints that every field of the model obeys.

        Returns
        -------
        matrix of shape (k, n) or None
            The A for which Ax = 0, or None if there is no constraint.
        """
        return None

    def projector(self, at: Places) -> sp.csr_array:
        """Build the matrix that attaches data to the nodes, for ``field.observe(y, A=A, ...)`` and for a fit.

        A model may define it to take something other than ids. A fit passes one column as a Series, and several
        columns, such as coordinates, as an array of shape (m, d).

        Parameters
        ----------
        at : sequence of length m
            Ids from `sites`. An id that is no site may match one as a whole number, as 2 matches "02", so long as
            that is one to one.

        Returns
        -------
        csr_array, shape (m, n)
            The A for which Ax is the field at these places.

        Raises
        ------
        InvalidInputError
            If an id is missing, unknown or ambiguous.
        """
        if isinstance(at, str | tuple | set | dict) or not hasattr(at, "__len__") or getattr(at, "ndim", 1) != 1:
            raise InvalidInputError(f"at must be one list, array or column of ids, for a {type(self).__name__}.")
        positions = match_labels(self._sites, at, name_of(at))
        return picking(positions, self.n) if self._site_matrix is None else self._site_matrix[positions]

    def log_determinant(self, /, **hyperparameters: Any) -> LogDeterminant:
        """Compute ln det J under the constraints, which for an improper prior is that of the pseudo-determinant.

        The general form costs a factorisation, and its gradient a selected inverse.

        Parameters
        ----------
        **hyperparameters
            Their values, by name.

        Returns
        -------
        LogDeterminant
            The value, the rank and a function for the gradient.
        """
        return factored_log_determinant(self, self._checked(hyperparameters))

    def derivatives(self, /, **hyperparameters: Any) -> Mapping[str, Any]:
        """Give the exact derivatives ∂J/∂θ, for the general form of `precision_gradient`.

        Parameters
        ----------
        **hyperparameters
            Their values, by name.

        Returns
        -------
        mapping from str to matrix
            A matrix for each hyperparameter, or a list of them for a vector. Any may be left out.
        """
        return {}

    def precision_gradient(self, weights: MatrixLike, names: Collection[str], /, **hyperparameters: Any) -> Values:
        """Differentiate Σᵢⱼ weightsᵢⱼ Jᵢⱼ, which is all that a fit needs of ∂J/∂θ.

        The general form uses `derivatives`, and central differences of J for the hyperparameters that those leave out.

        Parameters
        ----------
        weights : matrix of shape (n, n)
            A fit passes a `csr_array` with J's pattern.
        names : collection of str
            The hyperparameters by which to differentiate.
        **hyperparameters
            The values of all of them, by name.

        Returns
        -------
        dict
            A number for each name, or an array for a vector.
        """
        values = self._checked(hyperparameters)
        on_pattern = self._pattern.gather(weights)
        given = self._derivative_entries(values, names) if self._gives_derivatives else {}
        found = {}
        for name in names:
            kind = self.hyperparameters[name]
            changes = given[name] if name in given else by_differences(self._entries, values, name, kind)
            found[name] = np.einsum("...i,i->...", changes, on_pattern)
        return found

    def starting_values(self, A: sp.csr_array, variance: float | None) -> Values:
        """Choose the hyperparameters at which a fit starts.

        The general form takes each default, or the middle of each range, and then sets the scale from J's diagonal.

        Parameters
        ----------
        A : csr_array, shape (m, n)
            The projector of the data.
        variance : float or None
            The variance that the rows of Ax should roughly have. For None, any scale will do.

        Returns
        -------
        dict
            A value for every hyperparameter, inside its range.
        """
        values = {name: kind._start() for name, kind in self.hyperparameters.items()}
        wanted = node_variance(A, variance)
        return values if wanted is None else rescaled(self, values, wanted)

    def pc_distance(self, name: str) -> PCDistance | None:
        """Give the distance from the base model, on which a penalised-complexity (PC) prior rests.

        The general form knows the standard deviation of a positive "precision", "sigma", "variance" or "size".

        Parameters
        ----------
        name : str
            The hyperparameter along which the distance runs.

        Returns
        -------
        PCDistance or None
            The distance, or None if this hyperparameter has no PC prior.
        """
        return distance_of_spread(name, self.hyperparameters[name])

    def default_priors(self, A: sp.csr_array, spread: float) -> Mapping[str, Prior]:
        """Give the proper priors that a fit with ``method="inla"`` uses where the caller gives none.

        The general form gives a PC prior to a positive "precision", "sigma", "variance" or "size". For the model's
        scale, it takes the units from J's diagonal.

        Parameters
        ----------
        A : csr_array, shape (m, n)
            The projector of the data.
        spread : float
            A standard deviation that the rows of Ax should seldom exceed. It follows the units of the data.

        Returns
        -------
        mapping from str to PC or callable
            What ``priors=`` takes, by the model's own names. A fit gives a bounded number that is left out a uniform
            prior, and asks the caller for any other.
        """
        sigma = node_spread(A, spread)
        priors = priors_of_spreads(self.hyperparameters, sigma)
        if self._scale_name in priors:
            at_one = self._hooks.starting_values(A, None) | {self._scale_name: np.float64(1)}
            priors[self._scale_name] = PC(sigma / conditional_variance(self, at_one) ** 0.5, SELDOM)
        return priors

    def fitting_basis(self) -> Basis | None:
        """Give better-conditioned coordinates, for a model whose own nodes would cost a fit its digits.

        Returns
        -------
        Basis or None
            The coordinates and their prior, or None to fit in the nodes themselves.
        """
        return None

    def prior_variances(self, /, **hyperparameters: Any) -> Floats | None:
        """Give the nodes' variances if they are known, which spares ``field.var()`` a selected inverse.

        Parameters
        ----------
        **hyperparameters
            Their values, by name.

        Returns
        -------
        ndarray of shape (n,) or None
            The variances under the constraints, or None if they must be computed.
        """
        return None

    def precision_root(self, /, **hyperparameters: Any) -> sp.csr_array | None:
        """Give a sparse square root of J, with which an iterative solver can draw where J isn't diagonally dominant.

        Parameters
        ----------
        **hyperparameters
            Their values, by name.

        Returns
        -------
        csr_array of shape (k, n) or None
            A matrix B with J = BᵀB, or None if none is known.
        """
        return None

    def _unresolved(self, A: sp.csr_array, values: Values) -> dict[str, str]:
        """What is wrong with each hyperparameter that asks for more detail than the nodes under these data can hold."""
        return {}

    @property
    def _site_levels(self) -> dict[str, Labels]:
        """The named sets of which the sites may be every combination."""
        return {name: part.sites for name, part in self._named_parts.items()}

    def _for_new_ids(self, ids: Labels) -> "Model | None":
        """The same model on other ids, if its ids are independent of each other and alike."""
        return None

    def _basis_for_data(self, A: sp.csr_array) -> Basis | None:
        """A basis that depends on the projector of the data, to be used in place of `fitting_basis`."""
        return None

    # The rest checks what the hooks return, for the package's own use. No subclass overrides any of it.

    @property
    def _hooks(self) -> Self:
        """The object through which the package calls the optional hooks."""
        return self if self._defines_hooks else cast(Self, InheritedHooks(self, self._hook_definitions))

    @final
    def _site_rows(self) -> sp.csr_array:
        return picking(np.arange(self.n), self.n) if self._site_matrix is None else self._site_matrix.copy()

    @final
    def _checked(self, given: Mapping[str, Any]) -> Values:
        declared = self.hyperparameters
        is_nested = self._named_parts and given.keys() != declared.keys()
        return checked_values(declared, flattened(given) if is_nested else given, type(self).__name__)

    @final
    def _overrides(self, hook: str) -> bool:
        """Whether the class or the instance has replaced the general form of this hook."""
        if hook in OPTIONAL_HOOKS and not self._defines_hooks:
            return self._hook_definitions[hook] is not vars(Model)[hook]
        return hook in vars(self) or differs(type(self), Model, hook)

    @final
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

    @final
    def _attached(self, at: Any) -> sp.csr_array:
        """What `projector` gives, checked."""
        rows = self.projector(at)
        if not self._overrides("projector"):
            return rows
        return as_finite_csr(rows, f"{type(self).__name__}.projector()", self.n)

    @final
    def _field(self, values: Values, solver: str | Solver = "auto") -> GMRF:
        kind = type(self).__name__
        if self._ill_conditioning:
            warn(IllConditionedWarning(self._ill_conditioning))
        precision = self._precision(values, solver)
        if solver == "auto" and (variances := self._hooks.prior_variances(**values)) is not None:
            precision._variances = Once(as_vector(variances, self.n, f"{kind}.prior_variances()"))
        if precision.solver._perturbs and (root := self._hooks.precision_root(**values)) is not None:
            precision.set_terms(as_finite_csr(root, f"{kind}.precision_root()", self.n))
        # The general form would factor J a second time, beside the field's own factor.
        known = partial(self._pseudo_determinant, values) if self._overrides("log_determinant") else None
        normalisation = Normalisation(precision, partial(self.null_space, **values), known)
        return GMRF._of(precision, np.zeros(self.n), np.zeros(self.n), normalisation)

    @final
    def _pseudo_determinant(self, values: Values) -> PseudoDeterminant:
        found = self._hooks.log_determinant(**values)
        return PseudoDeterminant(found.value, found.rank)

    @final
    def _precision(self, values: Values, solver: str | Solver = "auto") -> Precision:
        """J with the constraints and the solver."""
        return self._template(self._pattern, solver).with_matrix(self._pattern.matrix.with_data(self._entries(values)))

    @final
    def _template(self, pattern: Pattern, solver: str | Solver = "auto") -> Precision:
        """The holder of the symbolic analysis that all of this model's fields share."""
        # Of the solvers that are given as objects only the latest is remembered, lest they pile up.
        key = solver if isinstance(solver, str) else None
        found = self._templates.get(key)
        if found is None or found[0] != solver or found[1].matrix is not pattern.matrix:
            method = as_solver(solver)._with_positions(self._labels.positions)
            template = Precision(pattern.matrix, self._labels, method).within(self._subspace)
            found = self._templates[key] = (solver, template)
        return found[1]

    @final
    def _entries(self, values: Values) -> Floats:
        """J's entries on `_pattern`."""
        with np.errstate(all="ignore"):
            J = self.precision(**values)
        return self._pattern.entries_of(J, self._labels, f"{type(self).__name__}.precision()")

    @final
    def _derivative_entries(self, values: Values, names: Collection[str]) -> dict[str, Floats]:
        """Those of these derivatives that `derivatives` gives, on `_pattern`."""
        entries_of = partial(self._pattern.entries_of, labels=self._labels, name=f"{type(self).__name__}.derivatives()")
        return {
            name: entries_of(given) if self.hyperparameters[name].size is None else np.array([*map(entries_of, given)])
            for name, given in self.derivatives(**values).items()
            if name in names
        }

    @cached_property
    def _gives_derivatives(self) -> bool:
        """They are checked against differences, once."""
        values = irregular_values(self.hyperparameters)
        for name, claimed in self._derivative_entries(values, values).items():
            differences = by_differences(self._entries, values, name, self.hyperparameters[name])
            what = f"{type(self).__name__}.derivatives()[{name!r}]"
            require_derivative(claimed, differences, np.abs(self._entries(values)).max(), what)
        return self._overrides("derivatives")

    @cached_property
    def _pattern(self) -> Pattern:
        values = irregular_values(self.hyperparameters)
        return Pattern.of(self.precision(**values), self._labels, f"{type(self).__name__}.precision()")

    @cached_property
    def _subspace(self) -> Subspace | None:
        if (given := self.constraints()) is None:
            return None
        A = as_finite_csr(given, f"{type(self).__name__}.constraints()", self.n)
        self._labels.require_order(given, f"{type(self).__name__}.constraints()", axis=-1)
        return Subspace(A, np.zeros(A.shape[0]))


def checked_parts(parts: Mapping[str, Model], owner: str) -> dict[str, Model]:
    for name, part in parts.items():
        if not isinstance(part, Model):
            raise InvalidInputError(f"{owner}'s part {name!r} must be a Model, not a {type(part).__name__}.")
    return dict(parts)
