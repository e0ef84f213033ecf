"""Any of our models as a PyMC distribution."""

from typing import Any

import numpy as np

from .._base.extras import import_extra
from ..errors import InvalidInputError, NotPositiveDefiniteError, UnsupportedQueryError
from ..models import Model
from ..models.hyperparameter import flattened
from ._reflection import Reflection

pm = import_extra("pymc", "pymc", "The PyMC bridge")

import pytensor.tensor as pt  # noqa: E402
from pymc.distributions.shape_utils import rv_size_is_none  # noqa: E402
from pymc.logprob.transforms import Transform  # noqa: E402

from ._ops import Density, Reflect, blockwise  # noqa: E402

__all__ = ["Field"]


def Field(name: str, model: Model, /, **arguments: Any) -> pt.TensorVariable:
    """Add to a PyMC model a random vector with the normalised density of ``model.field(**hyperparameters)``.

    A constrained model gets a transform onto orthonormal coordinates of its subspace. An improper one has the density
    that is normalised by its rank, and refuses prior draws. Out of their ranges, hyperparameters give −inf.

    The density is a Python operation with first derivatives only. So ``pm.find_hessian`` raises, PyMC 6 remarks that
    Numba runs it in object mode, and samplers that translate the model to JAX can't run it.

    Parameters
    ----------
    name : str
        The variable's name in the PyMC model.
    model : sparsegmrf.models.Model
        The family of priors.
    **arguments
        The model's hyperparameters, as numbers or random variables. Anything else, such as `dims`, `shape` or
        `observed`, goes to PyMC.

    Returns
    -------
    pytensor.tensor.TensorVariable
        The variable, whose last axis runs over the model's nodes.

    Examples
    --------
    >>> import pymc as pm, sparsegmrf as sg
    >>> from sparsegmrf.bridges.pymc import Field
    >>> with pm.Model() as joint:
    ...     x = Field("x", sg.models.IID(3), precision=pm.Gamma("precision", 2, 1))
    >>> joint.initial_point()["x"]
    array([0., 0., 0.])
    """
    if not isinstance(model, Model):
        raise InvalidInputError(f"Field needs a model from sparsegmrf.models, not a {type(model).__name__}.")
    declared = model.hyperparameters
    options = {key: arguments.pop(key) for key in _OPTIONS if key in arguments and key not in declared}
    given = flattened(arguments)
    # A stand-in for each variable lets the model check the names and the numbers now.
    variables = {key for key, value in given.items() if isinstance(value, pt.TensorVariable)}
    values = model._checked(given | {key: declared[key]._start() for key in variables & declared.keys()})
    parameters = [
        pt.as_tensor(given[key] if key in variables else np.array(values[key])).astype("float64") for key in declared
    ]
    for k, kind in enumerate(declared.values()):
        if kind.size:
            parameters[k] = pt.specify_shape(pt.atleast_1d(parameters[k]), (..., kind.size))
    density = Density(model)

    def support_point(_: Any, size: Any, zeros: Any, *numbers: Any) -> Any:
        # The variable's own shape could only be had by drawing it, which an improper model refuses.
        if not rv_size_is_none(size):
            return pt.zeros((*size, model.n))
        batch_parts = (x[..., 0] if kind.size else x for x, kind in zip(numbers, declared.values(), strict=True))
        return sum((pt.zeros_like(part)[..., None] for part in batch_parts), zeros)

    if model._subspace and model._subspace.count:
        options.setdefault("default_transform", _OnSubspace(Reflection(model._subspace.Q), model.n))
    if "observed" in options:
        options.pop("default_transform", None)
    return pm.CustomDist(
        name,
        pt.zeros(model.n),  # This gives the variable its length.
        *parameters,
        logp=lambda x, _, *numbers: blockwise(density)(x, *numbers)[0],
        random=_PriorSampler(model),
        support_point=support_point,
        signature=f"{density.gufunc_signature.partition('->')[0]}->(n)",
        **options,
    )


_OPTIONS = "dims", "shape", "size", "observed", "initval", "transform", "default_transform"


class _PriorSampler:
    """Draws from the model's prior, for each element of a batch of hyperparameters."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def __call__(self, zeros: Any, *numbers: Any, rng: Any = None, size: Any = None) -> Any:
        model = self._model
        kinds = self._model.hyperparameters
        core_shapes = [(kind.size,) if kind.size else () for kind in kinds.values()]
        batch_parts = [np.shape(x)[: np.ndim(x) - len(core)] for x, core in zip(numbers, core_shapes, strict=True)]
        shape = np.broadcast_shapes(*batch_parts, () if size is None else tuple(size))
        broadcast = [np.broadcast_to(x, shape + core) for x, core in zip(numbers, core_shapes, strict=True)]
        draws = np.empty((*shape, model.n))
        field = None
        last = None
        for index in np.ndindex(shape):
            values = {name: x[index].tolist() for name, x in zip(kinds, broadcast, strict=True)}
            if field is None or values != last:
                field = model.field(**values)
                last = values
            try:
                draws[index] = field.sample(rng=rng)
            except NotPositiveDefiniteError as error:
                message = f"{type(model).__name__} has no prior draws, as it is improper. {error}"
                raise UnsupportedQueryError(message) from None
        return draws


class _OnSubspace(Transform):
    """The transform to orthonormal coordinates on the subspace that the constraints leave."""

    name = "subspace"
    ndim_supp = 1

    def __init__(self, reflection: Reflection, n: int) -> None:
        self._reflect = Reflect(reflection)
        self._free = reflection.free
        self._n = n

    def forward(self, value: Any, *inputs: Any) -> Any:
        return self._reflect(value)[..., self._free]

    def backward(self, value: Any, *inputs: Any) -> Any:
        value = pt.as_tensor(value)
        return self._reflect(pt.set_subtensor(pt.zeros((*value.shape[:-1], self._n))[..., self._free], value))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros(pt.as_tensor(value).shape[:-1])
