"""`fit`: from a table and a formula to a fitted model."""

import inspect
import sys
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from .._base.labels import describe
from .._base.warn import warn
from .._runtime.accuracy import collect_accuracy_warnings
from .._runtime.buffers import reusing_buffers
from .._tables.guard import using_pandas
from .._tables.table import Table
from ..errors import ConvergenceWarning, InvalidInputError
from ..models.hyperparameter import Values, flattened
from ..solvers.interface import Solver
from .advice import advising_on_fit
from .conditional.identification import require_identified
from .conditional.marginal_likelihood import Objective
from .fixed_effects import Fixed
from .formula.design_matrix import Design
from .formula.parsing import sides_of
from .formula.response import response_of
from .formula.terms import Terms
from .hyper.priors import log_prior
from .hyper.search import Estimate, estimate
from .hyper.starting import shapes, starting_values
from .likelihoods.column import Column, as_table
from .likelihoods.families import FAMILIES
from .likelihoods.likelihood import Likelihood
from .results.fit import Fit
from .results.summary import why_cut_short

_ALIASES = {"normal": "gaussian", "nbinomial": "negative_binomial", "negativebinomial": "negative_binomial"}


def fit(
    formula: str,
    frame: Any,
    family: str | Callable[..., Likelihood] = "gaussian",
    *,
    effects: Mapping[str, Any] | None = None,
    exposure: Hashable | None = None,
    trials: Hashable | None = None,
    offset: Hashable | None = None,
    hold: Mapping[str, Any] | None = None,
    priors: Mapping[str, Any] | None = None,
    start: Mapping[str, Any] | None = None,
    level: float = 0.95,
    solver: str | Solver = "auto",
    progress: bool | None = None,
) -> Fit:
    """Fit responses that depend on the predictor η = Xβ + the effects, and estimate the hyperparameters.

    β has a flat prior. It and the effects are integrated out: exactly for the Gaussian family, which makes this
    REML, and otherwise by the Laplace approximation. The hyperparameters maximise what is left.

    Parameters
    ----------
    formula : str
        The response and the fixed effects, in formulaic's notation. A row without a response is predicted.
    frame : DataFrame of pandas or polars, pyarrow.Table, or a dict of columns
        Each column is a number, a factor or a date, and later frames are read in the same way. See docs/tables.md.
    family : {"gaussian", "poisson", "binomial", "negative_binomial"} or a subclass of `Likelihood`
        The links are the identity, log, logit and log. A class, or any function that makes a `Likelihood`, is called
        with the response, and with `exposure` and `trials` where they are given.
    effects : mapping from name to a model or an `Effect`
        For a bare model, the name is the column whose ids pick the node.
    exposure, trials, offset : column, optional
        A count's mean is exposure · exp(η + offset). A binomial has one trial by default.
    hold : mapping, optional
        Values for hyperparameters that aren't to be estimated. They are named "effect.name", and the family's
        "noise.variance" or "noise.size".
    priors : mapping, optional
        For some hyperparameters, a `sparsegmrf.inference.PC` or a function that gives the log density. The estimate
        is then the posterior mode, on the log scale for a positive one and the logit scale for a bounded one.
    start : mapping, optional
        Values from which to search, in place of those that come from the data.
    level : float
        The probability of the intervals.
    solver : str or sparsegmrf.solvers.Solver
        For the posterior: "auto", "cholesky" or "cholmod".
    progress : bool, optional
        By default it is shown in a terminal or a notebook, after the first second.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> data = {"y": [1.0, 3.0, 6.0, 8.0, 11.0, 13.0], "group": list("aabbcc")}
    >>> fit = sg.fit("y ~ 1", data, effects={"group": sg.models.IID(list("abc"))})
    >>> round(fit.hyperparameters["noise.variance"], 3), round(1 / fit.hyperparameters["group.precision"], 2)
    (2.0, 24.0)
    """
    if not isinstance(level, float) or not 0 < level < 1:
        raise InvalidInputError(f"level must be a probability between 0 and 1, such as 0.95, not {level!r}.")
    with using_pandas():
        table = as_table(frame)
        left, right = sides_of(formula, table)
        response = response_of(left, formula, table)
        likelihood = _likelihood(family, response, table, {"exposure": exposure, "trials": trials})
        shift = None
        if offset is not None:
            column = Column(table.column(offset, "offset"), "The offset")
            column.require(~np.isnan(column.values) | ~likelihood._seen, "given")
            shift = column.values
        fixed = Fixed(Terms(right, formula, table), likelihood._seen)
        design = Design(fixed, _mapping(effects, "effects"), table, likelihood, shift, solver)
    held, given = (_values(design, values, name) for values, name in ((hold, "hold"), (start, "start")))
    for name, value in given.items():
        if not np.all((design.declared[name].lower < value) & (value < design.declared[name].upper)):
            raise InvalidInputError(f"The start for {name!r} must lie inside its range, not at its end, {value}.")
    densities = _priors(design, _named(design, priors, "priors"), held)

    hidden = not (sys.stderr.isatty() or "ipykernel" in sys.modules) if progress is None else not progress
    style = "Fitting: {n} evaluations in {elapsed}{postfix}"
    valid = shapes(design, held)
    with (
        advising_on_fit(design, valid),
        reusing_buffers(),
        tqdm(bar_format=style, disable=hidden, delay=progress is None, leave=False) as bar,
    ):

        def report(value: float) -> None:
            bar.set_postfix_str(f"log marginal likelihood {value:.3f}", refresh=False)
            bar.update()

        require_identified(design, valid)
        objective, first = Objective(design), starting_values(design, held) | given | held
        with collect_accuracy_warnings():
            found = estimate(objective, first, held, densities, report)
        result = Fit(formula, table.index, design, found, objective(found.values), tuple(densities), level)
    if not found.converged:
        warn(ConvergenceWarning(_why_not_converged(found)))
    return result


