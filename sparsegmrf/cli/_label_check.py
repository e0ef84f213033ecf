"""Stop or warn where a CSV raster's labels may have been taken for cells, and name the flags that settle it."""

from pathlib import Path

import numpy as np

from .._base.arrays import Floats
from .._base.warn import warn_ambiguous
from ..errors import InvalidInputError
from ._label_signs import Suspicion, coordinate_columns, is_framed_by_axes, may_be_scattered_points, suspicion_of_labels
from ._raster_text import Body, Layout, counts_from
from ._table import column_name, is_numeric

_X_NAMES = frozenset(["x", "lon", "long", "lng", "longitude", "east", "easting", "col", "column"])
_Y_NAMES = frozenset(["y", "lat", "latitude", "north", "northing", "row"])
_LABEL_NAMES = _X_NAMES | _Y_NAMES | {"year", "month", "day", "date", "time", "station", "site", "id", "unnamed: 0"}
_SUMMARY_NAMES = frozenset(["total", "totals", "sum", "mean", "average", "annual"])


def layout_advice(body: Body, layout: Layout, skipped: int) -> str:
    """The flags that settle what is still open, with their values for this file."""
    line = body.lines[0]
    advice = []
    if layout.header_lines is None:
        advice.append(
            f"Pass --header-lines {line} if line {line} is labels, or --header-lines {line - 1} if it is cells."
        )
    if layout.label_columns is None:
        advice.append(
            f"Pass --label-columns {skipped + 1} if column {skipped + 1} is labels, or --label-columns {skipped} if it "
            "is cells."
        )
        names = list(map(column_name, body.header if body.has_column_names else body.cells[0]))
        if (last := max((k for k, name in enumerate(names[:-1]) if name in _LABEL_NAMES), default=0)) > skipped:
            advice.append(f"If {names[last]!r} heads labels too, pass --label-columns {last + 1}.")
    return " ".join(advice)


def _list_advice(x: int, y: int, width: int, skipped: int = 0) -> str:
    z = next((k for k in (*range(max(x, y) + 1, width), *reversed(range(width))) if k not in (x, y)), width)
    return (
        f"Name the columns of x, y and the values, as in --xyz {x + 1},{y + 1},{z + 1}, or pass --label-columns "
        f"{skipped} if each line is a row of cells."
    )


def named_coordinates(body: Body) -> tuple[int, int] | None:
    """The columns, from 0, that the header calls x and y, or by such names."""
    width = body.cells.shape[1]
    # R gives its row names no heading.
    names = [""] * (len(body.header) == width - 1) + list(map(column_name, body.header))
    x = next((k for k, name in enumerate(names) if name in _X_NAMES), None)
    y = next((k for k, name in enumerate(names) if name in _Y_NAMES), None)
    return None if x is None or y is None else (x, y)


def refuse_named_coordinates(body: Body) -> None:
    if pair := named_coordinates(body):
        raise InvalidInputError(f"its header shows a list of points. {_list_advice(*pair, body.cells.shape[1])}")


def check_for_labels(path: Path, body: Body, values: Floats, layout: Layout) -> None:
    """Stop where numbers that were read as cells are likely to be labels, and warn where they may be."""
    width = body.cells.shape[1]
    skipped = width - values.shape[1]
    filled = (body.cells != "").any(axis=1)
    body = body.only(filled)
    values = values[filled]
    advice = layout_advice(body, layout, skipped)
    suspects = {}
    if layout.label_columns is None:
        if pair := coordinate_columns(values):
            x, y = (skipped + k for k in pair)
            raise InvalidInputError(
                f"columns {x + 1} and {y + 1} look like the coordinates in a list of points. "
                f"{_list_advice(x, y, width, skipped)}"
            )
        if may_be_scattered_points(values):
            warn_ambiguous(
                f"each line of {path} is taken as a row of cells, but it may be a list of points. "
                f"{_list_advice(skipped, skipped + 1, width, skipped)}"
            )
        suspects[f"column {skipped + 1}"] = _first_column_suspicion(body, values)
    if layout.header_lines is None:
        if not body.has_column_names and _is_pandas_header(body.cells):
            raise InvalidInputError(f"line {body.lines[0]} may be cells, or pandas' column numbers. {advice}")
        suspects[f"line {body.lines[0]}"] = _first_line_suspicion(body, values)
    elif _has_named_corner(body, values):
        line = body.lines[0]
        warn_ambiguous(
            f"line {line} of {path} is taken as cells, though its label is the only one that is text. If it is the "
            f"header, pass --header-lines {line}"
        )
    if len(suspects) == 2 and is_framed_by_axes(values):
        suspects = dict.fromkeys(suspects, Suspicion.LIKELY)
    worst = max(suspects.values(), default=Suspicion.NONE)
    # Two edges that meet in an empty corner bear each other out.
    if len(suspects) == 2 and all(suspects.values()) and np.isnan(values[0, 0]):
        worst = Suspicion.LIKELY
    where = " and ".join(reversed([place for place, suspicion in suspects.items() if suspicion]))
    if worst == Suspicion.LIKELY:
        raise InvalidInputError(f"the numbers in {where} look like labels, such as coordinates or years. {advice}")
    if worst == Suspicion.POSSIBLE:
        warn_ambiguous(f"the numbers in {where} of {path} are taken as cells, but may be labels. {advice}")
    _warn_of_margins(path, body, values, layout)


