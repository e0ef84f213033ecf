"""Say in words why a J isn't positive definite, and what would mend it.

A witness may come from a rough search, or from a matrix that was derived from J. So each sentence is checked against
J itself before it is said.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import EPSILON, Floats, Integers, inner
from ..._base.labels import describe
from ..._base.matrix import Symmetric
from ..._native.components import component_numbers
from ...errors import NotPositiveDefiniteError

_GROUPS_NAMED = 3
# The rounding of a sum, relative to the sum of its terms' sizes.
_ROUNDING = 8 * EPSILON
# A direction whose vᵀJv is below this share of Σ Jᵢᵢvᵢ² is nearly flat.
_NEARLY_FLAT = 1e-8
# A part of a witness that isn't flat, and is this much smaller than the rest, is noise from the search.
_STRAY = 1e-4
# Values that differ by less than this share are one level.
_LEVEL = 1e-6

Namer = Callable[[Integers], Sequence[Hashable]]


class _Groups(NamedTuple):
    """The connected parts of a witness v."""

    carriers: Integers
    number: Integers  # each carrier's group
    size: Floats  # the largest |vᵢ|, where J has a unit diagonal
    cost: Floats  # vᵀJv / Σ Jᵢᵢvᵢ²
    free: NDArray[np.bool_]  # whether rounding explains that cost


def not_positive_definite(
    matrix: Symmetric, kind: str, witness: Floats, labels_at: Namer = np.ndarray.tolist
) -> NotPositiveDefiniteError:
    """The error for this kind and witness. `labels_at` turns positions into the names that the user knows."""
    if kind == "indefinite":
        witness = _normalised(witness)
        text = _explain_indefinite(matrix, witness, labels_at)
    else:
        groups = _groups_of(matrix, witness)
        stray = (np.abs(groups.cost) > _NEARLY_FLAT) & (groups.size < _STRAY * groups.size.max())
        witness = witness.copy()
        witness[groups.carriers[stray[groups.number]]] = 0.0
        witness = _normalised(witness)
        text = _explain_singular(matrix, witness, groups, labels_at)
    message = f"J is not positive definite: it is {text}"
    return NotPositiveDefiniteError(message, kind, witness, labels_at(np.flatnonzero(witness)))


def _normalised(witness: Floats) -> Floats:
    return witness / witness[np.argmax(np.abs(witness))] + 0.0


def _explain_indefinite(matrix: Symmetric, witness: Floats, labels_at: Namer) -> str:
    carriers = np.flatnonzero(witness)
    precisions = matrix.diagonal()[carriers]
    if (precisions < 0).any():
        node = describe(labels_at(carriers[[np.argmin(precisions)]]))
        return f"indefinite. The precision of {node} is negative, {precisions.min():.6g}. Make it positive."
    nodes = describe(labels_at(carriers))
    curvature = inner(witness, matrix.csr() @ witness)
    size = np.abs(witness)
    if not curvature < -EPSILON * inner(size, abs(matrix.csr()) @ size):
        return (
            f"indefinite, or too ill-conditioned to tell. The solver failed at {nodes}, but the witness v has "
            f"vᵀJv = {curvature:.3g}, which doesn't show why."
        )
    return (
        f"indefinite. The couplings among {nodes} are too strong for their precisions: the witness v has "
        f"vᵀJv = {curvature:.3g}. Weaken those couplings, or raise those precisions."
    )


def _explain_singular(matrix: Symmetric, witness: Floats, groups: _Groups, labels_at: Namer) -> str:
    opening = "semidefinite, which means singular to working precision, or too ill-conditioned to tell from singular"
    nearly_free = ~groups.free & (np.abs(groups.cost) <= _NEARLY_FLAT)
    flat = np.append(np.flatnonzero(groups.free), np.flatnonzero(nearly_free))
    if not len(flat):
        nodes = describe(labels_at(np.flatnonzero(witness)))
        return (
            f"{opening}: the solver lost its accuracy at {nodes}, though J isn't flat along the witness. "
            "Precisions that are closer in size, or more observations, may mend that."
        )
    findings = []
    for number in flat[:_GROUPS_NAMED]:
        members = groups.carriers[groups.number == number]
        nodes = describe(labels_at(members))
        values = witness[members]
        if len(members) == 1 and _is_unanchored(matrix, members):
            findings.append(f"{nodes} is joined to nothing and anchored by nothing")
        elif len(members) == 1:
            findings.append(f"{nodes} has a precision of 0")
        elif np.ptp(values) <= _LEVEL * np.abs(values).max() and _is_unanchored(matrix, members):
            findings.append(f"{nodes} are joined to each other but anchored by nothing")
        elif groups.free[number]:
            findings.append(f"{nodes} can move together, along the witness, at no cost")
        else:
            share = f"vᵀJv is {groups.cost[number]:.1e} of Σ Jᵢᵢvᵢ² there"
            findings.append(f"{nodes} can move together, along the witness, at almost no cost ({share})")
    if (more := len(flat) - _GROUPS_NAMED) > 0:
        findings.append(f"{more:,} more {'group' if more == 1 else 'groups'} can move at little or no cost")
    return (
        f"{opening}: {'; '.join(findings)}. Add node potentials there, or observe or condition on some of those nodes."
    )


def _groups_of(matrix: Symmetric, witness: Floats) -> _Groups:
    carriers = np.flatnonzero(witness)
    part = matrix.principal(carriers)
    number = component_numbers(part)
    diagonal = np.abs(part.diagonal())
    root = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    size = np.zeros(number.max() + 1)
    np.maximum.at(size, number, np.abs(witness[carriers]) * root)
    # Each group gets its own scale, so that its squares neither overflow nor vanish.
    direction = witness[carriers] / size[number]
    J = part.csr()
    curvature = np.bincount(number, direction * (J @ direction))
    rounding = _ROUNDING * np.bincount(number, np.abs(direction) * (abs(J) @ np.abs(direction)))
    cost = curvature / np.bincount(number, np.square(root * direction))
    return _Groups(carriers, number, size, cost, np.abs(curvature) <= rounding)


def _is_unanchored(matrix: Symmetric, members: Integers) -> bool:
    """Whether no edge leaves these nodes, and each of their rows sums to 0."""
    rows = matrix.csr()[members]
    if not np.isin(rows.indices[rows.data != 0], members).all():
        return False
    rounding = EPSILON * np.diff(rows.indptr) * abs(rows).sum(axis=1)
    return bool((np.abs(rows.sum(axis=1)) <= rounding).all())
