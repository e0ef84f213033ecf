""".gwt: a header, and then a line `i j value` for each node and each of its neighbours."""

from collections.abc import Hashable
from itertools import chain

import numpy as np
import scipy.sparse as sp

from .._base.labels import Labels
from ..errors import InvalidInputError
from ._geoda import as_ids, match, positions_in, split_lines
from ._listing import Listing
from ._source import as_numbers


def parse(data: bytes, wanted: Labels | None, weighted: bool) -> Listing:
    lines = split_lines(data)
    if (wrong := np.flatnonzero(np.diff(lines.starts) != 3)).size:
        raise InvalidInputError(f"{lines.place(wrong[0])} must hold two ids and a value, not {lines.shown(wrong[0])}.")
    own, other, written = (lines.words[lines.starts[0] + k :: 3] for k in range(3))
    # A value that isn't wanted must still be a number: anything else is a sign of damage.
    values = as_numbers(written, lines.place)
    ids: list[Hashable] = list(dict.fromkeys(chain(own, other)))
    rows, columns = np.split(positions_in(ids, own + other), 2)
    if len(ids) > lines.n:
        k = int(np.argmax(np.maximum(rows, columns) >= lines.n))
        raise InvalidInputError(
            f"{lines.header} claims {lines.n:,} nodes, but the file has {len(ids):,} ids, such as "
            f"{ids[max(rows[k], columns[k])]!r} at {lines.place(k)}."
        )
    if wanted is not None:
        if len(wanted) != lines.n:
            raise InvalidInputError(f"{lines.header} claims {lines.n:,} nodes, but ids has {len(wanted):,}.")
        ids, positions = match(ids, wanted)
        rows = positions[rows]
        columns = positions[columns]
    elif len(ids) < lines.n:
        raise InvalidInputError(
            f"{lines.header} claims {lines.n:,} nodes, but the file has only {len(ids):,} ids. It is cut short, or it "
            "leaves out islands: then pass all the ids as ids=, or add a line `id id 0` for each island."
        )
    numbers = lines.numbers
    return Listing(ids, rows, columns, lambda k: f"line {numbers[k]}", values if weighted else None)


def render(matrix: sp.csr_array, labels: Labels) -> bytes:
    ids = np.array(as_ids(labels), object)
    islands = np.flatnonzero(np.diff(matrix.indptr) == 0)
    entries = matrix.tocoo()
    at = matrix.indptr[islands]
    rows, columns = (ids[np.insert(ends, at, islands)].tolist() for ends in (entries.row, entries.col))
    body = map("{} {} {!r}".format, rows, columns, np.insert(entries.data, at, 0.0).tolist())
    return "\n".join([f"0 {len(ids)} unknown unknown", *body, ""]).encode()
