"""The text of a raster in CSV: where its cells start, and the numbers and gaps that they spell."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats, Integers
from ..errors import InvalidInputError
from ._table import is_numeric, numbers_in, read_table, with_plain_minus

GAPS = frozenset(["", "na", "nan", "-nan", "n/a", "#n/a", "null", "none"])


class Layout(NamedTuple):
    """What the flags say of a CSV file. None is for what they leave open. `xyz` holds columns, counted from 1."""

    header_lines: int | None = None
    label_columns: int | None = None
    xyz: tuple[int, int, int] | None = None


UNSTATED = Layout()


class Body(NamedTuple):
    """The last line above the cells, if there is one, and the text of the cells with each row's line."""

    header: list[str]
    cells: np.ndarray
    lines: Integers
    separator: str

    @property
    def has_column_names(self) -> bool:
        """Whether the header names each column, where a title would have too few cells, or empty ones.

        The first name may be absent, as R gives its row names no heading.
        """
        width = self.cells.shape[1]
        return len(self.header) in (max(width - 1, 2), width) and all(self.header[1:])

    def only(self, rows: np.ndarray) -> "Body":
        return self._replace(cells=self.cells[rows], lines=self.lines[rows])


def read_body(path: Path, layout: Layout) -> Body:
    table = read_table(path)
    rows = [[with_plain_minus(cell.strip()) for cell in row] for row in table.rows]
    if layout.header_lines is None:
        start = _first_row(rows)
    else:
        start = int(np.searchsorted(table.lines, layout.header_lines, side="right"))
    used = [k for k in range(start, len(rows)) if len(rows[k]) > 1 or any(rows[k])]
    if not any(any(rows[k]) for k in used):
        raise InvalidInputError(f"it holds no cells from line {(layout.header_lines or start) + 1} on.")
    # Only in a single column can a blank line be a gap.
    if all(len(rows[k]) == 1 for k in used):
        used = list(range(used[0], used[-1] + 1))
    cells = [rows[k] or [""] for k in used]
    lines = np.array(table.lines)[used]
    for row, line in zip(cells, lines, strict=True):
        if len(row) != len(cells[0]):
            raise InvalidInputError(
                f"line {line} has {len(row)} cells, but line {lines[0]} has {len(cells[0])}. A raster's rows are "
                "equally long. If a title or a header stands above the cells, give its length with --header-lines."
            )
    header = next(filter(any, reversed(rows[:start])), [])
    return Body(header, np.array(cells, object), lines, table.separator)


def cell_values(body: Body, columns: Sequence[int], advice: str = "") -> Floats:
    """The numbers in these columns, with NaN in the gaps. `advice` follows a complaint about text at their edge."""
    cells = body.cells[:, list(columns)]
    seen = ~np.fromiter(map(GAPS.__contains__, map(str.lower, cells.flat)), bool, cells.size).reshape(cells.shape)
    blamed: list[int] = []

    def place(k: int) -> str:
        row, column = np.argwhere(seen)[k]
        blamed.extend([row, column])
        return f"line {body.lines[row]}, column {columns[column] + 1},"

    values = np.full(cells.shape, np.nan)
    try:
        values[seen] = numbers_in(cells[seen].tolist(), place, body.separator)
    except InvalidInputError as error:
        row, column = blamed
        if advice and column > 0 and not any(map(is_numeric, cells[:, column])):
            raise InvalidInputError(f"{error} Delete that column, or move it before the cells.") from None
        if advice and (column == 0 or (row == 0 and not body.has_column_names)):
            raise InvalidInputError(f"{error} {advice}") from None
        raise
    return values


def _first_row(rows: list[list[str]]) -> int:
    """Where the cells start, if only text and pandas' numbering stand above them."""
    first = next((k for k, row in enumerate(rows) if any(is_numeric(c) and c.lower() not in GAPS for c in row)), None)
    if first is None:
        raise InvalidInputError("it holds no numbers.")
    # pandas numbers the columns and the rows, and leaves the corner empty.
    below = [row[0] for row in rows[first + 1 :] if any(row)]
    if len(rows[first]) > 2 and rows[first][0] == "" and counts_from(rows[first][1:], 0) and counts_from(below, 0):
        return first + 1
    above = [k for k in range(first) if not all(cell.lower() in GAPS for cell in rows[k][_is_named(rows[k]) :])]
    return above[-1] + 1 if above else 0


def _is_named(row: list[str]) -> bool:
    """Whether it might be a row name beside gaps that are spelled out, where a title would have empty cells."""
    return len(row) > 1 and all(row)


def counts_from(cells: Sequence[str], start: int) -> bool:
    return len(cells) > 0 and list(cells) == list(map(str, range(start, start + len(cells))))
