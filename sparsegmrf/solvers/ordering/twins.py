"""Nodes that have the same neighbours, each other among them, such as the unknowns of one vertex of a mesh.

An ordering loses nothing by keeping such twins together, and is found sooner on the graph of one from each set
(Ashcraft, "Compressed graphs and the minimum degree algorithm", 1995).
"""

import numpy as np

from ..._base.arrays import Integers
from ..._native.graphs import Graph
from ..._native.jit import kernel, routine


def first_twins(graph: Graph) -> Integers:
    """For each node of a graph without loops, the first of its twins, which may be itself."""
    n = len(graph.start) - 1
    first = np.arange(n, dtype=np.uint32)
    _match_digests(graph, np.empty(n, np.uint64), first)
    return first


@kernel
def _match_digests(graph: Graph, digest: Integers, first: Integers) -> None:
    """Equal digests are trusted, since a false pair would only cost a little fill."""
    for node in range(np.uint64(len(first))):
        total = _scramble(node)
        for entry in range(graph.start[node], graph.start[node + np.uint64(1)]):
            total += _scramble(graph.neighbours[entry])
        digest[node] = total
    for node in range(np.uint64(len(first))):
        if first[node] == node:
            for entry in range(graph.start[node], graph.start[node + np.uint64(1)]):
                other = graph.neighbours[entry]
                if digest[other] == digest[node] and other > node:
                    first[other] = node


@routine
def _scramble(node: int) -> np.uint64:
    """It must not be linear, or all sets with one sum would look alike."""
    mixed = (np.uint64(node) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return mixed * (mixed >> np.uint64(32))
