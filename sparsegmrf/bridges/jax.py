"""Sparse log densities, log determinants and solves for JAX, under `jit`, `grad` and `vmap`.

`pattern` is a SciPy sparse matrix, or what `prepare` made of one. `values` are its stored entries in canonical CSR
order, with both triangles, and each has its own gradient. The work runs on the CPU, and in 64 bits. Under `vmap`, one
call factors the whole batch, across the threads.

A J that is asymmetric by more than 1e-3 · √(JᵢᵢJⱼⱼ) is an error, or gives NaN under a transformation. With less, as in
a check by differences, `logpdf` and `logdet` take its symmetric part, and `solve` takes it as given.

Second derivatives of `solve` are exact. So are those of `logpdf` that are at least once by `x` or `mean`, except that
through `jax.lax.scan` the outer one can't be by the values. Any other raises `UnsupportedQueryError`.

``with sg.threads(k):`` applies to the calls that are traced inside the block. A function under `jit` is traced at its
first call, and keeps that count afterwards. NumPyro's chains may run in parallel, and those that share a pattern factor
it one at a time.

A batch's factors aren't kept, so the gradient of its `solve` factors it again. Under `vmap`, JAX's own part of `logpdf`
is slow for fields of over 10,000 nodes, so try `jax.lax.map` there too.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.extras import import_extra
from .._runtime.threads import requested_threads, threads
from ..errors import InvalidInputError
from ..gmrf.observations import LOG_TWO_PI
from ..solvers.interface import Solver
from . import _rules
from ._prepared import Prepared, require_symmetry

if TYPE_CHECKING:
    from jax import Array

jax = import_extra("jax", "jax", "The JAX bridge")
jnp = jax.numpy
buffer_callback = import_extra("jax.experimental.buffer_callback", "jax", "The JAX bridge").buffer_callback

from ._primitive import last_derivative  # noqa: E402

__all__ = ["Prepared", "logdet", "logpdf", "prepare", "solve"]

Pattern: TypeAlias = Prepared | sp.sparray | sp.spmatrix


def prepare(pattern: Pattern, solver: str | Solver = "auto") -> Prepared:
    """Analyse a pattern once, for all the calls that use it.

    Calls with the same values then also share one factor. A bare matrix is analysed for each call, which under `jit`
    means once.

    Parameters
    ----------
    pattern : SciPy sparse matrix or Prepared, shape (n, n)
        A symmetric pattern that stores the whole diagonal. Its values are ignored, and a `Prepared` is returned as it
        is.
    solver : str or Solver, default "auto"
        The solver that factors J, as for `sparsegmrf.GMRF`.

    Returns
    -------
    Prepared
        The pattern, to be passed to `logpdf`, `logdet` and `solve`.

    Examples
    --------
    >>> import scipy.sparse as sp
    >>> from sparsegmrf.bridges import jax as bridge
    >>> bridge.prepare(sp.csr_array([[2.0, -1.0], [-1.0, 1.0]]))
    Prepared(2 nodes, 4 entries)
    """
    return pattern if isinstance(pattern, Prepared) else Prepared(pattern, solver)


def logpdf(pattern: Pattern, values: ArrayLike, x: ArrayLike, mean: ArrayLike | None = None) -> "Array":
    """Evaluate the Gaussian log density ½ (ln det J − n ln 2π − (x − mean)ᵀ J (x − mean)).

    With its gradient it costs about three factorisations.

    Parameters
    ----------
    pattern : Prepared or SciPy sparse matrix, shape (n, n)
        Where J has entries.
    values : array_like of shape (entries,)
        J's stored entries, of both triangles, in canonical CSR order.
    x : array_like of shape (..., n)
        One point, or several along the leading axes.
    mean : float or array_like of shape (..., n), optional
        The mean. The default is 0.

    Returns
    -------
    jax.Array
        The log density of each point. It is −inf where J isn't positive definite.

    Examples
    --------
    >>> import jax, numpy as np, scipy.sparse as sp
    >>> from sparsegmrf.bridges import jax as bridge
    >>> jax.config.update("jax_enable_x64", True)
    >>> J = sp.csr_array([[2.0, -1.0], [-1.0, 1.0]])
    >>> jax.grad(lambda x: bridge.logpdf(J, J.data, x))(np.array([1.0, 3.0])).tolist()
    [1.0, -2.0]
    """
    pattern, entries = _checked(pattern, values)
    n = len(pattern._diagonal)
    points = _real(x, "x")
    centre = _real(0.0 if mean is None else mean, "mean")
    if points.shape[-1:] != (n,) or centre.shape[-1:] not in ((), (n,)):
        raise InvalidInputError(f"x and mean must have shape (..., {n}), not {points.shape} and {centre.shape}.")
    residual = points - centre
    energy = (residual[..., pattern.rows] * residual[..., pattern.columns]) @ entries
    return 0.5 * (_logdet(pattern, entries) - n * LOG_TWO_PI - energy)


def logdet(pattern: Pattern, values: ArrayLike) -> "Array":
    """Evaluate ln det J, whose gradient by the values is J⁻¹ at the stored entries.

    It costs a factorisation, and its gradient a selected inverse.

    Parameters
    ----------
    pattern : Prepared or SciPy sparse matrix, shape (n, n)
        Where J has entries.
    values : array_like of shape (entries,)
        J's stored entries, of both triangles, in canonical CSR order.

    Returns
    -------
    jax.Array
        The log determinant, as a scalar. It is NaN where J isn't positive definite.

    Examples
    --------
    >>> import jax, numpy as np, scipy.sparse as sp
    >>> from sparsegmrf.bridges import jax as bridge
    >>> jax.config.update("jax_enable_x64", True)
    >>> J = sp.csr_array([[2.0, -1.0], [-1.0, 1.0]])
    >>> np.asarray(jax.grad(lambda values: bridge.logdet(J, values))(J.data))
    array([1., 1., 1., 2.])
    """
    result = _logdet(*_checked(pattern, values))
    return jnp.where(result == -jnp.inf, jnp.nan, result)


def solve(pattern: Pattern, values: ArrayLike, b: ArrayLike) -> "Array":
    """Solve Jx = b, differentiably in both J and b.

    It costs a factorisation and a solve, and its gradient one more solve.

    Parameters
    ----------
    pattern : Prepared or SciPy sparse matrix, shape (n, n)
        Where J has entries.
    values : array_like of shape (entries,)
        J's stored entries, of both triangles, in canonical CSR order.
    b : array_like of shape (n,) or (n, k)
        The right-hand sides.

    Returns
    -------
    jax.Array
        J⁻¹b, in the shape of `b`. It is NaN where J isn't positive definite.

    Examples
    --------
    >>> import jax, numpy as np, scipy.sparse as sp
    >>> from sparsegmrf.bridges import jax as bridge
    >>> jax.config.update("jax_enable_x64", True)
    >>> J = sp.csr_array([[2.0, -1.0], [-1.0, 1.0]])
    >>> np.asarray(bridge.solve(J, J.data, [1.0, 1.0]))
    array([2., 3.])
    """
    prepared, entries = _checked(pattern, values)
    right_side = _real(b, "b")
    n = len(prepared._diagonal)
    if right_side.ndim not in (1, 2) or right_side.shape[0] != n:
        raise InvalidInputError(f"b must have shape ({n},) or ({n}, k), not {right_side.shape}.")

    def product(x: Any) -> Any:
        return jax.ops.segment_sum((entries * x[prepared.columns].T).T, prepared.rows, n, indices_are_sorted=True)

    def inverse(matrix: Any, _: Any, given: Any) -> Any:
        columns = given[:, None] if given.ndim == 1 else given
        return _call(_rules.solve, prepared, _like(columns.shape), matrix, columns).reshape(given.shape)

    fixed = jax.lax.stop_gradient(entries)
    transposed = fixed[prepared._mirror]
    return jax.lax.custom_linear_solve(product, right_side, partial(inverse, fixed), partial(inverse, transposed))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _logdet(pattern: Prepared, values: Any) -> Any:
    return _call(_rules.logdet, pattern, _like(()), last_derivative(values))


@_logdet.defjvp
def _logdet_jvp(pattern: Prepared, primals: Any, tangents: Any) -> tuple[Any, Any]:
    values = last_derivative(*primals)
    value, gradient = _call(_rules.logdet_and_gradient, pattern, (_like(()), _like(values.shape)), values)
    return value, gradient @ tangents[0]


def _call(function: Callable[..., Any], pattern: Prepared, shapes: Any, *arrays: Any) -> Any:
    """Under `vmap` the function gets the whole batch, with an axis of length 1 for each array that is not mapped."""
    # JAX calls back from threads of its own, which are outside the caller's `threads` block.
    count = requested_threads()

    def on_host(*given: Any) -> Any:
        # The buffers are JAX's, and live only as long as this call.
        copies = [np.asarray(array).copy() for array in given]
        with threads(count) if count else nullcontext():
            return jax.tree.map(np.asarray, function(pattern, *copies))

    def in_place(_: Any, outputs: Any, *given: Any) -> None:
        for output, result in zip(jax.tree.leaves(outputs), jax.tree.leaves(on_host(*given)), strict=True):
            np.asarray(output)[...] = result

    # On the CPU, `pure_callback` has large arguments copied by a pool of threads, all of which may be waiting for this
    # very call. `buffer_callback` copies nothing, but for that reason NumPy can't read an accelerator's buffers.
    return jax.lax.platform_dependent(
        *arrays,
        cpu=buffer_callback(in_place, shapes, vmap_method="expand_dims"),
        default=partial(jax.pure_callback, on_host, shapes, vmap_method="expand_dims"),
    )


def _like(shape: tuple[int, ...]) -> Any:
    return jax.ShapeDtypeStruct(shape, np.float64)


def _real(array: Any, name: str) -> Any:
    if jnp.iscomplexobj(array := jnp.asarray(array)):
        raise InvalidInputError(f"{name} must be real, but it is complex.")
    return array.astype(np.float64)


def _checked(pattern: Any, values: Any) -> tuple[Prepared, Any]:
    if not jax.config.jax_enable_x64:
        raise InvalidInputError(
            'The JAX bridge needs x64. At start-up, call jax.config.update("jax_enable_x64", True).'
        )
    pattern = prepare(pattern)
    values = _real(values, "values")
    if values.shape != pattern.rows.shape:
        raise InvalidInputError(
            f"values must have shape {pattern.rows.shape}, one for each stored entry of both triangles, not "
            f"{values.shape}. For several sets of values, use jax.vmap."
        )
    # Traced values can't be looked at. If they are asymmetric the result is NaN.
    if not isinstance(values, jax.core.Tracer):
        require_symmetry(pattern, np.asarray(values))
    return pattern, values
