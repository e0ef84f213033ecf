"""The log marginal likelihood of a latent Gaussian model, and its gradient.

At the mode x, with H = J + AᵀWA, Σ = H⁻¹ and W = −ℓ″,

    L = ℓ(Ax) − ½ xᵀJx + ½ (ln det J − ln det H) + ½ (flat directions) · ln 2π.

The first two terms are stationary in x, but W isn't: the mode moves by −Σ ∂J x. With s = diag(A Σ Aᵀ) and
v = Σ Aᵀ (½ s ℓ‴), a prior's hyperparameter and a likelihood's have the derivatives

    ½ ∂ ln det J − Σᵢⱼ ∂Jᵢⱼ (½ xᵢxⱼ + ½ Σᵢⱼ + vᵢxⱼ)        and        Σ (∂ℓ + (Av) ∂ℓ′ + ½ s ∂ℓ″).

So all of them together cost one selected inverse of H and one solve.
"""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from ..._base.arrays import Floats, inner
from ..._native.patterns import add_outer
from ...errors import ConvergenceError
from ...gmrf.history import LOG_TWO_PI
from ...models.hyperparameter import Values, merged, names_under
from ..formula.design_matrix import NOISE, Design
from .newton import Mode, Newton


class Objective:
    """It starts each search for the mode from the last one that was found."""

    def __init__(self, design: Design) -> None:
        self.design, self.newton = design, Newton(design.prior.template, design.A[design.likelihood._seen])
        self.last: Floats | None = None

    def __call__(self, values: Values) -> "Evaluation":
        found = Evaluation(self, values)
        self.last = found.mode.x
        return found


class Evaluation:
    def __init__(self, objective: Objective, values: Values) -> None:
        self._design = design = objective.design
        self._gram, self._values, self._rows = objective.newton.gram, values, design.rows(values)
        self._J = J = design.prior.matrix(values)
        self._measured = {name: model._measured(own) for name, model, own in design.prior.each(values)}
        self.mode: Mode
        try:
            self.mode = objective.newton.mode(J, np.zeros(J.n), self._rows, objective.last)
        except ConvergenceError:
            if objective.last is None:
                raise
            self.mode = objective.newton.mode(J, np.zeros(J.n), self._rows)
        x, posterior = self.mode.x, self.mode.precision
        logdet, rank = (sum(part.measure[k] for part in self._measured.values()) for k in range(2))
        twice = logdet - posterior.logdet() + (posterior.dimension - rank) * LOG_TWO_PI - inner(x, J.csr() @ x)
        self.value = float(self.mode.data.constant + 0.5 * twice + design.fixed.log_jacobian)

    @cached_property
    def covariances(self) -> Floats:
        return self.mode.precision.covariances()

    @cached_property
    def predictor_variances(self) -> Floats:
        """In the rows that have a response."""
        return self._gram.variances(self.covariances)

    def gradient(self, names: Collection[str]) -> Values:
        x, eta, spread = self.mode.x, self.mode.data.centre, self.predictor_variances
        drift = np.zeros(len(x))
        if not self._rows.likelihood._quadratic:
            drift = self.mode.precision.solve(self._gram.transposed @ (0.5 * spread * self._rows.third(eta)))
        weights = add_outer(self._J, -0.5 * self.covariances[self._gram.prior_slots], -0.5 * x - drift, x)
        found = {}
        for name, model, own in self._design.prior.each(self._values):
            if wanted := names_under(name, names):
                direct = model._slopes(own, weights[self._design.prior.entries[name]], wanted)
                found[name] = {key: direct[key] + 0.5 * v for key, v in self._measured[name].slopes(wanted).items()}
        shares = np.array([np.ones(len(eta)), self._gram.A @ drift, 0.5 * spread])
        changes = self._rows.changes(eta, names_under(NOISE, names))
        found[NOISE] = {name: np.einsum("...ij,ij->...", change, shares) for name, change in changes.items()}
        return merged(found)
