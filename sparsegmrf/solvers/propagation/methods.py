"""The ways of propagating on one matrix, and the loop that holds each of them to the stopping rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from operator import call

import numpy as np

from ..._base.arrays import EPSILON, Floats, inner
from ..._base.matrix import Symmetric
from ..._runtime.accuracy import warn_if_inaccurate
from ..._runtime.task_graph import parallel_map
from ...errors import ConvergenceError
from ..definiteness import definiteness_error_along
from ..diagnostics.decomposition import fixed_noise
from ..diagnostics.witness import decompose_definite
from ..iterative.conjugate import improve as jacobi_steps
from ..iterative.functions import NonpositiveCurvature
from ..iterative.products import Operator
from ..iterative.refinement import Refinement, Unsolved
from ..iterative.rows import AllRows
from ..iterative.stopping import StoppingRule
from .acceleration import NegativeCurvature, Sweeps, amplification, conjugate_gradients, unswept
from .blocks.forest import BlockForest
from .forest import Forest
from .message_graph import MessageGraph
from .rounds import Rounds
from .settings import Settings, step_limit
from .settling import SETTLED, Settling

# Sweeps are as good a preconditioner once the precisions change by less than this.
_ROUGHLY = 1e-2
# Stable sweeps amplify by about 1 to 2 on the benchmark workloads, and unstable ones by many powers of ten.
_UNSTABLE = 100.0
# A round over this many messages far outlasts the start of a thread.
_WORTH_A_THREAD = 200_000
_RAISE_LIMIT = 'Raise max_iter, or use solver="cholesky", which also tells whether J is singular.'
_RAISE_TOL = 'rounding allows no less for this J. Raise tol, or use solver="cholesky".'
_SINGULAR = 'J is singular or too ill-conditioned. solver="cholesky" can tell.'
# A plain iteration's residual stops falling at a few roundings of its terms, and surely below this share of them.
_PLAIN_ROUNDING = 1000 * EPSILON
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
        self.matrix = matrix
        self.settings = settings

    @abstractmethod
    def improve(self, b: Floats, x: Floats) -> Iterator[float]:
        """Add ever better solutions of J d = b to x, in place, and yield estimates of ‖b − J d‖."""

    @abstractmethod
    def covariances(self) -> Floats | None:
        """Each node's own block, as `MessageGraph` lays them out. None where the precision messages don't settle."""

    def expect_variances(self) -> None:  # noqa: B027
        """Say that `covariances` will follow, so that `solve` may work on them with a spare thread."""

    def logdet(self) -> float | None:
        """None unless the variances are exact too, and `color` is defined."""
        return None

    def color(self, z: Floats) -> Floats:
        raise NotImplementedError

    def solve(
        self,
        h: Floats,
        start: Floats | None = None,
        report: Callable[[int, float], object] | None = None,
        *,
        strict: bool = False,
        to_rounding: bool = False,
    ) -> tuple[Floats, list[float]]:
        """The mean, and the relative residual at the start and after each iteration. The rest is for `Refinement`."""
        correction = np.zeros(len(h))
        history = [1.0]
        try:
            refinement = Refinement(self._rule, h, self._learn, start, to_rounding=to_rounding)
            history = refinement.history
            while not refinement.over:
                correction = np.zeros(len(h))
                self._run_pass(refinement, correction, report)
            return refinement.solution(strict=strict), history
        except Unsolved as error:
            correction = refinement.x
            advice = _RAISE_LIMIT if self.settings.schedule == "auto" else _USE_AUTO
            remedy = f"that is all that max_iter allows. {advice}" if error.exhausted else _RAISE_TOL
            cause = f"{remedy} {error.estimate}"
        except Diverged as error:
            cause = str(error)
        # Where J is singular or indefinite, the iterate tends to run off along a witness.
        largest = np.abs(correction).max()
        if 0 < largest < np.inf and (not_definite := definiteness_error_along(self.matrix, correction / largest)):
            raise not_definite
        raise ConvergenceError(
            f"Belief propagation ({self.name}) stopped at residual {history[-1]:.3g}, with tol={self.settings.tol:g}, "
            f"after {len(history) - 1} iterations: {cause}",
            history,
        )

    def _run_pass(
        self, refinement: Refinement, correction: Floats, report: Callable[[int, float], object] | None
    ) -> None:
        history = refinement.history
        exhausted = False
        for estimate in self.improve(refinement.begin_pass(), correction):
            stop = refinement.step(estimate, correction)
            if report:
                report(len(history) - 1, history[-1])
            exhausted = self.settings.is_exhausted(self.matrix.n, history)
            if stop or exhausted:
                break
        refinement.end_pass(correction, exhausted=exhausted)

    @cached_property
    def _rule(self) -> StoppingRule:
        plain = self.settings.schedule != "auto"
        exact = not plain and self.logdet() is not None
        return StoppingRule(AllRows(self.matrix, self._diagonal()), self.settings.tol, exact=exact, stationary=plain)

    def _diagonal(self) -> Floats:
        return self.matrix.diagonal()

    def _learn(self) -> None:
        steps = 2 * max(self.settings.max_iter or 0, 2 * step_limit(self.matrix.n))
        self._rule.learn_spectrum(self.improve if self.settings.schedule == "auto" else self._unswept, steps)

    def _unswept(self, b: Floats, x: Floats) -> Iterator[float]:
        """Conjugate gradients without messages. They need about the square root of a plain schedule's rounds."""
        J = Operator(self.matrix, 1 / self._diagonal())
        try:
            yield from jacobi_steps(J, lambda r, z: J.relax_from_zero(r, 1.0, z), b, x)
        except NonpositiveCurvature as found:
            raise self._breakdown(found.direction) from None

    def _breakdown(self, direction: Floats) -> Exception:
        error = definiteness_error_along(self.matrix, direction) if np.isfinite(direction).all() else None
        return error or Diverged(_SINGULAR)


