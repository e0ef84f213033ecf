"""Rasters and masks, read by suffix: .npy, CSV, GeoTIFF and NetCDF.

A .npy file holds (rows, columns), (bands, rows, columns) or one row. GeoTIFF and NetCDF files must be local. A NetCDF
variable's other dimensions, such as time, make its bands, and all of them are filled unless --band chooses one. A
GeoTIFF's alpha band doesn't count among all the bands, and needs no flag.
"""

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from .._base.arrays import Floats
from .._base.gaps import warn_of_image, warn_of_usual_nodata, with_gaps
from .._runtime.memory import require_memory
from ..errors import InvalidInputError
from ..io._source import reading
from ._geotiff import Georeference, Legend, read_bands
from ._netcdf import Variable, load_cells, read_variable
from ._point_list import Axis, read_points
from ._raster_table import read_cells
from ._raster_text import UNSTATED, Layout

if TYPE_CHECKING:
    from ..raster.labelled import Labelled

# For one factor. Tiles have no limit but the memory.
MAX_CELLS = 25_000_000
# The cells as they are stored and in float64, their marks, and the two results.
_BYTES_FOR_A_CELL = 40
FORMATS = {".npy": "npy", ".tif": "tif", ".tiff": "tif", ".nc": "nc", ".nc4": "nc"}
FORMATS |= {".csv": "csv", ".tsv": "tsv", ".txt": "tsv", ".xyz": "tsv"}

Band = int | Literal["all"] | None


class Raster(NamedTuple):
    """Cells with NaN in the gaps, and where they lie: for a list of points along x and y, for NetCDF in a variable.

    `values` has rows and columns for one band, and further axes before those for several.
    """

    values: Floats
    place: Georeference = Georeference()
    axes: tuple[Axis, Axis] | None = None
    variable: Variable | None = None
    legends: tuple[Legend, ...] = ()

    def labelled(self) -> "Labelled":
        from ..raster.labelled import Labelled

        assert self.variable is not None
        return Labelled(self.variable.array)


class Reading(NamedTuple):
    """The rarer choices. `flag` is the one that names a NetCDF variable."""

    variable: str | None = None
    flag: str = "--variable"
    is_limited: bool = True


def read_raster(
    path: Path,
    band: Band,
    nodata: float | None,
    layout: Layout = UNSTATED,
    how: Reading = Reading(),  # noqa: B008
) -> Raster:
    kind = FORMATS.get(path.suffix.lower())
    choose = partial(_chosen, is_limited=how.is_limited)
    with reading(path):
        if kind is None:
            raise InvalidInputError(f"a raster must end in one of {', '.join(FORMATS)}.")
        if kind in ("npy", "tif", "nc") and layout != UNSTATED:
            raise InvalidInputError("it is no CSV file, so --header-lines, --label-columns and --xyz don't apply.")
        if kind != "nc" and how.variable is not None:
            raise InvalidInputError(f"it is no NetCDF file, so {how.flag} doesn't apply.")
        # This also keeps GDAL and NetCDF from taking the name for a URL.
        path.open("rb").close()
        if kind == "nc":
            return _read_netcdf(path.resolve(), band, nodata, how)
        legends: tuple[Legend, ...] = ()
        if kind == "tif":
            stored, place = read_bands(path.resolve(), band, choose)
            bands = [_scaled(_values(cells, nodata), scale, offset) for cells, scale, offset, _ in stored]
            legends = tuple(each.legend for each in stored)
        elif layout.xyz is not None:
            return _read_point_list(path, band, nodata, layout, how)
        else:
            array = _read_npy(path) if kind == "npy" else read_cells(path, layout, nodata)
            warn_of_image(array.shape)
            array = array.reshape((1,) * (3 - array.ndim) + array.shape)
            bands = [_values(array[number - 1], nodata) for number in choose(array.shape, band)]
            place = Georeference()
        return Raster(bands[0] if len(bands) == 1 else np.stack(bands), place, legends=legends)