def _is_pandas_header(cells: np.ndarray) -> bool:
    return min(cells.shape) > 1 and counts_from(cells[0].tolist(), 0) and not any(map(str.isdecimal, cells[1:].flat))


def _edge_suspicion(lines: Floats) -> Suspicion:
    """The corner may belong to the labels of the other edge, so the first row is tested with and without it."""
    return max(suspicion_of_labels(lines), suspicion_of_labels(lines[:, 1:]) if lines.shape[1] > 1 else Suspicion.NONE)


def _first_column_suspicion(body: Body, values: Floats) -> Suspicion:
    if values.shape[1] < 2:
        return Suspicion.NONE
    suspicion = _edge_suspicion(values.T)
    if not body.has_column_names or len(body.header) < values.shape[1]:
        return suspicion
    # A header is as usual above labels as above cells, so the column's name has a say.
    name, *others = map(column_name, body.header[-values.shape[1] :])
    is_numbered = [any(map(str.isdecimal, heading)) for heading in (name, *others)]
    is_odd = len(others) > 1 and all(is_numbered[1:]) and not is_numbered[0]
    if (name in _LABEL_NAMES or is_odd) and not others[0].startswith(name):
        return Suspicion.LIKELY
    return suspicion


def _first_line_suspicion(body: Body, values: Floats) -> Suspicion:
    if values.shape[1] < body.cells.shape[1] and len(values) > 1 and not body.has_column_names:
        # Beside row names, a header has an empty corner, or one that says what those names are.
        corner = body.cells[0, 0]
        if not corner or column_name(corner) in _LABEL_NAMES | {"name", "label", "index"}:
            return Suspicion.LIKELY
    return Suspicion.LIKELY if _has_named_corner(body, values) else _edge_suspicion(values)


def _has_named_corner(body: Body, values: Floats) -> bool:
    """Whether the rows have labels, which are all numbers but the first."""
    first, *others = body.cells[:, 0]
    has_labels = values.shape[1] < body.cells.shape[1]
    return has_labels and len(others) > 1 and not is_numeric(first) and all(map(is_numeric, others))


def _warn_of_margins(path: Path, body: Body, values: Floats, layout: Layout) -> None:
    """Object to totals or labels in the last line or column, which no flag leaves out."""
    width = body.cells.shape[1]
    row_name = body.cells[-1, 0]
    if column_name(row_name) in ("total", "totals", "sum"):
        raise InvalidInputError(f"line {body.lines[-1]} holds totals, which are no cells. Delete it.")
    heading = body.header[-1] if body.has_column_names else ""
    for margin, name, lines, stated in (
        (f"line {body.lines[-1]}", row_name, values, layout.header_lines),
        (f"column {width}", heading, values.T, layout.label_columns),
    ):
        is_labels = stated is None and suspicion_of_labels(lines[::-1]) == Suspicion.LIKELY
        if is_labels or _is_total(lines) or column_name(name) in _SUMMARY_NAMES:
            warn_ambiguous(f"{margin} of {path} is taken as cells. If it holds totals or labels, delete it")


def _is_total(lines: Floats) -> bool:
    if len(lines) < 4 or lines.shape[1] < 3 or not np.count_nonzero(lines[-1]) > 2:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        return np.allclose(np.nansum(lines[:-1], axis=0), lines[-1], rtol=1e-6, atol=0)
