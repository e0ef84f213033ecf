"""Add constraints to a field's, or restrict them to some of its nodes, with errors that name the nodes."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._base.arrays import Floats
from .._base.labels import Labels, describe
from ..errors import InvalidInputError
from ..solvers.constrained.orthonormal import Contradiction
from ..solvers.constrained.subspace import Subspace
from .precision import Precision


def constrained(precision: Precision, A: sp.csr_array, e: Floats) -> Precision:
    """The same J under Ax = e, as well as its earlier constraints."""
    old = precision.subspace
    try:
        return precision.within(old.joined(A, e) if old else Subspace(A, e))
    except Contradiction as error:
        row = error.row - (len(old.e) if old else 0)
        if old and row < 0:
            culprit = f"the field's own constraint on {_nodes(old.A, error.row, precision.labels)}"
        elif A[[row]].count_nonzero():
            culprit = f"row {row} of A, on {_nodes(A, row, precision.labels)},"
        else:
            raise InvalidInputError(f"Row {row} of A is zero, so it can't equal {e[row]}.") from None
        message = f"The constraints contradict each other: given the others, {culprit} is off by {abs(error.gap):.3g}."
        raise InvalidInputError(message) from None


def restricted(precision: Precision, is_free: NDArray[np.bool_], known: Floats) -> Subspace | None:
    """The constraints that remain on the free nodes, once the others have their `known` values."""
    if (subspace := precision.subspace) is None:
        return None
    try:
        return subspace.restricted(
            np.flatnonzero(is_free), known, np.abs(known) + precision.conditional_std() * ~is_free
        )
    except Contradiction as error:
        nodes = _nodes(subspace.A, error.row, precision.labels)
        raise InvalidInputError(f"The values break the constraint on {nodes}, by {abs(error.gap):.3g}.") from None


def _nodes(A: sp.csr_array, row: int, labels: Labels) -> str:
    return describe(labels.at(A[[row]].nonzero()[1]))
