"""A prior's log determinant, and the general way to find it: by a factorisation."""

from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..gmrf.normalisation import Normalisation
from .differences import by_differences
from .hyperparameter import Values

if TYPE_CHECKING:
    from .model import Model


class LogDeterminant(NamedTuple):
    """A prior's log determinant under its constraints, with its rank and its gradient.

    Attributes
    ----------
    value : float
        The logarithm of the product of J's nonzero eigenvalues, on the subspace that the constraints leave.
    rank : int
        The number of those eigenvalues.
    gradient : callable
        It takes some hyperparameters' names to a dict of the derivatives of `value` by them. It is a function, so that
        a derivative costs nothing until it is needed.
    """

    value: float
    rank: int
    gradient: Callable[[Collection[str]], Values]


def scaled_log_determinant(value: float, rank: int, precision: float) -> LogDeterminant:
    """That of precision · R, from the value and the rank of R."""
    return LogDeterminant(value + rank * np.log(precision), rank, lambda names: dict.fromkeys(names, rank / precision))


def factored_log_determinant(model: "Model", values: Values) -> LogDeterminant:
    """The gradient is tr(Σ ∂J), which takes one selected inverse."""
    normalisation = Normalisation(model._precision(values), partial(model.null_space, **values))

    def value_at(at: Values) -> float:
        return factored_log_determinant(model, at).value

    def gradient(names: Collection[str]) -> Values:
        # The trace misses what a null space that moves with a hyperparameter adds to the pseudo-determinant.
        moving = [name for name in names if normalisation.is_improper() and _moves_null_space(model, values, name)]
        found = {name: by_differences(value_at, values, name, model.hyperparameters[name]) for name in moving}
        if others := [name for name in names if name not in moving]:
            found |= model._hooks.precision_gradient(
                model._pattern.filled(normalisation.covariances()), others, **values
            )
        return found

    value, rank = normalisation.logdet_and_rank()
    return LogDeterminant(value, rank, gradient)


def _moves_null_space(model: "Model", values: Values, name: str) -> bool:
    kind = model.hyperparameters[name]
    changes = by_differences(lambda at: sp.csr_array(model.null_space(**at)), values, name, kind)
    return any(change.count_nonzero() for change in (changes if kind.size else [changes]))
