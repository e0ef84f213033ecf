"""Correlations: the partial ones, which are J's entries, and the marginal ones, which are its inverse's."""

from numbers import Real

import numpy as np
import scipy.sparse as sp

from .._base.matrix import Symmetric
from .._base.vector_labels import VectorLabels
from .._runtime.blas_threads import single_threaded_blas
from ..errors import ConvergenceError, InvalidInputError
from ..gmrf.precision import Precision
from ..solvers.interface import batches
from ..solvers.lanczos import recurrence, ritz_pair
from .nodes import blocks_of, edges_of, node_matrix
from .precision import MatrixOrField, markov_precision, precision_of
from .separation import NodeSet, node_sets

_MOST_STEPS = 100_000


def partial_correlations(J: MatrixOrField) -> sp.csr_array:
    """The correlation of each pair of nodes given all the others, which is −Jᵢⱼ / √(JᵢᵢJⱼⱼ).

    It costs one pass over J. For vector nodes, it gives the correlation of each pair of entries.

    Parameters
    ----------
    J : GMRF, sparse matrix or array_like
        A field, whose nodes are its labels, or a symmetric matrix, whose nodes are its positions.

    Returns
    -------
    scipy.sparse.csr_array, shape (n, n)
        The partial correlations in node order, with ones on the diagonal.

    Raises
    ------
    UnsupportedQueryError
        If the field has constraints, under which J's zeros don't mean independence.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.graph.partial_correlations([[4, -1], [-1, 1]]).toarray()
    array([[1. , 0.5],
           [0.5, 1. ]])
    """
    result = _off_diagonal(markov_precision(J, names_nodes=False)).plus_diagonal(1.0).csr().copy()
    result.eliminate_zeros()
    return result


def walk_radius(J: MatrixOrField, tol: float = 1e-7) -> float:
    """The spectral radius of the absolute partial correlations between distinct nodes.

    Below 1, J is walk-summable: it is definite, and plain belief propagation converges on any schedule.
    The radius is found by the Lanczos method, at one product with J a step. It takes tens of steps, and thousands on a
    large lattice.

    Between vector nodes, the size of the partial correlation is the greatest of any two combinations of their entries.
    That is the spectral norm of Lᵢ⁻¹JᵢⱼLⱼ⁻ᵀ, where Jᵢᵢ = LᵢLᵢᵀ.

    Parameters
    ----------
    J : GMRF, sparse matrix or array_like
        A field, whose nodes are its labels, or a symmetric matrix, whose nodes are its positions.
    tol : float, default 1e-7
        A bound on the relative error. The error is near rounding level unless the largest eigenvalues lie very close
        together, as on a large lattice.

    Returns
    -------
    float
        The radius, which is 0 if J has no edges.

    Raises
    ------
    ConvergenceError
        If about 100,000 steps don't reach `tol`.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> round(sg.graph.walk_radius([[1, 0.6, 0.6], [0.6, 1, 0.6], [0.6, 0.6, 1]]), 12)
    1.2
    """
    _check_tolerance(tol, 1e-14)
    precision = precision_of(J, names_nodes=False)
    is_vector = isinstance(precision.labels, VectorLabels)
    correlations = _canonical_correlations(precision) if is_vector else abs(_off_diagonal(precision).csr())
    if not correlations.data.any():
        return 0.0
    # Lanczos squares the entries, which could overflow or vanish.
    largest = float(correlations.data.max())
    correlations.data /= largest
    coefficients = []
    residuals = []
    next_check = 20
    # The leading eigenvector has no negative entry, so this start can't miss it.
    for _, diagonal, beside in recurrence(correlations, np.sqrt(correlations.sum(axis=1))):
        coefficients.append((diagonal, beside))
        if len(coefficients) == next_check:
            radius, weights = ritz_pair(coefficients, len(coefficients) - 1)
            residuals.append(beside * abs(weights[-1]) / radius)
            if residuals[-1] <= tol:
                break
            if next_check > _MOST_STEPS:
                message = (
                    f"The walk radius is about {largest * radius:.9g}, but only to {residuals[-1]:.1e}. Raise tol."
                )
                raise ConvergenceError(message, residuals)
            next_check += 5 + next_check // 20
    return largest * ritz_pair(coefficients, len(coefficients) - 1)[0]


