"""Approximate minimum degree, after Amestoy, Davis and Duff, "An approximate minimum degree ordering
algorithm" (1996).

An eliminated node stays in the graph as a *clique*: the list of the live nodes that it joined to each
other. A live node lists its cliques and then its remaining plain neighbours. Live nodes that have come to
look alike are merged into one, whose weight is their number.

A region of a larger graph comes with its *halo*, its neighbours in the rest of the graph. Those are never eliminated,
but count in the degrees (Pellegrini, Roman and Amestoy, "Hybridizing nested dissection and halo approximate minimum
degree", 2000).
"""

from typing import Any, NamedTuple

import numpy as np

from ..._base.arrays import Integers, offsets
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

# What the kernel remembers between two calls.
_PROGRESS = np.dtype(
    [
        ("done", np.int64),  # nodes in the order
        ("left", np.int64),  # the weight of the others
        ("step", np.int64),
        ("used", np.int64),  # entries of `members`
        ("comparisons", np.int64),
        ("visits", np.int64),  # to entries of lists
        ("wide_visits", np.int64),
    ]
)
# The kernel returns after this many visits, 10 to 70 ms, so that Python sees a Ctrl-C.
_VISITS_IN_A_CALL = 2_000_000
# On an expander, thousands of steps each make a wide clique, and the time grows faster than the size. When those steps
# have made this many visits for each node and edge, the remaining nodes go in the order of their degrees. That adds 2%
# to the flops of a random regular graph of 100,000 nodes. A mesh needs 4 such visits at most.
_WIDE = 256  # members
_WIDE_VISITS_PER_ENTRY = 15
_FREE_WIDE_VISITS = 5_000_000
# A hub that is in more cliques than this, which pruning has failed to absorb, isn't pruned for each small neighbour.
# That halves the time on crossed random effects.
_HUB = 12


class _Work(NamedTuple):
    nodes: Any
    lists: Integers
    members: Integers
    queue: Integers  # the first live node of each degree
    chain: Integers  # the first node of each hash value
    ring: Integers  # merged nodes form a cycle
    flag: Integers
    pivots: Integers
    progress: Any


