"""A field's mean and standard deviation, or any values, on a grid, a mesh or a map of regions."""

from collections.abc import Hashable
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from .._base.arrays import Integers, as_floats
from .._base.labels import as_labels
from ..errors import InvalidInputError
from ..gmrf import GMRF
from ..models.domains import Grid
from .maps import View, draw, is_line
from .placing import Part, Places, place

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def mean(
    field: GMRF,
    on: Places,
    *,
    ax: "Axes | None" = None,
    part: Part = None,
    ids: Hashable = None,
    section: tuple[int, int] | None = None,
    transpose: bool = False,
    colorbar: bool = True,
    outside: bool = True,
    central_longitude: float = 0.0,
    band: float | None = 0.95,
    **style: Any,
) -> "Axes":
    """Draw a field's mean.

    Nodes that the field was conditioned on show their given values.

    Parameters
    ----------
    field : GMRF
        The field to draw.
    on : Domain or GeoDataFrame
        Where to draw. A grid of one dimension gives a line. One of two gives an image with axis 0 down and axis 1
        across, as a raster is read. A mesh gives shaded triangles with its coast, and any other domain with two
        coordinates a dot at each node. A GeoDataFrame's polygons are matched to the labels by its index.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure's.
    part : hashable, or a list of them for a part within a part, optional
        Draw the nodes labelled (part, …), such as "b" of a BYM2, a Stack's part or one time of a Kronecker product.
    ids : hashable, optional
        The GeoDataFrame's column to match, instead of its index.
    section : (int, int), optional
        The axis and the index of the one layer of a grid to draw. A grid of three dimensions needs it.
    transpose : bool, default False
        Whether to draw axis 0 across and axis 1 up, for a grid whose coordinates are (x, y).
    colorbar : bool, default True
        Whether to add a colour bar.
    outside : bool, default True
        Whether to draw a mesh's triangles that are not `inside`, such as land and the margin.
    central_longitude : float, default 0
        The middle of a map of the sphere, in degrees. With 180, data across the date line are in one piece.
    band : float or None, default 0.95
        Around a line, the probability of the pointwise interval. It costs the field's variances, which None spares.
    **style
        Passed to matplotlib's `plot`, `imshow`, `tripcolor`, `scatter` or `PolyCollection`, such as `cmap` or `vmin`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> from matplotlib.figure import Figure
    >>> field = sg.GMRF([[2, -1, 0], [-1, 2, -1], [0, -1, 2]]).condition([0], [3.0])
    >>> ax = sg.plot.mean(field, sg.models.Grid(3), ax=Figure().subplots())
    >>> ax.lines[0].get_ydata()
    array([3., 2., 1.])
    """
    if band is not None and not (isinstance(band, Real) and 0 < band < 1):
        raise InvalidInputError(f"band must be a probability between 0 and 1, or None, not {band!r}.")
    at = _place_field(field, on, part, ids)
    view = View(ax, section, transpose, colorbar, outside, style, central_longitude)
    half_band = None
    if band is not None and is_line(on, view):
        half_band = ndtri((1 + band) / 2) * field.expand(field.std(), fill=0)[at]
    return draw(field.expand(field.mean())[at], on, view, "mean", half_band)


def std(
    field: GMRF,
    on: Places,
    *,
    ax: "Axes | None" = None,
    part: Part = None,
    ids: Hashable = None,
    section: tuple[int, int] | None = None,
    transpose: bool = False,
    colorbar: bool = True,
    outside: bool = True,
    central_longitude: float = 0.0,
    **style: Any,
) -> "Axes":
    """Draw a field's standard deviation, which is 0 where it was conditioned.

    Parameters
    ----------
    field : GMRF
        The field to draw.
    on : Domain or GeoDataFrame
        Where to draw. A grid of one dimension gives a line. One of two gives an image with axis 0 down and axis 1
        across, as a raster is read. A mesh gives shaded triangles with its coast, and any other domain with two
        coordinates a dot at each node. A GeoDataFrame's polygons are matched to the labels by its index.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure's.
    part : hashable, or a list of them for a part within a part, optional
        Draw the nodes labelled (part, …), such as "b" of a BYM2, a Stack's part or one time of a Kronecker product.
    ids : hashable, optional
        The GeoDataFrame's column to match, instead of its index.
    section : (int, int), optional
        The axis and the index of the one layer of a grid to draw. A grid of three dimensions needs it.
    transpose : bool, default False
        Whether to draw axis 0 across and axis 1 up, for a grid whose coordinates are (x, y).
    colorbar : bool, default True
        Whether to add a colour bar.
    outside : bool, default True
        Whether to draw a mesh's triangles that are not `inside`, such as land and the margin.
    central_longitude : float, default 0
        The middle of a map of the sphere, in degrees. With 180, data across the date line are in one piece.
    **style
        Passed to matplotlib's `plot`, `imshow`, `tripcolor`, `scatter` or `PolyCollection`, such as `cmap` or `vmin`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np, sparsegmrf as sg
    >>> from matplotlib.figure import Figure
    >>> ax = sg.plot.std(sg.GMRF(np.diag([1, 4, 16, 100])), sg.models.Grid((2, 2)), ax=Figure().subplots())
    >>> ax.images[0].get_array().tolist()
    [[1.0, 0.5], [0.25, 0.1]]
    """
    at = _place_field(field, on, part, ids)
    view = View(ax, section, transpose, colorbar, outside, style, central_longitude)
    if not is_line(on, view):
        style.setdefault("cmap", "magma")
    return draw(field.expand(field.std(), fill=0)[at], on, view, "standard deviation")


