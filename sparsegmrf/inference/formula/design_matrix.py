"""The latent vector of a fit: the fixed effects, and then each effect's nodes."""

from collections.abc import Mapping
from typing import Any

import scipy.sparse as sp

from ..._base.arrays import Floats
from ..._tables.table import Table
from ...errors import InvalidInputError
from ...models.hyperparameter import Hyperparameter, Values, merged
from ...solvers.choice import as_solver
from ...solvers.interface import Solver
from ..fixed_effects import Fixed
from ..latent import LatentPrior
from ..likelihoods.likelihood import Likelihood, Rows
from .effect import Effect, design_of

# The likelihood's hyperparameters go under this name.
NOISE = "noise"
# A fit takes about as long as this many factorisations with their variances.
_USES = 25


class Design:
    """
    Attributes
    ----------
    A : csr_array
        Takes the latent vector to the predictor, in every row.
    prior : LatentPrior
        Where a model has a basis that keeps more digits than its nodes, the latent vector is in that basis.
    projectors : dict of csr_array
        Take each effect's own nodes to the predictor.
    """

    def __init__(
        self,
        fixed: Fixed,
        effects: Mapping[str, Any],
        table: Table,
        likelihood: Likelihood,
        offset: Floats | None,
        solver: str | Solver,
    ) -> None:
        self.fixed, self.likelihood, self.offset = fixed, likelihood, offset
        self.effects = {_checked_name(name): e if isinstance(e, Effect) else Effect(e) for name, e in effects.items()}
        self.models = {name: effect.model for name, effect in self.effects.items()}
        for model in self.models.values():
            model._check_overrides("A fit")
        if not fixed.names and not effects:
            raise InvalidInputError("There is nothing to fit: the formula has no term, and there is no effect.")
        self._bases = {name: basis for name, model in self.models.items() if (basis := model._basis()) is not None}
        priors = self.models | {name: basis.prior for name, basis in self._bases.items()}
        for name, model in priors.items():
            if (tie := model._near_tie()) is not None:
                raise InvalidInputError(f"The effect {name!r} can't be fitted. {tie}")
        self.prior = LatentPrior(len(fixed.names), priors, as_solver(solver, _USES))
        self.projectors = self._projectors(table)
        self.A = self._joined(fixed.original, self.projectors)
        owners = {name: model.hyperparameters for name, model in self.models.items()}
        self.declared: dict[str, Hyperparameter] = merged(owners | {NOISE: likelihood.hyperparameters})

    def matrix(self, X: sp.csr_array, table: Table) -> sp.csr_array:
        return self._joined(X, self._projectors(table))

    def on_latent(self, name: str, rows: sp.csr_array) -> sp.csr_array:
        """Rows on an effect's own nodes, as rows on the whole latent vector."""
        rows = self._rebased(name, rows)
        shape = rows.shape[0], self.A.shape[1]
        return sp.csr_array((rows.data, rows.indices + self.prior.nodes[name].start, rows.indptr), shape=shape)

    def rows(self, values: Values) -> Rows:
        own = {name: values[f"{NOISE}.{name}"] for name in self.likelihood.hyperparameters}
        return Rows(self.likelihood, own, self.offset)

    def _projectors(self, table: Table) -> dict[str, sp.csr_array]:
        return {name: design_of(effect, name, table) for name, effect in self.effects.items()}

    def _joined(self, X: sp.csr_array, projectors: dict[str, sp.csr_array]) -> sp.csr_array:
        parts = [self._rebased(name, rows) for name, rows in projectors.items()]
        return sp.hstack([self.fixed.transformed(X), *parts], format="csr")

    def _rebased(self, name: str, rows: sp.csr_array) -> sp.csr_array:
        return rows @ self._bases[name].matrix if name in self._bases else rows


def _checked_name(name: Any) -> str:
    if not isinstance(name, str) or name == NOISE:
        raise InvalidInputError(
            f"An effect's name must be text other than {NOISE!r}, not {name!r}. "
            "To attach it to that column, use sparsegmrf.Effect(model, on=column)."
        )
    return name
