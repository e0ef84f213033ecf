"""A regular grid of cells in one, two or three dimensions."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from ..._base.arrays import Floats, Integers, as_count, as_floats, as_vector, offsets, read_only, require
from ..._base.labels import as_labels
from ..._base.matrix import MAX_ENTRIES
from ..._runtime.memory import require_memory
from ...errors import InvalidInputError
from .axes import Axes, is_data_array, labelled
from .coefficients import as_coefficient
from .domain import Domain
from .finite_volumes import weighted_stiffness
from .geometries import holds_geometry
from .points import ROUNDING, as_points, check_outside, refuse_outside, weight_rows
from .slab import planes_around

if TYPE_CHECKING:
    from xarray import DataArray

# Ranks can share more cells than one process can number.
_MOST_CELLS = 2**40


class Grid(Domain):
    """A regular grid, whose nodes are the centres of its kept cells, in C order.

    Cell (i, j, …) has its centre at origin + (i, j, …) · spacing. So coordinate a runs along array axis a, and a
    raster's coordinates are (down, across). As a `Domain`, a grid has the kept cells as its elements. Only a grid
    from `from_xarray` can have an axis that descends, along which the spacing is subtracted. For any other north-up
    raster, use minus the northing as coordinate 0.

    Parameters
    ----------
    shape : int, or 1 to 3 ints
        The number of cells along each axis.
    mask : bool array of that shape, optional
        True is kept. The default keeps every cell.
    spacing : float, or one for each axis
        The cells' positive width.
    origin : float, or one for each axis
        The centre of the first cell, kept or not.
    periodic : bool, or one for each axis
        Whether the last cell along the axis borders on the first.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> grid = sg.models.Grid((2, 3), mask=[[True, True, False], [True, True, True]], spacing=10)
    >>> grid.n, grid.coordinates[2]
    (5, array([10.,  0.]))
    >>> grid.to_raster([1, 2, 3, 4, 5])
    array([[ 1.,  2., nan],
           [ 3.,  4.,  5.]])
    """

    # `from_xarray` sets these: the array's axes, and −1 for each that descends.
    _axes: Axes | None = None
    _directions: Floats | float = 1.0

    def __init__(
        self,
        shape: int | Sequence[int],
        mask: ArrayLike | None = None,
        spacing: ArrayLike = 1,
        origin: ArrayLike = 0,
        periodic: bool | Sequence[bool] = False,
    ) -> None:
        lengths = _as_shape(shape)
        self._spacing = as_vector(spacing, len(lengths), "spacing")
        require(self._spacing > 0, self._spacing, "spacing", "positive")
        require(np.abs(np.log10(self._spacing)) <= 50, self._spacing, "spacing", "between 1e-50 and 1e50")
        self._origin = as_vector(origin, len(lengths), "origin")
        self._periodic = _as_periodic(periodic, len(lengths))
        self._mask = np.broadcast_to(True, lengths) if mask is None else _as_mask(mask, lengths)
        self._n = self._mask.size if mask is None else int(np.count_nonzero(self._mask))

    @classmethod
    def from_xarray(
        cls, array: "DataArray", *, mask: "ArrayLike | DataArray | None" = None, periodic: bool | Sequence[bool] = False
    ) -> "Grid":
        """Make the grid of a DataArray's cells, in the array's own order and at its coordinates.

        Coordinate a is that of the array's dimension a, so for dimensions (y, x) a row of an array of points is
        (y, x). A table's columns and a geometry's x and y are matched by the dimensions' names instead, as is an
        effect's `on`: "x", "lon" and "easting" are one axis, and "y", "lat" and "northing" the other. A geometry is
        refused if the names don't tell. An axis may descend. A dimension without a coordinate counts its cells from 0.
        The array's values aren't read.

        Parameters
        ----------
        array : xarray.DataArray
            It has 1 to 3 dimensions, whose coordinates are evenly spaced numbers.
        mask : bool array or DataArray, optional
            True is kept. The default keeps every cell, also those that hold NaN.
        periodic : bool, or one for each axis
            Whether the last cell along the axis borders on the first.

        Returns
        -------
        Grid
            A grid whose `to_xarray` gives the array's dimensions and coordinates back.

        Raises
        ------
        InvalidInputError
            If a coordinate isn't evenly spaced. The message names it and the place.

        Examples
        --------
        >>> import sparsegmrf as sg, xarray as xr
        >>> array = xr.DataArray([[1, 2, 3], [4, 5, 6]], coords={"y": [50, 40], "x": [0, 5, 10]})
        >>> grid = sg.models.Grid.from_xarray(array)
        >>> grid.spacing, grid.projector([[45, 10]]) @ grid.from_raster(array)
        ((10.0, 5.0), array([4.5]))
        """
        if not is_data_array(array):
            raise InvalidInputError(
                f"array must be an xarray.DataArray, not a {type(array).__name__}. Of a Dataset, take one variable."
            )
        axes = Axes(array, array.dims)
        shape = _as_shape(axes.shape)
        steps = axes.steps()
        if is_data_array(mask) and axes.are_among(named := axes.renamed(mask)):
            mask = axes.align(named, "mask")
        grid = cls(shape, mask, np.abs(steps), axes.origins(), periodic)
        grid._axes = axes
        grid._directions = np.sign(steps)
        return grid

    def __repr__(self) -> str:
        return f"Grid({' × '.join(map(str, self.shape))} cells, {self.n} nodes)"

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of cells along each axis, kept or not."""
        return self._mask.shape

    @property
    def mask(self) -> NDArray[np.bool_]:
        """True for each kept cell, in the grid's shape."""
        return read_only(self._mask) if self._mask.flags.writeable else self._mask

    @property
    def spacing(self) -> tuple[float, ...]:
        """The cells' width along each axis."""
        return tuple(self._spacing.tolist())

    @property
    def origin(self) -> tuple[float, ...]:
        """The centre of the first cell."""
        return tuple(self._origin.tolist())

    @property
    def periodic(self) -> tuple[bool, ...]:
        """Whether each axis wraps around."""
        return self._periodic

    @property
    def n(self) -> int:
        """The number of nodes, which are the kept cells."""
        return self._n

    @property
    def dimension(self) -> int:
        """The number of axes."""
        return self._mask.ndim

    @property
    def coordinates(self) -> Floats:
        """The nodes' places, shape (n, dimension)."""
        return read_only(self._coordinates)

    def mass(self, *, coefficient: ArrayLike | None = None) -> Floats:
        """Give each node the volume of its cell, which makes the diagonal of the lumped mass matrix.

        Parameters
        ----------
        coefficient : float or array_like of shape (n,), optional
            A weight for each kept cell, in node order. The default is 1.

        Returns
        -------
        numpy.ndarray of shape (n,)
            Each cell's volume times its coefficient.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.models.Grid((1, 3), spacing=(2, 5)).mass()
        array([10., 10., 10.])
        """
        self._require_size()
        if coefficient is None:
            return np.full(self.n, self._spacing.prod())
        return self._spacing.prod() * as_coefficient(coefficient, self.n, "kept cell")

    def stiffness(self, *, coefficient: ArrayLike | None = None) -> sp.csr_array:
        """Assemble the stiffness matrix G, for which xᵀGx approximates ∫ ∇xᵀ H ∇x.

        Without a coefficient, xᵀGx = Σ (volume / spacingₐ²) (xᵢ − xⱼ)². The sum is over the faces between kept cells,
        and a is the axis that crosses the face. Nothing flows through the grid's edge or into a masked cell. On a
        periodic axis of length 2 the cells share two faces. It costs O(cells).

        With a coefficient, each face is weighted by the mean of its two cells' Hₐₐ. Each Hₐᵦ off the diagonal
        multiplies the cell's central differences along axes a and b, which links cells that touch at a corner.

        Parameters
        ----------
        coefficient : float or array_like of shape (n,), (d, d) or (n, d, d), optional
            H, as a number or a symmetric tensor in the d coordinates, for all kept cells or for each in node order.
            The default is 1.

        Returns
        -------
        scipy.sparse.csr_array of shape (n, n)
            G, which is linear in H, and positive semidefinite if H is. It stores every diagonal entry, and has one
            pattern for all scalar coefficients and one for all tensors.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.models.Grid(3, spacing=0.5).stiffness().toarray()
        array([[ 2., -2.,  0.],
               [-2.,  4., -2.],
               [ 0., -2.,  2.]])
        """
        d = self.dimension
        self._require_size()
        if coefficient is not None:
            return self._weighted_stiffness(as_coefficient(coefficient, self.n, "kept cell", d))
        require_memory(24 * (2 * d + 1) * self._mask.size, f"The stiffness matrix of {self._mask.size:,} cells")
        numbers = self._numbers()
        # In this order a row's columns rise, unless it wraps around.
        steps = [*((axis, -1) for axis in range(d)), (0, 0), *((axis, 1) for axis in reversed(range(d)))]
        columns = np.empty((self.n, len(steps)), np.int32)
        values = np.empty((self.n, len(steps)))
        values[:] = weights = [-abs(step) * self._spacing.prod() / self._spacing[axis] ** 2 for axis, step in steps]
        diagonal = np.zeros(self.n)
        lengths = np.zeros(self.n, np.int8)
        for k, (axis, step) in enumerate(steps):
            columns[:, k] = neighbours = self._neighbours(numbers, axis, step)
            present = neighbours >= 0
            np.subtract(diagonal, weights[k], out=diagonal, where=present)
            lengths += present
        values[:, d] = diagonal
        stored = columns.ravel() >= 0
        arrays = values.ravel()[stored], columns.ravel()[stored], offsets(lengths).astype(np.int32)
        matrix = sp.csr_array(arrays, shape=(self.n, self.n))
        matrix.sum_duplicates()
        return matrix

    def to_raster(self, values: ArrayLike, fill: float = np.nan) -> Floats:
        """Put values at the nodes into an array of the grid's shape.

        Parameters
        ----------
        values : array_like of shape (n,) or (k, n)
            One value for each node, or k sets of them.
        fill : float, default NaN
            The value for the masked cells.

        Returns
        -------
        numpy.ndarray
            An array of the grid's shape, or k of them along a first axis.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.models.Grid(3, mask=[True, False, True]).to_raster([[1, 2], [3, 4]], fill=0)
        array([[1., 0., 2.],
               [3., 0., 4.]])
        """
        array = as_floats(values, "values")
        filler = as_floats(fill, "fill")
        if array.ndim not in (1, 2) or array.shape[-1] != self.n:
            raise InvalidInputError(
                f"values must have shape ({self.n},) or (k, {self.n}), one for each kept cell, not {array.shape}. "
                "A conditioned field's expand() puts its results back on all the nodes."
            )
        as_labels(self.n).require_order(values, "values", axis=-1)
        if filler.ndim:
            raise InvalidInputError("fill must be one number.")
        raster = np.full((*array.shape[:-1], *self.shape), filler)
        raster[..., self._mask] = array
        return raster

    def to_xarray(self, values: ArrayLike) -> "DataArray":
        """Put values at the nodes into a DataArray, with NaN in the masked cells. It needs the extra `xarray`.

        Parameters
        ----------
        values : array_like of shape (n,) or (k, n)
            One value for each node, or k sets of them, which go along a first dimension "sample".

        Returns
        -------
        xarray.DataArray
            It has the dimensions and coordinates that `from_xarray` was given. Any other grid has its cells' centres
            along the last of ("z", "y", "x").

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.models.Grid((2, 2), spacing=10).to_xarray([1, 2, 3, 4]).sel(y=10, x=0).item()
        3.0
        """
        raster = self.to_raster(values)
        if self._axes is not None:
            return self._axes.label(raster)
        names = ("z", "y", "x")[-self.dimension :]
        centres = {name: self._origin[a] + self._spacing[a] * np.arange(self.shape[a]) for a, name in enumerate(names)}
        return labelled(raster, names, centres)

    def from_raster(self, raster: ArrayLike) -> Floats:
        """Take the values at the nodes from an array of the grid's shape.

        NaN stays, and a masked array's masked entries become NaN, which `observe` takes as missing.

        Parameters
        ----------
        raster : array_like
            An array of the grid's shape, or k of them along a first axis. On a grid from `from_xarray`, a DataArray
            is matched by its dimensions and coordinates.

        Returns
        -------
        numpy.ndarray of shape (n,) or (k, n)
            The values of the kept cells, in node order.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.models.Grid((2, 2), mask=[[True, False], [True, True]]).from_raster([[1, 2], [3, 4]])
        array([1., 3., 4.])
        """
        if (
            self._axes is not None
            and is_data_array(raster)
            and self._axes.are_among(named := self._axes.renamed(raster))
        ):
            raster = self._axes.align(named, "raster")
        array = as_floats(raster, "raster")
        if self.shape not in (array.shape, array.shape[1:]):
            raise InvalidInputError(
                f"raster must have the grid's shape, {self.shape}, or be a stack of such, not {array.shape}."
            )
        return array[..., self._mask]

    def projector(self, points: ArrayLike, outside: Literal["raise", "zero"] = "raise") -> sp.csr_array:
        """Build the matrix A for which Ax interpolates x at the points, multilinearly between cell centres.

        A point is inside if it lies in a kept cell, or on its border. Where some of the centres around it are
        masked or beyond the edge, the others' weights are scaled to sum to 1. So in the outer half of an edge cell,
        the field is constant towards the edge. A periodic coordinate may have any value. A point on a centre, to
        within rounding, has only that node. It costs O(m + cells).

        Parameters
        ----------
        points : array_like or DataFrame, shape (m, dimension)
            Column a is the coordinate along array axis a. In one dimension, shape (m,) will do. On a grid from
            `from_xarray`, geometries and named columns are matched to the dimensions.
        outside : {"raise", "zero"}
            Whether a point in no kept cell is an error, or gets a row of zeros.

        Returns
        -------
        scipy.sparse.csr_array of shape (m, n)
            The interpolation weights, with a row for each point.

        Raises
        ------
        InvalidInputError
            If a point is outside and `outside` is "raise". The message names the first such point.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.models.Grid(3).projector([0.25, 2.4, 2.6], outside="zero").toarray()
        array([[0.75, 0.25, 0.  ],
               [0.  , 0.  , 1.  ],
               [0.  , 0.  , 0.  ]])
        """
        check_outside(outside)
        places = self._as_points(points)
        numbers = np.pad(self._numbers(), (0, 1), constant_values=-1)
        brackets = [self._bracket(places[:, axis], axis) for axis in range(self.dimension)]
        nodes = np.empty((len(places), 2**self.dimension), np.int32)
        weights = np.empty(nodes.shape)
        inside = np.zeros(len(places), bool)
        for k, corner in enumerate(product(*brackets)):
            cells, shares, holds = zip(*corner, strict=True)
            nodes[:, k] = node = numbers[cells]
            weights[:, k] = math.prod(shares) * (node >= 0)
            inside |= np.all(holds, axis=0) & (node >= 0)
        if outside == "raise":
            low = np.minimum(self._origin, self._origin + self._steps * np.subtract(self.shape, 1)) - self._spacing / 2
            domain = "the grid's kept cells" if self.n < self._mask.size else "the grid"
            refuse_outside(places, inside, domain, low, low + self._spacing * self.shape)
        weights /= np.where(inside, weights.sum(axis=1), np.inf)[:, None]
        return weight_rows(nodes, weights, self.n)

    def _covers(self, points: ArrayLike) -> NDArray[np.bool_]:
        return np.diff(self.projector(points, outside="zero").indptr) > 0

    def _as_points(self, points: Any) -> Floats:
        """The points, with a column for each axis in turn."""
        places = as_points(points, self.dimension)
        if holds_geometry(points):
            return places[:, self._geometry_axes()]
        return places[:, self._column_order(list(points.columns))] if hasattr(points, "columns") else places

    def _column_order(self, names: Sequence[Any]) -> list[int]:
        if self._axes is None or len(names) != self.dimension:
            return super()._column_order(names)
        return self._axes.column_order(names)

    def _geometry_axes(self) -> list[int]:
        """The axes along which a geometry's x and y run."""
        if self._axes is not None and sorted(self._axes.directions) != ["X", "Y"]:
            raise InvalidInputError(
                f"A geometry has x and y, but the names of the grid's dimensions, {self._axes.dimensions}, don't say "
                'which is which. Rename them to "x" and "y" before Grid.from_xarray.'
            )
        return self._column_order(["x", "y"])

    @cached_property
    def _coordinates(self) -> Floats:
        return np.ascontiguousarray(self._origin + np.argwhere(self._mask) * self._steps)

    @property
    def _steps(self) -> Floats:
        """The change of each coordinate from a cell to the next, which is negative along a descending axis."""
        return self._spacing * self._directions

    @property
    def _coordinate_count(self) -> int:
        # Counting the columns of `coordinates` would build them.
        return self.dimension

    def _checked_projector(self, at: ArrayLike) -> sp.csr_array:
        # This projector checks its own points, and a subclass's may read a table's columns by name.
        return self.projector(at)

    def _slab(self, start: int, stop: int, reach: int) -> tuple["Grid", Integers, int]:
        if type(self).mass is not Grid.mass or type(self).stiffness is not Grid.stiffness:
            # A plain grid can't stand in for a part of a subclass that has its own matrices.
            return self, np.arange(self.n), start
        planes, nodes, first = planes_around(self.mask, self.n, self.periodic[0], start, stop, reach)
        mask = None if self.n == self.mask.size else self.mask[planes]
        slab = Grid((len(planes), *self.shape[1:]), mask, self.spacing, periodic=(False, *self.periodic[1:]))
        slab._directions = self._directions
        return slab, nodes, first

    def _weighted_stiffness(self, coefficient: Floats) -> sp.csr_array:
        d = self.dimension
        stencil = 2 * d * d + 1 if coefficient.ndim == 3 else 2 * d + 1
        require_memory(64 * stencil * self._mask.size, f"The stiffness matrix of {self._mask.size:,} cells")
        numbers = self._numbers()
        nodes = np.arange(self.n, dtype=np.int32)

        def neighbour_or_self(axis: int, step: int) -> Integers:
            neighbours = self._neighbours(numbers, axis, step)
            return np.where(neighbours >= 0, neighbours, nodes)

        neighbours = [{step: neighbour_or_self(axis, step) for step in (-1, 1)} for axis in range(d)]
        if coefficient.ndim == 3:
            # A tensor is given in the coordinates, and the differences are taken along the array's axes.
            coefficient = coefficient * np.outer(self._directions, self._directions)
        return weighted_stiffness(coefficient, self._spacing, neighbours)

    def _require_size(self) -> None:
        if self._mask.size > (most := MAX_ENTRIES // (2 * self.dimension + 1)):
            raise InvalidInputError(
                f"A grid of shape {self.shape} has {self._mask.size:,} cells; the limit in one process is {most:,}. "
                "A model's local_field spreads it over MPI ranks."
            )

    def _numbers(self) -> Integers:
        """Each cell's node number, in the grid's shape, with −1 for a masked cell."""
        self._require_size()
        numbers = np.full(self.shape, -1, np.int32)
        numbers[self._mask] = np.arange(self.n, dtype=np.int32)
        return numbers

    def _neighbours(self, numbers: Integers, axis: int, step: int) -> Integers:
        """Each node's neighbour at a step of −1, 0 or 1 along the axis, or −1 where it has none."""
        moved = np.roll(numbers, -step, axis)
        if step and (not self._periodic[axis] or self.shape[axis] == 1):
            np.moveaxis(moved, axis, 0)[-1 if step > 0 else 0] = -1
        return moved.ravel() if self.n == moved.size else moved[self._mask]

    def _bracket(self, x: Floats, axis: int) -> list[tuple[Integers, Floats, NDArray[np.bool_]]]:
        """For the centres on either side of x: the cell or −1, its weight, and whether the cell holds x."""
        length = self.shape[axis]
        width = self._spacing[axis]
        origin = self._origin[axis]
        slack = ROUNDING * (abs(origin) / width + length)
        place = (x - origin) / self._steps[axis]
        place = np.mod(place, length) if self._periodic[axis] else np.clip(place, -1, length)
        # A point at a centre then has one entry in its row, whatever the rounding.
        place = np.where(np.abs(place - np.rint(place)) <= slack, np.rint(place), place)
        before = np.floor(place)
        sides = []
        for cell, share in ((before, 1 - (place - before)), (before + 1, place - before)):
            index = np.mod(cell, length) if self._periodic[axis] else np.where(cell < length, cell, -1)
            sides.append((index.astype(np.intp), share, (share >= 0.5 - slack) & (share > 0)))
        return sides


def _as_shape(shape: Any) -> tuple[int, ...]:
    given = list(shape) if isinstance(shape, Sequence) or np.ndim(shape) else [shape]
    if not 1 <= len(given) <= 3:
        raise InvalidInputError(f"shape must give the lengths of 1, 2 or 3 axes, not of {len(given)}.")
    lengths = tuple(as_count(length, "Each length in shape", 1) for length in given)
    if (cells := math.prod(lengths)) > _MOST_CELLS:
        raise InvalidInputError(f"A grid of shape {lengths} has {cells:,} cells; the limit is {_MOST_CELLS:,}.")
    return lengths


def _as_periodic(periodic: Any, dimension: int) -> tuple[bool, ...]:
    flags = list(periodic) if isinstance(periodic, Sequence) or np.ndim(periodic) else [periodic] * dimension
    if len(flags) != dimension or not all(isinstance(flag, bool | np.bool_) for flag in flags):
        raise InvalidInputError(f"periodic must be True, False or {dimension} of them, not {periodic!r}.")
    return tuple(map(bool, flags))


def kept_cells(mask: Any) -> NDArray[np.bool_]:
    """The mask as booleans, which may share the caller's memory."""
    # A masked entry of the mask itself, as in `masked_raster > 0`, is a cell without data.
    if isinstance(mask, np.ndarray) and mask.dtype == bool:
        return np.ma.filled(mask, False)
    numbers = as_floats(mask, "mask")
    try:
        require((numbers == 0) | (numbers == 1), numbers, "mask", "True or False")
    except InvalidInputError as error:
        raise InvalidInputError(f"{error} To keep the positive cells, pass mask > 0.") from None
    return numbers == 1


def _as_mask(mask: Any, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    kept = np.array(kept_cells(mask), order="C")
    if kept.shape != shape:
        raise InvalidInputError(f"mask must have the grid's shape, {shape}, not {kept.shape}.")
    if not kept.any():
        raise InvalidInputError("mask keeps no cell. True marks the cells to keep.")
    return kept
