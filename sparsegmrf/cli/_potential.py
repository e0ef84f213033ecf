"""The file h.csv: a column of n numbers, perhaps under titles and a header, perhaps beside a column of nodes.

The numbers may also stand in one line. In a wider table, the header must call them `h`, and the nodes `node`. Empty
rows are skipped. Nodes that number J's rows come out as they were written, ascending, and without any the result counts
from 0. Other labels come out as they went in, and spaces around one count only inside quotes.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._base.arrays import Floats, Integers
from .._base.warn import warn_ambiguous
from ..errors import InvalidInputError
from ..io._source import quote, reading, whole_number
from ._table import Table, column_name, is_numeric, numbers_in, read_table, with_plain_minus
from ._terminal import tell

_VALUE_NAMES = ("h", "potential")
_NODE_NAMES = ("node", "label", "id")
# This header shows the separator, whichever others the labels hold.
_HEADER = re.compile(r'^"?(?:node|label|id)"? *([,;\t]) *"?(?:h|potential)"? *$', re.IGNORECASE | re.MULTILINE)


def read_potential(path: Path, n: int) -> tuple[Floats, Sequence[int] | list[str]]:
    """h in the order of J's rows, and the nodes' labels."""
    with reading(path):
        header, table = _body(read_table(path, _HEADER), n)
        rows = table.rows
        lines = table.lines
        if len(rows) == 1 and n > 1 and len(cells := list(filter(None, rows[0]))) == n and "node" not in header:
            return numbers_in(cells, lambda k: f"line {lines[0]}, column {k + 1},", table.separator), range(n)
        names, cells = _columns(header, table)
        h = numbers_in(cells, lambda k: f"line {lines[k]}", table.separator)
        if len(h) != n:
            span = f", in lines {lines[0]} to {lines[-1]}" if lines else ""
            hint = " If the first is a header, call it h." if len(h) == n + 1 and not header else ""
            if len(h) == n + 1 and np.isclose(h[:-1].sum(), h[-1]):
                hint += f" If line {lines[-1]} is a total, delete it."
            raise InvalidInputError(f"it has {len(h):,} values{span}, but J has {n:,} rows.{hint}")
        if names is None:
            return h, range(n)
        _require_distinct(names, lines)
    if (numbers := _numbering(names)) is not None:
        order = np.argsort(numbers)
        return h[order], np.array(names, object)[order].tolist()
    if all(map(is_numeric, names)):
        tell(f"the nodes in {path} aren't 0 to {n - 1} or 1 to {n}, so they are taken as labels of J's rows, in order")
    return h, names


def _body(table: Table, n: int) -> tuple[list[str], Table]:
    """The header's names, if there is one, and the rows of data."""
    used = [k for k, row in enumerate(table.rows) if any(row)]
    rows = [table.rows[k] for k in used]
    start = next((k for k, row in enumerate(rows) if any(map(is_numeric, row))), len(rows))
    # A title may hold a number, and pandas calls a column 0, so a header is also looked for further down.
    for k, row in enumerate(rows[: max(len(rows) - n, 0)]):
        if row == ["", "0"] or any(column_name(cell) in _VALUE_NAMES for cell in row):
            start = max(start, k + 1)
    headers = [list(map(column_name, row)) for row in rows[:start]]
    named = [k for k, row in enumerate(headers) if set(row) & {*_VALUE_NAMES, *_NODE_NAMES}]
    header = headers[named[-1]] if named else None
    if named:
        # Words under the header are units if there are rows to spare, and otherwise bad values.
        start = min(start, max(named[-1] + 1, len(rows) - n))
    body = Table(rows[start:], [table.lines[k] for k in used[start:]], table.separator)
    return header or (headers[-1] if headers else []), body


