"""A raster as a list of points on a regular grid: one line for each cell, with its x, its y and its value."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats, Integers
from .._base.warn import warn_ambiguous
from ..errors import InvalidInputError
from ._label_check import named_coordinates
from ._raster_text import Layout, cell_values, read_body

# Coordinates are printed with few digits, so a point may miss its place by this share of a step.
_OFF_GRID = 0.05
# Coordinates that differ by less than this share of their size were one number before rounding.
_ROUNDING = 1e-12


class Axis(NamedTuple):
    """Each point's coordinate, and the number of steps from the least coordinate to it."""

    values: Floats
    positions: Integers
    step: float

    @property
    def length(self) -> int:
        return int(self.positions.max()) + 1

    def coordinates(self) -> Floats:
        """The coordinate of each grid line, ascending. Where the file has a point, it is the file's own number."""
        coordinates = self.values.min() + self.step * np.arange(self.length)
        coordinates[self.positions] = self.values
        return coordinates


def read_points(path: Path, layout: Layout) -> tuple[Axis, Axis, Floats]:
    """The axes x and y, and each point's value, which is NaN for a gap."""
    assert layout.xyz is not None
    body = read_body(path, layout)
    # Unlike a row of cells, a line of a list means nothing if it is empty.
    body = body.only((body.cells != "").any(axis=1))
    width = body.cells.shape[1]
    if max(layout.xyz) > width:
        raise InvalidInputError(f"--xyz names column {max(layout.xyz)}, but its lines have {width} cells.")
    if (named := named_coordinates(body)) and (named[0] + 1, named[1] + 1) != layout.xyz[:2]:
        warn_ambiguous(
            f"x and y are read from columns {layout.xyz[0]} and {layout.xyz[1]}, as --xyz says, but the header of "
            f"{path} has them in columns {named[0] + 1} and {named[1] + 1}"
        )
    # One column at a time, as each may have its own number of decimals.
    x, y, z = (cell_values(body, [column - 1])[:, 0] for column in layout.xyz)
    across = _axis(x, "x", body.lines)
    down = _axis(y, "y", body.lines)
    order = np.lexsort((across.positions, down.positions))
    same = (np.diff(across.positions[order]) == 0) & (np.diff(down.positions[order]) == 0)
    if same.any():
        first, second = order[np.argmax(same) :][:2]
        raise InvalidInputError(
            f"the point ({x[first]}, {y[first]}) is in line {body.lines[first]} and again in line {body.lines[second]}."
        )
    return across, down, z


def _axis(values: Floats, name: str, lines: Integers) -> Axis:
    if np.isnan(values).any():
        raise InvalidInputError(f"line {lines[np.argmax(np.isnan(values))]} has no {name}.")
    distinct, which = np.unique(values, return_inverse=True)
    gaps = np.diff(distinct)
    apart = gaps > _ROUNDING * np.abs(distinct).max()
    if not apart.any():
        return Axis(values, np.zeros(len(values), np.int64), 1.0)
    # The least gap alone is too short by its rounding, which would add up across a wide hole.
    single = apart & (gaps < 1.5 * gaps[apart].min())
    positions = np.append(0, np.cumsum(np.rint(gaps / gaps[single].mean()))).astype(np.int64)[which]
    step = float(np.ptp(distinct) / positions.max())
    misses = np.abs(values - distinct[0] - step * positions)
    if misses.max() > _OFF_GRID * step:
        k = np.argmax(misses)
        raise InvalidInputError(
            f"its points are not on a regular grid: line {lines[k]} has {name} = {values[k]}, which is no whole number "
            f"of steps of {step:g} from {distinct[0]}. Fit scattered points in Python, with sparsegmrf.models.Matern."
        )
    return Axis(values, positions, step)
