""".gal: a header, and then for each node a line `id k` and a line of its k neighbours."""

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Integers, ranges
from .._base.labels import Labels, describe
from ..errors import InvalidInputError
from ._geoda import Lines, as_ids, match, positions_in, split_lines
from ._listing import Listing, neighbour_lines
from ._source import quote, whole_number


def parse(data: bytes, wanted: Labels | None) -> Listing:
    lines = split_lines(data)
    heads, degrees = _records(lines)
    words = np.array(lines.words, object)
    ids = words[lines.starts[heads]].tolist()
    named = words[ranges(lines.starts[heads] + 2, degrees)].tolist()
    rows: Integers = np.repeat(np.arange(lines.n), degrees)
    columns = positions_in(ids, named)
    numbers = lines.numbers[heads[rows] + 1]
    if len(set(ids)) < len(ids):
        last = positions_in(ids, ids)
        k = int(np.argmax(last != np.arange(lines.n)))
        raise InvalidInputError(
            f"node {quote(ids[k])} has a record at {lines.place(heads[k])} and another at "
            f"{lines.place(heads[last[k]])}."
        )
    if (unknown := np.flatnonzero(columns < 0)).size:
        k = unknown[0]
        raise InvalidInputError(f"line {numbers[k]} has the neighbour {quote(named[k])}, which has no record.")
    if wanted is not None:
        ids, positions = match(ids, wanted)
        if (absent := np.setdiff1d(np.arange(len(ids)), positions)).size:
            raise InvalidInputError(f"it has no record for the {describe(wanted.at(absent), 'id')}.")
        rows = positions[rows]
        columns = positions[columns]
    return Listing(ids, rows, columns, lambda k: f"line {numbers[k]}")


def _records(lines: Lines) -> tuple[Integers, Integers]:
    """Each record's first line and its degree. An island has no second line, so they are found one by one."""
    starts = lines.starts.tolist()
    words = lines.words
    end = len(lines.numbers)
    heads: list[int] = []
    degrees = []
    line = 0
    while line < end and len(heads) < lines.n:
        degree = whole_number(words[starts[line] + 1]) if starts[line + 1] - starts[line] == 2 else None
        if degree is None:
            raise InvalidInputError(
                f"{lines.place(line)} must hold an id and its number of neighbours, not {lines.shown(line)}."
            )
        if degree and (listed := starts[min(line + 2, end)] - starts[line + 1]) != degree:
            found = f"{lines.place(line + 1)} lists {listed:,}" if listed else "the file ends there"
            raise InvalidInputError(
                f"{lines.place(line)} claims {degree:,} neighbours for {quote(words[starts[line]])}, but {found}."
            )
        heads.append(line)
        degrees.append(degree)
        line += 2 if degree else 1
    if len(heads) < lines.n:
        raise InvalidInputError(f"{lines.header} claims {lines.n:,} nodes, but the file ends after {len(heads):,}.")
    if line < end:
        raise InvalidInputError(
            f"{lines.header} claims {lines.n:,} nodes, but more follows their records, at {lines.place(line)}."
        )
    return np.array(heads, np.int64), np.array(degrees, np.int64)


def render(matrix: sp.csr_array, labels: Labels) -> bytes:
    records = (f"{node} {degree}\n{others}" for node, degree, others in neighbour_lines(matrix, as_ids(labels)))
    return "\n".join([str(len(labels)), *records, ""]).encode()
