"""Separable products of models, as for space and time."""

import math
from collections.abc import Collection
from functools import cached_property, reduce
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers, inner, offsets, ranges
from .._base.labels import describe
from .._base.matrix import MAX_ENTRIES, Symmetric
from .._runtime.memory import require_memory
from ..errors import InvalidInputError
from ..gmrf.normalisation import PseudoDeterminant
from ..gmrf.null_space import NullSpace, as_basis
from .composite import Composite, labels_of
from .hyperparameter import PRECISION, Values, merged, names_under
from .model import Measured, Model


class Kronecker(Composite):
    """J = precision · J₁ ⊗ J₂ ⊗ …, so that the covariance is the product of the named parts'.

    The labels are tuples in keyword order, the last running fastest. Each part's constraints hold at every index of
    the others. There is one `precision`: a part's own, or a Matérn's sigma, is 1. Its other hyperparameters are
    named "name.hyperparameter", and may be given as a dict under its name. `projector` takes each part's ids
    under its name.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> model = sg.models.Kronecker(time=sg.models.AR(2), space=sg.models.IID(["a", "b"]))
    >>> field = model.field(precision=0.5, time={"coefficients": [0.8]})
    >>> field.labels, field.cov()[0]
    ([(0, 'a'), (0, 'b'), (1, 'a'), (1, 'b')], array([2. , 0. , 1.6, 0. ]))
    """

    def __init__(self, /, **parts: Model) -> None:
        self._adopt(parts, least=2)
        entries = math.prod(len(part._pattern.indices) for part in parts.values())
        if entries > MAX_ENTRIES:
            raise InvalidInputError(f"The product has {entries:,} entries; the limit is {MAX_ENTRIES:,}.")
        require_memory(48 * entries, f"A product with {entries:,} entries")
        declared = {"precision": PRECISION}
        for name, part in parts.items():
            declared |= {f"{name}.{own}": kind for own, kind in part.hyperparameters.items() if own != part._scale}
        super().__init__(labels_of(product(*(part.labels for part in parts.values()))), declared)
        if any(part.sites is not part.labels for part in parts.values()):
            self._sites = labels_of(product(*(part.sites for part in parts.values())))
            nodes = np.ix_(*(part._site_nodes for part in parts.values()))
            self._site_nodes = np.ravel_multi_index(nodes, [part.n for part in parts.values()]).ravel()

    def constraints(self) -> sp.csr_array | None:
        """Each part's, at every index of the others. Where two parts have some, a few rows are redundant."""
        parts = list(self._parts.values())
        rows = [
            _kron([part._subspace.A if k == j else sp.eye_array(other.n) for j, other in enumerate(parts)])
            for k, part in enumerate(parts)
            if part._subspace
        ]
        return sp.vstack(rows, format="csr") if rows else None

    @cached_property
    def _site_rows(self) -> sp.csr_array:
        return _kron([part._site_rows for part in self._parts.values()])

    def _flat(self, values: Values) -> sp.sparray | None:
        """Each part's null space at every index of the others, but for those that an earlier part's covers."""
        units, columns = [sp.eye_array(part.n, format="csc") for part in self._parts.values()], []
        for k, (part, own) in enumerate(self._each(values)):
            if (basis := as_basis(part.null_space(**own), part.n)) is not None:
                columns.append(_kron([*units[:k], basis, *units[k + 1 :]]))
                anchors = NullSpace(basis, part._precision(own).matrix, part.labels).anchors
                units[k] = units[k][:, np.flatnonzero(anchors == 0)]
        return sp.hstack(columns) if columns else None

    @cached_property
    def _laid_out(self) -> tuple[Symmetric, Integers]:
        """The pattern, and each entry's place in the outer product of the parts' entries."""
        rows = columns = np.zeros(1, np.int32)
        for part in self._parts.values():
            rows = (rows[:, None] * part.n + part._pattern.rows()).ravel()
            columns = (columns[:, None] * part.n + part._pattern.indices).ravel()
        numbered = sp.csr_array((np.arange(len(rows), dtype=np.int32), (rows, columns)), shape=(self.n, self.n))
        return Symmetric(numbered.indptr, numbered.indices, np.ones(len(rows))), numbered.data

    @cached_property
    def _pattern(self) -> Symmetric:
        return self._laid_out[0]

    def _entries(self, values: Values) -> Floats:
        factors = (part._entries(own) for part, own in self._each(values))
        return reduce(np.multiply.outer, factors, values["precision"]).ravel()[self._laid_out[1]]

    def _measured(self, values: Values) -> Measured:
        found = {name: part._measured(own) for name, (part, own) in zip(self._parts, self._each(values), strict=True)}
        rank = math.prod(part.measure.rank for part in found.values())
        repeats = {name: rank // max(part.measure.rank, 1) for name, part in found.items()}

        def slopes(names: Collection[str]) -> Values:
            own = {"precision": rank / values["precision"]} if "precision" in names else {}
            for name, part in found.items():
                own |= {f"{name}.{key}": repeats[name] * x for key, x in part.slopes(names_under(name, names)).items()}
            return own

        logdet = sum(repeats[name] * part.measure.logdet for name, part in found.items())
        return Measured(PseudoDeterminant(logdet + rank * np.log(values["precision"]), rank), slopes)

    def _slopes(self, values: Values, weights: Floats, names: Collection[str]) -> Values:
        each, found = self._each(values), {}
        factors = [part._entries(own) for part, own in each]
        outer = np.empty([len(factor) for factor in factors])
        outer.ravel()[self._laid_out[1]] = weights
        for k, (name, (part, own)) in enumerate(zip(self._parts, each, strict=True)):
            sums = np.moveaxis(outer, k, 0)
            for factor in reversed(factors[:k] + factors[k + 1 :]):
                sums = np.einsum("...i,i->...", sums, factor)
            found[name] = part._slopes(own, values["precision"] * sums, names_under(name, names))
        return merged(found) | ({"precision": inner(sums, factors[-1])} if "precision" in names else {})

    def _typical_variance(self, values: Values) -> float:
        return math.prod(part._typical_variance(own) for part, own in self._each(values)) / values["precision"]

    def _shape_start(self, nodes: Integers) -> Values:
        places = zip(self._parts.items(), np.unravel_index(nodes, [p.n for p in self._parts.values()]), strict=True)
        found = merged({name: part._shape_start(own) for (name, part), own in places})
        return {name: found.get(name, np.float64(1)) for name in self._declared}

    def _variances(self, values: Values) -> Floats | None:
        factors = [variances for part, own in self._each(values) if (variances := part._variances(own)) is not None]
        if len(factors) < len(self._parts):
            return None
        return reduce(np.multiply.outer, factors).ravel() / values["precision"]

    def _projector(self, at: Any, what: str) -> sp.csr_array:
        found = self._projectors(at, what)
        if absent := [name for name in self._parts if name not in found]:
            raise InvalidInputError(f"{what} lacks the ids of the {describe(absent, 'part')}.")
        return reduce(_rowwise_kron, found.values())


def _kron(factors: list[sp.sparray]) -> sp.csr_array:
    return reduce(lambda left, right: sp.kron(left, right, format="csr"), factors)


def _rowwise_kron(left: sp.csr_array, right: sp.csr_array) -> sp.csr_array:
    left_counts, right_counts = np.diff(left.indptr), np.diff(right.indptr)
    repeats = np.repeat(right_counts, left_counts)
    first, second = np.repeat(np.arange(left.nnz), repeats), ranges(np.repeat(right.indptr[:-1], left_counts), repeats)
    columns = left.indices[first].astype(np.int64) * right.shape[1] + right.indices[second]
    arrays = left.data[first] * right.data[second], columns, offsets(left_counts * right_counts)
    return sp.csr_array(arrays, shape=(left.shape[0], left.shape[1] * right.shape[1]))
