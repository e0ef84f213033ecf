"""`fit` and `fit_joint`: from tables and formulas to a fitted model."""

from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from .._base.warn import warn
from .._tables.table import Frame
from ..errors import ConvergenceWarning, InvalidInputError
from ..models import Model
from ..models.pc import PC
from ..solvers.choice import as_solver
from ..solvers.interface import Solver
from .advice import advising_on_fit
from .coefficient_priors import Normal
from .delta import RECODINGS, delta_name, delta_responses
from .formula.effect import Effect
from .hyper.convex_rows import advice_on_flattening, may_flatten
from .hyper.search import Estimate
from .hyper.starting import valid_values
from .latent import LatentModel
from .likelihoods.family import Family
from .likelihoods.likelihood import Likelihood
from .likelihoods.links import Link
from .methods import solve
from .progress import Progress
from .resolution import warn_if_unresolved
from .response import Recoding, Response, latent_model
from .results.fit import Fit
from .results.joint import DeltaFit, JointFit
from .results.solution import Solution
from .results.summary import why_cut_short
from .results.view import View
from .settings import Method, checked_method, checked_settings

# A fit takes about as long as this many factorisations with their variances.
_USES = 25
_Result = TypeVar("_Result")


def fit(
    formula: str,
    frame: Frame,
    family: str | Family | Callable[..., Likelihood] = "gaussian",
    *,
    effects: Mapping[str, Model | Effect] | None = None,
    exposure: Hashable | None = None,
    trials: Hashable | None = None,
    offset: Hashable | None = None,
    link: str | Link | None = None,
    weights: Hashable | None = None,
    noise_variance: Hashable | None = None,
    method: str = "laplace",
    integrate: bool = True,
    hold: Mapping[str, ArrayLike | Mapping[str, Any]] | None = None,
    priors: Mapping[str, PC | Callable[[Any], float] | Mapping[str, Any]] | None = None,
    coefficient_priors: Normal | Mapping[str, Normal] | None = None,
    tie: Mapping[str, Any] | None = None,
    start: Mapping[str, ArrayLike | Mapping[str, Any]] | None = None,
    level: float = 0.95,
    solver: str | Solver = "auto",
    progress: bool | None = None,
) -> Any:
    """Fit responses that depend on the predictor η = Xβ + the effects, and estimate the hyperparameters.

    By default β has a flat prior. It and the effects are integrated out: exactly for the Gaussian family, which makes
    this REML, and otherwise by the Laplace approximation. The hyperparameters maximise what is left, which is known as
    empirical Bayes. `method` chooses maximum likelihood or the whole posterior instead.

    Parameters
    ----------
    formula : str
        The response and the terms in formulaic's notation, with lme4's and mgcv's too: ``(1 + x | g)``, ``s(x)``,
        ``offset(z)`` and ``cbind(s, f)``. The notes below give the rules. A row without a response is predicted.
    frame : DataFrame or dict of columns
        A table from pandas, polars or pyarrow.
    family : str, Family, or subclass of Likelihood
        `sparsegmrf.inference.get_family` lists the names of the built-in ones, to which "delta_gamma" and
        "delta_lognormal" add two. A subclass of `Likelihood`, or any function that makes one, is called with the
        response, and with `exposure` and `trials` where they are given.
    effects : mapping from name to a model or an `Effect`
        For a bare model, the name is the column whose ids pick the node. It must differ from the names of the
        formula's own effects.
    exposure, trials, offset : column, optional
        A count's mean is exposure · exp(η + offset). A binomial has one trial by default. Only the rows with a
        response need an offset, and it adds to those in the formula.
    link : {"identity", "log", "logit", "probit", "cloglog"}, optional
        In place of a built-in family's usual link function, where the family allows it.
    weights : column, optional
        Each row's log density is multiplied by its weight. A row with a weight of 0 is only predicted.
    noise_variance : column, optional
        For the Gaussian family, each row's known variance. There is then no "noise.variance" to estimate.
    method : {"laplace", "ml", "inla"}
        With "ml", only the effects are integrated out, and β is maximised with the hyperparameters, as in glmer and
        glmmTMB. With "inla", the hyperparameters are integrated out over their priors, and the marginals are corrected
        for location, spread and skew.
    integrate : bool
        Under "inla", False keeps the hyperparameters at their posterior mode, and still corrects the marginals.
    hold : mapping, optional
        Values for hyperparameters that aren't to be estimated. They are named "effect.name", and the family's
        "noise.name", as in "noise.variance". Here and in `priors`, `tie` and `start`, a precision or a variance may be
        named by its standard deviation, as in "noise.sigma". A prior is then a density of that sigma.
    priors : mapping, optional
        For some hyperparameters, a `sparsegmrf.inference.PC`, a SciPy distribution or a function that gives the log
        density. Under "inla" the others have default priors. The estimate is the posterior mode, on the log scale for a
        positive one and the logit scale for a bounded one. Under "ml" they penalise the estimate, and stay out of the
        log likelihood. Under "inla", the prior of a single number may end inside its range. The other methods then need
        a `start` at which it is positive.
    coefficient_priors : Normal or mapping, optional
        A `sparsegmrf.inference.Normal` for some terms, in place of the flat prior, or one for all but the intercept. A
        factor's name stands for all its columns, as does any term's, and a column's own entry comes first. Terms with
        such a prior may be collinear, be zero in every row, separate the data or outnumber the rows. "ml" takes none.
    tie : mapping, optional
        Each hyperparameter on the left takes the value of the one on the right, such as another field's range. The two
        names must end alike, and have the same range and size. Ties may form a chain, but no circle. A prior, a start
        or a held value goes to the name on the right.
    start : mapping, optional
        Values from which to search, in place of those that come from the data.
    level : float
        The probability of the intervals.
    solver : str or sparsegmrf.solvers.Solver
        It factors the posterior: "auto", "cholesky", "cholmod", or an exact solver of your own.
    progress : bool, optional
        Whether to show the search, and under "inla" a bar over the integration's points. By default they are shown in a
        terminal or a notebook, after the first second.

    Returns
    -------
    Fit
        The estimates, with methods to predict, draw, check and summarise. A delta family gives a `DeltaFit`.

    Notes
    -----
    **Columns.** A column's type in the fitted frame decides what it is. A later frame may store it in another type.

    - Integers, floats and decimals of any width are numbers, nullable or not, and so are objects that are floats or
      Decimals and not all whole. Booleans are 0 and 1. Later, categories or text that read as numbers will do.
    - Text and a polars Categorical are factors with sorted levels. A pandas Categorical, a polars Enum and a pyarrow
      dictionary keep their own order. Later, the plain values or categories in any order will do, as will the number
      that a level reads as. A level without rows gets no coefficient, unless a contrast matrix of your own has it.
    - Dates and times count days since the earliest fitted one, and durations count days. Later, another unit or time
      zone, date objects or ISO 8601 text will do. A column must have a time zone in every frame or in none.
    - Whole numbers as objects, text that reads as numbers, periods and date objects, with pandas' ``date32[pyarrow]``,
      are factors with an `AmbiguousInputWarning`. ``C(x)`` says that they are, and ``pd.to_numeric`` or
      ``pd.to_datetime`` gives them one coefficient.

    **Terms.** A formula is Python code, which sees the columns, ``np`` and formulaic's transforms.

    - Operators and ufuncs give what float64 gives, so integers don't overflow and ``I(a + b)`` counts two conditions. A
      computed response is missing wherever one of its columns is. ``a - b`` removes the term b, and warns if there is
      none.
    - A summary such as ``x.mean()`` keeps its fitted value. A prediction evaluates unknown code on the new rows alone
      and again with the fitted ones, and raises if a value changes. That takes time in proportion to the fitted rows.
    - Bars, ``s()``, ``offset()`` and ``cbind()`` must be terms of their own. A column may still be named s or offset,
      and within a call the bar is Python's "or". ``cbind(y, n - y)`` has n trials also in a row without y.
    - Any fixed effect can stand before a bar, and the components come in the order of its coefficients. So
      ``(0 + f | g)`` correlates the means at the levels of a factor f, and with ``||`` each column has its own
      precision. Beside another term on the same groups, ``(0 + x + z | g)`` is named "x+z:g". A correlated slope whose
      covariate has a spread below 1e-5 of its mean is refused.
    - The groups after a bar are the values that have rows, in a factor's order, and those of ``a:b`` are tuples. A
      group whose rows all lack a response is predicted from the prior.
    - ``s(x)`` takes ``k``, ``knots``, ``period``, ``by`` and ``bs``. The bases "cr" and "tp" are both the default
      spline. "cc" is cyclic over x's range, whose two ends are then one place, so for months give ``period=12``.
      ``s(g, bs="re")`` is ``(1 | g)`` under the name "s(g)". With ``by``, the effects are named "s(x):z" for a number
      and "s(x):f[a]" for each level of a factor, ordered or not. Each level's curve has its own precision, and sums to
      zero over all of x.
    - A curve gives up a trend that a fixed effect or an earlier curve has. So ``y ~ x + s(x)`` predicts as ``y ~ s(x)``
      does, and x's coefficient is the least-squares slope. So too for the level of ``s(x, by=z)`` beside z.

    **Maximum likelihood.** Under "ml", the flat directions of an effect, such as a spline's trend, are maximised and
    counted as coefficients, as in mgcv. So a spline that straightens has the likelihood of the line, and an AIC that is
    2 higher. The rest of the effect is orthogonal to them at all its sites, so sites without data change the fit. Flat
    directions that turn with a hyperparameter are refused unless it is held. With effects and a family other than the
    Gaussian, the standard errors cost one more evaluation for each coefficient.

    **Default priors.** Under "inla" they rest on a spread, which is 3 under a log, logit, probit or cloglog link.
    Otherwise it is 3 standard deviations of the response less the offset, or of the noise if that is known and larger.
    Where nothing takes the response's mean, the root mean square stands in. An effect's spread is divided by the root
    mean square of its weights. `sparsegmrf.inference.get_family` lists the families' priors, and the models' are these:

    - ``PC(spread, 0.05)`` for a sigma or a precision. For a `Lattice` or with ``scaled=False``, it bounds the field's
      typical standard deviation. For a `Spline` or a second-order model, it bounds that within a stretch of 10 nodes,
      or of a tenth of the length if that is more. For `CAR`, `Leroux` and `SAR`, it bounds that of a node given the
      others.
    - ``PC(d / 20, 0.05)`` for a range, where d is the distance across the data.
    - ``PC(0.5, 0.5)`` for AR's coefficients. At order 1, u gives the correlation 0.5 over the median gap.
    - ``PC(0.9, 0.25)`` for the rho of `CAR` and `SAR`, with a smaller alpha if weak weights demand it, and
      ``PC(20 / (20 + mean degree), 0.25)`` for that of `Leroux`.
    - P(phi < 0.5) = 0.75 for BYM2, by a PC prior whose distance leaves out the constrained sums.
    - ``PC(spread, 0.05)`` for each sigma of `Correlated` and an LKJ prior of shape 2, both for centred covariates.
    - A `Kronecker` product's precision has the product of its parts' units. Their other hyperparameters keep their
      priors, as a `Stack`'s do.
    - A shared effect's scale is normal about 0, with a sigma of 10 times the ratio of the two responses' spreads.
    - Any other bounded number is uniform. `Matern` describes the priors of its ratio, angle and slopes.

    So a fit doesn't depend on the units of its columns or of the edge weights, unless the model itself does. `Leroux`
    adds its weights to an identity matrix, `CAR` and an unscaled `ICAR` give a node without neighbours the degree 1,
    as `CAR` does to any with less, and an AR of a higher order is another model under another step.

    **Threads.** Several threads may fit and predict at once. They take turns to read their tables, but not to solve.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> data = {"y": [1.0, 3.0, 6.0, 8.0, 11.0, 13.0], "group": list("aabbcc")}
    >>> fit = sg.fit("y ~ 1", data, effects={"group": sg.models.IID(list("abc"))})
    >>> round(fit.hyperparameters["noise.variance"], 3), round(1 / fit.hyperparameters["group.precision"], 2)
    (2.0, 24.0)
    """
    whole = Response(
        formula,
        frame,
        family,
        effects=effects,
        exposure=exposure,
        trials=trials,
        offset=offset,
        link=link,
        weights=weights,
        noise_variance=noise_variance,
        coefficient_priors=coefficient_priors,
    )
    how = checked_method(method, integrate, level)
    given = hold, start, priors, tie
    if (delta := delta_name(family)) is not None:
        return _fitted(DeltaFit, delta_responses(whole, delta), how, given, solver, progress, RECODINGS)
    return _fitted(lambda solution, views: Fit(solution, *views), {"": whole}, how, given, solver, progress)


