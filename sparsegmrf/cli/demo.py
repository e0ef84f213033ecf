"""`sparsegmrf demo`: recover a real elevation model from a tenth of its cells."""

import argparse
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._base.arrays import Floats
from .._base.extras import import_extra
from .._native.waiting import skip_notice
from ..errors import InvalidInputError
from ._terminal import add_command, output_file

if TYPE_CHECKING:
    from ..gmrf import GMRF

_KEPT_SHARE = 0.1
_BLOCK = np.s_[150:200, 230:290]
# The heights are whole metres, so their noise is that of rounding.
_NOISE_VARIANCE = 1 / 12


def register(commands: Any) -> None:
    summary = "recover an elevation model from a tenth of its cells, with its uncertainty"
    parser = add_command(commands, "demo", run, summary, "--output map.png")
    parser.add_argument("--output", type=Path, default=Path("demo.png"), help="the picture (default: demo.png)")


def run(options: argparse.Namespace) -> None:
    figure = import_extra("matplotlib.figure", "plot", "The demo").Figure(figsize=(15, 4.6), layout="constrained")
    kind = options.output.suffix[1:].lower()
    if kind not in ("png", "jpg", "jpeg", "pdf", "svg"):
        raise InvalidInputError(f"--output must end in .png, .jpg, .pdf or .svg, which {options.output} doesn't.")
    with output_file(options.output) as file:
        _recover(figure, file, kind)
    print(f"Wrote {options.output}")


def thin_plate(shape: tuple[int, int], precision: float) -> "GMRF":
    """The prior exp(−½ · precision · Σ (x_rr² + 2 x_rc² + x_cc²)), under which every plane is free."""
    from ..potentials import Potentials  # so that --help needn't wait for Numba

    def difference(length: int, order: int) -> sp.sparray:
        stencil = np.diff(np.eye(order + 1), order, axis=0)[0]
        return sp.diags_array(stencil, offsets=range(order + 1), shape=(length - order, length))

    potentials = Potentials(shape[0] * shape[1])
    for down, across, weight in ((2, 0, 1.0), (1, 1, 2.0), (0, 2, 1.0)):
        bending = sp.kron(difference(shape[0], down), difference(shape[1], across), format="csr")
        potentials.add_linear(bending, 0.0, precision=weight * precision)
    rows, columns = np.indices(shape).reshape(2, -1)
    return potentials.build(null_space=np.column_stack([np.ones(len(rows)), rows, columns]))


def fit(data: Floats) -> tuple["GMRF", float, int]:
    """Choose the thin plate's precision for a raster with gaps by empirical Bayes, which maximises the evidence.

    Return the posterior, that precision, and the number of precisions that were tried.
    """
    from scipy.optimize import minimize_scalar

    def posterior(log_precision: float) -> "GMRF":
        return thin_plate(data.shape, np.exp(log_precision)).observe(data.ravel(), noise_variance=_NOISE_VARIANCE)

    best = minimize_scalar(
        lambda t: -posterior(t).log_evidence(), bounds=np.log([1e-5, 10.0]), method="bounded", options={"xatol": 0.02}
    )
    return posterior(best.x), float(np.exp(best.x)), best.nfev


def _recover(figure: Any, file: BinaryIO, kind: str) -> None:
    with import_extra("matplotlib.cbook", "plot", "The demo").get_sample_data("jacksboro_fault_dem.npz") as sample:
        truth = sample["elevation"].astype(np.float64)
    block = np.zeros(truth.shape, bool)
    block[_BLOCK] = True
    hidden = block | (np.random.default_rng(0).random(truth.shape) >= _KEPT_SHARE)
    data = np.where(hidden, np.nan, truth)
    print(
        f"Jacksboro fault, {truth.shape[0]} x {truth.shape[1]} cells: {np.sum(~hidden):,} kept, {hidden.sum():,} hidden"
    )

    skip_notice()
    print("The first run compiles the solver, which takes 10 to 30 s; later runs load it.", file=sys.stderr, flush=True)
    start = time.perf_counter()
    fit(data[:30, :30])[0].var()
    ready = time.perf_counter()
    posterior, precision, tries = fit(data)
    chosen = time.perf_counter()
    mean = posterior.mean().reshape(truth.shape)
    std = posterior.std().reshape(truth.shape)
    print(f"Compiled or loaded the solver in {ready - start:.1f} s")
    print(f"Chose the smoothness by evidence in {chosen - ready:.1f} s ({tries} fits): precision {precision:.3g}")
    print(f"Mean and all {truth.size:,} variances in {time.perf_counter() - chosen:.2f} s")

    for name, cells in (("All hidden cells", hidden), ("Scattered gaps", hidden & ~block), ("The hidden block", block)):
        print(f"{name + ':':18}{_score((mean - truth)[cells], std[cells])}")
    _draw(figure, data, mean, std)
    figure.savefig(file, format=kind, dpi=100)


def _score(error: Floats, std: Floats) -> str:
    held: NDArray[np.bool_] = np.abs(error) <= 1.96 * np.sqrt(std**2 + _NOISE_VARIANCE)
    return f"RMS error {np.sqrt(np.mean(error**2)):5.1f} m, 95% intervals hold {held.mean():.1%}"


def _draw(figure: Any, data: Floats, mean: Floats, std: Floats) -> None:
    axes = figure.subplots(1, 3)
    heights = {"cmap": "viridis", "vmin": np.nanmin(data), "vmax": np.nanmax(data)}
    axes[0].set_facecolor("black")
    axes[0].imshow(data, interpolation="nearest", **heights)
    figure.colorbar(axes[1].imshow(mean, **heights), ax=axes[1], label="elevation (m)", shrink=0.85)
    # The log scale starts above the kept cells, whose 0.3 m would otherwise take up half of it.
    spread = axes[2].imshow(np.maximum(std, 5.0), cmap="magma", norm="log")
    figure.colorbar(
        spread,
        ax=axes[2],
        label="standard deviation (m)",
        shrink=0.85,
        extend="min",
        ticks=[5, 10, 20, 50, 100],
        format="%g",
    )
    titles = (f"Data: {np.isfinite(data).mean():.0%} of the cells", "Posterior mean", "Posterior standard deviation")
    for axis, title in zip(axes, titles, strict=True):
        axis.set(title=title, xticks=[], yticks=[])
