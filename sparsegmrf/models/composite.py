"""What the models that are made of named parts share."""

from collections.abc import Collection, Iterable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.indexes import require_same_rows
from .._base.labels import Labels, describe
from ..errors import InvalidInputError
from .hyperparameter import HELD_AT_ONE, Values
from .model import Model, checked_parts
from .pc import PCDistance


class Composite(Model, hooks=True):
    """A part's hyperparameters are named "part.name"."""

    @property
    def parts(self) -> Mapping[str, Model]:
        """The models that this one is made of, by name."""
        return MappingProxyType(self._named_parts)

    def pc_distance(self, name: str) -> PCDistance | None:
        for key, part in self._named_parts.items():
            if own := own_names(key, part, [name]):
                return part._hooks.pc_distance(own[0])
        return super().pc_distance(name)

    def _each(self, values: Values) -> list[tuple[str, Model, Values]]:
        """Each part with its name and its own values. A scale that the composite has taken over is 1."""
        return [
            (name, part, {own: values.get(f"{name}.{own}", HELD_AT_ONE) for own in part.hyperparameters})
            for name, part in self._named_parts.items()
        ]

    def _projectors(self, at: Any) -> dict[str, sp.csr_array]:
        """Those of the parts that `at` names."""
        names = list(self._named_parts)
        if not hasattr(at, "keys"):
            raise InvalidInputError(f"at must be a dict or a DataFrame, with ids under {names}.")
        if isinstance(at, Mapping) and (unknown := [name for name in at if name not in names]):
            raise InvalidInputError(f"at names {describe(unknown, 'unknown part')}. There are {names}.")
        found = {name: _projector(name, part, at[name]) for name, part in self._named_parts.items() if name in at}
        if len({matrix.shape[0] for matrix in found.values()}) != 1:
            lengths = {name: matrix.shape[0] for name, matrix in found.items()}
            raise InvalidInputError(f"at must have equally many ids under {names}, not {lengths}.")
        first, *others = found
        for name in others:
            require_same_rows(at[name], f"at[{name!r}]", {f"at[{first!r}]": at[first]})
        return found


def require_parts(parts: Mapping[str, Model], least: int, owner: str) -> None:
    if len(parts) < least:
        raise InvalidInputError(f"{owner} needs at least {least} named {'part' if least == 1 else 'parts'}.")
    for name, part in checked_parts(parts, owner).items():
        if "." in name or name in ("precision", "solver"):
            raise InvalidInputError(f"A part can't be named {name!r}: that would read as a hyperparameter.")
        part._check_overrides(owner)


def own_names(name: str, part: Model, names: Collection[str]) -> list[str]:
    """A part's own names for those of these hyperparameters that are its."""
    return [own for own in part.hyperparameters if f"{name}.{own}" in names]


def labels_of(tuples: Iterable[tuple[Any, ...]]) -> Labels:
    return Labels(np.fromiter(tuples, object))


def _projector(name: str, part: Model, at: Any) -> sp.csr_array:
    try:
        return part._attached(at)
    except InvalidInputError as error:
        error.args = (f"For the part {name!r}: {error}",)
        raise
