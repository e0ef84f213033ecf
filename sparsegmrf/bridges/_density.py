"""A model's log density and its gradients, on NumPy arrays, for the PyMC bridge.

With E = xᵀJx, ln p(x) = ½ (ln det J − rank · ln 2π − E). The model differentiates ln det J by its hyperparameters, and
also E, which is the sum of J's entries weighted by those of xxᵀ.
"""

import numpy as np

from .._base.arrays import Floats
from .._native.patterns import add_outer
from .._runtime.accuracy import collect_accuracy_warnings
from ..errors import InvalidInputError, NotPositiveDefiniteError
from ..gmrf.observations import LOG_TWO_PI
from ..models import Model
from ..models.hyperparameter import Values
from ..models.pattern import PrecisionOverflowError


def model_logpdf(model: Model, given: Values, x: Floats) -> tuple[float, Floats, Values]:
    """A model's log density at x, and its gradients by x and by the hyperparameters.

    Where the density is 0 or undefined, it gives −inf and gradients of 0, so that a sampler rejects the point.
    """
    rejected = -np.inf, np.zeros(len(x)), {name: np.zeros(np.shape(value)) for name, value in given.items()}
    with collect_accuracy_warnings(), np.errstate(all="ignore"):
        try:
            values = model._checked(given)
        except InvalidInputError:
            return rejected
        try:
            precision = model._precision(values)
        except PrecisionOverflowError:
            return rejected
        if not np.isfinite(x).all():
            return rejected
        if precision.subspace and not precision.subspace.contains(x[None], precision.conditional_std())[0]:
            return rejected
        try:
            determinant = model._hooks.log_determinant(**values)
        except NotPositiveDefiniteError:
            return rejected
        Jx = precision.matrix.csr() @ x
        outer = add_outer(precision.matrix, np.zeros(model._pattern.size), x, x)
        of_energy = model._hooks.precision_gradient(model._pattern.filled(outer), given, **values)
        of_determinant = determinant.gradient(given)
        gradient = {name: 0.5 * (of_determinant[name] - of_energy[name]) for name in given}
        return 0.5 * (determinant.value - determinant.rank * LOG_TWO_PI - (x * Jx).sum()), -Jx, gradient
