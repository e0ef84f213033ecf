"""Noisy observations of a field: their values, their log likelihood, and what they add to J."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.arrays import Floats, as_vector
from .._base.indexes import index_of, require_same_columns, require_same_rows
from .._base.labels import Labels, Nodes
from .._base.matrix import MatrixLike, as_finite_csr, weighted_gram
from .._base.vector_labels import VectorLabels
from .._runtime.memory import require_memory
from ..errors import InvalidInputError

LOG_TWO_PI = math.log(2 * math.pi)
# The clique of a row up to this long is too small to ask the system for room.
_SHORT_ROW = 1000
# With the copies that the sum with J makes.
_BYTES_OF_AN_ENTRY = 80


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


class Gram(NamedTuple):
    """AᵀWA, which observations add to J. W is a symmetric matrix, or a vector for a diagonal one."""

    A: sp.csr_array
    W: Floats | sp.csr_array

    @classmethod
    def total(cls, grams: Sequence["Gram"]) -> "Gram":
        A = sp.vstack([gram.A for gram in grams], format="csr")
        weights = [gram.W for gram in grams]
        if all(W.ndim == 1 for W in weights):
            return cls(A, np.concatenate(weights))
        return cls(A, sp.block_diag([sp.diags_array(W) if W.ndim == 1 else W for W in weights], format="csr"))

    def matrix(self) -> sp.csr_array:
        longest = int(np.diff(self.A.indptr).max())
        if longest > _SHORT_ROW:
            what = f"The posterior's J, in which a row of A joins {longest:,} nodes all to each other,"
            require_memory(_BYTES_OF_AN_ENTRY * longest**2, what)
        if isinstance(self.W, np.ndarray):
            return weighted_gram(self.A, self.W)
        product = self.A.T.tocsr() @ (self.W @ self.A)
        return 0.5 * product + 0.5 * product.T


class Values:
    """The arguments y, at and A of `GMRF.observe`, checked. `y` has NaN for a missing value, and `A` a row for each."""

    def __init__(self, labels: Labels, y: ArrayLike, at: Nodes | None, A: MatrixLike | None) -> None:
        n = len(labels)
        self._labels = labels
        self._nodes = None
        if A is None:
            nodes = np.arange(n) if at is None else labels.positions(at, "at")
            self._nodes = nodes
            self.A = sp.csr_array((np.ones(len(nodes)), nodes, np.arange(len(nodes) + 1)), shape=(len(nodes), n))
        elif at is None:
            self.A = as_projector(labels, A)
        else:
            raise InvalidInputError("Give either at or A, not both.")
        # The caller's own objects, against whose indexes those of later arguments are checked.
        self._arguments: dict[str, Any] = {"at": at} if A is None else {"A": A}
        self.y = self.vector(y, "y")
        if A is not None and index_of(A) is None and (np.diff(self.A.indptr) == 1).all():
            # A projector picks nodes as `at` does, but it has lost the index that would show y to be its column.
            labels.require_order(y, "y", self.A.indices, only_warn=True)
        self._arguments["y"] = y

    def owner(self, k: int) -> str:
        return f"row {k} of A" if self._nodes is None else f"node {self._labels.name(self._nodes[k])}"

    def vector(self, given: ArrayLike, name: str) -> Floats:
        """Check an argument that has a number for each value."""
        if self._nodes is not None:
            return self._labels.vector(given, name, self._nodes, missing=True, beside=self._arguments)
        checked = as_vector(given, self.A.shape[0], name, self.owner, missing=True)
        self.require_order(given, name)
        return checked

    def is_by_node(self, size: int) -> bool:
        """Whether the values are those of vector nodes, with this many for each."""
        if self._nodes is None or not isinstance(self._labels, VectorLabels) or not size:
            return False
        return self._labels.has_node_rows((len(self._nodes) // size, size), self._nodes)

    def require_columns(self, given: Any, name: str) -> None:
        """Raise or warn if a table over a vector node's entries names them in another order than y does."""
        require_same_columns(given, name, {"y": self._arguments["y"]})

    def require_order(self, given: Any, name: str) -> None:
        """Raise or warn if the argument's index lists the values in another order."""
        if self._nodes is None:
            require_same_rows(given, name, self._arguments)
        else:
            self._labels.require_order(given, name, self._nodes, beside=self._arguments)


def as_projector(labels: Labels, A: MatrixLike) -> sp.csr_array:
    """Check and copy an argument A, which has one column for each node."""
    rows = as_finite_csr(A, "A", len(labels))
    labels.require_order(A, "A", axis=-1)
    return rows