def values(
    values: ArrayLike,
    on: Places,
    *,
    ax: "Axes | None" = None,
    part: Part = None,
    ids: Hashable = None,
    section: tuple[int, int] | None = None,
    transpose: bool = False,
    colorbar: bool = True,
    outside: bool = True,
    central_longitude: float = 0.0,
    **style: Any,
) -> "Axes":
    """Draw any values, such as data or a draw, and leave NaN blank.

    Parameters
    ----------
    values : array_like of shape (n,), or pandas.Series
        An array is in the order of the nodes or the rows of `on`, or on a grid may be a whole raster. A Series is
        matched by its index, as a field is by its labels, and its name labels the colour bar.
    on : Domain or GeoDataFrame
        Where to draw. A grid of one dimension gives a line. One of two gives an image with axis 0 down and axis 1
        across, as a raster is read. A mesh gives shaded triangles with its coast, and any other domain with two
        coordinates a dot at each node. A GeoDataFrame's polygons are matched to the labels by its index.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure's.
    part : hashable, or a list of them for a part within a part, optional
        Draw the nodes labelled (part, …), such as "b" of a BYM2, a Stack's part or one time of a Kronecker product.
    ids : hashable, optional
        The GeoDataFrame's column to match, instead of its index.
    section : (int, int), optional
        The axis and the index of the one layer of a grid to draw. A grid of three dimensions needs it.
    transpose : bool, default False
        Whether to draw axis 0 across and axis 1 up, for a grid whose coordinates are (x, y).
    colorbar : bool, default True
        Whether to add a colour bar.
    outside : bool, default True
        Whether to draw a mesh's triangles that are not `inside`, such as land and the margin.
    central_longitude : float, default 0
        The middle of a map of the sphere, in degrees. With 180, data across the date line are in one piece.
    **style
        Passed to matplotlib's `plot`, `imshow`, `tripcolor`, `scatter` or `PolyCollection`, such as `cmap` or `vmin`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Notes
    -----
    These rules hold for `mean` and `std` too.

    A GeoDataFrame's ids match the labels also as a number matches text, such as 2 and "02", so long as that is one to
    one. Every row needs a value. Values without a row are left out, so a part of the frame draws a part of the map.
    Longitude and latitude are drawn in proportion.

    A domain needs one value for each node. Labels 0 to n − 1 are taken as those nodes, in whatever order they come, and
    any others count by position. Numbers or dates that neither rise nor fall give a warning. For vector nodes, draw one
    component at a time, as in ``values(field.by_node(field.mean())[:, 0], on)``.

    A grid from `Grid.from_xarray` with names such as lat and lon has north at the top. `section` draws a row or a
    column of a grid of two dimensions as a line. On a mesh, ``shading="flat", edgecolor="white"`` shows the edges, and
    ``outside=False`` also fits the colours and the view to what is left. The sphere is a map of all longitudes, from
    pole to pole. On any other domain, ``s=`` sets the dots' size.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> from matplotlib.figure import Figure
    >>> grid = sg.models.Grid((2, 2), mask=[[True, False], [True, True]])
    >>> sg.plot.values([1, 2, 3], grid, ax=Figure().subplots()).images[0].get_array().tolist()
    [[1.0, None], [2.0, 3.0]]
    """
    if isinstance(values, GMRF):
        raise InvalidInputError("values must be numbers. A field is drawn by sparsegmrf.plot.mean or std.")
    array = as_floats(values, "values")
    labels = None
    name = None
    if isinstance(on, Grid) and on.dimension > 1 and array.ndim == on.dimension:
        array = on.from_raster(values)
    elif array.ndim != 1:
        raise InvalidInputError(f"values must have one dimension, but their shape is {array.shape}.")
    elif hasattr(getattr(values, "index", None), "dtype"):
        series: Any = values
        # A table's own column needs no matching, and its index may repeat.
        is_own = part is None and ids is None and series.index.equals(getattr(on, "index", None))
        labels = None if is_own else as_labels(series.index, "The labels in the index")
        name = series.name
    at = place(labels, len(array), on, part, ids)
    view = View(ax, section, transpose, colorbar, outside, style, central_longitude)
    return draw(np.where(np.isfinite(array), array, np.nan)[at], on, view, "" if name is None else str(name))


def _place_field(field: Any, on: Places, part: Part, ids: Hashable) -> Integers:
    """For each place in `on`, its position in what `field.expand` returns."""
    if not isinstance(field, GMRF):
        raise InvalidInputError(
            f"field must be a GMRF, not a {type(field).__name__}. Numbers are drawn by sparsegmrf.plot.values."
        )
    labels = field._history.prior.precision.labels
    return place(labels, len(labels), on, part, ids)
