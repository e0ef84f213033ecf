"""Independent models side by side."""

from collections.abc import Collection
from functools import cached_property
from itertools import chain, product
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, offsets
from .._base.labels import Labels
from .._base.matrix import Symmetric, as_symmetric
from ..gmrf.normalisation import PseudoDeterminant
from ..gmrf.null_space import as_basis
from .composite import Composite, labels_of
from .hyperparameter import Values, merged, names_under
from .model import Basis, Measured, Model


class Stack(Composite):
    """Independent named parts in one field, whose J is block diagonal. The labels are (name, label).

    A part's hyperparameters are named "name.hyperparameter", and may be given as a dict under its name.
    `projector` takes each part's ids under its name, and adds up the parts that it is given.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> model = sg.models.Stack(site=sg.models.IID(["a", "b"]), day=sg.models.AR(3))
    >>> field = model.field(site={"precision": 0.25}, day={"coefficients": [0.5]})
    >>> field.linear_var(model.projector({"site": ["b"], "day": [2]}))
    array([5.])
    """

    def __init__(self, /, **parts: Model) -> None:
        self._adopt(parts, least=1)
        labels = labels_of(chain.from_iterable(product([name], part.labels) for name, part in parts.items()))
        declared = merged({name: part.hyperparameters for name, part in parts.items()})
        super().__init__(labels, declared)
        if any(part.sites is not part.labels for part in parts.values()):
            starts = offsets(np.array([part.n for part in parts.values()]))
            self._sites = labels_of(chain.from_iterable(product([name], part.sites) for name, part in parts.items()))
            self._site_nodes = np.concatenate([starts[k] + part._site_nodes for k, part in enumerate(parts.values())])

    @classmethod
    def _of(cls, parts: dict[str, Model], labels: Labels | None = None) -> "Stack":
        """For a fit, whose parts are checked already and may have any names. By default the nodes are numbered."""
        stack = cls.__new__(cls)
        stack._parts = parts
        declared = merged({name: part.hyperparameters for name, part in parts.items()})
        Model.__init__(stack, labels or sum(part.n for part in parts.values()), declared)
        return stack

    def starting_values(self, A: sp.csr_array, variance: float | None) -> Values:
        share = variance and variance / len(self._parts)
        starts = offsets(np.array([part.n for part in self._parts.values()]))
        each = enumerate(self._parts.items())
        return merged({name: part.starting_values(A[:, starts[k] : starts[k + 1]], share) for k, (name, part) in each})

    def constraints(self) -> sp.csr_array | None:
        """Each part's."""
        rows = [part._subspace.A if part._subspace else sp.csr_array((0, part.n)) for part in self._parts.values()]
        return sp.block_diag(rows, format="csr") if any(block.shape[0] for block in rows) else None

    @cached_property
    def _site_rows(self) -> sp.csr_array:
        return sp.block_diag([part._site_rows for part in self._parts.values()], format="csr")

    def fitting_basis(self) -> Basis | None:
        found = {name: part.fitting_basis() for name, part in self._parts.items()}
        if not any(found.values()):
            return None
        bases = {name: found[name] or Basis(sp.eye_array(part.n), part) for name, part in self._parts.items()}
        matrix = sp.block_diag([basis.matrix for basis in bases.values()], format="csr")
        return Basis(matrix, Stack(**{name: basis.prior for name, basis in bases.items()}))

    def _flat(self, values: Values) -> sp.sparray:
        bases = [(as_basis(part.null_space(**own), part.n), part.n) for part, own in self._each(values)]
        return sp.block_diag([sp.csc_array((n, 0)) if basis is None else basis for basis, n in bases])

    @cached_property
    def _pattern(self) -> Symmetric:
        return as_symmetric(sp.block_diag([part._pattern.csr() for part in self._parts.values()]))

    def _entries(self, values: Values) -> Floats:
        return np.concatenate([part._entries(own) for part, own in self._each(values)])

    def _measured(self, values: Values) -> Measured:
        found = {
            name: part.log_determinant(**own) for name, (part, own) in zip(self._parts, self._each(values), strict=True)
        }

        def slopes(names: Collection[str]) -> Values:
            return merged({name: part.gradient(names_under(name, names)) for name, part in found.items()})

        logdets, ranks = zip(*(part[:2] for part in found.values()), strict=True)
        return Measured(PseudoDeterminant(sum(logdets), sum(ranks)), slopes)

    def _slopes(self, values: Values, weights: Floats, names: Collection[str]) -> Values:
        pieces = np.split(weights, np.cumsum([len(part._pattern.indices) for part in self._parts.values()])[:-1])
        each = zip(self._parts, self._each(values), pieces, strict=True)
        return merged({name: part._slopes(own, piece, names_under(name, names)) for name, (part, own), piece in each})

    def _projector(self, at: Any, what: str) -> sp.csr_array:
        found = self._projectors(at, what)
        count = next(iter(found.values())).shape[0]
        blocks = [found.get(name, sp.csr_array((count, part.n))) for name, part in self._parts.items()]
        return sp.hstack(blocks, format="csr")
