"""A Gaussian in information form, exp(−½ xᵀJx + hᵀx), which is a field without its history."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers, require
from .._runtime.accuracy import MORE_OBSERVATIONS, collect_accuracy_warnings, warn_if_inaccurate
from .._runtime.locks import Once
from ..errors import NotPositiveDefiniteError
from .constraints import constrained, restricted
from .marginal import marginal_precision
from .normalisation import Normalisation, PseudoDeterminant
from .observations import LOG_TWO_PI, Observations
from .precision import Precision


class InformationForm:
    """J with its constraints, h, and the mode and the normalising constant that follow from them.

    Parameters
    ----------
    precision : Precision
        J, the constraints and the solver.
    h : ndarray, shape (n,)
        The potential vector.
    given_mode : ndarray, shape (n,), optional
        The mode, where it is known without a solve.
    normalisation : Normalisation, optional
        The default finds ln det J from J's factor.
    is_posterior : bool
        Errors suggest `null_space=` and `logdet=` only for a prior, since no call gives them to a posterior.
    """

    def __init__(
        self,
        precision: Precision,
        h: Floats,
        given_mode: Floats | None = None,
        normalisation: Normalisation | None = None,
        *,
        is_posterior: bool = False,
    ) -> None:
        require(np.isfinite(h), h, "h", "finite")
        self.precision = precision
        self.h = h
        self.given_mode = given_mode
        self.normalisation = normalisation or Normalisation(precision)
        self._is_posterior = is_posterior
        self._mode = Once(given_mode)

    @property
    def n(self) -> int:
        return len(self.h)

    def mean(self) -> Floats:
        # An improper field may have a known mode, but it has no mean. Factoring J finds that out.
        self.precision.factor()
        return self._mode.get(lambda: self.precision.mode(self.h))

    def known_mode(self) -> Floats | None:
        return self._mode.value

    def logdet_and_rank(self) -> PseudoDeterminant:
        """ln det J and J's rank, with errors and warnings that name a remedy."""
        advice = "Or, to normalise an improper prior, give a whole basis as null_space=."
        remedy = MORE_OBSERVATIONS
        if not self._is_posterior and not self.precision.subspace:
            remedy = "If J is only ill-conditioned, give ln det J as logdet= to sg.GMRF or Potentials.build."
            advice = f"{advice} {remedy}"
        with self._advising(advice), collect_accuracy_warnings() as errors:
            result = self.normalisation.logdet_and_rank()
        warn_if_inaccurate(max(errors, default=0.0), remedy)
        return result

    def log_density(self, points: Floats) -> Floats:
        """The log density at one point, or at each row. The points are taken to satisfy the constraints."""
        logdet, rank = self.logdet_and_rank()
        with self._advising("The density needs the mean as well as ln det J: give mean= in place of h to sg.GMRF."):
            mode = self._mode.get(lambda: self.normalisation.mode(self.h))
        return 0.5 * (logdet - rank * LOG_TWO_PI - self.normalisation.quadratic_form((points - mode).T))

    def observed(self, observations: Observations, precision: Precision, mode: Floats | None) -> "InformationForm":
        """The posterior given these observations. `precision` is new, and already holds the posterior's J."""
        if precision.solver._perturbs and (observations.weight >= 0).all():
            precision.set_terms(self.precision.terms, sp.diags_array(np.sqrt(observations.weight)) @ observations.A)
        return InformationForm(precision, self.h + observations.potential(), mode, is_posterior=True)

    def conditioned(self, fixed: Integers, values: Floats, others: Integers) -> "InformationForm":
        """The distribution of x[others], given x[fixed] = values."""
        known = np.zeros(self.n)
        known[fixed] = values
        is_free = np.ones(self.n, bool)
        is_free[fixed] = False
        matrix = self.precision.matrix
        precision = self.precision.on_nodes(matrix.principal(others), others)
        precision = precision.within(restricted(self.precision, is_free, known))
        if (terms := self.precision.terms) is not None:
            precision.set_terms(terms[:, others])
        return InformationForm(precision, (self.h - matrix.csr() @ known)[others], is_posterior=True)

    def constrained(self, A: sp.csr_array, e: Floats) -> "InformationForm":
        """The distribution given Ax = e, as well as the earlier constraints."""
        precision = constrained(self.precision, A, e)
        normalisation = self.normalisation.constrained(precision)
        return InformationForm(precision, self.h, None, normalisation, is_posterior=self._is_posterior)

    def marginal(self, kept: Integers) -> "InformationForm":
        """The distribution of x[kept], as a new prior."""
        mean = self.mean()[kept]
        precision = marginal_precision(self.precision, kept, mean)
        return InformationForm(precision, precision.matrix.csr() @ mean, mean)

    @contextmanager
    def _advising(self, advice: str) -> Iterator[None]:
        """If a prior turns out to be singular, add to the error how it may still be normalised."""
        try:
            yield
        except NotPositiveDefiniteError as error:
            if error.kind == "semidefinite" and not self._is_posterior:
                error.args = (f"{error} {advice}",)
            raise