def _columns(header: list[str], table: Table) -> tuple[list[str] | None, list[str]]:
    """The cells of the column of nodes, if there is one, and those of h."""
    rows = table.rows
    width = max(map(len, table.rows), default=0)
    if table.separator == "," and width == 2 and len(header) < 2 and all(map(_may_be_one_number, rows)):
        return None, _with_decimal_commas(header, table)
    if table.separator == " " and len(header) == width - 1:
        header = ["", *header]  # R gives its row names no heading.
    columns = [[row[k] if k < len(row) else "" for row in rows] for k in range(width)]
    used = [k for k in range(width) if any(columns[k])]
    if not used:
        return None, []
    if used[-1] >= len(header) > 1:
        line = next(line for line, cell in zip(table.lines, columns[used[-1]], strict=True) if cell)
        raise InvalidInputError(f"line {line} has more cells than the header. If it has a decimal comma, use a point.")
    # One word above several columns is a title, and names none of them.
    names = header if used[-1] < len(header) else [""] * width
    nodes, values = _roles({k: names[k] for k in used}, columns, table.lines[0])
    if nodes is None or names[nodes] not in _NODE_NAMES:
        _warn_of_unused_nodes({k: columns[k] for k in used if k not in (nodes, values)})
    return None if nodes is None else columns[nodes], columns[values]


def _roles(names: dict[int, str], columns: list[list[str]], line: int) -> tuple[int | None, int]:
    """Which of these columns holds the nodes, if any does, and which holds h."""
    nodes = next((k for known in _NODE_NAMES for k in names if names[k] == known), None)
    others = [k for k in names if k != nodes]
    if not others:
        raise InvalidInputError(f"line {line} starts a column of nodes, with no values beside it.")
    values = [k for k in others if names[k] in _VALUE_NAMES] or (others[-1:] if len(names) <= 2 else [])
    if nodes is None and len(values) == 1 and len(names) > 1:
        first = next(k for k in names if k != values[0])
        # A column after h whose cells repeat holds remarks.
        is_remarks = first > values[0] and len(set(columns[first])) < len(columns[first])
        if (len(names) == 2 or not names[first]) and not is_remarks and not any(map(_is_quantity, columns[first])):
            nodes = first
        elif names[values[0]] not in _VALUE_NAMES:
            values = []
    if len(values) != 1:
        raise InvalidInputError(
            f"line {line} starts a table of {len(names)} columns. Its header must call just one of them h, and "
            "that of the nodes, if there is one, node."
        )
    return nodes, values[0]


def _warn_of_unused_nodes(columns: dict[int, list[str]]) -> None:
    for k, cells in columns.items():
        if len(set(cells) - {""}) == len(cells) > 1 and not any(map(_is_quantity, cells)):
            warn_ambiguous(
                f"column {k + 1} of the potential's file is ignored, though it may hold the nodes. Call the column "
                "of the nodes `node` in the header"
            )
            return


def _is_quantity(cell: str) -> bool:
    """Whether it is a number that is no id."""
    return is_numeric(cell) and not cell.strip().lstrip("-\N{MINUS SIGN}").removesuffix(".0").isdecimal()


def _may_be_one_number(row: list[str]) -> bool:
    return bool(re.fullmatch(r"[-+]?[0-9]+(,[0-9]+)?([eE][-+]?[0-9]+)?", with_plain_minus(",".join(row))))


def _with_decimal_commas(header: list[str], table: Table) -> list[str]:
    """Read rows such as 1,5 as one number each, provided that the header says that there is one column."""
    cells = list(map(",".join, table.rows))
    if not set(header) & set(_VALUE_NAMES):
        k = next(k for k, cell in enumerate(cells) if "," in cell)
        raise InvalidInputError(
            f"line {table.lines[k]} has {quote(cells[k])}, which may be a node and its value, or one number with a "
            "decimal comma. Give the file the header `node,h` or `h`."
        )
    return cells


def _require_distinct(names: list[str], lines: list[int]) -> None:
    if not all(names):
        raise InvalidInputError(f"line {lines[names.index('')]} has a value but no node.")
    if len(set(names)) < len(names):
        seen: dict[str, int] = {}
        for name, line in zip(names, lines, strict=True):
            if seen.setdefault(name, line) != line:
                raise InvalidInputError(f"the node {quote(name)} is in line {seen[name]} and again in line {line}.")


def _numbering(names: list[str]) -> Integers | None:
    """The nodes' numbers, if they are 0 to n − 1 or 1 to n in any order."""
    numbers = list(map(whole_number, names))
    if set(numbers) in (set(range(len(names))), set(range(1, len(names) + 1))):
        return np.array(numbers)
    return None