def marginally_independent(J: MatrixOrField, a: NodeSet, b: NodeSet, tol: float = 1e-8) -> bool:
    """Whether two sets of nodes are independent with nothing given.

    That is a question about Σ = J⁻¹, so it takes a factorisation, and a solve for each node of the smaller set.

    Parameters
    ----------
    J : GMRF, sparse matrix or array_like
        A field, whose nodes are its labels, or a symmetric matrix, whose nodes are its positions.
    a, b : list, set or mask of nodes, or one node
        The two sets of nodes, which must not overlap.
    tol : float, default 1e-8
        The largest size of a correlation that still counts as zero.

    Returns
    -------
    bool
        True if every correlation between a node of a and a node of b is at most `tol` in size.

    Raises
    ------
    UnsupportedQueryError
        If the field has constraints, under which J's zeros don't mean independence.

    Examples
    --------
    The parents 0 and 2 of a collider are independent, though J joins them.

    >>> import sparsegmrf as sg
    >>> collider = [[2, -1, 1], [-1, 1, -1], [1, -1, 2]]
    >>> sg.graph.marginally_independent(collider, [0], [2]), sg.graph.separated(collider, [0], [2])
    (True, False)
    """
    _check_tolerance(tol, 0.0)
    precision = markov_precision(J).exact()
    few, many = sorted(node_sets(precision.labels, a=a, b=b), key=len)
    n = precision.matrix.n
    std = np.sqrt(precision.linear_variances(sp.eye_array(n, format="csr")[many]))
    for batch in batches(len(few), n):
        columns = precision.covariance_columns(few[batch])
        own = np.sqrt(columns[few[batch], np.arange(columns.shape[1])])
        if (np.abs(columns[many]) > tol * np.outer(std, own)).any():
            return False
    return True


def _off_diagonal(precision: Precision) -> Symmetric:
    """The partial correlations on J's pattern, with zeros on the diagonal."""
    matrix = precision.matrix
    diagonal = matrix.diagonal()
    rows = matrix.rows()
    if not (diagonal > 0).all():
        node = int(np.argmin(diagonal > 0))
        raise InvalidInputError(
            f"Partial correlations need a positive diagonal, but J has {diagonal[node]} at node "
            f"{precision.labels.name(node)}."
        )
    root = np.sqrt(diagonal)
    return matrix.with_data(np.where(rows == matrix.indices, 0.0, -matrix.data / (root[rows] * root[matrix.indices])))


def _canonical_correlations(precision: Precision) -> sp.csr_array:
    """The greatest partial correlation between the entries of each two vector nodes."""
    names = precision.labels.node_names
    every = np.arange(len(names))
    u, v = edges_of(node_matrix(precision))
    # For the nodes of each size d, a stack of matrices T with TᵀJᵢᵢT = I, and each node's place in its stack.
    whiteners = {}
    place = np.empty(len(names), np.int64)
    norms = np.empty(len(u))
    with single_threaded_blas():
        for nodes, own in blocks_of(precision, every, every):
            scale = np.sqrt(np.abs(own.diagonal(axis1=1, axis2=2)))[:, :, None]
            scale[scale == 0] = 1.0
            values, vectors = np.linalg.eigh(own / scale / scale.mT)
            if (values[:, 0] <= 0).any():
                raise InvalidInputError(
                    "Partial correlations need each node's own block of J to be positive definite, but that of node "
                    f"{names.name(nodes[np.argmax(values[:, 0] <= 0)])} isn't."
                )
            whiteners[own.shape[1]] = vectors / np.sqrt(values)[:, None, :] / scale
            place[nodes] = np.arange(len(nodes))
        for pairs, couplings in blocks_of(precision, u, v):
            left = whiteners[couplings.shape[1]][place[u[pairs]]]
            right = whiteners[couplings.shape[2]][place[v[pairs]]]
            norms[pairs] = np.linalg.matrix_norm(left.mT @ couplings @ right, ord=2)
    upper = sp.csr_array((norms, (u, v)), shape=(len(names), len(names)))
    return upper + upper.T


def _check_tolerance(tol: float, least: float) -> None:
    if not (isinstance(tol, Real) and least <= tol < 1):
        raise InvalidInputError(f"tol must be at least {least:g} and less than 1, not {tol!r}.")
