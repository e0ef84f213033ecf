"""What diagonal dominance proves about J, without a factorisation.

Call Jᵢᵢ − Σ|Jᵢⱼ| a row's slack. Where no slack is negative, J is a network of conductances |Jᵢⱼ| with signs,
tied to the ground by the slacks, and so it is at least semidefinite. If node i has a path to the ground of
resistance Rᵢ, then vᵢ² ≤ Rᵢ · vᵀJv, so Ĵ, which is J scaled to a unit diagonal, has λ ≥ 1 / Σ JᵢᵢRᵢ. A part
with no slack at all is singular if signs can be given to its nodes that make every coupling negative.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import EPSILON, Floats, Integers
from ..._base.matrix import Symmetric
from ..._native.graphs import Graph, graph_of, look_ahead, row_spans
from ..._native.jit import kernel
from ..._native.limits import interpreted_if_small
from ..._runtime.task_graph import parallel_map
from .decomposition import SAFE
from .witness import INDEFINITE


class Certificate(NamedTuple):
    """Each connected component is proved definite, proved singular, or left undecided."""

    undecided: NDArray[np.bool_]
    null_vector: Floats  # ±1 on the singular components, and 0 elsewhere


def is_safely_dominant(matrix: Symmetric) -> bool:
    """Whether Gershgorin's discs alone prove that Ĵ has no eigenvalue below SAFE."""
    graph = graph_of(matrix)
    spans = row_spans(matrix.n, len(matrix.data))
    return all(parallel_map(lambda span: _dominates(graph, matrix.data, *span), spans))


def certify(matrix: Symmetric, *, may_compile: bool = True) -> Certificate:
    """Unless it `may_compile`, a small J is gone through by the interpreter."""
    n = matrix.n
    result = Certificate(np.zeros(n, bool), np.zeros(n))
    search = _certify if may_compile else interpreted_if_small(_certify, n)
    if search is not _certify or not is_safely_dominant(matrix):
        work = _Work(np.empty(n), np.empty(n), np.full(n, np.inf), np.empty(n, np.uint32), np.empty(n, np.uint32))
        search(graph_of(matrix), matrix.data, work, result)
    return result


class _Work(NamedTuple):
    diagonal: Floats
    slack: Floats
    resistance: Floats
    component: Integers  # a queue, which holds one component at a time
    queue: Integers


@kernel
def _dominates(graph: Graph, values: Floats, low: int, high: int) -> bool:
    for row in range(np.uint64(low), np.uint64(high)):
        total = diagonal = 0.0
        for k in range(graph.start[row], graph.start[row + np.uint64(1)]):
            total += abs(values[k])
            diagonal += values[k] if graph.neighbours[k] == row else 0.0
        if not total < (2.0 - SAFE) * diagonal:
            return False
    return True


@kernel
def _certify(graph: Graph, values: Floats, work: _Work, result: Certificate) -> None:
    diagonal, slack, resistance, component, queue = work
    signs = result.null_vector
    for root in range(len(signs)):
        if signs[root] != 0.0:
            continue
        # The first search finds the component, with its slacks and signs, and queues its anchored nodes.
        component[0] = root
        signs[root] = 1.0
        size = 1
        head = 0
        anchors = 0
        balanced = True
        least = np.inf
        most = -np.inf
        while head < size:
            look_ahead(graph, component, head, size)
            node = component[head]
            total = 0.0
            head += 1
            for k in range(graph.start[node], graph.start[node + 1]):
                other = graph.neighbours[k]
                if other == node:
                    diagonal[node] = values[k]
                elif values[k] != 0.0:
                    total += abs(values[k])
                    wanted = signs[node] if values[k] < 0.0 else -signs[node]
                    if signs[other] == 0.0:
                        signs[other], component[size] = wanted, other
                        size += 1
                    balanced &= signs[other] == wanted
            slack[node] = diagonal[node] - total
            share = slack[node] / max(abs(diagonal[node]), total) if slack[node] != 0.0 else 0.0
            least = min(least, share)
            most = max(most, share)
            if share > 2 * INDEFINITE:
                resistance[node], queue[anchors] = 1.0 / slack[node], node
                anchors += 1

        # The second goes out from the anchors. Each bounds its own nodes, so only the others add up.
        head = 0
        reached = anchors
        weight = 0.0
        while head < reached:
            node = queue[head]
            head += 1
            for k in range(graph.start[node], graph.start[node + 1]):
                other = graph.neighbours[k]
                if values[k] != 0.0 and resistance[other] == np.inf:
                    resistance[other] = min(resistance[node] + 1.0 / abs(values[k]), 1e308)
                    weight += diagonal[other] * resistance[other]
                    queue[reached] = other
                    reached += 1
        dominant = least >= -4 * EPSILON
        singular = dominant and balanced and most <= 4 * EPSILON
        definite = dominant and reached == size and weight < 1 / INDEFINITE
        for k in range(size):
            result.undecided[component[k]] = not (singular or definite)
            slack[component[k]] = signs[component[k]] if singular else 0.0
    for node in range(len(signs)):
        signs[node] = slack[node]
