"""GeoTIFF, through rasterio: bands with all their gaps, and a result that lies exactly where they did.

The result keeps the input's CRS with its vertical part, its transform or ground control points, its RPCs, and whether a
value stands for an area or a point. That georeference is tried before the work. Several bands keep their names or
numbers. The sidecar files of a former result are removed, with a message.
"""

import json
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from xml.etree import ElementTree

import numpy as np

from .._base.arrays import Floats
from .._base.extras import import_extra
from .._base.files import replacing
from .._base.gaps import marked_by
from ..errors import InvalidInputError
from ._terminal import tell

# GDAL looks beside a file for its georeference, overviews and mask, and trusts them above the file itself.
_SIDECARS = (".aux.xml", ".ovr", ".msk")
_NO_TRANSFORM = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
# Tags hold some numbers as text of 15 digits, and the half cell of a point raster is added and taken off again.
_ROUNDING = 1e-9


class Georeference(NamedTuple):
    """Where a raster lies. `is_point` says that a value belongs to its cell's centre, and not to its area."""

    crs: Any = None
    transform: tuple[float, ...] = _NO_TRANSFORM
    control_points: tuple[Any, ...] = ()
    rpcs: Any = None
    is_point: bool = False
    geolocation: tuple[tuple[str, str], ...] = ()


class Legend(NamedTuple):
    """What a band's values are. Either part may be empty."""

    name: str
    unit: str


class Band(NamedTuple):
    """The cells as they are stored, with the gaps masked. Their values are scale · cells + offset."""

    cells: Any
    scale: float
    offset: float
    legend: Legend


def read_bands(
    path: Path, band: Any, choose: Callable[[tuple[int, ...], Any], range]
) -> tuple[list[Band], Georeference]:
    """Read one band or "all" but alpha. `choose` checks the raster's shape, and returns the numbers of the bands."""
    with _rasterio() as rasterio:
        try:
            # Other drivers, such as that of virtual rasters, would follow links to other files and hosts.
            with rasterio.open(path, driver="GTiff") as source:
                alphas = [k for k in source.indexes if source.colorinterp[k - 1].name == "alpha"]
                others = [k for k in source.indexes if k not in alphas]
                if band is None and len(others) == 1:
                    band = others[0]
                chosen = choose((source.count, source.height, source.width), band)
                indexes = others if band == "all" and others else chosen
                if source.subdatasets:
                    tell(f"{path.name} holds {len(source.subdatasets)} images, and only the first is read")
                bands = []
                for index in indexes:
                    cells = _masked_cells(source, index, [] if index in alphas else alphas)
                    legend = Legend(source.descriptions[index - 1] or "", source.units[index - 1] or "")
                    bands.append(Band(cells, source.scales[index - 1], source.offsets[index - 1], legend))
                return bands, _georeference(source)
        except rasterio.errors.RasterioError as error:
            raise InvalidInputError(f"it is cut short, damaged or no GeoTIFF ({error.__cause__ or error}).") from None


def _masked_cells(source: Any, index: int, alphas: list[int]) -> Any:
    """A band's cells, masked wherever the file marks a gap in any way.

    GDAL's own mask follows only one of those ways, and knows only an alpha band of integers.
    """
    cells = source.read(index)
    is_all_valid = [flag.name for flag in source.mask_flag_enums[index - 1]] == ["all_valid"]
    gaps = np.zeros(cells.shape, bool) if is_all_valid else source.read_masks(index) == 0
    if (nodata := source.nodatavals[index - 1]) is not None:
        gaps |= marked_by(cells, nodata)
    for alpha in alphas:
        gaps |= ~(source.read(alpha) > 0)
    # This tag gives a value for each band, and a gap is a cell that has them all.
    if len(joint := source.tags().get("NODATA_VALUES", "").split()) == source.count:
        gaps |= np.all([marked_by(source.read(k), float(value)) for k, value in enumerate(joint, 1)], axis=0)
    return np.ma.masked_array(cells, gaps)


