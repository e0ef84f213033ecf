"""A point pattern as rows of Poisson counts, for a log-Gaussian Cox process."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._tables.guard import using_pandas
from ..errors import InvalidInputError
from ..models.domains import Grid, Mesh
from ..models.domains.cells import tally
from ..models.domains.geometries import Shape, crs_of, shared_crs


def point_counts(points: ArrayLike, domain: Mesh | Grid, window: Shape | None = None) -> pd.DataFrame:
    """Count points in the cell of each node, and measure how much of that cell was observed.

    If the points are a Poisson process of intensity exp η(s), then count ~ Poisson(area · exp η) in each cell, with η
    taken at the cell's node. So the rows can be fitted with ``family="poisson"`` and ``exposure="area"``. On a mesh, a
    vertex's cell is a third of each of its triangles. For m points, n nodes and a window of c corners, it costs about
    O((m + n + c) log n). A window or the sphere needs the extra "geo".

    Parameters
    ----------
    points : array_like or DataFrame of shape (m, 2), or GeoSeries
        The places of the events. There may be none.
    domain : Mesh or Grid
        Whose cells to count in. On a grid of one or three dimensions, the points have as many coordinates.
    window : shapely Polygon or MultiPolygon, GeoSeries or GeoDataFrame, optional
        Where events would have been seen. Only its part within the domain counts. The default is a mesh's `inside`
        triangles, or a grid's kept cells. On the sphere, its edges are straight in longitude and latitude, and one
        that crosses the date line runs from, say, 170 to 190. If it lies in the shape of `Mesh.within`, the slivers
        that simplifying left on land go to the nearest node in water.

    Returns
    -------
    pandas.DataFrame
        A row for each node whose cell overlaps the window, under the node's number. The columns are the node's
        coordinates `x` and `y`, the `count`, and the exact `area` of the overlap. A node may itself lie just outside
        the window. On the sphere, `x` and `y` are longitude and latitude, and `area` is in the radius's unit, squared.
        On a grid from `from_xarray`, they follow the names of its dimensions.

    Raises
    ------
    InvalidInputError
        If a point is outside the window or the domain. The message names the first such point.

    Examples
    --------
    >>> import shapely, sparsegmrf as sg
    >>> grid = sg.models.Grid((2, 2), origin=0.5)
    >>> window = shapely.Polygon([(0, 0), (2, 0), (0, 2)])
    >>> sg.inference.point_counts([[0.2, 0.3], [0.6, 0.9], [1.2, 0.1]], grid, window)
            x    y  count  area
    node
    0     0.5  0.5      2   1.0
    1     0.5  1.5      0   0.5
    2     1.5  0.5      1   0.5
    """
    if not isinstance(domain, Mesh | Grid):
        raise InvalidInputError(f"domain must be a Mesh or a Grid, not a {type(domain).__name__}.")
    shared_crs(crs_of(window), crs_of(points), "the window", "points")
    counts, areas = tally(points, domain, window)
    nodes = np.flatnonzero(areas)
    names = list("xyz"[: domain.dimension])
    axes = np.argsort(domain._column_order(names))
    columns = dict(zip(names, domain.coordinates[nodes].T[axes], strict=True))
    with using_pandas():
        return pd.DataFrame(columns | {"count": counts[nodes], "area": areas[nodes]}, pd.Index(nodes, name="node"))
