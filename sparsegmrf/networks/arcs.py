"""Algorithms on the arcs, which are held as a CSR pattern with a row for each child."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order, connected_components

from .._base.arrays import Integers
from .._base.labels import Labels
from .._native.graphs import Graph
from .._native.jit import kernel
from ..errors import InvalidInputError

Mask = NDArray[np.bool_]
_SHOWN = 12


def reach(arcs: sp.csr_array, sources: Mask) -> Mask:
    """The sources and their ancestors. With the transposed arcs, their descendants."""
    n, starts = len(sources), np.flatnonzero(sources)
    if len(starts) in (0, n):
        return sources.copy()
    # One more node leads to all the sources.
    indices, indptr = np.append(arcs.indices, starts), np.append(arcs.indptr, arcs.nnz + len(starts))
    graph = sp.csr_array((np.ones(len(indices)), indices, indptr), shape=(n + 1, n + 1))
    found = np.zeros(n + 1, bool)
    found[breadth_first_order(graph, n, return_predecessors=False)] = True
    return found[:n]


def family_groups(arcs: sp.csr_array, children: Mask, free: Mask) -> Integers:
    """Number the groups in which these children's families are tied together by free nodes, a subset of them.

    On the free nodes those are the components of the moral graph. A family without a free node is alone.
    """
    entries = arcs.tocoo()
    tied = children[entries.row] & free[entries.col]
    ties = sp.coo_array((entries.data[tied], (entries.row[tied], entries.col[tied])), shape=arcs.shape)
    return connected_components(ties, directed=False)[1]


def topological_order(arcs: sp.csr_array, labels: Labels) -> Integers:
    """Parents before children. It raises for a cycle, and names its nodes."""
    by_parent, waiting = arcs.tocsc(), np.diff(arcs.indptr).astype(np.int64)
    children = Graph(by_parent.indptr.astype(np.uint32), by_parent.indices.astype(np.uint32))
    order = np.empty(len(waiting), np.int64)
    if _release(children, waiting, order) == len(order):
        return order
    # Each node that still waits has a parent that does, so going up must come round.
    path: dict[int, int] = {}
    node = int(np.argmax(waiting > 0))
    while node not in path:
        path[node] = len(path)
        parents = arcs.indices[arcs.indptr[node] : arcs.indptr[node + 1]]
        node = int(parents[waiting[parents] > 0][0])
    cycle = [node, *reversed(list(path)[path[node] :])]
    names = [labels.name(k) for k in cycle[:_SHOWN]] + [f"... ({len(cycle) - 1:,} nodes)"] * (len(cycle) > _SHOWN)
    raise InvalidInputError(f"A network must have no cycle, but it has {' -> '.join(names)}.")


@kernel
def _release(children: Graph, waiting: Integers, order: Integers) -> int:
    done = count = 0
    for node in range(len(waiting)):
        if waiting[node] == 0:
            order[count] = node
            count += 1
    while done < count:
        for k in range(children.start[order[done]], children.start[order[done] + 1]):
            waiting[children.neighbours[k]] -= 1
            if waiting[children.neighbours[k]] == 0:
                order[count] = children.neighbours[k]
                count += 1
        done += 1
    return count
