"""Read the nodes and the blocks of one call, with errors that name the factor and its nodes."""

from collections.abc import Callable, Iterator
from itertools import combinations
from math import prod
from typing import Any

import numpy as np

from .._base.arrays import Floats, Integers, as_floats
from .._base.indexes import names_of, require_same_rows
from .._base.labels import Labels, Spans, describe
from .._base.matrix import ASYMMETRY_TOLERANCE
from ..errors import InvalidInputError
from .blocks import is_semidefinite, scales, symmetrised, transposed

# As for J itself, single precision has a tolerance of its own.
_SINGLE_TOLERANCE = 32 * float(np.finfo(np.float32).eps)


def batches_of(labels: Labels, nodes: dict[str, Any], masks: bool = True) -> Iterator["Batch"]:
    """Split a call's terms by the sizes of their nodes. `nodes` holds its arguments for nodes, by name."""
    sides = [labels.spans(given, name, masks=masks) for name, given in nodes.items()]
    lengths = [len(side.start) for side in sides]
    if len(set(lengths) - {1}) > 1:
        raise InvalidInputError(
            f"{' and '.join(nodes)} must have the same length, not {' and '.join(map(str, lengths))}."
        )
    start = np.array(np.broadcast_arrays(*(side.start for side in sides)))
    size = np.array(np.broadcast_arrays(*(side.size for side in sides)))
    call = _Call(labels, nodes, Spans(start, size))
    call.require_distinct_nodes()
    left = np.arange(call.count)
    # There is one round for each combination of sizes.
    while len(left):
        is_alike = (size == size[:, :1]).all(axis=0)
        yield Batch(call, left[is_alike])
        left = left[~is_alike]
        size = size[:, ~is_alike]


class _Call:
    """The nodes of all a call's terms. The spans' arrays have a row for each argument, and a column for each term."""

    def __init__(self, labels: Labels, given: dict[str, Any], spans: Spans) -> None:
        self.labels = labels
        self.given = given
        self.spans = spans
        self.count = spans.start.shape[1]

    def name(self, term: int) -> str:
        nodes = [self._node(side, term) for side in range(len(self.given))]
        return f"factor {term}, on {describe(nodes)}"

    def require_distinct_nodes(self) -> None:
        start = self.spans.start
        end = start + self.spans.size
        for first, second in combinations(range(len(start)), 2):
            overlaps = (start[first] < end[second]) & (start[second] < end[first])
            if overlaps.any():
                term = int(np.argmax(overlaps))
                raise InvalidInputError(
                    f"Factor {term} joins node {self._node(first, term)!r} to itself. "
                    "For a term in one node, use add_nodes, or add_factors with that node alone."
                )

    def require_order(self, values: Any, argument: str) -> None:
        """Raise or warn if `values` is a table that lists the terms in another order."""
        if names_of(values) is None:
            return
        if len(self.given) == 1:
            nodes = self.labels.node_of[self.spans.start[0]]
            self.labels.node_names.require_order(values, argument, nodes, beside=self.given)
        else:
            require_same_rows(values, argument, self.given)

    def _node(self, side: int, term: int) -> Any:
        """The node's name, or the entry's label where the call named only one."""
        start = int(self.spans.start[side, term])
        node = int(self.labels.node_of[start])
        is_whole = self.spans.size[side, term] == self.labels.node_sizes[node]
        return self.labels.node_names[node] if is_whole else self.labels[start]


