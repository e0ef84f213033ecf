"""Noisy observations of a field: their log likelihood, and how the arguments of `GMRF.observe` become one."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.arrays import Floats, as_vector, require
from .._base.indexes import index_of, require_same_rows
from .._base.labels import Labels, Nodes
from .._base.matrix import MatrixLike, as_finite_csr
from ..errors import InvalidInputError

LOG_TWO_PI = math.log(2 * math.pi)


class Observations(NamedTuple):
    """A log likelihood that is quadratic in d = Ax − centre: constant + gradientᵀd − ½ Σ weight · d².

    Gaussian noise gives one exactly, and the Laplace approximation gives one for any other likelihood.
    """

    A: sp.csr_array
    centre: Floats
    weight: Floats
    gradient: Floats
    constant: float

    @classmethod
    def gaussian(cls, A: sp.csr_array, y: Floats, noise_variance: Floats) -> "Observations":
        """The log likelihood of y = Ax + independent Gaussian noise."""
        constant = -0.5 * float((np.log(noise_variance) + LOG_TWO_PI).sum())
        return cls(A, y, 1 / noise_variance, np.zeros(len(y)), constant)

    def potential(self) -> Floats:
        """The vector that these observations add to h."""
        return self.A.T @ (self.weight * self.centre + self.gradient)

    def log_likelihood(self, x: Floats) -> float:
        distance = self.A @ x - self.centre
        return self.constant + float((distance * (self.gradient - 0.5 * self.weight * distance)).sum())


def as_observations(
    labels: Labels, y: ArrayLike, at: Nodes | None, A: MatrixLike | None, noise_variance: ArrayLike
) -> Observations | None:
    """Check the arguments of `GMRF.observe`, and leave out the missing values. If all are missing, return None."""
    n = len(labels)
    if A is None:
        nodes = np.arange(n) if at is None else labels.positions(at, "at")
        rows = sp.csr_array((np.ones(len(nodes)), nodes, np.arange(len(nodes) + 1)), shape=(len(nodes), n))
    elif at is None:
        rows = as_projector(labels, A)
    else:
        raise InvalidInputError("Give either at or A, not both.")

    def owner(k: int) -> str:
        return f"node {labels.name(nodes[k])}" if A is None else f"row {k} of A"

    def vector(given: ArrayLike, name: str, **earlier: Any) -> Floats:
        if A is None:
            return labels.vector(given, name, nodes, missing=True, beside={"at": at} | earlier)
        checked = as_vector(given, rows.shape[0], name, owner, missing=True)
        require_same_rows(given, name, {"A": A} | earlier)
        if name == "y" and index_of(A) is None and (np.diff(rows.indptr) == 1).all():
            # A projector picks nodes as `at` does, but it has lost the index that would show y to be its column.
            labels.require_order(given, name, rows.indices, only_warn=True)
        return checked

    values = vector(y, "y")
    variance = vector(noise_variance, "noise_variance", y=y)
    seen = ~np.isnan(values)
    rule = "positive (for values without noise, use condition)"
    # With a smaller variance, 1 / variance or y / variance overflows.
    least = np.finfo(float).tiny * np.maximum(np.abs(values), 1.0)
    require((variance >= least) | ~seen, variance, "noise_variance", rule, owner)
    if not seen.any():
        return None
    return Observations.gaussian(rows[seen], values[seen], variance[seen])


def as_projector(labels: Labels, A: MatrixLike) -> sp.csr_array:
    """Check and copy an argument A, which has one column for each node."""
    rows = as_finite_csr(A, "A", len(labels))
    labels.require_order(A, "A", axis=-1)
    return rows
