"""Approximate minimum degree, after Amestoy, Davis and Duff, "An approximate minimum degree ordering
algorithm" (1996).

An eliminated node stays in the graph as a *clique*: the list of the live nodes that it joined to each
other. A live node lists its cliques and then its remaining plain neighbours. Live nodes that have come to
look alike are merged into one, whose weight is their number.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._base.arrays import Integers
from ..._native.graphs import Graph
from ..._native.jit import kernel, routine, signed

# One record for each node, so that a visit costs one cache line.
_NODE = np.dtype(
    [
        ("start", np.uint32),  # of its list: in `lists` while live, in `members` as a clique
        ("length", np.uint32),
        ("cliques", np.uint32),  # how many of a live node's entries are cliques
        ("weight", np.int32),  # zero once merged, or absorbed as a clique
        ("degree", np.int32),  # a bound on a live node's outer degree; a clique's total weight
        ("seen", np.int32),  # the last step that met it
        ("after", np.int32),  # next in its degree's queue or hash chain; a clique's weight outside the pivot's
        ("before", np.int32),
    ]
)


class _Work(NamedTuple):
    nodes: Any
    lists: Integers
    members: Integers
    queue: Integers  # the first live node of each degree
    chain: Integers  # the first node of each hash value
    ring: Integers  # merged nodes form a cycle
    flag: Integers
    pivots: Integers


def minimum_degree(graph: Graph) -> Integers:
    """The order of elimination for a graph without loops."""
    n = len(graph.start) - 1
    entries = len(graph.neighbours)
    nodes = np.zeros(n, _NODE)
    nodes["start"] = graph.start[:-1]
    nodes["weight"] = 1
    nodes["length"] = nodes["degree"] = np.diff(graph.start)
    work = _Work(
        nodes,
        graph.neighbours.copy(),
        # Live cliques never hold more than the graph did. The rest is slack between compactions.
        np.empty(min(entries + entries // 2 + 2 * n, 2**32 - 1), np.uint32),
        np.full(n + 1, -1, np.int32),
        np.full(2 ** (n + 1).bit_length(), -1, np.int32),
        np.arange(n, dtype=np.int32),
        np.zeros(n, np.int64),
        np.empty(n, np.uint32),
    )
    order = np.empty(n, np.uint32)
    _eliminate_all(work, order)
    return order


@kernel
def _eliminate_all(work: _Work, order: Integers) -> None:
    nodes = work.nodes
    members = work.members
    n = len(order)
    for v in range(n):
        _enqueue(work, v)
    done = step = lowest = used = comparisons = 0
    while done < n:
        while work.queue[lowest] < 0:
            lowest += 1
        pivot = signed(work.queue[lowest])
        if used + n - done > len(members):
            used = _compact(work, step)
        work.pivots[step] = pivot
        step += 1
        end = _form_clique(work, pivot, used, step)
        # A small table stays in the cache.
        mask = 15
        while mask < min(4 * (end - used), n // 2):
            mask = 2 * mask + 1
        mask = min(mask, len(work.chain) - 1)
        _update_members(work, pivot, used, end, step, mask)
        comparisons = _merge_alike(work, used, end, comparisons)

        v = pivot
        while True:
            v = work.ring[v]
            order[done] = v
            done += 1
            if v == pivot:
                break
        clique = nodes[pivot]
        clique.start = used
        for slot in range(used, end):
            v = signed(members[slot])
            node = nodes[v]
            if node.weight > 0:
                members[used] = v
                used += 1
                node.degree = min(node.degree + clique.degree, n - done) - node.weight
                lowest = min(lowest, node.degree)
                _enqueue(work, v)
        clique.length = used - clique.start
        clique.seen = 0


@routine
def _enqueue(work: _Work, v: int) -> None:
    node = work.nodes[v]
    first = work.queue[node.degree]
    node.before = -1
    node.after = first
    if first >= 0:
        work.nodes[first].before = v
    work.queue[node.degree] = v


@routine
def _dequeue(work: _Work, node: Any) -> None:
    if node.before >= 0:
        work.nodes[node.before].after = node.after
    else:
        work.queue[node.degree] = node.after
    if node.after >= 0:
        work.nodes[node.after].before = node.before


@routine
def _form_clique(work: _Work, pivot: int, end: int, step: int) -> int:
    """List the pivot's live neighbours from members[end] on, and absorb its cliques."""
    own = work.nodes[pivot]
    _dequeue(work, own)
    own.seen = step
    weight = 0
    for k in range(own.cliques + 1):
        source = work.lists
        start = own.start + own.cliques
        stop = own.start + own.length
        if k < own.cliques:
            absorbed = work.nodes[work.lists[own.start + k]]
            source = work.members
            start = absorbed.start + np.uint32(0)
            stop = absorbed.start + absorbed.length
            absorbed.weight = 0
        for slot in range(start, stop):
            node = work.nodes[source[slot]]
            if (node.weight > 0) & (node.seen != step):
                node.seen = step
                weight += node.weight
                work.members[end] = source[slot]
                end += 1
                _dequeue(work, node)
    own.degree = weight
    return end


