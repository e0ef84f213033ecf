"""Sending messages between scalar nodes.

Node i believes a precision Pᵢ and a potential tᵢ: its own, plus the messages that it holds. With j's message
taken out again, it tells j the precision −Jᵢⱼ² / Pᵢ∖ⱼ and the potential −Jᵢⱼ tᵢ∖ⱼ / Pᵢ∖ⱼ. The precisions don't
depend on h. From zero they only fall, so once one of them isn't positive there is no valid fixed point.
"""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._native.block import prefetch
from ..._native.jit import kernel, routine, signed
from .edges import Edges


class Messages(NamedTuple):
    """By the receiver's slot. With no potentials, only the precisions are sent."""

    precision: Floats
    potential: Floats


class Heap(NamedTuple):
    """The nodes, ordered by how much the messages that they hold have changed since they last sent."""

    priority: Floats
    nodes: Integers
    place: Integers

    @classmethod
    def of(cls, n: int) -> "Heap":
        """For nodes of which none has sent yet."""
        return cls(np.full(n, np.inf), np.arange(n), np.arange(n))


def beliefs(edges: Edges, own: Floats, held: Floats) -> Floats:
    """Each node's own precision or potential, plus the messages that it holds."""
    result = np.empty(len(own))
    _add_up(edges, own, held, result)
    return result


@kernel
def _add_up(edges: Edges, own: Floats, held: Floats, result: Floats) -> None:
    for i in range(len(own)):
        total = own[i]
        for slot in range(edges.start[i], edges.start[i + 1]):
            total += held[slot]
        result[i] = total


@routine
def _believe(edges: Edges, held: Messages, h: Floats, i: int) -> tuple[float, float]:
    precision = edges.diagonal[np.uint64(i)]
    potential = h[np.uint64(i)] if len(h) else 0.0
    for slot in range(edges.start[np.uint64(i)], edges.start[np.uint64(i + 1)]):
        precision += held.precision[slot]
        if len(h):
            potential += held.potential[slot]
    return precision, potential


@kernel
def send_in_order(
    edges: Edges, old: Messages, new: Messages, h: Floats, damping: float, first: int, stop: int, step: int
) -> float:
    largest = 0.0
    last_slot = np.uint64(len(edges.opposite) - 1)
    for i in range(first, stop, step):
        precision, potential = _believe(edges, old, h, i)
        if not precision > 0.0:
            return np.inf
        for slot in range(edges.start[np.uint64(i)], edges.start[np.uint64(i + 1)]):
            prefetch(new.precision, edges.opposite[min(np.uint64(signed(slot) + 48 * step), last_slot)])
            out = edges.opposite[slot]
            coupling = edges.coupling[slot]
            gain = -coupling / (precision - old.precision[slot])
            sent = gain * coupling
            before = old.precision[out]
            new.precision[out] = sent + damping * (before - sent)
            # Few changes are the largest so far, so the test saves a division.
            if abs(sent - before) > largest * -sent:
                largest = max(largest, abs(sent - before) / -min(sent, -1e-300))
            if len(h):
                sent = gain * (potential - old.potential[slot])
                new.potential[out] = sent + damping * (old.potential[out] - sent)
    return largest


@kernel
def send_by_priority(edges: Edges, held: Messages, h: Floats, damping: float, heap: Heap) -> float:
    """Priorities are in the units of a unit diagonal, in which the caller makes h's largest entry one."""
    largest = 0.0
    for _ in range(len(heap.nodes)):
        i = heap.nodes[0]
        precision, potential = _believe(edges, held, h, i)
        if not precision > 0.0:
            return np.inf
        unsent = 0.0
        for slot in range(edges.start[i], edges.start[i + 1]):
            j = edges.neighbour[slot]
            out = edges.opposite[slot]
            coupling = edges.coupling[slot]
            gain = -coupling / (precision - held.precision[slot])
            difference = gain * coupling - held.precision[out]
            held.precision[out] += (1.0 - damping) * difference
            largest = max(largest, abs(difference) / -min(gain * coupling, -1e-300))
            news = abs(difference) / edges.diagonal[j]
            if len(h):
                difference = gain * (potential - held.potential[slot]) - held.potential[out]
                held.potential[out] += (1.0 - damping) * difference
                news += abs(difference) / np.sqrt(edges.diagonal[j])
            reorder(heap, signed(j), heap.priority[j] + (1.0 - damping) * news)
            unsent += damping * news
        reorder(heap, i, unsent)
    return largest


@routine
def reorder(heap: Heap, node: int, priority: float) -> None:
    heap.priority[node] = priority
    place = heap.place[node]
    count = len(heap.nodes)
    while True:
        target = (place - 1) // 2
        if place == 0 or not heap.priority[heap.nodes[target]] < priority:
            target = 2 * place + 1
            if target + 1 < count and heap.priority[heap.nodes[target + 1]] > heap.priority[heap.nodes[target]]:
                target += 1
            if target >= count or not heap.priority[heap.nodes[target]] > priority:
                break
        heap.nodes[place] = heap.nodes[target]
        heap.place[heap.nodes[place]] = place
        place = target
    heap.nodes[place], heap.place[node] = node, place
