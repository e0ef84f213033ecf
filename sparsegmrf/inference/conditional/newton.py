"""The one Newton loop, which finds a latent field's mode and the Gaussian that touches the posterior there."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, inner
from ..._base.matrix import Symmetric, as_finite_csr
from ..._runtime.accuracy import collect_accuracy_warnings
from ..._runtime.buffers import reusing_buffers
from ...errors import ConvergenceError, InvalidInputError, NotPositiveDefiniteError
from ...gmrf import GMRF
from ...gmrf.history import Observations
from ...gmrf.precision import Precision
from ...models.hyperparameter import checked_values
from ..likelihoods.likelihood import Likelihood, Rows
from .gram import Gram

_MOST_STEPS = 100
# The decrement is a step's squared length in standard deviations. For each node, this one is done.
_DONE = 1e-17
# Below this decrement, one that no longer shrinks is rounding.
_STALLED = 1e-7
# A step may lose this much, which rounding can hide in the log density of a million rows.
_SLACK = 1e-5
# A row whose weight has fallen to this share of its first is being fitted perfectly.
_VANISHED = 1e-4
_NO_MODE = (
    "The posterior seems to have no mode: along a flat direction of the prior the likelihood rises without end, as "
    "under complete separation or for counts that are all zero."
)


class Mode(NamedTuple):
    x: Floats
    precision: Precision  # J + AᵀWA there
    data: Observations  # the likelihood's expansion there


class Newton:
    """For one A, and priors that have the pattern, the constraints and the solver of this one."""

    def __init__(self, prior: Precision, A: sp.csr_array) -> None:
        self.gram = Gram(prior.matrix, A)
        self._template = prior.with_matrix(self.gram.pattern)

    def mode(self, J: Symmetric, h: Floats, rows: Rows, start: Floats | None = None) -> Mode:
        """Maximise ln p(y | Ax) − ½ xᵀJx + hᵀx. `start` must meet the constraints."""
        A, prior, history = self.gram.A, J.csr(), list[float]()
        x, precision = self._first(J, h, rows) if start is None or rows.likelihood._quadratic else (start, None)
        eta = A @ x
        density = rows.log_density(eta)
        for _ in range(_MOST_STEPS):
            first, second, *_ = rows.derivatives(eta)
            if not (np.isfinite(first).all() and np.isfinite(second).all() and np.isfinite(density).all()):
                raise ConvergenceError("The likelihood is not finite on the way to the mode.", history)
            if not history:
                first_weights = np.abs(second)
            concave = True
            if precision is None or not rows.likelihood._quadratic:
                precision = None  # its factor makes room for the next
                precision, concave = self._curvature(J, -second)
            pull = h - prior @ x
            gradient = self.gram.transposed @ first + pull
            try:
                step = precision.solve(gradient)
            except NotPositiveDefiniteError:
                # On the way to infinity, rows lose their weight. Otherwise J is merely ill-conditioned.
                if not history or not (np.abs(second) < _VANISHED * first_weights).any():
                    raise
                raise ConvergenceError(_NO_MODE, history) from None
            history.append(decrement := inner(step, gradient))
            if rows.likelihood._quadratic:
                # This step only refines the solve.
                x, eta = x + step, A @ (x + step)
                return Mode(x, precision, Observations(A, eta, -second, rows.derivatives(eta)[0], _sum(rows, eta)))
            stalled = len(history) > 1 and history[-2] / 2 < decrement < _STALLED and np.abs(A @ step).max() < 1e-3
            if decrement <= _DONE * len(x) or stalled:
                if not concave:
                    raise ConvergenceError("The search ended at a point that is no maximum.", history)
                return Mode(x, precision, Observations(A, eta, -second, first, float(density.sum())))
            change, rise, bend, length = A @ step, inner(step, pull), inner(step, prior @ step), 1.0
            while True:
                trial = rows.log_density(eta + length * change)
                with np.errstate(all="ignore"):
                    gain = (trial - density).sum() + length * (rise - 0.5 * length * bend)
                if 1e-4 * length * decrement - _SLACK <= gain < np.inf:
                    break
                if (length := length / 2) < 1e-30:
                    raise ConvergenceError("No step towards the mode raises the density.", history)
            x, eta, density = x + length * step, eta + length * change, trial
        raise ConvergenceError(f"{_MOST_STEPS} Newton steps weren't enough. {_NO_MODE}", history)

    def _first(self, J: Symmetric, h: Floats, rows: Rows) -> tuple[Floats, Precision]:
        """The mode if the guess were the data, with the likelihood's curvature there."""
        rows.check(guess := rows.guess())
        precision = self._with_weights(J, weights := np.abs(rows.derivatives(guess)[1]))
        return precision.mode(h + self.gram.transposed @ (weights * guess)), precision

    def _curvature(self, J: Symmetric, weights: Floats) -> tuple[Precision, bool]:
        """Where the true one isn't definite, a stand-in that still leads uphill."""
        precision = self._with_weights(J, weights)
        if (weights < 0).any():
            try:
                precision.factor()
            except NotPositiveDefiniteError:
                return self._with_weights(J, np.abs(weights)), False
        return precision, True

    def _with_weights(self, J: Symmetric, weights: Floats) -> Precision:
        matrix = self.gram.added_to(J.data, weights)
        if not np.isfinite(matrix.data).all():
            raise ConvergenceError("The posterior's precision overflows. Put the data on a smaller scale.")
        return self._template.with_matrix(matrix)


