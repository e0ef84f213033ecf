"""Our own likelihoods."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, expit, gammaln, log_expit, xlogy

from ..._base.arrays import Floats, Integers
from ..._base.indexes import require_same_rows
from ...gmrf.history import LOG_TWO_PI
from ...models.hyperparameter import Hyperparameter, Values
from .column import Column
from .likelihood import Likelihood
from .special import digamma_rise, log_rising_factorial


class Gaussian(Likelihood):
    """y ~ N(η, variance). Its hyperparameter is `variance`."""

    _ours = _quadratic = True

    def __init__(self, y: ArrayLike) -> None:
        super().__init__(y, {"variance": Hyperparameter(0)})

    def log_density(self, eta: Floats, **hyperparameters: Any) -> Floats:
        variance = hyperparameters["variance"]
        return -0.5 * (LOG_TWO_PI + np.log(variance) + (self.y - eta) ** 2 / variance)

    def derivatives(self, eta: Floats, **hyperparameters: Any) -> tuple[Floats, ...]:
        weight = np.full(len(self.y), 1 / hyperparameters["variance"])
        return weight * (self.y - eta), -weight, np.zeros(len(self.y))

    def guess(self) -> Floats:
        return self.y

    def _changes(self, eta: Floats, values: Values, name: str) -> Floats:
        first, second, _ = self.derivatives(eta, **values)
        return np.array([0.5 * (first**2 + second), first * second, second**2])

    def _start(self, variance: float) -> Values:
        return {"variance": np.float64(variance)}


class _Counts(Likelihood):
    """Counts with the mean exposure · exp(η)."""

    def __init__(self, y: ArrayLike, exposure: ArrayLike, declared: dict[str, Hyperparameter]) -> None:
        super().__init__(y, declared)
        self._response.require_counts(self._seen)
        amount = Column(exposure, "The exposure", len(self.y))
        require_same_rows(exposure, "exposure", {"y": y})
        amount.require((amount.values >= 0) | ~self._seen, "zero or more")
        amount.require((amount.values > 0) | ~(self.y > 0), "positive where the count is")
        # With no exposure, a count of 0 is certain.
        self._seen &= amount.values > 0
        with np.errstate(divide="ignore", invalid="ignore"):
            self._log_exposure = np.log(amount.values)

    def guess(self) -> Floats:
        """Each row's rate, drawn towards the overall one."""
        overall = np.log(self.y[self._seen].sum() + 0.5) - np.logaddexp.reduce(self._log_exposure[self._seen])
        return np.log(self.y + 1) - np.logaddexp(self._log_exposure, -overall)

    def _escapes(self) -> Integers:
        return -(self.y == 0).astype(np.int64)


class Poisson(_Counts):
    """y ~ Poisson(exposure · exp(η))."""

    _ours = True

    def __init__(self, y: ArrayLike, exposure: ArrayLike = 1.0) -> None:
        super().__init__(y, exposure, {})
        # Measured from its peak, the log density of a large count keeps its digits.
        self._count = np.maximum(self.y, 1)
        self._peak = xlogy(self.y, self._count) - self._count - gammaln(self.y + 1)
        self._shift = self._log_exposure - np.log(self._count)

    def log_density(self, eta: Floats, **hyperparameters: Any) -> Floats:
        distance = eta + self._shift
        return self._peak + (np.where(self.y > 0, self.y * distance, 0.0) - self._count * np.expm1(distance))

    def derivatives(self, eta: Floats, **hyperparameters: Any) -> tuple[Floats, ...]:
        negated = -np.exp(eta + self._log_exposure)
        return self.y + negated, negated, negated


class NegativeBinomial(_Counts):
    """Counts with the mean μ = exposure · exp(η) and the variance μ + μ² / size. Its hyperparameter is `size`."""

    _ours = True

    def __init__(self, y: ArrayLike, exposure: ArrayLike = 1.0) -> None:
        super().__init__(y, exposure, {"size": Hyperparameter(0)})

    def log_density(self, eta: Floats, **hyperparameters: Any) -> Floats:
        size = hyperparameters["size"]
        odds = eta + self._log_exposure - np.log(size)
        ways = log_rising_factorial(size, self.y) - gammaln(self.y + 1)
        return ways + size * log_expit(-odds) + np.where(self.y == 0, 0.0, self.y * log_expit(odds))

    def derivatives(self, eta: Floats, **hyperparameters: Any) -> tuple[Floats, ...]:
        size = hyperparameters["size"]
        return _logistic_derivatives(eta + self._log_exposure - np.log(size), self.y, size)

    def _changes(self, eta: Floats, values: Values, name: str) -> Floats:
        size = values["size"]
        odds = eta + self._log_exposure - np.log(size)
        # size enters as the number of failures, and through the odds.
        direct = digamma_rise(size, self.y) + log_expit(-odds), *_logistic_derivatives(odds, 0.0, 1.0)[:2]
        return np.array(direct) - np.array(self.derivatives(eta, **values)) / size

    def _start(self, variance: float) -> Values:
        return {"size": np.float64(1 / variance)}


class Binomial(Likelihood):
    """y ~ Binomial(trials, 1 / (1 + exp(−η)))."""

    _ours = True

    def __init__(self, y: ArrayLike, trials: ArrayLike = 1) -> None:
        super().__init__(y)
        total = Column(trials, "The number of trials", len(self.y))
        require_same_rows(trials, "trials", {"y": y})
        for column in (self._response, total):
            column.require_counts(self._seen)
        limit = "the number of trials" + ", which is 1 unless trials= gives it" * (np.ndim(trials) == 0)
        self._response.require(~(self.y > total.values), f"at most {limit}")
        self._seen &= total.values > 0
        self._failures = total.values - self.y
        self._ways = -betaln(self.y + 1, self._failures + 1) - np.log1p(np.abs(total.values))

    def log_density(self, eta: Floats, **hyperparameters: Any) -> Floats:
        return self._ways + self.y * log_expit(eta) + self._failures * log_expit(-eta)

    def derivatives(self, eta: Floats, **hyperparameters: Any) -> tuple[Floats, ...]:
        return _logistic_derivatives(eta, self.y, self._failures)

    def guess(self) -> Floats:
        """Each row's odds, drawn towards the overall ones."""
        successes, failures = self.y[self._seen].sum() + 0.5, self._failures[self._seen].sum() + 0.5
        rarer = min(successes, failures)
        return np.log(self.y + successes / rarer) - np.log(self._failures + failures / rarer)

    def _escapes(self) -> Integers:
        return (self._failures == 0).astype(np.int64) - (self.y == 0)


def _logistic_derivatives(odds: Floats, successes: Any, failures: Any) -> tuple[Floats, ...]:
    """Those of successes · ln p + failures · ln(1 − p), by the log odds."""
    p, q = expit(odds), expit(-odds)
    second = -(successes + failures) * p * q
    return successes * q - failures * p, second, second * (q - p)


FAMILIES = {"gaussian": Gaussian, "poisson": Poisson, "binomial": Binomial, "negative_binomial": NegativeBinomial}
