"""The names of nodes, and the lookup from names to positions."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from ..errors import InvalidInputError
from .arrays import Floats, Integers, as_count, as_vector
from .dates import date_key, holds_date, is_period, items_of
from .indexes import compare, counts_rows, name_at, names_of, report_wrong_order, require_same_rows, shares_index
from .warn import warn_ambiguous

# What a caller may give as several nodes: their labels in an order, or a boolean mask. A bare integer is one node.
Nodes: TypeAlias = Iterable[Hashable] | int | np.integer[Any]

# A message lists this many labels, and counts the others.
_SHOWN = 6
# NumPy scalars that are held as Python's own, which read better in messages.
_PLAIN = (np.str_, np.float64, np.int64)


class Spans(NamedTuple):
    """Runs of `Labels.node_entries`, each of which is a whole node or one entry."""

    start: Integers
    size: Integers

    @classmethod
    def of_one(cls, start: Integers) -> "Spans":
        return cls(start, np.ones(len(start), np.int64))


class Labels(Sequence[Hashable]):
    """An immutable sequence of distinct labels. Integers are held and looked up as an array.

    Each label is a node with one entry. In the subclass `VectorLabels`, a node has several.
    """

    def __init__(self, values: range | NDArray[Any]) -> None:
        """`values` is range(n), or an int64 or object array that nobody else holds."""
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    @overload
    def __getitem__(self, index: int) -> Hashable: ...
    @overload
    def __getitem__(self, index: slice) -> "Labels": ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return self._values[index] if isinstance(self._values, range) else self._values.item(index)
        return Labels(self._array[index])

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._values if isinstance(self._values, range) else self._values.tolist())

    def __contains__(self, label: object) -> bool:
        return isinstance(label, Hashable) and self._find(_as_array([label]))[0] >= 0

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence) or isinstance(other, str):
            return NotImplemented
        return len(self) == len(other) and list(self) == list(other)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype=dtype)

    def __repr__(self) -> str:
        shown = [repr(label) for label in self.at(np.arange(min(len(self), _SHOWN)))]
        if len(self) > _SHOWN:
            shown.append(f"... {len(self):,} in all")
        return f"[{', '.join(shown)}]"

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        """The position of one label."""
        position = int(self.positions([value], "label", masks=False)[0])
        if position not in range(len(self))[start:stop]:
            raise InvalidInputError(f"Node {value!r} is not in that range of positions.")
        return position

    def at(self, positions: Integers) -> list[Hashable]:
        """The labels at these positions, as a list."""
        return (positions if isinstance(self._values, range) else self._values[positions]).tolist()

    def take(self, positions: Integers) -> "Labels":
        """The labels at these distinct positions, as the labels of a smaller field."""
        return Labels(self._array[positions])

    def name(self, position: int) -> str:
        """The label at this position, as a message writes it."""
        return repr(self[position])

    @property
    def node_names(self) -> "Labels":
        """The nodes' names, in the order of their first entries."""
        return self

    @property
    def node_of(self) -> Integers:
        """Each entry's node, as a position among `node_names`."""
        return np.arange(len(self))

    @property
    def node_sizes(self) -> Integers:
        """Each node's number of entries."""
        return np.ones(len(self), np.int64)

    @property
    def node_entries(self) -> Integers:
        """The positions of all entries, node after node."""
        return np.arange(len(self))

    def summary(self) -> str:
        """How many nodes there are, as a repr says it."""
        return f"{len(self)} nodes"

    def as_scalars(self) -> "Labels":
        """The same labels, each as a node of its own."""
        return self

    def positions(self, nodes: Any, argument: str, *, distinct: bool = False, masks: bool = True) -> Integers:
        """The positions of several nodes, given as labels or as a boolean mask."""
        found = self.entries_in(self.spans(nodes, argument, masks=masks))
        if distinct and (repeated := np.flatnonzero(np.bincount(found) > 1)).size:
            raise InvalidInputError(f"{argument} names {describe(self.at(repeated))} more than once.")
        return found

    def spans(self, nodes: Any, argument: str, *, masks: bool = True) -> Spans:
        """The entries that each of several labels, or each true value of a mask, stands for."""
        # A number can only be one node, where a string or a tuple might be meant as several.
        if isinstance(nodes, int | np.integer) and not isinstance(nodes, bool):
            nodes = [nodes]
        if isinstance(nodes, str | bytes | tuple) or not isinstance(nodes, Iterable) or getattr(nodes, "ndim", 1) == 0:
            raise InvalidInputError(
                f"{argument} must be a list, range, array or index of labels, or a boolean mask, "
                f"not {nodes!r}. For that one node, write [{nodes!r}]."
            )
        if isinstance(nodes, set | frozenset):
            raise InvalidInputError(f"{argument} must have an order, which a set lacks. Pass a list.")
        wanted = _as_array(nodes, argument)
        if wanted.dtype == bool and masks:
            return self._masked_spans(wanted, nodes, argument)
        spans = self._named_spans(wanted)
        if (spans.start < 0).any():
            unknown = list(dict.fromkeys(wanted[spans.start < 0].tolist()))
            raise InvalidInputError(f"{argument} names {describe(unknown, 'unknown label')}. {self._listing()}")
        return spans

    def entries_in(self, spans: Spans) -> Integers:
        """The positions of the entries in these spans, one span after the other."""
        return spans.start

    def lookup(self, labels: Any) -> Integers:
        """The positions of these labels, with −1 for an unknown one."""
        return self._find(_as_array(labels))

    def vector(
        self,
        values: Any,
        argument: str,
        at: Integers | None = None,
        *,
        missing: bool = False,
        beside: Mapping[str, Any] | None = None,
    ) -> Floats:
        """`as_vector` for one value at each of these positions, by default all. Its errors name the node."""

        def owner(k: int) -> str:
            return f"node {self.name(k if at is None else at[k])}"

        result = as_vector(values, len(self if at is None else at), argument, owner, missing=missing)
        self.require_order(values, argument, at, beside=beside)
        return result

    def require_order(
        self,
        values: Any,
        argument: str,
        at: Integers | None = None,
        *,
        axis: int = 0,
        beside: Mapping[str, Any] | None = None,
        only_warn: bool = False,
    ) -> None:
        """Raise or warn if `values` is a Series or a table that lists these nodes in another order.

        Values are read by position, so such a table would be misread. `at` holds the nodes' positions, by default all.
        `axis` is 0 or −1. `beside` holds the call's earlier arguments that have the same rows, by name.
        """
        index = names_of(values, axis)
        # Columns of one table belong together, whatever its index holds.
        if index is None or shares_index(index, beside or {}):
            return
        expected = np.arange(len(self)) if at is None else at
        if len(index) != len(expected):
            return
        comparison = compare(index, self._array[expected])
        if comparison.is_same():
            return
        names = _as_array(index)
        is_numbered = names.dtype == np.int64
        if comparison.is_permutation():
            message = self._misplaced(argument, index, axis, expected, comparison.first_difference())
            report_wrong_order(message, may_be_meant=only_warn or (is_numbered and counts_rows(self._array)))
            return
        require_same_rows(values, argument, beside or {}, axis)
        found = self._find(names)
        known = found >= 0
        misplaced = known & (found != expected)
        if not misplaced.any() or known.mean() <= 0.5:
            return
        # Row numbers meet small labels by chance.
        if not is_numbered or names[known].min() > len(self):
            warn_ambiguous(self._misplaced(argument, index, axis, expected, int(np.argmax(misplaced))))

    def _masked_spans(self, mask: NDArray[np.bool_], given: Any, argument: str) -> Spans:
        if len(mask) != len(self):
            raise InvalidInputError(f"{argument} is a mask of length {len(mask)}, but there are {len(self)} nodes.")
        self.require_order(given, argument)
        return Spans.of_one(np.flatnonzero(mask))

    def _named_spans(self, wanted: NDArray[Any]) -> Spans:
        """An unknown label starts at −1."""
        return Spans.of_one(self._find(wanted))

    def _listing(self) -> str:
        return f"The labels are {self!r}."

    def _misplaced(self, argument: str, index: Any, axis: int, expected: Integers, k: int) -> str:
        holder = "its index has" if axis == 0 else "it has the name"
        return (
            f"{argument} is read by position, but {holder} {name_at(index, k)} in the place of node "
            f"{self.name(expected[k])}. Reindex it by the nodes. If those names mean nothing, pass its to_numpy()."
        )

    @property
    def _array(self) -> NDArray[Any]:
        return np.arange(len(self)) if isinstance(self._values, range) else self._values

    @cached_property
    def _table(self) -> dict[Hashable, int]:
        return dict(zip(self, range(len(self)), strict=True))

    @cached_property
    def _date_table(self) -> dict[Hashable, int]:
        return dict(zip(map(date_key, self), range(len(self)), strict=True))

    @cached_property
    def _ranking(self) -> Integers:
        return np.argsort(self._array, kind="stable")

    def _find(self, wanted: NDArray[Any]) -> Integers:
        """Positions, with −1 for an unknown label."""
        values = self._values
        if wanted.dtype == np.int64 and isinstance(values, range):
            return np.where((wanted >= 0) & (wanted < len(values)), wanted, -1)
        if wanted.dtype == np.int64 and not isinstance(values, range) and values.dtype == np.int64 and len(values):
            nearest = np.minimum(np.searchsorted(values, wanted, sorter=self._ranking), len(values) - 1)
            found = self._ranking[nearest]
            return np.where(values[found] == wanted, found, -1)
        try:
            found = np.fromiter(map(self._table.get, wanted.tolist(), repeat(-1)), np.int64, len(wanted))
        except TypeError as error:
            raise InvalidInputError(f"A label must be hashable, like a tuple and unlike a list: {error}.") from None
        unknown = np.flatnonzero(found < 0)
        if unknown.size and holds_date(wanted[unknown[0]]):
            found[unknown] = list(map(self._find_date, wanted[unknown]))
        return found

    def _find_date(self, label: Hashable) -> int:
        """The position of the same moment in another type or unit, or −1."""
        position = self._date_table.get(date_key(label), -1)
        # A year isn't its first month, though they start together.
        return -1 if position >= 0 and is_period(label) and is_period(self[position]) else position


