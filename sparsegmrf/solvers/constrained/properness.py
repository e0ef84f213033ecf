"""Check that a constrained field is proper, where the small dense matrices of a correction are nearly singular."""

import numpy as np

from ..._base.arrays import EPSILON, Floats, Integers
from ..._base.matrix import Symmetric
from ...errors import InvalidInputError
from ..diagnostics.messages import not_positive_definite
from ..diagnostics.witness import SINGULAR

# On the scale of a unit diagonal, an eigenvalue above this is beyond any solver's error.
NEARLY_SINGULAR = 1e-3


def require_proper(J: Symmetric, anchored: Symmetric, direction: Floats, group: Integers, claimed: Floats) -> float:
    """Raise unless J curves upwards along each group's part of the direction. Returns the relative error.

    `claimed` is that curvature as the dense algebra has it, with NaN for the groups that aren't suspect. It is a
    difference of nearly equal numbers, whereas vᵀJv has an error of only second order in the solver's.
    """
    size = np.abs(direction)
    curvature = np.bincount(group, direction * (J.csr() @ direction), len(claimed))
    scale = np.bincount(group, size * (abs(anchored.csr()) @ size), len(claimed))
    suspect = ~np.isnan(claimed)
    error = np.abs(claimed - curvature)
    negative = suspect & (curvature < -SINGULAR * scale)
    flat = suspect & ((curvature <= SINGULAR * scale) | (2 * error > curvature))
    for kind, failed in (("indefinite", negative), ("semidefinite", flat)):
        if failed.any():
            raise not_positive_definite(J, kind, without_noise(direction * failed[group], anchored))
    return float((np.maximum(error, EPSILON * scale)[suspect] / curvature[suspect]).max(initial=0.0))


def indistinct_constraints() -> InvalidInputError:
    return InvalidInputError(
        "The constraints can't be told apart in working precision, because the variances of the nodes that they "
        "join differ too widely. Put those nodes on similar scales, or use condition for single nodes."
    )


def without_noise(witness: Floats, anchored: Symmetric) -> Floats:
    diagonal = anchored.diagonal()
    size = np.abs(witness) * np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    return np.where(size > 1e-10 * size.max(), witness, 0.0)