def _read_npy(path: Path) -> Any:
    try:
        # Mapped, so that a header that claims more than the file holds allocates nothing. It never unpickles.
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # NumPy parses the header with Python's own tools, and lets their errors through
        raise InvalidInputError(f"it is cut short, damaged or no .npy file of numbers ({error}).") from None
    if array.dtype.kind not in "biuf" or not 1 <= array.ndim <= 3:
        raise InvalidInputError(
            f"it must hold real numbers in rows and columns, not {array.dtype} in the shape {array.shape}."
        )
    return array


def _read_netcdf(path: Path, band: Band, nodata: float | None, how: Reading) -> Raster:
    """A variable's other dimensions, such as time, make its bands. By default all of them are read."""
    from ..raster.labelled import spatial_dimensions

    array, surroundings = read_variable(path, how.variable, how.flag)
    spatial = spatial_dimensions(array)
    leading = {name: length for name, length in array.sizes.items() if name not in spatial}
    height, width = (1, *(array.sizes[name] for name in spatial))[-2:]
    _chosen((math.prod(leading.values()), height, width), "all" if band is None else band, how.is_limited)
    if isinstance(band, int):
        array = array.isel(dict(zip(leading, np.unravel_index(band - 1, tuple(leading.values())), strict=True)))
    array = load_cells(array, nodata)
    values = np.atleast_2d(array.transpose(..., *spatial).values)
    _refuse_infinite(values)
    legends = (Legend("", str(array.attrs.get("units", ""))),) * math.prod(values.shape[:-2])
    return Raster(values, variable=Variable(array, surroundings), legends=legends)


def _read_point_list(path: Path, band: Band, nodata: float | None, layout: Layout, how: Reading) -> Raster:
    """Read a list of points as a raster whose first row has the greatest y."""
    x, y, z = read_points(path, layout)
    _chosen((1, y.length, x.length), band, how.is_limited)
    cells = np.full((y.length, x.length), np.nan)
    cells[y.length - 1 - y.positions, x.positions] = z
    left = x.values.min() - x.step / 2
    top = y.values.max() + y.step / 2
    return Raster(_values(cells, nodata), Georeference(transform=(x.step, 0.0, left, 0.0, -y.step, top)), (x, y))


def _chosen(shape: tuple[int, ...], band: Band, is_limited: bool) -> range:
    """The bands to read, from 1, if a raster of this shape can be filled."""
    count, height, width = shape
    if not height * width or (is_limited and height * width > MAX_CELLS):
        remedy = " Fill a larger raster in tiles, with --tile 256." if height * width else ""
        raise InvalidInputError(f"it has {height:,} x {width:,} cells; there must be from 1 to {MAX_CELLS:,}.{remedy}")
    if not count:
        raise InvalidInputError("it has no bands.")
    if band is None and count != 1:
        raise InvalidInputError(
            f"it has {count} bands of {height:,} x {width:,} cells. Choose one with --band, or pass --band all."
        )
    if isinstance(band, int) and not 1 <= band <= count:
        raise InvalidInputError(f"--band is {band}, but its bands run from 1 to {count}.")
    numbers = range(band, band + 1) if isinstance(band, int) else range(1, count + 1)
    cells = len(numbers) * height * width
    require_memory(_BYTES_FOR_A_CELL * cells, f"Holding {cells:,} cells and their results, even with --tile,")
    return numbers


def _values(cells: Any, nodata: float | None) -> Floats:
    values = with_gaps(cells, nodata)
    _refuse_infinite(values)
    warn_of_usual_nodata(values)
    return values


def _scaled(values: Floats, scale: float, offset: float) -> Floats:
    if (scale, offset) != (1, 0):
        values *= scale
        values += offset
    return values


def _refuse_infinite(values: Floats) -> None:
    if (infinite := np.isinf(values)).any():
        *_, row, column = place = np.unravel_index(np.argmax(infinite), values.shape)
        value = values[place]
        raise InvalidInputError(
            f"the cell in row {row}, column {column} (from 0) is {value}. If that is a gap, pass --nodata={value}."
        )