@routine
def _update_members(work: _Work, pivot: int, start: int, end: int, step: int, mask: int) -> None:
    """Prune each member's list, bound its degree outside the new clique, and hash it."""
    nodes = work.nodes
    lists = work.lists
    for slot in range(start, end):
        node = nodes[work.members[slot]]
        weight = node.weight
        for entry in range(node.start, node.start + node.cliques):
            clique = nodes[lists[entry]]
            clique.after = (clique.after if clique.seen == step else clique.degree) - weight
            clique.seen = step
    for slot in range(start, end):
        v = work.members[slot]
        node = nodes[v]
        kept = first = signed(node.start)
        outside = digest = 0
        for entry in range(node.start, node.start + node.cliques):
            other = lists[entry]
            clique = nodes[other]
            # A clique that lies wholly inside the new one is absorbed too.
            if clique.weight > 0 and clique.after > 0:
                lists[np.uint64(kept)] = other
                kept += 1
                outside += clique.after
                digest += other
            else:
                clique.weight = 0
        boundary = kept
        for entry in range(node.start + node.cliques, node.start + node.length):
            other = lists[entry]
            neighbour = nodes[other]
            if neighbour.weight > 0 and neighbour.seen != step:
                lists[np.uint64(kept)] = other
                kept += 1
                outside += neighbour.weight
                digest += other
        if kept == first:
            # Nothing is left but the new clique, so the node goes with the pivot at no cost.
            nodes[pivot].degree -= node.weight
            node.weight = 0
            work.ring[v], work.ring[pivot] = work.ring[pivot], work.ring[v]
            continue
        # The pivot or one of its cliques has left the list, so there is room for the new clique.
        lists[kept] = lists[boundary]
        lists[boundary] = pivot
        node.cliques = boundary - first + 1
        node.length = kept - first + 1
        node.degree = min(node.degree, outside)
        node.before = digest & mask
        node.after = work.chain[node.before]
        work.chain[node.before] = v


@routine
def _merge_alike(work: _Work, start: int, end: int, comparisons: int) -> int:
    """Merge the members whose lists are equal, and empty the hash table."""
    nodes = work.nodes
    lists = work.lists
    for slot in range(start, end):
        v = work.members[slot]
        node = nodes[v]
        if node.weight == 0:
            continue
        work.chain[node.before] = -1
        other = node.after
        flagged = False
        while other >= 0:
            twin = nodes[other]
            if (twin.weight > 0) & (twin.length == node.length) & (twin.cliques == node.cliques):
                if not flagged:
                    comparisons = comparisons + 1
                    flagged = True
                    for entry in range(node.start, node.start + node.length):
                        work.flag[lists[entry]] = comparisons
                entry = signed(twin.start)
                stop = signed(twin.start + twin.length)
                while entry < stop and work.flag[lists[entry]] == comparisons:
                    entry += 1
                if entry == stop:
                    # The chain leads to members that this loop has passed, so the twin has no equal left.
                    twin.weight += node.weight
                    node.weight = 0
                    work.ring[v], work.ring[other] = work.ring[other], work.ring[v]
                    break
            other = twin.after
    return comparisons


@routine
def _compact(work: _Work, steps: int) -> int:
    """Close the gaps that absorbed cliques left in `members`, where cliques lie in the order they were made."""
    used = 0
    for step in range(steps):
        clique = work.nodes[work.pivots[step]]
        if clique.weight > 0:
            for k in range(clique.length):
                work.members[used + k] = work.members[clique.start + k]
            clique.start = used
            used += clique.length
    return used
