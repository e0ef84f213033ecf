"""A formula's operators, which give what the numbers mean whatever type holds them.

Whole numbers stay int64 while it holds the result, so that they still serve as a factor's levels, as text and as bits.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ..._tables.widening import are_whole, unboxed, widened

_DAY = pd.Timedelta(days=1)
# On conditions, these give conditions.
_LOGICAL = (operator.mul, np.multiply, np.maximum, np.minimum)
# Results are taken in floats from here on, well before rounding could hide that int64 overflows.
_LARGEST_WHOLE = 2.0**62


def calculate(operation: Callable[..., Any], /, *operands: Any, **options: Any) -> Any:
    """An arithmetic operator or ufunc, for which True is 1 and nothing overflows."""
    if not any(hasattr(operand, "dtype") for operand in operands):
        return operation(*operands, **options)
    if isinstance(operation, np.ufunc):
        operands = tuple(map(_unboxed, operands))
    if operation in _LOGICAL and all(_kind(operand) == "b" for operand in operands):
        return operation(*operands, **options)
    operands = tuple(map(_wide, operands))
    if all(_kind(operand) in "biu" for operand in operands):
        rough = operation(*(operand * 1.0 for operand in operands), **options)
        has_negative_power = operation in (operator.pow, np.power) and np.any(operands[1] < 0)
        if has_negative_power or not are_whole(rough) or np.any(np.abs(rough) >= _LARGEST_WHOLE):
            return rough
    return operation(*operands, **options)


def exclusive_or(left: Any, right: Any) -> Any:
    if _kind(_unboxed(left)) != "b" or _kind(_unboxed(right)) != "b":
        raise ValueError("Within a call, ^ is Python's exclusive or. For a power, write ** as in I(x**2)")
    return left ^ right


def negation(operand: Any) -> Any:
    operand = _unboxed(operand)
    if np.ndim(operand) and _kind(operand) != "b":
        raise ValueError("~ negates a condition, and would flip the bits of a number. For 0 and 1, write x == 0")
    return ~operand


def as_printed(column: pd.Series, stored: float, printed: float) -> pd.Series:
    """For a comparison with `printed`, which a narrow float holds as `stored`. Widening must not break that tie."""
    return column.mask(column == stored, printed)


def as_real(values: Any, _state: dict[str, Any]) -> Any:
    """Floats for what is to have a slope. Durations count in days, and dates in days since the first that was seen."""
    if not isinstance(values, pd.Series | np.ndarray) or values.ndim != 1:
        return values
    values = _unboxed(widened(pd.Series(values)))
    if values.dtype.kind == "M":
        values = values - _state.setdefault("origin", values.min())
    if values.dtype.kind == "m":
        return values / _DAY
    return values.astype(np.float64) if values.dtype.kind in "biu" else values


def _kind(operand: Any) -> str:
    if isinstance(operand, int):
        return "b" if isinstance(operand, bool) else "i"
    return operand.dtype.kind if hasattr(operand, "dtype") else "O"


def _unboxed(operand: Any) -> Any:
    numbers = unboxed(operand) if isinstance(operand, pd.Series) and operand.dtype == object else None
    return operand if numbers is None else numbers


def _wide(operand: Any) -> Any:
    if not hasattr(operand, "dtype") or operand.dtype.kind not in "biuf":
        return operand
    if operand.dtype.kind == "f" or operand.dtype == np.uint64:
        return operand.astype(np.float64)
    return operand.astype(np.int64)
