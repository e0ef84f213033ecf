"""A DataArray as a raster: which dimensions are its rows and columns, and results with its coordinates."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._base.arrays import Floats
from ..models.domains.axes import Axes, direction_of, is_data_array
from .marks import VALID, decoded

_NOT_IN_SPACE = frozenset(["band", "bands", "time", "channel", "variable", "wavelength"])
# These describe the quantity itself, and a reader would take a standard deviation outside its range for a gap.
_NOT_OF_A_SPREAD = VALID | {"actual_range", "ancillary_variables"}
SPREAD_LONG_NAME = "standard deviation of the filled surface"


def spatial_dimensions(array: Any) -> tuple[Hashable, ...]:
    """The two that are marked as Y and X, or else the last two that aren't bands or times, in the array's order."""
    marked = [name for name in array.dims if direction_of(array, name)]
    if len(marked) == 2:
        return tuple(marked)
    others = [name for name in array.dims if str(name).lower() not in _NOT_IN_SPACE and array[name].dtype.kind in "iuf"]
    return tuple((others if len(others) >= 2 else array.dims)[-2:])


class Labelled:
    """A DataArray with its rows and columns last."""

    def __init__(self, array: Any) -> None:
        self._order = array.dims
        self._spatial = spatial_dimensions(array)
        self.array = decoded(array).transpose(..., *self._spatial)
        self.stored = array.transpose(..., *self._spatial)
        self._leading = self.array.dims[: array.ndim - len(self._spatial)]

    def spacing(self) -> Floats:
        return np.resize(np.abs(Axes(self.array, self._spatial).steps(required=True)), 2)

    def mask(self, mask: Any) -> Any:
        """The mask's values, in the order of the array's cells."""
        if is_data_array(mask):
            mask = self._renamed(mask)
        if is_data_array(mask) and set(self._spatial) <= set(mask.dims) <= set(self._order):
            absent = {name: 1 for name in self._leading if name not in mask.dims}
            values = Axes(self.array, [name for name in self.array.dims if name in mask.dims]).align(mask, "mask")
            shape = [absent.get(name, length) for name, length in self.array.sizes.items()]
            return np.broadcast_to(values.reshape(shape), self.array.shape)
        if mask is not None and np.shape(mask) == tuple(self.array.sizes[name] for name in self._order):
            return np.transpose(mask, [self._order.index(name) for name in self.array.dims])
        return mask

    def _renamed(self, mask: Any) -> Any:
        """The mask under the array's names for its dimensions, and without a band of its own that serves for all."""
        if not any(name in mask.coords or name in self._order or direction_of(mask, name) for name in mask.dims):
            return mask.values
        spatial = spatial_dimensions(mask)
        single = [name for name in mask.dims if name not in spatial and mask.sizes[name] == 1]
        mask = mask.squeeze([name for name in single if self.array.sizes.get(name) != 1], drop=True)
        mask = Axes(self.array, self._spatial).renamed(mask.transpose(..., *spatial))
        theirs = [name for name in mask.dims if name not in self._order]
        ours = [name for name in self._leading if name not in mask.dims]
        if len(theirs) != len(ours):
            return mask
        # Bands of another kind, such as a GeoTIFF's for times, count by position.
        return mask.drop_vars([*theirs, *ours], errors="ignore").rename(dict(zip(theirs, ours, strict=True)))

    def band_names(self) -> list[str]:
        labels = [[f"{name} {label}" for label in self.array[name].values] for name in self._leading]
        return [", ".join(map(list.__getitem__, labels, index)) for index in np.ndindex(*map(len, labels))]

    def like_cells(self, values: Floats) -> Any:
        result = self.array.copy(deep=False, data=values.reshape(self.array.shape))
        # The source's type and packing would round the result when it is written.
        result.encoding = {key: value for key, value in result.encoding.items() if key == "grid_mapping"}
        return result.transpose(*self._order)

    def spread_like_cells(self, values: Floats) -> Any:
        """Standard deviations, named so that a plot or a merge doesn't take them for the quantity itself."""
        result = self.like_cells(values)
        result.attrs = {key: value for key, value in result.attrs.items() if key not in _NOT_OF_A_SPREAD}
        if "long_name" in result.attrs:
            result.attrs["long_name"] = SPREAD_LONG_NAME
        if "standard_name" in result.attrs:
            result.attrs["standard_name"] += " standard_error"
        return result.rename("std" if result.name is None else f"{result.name}_std")

    def like_bands(self, values: Floats, name: str) -> Any:
        coordinates = {key: value for key, value in self.array.coords.items() if set(value.dims) <= set(self._leading)}
        shape = self.array.shape[: len(self._leading)]
        return type(self.array)(values.reshape(shape), coords=coordinates, dims=self._leading, name=name)
