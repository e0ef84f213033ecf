"""A thin plate through noisy cells, with the smoothness and the noise that give the most evidence.

The cells are y = x + noise of variance σ², and x has the precision (λ / σ²) R, where R is the plate's bending energy.
The posterior mean μ depends on the ratio λ alone. With m of the n cells seen, and k flat directions in R, twice the
log evidence is, up to a constant,

    (n − k) ln λ − ln det(λR + D) − (m − k) ln σ² − Q / σ²,    Q = ‖y − μ‖² + λ μᵀRμ,

where D is diagonal, with 1 for each cell seen. So σ² = Q / (m − k) is best for each λ, and only λ is searched for.
R's own determinant is part of the constant, which is as well: on a long strip, rounding leaves no digit of it.
Windows count as independent, so each term is a sum over them.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from .._base.arrays import EPSILON, Floats, inner
from .._runtime.accuracy import collect_accuracy_warnings
from ..models import Grid, Lattice
from ..solvers.interface import Factor
from ..solvers.workspace import Workspace
from .planes import Plane, TooFewDataError, determined_cells, fit_plane, plane_of
from .sampling import LONGEST_SHARE, fits, is_own_window, no_window_error, sample_windows
from .scene import Booleans, Patch, Scene
from .surface import Show, Surface, exact_plane
from .systems import Latest, System

# At this λ the plate passes through the cells. The greatest is for a raster without gaps, and keeps λR + D from
# being ill-conditioned; it smooths over about a hundred cells.
_LEAST_RATIO = 1e-6
_GREATEST_RATIO = 1e8
# The evidence is flat at both ends and may have two peaks, so a coarse scan comes before Brent's method.
_SCANNED = 8
_LOG_TOLERANCE = 0.02
# The side and the greatest number of windows. The next are tried if these hold few data or few smoothing lengths.
_WINDOWS = ((128, 16), (256, 8), (512, 4))
_ENOUGH_DATA = 2000
_LENGTHS_IN_A_WINDOW = 24
# The free edges of windows of 128² moved λ by 6%, and the means by 0.1 standard deviations. So larger windows refine
# ln λ, by a parabola through three points.
_REFINING_WINDOWS = 6
_REFINING_SIDE = 512
# Where few cells are wanted in a large scene, those windows would take most of the time, so they are smaller.
_REFINING_SIDE_FOR_HOLES = 256
_FEW_WANTED = 50_000
_LARGE_SCENE = 2**20
_REFINING_STEPS = np.array([-0.3, 0.0, 0.3])
_LONGEST_REFINEMENT = 1.0
# The influence of data falls by a factor of e in √2 smoothing lengths, and so to 0.0035 in this many.
_LENGTHS_IN_THE_MARGIN = 8


class Piece(NamedTuple):
    """The cells of a window on which the plate is determined. `y` is what their plane leaves, and 0 in the gaps."""

    cells: Booleans
    flat: int
    seen: Booleans
    y: Floats
    plane: Plane
    system: System

    def solve(self, ratio: float, workspace: Workspace) -> tuple[Factor, Floats]:
        factor = self.system.factor([ratio], self.seen, workspace)
        return factor, factor.solve(self.y)


class Evidence:
    """The evidence for some windows as a function of ln λ."""

    def __init__(self, pieces: list[Piece], workspace: Workspace) -> None:
        self._pieces = pieces
        self._workspace = workspace
        self._unit = max(piece.plane.size for piece in pieces)
        self._rank = sum(len(piece.y) - piece.flat for piece in pieces)
        self._freedom = sum(int(piece.seen.sum()) - piece.flat for piece in pieces)
        self.density = sum(piece.seen.sum() for piece in pieces) / sum(len(piece.y) for piece in pieces)
        # The best σ for each ln λ that has been tried.
        self.noise: dict[float, float] = {}

    def __call__(self, log_ratio: float) -> float:
        """The log evidence at the best σ², up to a constant."""
        ratio = float(np.exp(log_ratio))
        logdet = 0.0
        squares = 0.0
        for piece in self._pieces:
            factor, mean = piece.solve(ratio, self._workspace)
            misfit = (piece.y - mean)[piece.seen]
            energy = max(inner(mean, piece.system.pattern.csr() @ mean), 0.0)
            squares += (inner(misfit, misfit) + ratio * energy) * (piece.plane.size / self._unit) ** 2
            logdet += factor.logdet()
        # Nothing is left where each part of a mask lies on a plane of its own.
        variance = max(squares / self._freedom, EPSILON**4)
        self.noise[log_ratio] = self._unit * float(np.sqrt(variance))
        return 0.5 * (self._rank * log_ratio - logdet - self._freedom * float(np.log(variance)))


class Choice(NamedTuple):
    """The chosen ln λ and σ, for data in this share of the cells. A remark says that λ is at a limit."""

    log_ratio: float
    noise: float
    density: float
    remark: str = ""

    @property
    def smoothing_length(self) -> float:
        return float(np.exp(self.log_ratio) / self.density) ** 0.25


class Plate:
    """The method "plate"."""

    bytes_for_a_cell = 2000

    def __init__(self, spacing: Floats) -> None:
        self._latest = Latest(partial(_bending, spacing=spacing))

    def cells_to_factor(self, scene: Scene) -> int:
        return scene.size

    def fit(self, scene: Scene, is_tiled: bool, show: Show) -> Surface:
        if not is_tiled or is_own_window(scene.size, self.bytes_for_a_cell):
            choice = self._search([scene.patch(scene.whole)], show)
        else:
            choice = self._search_windows(scene, show)
        if choice is None:
            return exact_plane({"precision": np.inf})
        ratio = float(np.exp(choice.log_ratio))
        with np.errstate(divide="ignore", over="ignore"):
            precision = float(ratio * (np.float64(choice.noise) / scene.unit) ** -2)
        margin = _LENGTHS_IN_THE_MARGIN * max(choice.smoothing_length, float(scene.spacing.max()))
        predict = partial(self._predict, ratio=ratio, noise=choice.noise)
        return Surface(predict, choice.noise, {"precision": precision}, margin, choice.remark)

    def evidence(self, patches: list[Patch]) -> Evidence:
        pieces = [piece for piece in map(self._piece, patches) if piece is not None]
        if sum(piece.seen.sum() - piece.flat for piece in pieces) < 2:
            raise TooFewDataError(
                "The plate treats each connected part of the mask by itself, and these hold too few data to choose "
                'the smoothness and the noise. The model "matern" reaches from one part to the next.'
            )
        return Evidence(pieces, self._latest.workspace)

    def _search(self, patches: list[Patch], show: Show) -> Choice | None:
        """There is nothing to choose if the cells lie exactly on a plane."""
        if plane_of(patches[0]).is_exact:
            return None
        evidence = self.evidence(patches)
        scan = np.linspace(np.log(_LEAST_RATIO), np.log(_GREATEST_RATIO * evidence.density), _SCANNED)
        log_ratio = _best(evidence, scan, show)
        remark = {
            scan[0]: "the cells show no noise, so the surface passes through them",
            scan[-1]: "the smoothness is at its limit: the cells look like a plane plus noise",
        }.get(log_ratio, "")
        return Choice(log_ratio, evidence.noise[log_ratio], evidence.density, remark)

    def _search_windows(self, scene: Scene, show: Show) -> Choice | None:
        choices: list[Choice | None] = []
        for side, count in _WINDOWS:
            if choices and not self._can_hold(side):
                break
            if patches := sample_windows(scene, side, count):
                choices.append(choice := self._search(patches, show))
                data = sum(np.count_nonzero(patch.seen) for patch in patches)
                if choice is None or (data >= _ENOUGH_DATA and side >= _LENGTHS_IN_A_WINDOW * choice.smoothing_length):
                    break
        if not choices:
            raise no_window_error(scene)
        choice = choices[-1]
        has_only_holes = scene.size > _LARGE_SCENE and np.count_nonzero(scene.wanted) < _FEW_WANTED
        larger = _REFINING_SIDE_FOR_HOLES if has_only_holes else _REFINING_SIDE
        if choice is None or choice.remark or larger < side or not self._can_hold(larger):
            return choice
        show("Refining the smoothness and the noise on larger windows")
        return self._refined(choice, sample_windows(scene, larger, _REFINING_WINDOWS))

    def _refined(self, choice: Choice, patches: list[Patch]) -> Choice:
        if not patches:
            return choice
        evidence = self.evidence(patches)
        places = (choice.log_ratio + _REFINING_STEPS).tolist()
        with collect_accuracy_warnings():
            curvature, slope, _ = np.polyfit(_REFINING_STEPS, [evidence(place) for place in places], 2)
        if not curvature < 0:
            return choice
        step = float(np.clip(-slope / (2 * curvature), -_LONGEST_REFINEMENT, _LONGEST_REFINEMENT))
        log_noise = np.polyfit(_REFINING_STEPS, np.log([evidence.noise[place] for place in places]), 2)
        return Choice(choice.log_ratio + step, float(np.exp(np.polyval(log_noise, step))), evidence.density)

    def _can_hold(self, side: int) -> bool:
        return fits(int((LONGEST_SHARE * side) ** 2), self.bytes_for_a_cell)

    def _predict(self, patch: Patch, ratio: float, noise: float) -> tuple[Floats, Floats]:
        piece = self._piece(patch)
        if piece is None:
            return np.full(patch.values.shape, np.nan), np.full(patch.values.shape, np.nan)
        factor, departure = piece.solve(ratio, self._latest.workspace)
        mean = piece.plane.size * (piece.plane.at(patch.places(piece.cells)) + departure)
        std = noise * np.sqrt(factor.inverse_diagonal())
        return patch.spread_out(mean, piece.cells), patch.spread_out(std, piece.cells)

    def _piece(self, patch: Patch) -> Piece | None:
        cells, flat = determined_cells(patch)
        if not flat:
            return None
        values = patch.values[cells]
        seen = ~np.isnan(values)
        places = patch.places(cells)[seen]
        # The plate ignores planes and units, so taking them out changes nothing but the rounding.
        plane = fit_plane(places, values[seen])
        y = np.zeros(len(values))
        y[seen] = values[seen] / plane.size - plane.at(places)
        return Piece(cells, flat, seen, y, plane, self._latest.on(cells))


def _bending(cells: Booleans, spacing: Floats) -> System:
    grid = Grid(cells.shape, None if cells.all() else cells, spacing)
    return System(Lattice(grid, order=2).precision_terms())


def _best(evidence: Evidence, scan: Floats, show: Show) -> float:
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
