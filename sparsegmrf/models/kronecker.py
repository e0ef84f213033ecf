"""Separable products of models, as for space and time."""

import math
from collections.abc import Collection, Mapping
from functools import cached_property, reduce
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers, inner, offsets, ranges
from .._base.labels import describe
from .._base.matrix import MAX_ENTRIES, MatrixLike, Symmetric
from .._runtime.memory import require_memory
from ..errors import InvalidInputError
from ..gmrf.null_space import NullSpace, as_basis
from .arguments import Places
from .composite import Composite, labels_of, own_names, require_parts
from .hyperparameter import HELD_AT_ONE, PRECISION, Values, merged
from .log_determinant import LogDeterminant
from .model import Model
from .pattern import Pattern
from .pc import PC, SELDOM, Prior, node_spread
from .sites import picking
from .sparsity import as_null_space
from .starting import conditional_variance, nodes_with_data, starting_precision

# What laying out one entry of the product takes at its peak.
_BYTES_FOR_AN_ENTRY = 48


class Kronecker(Composite, hooks=True):
    """The separable product J = precision · J₁ ⊗ J₂ ⊗ …, whose covariance is the product of the named parts'.

    The labels are tuples in keyword order, the last running fastest. Each part's constraints hold at every index of
    the others, so where two parts have some, a few rows of `constraints` are redundant. There is one `precision`: a
    part's own scale, such as its precision or a Matérn's sigma, is 1. Its other hyperparameters are named
    "name.hyperparameter", and may be given as a dict under its name. The log determinant costs only the parts' own.

    With a `Correlated` part there is no `precision`, since that part's `sigma` sets the size of each of its fields.
    A product may have one such part. Whatever is flat in a part is flat in the product.

    Parameters
    ----------
    **parts : Model
        Two or more models, by name.

    Notes
    -----
    The product of a constrained walk and a map, which is the usual space-time interaction in disease mapping, has a sum
    for every region and one for every year. The regions' sums are short, and over up to 256 years they cost about what
    edges do. Each year's sum costs two solves and two columns of n numbers, as it does with an `AR` for time.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> model = sg.models.Kronecker(time=sg.models.AR(2), space=sg.models.IID(["a", "b"]))
    >>> field = model.field(precision=0.5, time={"coefficients": [0.8]})
    >>> field.labels, field.cov()[0]
    ([(0, 'a'), (0, 'b'), (1, 'a'), (1, 'b')], array([2. , 0. , 1.6, 0. ]))
    """

    def __init__(self, /, **parts: Model) -> None:
        require_parts(parts, 2, type(self).__name__)
        entries = math.prod(part._pattern.size for part in parts.values())
        if entries > MAX_ENTRIES:
            raise InvalidInputError(f"The product has {entries:,} entries; the limit is {MAX_ENTRIES:,}.")
        require_memory(_BYTES_FOR_AN_ENTRY * entries, f"A product with {entries:,} entries")
        scaling = [name for name, part in parts.items() if part._sets_product_scale]
        if len(scaling) > 1:
            raise InvalidInputError(
                f"The {describe(scaling, 'part')} each have a sigma for every component, and only their product would "
                "matter. Use one Correlated part, with a component for each combination."
            )
        self._scaling_part = scaling[0] if scaling else None
        self._sets_product_scale = bool(scaling)
        declared = {} if scaling else {"precision": PRECISION}
        for name, part in parts.items():
            declared |= {f"{name}.{own}": kind for own, kind in part.hyperparameters.items() if own != part._scale_name}
        labels = labels_of(product(*(part.labels for part in parts.values())))
        sites = rows = None
        if any(part.sites is not part.labels for part in parts.values()):
            sites = labels_of(product(*(part.sites for part in parts.values())))
            rows = _kron([part._site_rows() for part in parts.values()])
        super().__init__(labels, declared, sites=sites, site_projector=rows, parts=parts)

    def precision(self, /, **hyperparameters: Any) -> sp.csr_array:
        values = self._checked(hyperparameters)
        pattern, sources = self._laid_out
        factors = [part._entries(own) for _, part, own in self._each(values)]
        with np.errstate(all="ignore"):
            entries = reduce(np.multiply.outer, factors, _scale(values)).ravel()[sources]
        return pattern.precision(entries, self, values)

    def null_space(self, /, **hyperparameters: Any) -> sp.csc_array | None:
        # Each part's null space stands at every index of the others, but for those that an earlier part's covers.
        units = [sp.eye_array(part.n, format="csc") for part in self._named_parts.values()]
        columns = []
        for k, (_, part, own) in enumerate(self._each(self._checked(hyperparameters))):
            if (basis := as_basis(part.null_space(**own), part.n)) is not None:
                columns.append(_kron([*units[:k], basis, *units[k + 1 :]]))
                anchors = NullSpace(basis, part._precision(own).matrix, part.labels).anchors
                units[k] = units[k][:, np.flatnonzero(anchors == 0)]
        return as_null_space(sp.hstack(columns)) if columns else None

    def constraints(self) -> sp.csr_array | None:
        parts = list(self._named_parts.values())
        rows = [
            _kron([part._subspace.A if k == j else sp.eye_array(other.n) for j, other in enumerate(parts)])
            for k, part in enumerate(parts)
            if part._subspace
        ]
        return sp.vstack(rows, format="csr") if rows else None

    def projector(self, at: Places) -> sp.csr_array:
        """Build the matrix that picks the product at one place of each part.

        Parameters
        ----------
        at : dict or DataFrame
            Under every part's name, the m ids or points that its projector takes.

        Returns
        -------
        csr_array, shape (m, n)
            Each row is the Kronecker product of the parts' rows.
        """
        found = self._projectors(at)
        if absent := [name for name in self._named_parts if name not in found]:
            raise InvalidInputError(f"at lacks the ids of the {describe(absent, 'part')}.")
        return reduce(_rowwise_kron, found.values())

    def log_determinant(self, /, **hyperparameters: Any) -> LogDeterminant:
        values = self._checked(hyperparameters)
        found = {name: part._hooks.log_determinant(**own) for name, part, own in self._each(values)}
        rank = math.prod(part.rank for part in found.values())
        repeats = {name: rank // max(part.rank, 1) for name, part in found.items()}

        def gradient(names: Collection[str]) -> Values:
            result = {"precision": rank / values["precision"]} if "precision" in names else {}
            for name, part in self._named_parts.items():
                if wanted := own_names(name, part, names):
                    result |= {f"{name}.{own}": repeats[name] * x for own, x in found[name].gradient(wanted).items()}
            return result

        value = sum(repeats[name] * part.value for name, part in found.items())
        return LogDeterminant(value + rank * np.log(_scale(values)), rank, gradient)

    def precision_gradient(self, weights: MatrixLike, names: Collection[str], /, **hyperparameters: Any) -> Values:
        values = self._checked(hyperparameters)
        pattern, sources = self._laid_out
        each = self._each(values)
        factors = [part._entries(own) for _, part, own in each]
        outer = np.empty([len(factor) for factor in factors])
        outer.ravel()[sources] = pattern.gather(weights)
        found = {}
        for k, (name, part, own) in enumerate(each):
            sums = np.moveaxis(outer, k, 0)
            for factor in reversed(factors[:k] + factors[k + 1 :]):
                sums = np.einsum("...i,i->...", sums, factor)
            if wanted := own_names(name, part, names):
                found[name] = part._hooks.precision_gradient(part._pattern.filled(_scale(values) * sums), wanted, **own)
        return merged(found) | ({"precision": inner(sums, factors[-1])} if "precision" in names else {})

    def starting_values(self, A: sp.csr_array, variance: float | None) -> Values:
        parts = self._named_parts
        rows = self._rows_of_parts(A)
        shapes = merged({name: part._hooks.starting_values(rows[name], None) for name, part in parts.items()})
        values = {name: shapes.get(name, np.float64(1)) for name in self.hyperparameters}
        if variance is None:
            return values
        scaling = self._scaling_part
        unit_variance = math.prod(
            _typical_variance(part, rows[name], own) for name, part, own in self._each(values) if name != scaling
        )
        if scaling is None:
            return values | {"precision": starting_precision(A, variance, unit_variance)}
        return values | merged(
            {scaling: parts[scaling]._hooks.starting_values(rows[scaling], variance / unit_variance)}
        )

    def default_priors(self, A: sp.csr_array, spread: float) -> Mapping[str, Prior]:
        parts = self._named_parts
        rows = self._rows_of_parts(A)
        scaling = self._scaling_part
        shapes = {}
        for name, part in parts.items():
            if name == scaling:
                continue
            shapes[name] = dict(part._hooks.default_priors(rows[name], 1.0))
            # A part's scale is held at 1, so the product's takes over the units that the part's own prior has.
            if isinstance(own := shapes[name].pop(part._scale_name, None), PC):
                spread *= own.u
            else:
                held = {part._scale_name: HELD_AT_ONE} if part._scale_name in part.hyperparameters else {}
                spread /= conditional_variance(part, part._hooks.starting_values(rows[name], 1.0) | held) ** 0.5
        if scaling is None:
            return {"precision": PC(node_spread(A, spread), SELDOM), **merged(shapes)}
        return merged({scaling: parts[scaling]._hooks.default_priors(rows[scaling], spread), **shapes})

    def prior_variances(self, /, **hyperparameters: Any) -> Floats | None:
        values = self._checked(hyperparameters)
        factors = []
        for _, part, own in self._each(values):
            if (variances := part._hooks.prior_variances(**own)) is None:
                return None
            factors.append(variances)
        return reduce(np.multiply.outer, factors).ravel() / _scale(values)

    def _unresolved(self, A: sp.csr_array, values: Values) -> dict[str, str]:
        rows = self._rows_of_parts(A)
        return merged({name: part._unresolved(rows[name], own) for name, part, own in self._each(values)})

    def _rows_of_parts(self, A: sp.csr_array) -> dict[str, sp.csr_array]:
        """For each part, rows that pick its nodes where the product has data. One that sets the scale gets weights."""
        parts = self._named_parts
        shape = [part.n for part in parts.values()]
        nodes = np.unravel_index(nodes_with_data(A), shape)
        rows = {name: picking(own, part.n) for (name, part), own in zip(parts.items(), nodes, strict=True)}
        if (name := self._scaling_part) is not None:
            entries = A.tocoo()
            own = np.unravel_index(entries.col, shape)[list(parts).index(name)]
            rows[name] = sp.csr_array((entries.data, (entries.row, own)), shape=(A.shape[0], parts[name].n))
        return rows

    @cached_property
    def _laid_out(self) -> tuple[Pattern, Integers]:
        """The pattern, and each entry's place in the outer product of the parts' entries."""
        rows = columns = np.zeros(1, np.int32)
        for part in self._named_parts.values():
            rows = (rows[:, None] * part.n + part._pattern.matrix.rows()).ravel()
            columns = (columns[:, None] * part.n + part._pattern.matrix.indices).ravel()
        numbered = sp.csr_array((np.arange(len(rows), dtype=np.int32), (rows, columns)), shape=(self.n, self.n))
        return Pattern(Symmetric(numbered.indptr, numbered.indices, np.ones(len(rows)))), numbered.data


def _scale(values: Values) -> Any:
    """A product in which a part sets the scale has no precision."""
    return values.get("precision", 1.0)


def _typical_variance(part: Model, A: sp.csr_array, values: Values) -> float:
    """A node's at these values. A part that has a scale knows at which value of it that variance is 1."""
    variance = conditional_variance(part, values)
    if part._scale_name not in part.hyperparameters:
        return variance
    return variance / conditional_variance(part, part._hooks.starting_values(A, 1.0))


def _kron(factors: list[sp.sparray]) -> sp.csr_array:
    return reduce(lambda left, right: sp.kron(left, right, format="csr"), factors)


def _rowwise_kron(left: sp.csr_array, right: sp.csr_array) -> sp.csr_array:
    left_counts = np.diff(left.indptr)
    right_counts = np.diff(right.indptr)
    repeats = np.repeat(right_counts, left_counts)
    first = np.repeat(np.arange(left.nnz), repeats)
    second = ranges(np.repeat(right.indptr[:-1], left_counts), repeats)
    columns = left.indices[first].astype(np.int64) * right.shape[1] + right.indices[second]
    arrays = (left.data[first] * right.data[second], columns, offsets(left_counts * right_counts))
    return sp.csr_array(arrays, shape=(left.shape[0], left.shape[1] * right.shape[1]))
