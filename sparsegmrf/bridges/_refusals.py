"""The errors that the bridges share."""

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats
from ..errors import InvalidInputError, NotPositiveDefiniteError, UnsupportedQueryError
from ._prepared import Prepared, precision_of, require_symmetry, symmetric_parts


def no_second_derivative(of: str = "ln det J by the values") -> UnsupportedQueryError:
    return UnsupportedQueryError(
        f"The bridge has no second derivative of {of}. "
        "Use a method that needs only gradients, such as L-BFGS or NUTS, or take differences of the gradient."
    )


def require_members(pattern: Prepared, values: Floats, failed: NDArray[np.bool_]) -> None:
    """Raise for the first member that failed. `failed` has the shape of the leading axes of `values`."""
    if not failed.any():
        return
    index = np.unravel_index(np.argmax(failed), failed.shape)
    member = values[index]
    name = f"values[{', '.join(map(str, index))}]" if index else "values"
    if not (finite := np.isfinite(member)).all():
        k = np.argmin(finite)
        raise InvalidInputError(
            f"{name} must be finite, but J[{pattern.rows[k]}, {pattern.columns[k]}] is {member[k]}."
        )
    require_symmetry(pattern, member, name)
    try:
        precision_of(pattern, symmetric_parts(pattern, member)[0]).factor()
    except NotPositiveDefiniteError as error:
        if index:
            error.args = (f"In {name}, {error} Of the batch's {failed.size:,} members, {failed.sum():,} failed.",)
        raise
    raise InvalidInputError(
        f"The solve with {name} failed, as J is too near to singular for its asymmetry, or the answer overflows."
    )
