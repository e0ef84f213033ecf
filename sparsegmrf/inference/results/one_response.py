"""What a `Fit` and a `DeltaFit` have in common, as each describes one column of responses."""

from collections.abc import Hashable, Sequence

import pandas as pd
from numpy.typing import ArrayLike

from ..._base.arrays import Seed
from ..._tables.table import Frame
from .predictive.replicates import quantile_residuals, simulated
from .predictive.scales import Question
from .predictive.totals import totals
from .result import Result
from .view import Excluded


class OneResponse(Result):
    def total(
        self,
        frame: Frame | None = None,
        weights: Hashable | ArrayLike | None = None,
        by: Hashable | Sequence[Hashable] | ArrayLike | None = None,
        rng: Seed = None,
        *,
        size: int | None = None,
        new_levels: str = "raise",
        exclude: Excluded = None,
    ) -> pd.DataFrame:
        """Give the posterior of Σ weight · response, where the response is that of ``predict(scale="response")``.

        The mean is the same sum of the predicted means. Where the rows times the integration points exceed some tens of
        millions, it is the mean of the draws. The spread comes from joint draws, which are streamed, so memory doesn't
        grow with the rows times the draws. A total of Gaussian responses under the identity link is exact without any.

        Parameters
        ----------
        frame : DataFrame or dict of columns, optional
            By default the rows are the fitted ones, and `weights` and `by` name columns of the fitted frame. The fit
            keeps that frame and shares its memory, except under pandas 2 without copy-on-write.
        weights : column, float or array_like of shape (m,), optional
            Such as each cell's area, or the exposure for an expected count. They may be negative, and default to 1.
        by : column, array or Series, or a list of those, optional
            The groups, each of which gets a total of its own. A Series is matched by its index.
        rng : int or numpy.random.Generator, optional
            The source of randomness.
        size : int, optional
            The number of draws, by default from 20,000 for a small problem down to 1,000 for a large one, and with
            over 16,000 groups down to 200. The ends of a 95% interval have a standard error of about 2.7 · std / √size.
            That of std is 0.5% with 20,000 draws and 2% with 1,000. A total with a long tail has larger errors.
        new_levels : {"raise", "prior"}
            With "prior", an id that the fit never saw is a new draw from its prior, which all its rows share.
        exclude : str or list of str, optional
            Effects that are set to 0. The frame doesn't need their columns.

        Returns
        -------
        DataFrame
            The columns mean, std, lower and upper. It has a row for each group in sorted order, or the one row "total".
            A mean or a std that rests on extreme hyperparameters is NaN, as in `predict`. Each total is judged as a
            whole. For its median, sum the rows of each draw from `sample`.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> data = {"y": [12, 28, 60], "hours": [1.0, 3.0, 6.0], "site": list("aab")}
        >>> fit = sg.fit("y ~ 1", data, family="poisson", exposure="hours")
        >>> fit.total(weights="hours", by="site", rng=0)[["mean", "std"]].round()
              mean  std
        site
        a     40.0  4.0
        b     60.0  6.0
        """
        return totals(Question(self._solution, self._views, frame, new_levels, exclude), weights, by, rng, size)

    def residuals(self, rng: Seed = None) -> pd.Series:
        """Give randomised quantile residuals, which are independent and standard normal if the model is true.

        Each is Φ⁻¹(F(y | η)), for one joint draw of η from the posterior. Where F jumps at y, as for a count, a uniform
        point of the jump is taken. They end at ±8.2, except for Gaussian responses. The cost is that of one draw.
        The fit's `weights` are ignored.

        Parameters
        ----------
        rng : int or numpy.random.Generator, optional
            The source of randomness. A pattern that matters shows under every seed.

        Returns
        -------
        Series
            One for each fitted row, with NaN for a missing response.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> fit = sg.fit("y ~ 1", {"y": [3, 5, 4, None] * 20 + [19]}, family="poisson")
        >>> residuals = fit.residuals(rng=0)
        >>> int(residuals.idxmax()), int(residuals.isna().sum())
        (80, 20)
        """
        return quantile_residuals(self._solution, self._views, rng)

    def simulate(self, size: int, rng: Seed = None) -> pd.DataFrame:
        """Draw new responses in the fitted rows, from the posterior predictive distribution.

        The fit's `weights` are ignored.

        Parameters
        ----------
        size : int
            The number of data sets. Each has its own joint draw of η, and costs about two solves.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        DataFrame
            A row for each draw and a column for each fitted row. That is NaN if the row lacks its exposure, trials,
            offset or known variance.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.fit("y ~ 1", {"y": [3, 5, 4]}, family="poisson").simulate(100, rng=0).shape
        (100, 3)
        """
        return simulated(self._solution, self._views, size, rng)
