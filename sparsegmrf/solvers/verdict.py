"""Whether a Cholesky factorisation shows J to be definite, and a witness where it doesn't.

Positive pivots prove little, since rounding lets singular matrices through. Every verdict here refers to the
least eigenvalue λ of Ĵ, which is J scaled to a unit diagonal, and so doesn't depend on the nodes' units.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from .._arrays import EPSILON, Floats, Integers, inner
from .._matrix import Symmetric
from .._warn import warn
from ..errors import IllConditionedWarning, NotPositiveDefiniteError
from .explanation import not_positive_definite
from .lanczos import lowest_direction

# Ĵ is singular to working precision if some v has vᵀĴv ≤ SINGULAR · |v|ᵀ|Ĵ||v|, and indefinite if λ < −INDEFINITE.
SINGULAR = 8 * EPSILON
INDEFINITE = 1e-12
# With λ above this there is nothing to look into.
SAFE = 1e-8
# The estimate of the relative error above which we warn.
TOLERATED_ERROR = 1e-4
MORE_OBSERVATIONS = "More observations or a stronger anchor would mend that."
_trying: ContextVar[list[float] | None] = ContextVar("trying", default=None)


class Decomposition(ABC):
    """The storage and arithmetic of J[nodes][:, nodes] = L Lᵀ, for one pattern. It checks nothing."""

    nodes: Integers
    probes_for_free = False

    @abstractmethod
    def decompose(self, values: Floats) -> int:
        """Factor the matrix with these entries. Returns the first column whose pivot isn't positive, or −1."""

    @abstractmethod
    def pivots(self) -> Floats:
        """L's diagonal."""

    @abstractmethod
    def apply(self, b: Floats, *, lower: bool = True, upper: bool = True) -> Floats:
        """L⁻¹ if `lower`, and then L⁻ᵀ if `upper`, on a copy of b, of shape (n,) or (n, k), in the caller's order."""

    def probe(self, matrix: Symmetric) -> bool:
        """Whether λ looks to be above SAFE, for the matrix that was just factored.

        For white noise z, ‖L̂⁻¹z‖² estimates trace(Ĵ⁻¹) ≥ 1/λ in half a solve. A tiny pivot also bounds 1/λ.
        """
        root = np.sqrt(matrix.diagonal())
        x = self.apply(root * fixed_noise(matrix.n), upper=False)
        return bool(inner(x, x) < 1 / SAFE and (self.pivots() / root[self.nodes]).min() ** 2 > SAFE)

    def unpermuted(self, x: Floats) -> Floats:
        result = np.empty_like(x)
        result[self.nodes] = x
        return result


class Sweeping(Decomposition):
    """A decomposition that solves in place, in the order of L's columns."""

    @abstractmethod
    def sweep(self, x: Floats, *, lower: bool, upper: bool) -> None:
        """x ← L⁻¹x if `lower`, and then x ← L⁻ᵀx if `upper`, on a C-ordered (n, k) array."""

    def apply(self, b: Floats, *, lower: bool = True, upper: bool = True) -> Floats:
        x = np.ascontiguousarray(b.take(self.nodes, axis=0))
        if x.size:
            self.sweep(x.reshape(len(x), -1), lower=lower, upper=upper)
        return self.unpermuted(x)


def decompose_definite(
    matrix: Symmetric, decomposition: Decomposition, proof: Callable[[Symmetric], bool] = lambda _: False
) -> float:
    """Factor J or raise. Returns an estimate of the answers' relative error. `proof` may vouch for λ ≥ SAFE."""
    if decomposition.decompose(matrix.data) >= 0:
        raise diagnose(matrix, decomposition)
    tests = (decomposition.probe, proof) if decomposition.probes_for_free else (proof, decomposition.probe)
    with np.errstate(all="ignore"):
        if matrix.n == 0 or any(test(matrix) for test in tests):
            return 0.0
        root = np.sqrt(matrix.diagonal())
        direction = _inverse_iteration(decomposition, root, steps=2)
        curvature, rounding = curvature_of(matrix, direction)
        if not curvature > rounding:
            raise diagnose(matrix, decomposition)
        return EPSILON * inner(root * direction, root * direction) / curvature


@contextmanager
def only_trying() -> Iterator[list[float]]:
    """List the estimated errors instead of warning, for a search whose final choice is worked out again."""
    errors: list[float] = []
    token = _trying.set(errors)
    try:
        yield errors
    finally:
        _trying.reset(token)


def warn_if_inaccurate(error: float, remedy: str = MORE_OBSERVATIONS) -> bool:
    if (errors := _trying.get()) is not None:
        errors.append(error)
    if errors is not None or not error > TOLERATED_ERROR:
        return False
    message = f"J is ill-conditioned: rounding may give the answers a relative error of about {error:.0e}. {remedy}"
    warn(IllConditionedWarning(message))
    return True


