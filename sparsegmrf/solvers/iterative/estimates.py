"""Monte Carlo estimates of the variances and the log determinant, with their standard errors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._base.arrays import Floats
from ..._base.matrix import Symmetric
from ...errors import UnsupportedQueryError
from ..interface import Factor, noise_batches
from .drawing import Perturbed, explained, most_steps, scaled_operator
from .functions import Scaled, log_form


class Estimate(NamedTuple):
    """A Monte Carlo estimate, with its standard error.

    Four times the samples halve the error.

    Attributes
    ----------
    value : float, or ndarray of shape (n,)
        The estimate: one number for a log determinant, and one for each node for the variances.
    standard_error : float, or ndarray of shape (n,)
        The estimated standard deviation of `value`.
    """

    value: Any
    standard_error: Any


def rao_blackwellised(J: Any, diagonal: Floats, draws: Any) -> Estimate:
    """Var xᵢ = 1 / Jᵢᵢ + Var E[xᵢ | the others] (Sidén, Lindgren, Bolin and Villani, 2018), from batches of draws.

    The second term's estimate is that term times χ² / samples, which gives its error.
    """
    squares = np.zeros(len(diagonal))
    count = 0
    for x in draws:
        x -= J @ x / diagonal[:, None]
        squares += np.einsum("ij,ij->i", x, x)
        count += x.shape[1]
    # With no neighbours only rounding is left.
    squares[squares * diagonal < 1e-28 * count] = 0.0
    return Estimate(1 / diagonal + squares / count, np.sqrt(2 / count) * squares / count)


def quadrature(scaled: Scaled, samples: int, generator: np.random.Generator) -> Estimate:
    """Stochastic Lanczos quadrature (Ubaru, Chen and Saad, 2017)."""
    n = len(scaled.root)
    forms = [log_form(scaled, generator.choice([-1.0, 1.0], n)) for _ in range(samples)]
    scaling = 2 * scaled.dot(np.log(scaled.root), np.ones(n))
    return Estimate(float(scaling + np.mean(forms)), float(np.std(forms, ddof=1) / np.sqrt(samples)))


def estimate_variances(factor: Factor, matrix: Symmetric, samples: int, generator: np.random.Generator) -> Estimate:
    unconstrained = factor._unconstrained(matrix)
    drawing = _able_to_draw(unconstrained.factor, unconstrained.matrix)
    length = matrix.n + drawing._extra_noise
    noise = (generator.standard_normal((length, batch.stop - batch.start)) for batch in noise_batches(samples, length))
    value, error = rao_blackwellised(
        unconstrained.matrix.csr(), unconstrained.matrix.diagonal(), map(drawing.color, noise)
    )
    return Estimate(np.maximum(unconstrained.share * value + unconstrained.variances, 0.0), unconstrained.share * error)


def estimate_logdet(factor: Factor, matrix: Symmetric, samples: int, generator: np.random.Generator) -> Estimate:
    unconstrained = factor._unconstrained(matrix)
    if not matrix.n:
        return Estimate(0.0, 0.0)
    with explained(unconstrained.matrix):
        steps = getattr(unconstrained.factor, "_most_steps", most_steps(matrix.n))
        value, error = quadrature(scaled_operator(unconstrained.matrix, steps), samples, generator)
    return Estimate(value + unconstrained.logdet, error)


def _able_to_draw(factor: Factor, matrix: Symmetric) -> Factor:
    try:
        factor.color(np.zeros(matrix.n + factor._extra_noise))
    except UnsupportedQueryError:
        return Perturbed(matrix, factor.solve)
    return factor


Estimator = Callable[[Factor, Symmetric, int, np.random.Generator], Estimate]
