"""Independent nodes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats
from ..gmrf.normalisation import PseudoDeterminant
from .hyperparameter import PRECISION, Values
from .linear import Scaled


class IID(Scaled):
    """Independent nodes: J = precision · I.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.models.IID(["a", "b"]).field(precision=4.0).std()
    array([0.5, 0.5])
    """

    def __init__(self, n_or_labels: Any) -> None:
        super().__init__(n_or_labels, {"precision": PRECISION})

    def _terms(self) -> Sequence[sp.sparray]:
        return [sp.eye_array(self.n)]

    def _variances(self, values: Values) -> Floats:
        return np.full(self.n, 1 / values["precision"])

    @cached_property
    def _unit_measure(self) -> PseudoDeterminant:
        return PseudoDeterminant(0.0, self.n)
