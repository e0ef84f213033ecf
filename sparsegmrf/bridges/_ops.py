"""The two PyTensor operations behind the PyMC bridge."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.tensor.blockwise import Blockwise

from ..errors import InvalidInputError
from ..models import Model
from ._density import model_logpdf
from ._reflection import Reflection
from ._refusals import no_second_derivative


class _Op(Op):
    # PyTensor 2 calls it by this name, at which PyTensor 3 warns.
    if not hasattr(Op, "pullback"):

        def L_op(self, *arguments: Any) -> Any:
            return self.pullback(*arguments)


class Density(_Op):
    """From x and the hyperparameters to the log density and its gradient by each, which share one factor."""

    def __init__(self, model: Model) -> None:
        self.model = model
        kinds = model.hyperparameters.values()
        inputs = ",".join(["(n)", *(f"(k{k})" if kind.size else "()" for k, kind in enumerate(kinds))])
        self.gufunc_signature = f"{inputs}->(),{inputs}"

    def make_node(self, *inputs: Any) -> Any:
        tensors = [pt.as_tensor(given).astype("float64") for given in inputs]
        return Apply(self, tensors, [pt.dscalar(), *(tensor.type() for tensor in tensors)])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [(), *arguments[-1]]

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        x, *numbers = inputs
        names = self.model.hyperparameters
        if len(x) != self.model.n:
            raise InvalidInputError(
                f"The value must have one number for each of the {self.model.n} nodes, not {len(x)}."
            )
        value, by_x, gradient = model_logpdf(self.model, dict(zip(names, numbers, strict=True)), x)
        for output, found in zip(outputs, [value, by_x, *(gradient[name] for name in names)], strict=True):
            output[0] = np.asarray(found, np.float64)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        if any(not isinstance(given.type, DisconnectedType) for given in cotangents[1:]):
            raise no_second_derivative("a Field's density")
        return [cotangents[0] * gradient for gradient in outputs[1:]]


class Reflect(_Op):
    """Applies a `Reflection`, which is its own transpose and so also pulls gradients back."""

    def __init__(self, reflection: Reflection) -> None:
        self.reflection = reflection

    def make_node(self, x: Any) -> Any:
        x = pt.as_tensor(x).astype("float64")
        return Apply(self, [x], [x.type()])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return arguments[-1]

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = self.reflection(inputs[0])

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [self(cotangents[0])]


def blockwise(density: Density) -> Any:
    """A function that applies the density, and loops over the leading axes if there are any."""

    def call(*inputs: Any) -> Any:
        cores = [1, *(int(bool(kind.size)) for kind in density.model.hyperparameters.values())]
        batched = any(given.ndim > core for given, core in zip(inputs, cores, strict=True))
        return (Blockwise(density) if batched else density)(*inputs)

    return call
