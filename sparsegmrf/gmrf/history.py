"""What a field has been told since its prior: the observations, and the values it was conditioned on."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers

LOG_TWO_PI = math.log(2 * math.pi)


def lifted(A: sp.csr_array, positions: Integers, n: int) -> sp.csr_array:
    """A over n nodes, among which its own have these positions."""
    return sp.csr_array((A.data, positions[A.indices], A.indptr), shape=(A.shape[0], n))


class Observations(NamedTuple):
    """A log likelihood that is quadratic in d = Ax − centre: constant + slopeᵀd − ½ Σ weight · d²."""

    A: sp.csr_array
    centre: Floats
    weight: Floats
    slope: Floats
    constant: float

    @classmethod
    def gaussian(cls, A: sp.csr_array, y: Floats, noise_variance: Floats) -> "Observations":
        return cls(
            A, y, 1 / noise_variance, np.zeros(len(y)), -0.5 * float((np.log(noise_variance) + LOG_TWO_PI).sum())
        )

    def potential(self) -> Floats:
        """What they add to h."""
        return self.A.T @ (self.weight * self.centre + self.slope)

    def log_likelihood(self, x: Floats) -> float:
        distance = self.A @ x - self.centre
        return self.constant + float((distance * (self.slope - 0.5 * self.weight * distance)).sum())


class History(NamedTuple):
    free: Integers  # the field's nodes, as positions among the prior's
    values: Floats  # on the prior's nodes; those of the conditioned nodes count
    observations: tuple[Observations, ...] = ()

    @classmethod
    def empty(cls, n: int) -> "History":
        return cls(np.arange(n), np.zeros(n))

    def observed(self, data: Observations) -> "History":
        """The history holds A over the prior's nodes."""
        on_prior = data._replace(A=lifted(data.A, self.free, len(self.values)))
        return self._replace(observations=(*self.observations, on_prior))

    def conditioned(self, fixed: Integers, values: Floats, others: Integers) -> "History":
        known = self.values.copy()
        known[self.free[fixed]] = values
        return self._replace(free=self.free[others], values=known)

    def expand(self, x: Floats, fill: float | None = None) -> Floats:
        result = np.empty((*x.shape[:-1], len(self.values)))
        result[...] = self.values if fill is None else fill
        result[..., self.free] = x
        return result
