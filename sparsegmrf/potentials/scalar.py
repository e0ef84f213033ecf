"""The terms of a field whose nodes are numbers."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, Integers, as_vector, require
from .._base.indexes import index_of, require_same_rows
from .._base.labels import Labels, Nodes
from ..errors import InvalidInputError
from .terms import Terms

_Entries = tuple[Floats, Integers, Integers]  # values, rows and columns


class ScalarTerms(Terms):
    def __init__(self, labels: Labels) -> None:
        super().__init__(labels)
        self._diagonal = np.zeros(len(labels))
        self._upper: list[_Entries] = []
        # These terms are squares too, and `_other_rows` is made from them.
        self._differences: list[_Entries] = []
        self._node_precision = np.zeros(len(labels))

    def add_nodes(self, nodes: Nodes, precision: Any, potential: Any) -> None:
        at = self.labels.positions(nodes, "nodes")
        diagonal = self.labels.vector(precision, "precision", at, beside={"nodes": nodes})
        linear = self.labels.vector(potential, "potential", at, beside={"nodes": nodes, "precision": precision})
        np.add.at(self._diagonal, at, diagonal)
        np.add.at(self._node_precision, at, diagonal)
        np.add.at(self.potential, at, linear)

    def add_edges(self, u: Nodes, v: Nodes, coupling: Any, *, masks: bool = True) -> None:
        pairs = _Pairs(self.labels, u, v, masks)
        values = pairs.vector(coupling, "coupling")
        self._couple(pairs.u, pairs.v, values)
        self._has_couplings |= bool(values.any())

    def add_differences(self, u: Nodes, v: Nodes, precision: Any, offset: Any) -> None:
        pairs = _Pairs(self.labels, u, v)
        weight = pairs.vector(precision, "precision")
        require(weight >= 0, weight, "precision", "zero or more", pairs.name)
        pull = weight * pairs.vector(offset, "offset", precision=precision)
        self._couple(pairs.u, pairs.v, -weight)
        self._differences.append(self._upper[-1])
        for ends, sign in ((pairs.u, 1.0), (pairs.v, -1.0)):
            np.add.at(self._diagonal, ends, weight)
            np.add.at(self.potential, ends, sign * pull)

    def matrix(self) -> sp.csr_array:
        n = len(self.labels)
        nodes = np.arange(n, dtype=np.int32)
        # Summing one triangle and mirroring it makes J symmetric to the last bit.
        upper = sp.csr_array(_joined(self._upper), shape=(n, n))
        rows = np.repeat(nodes, np.diff(upper.indptr))
        parts = [(upper.data, upper.indices, rows), (self._diagonal, nodes, nodes), (upper.data, rows, upper.indices)]
        return sp.csr_array(_joined(parts), shape=(n, n))

    def _add_to_diagonal(self, starts: Integers, blocks: Floats) -> None:
        np.add.at(self._diagonal, starts, np.broadcast_to(blocks[0, 0], starts.shape))

    def _add_off_diagonal(self, rows: Integers, columns: Integers, blocks: Floats) -> None:
        self._couple(rows, columns, np.full(rows.shape, blocks[0, 0]))

    def _other_rows(self) -> list[sp.csr_array] | None:
        if (self._node_precision < 0).any():
            return None
        couplings, (u, v) = _joined(self._differences)
        identity = sp.eye_array(len(self.labels), format="csr")
        differences = sp.diags_array(np.sqrt(-couplings)) @ (identity[u] - identity[v])
        return [sp.diags_array(np.sqrt(self._node_precision), format="csr"), differences]

    def _couple(self, u: Integers, v: Integers, values: Floats) -> None:
        self._upper.append((values, np.minimum(u, v).astype(np.int32), np.maximum(u, v).astype(np.int32)))


def _joined(parts: list[_Entries]) -> tuple[Floats, tuple[Integers, Integers]]:
    """Join the parts as plain arrays. A SciPy matrix for each would take longer than a small field's factorisation."""
    nothing = np.empty(0), np.empty(0, np.int32), np.empty(0, np.int32)
    values, rows, columns = map(np.concatenate, zip(nothing, *parts, strict=True))
    return values, (rows, columns)


class _Pairs:
    """The positions of the two ends of some edges. A single node on one side pairs with all on the other."""

    def __init__(self, labels: Labels, u: Nodes, v: Nodes, masks: bool = True) -> None:
        first = labels.positions(u, "u", masks=masks)
        second = labels.positions(v, "v", masks=masks)
        if len(first) != len(second) and 1 not in (len(first), len(second)):
            raise InvalidInputError(f"u and v must have the same length, not {len(first)} and {len(second)}.")
        self._labels = labels
        self._given = {"u": u, "v": v}
        self.u, self.v = np.broadcast_arrays(first, second)
        if (loops := np.flatnonzero(self.u == self.v)).size:
            raise InvalidInputError(
                f"Pair {loops[0]} joins node {labels.name(self.u[loops[0]])} to itself. "
                "Use add_nodes for a term in one node."
            )

    def vector(self, values: Any, argument: str, **earlier: Any) -> Floats:
        """One value for each pair. `earlier` holds the call's other values, whose rows a Series must share."""
        result = as_vector(values, len(self.u), argument, self.name)
        beside = self._given | earlier
        if getattr(index_of(values), "nlevels", 1) == 2:
            import pandas as pd  # slow to load

            pairs = pd.MultiIndex.from_arrays([self._labels.at(self.u), self._labels.at(self.v)])
            beside = {"the pairs (u, v)": pd.Series(result, pairs)} | beside
        require_same_rows(values, argument, beside)
        return result

    def name(self, k: int) -> str:
        return f"the pair {self._labels.name(self.u[k])}, {self._labels.name(self.v[k])}"
