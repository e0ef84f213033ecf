"""A raster's place, carried between a GeoTIFF's georeference and a DataArray's coordinates.

A transform becomes the coordinates x and y and back, and the CRS travels as the grid mapping's `crs_wkt`. What the
other format can't hold stops the command before the work: a rotated transform or control points one way, and uneven
coordinates or a projection without `crs_wkt` the other. A list of points lies at its coordinates, without a CRS.
"""

from typing import Any

import numpy as np

from .._base.arrays import Floats
from .._base.extras import import_extra
from ..errors import InvalidInputError
from ._geotiff import Georeference, parse_crs


def has_transform(place: Georeference) -> bool:
    return place.transform != Georeference().transform


def spacing_of(place: Georeference) -> Floats:
    """The distances from row to row and from column to column."""
    if not has_transform(place):
        raise InvalidInputError(
            "--spacing is auto, but the raster has no transform or coordinates. Give it as numbers."
        )
    a, b, _, d, e, _ = place.transform
    return np.hypot([b, a], [e, d])


def as_data_array(values: Floats, place: Georeference) -> Any:
    """The cells at the coordinates x and y of their centres, with the CRS as GDAL and rioxarray look for it."""
    xarray = import_extra("xarray", "xarray", "NetCDF")
    a, b, left, d, e, top = place.transform
    if b or d or place.control_points or place.rpcs or place.geolocation:
        raise InvalidInputError(
            "NetCDF's coordinates can't keep a rotated transform, control points, RPCs or geolocation arrays. Choose "
            "an --output that ends in .tif, .npy or .csv."
        )
    array = xarray.DataArray(values, dims=("band", "y", "x")[-values.ndim :])
    if values.ndim == 3:
        array.coords["band"] = np.arange(1, len(values) + 1)
    if has_transform(place):
        array.coords["y"] = "y", top + e * (np.arange(values.shape[-2]) + 0.5), {"axis": "Y"}
        array.coords["x"] = "x", left + a * (np.arange(values.shape[-1]) + 0.5), {"axis": "X"}
    if place.crs:
        text = place.crs.to_wkt(version="WKT2_2019")
        array.coords["spatial_ref"] = (), 0, {"crs_wkt": text, "spatial_ref": text}
        array.encoding["grid_mapping"] = "spatial_ref"
    return array


def as_georeference(array: Any) -> Georeference:
    """The place of a DataArray whose rows and columns come last."""
    from ..models.domains.axes import Axes, direction_of

    dimensions = array.dims[-2:]
    if len(dimensions) < 2 or not all(name in array.coords for name in dimensions):
        if curved := [name for name, values in array.coords.items() if values.ndim == 2 and values.dims == dimensions]:
            raise InvalidInputError(
                f"The coordinate {curved[0]!r} varies along both rows and columns, so a GeoTIFF can't keep it. Choose "
                "an --output that ends in .nc."
            )
        return Georeference()
    axes = Axes(array, dimensions)
    try:
        down, across = axes.steps().tolist()
    except InvalidInputError as error:
        raise InvalidInputError(f"{error} Or choose an --output that ends in .nc.") from None
    first, second = (axes.origins() - axes.steps() / 2).tolist()
    transform = (across, 0.0, second, 0.0, down, first)
    if direction_of(array, dimensions[0]) == "X":
        transform = (0.0, down, first, across, 0.0, second)
    mapping = array.coords.get(array.encoding.get("grid_mapping"))
    attributes = {} if mapping is None else mapping.attrs
    text = attributes.get("crs_wkt", attributes.get("spatial_ref"))
    if mapping is not None and text is None and attributes.get("grid_mapping_name") != "latitude_longitude":
        raise InvalidInputError(
            f"The grid mapping {mapping.name} has no crs_wkt, so a GeoTIFF can't keep it. Choose an --output that ends "
            "in .nc."
        )
    return Georeference(None if text is None else parse_crs(text), transform)
