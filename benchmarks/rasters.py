"""`sparsegmrf fill` on a whole scene, in tiles: with 10% gaps, and with one small hole.

`python -m benchmarks.rasters [SIDE [TILE]]` takes the scene's side, 5000 by default, and the tiles'.
"""

import io
import json
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio

import sparsegmrf as sg
from sparsegmrf.cli import main

from .jobs import peak_bytes
from .report import markdown

SIDE = 5000
TILE = 512
# A scene repeats a torus of this side, so that a tenth of it has the same kind of gaps as the whole.
PERIOD = 790
NOISE = 0.1
HOLE = np.s_[300:320, 500:520]


def torus(length, seed, smoothness=1):
    """A Matérn field of variance 1 and this range."""
    waves = 2 - 2 * np.cos(2 * np.pi * np.fft.fftfreq(PERIOD))
    root = (8 * smoothness / length**2 + np.add.outer(waves, waves)) ** (-(smoothness + 1) / 2)
    field = np.fft.ifft2(root * np.fft.fft2(np.random.default_rng(seed).standard_normal(root.shape))).real
    return field / field.std()


def repeated(pattern, side):
    return np.tile(pattern, (side // PERIOD + 1,) * 2)[:side, :side]


def scene(side):
    noise = np.random.default_rng(0).standard_normal((side, side), np.float32)
    return repeated((3 * torus(100, 1)).astype(np.float32), side) + NOISE * noise


def write(path, bands):
    count, height, width = bands.shape
    profile = {"crs": "EPSG:32616", "transform": rasterio.Affine(30, 0, 0, 0, -30, 0), "interleave": "band"}
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **profile) as file:
        file.write(bands)


def read(path):
    with rasterio.open(path) as file:
        return file.read()


def fill(folder, *flags):
    """The seconds that the command takes, and the last line that it prints, which is on the seams."""
    (folder / "out.tif").unlink(missing_ok=True)
    start = time.perf_counter()
    with redirect_stdout(io.StringIO()) as printed:
        assert main(["fill", str(folder / "in.tif"), "--output", str(folder / "out.tif"), *flags]) == 0
    return time.perf_counter() - start, printed.getvalue().splitlines()[-1]


def check(folder, truth, gaps):
    mean, std = read(folder / "out.tif")
    covered = np.mean(np.abs(mean[gaps] - truth[gaps]) < 3 * np.hypot(std[gaps], NOISE))
    assert covered > 0.97, covered


def with_gaps(folder, side, tile):
    """The time, the peak memory and the seam, from a process of its own."""
    truth = scene(side)
    cover = torus(20, 2)
    gaps = repeated(cover > np.quantile(cover, 0.9), side)
    write(folder / "in.tif", np.where(gaps, np.nan, truth)[None])
    command = [sys.executable, "-m", "benchmarks.rasters", "measure", str(folder), str(tile)]
    found = json.loads(subprocess.check_output(command, cwd=Path(__file__).parent.parent))
    check(folder, truth, gaps)
    return found


def measure(folder, tile):
    sg.raster.fill(scene(40))
    seconds, seam = fill(Path(folder), "--tile", tile)
    print(json.dumps({"seconds": seconds, "bytes": peak_bytes(), "seam": seam.split()[1]}))


def gaps_table(folder, side, tile):
    sides = round(side / 10**0.5), side
    tenth, whole = found = [with_gaps(folder, length, tile) for length in sides]
    rows = [["scene", "time", "peak memory", "largest seam"], ["---", "---:", "---:", "---:"]]
    for length, one in zip(sides, found, strict=True):
        rows.append([f"{length}²", f"{one['seconds']:.3g} s", f"{one['bytes'] / 1e9:.2f} GB", one["seam"]])
    rows.append(["ratio", f"**{whole['seconds'] / tenth['seconds']:.1f}**", "", ""])
    return markdown(f"A GeoTIFF with 10% gaps, by the plate in tiles of {tile}", rows)


def copy(folder):
    """The seconds to read the scene, and to write a result of the command's size."""
    (folder / "copy.tif").unlink(missing_ok=True)
    start = time.perf_counter()
    (band,) = read(folder / "in.tif")
    write(folder / "copy.tif", np.array([band, band], np.float64))
    return time.perf_counter() - start


def hole_table(folder, side, tile):
    truth = scene(side)
    gaps = np.zeros(truth.shape, bool)
    gaps[HOLE] = True
    write(folder / "in.tif", np.where(gaps, np.nan, truth)[None])
    turns = [(fill(folder, "--tile", str(tile), "--keep-observed")[0], copy(folder)) for _ in range(3)]
    ours, theirs = np.min(turns, axis=0)
    check(folder, truth, gaps)
    rows = [["scene", "fill", "reading and writing", "ratio"], ["---", "---:", "---:", "---:"]]
    rows.append([f"{side}²", f"{ours:.3g} s", f"{theirs:.3g} s", f"**{ours / theirs:.1f}**"])
    return markdown("A GeoTIFF with one small hole, by tiles, keeping observed cells, in a warm process", rows)


def tables(side=SIDE, tile=TILE):
    with TemporaryDirectory() as folder:
        return "\n\n".join(table(Path(folder), side, tile) for table in (gaps_table, hole_table))


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        measure(*sys.argv[2:])
    else:
        print(tables(*map(int, sys.argv[1:])))
