"""Cut a region in two, by the part of a hierarchy that lies over it.

Several separators are grown on a level where the region has few nodes. They are refined on the way back to the given
graph, and the worse ones drop out as the levels get dearer.
"""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._native.jit import kernel, routine
from .coarsening import Hierarchy
from .separator import CUT, FAR, NEAR, OUTSIDE, Workspace, grow, refine

MOST_TRIALS = 9
_COARSEST = 100  # nodes
# Separators are born on this many of the coarsest levels, since no one level suits every graph.
_BIRTH_LEVELS = 3
_SURVIVAL = 0.6  # the share of the trials that goes on to the next finer level
_MOST_LEVELS = 128
_ONE_CALL = 20_000  # nodes; a larger region returns to Python after each level, which lets Ctrl-C in


class Bisection(NamedTuple):
    """One thread's workspace. Between bisections, every weight is 0 and every side is OUTSIDE."""

    refinement: Workspace
    nodes: Integers  # the region's nodes, level after level
    levels: Integers  # where each level starts among those
    sides: Integers  # a row for each trial
    scores: Floats


def workspace_for(hierarchy: Hierarchy) -> Bisection:
    count = len(hierarchy.weight)
    refinement = Workspace(
        np.zeros(count, np.int32),
        np.zeros(4, np.int64),
        np.empty(count + 1, np.uint32),
        np.empty(2 * count, np.uint32),
        np.empty(count + 1, np.uint32),
        np.empty(count + 1, np.int64),
        np.empty(count, np.uint32),
    )
    sides = np.zeros((MOST_TRIALS, count), np.uint8)
    levels = np.zeros(_MOST_LEVELS, np.int64)
    return Bisection(refinement, np.empty(count, np.uint32), levels, sides, np.empty(MOST_TRIALS))


def bisect(hierarchy: Hierarchy, work: Bisection, members: Integers, trials: int) -> tuple[int, int]:
    """Rearrange the members into the near side, the far side and the separator, and return the two sides' sizes."""
    top = _list_levels(hierarchy, work, members)
    levels_in_a_call = top + 1 if len(members) <= _ONE_CALL else 1
    for level in range(top, -1, -levels_in_a_call):
        best = _descend(hierarchy, work, trials, top, level, level - levels_in_a_call)
    return _sort_by_side(work, work.sides[best], members, top)


@kernel
def _descend(hierarchy: Hierarchy, work: Bisection, trials: int, top: int, first: int, stop: int) -> int:
    """Take the trials through the levels from `first` down to, but without, `stop`. Returns the best trial."""
    graph = hierarchy.graph
    last_birth = max(top + 1 - _BIRTH_LEVELS, 0)
    best = 0
    for level in range(first, stop, -1):
        nodes = work.nodes[work.levels[level] : work.levels[level + 1]]
        for trial in range(trials):
            side = work.sides[trial]
            birth = min(last_birth + trial % _BIRTH_LEVELS, top)
            if level == birth:
                count = grow(graph, work.refinement, side, nodes, (2 * trial + 1) * len(nodes) // (2 * trials))
            elif level < birth and work.scores[trial] < np.inf:
                count = _project(hierarchy, work.refinement, side, nodes)
                for k in range(work.levels[level + 1], work.levels[level + 2]):
                    side[work.nodes[k]] = OUTSIDE
            else:
                continue
            work.scores[trial] = refine(graph, work.refinement, side, count)
        if level <= last_birth:
            alive = trials * _SURVIVAL ** (last_birth - level + 1.0) if level else 1.0
            best = _drop_worse(work, nodes, trials, alive)
    return best


@routine
def _drop_worse(work: Bisection, nodes: Integers, trials: int, alive: float) -> int:
    """End all but about the `alive` best trials, and those that repeat another. Returns the best."""
    best = 0
    for trial in range(trials - 1, -1, -1):
        better = 0
        for other in range(trials):
            better += work.scores[other] < work.scores[trial]
            better += trials * (other < trial and work.scores[other] == work.scores[trial])
        if better == 0:
            best = trial
        elif better + 0.5 >= alive and work.scores[trial] < np.inf:
            work.scores[trial] = np.inf
            for node in nodes:
                work.sides[trial, node] = OUTSIDE
    return best


@kernel
def _sort_by_side(work: Bisection, side: Integers, members: Integers, top: int) -> tuple[int, int]:
    """This also clears the workspace."""
    near = 0
    far = 0
    for node in members:
        near += side[node] == NEAR
        far += side[node] == FAR
    place = work.refinement.total
    place[NEAR] = 0
    place[FAR] = near
    place[CUT] = near + far
    for k in range(len(members)):
        node = work.nodes[k]
        members[place[side[node]]] = node
        place[side[node]] += 1
        side[node] = OUTSIDE
    for k in range(work.levels[top + 1]):
        work.refinement.weight[work.nodes[k]] = 0
    return near, far


@kernel
def _list_levels(hierarchy: Hierarchy, work: Bisection, members: Integers) -> int:
    """List the clusters that hold the members, and weigh them. Returns the last level listed."""
    weight = work.refinement.weight
    end = len(members)
    for k in range(end):
        work.nodes[k] = members[k]
        weight[members[k]] = hierarchy.weight[members[k]]
    level = 0
    work.levels[1] = end
    while end - work.levels[level] > _COARSEST and hierarchy.cluster[work.nodes[end - 1]] and level + 2 < _MOST_LEVELS:
        for k in range(np.uint64(work.levels[level]), np.uint64(end)):
            node = work.nodes[k]
            home = hierarchy.cluster[node]
            if not weight[home]:
                work.nodes[np.uint64(end)] = home
                end += 1
            weight[home] += weight[node]
        level += 1
        work.levels[level + 1] = end
    return level


@routine
def _project(hierarchy: Hierarchy, work: Workspace, side: Integers, nodes: Integers) -> int:
    """Give each node its cluster's side. Returns how many are in the separator."""
    near = 0
    far = 0
    cut = 0
    count = 0
    for node in nodes:
        own = side[hierarchy.cluster[node]]
        side[node] = own
        near += work.weight[node] * (own == NEAR)
        far += work.weight[node] * (own == FAR)
        if own == CUT:
            cut += work.weight[node]
            work.cut[count] = node
            count += 1
    work.total[NEAR] = near
    work.total[FAR] = far
    work.total[CUT] = cut
    return count
