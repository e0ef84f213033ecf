"""Factor J on a subspace: anchor it where it is singular, factor that, and correct the answer."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, Integers
from ..._base.matrix import Symmetric, owners
from ..._native.components import component_numbers
from ...errors import NotPositiveDefiniteError
from ..diagnostics.messages import not_positive_definite
from ..interface import Factor
from .border import BorderedFactor, decoupled
from .correction import CorrectedFactor
from .partition import Partition, plain_partition
from .properness import without_noise

Factorer = Callable[[Symmetric], Factor]


def factor_on_subspace(J: Symmetric, Q: sp.csr_array, plan: Partition, factor: Factorer) -> Factor:
    """A factor whose inverse is J's covariance under Qx = 0. `factor` gets matrices with J's pattern."""
    if not plan.outer.any():
        return _with_border(J, Q, plan, factor)
    inner = Q[np.flatnonzero(~plan.outer)]
    outer = Q[np.flatnonzero(plan.outer)]
    everything = np.zeros(J.n, np.int64)
    weights = np.zeros(J.n)
    weights[plan.border] = anchor_weights(J, everything)[plan.border]
    try:
        base = _with_border(J.plus_diagonal(weights), inner, plan, factor)
    except NotPositiveDefiniteError as error:
        if error.kind == "indefinite" or np.abs(outer @ error.witness).max() < 1e-8:
            raise
        # The outer rows are needed to make the interior proper, so they can't wait.
        return _with_border(J, Q, plain_partition(J, Q), factor)
    return CorrectedFactor(base, J, weights, outer, everything, Q)


def _with_border(J: Symmetric, Q: sp.csr_array, plan: Partition, factor: Factorer) -> Factor:
    if not len(plan.border):
        return factor_by_group(J, Q, plan.group, factor)
    return BorderedFactor(factor_by_group(decoupled(J, plan.border), Q, plan.group, factor), J, plan.border)


def factor_by_group(
    J: Symmetric, Q: sp.csr_array, group: Integers, factor: Factorer, every: sp.csr_array | None = None
) -> Factor:
    """`every` is given where `factor` imposes constraints of its own, and is as for `CorrectedFactor`."""
    if not Q.shape[0]:
        return factor(J)
    # A constraint is mostly there to remove a flat or nearly flat direction, which an anchor on it removes too.
    row = owners(Q)
    anchors = Q.indices[_largest(np.abs(Q.data), row)]
    available = anchor_weights(J, group)
    weights = np.zeros(J.n)
    flat = sp.csr_array((0, J.n))
    while True:
        weights[anchors] = available[anchors]
        anchored = J.plus_diagonal(weights)
        try:
            base = factor(anchored)
        except NotPositiveDefiniteError as error:
            pieces = _pieces(anchored, error.witness, None if every is None else group)
            anchors = pieces.indices[_largest(np.abs(pieces.data), pieces.tocoo().row)]
            if error.kind == "indefinite" or weights[anchors].all():
                raise
            flat = sp.vstack([flat, pieces], format="csr")
            _require_enough_constraints(J, Q, group, flat)
        else:
            return CorrectedFactor(base, J, weights, Q, group, every)


def anchor_weights(J: Symmetric, group: Integers) -> Floats:
    """A weight on each node's own scale. Where J gives it none, that of its group."""
    diagonal = J.diagonal()
    if (known := diagonal > 0).all():
        return diagonal
    counts = np.maximum(np.bincount(group, known), 1)
    return np.where(known, diagonal, np.exp(np.bincount(group, np.log(np.where(known, diagonal, 1.0))) / counts)[group])


def _largest(values: Floats, owner: Integers) -> Integers:
    """The first position of each owner's largest value. Owners count up from 0."""
    starts = np.flatnonzero(np.diff(owner, prepend=-1))
    best = np.flatnonzero(values == np.maximum.reduceat(values, starts)[owner])
    return best[np.diff(owner[best], prepend=-1) > 0]


def _pieces(matrix: Symmetric, witness: Floats, group: Integers | None) -> sp.csr_array:
    """A null vector's connected pieces, or its pieces in these groups, as rows. Each is a null vector too."""
    carriers = np.flatnonzero(witness)
    if group is None:
        piece = component_numbers(matrix.principal(carriers))
    else:
        piece = np.unique(group[carriers], return_inverse=True)[1]
    pieces = sp.csr_array((witness[carriers], (piece, carriers)), shape=(piece.max() + 1, matrix.n))
    return sp.diags_array(1 / abs(pieces).max(axis=1).toarray().ravel()) @ pieces


def _require_enough_constraints(J: Symmetric, Q: sp.csr_array, group: Integers, flat: sp.csr_array) -> None:
    """Where a group has more flat directions than constraints, some combination of them meets the constraints."""
    row_group, flat_group = (group[rows.indices[rows.indptr[:-1]]] for rows in (Q, flat))
    allowed = np.bincount(row_group, minlength=group.max() + 1)
    if (untouched := np.flatnonzero(allowed[flat_group] == 0)).size:
        raise not_positive_definite(J, "semidefinite", flat[untouched].sum(axis=0))
    if (excess := np.bincount(flat_group, minlength=len(allowed)) > allowed).any():
        failed = np.argmax(excess)
        chosen = flat[np.flatnonzero(flat_group == failed)[: allowed[failed] + 1]]
        shares = np.linalg.svd((Q[np.flatnonzero(row_group == failed)] @ chosen.T).toarray())[2][-1]
        raise not_positive_definite(J, "semidefinite", without_noise(chosen.T @ shares, J))
