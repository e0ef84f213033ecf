"""The part of a grid that one rank needs."""

import numpy as np

from ..._base.arrays import Integers, offsets, ranges
from .grid import Grid


def slab_around(grid: Grid, start: int, stop: int, reach: int) -> tuple[Grid, Integers, int]:
    """The planes along the first axis that hold these nodes, and `reach` more on each side.

    Returns that grid, each of its nodes' numbers in the whole, and the place of node `start` in it. A periodic axis is
    unrolled, so a node may come twice.
    """
    length, whole = grid.shape[0], grid.n == grid.mask.size
    counts = np.full(length, grid.n // length) if whole else np.count_nonzero(grid.mask.reshape(length, -1), axis=1)
    firsts = offsets(counts)
    low, high = np.searchsorted(firsts, [start, stop - 1], side="right") - 1
    planes = np.arange(low - reach, high + reach + 1)
    if not (grid.periodic[0] and length > 1):
        planes = planes[(planes >= 0) & (planes < length)]
    before, planes = np.count_nonzero(planes < low), planes % length
    shape, periodic = (len(planes), *grid.shape[1:]), (False, *grid.periodic[1:])
    slab = Grid(shape, None if whole else grid.mask[planes], grid.spacing, periodic=periodic)
    return slab, ranges(firsts[planes], counts[planes]), int(counts[planes[:before]].sum() + start - firsts[low])
