"""Read CSV as people and spreadsheets save it, and write CSV that a spreadsheet can safely open.

A formula is never run, and a label that a spreadsheet would run, such as =A1, is written with an apostrophe before it.
A file that can be read in two ways is refused: 1,234 may be about one or about a thousand, and 1,5 without a header may
be one number or a node and its value.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from .._base.arrays import Floats
from ..errors import InvalidInputError
from ..io._source import as_numbers, as_text, is_number, quote, read_bytes

# Bytes of memory for each byte of a file of short cells, each of which becomes a string.
_MEMORY_FOR_A_BYTE = 30
# The separator is the one that most of this many last lines have. Titles, further up, may have any.
_SEPARATOR_LINES = 3
_ROWS_AT_ONCE = 65536
# A number whose one mark may as well group thousands as set off decimals.
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# Comments begin "# ", as numpy.savetxt writes them, so that a spreadsheet's #N/A stays a cell. A table that was
# copied from Markdown brings its fences along.
_COMMENT = re.compile(r"(?:#(?: .*)?|```\w*)$")
_PLAIN_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


class Table(NamedTuple):
    """The cells of each row, and the number of its line in the file.

    Spaces around a cell are dropped unless they are quoted. A blank line is a row without cells.
    """

    rows: list[list[str]]
    lines: list[int]
    separator: str


def read_table(path: Path, header: re.Pattern[str] | None = None) -> Table:
    """Read a CSV file and find its separator. If a line matches `header`, the pattern's first group is that."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InvalidInputError("it is a workbook. Save the sheet as CSV.")
    text = as_text(read_bytes(path, _MEMORY_FOR_A_BYTE))
    if declared := re.match(r'"?sep=(.)"?$', text, re.MULTILINE):
        separator = declared[1]
        text = text[declared.end() :]
    elif header and (found := header.search(text)):
        separator = found[1]
    else:
        separator = _separator_of(text)
    # The lines of the row that is being read. A quoted cell may span several.
    pending: list[str] = []

    def source() -> Iterator[str]:
        for line in io.StringIO(text):
            if not pending and _COMMENT.match(line):
                line = ""
            elif separator == " " and not pending:
                line = line.lstrip() if line.count('"') % 2 else line.strip()
            pending.append(line)
            yield line

    reader = csv.reader(source(), delimiter=separator, skipinitialspace=True)
    rows = []
    lines = []
    try:
        for row in reader:
            rows.append(_stripped(row, "".join(pending)))
            lines.append(reader.line_num)
            pending.clear()
    except csv.Error as error:
        raise InvalidInputError(f"line {lines[-1] + 1 if lines else 1} is not CSV: {error}.") from None
    return Table(rows, lines, separator)


def _stripped(row: list[str], source: str) -> list[str]:
    cells = list(map(str.strip, row))
    if '"' not in source or cells == row:
        return cells
    return [
        whole if cell and '"' + whole.replace('"', '""') + '"' in source else cell
        for whole, cell in zip(row, cells, strict=True)
    ]


def _separator_of(text: str) -> str:
    used = (line for line in reversed(text.split("\n")) if line.strip() and not _COMMENT.match(line))
    lines = [re.sub('"[^"]*"', "0", line).strip(" ") for line in islice(used, _SEPARATOR_LINES)]
    # A comma may be a decimal one, and a space may be padding, so they come last.
    return next((sign for sign in ";\t, " if 2 * sum(sign in line for line in lines) >= len(lines)), ",")


def column_name(cell: str) -> str:
    """A heading in lower case, without a unit in brackets."""
    return re.split(r"[(\[（]", cell)[0].strip().lower()


def with_plain_minus(cell: str) -> str:
    """Replace the typographic minus sign. Use it only on numbers, since in a label that sign is part of the text."""
    return cell.replace("\N{MINUS SIGN}", "-")


def is_numeric(cell: str) -> bool:
    """Whether a cell is meant as a number, readable or not, rather than as a title or a name."""
    cell = with_plain_minus(cell)
    return is_number(cell) or bool(re.fullmatch(r"=.+|[-+]?[.,]?[0-9][-+0-9.,eE\s']*", cell))


def numbers_in(cells: Sequence[str], place: Callable[[int], str], separator: str) -> Floats:
    """The finite numbers in these cells, which may all have a decimal comma."""
    cells = [with_plain_minus(cell.strip()) for cell in cells]
    joined = "\n".join(cells)
    if "=" in joined and (formulas := [k for k, cell in enumerate(cells) if cell.startswith("=")]):
        raise InvalidInputError(
            f"{place(formulas[0])} has the formula {quote(cells[formulas[0]])}, and formulas are never run. "
            "Save the values instead."
        )
    # Semicolons suggest a language in which a point groups thousands.
    mark = "," if "," in joined else "." if separator == ";" and "." in joined else ""
    if not mark:
        return as_numbers(cells, place)
    marked = [k for k, cell in enumerate(cells) if mark in cell]
    mixed = mark == "," and "." in joined
    if mixed or all(_GROUPED.fullmatch(cells[k]) for k in marked):
        k = next((k for k in marked if "," in cells[k] and "." in cells[k]), marked[0])
        raise InvalidInputError(
            f"{place(k)} has {quote(cells[k])}, where {mark!r} may set off decimals or thousands. Save the numbers "
            "with a decimal point, no grouping of thousands, and commas between the columns."
        )
    return as_numbers([plain if is_number(plain := cell.replace(",", ".")) else cell for cell in cells], place)


def as_safe_text(label: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    is_formula = label.lstrip().startswith(_FORMULA_STARTS) and not _PLAIN_NUMBER.fullmatch(label)
    return f"'{label}" if is_formula else label


def needs_quotes(label: str) -> bool:
    """Whether a reader might split it at another separator than the comma, trim it, or take it for a comment."""
    return ";" in label or "\t" in label or label != label.strip() or label.startswith("#")


def csv_pieces(header: Iterable[str], rows: Iterable[Sequence[Any]], quote_text: bool = False) -> Iterator[str]:
    """A table's text, in pieces of bounded size. Numbers keep all their digits."""
    yield ",".join(header) + "\n"
    quoting: Any = csv.QUOTE_NONNUMERIC if quote_text else csv.QUOTE_MINIMAL
    rows = iter(rows)
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n", quoting=quoting).writerows(batch)
        yield text.getvalue()
