"""The noise arguments of `GMRF.observe`, and the observations that they make of the values.

Correlated noise with the precision W = RᵀR is independent noise of unit variance on Ry = RAx + noise.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.arrays import Floats, as_floats, require
from .._base.labels import as_labels
from .._base.matrix import MatrixLike, Symmetric
from .._native.limits import DENSE_LIMIT
from .._native.symmetry import checked_symmetric
from .._runtime.accuracy import collect_accuracy_warnings, warn_if_inaccurate
from ..errors import InvalidInputError, NotPositiveDefiniteError
from ..solvers.choice import Automatic
from ..solvers.dense import DenseDecomposition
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


def _correlated(values: Values, given: Any) -> tuple[Observations, Gram] | None:
    count = len(values.y)
    if (shape := given.shape if sp.issparse(given) else np.shape(given)) != (count, count):
        raise InvalidInputError(
            f"{_NAME} must have a row and a column for each of the {count} values, but its shape is {shape}."
        )
    W = checked_symmetric(given, _NAME)
    values.require_order(given, _NAME)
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
