"""A small vertex separator on one level of a hierarchy: grown from a seed, and refined by moves.

The refinement is that of Fiduccia and Mattheyses, for vertex separators as in Ashcraft and Liu, "A partition
improvement algorithm for generalized nested dissection" (1994). A node that leaves the separator for one side pulls
its neighbours on the other side in. Each pass moves nodes to one side only, goes on for a while through worse
separators, and returns to the best.
"""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Integers
from ..._native.graphs import Graph
from ..._native.jit import routine, signed

OUTSIDE, NEAR, FAR, CUT = range(4)

# These were set on meshes in two and three dimensions, their powers and their Kronecker products. Searching twice as
# long in any of these ways saves under 1% of the flops.
_MOST_PASSES = 6
_WORTH_A_PASS = 0.99  # the refinement ends after two passes that leave more of the score than this
_MOST_PATIENCE = 1000  # moves without an improvement; otherwise twice the separator's nodes
_HOPELESS = 1.25  # a pass ends at this many times the best score
_MOST_SKEW = 0.8  # the sides' difference over their sum


class Workspace(NamedTuple):
    """One thread's arrays, as long as the hierarchy has nodes."""

    weight: Integers  # each node's weight within the region, and 0 outside it
    total: Integers  # the weight of each side
    cut: Integers  # the separator's nodes
    moved: Integers  # the nodes that changed sides in this pass, in order
    heap: Integers  # the separator's nodes, with the best move first
    key: Integers  # of each place in the heap: the gain, and below that when it was last raised
    place: Integers  # each node's place in the heap


@routine
def score(work: Workspace) -> float:
    """The separator's weight for the balance that it gives. Less is better."""
    near = work.total[NEAR] + 1e-3
    far = work.total[FAR] + 1e-3
    skew = (near - far) / (near + far)
    penalty = 1e3 if skew * skew > _MOST_SKEW**2 else 1.0
    return penalty * (work.total[CUT] + 1.0) / (near * far)


@routine
def grow(graph: Graph, work: Workspace, side: Integers, nodes: Integers, seed: int) -> int:
    """Search outward from nodes[seed] until half the weight is reached. Returns how many nodes are in the cut."""
    total = work.total
    total[NEAR] = 0
    total[FAR] = 0
    total[CUT] = 0
    for node in nodes:
        side[node] = FAR
        total[FAR] += work.weight[node]
    head = 0
    tail = 0
    while total[NEAR] < total[FAR]:
        if head == tail:
            while side[nodes[seed]] != FAR:
                seed = (seed + 1) % len(nodes)
            work.cut[tail] = nodes[seed]
            _shift(work, side, nodes[seed], CUT)
            tail += 1
        node = work.cut[head]
        head += 1
        _shift(work, side, node, NEAR)
        for entry in range(graph.start[node], graph.start[node + np.uint32(1)]):
            other = graph.neighbours[entry]
            if side[other] == FAR:
                _shift(work, side, other, CUT)
                work.cut[tail] = other
                tail += 1
    for k in range(head, tail):
        work.cut[k - head] = work.cut[k]
    return tail - head


@routine
def _shift(work: Workspace, side: Integers, node: int, target: int) -> None:
    work.total[side[node]] -= work.weight[node]
    work.total[target] += work.weight[node]
    side[node] = target


@routine
def refine(graph: Graph, work: Workspace, side: Integers, count: int) -> float:
    """Improve the separator in cut[:count], and return its score."""
    best = score(work)
    target = NEAR if work.total[NEAR] < work.total[FAR] else FAR
    failures = 0
    for _ in range(_MOST_PASSES):
        count = _move_to(graph, work, side, count, target)
        before = best
        best = score(work)
        failures = 0 if best < _WORTH_A_PASS * before else failures + 1
        if failures == 2:
            break
        target = NEAR + FAR - target
    return best


@routine
def _move_to(graph: Graph, work: Workspace, side: Integers, count: int, target: int) -> int:
    """One pass, which returns the separator's new count of nodes."""
    weight = work.weight
    source = NEAR + FAR - target
    for k in range(count):
        node = work.cut[k]
        gain = signed(weight[node])
        for entry in range(graph.start[node], graph.start[node + np.uint32(1)]):
            other = graph.neighbours[entry]
            gain -= weight[other] * (side[other] == source)
        _rise(work, node, gain << 32, k + 1)
    size = count
    best = score(work)
    patience = min(2 * count, _MOST_PATIENCE)
    left = patience
    steps = 0
    kept = 0
    while size and left > 0 and work.total[source]:
        node = work.heap[1]
        _remove_first(work, size)
        size -= 1
        _shift(work, side, node, target)
        work.moved[steps] = node
        steps += 1
        for entry in range(graph.start[node], graph.start[node + np.uint32(1)]):
            pulled = graph.neighbours[entry]
            if side[pulled] == source:
                size += 1
                _pull(graph, work, side, pulled, steps, size)
                steps += 1
        left -= 1
        now = score(work)
        if now < best:
            best = now
            kept = steps
            left = patience
        elif now > _HOPELESS * best:
            break
    for k in range(steps - 1, kept - 1, -1):
        node = work.moved[k]
        _shift(work, side, node, source if side[node] == CUT else CUT)
    size = 0
    for k in range(count + kept):
        node = work.cut[k] if k < count else work.moved[k - count]
        work.cut[size] = node
        size += side[node] == CUT
    return size


@routine
def _pull(graph: Graph, work: Workspace, side: Integers, node: int, step: int, size: int) -> None:
    """Take the node into the separator, which makes its neighbours there cheaper to move."""
    weight = work.weight
    source = side[node]
    gain = signed(weight[node])
    for entry in range(graph.start[node], graph.start[node + np.uint32(1)]):
        other = graph.neighbours[entry]
        gain -= weight[other] * (side[other] == source)
        if side[other] == CUT:
            place = signed(work.place[other])
            raised = (work.key[np.uint64(place)] >> 32) + weight[node]
            _rise(work, other, raised << 32 | step, place)
    _shift(work, side, node, CUT)
    work.moved[step] = node
    _rise(work, node, gain << 32 | step, size)


@routine
def _rise(work: Workspace, node: int, key: int, place: int) -> None:
    """Put the node at this place of the heap, which counts from 1, or as far above it as its key demands."""
    here = np.uint64(place)
    while here > 1 and work.key[here >> np.uint64(1)] < key:
        above = here >> np.uint64(1)
        work.key[here] = work.key[above]
        work.heap[here] = work.heap[above]
        work.place[work.heap[here]] = here
        here = above
    work.key[here] = key
    work.heap[here] = node
    work.place[node] = here


@routine
def _remove_first(work: Workspace, size: int) -> None:
    """Let the gap sink to the bottom, and fill it with the last node."""
    here = np.uint64(1)
    while signed(here) * 2 < size:
        below = here + here
        below += np.uint64(work.key[below + np.uint64(1)] > work.key[below])
        work.key[here] = work.key[below]
        work.heap[here] = work.heap[below]
        work.place[work.heap[here]] = here
        here = below
    if signed(here) < size:
        _rise(work, work.heap[size], work.key[size], signed(here))
