"""The precision of an autoregression at times with gaps between them.

An autoregression of order p is Markov in its *state*, a run of p consecutive steps. So the sorted times fall into
*segments*, each of which ends where a run does. Given the run s before it, a segment's nodes are

    x = Ms + Lε,

for standard noise ε and a lower triangular L, and so they add BᵀB to J, with B = L⁻¹[−M, I]. Segments with the same
gaps share their B. A gap of g steps costs log g products of p × p matrices. Covariances are only ever held as square
roots, so that no small variance is the difference of two large ones. All formulas hold for complex coefficients too.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers
from .._base.matrix import Symmetric, adopt
from .._runtime.memory import require_memory

# A segment's block of J is dense, so hidden nodes cut one that has more nodes than this.
LONGEST_SEGMENT = 32
# The gap before the earliest time, which has no run before it.
_START = 0
# What laying out one entry of a block takes at its peak: a few arrays of 64-bit numbers.
_BYTES_FOR_AN_ENTRY = 80


class Process(NamedTuple):
    """An autoregression with unit variance. A state lists its oldest step first."""

    coefficients: Floats
    noise_std: Any
    stationary_root: Floats


class _Shapes(NamedTuple):
    """The distinct segments of one length."""

    # Shape (distinct, length): each node's gap from the one before, as a position among the distinct gaps.
    gaps: Integers
    counts: Integers


def hidden_steps(steps: Integers, order: int) -> Integers:
    """The steps to add, so that a run ends at every `order`-th node of a segment that is too long."""
    times = np.sort(steps)
    starts, lengths = _segments(times, order)
    rank = np.arange(1, len(times) + 1) - np.repeat(starts, lengths)
    cuts = times[np.repeat(lengths > LONGEST_SEGMENT, lengths) & (rank % order == 0)]
    return np.setdiff1d(cuts[:, None] - np.arange(1, order), times)


class Segments:
    """J's pattern for nodes at these steps, and its entries and determinant at unit variance."""

    def __init__(self, steps: Integers, order: int) -> None:
        ranking = np.argsort(steps)
        times = steps[ranking]
        starts, lengths = _segments(times, order)
        count = int(np.square(lengths + order).sum())
        require_memory(_BYTES_FOR_AN_ENTRY * count, f"An autoregression of order {order} on {len(steps):,} times")
        self._gaps, gap_numbers = np.unique(np.append(_START, np.diff(times)), return_inverse=True)
        # The first segment's run is made of placeholders.
        nodes = np.append(np.full(order, -1), ranking)
        self._shapes: list[_Shapes] = []
        parts = []
        stored = 0
        for length in np.unique(lengths).tolist():
            first = starts[lengths == length, None]
            distinct, shape = _distinct_rows(gap_numbers[first + np.arange(length)])
            self._shapes.append(_Shapes(distinct, np.bincount(shape)))
            size = order + length
            parts.append(_block_entries(nodes[first + np.arange(size)], stored + shape * size**2))
            stored += len(distinct) * size**2
        rows, columns, sources = map(np.concatenate, zip(*parts, strict=True))
        shape_of_J = (len(steps), len(steps))
        self.pattern: Symmetric = adopt(sp.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape_of_J))
        places = (self.pattern.find(rows, columns), sources)
        # It adds the blocks' entries up into J's.
        self.assembly = sp.csr_array((np.ones(len(rows)), places), shape=(len(self.pattern.indices), stored))

    def blocks(self, process: Process) -> Floats:
        """Each distinct segment's BᵀB, flattened and joined."""
        return np.concatenate([(B.mT @ B).ravel() for B in self._whitened(process)])

    def logdet(self, process: Process) -> Any:
        order = len(process.coefficients)
        total = 0.0
        for shapes, B in zip(self._shapes, self._whitened(process), strict=True):
            logs = np.log(np.linalg.diagonal(B[:, :, order:])).sum(axis=1)
            total += 2 * (shapes.counts * logs).sum()
        return total

    def _whitened(self, process: Process) -> list[Floats]:
        powers, roots = _transitions(process, self._gaps)
        return [_whiten(powers, roots, shapes.gaps) for shapes in self._shapes]


