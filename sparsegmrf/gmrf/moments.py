"""From a small dense covariance to a sparse precision."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._base.arrays import EPSILON, Floats
from .._base.labels import Labels, describe
from .._base.matrix import Symmetric
from ..errors import NotPositiveDefiniteError
from ..solvers.dense import DenseFactor

# The relative change in the covariance that dropping entries may always cause.
_HARMLESS = 1e-10
# Most covariances need none. A second-order walk took 21 steps at 40 nodes, and 233 at 100.
_MOST_STEPS = 300


def invert_covariance(covariance: Symmetric, labels: Labels) -> sp.csr_array:
    """Σ⁻¹, without the entries that rounding alone could explain."""
    try:
        J = DenseFactor(covariance).solve(np.eye(covariance.n))
    except NotPositiveDefiniteError as error:
        nodes = labels.at(np.flatnonzero(error.witness))
        variance = "a negative variance" if error.kind == "indefinite" else "no variance, to working precision"
        message = (
            f"The covariance is not positive definite: it is {error.kind}. "
            f"The witness, a combination of {describe(nodes)}, has {variance}."
        )
        raise NotPositiveDefiniteError(message, error.kind, error.witness, nodes) from None
    std = np.sqrt(covariance.diagonal())
    units = np.outer(std, std)
    J = 0.5 * (J + J.T) * units
    # A change of δ·σᵢσⱼ in each Σᵢⱼ moves Jᵢⱼ by at most δ·reachᵢ·reachⱼ.
    reach = np.abs(J).sum(axis=1)
    root = np.sqrt(J.diagonal())
    # Near singularity that bound is too coarse: a partial correlation that could matter always stays.
    noise = np.minimum(8 * EPSILON * np.outer(reach, reach), 1e-8 * np.outer(root, root))
    return sp.csr_array(_restrict(J, np.abs(J) > noise, covariance.csr().toarray() / units) / units)


def _restrict(J: Floats, kept: NDArray[np.bool_], correlation: Floats) -> Floats:
    """J with zeros off `kept` and the same inverse C, to rounding. If none is found, J itself.

    J's rounding errors cancel each other in its inverse, so dropping some of them alone can cost ε · cond².
    Conjugate gradients move the kept entries to make up for that: they minimise trace((CD)²), the squared
    relative change in C, over the differences D that are −J off `kept`.
    """
    goal = max(_HARMLESS, 8 * EPSILON * J.trace()) ** 2
    difference = np.where(kept, 0.0, -J)
    direction = np.zeros_like(J)
    previous = 1.0
    change = correlation @ difference @ correlation
    for _ in range(_MOST_STEPS):
        if np.vdot(difference, change) <= goal:
            return J + difference
        gradient = change * kept
        preconditioned = (J @ gradient @ J) * kept
        if (size := float(np.vdot(gradient, preconditioned))) <= 0:
            break
        direction = size / previous * direction - 0.5 * (preconditioned + preconditioned.T)
        previous = size
        response = correlation @ direction @ correlation
        step = size / np.vdot(direction, response)
        difference += step * direction
        change += step * response
    return J
