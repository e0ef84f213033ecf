"""A fitted model."""

from functools import cached_property, partial
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import ndtri

from ..._base.arrays import Floats, Seed
from ..._base.labels import Labels
from ..._tables.guard import using_pandas
from ...gmrf import GMRF
from ...gmrf.normalisation import Measure, Normalisation
from ...gmrf.precision import Precision
from ...models import Kronecker, Model
from ..conditional.gram import Gram
from ..conditional.marginal_likelihood import Evaluation
from ..formula.design_matrix import Design
from ..hyper.search import Estimate
from ..latent import LatentPrior
from ..likelihoods.column import as_table
from .summary import summarise


class Draws(NamedTuple):
    """Joint draws from a fit's posterior. Each frame has a row for each draw."""

    coefficients: pd.DataFrame
    effects: dict[str, pd.DataFrame]
    predictor: pd.DataFrame


class Fit:
    """What `sparsegmrf.fit` returns.

    The frames have the columns mean, std, lower and upper. All are conditional on the hyperparameters. Unless the
    family is Gaussian they are the Laplace approximation's, and mean is the joint mode.

    Attributes
    ----------
    hyperparameters : dict
        By name, with those that were held.
    standard_errors : dict
        Of those that were estimated, from the curvature. NaN at a boundary, and infinite for one that the data
        don't determine.
    log_marginal_likelihood : float
        With every constant, and without the priors.
    converged : bool
    at_boundary : tuple of str
        The hyperparameters whose best value is an end of their range, such as the infinite precision of an effect
        that isn't there. They were followed until less than about 1e-5 was left to gain, or until J would lose its
        digits, which `summary` then says.
    coefficients : DataFrame
        A row for each fixed effect.
    effects : dict of DataFrame
        A row for each of a model's sites.
    predictor : DataFrame
        η without the offset or the exposure, for each of the frame's rows.
    """

    def __init__(
        self,
        formula: str,
        index: pd.Index,
        design: Design,
        estimate: Estimate,
        found: Evaluation,
        with_priors: tuple[str, ...],
        level: float,
    ) -> None:
        self._formula, self._design, self._estimate, self._with_priors = formula, design, estimate, with_priors
        self._level, self._mode = level, found.mode
        values = estimate.values
        self.hyperparameters = {
            n: np.array(values[n]) if np.ndim(values[n]) else float(values[n]) for n in design.declared
        }
        self.standard_errors, self.log_marginal_likelihood = dict(estimate.standard_errors), found.value
        self.converged, self.at_boundary = estimate.converged, estimate.at_boundary

        x, posterior, seen = found.mode.x, found.mode.precision, design.likelihood._seen
        variances = np.maximum(posterior.matrix.with_data(found.covariances).diagonal(), 0.0)
        self.coefficients = self._table_of(self._to_coefficients, pd.Index(design.fixed.names), variances)
        self.effects = {
            name: self._table_of(rows, _sites(design.models[name]), variances) for name, rows in self._to_sites.items()
        }
        spread = np.empty(len(seen))
        spread[seen] = found.predictor_variances
        if not seen.all():
            spread[~seen] = posterior.linear_variances(design.A[~seen])
        self.predictor = self._table(design.A @ x, spread, index)

    def __repr__(self) -> str:
        return f"Fit({self._formula!r}, {type(self._design.likelihood).__name__}, effects={list(self.effects)})"

    def summary(self) -> str:
        """The estimates and how the search ended, as text."""
        return summarise(self._formula, self._design, self._estimate, self._with_priors, self._level, self)

    def predict(self, frame: Any) -> pd.DataFrame:
        """The predictor η in new rows, which need only the covariates and the effects' columns.

        Its intervals don't include the noise. Rows whose nodes were fitted together cost about two factorisations in
        all. New combinations cost at most half a solve each, and share the work as in `GMRF.linear_var`: for two
        crossed effects, half a solve for each level of the smaller one.
        """
        return self._table_of(*self._rows_of(frame))

    def sample(self, size: int, rng: Seed = None, *, frame: Any = None) -> Draws:
        """Joint draws, given the hyperparameters. The predictor is in the rows of `frame`, by default those fitted."""
        design, A, index = self._design, self._design.A, self.predictor.index
        if frame is not None:
            A, index = self._rows_of(frame)
        x = np.atleast_2d(GMRF._of(self._mode.precision, np.zeros(A.shape[1]), self._mode.x).sample(size, rng))
        effects = {
            name: pd.DataFrame(x @ rows.T, columns=_sites(design.models[name])) for name, rows in self._to_sites.items()
        }
        coefficients = pd.DataFrame(x @ self._to_coefficients.T, columns=design.fixed.names)
        return Draws(coefficients, effects, pd.DataFrame(x @ A.T, columns=index))

    @cached_property
    def posterior(self) -> GMRF:
        """The field of the coefficients, labelled by their names, and the effects' nodes, labelled (effect, label)."""
        design, values, data, names = self._design, self._estimate.values, self._mode.data, self._design.fixed.names
        nodes = (product([name], model.labels) for name, model in design.models.items())
        labels = Labels(np.fromiter(chain(names, *nodes), object))
        latent = LatentPrior(len(names), design.models, design.prior.template.solver)
        J = latent.matrix(values)
        precision = Precision(J, labels, latent.template.solver).within(latent.template.subspace)
        measures = [model._measure(own) for _, model, own in latent.each(values)]
        measure = Measure(sum(part.logdet for part in measures), sum(part.rank for part in measures))
        basis = latent.null_space(values)
        normalisation = Normalisation(precision, basis if basis.shape[1] else None, partial(Measure, *measure))
        prior = GMRF._of(precision, np.zeros(J.n), np.zeros(J.n), normalisation)
        A = sp.hstack([design.fixed.original, *design.projectors.values()], format="csr")[design.likelihood._seen]
        to_nodes = [design.on_latent(name, sp.eye_array(m.n, format="csr")) for name, m in design.models.items()]
        mode = sp.vstack([self._to_coefficients, *to_nodes]) @ self._mode.x
        return prior._observed(
            data._replace(A=A), precision.with_matrix(Gram(J, A).added_to(J.data, data.weight)), mode
        )

    @property
    def _to_coefficients(self) -> sp.csr_array:
        back = self._design.fixed.back
        return sp.csr_array((back.data, back.indices, back.indptr), shape=(back.shape[0], len(self._mode.x)))

    @property
    def _to_sites(self) -> dict[str, sp.csr_array]:
        return {name: self._design.on_latent(name, model._site_rows) for name, model in self._design.models.items()}

    @using_pandas()
    def _rows_of(self, frame: Any) -> tuple[sp.csr_array, pd.Index]:
        """The matrix that takes the latent vector to the predictor in a frame's rows, and their index."""
        table = as_table(frame)
        return self._design.matrix(self._design.fixed.terms.matrix(table), table), table.index

    def _table_of(self, A: sp.csr_array, index: pd.Index, variances: Floats | None = None) -> pd.DataFrame:
        """For Ax. Given the nodes' variances, rows with one entry cost nothing."""
        single = (np.diff(A.indptr) == 1) & (variances is not None)
        spread = np.zeros(A.shape[0]) if variances is None else A.power(2) @ variances
        if not single.all():
            spread[~single] = self._mode.precision.linear_variances(A[~single])
        return self._table(A @ self._mode.x, spread, index)

    def _table(self, mean: Floats, variance: Floats, index: pd.Index) -> pd.DataFrame:
        std = np.sqrt(variance)
        reach = ndtri(0.5 + self._level / 2) * std
        return pd.DataFrame({"mean": mean, "std": std, "lower": mean - reach, "upper": mean + reach}, index=index)


@using_pandas()
def _sites(model: Model) -> pd.Index:
    if isinstance(model, Kronecker):
        levels = [_index_of(part.sites) for part in model.parts.values()]
        return pd.MultiIndex.from_product(levels, names=list(model.parts))
    return _index_of(model.sites)


def _index_of(labels: Labels) -> pd.Index:
    index = pd.Index(np.asarray(labels), tupleize_cols=False)
    return index.astype(np.float64) if index.inferred_type == "floating" else index
