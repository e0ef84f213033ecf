"""The method "matern": a linear trend and three Matérn fields, with the hyperparameters of the most evidence."""

from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter

from .._base.arrays import Floats
from .levels import LEVELS, SMOOTHNESS, STEPS, Levels
from .planes import Plane, fit_plane, plane_of
from .sampling import LONGEST_SHARE, fits, is_own_window, no_window_error, sample_windows
from .scene import Booleans, Patch, Scene
from .scoring import Limits, maximise
from .smoother import Likelihood, Smoother
from .surface import Show, Surface, exact_plane
from .systems import Latest
from .variogram import Start, starting_values

# The side and the greatest number of windows. They must hold the coarse range, so smaller ones are only for want of
# memory.
_WINDOWS = ((320, 3), (200, 6), (120, 8))
# A large scene's trend is the least-squares plane through this many of its cells.
_CELLS_FOR_THE_TREND = 2**18
# Normal priors around the start, on ln κ² and ln s. They matter only for a field of which the data show little.
_PRIOR_PRECISIONS = np.array([1 / 3**2, 1 / 5**2, 1 / 2**2, 1 / 3**2, 1 / 2**2, 1 / 3**2, 0.0])
# In nodes of the field's own grid. At the longest, its precision has a condition number of about 10¹⁰ on square cells.
_SHORTEST_RANGES = np.array([1.0, 2.0, 2.0])
_LONGEST_RANGE = 64.0
_FURTHEST_IN_SCALE = 12.0
# As shares of the variogram at the shortest lag.
_LEAST_NOISE = 1e-6
_GREATEST_NOISE = 100.0
_RANGES_IN_THE_MARGIN = 2
# A field with less than this share of the largest sigma can't move a mean by as much of a standard deviation.
_NEGLIGIBLE_SIGMA = 0.02
# The fine field goes on for so many cells beyond a mask. Cut off at a lone cell, a field of range 17 would have 21
# times its sigma there.
_CELLS_BEYOND_A_MASK = 8
_NAMES = [f"{level}.{name}" for level in LEVELS for name in ("range", "sigma")]


class Fitted(NamedTuple):
    """The fields describe what the least-squares plane leaves, in units of its spread. `trend` corrects that plane."""

    plane: Plane
    theta: Floats
    trend: Floats

    def ranges(self) -> Floats:
        return STEPS * np.sqrt(8 * SMOOTHNESS * np.exp(-self.theta[:-1:2]))

    def sigmas(self) -> Floats:
        return np.sqrt(np.exp(self.theta[1::2] - SMOOTHNESS * self.theta[:-1:2]) / (4 * np.pi * SMOOTHNESS))


