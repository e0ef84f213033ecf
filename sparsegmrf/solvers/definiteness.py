"""Two tests of definiteness that try diagonal dominance first: one that decides, and one that never factors."""

import numpy as np

from .._base.arrays import Floats, inner
from .._base.matrix import Symmetric
from .._native.limits import DENSE_LIMIT
from ..errors import NotPositiveDefiniteError
from .dense import DenseDecomposition
from .diagnostics.decomposition import fixed_noise
from .diagnostics.dominance import certify
from .diagnostics.messages import not_positive_definite
from .diagnostics.witness import INDEFINITE, concentrate, curvature_of, decompose_definite, unit_diagonal
from .lanczos import lowest_direction, lowest_pair
from .supernodal.factor import Analysis

# Each step costs one product with J. This many find a negative eigenvalue of a few percent of J's norm.
PROBE_STEPS = 40
# Up to this many nodes, J is factored at once. That takes a tenth of a millisecond.
_FEW_NODES = 64


def decide(matrix: Symmetric) -> tuple[str, NotPositiveDefiniteError | None]:
    """The means that settled it, and the error if J isn't definite. Only undecided components are factored."""
    witness = np.zeros(matrix.n)
    undecided = np.arange(matrix.n)
    if matrix.n > _FEW_NODES:
        certificate = certify(matrix, may_compile=False)
        witness = certificate.null_vector
        undecided = np.flatnonzero(certificate.undecided)
    kind = "semidefinite"
    if len(undecided):
        part = matrix if len(undecided) == matrix.n else matrix.principal(undecided)
        try:
            decompose_definite(part, DenseDecomposition(part) if part.n <= DENSE_LIMIT else Analysis(part)._allocate())
        except NotPositiveDefiniteError as error:
            # The null vector that dominance found is no part of an indefinite witness.
            witness = witness * (error.kind == kind)
            kind = error.kind
            witness[undecided] = error.witness
    means = "a Cholesky factorisation" if len(undecided) else "diagonal dominance"
    return means, not_positive_definite(matrix, kind, witness) if witness.any() else None


def probe(matrix: Symmetric) -> None:
    """Raise if dominance or a short Lanczos search shows that J isn't definite. Passing is no proof."""
    certificate = certify(matrix)
    if certificate.undecided.any():
        (scaled, root), start = unit_diagonal(matrix), fixed_noise(matrix.n) * certificate.undecided
        if lowest_pair(scaled.csr(), start, PROBE_STEPS)[0] < 1e-6:
            error = definiteness_error_along(matrix, lowest_direction(scaled.csr(), start, PROBE_STEPS) / root)
            if error:
                raise error
    if certificate.null_vector.any():
        raise not_positive_definite(matrix, "semidefinite", certificate.null_vector)


def definiteness_error_along(matrix: Symmetric, direction: Floats) -> NotPositiveDefiniteError | None:
    """The error, if a search that starts along this suspicious direction finds J not to be definite."""
    scaled, root = unit_diagonal(matrix)
    found = lowest_direction(scaled.csr(), direction * root, PROBE_STEPS)
    curvature, rounding = curvature_of(scaled, found)
    if curvature > rounding:
        return None
    if curvature < -max(rounding, INDEFINITE * inner(found, found)):
        return not_positive_definite(matrix, "indefinite", concentrate(scaled, found) / root)
    found[np.abs(found) < 1e-10 * np.abs(found).max()] = 0.0
    return not_positive_definite(matrix, "semidefinite", found / root)
