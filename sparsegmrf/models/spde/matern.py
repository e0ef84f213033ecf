"""Matérn fields, as solutions of a stochastic partial differential equation."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ..._base.arrays import Floats, Integers
from ..._base.matrix import MatrixLike
from ...errors import InvalidInputError, UnsupportedQueryError
from ..arguments import as_choice, as_flag
from ..domains.domain import Domain, checked_dimension, checked_size
from ..hyperparameter import Hyperparameter, Values
from ..linked import ANGLE, RATIO
from ..log_determinant import LogDeterminant
from ..overrides import differs
from ..pc import PCDistance, Prior
from .anisotropy import RATIO_DISTANCE, direction_priors, require_plane
from .covariates import Covariates
from .matern_like import MaternLike
from .warped import Warped

_NO_TERMS = "With anisotropic, range_by or sigma_by, J is no sum of fixed terms."


class Matern(MaternLike, hooks=True):
    """The Matérn field of smoothness ν = alpha − d / 2 in d dimensions (Lindgren, Rue and Lindström, 2011).

    It solves a stochastic partial differential equation (SPDE) on the domain, and observing it is kriging.
    With the domain's lumped mass C and stiffness G, κ = √(8ν) / range and K = κ²C + G,

        J = τ² · K (C⁻¹K)^(alpha − 1),        τ² = Γ(ν) / (Γ(alpha) · (4π)^(d/2) · κ^(2ν) · sigma²).

    `sigma` is the standard deviation, and `range` the distance at which the correlation is about 0.14. Both hold
    where the range spans several cells and the boundary is a range away. At the boundary the variance doubles.
    On `Mesh.sphere`, τ² comes from the sphere's Legendre series, so that `sigma` holds at long ranges too.

    The keyword arguments, which may be combined, let the field depend on the direction and on the place. J then has
    the same pattern on a mesh, and its log determinant still costs only a factor of K.

    Parameters
    ----------
    mesh_or_grid : Domain
        A `Mesh`, a `Grid` or a domain of your own, whose `dimension` is d.
    alpha : {1, 2, 3, 4}
        The power of the SPDE's operator in J, which must exceed d / 2.
    anisotropic : bool
        On a flat `Mesh` or a two-dimensional `Grid`, this makes the contours of the correlation ellipses. `range` is
        the geometric mean of the two axes' ranges, `ratio` ≥ 1 the long one over the short one, and `angle` the
        direction of the long one, in degrees modulo 180, from coordinate 0 towards coordinate 1. By default `ratio`
        is 1 and `angle` is 0.
    range_by, sigma_by : array_like or DataFrame, shape (n,) or (n, k), optional
        Covariates X at the nodes. The range at node i is range · exp(X[i] · range_slopes), and the standard deviation
        is sigma · exp(X[i] · sigma_slopes). Where only the range varies, the variance stays about sigma². The slopes
        are in the covariates' own units, and are 0 by default.

    Notes
    -----
    A fit searches on ln ratio · (cos 2 angle, sin 2 angle), where a ratio of 1 is an ordinary point. Its `hold`,
    `start` and `tie` take either name, or both. If only one is held or tied, or either has a function as its prior, the
    search runs on ln(ratio − 1) and the angle, and a ratio of 1 is a boundary. The angle's estimate is in [0, 180), and
    its interval and marginal lie within 90° of that.

    Under ``method="inla"``, the ratio's default prior is ``PC(10, 0.05)`` and the angle's is uniform. ``PC(u, alpha)``
    is the normal distribution in that plane for which P(ratio > u) = alpha. A function for the angle is a density on
    [0, 180). A slope's default prior is normal about 0, with a standard deviation of 1 over that of its covariate.

    A fit doesn't depend on the covariates' units or their zero, since it searches on the range and sigma at the
    covariates' means over the nodes, and puts their default priors there. A prior of your own on `range` or `sigma` is
    on the value at 0, and so is the `precision` of a `Kronecker` product, so centre the covariates for those.

    Under `range_by` in two dimensions, the variance departs from sigma² only where ln range is curved, or near the
    boundary. In one or three dimensions, the range must change slowly.

    On a regular mesh, a field with sigma = 1 has these standard deviations at the vertices, and as a root mean square
    between them. A cell's width is the root of a node's mass, or a grid's largest spacing.

        range, in cells    8     5     3     2     1.5   1     0.5
        at the vertices    1.03  1.05  1.06  1.05  1.00  0.87  0.56
        between them       0.98  0.97  0.92  0.86  0.78  0.65  0.40

    The range that a `ResolutionWarning` compares with the cells is that along the short axis, and under `range_by` the
    local one.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> field = sg.models.Matern(sg.models.Grid(201, spacing=0.1)).field(range=2.0, sigma=1.5)
    >>> field.std()[100].round(2).item()
    1.5

    This field reaches twice as far along coordinate 1, and its standard deviation doubles along coordinate 0.

    >>> import numpy as np
    >>> grid = sg.models.Grid((41, 41), spacing=0.1)
    >>> model = sg.models.Matern(grid, anisotropic=True, sigma_by=grid.coordinates[:, 0] - 1.5)
    >>> field = model.field(range=1.0, sigma=1.0, ratio=2.0, angle=90.0, sigma_slopes=[np.log(2)])
    >>> grid.to_raster(field.std())[[15, 25], 20].round(1)
    array([1., 2.])
    """

    def __init__(
        self,
        mesh_or_grid: Domain,
        alpha: int = 2,
        *,
        anisotropic: bool = False,
        range_by: ArrayLike | None = None,
        sigma_by: ArrayLike | None = None,
    ) -> None:
        if not isinstance(mesh_or_grid, Domain):
            raise InvalidInputError(
                f"Matern needs a Mesh, a Grid or another Domain, not a {type(mesh_or_grid).__name__}. "
                "Mesh.around(points) makes one."
            )
        self._domain = mesh_or_grid
        dimension = checked_dimension(mesh_or_grid)
        self._alpha = as_choice(alpha, f"In {dimension}-D, alpha", range(dimension // 2 + 1, 5))
        declared = {"range": Hyperparameter(0), "sigma": Hyperparameter(0)}
        self._anisotropic = as_flag(anisotropic, "anisotropic")
        if self._anisotropic:
            require_plane(mesh_or_grid)
            declared |= {"ratio": RATIO, "angle": ANGLE}
        n = checked_size(mesh_or_grid)
        given = {"range": range_by, "sigma": sigma_by}
        self._covariates = {of: Covariates(X, n, of) for of, X in given.items() if X is not None}
        declared |= {covariates.name: covariates.kind for covariates in self._covariates.values()}
        self._warped = None
        if self._anisotropic or self._covariates:
            self._warped = Warped(mesh_or_grid, self._alpha, self._anisotropic, self._covariates)
            if any(differs(type(self), Matern, hook) for hook in ("precision_terms", "precision_coefficients")):
                raise UnsupportedQueryError(f"{_NO_TERMS} Let {type(self).__name__} change precision() instead.")
        super().__init__(n, declared, scale="sigma")

    def _on(self, slab: Domain) -> "Matern":
        if self._covariates:
            raise UnsupportedQueryError("With range_by or sigma_by, rows can't be built alone. Slice precision().")
        return Matern(slab, self._alpha, anisotropic=self._anisotropic)

    def precision(self, /, **hyperparameters: Any) -> sp.csr_array:
        if self._warped:
            return self._warped.precision(self._checked(hyperparameters), self)
        return super().precision(**hyperparameters)

    def precision_gradient(self, weights: MatrixLike, names: Collection[str], /, **hyperparameters: Any) -> Values:
        if self._warped:
            return self._warped.precision_gradient(weights, names, self._checked(hyperparameters))
        return super().precision_gradient(weights, names, **hyperparameters)

    def precision_root(self, /, **hyperparameters: Any) -> sp.csr_array | None:
        values = self._checked(hyperparameters)
        if self._alpha % 2:
            return None
        if self._warped:
            return self._warped.precision_root(values)
        kappa2, tau2 = self._constants(values)
        step = kappa2 * sp.eye_array(self.n) + sp.diags_array(1 / self._mass) @ self._stiffness.csr()
        return sp.csr_array(sp.diags_array(np.sqrt(tau2 * self._mass)) @ (step if self._alpha == 2 else step @ step))

    def precision_terms(self) -> Sequence[MatrixLike]:
        if self._warped:
            raise UnsupportedQueryError(f"{_NO_TERMS} Use precision().")
        # The terms are C (C⁻¹G)ᵏ for k up to alpha. G goes in as it was checked, which spares it a second check.
        terms = [sp.diags_array(self._mass), self._stiffness]
        term = self._stiffness.csr()
        step = sp.diags_array(1 / self._mass) @ term
        while len(terms) <= self._alpha:
            term = term @ step
            terms.append(term)
        return terms

    def log_determinant(self, /, **hyperparameters: Any) -> LogDeterminant:
        values = self._checked(hyperparameters)
        if self._warped:
            return self._warped.log_determinant(values, self)
        return self._determinant_from_operator(values, self._mass)

    def pc_distance(self, name: str) -> PCDistance | None:
        return RATIO_DISTANCE if name == "ratio" and self._anisotropic else super().pc_distance(name)

    def default_priors(self, A: sp.csr_array, spread: float) -> Mapping[str, Prior]:
        slopes = {covariates.name: covariates.default_prior() for covariates in self._covariates.values()}
        return {**super().default_priors(A, spread), **(direction_priors() if self._anisotropic else {}), **slopes}

    def starting_values(self, A: sp.csr_array, variance: float | None) -> Values:
        # The search starts from a field that is the same in every place and direction.
        slopes = {covariates.name: covariates.kind._start() for covariates in self._covariates.values()}
        direction = {"ratio": np.float64(1), "angle": np.float64(0)} if self._anisotropic else {}
        return super().starting_values(A, variance) | direction | slopes

    def _shortest_ranges(self, nodes: Integers, values: Values) -> tuple[Floats | float, str]:
        if not self._warped:
            return super()._shortest_ranges(nodes, values)
        ranges = np.exp(self._warped.logarithm("range", values)[nodes])
        if self._anisotropic:
            return ranges / np.sqrt(values["ratio"]), "range along the short axis"
        return ranges, "range"
