"""The interface of a family of distributions for the responses."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from ..._base.arrays import Floats, Integers
from ...errors import InvalidInputError, UnsupportedQueryError
from ...models.differences import by_differences
from ...models.hyperparameter import Hyperparameter, Values, checked_declaration, checked_values
from ...models.pc import PCDistance, Prior, distance_of_spread, power_of, priors_of_spreads
from .links import Link, as_link
from .responses import Responses

_DENSITY = ("log_density", "derivatives")
# What a class says of its own density, and so not of a subclass's.
_ABOUT_THE_DENSITY = (
    "is_quadratic",
    "is_verified",
    "_is_log_concave",
    "cdf",
    "sample",
    "mean",
    "variance",
    "hyperparameter_derivatives",
    "separation_signs",
    "_log_kernel",
    "_adapted_to",
)


class Family(ABC):
    """The distribution of a response given its linear predictor η, apart from any data.

    To write one, call this constructor and define `log_density` and `derivatives`, and pass an instance as the
    ``family`` of `sparsegmrf.fit`. The other methods are optional. Each takes the data as `Responses`, η as an array
    with a number for each of their rows, and the hyperparameters by keyword. A subclass that changes another family's
    density doesn't inherit its distribution function, its sampler or its shortcuts.

    The log density must be written for the link that you name, since the link only says what η means. A fit checks the
    derivatives against differences, and applies any weights itself. It passes the rows that have a response, as
    ``data.y``, with ``data.exposure`` and ``data.trials`` if `columns` lists those. A prediction may pass any rows, so
    take every column from `data`.

    A call that needs a missing method raises `UnsupportedQueryError` and names it:

    - The response scale and `total` use `mean`, which by default comes from the link. It must be monotone in η.
    - Residuals and a new observation's `exceedance` need `cdf`, which must be monotone in η for each y.
    - Predicting a new observation needs `cdf` and `variance`, and simulating needs `sample`.
    - Under ``method="inla"``, a positive "precision", "sigma", "variance" or "size" gets a PC prior, and a bounded
      number a uniform one. For any other hyperparameter, define `default_priors` or give the fit a prior.

    Parameters
    ----------
    link : {"identity", "log", "logit", "probit", "cloglog"} or Link
        The link function, which takes the response's mean to η.
    hyperparameters : mapping from str to sparsegmrf.models.Hyperparameter, optional
        A fit names them "noise.<name>", and starts from their defaults.

    Attributes
    ----------
    link : Link
        The link function.
    name : str
        What a summary calls the family. By default it is the name of the class.
    columns : tuple of str
        Which of "exposure", "trials" and "noise_variance" the family uses, by default none. A fit refuses the others.
    is_discrete : bool
        Whether every response is a whole number.
    is_quadratic : bool
        Whether the log density is a parabola in η, so that the Laplace approximation is exact.
    is_verified : bool
        Whether a fit may skip its checks of the derivatives against differences, and of `is_quadratic`.

    Examples
    --------
    >>> import numpy as np, sparsegmrf as sg
    >>> class Waiting(sg.inference.Family):
    ...     def log_density(self, data, eta):
    ...         return -eta - data.y * np.exp(-eta)
    ...     def derivatives(self, data, eta):
    ...         return data.y * np.exp(-eta) - 1, -data.y * np.exp(-eta)
    >>> fit = sg.fit("t ~ 1", {"t": [1.0, 2.0, 6.0]}, family=Waiting(link="log"))
    >>> fit.family.link.inverse(fit.coefficients["mean"]).round(6).item()
    3.0

    This gamma family also has a hyperparameter, and checks its responses:

    >>> from scipy.special import gammaln
    >>> class Gamma(sg.inference.Family):
    ...     def __init__(self):
    ...         super().__init__("log", {"shape": sg.models.Hyperparameter(lower=0, default=1.0)})
    ...     def check(self, data):
    ...         data.require(data.y > 0, "positive")
    ...     def log_density(self, data, eta, shape):
    ...         scaled = shape * data.y * np.exp(-eta)
    ...         return shape * np.log(scaled) - scaled - np.log(data.y) - gammaln(shape)
    ...     def derivatives(self, data, eta, shape):
    ...         scaled = shape * data.y * np.exp(-eta)
    ...         return scaled - shape, -scaled
    >>> costs = {"cost": np.random.default_rng(0).gamma(3.0, size=600)}
    >>> round(sg.fit("cost ~ 1", costs, family=Gamma()).hyperparameters["noise.shape"])
    3
    """

    columns: tuple[str, ...] = ()
    is_discrete: bool = False
    is_quadratic: bool = False
    is_verified: bool = False
    # Whether the log density is known to be concave in η. A parabola needn't say so.
    _is_log_concave: bool = False

    def __init__(
        self, link: str | Link = "identity", hyperparameters: Mapping[str, Hyperparameter] | None = None
    ) -> None:
        self.link = as_link(link)
        self.name = type(self).__name__
        self._declared = checked_declaration(hyperparameters)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        authors = [kind for kind in cls.__mro__ if kind is not Family and any(name in vars(kind) for name in _DENSITY)]
        # The nearest class that defines the density has changed any complete family behind it.
        changed = [kind for kind in authors[1:] if issubclass(kind, Family) and not inspect.isabstract(kind)]
        for name in _ABOUT_THE_DENSITY:
            owner = next(kind for kind in cls.__mro__ if name in vars(kind))
            if any(issubclass(kind, owner) for kind in changed):
                setattr(cls, name, vars(Family)[name])

    def __repr__(self) -> str:
        return f"{self.name}(link={self.link.name!r})"

    @property
    def hyperparameters(self) -> Mapping[str, Hyperparameter]:
        """Each hyperparameter's range, by name."""
        return MappingProxyType(self._declared)

    @abstractmethod
    def log_density(self, data: Responses, eta: Floats, /, **hyperparameters: Any) -> Floats:
        """Compute ln p(yᵢ | ηᵢ), with its constant.

        Parameters
        ----------
        data : Responses
            The m rows.
        eta : ndarray, shape (m,)
            The linear predictor, with any offset.
        **hyperparameters : float or ndarray
            The family's own.

        Returns
        -------
        ndarray, shape (m,)
            Each row's log density.
        """

    @abstractmethod
    def derivatives(self, data: Responses, eta: Floats, /, **hyperparameters: Any) -> tuple[Floats, ...]:
        """Differentiate the log density by η. It needn't be concave.

        Parameters
        ----------
        data : Responses
            The m rows.
        eta : ndarray, shape (m,)
            The linear predictor, with any offset.
        **hyperparameters : float or ndarray
            The family's own.

        Returns
        -------
        tuple of ndarray, shape (m,)
            The first and second derivatives, and optionally the third, which otherwise comes from differences.
        """

    def cdf(self, data: Responses, eta: Floats, /, **hyperparameters: Any) -> Floats:
        """Compute the distribution function. A family that doesn't define it raises `UnsupportedQueryError`.

        Parameters
        ----------
        data : Responses
            The m rows.
        eta : ndarray, shape (m,)
            The linear predictor, with any offset.
        **hyperparameters : float or ndarray
            The family's own.

        Returns
        -------
        ndarray, shape (m,)
            The probability of a response that is at most each row's y.
        """
        raise self._lacks("cdf", "a distribution function")

    def sample(self, data: Responses, eta: Floats, rng: np.random.Generator, /, **hyperparameters: Any) -> Floats:
        """Draw new responses. A family that doesn't define it raises `UnsupportedQueryError`.

        Parameters
        ----------
        data : Responses
            The m rows, for their exposure and trials.
        eta : ndarray, shape (m,) or (k, m)
            The linear predictor, with any offset.
        rng : numpy.random.Generator
            The source of randomness.
        **hyperparameters : float or ndarray
            The family's own.

        Returns
        -------
        ndarray
            A response for each entry of η.
        """
        raise self._lacks("sample", "a sampler")

    def mean(self, data: Responses, eta: Floats, /, **hyperparameters: Any) -> Floats:
        """Compute the mean of a response. By default it is the inverse link, times the exposure and the trials.

        Parameters
        ----------
        data : Responses
            The m rows, for their exposure and trials.
        eta : ndarray, shape (m,) or (k, m)
            The linear predictor, with any offset.
        **hyperparameters : float or ndarray
            The family's own.

        Returns
        -------
        ndarray
            A mean for each entry of η.
        """
        return self.link.inverse(eta) * (data.exposure * data.trials)

    def variance(self, data: Responses, eta: Floats, /, **hyperparameters: Any) -> Floats:
        """Compute the variance of a response. A family that doesn't define it raises `UnsupportedQueryError`.

        Parameters
        ----------
        data : Responses
            The m rows, for their exposure and trials.
        eta : ndarray, shape (m,) or (k, m)
            The linear predictor, with any offset.
        **hyperparameters : float or ndarray
            The family's own.

        Returns
        -------
        ndarray
            A variance for each entry of η.
        """
        raise self._lacks("variance", "the variance of a response")

    def check(self, data: Responses, /) -> None:  # noqa: B027
        """Refuse responses that the family can't have, through `Responses.require`. By default all are allowed.

        Parameters
        ----------
        data : Responses
            All the rows of the table, including those without a response.
        """

    def guess(self, data: Responses, /) -> Floats:
        """Give a rough η, from which the search for the mode starts.

        Parameters
        ----------
        data : Responses
            The m rows.

        Returns
        -------
        ndarray, shape (m,)
            By default the link of each response, or of their mean where that isn't finite, or else 0.
        """
        means = data.y / (data.exposure * data.trials)
        with np.errstate(all="ignore"):
            own = self.link.function(means)
            overall = self.link.function(means.mean(keepdims=True))
        return np.where(np.isfinite(own), own, np.where(np.isfinite(overall), overall, 0.0))

    def starting_values(self, variance: float, /) -> Values:
        """Give the hyperparameters from which a fit starts.

        Parameters
        ----------
        variance : float
            The variance, on the scale of η, that the noise should account for.

        Returns
        -------
        dict
            A value for each hyperparameter. By default it is the declared one, or the middle of the range.
        """
        return {name: kind._start() for name, kind in self.hyperparameters.items()}

    def pc_distance(self, name: str, /) -> PCDistance | None:
        """Give the distance from the base model, on which a penalised-complexity (PC) prior rests.

        Parameters
        ----------
        name : str
            The hyperparameter along which the distance runs.

        Returns
        -------
        sparsegmrf.models.PCDistance or None
            By default, the standard deviation of a positive "precision", "sigma", "variance" or "size", or else None.
        """
        return distance_of_spread(name, self.hyperparameters[name])

    def default_priors(self, spread: float, /) -> Mapping[str, Prior]:
        """Give the proper priors that a fit with ``method="inla"`` uses where the caller gives none.

        Parameters
        ----------
        spread : float
            A standard deviation, on the scale of η, that the noise should seldom exceed. It follows the data's units.

        Returns
        -------
        mapping from str to PC or callable
            What ``priors=`` takes, by the family's own names. A fit asks the caller for any that is left out.
        """
        return priors_of_spreads(self.hyperparameters, spread)

    def hyperparameter_derivatives(self, data: Responses, eta: Floats, name: str, /, **hyperparameters: Any) -> Floats:
        """Differentiate the log density and its first two derivatives by one hyperparameter, by default by differences.

        Parameters
        ----------
        data : Responses
            The m rows.
        eta : ndarray, shape (m,)
            The linear predictor, with any offset.
        name : str
            The hyperparameter.
        **hyperparameters : float or ndarray
            The family's own.

        Returns
        -------
        ndarray, shape (3, m)
            The three derivatives. For a vector hyperparameter, the shape is (size, 3, m).
        """

        def together(values: Values) -> Floats:
            first, second, *_ = self.derivatives(data, eta, **values)
            return np.array(np.broadcast_arrays(self.log_density(data, eta, **values), first, second))

        return by_differences(together, hyperparameters, name, self.hyperparameters[name])

    def separation_signs(self, data: Responses, /) -> Integers | None:
        """Say which rows an infinite η fits best, so that a fit can refuse complete separation at once.

        Parameters
        ----------
        data : Responses
            The m rows.

        Returns
        -------
        ndarray of int, shape (m,), or None
            The sign of that η, or 0 for a row that has none. The default, None, means that it isn't known.
        """
        return None

    def _log_kernel(self, data: Responses, eta: Floats, /, **hyperparameters: Any) -> Floats:
        """The log density, less any costly term that doesn't depend on η. Quadrature over η calls it many times."""
        return self.log_density(data, eta, **hyperparameters)

    def _adapted_to(self, data: Responses) -> "Family":
        """The family for a fit to these rows: a copy, if its hyperparameters, starts or priors depend on them."""
        return self

    def _checked(self, data: Responses, hyperparameters: Mapping[str, Any]) -> Values:
        """For a method that a user calls directly."""
        if not isinstance(data, Responses):
            raise InvalidInputError(f"data must be a sparsegmrf.inference.Responses(y), not a {type(data).__name__}.")
        return checked_values(self.hyperparameters, hyperparameters, f"The family {self.name}")

    def _lacks(self, method: str, what: str) -> UnsupportedQueryError:
        return UnsupportedQueryError(f"This needs {what}, but the family {self.name} doesn't define {method}().")


def distance_with_upper_tail(power: float) -> PCDistance:
    """The hyperparameter to this power, with the tail P(distance > u) = alpha."""
    return PCDistance(power_of(power), lambda u, alpha: -np.log(alpha) / u)