def _georeference(source: Any) -> Georeference:
    points, points_crs = source.gcps
    transform = tuple(source.transform)[:6]
    if transform != _NO_TRANSFORM:
        # A GeoTIFF holds only one of the two, and GDAL places a raster by its transform if it has one.
        points = []
    return Georeference(
        crs=(points_crs if points else source.crs) or None,
        transform=transform,
        control_points=tuple((point.row, point.col, point.x, point.y, point.z or 0.0) for point in points),
        rpcs=source.rpcs,
        is_point=source.tags().get("AREA_OR_POINT", "").lower() == "point",
        geolocation=tuple(sorted(source.tags(ns="GEOLOCATION").items())),
    )


def parse_crs(text: str) -> Any:
    with _rasterio() as rasterio:
        try:
            return rasterio.CRS.from_wkt(text)
        except rasterio.errors.CRSError as error:
            raise InvalidInputError(f"The raster's crs_wkt can't be read ({error}). Write NetCDF.") from None


def require_writable(place: Georeference) -> None:
    """Try the georeference on a raster of one cell, so that the work isn't done in vain."""
    with _trial(place):
        pass


def write_bands(file: BinaryIO, path: Path, place: Georeference, bands: Floats, legends: Sequence[Legend] = ()) -> None:
    """Write the means and then the stds into the file that is to become `path`, and update the files beside it."""
    # GDAL writes by name. What it would put beside the file comes from the trial instead.
    with _rasterio() as rasterio, rasterio.Env(GDAL_PAM_ENABLED=False):
        _write(rasterio, Path(file.name), place, bands, legends)
    if os.fstat(file.fileno()).st_size < bands.nbytes:
        raise OSError(f"Cannot write {path}: GDAL stopped short. The disk may be full.")
    with _trial(place) as draft:
        for suffix in _SIDECARS:
            new = Path(f"{draft}{suffix}")
            old = Path(f"{path}{suffix}")
            if new.exists():
                with replacing(old) as sidecar:
                    sidecar.write(new.read_bytes())
                tell(f"a GeoTIFF can't hold all of this georeference, so keep {old} beside {path}")
            elif old.exists():
                old.unlink()
                tell(f"{old} is removed, as it described the former {path}")


@contextmanager
def _trial(place: Georeference) -> Iterator[Path]:
    """A GeoTIFF of one cell in a private folder. It is read back, since GDAL silently drops what it can't store."""
    with _rasterio() as rasterio, tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "draft.tif")
        _write(rasterio, draft, place, np.zeros((2, 1, 1)))
        if place.crs and not is_same_crs(place.crs, _read_back(rasterio, draft).crs):
            _put_in_sidecar(place, Path(f"{draft}.aux.xml"))
        if change := _first_change(place, _read_back(rasterio, draft)):
            raise InvalidInputError(
                f"A GeoTIFF can't keep the raster's {change}. Choose an --output that ends in .npy or .csv."
            )
        yield draft


