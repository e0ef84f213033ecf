"""`compare`: rank models by how well they predict."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._base.warn import warn_ambiguous
from ..._tables.guard import using_pandas
from ...errors import InvalidInputError
from .alignment import matching_rows
from .criterion import Criterion, total
from .fit import Fit
from .joint import JointFit


def compare(
    fits: Mapping[Hashable, Fit | JointFit | Criterion],
    *,
    criterion: str | None = None,
    groups: Hashable | ArrayLike | None = None,
) -> pd.DataFrame:
    """Rank fits of the same responses by their expected log predictive density.

    Two models err in the same rows, so the standard error of a difference comes from the rows' own differences, or from
    the groups'. It is mostly far smaller than that of either elpd. Rows are matched by the frames' indexes. One that
    has no density under some model is left out for all, and counts as unreliable for all. The cost is that of each
    fit's `loo` or `waic`.

    Parameters
    ----------
    fits : mapping from a name to a Fit, a JointFit or a Criterion
        They must have the same rows, responses and weights, and be all discrete or all continuous. The zeros of
        a Tweedie or delta family are discrete, and a family of your own is taken on trust unless it sets
        `is_discrete`. Criteria must be of one kind, with the same groups. Fits by different methods get a warning.
    criterion : {"loo", "waic"}, optional
        By default it is that of any `Criterion` among them, and otherwise "loo".
    groups : column, array_like or Series, optional
        Rows to leave out together, as for `Fit.loo`.

    Returns
    -------
    DataFrame
        A row for each name, best first. The columns are elpd, standard_error, effective_parameters, difference (elpd
        less the best), difference_error (its standard error) and unreliable (the number of flagged rows).

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> data = {"y": [1, 0, 2, 4, 3, 7, 9, 15], "x": range(8)}
    >>> fits = {"flat": sg.fit("y ~ 1", data, "poisson"), "rising": sg.fit("y ~ x", data, "poisson")}
    >>> sg.inference.compare(fits)["difference"].round().to_dict()
    {'rising': 0.0, 'flat': -17.0}
    """
    if not isinstance(fits, Mapping) or not fits:
        raise InvalidInputError('compare takes a dict of fits by name, such as {"plain": fit, "spatial": other}.')
    if criterion is None:
        criterion = next((each.name for each in fits.values() if isinstance(each, Criterion)), "loo")
    if not isinstance(criterion, str) or criterion not in ("loo", "waic"):
        raise InvalidInputError(f'criterion must be "loo" or "waic", not {criterion!r}.')
    if criterion == "waic" and groups is not None:
        raise InvalidInputError('WAIC leaves out no groups. With groups=, use criterion="loo".')
    criteria = {name: _scored(name, fit, criterion, groups) for name, fit in fits.items()}
    table = _table(criteria)
    methods = {name: each._method for name, each in criteria.items()}
    if len(set(methods.values())) > 1:
        warn_ambiguous(
            f'These fits have different methods, {methods}, so the ranking mixes model and method. Only "inla" allows '
            "for the hyperparameters' uncertainty, and the others gain roughly 1 for each. Fit all by one method."
        )
    return table


def _scored(name: Hashable, fit: Any, criterion: str, groups: Any) -> Criterion:
    if isinstance(fit, Criterion):
        if fit.name != criterion:
            raise InvalidInputError(f"{name!r} is a {fit.name} and not a {criterion}. Use one criterion for all.")
        if groups is not None:
            raise InvalidInputError(
                f"{name!r} is computed already, so groups= can't apply to it. Pass its fit, or leave groups= out and "
                "pass each fit's loo(groups=...)."
            )
        return fit
    if not isinstance(fit, Fit | JointFit):
        raise InvalidInputError(f"{name!r} must be a fit, or its loo() or waic(), not a {type(fit).__name__}.")
    try:
        return fit.waic() if criterion == "waic" else fit.loo(groups)
    except InvalidInputError as error:
        error.args = (f"For {name!r}: {error}",)
        raise


@using_pandas()
def _table(criteria: Mapping[Hashable, Criterion]) -> pd.DataFrame:
    first_name, first = next(iter(criteria.items()))
    pairs = [(each, matching_rows(first, each, (repr(first_name), repr(name)))) for name, each in criteria.items()]
    values = np.array([each._values[rows] for each, rows in pairs])
    is_missing = np.isnan(values).any(axis=0)
    if is_missing.all():
        raise InvalidInputError(
            "No row has a predictive density under all the models, as it alone determines a coefficient with a flat "
            "prior in one of them. Use fewer terms, or coefficient_priors=."
        )
    values[:, is_missing] = np.nan
    elpd = np.nansum(values, axis=1)
    best = int(np.argmax(elpd))
    columns = {
        "elpd": elpd,
        "standard_error": [first._error_of(own) for own in values],
        "effective_parameters": [total(each._penalties[rows][~is_missing]) for each, rows in pairs],
        "difference": elpd - elpd[best],
        "difference_error": [first._error_of(own - values[best]) for own in values],
        "unreliable": [np.count_nonzero(each._is_unreliable[rows] | is_missing) for each, rows in pairs],
    }
    table = pd.DataFrame(columns, index=pd.Index(list(criteria), tupleize_cols=False))
    return table.sort_values("elpd", ascending=False, kind="stable")