def fit_joint(
    responses: Mapping[str, Response],
    *,
    method: str = "laplace",
    integrate: bool = True,
    hold: Mapping[str, ArrayLike | Mapping[str, Any]] | None = None,
    priors: Mapping[str, PC | Callable[[Any], float] | Mapping[str, Any]] | None = None,
    tie: Mapping[str, Any] | None = None,
    start: Mapping[str, ArrayLike | Mapping[str, Any]] | None = None,
    level: float = 0.95,
    solver: str | Solver = "auto",
    progress: bool | None = None,
) -> JointFit:
    """Fit several responses together, each with its own frame, family and formula, and with effects that they share.

    The responses are independent given their predictors. A `Shared` effect is another response's times a scale, so
    each response informs the other's. The cost is that of one fit with all the rows and all the effects.

    Parameters
    ----------
    responses : mapping from name to Response
        A hyperparameter's name starts with its response's, as in "rain.noise.shape" and "rain.field.scale".
    method : {"laplace", "ml", "inla"}
        As for `fit`.
    integrate : bool
        As for `fit`.
    hold, priors, tie, start : mapping, optional
        As for `fit`.
    level : float
        The probability of the intervals.
    solver : str or sparsegmrf.solvers.Solver
        As for `fit`.
    progress : bool, optional
        As for `fit`.

    Returns
    -------
    JointFit
        With ``fit[name]`` for each response.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> first = {"y": [1.0, 3.0, 6.0, 8.0, 11.0, 13.0], "group": list("aabbcc")}
    >>> second = {"z": [0.0, 2.0, 10.0, 12.0, 20.0, 22.0], "group": list("aabbcc")}
    >>> fit = sg.fit_joint({
    ...     "one": sg.Response("y ~ 1 + (1 | group)", first),
    ...     "two": sg.Response("z ~ 1", second, effects={"group": sg.Shared("one.group")}),
    ... })
    >>> round(fit.hyperparameters["two.group.scale"], 2)
    2.0
    """
    how = checked_method(method, integrate, level)
    if not isinstance(responses, Mapping) or not responses:
        raise InvalidInputError('responses must be a dict such as {"count": sparsegmrf.Response("y ~ x", frame)}.')
    for name, response in responses.items():
        if not isinstance(name, str) or not name or "." in name:
            raise InvalidInputError(f"A response's name must be text without a dot, not {name!r}.")
        if not isinstance(response, Response):
            raise InvalidInputError(f"{name!r} must be a sparsegmrf.Response, not a {type(response).__name__}.")
        if delta_name(response.family):
            raise InvalidInputError(
                f"The response {name!r} has a delta family, which is two responses already. Give them as two: a "
                'binomial one for I(y > 0), and a "gamma" or "lognormal" one on the rows where y > 0.'
            )
    return _fitted(JointFit, responses, how, (hold, start, priors, tie), solver, progress)


