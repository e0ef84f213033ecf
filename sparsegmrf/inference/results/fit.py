"""A fitted model."""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._base.arrays import Seed, as_count, as_generator
from ..._runtime.memory import require_memory
from ..._tables.guard import using_pandas
from ..._tables.table import Frame, as_table
from ...errors import InvalidInputError
from ..formula.design_matrix import FIXED
from ..posterior.draws import draws
from ..posterior.marginals import Marginals
from ..posterior.rows import Rows
from .marginal import LatentMarginal, Marginal
from .one_response import OneResponse
from .predictive.scales import Question, checked_scale, exceedances, predicted
from .solution import Solution
from .tables import as_frame, summaries
from .view import Excluded, View


class Draws(NamedTuple):
    """Joint draws from a fit's posterior. Each frame has a row for each draw.

    Attributes
    ----------
    coefficients : DataFrame
        It has a column for each fixed effect.
    effects : dict of DataFrame
        Each has a column for each of that effect's sites.
    predictor : DataFrame
        It has a column for each row of the data.
    """

    coefficients: pd.DataFrame
    effects: dict[str, pd.DataFrame]
    predictor: pd.DataFrame


class Fit(OneResponse):
    """What `sparsegmrf.fit` returns.

    The frames have the columns mean, std, lower and upper. Under ``method="inla"`` they describe the posterior, with
    the hyperparameters integrated out, and the interval has equal tails. Under the other methods they are conditional
    on the hyperparameters, and unless the family is Gaussian they are the Laplace approximation's: mean is the mode.

    Under "ml", the coefficients' std comes from the Hessian over them and the hyperparameters together, as in glmmTMB,
    without those at a boundary. Effects, predictions and draws come from the Gaussian of the coefficients and the
    effects together at the estimate. So they allow for the coefficients' uncertainty, which lme4's ``ranef`` doesn't.

    Attributes
    ----------
    method : str
        The method of fitting.
    hyperparameters : dict
        By name, with those that were held. Under "inla" they are the posterior mode of each logarithm or logit.
    standard_errors : dict
        Of those that were estimated, from the curvature. NaN at a boundary, and infinite for one that the data
        don't determine.
    log_marginal_likelihood : float
        With every constant, and without the hyperparameters' priors. Under "ml" it is the maximised log likelihood.
        Under "inla" the hyperparameters are integrated out too, over their priors, unless ``integrate=False``. Except
        under "ml", it compares only models whose fixed effects differ in nothing but terms with `coefficient_priors`.
    converged : bool
        Whether the search found a maximum or a boundary.
    at_boundary : tuple of str
        The hyperparameters whose best value is an end of their range, such as the infinite precision of an effect
        that isn't there. They were followed until less than about 1e-5 was left to gain, or until J would lose its
        digits, which `summary` then says. A singular covariance matrix puts "g.correlation" here, and "g.sigma" too if
        a standard deviation has vanished. With three or more components, it needn't show a correlation of ±1.
    doubts : tuple of str
        The reasons, if any, why the approximation may be far from the exact answer. `summary` prints them.
    coefficients : DataFrame
        A row for each fixed effect.
    effects : dict of DataFrame
        A row for each of a model's sites.
    predictor : DataFrame
        η without the offset or the exposure, for each of the frame's rows.
    family : Family
        The responses' family. Its ``link.inverse`` takes an interval for η to one for the rate. It takes the mean of η
        to the rate's median, and not to its mean, which `predict` gives.
    """

    def __init__(self, solution: Solution, view: View) -> None:
        super().__init__(solution, [view])
        self._view = view
        self.family = view.block.family
        self.coefficients = self._table(*view.coefficients())
        self.effects = {name: self._table(*view.sites(name), view.parts[name]) for name in view.design.effects}
        self.predictor = self._table(*view.predictor(None))

    def __repr__(self) -> str:
        return f"Fit({self._view.formula!r}, {self.family.name}, effects={list(self.effects)}{self._remarks()})"

    def marginal(self, name: str | tuple[str, Hashable]) -> Marginal:
        """Give the distribution of one coefficient, hyperparameter, site or row.

        Under "inla" it is the posterior. Under the other methods it is the normal distribution behind the tables,
        which for a hyperparameter is that of its logarithm or its logit.

        Parameters
        ----------
        name : str or tuple
            A row of `coefficients` or of `hyperparameter_table`, or (effect, site), or ("predictor", row) with a
            label from the frame's index.

        Returns
        -------
        Marginal
            It has `pdf`, `cdf` and `ppf`, as in `scipy.stats`.
        """
        if isinstance(name, tuple) and len(name) > 1:
            if name[0] not in (*self.effects, "predictor"):
                raise InvalidInputError(f"There is no effect {name[0]!r}. There are {[*self.effects, 'predictor']}.")
            rows, index = self._view.sites(name[0]) if name[0] in self.effects else self._view.predictor(None)
            position = _position(index, name[1] if len(name) == 2 else name[1:], name[0])
        elif isinstance(name, str) and name in self.coefficients.index:
            rows, index = self._view.coefficients()
            position = _position(index, name, "coefficients")
        elif isinstance(name, str) and name in self._solution.hyper.entries:
            return self._solution.hyper.marginal(name)
        else:
            known = [*self.coefficients.index[:30], *self._solution.hyper.entries]
            raise InvalidInputError(f"{name!r} is no coefficient, hyperparameter or (effect, site). There are {known}.")
        if rows.is_short:
            return LatentMarginal(self._coefficient_marginals().take(slice(position, position + 1)))
        return LatentMarginal(next(self._solution.reported.marginals(rows[position : position + 1])))

    def predict(
        self, frame: Frame | None = None, scale: str = "link", *, new_levels: str = "raise", exclude: Excluded = None
    ) -> pd.DataFrame:
        """Predict η, the response's mean, or a new response. For a field at new points, that is kriging.

        Rows whose nodes were fitted together cost about two factorisations in all, for each integration point. New
        combinations cost at most half a solve each, and share the work as in `GMRF.linear_var`: for two crossed
        effects, half a solve for each level of the smaller one. A row's answer doesn't depend on the other rows.

        Parameters
        ----------
        frame : DataFrame or dict of columns, optional
            It needs the covariates and the effects' columns, which are read as they were in the fit. By default the
            rows are the fitted ones.
        scale : {"link", "response", "observation"}
            "link" is η without the offset, as in `predictor`. "response" is the mean of y for one unit of exposure or
            one trial, without the offset. "observation" is a new y, with the frame's exposure, offset, trials and
            known variance. Under every method, the last two average over the posterior of η that is corrected for
            location and skew. So except under "inla", they aren't the inverse link of the first.
        new_levels : {"raise", "prior"}
            With "prior", an id that the fit never saw in an independent effect is a new draw from its prior. Those
            effects are the terms with a bar, and any `IID` or `Correlated` one.
        exclude : str or list of str, optional
            Effects that are set to 0, as by lme4's ``re.form=NA``. The frame doesn't need their columns.

        Returns
        -------
        DataFrame
            The columns mean, std, lower and upper, with the frame's index. The interval has equal tails, and for a new
            count its ends are whole numbers. Under "inla" and a log link, a mean or a std is NaN if it rests on extreme
            hyperparameters of next to no weight, as it may in a forecast. The interval is still sound.

        Notes
        -----
        Student's t has no mean for df ≤ 1, where its centre stands in. A new observation's std is infinite if more than
        1% of the posterior has df ≤ 2, and otherwise leaves that part out.

        For a negative binomial under "inla", the response scale took about twice as long as the link scale, and
        observations about ten times. Tweedie's observations also have to sum a series.

        Means and standard deviations come from quadrature. Gaussian observations have a closed form, and so has the
        response's interval, except for a delta family or a mean of your own. Other quantiles and probabilities are
        numerical, and the largest errors found in a probability were about 1e-3.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> fit = sg.fit("y ~ 1", {"y": [12, 28], "hours": [1.0, 3.0]}, family="poisson", exposure="hours")
        >>> fit.predict({"hours": [2.0]}, scale="observation").round(1)
           mean  std  lower  upper
        0  20.0  5.5   10.0   32.0
        """
        if checked_scale(scale, self._views) == "link":
            return self._table(*self._view.predictor(None if frame is None else as_table(frame), new_levels, exclude))
        return predicted(Question(self._solution, self._views, frame, new_levels, exclude), scale)

    def exceedance(
        self,
        threshold: ArrayLike,
        frame: Frame | None = None,
        scale: str = "link",
        *,
        new_levels: str = "raise",
        exclude: Excluded = None,
    ) -> pd.Series:
        """Give each row's probability of lying above a threshold, under the distribution that `predict` describes.

        Except under "inla", η > 0 on the link scale and a rate above 1 on the response scale differ a little, and the
        second is the more accurate.

        Parameters
        ----------
        threshold : float or array_like, shape (m,)
            One for all the rows, or one for each. A count that equals it doesn't exceed it.
        frame : DataFrame or dict of columns, optional
            As for `predict`.
        scale : {"link", "response", "observation"}
            As for `predict`, whose cost it has.
        new_levels : {"raise", "prior"}
            As for `predict`.
        exclude : str or list of str, optional
            As for `predict`.

        Returns
        -------
        Series
            The probabilities, with the frame's index.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> fit = sg.fit("y ~ 1", {"y": [12, 28], "hours": [1.0, 3.0]}, family="poisson", exposure="hours")
        >>> fit.exceedance([8.0, 12.0], scale="response").round(1).tolist()
        [0.9, 0.1]
        """
        checked_scale(scale, self._views)
        return exceedances(Question(self._solution, self._views, frame, new_levels, exclude), threshold, scale)

    @using_pandas()
    def sample(
        self,
        size: int,
        rng: Seed = None,
        *,
        frame: Frame | None = None,
        new_levels: str = "raise",
        exclude: Excluded = None,
    ) -> Draws:
        """Draw the coefficients, the effects and the predictor jointly, from the distribution behind the tables.

        Under "inla" the draws are skewed, and mixed over the hyperparameters. Otherwise they are normal, given those.

        Parameters
        ----------
        size : int
            The number of draws. Each costs half a solve. A skewed one costs a solve more, and a pass over the rows.
        rng : int or numpy.random.Generator, optional
            The source of randomness.
        frame : DataFrame or dict of columns, optional
            The rows in which the predictor is wanted. By default they are the fitted ones.
        new_levels : {"raise", "prior"}
            With "prior", an id that the fit never saw in an independent effect gets a new draw from its prior.
        exclude : str or list of str, optional
            Effects to leave out of the predictor. The frame doesn't need their columns, and `effects` still has them.

        Returns
        -------
        Draws
            Frames with a row for each draw.
        """
        view = self._view
        size = as_count(size, "size")
        generator = as_generator(rng)
        predictor = view.predictor(None if frame is None else as_table(frame), new_levels, exclude)
        wanted = [view.coefficients(), predictor, *map(view.sites, self.effects)]
        width = sum(len(index) for _, index in wanted)
        require_memory(8 * size * width, f"A sample of {size:,} draws")
        found = [np.empty((size, len(index))) for _, index in wanted]
        for batch in draws(self._solution.reported, size, generator, width):
            for (rows, _), array in zip(wanted, found, strict=True):
                array[batch.places] = batch.of(rows, generator)
        frames = [
            pd.DataFrame(array, columns=index, copy=False) for array, (_, index) in zip(found, wanted, strict=True)
        ]
        return Draws(frames[0], dict(zip(self.effects, frames[2:], strict=True)), frames[1])

    def _coefficient_tables(self) -> list[pd.DataFrame]:
        return [self.coefficients]

    def _table(self, rows: Rows, index: pd.Index, part: str | None = None) -> pd.DataFrame:
        """`part` is the one whose coefficients or sites the rows are, if they are that."""
        mixture = self._solution.reported
        pieces = [self._coefficient_marginals()] if rows.is_short else mixture.marginals(self._of_part(rows, part))
        return as_frame((summaries(piece, self._solution.level) for piece in pieces), index)

    def _of_part(self, rows: Rows, part: str | None) -> Rows:
        return rows if rows.scaled else replace(rows, sites=self._solution.reported.conditionals.sites.get(part or ""))

    def _coefficient_marginals(self) -> Marginals:
        rows = self._of_part(self._view.coefficients()[0], self._view.parts.get(FIXED))
        found = Marginals.joined(list(self._solution.reported.marginals(rows)))
        if (variances := self._solution.coefficient_variances.get(self._view.parts.get(FIXED, ""))) is not None:
            found.stds = np.sqrt(variances)[None]
        return found


def _position(index: pd.Index, label: Hashable, owner: str) -> int:
    try:
        found = np.arange(len(index))[index.get_loc(label)]
    except (KeyError, TypeError, pd.errors.InvalidIndexError):
        raise InvalidInputError(f"{owner!r} has no {label!r}. Its labels start with {index[:5].tolist()}.") from None
    if np.size(found) != 1:
        raise InvalidInputError(f"{label!r} stands for {np.size(found):,} of the labels of {owner!r}, and not for one.")
    return int(np.ravel(found)[0])
