"""The data that a family's methods receive."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._base.arrays import Floats, read_only
from ..._base.indexes import require_same_rows
from ..._tables.table import rows_named
from ...errors import InvalidInputError
from .column import Column

_Derived = TypeVar("_Derived")


class Responses:
    """The responses of m rows, with each row's exposure and number of trials.

    A fit makes one from its table. It gives a family only the rows that say something about the linear predictor,
    which are those that have a response, some exposure and at least one trial.

    Parameters
    ----------
    y : array_like, shape (m,)
        The responses. NaN is a missing one.
    exposure, trials : float or array_like, shape (m,), optional
        By default they are 1.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> data = sg.inference.Responses([0, 3], exposure=2.5)
    >>> data.y, data.exposure
    (array([0., 3.]), array([2.5, 2.5]))
    """

    def __init__(self, y: ArrayLike, *, exposure: ArrayLike = 1.0, trials: ArrayLike = 1) -> None:
        response = Column(y, "The response")
        self._columns = {"y": response}
        for name, role, given in ("exposure", "The exposure", exposure), ("trials", "The number of trials", trials):
            self._columns[name] = Column(given, role, len(response.values))
            require_same_rows(given, name, {"y": y})
        self._has_trials = np.ndim(trials) > 0
        self._derived: dict[Callable[..., Any], Any] = {}
        self.require(self.exposure >= 0, "zero or more", "exposure")
        self.require_counts("trials")

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        return f"Responses({len(self)} rows)"

    @property
    def y(self) -> Floats:
        """The responses, shape (m,)."""
        return read_only(self._columns["y"].values)

    @property
    def exposure(self) -> Floats:
        """Each row's exposure, shape (m,)."""
        return read_only(self._columns["exposure"].values)

    @property
    def trials(self) -> Floats:
        """Each row's number of trials, shape (m,)."""
        return read_only(self._columns["trials"].values)

    def require(self, ok: NDArray[np.bool_], rule: str, column: str = "y") -> None:
        """Raise an error that names the first row which has a response and breaks a rule.

        Parameters
        ----------
        ok : ndarray of bool, shape (m,)
            Whether each row keeps the rule.
        rule : str
            The words that complete "The response must be ...".
        column : {"y", "exposure", "trials"}
            The column that the rule is about.
        """
        if column not in self._columns:
            raise InvalidInputError(f"column must be one of {tuple(self._columns)}, not {column!r}.")
        self._columns[column].require(ok | np.isnan(self.y), rule)

    def require_counts(self, column: str = "y") -> None:
        """Raise unless a column holds whole numbers of zero or more.

        Parameters
        ----------
        column : {"y", "exposure", "trials"}
            The column to check.
        """
        values = getattr(self, column)
        self.require(values >= 0, "zero or more", column)
        self.require(values == np.rint(values), "a whole number", column)

    def derived(self, function: Callable[["Responses"], _Derived]) -> _Derived:
        """Call a function of the data once, and remember its result, such as a log density's constant.

        Parameters
        ----------
        function : callable
            A function at the top of a module, which takes these responses.

        Returns
        -------
        object
            What the function returned.
        """
        if function not in self._derived:
            self._derived[function] = function(self)
        return self._derived[function]

    def _informative(self) -> NDArray[np.bool_]:
        """Without exposure or trials, a count of 0 is certain."""
        return ~np.isnan(self.y) & (self.exposure > 0) & (self.trials > 0)

    def _subset(self, kept: NDArray[np.bool_]) -> "Responses":
        if kept.all():
            return self
        result = copy.copy(self)
        result._columns = {name: column.subset(kept) for name, column in self._columns.items()}
        result._derived = {}
        return result

    def _row_named(self, position: int) -> str:
        return rows_named(self._columns["y"].index, np.arange(len(self)) == position)
