"""Which triangle holds a point: a search down a balanced tree of bounding boxes.

The tree halves the triangles by count, not by area, and knows nothing of their neighbours. So grading, holes and
bays cost nothing extra.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Floats, Integers
from ..._native.jit import kernel, routine
from ..._native.limits import DENSE_LIMIT
from .points import ROUNDING

# A leaf holds between half this many triangles and this many.
_LEAF = 8
# NumPy searches for this many points at a time, which keeps its arrays in the cache.
_BATCH = 1024


class BoxTree(NamedTuple):
    """Box 1 is the root, and box k has the children 2k and 2k + 1. The second half of the boxes are the leaves."""

    boxes: Floats  # least x, least y, greatest x, greatest y
    triangles: Integers  # (leaves, triangles in each, 3)
    corners: Floats  # the same triangles' coordinates, which a search then finds side by side in memory


def box_tree(vertices: Floats, triangles: Integers) -> BoxTree:
    """The tree of counter-clockwise triangles, in O(t log t)."""
    depth = ((len(triangles) - 1) // _LEAF).bit_length()
    leaves = 2**depth
    # Listing a few triangles twice gives all boxes of a level one size, so that a level is split in one call.
    slots = leaves * -(-len(triangles) // leaves)
    order = np.arange(slots) * len(triangles) // slots
    x, y = vertices[triangles[order].T].sum(axis=0).T
    for level in range(depth):
        x, y = x.reshape(2**level, -1), y.reshape(2**level, -1)
        along = np.where((np.ptp(x, axis=1) >= np.ptp(y, axis=1))[:, None], x, y)
        moves = np.argpartition(along, along.shape[1] // 2, axis=1) + np.arange(0, slots, along.shape[1])[:, None]
        x, y, order = x.take(moves), y.take(moves), order.take(moves)
    members = triangles[order.reshape(leaves, -1)]
    corners = vertices[members]
    low, high = corners.min(axis=(1, 2)), corners.max(axis=(1, 2))
    slack = ROUNDING * np.maximum(-low, high).max(axis=1, keepdims=True)
    boxes = np.zeros((2 * leaves, 4))
    boxes[leaves:] = np.hstack([low - slack, high + slack])
    for level in reversed(range(depth)):
        children = boxes[2 ** (level + 1) : 2 ** (level + 2)].reshape(-1, 2, 4)
        boxes[2**level : 2 ** (level + 1)] = np.hstack([children[..., :2].min(axis=1), children[..., 2:].max(axis=1)])
    return BoxTree(boxes, members, corners)


def locate(tree: BoxTree, points: Floats, vertex_count: int) -> tuple[Integers, Floats]:
    """The vertices of each point's triangle and its barycentric weights, both (m, 3). Outside, the weights are 0."""
    nodes, weights = np.zeros((len(points), 3), np.int32), np.zeros((len(points), 3))
    if vertex_count > DENSE_LIMIT:
        _search_all(tree, points, nodes, weights)
        return nodes, weights
    for start in range(0, len(points), _BATCH):
        batch = slice(start, start + _BATCH)
        _search_every_leaf(tree, points[batch], nodes[batch], weights[batch])
    return nodes, weights


def _search_every_leaf(tree: BoxTree, points: Floats, nodes: Integers, weights: Floats) -> None:
    """`_search_all` in NumPy, for a mesh that is too small to wait for the compiler."""
    leaves = tree.boxes[len(tree.triangles) :]
    point, leaf = np.nonzero(_in_box(points[:, None], leaves[:, :2], leaves[:, 2:]))
    low = tree.corners.min(axis=2)
    high = tree.corners.max(axis=2)
    slack = ROUNDING * np.maximum(-low, high).max(axis=2, keepdims=True)
    pair, slot = np.nonzero(_in_box(points[point, None], (low - slack)[leaf], (high + slack)[leaf]))
    point = point[pair]
    candidates = leaf[pair], slot
    # A corner's weight is the area between the point and the opposite edge.
    corners = tree.corners[candidates]
    start_x, start_y = (corners[:, [1, 2, 0]] - points[point, None]).T
    along_x, along_y = (corners[:, [2, 0, 1]] - corners[:, [1, 2, 0]]).T
    areas = (start_x * along_y - start_y * along_x).T
    areas[np.abs(areas) <= slack[candidates] * np.sqrt(along_x * along_x + along_y * along_y).T] = 0.0
    holding = np.flatnonzero(areas.min(axis=1) >= 0)
    found, first = np.unique(point[holding], return_index=True)
    chosen = holding[first]
    weights[found] = areas[chosen] / areas[chosen].sum(axis=1, keepdims=True)
    nodes[found] = tree.triangles[candidates][chosen]


def _in_box(points: Floats, low: Floats, high: Floats) -> NDArray[np.bool_]:
    x = points[..., 0]
    y = points[..., 1]
    return (low[..., 0] <= x) & (x <= high[..., 0]) & (low[..., 1] <= y) & (y <= high[..., 1])


@kernel
def _search_all(tree: BoxTree, points: Floats, nodes: Integers, weights: Floats) -> None:
    boxes, leaves = tree.boxes, len(tree.triangles)
    for point in range(len(points)):
        x, y = points[point, 0], points[point, 1]
        box = 1
        while True:
            if boxes[box, 0] <= x <= boxes[box, 2] and boxes[box, 1] <= y <= boxes[box, 3]:
                if box < leaves:
                    box *= 2
                    continue
                if _search_leaf(tree, box - leaves, x, y, nodes[point], weights[point]):
                    break
            # On to the next sibling, of this box or of its nearest ancestor that has one.
            while box % 2:
                box //= 2
            if box == 0:
                break
            box += 1


@routine
def _search_leaf(tree: BoxTree, leaf: int, x: float, y: float, nodes: Integers, weights: Floats) -> bool:
    for slot in range(tree.corners.shape[1]):
        corners = tree.corners[leaf, slot]
        ax, ay, bx, by = corners[0, 0], corners[0, 1], corners[1, 0], corners[1, 1]
        cx, cy = corners[2, 0], corners[2, 1]
        left, right, bottom, top = min(ax, bx, cx), max(ax, bx, cx), min(ay, by, cy), max(ay, by, cy)
        slack = ROUNDING * max(-left, right, -bottom, top)
        # Also a matter of correctness: far beyond a sharp tip, a point can be within the slack of both its edges.
        if (x < left - slack) | (x > right + slack) | (y < bottom - slack) | (y > top + slack):
            continue
        a = _doubled_area(bx - x, by - y, cx - bx, cy - by, slack)
        b = _doubled_area(cx - x, cy - y, ax - cx, ay - cy, slack)
        c = _doubled_area(ax - x, ay - y, bx - ax, by - ay, slack)
        if min(a, b, c) >= 0:
            weights[0], weights[1], weights[2] = a / (a + b + c), b / (a + b + c), c / (a + b + c)
            for k in range(3):
                nodes[k] = tree.triangles[leaf, slot, k]
            return True
    return False


@routine
def _doubled_area(start_x: float, start_y: float, along_x: float, along_y: float, slack: float) -> float:
    """Twice the signed area between the origin and an edge, or 0 if the origin is within `slack` of its line."""
    area = start_x * along_y - start_y * along_x
    return 0.0 if abs(area) <= slack * np.sqrt(along_x * along_x + along_y * along_y) else area
