"""Meshes: their triangles and their coasts, and the sphere as a map in longitude and latitude."""

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Integers
from ..errors import InvalidInputError
from ..models.domains import Mesh
from .canvas import axes, matplotlib

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def mesh(mesh: Mesh, *, ax: "Axes | None" = None, central_longitude: float = 0.0, **style: Any) -> "Axes":
    """Draw a mesh's edges and its coast, and shade the triangles that are not inside.

    Parameters
    ----------
    mesh : Mesh
        The mesh to draw. The sphere is drawn in longitude and latitude, where a triangle on the map's edge appears at
        both sides, and a pole is drawn out into the top or the bottom edge.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure's.
    central_longitude : float, default 0
        The middle of a map of the sphere, in degrees. With 180, data across the date line are in one piece.
    **style
        Passed to matplotlib's `triplot`, such as `color` or `linewidth`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> from matplotlib.figure import Figure
    >>> sg.plot.mesh(sg.models.Mesh.sphere(2000), ax=Figure().subplots()).get_xlabel()
    'longitude'
    """
    if not isinstance(mesh, Mesh):
        raise InvalidInputError(f"mesh must be a Mesh, not a {type(mesh).__name__}.")
    centre = as_centre(central_longitude, mesh)
    places, triangles, _ = _layout(mesh, centre)
    ax = axes(ax)
    if not mesh.inside.all():
        land = places[triangles[~mesh.inside]]
        ax.add_collection(matplotlib("collections").PolyCollection(land, facecolor="0.88", edgecolor="face"))
    style = matplotlib("cbook").normalize_kwargs(style, matplotlib("lines").Line2D)
    style = {"color": "0.55", "linewidth": 0.4} | style
    ax.triplot(*places.T, triangles, **style)
    _finish(ax, mesh, centre)
    return ax


def as_centre(longitude: Any, on: Any) -> float:
    if not isinstance(longitude, Real) or not abs(float(longitude)) <= 360:
        raise InvalidInputError(f"central_longitude must be a number from -360 to 360, not {longitude!r}.")
    if longitude and getattr(on, "_sphere", None) is None:
        raise InvalidInputError("central_longitude is for Mesh.sphere. Other places are drawn at their coordinates.")
    return float(longitude)


def shade(values: Floats, mesh: Mesh, ax: "Axes | None", outside: bool, style: dict[str, Any], centre: float) -> Any:
    """Colour the triangles by the values at their vertices, and return the artist."""
    places, triangles, nodes = _layout(mesh, centre)
    values = values[nodes]
    blank = ~np.isfinite(values)[triangles].all(axis=1)
    is_cropped = not outside and not mesh.inside.all()
    if is_cropped:
        blank |= ~mesh.inside
        # Hidden values must not stretch the colour scale.
        values = np.where(_is_used(triangles[mesh.inside], len(values)), values, np.nan)
    ax = axes(ax)
    shown = ax.dataLim.frozen()
    triangulation = matplotlib("tri").Triangulation(*places.T, triangles, blank)
    style = {"shading": "gouraud"} | style
    artist = ax.tripcolor(triangulation, values, **style)
    if is_cropped:
        ax.dataLim.set(shown)
        ax.update_datalim(places[triangles[mesh.inside].ravel()])
    _finish(ax, mesh, centre)
    return artist


def _layout(mesh: Mesh, centre: float) -> tuple[Floats, Integers, Integers]:
    """Points on the page, triangles among them, and the node of each point."""
    if mesh._sphere is None:
        return mesh.vertices, mesh.triangles, np.arange(mesh.n)
    corners, nodes = mesh._sphere.unrolled(centre)
    places, first, numbers = np.unique(corners.reshape(-1, 2), axis=0, return_index=True, return_inverse=True)
    return places, numbers.reshape(-1, 3), nodes.ravel()[first]


def _is_used(triangles: Integers, n: int) -> NDArray[np.bool_]:
    return np.bincount(triangles.ravel(), minlength=n) > 0


def _finish(ax: "Axes", mesh: Mesh, centre: float) -> None:
    ax.set_aspect("equal")
    if mesh._sphere is not None:
        meridians = [tick for tick in range(-540, 541, 60) if abs(tick - centre) <= 180]
        ax.set(xticks=meridians, yticks=range(-90, 91, 30), xlabel="longitude", ylabel="latitude")
        ax.set(xlim=(centre - 180, centre + 180), ylim=(-90, 90))
    elif mesh._ends_at_coast or not mesh.inside.all():
        lines = mesh.vertices[_coast(mesh)]
        ax.add_collection(matplotlib("collections").LineCollection(lines, color="black", linewidth=0.8, zorder=2.1))
        ax.autoscale_view()


def _coast(mesh: Mesh) -> Integers:
    """The edges that belong to just one inside triangle, as pairs of vertices."""
    triangles = mesh.triangles[mesh.inside]
    following = triangles[:, [1, 2, 0]]
    edges = np.minimum(triangles, following) * mesh.n + np.maximum(triangles, following)
    distinct, counts = np.unique(edges, return_counts=True)
    return np.column_stack(np.divmod(distinct[counts == 1], mesh.n))
