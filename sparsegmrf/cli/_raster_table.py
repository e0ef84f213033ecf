"""A raster as CSV: one line for each row of cells, perhaps under titles and a header, perhaps beside row names.

Text can't be a cell, so text above or before the cells is left out. Numbers are left out only where a flag says so,
or where R or pandas has numbered the rows. Other numbers that look like labels stop the command.

A row or column of empty cells counts as gaps, and a message says so. It is left out only where the others have names
and it has none. Blank lines count towards --header-lines.
"""

from pathlib import Path

import numpy as np

from .._base.arrays import Floats
from .._base.gaps import with_gaps
from ..errors import InvalidInputError
from ._label_check import check_for_labels, layout_advice, refuse_named_coordinates
from ._raster_text import GAPS, Body, Layout, cell_values, counts_from, read_body
from ._table import is_numeric
from ._terminal import tell


def read_cells(path: Path, layout: Layout, nodata: float | None) -> Floats:
    """Read the cells, with NaN in the gaps. A message names whatever is left out, or may not be meant as cells."""
    body = read_body(path, layout)
    if layout.label_columns is None:
        refuse_named_coordinates(body)
    body = _without_padding(body)
    width = body.cells.shape[1]
    skipped = layout.label_columns
    if skipped is None:
        skipped = int(width > 1 and _is_row_names(body))
    elif skipped >= width:
        raise InvalidInputError(f"--label-columns is {skipped}, but its lines have only {width} cells.")
    if skipped:
        # Where rows have names, one without a name or a cell is no row.
        body = body.only((body.cells != "").any(axis=1))
    values = cell_values(body, range(skipped, width), layout_advice(body, layout, skipped))
    check_for_labels(path, body, with_gaps(values, nodata), layout)
    if body.header and layout.header_lines is None:
        tell(f"the cells of {path} start in line {body.lines[0]}; what is above is taken as a header")
    if skipped and layout.label_columns is None:
        tell(f"the first column of {path} is taken as row names")
    _tell_of_doubtful_cells(path, body, skipped)
    if skipped == 1:
        _tell_of_uneven_rows(path, body)
    return values


def _without_padding(body: Body) -> Body:
    """Drop last columns without a name or a cell, which come from a separator at the end of each line."""
    header = body.header
    width = body.cells.shape[1]
    if len(header) != width:
        return body
    while width > 1 and not header[width - 1] and not any(body.cells[:, width - 1]):
        width -= 1
    if width < 2 or not all(header[1:width]):
        return body
    return body._replace(header=header[:width], cells=body.cells[:, :width])


def _is_row_names(body: Body) -> bool:
    header = body.header
    width = body.cells.shape[1]
    column = body.cells[(body.cells != "").any(axis=1), 0].tolist()
    if not any(is_numeric(cell) or cell.lower() in GAPS for cell in column):
        return True
    if len(header) not in (width - 1, width) or not all(header[1:]):
        return False
    unnamed = len(header) == width and header[0].lower() in ("", "row", "index", "id")
    return unnamed or (len(header) == width - 1 > 1 and counts_from(column, 1))


def _tell_of_doubtful_cells(path: Path, body: Body, skipped: int) -> None:
    empty = body.cells[:, skipped:] == ""
    width = body.cells.shape[1]
    lines = body.lines[empty.all(axis=1)]
    columns = np.flatnonzero(empty.all(axis=0)) + skipped + 1
    for name, numbers in (("line", lines), ("column", columns)):
        if len(numbers) and width > 1:
            others = f", like {len(numbers) - 1:,} more," if len(numbers) > 1 else ""
            tell(
                f"{name} {numbers[0]} of {path}{others} has only empty cells, which are filled as gaps. "
                "Delete what is no part of the raster"
            )
    if body.separator == "," and width == 2 and all(cell.isdecimal() for cell in body.cells[:, -1]):
        tell(f"{path} is read as two columns; if its commas are decimal ones, write them as points")


def _tell_of_uneven_rows(path: Path, body: Body) -> None:
    """Say so if the row names are whole numbers, such as years, and a row is missing or out of place."""
    names = body.cells[:, 0]
    if len(names) < 3 or not all(map(str.isdecimal, names)):
        return
    gaps = np.diff(names.astype(np.float64))
    if (odd := gaps != gaps[np.argmin(np.abs(gaps))]).any():
        k = int(np.argmax(odd))
        tell(
            f"the rows {names[k]} and {names[k + 1]} of {path} are taken as neighbours, though its row names aren't "
            "evenly spaced. Sort the rows, and add one of empty cells for each that is missing"
        )
