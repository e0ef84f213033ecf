"""Derivatives by hyperparameters. For a vector, they have a first axis of its length."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..errors import InvalidInputError
from .hyperparameter import Hyperparameter, Values

# Relative steps. The real one balances a central difference's two errors.
_IMAGINARY = 1e-30
_REAL = 1e-5
# A slip in the algebra is far larger than this share, and the error of a difference far smaller.
_TOLERANCE = 1e-3


def by_complex_step(function: Callable[[Values], Any], values: Values, names: Iterable[str]) -> Values:
    """Right to rounding, for a formula that holds for complex numbers too: f(x + ih) = f(x) + ih f′(x) + O(h²)."""
    found = {}
    for name in names:
        value = values[name]
        step = _IMAGINARY * (np.abs(value).max() or 1.0)
        derivatives = [np.imag(function(values | {name: value + 1j * step * unit})) / step for unit in _units(value)]
        found[name] = np.array(derivatives) if np.ndim(value) else derivatives[0]
    return found


def by_differences(function: Callable[[Values], Any], values: Values, name: str, kind: Hyperparameter) -> Any:
    """Right to about ten digits, without leaving the range. At a closed end it is one-sided, and right to five."""
    value = values[name]
    derivatives = []
    for unit, number in zip(_units(value), np.atleast_1d(value), strict=True):
        below = number - kind.lower
        above = kind.upper - number
        room = min(below, above)
        step = _REAL * (room if 0 < room < np.inf else max(abs(number), min(max(below, above), 1.0)))
        low = value - step * unit if below > 0 else value
        high = value + step * unit if above > 0 else value
        derivatives.append((function(values | {name: high}) - function(values | {name: low})) / np.sum(high - low))
    return np.array(derivatives) if np.ndim(value) else derivatives[0]


def require_derivative(claimed: Any, differences: Any, size: Any, what: str) -> None:
    """A slip in a derivative would move a fit's estimate without any other sign. `size` is the function's own."""
    claimed, differences, size = np.broadcast_arrays(claimed, differences, size)
    wrong = np.abs(claimed - differences) > _TOLERANCE * (np.abs(differences) + _TOLERANCE * np.abs(size))
    if wrong.any():
        k = np.argmax(wrong)
        raise InvalidInputError(f"{what} gives {claimed.flat[k]:.6g} where differences give {differences.flat[k]:.6g}.")


def _units(value: Any) -> Any:
    return np.eye(len(value)) if np.ndim(value) else [1.0]
