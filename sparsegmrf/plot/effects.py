"""A fitted effect, in the picture that suits it."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._base.dates import date_key
from .._base.labels import describe
from .._tables.guard import using_pandas
from ..errors import InvalidInputError
from ..inference import Fit, JointFit
from ..inference.formula.computed import Computed
from ..models.domains import Domain, Mesh
from .canvas import matplotlib
from .fields import values
from .intervals import MOST_NAMED, caterpillar, curve
from .level import site_shares, std_about_the_level
from .panels import Panels, given_panels, panels_for, plain, returned
from .pieces import Kind, Piece, pieces_of
from .placing import Places

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 12
# A curve that is defined between its sites is drawn through so many points.
_SMOOTH = 200
_COLUMNS = {"mean": "mean", "std": "standard deviation", "lower": "lower end", "upper": "upper end"}
# The table's extra column, and the label of its colour bar.
_RELATIVE = "std, with the level taken out"
# A cropped map reaches beyond the data by this share of their extent.
_BORDER = 0.08


def effect(
    fit: Fit | JointFit,
    name: str,
    on: Places | None = None,
    *,
    ax: Panels | None = None,
    ids: Hashable = None,
    panels: Sequence[Hashable] | None = None,
    column: str | None = None,
    **style: Any,
) -> Panels:
    """Draw one of a fit's effects with its uncertainty, on the scale of η.

    A spline or a series is a curve with the fit's pointwise interval. A field on a mesh or a grid is a map of its mean
    and one of its standard deviation, and so are regions if `on` gives their shapes. Other sites are groups, which get
    a dot and an interval each, in the order of their means. Correlated components get a panel each. A Kronecker product
    has a panel for each label of its other parts, such as a map for each year.

    A `Stack` has a panel for each part. A series is any effect whose prior joins each site to the next. Up to 40 groups
    are named.

    A mesh is drawn only within its coast, or else around the fitted rows, unless ``outside=True``. If over 80% of a
    field's variance at the data is that of its overall level, which trades off with the intercept, the second map is
    the standard deviation of the field less its average over the rows, and its colour bar says so. That costs a
    factorisation for each integration point. ``column="std"`` always draws the table's own.

    Parameters
    ----------
    fit : Fit or JointFit
        The fitted model.
    name : str
        A key of ``fit.effects``. For a joint or a delta fit it is "<response>.<effect>".
    on : GeoDataFrame or Domain, optional
        The regions' polygons, which are matched to the sites by its index. Or else a grid or a mesh that has a node for
        each site.
    ax : matplotlib.axes.Axes, or a list or an array of them, optional
        One for each panel. A single one for a map gets only the mean. The default is a new figure's.
    ids : hashable, optional
        The GeoDataFrame's column to match, instead of its index.
    panels : list, optional
        The labels of the panels to draw, such as some years, with a tuple where several parts pick a panel. The default
        is all, or 12 evenly spaced ones if there are more.
    column : {"mean", "std", "lower", "upper"}, optional
        What the maps show. Those of a product share their colours, and show the mean by default.
    **style
        Passed to matplotlib's `plot`, or for a map to `values`, such as `cmap` or `transpose`.

    Returns
    -------
    matplotlib.axes.Axes, or an array of them
        The axes that were drawn on.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> from matplotlib.figure import Figure
    >>> fit = sg.fit("y ~ (1 | site)", {"y": [11.0, 13.0, 1.0, 3.0, 6.0, 8.0], "site": list("aabbcc")})
    >>> ax = sg.plot.effect(fit, "site", ax=Figure().subplots())
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['b', 'c', 'a']
    """
    owner, own = _owner_of(fit, name)
    if column not in (None, *_COLUMNS):
        raise InvalidInputError(f"column must be one of {list(_COLUMNS)}, not {column!r}.")
    if ids is not None and on is None:
        raise InvalidInputError("ids names a column of a GeoDataFrame, so it needs on=.")
    with using_pandas():
        every = pieces_of(owner._view.design.effects[own], own, on, ids)
    pieces = _chosen(every, panels)
    are_maps = [piece.layout.kind == Kind.MAP for piece in pieces]
    if column is not None and not any(are_maps):
        raise InvalidInputError(f"column chooses what a map shows, but {name!r} is drawn with its mean and interval.")
    columns = [column or "mean"] * len(pieces)
    given = given_panels(ax)
    table = owner.effects[own]
    if are_maps == [True] and column is None and (given is None or len(given) > 1):
        pieces = pieces * 2
        columns = ["mean", "std"]
        if len(every) == 1 and (relative := std_about_the_level(owner, own)) is not None:
            table = table.assign(**{_RELATIVE: relative})
            columns[1] = _RELATIVE

    shares = site_shares(owner, own)
    is_shown = np.ones(len(table), bool)
    boxes = []
    for piece in pieces:
        is_used = sum(shares[other.rows] for other in every if other.layout is piece.layout) > 0
        is_shown[piece.rows], box = _window(piece.layout.places, is_used, style)
        boxes.append(box)
    count = len(pieces)
    across = count if count <= 3 else 2 if count == 4 else min(math.ceil(math.sqrt(count)), 4)
    drawn = panels_for(ax, count, across, _size_of(pieces))
    try:
        if all(are_maps) and len(set(columns)) == 1 and count > 1:
            _maps_in_one_scale(drawn, table, is_shown, pieces, columns[0], ids, style)
        else:
            for panel, piece, shown in zip(drawn, pieces, columns, strict=True):
                if piece.layout.kind == Kind.MAP:
                    visible = table[shown].iloc[piece.rows[is_shown[piece.rows]]]
                    _map(panel, table, piece, shown, ids, _colours(visible, shown, style))
                elif piece.layout.kind == Kind.CURVE:
                    _curve(panel, owner, own, piece, style)
                else:
                    _groups(panel, table, piece, pieces[0], style)
    except InvalidInputError:
        if ax is None:
            matplotlib("pyplot").close(drawn[0].figure)
        raise
    for panel, piece, box in zip(drawn, pieces, boxes, strict=True):
        panel.set_title(", ".join(map(plain, piece.key or (name,))), fontsize="medium")
        panel.set(**box)
    if ax is None and all(piece.layout is pieces[0].layout and piece.layout.kind == Kind.CURVE for piece in pieces):
        # Curves of one product are compared by eye.
        limits = np.array([panel.get_ylim() for panel in drawn])
        for panel in drawn:
            panel.set_ylim(limits.min(), limits.max())
    if ax is None and len(every) > 1:
        left_out = f": {count} of {len(every):,} panels" if panels is None and count < len(every) else ""
        drawn[0].figure.suptitle(plain(name) + left_out)
    return returned(drawn)


def _owner_of(fit: Any, name: str) -> tuple[Fit, str]:
    """The fit of one response that has the effect, and its name there."""
    if isinstance(fit, JointFit):
        known = {f"{response}.{own}": (fit[response], own) for response in fit for own in fit[response].effects}
    elif isinstance(fit, Fit):
        known = {own: (fit, own) for own in fit.effects}
    else:
        raise InvalidInputError(f"fit must be what sparsegmrf.fit or fit_joint returns, not a {type(fit).__name__}.")
    if not isinstance(name, str) or name not in known:
        raise InvalidInputError(f"There is no effect {name!r}. There are {list(known)}.")
    return known[name]


def _chosen(pieces: list[Piece], wanted: Any) -> list[Piece]:
    if wanted is None:
        return [pieces[k] for k in np.unique(np.linspace(0, len(pieces) - 1, _MOST_PANELS).round().astype(int))]
    if not pieces[0].key:
        raise InvalidInputError("panels chooses among components or the labels of a product, but there is only one.")
    known = {piece.key[0] if len(piece.key) == 1 else piece.key: piece for piece in pieces}
    by_key = {date_key(label): piece for label, piece in known.items()}
    labels = list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    if not labels or any(not isinstance(label, Hashable) or date_key(label) not in by_key for label in labels):
        raise InvalidInputError(f"panels must list some of the {describe(list(known), 'label')}, not {wanted!r}.")
    return [by_key[date_key(label)] for label in labels]


def _size_of(pieces: list[Piece]) -> tuple[float, float]:
    """That of a panel, in inches."""
    layout = pieces[0].layout
    width = 6.0 if len(pieces) == 1 else 4.2 if len(pieces) == 2 else 3.0
    if layout.kind <= Kind.GROUPS and len(layout.labels) <= MOST_NAMED:
        return min(width, 4.5), 1.3 + 0.15 * len(layout.labels)
    return width, 3.4 if len(pieces) <= 2 else 2.6


def _window(places: Any, is_used: Any, style: dict[str, Any]) -> tuple[NDArray[np.bool_] | bool, dict[str, Any]]:
    """The nodes that set the colours, and any limits for the axes. A mesh's margin is no part of the answer."""
    if not isinstance(places, Mesh) or places._sphere is not None or style.get("outside") or not is_used.any():
        return True, {}
    if places.inside.any() and not places.inside.all():
        return np.bincount(places.triangles[places.inside].ravel(), minlength=places.n) > 0, {}
    vertices = places.vertices
    border = _BORDER * np.ptp(vertices[is_used], axis=0).max()
    if not border:
        return True, {}
    low = np.maximum(vertices[is_used].min(axis=0) - border, vertices.min(axis=0))
    high = np.minimum(vertices[is_used].max(axis=0) + border, vertices.max(axis=0))
    is_within = ((low <= vertices) & (vertices <= high)).all(axis=1)
    return is_within, {"xlim": (low[0], high[0]), "ylim": (low[1], high[1])}


