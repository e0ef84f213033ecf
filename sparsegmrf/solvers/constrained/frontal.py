"""The kernels of a frontal elimination under Ax = e.

Nodes enter a small dense front in a fixed order, and each takes a slot there. A node is closed once all its edges and
constraints are in. Each step takes one closed node out, and writes it in terms of those that stay:

    x[node] = coefficients · x[front] + constant + noise.

A node that no waiting constraint holds is integrated out, as in Cholesky's method. Otherwise a constraint is solved for
it, and it has no noise. The steps are a Bayesian network, so solves, draws and variances are passes along them.

Which node a constraint is solved for decides the accuracy. In level′ = level + slope, solving for the slope would make
second differences of the levels, and square the condition number. So the front has slots to spare, in which closed
nodes wait, and the pivot is the one that J holds most loosely beside the rest of its row. By that rule alone, one node
could wait for ever while its coefficients grow, as under x = 0.9 x′. So there is a ceiling on how tight a hold counts.
"""

import math
from typing import NamedTuple

from ..._base.arrays import EPSILON, Floats, Integers
from ..._native.jit import kernel, routine, signed
from .sparse_rows import Rows

# The status if the constraints cancel each other, though they are independent.
BROKEN_DOWN = -1
# A difference below this share of its terms is rounding.
_ROUNDING = 8 * EPSILON
# Smaller coefficients are dropped, as they would decay into subnormal numbers, whose arithmetic is slow.
_NEGLIGIBLE = 1e-100
# A waiting row is scaled back once its largest entry has grown or shrunk by this factor.
_DRIFT = 1e8


class Entry(NamedTuple):
    """When things come into the front. Times count the nodes that have entered."""

    order: Integers  # the nodes
    closing: Integers  # the time at which each node is closed
    ready: Integers  # the time at which each row of A enters, rising


class Front(NamedTuple):
    """Arrays over the slots, and over the constraints that wait."""

    node: Integers  # or −1 where the slot is free
    J: Floats
    h: Floats
    peak: Floats  # the largest number that went into J's diagonal entry
    rows: Floats
    e: Floats
    log_scale: Floats  # of what each row has been divided by
    work: Floats


class Weights(NamedTuple):
    """Bounds on how tightly J counts as holding each node."""

    least: Floats  # positive stand-ins for J's diagonal
    most_growth: float


class Steps(NamedTuple):
    node: Integers
    slot: Integers
    coefficients: Floats  # one for each slot
    constant: Floats
    variance: Floats  # of the noise
    log_pivot: Floats  # ln(1 / variance), or ln of the square of the constraint's coefficient
    peak: Floats


@kernel
def eliminate(
    J: Rows, A: Rows, e: Floats, entry: Entry, weights: Weights, slot_of: Integers, front: Front, steps: Steps
) -> int:
    """Returns the number of nodes, or the step whose pivot isn't positive, or BROKEN_DOWN.

    `slot_of` starts as −1, and the other workspace as zeros.
    """
    n = len(entry.order)
    width = len(front.node)
    entered = 0
    assembled = 0
    waiting = 0
    for step in range(n):
        for slot in range(width):
            if front.node[slot] < 0 and entered < n:
                _enter_node(J, entry.order[entered], slot, slot_of, front)
                entered += 1
        while assembled < len(e) and entry.ready[assembled] <= entered:
            if waiting == width:
                return BROKEN_DOWN
            _enter_row(A, assembled, e[assembled], waiting, slot_of, front)
            assembled += 1
            waiting += 1

        row = -1
        slot = _unconstrained_slot(front, waiting, entry.closing, entered)
        if slot < 0:
            row, slot = _loosest_pivot(front, waiting, entry.closing, entered, weights)
        if slot < 0:
            return BROKEN_DOWN
        steps.node[step] = front.node[slot]
        steps.slot[step] = slot
        steps.peak[step] = front.peak[slot]
        if row >= 0:
            _solve_row(front, row, waiting, steps, step)
            waiting -= 1
            _substitute_in_rows(front, waiting, steps, step)
        elif front.J[slot, slot] > _ROUNDING * front.peak[slot]:
            _integrate_out(front, steps, step)
        else:
            return step
        _substitute_in_front(front, steps, step)
    return BROKEN_DOWN if waiting else n