class Matern:
    """The method "matern"."""

    bytes_for_a_cell = 9000

    def __init__(self, spacing: Floats) -> None:
        self._spacing = spacing
        self._latest = Latest(partial(Levels, spacing=spacing))

    def cells_to_factor(self, scene: Scene) -> int:
        """The fine field goes on beyond a mask, and the middle one has its nodes beneath all the other cells too."""
        if scene.size == scene.values.size:
            return scene.size
        fine = int(np.count_nonzero(_cells_of(scene.mask)))
        return fine + int((scene.values.size - fine) / STEPS[1] ** 2)

    def fit(self, scene: Scene, is_tiled: bool, show: Show) -> Surface:
        is_whole = is_own_window(self.cells_to_factor(scene), self.bytes_for_a_cell)
        patches = [scene.patch(scene.whole)] if is_whole else self._windows(scene)
        plane = plane_of(patches[0])
        if plane.is_exact:
            return exact_plane(dict(zip(_NAMES, [np.nan, 0.0] * len(LEVELS), strict=True)))
        if not is_whole:
            plane = _plane_of_sample(scene, patches)
        fitted = self._search(patches, plane, is_whole, show)
        unit = plane.size * plane.spread
        ranges = fitted.ranges()
        sigmas = unit * fitted.sigmas()
        values = np.column_stack([scene.unit * ranges, sigmas]).ravel().tolist()
        margin = _RANGES_IN_THE_MARGIN * float(ranges[sigmas >= _NEGLIGIBLE_SIGMA * sigmas.max()].max())
        noise = unit * float(np.exp(fitted.theta[-1] / 2))
        return Surface(partial(self._predict, fitted=fitted), noise, dict(zip(_NAMES, values, strict=True)), margin)

    def _windows(self, scene: Scene) -> list[Patch]:
        cost = self.bytes_for_a_cell
        affordable = (choice for choice in _WINDOWS if fits(int((LONGEST_SHARE * choice[0]) ** 2), cost))
        if not (patches := sample_windows(scene, *next(affordable, _WINDOWS[-1]))):
            raise no_window_error(scene)
        return patches

    def _search(self, patches: list[Patch], plane: Plane, is_whole: bool, show: Show) -> Fitted:
        latest = self._latest
        residuals = [patch.spread_out(_residuals(patch, plane), patch.seen) for patch in patches]
        start, limits = _coordinates(starting_values(residuals, self._spacing))
        windows = []
        for patch, residual in zip(patches, residuals, strict=True):
            seen = patch.seen
            # Windows of a large scene share its plane, so they have no trend of their own.
            X = plane.basis(patch.places(seen))[:, : None if is_whole else 0]
            cells = _cells_of(patch.mask)
            windows.append((latest.on(cells), seen[cells], residual[seen], X))
        numbers = count(1)

        def log_posterior(theta: Floats) -> Likelihood:
            show(f"Choosing the ranges, the sigmas and the noise: fit {next(numbers)} of about 8")
            parts = [Smoother(model, theta, seen, latest.workspace).likelihood(y, X) for model, seen, y, X in windows]
            pull = _PRIOR_PRECISIONS * (start - theta)
            return Likelihood(
                sum(part.value for part in parts) - pull @ (start - theta) / 2,
                sum((part.gradient for part in parts), pull),
                sum((part.information for part in parts), np.diag(_PRIOR_PRECISIONS)),
                parts[0].trend,
            )

        theta, best = maximise(log_posterior, start, limits)
        trend = best.trend if is_whole else np.zeros((len(plane.coefficients), 1))
        return Fitted(plane, theta, trend)

    def _predict(self, patch: Patch, fitted: Fitted) -> tuple[Floats, Floats]:
        plane = fitted.plane
        latest = self._latest
        cells = _cells_of(patch.mask)
        model = latest.on(cells)
        places = patch.places(cells)
        smoother = Smoother(model, fitted.theta, patch.seen[cells], latest.workspace)
        departure, variance = smoother.predict(_residuals(patch, plane), plane.basis(places), fitted.trend)
        mean = plane.size * (plane.at(places) + plane.spread * departure)
        std = plane.size * plane.spread * np.sqrt(variance)
        kept = patch.mask[cells]
        return patch.spread_out(mean[kept], patch.mask), patch.spread_out(std[kept], patch.mask)


def _cells_of(mask: Booleans) -> Booleans:
    """The cells of the fine field."""
    return maximum_filter(mask, 2 * _CELLS_BEYOND_A_MASK + 1)


def _residuals(patch: Patch, plane: Plane) -> Floats:
    seen = patch.seen
    return (patch.values[seen] / plane.size - plane.at(patch.places(seen))) / plane.spread


def _plane_of_sample(scene: Scene, patches: list[Patch]) -> Plane:
    """The plane of cells from all over the scene, with the spread of what it leaves in the windows."""
    cells = np.flatnonzero(scene.seen)
    if len(cells) > _CELLS_FOR_THE_TREND:
        # Every so many cells might all lie in one column.
        cells = np.random.default_rng(0).choice(cells, _CELLS_FOR_THE_TREND)
    rows, columns = np.unravel_index(cells, scene.shape)
    places = np.column_stack([rows, columns]).astype(np.float64)
    plane = fit_plane(places, scene.values[rows, columns].astype(np.float64))._replace(spread=1.0)
    return plane._replace(spread=max(float(np.abs(_residuals(patch, plane)).max()) for patch in patches))


def _coordinates(start: Start) -> tuple[Floats, Limits]:
    """θ at the start, and how far it may go."""

    def log_kappa2(ranges: Floats) -> Floats:
        return np.log(8 * SMOOTHNESS * (STEPS / ranges) ** 2)

    def joined(kappas: Floats, scales: Floats, noise: float) -> Floats:
        return np.append(np.column_stack([kappas, scales]), np.log(noise))

    kappas = log_kappa2(start.ranges)
    scales = SMOOTHNESS * kappas + np.log(4 * np.pi * SMOOTHNESS * start.variances)
    lower = joined(log_kappa2(STEPS * _LONGEST_RANGE), scales - _FURTHEST_IN_SCALE, _LEAST_NOISE * start.nearest)
    greatest_noise = _GREATEST_NOISE * max(start.nearest, start.noise_variance)
    upper = joined(log_kappa2(STEPS * _SHORTEST_RANGES), scales + _FURTHEST_IN_SCALE, greatest_noise)
    return joined(kappas, scales, start.noise_variance), Limits(lower, upper)
