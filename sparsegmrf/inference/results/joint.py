"""A fit of several responses."""

from collections.abc import Iterator, Sequence
from typing import NoReturn

import pandas as pd
from numpy.typing import ArrayLike

from ..._tables.table import Frame
from ...errors import InvalidInputError, UnsupportedQueryError
from .cases import Layout
from .fit import Fit
from .marginal import Marginal
from .one_response import OneResponse
from .predictive.scales import Question, checked_scale, exceedances, predicted
from .result import Result
from .solution import Solution
from .view import Excluded, View

# A `Fit` has these, and a joint fit has them only for each response.
_OF_ONE_RESPONSE = frozenset(
    [
        "coefficients",
        "effects",
        "predictor",
        "family",
        "sample",
        "predict",
        "exceedance",
        "total",
        "residuals",
        "simulate",
    ]
)


class _OfOneResponseError(UnsupportedQueryError, AttributeError):
    pass


class _UnknownResponseError(InvalidInputError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


class JointFit(Result):
    """What `sparsegmrf.fit_joint` returns. ``fit[name]`` is the `Fit` of one response, within the joint posterior.

    Attributes
    ----------
    method : str
        The method of fitting.
    hyperparameters, standard_errors : dict
        As for a `Fit`, by the names "<response>.<effect>.<name>".
    log_marginal_likelihood : float
        That of all the responses together.
    converged : bool
        Whether the search found a maximum or a boundary.
    at_boundary, doubts : tuple of str
        As for a `Fit`.
    """

    _layout: Layout = "stacked"

    def __init__(self, solution: Solution, views: Sequence[View]) -> None:
        super().__init__(solution, views)
        self._fits = {view.name: Fit(solution, view) for view in views}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self)}{self._remarks()})"

    def __getattr__(self, name: str) -> NoReturn:
        if name not in _OF_ONE_RESPONSE:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)
        choices = " or ".join(f'fit["{response}"].{name}' for response in self)
        raise _OfOneResponseError(f"Each response of a {type(self).__name__} has its own {name}. Use {choices}.")

    def __getitem__(self, name: str) -> Fit:
        if name not in self._fits:
            raise _UnknownResponseError(f"There is no response {name!r}. There are {list(self)}.")
        return self._fits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def keys(self) -> list[str]:
        """List the responses.

        Returns
        -------
        list of str
            Their names, in order.
        """
        return list(self)

    def marginal(self, name: str) -> Marginal:
        """Give the distribution of one hyperparameter or coefficient, as `Fit.marginal` does.

        Parameters
        ----------
        name : str
            A row of `hyperparameter_table`, or "<response>.<term>".

        Returns
        -------
        Marginal
            It has `pdf`, `cdf` and `ppf`, as in `scipy.stats`.
        """
        if isinstance(name, str) and name in self._solution.hyper.entries:
            return self._solution.hyper.marginal(name)
        response, _, term = str(name).partition(".")
        if response not in self._fits or term not in self[response].coefficients.index:
            raise InvalidInputError(
                f"{name!r} is no hyperparameter or coefficient. There are {list(self._solution.hyper.entries)}, and "
                f'each response has its own, as in fit["{next(iter(self))}"].marginal("Intercept").'
            )
        return self[response].marginal(term)

    def _coefficient_tables(self) -> list[pd.DataFrame]:
        return [fit.coefficients for fit in self._fits.values()]


class DeltaFit(JointFit, OneResponse):
    """What `sparsegmrf.fit` returns for a delta family: a `JointFit` of "presence" and "amount".

    The response is the product of the two: the probability that there is any, times the mean amount if there is.
    "presence" is binomial for y > 0, and "amount" is gamma or lognormal where y > 0. The fit's `link` is the
    presence's, the exposure and the offsets are the amount's, and `weights` and `coefficient_priors` go to both. For
    different formulas or a shared effect, give the two responses to `sparsegmrf.fit_joint`.

    The tables and `sample` belong to each part, as in ``fit["amount"].effects``. Intervals for the product take the two
    parts as independent, which they are unless `tie` joins them.
    """

    _layout: Layout = "delta"

    def predict(
        self,
        frame: Frame | None = None,
        scale: str = "response",
        *,
        new_levels: str = "raise",
        exclude: Excluded = None,
    ) -> pd.DataFrame:
        """Predict the product of the two parts, or a new response, as `Fit.predict` does.

        Parameters
        ----------
        frame : DataFrame or dict of columns, optional
            By default the rows are the fitted ones.
        scale : {"response", "observation"}
            The mean for one unit of exposure, or a new y with the frame's exposure and offset in its amount. Each part
            has a link scale of its own, as in ``fit["presence"].predict(frame)``.
        new_levels : {"raise", "prior"}
            With "prior", an id that the fit never saw gets a new draw in each part.
        exclude : str or list of str, optional
            Effects that are set to 0 in both parts. The frame doesn't need their columns.

        Returns
        -------
        DataFrame
            The columns mean, std, lower and upper, with the frame's index.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> fit = sg.fit("y ~ 1", {"y": [0.0, 0.0, 3.0, 5.0] * 50}, family="delta_gamma")
        >>> fit.predict()["mean"].round(1).unique().tolist()
        [2.0]
        """
        checked_scale(scale, self._views)
        return predicted(Question(self._solution, self._views, frame, new_levels, exclude), scale)

    def exceedance(
        self,
        threshold: ArrayLike,
        frame: Frame | None = None,
        scale: str = "response",
        *,
        new_levels: str = "raise",
        exclude: Excluded = None,
    ) -> pd.Series:
        """Give each row's probability of lying above a threshold, under the distribution that `predict` describes.

        Parameters
        ----------
        threshold : float or array_like, shape (m,)
            One for all the rows, or one for each.
        frame : DataFrame or dict of columns, optional
            As for `predict`.
        scale : {"response", "observation"}
            As for `predict`. A new observation exceeds 0 with the probability of presence.
        new_levels : {"raise", "prior"}
            As for `predict`.
        exclude : str or list of str, optional
            As for `predict`.

        Returns
        -------
        Series
            The probabilities, with the frame's index.
        """
        checked_scale(scale, self._views)
        return exceedances(Question(self._solution, self._views, frame, new_levels, exclude), threshold, scale)