class TwoPass(Method):
    name = "two-pass"

    def __init__(self, graph: MessageGraph, settings: Settings, forest: Forest | BlockForest) -> None:
        super().__init__(graph.matrix, settings)
        self._forest = forest
        self._own_diagonal = graph.diagonal
        error = decompose_definite(graph.matrix, forest)
        self._covariances = forest.covariances()
        self._logdet = 2 * float(np.log(forest.pivots()).sum())
        warn_if_inaccurate(max(error, EPSILON * inner(graph.diagonal, graph.variances(self._covariances))))

    def _diagonal(self) -> Floats:
        return self._own_diagonal

    def improve(self, b: Floats, x: Floats) -> Iterator[float]:
        x += self._forest.apply(b)
        # Only rounding is left, which the stopping rule measures next.
        yield 0.0

    def covariances(self) -> Floats:
        return self._covariances

    def logdet(self) -> float:
        return self._logdet

    def color(self, z: Floats) -> Floats:
        return self._forest.apply(z, lower=False)


class Loopy(Method):
    def __init__(self, graph: MessageGraph, settings: Settings, warm: Floats | None) -> None:
        super().__init__(graph.matrix, settings)
        self._graph = graph
        self._warm = warm
        self._tol = min(max(settings.tol, 1e-13), SETTLED)
        self._begun: Settling | None = None

    def _diagonal(self) -> Floats:
        return self._graph.diagonal

    def _first_precisions(self) -> Floats:
        """An earlier run's, if they lead anywhere: they may suit only that run's J."""
        if self._warm is not None and len(self._warm) == self._graph.precision_count:
            settled = self._settle(self._graph, self._warm.copy(), _ROUGHLY)
            if settled is not None:
                return settled
        return np.zeros(self._graph.precision_count)

    def _settle(self, graph: MessageGraph, precision: Floats, tol: float) -> Floats | None:
        return Settling(graph, precision, self.settings.damping, tol).finish()

    def _last_rounds(self) -> Settling | None:
        """From the present precisions to those of the variances."""
        if self.precision is None:
            return None
        return Settling(self._graph, self.precision.copy(), self.settings.damping, self._tol)

    def covariances(self) -> Floats | None:
        rounds = self._begun or self._last_rounds()
        self._begun = None
        settled = rounds.finish() if rounds else None
        # Another J's messages may lie just beyond those that lead to this J's fixed point.
        if settled is None and self._warm is not None:
            settled = self._settle(self._graph, np.zeros(self._graph.precision_count), self._tol)
        if settled is None:
            return None
        self.precision = settled
        return self._graph.covariances(settled)


