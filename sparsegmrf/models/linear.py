"""Bases for our own models, which write J's entries straight onto their pattern."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers, inner, offsets
from .._base.matrix import Symmetric, as_symmetric
from ..errors import InvalidInputError
from ..gmrf.normalisation import PseudoDeterminant
from .differences import by_complex_step
from .hyperparameter import Hyperparameter, Values
from .model import Model, is_overridden


class BuiltIn(Model):
    """A subclass defines `_pattern` and `_entries`."""

    def __init_subclass__(cls) -> None:
        # The closed forms that these models rest on would silently ignore the change.
        if any(is_overridden(cls, name) for name in ("precision", "null_space", "constraints")):
            raise TypeError("To change a model's matrices, subclass sparsegmrf.models.Model and call it from there.")
        if is_overridden(cls, "derivatives"):
            cls._slopes = Model._slopes  # type: ignore[method-assign]

    def precision(self, **hyperparameters: Any) -> sp.csr_array:
        """J, in canonical form, over read-only arrays."""
        return self._precision(self._checked(hyperparameters)).matrix.csr()

    def null_space(self, **hyperparameters: Any) -> sp.csc_array | None:
        """A basis of J's null space, of shape (n, k), or None if J is definite."""
        basis = self._flat(self._checked(hyperparameters))
        return None if basis is None or not basis.shape[1] else sp.csc_array(basis, copy=True)

    def _flat(self, values: Values) -> Any:
        return None

    def _slopes(self, values: Values, weights: Floats, names: Collection[str]) -> Values:
        return by_complex_step(lambda at: (self._entries(at) * weights).sum(), values, names)


class Linear(BuiltIn):
    """J = Σₖ cₖ Tₖ, where only the numbers cₖ depend on the hyperparameters."""

    @abstractmethod
    def _terms(self) -> Sequence[sp.sparray]:
        """The Tₖ, symmetric to rounding."""

    @abstractmethod
    def _coefficients(self, values: Values) -> Sequence[Any]: ...

    @cached_property
    def _laid_out(self) -> tuple[Symmetric, list[tuple[Integers | slice, Floats]]]:
        """The pattern, and each term's places in it and entries."""
        terms = [as_symmetric(term) for term in self._terms()]
        widest = pattern = max(terms, key=lambda term: len(term.data))
        places = [_places(term, pattern) for term in terms]
        if any(found is None for found in places):
            pattern = as_symmetric(sum((_ones(term) for term in terms if term is not widest), _ones(widest)))
            places = [_places(term, pattern) for term in terms]
        return pattern, [(found, term.data) for found, term in zip(places, terms, strict=True) if found is not None]

    @cached_property
    def _pattern(self) -> Symmetric:
        return self._laid_out[0]

    def _entries(self, values: Values) -> Floats:
        pattern, terms = self._laid_out
        coefficients = np.array(self._coefficients(values))
        entries = np.zeros(len(pattern.indices), coefficients.dtype)
        for coefficient, (places, term) in zip(coefficients, terms, strict=True):
            entries[places] += coefficient * term
        return entries

    def _slopes(self, values: Values, weights: Floats, names: Collection[str]) -> Values:
        sums = np.array([inner(weights[places], term) for places, term in self._laid_out[1]])
        return by_complex_step(lambda at: sums @ self._coefficients(at), values, names)


class Scaled(Linear):
    """J = precision · R, so that one determinant serves every value."""

    _knows_measure = True

    def _coefficients(self, values: Values) -> Sequence[Any]:
        return [values["precision"]]

    @cached_property
    def _unit_measure(self) -> PseudoDeterminant:
        return super()._measure({"precision": 1.0})

    def _measure(self, values: Values) -> PseudoDeterminant:
        logdet, rank = self._unit_measure
        return PseudoDeterminant(logdet + rank * np.log(values["precision"]), rank)


class Pencil(Linear):
    """A + tB. Where J is a product of these, their factor is sparser than J's and far better conditioned."""

    def __init__(self, A: sp.sparray, B: sp.sparray) -> None:
        super().__init__(A.shape[0], {"t": Hyperparameter()})
        self._matrices = A, B

    def _terms(self) -> Sequence[sp.sparray]:
        return self._matrices

    def _coefficients(self, values: Values) -> Sequence[Any]:
        return [1.0, values["t"]]


def banded(n: int, reach: int) -> Symmetric:
    """The pattern of the entries at most so far from the diagonal."""
    nodes = np.arange(n)
    first = np.maximum(nodes - reach, 0)
    counts = np.minimum(nodes + reach + 1, n) - first
    indptr = offsets(counts)
    if indptr[-1] >= 2**31:
        raise InvalidInputError(f"{n:,} nodes that each reach {reach:,} others give J too many entries.")
    indices = np.arange(indptr[-1]) + np.repeat(first - indptr[:-1], counts)
    return Symmetric(indptr.astype(np.int32), indices.astype(np.int32), np.ones(len(indices)))


def indicators(component: Integers, least: int = 1) -> sp.csr_array:
    """A row of ones for each component with at least so many nodes."""
    n = len(component)
    rows = sp.csc_array((np.ones(n), component, np.arange(n + 1)), shape=(component.max() + 1, n)).tocsr()
    return rows[np.flatnonzero(np.diff(rows.indptr) >= least)]


def as_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InvalidInputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def as_choice(value: Any, name: str, choices: range) -> int:
    if isinstance(value, bool) or np.ndim(value) or value not in choices:
        raise InvalidInputError(f"{name} must be one of {list(choices)}, not {value!r}.")
    return int(value)


def _ones(matrix: Symmetric) -> sp.csr_array:
    return matrix.with_data(np.ones(len(matrix.data), np.int8)).csr()


def _places(term: Symmetric, pattern: Symmetric) -> Integers | slice | None:
    """Where the pattern stores the term's entries, or None if it lacks some."""
    if term.has_pattern_of(pattern):
        return slice(None)
    numbers = pattern.with_data(np.arange(1, len(pattern.data) + 1, dtype=np.int32)).csr()
    found = numbers.multiply(_ones(term)).data
    return found - 1 if len(found) == len(term.data) else None
