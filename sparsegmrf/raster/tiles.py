"""The plan of a scene's tiles: how far each reaches past its seams, and which share a shape or a whole window."""

import math
from typing import NamedTuple

import numpy as np

from .._base.arrays import Integers
from .levels import STEPS
from .scene import Scene, Window, blocks, bounding_box, grown, shape_of

# Gaps count as at a seam if they lie within this length of it, or of another that does.
_NEAR_A_SEAM = 32.0
# At a depth d inside a gap, what lies at the distance R moves the plate by about d / R standard deviations.
_DEPTHS_THAT_MATTER = 40
# The step of the coarse field. Windows' sides differ from the scene's by multiples of it, so few shapes occur.
_QUANTUM = int(STEPS[-1])
# A new shape's matrix and analysis take about as long as factoring and inverting this many times its cells.
_WORTH_SHARING = 1.3


class Job(NamedTuple):
    """A window that is solved at once, and the cores that take their values from it."""

    window: Window
    cores: list[Window]


class Shortfall(NamedTuple):
    """A tile that can't reach as far past a seam as it should, with both lengths in cells."""

    core: Window
    needed: int
    reached: int


def plan_tiles(scene: Scene, tile: int, margin: float, most_cells: int) -> tuple[list[Job], list[Shortfall]]:
    """Jobs for all the wanted cells, with those of one shape in a row. No window has much more than `most_cells`."""
    cores = [core for block in blocks(scene.shape, (tile, tile)) if (core := bounding_box(scene.wanted, block))]
    spans = np.empty((len(cores), 2, 2), np.int64)
    shortfalls = []
    # A wider gap would be cut short anyway.
    widest = min(_DEPTHS_THAT_MATTER * scene.max_distance, most_cells / min(*scene.shape, math.isqrt(most_cells)))
    for k, core in enumerate(cores):
        needed = np.array([[_reach(scene, core, axis, end, margin, widest) for end in (0, 1)] for axis in (0, 1)])
        reached = _affordable(scene, core, needed, most_cells)
        spans[k] = _span(core, reached)
        is_short = _clipped(spans[k], scene) != _clipped(_span(core, needed), scene)
        if is_short.any():
            shortfalls.append(Shortfall(core, int(needed[is_short].max()), int(reached[is_short].max())))
    return _jobs(scene, cores, spans), shortfalls


def _reach(scene: Scene, core: Window, axis: int, end: int, margin: float, widest: float) -> int:
    """The cells that the widest gap at one side of the core and the margin take.

    A gap's width is twice the greatest distance to data in it. A gap may widen away from the seam, so the strip in
    which it is measured grows with the width found.
    """
    edge = core[axis].stop - 1 if end else core[axis].start
    room = scene.shape[axis] - 1 - edge if end else edge
    width = 0.0
    while (reach := scene.cells_in(width + margin)[axis]) < room:
        around = grown(core, scene.cells_in(width + min(margin, _NEAR_A_SEAM)), scene.shape)
        beyond = slice(edge, around[axis].stop) if end else slice(around[axis].start, edge + 1)
        strip = (beyond, around[1]) if axis == 0 else (around[0], beyond)
        depth = scene.distances(strip, widest / 2).max(where=scene.mask[strip], initial=0.0)
        if min(2 * depth, widest) <= width:
            break
        width = min(2 * depth, widest)
    return reach


def _affordable(scene: Scene, core: Window, needed: Integers, most_cells: int) -> Integers:
    """The reaches, with the longest cut back until the window is small enough."""
    longest = int(needed.max())
    while True:
        reached = np.minimum(needed, longest)
        if longest <= 1 or np.diff(_clipped(_span(core, reached), scene)).prod() <= most_cells:
            return reached
        longest = int(0.95 * longest)


def _span(core: Window, reaches: Integers) -> Integers:
    """The start and the stop along each axis, which may lie outside the scene."""
    return np.array([[side.start, side.stop] for side in core]) + reaches * [-1, 1]


def _clipped(spans: Integers, scene: Scene) -> Integers:
    return np.clip(spans, 0, np.array(scene.shape)[:, None])


def _jobs(scene: Scene, cores: list[Window], spans: Integers) -> list[Job]:
    """Give each span a window, largest first. A window serves every core whose span it holds."""
    lengths = np.array(scene.shape)
    spans = _clipped(spans, scene)
    # Whole steps are cut from both ends of the scene, so each window's coarser fields have the scene's own nodes.
    starts = spans[:, :, 0] // _QUANTUM * _QUANTUM
    shapes = lengths - (lengths - (spans[:, :, 1] - starts)) // _QUANTUM * _QUANTUM
    is_open = np.ones(len(cores), bool)
    known: list[Integers] = []
    jobs = []
    for k in np.argsort(-shapes.prod(axis=1), kind="stable"):
        if not is_open[k]:
            continue
        largest = _WORTH_SHARING * shapes[k].prod()
        shape = next((old for old in reversed(known) if (old >= shapes[k]).all() and old.prod() <= largest), None)
        if shape is None:
            shape = shapes[k]
            known.append(shape)
        start = np.minimum(starts[k], lengths - shape)
        stop = start + shape
        is_held = is_open & (spans[:, :, 0] >= start).all(axis=1) & (spans[:, :, 1] <= stop).all(axis=1)
        is_open &= ~is_held
        window = (slice(int(start[0]), int(stop[0])), slice(int(start[1]), int(stop[1])))
        jobs.append(Job(window, [cores[held] for held in np.flatnonzero(is_held)]))
    return sorted(jobs, key=lambda job: (shape_of(job.window), bool(scene.mask[job.window].all())))
