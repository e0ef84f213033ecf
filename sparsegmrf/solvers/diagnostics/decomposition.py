"""The bare Cholesky decomposition that every direct solver provides, so that all share one test of definiteness.

Ĵ is J scaled to a unit diagonal, and λ is its least eigenvalue.
"""

from abc import ABC, abstractmethod

import numpy as np

from ..._base.arrays import Floats, Integers, inner
from ..._base.matrix import Symmetric

# With λ above this there is nothing to look into.
SAFE = 1e-8


class Decomposition(ABC):
    """The storage and arithmetic of J[nodes][:, nodes] = L Lᵀ, for one pattern. It checks nothing."""

    nodes: Integers
    probes_for_free = False

    @abstractmethod
    def decompose(self, values: Floats) -> int:
        """Factor the matrix with these entries. Returns the first column whose pivot isn't positive, or −1."""

    @abstractmethod
    def pivots(self) -> Floats:
        """L's diagonal."""

    @abstractmethod
    def apply(self, b: Floats, *, lower: bool = True, upper: bool = True) -> Floats:
        """L⁻¹ if `lower`, and then L⁻ᵀ if `upper`, on a copy of b, of shape (n,) or (n, k), in the caller's order."""

    def probe(self, matrix: Symmetric) -> bool:
        """Whether λ looks to be above SAFE, for the matrix that was just factored.

        For white noise z, ‖L̂⁻¹z‖² estimates trace(Ĵ⁻¹) ≥ 1/λ in half a solve. A tiny pivot also bounds 1/λ.
        """
        root = np.sqrt(matrix.diagonal())
        x = self.apply(root * fixed_noise(matrix.n), upper=False)
        return bool(inner(x, x) < 1 / SAFE and (self.pivots() / root[self.nodes]).min() ** 2 > SAFE)

    def unpermuted(self, x: Floats) -> Floats:
        result = np.empty_like(x)
        result[self.nodes] = x
        return result


class InPlaceDecomposition(Decomposition):
    """A decomposition that solves in place, in the order of L's columns."""

    @abstractmethod
    def sweep(self, x: Floats, *, lower: bool, upper: bool) -> None:
        """x ← L⁻¹x if `lower`, and then x ← L⁻ᵀx if `upper`, on a C-ordered (n, k) array."""

    def apply(self, b: Floats, *, lower: bool = True, upper: bool = True) -> Floats:
        x = np.ascontiguousarray(b.take(self.nodes, axis=0))
        if x.size:
            self.sweep(x.reshape(len(x), -1), lower=lower, upper=upper)
        return self.unpermuted(x)


def fixed_noise(n: int) -> Floats:
    """Fixed, with mean 0 and variance 1."""
    return np.random.default_rng(0).uniform(-(3**0.5), 3**0.5, n)
