"""Algorithms on the arcs, which are held as a CSR pattern with a row for each child."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order, connected_components

from .._base.arrays import Integers
from .._base.labels import Labels
from .._native.graphs import Graph
from .._native.jit import kernel
from .._native.limits import interpreted_if_small
from ..errors import InvalidInputError

Mask = NDArray[np.bool_]
# An error names at most so many nodes of a cycle.
_SHOWN = 12


def reachable(arcs: sp.csr_array, sources: Mask) -> Mask:
    """A mask of the sources and their ancestors, or with the transposed arcs, of the sources and their descendants."""
    n = len(sources)
    starts = np.flatnonzero(sources)
    if len(starts) in (0, n):
        return sources.copy()
    # One more node leads to all the sources.
    indices = np.append(arcs.indices, starts)
    indptr = np.append(arcs.indptr, arcs.nnz + len(starts))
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
    """Order the nodes so that parents come before their children. A cycle raises an error that names its nodes."""
    by_parent = arcs.tocsc()
    waiting = np.diff(arcs.indptr).astype(np.int64)
    children = Graph(by_parent.indptr.astype(np.uint32), by_parent.indices.astype(np.uint32))
    order = np.empty(len(waiting), np.int64)
    if interpreted_if_small(_kahn_order, len(order))(children, waiting, order) == len(order):
        return order
    # Each node that is left over has a parent that is left over too, so following parents must close a cycle.
    path: dict[int, int] = {}
    node = int(np.argmax(waiting > 0))
    while node not in path:
        path[node] = len(path)
        parents = arcs.indices[arcs.indptr[node] : arcs.indptr[node + 1]]
        node = int(parents[waiting[parents] > 0][0])
    cycle = [node, *reversed(list(path)[path[node] :])]
    names = [labels.name(k) for k in cycle[:_SHOWN]]
    if len(cycle) > _SHOWN:
        names.append(f"... ({len(cycle) - 1:,} nodes)")
    raise InvalidInputError(f"A network must have no cycle, but it has {' -> '.join(names)}.")


@kernel
def _kahn_order(children: Graph, waiting: Integers, order: Integers) -> int:
    """Kahn's algorithm. `waiting` counts each node's parents that are not yet placed. Returns how many were placed."""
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
