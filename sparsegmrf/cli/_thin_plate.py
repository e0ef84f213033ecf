"""A thin plate through noisy cells, with the smoothness and the noise that give the most evidence.

The cells are y = x + noise of variance σ², and x has the precision (λ / σ²) R, where R is the plate's bending energy.
The posterior mean μ depends on the ratio λ alone. With m of the n cells seen, and k flat directions in R, twice the
log evidence is, up to a constant,

    (n − k) ln λ − ln det(λR + D) − (m − k) ln σ² − Q / σ²,    Q = ‖y − μ‖² + λ μᵀRμ,

where D is diagonal, with 1 for each cell seen. So σ² = Q / (m − k) is best for each λ, and only λ is searched for.
R's own determinant is part of the constant, which is as well: on a long strip, rounding leaves no digit of it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from .._base.arrays import EPSILON, Floats, inner
from .._runtime.accuracy import collect_accuracy_warnings
from ..errors import InvalidInputError
from ..gmrf import GMRF
from ..models import Lattice
from ..solvers.workspace import Workspace

# At this λ the plate passes through the cells. The greatest is for a raster without gaps, and keeps λR + D from
# being ill-conditioned; it smooths over about a hundred cells.
_LEAST_RATIO = 1e-6
_GREATEST_RATIO = 1e8
# The evidence is flat at both ends and may have two peaks, so a coarse scan comes before Brent's method.
_SCANNED = 8
_LOG_TOLERANCE = 0.02


class Surface(NamedTuple):
    """`sigma` is the standard deviation of the plate's curvature, whose precision is 1 / sigma²."""

    mean: Floats
    std: Floats
    sigma: float
    noise_std: float
    remark: str


def fit_plate(data: Floats, show: Callable[[str], None]) -> Surface:
    """Fit the plate by empirical Bayes to `data`, which has NaN in its gaps. `show` reports the progress."""
    seen = ~np.isnan(data.ravel())
    basis = _planes(data.shape, seen)
    # The plate ignores planes and units, so the search is the same for any of them once they are taken out.
    size = float(np.abs(data.ravel()[seen]).max()) or 1.0
    y = data.ravel() / size
    level = float(np.median(y[seen]))
    trend = level + basis @ np.linalg.lstsq(basis[seen], y[seen] - level)[0]
    spread = float(np.abs(y - trend)[seen].max())
    if spread <= 64 * EPSILON:
        remark = "the cells lie exactly on a plane, so that fills the gaps, with a standard deviation of 0"
        return Surface(size * trend.reshape(data.shape), np.zeros(data.shape), 0.0, 0.0, remark)

    evidence = Evidence(((y - trend) / spread).reshape(data.shape), basis.shape[1])
    scan = np.linspace(np.log(_LEAST_RATIO), np.log(_GREATEST_RATIO * seen.mean()), _SCANNED)
    log_ratio = _best(evidence, scan, show)
    show("Finding the standard deviations")
    posterior, variance = evidence.posterior(log_ratio)
    mean = size * (trend + spread * posterior.mean())
    noise_std = size * spread * float(np.sqrt(variance))
    remark = {
        scan[0]: "the cells show no noise, so the surface passes through them",
        scan[-1]: "the smoothness is at its limit: the cells look like a plane plus noise",
    }.get(log_ratio, "")
    std = noise_std * posterior.std()
    sigma = noise_std * float(np.exp(-log_ratio / 2))
    return Surface(mean.reshape(data.shape), std.reshape(data.shape), sigma, noise_std, remark)


class Evidence:
    """The evidence for one raster as a function of ln λ. All its posteriors share one analysis and one workspace."""

    def __init__(self, data: Floats, flat: int) -> None:
        self._model = Lattice(data.shape, order=2)
        self._y = data.ravel()
        self._flat = flat
        self._seen = ~np.isnan(self._y)
        self._freedom = int(self._seen.sum()) - flat
        self._workspace = Workspace()

    def posterior(self, log_ratio: float) -> tuple[GMRF, float]:
        """The posterior for σ² = 1, and the best σ², by which its variances are to be multiplied."""
        prior = self._model.field(precision=np.exp(log_ratio))
        posterior = prior.observe(self._y, noise_variance=1.0)
        posterior._precision.factoring_in(self._workspace)
        mean = posterior.mean()
        misfit = (self._y - mean)[self._seen]
        return posterior, (inner(misfit, misfit) + max(inner(mean, prior.precision @ mean), 0.0)) / self._freedom

    def __call__(self, log_ratio: float) -> float:
        """The log evidence at the best σ², up to a constant."""
        posterior, variance = self.posterior(log_ratio)
        return 0.5 * ((posterior.n - self._flat) * log_ratio - posterior.logdet() - self._freedom * np.log(variance))


def _best(evidence: Evidence, scan: Floats, show: Callable[[str], None]) -> float:
    """The ln λ with the most evidence, from a coarse scan and then Brent's method."""
    tried: dict[float, float] = {}

    def loss(log_ratio: float) -> float:
        show(f"Choosing the smoothness and the noise: fit {len(tried) + 1} of about {2 * _SCANNED}")
        tried[log_ratio] = -evidence(log_ratio)
        return tried[log_ratio]

    with collect_accuracy_warnings():
        k = int(np.argmin([loss(log_ratio) for log_ratio in scan]))
        bounds = scan[max(k - 1, 0)], scan[min(k + 1, len(scan) - 1)]
        found = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": _LOG_TOLERANCE})
    # Towards either end the evidence levels off, and rounding would decide where the search stops.
    return float(scan[k] if k in (0, len(scan) - 1) and found.fun > tried[scan[k]] - 1e-3 else found.x)


def _planes(shape: tuple[int, ...], seen: np.ndarray) -> Floats:
    """A basis of the planes, one in each column, if the cells seen can fix a plane, the smoothness and the noise."""
    axes = [axis.ravel() for axis, length in zip(np.indices(shape), shape, strict=True) if length > 1]
    count = int(seen.sum())
    needed = len(axes) + 3
    if count < needed:
        raise InvalidInputError(
            f"Only {count} of the raster's {len(seen):,} cells hold data. Choosing the smoothness and the noise "
            f"takes at least {needed}."
        )
    if len(axes) == 2:
        down, across = (axis[seen] - axis[seen][0] for axis in axes)
        if not (down * across[-1] - across * down[-1]).any():
            raise InvalidInputError("The cells that hold data lie on one line, so the slope across it is unknown.")
    return np.column_stack([np.ones(len(seen)), *((axis - axis[seen].mean()) / np.ptp(axis[seen]) for axis in axes)])
