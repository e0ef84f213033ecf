"""L Lᵀ ± w wᵀ by rotations, for each column w of W in turn.

A rotation of L's column j with w zeroes wⱼ, and keeps L Lᵀ ± w wᵀ (Gill, Golub, Murray and Saunders, 1974). It is plane
for an update and hyperbolic for a downdate. If L's pattern holds w wᵀ, then w's nonzeros stay among the rows of the
next column on the path to the root of the elimination tree, and no other column changes (Davis and Hager, 1999).

The probe of definiteness comes along. For noise b with J's diagonal as its variances, y = L⁻¹b has ‖y‖² ≈ Σ JᵢᵢΣᵢᵢ.
From t = 0, each rotation of (yⱼ, t) keeps b = L y + w t, so y too changes only on the path. Where the diagonal grows, b
gets fresh noise, which is solved for on the same path.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._base.arrays import EPSILON, Floats, Integers
from ..._native.block import Block, block, part, prefetch
from ..._native.jit import kernel, routine, signed
from ..._native.underflow import MODERATE
from ..._native.vector import LANES, load, store, zeros
from .change import Change
from .fronts import Fronts, column_start, rank
from .journal import STAMP, Journal, reserve, whole_vectors
from .numeric import white_noise

# What a kernel returns. Unless it is done, the caller must undo its work.
DONE, REFUSED, JOURNAL_FULL = range(3)

# A downdate must leave this share of det J, and of the most that each Jᵢᵢ has been. So it costs at most four digits.
LEAST_SHARE = 1e-4
# A column on several nodes that raises a Jᵢᵢ by this factor may leave a tiny pivot, which the probe misses by chance.
_MOST_GROWTH = 1e7
# Dropping a wⱼ below this share of Lⱼⱼ changes J by ε times its rounding. That ends a band's path where w has faded.
_NEGLIGIBLE = EPSILON**2
# The probe is an estimate, whose entries are about 1 or more.
_NEGLIGIBLE_NOISE = 1e-9
# The square root and the divisions of a rotation take about as long as this many of its entries.
_ENTRIES_PER_PIVOT = 50
# A path's panels have mostly left the cache, so they are asked for this many entries early.
_AHEAD = 256

# The columns of `rest` and `local`.
_W, _NOISE = range(2)
# The columns of `precisions`.
NOW, PEAK = range(2)
# The cells of `notes`: ‖y‖², the least share of det J that may be left, and the entries rotated so far. For the present
# w, they also hold t and the share of det J that is left.
PROBE, LEAST_LEFT, ROTATED, _CARRY, _LEFT = range(5)
NOTES = 5


class Work(NamedTuple):
    precisions: Floats  # for each node, Jᵢᵢ and the most that it has been since J was factored
    whitened: Floats  # y, by column of L
    rest: Floats  # what is left of w and of the fresh noise, by column of L; all zeros between updates
    local: Floats  # the same on one front's rows, or a column of a band
    notes: Floats
    probing: bool
    budget: float  # the entries that can be rotated in the time of a new factorisation


@kernel
def rotate_fronts(
    fronts: Fronts, parent: Integers, column_of: Integers, entries: Floats, change: Change, work: Work, journal: Journal
) -> int:
    rest = block(work.rest, 0, len(column_of))
    for w in range(len(change.start) - 1):
        first, last = _take_up(change, w, column_of, work, journal)
        if first < 0:
            return REFUSED
        f = rank(fronts.first, len(fronts.first), first + 1) - 1
        while f >= 0 and fronts.first[f] <= last:
            size = fronts.size[f]
            local = block(work.local, whole_vectors(size) - size, len(work.local) // 2)
            for i in range(size):
                _move(rest, _row_of(fronts, f, i), local, i)
            spread = False
            for i in range(fronts.width[f]):
                j = fronts.first[f] + i
                start = column_start(fronts, f, i) + i
                column = block(entries, start, 0)
                if abs(local[i, _W]) > _NEGLIGIBLE * column[0, 0]:
                    if change.sign < 0 and not _leaves_enough(column[0, 0], local[i, _W], work.notes):
                        return REFUSED
                    place = reserve(journal, j, start, size - i)
                    if place < 0:
                        return JOURNAL_FULL
                    _rotate(column, part(local, i, 0), block(journal.saved, place, 0), size - i, change.sign, work, j)
                    spread = True
                spread |= _solve_for_noise(column, part(local, i, 0), size - i, work, j)
            for i in range(fronts.width[f], size):
                _move(local, i, rest, _row_of(fronts, f, i))
            if spread:
                last = max(last, _row_of(fronts, f, size - 1))
            f = parent[f]
    return DONE


@kernel
def rotate_band(length: int, column_of: Integers, entries: Floats, change: Change, work: Work, journal: Journal) -> int:
    """The band holds L D Lᵀ by rows of this length, so each column is taken out, scaled and put back."""
    n = len(column_of)
    band = block(entries, 0, length)
    rest = block(work.rest, 0, n)
    column = block(work.local, 0, 0)
    for w in range(len(change.start) - 1):
        j, last = _take_up(change, w, column_of, work, journal)
        if j < 0:
            return REFUSED
        while j <= last:
            count = min(length, n - j)
            column[0, 0] = pivot = 1.0 / math.sqrt(band[0, j])
            for d in range(1, count):
                column[d, 0] = pivot * band[d, j + d]
            spread = abs(rest[j, _W]) > _NEGLIGIBLE * pivot
            if spread:
                if change.sign < 0 and not _leaves_enough(pivot, rest[j, _W], work.notes):
                    return REFUSED
                for row in range(j, j + count):
                    place = reserve(journal, row, row * length, length)
                    if place < 0:
                        return JOURNAL_FULL
                    for d in range(length if place >= journal.spare else 0):
                        journal.saved[place + d] = band[d, row]
                _rotate(column, part(rest, j, 0), block(journal.saved, 0, 0), count, change.sign, work, j)
                band[0, j] = 1.0 / (column[0, 0] * column[0, 0])
                for d in range(1, count):
                    band[d, j + d] = column[d, 0] / column[0, 0]
            spread |= _solve_for_noise(column, part(rest, j, 0), count, work, j)
            if spread:
                last = max(last, j + count - 1)
            rest[j, _W] = 0.0
            rest[j, _NOISE] = 0.0
            j += 1
    return DONE


@routine
def _take_up(change: Change, w: int, column_of: Integers, work: Work, journal: Journal) -> tuple[int, int]:
    """Put a column of W into `rest`. Returns its first and last row there, or −1 if J had better be factored anew."""
    n = len(column_of)
    rest = block(work.rest, 0, n)
    if work.notes[ROTATED] * (len(change.start) - 1 - w) > work.budget * w:
        return -1, -1
    work.notes[_CARRY] = 0.0
    work.notes[_LEFT] = 1.0
    first = n
    last = 0
    is_watched = work.probing and change.start[w + 1] - change.start[w] > 1
    for k in range(change.start[w], change.start[w + 1]):
        node = change.nodes[k]
        row = signed(column_of[node])
        peak = work.precisions[node, PEAK]
        precision = work.precisions[node, NOW] + change.sign * change.values[k] * change.values[k]
        if not max(LEAST_SHARE * peak, MODERATE[0]) < precision < MODERATE[1]:
            return -1, -1
        if is_watched and precision > _MOST_GROWTH * work.precisions[node, NOW]:
            return -1, -1
        work.precisions[node, NOW] = precision
        work.precisions[node, PEAK] = max(peak, precision)
        rest[row, _W] = change.values[k]
        if work.probing and precision > peak:
            rest[row, _NOISE] = math.sqrt(precision - peak) * white_noise((journal.counts[STAMP] << 32) + k)
        first = min(first, row)
        last = max(last, row)
    return first, last


@routine
def _row_of(fronts: Fronts, f: int, place: int) -> int:
    if place < fronts.width[f]:
        return fronts.first[f] + place
    return signed(fronts.rows[np.uint64(fronts.row_start[f] + place - fronts.width[f])])


@routine
def _move(source: Block, row: int, target: Block, place: int) -> None:
    for vector in range(2):
        target[place, vector] = source[row, vector]
        source[row, vector] = 0.0


@routine
def _leaves_enough(pivot: float, entry: float, notes: Floats) -> bool:
    """Whether enough of det J is left once a downdate has taken this entry's square from the pivot's."""
    notes[_LEFT] *= (pivot - entry) * (pivot + entry) / (pivot * pivot)
    return notes[_LEFT] > notes[LEAST_LEFT]


@routine
def _rotate(column: Block, rest: Block, saved: Block, count: int, sign: float, work: Work, j: int) -> None:
    """Rotate L's column j with w, both from row j down, and copy the old column to `saved`."""
    notes = work.notes
    saved[0, 0] = pivot = column[0, 0]
    entry = rest[0, _W]
    before = work.whitened[j]
    carry = notes[_CARRY]
    if sign > 0:
        column[0, 0] = root = math.sqrt(pivot * pivot + entry * entry)
        cosine = pivot / root
        sine = entry / root
        _plane(column, rest, saved, count, cosine, sine)
        after = cosine * before + sine * carry
        notes[_CARRY] = cosine * carry - sine * before
    else:
        column[0, 0] = root = math.sqrt((pivot - entry) * (pivot + entry))
        cosine = root / pivot
        sine = entry / pivot
        _hyperbolic(column, rest, saved, count, cosine, sine)
        after = (before + sine * carry) / cosine
        notes[_CARRY] = (carry + sine * before) / cosine
    _set_whitened(work, j, after)
    notes[ROTATED] += count + _ENTRIES_PER_PIVOT