class Batch:
    """Those terms of a call whose nodes have the same sizes. Its methods check and copy an argument, as a stack.

    Attributes
    ----------
    starts : ndarray, shape (nodes in a term, m)
        The position of each node's first entry.
    sizes : list of int
        The size of each of a term's nodes.
    """

    def __init__(self, call: _Call, terms: Integers) -> None:
        self._call = call
        self._terms = terms
        self.starts = self._own(call.spans.start.T).T
        self.sizes: list[int] = call.spans.size[:, terms[0]].tolist()

    def name(self, k: int = 0) -> str:
        return self._call.name(int(self._terms[k]))

    def common_size(self) -> int:
        if len(set(self.sizes)) > 1:
            raise InvalidInputError(
                f"A difference needs nodes of one size, but {self.name()}, has the sizes {self.sizes[0]} and "
                f"{self.sizes[1]}. add_factors joins nodes of any sizes."
            )
        return self.sizes[0]

    def height(self, H: dict[str, Any], z: Any, precision: Any) -> int:
        """The length of the residual, which is the number of rows of the first H that isn't a scalar."""
        shapes = [self._shape(blocks, name) for name, blocks in H.items()]
        # Where z and an identity agree, any H that differs is the one at fault.
        for shape, size, blocks in zip(shapes, self.sizes, H.values(), strict=True):
            if not shape and blocks != 0 and size > 1 and self._shape(z, "z")[-1:] == (size,) != (self._call.count,):
                return size
        stacked = [shape for shape in shapes if len(shape) == 3]
        single = [shape for shape in shapes if len(shape) == 2]
        if stacked or not single:
            return stacked[0][1] if stacked else self.sizes[0]
        height, width = single[0]
        is_settled = len(self._shape(z, "z")) > 1 or len(self._shape(precision, "precision")) > 1
        if 1 < height == self._call.count != width and not is_settled:
            raise InvalidInputError(
                f"An H of shape {single[0]} may be a row for each of the {height} factors, or one block for them all. "
                "Pass H[:, None] for the first, or H[None] for the second."
            )
        return height

    def vectors(self, value: Any, name: str, size: int) -> Floats:
        """A stack of columns. A scalar fills them."""
        return self._stack(value, name, (size,), lambda scalar: np.full(size, scalar))[:, None]

    def matrices(self, value: Any, name: str, height: int, width: int) -> Floats:
        """A stack of blocks. A scalar is times the identity, so it must be 0 unless they are square."""

        def times_identity(scalar: float) -> Floats:
            if height != width and scalar != 0:
                raise self._wrong_shape(name, (height, width), ())
            return np.where(np.eye(height, width, dtype=bool), scalar, 0.0)

        return self._stack(value, name, (height, width), times_identity)

    def symmetric(self, value: Any, name: str, size: int) -> Floats:
        """A stack of square blocks, which may be asymmetric by rounding and are then averaged."""
        stack = self.matrices(value, name, size, size)
        if np.array_equal(stack, transposed(stack)):
            return stack
        scale = scales(stack)
        allowed = _tolerance(value) * np.maximum(scale[:, None] * scale[None, :], np.abs(stack))
        if (wrong := np.abs(stack - transposed(stack)) > allowed).any():
            k, i, j = np.argwhere(np.moveaxis(wrong, -1, 0))[0]
            raise InvalidInputError(
                f"{name} must be symmetric, but that of {self.name(k)}, has {stack[i, j, k]} at [{i}, {j}] "
                f"and {stack[j, i, k]} at [{j}, {i}]."
            )
        return symmetrised(stack)

    def noise_precision(self, value: Any, size: int) -> Floats:
        """A stack of symmetric blocks with no negative eigenvalue."""
        stack = self.symmetric(value, "precision", size)
        is_sound = is_semidefinite(stack, _tolerance(value))
        if not is_sound.all():
            k = int(np.argmin(is_sound))
            raise InvalidInputError(
                f"precision must be positive semidefinite, but that of {self.name(k)}, is indefinite: "
                f"it has the eigenvalue {np.linalg.eigvalsh(stack[..., k])[0]:.6g}."
            )
        return stack

    def _stack(self, value: Any, name: str, shape: tuple[int, ...], of_scalar: Callable[[float], Floats]) -> Floats:
        """A finite copy, with the terms along its last axis."""
        given = _array_or_list(value, name)
        count = self._call.count
        if isinstance(given, list):
            array = self._picked(given, name, shape)
        elif given.ndim == 0:
            array = of_scalar(float(given))[None]
        elif given.shape == (count, *shape) or (given.shape == (count,) and prod(shape) == 1):
            self._call.require_order(value, name)
            array = self._own(given).reshape(len(self._terms), *shape)
        elif given.shape in (shape, (1, *shape)):
            array = given.reshape(1, *shape)
        else:
            raise self._wrong_shape(name, shape, given.shape)
        if not (is_finite := np.isfinite(array)).all():
            where = tuple(np.argwhere(~is_finite)[0])
            raise InvalidInputError(f"{name} must be finite, but that of {self.name(where[0])}, holds {array[where]}.")
        return np.moveaxis(array, 0, -1).copy()

    def _own(self, array: Any) -> Any:
        """This batch's rows of an array that has one for each of the call's terms."""
        return array if len(self._terms) == self._call.count else array[self._terms]

    def _picked(self, blocks: list[Floats], name: str, shape: tuple[int, ...]) -> Floats:
        """This batch's blocks, from a list in which their shapes differ."""
        if len(blocks) != self._call.count:
            raise InvalidInputError(
                f"{name} is a list of {len(blocks)} items of different shapes, but the call has {self._call.count} "
                f"terms, of which one is {self.name()}."
            )
        own = [blocks[term] for term in self._terms]
        for k, block in enumerate(own):
            if block.shape != shape:
                raise InvalidInputError(f"{name} must have shape {shape} for {self.name(k)}, not {block.shape}.")
        return np.array(own)

    def _shape(self, value: Any, name: str) -> tuple[int, ...]:
        """An argument's shape. A list of different shapes counts as a stack of this batch's first block."""
        given = _array_or_list(value, name)
        if isinstance(given, list):
            return len(given), *given[min(self._terms[0], len(given) - 1)].shape
        return given.shape

    def _wrong_shape(self, name: str, shape: tuple[int, ...], given: tuple[int, ...]) -> InvalidInputError:
        message = (
            f"{name} must have shape {shape} for {self.name()}, or {(self._call.count, *shape)} with one for each "
            f"term, not {given}."
        )
        if len(self._terms) < self._call.count:
            message += " For nodes of several sizes, pass a list of arrays, or make a call for each size."
        elif len(given) == 1 and shape == (shape[0], shape[0]):
            message += f" Write a diagonal as np.diag(d), and m numbers as w[:, None, None] * np.eye({shape[0]})."
        return InvalidInputError(message)


def _array_or_list(value: Any, name: str) -> Floats | list[Floats]:
    """An argument as one array, or as a list of arrays if their shapes differ."""
    try:
        return as_floats(value, name)
    except InvalidInputError:
        is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object)
        if not is_list or not np.iterable(value):
            raise
    return [as_floats(item, f"{name}[{k}]") for k, item in enumerate(value)]


def _tolerance(value: Any) -> float:
    return _SINGLE_TOLERANCE if getattr(value, "dtype", None) == np.float32 else ASYMMETRY_TOLERANCE
