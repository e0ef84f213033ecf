"""How a model attaches to the rows of a table."""

from collections.abc import Hashable, Mapping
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
from ...models.composite import Composite
from ...models.domains.domain import coordinate_count
from ...models.domains.points import OutsideDomainError
from ...models.spde.on_domain import OnDomain
from ..likelihoods.column import Column


@dataclass(frozen=True)
class Effect:
    """The long form of one of `fit`'s effects.

    Attributes
    ----------
    model : sparsegmrf.models.Model
    on : column, list of columns, or dict
        The column whose ids pick the model's sites. By default it is the effect's own name. For a model on a grid or
        a mesh, a list names the coordinates. For a composite, a dict gives each part's `on`, which by default is
        the part's name, and a list gives them in the parts' order.
    weights : column, optional
        Multiplies the effect in each row, which makes it a varying slope.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.Effect(sg.models.IID(["a", "b"]), on="subject", weights="days")
    Effect(model=IID(2 nodes; precision), on='subject', weights='days')
    """

    model: Model
    on: Any = None
    weights: Hashable | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise InvalidInputError(
                f"An effect must be a model from sparsegmrf.models, such as IID(ids), not {self.model!r}."
            )


def projector_of(effect: Effect, name: str, table: Table) -> sp.csr_array:
    """The effect's contribution to each row, as a matrix on its nodes."""
    role = f"The effect {name!r}"
    on = name if effect.on is None and not isinstance(effect.model, Composite) else effect.on
    at = _places(effect.model, on, table, role)
    try:
        rows = effect.model._attached(at, f"the column {on!r}" if isinstance(at, pd.Series) else "on")
    except OutsideDomainError as error:
        where = f" That is {rows_named(table.index, error.outside)}." if len(error.outside) == len(table) else ""
        raise InvalidInputError(
            f"{role} can't be attached to the data: {error.fault}{where} Check the order and the units of its "
            "coordinates, leave such rows out, or fit on a domain that covers them."
        ) from None
    except InvalidInputError as error:
        raise InvalidInputError(f"{role} can't be attached to the data: {error}") from None
    if rows.shape[0] != len(table):
        raise InvalidInputError(
            f"{role} has a projector that gives {rows.shape[0]:,} rows for the frame's {len(table):,}."
        )
    if effect.weights is None:
        return rows
    weights = _numbers(complete(table.column(effect.weights, role)), f"The weights of {name!r}")
    return sp.csr_array(sp.diags_array(weights) @ rows)


def _places(model: Model, on: Any, table: Table, role: str) -> Any:
    """What the model's projector takes."""
    if isinstance(model, Composite):
        if isinstance(on, list | tuple) and len(on) == len(model.parts):
            on = dict(zip(model.parts, on, strict=True))
        if not isinstance(given := {} if on is None else on, Mapping) or given.keys() - model.parts.keys():
            raise InvalidInputError(f"{role} needs as on= a dict or a list for its parts {list(model.parts)}.")
        return {
            name: _places(part, given.get(name, None if isinstance(part, Composite) else name), table, role)
            for name, part in model.parts.items()
        }
    columns = [complete(table.column(name, role)) for name in (on if isinstance(on, list | tuple) else [on])]
    if len(columns) == 1:
        return _ids(columns[0], model)
    are_coordinates = isinstance(model, OnDomain) and len(columns) == coordinate_count(model.domain)
    if columns and (are_coordinates or model._overrides("projector")):
        return np.column_stack([_numbers(column, "A coordinate") for column in columns])
    wanted = f"{coordinate_count(model.domain)} coordinates" if isinstance(model, OnDomain) else "one column of ids"
    raise InvalidInputError(f"{role} needs {wanted}, not the columns {list(on)}.")


def _numbers(column: pd.Series, role: str) -> Floats:
    """It can't be a factor, so text that reads as numbers is those numbers."""
    return Column(as_numbers(column, f"{role} (column {column.name!r})", read_text=True), role).values


def _ids(column: pd.Series, model: Model) -> pd.Series:
    """Dates as text, and Decimals that were widened to floats, take the type of the model's sites."""
    if isinstance(model, OnDomain) or model._overrides("projector"):
        return column
    if is_date(model.sites[0]) and isinstance(column.iloc[0], str):
        # Text that is no date goes on as it is, for the projector to name.
        with suppress(ValueError):
            return pd.to_datetime(column.astype(object), format="ISO8601")
    if isinstance(model.sites[0], Decimal) or isinstance(column.iloc[0], Decimal):
        return as_levels(column, list(model.sites))
    return column
