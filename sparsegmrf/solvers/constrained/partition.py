"""Split a constrained field into groups of nodes that neither J nor a constraint joins.

One right-hand side then serves one constraint of every group. Two things can join thousands of groups into one:
a few nodes such as an intercept, and a few constraints such as an overall sum. Where it saves solves, those are
set apart, as the border and as the outer rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ..._base.arrays import Integers
from ..._base.matrix import Symmetric
from ..._native.components import component_numbers
from .clusters import clusters_of

# So few solves cost less than looking for a way to save them.
_FEW_SOLVES = 16
_NONE = np.empty(0, np.int64)


class Partition(NamedTuple):
    group: Integers  # of each node
    border: Integers
    outer: NDArray[np.bool_]  # for each row
    solves: int


def partition(pattern: Symmetric, Q: sp.csr_array) -> Partition:
    """The cheapest that is found. It depends on J's pattern, and not on its values."""
    found = list(_with_border(pattern, Q, _NONE))
    if (solves := min(plan.solves for plan in found)) > _FEW_SOLVES:
        for border in _standouts(np.diff(pattern.indptr), solves):
            found += _with_border(pattern, Q, border)
    return min(found, key=lambda plan: plan.solves)


def plain_partition(pattern: Symmetric, Q: sp.csr_array) -> Partition:
    """With nothing set apart."""
    return next(_with_border(pattern, Q, _NONE))


def _with_border(pattern: Symmetric, Q: sp.csr_array, border: Integers) -> Iterator[Partition]:
    component = component_numbers(pattern, border, zeros=True)
    shape = Q.shape[0], int(component.max()) + 1
    touched = sp.csr_array((np.ones(Q.nnz), component[Q.indices], Q.indptr.copy()), shape=shape)
    touched.sum_duplicates()

    def without(wide: Integers) -> Partition:
        outer = np.diff(touched[:, component[border]].indptr) > 0
        outer[wide] = True
        rows, components = clusters_of(touched[np.flatnonzero(~outer)])
        solves = 2 * (np.bincount(rows, minlength=1).max() + outer.sum()) + len(border) * (1 + outer.any())
        return Partition(components[component], border, outer, int(solves))

    yield (first := without(_NONE))
    if first.solves > _FEW_SOLVES:
        yield from map(without, _standouts(np.diff(touched.indptr), first.solves // 2))


def _standouts(reach: Integers, most: int) -> list[Integers]:
    """Up to three sets of at most so many items that reach much further than all the others."""
    order = np.argsort(-reach, kind="stable")[: most + 1]
    gaps = reach[order[:-1]] / reach[order[1:]]
    return [np.sort(order[: last + 1]) for last in np.argsort(-gaps, kind="stable")[:3] if gaps[last] >= 1.5]