def _colours(shown: pd.Series, column: str, style: dict[str, Any]) -> dict[str, Any]:
    """An effect that takes both signs is white at zero."""
    low = shown.min()
    high = shown.max()
    if column in ("std", _RELATIVE):
        found = {"cmap": "magma", "vmin": low, "vmax": high}
    elif low < 0 < high:
        found = {"cmap": "RdBu_r", "vmin": min(low, -high), "vmax": max(-low, high)}
    else:
        found = {"vmin": low, "vmax": high}
    return style if "norm" in style else found | style


def _map(ax: "Axes", table: pd.DataFrame, piece: Piece, column: str, ids: Hashable, style: dict[str, Any]) -> None:
    layout = piece.layout
    labels = pd.Index(np.asarray(layout.labels), tupleize_cols=False)
    shown = pd.Series(table[column].to_numpy()[piece.rows], labels, name=_COLUMNS.get(column, column))
    if isinstance(layout.places, Mesh) and layout.places.inside.any():
        style = {"outside": False} | style
    if not isinstance(layout.places, Domain):
        style = {"edgecolor": "gray", "linewidth": 0.3} | style
        ax.set_axis_off()
    values(shown, layout.places, ax=ax, ids=ids, **style)


def _maps_in_one_scale(
    drawn: "list[Axes]",
    table: pd.DataFrame,
    is_shown: NDArray[np.bool_],
    pieces: list[Piece],
    column: str,
    ids: Hashable,
    style: dict[str, Any],
) -> None:
    rows = np.concatenate([piece.rows for piece in pieces])
    shared = _colours(table[column].iloc[rows[is_shown[rows]]], column, style)
    for panel, piece in zip(drawn, pieces, strict=True):
        _map(panel, table, piece, column, ids, shared | {"colorbar": False})
        panel.set(xticks=[], yticks=[])
    coloured = [each for each in (*drawn[0].images, *drawn[0].collections) if each.get_array() is not None]
    if coloured and style.get("colorbar", True):
        drawn[0].figure.colorbar(coloured[-1], ax=drawn, label=_COLUMNS[column])