@routine
def _vectors_start(count: int) -> int:
    """The odd rows go first, so that all the columns of a front cut w into the same vectors."""
    return 1 + (count - 1 & LANES - 1)


@routine
def _plane(column: Block, rest: Block, saved: Block, count: int, cosine: float, sine: float) -> None:
    zero = zeros(LANES)
    for i in range(1, _vectors_start(count)):
        saved[i, 0] = entry = column[i, 0]
        column[i, 0] = entry * cosine + rest[i, _W] * sine
        rest[i, _W] = rest[i, _W] * cosine - entry * sine
    for i in range(_vectors_start(count), count, LANES):
        prefetch(part(column, i + _AHEAD, 0), 0)
        entries = load(zero, column, i, 0, LANES)
        w = load(zero, rest, i, _W, LANES)
        store(entries, saved, i, 0, LANES)
        store(entries * cosine + w * sine, column, i, 0, LANES)
        store(w * cosine - entries * sine, rest, i, _W, LANES)


@routine
def _hyperbolic(column: Block, rest: Block, saved: Block, count: int, cosine: float, sine: float) -> None:
    """The new w comes from the new column, which is the stable form of this rotation."""
    zero = zeros(LANES)
    secant = 1.0 / cosine
    for i in range(1, _vectors_start(count)):
        saved[i, 0] = column[i, 0]
        column[i, 0] = entry = (column[i, 0] - rest[i, _W] * sine) * secant
        rest[i, _W] = rest[i, _W] * cosine - entry * sine
    for i in range(_vectors_start(count), count, LANES):
        prefetch(part(column, i + _AHEAD, 0), 0)
        entries = load(zero, column, i, 0, LANES)
        w = load(zero, rest, i, _W, LANES)
        store(entries, saved, i, 0, LANES)
        entries = (entries - w * sine) * secant
        store(entries, column, i, 0, LANES)
        store(w * cosine - entries * sine, rest, i, _W, LANES)


@routine
def _solve_for_noise(column: Block, rest: Block, count: int, work: Work, j: int) -> bool:
    """One step of forward substitution on the fresh noise. Returns whether there was any in row j."""
    if not abs(rest[0, _NOISE]) > _NEGLIGIBLE_NOISE * column[0, 0]:
        return False
    zero = zeros(LANES)
    solved = rest[0, _NOISE] / column[0, 0]
    for i in range(1, _vectors_start(count)):
        rest[i, _NOISE] = rest[i, _NOISE] - column[i, 0] * solved
    for i in range(_vectors_start(count), count, LANES):
        store(load(zero, rest, i, _NOISE, LANES) - load(zero, column, i, 0, LANES) * solved, rest, i, _NOISE, LANES)
    _set_whitened(work, j, work.whitened[j] + solved)
    return True


@routine
def _set_whitened(work: Work, j: int, value: float) -> None:
    work.notes[PROBE] += (value - work.whitened[j]) * (value + work.whitened[j])
    work.whitened[j] = value
