"""What the Laplace approximation asks of a likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._base.arrays import Floats, Integers, as_floats, read_only
from ..._base.indexes import index_of, require_same_rows
from ..._base.labels import Labels
from ...errors import InvalidInputError
from ...models.differences import by_differences
from ...models.hyperparameter import Hyperparameter, Values, checked_declaration
from .column import Column

# For differences in η, as a share of the distance over which a typical row's log density bends.
_STEP = 1e-4


class Likelihood(ABC):
    """Independent responses y, each of which depends on its own linear predictor η.

    To write one, call this constructor and define `log_density` and `derivatives`. They take η for all the rows.
    What they give for a row whose y is NaN is ignored.

    Parameters
    ----------
    y : array_like, shape (m,)
        NaN is a missing response.
    hyperparameters : mapping from name to `sparsegmrf.models.Hyperparameter`
        Fitting starts from their defaults.

    Examples
    --------
    >>> import numpy as np, sparsegmrf as sg
    >>> class Waiting(sg.inference.Likelihood):
    ...     def log_density(self, eta):
    ...         return -eta - self.y * np.exp(-eta)
    ...     def derivatives(self, eta):
    ...         return self.y * np.exp(-eta) - 1, -self.y * np.exp(-eta)
    >>> sg.fit("t ~ 1", {"t": [1.0, 2.0, 6.0]}, family=Waiting).coefficients["mean"].map(np.exp).round(6).item()
    3.0
    """

    # Whether the log density is a parabola in η, so that one Newton step is exact.
    _quadratic = False
    _ours = False

    def __init_subclass__(cls) -> None:
        # What we know of one of our own families doesn't hold for a changed one.
        owners = {next(kind for kind in cls.__mro__ if name in vars(kind)) for name in ("log_density", "derivatives")}
        if not all(owner is Likelihood or vars(owner).get("_ours") for owner in owners):
            for name in ("_quadratic", "_ours", "_changes", "_escapes", "_start"):
                setattr(cls, name, vars(Likelihood)[name])

    def __init__(self, y: ArrayLike, hyperparameters: Mapping[str, Hyperparameter] | None = None) -> None:
        self._response, self._declared = Column(y, "The response"), checked_declaration(hyperparameters)
        self._index = index_of(y)
        # The rows that say something about η.
        self._seen = ~np.isnan(self._response.values)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.y)} rows)"

    @property
    def y(self) -> Floats:
        """The responses, shape (m,)."""
        return read_only(self._response.values)

    @property
    def hyperparameters(self) -> Mapping[str, Hyperparameter]:
        """Each hyperparameter's range, by name."""
        return MappingProxyType(self._declared)

    @abstractmethod
    def log_density(self, eta: Floats, **hyperparameters: Any) -> Floats:
        """ln p(yᵢ | ηᵢ) for each row, with its constant."""

    @abstractmethod
    def derivatives(self, eta: Floats, **hyperparameters: Any) -> tuple[Floats, ...]:
        """Its first and second derivative by η, and optionally its third, which otherwise comes from differences."""

    def guess(self) -> Floats:
        """A rough η for each row, from which the search starts. The default is 0."""
        return np.zeros(len(self.y))

    def _require_order(self, labels: Labels, A: Any) -> None:
        """The responses belong to the rows of A, or without one to the nodes."""
        y = pd.Series(self._response.values, self._index)
        if A is None:
            labels.require_order(y, "y")
        else:
            labels.require_order(A, "A", axis=-1)
            require_same_rows(y, "y", {"A": A})

    def _changes(self, eta: Floats, values: Values, name: str) -> Floats:
        """The derivatives, by one hyperparameter, of the log density and its first two: shape ([size,] 3, m)."""

        def together(at: Values) -> Floats:
            found = self.log_density(eta, **at), *self.derivatives(eta, **at)[:2]
            return np.array(np.broadcast_arrays(*found))

        return by_differences(together, values, name, self.hyperparameters[name])

    def _start(self, variance: float) -> Values:
        """For when the noise should account for this variance of η."""
        return {name: kind._start() for name, kind in self.hyperparameters.items()}

    def _escapes(self) -> Integers | None:
        """For each row, the sign of the infinite η at which its likelihood is greatest, or 0. None if unknown."""
        return None


