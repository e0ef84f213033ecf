"""`sparsegmrf fill`: fill a raster's gaps, with a standard deviation for each cell.

It prints the plate's precision as `smoothness`, the Matérn fields as `fine`, `middle` and `coarse`, and for tiles their
number and the `seam`. A raster without gaps is only smoothed. Cells that lie exactly on a plane give that plane, with a
`std` of 0. Where no noise can be found, the surface passes through the cells, and `noise` is at its least, a thousandth
of 1 / √smoothness. Fewer than 5 cells with data (4 in a single row), or all on one line, leave a band NaN, and are an
error if that holds for every band.
"""

import argparse
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InvalidInputError
from ._filled import output_format, placed_for, write_filled
from ._mask import read_mask
from ._placing import spacing_of
from ._raster import Band, Raster, Reading, read_raster
from ._raster_text import Layout
from ._terminal import add_command, output_file, progress, tell

if TYPE_CHECKING:
    from ..raster.bands import Report

# Cells that are this many times as long as they are wide draw a remark, unless --spacing is given.
_FAR_FROM_SQUARE = 1.25


def register(commands: Any) -> None:
    parser = add_command(
        commands,
        "fill",
        run,
        "fill a raster's gaps, with a standard deviation for each cell",
        "terrain.tif --output filled.tif",
        "The surface is a thin plate or three Matérn fields, whose smoothness and noise are chosen by their evidence. "
        "A gap is NaN, an empty cell, or what a GeoTIFF's nodata, mask or alpha band or NetCDF's fill value marks.",
    )
    parser.add_argument("raster", type=Path, metavar="RASTER", help=".npy, CSV, GeoTIFF or NetCDF")
    parser.add_argument(
        "--output",
        type=Path,
        required=True,
        metavar="F",
        help=".npy, .tif or .nc, with the mean and std; or .csv, with the columns row, column, mean and std",
    )
    parser.add_argument("--band", type=_band, metavar="N", help="the band to fill, from 1, or all")
    parser.add_argument("--variable", metavar="NAME", help="the variable to fill, if a NetCDF file has several")
    parser.add_argument("--nodata", type=float, metavar="VALUE", help="a further value that marks a gap")
    _add_choices(parser)
    layout = parser.add_argument_group(
        "the layout of a CSV file", "Text above and before the cells is left out by itself. Numbers need these flags."
    )
    layout.add_argument("--header-lines", type=_count, metavar="N", help="the number of lines above the cells")
    labels = layout.add_mutually_exclusive_group()
    labels.add_argument("--label-columns", type=_count, metavar="N", help="the number of columns before the cells")
    labels.add_argument(
        "--xyz",
        type=_three_columns,
        metavar="X,Y,Z",
        help="it lists the points of a grid, with x, y and the value in these columns, such as 1,2,3",
    )


