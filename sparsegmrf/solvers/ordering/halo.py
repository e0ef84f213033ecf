"""Order a region by minimum degree, in view of its neighbours in the rest of the graph."""

import numpy as np

from ..._base.arrays import Integers
from ..._native.graphs import Graph
from ..._native.jit import kernel
from .minimum_degree import minimum_degree


def order_region(graph: Graph, weight: Integers, members: Integers, nodes: Integers, number: Integers) -> None:
    """Rearrange the members. `nodes` and `number` are scratch for each node, and `number` is zero before and after."""
    count = len(members)
    nodes[:count] = members
    entries = int((graph.start[1:].take(members) - graph.start.take(members)).sum())
    local = Graph(np.empty(count + entries + 1, np.uint32), np.empty(2 * entries, np.uint32))
    end = _with_halo(graph, nodes, count, number, local)
    local = Graph(local.start[: end + 1], local.neighbours[: local.start[end]])
    members[:] = nodes.take(minimum_degree(local, weight.take(nodes[:end]), halo=end - count))


@kernel
def _with_halo(graph: Graph, nodes: Integers, count: int, number: Integers, local: Graph) -> int:
    """Copy the edges that touch nodes[:count], and list the halo behind those. Returns where it ends."""
    for k in range(count):
        number[nodes[k]] = k + 1
    end = count
    used = 0
    for k in range(count):
        local.start[k] = used
        node = nodes[k]
        for entry in range(graph.start[node], graph.start[node + np.uint32(1)]):
            other = graph.neighbours[entry]
            if not number[other]:
                nodes[end] = other
                local.start[end] = 0
                end += 1
                number[other] = end
            place = number[other] - 1
            local.neighbours[np.uint64(used)] = place
            used += 1
            if place >= count:
                local.start[place] += 1
    # The halo's starts hold its degrees. Its lists are filled from their ends.
    inner = used
    for k in range(count, end):
        used += local.start[k]
        local.start[k] = used
    local.start[end] = used
    k = count - 1
    for entry in range(inner - 1, -1, -1):
        while local.start[k] > entry:
            k -= 1
        other = local.neighbours[entry]
        if other >= count:
            local.start[other] -= 1
            local.neighbours[local.start[other]] = k
    for k in range(end):
        number[nodes[k]] = 0
    return end
