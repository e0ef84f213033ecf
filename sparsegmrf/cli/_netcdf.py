"""NetCDF, through xarray: one variable with all its gaps, and a result on the same coordinates.

The result also keeps the cell bounds and the grid mapping.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from .._base.extras import import_extra
from .._base.gaps import marked_by, warn_of_usual_nodata, with_gaps
from ..errors import GMRFError, InvalidInputError

_CLASSIC = (b"CDF\x01", b"CDF\x02")


class Variable(NamedTuple):
    """A DataArray, and a Dataset of what goes with it: the file's attributes, and the bounds of its cells."""

    array: Any
    surroundings: Any


def read_variable(path: Path, name: str | None, flag: str) -> Variable:
    """Open a variable as it is stored, without reading its cells. `flag` is the one that chooses it."""
    with path.open("rb") as file:
        start = file.read(4)
    with _refusing_damage(), _xarray() as xarray:
        # The NetCDF library would take what is missing from a classic file that is cut short for zeros.
        engine = "scipy" if start in _CLASSIC else None
        options = {"decode_times": False, "decode_timedelta": False, "decode_coords": "all"}
        with xarray.open_dataset(path, engine=engine, mask_and_scale=False, **options) as dataset:
            array = dataset[_chosen(dataset, name, flag)]
            bounds = [coordinate.encoding.get("bounds") for coordinate in array.coords.values()]
            kept = {*array.coords, *bounds}
            surroundings = dataset.drop_vars([other for other in dataset.variables if other not in kept]).load()
            return Variable(array, surroundings)


def load_cells(array: Any, nodata: float | None) -> Any:
    """The array unpacked, with NaN wherever the CF conventions or `nodata` mark a gap."""
    from ..raster.marks import VALID, decoded

    with _refusing_damage(), _xarray():
        try:
            stored = array.load().values
        finally:
            array.close()
        result = decoded(array)
        values = with_gaps(result.values, None)
    if nodata is not None:
        values[marked_by(stored, nodata)] = np.nan
    warn_of_usual_nodata(stored, where=~np.isnan(values))
    result = result.copy(deep=False, data=values)
    result.attrs = {key: value for key, value in result.attrs.items() if key not in VALID}
    return result


def write_variables(file: BinaryIO, surroundings: Any, variables: dict[str, Any]) -> None:
    with _xarray() as xarray:
        # A band that was chosen from several has become a scalar coordinate, which the variables bring along.
        chosen = [name for name in surroundings.dims if variables["mean"].coords.get(name, np.empty(0)).ndim == 0]
        dataset = xarray.Dataset(variables, attrs=surroundings.attrs)
        others = surroundings.drop_dims(chosen).coords
        dataset = dataset.assign_coords({name: others[name].variable for name in others if name not in dataset.coords})
        for coordinate in dataset.coords.values():
            if coordinate.encoding.get("bounds") not in dataset.coords:
                coordinate.encoding.pop("bounds", None)
            # CF allows a coordinate no gaps, but xarray would give it a fill value.
            if "_FillValue" not in coordinate.attrs:
                coordinate.encoding["_FillValue"] = None
        # The NetCDF library writes only by name.
        dataset.to_netcdf(file.name)


def _chosen(dataset: Any, name: str | None, flag: str) -> Any:
    numeric = {key: array for key, array in dataset.data_vars.items() if array.ndim and array.dtype.kind in "biuf"}
    choices = [key for key, array in numeric.items() if array.ndim > 1] or list(numeric)
    listed = ", ".join(map(str, choices))
    if not choices:
        raise InvalidInputError("it has no variable with rows and columns of numbers.")
    if name is None and len(choices) > 1:
        raise InvalidInputError(f"it has several variables: {listed}. Choose one with {flag}.")
    if name is not None and name not in numeric:
        raise InvalidInputError(f"{flag} is {name}, but its rasters are: {listed}.")
    return choices[0] if name is None else name


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (GMRFError, MemoryError):
        raise
    except Exception as error:  # each backend has errors of its own
        cause = str(error).partition(". ")[0].partition("\n")[0]
        raise InvalidInputError(f"it is cut short, damaged or no NetCDF file ({cause}).") from None


@contextmanager
def _xarray() -> Iterator[Any]:
    xarray = import_extra("xarray", "xarray", "NetCDF")
    with warnings.catch_warnings():
        # NumPy itself ignores this of compiled modules, and the others are remarks on what is read as CF says.
        warnings.filterwarnings("ignore", "numpy.ndarray size changed")
        warnings.simplefilter("ignore", xarray.SerializationWarning)
        warnings.filterwarnings("ignore", r"Variable\(s\) referenced in")
        yield xarray