def _segments(times: Integers, order: int) -> tuple[Integers, Integers]:
    """Where each segment of the sorted times starts, and its length."""
    last = np.arange(order - 1, len(times))
    ends = last[times[last] - times[last - order + 1] == order - 1] + 1
    bounds = np.unique(np.concatenate([[0], ends, [len(times)]]))
    return bounds[:-1], np.diff(bounds)


def _distinct_rows(table: Integers) -> tuple[Integers, Integers]:
    """The distinct rows, and which of them each row is. `numpy.unique` along an axis is far slower."""
    numbers = np.zeros(len(table), np.int64)
    for column in table.T:
        _, first, numbers = np.unique(numbers * (column.max() + 1) + column, return_index=True, return_inverse=True)
    return table[first], numbers


def _block_entries(members: Integers, starts: Integers) -> tuple[Integers, Integers, Integers]:
    """The row, the column and the source of each entry of some blocks, whose nodes are the rows of `members`."""
    size = members.shape[1]
    i, j = np.divmod(np.arange(size**2), size)
    rows = members[:, i]
    columns = members[:, j]
    # Both triangles come from the upper one, which makes J symmetric to the last bit.
    sources = starts[:, None] + np.minimum(i, j) * size + np.maximum(i, j)
    real = (rows >= 0) & (columns >= 0)
    return rows[real], columns[real], sources[real]


def _transitions(process: Process, gaps: Integers) -> tuple[Floats, Floats]:
    """For each gap, the F and R for which the state after it is Fs + Rε, by repeated doubling."""
    order = len(process.coefficients)
    dtype = process.coefficients.dtype
    power = np.eye(order, k=1, dtype=dtype)
    power[-1] = process.coefficients[::-1]
    root = np.zeros((order, order), dtype)
    root[-1, -1] = process.noise_std
    powers = np.tile(np.eye(order, dtype=dtype), (len(gaps), 1, 1))
    roots = np.zeros_like(powers)
    for bit in range(int(gaps.max()).bit_length()):
        chosen = (gaps >> bit) & 1 == 1
        roots[chosen] = _extended(roots[chosen], power, root)
        powers[chosen] = power @ powers[chosen]
        root = _extended(root, power, root)
        power = power @ power
    powers[gaps == _START] = 0
    roots[gaps == _START] = process.stationary_root
    return powers, roots


def _extended(earlier: Floats, power: Floats, root: Floats) -> Floats:
    """A square root of the state's covariance, after one more transition."""
    carried = power @ earlier
    return _triangular(np.concatenate([carried, np.broadcast_to(root, carried.shape)], axis=-1))


def _triangular(wide: Floats) -> Floats:
    """The lower triangular L with LLᵀ = WWᵀ, by modified Gram–Schmidt. LAPACK would conjugate complex numbers."""
    rest = wide.copy()
    count = wide.shape[-2]
    lower = np.zeros((*wide.shape[:-1], count), wide.dtype)
    for k in range(count):
        row = rest[..., k, :]
        length = np.sqrt((row * row).sum(axis=-1, keepdims=True))
        # After a gap shorter than the order, the oldest steps have no noise.
        unit = row / np.where(length == 0, 1, length)
        lower[..., k:, k] = (rest[..., k:, :] * unit[..., None, :]).sum(axis=-1)
        rest[..., k:, :] -= lower[..., k:, k, None] * unit[..., None, :]
    return lower


def _whiten(powers: Floats, roots: Floats, gaps: Integers) -> Floats:
    """B for each row of gaps, by a square-root Kalman filter whose mean is a matrix on the segment's nodes."""
    count, length = gaps.shape
    order = powers.shape[-1]
    B = np.zeros((count, length, order + length), powers.dtype)
    mean = np.tile(np.eye(order, order + length, dtype=powers.dtype), (count, 1, 1))
    root = np.zeros((count, order, 0), powers.dtype)
    for k in range(length):
        power = powers[gaps[:, k]]
        mean = power @ mean
        root = np.concatenate([power @ root, roots[gaps[:, k]]], axis=-1)
        newest = root[:, -1]
        std = np.sqrt((newest * newest).sum(axis=-1, keepdims=True))
        B[:, k] = -mean[:, -1]
        B[:, k, order + k] = 1
        B[:, k] /= std
        # The node reveals the noise along one direction, which moves from the state's root into its mean.
        direction = newest / std
        gain = root @ direction[:, :, None]
        mean += gain * B[:, k, None, :]
        root -= gain * direction[:, None, :]
    return B
