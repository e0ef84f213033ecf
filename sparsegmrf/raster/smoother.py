"""The posterior and the likelihood of the Matérn fields of `levels`, seen through noise.

The hyperparameters θ are the logarithms of each field's κ² and s in turn, and last of the noise's variance σ².

Let V be the covariance of the data. The smoother takes any data u to the posterior means of the surface z and of the
fields x, and

    uᵀV⁻¹u = ‖u − z‖² / σ² + Σ xᵀQx,

each field with its own Q. No large terms cancel there. With the trend's basis X, twice the restricted log
likelihood is −ln det V − ln det XᵀV⁻¹X − rᵀV⁻¹r, for the residual r = y − Xβ. In place of its Hessian the search uses
the average information ½ wᵢᵀPwⱼ, where wᵢ = (∂V/∂θᵢ) V⁻¹r and P is V⁻¹ with the trend projected out. That costs a
solve for each hyperparameter, beside the selected inverse that the gradient needs.
"""

from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats
from ..solvers.workspace import Workspace
from .levels import POWER, Levels, binomial, gram
from .scene import Booleans


class Likelihood(NamedTuple):
    """The restricted log likelihood up to a constant, with its gradient and average information in θ.

    `trend` has β in its first column, and a root of β's covariance in the others.
    """

    value: float
    gradient: Floats
    information: Floats
    trend: Floats


class Smoother:
    """The posterior of a window for one θ and one set of gaps. It lasts until its workspace is used again."""

    def __init__(self, model: Levels, theta: Floats, seen: Booleans, workspace: Workspace) -> None:
        self._model = model
        self._seen = seen
        self._noise = float(np.exp(theta[-1]))
        self._fields = list(zip(model.fields, np.exp(theta[:-1:2]), np.exp(theta[1::2]), strict=True))
        coefficients = [binomial(kappa2, POWER) / scale for _, kappa2, scale in self._fields]
        weights = np.zeros(model.size)
        weights[: model.n] = seen / self._noise
        self._factor = model.system.factor(np.concatenate(coefficients).tolist(), weights, workspace)

    def predict(self, y: Floats, X: Floats, trend: Floats) -> tuple[Floats, Floats]:
        """Each cell's mean and variance, for data y in the cells seen and a trend with the basis X in all cells."""
        planes = _times(X, trend)
        data = planes[self._seen]
        data[:, 0] -= y
        # What the fields don't take up of an error in the trend stays in the prediction.
        left = planes - self._smooth(data)[: self._model.n]
        return left[:, 0], self._factor.inverse_diagonal()[: self._model.n] + (left[:, 1:] ** 2).sum(axis=1)

    def likelihood(self, y: Floats, X: Floats) -> Likelihood:
        """For data y and a trend's basis X in the cells seen. X may have no columns."""
        model = self._model
        data = np.column_stack([y, X])
        nodes = self._smooth(data)
        products = self._products(data, nodes)
        root = np.linalg.inv(np.linalg.cholesky(products[1:, 1:])).T
        trend = np.column_stack([root @ (root.T @ products[1:, 0]), root])
        # From here on the first column is the residual's, and the others carry the uncertainty of the trend.
        mixing = np.vstack([np.eye(1, len(products)), -trend])
        data = _times(data, mixing)
        nodes = _times(nodes, mixing)

        traces, variances = model.system.traces(self._factor)
        errors = data - nodes[: model.n][self._seen]
        logdet = self._factor.logdet() + len(y) * np.log(self._noise) - 2 * np.log(root.diagonal()).sum()
        gradient = []
        directions = []
        for (field, kappa2, scale), own in zip(self._fields, traces.reshape(-1, POWER + 1), strict=True):
            values = field.from_nodes @ nodes
            operator_logdet, inverse_trace, solved = field.invert(kappa2, values[:, 0])
            logdet -= POWER * operator_logdet - field.n * np.log(scale)
            # These are the posterior expectations of xᵀQK⁻¹x and xᵀQx.
            lower, energy = (
                (form.trace() + binomial(kappa2, k) @ own[: k + 1]) / scale
                for k, form in enumerate(field.forms(kappa2, values), start=POWER - 1)
            )
            gradient += [POWER * kappa2 * (inverse_trace - lower) / 2, (energy - field.n) / 2]
            directions += [field.to_cells(-POWER * kappa2 * solved), field.to_cells(values[:, 0])]
        expected_misfit = ((errors**2).sum() + variances[: model.n][self._seen].sum()) / self._noise
        gradient.append((expected_misfit - len(y)) / 2)

        working = np.column_stack([*(direction[self._seen] for direction in directions), errors[:, 0]])
        products = self._products(np.hstack([working, data]), np.hstack([self._smooth(working), nodes]))
        k = len(gradient)
        along_trend = products[k + 1 :, :k]
        information = (products[:k, :k] - along_trend.T @ along_trend) / 2
        return Likelihood(-float(logdet + products[k, k]) / 2, np.array(gradient), information, trend)

    def _smooth(self, data: Floats) -> Floats:
        """The nodes' posterior mean for each column of data."""
        potential = np.zeros((self._model.size, data.shape[1]))
        potential[: self._model.n][self._seen] = data / self._noise
        return self._factor.solve(potential)

    def _products(self, data: Floats, nodes: Floats) -> Floats:
        """The inner products under V⁻¹ of the columns of data, given what the smoother makes of them."""
        errors = data - nodes[: self._model.n][self._seen]
        total = gram(errors, errors) / self._noise
        for field, kappa2, scale in self._fields:
            total += field.forms(kappa2, field.from_nodes @ nodes)[1] / scale
        return total


def _times(tall: Floats, small: Floats) -> Floats:
    """It does without BLAS, whose sums depend on its number of threads."""
    return np.einsum("ij,jk->ik", tall, small)
