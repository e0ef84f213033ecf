"""Matérn fields, as solutions of a stochastic partial differential equation."""

import math
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, Integers
from ..._base.matrix import Symmetric
from ...errors import InvalidInputError
from ...gmrf.normalisation import PseudoDeterminant
from ..differences import by_complex_step
from ..domains.domain import (
    Domain,
    checked_dimension,
    checked_distance_across,
    checked_mass,
    checked_size,
    checked_stiffness,
)
from ..hyperparameter import Hyperparameter, Values
from ..linear import Linear, Pencil, as_choice
from ..model import Measured
from ..pc import PCDistance, power_of
from .on_domain import OnDomain


class Matern(OnDomain, Linear):
    """The Matérn field of smoothness ν = alpha − d / 2 in d dimensions (Lindgren, Rue and Lindström, 2011).

    With the domain's lumped mass C and stiffness G, κ = √(8ν) / range and K = κ²C + G,

        J = τ² · K (C⁻¹K)^(alpha − 1),        τ² = Γ(ν) / (Γ(alpha) · (4π)^(d/2) · κ^(2ν) · sigma²).

    `sigma` is the standard deviation, and `range` the distance at which the correlation is about 0.14. Both hold
    where the range spans several cells and the boundary is a range away. At the boundary the variance doubles.

    Parameters
    ----------
    mesh_or_grid : Domain
        A `Mesh`, a `Grid` or a domain of your own, whose `dimension` is d.
    alpha : {1, 2, 3, 4}
        It must exceed d / 2.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> field = sg.models.Matern(sg.models.Grid(201, spacing=0.1)).field(range=2.0, sigma=1.5)
    >>> field.std()[100].round(2).item()
    1.5
    """

    _scale = "sigma"
    _knows_measure = True

    def __init__(self, mesh_or_grid: Domain, alpha: int = 2) -> None:
        if not isinstance(mesh_or_grid, Domain):
            raise InvalidInputError(
                f"Matern needs a Mesh, a Grid or another Domain, not a {type(mesh_or_grid).__name__}. "
                "Mesh.around(points) makes one."
            )
        self._domain = mesh_or_grid
        dimension = checked_dimension(mesh_or_grid)
        self._alpha = as_choice(alpha, f"In {dimension}-D, alpha", range(dimension // 2 + 1, 5))
        super().__init__(checked_size(mesh_or_grid), {"range": Hyperparameter(0), "sigma": Hyperparameter(0)})

    # They wait until they are needed, which on a grid that is spread over ranks is never.
    @cached_property
    def _mass(self) -> Floats:
        return checked_mass(self._domain)

    @cached_property
    def _stiffness(self) -> Symmetric:
        return checked_stiffness(self._domain)

    @cached_property
    def _operator(self) -> Pencil:
        return Pencil(self._stiffness.csr(), sp.diags_array(self._mass))

    def _on(self, slab: Domain) -> "Matern":
        return Matern(slab, self._alpha)

    def _root(self, values: Values) -> sp.csr_array | None:
        if self._alpha % 2:
            return None
        kappa2, tau2 = self._constants(values)
        step = kappa2 * sp.eye_array(self.n) + sp.diags_array(1 / self._mass) @ self._stiffness.csr()
        return sp.csr_array(sp.diags_array(np.sqrt(tau2 * self._mass)) @ (step if self._alpha == 2 else step @ step))

    def _terms(self) -> Sequence[sp.sparray]:
        """C (C⁻¹G)ᵏ for k up to alpha."""
        # G goes in as it was checked, which spares it a second check.
        terms = [sp.diags_array(self._mass), self._stiffness]
        term = self._stiffness.csr()
        step = sp.diags_array(1 / self._mass) @ term
        while len(terms) <= self._alpha:
            term = term @ step
            terms.append(term)
        return terms

    def _constants(self, values: Values) -> tuple[Any, Any]:
        """κ² and τ²."""
        half = self._domain.dimension / 2
        smoothness = self._alpha - half
        kappa2 = 8 * smoothness / values["range"] ** 2
        constant = math.gamma(smoothness) / (math.gamma(self._alpha) * (4 * math.pi) ** half)
        return kappa2, constant / (kappa2**smoothness * values["sigma"] ** 2)

    def _coefficients(self, values: Values) -> Sequence[Any]:
        kappa2, tau2 = self._constants(values)
        return [tau2 * math.comb(self._alpha, k) * kappa2 ** (self._alpha - k) for k in range(self._alpha + 1)]

    def _measure(self, values: Values) -> PseudoDeterminant:
        return self._measured(values).measure

    def _measured(self, values: Values) -> Measured:
        (kappa2, tau2), alpha = self._constants(values), self._alpha
        operator = self._operator._measured({"t": kappa2})
        logdet = self.n * np.log(tau2) + alpha * operator.measure.logdet - (alpha - 1) * np.log(self._mass).sum()

        def slopes(names: Collection[str]) -> Values:
            change = operator.slopes(["t"])["t"] if "range" in names else 0.0

            def linearised(at: Values) -> Any:
                kappa2, tau2 = self._constants(at)
                return self.n * np.log(tau2) + alpha * change * kappa2

            return by_complex_step(linearised, values, names)

        return Measured(PseudoDeterminant(logdet, self.n), slopes)

    def pc_distance(self, name: str) -> PCDistance | None:
        if name != "range":
            return super().pc_distance(name)
        distance = power_of(-self._domain.dimension / 2)
        return PCDistance(distance, lambda u, alpha: -np.log(alpha) / distance(u)[0])

    def _typical_variance(self, values: Values) -> float:
        return values["sigma"] ** 2

    def _shape_start(self, nodes: Integers) -> Values:
        """A range midway, on a log scale, between a few cells and the extent of the data."""
        cell = np.median(self._mass[nodes]) ** (1 / self._domain.dimension)
        extent = checked_distance_across(self._domain, nodes)
        return {"range": np.sqrt(2 * cell * max(extent, 2 * cell)), "sigma": np.float64(1)}
