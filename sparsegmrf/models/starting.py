"""Starting values for a model's hyperparameters, which follow the units of the data."""

from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Integers
from .hyperparameter import Values

if TYPE_CHECKING:
    from .model import Model

# A hyperparameter serves as the scale only if the variance follows at least this power of it.
_LEAST_POWER = 0.5


def node_variance(A: sp.csr_array, variance: float | None) -> float | None:
    """The variance of a node at which the rows of Ax have about this one, or None if any will do."""
    weights = abs(A).sum(axis=1)
    if variance is None or not weights.any():
        return None
    return variance / np.mean(weights**2)


def starting_precision(A: sp.csr_array, variance: float | None, unit_variance: float = 1.0) -> np.float64:
    """For a model whose nodes have about the variance unit_variance / precision."""
    wanted = node_variance(A, variance)
    return np.float64(1 if wanted is None else unit_variance / wanted)


def nodes_with_data(A: sp.csr_array) -> Integers:
    """All nodes count if there are no data."""
    return np.flatnonzero(np.bincount(A.indices)) if A.nnz else np.arange(A.shape[1])


def conditional_variance(model: "Model", values: Values) -> float:
    """The geometric mean of the sites' variances given all other nodes, as a rough guide to their own."""
    diagonal = model._pattern.matrix.with_data(model._entries(values)).diagonal()[model._site_rows().indices]
    return float(np.exp(-np.log(diagonal[diagonal > 0]).mean())) if diagonal.any() else 1.0


def rescaled(model: "Model", values: Values, variance: float) -> Values:
    """These values, with the model's scale set so that a node has about this variance."""
    typical = conditional_variance(model, values)
    candidates = [name for name, kind in model.hyperparameters.items() if kind._is_positive_number()]
    if model._scale_name in candidates:
        candidates = [model._scale_name]
    # If the model doesn't name its scale, that is the hyperparameter which the variance follows most.
    doubled = {name: conditional_variance(model, values | {name: 2 * values[name]}) for name in candidates}
    powers = {name: np.log2(found / typical) for name, found in doubled.items()}
    scale = max(powers, key=lambda name: abs(powers[name]), default=None)
    if scale is None or abs(powers[scale]) < _LEAST_POWER:
        return values
    return values | {scale: values[scale] * (variance / typical) ** (1 / powers[scale])}
