"""Whether a Cholesky factorisation shows J to be definite, and a witness where it doesn't.

Positive pivots prove little, since rounding lets singular matrices through. Every test here refers to the
least eigenvalue λ of Ĵ, which is J scaled to a unit diagonal, and so doesn't depend on the nodes' units.
"""

from collections.abc import Callable

import numpy as np

from ..._base.arrays import EPSILON, Floats, Integers, inner
from ..._base.matrix import Symmetric
from ...errors import NotPositiveDefiniteError
from ..lanczos import lowest_direction
from .decomposition import Decomposition, fixed_noise
from .messages import not_positive_definite

# Ĵ is singular to working precision if some v has vᵀĴv ≤ SINGULAR · |v|ᵀ|Ĵ||v|, and indefinite if λ < −INDEFINITE.
SINGULAR = 8 * EPSILON
INDEFINITE = 1e-12


def decompose_positive(matrix: Symmetric, decomposition: Decomposition) -> None:
    """Factor J, or raise if a pivot isn't positive."""
    if decomposition.decompose(matrix.data) >= 0:
        raise diagnose(matrix, decomposition)


def decompose_definite(
    matrix: Symmetric, decomposition: Decomposition, proof: Callable[[Symmetric], bool] = lambda _: False
) -> float:
    """Factor J or raise. Returns an estimate of the answers' relative error. `proof` may vouch for λ ≥ SAFE."""
    decompose_positive(matrix, decomposition)
    tests = (decomposition.probe, proof) if decomposition.probes_for_free else (proof, decomposition.probe)
    with np.errstate(all="ignore"):
        if matrix.n == 0 or any(test(matrix) for test in tests):
            return 0.0
        root = np.sqrt(matrix.diagonal())
        direction = inverse_iteration(decomposition, root, steps=2)
        curvature, rounding = curvature_of(matrix, direction)
        if not curvature > rounding:
            raise diagnose(matrix, decomposition)
        return EPSILON * inner(root * direction, root * direction) / curvature


def unit_diagonal(matrix: Symmetric) -> tuple[Symmetric, Floats]:
    """Ĵ, and the roots of J's diagonal. It raises if one node or one edge shows J to be indefinite."""
    rows = matrix.rows()
    diagonal = matrix.diagonal()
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
    direction = inverse_iteration(decomposition, np.ones(matrix.n), steps=5)
    direction[np.abs(direction) < 1e-10] = 0.0
    return not_positive_definite(matrix, "semidefinite", direction / root)


def concentrate(scaled: Symmetric, direction: Floats) -> Floats:
    """Keep only a direction's largest entries, but enough of them for most of its negative curvature."""
    matrix = scaled.csr()
    ranking = np.argsort(-np.abs(direction), kind="stable")
    goal = 0.9 * inner(direction, matrix @ direction)
    count = 2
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
        witness[weak] = 1 / root[weak]
        witness[strong] = -np.sign(coupling) / root[strong]
    else:
        witness[weak] = 1.0
        witness[strong] = -coupling / (diagonal[strong] or abs(coupling))
    return witness


def _direction_of_pivot(matrix: Symmetric, rows: Integers, decomposition: Decomposition, column: int) -> Floats:
    """The v whose curvature is this column's pivot: 1 at its node, and the best response on the earlier ones."""
    earlier = np.zeros(matrix.n, bool)
    node = decomposition.nodes[column]
    earlier[decomposition.nodes[:column]] = True
    # With the identity in the later rows the earlier ones factor as they just did.
    leading = np.where(earlier[rows] & earlier[matrix.indices], matrix.data, rows == matrix.indices)
    decomposition.decompose(leading)
    direction = -decomposition.apply(matrix.csr()[[node]].toarray()[0] * earlier)
    direction[node] = 1.0
    return direction / np.abs(direction).max()


def inverse_iteration(decomposition: Decomposition, root: Floats, steps: int) -> Floats:
    """An estimate of Ĵ's lowest eigenvector, in J's own units."""
    direction = fixed_noise(len(root)) / root
    for _ in range(steps):
        direction = decomposition.apply(root * (root * direction))
        direction /= np.abs(root * direction).max()
    return direction


def curvature_of(matrix: Symmetric, direction: Floats) -> tuple[float, float]:
    """vᵀJv, and how much of it rounding could explain."""
    size = np.abs(direction)
    magnitudes = matrix.with_data(np.abs(matrix.data))
    return inner(direction, matrix.csr() @ direction), SINGULAR * inner(size, magnitudes.csr() @ size)
