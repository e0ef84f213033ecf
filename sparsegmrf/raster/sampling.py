"""The windows of a large scene from which its hyperparameters are chosen."""

import math

import numpy as np

from .._runtime.memory import available_memory
from .planes import TooFewDataError, plane_of
from .scene import Booleans, Patch, Scene, Window, blocks, bounding_box

# A scene of up to this many cells is its own window, so that tiles get the hyperparameters of the whole factor.
MOST_CELLS_FOR_WHOLE = 512**2
# A window's side may be this many times that which was asked for, so that a whole number of them spans the scene.
LONGEST_SHARE = 1.25
_FEWEST_DATA = 12
# A window with less than this share of the scene's density of data tells little for its cost.
_LEAST_DENSITY = 0.25
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def is_own_window(cells: int, bytes_for_a_cell: int) -> bool:
    return cells <= MOST_CELLS_FOR_WHOLE and fits(cells, bytes_for_a_cell)


def fits(cells: int, bytes_for_a_cell: int) -> bool:
    return cells * bytes_for_a_cell <= available_memory()


def sample_windows(scene: Scene, side: int, count: int) -> list[Patch]:
    """Up to `count` windows of about side² cells, spread over the places where the surface is wanted.

    So one small hole costs one window. Windows that lie exactly on a plane, as a sea does, serve only if all in the
    scene do.
    """
    near = _windows_around(scene, scene.wanted, side, count)
    if near and not (len(near) == 1 and plane_of(near[0]).is_exact):
        return near
    return _windows_around(scene, scene.seen, side, min(count, 4)) or near


def no_window_error(scene: Scene) -> TooFewDataError:
    return TooFewDataError(
        f"The raster's {scene.count:,} cells with data lie so far apart that no window holds {_FEWEST_DATA} of them. "
        "Fit them as scattered points, with sparsegmrf.fit and sparsegmrf.models.Matern."
    )


def _windows_around(scene: Scene, cells: Booleans, side: int, count: int) -> list[Patch]:
    # In a narrow scene the windows are longer instead.
    height = _even_part(scene.shape[0], max(side, side**2 // scene.shape[1]))
    width = _even_part(scene.shape[1], max(side, side**2 // scene.shape[0]))
    candidates = [block for block in blocks(scene.shape, (height, width)) if cells[block].any()]
    chosen: list[Patch] = []
    exact: list[Patch] = []
    # However many of them are taken in this order, they are spread evenly.
    for k in np.argsort(np.arange(len(candidates)) * _GOLDEN_RATIO % 1):
        box = bounding_box(cells, candidates[k])
        assert box is not None
        if any(_holds(patch, box) for patch in chosen):
            continue
        patch = scene.patch((_centred(box[0], height, scene.shape[0]), _centred(box[1], width, scene.shape[1])))
        expected = np.count_nonzero(patch.mask) * scene.count / scene.size
        if np.count_nonzero(patch.seen) < max(_FEWEST_DATA, _LEAST_DENSITY * expected):
            continue
        if plane_of(patch).is_exact:
            exact = [patch]
            continue
        chosen.append(patch)
        if len(chosen) == count:
            break
    # Those that the mask leaves whole come together, to share an analysis.
    return sorted(chosen, key=lambda patch: bool(patch.mask.all())) or exact


def _even_part(length: int, side: int) -> int:
    count = max(math.ceil(length / side + 1 - LONGEST_SHARE), 1)
    return -(-length // count)


def _centred(span: slice, length: int, most: int) -> slice:
    start = min(max((span.start + span.stop - length) // 2, 0), most - length)
    return slice(start, start + length)


def _holds(patch: Patch, box: Window) -> bool:
    sides = zip(box, patch.corner, patch.values.shape, strict=True)
    return all(start <= span.start and span.stop <= start + length for span, start, length in sides)
