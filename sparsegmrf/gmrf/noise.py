"""The noise arguments of `GMRF.observe`, and the observations that they make of the values.

Correlated noise with the precision W = RᵀR is independent noise of unit variance on Ry = RAx + noise.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.arrays import Floats, as_floats, require
from .._base.labels import as_labels
from .._base.matrix import MatrixLike, Symmetric
from .._base.warn import warn_ambiguous
from .._native.limits import DENSE_LIMIT
from .._native.symmetry import checked_symmetric
from .._runtime.accuracy import collect_accuracy_warnings, warn_if_inaccurate
from ..errors import InvalidInputError, NotPositiveDefiniteError
from ..solvers.choice import Automatic
from ..solvers.dense import DenseDecomposition
from ..solvers.diagnostics.decomposition import SAFE
from ..solvers.diagnostics.witness import decompose_definite
from ..solvers.supernodal.factor import cholesky
from .observations import LOG_TWO_PI, Gram, Observations, Values
from .precision import Precision
from .schur import schur_complement

_NAME = "noise_precision"
_NAMED_ROWS = 3


def with_noise(
    values: Values, noise_variance: ArrayLike | None, noise_precision: MatrixLike | None
) -> tuple[Observations, Gram] | None:
    """The likelihood of the values that aren't missing, and what it adds to J. If all are missing, return None."""
    if noise_variance is None and noise_precision is None:
        raise InvalidInputError("Give noise_variance or noise_precision. For values without noise, use condition.")
    if noise_variance is not None and noise_precision is not None:
        raise InvalidInputError("Give either noise_variance or noise_precision, not both.")
    seen = ~np.isnan(values.y)
    # With a smaller variance, 1 / variance or y / variance overflows.
    least = np.finfo(float).tiny * np.maximum(np.abs(values.y), 1.0)
    if noise_variance is not None:
        variance = values.vector(noise_variance, "noise_variance")
        rule = "positive (for values without noise, use condition)"
        require((variance >= least) | ~seen, variance, "noise_variance", rule, values.owner)
        if _is_block_and_table(values, noise_variance):
            warn_ambiguous(
                "noise_variance is read as a row of variances for each node, but it might be one node's covariance "
                "matrix. Pass it flattened for the first, or its inverse as noise_precision=W[None] for the second."
            )
    elif _dimensions(noise_precision) < 2:
        precision = values.vector(_dense(noise_precision), _NAME)
        is_usable = (precision >= np.finfo(float).tiny) & (precision <= 1 / least)
        require(
            is_usable | ~seen, precision, _NAME, "positive (for a value without weight, put NaN in y)", values.owner
        )
        variance = 1 / np.where(seen, precision, 1.0)
    else:
        return _correlated(values, noise_precision)
    if not seen.any():
        return None
    A = values.A if seen.all() else values.A[seen]
    observations = Observations.gaussian(A, values.y[seen], variance[seen])
    return observations, Gram(A, observations.weight)


def _dimensions(given: Any) -> int:
    return int(given.ndim if sp.issparse(given) else as_floats(given, _NAME).ndim)


def _dense(given: Any) -> Any:
    return given.toarray() if sp.issparse(given) else given


def _is_block_and_table(values: Values, given: Any) -> bool:
    """Whether an argument for d nodes of size d is sound both as one block for all and as a row for each."""
    size = math.isqrt(len(values.y))
    if not 1 < size * size == len(values.y) or not values.is_by_node(size) or np.shape(given) != (size, size):
        return False
    table = as_floats(_dense(given), _NAME)
    if not (np.isfinite(table).all() and (table > 0).all() and np.allclose(table, table.T, atol=0)):
        return False
    root = np.sqrt(table.diagonal())
    return bool(np.linalg.eigvalsh(table / root / root[:, None])[0] > SAFE)


