"""An identity that JAX can't differentiate, for the JAX bridge.

A `custom_jvp` would do outside loops, but JAX drops such rules from the body of a `scan` that it differentiates.
"""

from typing import Any

from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ._refusals import no_second_derivative

_primitive = Primitive("sparsegmrf_last_derivative")


def last_derivative(values: Any) -> Any:
    """The values, unchanged. Any further derivative by them raises our own error."""
    return _primitive.bind(values)


def _refuse(primals: Any, tangents: Any) -> Any:
    raise no_second_derivative()


_primitive.def_impl(lambda values: values)
_primitive.def_abstract_eval(lambda values: values)
mlir.register_lowering(_primitive, lambda _, values: [values])
batching.primitive_batchers[_primitive] = lambda arguments, axes: (last_derivative(*arguments), axes[0])
ad.primitive_jvps[_primitive] = _refuse
