"""The numbers of L that an update overwrites, so that it can be undone to the bit."""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers, ranges
from ..._native.block import block
from ..._native.jit import routine
from ..._native.vector import LANES, load, store, zeros

# The cells of `counts`.
_PIECES, _NUMBERS, STAMP = range(3)


class Journal(NamedTuple):
    """L is stored in n pieces, which are its columns or a band's rows. An update saves each at most once."""

    saved: Floats
    pieces: Integers  # for each saved piece, its start in L and its length
    stamps: Integers  # for each piece, the last update that saved it
    counts: Integers  # of the saved pieces, of their numbers, and of the updates


def empty_journal(n: int, room: int) -> Journal:
    """Only the pages that get written cost memory."""
    return Journal(np.empty(room), np.empty((n, 2), np.int64), np.zeros(n, np.int64), np.zeros(3, np.int64))


def begin(journal: Journal) -> None:
    journal.counts[:STAMP] = 0
    journal.counts[STAMP] += 1


def restore(journal: Journal, entries: Floats) -> None:
    """Put back all that was saved since `begin`."""
    starts, lengths = journal.pieces[: journal.counts[_PIECES]].T
    entries[ranges(starts, lengths)] = journal.saved[: journal.counts[_NUMBERS]]


@routine
def save(journal: Journal, entries: Floats, piece: int, start: int, length: int) -> bool:
    """Returns whether there was room."""
    counts = journal.counts
    if journal.stamps[piece] == counts[STAMP]:
        return True
    if counts[_NUMBERS] + length > len(journal.saved):
        return False
    zero = zeros(LANES)
    source = block(entries, start, 0)
    target = block(journal.saved, counts[_NUMBERS], 0)
    row = 0
    while row < length:
        store(load(zero, source, row, 0, length - row), target, row, 0, length - row)
        row += LANES
    journal.stamps[piece] = counts[STAMP]
    journal.pieces[counts[_PIECES], 0] = start
    journal.pieces[counts[_PIECES], 1] = length
    counts[_PIECES] += 1
    counts[_NUMBERS] += length
    return True
