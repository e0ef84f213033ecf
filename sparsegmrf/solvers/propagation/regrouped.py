"""Vector nodes whose entries aren't consecutive in J, as after a marginal that took them in another order."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._base.arrays import Floats, Integers, as_columns
from ..._base.matrix import Symmetric
from ...errors import NotPositiveDefiniteError
from ..diagnostics.messages import not_positive_definite
from ..interface import Factor


class Grouping(NamedTuple):
    """A field's vector nodes, in the order of their first rows."""

    sizes: Integers
    order: Integers | None = None  # J's rows, node after node, unless that is their own order

    @classmethod
    def of(cls, sizes: Integers, order: Integers | None) -> "Grouping":
        is_consecutive = order is None or np.array_equal(order, np.arange(len(order)))
        return cls(np.array(sizes, np.int64), None if is_consecutive else order)

    def owners(self) -> Integers:
        """The node of each of J's rows."""
        owners = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return owners if self.order is None else _scattered(owners, self.order)

    def restricted(self, kept: Integers) -> "Grouping":
        owners = self.owners()[kept]
        _, first, node, sizes = np.unique(owners, return_index=True, return_inverse=True, return_counts=True)
        return Grouping.of(sizes[np.argsort(first)], np.argsort(first[node], kind="stable"))


class Regrouped(Factor):
    """The factor of J, through that of J with its rows in this order."""

    def __init__(self, matrix: Symmetric, order: Integers, factor: Callable[[Symmetric], Factor]) -> None:
        super().__init__(matrix.n)
        self._matrix = matrix
        self._order = order
        with self._placing_witnesses():
            self._inner = factor(matrix.principal(order))
        self._name = self._inner._name
        self.solves_exactly = self._inner.solves_exactly

    def solve(self, b: ArrayLike) -> Floats:
        return self._through(self._inner.solve, as_columns(b, self.shape[0], "b"))

    def _solve_to_rounding(self, b: Floats) -> Floats:
        return self._through(self._inner._solve_to_rounding, b)

    def color(self, z: ArrayLike) -> Floats:
        return self._through(self._inner.color, as_columns(z, self.shape[0], "z"))

    def logdet(self) -> float:
        return self._inner.logdet()

    def inverse_diagonal(self) -> Floats:
        return _scattered(self._inner.inverse_diagonal(), self._order)

    def _node_covariances(self) -> Floats | None:
        return self._inner._node_covariances()

    def _through(self, apply: Callable[[Floats], Floats], b: Floats) -> Floats:
        with self._placing_witnesses():
            return _scattered(apply(b[self._order]), self._order)

    @contextmanager
    def _placing_witnesses(self) -> Iterator[None]:
        try:
            yield
        except NotPositiveDefiniteError as error:
            raise not_positive_definite(self._matrix, error.kind, _scattered(error.witness, self._order)) from None


def _scattered(values: NDArray[Any], order: Integers) -> NDArray[Any]:
    result = np.empty_like(values)
    result[order] = values
    return result
