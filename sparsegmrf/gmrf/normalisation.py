"""The log determinant, the rank and the mode that a field's density needs, where the field may be improper."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from .._base.arrays import Floats, Seed, as_floats
from .._runtime.blas_threads import single_threaded_blas
from .._runtime.locks import Once
from ..errors import InvalidInputError, NotPositiveDefiniteError
from ..solvers.constrained.clusters import left_singular
from ..solvers.constrained.factoring import anchor_weights
from ..solvers.constrained.orthonormal import orthonormal_rows
from ..solvers.constrained.subspace import Subspace, overlaps
from ..solvers.iterative.estimates import Estimate, estimate_logdet
from .null_space import NullSpace, as_basis
from .precision import Precision

# A constraint whose cosine with the null space is below this leaves it flat.
_ORTHOGONAL = 1e-8
# A null space with more columns than this may cost more to check than J does to factor.
_MANY_COLUMNS = 256
# The density is bounded if h's product with each flat direction is below this share of its terms.
_LEVEL = 1e-8


class PseudoDeterminant(NamedTuple):
    """The sum of the logarithms of J's nonzero eigenvalues, and their number."""

    logdet: float
    rank: int


class _Anchored(NamedTuple):
    """An improper field as a proper one with the same mode, and what to add to that one's log determinant."""

    precision: Precision
    correction: float
    rank: int
    # The product of these two picks the part of h that the constraints make constant. That part may have a
    # gradient along the null space, so it is taken out before the mode is sought.
    constant_part: tuple[sp.csr_array, sp.csr_array] | None = None
    # Under a chain of constraints, these columns are instead the directions that stay flat.
    flat: Floats | None = None


def stated_determinant(logdet: Any, n: int, basis: sp.csc_array | None) -> Callable[[], PseudoDeterminant] | None:
    """Check an argument `logdet`, and return a function that gives it with the rank that this null space leaves."""
    if logdet is None:
        return None
    value = as_floats(logdet, "logdet")
    if isinstance(logdet, bool) or value.ndim or not np.isfinite(value):
        raise InvalidInputError(f"logdet must be one finite number, ln det J, not {logdet!r}.")
    return partial(PseudoDeterminant, float(value), n if basis is None else n - basis.shape[1])


class Normalisation:
    """What turns exp(−½ xᵀJx + hᵀx) into a density. Fields that differ only in h share one of these.

    Parameters
    ----------
    precision : Precision
        J with its constraints.
    basis : csc_array or callable, optional
        A basis of J's null space, or a function that gives one when it is first needed.
    known : callable, optional
        A function that gives the log determinant and the rank without any factorisation.
    root : csr_array, optional
        A matrix B with J = BᵀB. Its condition number is the square root of J's, so it keeps digits that J has lost.
    """

    def __init__(
        self,
        precision: Precision,
        basis: Any = None,
        known: Callable[[], PseudoDeterminant] | None = None,
        root: sp.csr_array | None = None,
    ) -> None:
        self._precision = precision
        self._basis = basis
        self.known = known
        self.root = root
        self._space: Once[NullSpace] = Once()
        self._anchored: Once[_Anchored] = Once()
        self._determinant: Once[PseudoDeterminant] = Once()

    def constrained(self, precision: Precision) -> "Normalisation":
        """The normalisation of the same J under more constraints."""
        result = Normalisation(precision, self._basis)
        result._space = self._space
        return result

    def basis(self) -> sp.csc_array | None:
        if callable(self._basis):
            self._basis = as_basis(self._basis(), self._precision.matrix.n)
        return self._basis

    def null_space(self) -> NullSpace | None:
        """The null space, once its basis has been checked against J."""
        if (basis := self.basis()) is None:
            return None
        return self._space.get(lambda: NullSpace(basis, self._precision.matrix, self._precision.labels))

    def logdet_and_rank(self) -> PseudoDeterminant:
        logdet, rank = self._determinant.get(self.known or self._determinant_from_factor)
        return PseudoDeterminant(float(logdet), int(rank))

    def mode(self, h: Floats) -> Floats:
        """A point where exp(−½ xᵀJx + hᵀx) is greatest, up to a move along the null space."""
        anchored = self._anchored.get(self._anchor)
        if anchored.flat is not None:
            _require_level(anchored.flat, h, self._precision)
        elif anchored.precision is not self._precision and (space := self.null_space()):
            if anchored.constant_part:
                left, right = anchored.constant_part
                h = h - left @ (right @ h)
            space.require_bounded(h)
        if self.known and not self._precision.subspace:
            # The log determinant needed no factor of J, and there may be none.
            if not h.any():
                return np.zeros(len(h))
            if (mode := self._mode_by_root(h)) is not None:
                return mode
        return anchored.precision.mode(h)

    def quadratic_form(self, residual: Floats) -> Floats:
        """rᵀJr, for r of shape (n,) or for each of its columns."""
        if self.root is not None:
            return np.square(self.root @ residual).sum(axis=0)
        return (residual * (self._precision.matrix.csr() @ residual)).sum(axis=0)

    def estimate_logdet(self, samples: int, rng: Seed) -> Estimate:
        anchored = self._anchored.get(self._anchor)
        value, error = anchored.precision.estimate(estimate_logdet, samples, rng)
        return Estimate(value + anchored.correction, error)

    def is_improper(self) -> bool:
        return self._anchored.get(self._anchor).precision is not self._precision

    def covariances(self) -> Floats:
        """A generalised inverse at J's stored entries: the log determinant's gradient, for a fixed null space."""
        return self._anchored.get(self._anchor).precision.covariances()

    def _mode_by_root(self, h: Floats) -> Floats | None:
        """B⁻¹B⁻ᵀh, where B has one row for each node, as in a state-space model. Otherwise None."""
        # Whoever chose an iterative solver can't afford a factor.
        if self.root is None or self._precision.exact() is not self._precision:
            return None
        rows = self.root
        if space := self.null_space():
            anchors = sp.diags_array(np.sqrt(space.anchors), format="csr")
            rows = sp.vstack([rows, anchors[np.flatnonzero(space.anchors)]])
        if rows.shape[0] != rows.shape[1]:
            return None
        try:
            factor = splu(rows.tocsc())
        except RuntimeError:
            # B is singular, and J's own factorisation will say where.
            return None
        return factor.solve(factor.solve(h, trans="T"))

    def _determinant_from_factor(self) -> PseudoDeterminant:
        try:
            anchored = self._anchored.get(self._anchor)
            return PseudoDeterminant(anchored.precision.logdet() + anchored.correction, anchored.rank)
        except NotPositiveDefiniteError as error:
            if self._basis is not None:
                error.args = (f"Even beyond the directions in null_space, {error}",)
            raise

    def _anchor(self) -> _Anchored:
        """Make an improper field proper, by adding weights to J's diagonal as `null_space.py` explains.

        With constraints, first rotate them into Q₁, which cut the null space, and Q₂, which are orthogonal to it.
        For an orthonormal basis N of the null space and C = Q₁N, the pseudo-determinant on the subspace is det(CCᵀ)
        times that under Q₂ alone, to which the anchors make no difference beyond their usual correction.
        """
        precision = self._precision
        subspace = self._precision.subspace
        proper = _Anchored(precision, 0.0, precision.dimension)
        if subspace and (basis := self.basis()) is not None and _MANY_COLUMNS < basis.shape[1] <= subspace.count:
            with suppress(NotPositiveDefiniteError):
                precision.factor()
                return proper
        if (space := self.null_space()) is None:
            return proper
        if subspace and subspace.chain and (found := _anchored_by_witnesses(precision, space, subspace.chain.length)):
            return found
        anchored = precision.with_matrix(precision.matrix.plus_diagonal(space.anchors))
        rank = precision.matrix.n - space.dimension
        if subspace is None:
            return _Anchored(anchored, space.correction, rank)
        flat = orthonormal_rows(space.basis.T.tocsr()).Q
        cosines = overlaps(subspace.Q, flat)
        rotation, lengths = left_singular(cosines)
        cutting = np.flatnonzero(lengths > _ORTHOGONAL)
        others = np.flatnonzero(lengths <= _ORTHOGONAL)
        if len(cutting) == space.dimension:
            return proper
        first = rotation[cutting]
        second = rotation[others]
        squares = lengths[cutting] ** 2
        anchored = anchored.within(Subspace(second @ subspace.Q, second @ subspace.offset))
        constant_part = (first @ subspace.Q).T @ sp.diags_array(1 / squares), first @ cosines @ flat
        return _Anchored(anchored, space.correction + float(np.log(squares).sum()), rank - len(others), constant_part)


