"""What the tiles ask of a model, and the surface for cells that leave nothing to choose."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from .._base.arrays import Floats
from .planes import plane_of
from .scene import Patch, Scene

Show: TypeAlias = Callable[[str], None]


class Surface(NamedTuple):
    """A model with its hyperparameters chosen.

    `predict` gives a window's mean and standard deviation from the window's own data, with NaN where those leave them
    open. `margin` is the length of data beyond which other data hardly matter.
    """

    predict: Callable[[Patch], tuple[Floats, Floats]]
    noise: float
    hyperparameters: Mapping[str, float]
    margin: float
    remark: str = ""


class Method(Protocol):
    """A model for all the bands of one raster, which share its analyses."""

    # The peak for a cell of one factor of about a million. A larger one needs more, which the solver checks.
    bytes_for_a_cell: int

    def cells_to_factor(self, scene: Scene) -> int:
        """The size of one factor of the whole scene, in cells that cost `bytes_for_a_cell`."""

    def fit(self, scene: Scene, is_tiled: bool, show: Show) -> Surface: ...


def exact_plane(hyperparameters: Mapping[str, float]) -> Surface:
    def predict(patch: Patch) -> tuple[Floats, Floats]:
        heights = np.full(np.count_nonzero(patch.mask), np.nan)
        if patch.seen.any():
            plane = plane_of(patch)
            heights = plane.size * plane.at(patch.places(patch.mask))
        mean = patch.spread_out(heights, patch.mask)
        return mean, np.where(np.isnan(mean), np.nan, 0.0)

    remark = "the cells lie exactly on a plane, so that fills the gaps, with a standard deviation of 0"
    return Surface(predict, 0.0, hyperparameters, 8.0, remark)
