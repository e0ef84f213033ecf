"""Rasters in and out, by suffix: .npy, CSV and GeoTIFF."""

from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from .._base.arrays import Floats
from .._base.extras import import_extra
from .._runtime.memory import require_memory
from ..errors import InvalidInputError
from ..io._source import reading
from ._gaps import warn_of_usual_nodata, with_gaps
from ._geotiff import Georeference, read_band, write_bands
from ._point_list import Axis, read_points
from ._raster_table import read_cells
from ._raster_text import UNSTATED, Layout
from ._table import csv_pieces

MAX_CELLS = 25_000_000
# The peak of `fill` on a million cells. A larger raster needs more for each, which the solver checks.
_BYTES_FOR_A_CELL = 2000
_FORMATS = {".npy": "npy", ".csv": "csv", ".tsv": "tsv", ".txt": "tsv", ".xyz": "tsv", ".tif": "tif", ".tiff": "tif"}


class Raster(NamedTuple):
    """Cells with NaN in the gaps, where they lie, and for a list of points the axes x and y."""

    values: Floats
    place: Georeference = Georeference()
    axes: tuple[Axis, Axis] | None = None


def output_format(path: Path) -> str:
    kind = _FORMATS.get(path.suffix.lower())
    if kind not in ("npy", "csv", "tif"):
        raise InvalidInputError(f"--output must end in .npy, .csv, .tif or .tiff, which {path} doesn't.")
    if kind == "tif":
        import_extra("rasterio", "raster", "GeoTIFF")
    return kind


def read_raster(path: Path, band: int | None, nodata: float | None, layout: Layout = UNSTATED) -> Raster:
    kind = _FORMATS.get(path.suffix.lower())
    with reading(path):
        if kind is None:
            raise InvalidInputError(f"a raster must end in one of {', '.join(_FORMATS)}.")
        if kind in ("npy", "tif") and layout != UNSTATED:
            raise InvalidInputError("it is no CSV file, so --header-lines, --label-columns and --xyz don't apply.")
        # This also keeps GDAL from taking the name for a URL.
        path.open("rb").close()
        if kind == "tif":
            cells, scale, offset, place = read_band(path.resolve(), band, _chosen)
            return Raster(scale * _values(cells, nodata) + offset, place)
        if layout.xyz is not None:
            return _read_point_list(path, band, nodata, layout)
        array = _read_npy(path) if kind == "npy" else read_cells(path, layout, nodata)
        bands = array.reshape((1,) * (3 - array.ndim) + array.shape)
        return Raster(_values(bands[_chosen(bands.shape, band) - 1], nodata))


def write_raster(file: BinaryIO, path: Path, source: Raster, mean: Floats, std: Floats) -> None:
    """Write the result into `file`, in the format of `path`, which that file will replace."""
    kind = output_format(path)
    if kind == "npy":
        np.save(file, np.stack([mean, std]))
    elif kind == "tif":
        write_bands(file, path, source.place, np.stack([mean, std]))
    else:
        rows, columns = np.indices(mean.shape)
        table: dict[str, Any] = {"row": rows, "column": columns}
        if source.axes:
            x, y = source.axes
            table = {"x": x.coordinates()[columns], "y": y.coordinates()[::-1][rows]}
        table |= {"mean": mean, "std": std}
        lines = zip(*(column.ravel().tolist() for column in table.values()), strict=True)
        file.writelines(map(str.encode, csv_pieces(table, lines)))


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


def _read_point_list(path: Path, band: int | None, nodata: float | None, layout: Layout) -> Raster:
    """Read a list of points as a raster whose first row has the greatest y."""
    x, y, z = read_points(path, layout)
    _chosen((1, y.length, x.length), band)
    cells = np.full((y.length, x.length), np.nan)
    cells[y.length - 1 - y.positions, x.positions] = z
    left = x.values.min() - x.step / 2
    top = y.values.max() + y.step / 2
    return Raster(_values(cells, nodata), Georeference(transform=(x.step, 0.0, left, 0.0, -y.step, top)), (x, y))


def _chosen(shape: tuple[int, ...], band: int | None) -> int:
    """The band to read, from 1, if a raster of this shape can be filled."""
    count, height, width = shape
    if not 0 < height * width <= MAX_CELLS:
        raise InvalidInputError(f"it has {height:,} x {width:,} cells; there must be from 1 to {MAX_CELLS:,}.")
    if band is None and count != 1:
        raise InvalidInputError(f"it has {count} bands of {height:,} x {width:,} cells. Choose one with --band.")
    if band is not None and not 1 <= band <= count:
        raise InvalidInputError(f"--band is {band}, but its bands run from 1 to {count}.")
    require_memory(_BYTES_FOR_A_CELL * height * width, f"Filling {height:,} x {width:,} cells", "Fill it in tiles.")
    return band or 1


def _values(cells: Any, nodata: float | None) -> Floats:
    values = with_gaps(cells, nodata)
    if (infinite := np.argwhere(np.isinf(values))).size:
        row, column = infinite[0]
        value = values[row, column]
        raise InvalidInputError(
            f"the cell in row {row}, column {column} (from 0) is {value}. If that is a gap, pass --nodata={value}."
        )
    warn_of_usual_nodata(values)
    return values