def _add_choices(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what is filled, and how").add_argument
    add(
        "--model",
        choices=("plate", "matern"),
        default="plate",
        help="plate, the default, suits small gaps, and matern large ones such as clouds",
    )
    add("--mask", type=Path, metavar="F", help="a raster of the same shape, with 0 or a gap in the cells to leave out")
    add("--mask-variable", metavar="NAME", help="the mask's variable, if its NetCDF file has several")
    add("--max-distance", type=float, metavar="D", help="leave gaps empty that are farther than this from all data")
    add("--keep-observed", action="store_true", help="don't smooth the cells that hold data")
    add("--tile", type=int, metavar="N", help="approximate a large scene in overlapping tiles of N x N cells")
    add(
        "--spacing",
        type=_spacing,
        metavar="S",
        help="the cells' size: one number, DOWN,ACROSS, or auto for the file's own (default: 1)",
    )


def _band(text: str) -> Band:
    try:
        return "all" if text == "all" else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be a band's number or all, not {text!r}") from None


def _spacing(text: str) -> str | float | tuple[float, float]:
    down, comma, across = text.partition(",")
    try:
        return text if text == "auto" else (float(down), float(across)) if comma else float(down)
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be a number, two as in 30,20, or auto, not {text!r}") from None


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number from 0, not {text!r}")
    return int(text)


def _three_columns(text: str) -> tuple[int, ...]:
    columns = tuple(int(word) if word.strip().isdecimal() else 0 for word in text.split(","))
    if len(columns) != 3 or len(set(columns) - {0}) != 3:
        raise argparse.ArgumentTypeError(f"must be three different columns, counted from 1, as in 1,2,3, not {text!r}")
    return columns


def run(options: argparse.Namespace) -> None:
    kind = output_format(options.output)
    if options.mask_variable and not options.mask:
        raise InvalidInputError("--mask-variable needs --mask, which names its file.")
    with _unwinding(), output_file(options.output, options.raster, options.mask) as file, progress() as show:
        show(f"Reading {options.raster}")
        layout = Layout(options.header_lines, options.label_columns, options.xyz)
        how = Reading(options.variable, is_limited=options.tile is None and options.mask is None)
        raster = read_raster(options.raster, options.band, options.nodata, layout, how)
        mask = read_mask(options.mask, options.mask_variable, raster) if options.mask else None
        spacing = _chosen_spacing(options.spacing, raster)
        names = _band_names(raster)
        raster = placed_for(kind, raster)
        show("Loading the solver (a first run compiles it)")
        from ..raster import SeamWarning, UnfilledWarning
        from ..raster.arguments import as_bands, as_mask, as_settings
        from ..raster.bands import fill_bands

        for category in (SeamWarning, UnfilledWarning):
            warnings.simplefilter("default", category)
        settings = as_settings(options.model, options.max_distance, options.keep_observed, options.tile, spacing)
        result, reports = fill_bands(as_bands(raster.values), as_mask(mask, raster.values.shape), settings, names, show)
        show(f"Writing {options.output}")
        write_filled(file, options.output, raster, result, reports)
    print(f"cells:      {result.shape[2]:,} x {result.shape[3]:,}")
    for name, report in zip(names, reports, strict=True):
        _describe(report, name, options)


def _chosen_spacing(given: Any, raster: Raster) -> Any:
    if given is not None:
        return _own_spacing(raster) if given == "auto" else given
    with suppress(InvalidInputError):
        steps = _own_spacing(raster)
        if min(raster.values.shape[-2:]) > 1 and steps.max() > _FAR_FROM_SQUARE * steps.min():
            tell(f"the cells are {steps[0]:g} by {steps[1]:g}, but count as square. --spacing auto uses their size")
    return 1.0


def _own_spacing(raster: Raster) -> Any:
    return raster.labelled().spacing() if raster.variable else spacing_of(raster.place)


def _band_names(raster: Raster) -> list[str]:
    count = int(np.prod(raster.values.shape[:-2]))
    return [f"band {k + 1}" for k in range(count)] if count > 1 else [""]


def _describe(report: "Report", name: str, options: argparse.Namespace) -> None:
    if np.isnan(report.noise):
        print(f"\n{name}\nnot filled, as it has too few data")
        return
    if not report.gaps:
        where = " inside the mask" if options.mask else ""
        outcome = "left as it is" if options.keep_observed else "only smoothed"
        tell(f"{name and f'{name} of '}{options.raster} has no gaps{where}, so it is {outcome}")
    if report.remark:
        tell(f"{name and f'in {name}, '}{report.remark}")
    if name:
        print(f"\n{name}")
    values = report.hyperparameters
    print(f"gaps:       {report.gaps:,}")
    if options.model == "plate":
        print(f"smoothness: {values['precision']:.3g} (the thin plate's precision)")
    else:
        for field in (name.removesuffix(".range") for name in values if name.endswith(".range")):
            print(f"{field + ':':12}range {values[f'{field}.range']:.3g}, sigma {values[f'{field}.sigma']:.3g}")
    print(f"noise:      {report.noise:.3g} (standard deviation)")
    if options.tile is not None:
        print(f"tiles:      {report.tiles:,}")
        print(f"seam:       {report.seam:.2g} (the largest disagreement between tiles, in standard deviations)")


@contextmanager
def _unwinding() -> Iterator[None]:
    """Let SIGTERM, which a batch system sends, remove the draft of the output as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def stop(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
