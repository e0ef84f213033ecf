"""The result of `fill`, written in the format that the output's suffix names."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from .._base.arrays import Floats
from .._base.extras import import_extra
from ..errors import InvalidInputError
from ._geotiff import Legend, require_writable, write_bands
from ._netcdf import Variable, write_variables
from ._placing import as_data_array, as_georeference
from ._raster import FORMATS, Raster
from ._table import csv_pieces

if TYPE_CHECKING:
    from ..raster.bands import Report


def output_format(path: Path) -> str:
    kind = FORMATS.get(path.suffix.lower())
    if kind not in ("npy", "csv", "tif", "nc"):
        raise InvalidInputError(f"--output must end in .npy, .csv, .tif, .tiff or .nc, which {path} doesn't.")
    if kind == "tif":
        import_extra("rasterio", "raster", "GeoTIFF")
    if kind == "nc":
        import_extra("xarray", "xarray", "NetCDF")
    return kind


def placed_for(kind: str, raster: Raster) -> Raster:
    """The raster with its place in the output's terms. What can't be kept is refused here, before the work."""
    if kind == "tif":
        if raster.variable:
            raster = raster._replace(place=as_georeference(raster.labelled().array))
        require_writable(raster.place)
    if kind == "nc" and not raster.variable:
        array = as_data_array(raster.values, raster.place)
        _describe_bands(array, raster.legends)
        return raster._replace(variable=Variable(array, array.coords.to_dataset()))
    return raster


def _describe_bands(array: Any, legends: tuple[Legend, ...]) -> None:
    """What all bands share becomes an attribute, and what they don't a coordinate along them."""
    for key, texts in (("long_name", [each.name for each in legends]), ("units", [each.unit for each in legends])):
        if len(set(texts)) > 1:
            array.coords[f"band_{key}"] = "band", texts
        elif any(texts):
            array.attrs[key] = texts[0]


def write_filled(file: BinaryIO, path: Path, source: Raster, result: Floats, reports: list["Report"]) -> None:
    """Write means and stds of shape (2, bands, rows, columns) into `file`, which will replace `path`."""
    kind = output_format(path)
    if kind == "npy":
        np.save(file, result.reshape(2, *source.values.shape))
    elif kind == "tif":
        write_bands(file, path, source.place, result.reshape(-1, *result.shape[2:]), source.legends)
    elif kind == "nc":
        _write_netcdf(file, source, result, reports)
    else:
        _write_csv(file, source, result)


def _write_netcdf(file: BinaryIO, source: Raster, result: Floats, reports: list["Report"]) -> None:
    from ..raster.filling import as_labelled
    from ..raster.labelled import SPREAD_LONG_NAME

    assert source.variable is not None
    filled = as_labelled(result, reports, source.labelled())
    filled.mean.attrs.pop("actual_range", None)
    filled.mean.attrs["ancillary_variables"] = "std noise"
    filled.std.attrs.setdefault("long_name", SPREAD_LONG_NAME)
    filled.noise.attrs["long_name"] = "standard deviation of the noise"
    write_variables(file, source.variable.surroundings, {"mean": filled.mean, "std": filled.std, "noise": filled.noise})


def _write_csv(file: BinaryIO, source: Raster, result: Floats) -> None:
    bands, rows, columns = np.indices(result.shape[1:])
    table: dict[str, Any] = {"band": bands + 1} if source.values.ndim > 2 else {}
    if source.axes:
        x, y = source.axes
        table |= {"x": x.coordinates()[columns], "y": y.coordinates()[::-1][rows]}
    else:
        table |= {"row": rows, "column": columns}
    table |= {"mean": result[0], "std": result[1]}
    lines = zip(*(column.ravel().tolist() for column in table.values()), strict=True)
    file.writelines(map(str.encode, csv_pieces(table, lines)))
