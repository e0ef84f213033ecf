"""How a model attaches to the rows of a table."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..._base.arrays import Floats
from ..._base.dates import is_date
from ..._tables.levels import as_levels
from ..._tables.numbers import as_numbers
from ..._tables.table import Table, complete, rows_named
from ...errors import InvalidInputError
from ...models import Model
from ...models.domains.points import outside_in
from ..likelihoods.column import Column


@dataclass(frozen=True)
class Effect:
    """A model together with the columns through which it enters a fit, as the long form of one of `fit`'s effects.

    Parameters
    ----------
    model : sparsegmrf.models.Model
        The prior of the effect.
    on : column, list of columns, or dict, optional
        The column whose ids pick the model's sites. By default it is the effect's own name. For a model whose projector
        takes points, a list names the coordinates. For a model with parts, a dict gives each part's `on`, which by
        default is the part's name, and a list gives them in the parts' order.
    weights : column, optional
        The column that multiplies the effect in each row, which makes it a varying slope.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.Effect(sg.models.IID(["a", "b"]), on="subject", weights="days")
    Effect(model=IID(2 nodes; precision), on='subject', weights='days')
    """

    model: Model
    on: Hashable | Sequence[Any] | Mapping[str, Any] | None = None
    weights: Hashable | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise InvalidInputError(
                f"An effect must be a model from sparsegmrf.models, such as IID(ids), not {self.model!r}."
            )


def projector_of(effect: Effect, name: str, table: Table) -> sp.csr_array:
    """The effect's contribution to each row, as a matrix on its nodes."""
    role = f"The effect {name!r}"
    at = _places(effect.model, name, effect.on, table, role)
    try:
        rows = effect.model._attached(at)
    except InvalidInputError as error:
        if (outside := outside_in(error)) is None:
            raise InvalidInputError(f"{role} can't be attached to the data: {error}") from None
        where = f" That is {rows_named(table.index, outside.points)}." if len(outside.points) == len(table) else ""
        raise InvalidInputError(
            f"{role} can't be attached to the data: {outside.fault}{where} Check the order and the units of its "
            "coordinates, leave such rows out, or fit on a domain that covers them."
        ) from None
    if rows.shape[0] != len(table):
        raise InvalidInputError(
            f"{role} has a projector that gives {rows.shape[0]:,} rows for the frame's {len(table):,}."
        )
    if effect.weights is None:
        return rows
    weights = _numbers(complete(table.column(effect.weights, role)), f"The weights of {name!r}")
    return sp.csr_array(sp.diags_array(weights) @ rows)


def _places(model: Model, name: str, on: Any, table: Table, role: str) -> Any:
    """What the projector of the model with this name takes: a dict for its parts, one column, or an array of points."""
    if parts := model._named_parts:
        if isinstance(on, list | tuple) and len(on) == len(parts):
            on = dict(zip(parts, on, strict=True))
        if not isinstance(given := {} if on is None else on, Mapping) or given.keys() - parts.keys():
            raise InvalidInputError(f"{role} needs as on= a dict or a list for its parts {list(parts)}.")
        return {key: _places(part, key, given.get(key), table, role) for key, part in parts.items()}
    names = on if isinstance(on, list | tuple) else [name if on is None else on]
    columns = [complete(table.column(key, role)) for key in names]
    if len(columns) == 1:
        return _ids(columns[0], model)
    if not columns:
        raise InvalidInputError(f"{role} needs at least one column as on=.")
    if not model._overrides("projector"):
        raise InvalidInputError(f"{role} needs one column of ids, not the columns {list(on)}.")
    return np.column_stack([_numbers(column, "A coordinate") for column in columns])


def _numbers(column: pd.Series, role: str) -> Floats:
    """The column can't be a factor, so text that reads as numbers is those numbers."""
    return Column(as_numbers(column, f"{role} (column {column.name!r})", read_text=True), role).values


def _ids(column: pd.Series, model: Model) -> pd.Series:
    """Dates as text, and Decimals that were widened to floats, take the type of the model's sites."""
    if is_date(model.sites[0]) and isinstance(column.iloc[0], str):
        # Text that is no date goes on as it is, for the projector to name.
        with suppress(ValueError):
            return pd.to_datetime(column.astype(object), format="ISO8601")
    # A projector of the model's own may take any number, and not only a site.
    is_decimal_id = isinstance(column.iloc[0], Decimal) and not model._overrides("projector")
    if isinstance(model.sites[0], Decimal) or is_decimal_id:
        return as_levels(column, list(model.sites))
    return column
