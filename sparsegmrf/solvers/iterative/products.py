"""Threaded sparse products and vector updates on C-ordered (n, k) blocks.

Rows are cut into spans that depend only on the matrix, and sums go span by span, so results don't depend on threads.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, Integers, for_kernels
from ..._base.matrix import Symmetric
from ..._native.block import block
from ..._native.jit import kernel
from ..._native.vector import LANES, load, store, zeros
from ..._runtime.task_graph import parallel_map

# A span should outlast the start of its task, and there should be enough of them to balance the threads.
_LEAST_WORK = 300_000
_MOST_SPANS = 32
# What a pass leaves in `out`, with s = scale: Ax; b − Ax; x + weight · s · (b − Ax); out + Ax.
_PRODUCT, _RESIDUAL, _RELAXED, _ADDED = range(4)


class _Rows(NamedTuple):
    start: Integers
    column: Integers
    value: Floats
    scale: Floats


class Operator:
    """A sparse matrix. `scale` multiplies each row's residual in `relax`."""

    def __init__(self, A: sp.csr_array | Symmetric, scale: Floats | None = None) -> None:
        self.shape = (A.n, A.n) if isinstance(A, Symmetric) else A.shape
        start, column = (np.require(part, np.int32, ["W"]).view(np.uint32) for part in (A.indptr, A.indices))
        self._rows = _Rows(
            start, column, np.require(A.data, np.float64, ["W"]), np.empty(0) if scale is None else scale
        )

    def __matmul__(self, x: Floats) -> Floats:
        out = np.empty((self.shape[0], *x.shape[1:]))
        self.multiply(for_kernels(x).reshape(len(x), -1), out.reshape(len(out), -1))
        return out

    def multiply(self, x: Floats, out: Floats) -> None:
        self._run(_PRODUCT, x, out, out)

    def multiply_and_dot(self, x: Floats, out: Floats) -> Floats:
        """Also returns each column's xᵀAx."""
        return self._run(_PRODUCT, x, x, out)

    def add_product(self, x: Floats, out: Floats) -> None:
        self._run(_ADDED, x, out, out)

    def residual(self, x: Floats, b: Floats, out: Floats) -> None:
        self._run(_RESIDUAL, x, b, out)

    def relax(self, x: Floats, b: Floats, weight: float, out: Floats) -> Floats:
        """Returns each column's bᵀout."""
        return self._run(_RELAXED, x, b, out, weight)

    def relax_from_zero(self, b: Floats, weight: float, out: Floats) -> Floats:
        return _by_spans(lambda *span: _scaled(self._rows.scale, weight, b, out, *span), b)

    def _run(self, mode: int, x: Floats, b: Floats, out: Floats, weight: float = 0.0) -> Floats:
        sweep = _sweep_one if x.shape[1] == 1 else _sweep_many
        return _by_spans(lambda *span: sweep(self._rows, mode, x, b, weight, out, *span), out, len(self._rows.value))


def advance(step: Floats, p: Floats, q: Floats, x: Floats, r: Floats) -> Floats:
    """x += step · p and r −= step · q. Returns each column's rᵀr."""
    return _by_spans(lambda *span: _advance(step, p, q, x, r, *span), x)


def update_direction(share: Floats, z: Floats, p: Floats) -> None:
    """p = z + share · p."""
    _by_spans(lambda low, high, _: _update_direction(share, z, p, low, high), p)


