"""Collectors that let the largest fronts give up their panels' room.

A front keeps its whole square until its parent has taken the update, and in the selected inverse it has that square
from the moment that its parent hands it out. With a collector between the two, only the update waits.
"""

import numpy as np

from ..._base.arrays import Integers
from .tiles import triangle_length

# The largest front must have this many numbers. On grid1000, with half as many, collectors would save under 10 MB.
LARGE_FRONT = 2**21
# A front gets a collector if that frees this share of the largest front, and this share of its own.
# On cube50, ten collectors take what waits from 102 MB to 73 MB, and five more gain nothing.
_OF_LARGEST = 1 / 10
_OF_OWN = 1 / 4


def with_collectors(
    width: Integers, size: Integers, parent: Integers, entries: Integers
) -> tuple[Integers, Integers, Integers, Integers]:
    """The same arrays of `Supernodes`, with a collector after each front whose panel is worth freeing."""
    largest = triangle_length(int(size.max(initial=0)))
    if largest < LARGE_FRONT:
        return width, size, parent, entries
    area = triangle_length(size)
    freed = area - triangle_length(size - width)
    worth = (freed >= _OF_LARGEST * largest) & (freed >= _OF_OWN * area)
    chosen = np.flatnonzero(worth & (parent >= 0))
    # Each front moves on by the collectors before it.
    moved = parent + np.searchsorted(chosen, parent)
    above = moved[chosen]
    moved[chosen] = chosen + np.arange(len(chosen)) + 1
    return (
        np.insert(width, chosen + 1, 0),
        np.insert(size, chosen + 1, size[chosen] - width[chosen]),
        np.insert(moved, chosen + 1, above),
        np.insert(entries, chosen + 1, 0),
    )
