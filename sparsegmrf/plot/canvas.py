"""Access to matplotlib, which is an optional dependency."""

from typing import TYPE_CHECKING, Any

from .._base.extras import import_extra
from ..errors import InvalidInputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def matplotlib(module: str) -> Any:
    return import_extra(f"matplotlib.{module}", "plot", "Plotting")


def axes(ax: "Axes | None") -> "Axes":
    """The caller's axes, or new ones. Call it after the checks, so that an error leaves no empty figure behind."""
    if ax is None:
        return matplotlib("pyplot").subplots(layout="compressed")[1]
    if not isinstance(ax, matplotlib("axes").Axes):
        raise InvalidInputError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
    return ax
