"""Feedback message passing (Liu, Chandrasekaran, Anandkumar and Willsky, 2012).

With F the feedback nodes and T the rest, propagation on T alone gives the gains Y = J_TT⁻¹ J_TF. Then the
covariance of F is the inverse of S = J_FF − J_FT Y, and that of T is J_TT⁻¹ + Y S⁻¹ Yᵀ. Only the diagonal of
J_TT⁻¹ is approximate, and not even that if T is a forest.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._base.arrays import EPSILON, Floats, Integers, inner
from ..._base.matrix import Symmetric
from ..._runtime.accuracy import warn_if_inaccurate
from ..._runtime.memory import require_memory
from ...errors import ConvergenceError, NotPositiveDefiniteError
from ..definiteness import definiteness_error_along
from ..diagnostics.decomposition import SAFE
from .message_graph import MessageGraph
from .methods import Method, choose
from .scalar_graph import ScalarGraph
from .settings import Settings

# The gains' residual, whatever the mean's. S's error is of its second order, and so at rounding level.
_GAINS_TOL = 1e-8


class Feedback(Method):
    def __init__(self, matrix: Symmetric, settings: Settings, nodes: Integers, warm: Floats | None) -> None:
        super().__init__(matrix, settings)
        require_memory(32 * matrix.n * len(nodes), f"Feedback from {len(nodes):,} nodes", "Choose fewer.")
        self._nodes = nodes
        self._rest = np.setdiff1d(np.arange(matrix.n), nodes, assume_unique=True)
        # All below is in units that bring the diagonal near 1, or the gains' residual would overlook some nodes.
        self._unit = np.ldexp(1.0, -(np.frexp(matrix.diagonal())[1] // 2))
        scaled = matrix.with_data(matrix.data * self._unit[matrix.rows()] * self._unit[matrix.indices])
        part = scaled.principal(self._rest)
        rows = scaled.csr()[nodes]
        self._corner = rows[:, nodes].toarray()
        self._coupling = rows[:, self._rest]
        self._gains = np.empty((part.n, len(nodes)))
        try:
            self._inner = choose(self._graph_of_rest(part), replace(settings, tol=_GAINS_TOL), warm)
            for k in range(len(nodes)):
                self._gains[:, k] = (self._inner.exact or self._inner).solve(self._coupling[[k]].toarray()[0])[0]
        except NotPositiveDefiniteError as error:
            raise self._failure(self._join(np.zeros(len(nodes)), error.witness)) from None
        except ConvergenceError as error:
            raise ConvergenceError(f"The solve for a feedback node failed. {error}", error.history) from None
        self.name = f"{self._inner.name} with feedback"

        # In this form, S's error is of second order in that of the gains.
        cross = self._coupling @ self._gains
        schur = self._corner - cross - cross.T + self._gains.T @ (part.csr() @ self._gains)
        values, vectors = np.linalg.eigh(schur)
        softest = self._join(vectors[:, 0], -self._gains @ vectors[:, 0])
        least = values[0] / inner(softest * matrix.diagonal(), softest)
        if least < SAFE:
            if not least > 0 or definiteness_error_along(matrix, softest):
                raise self._failure(softest)
            warn_if_inaccurate(EPSILON / least)
        self._root = vectors / np.sqrt(values)  # times its transpose, S⁻¹
        self._log_schur = float(np.log(values).sum() - 2 * np.log(self._unit).sum())

    def _graph_of_rest(self, part: Symmetric) -> MessageGraph:
        return ScalarGraph(part)

    @property
    def precision(self) -> Floats | None:  # type: ignore[override]
        return self._inner.precision

    def improve(self, b: Floats, x: Floats) -> Iterator[float]:
        origin = x.copy()
        total = np.zeros(len(b))
        residual = b
        previous = np.inf
        # The gains are inexact, so steps on F and solves on T alternate for as long as that helps.
        while 0 < (size := np.abs(residual * self._unit).max()) < previous / 2:
            earlier = total
            previous = size
            for change in self._corrections(residual * self._unit / size):
                total = earlier + size * change
                residual = b - self.matrix.csr() @ total
                np.add(origin, total, out=x)
                yield float(np.sqrt(inner(residual, residual)))

    def _corrections(self, b: Floats) -> Iterator[Floats]:
        """One step on F, with ever better responses on T."""
        own = b[self._nodes]
        others = b[self._rest]
        rest = np.zeros(len(self._rest))
        step = self._root @ (self._root.T @ (own - others @ self._gains))
        own = own - self._corner @ step
        others = others - self._coupling.T @ step
        reach = np.linalg.norm(self._gains)
        floor = EPSILON * np.linalg.norm(others)
        try:
            for estimate in self._inner.improve(others, rest) if others.any() else [0.0]:
                yield self._join(step, rest)
                # T's residual explains at most `reach` times itself of F's. More than that needs a new step.
                if estimate <= floor or 2 * (1 + reach) * estimate < np.linalg.norm(own - self._coupling @ rest):
                    return
        except NotPositiveDefiniteError as error:
            raise self._failure(self._join(np.zeros(len(step)), error.witness)) from None

    def covariances(self) -> Floats | None:
        if (own := self._inner.covariances()) is None:
            return None
        rest = own + np.square(self._gains @ self._root).sum(axis=1)
        return self._join(np.square(self._root).sum(axis=1), rest) * self._unit

    def feedback_variances(self) -> Floats:
        return np.square(self._root).sum(axis=1) * self._unit[self._nodes] ** 2

    def logdet(self) -> float | None:
        rest = self._inner.logdet()
        return None if rest is None else rest + self._log_schur

    def color(self, z: Floats) -> Floats:
        own = self._root @ z[self._nodes]
        return self._join(own, self._inner.color(z[self._rest]) - self._gains @ own)

    def _join(self, own: Floats, rest: Floats) -> Floats:
        """Values on F and on T together, in the caller's units."""
        result = np.empty((self.matrix.n, *own.shape[1:]))
        result[self._nodes] = own
        result[self._rest] = rest
        return (result.T * self._unit).T

    def _failure(self, direction: Floats) -> Exception:
        return definiteness_error_along(self.matrix, direction) or ConvergenceError(
            'J is too near to singular for feedback message passing. solver="cholesky" can tell whether it is.'
        )