@routine
def _enter_node(J: Rows, node: int, slot: int, slot_of: Integers, front: Front) -> None:
    front.node[slot] = node
    slot_of[node] = slot
    for k in range(J.start[node], J.start[node + 1]):
        other = slot_of[J.column[k]]
        if other >= 0:
            front.J[slot, other] = J.value[k]
            front.J[other, slot] = J.value[k]
    front.peak[slot] = abs(front.J[slot, slot])


@routine
def _enter_row(A: Rows, number: int, value: float, row: int, slot_of: Integers, front: Front) -> None:
    for slot in range(len(front.node)):
        front.rows[row, slot] = 0.0
    for k in range(A.start[number], A.start[number + 1]):
        front.rows[row, slot_of[A.column[k]]] = A.value[k]
    front.e[row] = value
    front.log_scale[row] = 0.0


@routine
def _unconstrained_slot(front: Front, waiting: int, closing: Integers, entered: int) -> int:
    """That of a closed node which is in no waiting row, or −1."""
    for slot in range(len(front.node)):
        if front.node[slot] >= 0 and closing[front.node[slot]] <= entered:
            row = 0
            while row < waiting and front.rows[row, slot] == 0:
                row += 1
            if row == waiting:
                return slot
    return -1


@routine
def _loosest_pivot(front: Front, waiting: int, closing: Integers, entered: int, weights: Weights) -> tuple[int, int]:
    """The row and the slot of the closed node that adds most variance to a row, beside the row's other nodes."""
    best = -1.0
    best_row = -1
    best_slot = -1
    for row in range(waiting):
        own = -1.0
        own_slot = -1
        rival = 0.0
        for slot in range(len(front.node)):
            if front.rows[row, slot] == 0:
                continue
            node = front.node[slot]
            least = weights.least[node]
            hold = min(max(front.J[slot, slot], least), weights.most_growth * least)
            share = front.rows[row, slot] * front.rows[row, slot] / hold
            if share > own and closing[node] <= entered:
                rival = max(rival, own)
                own = share
                own_slot = slot
            else:
                rival = max(rival, share)
        if own_slot >= 0 and own / rival > best:
            best = own / rival
            best_row = row
            best_slot = own_slot
    return best_row, best_slot


@routine
def _solve_row(front: Front, row: int, waiting: int, steps: Steps, step: int) -> None:
    """Solve the row for the step's node. The last waiting row takes its place."""
    slot = steps.slot[step]
    pivot = front.rows[row, slot]
    last = waiting - 1
    for other in range(len(front.node)):
        steps.coefficients[step, other] = -front.rows[row, other] / pivot
        front.rows[row, other] = front.rows[last, other]
    steps.coefficients[step, slot] = 0.0
    steps.constant[step] = front.e[row] / pivot
    steps.log_pivot[step] = 2 * (math.log(abs(pivot)) + front.log_scale[row])
    front.e[row] = front.e[last]
    front.log_scale[row] = front.log_scale[last]


@routine
def _integrate_out(front: Front, steps: Steps, step: int) -> None:
    slot = steps.slot[step]
    pivot = front.J[slot, slot]
    for other in range(len(front.node)):
        coefficient = -front.J[slot, other] / pivot
        if other != slot and abs(coefficient) > _NEGLIGIBLE:
            steps.coefficients[step, other] = coefficient
    steps.constant[step] = front.h[slot] / pivot
    steps.variance[step] = 1 / pivot
    steps.log_pivot[step] = math.log(pivot)


@routine
def _substitute_in_rows(front: Front, waiting: int, steps: Steps, step: int) -> None:
    slot = steps.slot[step]
    for row in range(waiting):
        share = front.rows[row, slot]
        if share == 0:
            continue
        front.rows[row, slot] = 0.0
        front.e[row] -= share * steps.constant[step]
        largest = 0.0
        for other in range(len(front.node)):
            change = share * steps.coefficients[step, other]
            total = front.rows[row, other] + change
            front.rows[row, other] = total if abs(total) > _ROUNDING * abs(change) + _NEGLIGIBLE else 0.0
            largest = max(largest, abs(front.rows[row, other]))
        if largest > _DRIFT or 0 < largest < 1 / _DRIFT:
            for other in range(len(front.node)):
                front.rows[row, other] /= largest
            front.e[row] /= largest
            front.log_scale[row] += math.log(largest)


