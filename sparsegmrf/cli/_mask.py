"""The mask of `fill`, laid over the raster by its coordinates wherever both files have some.

It may be in any of the formats. Transforms or coordinates that don't match are refused, and without them the mask is
matched cell by cell.
"""

from pathlib import Path
from typing import Any

import numpy as np

from .._base.warn import warn
from ..errors import AmbiguousInputWarning, InvalidInputError
from ._geotiff import Georeference, is_same_crs
from ._placing import as_data_array, has_transform
from ._raster import Raster, Reading, read_raster

# Two transforms agree if no corner of the raster differs by more than this share of a cell.
_OFF_GRID = 0.05


def read_mask(path: Path, variable: str | None, raster: Raster) -> Any:
    """True where the file holds a number other than 0, in the order of the raster's cells."""
    mask = read_raster(path, "all", None, how=Reading(variable, "--mask-variable", is_limited=False))
    if all(each.variable or has_transform(each.place) for each in (mask, raster)):
        if mask.variable or raster.variable:
            from ..raster.labelled import Labelled

            return Labelled(_with_coordinates(raster)).mask(_with_coordinates(mask).fillna(0) != 0)
        if mask.values.shape[-2:] == raster.values.shape[-2:]:
            _require_same_place(path, mask, raster)
    return np.abs(mask.values) > 0


def _with_coordinates(raster: Raster) -> Any:
    if raster.variable:
        return raster.variable.array
    transform = raster.place.transform
    if transform[1] or transform[3]:
        raise InvalidInputError(
            f"The transform {transform} is rotated, so NetCDF's coordinates can't be matched to it. Give the mask in "
            "the raster's format."
        )
    return as_data_array(raster.values, Georeference(transform=transform)).drop_vars("band", errors="ignore")


def _require_same_place(path: Path, mask: Raster, raster: Raster) -> None:
    height, width = raster.values.shape[-2:]
    ours = np.reshape(raster.place.transform, (2, 3))
    corners = [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
    misses = (ours - np.reshape(mask.place.transform, (2, 3))) @ corners
    if np.hypot(*misses).max() > _OFF_GRID * np.hypot(*ours[:, :2]).min():
        raise InvalidInputError(
            f"The mask {path} lies elsewhere: its transform is {mask.place.transform}, and the raster's is "
            f"{raster.place.transform}."
        )
    # Two descriptions may well mean one system, so this is no error.
    if mask.place.crs and raster.place.crs and not is_same_crs(mask.place.crs, raster.place.crs):
        warn(
            AmbiguousInputWarning(
                f"The mask {path} has another coordinate reference system than the raster, but the same transform. It "
                "is matched cell by cell. If it covers another place, reproject it."
            )
        )
