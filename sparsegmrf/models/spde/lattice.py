"""Membranes and thin plates on a grid."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import scipy.sparse as sp

from ..._base.arrays import Integers
from ..._base.matrix import MatrixLike, as_symmetric
from ..._native.components import component_numbers
from ...errors import InvalidInputError, UnsupportedQueryError
from ..arguments import as_choice, as_flag
from ..domains.domain import Domain
from ..domains.grid import Grid
from ..hyperparameter import PRECISION, Values
from ..linear import Scaled
from ..pc import PC, SELDOM, Prior, stretches
from ..sparsity import as_null_space, indicators
from .on_domain import OnDomain
from .plate import bending, tilts


class Lattice(OnDomain, Scaled, hooks=True):
    """An intrinsic field on a grid, whose energy is an integral over the cells, in the units of the grid's spacing.

    Order 1 is the membrane, xᵀJx = precision · ∫ |∇x|², and leaves each component's level free. Order 2 is the
    thin plate, xᵀJx = precision · ∫ Σₐᵦ (∂ₐ∂ᵦx)², with free edges, and leaves a plane free on each component.

    Parameters
    ----------
    grid_or_shape : Grid, or the shape of one
        The cells, which are the nodes.
    order : {1, 2}
        The membrane or the thin plate.
    constrained : bool
        Each component sums to zero. Slopes stay free.

    Notes
    -----
    A thin plate on a masked grid stays stiff across necks that are one cell wide, so only planes are free. Its
    determinant comes from a factorisation, which warns if the grid is so long that it loses digits.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> prior = sg.models.Lattice((2, 3), order=2).field(precision=1.0)
    >>> prior.observe([1.0, 2.0, 11.0], at=[0, 1, 3], noise_variance=0.1).mean()
    array([ 1.,  2.,  3., 11., 12., 13.])
    """

    _domain: Grid

    def __init__(self, grid_or_shape: Grid | int | Sequence[int], order: int = 1, constrained: bool = False) -> None:
        if isinstance(grid_or_shape, Domain) and not isinstance(grid_or_shape, Grid):
            raise InvalidInputError(
                f"Lattice needs a Grid or a shape. On a {type(grid_or_shape).__name__}, use sparsegmrf.models.Matern."
            )
        self._domain = grid_or_shape if isinstance(grid_or_shape, Grid) else Grid(grid_or_shape)
        self._order = as_choice(order, "order", range(1, 3))
        self._constrained = as_flag(constrained, "constrained")
        super().__init__(self._domain.n, {"precision": PRECISION})

    def constraints(self) -> sp.csr_array | None:
        return indicators(self._component) if self._constrained else None

    def _on(self, grid: Grid) -> "Lattice":
        if self._order == 2 and self.n < self._domain.mask.size:
            raise UnsupportedQueryError("A masked thin plate's rows depend on all of the mask. Slice precision().")
        return Lattice(grid, self._order)

    def precision_terms(self) -> Sequence[MatrixLike]:
        return [self._domain.stiffness() if self._order == 1 else bending(self._domain)]

    @cached_property
    def _component(self) -> Integers:
        return component_numbers(as_symmetric(self._domain.stiffness()))

    @property
    def _dimension(self) -> int:
        """The number of axes along which the grid has any extent."""
        return max(sum(length > 1 for length in self._domain.shape), 1)

    def starting_values(self, A: sp.csr_array, variance: float | None) -> Values:
        # Beyond a node's variance given the others, its own grows with the side to the power 2 · order − dimension.
        growth = self.n ** max(2 * self._order / self._dimension - 1, 0) / 10 ** (self._order - 1)
        return super().starting_values(A, variance and variance / max(growth, 1.0))

    def default_priors(self, A: sp.csr_array, spread: float) -> Mapping[str, Prior]:
        sigma = float(self._hooks.starting_values(A, spread**2)["precision"] ** -0.5)
        if self._order == 2:
            sigma *= stretches(self.n ** (1 / self._dimension)) ** max(2 - self._dimension / 2, 0)
        return {"precision": PC(sigma, SELDOM)}

    def null_space(self, /, **hyperparameters: Any) -> sp.csc_array | None:
        self._checked(hyperparameters)
        levels = indicators(self._component).T
        return as_null_space(levels if self._order == 1 else sp.hstack([levels, tilts(self._domain, self._component)]))
