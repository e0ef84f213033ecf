"""`fill`, on arrays and DataArrays."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._base.arrays import Floats
from .._base.gaps import warn_of_image, warn_of_usual_nodata
from .._base.warn import warn
from ..models.domains.axes import direction_of, is_data_array
from .arguments import as_bands, as_cells, as_mask, as_settings
from .bands import Report, fill_bands
from .labelled import Labelled
from .planes import MEANING_OF_A_MASK
from .results import Filled, UnfilledWarning
from .scene import Booleans

if TYPE_CHECKING:
    from xarray import DataArray


def fill(
    raster: "ArrayLike | DataArray",
    model: Literal["plate", "matern"] = "plate",
    mask: "ArrayLike | DataArray | None" = None,
    max_distance: float | None = None,
    keep_observed: bool = False,
    tile: int | None = None,
    spacing: ArrayLike | Literal["auto"] = 1,
    *,
    progress: bool | None = None,
) -> Filled[Any]:
    """Fill a raster's gaps by kriging, with a standard deviation for each cell.

    Each band is a surface plus independent noise, whose hyperparameters are those with the most evidence. For n cells
    it costs 5 to 20 factorisations of O(n^1.5) flops, and 2 kB for a cell under the plate or 10 under "matern". In
    tiles the time is linear in n, and the memory is the result's and one tile's.

    Parameters
    ----------
    raster : array_like or DataArray, shape (..., rows, columns)
        The cells, with NaN or a masked entry in each gap. Leading axes are bands, each filled by itself, and a single
        axis is one row. A DataArray's dimensions may be in any order if their names tell, and its axes may descend.
    model : {"plate", "matern"}
        A thin plate, or a linear trend plus Matérn fields of smoothness 2 on the cells, on every fifth and on every
        25th. The plate continues slopes, which suits small gaps. "matern" suits large ones, such as clouds.
    mask : bool array_like or DataArray, optional
        True for the cells to fill or use, in the shape of the raster or of one band. The others' data are ignored,
        and they are NaN in the result.
    max_distance : float, optional
        Gaps that are farther than this from all data, in the units of `spacing`, stay NaN.
    keep_observed : bool
        Whether cells with data keep their values, with the noise as their `std`. By default they are smoothed.
    tile : int, optional
        Work in tiles of at most this many cells on a side, before their overlap. That is an approximation, and the
        result's `seam` measures it. With `keep_observed`, only the surroundings of gaps are worked on.
    spacing : float, two floats or "auto"
        The step from row to row and from column to column. "auto" takes both from a DataArray's coordinates.
    progress : bool, optional
        Whether tiles show a progress bar. By default they do if standard error is a terminal.

    Returns
    -------
    Filled
        The `mean`, `std` and `noise`, as arrays, or as DataArrays with the raster's coordinates and attributes. The
        name of `std` ends in "std", and its `long_name` and `standard_name` say what it is.

    Raises
    ------
    InvalidInputError
        If an argument is wrong, a cell is infinite, or no band has enough data.
    TooLargeError
        If one factor can't fit in memory. Tiles need less.

    Warns
    -----
    SeamWarning
        If a tile can't overlap as far as it should, or two disagree by more than 0.1 standard deviations.
    UnfilledWarning
        If a band has too few data, or a connected part of the mask has for the plate, or the mask leaves out every gap.
    AmbiguousInputWarning
        If a usual marker of gaps, such as −9999, is taken as data, or the last axis may hold an image's colours.

    Notes
    -----
    **Data.** A band needs at least five cells with data, not all on one line. The plate ends at a mask's edge,
    and doesn't reach from one connected part to another. The Matérn fields go on beneath the cells that are left out,
    the fine one for eight cells. So a thin mask costs far more than its own cells would.

    **Hyperparameters.** The Matérn model starts from a fit to the empirical variogram, and maximises the restricted
    likelihood under weak priors around that start. Beyond 512² cells, it takes its hyperparameters from three windows
    of about 320² cells, and its trend by least squares. In tiles the plate uses windows too. They are spread over the
    places that are to be filled.

    **DataArrays.** The rows and columns are the dimensions with names such as `y`, `x`, `lat` and `lon`, or with the CF
    attribute `axis`. Failing that, they are the last two that aren't bands or times. `spacing` follows their order in
    the array, and "auto" needs evenly spaced coordinates. A mask that is a DataArray is matched by its coordinates. An
    array that still has `scale_factor` or `add_offset` is unpacked first. The attributes `_FillValue`,
    `missing_value`, `nodata` and `valid_range` mark gaps. A range may outlive arithmetic on the array, so for floats
    that don't come straight from a file, cells outside it draw a warning.

    **Tiles.** A tile reaches past each seam by the widest gap there, plus eight smoothing lengths of the plate or two
    ranges. The smoothing length is (precision · noise²)^¼ for unit cells, and longer where data are sparse. With its
    overlap, a tile has at most about 850² cells, or 1.5 times its own side, and fewer if memory is short.

    Examples
    --------
    >>> import numpy as np, sparsegmrf as sg
    >>> rows, columns = np.indices((12, 16))
    >>> heights = np.sin(rows / 4) + np.cos(columns / 5)
    >>> gappy = np.where(np.hypot(rows - 6, columns - 8) < 2, np.nan, heights)
    >>> filled = sg.raster.fill(gappy)
    >>> heights[6, 8].round(2).item(), filled.mean[6, 8].round(2).item()
    (0.97, 0.97)
    """
    labelled = Labelled(raster) if is_data_array(raster) else None
    cells = as_cells(labelled.array.values if labelled else raster)
    if labelled and isinstance(spacing, str) and spacing == "auto":
        spacing = labelled.spacing()
    settings = as_settings(model, max_distance, keep_observed, tile, spacing, progress)
    kept = as_mask(labelled.mask(mask) if labelled else mask, cells.shape)
    _warn_of_slips(cells, kept, labelled)
    leading = cells.shape[:-2]
    if labelled:
        result, reports = fill_bands(as_bands(cells), kept, settings, labelled.band_names())
        return as_labelled(result, reports, labelled)
    names = [f"raster{list(index)}" if index else "" for index in np.ndindex(leading)]
    result, reports = fill_bands(as_bands(cells), kept, settings, names)
    mean, std = result.reshape(2, *cells.shape)
    return _filled(mean, std, reports, lambda values, name: values.reshape(leading))


def _warn_of_slips(cells: Any, kept: Booleans | None, labelled: Labelled | None) -> None:
    if not (labelled and direction_of(labelled.array, labelled.array.dims[-1])):
        warn_of_image(cells.shape)
    stored = as_bands(labelled.stored.values if labelled and labelled.stored.dtype.kind in "iuf" else cells)
    used: Any = True
    if labelled or kept is not None:
        gaps = np.isnan(as_bands(cells))
        used = ~gaps if kept is None else kept & ~gaps
        if kept is not None and gaps.any() and used.any() and not (gaps & kept).any():
            warn(UnfilledWarning(f"The mask leaves out every gap, so none is filled. {MEANING_OF_A_MASK}"))
    warn_of_usual_nodata(stored, "set the cells that hold it to NaN.", used)


def as_labelled(result: Floats, reports: list[Report], labelled: Labelled) -> Filled[Any]:
    mean = labelled.like_cells(result[0])
    std = labelled.spread_like_cells(result[1])
    filled = _filled(mean, std, reports, labelled.like_bands)
    filled.noise.attrs = {key: value for key, value in mean.attrs.items() if key == "units"}
    return filled


def _filled(mean: Any, std: Any, reports: list[Report], by_band: Callable[[Floats, str], Any]) -> Filled[Any]:
    noise = by_band(np.array([report.noise for report in reports]), "noise")
    hyperparameters = {
        name: by_band(np.array([report.hyperparameters[name] for report in reports]), name)
        for name in reports[0].hyperparameters
    }
    return Filled(mean, std, noise, hyperparameters, max(report.seam for report in reports))
