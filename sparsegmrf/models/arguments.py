"""The types of the arguments that several models take, and the checks of their options."""

import datetime
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InvalidInputError

if TYPE_CHECKING:
    import pandas as pd

# Numbers, dates or durations.
TimesLike: TypeAlias = ArrayLike | Iterable[datetime.date | datetime.timedelta]
Length: TypeAlias = float | datetime.timedelta | np.timedelta64
Step: TypeAlias = Union[Length, str, "pd.DateOffset"]
# What a projector takes: ids, points, or one of those for each part of a model.
Places: TypeAlias = Union[ArrayLike, Iterable[Hashable], Mapping[str, Any], "pd.DataFrame"]


def as_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InvalidInputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def as_choice(value: Any, name: str, choices: range) -> int:
    if isinstance(value, bool) or np.ndim(value) or value not in choices:
        raise InvalidInputError(f"{name} must be one of {list(choices)}, not {value!r}.")
    return int(value)
