"""Sparse log densities, log determinants and solves for JAX, under `jit`, `grad` and `vmap`.

`pattern` is a SciPy sparse matrix, or what `prepare` made of one. `values` are its stored entries in canonical CSR
order, with both triangles, and each has its own gradient. The work runs on the CPU, and in 64 bits.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from .._base.extras import import_extra
from .._runtime.threads import requested_threads, threads
from ..errors import InvalidInputError
from ..gmrf.observations import LOG_TWO_PI
from ..solvers.interface import Solver
from . import _rule
from ._rule import Prepared

jax = import_extra("jax", "jax", "The JAX bridge")
jnp = jax.numpy
buffer_callback = import_extra("jax.experimental.buffer_callback", "jax", "The JAX bridge").buffer_callback

__all__ = ["Prepared", "logdet", "logpdf", "prepare", "solve"]


def prepare(pattern: Any, solver: str | Solver = "auto") -> Prepared:
    """A pattern that is analysed once for all calls, and whose last factor serves every call with the same values.

    A bare matrix is analysed for each call, which under `jit` means once.
    """
    return pattern if isinstance(pattern, Prepared) else Prepared(pattern, solver)


def logpdf(pattern: Any, values: Any, x: Any, mean: Any = None) -> Any:
    """½ (ln det J − n ln 2π − (x − mean)ᵀ J (x − mean)), for x of shape (..., n).

    It is −inf where J isn't positive definite. With its gradient it costs about three factorisations.
    """
    pattern, values = _checked(pattern, values)
    n = len(pattern._diagonal)
    x, mean = _real(x, "x"), _real(0.0 if mean is None else mean, "mean")
    if x.shape[-1:] != (n,) or mean.shape[-1:] not in ((), (n,)):
        raise InvalidInputError(f"x and mean must have shape (..., {n}), not {x.shape} and {mean.shape}.")
    residual = x - mean
    energy = (residual[..., pattern.rows] * residual[..., pattern.columns]) @ values
    return 0.5 * (_logdet(pattern, values) - n * LOG_TWO_PI - energy)


def logdet(pattern: Any, values: Any) -> Any:
    """ln det J, whose gradient is J⁻¹ at the stored entries. It is NaN where J isn't positive definite."""
    result = _logdet(*_checked(pattern, values))
    return jnp.where(result == -jnp.inf, jnp.nan, result)


def solve(pattern: Any, values: Any, b: Any) -> Any:
    """J⁻¹b, for b of shape (n,) or (n, k). It is NaN where J isn't positive definite."""
    (pattern, values), b = _checked(pattern, values), _real(b, "b")
    n = len(pattern._diagonal)
    if b.ndim not in (1, 2) or b.shape[0] != n:
        raise InvalidInputError(f"b must have shape ({n},) or ({n}, k), not {b.shape}.")

    def product(x: Any) -> Any:
        return jax.ops.segment_sum((values * x[pattern.columns].T).T, pattern.rows, n, indices_are_sorted=True)

    def inverse(entries: Any, _: Any, given: Any) -> Any:
        return _call(_rule.solve, pattern, _like(given.shape), entries, given)

    fixed = jax.lax.stop_gradient(values)
    return jax.lax.custom_linear_solve(product, b, partial(inverse, fixed), partial(inverse, fixed[pattern._mirror]))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _logdet(pattern: Prepared, values: Any) -> Any:
    return _call(_rule.logdet, pattern, _like(()), values)


@_logdet.defjvp
def _logdet_with_change(pattern: Prepared, primals: Any, tangents: Any) -> tuple[Any, Any]:
    value, gradient = _call(_rule.logdet_and_gradient, pattern, (_like(()), _like(primals[0].shape)), *primals)
    return value, gradient @ tangents[0]


def _call(function: Callable[..., Any], pattern: Prepared, shapes: Any, *arrays: Any) -> Any:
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
        cpu=buffer_callback(in_place, shapes, vmap_method="sequential"),
        default=partial(jax.pure_callback, on_host, shapes, vmap_method="sequential"),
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
    pattern, values = prepare(pattern), _real(values, "values")
    if values.shape != pattern.rows.shape:
        raise InvalidInputError(
            f"values must have shape {pattern.rows.shape}, one for each stored entry of both triangles, not "
            f"{values.shape}. For several sets of values, use jax.vmap."
        )
    # Traced values can't be looked at. If they are lopsided the result is NaN.
    if not isinstance(values, jax.core.Tracer):
        _rule.require_symmetry(pattern, np.asarray(values))
    return pattern, values
