"""The autograd functions behind the PyTorch bridge. Their tensors are float64 and on the CPU.

Each derivative is made of these same functions, so the transformations of `torch.func` can go on through it. A backward
pass may start inside `torch.compile`, which must be kept from translating the calls of NumPy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._base.arrays import Floats, Integers
from ..errors import UnsupportedQueryError
from . import _rules
from ._prepared import Prepared
from ._refusals import no_second_derivative, require_members


def product(pattern: Prepared, values: Tensor, x: Tensor) -> Tensor:
    """Jx along the last axis, in PyTorch's own operations, which have every derivative."""
    terms = values * _take(x, pattern.columns)
    return terms.new_zeros(*terms.shape[:-1], x.shape[-1]).scatter_add(-1, _index(pattern.rows, terms), terms)


class LogDeterminant(torch.autograd.Function):
    """ln det J and, if it is `wanted`, its gradient, since a batch's factors aren't kept for the backward pass."""

    @staticmethod
    def forward(pattern: Prepared, values: Tensor, strict: bool, wanted: bool) -> tuple[Tensor, Tensor | None]:
        def work(given: Floats) -> tuple[Floats, Floats | None]:
            found = _rules.logdet_and_gradient(pattern, given) if wanted else (_rules.logdet(pattern, given), None)
            if strict:
                require_members(pattern, given, ~np.isfinite(found[0]))
            return found

        return _on_arrays(work, values)

    @staticmethod
    def setup_context(context: Any, inputs: Any, outputs: Any) -> None:
        context.pattern, values, _, wanted = inputs
        context.set_materialize_grads(False)
        if wanted:
            context.mark_non_differentiable(outputs[1])
        context.save_for_backward(values, outputs[1])
        context.save_for_forward(values, outputs[1])

    @staticmethod
    @torch.compiler.disable
    def backward(context: Any, cotangent: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
        if cotangent is None:
            return None, None, None, None
        covariances = _Covariances.apply(context.pattern, *context.saved_tensors)
        return None, cotangent[..., None] * covariances, None, None

    @staticmethod
    def jvp(context: Any, _: None, tangent: Tensor, *options: None) -> tuple[Tensor, None]:
        covariances = _Covariances.apply(context.pattern, *context.saved_tensors)
        return _LastForward.apply((covariances * tangent).sum(-1), tangent), None

    @staticmethod
    def vmap(_: Any, axes: Any, pattern: Prepared, values: Tensor, strict: bool, wanted: bool) -> Any:
        # A mapped tensor hides that it requires a gradient.
        wanted = wanted or needs_gradient(values)
        return LogDeterminant.apply(pattern, values.movedim(axes[1], 0), strict, wanted), (0, 0 if wanted else None)


class Solve(torch.autograd.Function):
    """J⁻¹b, for b of shape (..., n, k)."""

    @staticmethod
    def forward(pattern: Prepared, values: Tensor, b: Tensor, strict: bool) -> Tensor:
        def work(given: Floats, right_side: Floats) -> tuple[Floats]:
            x = _rules.solve(pattern, given, right_side)
            if strict and np.isnan(x[..., :1, :]).any():
                failed = np.isnan(x[..., 0, :]) & np.isfinite(right_side).all(axis=-2)
                members = torch.from_numpy(failed).sum(-1).sum_to_size(given.shape[:-1])
                require_members(pattern, given, members.numpy() > 0)
            return (x,)

        return _on_arrays(work, values, b)[0]

    @staticmethod
    def setup_context(context: Any, inputs: Any, x: Tensor) -> None:
        context.pattern, values, b, _ = inputs
        context.b_shape = b.shape
        context.set_materialize_grads(False)
        context.save_for_backward(values, x)
        context.save_for_forward(values, x)

    @staticmethod
    @torch.compiler.disable
    def backward(context: Any, cotangent: Tensor | None) -> tuple[Tensor | None, ...]:
        if cotangent is None:
            return None, None, None, None
        pattern = context.pattern
        values, x = context.saved_tensors
        by_b = Solve.apply(pattern, _take(values, pattern._mirror), cotangent, False)
        by_values = None
        if context.needs_input_grad[1]:
            products = _take(by_b.mT, pattern.rows) * _take(x.mT, pattern.columns)
            by_values = -products.sum(-2).sum_to_size(values.shape)
        return None, by_values, by_b.sum_to_size(context.b_shape), None

    @staticmethod
    def jvp(context: Any, _: None, of_values: Tensor | None, of_b: Tensor | None, strict: None) -> Tensor:
        pattern = context.pattern
        values, x = context.saved_tensors
        if of_values is None:
            return Solve.apply(pattern, values, of_b, False)
        change = -product(pattern, of_values[..., None, :], x.mT).mT
        if of_b is not None:
            change = change + of_b
        return Solve.apply(pattern, values, _LastForward.apply(change, x, of_values, of_b), False)

    @staticmethod
    def vmap(_: Any, axes: Any, pattern: Prepared, values: Tensor, b: Tensor, strict: bool) -> Any:
        _, of_values, of_b, _ = axes
        batch_axes = max(values.ndim - 1 - (of_values is not None), b.ndim - 2 - (of_b is not None))
        values = _mapped_first(values, of_values, batch_axes + 1)
        return Solve.apply(pattern, values, _mapped_first(b, of_b, batch_axes + 2), strict), 0


class _Covariances(torch.autograd.Function):
    """J⁻¹ at the stored entries, which may be `known`. As a plain tensor it would have a silent derivative of zero."""

    @staticmethod
    def forward(pattern: Prepared, values: Tensor, known: Tensor | None) -> Tensor:
        if known is None:
            return LogDeterminant.forward(pattern, values, False, True)[1]
        return known.detach()

    @staticmethod
    def setup_context(*_: Any) -> None:
        pass

    @staticmethod
    def backward(*_: Any) -> None:
        raise no_second_derivative()

    jvp = backward

    @staticmethod
    def vmap(_: Any, axes: Any, pattern: Prepared, values: Tensor, known: Tensor | None) -> Any:
        known = None if known is None else known.movedim(axes[2], 0)
        return _Covariances.apply(pattern, values.movedim(axes[1], 0), known), 0


class _LastForward(torch.autograd.Function):
    """A tangent, unchanged. It raises if an outer forward mode varies the `sources` from which it was computed.

    PyTorch hides the operations inside a `jvp` method from that mode, which would take their derivatives for zero.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(tangent: Tensor, *sources: Tensor | None) -> Tensor:
        return tangent.clone()

    @staticmethod
    def setup_context(context: Any, inputs: Any, _: Tensor) -> None:
        context.sources = len(inputs) - 1

    @staticmethod
    def backward(context: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        return cotangent, *[None] * context.sources

    @staticmethod
    def jvp(*_: Any) -> None:
        raise UnsupportedQueryError(
            "The bridge has no second derivative by the values in forward mode over forward mode. "
            "For solve, use torch.func.hessian or jacrev. ln det J has none in any mode."
        )


def needs_gradient(values: Tensor) -> bool:
    return values.requires_grad and torch.is_grad_enabled()


def _on_arrays(work: Callable[..., tuple[Floats | None, ...]], *tensors: Tensor) -> Any:
    results = work(*(tensor.numpy(force=True) for tensor in tensors))
    return tuple(None if result is None else torch.from_numpy(result) for result in results)


def _take(x: Tensor, positions: Integers) -> Tensor:
    # On the last axis this is quicker than `index_select`, forwards and backwards.
    return x.gather(-1, _index(positions, x))


def _index(positions: Integers, x: Tensor) -> Tensor:
    return torch.from_numpy(positions.astype(np.int64)).expand(*x.shape[:-1], -1)


def _mapped_first(x: Tensor, axis: int | None, others: int) -> Tensor:
    """x with its mapped axis first and `others` axes after that, so that it broadcasts as it did within the map."""
    if axis is None:
        return x
    return x.movedim(axis, 0)[(slice(None), *[None] * (others + 1 - x.ndim))]
