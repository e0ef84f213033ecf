"""What models made of named parts share."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.indexes import require_same_rows
from .._base.labels import Labels, describe
from ..errors import InvalidInputError
from ..gmrf.normalisation import PseudoDeterminant
from .hyperparameter import Values, flattened
from .linear import BuiltIn
from .model import Model
from .pc import PCDistance


class Composite(BuiltIn):
    _parts: dict[str, Model]
    _knows_measure = True

    def _adopt(self, parts: dict[str, Model], least: int) -> None:
        kind = type(self).__name__
        if len(parts) < least:
            raise InvalidInputError(f"{kind} needs at least {least} named part{'s' * (least > 1)}.")
        for name, part in parts.items():
            if not isinstance(part, Model):
                raise InvalidInputError(f"{kind}'s part {name!r} must be a Model, not a {type(part).__name__}.")
            if "." in name or name in ("precision", "solver"):
                raise InvalidInputError(f"A part can't be named {name!r}: that would read as a hyperparameter.")
            part._check_overrides(kind)
        self._parts = parts

    @property
    def parts(self) -> Mapping[str, Model]:
        """The models that it is made of, by name."""
        return MappingProxyType(self._parts)

    def _checked(self, given: Mapping[str, Any]) -> Values:
        return super()._checked(flattened(given))

    def _each(self, values: Values) -> list[tuple[Model, Values]]:
        """Each part with its own values. One that the composite has taken over is 1."""
        return [
            (part, {own: values.get(f"{name}.{own}", np.float64(1)) for own in part.hyperparameters})
            for name, part in self._parts.items()
        ]

    def conditioning_fault(self) -> str | None:
        return next(filter(None, (part.conditioning_fault() for part in self._parts.values())), None)

    def pc_distance(self, name: str) -> PCDistance | None:
        part, dot, own = name.partition(".")
        return self._parts[part].pc_distance(own) if dot else super().pc_distance(name)

    def _measure(self, values: Values) -> PseudoDeterminant:
        return self._measured(values).measure

    def _projectors(self, at: Any, what: str) -> dict[str, sp.csr_array]:
        if not hasattr(at, "keys"):
            raise InvalidInputError(f"{what} must be a dict or a DataFrame, with ids under {list(self._parts)}.")
        if isinstance(at, Mapping) and (unknown := [name for name in at if name not in self._parts]):
            raise InvalidInputError(f"{what} names {describe(unknown, 'unknown part')}. There are {list(self._parts)}.")
        found = {
            name: part._attached(at[name], f"{what}[{name!r}]") for name, part in self._parts.items() if name in at
        }
        if len({matrix.shape[0] for matrix in found.values()}) != 1:
            lengths = {name: matrix.shape[0] for name, matrix in found.items()}
            raise InvalidInputError(f"{what} must have equally many ids under {list(self._parts)}, not {lengths}.")
        first, *others = found
        for name in others:
            require_same_rows(at[name], f"{what}[{name!r}]", {f"{what}[{first!r}]": at[first]})
        return found


def labels_of(tuples: Iterable[tuple[Any, ...]]) -> Labels:
    return Labels(np.fromiter(tuples, object))
