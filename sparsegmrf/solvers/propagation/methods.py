"""The ways of propagating on one matrix, and the loop that holds each of them to the true residual."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from operator import call

import numpy as np

from ..._arrays import EPSILON, Floats, inner
from ..._matrix import Symmetric
from ..._team import parallel_map
from ...errors import ConvergenceError
from ..definiteness import judge
from ..verdict import decompose_definite, fixed_noise, warn_if_inaccurate
from .acceleration import NegativeCurvature, Sweeps, amplification, conjugate_gradients, sweeps_of
from .edges import Edges, prune
from .forest import Forest
from .messages import Rounds, beliefs
from .settings import Settings, patience
from .settling import SETTLED, Settling

# Sweeps are as good a preconditioner once the precisions change by less than this.
_ROUGHLY = 1e-2
# Stable sweeps amplify by about 1 to 2 on the benchmark workloads, and unstable ones by many powers of ten.
_UNSTABLE = 100.0
# A round over this many messages far outlasts the start of a thread.
_WORTH_A_THREAD = 200_000
_RAISE_LIMIT = 'Raise max_iter, or use solver="cholesky", which also tells whether J is singular.'
_USE_AUTO = 'The default schedule="auto" converges for any positive definite J.'


class Diverged(Exception):
    """A method gave up. Its argument says why, and what to do."""


class Method(ABC):
    """Belief propagation on one J, set up once for any number of right-hand sides."""

    name: str
    # The precision messages, for a later warm start.
    precision: Floats | None = None
    # The two passes, where the graph allows them and this method iterates instead.
    exact: "Method | None" = None

    def __init__(self, matrix: Symmetric, settings: Settings) -> None:
        self.matrix, self.settings = matrix, settings

    @abstractmethod
    def improve(self, b: Floats, x: Floats) -> Iterator[float]:
        """Add ever better solutions of J d = b to x, in place, and yield estimates of ‖b − J d‖."""

    @abstractmethod
    def variances(self) -> Floats | None:
        """None where the precision messages don't settle."""

    def expect_variances(self) -> None:  # noqa: B027
        """Say that `variances` will follow, so that `solve` may work on them with a spare thread."""

    def logdet(self) -> float | None:
        """None unless the variances are exact too, and `color` is defined."""
        return None

    def color(self, z: Floats) -> Floats:
        raise NotImplementedError

    def solve(
        self, h: Floats, start: Floats | None = None, report: Callable[[int, float], object] | None = None
    ) -> tuple[Floats, list[float]]:
        """The mean, and the relative residual at the start and after each iteration."""
        # By a power of two, which is exact, so that no square overflows.
        unit = np.ldexp(1.0, np.frexp(np.abs(h).max(initial=0.0))[1] - 1)
        b, J, tol, limit = h / unit, self.matrix.csr(), self.settings.tol, self.settings.most_iterations(len(h))
        size = np.sqrt(inner(b, b))
        x = np.zeros(len(b))
        with np.errstate(all="ignore"):
            # A start from other units can be so far off that rounding would lose h beside it.
            if start is not None and EPSILON * _distance(self.matrix, start / unit, b) < size:
                x = start / unit
        history, best = [0.0], np.inf
        while size:
            residual = b - J @ x if x.any() else b
            history[-1] = true = float(np.sqrt(inner(residual, residual)) / size)
            if true <= tol:
                break
            try:
                if len(history) > limit:
                    advice = _RAISE_LIMIT if self.settings.schedule == "auto" else _USE_AUTO
                    raise Diverged(f"that is all that max_iter allows. {advice}")
                if not true < 0.9 * best:
                    raise Diverged('rounding allows no less for this J. Raise tol, or use solver="cholesky".')
                # Estimates drift from the truth, so a pass that falls short is followed by one that aims lower.
                best, goal = true, max(min(tol, true / 4), EPSILON * true)
                for estimate in self.improve(residual, x):
                    history.append(estimate / size)
                    if report:
                        report(len(history) - 1, history[-1])
                    if history[-1] <= goal or len(history) > limit:
                        break
            except Diverged as cause:
                # Where J is singular or indefinite, the iterate tends to run off along a witness.
                if 0 < (largest := np.abs(x).max()) < np.inf and (error := judge(self.matrix, x / largest)):
                    raise error from None
                raise ConvergenceError(
                    f"Belief propagation ({self.name}) stopped at residual {history[-1]:.3g}, above tol={tol:g}, "
                    f"after {len(history) - 1} iterations: {cause}",
                    history,
                ) from None
        with np.errstate(all="ignore"):
            mean = x * unit
            if not (np.array_equal(mean / unit, x) or _distance(self.matrix, mean / unit, b) <= tol * size):
                raise ConvergenceError("The mean is too large or too small for float64. Rescale J or h.", history)
        return mean, history