def laplace(prior_field: GMRF, likelihood: Likelihood, A: Any = None, **hyperparameters: Any) -> GMRF:
    """The Laplace approximation to the posterior of x, given responses that depend on η = Ax.

    The result is an approximation, unless the likelihood is Gaussian. Its mean is the posterior's mode, its J is the
    curvature there, and its `log_evidence` is Laplace's. It costs a factorisation for each Newton step.

    Parameters
    ----------
    prior_field : GMRF
        It may be constrained or improper. Its solver is used.
    likelihood : Likelihood
        With m rows.
    A : sparse matrix or array_like, shape (m, n)
        The default is the identity.
    **hyperparameters
        The likelihood's.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> prior = sg.models.RandomWalk(3, constrained=False).field(precision=2.0)
    >>> sg.inference.laplace(prior, sg.inference.Poisson([4, 4, 4], exposure=2)).mean().round(4)
    array([0.6931, 0.6931, 0.6931])
    """
    if not isinstance(prior_field, GMRF) or not isinstance(likelihood, Likelihood):
        kinds = f"{type(prior_field).__name__} and a {type(likelihood).__name__}"
        raise InvalidInputError(f"laplace takes a GMRF and a Likelihood, not a {kinds}.")
    design = sp.eye_array(prior_field.n, format="csr") if A is None else as_finite_csr(A, "A", prior_field.n)
    if design.shape[0] != len(likelihood.y):
        have = f"the field has {prior_field.n} nodes. Give A" if A is None else f"A has {design.shape[0]}"
        raise InvalidInputError(f"The likelihood has {len(likelihood.y)} rows, but {have}.")
    likelihood._require_order(prior_field.labels, A)
    rows = Rows(likelihood, checked_values(likelihood.hyperparameters, hyperparameters, type(likelihood).__name__))
    if not likelihood._seen.any():
        return prior_field
    prior = prior_field._precision
    with reusing_buffers(), collect_accuracy_warnings():
        mode = Newton(prior, design[likelihood._seen]).mode(prior.matrix, prior_field._h, rows)
        if (escapes := likelihood._escapes()) is not None:
            _require_finite_mode(mode, escapes[likelihood._seen])
    # It is factored anew when asked, and then warns if it is ill-conditioned.
    return prior_field._observed(mode.data, mode.precision.with_matrix(mode.precision.matrix), mode.x)


def _require_finite_mode(mode: Mode, escapes: Any) -> None:
    """On the way to infinity the density levels off, and every further Newton step moves η by about 1."""
    gone = (escapes != 0) & (mode.data.weight < 1e-12)
    if (
        gone.any()
        and np.abs(mode.data.A @ mode.precision.solve(mode.data.A[gone].T @ mode.data.slope[gone])).max() > 0.1
    ):
        raise ConvergenceError(_NO_MODE)


def _sum(rows: Rows, eta: Floats) -> float:
    return float(rows.log_density(eta).sum())
