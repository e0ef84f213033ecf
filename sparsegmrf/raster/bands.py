"""The work of `fill` on plain arrays: for each band, choose the hyperparameters, and solve it whole or in tiles."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats
from .._base.warn import warn
from .._runtime.memory import available_memory, require_memory
from ..errors import InvalidInputError, TooLargeError
from .matern import Matern
from .planes import TooFewDataError, require_enough_data
from .plate import Plate
from .results import SeamWarning, UnfilledWarning
from .scene import Booleans, Scene, Window, bounding_box, grown, with_unit_area, within
from .surface import Method, Show, Surface
from .tiles import Job, Shortfall, plan_tiles

METHODS: dict[str, Callable[[Floats], Method]] = {"plate": Plate, "matern": Matern}
USE_TILES = "Fill it in tiles, with tile=256, or --tile 256 on the command line."
# A tile may grow to this many cells with its overlap, or to this many times its own. The plate then takes about 1 GB.
_MOST_CELLS = 850**2
_MOST_GROWTH = 2.25
# Two tiles that are each within 0.05 standard deviations of the whole factor disagree by less.
_TOLERATED_SEAM = 0.1
# The mean and the standard deviation, and the marks of one band's cells.
_BYTES_FOR_A_RESULT = 20


class Settings(NamedTuple):
    """The checked arguments of `fill`. Without a limit, `max_distance` is infinite."""

    model: str
    max_distance: float
    keep_observed: bool
    tile: int | None
    spacing: Floats
    progress: bool | None = None


class Report(NamedTuple):
    """What was found for one band. `seam` is in standard deviations, and `noise` is NaN if it wasn't filled."""

    noise: float
    hyperparameters: Mapping[str, float]
    remark: str
    gaps: int
    tiles: int
    seam: float


def fill_bands(
    values: NDArray[Any], mask: Booleans | None, settings: Settings, names: list[str], show: Show = lambda stage: None
) -> tuple[Floats, list[Report]]:
    """Fill values of shape (bands, rows, columns), under a mask of that shape. Messages call the bands by `names`.

    The result has the shape (2, bands, rows, columns), with the means and then the standard deviations.
    """
    method = METHODS[settings.model](with_unit_area(settings.spacing)[1])
    require_memory(_BYTES_FOR_A_RESULT * values.size, f"The result for {values.size:,} cells")
    result = np.empty((2, *values.shape))
    reports = {}
    failures = []
    for k, name in enumerate(names):
        kept = None if mask is None else mask[k]
        try:
            with _naming(name):
                reports[k] = _fill_band(values[k], kept, settings, method, result[:, k], show)
        except TooFewDataError as error:
            failures.append(str(error))
            result[:, k] = np.nan
            if settings.keep_observed:
                np.copyto(result[0, k], values[k], where=True if kept is None else kept)
    if not reports:
        raise InvalidInputError(failures[0])
    if failures:
        warn(UnfilledWarning(f"No gap is filled in {len(failures):,} of the {len(names):,} bands. {failures[0]}"))
    unknown = dict.fromkeys(next(iter(reports.values())).hyperparameters, np.nan)
    return result, [reports.get(k, Report(np.nan, unknown, "", 0, 0, 0.0)) for k in range(len(names))]


def _fill_band(
    values: NDArray[Any], mask: Booleans | None, settings: Settings, method: Method, result: Floats, show: Show
) -> Report:
    corner = (0, 0)
    # A band without any data is no fault of the mask's.
    blames_mask = mask is not None and not np.isnan(values).all()
    if mask is not None:
        box = bounding_box(mask, (slice(0, mask.shape[0]), slice(0, mask.shape[1])))
        if box is None:
            raise TooFewDataError("mask keeps no cell. True marks the cells to fill or use.")
        result[:] = np.nan
        corner = (box[0].start, box[1].start)
        result = result[:, *box]
        values = values[box]
        mask = mask[box]
    scene = Scene(values, mask, settings.spacing, settings.max_distance, settings.keep_observed)
    _refuse_infinite(scene, corner)
    require_enough_data(scene, blames_mask)
    with _advising_tiles(scene, settings.tile):
        if settings.tile is None:
            require_memory(method.bytes_for_a_cell * method.cells_to_factor(scene), "One factor")
        surface = method.fit(scene, settings.tile is not None, show)
        show("Finding the standard deviations")
        jobs = _plan(scene, surface, settings.tile, method, corner)
        _keep_observed(scene, surface, result)
        seam = _solve(scene, surface, jobs, result, settings, corner)
    tiles = sum(len(job.cores) for job in jobs)
    return Report(surface.noise, surface.hyperparameters, surface.remark, scene.size - scene.count, tiles, seam)


def _plan(scene: Scene, surface: Surface, tile: int | None, method: Method, corner: tuple[int, int]) -> list[Job]:
    if tile is None:
        return [Job(scene.whole, [scene.whole])]
    # A large tile takes up to twice the usual memory for a cell.
    affordable = available_memory() - _BYTES_FOR_A_RESULT * scene.values.size
    affordable //= 2 * method.bytes_for_a_cell
    most_cells = min(max(_MOST_CELLS, int(_MOST_GROWTH * tile**2)), max(affordable, tile**2))
    jobs, shortfalls = plan_tiles(scene, tile, surface.margin, most_cells)
    if shortfalls:
        warn(_shortfall_warning(shortfalls, corner))
    return jobs