class TwoPass(Method):
    name = "two-pass"

    def __init__(self, matrix: Symmetric, settings: Settings, forest: Forest) -> None:
        super().__init__(matrix, settings)
        self._forest = forest
        error = decompose_definite(matrix, forest)
        self._variances = forest.variances()
        warn_if_inaccurate(max(error, EPSILON * inner(matrix.diagonal(), self._variances)))

    def improve(self, b: Floats, x: Floats) -> Iterator[float]:
        x += (step := self._forest.apply(b))
        yield _distance(self.matrix, step, b)

    def variances(self) -> Floats:
        return self._variances

    def logdet(self) -> float:
        return 2 * float(np.log(self._forest.pivots()).sum())

    def color(self, z: Floats) -> Floats:
        return self._forest.apply(z, lower=False)


class Loopy(Method):
    def __init__(self, matrix: Symmetric, settings: Settings, edges: Edges, warm: Floats | None) -> None:
        super().__init__(matrix, settings)
        self._edges, self._warm, self._tol = edges, warm, min(max(settings.tol, 1e-13), SETTLED)
        self._begun: Settling | None = None

    def _first_precisions(self) -> Floats:
        """An earlier run's, if they lead anywhere: they may suit only that run's J."""
        if self._warm is not None and len(self._warm) == len(self._edges.coupling):
            settled = self._settle(self._edges, self._warm.copy(), _ROUGHLY)
            if settled is not None:
                return settled
        return np.zeros(len(self._edges.coupling))

    def _settle(self, edges: Edges, precision: Floats, tol: float) -> Floats | None:
        return Settling(edges, precision, self.settings.damping, tol).finish()

    def _last_rounds(self) -> Settling | None:
        """From the present precisions to those of the variances."""
        if self.precision is None:
            return None
        return Settling(self._edges, self.precision.copy(), self.settings.damping, self._tol)

    def variances(self) -> Floats | None:
        rounds, self._begun = self._begun or self._last_rounds(), None
        settled = rounds.finish() if rounds else None
        # Another J's messages may lie just beyond those that lead to this J's fixed point.
        if settled is None and self._warm is not None:
            settled = self._settle(self._edges, np.zeros(len(self._edges.coupling)), self._tol)
        if settled is None:
            return None
        self.precision = settled
        return 1 / beliefs(self._edges, self._edges.diagonal, settled)