class Rows:
    """A likelihood on the rows that have a response, for given hyperparameters."""

    def __init__(self, likelihood: Likelihood, values: Values, offset: Floats | None = None) -> None:
        self.likelihood, self.values, self._seen = likelihood, values, np.flatnonzero(likelihood._seen)
        self._offset = np.zeros(len(likelihood.y)) if offset is None else offset

    def guess(self) -> Floats:
        with np.errstate(all="ignore"):
            return self._taken(self.likelihood.guess(), "guess") - self._offset[self._seen]

    def log_density(self, eta: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self._taken(self.likelihood.log_density(self._spread(eta), **self.values), "log_density")

    def derivatives(self, eta: Floats) -> list[Floats]:
        with np.errstate(all="ignore"):
            found = self.likelihood.derivatives(self._spread(eta), **self.values)
        if not isinstance(found, tuple | list) or len(found) not in (2, 3):
            raise InvalidInputError(f"{self._name('derivatives')} must return a tuple of two or three arrays.")
        return [self._taken(part, "derivatives") for part in found]

    def third(self, eta: Floats) -> Floats:
        found = self.derivatives(eta)
        if len(found) == 3:
            return found[2]
        step = self._step(found)
        return (self.derivatives(eta + step)[1] - self.derivatives(eta - step)[1]) / (2 * step)

    def changes(self, eta: Floats, names: Collection[str]) -> dict[str, Floats]:
        with np.errstate(all="ignore"):
            whole = self._spread(eta)
            return {name: self.likelihood._changes(whole, self.values, name)[..., self._seen] for name in names}

    def check(self, eta: Floats) -> None:
        """A slip in a user's derivatives would give wrong answers without any other sign."""
        found, density = self.derivatives(eta), self.log_density(eta)
        if not (finite := np.isfinite([density, *found]).all(axis=0)).all():
            raise InvalidInputError(
                f"{type(self.likelihood).__name__} is not finite in row {self._seen[np.argmin(finite)]}, at η = "
                f"{eta[np.argmin(finite)]:.6g}, where the search starts. Check that row, or define guess()."
            )
        if self.likelihood._ours:
            return
        step = self._step(found)
        low, high = ([self.log_density(at), *self.derivatives(at)] for at in (eta - step, eta + step))
        for order, claimed in enumerate(found):
            slope = (high[order] - low[order]) / (2 * step)
            size = np.abs(slope) + np.abs(slope).mean() + 1e-3 * (_STEP / step) ** (order + 1)
            rounding = 1e-13 * (np.abs(high[order]) + np.abs(eta * slope)) / step
            wrong = np.abs(claimed - slope) > 1e-3 * size + rounding
            # A kink may spoil the difference in a few rows.
            if wrong.mean() > 0.2:
                k = np.argmax(wrong)
                raise InvalidInputError(
                    f"{self._name('derivatives')} gives {claimed[k]:.6g} as derivative {order + 1} in row "
                    f"{self._seen[k]}, where differences give {slope[k]:.6g}."
                )

    @staticmethod
    def _step(derivatives: list[Floats]) -> float:
        return _STEP / float(np.sqrt(np.abs(derivatives[1]).mean()) or 1.0)

    def _spread(self, eta: Floats) -> Floats:
        if len(eta) == len(self._offset):
            return eta + self._offset
        whole = self._offset.copy()
        whole[self._seen] += eta
        return whole

    def _taken(self, result: Any, method: str) -> Floats:
        array, m = as_floats(result, self._name(method)), len(self._offset)
        if array.shape not in ((), (m,)):
            raise InvalidInputError(f"{self._name(method)} must give a number for each of {m} rows, not {array.shape}.")
        return array if array.size == len(self._seen) and array.ndim else np.broadcast_to(array, m)[self._seen]

    def _name(self, method: str) -> str:
        return f"{type(self.likelihood).__name__}.{method}()"