def _fitted(
    kind: Callable[[Solution, list[View]], _Result],
    responses: Mapping[str, Response],
    method: Method,
    given: tuple[Any, Any, Any, Any],
    solver: str | Solver,
    progress: bool | None,
    recodings: Mapping[str, Recoding] | None = None,
) -> _Result:
    """`given` holds the arguments hold, start, priors and tie."""
    if method.name == "ml" and any(response.coefficient_priors for response in responses.values()):
        raise InvalidInputError(
            'method="ml" maximises the likelihood alone, so it takes no coefficient_priors. Use "laplace" or "inla".'
        )
    model, views = latent_model(responses, as_solver(solver, _USES), recodings)
    settings = checked_settings(model, *given)
    with advising_on_fit(model, valid_values(model, settings.held)), Progress(progress) as bar:
        solution = solve(model, method, settings, bar)
        result = kind(solution, views)
    if not solution.estimate.converged:
        warn(ConvergenceWarning(_why_not_converged(solution.estimate, model, settings.held)))
    warn_if_unresolved(model, solution.estimate.values)
    return result


def _why_not_converged(found: Estimate, model: LatentModel, held: Collection[str]) -> str:
    message = "The search for the hyperparameters found no maximum."
    if found.cut_short:
        return f"{message} {why_cut_short(found)} Give a smooth effect fewer nodes, or use priors= or hold=."
    if may_flatten(model):
        return f"{message} {advice_on_flattening(model, held)}"
    return f"{message} See summary(), and try priors=, hold= or start=."
