"""The numbers of L that an update overwrites, so that it can be undone to the bit."""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers, ranges
from ..._native.jit import routine
from ..._native.task_plan import aligned
from ..._native.vector import LANES

# The cells of `counts`.
_PIECES, _USED, STAMP = range(3)


class Journal(NamedTuple):
    """L is stored in n pieces, which are its columns or a band's rows. An update saves each at most once."""

    saved: Floats
    pieces: Integers  # for each saved piece, its start in L, its start in `saved` and its length
    stamps: Integers  # for each piece, the last update that saved it
    counts: Integers  # of the saved pieces, of the numbers in use, and of the updates
    spare: int  # the numbers at the start of `saved` that take the copies which nobody needs


def aligned_empty(length: int) -> Floats:
    """An array that starts a cache line. A store across the boundary of two vectors takes twice as long."""
    memory = np.empty(length + 8)
    start = (aligned(memory) - memory.ctypes.data) // memory.itemsize
    return memory[start : start + length]


@routine
def whole_vectors(length: int) -> int:
    return length + LANES - 1 & -LANES


def empty_journal(n: int, longest: int, room: int) -> Journal:
    """For pieces up to this long. Only the pages that get written cost memory."""
    spare = whole_vectors(longest)
    pieces = np.empty((n, 3), np.int64)
    return Journal(aligned_empty(spare + room), pieces, np.zeros(n, np.int64), np.zeros(3, np.int64), spare)


def begin(journal: Journal) -> None:
    journal.counts[_PIECES] = 0
    journal.counts[_USED] = journal.spare
    journal.counts[STAMP] += 1


def restore(journal: Journal, entries: Floats) -> None:
    """Put back all that was saved since `begin`."""
    starts, places, lengths = journal.pieces[: journal.counts[_PIECES]].T
    entries[ranges(starts, lengths)] = journal.saved[ranges(places, lengths)]


@routine
def reserve(journal: Journal, piece: int, start: int, length: int) -> int:
    """Where in `saved` the caller must copy this piece, or −1 if there is no room. It ends where a vector does."""
    counts = journal.counts
    if journal.stamps[piece] == counts[STAMP]:
        return journal.spare - length
    end = counts[_USED] + whole_vectors(length)
    if end > len(journal.saved):
        return -1
    journal.stamps[piece] = counts[STAMP]
    journal.pieces[counts[_PIECES], 0] = start
    journal.pieces[counts[_PIECES], 1] = end - length
    journal.pieces[counts[_PIECES], 2] = length
    counts[_PIECES] += 1
    counts[_USED] = end
    return end - length
