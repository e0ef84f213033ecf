"""Which of a field's nodes goes at each node of a domain, or in each row of a table."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, Union

import numpy as np

from .._base.arrays import Integers
from .._base.dates import as_dates, date_key
from .._base.labels import Labels, as_labels, describe
from .._base.matching import match_labels
from .._base.vector_labels import VectorLabels
from .._base.warn import warn_ambiguous
from ..errors import InvalidInputError
from ..models.domains import Domain

if TYPE_CHECKING:
    from geopandas import GeoDataFrame  # type: ignore[import-untyped, import-not-found, unused-ignore]

# What values can be drawn on.
Places: TypeAlias = Union[Domain, "GeoDataFrame"]
# The first item of some labels, or a list of the first few.
Part: TypeAlias = Hashable | list[Hashable]


def place(labels: Labels | None, count: int, on: Places, part: Part, ids: Hashable) -> Integers:
    """For each place in `on`, a position among `count` values. Values without labels are taken in order."""
    is_table = not isinstance(on, Domain)
    if is_table and not (hasattr(on, "columns") and hasattr(on, "geometry")):
        raise InvalidInputError(f"on must be a Grid, a Mesh or a GeoDataFrame of polygons, not a {type(on).__name__}.")
    if ids is not None and not is_table:
        raise InvalidInputError(f"ids names a column of a GeoDataFrame, but on is a {type(on).__name__}.")
    if labels is None:
        if part is not None or ids is not None:
            raise InvalidInputError("part and ids need values with labels, such as a pandas Series.")
        _require_count(count, on.n if isinstance(on, Domain) else len(on), on, "")
        return np.arange(count)
    chosen = np.arange(count)
    if part is not None:
        for name in part if isinstance(part, list) else [part]:
            labels, within = _select(labels, name)
            chosen = chosen[within]
    return chosen[_nodes(labels, on) if isinstance(on, Domain) else _rows(labels, on, ids)]


def _select(labels: Labels, part: Hashable) -> tuple[Labels, Integers]:
    """What is left of the labels that start with `part`, and their positions."""
    key = date_key(part)
    found = {k: label for k, label in enumerate(labels) if _is_compound(label) and date_key(label[0]) == key}
    if not found:
        raise InvalidInputError(f"There is no part {part!r}.{_advice(labels) or f' The labels are {labels!r}.'}")
    rest = [label[1] if len(label) == 2 else label[1:] for label in found.values()]
    return as_labels(rest), np.array(list(found))


def _nodes(labels: Labels, on: Domain) -> Integers:
    """Labels 0 to n − 1 are the domain's nodes, in whatever order they come. Any others count by position."""
    if len(labels) != on.n:
        _require_count(len(labels), on.n, on, _advice(labels))
    found = labels.lookup(range(on.n))
    if (found >= 0).all():
        return found
    if _is_shuffled(labels):
        warn_ambiguous(
            f"The values are drawn by position, but their labels are neither rising nor falling: {labels!r}. Pass "
            "sparsegmrf.plot.values a Series after sort_index(), or to keep this order, an array."
        )
    return np.arange(on.n)


def _is_shuffled(labels: Labels) -> bool:
    """Whether the labels are numbers or dates in no order."""
    values: Any = np.asarray(labels)
    if values.dtype == object and not all(isinstance(label, int | float) for label in values):
        try:
            values = as_dates(values, "The labels")
        except InvalidInputError:
            return False
        if values is None:
            return False
    rises = np.asarray(values[1:] > values[:-1], bool)
    return bool(rises.any() and not rises.all())


def _rows(labels: Labels, table: Any, ids: Any) -> Integers:
    if ids is not None and (not isinstance(ids, Hashable) or ids not in table.columns):
        raise InvalidInputError(f"ids must name one of the GeoDataFrame's {describe(list(table.columns), 'column')}.")
    try:
        if ids is None:
            return match_labels(labels, table.index, "The GeoDataFrame's index")
        return match_labels(labels, table[ids], f"Column {ids!r}")
    except InvalidInputError as error:
        advice = _advice(labels)
        if not advice and ids is None:
            advice = " ids= names a column to match instead."
        raise InvalidInputError(f"{error}{advice}") from None


def _require_count(count: int, places: int, on: Any, advice: str) -> None:
    if count != places:
        unit = "nodes" if isinstance(on, Domain) else "rows"
        raise InvalidInputError(f"There are {count} values, but the {type(on).__name__} has {places} {unit}.{advice}")


def _advice(labels: Labels) -> str:
    if isinstance(labels, VectorLabels):
        return " For vector nodes, pass sparsegmrf.plot.values one column of field.by_node(field.mean())."
    parts = list(dict.fromkeys(label[0] for label in labels if _is_compound(label)))
    return f" part= chooses among the {describe(parts, 'part')}." if parts else ""


def _is_compound(label: Hashable) -> TypeGuard[tuple[Hashable, ...]]:
    return isinstance(label, tuple) and len(label) > 1