@routine
def _substitute_in_front(front: Front, steps: Steps, step: int) -> None:
    """For the coefficients b and the node's column j, J gains b uᵀ + u bᵀ, where u = j + ½ J[node, node] b."""
    slot = steps.slot[step]
    width = len(front.node)
    own = front.J[slot, slot]
    constant = steps.constant[step]
    pull = front.h[slot] - own * constant
    for k in range(width):
        b = steps.coefficients[step, k]
        u = front.J[slot, k] + 0.5 * own * b
        front.work[k] = u if abs(u) > _NEGLIGIBLE * _NEGLIGIBLE else 0.0
        front.peak[k] = max(front.peak[k], abs(front.J[k, k]) + abs(own) * b * b)
        front.h[k] += b * pull - front.J[slot, k] * constant
    for k in range(width):
        b = steps.coefficients[step, k]
        u = front.work[k]
        if b != 0 or u != 0:
            for j in range(width):
                front.J[k, j] += b * front.work[j] + u * steps.coefficients[step, j]
    for k in range(width):
        front.J[slot, k] = 0.0
        front.J[k, slot] = 0.0
    front.h[slot] = 0.0
    front.node[slot] = -1


@kernel
def gather_potentials(steps: Steps, b: Floats, pending: Floats, result: Floats) -> None:
    """Pass each row of b, which is over the nodes, along the steps. The result is each step's mean of its noise."""
    for vector in range(len(b)):
        for step in range(len(steps.node)):
            potential = _pass_on(steps, step, b[vector, steps.node[step]], pending)
            result[vector, step] = potential * steps.variance[step]


@routine
def _pass_on(steps: Steps, step: int, own: float, pending: Floats) -> float:
    """The whole weight on this step's node, which is handed to the nodes that it depends on."""
    slot = steps.slot[step]
    weight = own + pending[slot]
    pending[slot] = 0.0
    if abs(weight) < _NEGLIGIBLE * _NEGLIGIBLE:
        return 0.0
    for other in range(len(pending)):
        pending[other] += weight * steps.coefficients[step, other]
    return weight


@kernel
def substitute_back(steps: Steps, noise: Floats, front: Floats, x: Floats) -> None:
    """The nodes' values for each row of `noise`, which has a number for each of the first so many steps."""
    for vector in range(len(noise)):
        for step in range(noise.shape[1] - 1, -1, -1):
            value = noise[vector, step]
            for other in range(len(front)):
                value += steps.coefficients[step, other] * front[other]
            if abs(value) < _NEGLIGIBLE * _NEGLIGIBLE:
                value = 0.0
            front[steps.slot[step]] = value
            x[vector, steps.node[step]] = value


@kernel
def find_variances(steps: Steps, A: Rows, covariance: Floats, work: Floats, of_steps: Floats, of_rows: Floats) -> None:
    """Takahashi's recurrence, which keeps only the front's covariance.

    A's columns are steps. Its rows are sorted and not empty, and their last steps fall.
    """
    width = len(work)
    row = 0
    for step in range(len(steps.node) - 1, -1, -1):
        while row < len(of_rows) and A.column[A.start[row + 1] - 1] == step:
            of_rows[row] = _variance_of_row(steps, A, row, covariance, work)
            row += 1
        for j in range(width):
            work[j] = 0.0
        for k in range(width):
            b = steps.coefficients[step, k]
            if b != 0:
                for j in range(width):
                    work[j] += b * covariance[k, j]
        slot = steps.slot[step]
        variance = steps.variance[step]
        for j in range(width):
            if steps.coefficients[step, j] != 0:
                variance += steps.coefficients[step, j] * work[j]
            covariance[slot, j] = work[j]
            covariance[j, slot] = work[j]
        covariance[slot, slot] = variance
        of_steps[step] = variance


@routine
def _variance_of_row(steps: Steps, A: Rows, row: int, covariance: Floats, pending: Floats) -> float:
    """Write the row in its steps' noise and the front after them, so that it cancels before it is squared."""
    width = len(pending)
    for k in range(width):
        pending[k] = 0.0
    variance = 0.0
    entry = signed(A.start[row])
    for step in range(A.column[entry], A.column[A.start[row + 1] - 1] + 1):
        own = 0.0
        if A.column[entry] == step:
            own = A.value[entry]
            entry += 1
        weight = _pass_on(steps, step, own, pending)
        variance += weight * weight * steps.variance[step]
    for k in range(width):
        for j in range(width):
            if pending[k] != 0 and pending[j] != 0:
                variance += pending[k] * covariance[k, j] * pending[j]
    return variance