def as_labels(n_or_labels: Any, argument: str = "labels") -> Labels:
    """The labels of scalar nodes, from their number or as a copy of a sequence."""
    if isinstance(n_or_labels, Labels):
        return n_or_labels.as_scalars()
    if isinstance(n_or_labels, str | bytes | set | frozenset):
        raise InvalidInputError(f"{argument} must be a sequence of labels, not a {type(n_or_labels).__name__}.")
    if not isinstance(n_or_labels, Iterable):
        return Labels(range(as_count(n_or_labels, "The number of nodes")))
    values = _as_array(n_or_labels, argument)
    if values.dtype == np.int64 and np.array_equal(values, np.arange(len(values))):
        return Labels(range(len(values)))
    labels = Labels(values.astype(object) if values.dtype == bool else values)
    found = labels._find(values)
    if (repeated := np.flatnonzero(found != np.arange(len(values)))).size:
        raise InvalidInputError(f"{argument} must be distinct, but {labels.name(int(repeated[0]))} is repeated.")
    return labels


def labels_of_matrix(matrix: Any, n: int, name: str, labels: Labels | None, remedy: str) -> Labels:
    """The labels of a square matrix of n rows: the given ones, or else its positions, whatever its index holds.

    `remedy` says how the call at hand can keep a table's names, with {} where those go.
    """
    axis = -1 if names_of(matrix) is None else 0
    if labels is not None:
        if len(labels) != n:
            raise InvalidInputError(f"There are {len(labels)} labels, but {name} has {n} rows.")
        labels.require_order(matrix, name, axis=axis)
        return labels
    names = names_of(matrix, axis)
    if names is not None and not counts_rows(names, in_order=True):
        source = f"{name}.index" if axis == 0 else f"{name}.columns"
        warn_ambiguous(
            f"The nodes are the positions 0 to {n - 1}, and not the names in {source}, which start with "
            f"{name_at(names, 0)}. To keep those, {remedy.format(source)}. To use the positions, pass "
            f"{name}.to_numpy()."
        )
    return as_labels(n)


