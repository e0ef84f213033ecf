"""`sparsegmrf fill`: fill a raster's gaps, with a standard deviation for each cell."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from ._geotiff import require_writable
from ._raster import output_format, read_raster, write_raster
from ._raster_text import Layout
from ._terminal import add_command, output_file, progress, tell


def register(commands: Any) -> None:
    parser = add_command(
        commands,
        "fill",
        run,
        "fill a raster's gaps, with a standard deviation for each cell",
        "terrain.tif --output filled.tif",
        "The surface is a thin plate, whose smoothness and noise are chosen by their evidence. A gap is NaN, an "
        "empty cell or what a GeoTIFF's nodata, mask or alpha band marks.",
    )
    parser.add_argument("raster", type=Path, metavar="RASTER", help=".npy, CSV or GeoTIFF")
    parser.add_argument(
        "--output",
        type=Path,
        required=True,
        metavar="F",
        help=".npy or .tif, with the bands mean and std; or .csv, with the columns row, column, mean and std",
    )
    parser.add_argument("--band", type=int, metavar="N", help="the band to fill, from 1, if there are several")
    parser.add_argument("--nodata", type=float, metavar="VALUE", help="a further value that marks a gap")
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
    with output_file(options.output, options.raster) as file, progress() as show:
        show(f"Reading {options.raster}")
        layout = Layout(options.header_lines, options.label_columns, options.xyz)
        raster = read_raster(options.raster, options.band, options.nodata, layout)
        if kind == "tif":
            require_writable(raster.place)
        gaps = int(np.isnan(raster.values).sum())
        if not gaps:
            tell(f"{options.raster} has no gaps, so it is only smoothed")
        show("Loading the solver (a first run compiles it)")
        from ._thin_plate import fit_plate

        surface = fit_plate(raster.values, show)
        show(f"Writing {options.output}")
        write_raster(file, options.output, raster, surface.mean, surface.std)
    if surface.remark:
        tell(surface.remark)
    with np.errstate(divide="ignore", over="ignore"):
        precision = np.float64(surface.sigma) ** -2
    print(f"cells:      {surface.mean.shape[0]:,} x {surface.mean.shape[1]:,}")
    print(f"gaps:       {gaps:,}")
    print(f"smoothness: {precision:.3g} (the thin plate's precision)")
    print(f"noise:      {surface.noise_std:.3g} (standard deviation)")
