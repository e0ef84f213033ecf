"""What a fit of one response and a fit of several have in common."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._base.arrays import Seed
from ...errors import UnsupportedQueryError
from ...gmrf import GMRF
from .cases import Layout
from .criteria import Criteria
from .criterion import Criterion
from .field import posterior_field
from .report import Report
from .solution import Solution
from .summary import summarise
from .summary_criteria import criterion_lines
from .to_arviz import to_arviz
from .view import View


class Result:
    _layout: Layout = "single"

    def __init__(self, solution: Solution, views: Sequence[View]) -> None:
        self._solution = solution
        self._views = tuple(views)
        self._model = solution.model
        estimate = solution.estimate
        values = {name: estimate.values[name] for name in self._model.hyperparameters}
        self.method = solution.method
        self.hyperparameters = {name: np.array(v) if np.ndim(v) else float(v) for name, v in values.items()}
        self.standard_errors = estimate.standard_errors | {
            name: estimate.standard_errors[source]
            for name, source in solution.ties.items()
            if source in estimate.standard_errors
        }
        self.log_marginal_likelihood = solution.log_marginal_likelihood
        self.converged = estimate.converged
        self.at_boundary = estimate.at_boundary
        self.doubts = solution.doubts

    @cached_property
    def hyperparameter_table(self) -> pd.DataFrame:
        """The hyperparameters' mean, std, lower, upper and median, with a row "<effect>.sigma" for each spread.

        Under "inla" they describe the posterior, and a moment that doesn't exist is NaN. Otherwise mean and median are
        the estimate, and the rest comes from the curvature there.
        """
        return self._solution.hyper.table(self._solution.level)

    @property
    def aic(self) -> float:
        """Akaike's criterion under ``method="ml"``: twice the number of parameters, less twice the log likelihood.

        The parameters are the coefficients, the effects' flat directions, and the hyperparameters that aren't held,
        also those at a boundary. Sites without data can change it, so compare models without nodes for a forecast.
        """
        if self.method != "ml":
            raise UnsupportedQueryError(
                f'aic needs the maximised likelihood, and this fit has method="{self.method}". Fit with method="ml", '
                "or compare models with loo(), which works under every method."
            )
        return 2 * self._solution.parameter_count - 2 * self.log_marginal_likelihood

    @cached_property
    def posterior(self) -> GMRF:
        """The field of the coefficients, labelled by their names, and the effects' nodes, labelled (effect, label).

        It is one Gaussian, for the values in `hyperparameters`, also under "inla". For a contrast of your own,
        ``posterior.cov(["Intercept", "x"])`` is the covariance of those coefficients given the hyperparameters.
        """
        mixture = self._solution.reported
        field = posterior_field(self._model, mixture.centre, mixture.centre_mode())
        if self.method != "ml":
            return field
        # The maximum of the likelihood isn't the joint mode, so the observations alone don't give this mean.
        mean = np.array(field.mean())
        return GMRF._of(field._precision, field.precision @ mean, mean)

    def waic(self) -> Criterion:
        """Estimate how well the model predicts, by the widely applicable information criterion.

        A row's value is ln E p(y | η) − var ln p(y | η) over the posterior, by quadrature, and it is flagged if that
        variance is above 0.4. `loo` costs about the same, and is right in more cases.

        Returns
        -------
        Criterion
            With `elpd`, `standard_error`, `effective_parameters`, `pointwise` and `unreliable`. On the scale of a
            deviance, WAIC is −2 · elpd.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> round(sg.fit("y ~ 1", {"y": [2, 4, 3, 1, 5, 3]}, "poisson").waic().elpd, 1)
        -11.3
        """
        return self._criteria.waic()

    def loo(self, groups: Hashable | ArrayLike | None = None) -> Criterion:
        """Cross-validate without refitting: find the log density of each response given all the other rows.

        The densities are those of y itself, with every constant, and each is raised to the power of its row's weight.
        Under "inla" the hyperparameters are integrated out, given the other rows too. Under the other methods they stay
        at the estimate from all the rows. For Gaussian responses nothing else is approximate. For other families, the
        predictor given the other rows is taken as normal, and the row's exact likelihood is integrated against it.

        Single rows cost a few passes over the data for each point of the hyperparameters. Groups cost a factorisation
        for each point, and one more for each group that depends on more than about a hundred nodes. Smaller groups take
        up to a solve for each node if their nodes are scattered. Except under "inla" or for Gaussian responses, the
        first call also corrects the posterior, at a few factorisations.

        Parameters
        ----------
        groups : column, array_like or Series, optional
            The name of a column of the fitted frame, or a label for each of its rows. Rows with one label are left out
            together, and each is then predicted from the other groups. A Series is matched by its index.

        Returns
        -------
        Criterion
            With `elpd`, `standard_error`, `effective_parameters`, `pointwise` and `unreliable`, and for groups
            `groupwise`.

        Notes
        -----
        A row is flagged as unreliable in three cases. Without it, the rest may move so far that their normal
        approximation fails. On a large model, only the rows that move the fit most are examined for that, and the
        others are judged by those. Under "inla", the hyperparameters may move to the edge of the points that were
        integrated over, and the value is then too high. Or the row alone determines a coefficient with a flat prior, or
        rounding has taken what the others say of it. Its value is then NaN, and `coefficient_priors` or a random effect
        in place of the factor gives it one.

        To check a row, set its response to NaN and refit under "inla" with the same priors. Its log density is the
        whole fit's `log_marginal_likelihood` less the refit's.

        A `JointFit` has a value for each (response, row). Its groups leave every response together, so their column
        must be in all the frames. A `DeltaFit` has one value for each row, from both parts. ``fit[name].loo`` scores
        and leaves out only that response's rows.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> fit = sg.fit("y ~ (1 | g)", {"y": [1.0, 3.0, 6.0, 8.0, 11.0, 13.0], "g": list("aabbcc")})
        >>> round(fit.loo().elpd, 1), round(fit.loo("g").elpd, 1)
        (-12.6, -19.5)
        """
        return self._criteria.loo(groups)

    def summary(self) -> str:
        """Describe the model, its estimates, its priors, how well it predicts, and any doubts about the approximation.

        Spreads are given as standard deviations. It computes `waic` and `loo` under "inla", and under the default
        method for up to 20,000 rows and 200,000 entries in the posterior's precision. Under "ml" it gives `aic`
        instead. A joint fit has the criteria of all its responses together, and ``fit[name].summary()`` those of one.

        Returns
        -------
        str
            Text that shows its lines at a prompt too, and tables in a notebook, as the fit itself does.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.fit("y ~ 1", {"y": [2, 4, 3, 1, 5, 3]}, family="poisson", method="ml").summary()
        Formula: y ~ 1
        Family: Poisson with the log link
        Rows: 6
        Method: ml (maximum likelihood)
        ...
        AIC: 22.9..., with 1 parameter
        ...
        """
        return self._report()

    def to_arviz(self, size: int, rng: Seed = None) -> Any:
        """Draw from the posterior and from its predictive distribution, for ArviZ. It needs the extra "arviz".

        The draws are independent, and form one chain. Under "inla" each belongs to a point of the integration, and its
        hyperparameters are moved from there to the quantiles of `marginal` that have the same ranks. Hyperparameters
        that weren't integrated out are in the group constant_data.

        The move gives the hyperparameters the fit's marginals, but a dependence on the effects that is a little weaker
        than the truth. The log likelihood and the new responses use the point itself. Under the other methods the draws
        come from the corrected posterior at the estimate, so unless the family is Gaussian, their means differ a little
        from the tables' modes.

        Parameters
        ----------
        size : int
            The number of draws. Each costs about two solves, and 8 bytes for each site and 24 for each row.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        arviz.InferenceData, or from ArviZ 1.0 an xarray.DataTree
            Its posterior has "coefficients", "predictor", the effects and the hyperparameters. The groups
            log_likelihood, posterior_predictive and observed_data have the response, in the rows that have one.

        Notes
        -----
        The coefficients have the dimension term, the predictor has row, and a product or a correlated effect has one
        for each part. The log likelihood is times the row's weight. A family without a sampler has no
        posterior_predictive.

        In a joint fit, names start with the response's, as in "rain.coefficients". A delta family has both parts'
        predictors, and one response. A slash becomes ÷, and a name that is taken gets an underscore. Labels other than
        numbers and dates become text, and an index with repeats becomes positions.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> fit = sg.fit("y ~ 1", {"y": [1.0, 3.0, 2.0, 5.0, 4.0]}, method="inla")
        >>> list(fit.to_arviz(100, rng=0)["posterior"].data_vars)
        ['coefficients', 'predictor', 'noise.variance', 'noise.sigma']
        """
        return to_arviz(self._solution, self._views, self._layout == "delta", size, rng)

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()

    def _report(self) -> Report:
        criteria = criterion_lines(self._solution, self.waic, self.loo)
        return summarise(self._solution, self._views, self._coefficient_tables(), criteria, self._layout == "delta")

    @cached_property
    def _criteria(self) -> Criteria:
        return Criteria(self._solution, self._views, self._layout)

    def _coefficient_tables(self) -> list[pd.DataFrame]:
        """One for each of `_views`."""
        raise NotImplementedError

    def _remarks(self) -> str:
        """The end of a repr."""
        method = "" if self.method == "laplace" else f", method={self.method!r}"
        return f"{method}, doubtful: see summary()" if self.doubts else method