def minimum_degree(graph: Graph, weight: Integers | None = None, halo: int = 0) -> Integers:
    """The order of elimination for a graph without loops. Its last `halo` nodes are left out."""
    n = len(graph.start) - 1
    entries = len(graph.neighbours)
    nodes = np.zeros(n, _NODE)
    nodes["start"] = graph.start[:-1]
    nodes["weight"] = 1 if weight is None else weight
    nodes["length"] = nodes["degree"] = np.diff(graph.start)
    total = n if weight is None else int(weight.sum())
    if weight is not None and total > n:
        nodes["degree"] = np.diff(offsets(weight.take(graph.neighbours)).take(graph.start))
    progress = np.zeros(1, _PROGRESS)
    progress["left"] = total
    work = _Work(
        nodes,
        graph.neighbours.copy(),
        # Live cliques never hold more than the graph did. The rest is slack between compactions.
        np.empty(min(entries + entries // 2 + 2 * n, 2**32 - 1), np.uint32),
        np.full(total + 1, -1, np.int32),
        np.full(2 ** (n + 1).bit_length(), -1, np.int32),
        np.arange(n, dtype=np.int32),
        np.zeros(n, np.int64),
        np.empty(n, np.uint32),
        progress,
    )
    order = np.empty(n - halo, np.uint32)
    while _eliminate(work, order, _VISITS_IN_A_CALL) < len(order):
        if progress["wide_visits"][0] > _FREE_WIDE_VISITS + _WIDE_VISITS_PER_ENTRY * (n + entries):
            _finish_by_degree(work, order)
            break
    return order


def _finish_by_degree(work: _Work, order: Integers) -> None:
    """Nodes that were merged into others go last, where they add no fill."""
    done = int(work.progress["done"][0])
    rest = np.setdiff1d(np.arange(len(order)), order[:done], assume_unique=True)
    nodes = work.nodes[rest]
    order[done:] = rest[np.lexsort((nodes["degree"], nodes["weight"] == 0))]


@kernel
def _eliminate(work: _Work, order: Integers, visits: int) -> int:
    """Go on for about this many visits, and return how many nodes are in the order."""
    nodes = work.nodes
    members = work.members
    progress = work.progress[0]
    n = len(nodes)
    eligible = len(order)
    if not progress.step:
        for v in range(eligible):
            _enqueue(work, v)
    lowest = 0
    visits += progress.visits
    while progress.done < eligible and progress.visits < visits:
        while work.queue[lowest] < 0:
            lowest += 1
        pivot = signed(work.queue[lowest])
        if progress.used + n - progress.done > len(members):
            progress.used = _compact(work, progress.step)
        work.pivots[progress.step] = pivot
        progress.step += 1
        used = progress.used
        end = _form_clique(work, pivot, used, progress.step, eligible)
        # A small table stays in the cache.
        mask = 15
        while mask < min(4 * (end - used), n // 2):
            mask = 2 * mask + 1
        mask = min(mask, len(work.chain) - 1)
        visited = _update_members(work, pivot, used, end, progress.step, mask, eligible)
        progress.visits += visited
        progress.wide_visits += visited * (end - used > _WIDE)
        progress.comparisons = _merge_alike(work, used, end, progress.comparisons, eligible)

        v = pivot
        while True:
            v = work.ring[v]
            order[progress.done] = v
            progress.done += 1
            if v == pivot:
                break
        clique = nodes[pivot]
        clique.start = used
        progress.left -= clique.weight
        left = progress.left
        for slot in range(used, end):
            v = signed(members[slot])
            node = nodes[v]
            if node.weight > 0:
                members[used] = v
                used += 1
                node.degree = min(node.degree + clique.degree, left) - node.weight
                if v < eligible:
                    lowest = min(lowest, node.degree)
                    _enqueue(work, v)
        clique.length = used - clique.start
        clique.seen = 0
        progress.used = used
    return progress.done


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
def _form_clique(work: _Work, pivot: int, end: int, step: int, eligible: int) -> int:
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
                if source[slot] < eligible:
                    _dequeue(work, node)
    own.degree = weight
    return end


@routine
def _update_members(work: _Work, pivot: int, start: int, end: int, step: int, mask: int, eligible: int) -> int:
    """Prune each member's list, bound its degree outside the new clique, and hash it. Returns the entries visited."""
    nodes = work.nodes
    lists = work.lists
    visits = 1
    # Where the pivot absorbs cliques, every list must lose them.
    most_cliques = len(lists) if nodes[pivot].cliques else max(_HUB, end - start)
    pivot_weight = nodes[pivot].weight
    for slot in range(start, end):
        node = nodes[work.members[slot]]
        weight = node.weight
        visits += node.length
        if node.cliques > most_cliques:
            continue
        for entry in range(node.start, node.start + node.cliques):
            clique = nodes[lists[entry]]
            clique.after = (clique.after if clique.seen == step else clique.degree) - weight
            clique.seen = step
    for slot in range(start, end):
        v = work.members[slot]
        node = nodes[v]
        if node.cliques > most_cliques:
            _exchange_for_clique(lists, node, pivot)
            node.degree -= pivot_weight
            continue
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
        if kept == first and v < eligible:
            # Nothing is left but the new clique, so the node goes with the pivot at no cost.
            nodes[pivot].degree -= node.weight
            nodes[pivot].weight += node.weight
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
    return visits


@routine
def _exchange_for_clique(lists: Integers, node: Any, pivot: int) -> None:
    """Move the pivot from a hub's plain neighbours to its cliques. Its degree stays a bound, and it gets no twin."""
    boundary = np.uint64(node.start + node.cliques)
    entry = np.uint64(node.start + node.length - 1)
    while lists[entry] != pivot:
        entry -= np.uint64(1)
    lists[entry] = lists[boundary]
    lists[boundary] = pivot
    node.cliques += 1
    node.before = 0
    node.after = -1


@routine
def _merge_alike(work: _Work, start: int, end: int, comparisons: int, eligible: int) -> int:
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
            alike = (twin.weight > 0) & (twin.length == node.length) & (twin.cliques == node.cliques)
            if alike and (other < eligible) == (v < eligible):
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
