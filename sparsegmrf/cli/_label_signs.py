"""Signs that numbers in a CSV raster are labels. They only ever stop or warn, and never choose a reading.

The signs are a name such as Year, an edge in order that the cells beside it don't continue, and two columns that run
through a grid. Labels that resemble the cells beside them can't be seen.
"""

from enum import IntEnum
from itertools import combinations

import numpy as np

from .._base.arrays import Floats

# An edge is compared with this many lines next to it.
_COMPARED_LINES = 6
# Coordinates are printed with few digits, so their steps may differ by this share.
_UNEVENNESS = 0.05
# A noisy plane's steps may pass that test by chance, so cells count as uneven only beyond this share.
_ROUGHLY = 0.2
# An edge stands apart if it is this many times as far from the next line as those lines are from each other.
_FAR = 10
# Less is enough where the edge is in order and those lines are not. Both were set on crops of two elevation models.
_CLEARLY = 3
# Numbers that are printed with six digits are off by up to this share.
_PRINTING = 1e-5
# Fewer whole numbers than this are often evenly spaced by chance.
_TELLING_LENGTH = 5
# A list has its coordinates among this many first columns, and at least this many lines.
_LIST_COLUMNS = 4
_LIST_LINES = 6
# So many lines are too many for the pairs in two columns of a raster to be distinct by chance.
_SHUFFLED_LIST_LINES = 24


class Suspicion(IntEnum):
    NONE = 0
    POSSIBLE = 1
    LIKELY = 2


def suspicion_of_labels(lines: Floats) -> Suspicion:
    """Whether the first of these rows is labels: distinct numbers without a gap, which the others don't continue."""
    edge = lines[0]
    if len(edge) < 2 or np.isnan(edge).any() or len(np.unique(edge)) < len(edge):
        return Suspicion.NONE
    inner = lines[1:][~np.isnan(lines[1:]).all(axis=1)][:_COMPARED_LINES]
    if not len(inner):
        return Suspicion.NONE
    with np.errstate(over="ignore", invalid="ignore"):
        return _compare(edge, inner)


def _compare(edge: Floats, inner: Floats) -> Suspicion:
    jump = _distance(edge, inner[0])
    if len(inner) > 1:
        # A steep slope continues too.
        jump = float(np.fmin(jump, _distance(edge, 2 * inner[0] - inner[1])))
    # It is NaN for a single line, and then every comparison with it fails.
    usual = np.fmax.reduce([np.nan, *map(_distance, inner, inner[1:])])
    stands_apart = jump > _FAR * usual and jump > _FAR * _distance(inner[:, 1:], inner[:, :-1])
    is_ordered = len(edge) > 2 and _is_ordered(edge)
    if stands_apart:
        return Suspicion.LIKELY if is_ordered else Suspicion.POSSIBLE
    if not is_ordered:
        return Suspicion.NONE
    # A short line may show any of the weaker signs by chance.
    is_long = len(edge) >= _TELLING_LENGTH
    suspicion = Suspicion.LIKELY if is_long else Suspicion.POSSIBLE
    alone_in_order = not any(map(_is_ordered, inner))
    if jump > _FAR * usual > 0 or (alone_in_order and jump > _CLEARLY * usual):
        return suspicion
    if not _is_even(edge):
        return Suspicion.POSSIBLE if is_long and alone_in_order and jump > usual else Suspicion.NONE
    if all(map(_is_even, inner)):
        # On a plane every line is evenly spaced, and only a kink tells labels from cells.
        bend = np.fmax.reduce(np.abs(np.diff(inner, 2, axis=0)), axis=None, initial=np.nan)
        return suspicion if jump > _FAR * max(bend, _PRINTING * np.abs(edge).max()) else Suspicion.NONE
    is_exact = _is_even(edge, _PRINTING)
    if jump < np.ptp(edge) / 4 and not jump > _CLEARLY * usual:
        # Labels seldom match the cells beside them so closely.
        return Suspicion.POSSIBLE if is_exact and is_long and (alone_in_order or jump > usual) else Suspicion.NONE
    if is_exact or (not _is_even(inner[0], _ROUGHLY) and (len(edge) > 3 or jump > usual)):
        return suspicion
    return Suspicion.NONE


def _is_ordered(line: Floats) -> bool:
    steps = np.diff(line[~np.isnan(line)])
    return bool((steps > 0).all() or (steps < 0).all())


def _distance(line: Floats, other: Floats) -> float:
    """The median difference, or NaN if they have no cell in common."""
    differences = np.abs(line - other)
    differences = differences[~np.isnan(differences)]
    return float(np.median(differences)) if differences.size else np.nan


def _is_even(line: Floats, tolerance: float = _UNEVENNESS) -> bool:
    seen = np.flatnonzero(~np.isnan(line))
    steps = np.diff(line[seen]) / np.diff(seen)
    return len(steps) < 2 or bool(np.ptp(steps) <= tolerance * np.abs(steps).max())


def is_framed_by_axes(values: Floats) -> bool:
    """Whether two evenly spaced edges meet in an empty corner, around cells that are not evenly spaced."""
    if min(values.shape) < 3 or max(values.shape) <= _TELLING_LENGTH or not np.isnan(values[0, 0]):
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        for edge in (values[0, 1:], values[1:, 0]):
            if np.isnan(edge).any() or not (_is_ordered(edge) and _is_even(edge)):
                return False
        inner = values[1:, 1:]
        return not all(_is_even(line, _ROUGHLY) for line in (*inner[:_COMPARED_LINES], *inner.T[:_COMPARED_LINES]))


def coordinate_columns(values: Floats) -> tuple[int, int] | None:
    """Two columns that run through the points of a grid, as those of a list of points do."""
    count, width = values.shape
    if width < 3 or count < _LIST_LINES:
        return None
    complete = [k for k in range(min(width, _LIST_COLUMNS)) if not np.isnan(values[:, k]).any()]
    for first, second in combinations(complete, 2):
        xs, x = np.unique(values[:, first], return_inverse=True)
        ys, y = np.unique(values[:, second], return_inverse=True)
        repeats = min(len(xs), len(ys)) > 1 and 1.5 * max(len(xs), len(ys)) <= count
        if not repeats or len(np.unique(x * len(ys) + y)) < count:
            continue
        coverage = count / (len(xs) * len(ys))
        if count >= _SHUFFLED_LIST_LINES and coverage >= 0.25:
            return first, second
        if coverage >= (0.6 if count < 2 * _LIST_LINES else 0.25) and (_sweeps(x, y) or _sweeps(y, x)):
            return first, second
    return None


def _sweeps(slow: np.ndarray, fast: np.ndarray) -> bool:
    """Whether `slow` goes one way, while `fast` goes one way within each of its values and then starts again."""
    slow_steps = np.sign(np.diff(slow))
    fast_steps = np.sign(np.diff(fast))
    within = set(fast_steps[slow_steps == 0])
    return len(set(slow_steps) - {0}) == 1 and len(within) == 1 and {-1, 1} <= set(fast_steps)


def may_be_scattered_points(values: Floats) -> bool:
    """Whether a long table of three or four columns has two without gaps, and columns of quite different levels."""
    count, width = values.shape
    if width not in (3, 4) or count < 3 * width or np.isnan(values[:, :2]).any():
        return False
    least = np.fmin.reduce(values, axis=0)
    greatest = np.fmax.reduce(values, axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        spreads = greatest - least
        return bool(spreads[:2].min() > 0 and least.max() - greatest.min() > _FAR * spreads.min())
