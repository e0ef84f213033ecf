"""Checks that turn a caller's numbers into float64 arrays, or say what is wrong with them."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ..errors import InvalidInputError

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Seed: TypeAlias = int | np.random.Generator | None

EPSILON = float(np.finfo(np.float64).eps)


def as_floats(value: Any, name: str) -> Floats:
    """`value` as float64, with NaN for masked entries. It may share the caller's memory."""
    if type(value) is np.ndarray and value.dtype == np.float64:
        return value
    try:
        array = np.asanyarray(value.toarray() if sp.issparse(value) else value)
        if array.dtype.kind in "biufO":
            return np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidInputError(f"{name} must hold real numbers in a regular shape: {error}") from None
    if array.dtype.kind == "c" and array.size:
        where = np.unravel_index(np.argmax(array.imag != 0), array.shape)
        raise InvalidInputError(f"{name} must be real, but {_entry(name, where)} is complex: {array[where]}.")
    raise InvalidInputError(f"{name} must hold real numbers, not values of type {array.dtype}.")


def require(
    ok: NDArray[np.bool_], array: Floats, name: str, rule: str, owner: Callable[[int], str] | None = None
) -> None:
    """Raise for the first entry that isn't `ok`. `owner` names the node or the row at a position."""
    if np.count_nonzero(ok) < ok.size:
        where = np.unravel_index(np.argmin(ok), ok.shape)
        whose = f" ({owner(int(where[0]))})" if owner and where else ""
        raise InvalidInputError(f"{name} must be {rule}, but {_entry(name, where)}{whose} is {array[where]}.")


def as_vector(
    value: Any, length: int, name: str, owner: Callable[[int], str] | None = None, *, missing: bool = False
) -> Floats:
    """A finite copy of shape (length,). A scalar is broadcast, and `missing` lets NaN through."""
    array = as_floats(value, name)
    if array.shape not in ((), (length,)):
        raise InvalidInputError(f"{name} must be a scalar or have shape ({length},), not {array.shape}.")
    require(~np.isinf(array) if missing else np.isfinite(array), array, name, "finite", owner)
    return np.full(length, array)


def as_columns(value: Any, n: int, name: str) -> Floats:
    """A finite array of shape (n,) or (n, k). It may share the caller's memory."""
    array = as_floats(value, name)
    if array.ndim not in (1, 2) or array.shape[0] != n:
        raise InvalidInputError(f"{name} must have shape ({n},) or ({n}, k), not {array.shape}.")
    require(np.isfinite(array), array, name, "finite")
    return array


def as_count(value: Any, name: str, least: int = 0) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InvalidInputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return operator.index(value)


def as_generator(rng: Seed) -> np.random.Generator:
    """The generator that an argument `rng` stands for."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InvalidInputError(f"rng must be a seed or a numpy.random.Generator, not {rng!r}.") from None


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view for callers. Our own arrays stay writable, as Numba would compile anew for read-only ones."""
    return np.asarray(array.data.toreadonly())


def for_kernels(array: NDArray[Any]) -> NDArray[Any]:
    """The array if it is contiguous, aligned and writable, and else a copy, as Numba compiles anew for each kind."""
    return array if array.flags.carray else array.copy()


def inner(a: Floats, b: Floats) -> float:
    """aᵀb without BLAS, whose sum depends on its thread count and whose idle threads spin on our cores."""
    return float(np.einsum("i,i->", a, b))


def ranges(starts: Integers, lengths: Integers) -> Integers:
    """The concatenation of range(start, start + length) over all pairs."""
    ends = np.cumsum(lengths, dtype=np.int64)
    return np.arange(ends[-1] if len(ends) else 0) + np.repeat(starts - (ends - lengths), lengths)


def offsets(lengths: Integers) -> NDArray[np.int64]:
    """Where consecutive pieces of these lengths start, and lastly where they end."""
    result = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=result[1:])
    return result


def _entry(name: str, where: tuple[Any, ...]) -> str:
    return f"{name}[{', '.join(str(int(i)) for i in where)}]" if where else "it"