def _noise_matrix(values: Values, given: Any) -> Symmetric:
    """W, from the whole matrix, or from one block for all the vector nodes or for each."""
    count = len(values.y)
    shape = np.shape(given)
    if shape == (count, count):
        W = _checked_whole(given)
        values.require_order(given, _NAME)
        return W
    size = shape[-1]
    if not values.is_by_node(size) or shape not in ((size, size), (1, size, size), (count // size, size, size)):
        raise InvalidInputError(
            f"{_NAME} must have a row and a column for each of the {count} values, but its shape is {shape}. "
            "For the values at k vector nodes of one size d, it may also have the shape (d, d) or (k, d, d)."
        )
    if _is_block_and_table(values, given):
        warn_ambiguous(
            f"{_NAME} is read as one block for all the nodes, but it might be a row of precisions for each. "
            "Pass it as W[None] for the first, or flattened for the second."
        )
    values.require_columns(given, _NAME)
    # The blocks keep their type, since single precision may be less symmetric.
    stack = np.asarray(_dense(given))
    if stack.dtype != np.float32:
        stack = as_floats(stack, _NAME)
    nodes = np.arange(count // size + 1)
    blocks = np.broadcast_to(stack, (count // size, size, size)).copy()
    whole = sp.bsr_array((blocks, nodes[:-1], nodes), shape=(count, count)).tocsr()
    return checked_symmetric(whole, _NAME, values.owner)


def _checked_whole(given: Any) -> Symmetric:
    try:
        return checked_symmetric(given, _NAME)
    except InvalidInputError as error:
        if "one triangle" in str(error):
            error.args = (f"{error} But if it is a square root R of the precision, pass R.T @ R.",)
        raise


def _correlated(values: Values, given: Any) -> tuple[Observations, Gram] | None:
    count = len(values.y)
    W = _noise_matrix(values, given)
    seen = np.flatnonzero(~np.isnan(values.y))
    with _explained(values):
        root, logdet = _root(W)
    if not len(seen):
        return None
    if len(seen) < count:
        # The noise of the missing values is integrated out. Dropping their rows of W would condition on it.
        with collect_accuracy_warnings():
            W = schur_complement(Precision(W, as_labels(count), Automatic()), seen)
            root, logdet = _root(W)
    A = values.A[seen]
    constant = 0.5 * (logdet - len(seen) * LOG_TWO_PI)
    whitened = sp.csr_array(root @ A)
    whitened.sort_indices()
    observations = Observations(whitened, root @ values.y[seen], np.ones(len(seen)), np.zeros(len(seen)), constant)
    # J gets W itself, as R's fill would leave rounding errors where J has zeros.
    return observations, Gram(A, W.csr())


def _root(W: Symmetric) -> tuple[sp.csr_array, float]:
    """R with W = RᵀR, and ln det W."""
    if W.n <= DENSE_LIMIT:
        dense = DenseDecomposition(W)
        warn_if_inaccurate(decompose_definite(W, dense))
        return sp.csr_array(dense.lower().T), 2 * float(np.log(dense.pivots()).sum())
    factor = cholesky(W)
    upper = factor.L.T
    return sp.csr_array(
        (upper.data, factor.permutation[upper.indices], upper.indptr), shape=upper.shape
    ), factor.logdet()


@contextmanager
def _explained(values: Values) -> Iterator[None]:
    """Within the block, errors and warnings about the matrix that is factored speak of the noise, and not of J."""
    try:
        with collect_accuracy_warnings() as errors:
            yield
    except NotPositiveDefiniteError as error:
        fault = "indefinite" if error.kind == "indefinite" else "singular"
        raise InvalidInputError(
            f"{_NAME} must be positive definite, but it is {fault}, along a direction that is largest at the values "
            f"of {_largest(error.witness, values)}."
        ) from error
    warn_if_inaccurate(max(errors, default=0.0), f"The cause is {_NAME}, which is nearly singular.")


def _largest(witness: Floats, values: Values) -> str:
    ranking = np.argsort(-np.abs(witness), kind="stable")[:_NAMED_ROWS]
    return ", ".join(values.owner(int(k)) for k in ranking if witness[k])
