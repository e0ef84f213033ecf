"""The standard deviation that stands for a precision or a variance, in a fit's tables and in its arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...models.hyperparameter import Hyperparameter
from ...models.pc import SIGMA_POWERS


class Sigma(NamedTuple):
    """It is this power of the hyperparameter of this name."""

    name: str
    power: float


@dataclass(frozen=True)
class OfSigma:
    """The log density of a precision or a variance, from that of its standard deviation."""

    function: Callable[[Any], float]
    power: float

    def __call__(self, value: Any) -> float:
        return self.function(value**self.power) + np.log(abs(self.power)) + (self.power - 1) * np.log(value)


def sigmas_of(declared: Mapping[str, Hyperparameter]) -> dict[str, Sigma]:
    """By the names "<owner>.sigma", where those aren't taken."""
    found = {}
    for name, kind in declared.items():
        owner, _, quantity = name.rpartition(".")
        if quantity in ("precision", "variance") and kind._is_positive_number() and f"{owner}.sigma" not in declared:
            found[f"{owner}.sigma"] = Sigma(name, SIGMA_POWERS[quantity])
    return found
