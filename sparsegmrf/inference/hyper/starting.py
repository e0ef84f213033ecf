"""Starting values that follow the data's units: what the fixed effects leave unexplained is shared out equally."""

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import EPSILON, inner
from ..._runtime.accuracy import collect_accuracy_warnings
from ...errors import InvalidInputError
from ...models import Model, Stack
from ...models.hyperparameter import Values, merged
from ...solvers.choice import Automatic
from ..formula.design_matrix import NOISE, Design


def shapes(design: Design, held: Values) -> Values:
    """Values that are valid, but not yet on the data's scale."""
    found = {NOISE: design.likelihood._start(1.0)}
    for name, columns in _columns(design).items():
        found[name] = _start(design.models[name], columns, None)
    return merged(found) | held


def starting_values(design: Design, held: Values) -> Values:
    rows, count = design.rows(shapes(design, held)), len(design.fixed.names)
    residual = guess = rows.guess()
    rows.check(guess)
    first, second, *_ = rows.derivatives(guess)
    ours = design.likelihood._ours
    if not ours and second.any():
        residual = guess = guess + first / np.abs(second).mean()
    if count:
        X = design.A[design.likelihood._seen][:, :count]
        with collect_accuracy_warnings():
            normal = Automatic().factor(X.T @ X)
        for _ in range(2):
            residual = residual - X @ normal.solve(X.T @ residual)
    variance = inner(residual, residual) / max(len(residual) - count, 1)
    if not design.likelihood._quadratic:
        # On the scale of a link, a standard deviation of 0.2 is a small effect.
        variance = max(variance, 0.04) if ours or not variance else variance
    elif not 1e-140 < variance < 1e140 or variance <= (8 * EPSILON) ** 2 * inner(guess, guess) / len(guess):
        if f"{NOISE}.variance" not in held:
            raise InvalidInputError(
                f"The noise's variance can't be estimated: the fixed effects leave the response a variance of "
                f"{variance:.3g}. They may fit it exactly, or it may need other units."
            )
        variance = held[f"{NOISE}.variance"]
    share = variance / max(len(design.models) + bool(design.likelihood.hyperparameters), 1)
    found = {name: _start(design.models[name], columns, share) for name, columns in _columns(design).items()}
    return merged(found | {NOISE: design.likelihood._start(share)}) | held


def _columns(design: Design) -> dict[str, sp.csr_array]:
    return {name: rows[design.likelihood._seen] for name, rows in design.projectors.items()}


def _start(model: Model, columns: sp.csr_array, variance: float | None) -> Values:
    """Values at which the effect adds about this variance to a row."""
    if isinstance(model, Stack):
        found, first = {}, 0
        for name, part in model.parts.items():
            found[name] = _start(part, columns[:, first : first + part.n], variance and variance / len(model.parts))
            first += part.n
        return merged(found)
    values = model._shape_start(np.flatnonzero(np.bincount(columns.indices)) if columns.nnz else np.arange(model.n))
    weights = abs(columns).sum(axis=1)
    if variance is None or not weights.any():
        return values
    # A user's model doesn't say which hyperparameter is its scale, so take the one that the variance follows most.
    typical, powers = model._typical_variance(values), {}
    for name, kind in model.hyperparameters.items():
        if (kind.lower, kind.upper, kind.size) == (0, np.inf, None):
            powers[name] = np.log2(model._typical_variance(values | {name: 2 * values[name]}) / typical)
    scale = model._scale if model._scale in powers else max(powers, key=lambda name: abs(powers[name]), default=None)
    if scale is None or abs(powers[scale]) < 0.5:
        return values
    return values | {scale: values[scale] * (variance / np.mean(weights**2) / typical) ** (1 / powers[scale])}