def _keep_observed(scene: Scene, surface: Surface, result: Floats) -> None:
    """Start from the data, which miss the surface by the noise. The wanted cells are then overwritten."""
    mean, std = result
    mean[:] = scene.values
    std[:] = surface.noise
    if scene.count < scene.values.size:
        np.copyto(result, np.nan, where=~scene.seen)


def _solve(
    scene: Scene, surface: Surface, jobs: list[Job], result: Floats, settings: Settings, corner: tuple[int, int]
) -> float:
    """Write each core's wanted cells into the result, and return the largest disagreement at a seam."""
    rims = []
    unfilled = 0
    first = ""
    for job in _with_bar(jobs, False if settings.tile is None else settings.progress):
        found = np.stack(surface.predict(scene.patch(job.window)))
        for core in job.cores:
            own = found[:, *within(core, job.window)]
            is_open = np.isnan(own[0])
            np.copyto(result[:, *core], own, where=scene.wanted[core] & ~is_open)
            if len(left := np.argwhere(is_open & scene.wanted[core] & ~scene.seen[core])):
                unfilled += len(left)
                first = first or _place(left[0] + _corner_of(core) + corner)
            rows, columns = _rim(scene, core)
            rims.append((rows, columns, found[0, rows - job.window[0].start, columns - job.window[1].start]))
    if unfilled:
        warn(
            UnfilledWarning(
                f"{unfilled:,} gaps stay empty, the first in {first}: the part of the mask or of the tile that they "
                'lie in has too few data to fix a plane. The model "matern" fills such gaps.'
            )
        )
    return _largest_seam(rims, result, corner)


def _rim(scene: Scene, core: Window) -> tuple[Any, Any]:
    """The rows and columns of the wanted cells that border on the core, which other tiles have filled."""
    around = grown(core, (1, 1), scene.shape)
    cells = scene.wanted[around].copy()
    cells[within(core, around)] = False
    rows, columns = np.nonzero(cells)
    return rows + around[0].start, columns + around[1].start


def _largest_seam(rims: list[tuple[Any, Any, Floats]], result: Floats, corner: tuple[int, int]) -> float:
    if not rims:
        return 0.0
    rows, columns, means = map(np.concatenate, zip(*rims, strict=True))
    mean, std = result[:, rows, columns]
    compared = (std > 0) & ~np.isnan(means)
    seams = np.divide(np.abs(means - mean), std, out=np.zeros(len(std)), where=compared)
    largest = float(seams.max(initial=0.0))
    if largest > _TOLERATED_SEAM:
        k = np.argmax(seams)
        place = _place(np.add((rows[k], columns[k]), corner))
        warn(SeamWarning(f"Tiles disagree by {largest:.2g} standard deviations in {place}. Use larger tiles, or none."))
    return largest


def _shortfall_warning(shortfalls: list[Shortfall], corner: tuple[int, int]) -> SeamWarning:
    worst = max(shortfalls, key=lambda shortfall: shortfall.needed - shortfall.reached)
    return SeamWarning(
        f"The overlap is too short for {len(shortfalls):,} of the tiles, so their means may differ from those of one "
        f"factor. The tile from {_place(np.add(_corner_of(worst.core), corner))} should reach {worst.needed:,} cells "
        f"or more past its seam, to span the widest gap there and the surface's own scale, but has room for "
        f"{worst.reached:,}. Use larger tiles or none, or leave wide gaps out with a mask."
    )


def _with_bar(jobs: list[Job], progress: bool | None) -> Iterable[Job]:
    if not (progress or (progress is None and sys.stderr is not None and sys.stderr.isatty())):
        return jobs
    from tqdm import tqdm

    return tqdm(jobs, desc="Filling", unit="tile", leave=False, file=sys.stderr)


def _refuse_infinite(scene: Scene, corner: tuple[int, int]) -> None:
    infinite = np.isinf(scene.values)
    if infinite.any() and len(places := np.argwhere(infinite & scene.seen)):
        value = scene.values[tuple(places[0])]
        raise InvalidInputError(f"The cell in {_place(places[0] + corner)} is {value}. Mark a gap with NaN.")


def _corner_of(window: Window) -> tuple[int, int]:
    return window[0].start, window[1].start


def _place(cell: Any) -> str:
    return f"row {cell[0]}, column {cell[1]} (from 0)"


@contextmanager
def _naming(band: str) -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        if band:
            error.args = (f"In {band}: {error}",)
        raise


@contextmanager
def _advising_tiles(scene: Scene, tile: int | None) -> Iterator[None]:
    """The solver's own refusal would name another solver, which `fill` doesn't take."""
    try:
        yield
    except TooLargeError as error:
        remedy = USE_TILES if tile is None else f"Use smaller tiles, with tile={tile // 2} or --tile {tile // 2}."
        message = (
            f"Filling {scene.shape[0]:,} x {scene.shape[1]:,} cells needs {error.needed / 1e9:,.2f} GB of memory, but "
            f"this process may use only {error.available / 1e9:,.2f} GB more. {remedy}"
        )
        raise TooLargeError(message, error.needed, error.available) from None
