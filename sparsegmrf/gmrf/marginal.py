"""The precision and the constraints of a constrained field's marginal.

A constraint that touches a dropped node joins all the kept nodes of its group to each other. Those get the
inverse of their dense covariance, and all others the Schur complement.
"""

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers
from .._base.matrix import as_symmetric, stack_entries
from .._runtime.memory import require_memory
from ..solvers.constrained.clusters import gathered, padding, ranks_within, scattered, stacks
from ..solvers.constrained.partition import plain_partition
from ..solvers.constrained.subspace import Subspace
from ..solvers.interface import batches
from .precision import Precision
from .schur import schur_complement


def marginal_precision(precision: Precision, kept: Integers, mean: Floats) -> Precision:
    """The marginal's J and constraints. `mean` is that of the kept nodes, and sets the scale of tolerances."""
    if precision.subspace is None:
        return precision.on_nodes(schur_complement(precision, kept), kept)
    matrix = precision.matrix
    rows = precision.subspace.rows
    group = plain_partition(matrix, rows).group
    dropped = np.setdiff1d(np.arange(matrix.n), kept, assume_unique=True)
    entangled = np.isin(group, group[np.intersect1d(rows.indices, dropped)])
    implied, values = precision.subspace.implied(kept, entangled)
    dense = np.flatnonzero(entangled[kept])
    sparse = np.flatnonzero(~entangled[kept])

    rest = np.flatnonzero(~entangled)
    part = schur_complement(precision.on_nodes(matrix.principal(rest), rest), np.searchsorted(rest, kept[sparse]))
    pieces = [(part.csr().tocoo(), sparse)]
    if len(dense):
        pieces.append((_inverse_covariance(precision, kept[dense], group[kept[dense]], implied[:, dense]), dense))
    shape = len(kept), len(kept)
    J = stack_entries([sp.coo_array((p.data, (at[p.row], at[p.col])), shape=shape) for p, at in pieces])
    subspace = Subspace(implied, values, abs(implied) @ np.abs(mean))
    return precision.on_nodes(as_symmetric(J), kept).within(subspace)


def _inverse_covariance(precision: Precision, nodes: Integers, group: Integers, implied: sp.csr_array) -> sp.coo_array:
    """The inverse of these nodes' covariance, one group at a time.

    The covariance is singular along the implied constraints. Any variance will do there, so they get an average one.
    """
    rank = ranks_within(group)
    count = len(nodes)
    width = int(rank.max()) + 1
    require_memory(160 * count * width, f"The marginal, in which a constraint joins {width:,} nodes all to each other,")
    columns = np.zeros((count + 1, width))
    for batch in batches(width, precision.matrix.n):
        units = np.zeros((precision.matrix.n, batch.stop - batch.start))
        units[nodes] = rank[:, None] == np.arange(batch.start, batch.stop)
        columns[:count, batch] = precision.solve(units)[nodes]
    implied = implied[np.flatnonzero(np.diff(implied.indptr))]
    parts = []
    for members, rows in stacks(group, group[implied.indices[implied.indptr[:-1]]]):
        covariance = columns[members, : members.shape[1]]
        bound = gathered(implied, rows, members)
        sizes = (members >= 0).sum(axis=1)
        usual = np.where((rows >= 0).sum(axis=1) < sizes, np.trace(covariance, axis1=1, axis2=2) / sizes, 1.0)
        inverse = np.linalg.inv(covariance + usual[:, None, None] * (bound.mT @ bound) + padding(members))
        parts.append((0.5 * (inverse + inverse.mT), members, members))
    return scattered(parts, (count, count)).tocoo()
