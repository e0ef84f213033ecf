"""Fill-reducing orderings, and the choice among them by predicted cost."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._base.arrays import Integers
from ..._base.matrix import Symmetric
from ..._native.graphs import Graph, breadth_first_order, graph_of, is_scattered, numbering, subgraph
from ...errors import InvalidInputError, MissingExtraError
from .etree import EliminationTree, elimination_tree
from .level_dissection import dissection
from .minimum_degree import minimum_degree
from .multilevel import multilevel

Ordering: TypeAlias = str | ArrayLike

# Seconds on two cores of an AMD EPYC. They are constants, not timings, so that a matrix gets
# the same ordering, and a seed the same draws, on every run and for every thread count.
_PER_FLOP = 3.0e-11  # for one factorisation and one selected inverse
_PER_FACTOR_ENTRY = 8e-9
# For a call, for each node and for each edge, with the count of the factor.
_ORDERING_SECONDS = {"amd": (0.0, 3e-7, 4e-8), "multilevel": (0.03, 6e-7, 5e-8)}
# Minimum degree reads a hub's list again for each neighbour that it eliminates. For each entry read, that took up to
# 1e-9 under crossed random effects, and more where the hubs' neighbours formed a lattice.
_PER_HUB_VISIT = 2e-9
# Fill is paid for in memory and at every refactor, so only a delay this many times the work settles the matter.
_HUB_MARGIN = 8

# What "auto" tries on each kind of graph, in turn, with the share of the previous one's numerical work that it may be
# hoped to leave.
_FOR_LATTICES = {"dissection": 0.0, "amd": 0.6, "multilevel": 0.6}
_FOR_MESHES = {"multilevel": 0.0, "amd": 0.97}
_FOR_OTHERS = {"amd": 0.0, "multilevel": 0.6}
_LARGE_MESH = 400_000  # entries; from here on, a multilevel dissection takes about as long as minimum degree


def check_ordering(ordering: Ordering, n: int | None = None) -> str | Integers:
    """A known name, or a copy of a permutation of range(n)."""
    if isinstance(ordering, str):
        if ordering not in _NAMES:
            raise InvalidInputError(f"ordering must be one of {_NAMES} or a permutation, not {ordering!r}.")
        return ordering
    try:
        given = np.asarray(ordering)
    except ValueError:  # ragged lists
        given = np.asarray(None)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise InvalidInputError(f"ordering must be one of {_NAMES} or a 1-D array of integer positions.")
    if n not in (None, len(given)):
        raise InvalidInputError(f"The ordering has {len(given)} positions, but J has {n} rows.")
    missing = np.flatnonzero(~np.isin(np.arange(len(given)), given))
    if len(missing):
        raise InvalidInputError(
            f"The ordering must be a permutation of 0 to {len(given) - 1}, but {missing[0]} is missing."
        )
    return given.astype(np.uint32)


def order(matrix: Symmetric, ordering: Ordering, uses: int = 1) -> tuple[str, EliminationTree]:
    """The name of the ordering that was used, and its elimination tree. `uses` is how many factors will follow."""
    choice = check_ordering(ordering, matrix.n)
    if not isinstance(choice, str):
        return "given", elimination_tree(graph_of(matrix), choice)
    if choice == "natural" or (choice == "auto" and _is_narrow_band(matrix)):
        return "natural", elimination_tree(graph_of(matrix), np.arange(matrix.n, dtype=np.uint32))

    whole = graph_of(matrix)
    degree = matrix.indptr[1:] - matrix.indptr[:-1]
    # Dense rows would end up last anyway, after shortening every path and slowing every degree update.
    most_for_sparse = 10 * math.sqrt(matrix.n)
    most_for_plain = 20 * len(matrix.indices) / max(matrix.n, 1) + 50
    if degree.max(initial=0) <= min(most_for_sparse, most_for_plain):
        return _with_last(whole, None, choice, uses)
    dense = degree > most_for_sparse
    hubs = degree > most_for_plain
    # Each row that goes last may add a row to every front, so many hubs go last only if that is seen to pay.
    if np.count_nonzero(hubs) <= 64:
        return _with_last(whole, dense | hubs, choice, uses)
    tried = []
    delay = _hub_seconds(degree[hubs & ~dense])
    if choice != "metis" and delay > _ordering_seconds("amd", whole):
        tried.append(_with_last(whole, dense | hubs, choice, uses))
    if not tried or _HUB_MARGIN * uses * _numerical_seconds(tried[0][1]) > delay:
        tried.append(_with_last(whole, dense, choice, uses))
    return min(tried, key=lambda found: _numerical_seconds(found[1]))


def _with_last(whole: Graph, dense: NDArray[np.bool_] | None, choice: str, uses: int) -> tuple[str, EliminationTree]:
    """Order the graph without the `dense` rows, and put those at the end."""
    if dense is None:
        others = np.arange(len(whole.start) - 1, dtype=np.uint32)
        last = None
        graph = subgraph(whole, others, others.view(np.int32))
    else:
        others, last = (np.flatnonzero(rows).astype(np.uint32) for rows in (~dense, dense))
        graph = subgraph(whole, others, numbering(whole, others))
    if is_scattered(graph):
        near = breadth_first_order(graph)
        graph = subgraph(graph, near, numbering(graph, near))
        others = others.take(near)

    def evaluate(permutation: Integers) -> EliminationTree:
        nodes = others.take(permutation)
        return elimination_tree(whole, nodes if last is None else np.concatenate([nodes, last]))

    if choice == "auto":
        return _cheapest(graph, evaluate, uses)
    return choice, evaluate(_METHODS[choice](graph))


def _cheapest(graph: Graph, evaluate: Callable[[Integers], EliminationTree], uses: int) -> tuple[str, EliminationTree]:
    """Try the likeliest ordering, and then the next for as long as that should save more time than it takes."""
    tried: dict[str, EliminationTree] = {}
    seconds: dict[str, float] = {}
    latest = 0.0
    for name, share in _candidates(graph).items():
        if tried and min(seconds.values()) - share * latest < _ordering_seconds(name, graph):
            break
        tried[name] = evaluate(_METHODS[name](graph))
        latest = seconds[name] = uses * _numerical_seconds(tried[name])
    best = min(seconds, key=seconds.__getitem__)
    return best, tried[best]


def _candidates(graph: Graph) -> dict[str, float]:
    degree = np.diff(graph.start)
    mean = len(graph.neighbours) / max(len(degree), 1)
    # Level sets cut well where nearly all nodes have the same number of neighbours, and more than a chain's.
    if mean > max(2.5, 0.85 * degree.max(initial=0)):
        return _FOR_LATTICES
    # Trees and graphs with hubs suit minimum degree.
    if len(graph.neighbours) > _LARGE_MESH and mean > 4 and degree.std() < mean / 2:
        return _FOR_MESHES
    return _FOR_OTHERS


def _hub_seconds(degrees: Integers) -> float:
    return _PER_HUB_VISIT * float(np.square(degrees, dtype=float).sum())


def _ordering_seconds(name: str, graph: Graph) -> float:
    per_call, per_node, per_edge = _ORDERING_SECONDS[name]
    seconds = per_call + per_node * (len(graph.start) - 1) + per_edge * len(graph.neighbours)
    # Hubs slow the search for separators too.
    return seconds + _hub_seconds(np.diff(graph.start)) if name == "multilevel" else seconds


def _numerical_seconds(tree: EliminationTree) -> float:
    return _PER_FLOP * tree.flops + _PER_FACTOR_ENTRY * tree.nnz


def _is_narrow_band(matrix: Symmetric) -> bool:
    """Whether the natural order, whose fill stays between each row's first entry and the diagonal, has little."""
    envelope = matrix.n * (matrix.n + 1) // 2 - int(matrix.indices.take(matrix.indptr[:-1]).sum(dtype=np.int64))
    return envelope <= 1.1 * (len(matrix.indices) + matrix.n) / 2


def _metis(graph: Graph) -> Integers:
    try:
        import pymetis  # most processes never need it
    except ImportError as error:
        raise MissingExtraError(
            f'The ordering "metis" needs pymetis ({error}), which has wheels only for macOS and x86-64 Linux. '
            'Use ordering="auto", or load a saved field with solver="auto". With a compiler, run: pip install pymetis'
        ) from error

    if len(graph.neighbours) == 0:
        return np.arange(len(graph.start) - 1, dtype=np.uint32)
    adjacency = pymetis.CSRAdjacency(*(array.astype(pymetis.zero_copy_dtype()) for array in graph))
    result: Any = pymetis.nested_dissection(adjacency)
    return np.asarray(result[0]).astype(np.uint32)


_METHODS: dict[str, Callable[[Graph], Integers]] = {
    "amd": minimum_degree,
    "dissection": dissection,
    "multilevel": multilevel,
    "metis": _metis,
}
_NAMES = ("auto", *_METHODS, "natural")
