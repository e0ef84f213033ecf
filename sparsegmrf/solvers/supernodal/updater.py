"""Rotate changes into L for as long as that is as good as a new factorisation, and quicker.

A column of W with m nonzeros touches m² entries of J, beside its path in L. The factor is computed anew instead if:

- a downdate leaves under 1e-4 of det J, or of the most that some Jᵢᵢ has been, as over four digits would cancel;
- J has moved towards singular, which a huge update on several nodes can also do, and so needs the full test;
- Σ JᵢᵢΣᵢᵢ is above about 1e10, where only that test tells whether to warn, unless the factor has ``check=False``;
- W has so many columns that factoring is quicker, or so many have gone by that their rounding adds up;
- a changed Jᵢᵢ lies outside the range from 1e-200 to 1e200, where squares could overflow or vanish.
"""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._base.arrays import EPSILON, Floats, inner
from ..._base.matrix import Symmetric
from ..diagnostics.decomposition import SAFE, fixed_noise
from .band import Band
from .change import Change
from .decomposition import Supernodal
from .journal import Journal, aligned_empty, begin, empty_journal, restore, whole_vectors
from .rotations import (
    DONE,
    JOURNAL_FULL,
    LEAST_LEFT,
    LEAST_SHARE,
    NOTES,
    PEAK,
    PROBE,
    ROTATED,
    Work,
    rotate_band,
    rotate_fronts,
)

# Rounding errors add up like a random walk, so this many columns of W cost at most two digits.
_MOST_COLUMNS = 10_000
# Where the probe is above this, two digits could take the error past the one that we warn of.
_ILL_CONDITIONED = 1e9
_MOST_COLUMNS_IF_ILL_CONDITIONED = 100
# A J that was in doubt, and passed the full test, takes it again once its probe has grown by this factor.
_PROBE_GROWTH = 2
# The probe is one random draw, and often far too low. Above this, only the full test tells whether to warn.
_NEAR_A_WARNING = 1e10
# The share of det J that a downdate leaves is uncertain by about ε times the probe. This is a margin on that.
_MARGIN = 64
# Numbers in the first journal, which holds a path of a lattice of a million nodes.
_FIRST_ROOM = 2**22


class _Scratch(NamedTuple):
    rotate: Callable[[Floats, Change, Work, Journal], int]
    work: Work
    journal: Journal


class Updater:
    """What L has been through since it was factored. It is set up once, at the cost of about one solve.

    `nnz` and `flops` are those of the factorisation. Without `probing`, it doesn't watch how near J is to singular.
    """

    def __init__(self, matrix: Symmetric, nnz: int, flops: float, probing: bool) -> None:
        diagonal = matrix.diagonal()
        self._precisions = np.column_stack([diagonal, diagonal])
        self._probing = probing
        # A rotation takes about 0.5 ns for an entry. Factoring anew and setting up again take roughly 1 ms, 10 ns for
        # each entry of L and 0.025 ns for each flop.
        self._budget = 2.5e6 + 20 * nnz + flops / 20
        self._columns = 0
        self._least_probe = np.inf
        self._room = _FIRST_ROOM
        self._scratch: _Scratch | None = None
        # Whether L is surely as `apply` found it, which Ctrl-C may leave in doubt.
        self.is_whole = True

    def copy(self) -> "Updater":
        twin = copy(self)
        twin._precisions = self._precisions.copy()
        twin._scratch = None
        return twin

    def apply(self, decomposition: Supernodal | Band, change: Change) -> bool:
        """Rotate in a change that lies within the pattern. If it returns False, L is as it was."""
        self.is_whole = True
        entries = decomposition.entries_to_change()
        status = self._attempt(decomposition, entries, change)
        while status == JOURNAL_FULL:
            self._room *= 4
            status = self._attempt(decomposition, entries, change)
        return status == DONE

    def _attempt(self, decomposition: Supernodal | Band, entries: Floats, change: Change) -> int | None:
        if self._scratch is None:
            self._scratch = self._prepare(decomposition)
        rotate, work, journal = self._scratch
        probe = work.notes.item(PROBE)
        self._least_probe = min(self._least_probe, probe)
        columns = self._columns + len(change.start) - 1
        most = _MOST_COLUMNS if probe < _ILL_CONDITIONED else _MOST_COLUMNS_IF_ILL_CONDITIONED
        if columns > most or probe >= _NEAR_A_WARNING:
            return None
        limit = min(max(1 / SAFE, _PROBE_GROWTH * self._least_probe), _NEAR_A_WARNING)
        work.notes[LEAST_LEFT] = max(LEAST_SHARE, _MARGIN * EPSILON * probe)
        work.notes[ROTATED] = 0.0
        precisions = self._precisions.take(change.nodes, axis=0)
        begin(journal)
        self.is_whole = False
        try:
            status = rotate(entries, change, work, journal)
            if status == DONE and work.notes.item(PROBE) < limit:
                self._columns = columns
                return DONE
        except BaseException:
            self._undo(journal, entries, change, precisions)
            raise
        self._undo(journal, entries, change, precisions)
        return None if status == DONE else status

    def _undo(self, journal: Journal, entries: Floats, change: Change, precisions: Floats) -> None:
        restore(journal, entries)
        self._precisions[change.nodes] = precisions
        self._scratch = None
        self.is_whole = True

    def _prepare(self, decomposition: Supernodal | Band) -> _Scratch:
        n = len(decomposition.nodes)
        # They may have been unpickled from a read-only buffer.
        self._precisions = np.require(self._precisions, requirements="W")
        if isinstance(decomposition, Band):
            longest = decomposition.width + 1
            rotate = partial(rotate_band, longest, decomposition.nodes)
        else:
            symbolic = decomposition.symbolic
            longest = int(symbolic.fronts.size.max())
            rotate = partial(rotate_fronts, symbolic.fronts, symbolic.parent, symbolic.column_of)
        whitened = np.zeros(n)
        if self._probing:
            noise = np.sqrt(self._precisions[:, PEAK]) * fixed_noise(n)
            whitened = decomposition.apply(noise, upper=False)[decomposition.nodes]
        notes = np.zeros(NOTES)
        notes[PROBE] = inner(whitened, whitened)
        rest = np.zeros(2 * n)
        local = aligned_empty(2 * whole_vectors(longest))
        work = Work(self._precisions, whitened, rest, local, notes, self._probing, self._budget)
        return _Scratch(rotate, work, empty_journal(n, longest, min(self._room, n * whole_vectors(longest))))
