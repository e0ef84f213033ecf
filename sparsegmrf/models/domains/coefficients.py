"""Coefficients that vary by element, as callers give them to a mass or a stiffness matrix."""

import numpy as np
from numpy.typing import ArrayLike

from ..._base.arrays import Floats, as_floats, require
from ..._base.matrix import ASYMMETRY_TOLERANCE
from ...errors import InvalidInputError


def as_coefficient(coefficient: ArrayLike, count: int, element: str, dimension: int | None = None) -> Floats:
    """One finite number for each of `count` elements, or, if a dimension is given, perhaps a symmetric tensor.

    The result has shape (count,) or (count, dimension, dimension). It need not be positive: the matrices are linear
    in it, and their derivatives by a hyperparameter have coefficients of either sign.
    """
    array = as_floats(coefficient, "coefficient")
    is_scalar = array.shape in ((), (count,))
    if not is_scalar and array.shape not in ((dimension, dimension), (count, dimension, dimension)):
        wanted = f"one number, or have shape ({count},) with one for each {element}"
        if dimension is not None:
            wanted += f", or be a tensor of shape ({dimension}, {dimension}) or ({count}, {dimension}, {dimension})"
        raise InvalidInputError(f"coefficient must be {wanted}, but its shape is {array.shape}.")
    require(np.isfinite(array), array, "coefficient", "finite")
    if is_scalar:
        return np.broadcast_to(array, (count,))
    transposed = np.swapaxes(array, -1, -2)
    size = np.abs(array).max(axis=(-1, -2), keepdims=True)
    require(np.abs(array - transposed) <= ASYMMETRY_TOLERANCE * size, array, "coefficient", "symmetric")
    return np.broadcast_to(array / 2 + transposed / 2, (count, *array.shape[-2:]))
