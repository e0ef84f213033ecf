"""The labels (node, k) of the entries of vector nodes, among which a node's name stands for all its entries."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InvalidInputError
from .arrays import Floats, Integers, as_count, as_floats, offsets, ranges, require
from .indexes import names_of, require_same_columns
from .labels import Labels, Spans


class VectorLabels(Labels):
    """Entry i is labelled (names[node_of[i]], component[i]). The tuples are made only if they are asked for.

    `Potentials` puts each node's entries side by side. `condition` may then drop some, and `marginal` reorder them.
    Every node keeps at least one, and the nodes are numbered in the order of their first entries.
    """

    def __init__(self, names: Labels, node_of: Integers, component: Integers) -> None:
        self._names = names
        self._node_of = node_of
        self.component = component

    @classmethod
    def of_sizes(cls, names: Labels, size: Any) -> "VectorLabels":
        """The entries of these nodes. `size` is a caller's argument: one size, or one for each node."""
        sizes = _checked_sizes(names, size)
        labels = cls(names, np.repeat(np.arange(len(names)), sizes), ranges(np.zeros_like(sizes), sizes))
        given = np.asarray(names)
        if (clashes := np.flatnonzero(labels._find(given) >= 0)).size:
            label = given[clashes[0]]
            raise InvalidInputError(
                f"{label!r} would be both a node and an entry of node {label[0]!r}. Rename one of those two nodes."
            )
        return labels

    def __len__(self) -> int:
        return len(self._node_of)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return self._names[int(self._node_of[index])], int(self.component[index])
        return super().__getitem__(index)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.at(np.arange(len(self))))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, VectorLabels):
            return super().__eq__(other)
        is_alike = np.array_equal(self._node_of, other._node_of) and np.array_equal(self.component, other.component)
        return is_alike and self._names == other._names

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        if value in self._names:
            first = self.name(self.positions([value], "label", masks=False)[0])
            raise InvalidInputError(f"{value!r} is a vector node. Only its entries, such as {first}, have positions.")
        return super().index(value, start, stop)

    def at(self, positions: Integers) -> list[Hashable]:
        return list(zip(self._names.at(self._node_of[positions]), self.component[positions].tolist(), strict=True))

    def take(self, positions: Integers) -> "VectorLabels":
        kept, first, rank = np.unique(self._node_of[positions], return_index=True, return_inverse=True)
        order = np.argsort(first)
        return VectorLabels(self._names.take(kept[order]), np.argsort(order)[rank], self.component[positions])

    @property
    def node_names(self) -> Labels:
        return self._names

    @property
    def node_of(self) -> Integers:
        return self._node_of

    @cached_property
    def node_sizes(self) -> Integers:
        return np.bincount(self._node_of)

    @cached_property
    def node_entries(self) -> Integers:
        return np.argsort(self._node_of, kind="stable")

    @cached_property
    def node_starts(self) -> Integers:
        """Where each node starts in `node_entries`, and lastly where they end."""
        return offsets(self.node_sizes)

    def summary(self) -> str:
        sizes = np.unique(self.node_sizes)
        if len(sizes) > 1:
            return f"{len(self._names)} nodes of sizes {sizes[0]} to {sizes[-1]}"
        return f"{len(self._names)} nodes of size {sizes[0]}" if len(sizes) else "0 nodes"

    def as_scalars(self) -> Labels:
        return Labels(self._values)

    def vector(
        self,
        values: Any,
        argument: str,
        at: Integers | None = None,
        *,
        missing: bool = False,
        beside: Mapping[str, Any] | None = None,
    ) -> Floats:
        """Values for nodes of one size may also have a row for each node."""
        array = as_floats(values, argument)
        if array.ndim == 2:
            nodes = self._node_of if at is None else self._node_of[at]
            if not self.has_node_rows(array.shape, at):
                raise InvalidInputError(
                    f"{argument} must have one value for each of the {len(nodes)} entries, or a row for each node if "
                    f"those are of one size, but its shape is {array.shape}."
                )
            self._names.require_order(values, argument, nodes[:: max(array.shape[1], 1)], beside=beside)
            require_same_columns(values, argument, beside or {})
            values = array.ravel()
        elif array.ndim == 1 and at is not None and len(array) not in (1, len(at)):
            raise InvalidInputError(
                f"{argument} must have shape ({len(at)},), not {array.shape}, since a node's name stands for all its "
                "entries. To name single entries, write (node, k)."
            )
        return super().vector(values, argument, at, missing=missing, beside=beside)

    def has_node_rows(self, shape: tuple[int, ...], at: Integers | None = None) -> bool:
        """Whether these entries, by default all, fill a table of this shape with one node in each row."""
        entries = np.arange(len(self)) if at is None else at
        if len(entries) != shape[0] * shape[1]:
            return False
        rows = entries.reshape(shape)
        nodes = self._node_of[rows]
        # A node may come twice, but one that runs on into the next row is the sign of a transposed table.
        runs_on = (nodes[1:] == nodes[:-1]) & (rows[1:] != rows[:-1])
        return bool((nodes == nodes[:, :1]).all() and not runs_on.any())

    def require_order(self, values: Any, argument: str, at: Integers | None = None, **options: Any) -> None:
        """An index may hold the entries' labels, or each entry's node."""
        index = names_of(values, options.get("axis", 0))
        if index is None:
            return
        if index[0] in self._names:
            nodes = self._node_of if at is None else self._node_of[at]
            self._names.require_order(values, argument, nodes, **options)
        else:
            super().require_order(values, argument, at, **options)

    @cached_property
    def _values(self) -> NDArray[Any]:  # type: ignore[override]
        return np.fromiter(self, object, len(self))

    @cached_property
    def _places(self) -> Integers:
        """Where each entry is in `node_entries`."""
        return np.argsort(self.node_entries)

    @cached_property
    def _components(self) -> Labels:
        return Labels(np.unique(self.component))

    @cached_property
    def _keys(self) -> Labels:
        """One distinct integer for each entry."""
        return Labels(self._node_of * len(self._components) + self._components.lookup(self.component))

    def _find(self, wanted: NDArray[Any]) -> Integers:
        found = np.full(len(wanted), -1)
        if wanted.dtype != object:
            return found
        pairs = [k for k, label in enumerate(wanted) if isinstance(label, tuple) and len(label) == 2]
        if pairs:
            nodes = self._names.lookup([name for name, _ in wanted[pairs]])
            components = self._components.lookup([k for _, k in wanted[pairs]])
            keys = nodes * len(self._components) + components
            found[pairs] = self._keys.lookup(np.where((nodes < 0) | (components < 0), -1, keys))
        return found

    def _masked_spans(self, mask: NDArray[np.bool_], given: Any, argument: str) -> Spans:
        if len(mask) == len(self._names):
            self._names.require_order(given, argument)
            nodes = np.flatnonzero(mask)
            return Spans(self.node_starts[nodes], self.node_sizes[nodes])
        if len(mask) != len(self):
            raise InvalidInputError(
                f"{argument} is a mask of length {len(mask)}, but there are {len(self._names)} nodes "
                f"with {len(self)} entries."
            )
        self.require_order(given, argument)
        return Spans.of_one(self._places[mask])

    def _named_spans(self, wanted: NDArray[Any]) -> Spans:
        nodes = self._names._find(wanted)
        is_node = nodes >= 0
        if is_node.all():
            return Spans(self.node_starts[nodes], self.node_sizes[nodes])
        spans = Spans.of_one(self._find(wanted))
        is_entry = spans.start >= 0
        spans.start[is_entry] = self._places[spans.start[is_entry]]
        spans.start[is_node] = self.node_starts[nodes[is_node]]
        spans.size[is_node] = self.node_sizes[nodes[is_node]]
        return spans

    def entries_in(self, spans: Spans) -> Integers:
        return self.node_entries[ranges(spans.start, spans.size)]

    def _listing(self) -> str:
        return f"The nodes are {self._names!r}, and their entries are labelled (node, k)."


def _checked_sizes(names: Labels, size: Any) -> Integers:
    if not isinstance(size, Iterable) or isinstance(size, str):
        return np.full(len(names), as_count(size, "size", least=1), np.int64)
    sizes = as_floats(size, "size")
    if sizes.shape != (len(names),):
        raise InvalidInputError(f"size must be one whole number or have shape ({len(names)},), not {sizes.shape}.")
    is_whole = (sizes >= 1) & (sizes == np.floor(sizes)) & (sizes < 2**31)
    require(is_whole, sizes, "size", "a whole number of at least 1", lambda k: f"node {names.name(k)}")
    names.require_order(size, "size")
    return sizes.astype(np.int64)
