"""`laplace`: the Laplace approximation by itself, for a caller who brings a prior field."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.arrays import Integers
from .._base.indexes import require_same_rows
from .._base.matrix import as_finite_csr
from .._runtime.accuracy import collect_accuracy_warnings
from ..errors import ConvergenceError, InvalidInputError
from ..gmrf import GMRF
from ..models.hyperparameter import checked_values
from ..solvers.workspace import Workspace
from .conditional.newton import NO_MODE, Mode, Newton
from .likelihoods.evaluation import JointLogLikelihood, LogLikelihood
from .likelihoods.likelihood import Likelihood


def laplace(
    prior_field: GMRF, likelihood: Likelihood, A: sp.sparray | ArrayLike | None = None, **hyperparameters: Any
) -> GMRF:
    """Find the Laplace approximation to the posterior of x, given responses that depend on η = Ax.

    The result is an approximation, unless the likelihood is Gaussian. Its mean is the posterior's mode, its J is the
    curvature there, and its `log_evidence` is Laplace's. It costs a factorisation for each Newton step.

    Parameters
    ----------
    prior_field : GMRF
        It may be constrained or improper. Its solver is used.
    likelihood : Likelihood
        With m rows.
    A : sparse matrix or array_like, shape (m, n), optional
        The default is the identity.
    **hyperparameters : float or ndarray
        The likelihood's.

    Returns
    -------
    GMRF
        The Gaussian that touches the posterior at its mode, on the prior's nodes.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> prior = sg.models.RandomWalk(3, constrained=False).field(precision=2.0)
    >>> sg.inference.laplace(prior, sg.inference.Poisson([4, 4, 4], exposure=2)).mean().round(4)
    array([0.6931, 0.6931, 0.6931])

    Any family serves, with its hyperparameters by keyword:

    >>> costs = sg.inference.Likelihood.from_family(sg.inference.get_family("gamma"), [2.0, 2.0, 2.0])
    >>> sg.inference.laplace(prior, costs, shape=3.0).mean().round(4)
    array([0.6931, 0.6931, 0.6931])
    """
    if not isinstance(prior_field, GMRF) or not isinstance(likelihood, Likelihood):
        kinds = f"{type(prior_field).__name__} and a {type(likelihood).__name__}"
        raise InvalidInputError(f"laplace takes a GMRF and a Likelihood, not a {kinds}.")
    design = sp.eye_array(prior_field.n, format="csr") if A is None else as_finite_csr(A, "A", prior_field.n)
    if design.shape[0] != len(likelihood.y):
        have = f"the field has {prior_field.n} nodes. Give A" if A is None else f"A has {design.shape[0]}"
        raise InvalidInputError(f"The likelihood has {len(likelihood.y)} rows, but {have}.")
    y = pd.Series(likelihood.y, likelihood._index)
    if A is None:
        prior_field.labels.require_order(y, "y")
    else:
        prior_field.labels.require_order(A, "A", axis=-1)
        require_same_rows(y, "y", {"A": A})
    values = checked_values(likelihood.hyperparameters, hyperparameters, type(likelihood).__name__)
    seen = likelihood._responses._informative()
    if not seen.any():
        return prior_field
    rows = JointLogLikelihood([LogLikelihood(likelihood._as_family(), likelihood._responses._subset(seen), values)])
    prior = prior_field._precision
    with collect_accuracy_warnings():
        mode = Newton(prior, design[seen], Workspace()).mode(prior.matrix, prior_field._h, rows)
        _require_finite_mode(mode, rows.separation_signs())
    # It is factored anew when asked, and then warns if it is ill-conditioned.
    return prior_field._observed(mode.data, mode.precision.with_matrix(mode.precision.matrix), mode.x)


def _require_finite_mode(mode: Mode, separation_signs: Integers) -> None:
    """On the way to infinity the density levels off, and every further Newton step moves η by about 1."""
    gone = (separation_signs != 0) & (mode.data.weight < 1e-12)
    if not gone.any():
        return
    step = mode.precision.solve(mode.data.A[gone].T @ mode.data.gradient[gone])
    if np.abs(mode.data.A @ step).max() > 0.1:
        raise ConvergenceError(NO_MODE)
