"""The planes of a grid that one MPI rank needs to build its rows of J."""

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Integers, offsets, ranges


def planes_around(
    mask: NDArray[np.bool_], n: int, periodic: bool, start: int, stop: int, reach: int
) -> tuple[Integers, Integers, int]:
    """The planes along the first axis that hold the nodes from `start` to `stop`, and `reach` more on each side.

    The mask keeps n cells. Returns the planes, the numbers of their nodes, and the place of node `start` among those.
    A periodic axis is unrolled, so a node may come twice.
    """
    length = mask.shape[0]
    counts = np.full(length, n // length) if n == mask.size else np.count_nonzero(mask.reshape(length, -1), axis=1)
    firsts = offsets(counts)
    low, high = np.searchsorted(firsts, [start, stop - 1], side="right") - 1
    planes = np.arange(low - reach, high + reach + 1)
    if not (periodic and length > 1):
        planes = planes[(planes >= 0) & (planes < length)]
    before = np.count_nonzero(planes < low)
    planes = planes % length
    return planes, ranges(firsts[planes], counts[planes]), int(counts[planes[:before]].sum() + start - firsts[low])