def _why_not_converged(found: Estimate) -> str:
    message = "The search for the hyperparameters found no maximum."
    if found.cut_short:
        return f"{message} {why_cut_short(found)} Give a smooth effect fewer nodes, or use priors= or hold=."
    return f"{message} See summary(), and try priors= or start=."


def _likelihood(family: Any, response: pd.Series, table: Table, named: dict[str, Any]) -> Likelihood:
    make = family
    if isinstance(family, str):
        plain = family.strip().lower().replace(" ", "_").replace("-", "_")
        make = FAMILIES.get(_ALIASES.get(plain, plain))
    if not callable(make):
        raise InvalidInputError(f"family must be one of {tuple(FAMILIES)} or a subclass of Likelihood, not {family!r}.")
    columns = {role: table.column(name, role) for role, name in named.items() if name is not None}
    try:
        inspect.signature(make).bind(response, **columns)
    except TypeError as error:
        raise InvalidInputError(f"The family {family!r} doesn't go with these arguments: {error}.") from None
    likelihood = make(response, **columns)
    if not isinstance(likelihood, Likelihood) or len(likelihood.y) != len(table):
        raise InvalidInputError(
            f"family must make a Likelihood with the frame's {len(table)} rows, not {likelihood!r}."
        )
    if not likelihood._seen.any():
        raise InvalidInputError(f"No row has a response in {response.name!r}.")
    return likelihood


def _mapping(given: Any, argument: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping | None):
        raise InvalidInputError(f"{argument} must be a dict by name, not {given!r}.")
    return given or {}


def _named(design: Design, given: Any, argument: str) -> Values:
    flat = flattened(_mapping(given, argument))
    if unknown := [name for name in flat if name not in design.declared]:
        names = describe(unknown, "unknown hyperparameter")
        raise InvalidInputError(f"{argument} names the {names}. There are {list(design.declared)}.")
    return flat


def _values(design: Design, given: Any, argument: str) -> Values:
    return {
        name: design.declared[name]._checked(value, name) for name, value in _named(design, given, argument).items()
    }


def _priors(design: Design, priors: Values, held: Values) -> dict[str, Callable[[Any], float]]:
    if both := [name for name in priors if name in held]:
        raise InvalidInputError(f"The {describe(both, 'hyperparameter')} can't both be held and have a prior.")
    found = {}
    for name, prior in priors.items():
        effect = max((key for key in design.models if name.startswith(f"{key}.")), key=len, default="noise")
        found[name] = log_prior(prior, name, design.declared[name], design.models.get(effect), name[len(effect) + 1 :])
    return found
