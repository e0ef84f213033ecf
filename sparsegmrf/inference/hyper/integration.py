"""Integrate over the hyperparameters, on a design that suits their number, their posterior and the cost of a point.

The fit finds the mode, walks out along each free coordinate to see its tails, and stretches the coordinates until the
posterior is roughly normal in them. All points share one symbolic analysis, and each design estimates its own error.

- A narrow posterior that is close to normal gets a composite design, of 3, 9, 15, 25, 27 or 45 points for one to six
  hyperparameters.
- A skewed or flat one of up to four gets a lattice, which is refined if it proves too coarse. It has from about 15
  points for one to some hundreds or thousands for three or four.
- With more, it gets importance sampling at 128 to 1,024 quasi-random points.

A model too large for a lattice of two or more dimensions gets a coarser design, and one too large for 128 points the
composite one.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from ..._base.arrays import Floats
from ..._native.limits import DENSE_LIMIT
from ..._runtime.accuracy import collect_accuracy_warnings, warn_if_inaccurate
from ...errors import ConvergenceError, InvalidInputError, NotPositiveDefiniteError
from ...solvers.workspace import Workspace
from ..conditional.component import Component, Conditionals
from ..conditional.expectation_propagation import Sites
from ..conditional.marginal_likelihood import Conditional
from ..progress import Progress
from . import designs
from .copula import SCORES, Copula
from .curvature import Point
from .designs import Design, Node
from .posterior import HyperPosterior
from .profiles import Profile

# The points of a design may cost this much in all, where an entry of H or of A costs 1. That is about five seconds.
_WORK = 4e7
# What a point costs however small the model is.
_OVERHEAD = 1e4
_MOST_POINTS = 2500
_SWEEPS = 3
# The largest standard deviation of a free coordinate whose posterior may pass for normal, which spares most points.
_NARROW = 0.3
_NARROW_IF_CHEAP = 0.12
_CHEAP = 250
# A composite design and a lattice are kept if their own estimates of their errors are below these.
_GOOD = 0.03
_FINE = 0.012
_REFINEMENT = 0.72
_MOST_REFINEMENTS = 2
# With a larger relative error from rounding, a point has no value.
_NO_DIGITS = 0.03
# A tail counts for the variance that it holds, but at most by this factor of e. The variance may be infinite.
_MOST_LOG_SPREAD = 5.0
# No coordinate's standard deviation counts as larger than this, lest a level ridge make the curvature singular.
_WIDEST = 10.0


class Integral(NamedTuple):
    design: Design
    copula: Copula
    weights: Floats
    log_evidence: float
    cut_short: list[str]  # the hyperparameters whose tails were left out for want of digits


class CorrectedPosterior:
    """The hyperparameters' posterior, with the marginal likelihood of expectation propagation.

    Attributes
    ----------
    mode : Point
        In the free coordinates.
    curvature : ndarray
        The negative Hessian there.
    centre : Component
        The latent vector's posterior there.
    """

    def __init__(
        self,
        posterior: HyperPosterior,
        conditionals: Conditionals,
        place: Floats,
        curvature: Floats,
        progress: Progress,
    ) -> None:
        """`place` and `curvature` are those of the Laplace approximation's mode."""
        self._posterior = posterior
        self._conditionals = conditionals
        self._progress = progress
        progress.exploring()
        self._workspace = Workspace()
        self._near: Sites | None = None
        sizes, axes = np.linalg.eigh(curvature)
        self.curvature = axes * np.maximum(np.abs(sizes), _WIDEST**-2) @ axes.T
        conditional = conditionals.at(posterior.values(place), self._workspace)
        self.centre = self._conditionals.component(conditional)
        gradient = np.zeros(len(place))
        if len(place) and not conditionals.is_exact:
            gradient = posterior.gradient_at(place, conditional)
        self.mode = Point(place, posterior.value_at(place, conditional), gradient)
        del conditional
        self._climb()

    def integrate(self, exact: HyperPosterior) -> Integral:
        """`exact` gives the priors. Those that laid out the design may have been smoothed."""
        self._exact = exact
        d = len(self.mode.place)
        narrow = _NARROW_IF_CHEAP if self._affordable_points() > _CHEAP else _NARROW
        profiles = [Profile(self._probe, self.mode, self.curvature, axis, narrow) for axis in range(d)]
        self._copula = Copula(self.mode.place, self.curvature, profiles)
        design = self._design(d, all(profile.is_normal for profile in profiles))
        if design is None:
            raise ConvergenceError(
                "The hyperparameters' posterior has no value around its mode, as J loses its digits there. "
                "Give priors= that keep away from such extreme values, or use integrate=False."
            )
        weights = softmax(design.log_masses)
        warn_if_inaccurate(
            float(weights @ [node.error for node in design.nodes]), "Priors that keep away from extremes may mend that."
        )
        is_cut_short = np.array([profile.is_cut_short for profile in profiles])
        cut_short = [name for name, place in exact.coordinates.places.items() if is_cut_short[place].any()]
        return Integral(design, self._copula, weights, float(logsumexp(design.log_masses)), cut_short)

    def _design(self, d: int, is_normal: bool) -> Design | None:
        most = self._affordable_points()
        small = self._composite(d, most) if is_normal else None
        if small is not None and small.error < _GOOD:
            return small
        coarsening = max((1.5 * designs.lattice_size(d) / most) ** (1 / d), 1.0)
        if coarsening < 1.2 or (d < 3 and not is_normal):
            coarsening = min(coarsening, 1.5)
            most = max(most, int(1.5 * designs.lattice_size(d, coarsening)))
            return self._refined_lattice(d, most, coarsening)
        if most >= 128:
            count = 2 ** int(np.log2(min(most, 1024)))
            self._progress.integrating(count * 5 // 4)
            return designs.quasi_random(self._node, d, count)
        return small or self._composite(d, most)

    def _composite(self, d: int, most: int) -> Design | None:
        points, weights = designs.composite_points(d, most)
        self._progress.integrating(len(points))
        return designs.composite(self._node, points, weights)

    def _refined_lattice(self, d: int, most: int, coarsening: float) -> Design | None:
        for _ in range(_MOST_REFINEMENTS):
            if 2 * designs.lattice_size(d, _REFINEMENT * coarsening) > 1.5 * most:
                break
            found = self._lattice(d, 2 * most, coarsening, _FINE)
            if found is None or found.error <= _FINE:
                return found
            coarsening *= _REFINEMENT
        return self._lattice(d, 2 * most, coarsening, np.inf)

    def _lattice(self, d: int, most: int, coarsening: float, tolerance: float) -> Design | None:
        self._progress.integrating(int(1.5 * designs.lattice_size(d, coarsening)))
        return designs.lattice(self._node, d, most, coarsening, tolerance)

    def _affordable_points(self) -> int:
        """It depends on sizes and not on a clock, so that a fit gives the same answer on every machine."""
        gram = self._conditionals.gram
        n = gram.pattern.n
        # Rows without a response cost as much as the others, in time and in memory.
        entries = gram.A.nnz * len(self._conditionals.model.seen) / gram.A.shape[0]
        cost = _OVERHEAD + len(gram.pattern.indices) + entries / 2 + (n**2 / 6 if n <= DENSE_LIMIT else 0)
        if not self._conditionals.is_exact:
            cost = _SWEEPS * (cost + 4 * gram.A.shape[0])
        return int(np.clip(_WORK / cost, 1, _MOST_POINTS))

    def _climb(self) -> None:
        """The correction moves the mode, for binary data by many standard deviations. This is BFGS from Laplace's."""
        # The sweeps' own tolerance leaves this much noise in the decrement.
        done = float(np.clip(1e-6 * len(self.centre.predictor_variances), 1e-4, 2e-3))
        for _ in range(30):
            step = np.linalg.solve(self.curvature, self.mode.gradient)
            if step @ self.mode.gradient < done:
                return
            step /= max(np.abs(step).max(), 1.0)
            for _ in range(4):
                found = self._evaluate(self.mode.place + step, self.centre.sites)
                if found is not None and found[0] > self.mode.value - 10 * done:
                    break
                step /= 3
            else:
                return
            value, conditional, _ = found
            with collect_accuracy_warnings():
                point = Point(
                    self.mode.place + step, value, self._posterior.gradient_at(self.mode.place + step, conditional)
                )
                self.centre = self._conditionals.component(conditional)
            change = self.mode.gradient - point.gradient
            expected = self.curvature @ step
            # Over a very short step, the change in the gradient is mostly the sweeps' noise.
            if step @ change > 0.2 * step @ expected > 5 * done:
                self.curvature += np.outer(change, change) / (step @ change)
                self.curvature -= np.outer(expected, expected) / (step @ expected)
            self.mode = point

    def _probe(self, place: Floats) -> Point | None:
        is_first = np.abs(place - self.mode.place).max() < 1.6 or self._near is None
        if (found := self._evaluate(place, self.centre.sites if is_first else self._near)) is None:
            return None
        value, conditional, _ = found
        self._near = Sites(conditional.mode.x, conditional.mode.data.weight, conditional.mode.data.gradient)
        with collect_accuracy_warnings():
            gradient = self._posterior.gradient_at(place, conditional)
        return Point(place, value, gradient) if np.isfinite(gradient).all() else None

    def _node(self, u: Floats, near: Node | None) -> Node | None:
        if np.abs(self._copula.scores(u)).max() > SCORES[-1]:
            return None
        place, log_volume = self._copula.place(u)
        start = self.centre if near is None else near.component
        if (found := self._evaluate(place, start.sites, self._exact)) is None:
            return None
        value, conditional, error = found
        with collect_accuracy_warnings():
            component = self._conditionals.component(conditional)
        return Node(u, value + log_volume, component, self._log_spread(component), error)

    def _log_spread(self, component: Component) -> float:
        centre = self.centre
        squares = component.node_variances + (component.sites.x - centre.sites.x) ** 2
        ratios = squares / np.where(centre.node_variances > 0, centre.node_variances, np.inf)
        return min(float(np.log(ratios.max(initial=1.0))), _MOST_LOG_SPREAD)

    def _evaluate(
        self, place: Floats, near: Sites | None, posterior: HyperPosterior | None = None
    ) -> tuple[float, Conditional, float] | None:
        """The log posterior, the latent vector's posterior, and the relative error from rounding."""
        self._progress.count()
        try:
            with collect_accuracy_warnings() as errors:
                conditional = self._conditionals.at(self._posterior.values(place), self._workspace, near)
        except (NotPositiveDefiniteError, ConvergenceError, InvalidInputError):
            return None
        value = (posterior or self._posterior).value_at(place, conditional)
        error = max(errors, default=0.0)
        return (value, conditional, error) if np.isfinite(value) and error < _NO_DIGITS else None
