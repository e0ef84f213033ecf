"""The connected components of J's nonzeros."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from .._base.arrays import Integers, offsets
from .._base.matrix import Symmetric
from .graphs import Graph, graph_of
from .jit import kernel, routine, signed
from .limits import DENSE_LIMIT


def component_numbers(matrix: Symmetric, barred: Integers | None = None, *, zeros: bool = False) -> Integers:
    """Each node's component, numbered in the order of their first nodes.

    Barred nodes join nothing. With `zeros`, stored zeros count as edges.
    """
    live = np.ones(len(matrix.indices), bool) if zeros else matrix.data != 0
    if barred is not None and len(barred):
        is_open = np.ones(matrix.n, bool)
        is_open[barred] = False
        live &= is_open[matrix.indices] & np.repeat(is_open, np.diff(matrix.indptr))
    if matrix.n <= DENSE_LIMIT:
        starts = offsets(live)[matrix.indptr].astype(np.int32)
        edges = sp.csr_array((np.ones(starts[-1]), matrix.indices[live], starts), shape=(matrix.n, matrix.n))
        return connected_components(edges, directed=False)[1].astype(np.int64)
    numbers = np.empty(matrix.n, np.int64)
    _number(graph_of(matrix), live, np.arange(matrix.n, dtype=np.uint32), numbers)
    return numbers


@kernel
def _number(graph: Graph, live: NDArray[np.bool_], leader: Integers, numbers: Integers) -> None:
    """By union–find, which reads the rows in order. That is several times quicker than a search on a shuffled map."""
    for node in range(len(leader)):
        own = node
        for entry in range(graph.start[node], graph.start[node + 1]):
            if graph.neighbours[entry] >= node:
                break
            if live[entry]:
                other = _root(leader, signed(graph.neighbours[entry]))
                leader[max(own, other)] = min(own, other)
                own = min(own, other)
    count = 0
    for node in range(len(leader)):
        numbers[node] = count if leader[node] == node else numbers[leader[node]]
        count += leader[node] == node


@routine
def _root(leader: Integers, node: int) -> int:
    while leader[node] != node:
        leader[node] = leader[leader[node]]
        node = signed(leader[node])
    return node
