"""What `waic` and `loo` return."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._base.arrays import Floats
from ..._tables.guard import using_pandas
from ...errors import UnsupportedQueryError
from .cases import Cases
from .grouping import Grouping

NOT_A_COUNT = "more than the rows: a measure of misfit, not a count"


class Criterion:
    """An estimate of how well a model predicts new responses, from a fit's `waic` or `loo`. More is better.

    A row that has no predictive density, as it alone determines a coefficient with a flat prior, is NaN in `pointwise`
    and flagged in `unreliable`. The sums leave it out. Each Series is the caller's own copy.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> loo = sg.fit("y ~ 1", {"y": [1.0, 3.0, 2.0, 4.0]}, hold={"noise.variance": 1.0}).loo()
    >>> loo
    Criterion(loo, elpd=-7.58, standard_error=1.54, effective_parameters=1.46, 0 of 4 rows unreliable)
    >>> loo.pointwise.round(2).tolist()
    [-2.56, -1.23, -1.23, -2.56]
    """

    def __init__(
        self,
        name: str,
        method: str,
        cases: Cases,
        values: Floats,
        fitted: Floats,
        is_unreliable: NDArray[np.bool_],
        grouping: Grouping | None = None,
        joint: Floats | None = None,
    ) -> None:
        self._name = name
        self._method = method
        self._data = cases.data
        self._is_informative = cases.is_informative
        self._values = values
        self._penalties = fitted - values
        self._is_unreliable = is_unreliable
        self._grouping = grouping
        self._joint = joint

    def __repr__(self) -> str:
        name = self._name if self._grouping is None else f"{self._name} of {len(self._grouping.labels):,} groups"
        flags = f"{np.count_nonzero(self._is_unreliable):,} of {len(self._values):,} rows unreliable"
        if missing := np.count_nonzero(np.isnan(self._values)):
            flags += f", {missing:,} of them without a density and left out"
        excess = f" ({NOT_A_COUNT})" if self._exceeds_the_rows() else ""
        return (
            f"Criterion({name}, elpd={self.elpd:.2f}, standard_error={self.standard_error:.2f}, "
            f"effective_parameters={self.effective_parameters:.2f}{excess}, {flags})"
        )

    @property
    def name(self) -> str:
        """Which criterion it is: "loo" or "waic"."""
        return self._name

    @property
    def elpd(self) -> float:
        """The expected log predictive density, which is the sum of `pointwise`. Times −2, it is on the scale of AIC."""
        return total(self._values)

    @property
    def standard_error(self) -> float:
        """That of `elpd`: √n times the standard deviation of the n rows' values.

        Rows with no weight, exposure or trials have the value 0, and don't count in n.
        For n groups, the values are their sums, each less its number of rows times the mean of all the rows.
        """
        return self._error_of(self._values)

    @property
    def effective_parameters(self) -> float:
        """How much higher the log density of the responses is under the posterior that has seen them, than `elpd`.

        It is a count only while the model fits. With outliers, or groups that the others predict badly, it can exceed
        the number of parameters and even of rows, and is then a measure of misfit.
        """
        return total(self._penalties)

    @property
    def pointwise(self) -> pd.Series:
        """Each row's log predictive density, with the frame's index, for the rows that have a response."""
        return _series(self._values, self._data.index, "elpd")

    @property
    def unreliable(self) -> pd.Series:
        """Whether each value in `pointwise` may be far from what a refit without that row, or its group, would give."""
        return _series(self._is_unreliable, self._data.index, "unreliable")

    @property
    def groupwise(self) -> pd.Series:
        """From ``loo(groups=...)``, the joint log density of each group's responses given the other groups."""
        if self._grouping is None or self._joint is None:
            raise _NoGroupsError("Only loo(groups=...) has groupwise densities. Those of the rows are in pointwise.")
        return _series(self._joint, self._grouping.labels, "elpd")

    def _exceeds_the_rows(self) -> bool:
        return bool(self.effective_parameters > np.count_nonzero(self._is_informative))

    def _error_of(self, values: Floats) -> float:
        """That of the sum of a number for each case, of which NaN is none."""
        counts = self._is_informative & ~np.isnan(values)
        terms = values[counts]
        if self._grouping is not None and len(terms):
            numbers = np.unique(self._grouping.codes[counts], return_inverse=True)[1]
            # Without the centring, unequal sizes would pass for unequal fits.
            terms = np.bincount(numbers, terms - terms.mean()).astype(np.float64)
        return float(np.sqrt(len(terms) * terms.var(ddof=1))) if len(terms) > 1 else np.nan


class _NoGroupsError(UnsupportedQueryError, AttributeError):
    """As an AttributeError, it lets `hasattr` and a notebook's completion work."""


def total(values: Floats) -> float:
    """The sum of those that aren't NaN, if there are any."""
    return np.nan if np.isnan(values).all() else float(np.nansum(values))


@using_pandas()
def _series(values: np.ndarray, index: pd.Index, name: str) -> pd.Series:
    return pd.Series(values, index.copy(deep=True), name=name, copy=True)