def unit_diagonal(matrix: Symmetric) -> tuple[Symmetric, Floats]:
    """Ĵ, and the roots of J's diagonal. It raises if one node or one edge shows J to be indefinite."""
    rows, diagonal = matrix.rows(), matrix.diagonal()
    if (witness := _small_witness(matrix, rows, diagonal)) is not None:
        raise not_positive_definite(matrix, "indefinite", witness)
    root = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    return matrix.with_data(matrix.data / root[rows] / root[matrix.indices]), root


def diagnose(matrix: Symmetric, decomposition: Decomposition) -> NotPositiveDefiniteError:
    """The error for a J that isn't definite. It uses up the decomposition."""
    (scaled, root), rows = unit_diagonal(matrix), matrix.rows()
    shift = INDEFINITE
    # A zero pivot could hide a negative one behind it. With a shift, only negative curvature stops the factor.
    while (failed := decomposition.decompose((shifted := scaled.plus_diagonal(shift)).data)) >= 0:
        direction = _direction_of_pivot(shifted, rows, decomposition, failed)
        direction = lowest_direction(scaled.csr(), direction, steps=30)
        curvature, rounding = curvature_of(scaled, direction)
        if curvature < -rounding:
            return not_positive_definite(matrix, "indefinite", concentrate(scaled, direction) / root)
        shift *= 16
    direction = _inverse_iteration(decomposition, np.ones(matrix.n), steps=5)
    direction[np.abs(direction) < 1e-10] = 0.0
    return not_positive_definite(matrix, "semidefinite", direction / root)


def concentrate(scaled: Symmetric, direction: Floats) -> Floats:
    """Keep only a direction's largest entries, but enough of them for most of its negative curvature."""
    matrix, ranking = scaled.csr(), np.argsort(-np.abs(direction), kind="stable")
    goal, count = 0.9 * inner(direction, matrix @ direction), 2
    while True:
        trimmed = direction.copy()
        trimmed[ranking[count:]] = 0.0
        if count >= len(direction) or inner(trimmed, matrix @ trimmed) <= goal:
            return trimmed
        count += (count + 3) // 4


def _small_witness(matrix: Symmetric, rows: Integers, diagonal: Floats) -> Floats | None:
    """Negative curvature on one node or on one edge."""
    witness = np.zeros(matrix.n)
    if diagonal.min() < 0:
        witness[np.argmin(diagonal)] = 1.0
        return witness
    root = np.sqrt(diagonal)
    excessive = np.abs(matrix.data) > (1 + 2 * INDEFINITE) * root[rows] * root[matrix.indices]
    if not excessive.any():
        return None
    entry = np.argmax(excessive)
    weak, strong = sorted((rows[entry], matrix.indices[entry]), key=lambda node: diagonal[node])
    coupling = matrix.data[entry]
    if diagonal[weak] > 0:
        witness[weak], witness[strong] = 1 / root[weak], -np.sign(coupling) / root[strong]
    else:
        witness[weak], witness[strong] = 1.0, -coupling / (diagonal[strong] or abs(coupling))
    return witness


def _direction_of_pivot(matrix: Symmetric, rows: Integers, decomposition: Decomposition, column: int) -> Floats:
    """The v whose curvature is this column's pivot: 1 at its node, and the best response on the earlier ones."""
    earlier, node = np.zeros(matrix.n, bool), decomposition.nodes[column]
    earlier[decomposition.nodes[:column]] = True
    # With the identity in the later rows the earlier ones factor as they just did.
    leading = np.where(earlier[rows] & earlier[matrix.indices], matrix.data, rows == matrix.indices)
    decomposition.decompose(leading)
    direction = -decomposition.apply(matrix.csr()[[node]].toarray()[0] * earlier)
    direction[node] = 1.0
    return direction / np.abs(direction).max()


def _inverse_iteration(decomposition: Decomposition, root: Floats, steps: int) -> Floats:
    """An estimate of Ĵ's lowest eigenvector, in J's own units."""
    direction = fixed_noise(len(root)) / root
    for _ in range(steps):
        direction = decomposition.apply(root * (root * direction))
        direction /= np.abs(root * direction).max()
    return direction


def curvature_of(matrix: Symmetric, direction: Floats) -> tuple[float, float]:
    """vᵀJv, and how much of it rounding could explain."""
    J, size = matrix.csr(), np.abs(direction)
    return inner(direction, J @ direction), SINGULAR * inner(size, abs(J) @ size)


def fixed_noise(n: int) -> Floats:
    """Fixed, with mean 0 and variance 1."""
    return np.random.default_rng(0).uniform(-(3**0.5), 3**0.5, n)
