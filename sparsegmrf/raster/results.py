"""What `fill` returns, and what it warns of."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

Array = TypeVar("Array")


class SeamWarning(RuntimeWarning):
    """Tiles overlap too little or disagree at a seam, so their result may differ from that of one factor."""


class UnfilledWarning(RuntimeWarning):
    """Some gaps stay NaN, because the data that are joined to them don't determine the surface there."""


@dataclass(frozen=True, eq=False)
class Filled(Generic[Array]):
    """A filled raster. Its members are arrays for an array, and DataArrays for a DataArray.

    Attributes
    ----------
    mean, std : ndarray or DataArray
        The surface without the noise, and its standard deviation, in the raster's shape. Both are NaN in the cells
        that were left empty.
    noise : ndarray or DataArray
        The noise's standard deviation in each band. It has the raster's shape without the rows and columns, so for a
        single band it is one number. A new measurement has the variance std² + noise².
    hyperparameters : mapping from str to ndarray or DataArray
        The model's other numbers, each in the shape of `noise`, with lengths in the units of `spacing`. The plate has
        "precision". The Matérn model has "fine.range" and "fine.sigma", and the same for "middle" and "coarse".
        Those name the fields' grids, and their ranges may come in any order: the data determine the fields' sum far
        better than each one's share of it. A coarser field's sigma is that of its splines' coefficients, and it varies
        less at the cells.
    seam : float
        The largest disagreement between two tiles' means at their seam, in standard deviations. It is 0 without tiles.
    """

    mean: Array
    std: Array
    noise: Array
    hyperparameters: Mapping[str, Array]
    seam: float
