"""Models whose precision matrix is a linear combination of fixed matrices."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.arrays import Floats, Integers, as_floats, inner
from .._base.matrix import MatrixLike, Symmetric, as_symmetric
from ..errors import InvalidInputError
from .differences import by_differences, require_derivative
from .hyperparameter import Hyperparameter, Values, irregular_values
from .log_determinant import LogDeterminant, scaled_log_determinant
from .model import Model
from .pattern import Pattern, checked_matrix


class _Term(NamedTuple):
    """A term's entries, and their places in J's pattern."""

    places: Integers | slice
    entries: Floats


class Linear(Model, hooks=True):
    """The base class for J = Σₖ cₖ Tₖ, where only the numbers cₖ depend on the hyperparameters.

    A subclass defines `precision_terms` and `precision_coefficients`, and any other hook of `Model` but `precision`.
    The terms are checked and laid on one pattern once. After that, J or its whole gradient costs one pass over their
    entries.

    Parameters
    ----------
    n_or_labels : int or sequence of distinct hashables
        The number of nodes, or their labels.
    hyperparameters : mapping from str to Hyperparameter, optional
        The range of each hyperparameter, by name.
    sites : sequence of distinct hashables, optional
        As for `Model`.
    site_projector : matrix of shape (len(sites), n), optional
        As for `Model`.
    scale : str, optional
        As for `Model`.
    parts : mapping from str to Model, optional
        As for `Model`.
    ill_conditioning : str, optional
        As for `Model`.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> class Pair(sg.models.Linear):
    ...     def precision_terms(self):
    ...         return [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    ...
    ...     def precision_coefficients(self, rho):
    ...         return [1, -rho]
    >>> Pair(2, {"rho": sg.models.Hyperparameter(-1, 1)}).field(rho=0.6).var()
    array([1.5625, 1.5625])
    """

    def __init_subclass__(cls, hooks: bool | None = None, **options: Any) -> None:
        # This class is as new as the hooks, but the built-in models that stand on it are older.
        super().__init_subclass__(hooks=Linear in cls.__bases__ if hooks is None else hooks, **options)

    @abstractmethod
    def precision_terms(self) -> Sequence[MatrixLike]:
        """Give the matrices Tₖ, which are asked for once.

        Returns
        -------
        sequence of matrices of shape (n, n)
            Each must be symmetric, but needn't be definite.
        """

    @abstractmethod
    def precision_coefficients(self, /, **hyperparameters: Any) -> ArrayLike:
        """Give the numbers cₖ.

        Parameters
        ----------
        **hyperparameters
            The values of all of them, which are real and within their ranges.

        Returns
        -------
        array_like
            One number for each term.
        """

    def coefficient_derivatives(self, /, **hyperparameters: Any) -> Mapping[str, ArrayLike]:
        """Give the exact derivatives ∂cₖ/∂θ, in place of central differences, which are right to about ten digits.

        Parameters
        ----------
        **hyperparameters
            The values of all of them, by name.

        Returns
        -------
        mapping from str to array_like
            For each hyperparameter one number for each term, or for a vector a row of those for each of its
            elements. Any hyperparameter may be left out.
        """
        return {}

    def precision(self, /, **hyperparameters: Any) -> sp.csr_array:
        values = self._checked(hyperparameters)
        pattern, terms = self._laid_out
        entries = np.zeros(pattern.size)
        with np.errstate(all="ignore"):
            for coefficient, term in zip(self._checked_coefficients(values), terms, strict=True):
                entries[term.places] += coefficient * term.entries
        return pattern.precision(entries, self, values)

    def precision_gradient(self, weights: MatrixLike, names: Collection[str], /, **hyperparameters: Any) -> Values:
        values = self._checked(hyperparameters)
        pattern, terms = self._laid_out
        on_pattern = pattern.gather(weights)
        sums = np.array([inner(on_pattern[term.places], term.entries) for term in terms])
        given = self._given_derivatives(values) if self._gives_coefficient_derivatives else {}
        return {name: (given[name] if name in given else self._differences(values, name)) @ sums for name in names}

    def _given_derivatives(self, values: Values) -> dict[str, Floats]:
        count = len(self._laid_out[1])
        return {
            name: _with_shape(given, (*np.shape(values[name]), count), self._derivative_named(name))
            for name, given in self.coefficient_derivatives(**values).items()
            if name in values
        }

    @cached_property
    def _gives_coefficient_derivatives(self) -> bool:
        """They are checked against differences, once."""
        values = irregular_values(self.hyperparameters)
        given = self._given_derivatives(values)
        for name, claimed in given.items():
            size = self._checked_coefficients(values)
            require_derivative(claimed, self._differences(values, name), size, self._derivative_named(name))
        return bool(given)

    def _differences(self, values: Values, name: str) -> Floats:
        return by_differences(self._checked_coefficients, values, name, self.hyperparameters[name])

    def _derivative_named(self, name: str) -> str:
        return f"{type(self).__name__}.coefficient_derivatives()[{name!r}]"

    def _checked_coefficients(self, values: Values) -> Floats:
        what = f"{type(self).__name__}.precision_coefficients()"
        return _with_shape(self.precision_coefficients(**values), (len(self._laid_out[1]),), what)

    @cached_property
    def _laid_out(self) -> tuple[Pattern, list[_Term]]:
        what = f"{type(self).__name__}.precision_terms()"
        terms = [checked_matrix(term, self._labels, f"{what}[{k}]") for k, term in enumerate(self.precision_terms())]
        if not terms:
            raise InvalidInputError(f"{what} must give at least one matrix.")
        widest = pattern = max(terms, key=lambda term: len(term.data))
        places = [_places(term, pattern) for term in terms]
        if any(found is None for found in places):
            pattern = as_symmetric(sum((_ones(term) for term in terms if term is not widest), _ones(widest)))
            places = [_places(term, pattern) for term in terms]
        laid = [_Term(found, term.data) for found, term in zip(places, terms, strict=True) if found is not None]
        return Pattern(pattern), laid


class Scaled(Linear):
    """J = precision · R, so that one factorisation gives the log determinant for every value."""

    def precision_coefficients(self, /, **hyperparameters: Any) -> ArrayLike:
        return [hyperparameters["precision"]]

    def coefficient_derivatives(self, /, **hyperparameters: Any) -> Mapping[str, ArrayLike]:
        return {"precision": [1.0]}

    def log_determinant(self, /, **hyperparameters: Any) -> LogDeterminant:
        return scaled_log_determinant(*self._factored_once, self._checked(hyperparameters)["precision"])

    @cached_property
    def _factored_once(self) -> tuple[float, int]:
        found = super().log_determinant(precision=1.0)
        return found.value, found.rank


class Pencil(Linear):
    """A + tB. Where J is a product of these, their factor is sparser than J's and far better conditioned."""

    def __init__(self, A: sp.sparray, B: sp.sparray) -> None:
        super().__init__(A.shape[0], {"t": Hyperparameter()})
        self._matrices = (A, B)

    def precision_terms(self) -> Sequence[MatrixLike]:
        return self._matrices

    def precision_coefficients(self, /, **hyperparameters: Any) -> ArrayLike:
        return [1.0, hyperparameters["t"]]

    def coefficient_derivatives(self, /, **hyperparameters: Any) -> Mapping[str, ArrayLike]:
        return {"t": [0.0, 1.0]}


def _with_shape(given: ArrayLike, shape: tuple[int, ...], name: str) -> Floats:
    numbers = as_floats(given, name)
    if numbers.shape != shape:
        raise InvalidInputError(
            f"{name} must have the shape {shape}, with a number for each term, not {numbers.shape}."
        )
    return numbers


def _ones(matrix: Symmetric) -> sp.csr_array:
    # With booleans, a sum of any number of patterns can't wrap around to zero.
    return matrix.with_data(np.ones(len(matrix.data), bool)).csr()


def _places(term: Symmetric, pattern: Symmetric) -> Integers | slice | None:
    """Where the pattern stores the term's entries, or None if it lacks some."""
    if term.has_pattern_of(pattern):
        return slice(None)
    numbers = pattern.with_data(np.arange(1, len(pattern.data) + 1, dtype=np.int32)).csr()
    found = numbers.multiply(_ones(term)).data
    return found - 1 if len(found) == len(term.data) else None