class Accelerated(Loopy):
    name = "accelerated"

    def __init__(self, matrix: Symmetric, settings: Settings, edges: Edges, warm: Floats | None) -> None:
        super().__init__(matrix, settings, edges, warm)
        self.precision = self._settle(edges, self._first_precisions(), _ROUGHLY)
        sweeps = None if self.precision is None else sweeps_of(edges, edges.diagonal, self.precision)
        if sweeps is None or not amplification(sweeps, fixed_noise(matrix.n)) < _UNSTABLE:
            self.name, sweeps = "loaded", self._loaded_sweeps()
        self._sweeps = sweeps

    def _loaded_sweeps(self) -> Sweeps:
        """Johnson, Bickson and Dolev: pass messages on J with its diagonal raised until it is dominant."""
        edges, root = self._edges, np.sqrt(self._edges.diagonal)
        strength = beliefs(edges, np.zeros(len(root)), np.abs(edges.coupling) / root[edges.neighbour]) * root
        loaded = edges._replace(diagonal=np.maximum(edges.diagonal, 1.05 * strength))
        precision = self._settle(loaded, np.zeros(len(edges.coupling)), _ROUGHLY)
        assert precision is not None, "the messages of a dominant matrix always settle"
        return sweeps_of(edges, loaded.diagonal, precision)

    def expect_variances(self) -> None:
        if len(self._edges.coupling) >= _WORTH_A_THREAD:
            self._begun = self._last_rounds()

    def _beside_rounds(self, steps: Iterator[float]) -> Iterator[float]:
        """Threads meet after each step, which leaves the callback and Ctrl-C with the caller's."""
        while self._begun and not self._begun.over:
            jobs: list[Callable[[], float | None]] = [lambda: next(steps, None), self._begun.step]
            if (estimate := parallel_map(call, jobs)[0]) is None:
                return
            yield estimate
        yield from steps

    def improve(self, b: Floats, x: Floats) -> Iterator[float]:
        sweeps, origin = self._sweeps, x.copy()
        try:
            for step, estimate in enumerate(self._beside_rounds(conjugate_gradients(sweeps, b, x)), 1):
                yield estimate
                if step == patience(len(b)):
                    # Sweeps scatter a cluster of eigenvalues, as of low rank plus a small identity, that is easy
                    # without them. So try uniform loading without limit, where no message counts, before going on.
                    unswept = sweeps._replace(gain=np.empty(0), weight=np.full(len(b), 1 / sweeps.diagonal.max()))
                    reached, x[:] = x.copy(), origin
                    yield from islice(conjugate_gradients(unswept, b, x), step)
                    x[:] = reached
        except NegativeCurvature as found:
            direction = found.args[0]
            error = judge(self.matrix, direction) if np.isfinite(direction).all() else None
            raise error or Diverged('J is singular or too ill-conditioned. solver="cholesky" can tell.') from None


class Plain(Loopy):
    """The textbook iteration, in which precisions and potentials travel together."""

    def __init__(
        self, matrix: Symmetric, settings: Settings, edges: Edges, warm: Floats | None, exact: TwoPass | None
    ) -> None:
        super().__init__(matrix, settings, edges, warm)
        self.name, self.exact = settings.schedule, exact
        self.precision = self._initial

    @cached_property
    def _initial(self) -> Floats:
        return self._first_precisions()

    def improve(self, b: Floats, x: Floats) -> Iterator[float]:
        edges, settings, origin = self._edges, self.settings, x.copy()
        unit = np.abs(b / np.sqrt(edges.diagonal)).max()
        h, limit = b / unit, 1e12 * np.sqrt(inner(b, b))
        rounds = Rounds(edges, self._initial.copy(), h, settings.schedule, float(settings.damping))
        while True:
            failed = rounds.step() == np.inf
            if failed or not ((precision := beliefs(edges, edges.diagonal, rounds.messages.precision)) > 0).all():
                raise Diverged(f"a precision is no longer positive, so J is not walk-summable. {_USE_AUTO}")
            step = beliefs(edges, h, rounds.messages.potential) * (unit / precision)
            if not (distance := _distance(self.matrix, step, b)) < limit:
                raise Diverged(f"the means are diverging. Damping may help. {_USE_AUTO}")
            np.add(origin, step, out=x)
            yield distance

    def variances(self) -> Floats | None:
        return self.exact.variances() if self.exact else super().variances()

    def logdet(self) -> float | None:
        return self.exact.logdet() if self.exact else None

    def color(self, z: Floats) -> Floats:
        return self.exact.color(z) if self.exact else super().color(z)


def choose(matrix: Symmetric, settings: Settings, edges: Edges, warm: Floats | None) -> Method:
    pruning, _, is_forest = prune(edges)
    exact = TwoPass(matrix, settings, Forest(matrix, pruning)) if is_forest else None
    if settings.schedule != "auto":
        return Plain(matrix, settings, edges, warm, exact)
    return exact or Accelerated(matrix, settings, edges, warm)


def _distance(matrix: Symmetric, x: Floats, b: Floats) -> float:
    residual = matrix.csr() @ x
    residual -= b
    return float(np.sqrt(inner(residual, residual)))
