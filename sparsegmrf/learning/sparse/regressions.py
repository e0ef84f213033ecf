"""Each node's least-squares regression on a few others, and the maximum likelihood that they give in closed form.

QR of the data keeps the digits that forming S would lose where columns are nearly collinear.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ..._base.arrays import Floats, Integers
from .correlations import Correlations
from .pattern import Pattern

# A batch of regressions holds about this many numbers.
_BATCH_NUMBERS = 2**20
# Each node's QR costs the square of its parents for each row, so larger cliques are left to Newton's method.
_MOST_PARENTS = 100
# A regression is exact to working precision if it leaves less than this share of the variance.
_EXACT = 1e-12


def decomposable_maximum(correlations: Correlations, pattern: Pattern) -> Floats | None:
    """J's values, if `_perfect_parents` finds an order and no regression is exact.

    The likelihood is then a product of each node's regression on its parents, so J = (I − B)ᵀ V⁻¹ (I − B), for their
    coefficients B and residual variances V.
    """
    parents = _perfect_parents(pattern)
    if parents is None or np.diff(parents.indptr).max() >= correlations.samples - 1:
        return None
    coefficients = parents.copy()
    deviations = np.empty(pattern.n)
    for nodes, places, R in _triangles(correlations, parents, np.arange(pattern.n)):
        if (np.diagonal(R, axis1=1, axis2=2) ** 2).min() < _EXACT:
            return None
        coefficients.data[places] = np.linalg.solve(R[:, :-1, :-1], R[:, :-1, -1:])[:, :, 0]
        deviations[nodes] = R[:, -1, -1]
    root = sp.diags_array(1 / deviations) @ (sp.eye_array(pattern.n) - coefficients)
    return pattern.values_of(sp.csr_array(root.T @ root))


def exactly_related(correlations: Correlations, pattern: Pattern, nodes: Integers) -> Integers:
    """The largest subset of the nodes in which each is a linear function of its neighbours in that subset.

    A semidefinite D on the graph with tr(SD) = 0 has such a relation in each of its rows. So if there are none, the
    likelihood of these nodes has a maximum.
    """
    graph = pattern.sparse(pattern.counts - 1)
    while len(nodes):
        neighbours = graph[nodes][:, nodes]
        # So many centred columns are sure to be dependent.
        is_exact = np.diff(neighbours.indptr) >= correlations.samples - 1
        part = Correlations(correlations.unit_rows[nodes])
        for batch, _, R in _triangles(part, neighbours, np.flatnonzero(~is_exact)):
            is_exact[batch] = R[:, -1, -1] ** 2 < _EXACT
        if is_exact.all():
            break
        nodes = nodes[is_exact]
    return nodes


def _perfect_parents(pattern: Pattern) -> sp.csr_array | None:
    """Each node's earlier neighbours, in an order that makes them a clique.

    Only the given order and a breadth-first one are tried. They suit trees, bands and chains of cliques.
    """
    graph = pattern.sparse(pattern.counts)
    first = pattern.rows[pattern.n :]
    second = pattern.columns[pattern.n :]
    breadth_first = reverse_cuthill_mckee(graph, symmetric_mode=True)[::-1]
    for ranks in (np.arange(pattern.n), np.argsort(breadth_first)):
        children = np.where(ranks[first] > ranks[second], first, second)
        parents = sp.csr_array((np.ones(pattern.edges), (children, first + second - children)), shape=graph.shape)
        if np.diff(parents.indptr).max() <= _MOST_PARENTS and (graph + parents.T @ parents).nnz == graph.nnz:
            return parents
    return None


def _triangles(
    correlations: Correlations, predictors: sp.csr_array, nodes: Integers
) -> Iterator[tuple[Integers, Integers, Floats]]:
    """Batches of nodes, their places in `predictors`, and the R of each one's predictors followed by itself."""
    counts = np.diff(predictors.indptr)[nodes]
    for count in np.unique(counts):
        alike = nodes[counts == count]
        size = max(1, _BATCH_NUMBERS // (correlations.samples * (int(count) + 1)))
        for start in range(0, len(alike), size):
            batch = alike[start : start + size]
            places = predictors.indptr[batch, None] + np.arange(count)
            data = correlations.unit_rows[np.column_stack([predictors.indices[places], batch])]
            yield batch, places, np.asarray(np.linalg.qr(data.transpose(0, 2, 1), mode="r"))