def optional_labels(labels: Any) -> Labels | None:
    """Read an argument `labels`, which may be None but not a number of nodes."""
    if labels is not None and not isinstance(labels, Iterable):
        raise InvalidInputError(f"labels must be a sequence of labels, not {labels!r}.")
    return None if labels is None else as_labels(labels)


def describe(labels: Sequence[Hashable], noun: str = "node") -> str:
    """Name labels in a message: "node 'a'", "nodes 'a' and 'b'", or the first few and the number of the others."""
    names = [repr(label) for label in labels[:_SHOWN]]
    if len(labels) == 1:
        return f"{noun} {names[0]}"
    last = f"{len(labels) - _SHOWN:,} more" if len(labels) > _SHOWN else names.pop()
    return f"{noun}s {', '.join(names)} and {last}"


def _as_array(labels: Any, argument: str = "labels") -> NDArray[Any]:
    """A new 1-D array of bool, int64 or object, in which tuples stay whole."""
    if isinstance(labels, range):
        return np.arange(labels.start, labels.stop, labels.step, dtype=np.int64)
    if hasattr(labels, "__array__"):
        array = np.asarray(labels)
        if array.ndim != 1:
            raise InvalidInputError(f"{argument} must be one-dimensional, but its shape is {array.shape}.")
        if array.dtype == bool:
            return array.copy()
        if array.dtype.kind == "i" or (array.dtype.kind == "u" and array.max(initial=0) < 2**63):
            return array.astype(np.int64)
        # Dates keep their own type, which `tolist` would turn into integers.
        labels = items_of(labels) if array.dtype.kind in "mM" else array.tolist()
    items = list(labels)
    kinds = set(map(type, items))
    if kinds and kinds <= {bool, np.bool_}:
        return np.array(items)
    # NumPy counts its durations among the integers.
    whole = np.timedelta64 not in kinds and all(issubclass(kind, np.integer) or kind is int for kind in kinds)
    if whole and (not items or -(2**63) <= min(items) <= max(items) < 2**63):
        return np.array(items, np.int64)
    if any(issubclass(kind, _PLAIN) for kind in kinds):
        items = [item.item() if isinstance(item, _PLAIN) else item for item in items]
    return np.fromiter(items, object, len(items))