def _by_spans(work: Callable[[int, int, Floats], None], like: Floats, entries: int = 0) -> Floats:
    (n, k), count = like.shape, min(max(entries, len(like)) * like.shape[1] // _LEAST_WORK, _MOST_SPANS)
    # Rows of 8 more keep the spans' sums off each other's cache lines.
    sums = np.zeros((max(count, 1), k + 8))
    if count < 2:
        work(0, n, sums[0])
    else:
        parallel_map(lambda task: work(n * task // count, n * (task + 1) // count, sums[task]), range(count))
    return sums[:, :k].sum(axis=0)


@kernel
def _sweep_one(
    A: _Rows, mode: int, x: Floats, b: Floats, weight: float, out: Floats, low: int, high: int, sums: Floats
) -> None:
    source = block(x, 0, 1)
    total = 0.0
    for row in range(np.uint64(low), np.uint64(high)):
        value = 0.0
        for entry in range(A.start[row], A.start[row + np.uint64(1)]):
            value += A.value[entry] * source[A.column[entry], 0]
        given = b[row, 0]
        if mode == _ADDED:
            value += given
        elif mode == _RESIDUAL:
            value = given - value
        elif mode == _RELAXED:
            value = x[row, 0] + weight * A.scale[row] * (given - value)
        out[row, 0] = value
        total += given * value
    sums[0] = total


@kernel
def _sweep_many(
    A: _Rows, mode: int, x: Floats, b: Floats, weight: float, out: Floats, low: int, high: int, sums: Floats
) -> None:
    k = x.shape[1]
    zero = zeros(LANES)
    source = block(x, 0, k)
    others = block(b, 0, k)
    target = block(out, 0, k)
    totals = block(sums, 0, k)
    for row in range(low, high):
        for j in range(0, k, LANES):
            value = zero
            count = k - j
            for entry in range(A.start[row], A.start[row + 1]):
                value += load(zero, source, j, A.column[entry], count) * A.value[entry]
            given = load(zero, others, j, row, count)
            if mode == _ADDED:
                value += given
            elif mode == _RESIDUAL:
                value = given - value
            elif mode == _RELAXED:
                value = load(zero, source, j, row, count) + (given - value) * (weight * A.scale[row])
            store(value, target, j, row, count)
            store(load(zero, totals, j, 0, count) + given * value, totals, j, 0, count)


@kernel
def _scaled(scale: Floats, weight: float, b: Floats, out: Floats, low: int, high: int, sums: Floats) -> None:
    k = b.shape[1]
    zero = zeros(LANES)
    source = block(b, 0, k)
    target = block(out, 0, k)
    totals = block(sums, 0, k)
    if k == 1:
        total = 0.0
        for row in range(low, high):
            target[row, 0] = value = weight * scale[np.uint64(row)] * source[row, 0]
            total += value * source[row, 0]
        sums[0] = total
        return
    for row in range(low, high):
        for j in range(0, k, LANES):
            given = load(zero, source, j, row, k - j)
            store(given * (weight * scale[row]), target, j, row, k - j)
            store(load(zero, totals, j, 0, k - j) + given * given * (weight * scale[row]), totals, j, 0, k - j)


@kernel
def _advance(step: Floats, p: Floats, q: Floats, x: Floats, r: Floats, low: int, high: int, sums: Floats) -> None:
    k = x.shape[1]
    zero = zeros(LANES)
    along = block(p, 0, k)
    image = block(q, 0, k)
    place = block(x, 0, k)
    rest = block(r, 0, k)
    if k == 1:
        length = step[0]
        total = 0.0
        for row in range(low, high):
            place[row, 0] += length * along[row, 0]
            rest[row, 0] = value = rest[row, 0] - length * image[row, 0]
            total += value * value
        sums[0] = total
        return
    steps = block(step, 0, k)
    totals = block(sums, 0, k)
    for row in range(low, high):
        for j in range(0, k, LANES):
            count = k - j
            lengths = load(zero, steps, j, 0, count)
            store(load(zero, place, j, row, count) + lengths * load(zero, along, j, row, count), place, j, row, count)
            values = load(zero, rest, j, row, count) - lengths * load(zero, image, j, row, count)
            store(values, rest, j, row, count)
            store(load(zero, totals, j, 0, count) + values * values, totals, j, 0, count)


@kernel
def _update_direction(share: Floats, z: Floats, p: Floats, low: int, high: int) -> None:
    k = p.shape[1]
    zero = zeros(LANES)
    shares = block(share, 0, k)
    new = block(z, 0, k)
    old = block(p, 0, k)
    if k == 1:
        kept = share[0]
        for row in range(low, high):
            old[row, 0] = new[row, 0] + kept * old[row, 0]
        return
    for row in range(low, high):
        for j in range(0, k, LANES):
            count = k - j
            kept_values = load(zero, shares, j, 0, count) * load(zero, old, j, row, count)
            store(load(zero, new, j, row, count) + kept_values, old, j, row, count)