def _curve(ax: "Axes", fit: Fit, name: str, piece: Piece, style: dict[str, Any]) -> None:
    layout = piece.layout
    table = fit.effects[name].iloc[piece.rows]
    places = layout.places
    if not piece.key and places is not None and (smooth := _between_sites(fit, name, places)) is not None:
        table = smooth
        places = smooth.index
    curve(ax, table, places, layout.labels, style)
    covariate = layout.name if piece.key else _covariate_of(fit._view.design.effects[name].on, layout.name)
    unit = ", in days" if places is not None and places.dtype.kind == "m" else ""
    ax.set(xlabel=plain(covariate) + unit, ylabel="effect")


def _covariate_of(on: Any, name: str) -> Hashable:
    """The column through which an effect of this name is attached."""
    if isinstance(on, Computed):
        return on.fitted.name
    if isinstance(on, list | tuple):
        return on[0]
    return name if on is None else on


def _between_sites(fit: Fit, name: str, places: pd.Index) -> pd.DataFrame | None:
    """The effect at evenly spaced places, if its model takes any value and its sites are too few to show it."""
    view = fit._view
    model = view.design.effects[name].model
    if len(places) >= _SMOOTH or not model._overrides("projector") or hasattr(model, "domain"):
        return None
    first = places.min()
    length = places.max() - first
    with using_pandas():
        between = pd.Index([first + length * share for share in np.linspace(0, 1, _SMOOTH).tolist()])
    try:
        rows = model._attached(between.to_series())
    except InvalidInputError:
        # A projector of a user's own may take only the sites.
        return None
    return fit._table(view._rows({view.parts[name]: rows}), between)


def _groups(ax: "Axes", table: pd.DataFrame, piece: Piece, first: Piece, style: dict[str, Any]) -> None:
    """Named groups keep the first panel's order, so that each can be followed across the panels."""
    layout = piece.layout
    is_named = len(layout.labels) <= MOST_NAMED
    leader = first if is_named and first.layout is layout else piece
    order = np.argsort(table["mean"].to_numpy()[leader.rows], kind="stable")
    caterpillar(ax, table.iloc[piece.rows], order, layout.labels, style)
    ax.set(xlabel="effect", ylabel=plain(layout.name) + ("" if is_named else ", by rank"))