def _write(rasterio: Any, path: Path, place: Georeference, bands: Floats, legends: Sequence[Legend] = ()) -> None:
    count, height, width = bands.shape
    # Bands that are stored one after another are written without GDAL's cache of blocks having to weave them.
    profile = {"crs": place.crs, "rpcs": place.rpcs, "interleave": "band", "nodata": np.nan}
    if place.transform != _NO_TRANSFORM:
        profile["transform"] = rasterio.Affine(*place.transform)
    # GDAL adds half a cell to a point raster's control points when it reads them, and again when it writes them.
    by_hand = place.is_point and bool(place.control_points)
    if place.control_points:
        shift = 0.5 if by_hand else 0.0
        point = rasterio.control.GroundControlPoint
        profile["gcps"] = [point(row - shift, column - shift, *where) for row, column, *where in place.control_points]
        profile["crs"] = place.crs or rasterio.CRS()
    with (
        rasterio.Env(GTIFF_POINT_GEO_IGNORE=True) if by_hand else rasterio.Env(),
        rasterio.open(path, "w", "GTiff", width, height, count, dtype="float64", **profile) as target,
    ):
        target.write(bands)
        legends = legends or [Legend("", "")] * (count // 2)
        names = [f" {legend.name or k}" for k, legend in enumerate(legends, 1)] if count > 2 else [""]
        target.descriptions = [f"{kind}{name}" for kind in ("mean", "std") for name in names]
        for index, legend in enumerate([*legends, *legends], 1):
            if legend.unit:
                target.set_band_unit(index, legend.unit)
            if legend.name:
                target.update_tags(index, source_band=legend.name)
        if place.is_point:
            target.update_tags(AREA_OR_POINT="Point")
        if place.geolocation:
            target.update_tags(ns="GEOLOCATION", **dict(place.geolocation))


def _read_back(rasterio: Any, path: Path) -> Georeference:
    with rasterio.open(path, driver="GTiff") as written:
        return _georeference(written)


def _put_in_sidecar(place: Georeference, path: Path) -> None:
    """Write the CRS into the .aux.xml file beside a GeoTIFF.

    GDAL does so by itself only for some of the systems that a GeoTIFF's keys can't express.
    """
    root = ElementTree.parse(path).getroot() if path.exists() else ElementTree.Element("PAMDataset")
    for old in root.findall("SRS"):
        root.remove(old)
    ElementTree.SubElement(root, "SRS").text = place.crs.to_wkt(version="WKT2_2019")
    if place.is_point:
        metadata = ElementTree.SubElement(root, "Metadata")
        ElementTree.SubElement(metadata, "MDI", key="AREA_OR_POINT").text = "Point"
    ElementTree.ElementTree(root).write(path, encoding="utf-8")


def is_same_crs(before: Any, after: Any) -> bool:
    if before is None or after is None:
        return before is after
    return bool(before == after or _with_sorted_axes(before) == _with_sorted_axes(after))


def _with_sorted_axes(crs: Any) -> Any:
    """The CRS with its axes in a fixed order, for comparing.

    A raster's x is the longitude whichever axis its CRS names first, and ArcGIS and GDAL differ in that.
    """

    def sort_axes(part: dict[str, Any]) -> dict[str, Any]:
        part.get("axis", []).sort(key=lambda axis: axis["direction"])
        return part

    description = json.loads(json.dumps(crs.to_dict(projjson=True)), object_hook=sort_axes)
    return type(crs).from_user_input(json.dumps(description))


def _first_change(before: Georeference, after: Georeference) -> str | None:
    kept = {
        "coordinate reference system": is_same_crs(before.crs, after.crs),
        "transform": _agree(before.transform, after.transform),
        "ground control points": _agree(before.control_points, after.control_points),
        "rational polynomial coefficients": _agree(_coefficients(before.rpcs), _coefficients(after.rpcs)),
        "AREA_OR_POINT": before.is_point == after.is_point,
        "geolocation arrays": before.geolocation == after.geolocation,
    }
    return next((part for part, is_kept in kept.items() if not is_kept), None)


def _coefficients(rpcs: Any) -> Any:
    """The rational polynomial coefficients as one vector, without the optional estimates of error."""
    if rpcs is None:
        return []
    return np.hstack([value for name, value in rpcs.to_dict().items() if not name.startswith("err_")])


def _agree(before: Any, after: Any) -> bool:
    return np.shape(before) == np.shape(after) and np.allclose(before, after, rtol=_ROUNDING, atol=_ROUNDING)


@contextmanager
def _rasterio() -> Iterator[Any]:
    rasterio = import_extra("rasterio", "raster", "GeoTIFF")
    # By default GDAL leaves out the vertical part of a compound CRS in a file of GeoTIFF 1.0.
    with warnings.catch_warnings(), rasterio.Env(GTIFF_REPORT_COMPD_CS=True):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        yield rasterio
