"""Results by vector node, and the covariances of groups of nodes."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .._base.arrays import Floats, Integers, offsets
from .._base.labels import Labels
from .._base.vector_labels import VectorLabels
from .._runtime.memory import require_memory
from ..errors import InvalidInputError
from ..solvers.interface import Solver
from .precision import Precision
from .selected import covariances_at


class Groups(NamedTuple):
    """The positions of the groups' entries, one group after the other, and the number in each."""

    entries: Integers
    sizes: Integers


def with_sizes(solver: Solver, labels: Labels) -> Solver:
    """The solver for a field with these labels, which may be those of vector nodes."""
    return solver._with_sizes(labels.node_sizes, labels.node_entries) if isinstance(labels, VectorLabels) else solver


def split_by_node(labels: Labels, x: Floats) -> Floats | list[Floats]:
    """A copy of x, whose last axis becomes one for the nodes and one for their entries, or else a list."""
    sizes = labels.node_sizes
    grouped = x[..., labels.node_entries]
    if (sizes == sizes[:1]).all():
        return grouped.reshape(*x.shape[:-1], len(sizes), sizes.max(initial=0))
    return np.split(grouped, offsets(sizes)[1:-1], axis=-1)


def node_covariances(precision: Precision) -> Floats | list[Floats]:
    """Each node's own block of Σ."""
    labels = precision.labels
    sizes = labels.node_sizes
    if (sizes == 1).all():
        return precision.variances().reshape(-1, 1, 1).copy()
    if not precision.solver.is_direct_method:
        factor = precision.factor()
        found = factor._node_covariances()
        if found is not None:
            starts = offsets(np.square(sizes))
            stacks = [found[starts[members, None] + _places_above(size)] for size, members in _by_size(sizes)]
            return _in_order(stacks, sizes)
        if not factor.solves_exactly:
            # This raises the solver's own error if it has no exact variances, which spares it n iterative solves.
            precision.variances()
    return group_covariances(precision, Groups(labels.node_entries, sizes))


def group_covariances(precision: Precision, groups: Groups) -> Floats | list[Floats]:
    """Each group's block of Σ. Only one triangle is found, so the blocks are symmetric to the last bit."""
    sizes = groups.sizes
    require_memory(64 * np.square(sizes, dtype=float).sum(), f"The covariances of {len(sizes):,} groups")
    starts = offsets(sizes)
    rows = [np.empty(0, np.int64)]
    columns = [np.empty(0, np.int64)]
    for size, members in _by_size(sizes):
        entries = groups.entries[starts[members] + np.arange(size)[:, None]]
        above, beside = np.triu_indices(size)
        rows.append(entries[above].ravel())
        columns.append(entries[beside].ravel())
    row = np.concatenate(rows)
    column = np.concatenate(columns)
    values = covariances_at(precision, row, column)
    if precision.subspace:
        # The variance of a node that the constraints fix is a difference, which may round to below zero.
        values[(row == column) & (values < 0)] = 0.0
    parts = np.split(values, np.cumsum([len(each) for each in rows]))[1:-1]
    stacks = [
        part.reshape(size * (size + 1) // 2, len(members)).T[:, _places_in_triangle(size)]
        for part, (size, members) in zip(parts, _by_size(sizes), strict=True)
    ]
    return _in_order(stacks, sizes)


def as_groups(labels: Labels, groups: Any) -> Groups:
    """Read the argument `groups`: a table of labels, or a sequence of groups, in which a bare label is one."""
    members, lengths = _members(groups)
    if len(members) and isinstance(members[0], bool | np.bool_):
        raise InvalidInputError("groups must hold labels, and not masks. For the nodes of one mask, use cov.")
    spans = labels.spans(members, "groups", masks=False)
    return Groups(labels.entries_in(spans), np.diff(offsets(spans.size)[offsets(lengths)]))


def _members(groups: Any) -> tuple[Any, Integers]:
    """All the groups' labels in one sequence, and the number in each group."""
    if isinstance(groups, Labels | range):
        return groups, np.ones(len(groups), np.int64)
    if hasattr(groups, "__array__"):
        table = np.asarray(groups)
        if table.ndim == 2:
            return table.ravel(), np.full(len(table), table.shape[1], np.int64)
        if table.ndim != 1:
            raise InvalidInputError(f"groups must have a row of labels for each group, but its shape is {table.shape}.")
        if table.dtype != object:
            return groups, np.ones(len(table), np.int64)
    if isinstance(groups, str | bytes | set | frozenset) or not isinstance(groups, Iterable):
        raise InvalidInputError(f"groups must be a list of lists of labels, such as [[u, v], [w]], not {groups!r}.")
    lists = [_as_group(group) for group in groups]
    return list(chain.from_iterable(lists)), np.array([len(group) for group in lists], np.int64)


def _as_group(group: Any) -> list[Any]:
    if isinstance(group, set | frozenset):
        raise InvalidInputError("Each of the groups must have an order, which a set lacks. Pass lists.")
    return [group] if isinstance(group, str | bytes) or not np.iterable(group) else list(group)


def _by_size(sizes: Integers) -> list[tuple[int, Integers]]:
    """Each size that occurs, with the groups that have it."""
    return [(size, np.flatnonzero(sizes == size)) for size in np.flatnonzero(np.bincount(sizes)).tolist()]


def _places_above(size: int) -> Integers:
    """For each entry of a symmetric matrix, row by row, its own place or that of its twin above the diagonal."""
    places = np.arange(size**2).reshape(size, size)
    return np.minimum(places, places.T).ravel()


def _places_in_triangle(size: int) -> Integers:
    """For each entry of a symmetric matrix, row by row, its place in `np.triu_indices`."""
    places = np.empty((size, size), np.int64)
    above, beside = np.triu_indices(size)
    places[above, beside] = np.arange(len(above))
    places[beside, above] = np.arange(len(above))
    return places.ravel()


def _in_order(stacks: list[Floats], sizes: Integers) -> Floats | list[Floats]:
    """The groups' blocks, from one array for each size that has a flattened block in each row."""
    classes = _by_size(sizes)
    shaped = [
        np.ascontiguousarray(stack).reshape(len(members), size, size)
        for stack, (size, members) in zip(stacks, classes, strict=True)
    ]
    if len(shaped) < 2:
        return shaped[0] if shaped else np.empty((0, 0, 0))
    blocks = list(chain.from_iterable(shaped))
    place = np.argsort(np.concatenate([members for _, members in classes]))
    return [blocks[k] for k in place]