def _anchored_by_witnesses(precision: Precision, space: NullSpace, most: int) -> _Anchored | None:
    """Anchor each direction that the constraints leave flat, as the factorisation finds it. None if there are too many.

    This needs no orthonormal rows. The formula of `null_space.py` holds within the subspace, for those directions as N.
    """
    matrix = precision.matrix
    available = anchor_weights(matrix, np.zeros(matrix.n, np.int64))
    weights = np.zeros(matrix.n)
    anchored = precision
    errors: list[NotPositiveDefiniteError] = []
    pinned: list[int] = []
    while True:
        try:
            anchored.factor()
            break
        except NotPositiveDefiniteError as error:
            node = int(np.argmax(np.abs(error.witness)))
            if error.kind == "indefinite" or weights[node]:
                raise
            errors.append(error.with_traceback(None))
        if len(errors) > most:
            return None
        pinned.append(node)
        weights[node] = available[node]
        anchored = precision.with_matrix(matrix.plus_diagonal(weights))
    if not errors:
        return _Anchored(precision, 0.0, precision.dimension)
    # A pull on one anchor moves the field along a flat direction. A witness is only a rough one.
    flat = anchored.covariance_columns(np.array(pinned)) * weights[pinned]
    for _ in range(2):
        flat -= anchored.solve(matrix.csr() @ flat)
    if not (declared := space.contains(flat)).all():
        raise errors[np.argmin(declared)]
    with single_threaded_blas():
        log_volume = np.log(np.abs(np.linalg.qr(flat).R.diagonal())).sum()
        correction = 2 * (log_volume - np.linalg.slogdet(flat[pinned])[1]) - np.log(weights[pinned]).sum()
    return _Anchored(anchored, float(correction), precision.dimension - len(errors), flat=flat)


def _require_level(flat: Floats, h: Floats, precision: Precision) -> None:
    """Raise if the density grows without bound along one of these directions."""
    gradient = np.einsum("ij,i->j", flat, h)
    scale = np.einsum("ij,i->j", np.abs(flat), np.abs(h) + np.sqrt(np.abs(precision.matrix.diagonal())))
    if (rising := np.abs(gradient) > _LEVEL * scale).any():
        column = np.argmax(rising)
        node = precision.labels.name(int(np.argmax(np.abs(flat[:, column]))))
        raise InvalidInputError(
            f"The prior can't be normalised: its density grows along a direction of null_space that the constraints "
            f"leave free, which moves node {node} most and whose product with h is {gradient[column]:.3g}. "
            "Give h = J @ mean, or pass mean=."
        )
