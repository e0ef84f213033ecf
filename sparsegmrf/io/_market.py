"""Matrix Market, through SciPy.

SciPy's reader trusts its input: it allocates what the header claims, reads 1,5 as 1, and crashes on a file that ends
inside an exponent. So it is handed only lines that have been checked here, under a header of our own.
"""

import io
import re
from itertools import islice
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.io import mmread, mmwrite

from ..errors import InvalidInputError
from ._source import as_text, quote, require_within_limit, whole_number

_INDEX = r"[0-9]{1,18}"
_VALUE = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eEdD][-+]?[0-9]+)?"
# The words of an entry, and how a message describes them.
_ENTRIES = {
    "coordinate": ([_INDEX, _INDEX, _VALUE], "a row, a column and a finite number"),
    "pattern": ([_INDEX, _INDEX], "a row and a column"),
    "array": ([_VALUE], "one finite number"),
}
_MIRROR_SIGN = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}
_USED_LINE = re.compile(r"^[ \t]*([^%\s].*)", re.MULTILINE)


class _Header(NamedTuple):
    layout: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    line: int


def parse(data: bytes) -> sp.coo_array:
    # Only a comment may hold more than ASCII, so its encoding doesn't matter.
    header, body = _split(as_text(data, "replace"))
    body = _checked(header, body)
    if not header.entries:
        return sp.coo_array(header.shape)

    def place(k: int) -> str:
        entry = next(islice(_USED_LINE.finditer(body), k, None))
        return f"line {header.line + body.count(chr(10), 0, entry.start())}"

    rows, columns = header.shape
    if header.layout == "array":
        head = f"array real {header.symmetry.replace('hermitian', 'symmetric')}\n{rows} {columns}"
    else:
        # SciPy is told `general`, so that the checks below see the entries as they stand in the file.
        head = f"coordinate {'pattern' if header.layout == 'pattern' else 'real'} general\n"
        head += f"{rows} {columns} {header.entries}"
    # Fortran writes D for E, and SciPy knows neither that nor a leading plus.
    plain = body.encode().translate(bytes.maketrans(b"dD\t", b"ee "), b"+")
    try:
        matrix = sp.coo_array(mmread(io.BytesIO(f"%%MatrixMarket matrix {head}".encode() + plain), spmatrix=False))
    except (ValueError, OverflowError) as error:
        raise InvalidInputError(_out_of_range(header, body) or f"it is damaged: {error}") from None
    if header.layout == "array":
        return matrix
    if (infinite := np.flatnonzero(~np.isfinite(matrix.data))).size:
        raise InvalidInputError(f"{place(infinite[0])} has a number too large for float64.")
    if not (sign := _MIRROR_SIGN[header.symmetry]):
        return matrix
    i = matrix.row.astype(np.int64)
    j = matrix.col.astype(np.int64)
    if (i < j).any() and (doubled := np.flatnonzero((i < j) & np.isin(j * rows + i, (i * rows + j)[i > j]))).size:
        k = doubled[0]
        raise InvalidInputError(
            f"line 1 says {header.symmetry}, which lists each pair once, but {place(k)} has the entry "
            f"({i[k] + 1}, {j[k] + 1}) and another line has its mirror image. If both triangles are listed, write "
            "`general` in line 1."
        )
    off = i != j
    mirrored = np.concatenate([i, j[off]]), np.concatenate([j, i[off]])
    return sp.coo_array((np.concatenate([matrix.data, sign * matrix.data[off]]), mirrored), shape=header.shape)


def _split(text: str) -> tuple[_Header, str]:
    """The header, and the text from the end of its last line on."""
    if not text.strip():
        raise InvalidInputError("it is empty.")
    first = text.lstrip().partition("\n")[0]
    banner = re.fullmatch(
        rf"%%?matrixmarket\s+matrix\s+(coordinate|array)\s+(\S+)\s+({'|'.join(_MIRROR_SIGN)})\s*", first.lower()
    )
    if not banner:
        raise InvalidInputError(
            f"line 1 must be like `%%MatrixMarket matrix coordinate real symmetric`, not {quote(first)}."
        )
    layout, field, symmetry = banner.groups()
    if (layout, field) == ("coordinate", "pattern"):
        layout = field
    elif field not in ("real", "double", "integer", "unsigned-integer"):
        raise InvalidInputError(f"line 1 says that the values are {quote(field)}, but they must be real.")
    sizes = _USED_LINE.search(text)
    if not sizes:
        raise InvalidInputError("it ends before the line that gives the matrix's size.")
    line = text.count("\n", 0, sizes.start()) + 1
    words = sizes[1].partition("%")[0].split()
    counts = [count for count in map(whole_number, words) if count is not None]
    if not len(words) == len(counts) == (2 if layout == "array" else 3):
        wanted = "rows and columns" if layout == "array" else "rows, columns and entries"
        raise InvalidInputError(f"line {line} must give the numbers of {wanted}, not {quote(sizes[1])}.")
    rows, columns = counts[:2]
    require_within_limit(max(rows, columns), f"line {line}", "rows or columns")
    if symmetry != "general" and rows != columns:
        raise InvalidInputError(f"line 1 says {symmetry}, but line {line} gives {rows} rows and {columns} columns.")
    dense = rows * columns if symmetry == "general" else rows * (rows + _MIRROR_SIGN[symmetry]) // 2
    header = _Header(layout, symmetry, (rows, columns), dense if layout == "array" else counts[2], line)
    return header, text[sizes.end() :]


def _checked(header: _Header, body: str) -> str:
    """The body without comments and with a final newline, if each line is blank or an entry, and none is missing."""
    body = re.sub("%.*", "", body).rstrip()
    words, meaning = _ENTRIES[header.layout]
    entry = r"[ \t]+".join(words)
    body += "\n"
    if wrong := re.search(rf"\n(?![ \t]*(?:{entry}[ \t]*)?\n)(.+)", body):
        line = header.line + body.count("\n", 0, wrong.start(1))
        hint = ""
        if "," in wrong[1]:
            hint = " Decimals need a point, not a comma."
        elif wrong.end() + 1 == len(body):
            hint = " The file may be cut short."
        raise InvalidInputError(f"line {line} must hold {meaning}, not {quote(wrong[1].strip())}.{hint}")
    lines = body.count("\n") - 1
    held = lines - len(re.findall(r"\n(?=[ \t]*\n)", body))
    if held != header.entries:
        hint = " It may be cut short." if held < header.entries else ""
        raise InvalidInputError(
            f"line {header.line} claims {header.entries:,} entries, but the file holds {held:,}, up to line "
            f"{header.line + lines}.{hint}"
        )
    return body


def _out_of_range(header: _Header, body: str) -> str:
    """What is wrong with the first entry that lies outside the matrix, if one does."""
    rows, columns = header.shape
    for line, text in enumerate(body.split("\n"), header.line):
        if len(words := text.split()) > 1 and not (0 < int(words[0]) <= rows and 0 < int(words[1]) <= columns):
            return (
                f"line {line} has the entry ({words[0]}, {words[1]}), but rows run from 1 to {rows} and columns from "
                f"1 to {columns}."
            )
    return ""


def render(matrix: sp.csr_array) -> bytes:
    mirrored = matrix.T.tocsr()
    symmetric = matrix.shape == mirrored.shape and all(
        np.array_equal(getattr(matrix, part), getattr(mirrored, part)) for part in ("indptr", "indices", "data")
    )
    file = io.BytesIO()
    mmwrite(file, matrix.tocoo(), field="real", symmetry="symmetric" if symmetric else "general")
    return file.getvalue()