class Accelerated(Loopy):
    name = "accelerated"

    def __init__(self, graph: MessageGraph, settings: Settings, warm: Floats | None) -> None:
        super().__init__(graph, settings, warm)
        self.precision = self._settle(graph, self._first_precisions(), _ROUGHLY)
        sweeps = None if self.precision is None else graph.sweeps(self.precision)
        self._J = Operator(self.matrix)
        noise = fixed_noise(self.matrix.n) * np.sqrt(graph.diagonal)
        if sweeps is None or not amplification(self._J, sweeps, noise) < _UNSTABLE:
            self.name = "loaded"
            sweeps = self._loaded_sweeps()
        self._sweeps = sweeps

    def _loaded_sweeps(self) -> Sweeps:
        """Johnson, Bickson and Dolev: pass messages on J with its diagonal raised until it is dominant."""
        loaded = self._graph.loaded()
        precision = self._settle(loaded, np.zeros(loaded.precision_count), _ROUGHLY)
        assert precision is not None, "the messages of a dominant matrix always settle"
        return loaded.sweeps(precision)

    def expect_variances(self) -> None:
        if self._graph.precision_count >= _WORTH_A_THREAD:
            self._begun = self._last_rounds()

    def _beside_rounds(self, steps: Iterator[float]) -> Iterator[float]:
        """Threads meet after each step, which leaves the callback and Ctrl-C with the caller's."""
        while self._begun and not self._begun.over:
            tasks: list[Callable[[], float | None]] = [lambda: next(steps, None), self._begun.step]
            if (estimate := parallel_map(call, tasks)[0]) is None:
                return
            yield estimate
        yield from steps

    def improve(self, b: Floats, x: Floats) -> Iterator[float]:
        sweeps = self._sweeps
        origin = x.copy()
        try:
            for step, estimate in enumerate(self._beside_rounds(conjugate_gradients(self._J, sweeps, b, x)), 1):
                yield estimate
                if step == step_limit(len(b)):
                    # Sweeps scatter a cluster of eigenvalues, as of low rank plus a small identity, that is easy
                    # without them. So try uniform loading without limit, where no message counts, before going on.
                    uniform = unswept(np.full(len(b), 1 / self._graph.diagonal.max()))
                    reached = x.copy()
                    x[:] = origin
                    yield from islice(conjugate_gradients(self._J, uniform, b, x), step)
                    x[:] = reached
        except NegativeCurvature as found:
            raise self._breakdown(found.args[0]) from None


class Plain(Loopy):
    """The textbook iteration, in which precisions and potentials travel together."""

    def __init__(self, graph: MessageGraph, settings: Settings, warm: Floats | None, exact: TwoPass | None) -> None:
        super().__init__(graph, settings, warm)
        self.name = settings.schedule
        self.exact = exact
        self.precision = self._initial

    @cached_property
    def _initial(self) -> Floats:
        return self._first_precisions()

    def improve(self, b: Floats, x: Floats) -> Iterator[float]:
        settings = self.settings
        origin = x.copy()
        root = np.sqrt(self._graph.diagonal)
        unit = np.abs(b / root).max()
        h = b / unit
        # In the units of a unit diagonal, no row's residual grows this much unless the means diverge.
        limit = 1e12 * unit * np.sqrt(inner(root, root))
        previous = np.inf
        rounds = Rounds(self._graph, self._initial.copy(), h, settings.schedule, float(settings.damping))
        while True:
            if rounds.step() == np.inf or (step := rounds.means(unit)) is None:
                raise Diverged(f"a precision is no longer positive, so J is not walk-summable. {_USE_AUTO}")
            if not (distance := _distance(self.matrix, step, b)) < limit:
                raise Diverged(f"the means are diverging. Damping may help. {_USE_AUTO}")
            np.add(origin, step, out=x)
            yield distance
            if distance >= previous:
                size = self._rule.rows.residual_and_coupling(step, b)[1] + np.abs(b)
                if distance <= _PLAIN_ROUNDING * np.sqrt(inner(size, size)):
                    return
            previous = distance

    def covariances(self) -> Floats | None:
        return self.exact.covariances() if self.exact else super().covariances()

    def logdet(self) -> float | None:
        return self.exact.logdet() if self.exact else None

    def color(self, z: Floats) -> Floats:
        return self.exact.color(z) if self.exact else super().color(z)


def choose(graph: MessageGraph, settings: Settings, warm: Floats | None) -> Method:
    forest = graph.forest()
    exact = None if forest is None else TwoPass(graph, settings, forest)
    if settings.schedule != "auto":
        return Plain(graph, settings, warm, exact)
    return exact or Accelerated(graph, settings, warm)


def _distance(matrix: Symmetric, x: Floats, b: Floats) -> float:
    residual = matrix.csr() @ x
    residual -= b
    return float(np.sqrt(inner(residual, residual)))
