"""Build a field from its node, edge, difference and linear potentials."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ._base.arrays import Floats, Integers, as_vector, require
from ._base.indexes import index_of, require_same_rows
from ._base.labels import Labels, as_labels
from ._base.matrix import as_finite_csr, weighted_gram
from .errors import InvalidInputError
from .gmrf import GMRF
from .solvers import Solver

__all__ = ["Potentials"]

_Entries = tuple[Floats, Integers, Integers]  # values, rows and columns


class Potentials:
    """A sum of quadratic terms, which `build` turns into the field p(x) ∝ exp(sum).

    Every method takes many terms at once. Nodes are sequences of labels, or boolean masks. The other
    arguments have one value for each term, or are scalars. Repeated terms add up, and a call that raises
    adds nothing. Methods return the object, so that calls can be chained.

    Parameters
    ----------
    n_or_labels : int or sequence of hashables
        The number of nodes, which are then labelled 0 to n − 1, or their labels.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> p = sg.Potentials(["a", "b", "c"])
    >>> _ = p.add_nodes(["a"], precision=1.0, potential=10.0)
    >>> _ = p.add_differences(["b", "c"], ["a", "b"], precision=1.0, offset=2.0)
    >>> p.build().to_frame().round(3)
       mean    std
    a  10.0  1.000
    b  12.0  1.414
    c  14.0  1.732
    """

    def __init__(self, n_or_labels: int | Iterable[Hashable]) -> None:
        self._labels = as_labels(n_or_labels)
        self._diagonal, self._potential = np.zeros(len(self._labels)), np.zeros(len(self._labels))
        self._upper: list[_Entries] = []
        self._linear: list[sp.csr_array] = []
        # The other terms that are squares, from which `_root` is made.
        self._differences: list[_Entries] = []
        self._node_precision = np.zeros(len(self._labels))
        self._has_couplings = False

    @classmethod
    def from_networkx(cls, G: Any) -> "Potentials":
        """The terms that an undirected networkx graph holds, as `sparsegmrf.graph.markov_graph` writes them.

        The labels are ``list(G)``. A node's ``precision`` and ``potential`` are 0 where absent. Every edge
        must have a ``coupling``, and a multigraph's parallel edges add up.

        Examples
        --------
        >>> import networkx as nx, sparsegmrf as sg
        >>> G = nx.Graph([("a", "b", {"coupling": -1.0})])
        >>> nx.set_node_attributes(G, 2.0, "precision")
        >>> sg.Potentials.from_networkx(G).build().precision.toarray()
        array([[ 2., -1.],
               [-1.,  2.]])
        """
        if not hasattr(G, "is_directed"):
            raise InvalidInputError(f"G must be a networkx graph, not a {type(G).__name__}.")
        if G.is_directed():
            raise InvalidInputError(
                f"G is a directed graph ({type(G).__name__}), but a Markov graph is undirected. "
                "If its directions mean nothing, pass G.to_undirected()."
            )
        potentials, edges = cls(list(G)), list(G.edges(data="coupling"))
        for u, v, coupling in edges:
            if coupling is None:
                raise InvalidInputError(f"The edge between {u!r} and {v!r} has no attribute 'coupling'.")
        own = ([value for _, value in G.nodes(data=name, default=0.0)] for name in ("precision", "potential"))
        potentials.add_nodes(np.ones(len(G), bool), *own)
        u, v, couplings = ([edge[part] for edge in edges] for part in range(3))
        pairs = _Pairs(potentials._labels, u, v, masks=False)
        potentials._add_couplings(pairs, couplings)
        return potentials

    def __repr__(self) -> str:
        return f"Potentials({len(self._labels)} nodes)"

    @property
    def labels(self) -> Labels:
        """The nodes' labels, in node order."""
        return self._labels

    def add_nodes(self, nodes: Any, precision: ArrayLike = 0.0, potential: ArrayLike = 0.0) -> "Potentials":
        """Add −½ · precision · xᵢ² + potential · xᵢ for each node i."""
        at = self._labels.positions(nodes, "nodes")
        diagonal = self._labels.vector(precision, "precision", at, beside={"nodes": nodes})
        linear = self._labels.vector(potential, "potential", at, beside={"nodes": nodes, "precision": precision})
        np.add.at(self._diagonal, at, diagonal)
        np.add.at(self._node_precision, at, diagonal)
        np.add.at(self._potential, at, linear)
        return self

    def add_edges(self, u: Any, v: Any, coupling: ArrayLike) -> "Potentials":
        """Add −coupling · xᵤ xᵥ for each pair, so that J[u, v] = J[v, u] = coupling. List an edge once."""
        self._add_couplings(_Pairs(self._labels, u, v), coupling)
        return self

    def add_differences(self, u: Any, v: Any, precision: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> "Potentials":
        """Add −½ · precision · (xᵤ − xᵥ − offset)² for each pair."""
        pairs = _Pairs(self._labels, u, v)
        weight = pairs.vector(precision, "precision")
        require(weight >= 0, weight, "precision", "zero or more", pairs.name)
        pull = weight * pairs.vector(offset, "offset", precision=precision)
        self._couple(pairs.u, pairs.v, -weight)
        self._differences.append(self._upper[-1])
        for ends, sign in ((pairs.u, 1.0), (pairs.v, -1.0)):
            np.add.at(self._diagonal, ends, weight)
            np.add.at(self._potential, ends, sign * pull)
        return self

    def add_linear(self, A: Any, y: ArrayLike = 0.0, precision: ArrayLike = 1.0) -> "Potentials":
        """Add −½ Σₖ precisionₖ · ((Ax)ₖ − yₖ)², for A of shape (m, n) with its columns in node order.

        A row with d entries joins all of their nodes, which adds up to d² entries to J.
        """
        rows = as_finite_csr(A, "A", len(self._labels))
        weight = as_vector(precision, rows.shape[0], "precision")
        require(weight >= 0, weight, "precision", "zero or more")
        linear = rows.T @ (weight * as_vector(y, rows.shape[0], "y"))
        self._labels.require_order(A, "A", axis=-1)
        require_same_rows(y, "y", {"A": A})
        require_same_rows(precision, "precision", {"A": A, "y": y})
        gram = weighted_gram(rows, weight)
        upper = sp.triu(gram, 1, format="coo")
        self._couple(upper.row, upper.col, upper.data)
        self._diagonal += gram.diagonal()
        self._potential += linear
        rows.data *= np.repeat(np.sqrt(weight), np.diff(rows.indptr))
        self._linear.append(rows)
        return self

    def build(self, solver: str | Solver = "auto", *, null_space: Any = None, logdet: float | None = None) -> GMRF:
        """The field of the terms so far. `solver`, `null_space` and `logdet` are as for `GMRF`.

        It costs time proportional to the terms, and factors nothing yet.

        With `logdet`, densities and evidence come from the terms themselves, which keep digits that J loses. If there
        is one term for each node, as in a state-space model, they give the prior's mean too. Both need terms that are
        all squares, which those of `add_edges` aren't.
        """
        n, nodes = len(self._labels), np.arange(len(self._labels), dtype=np.int32)
        # Summing one triangle and mirroring it makes J symmetric to the last bit.
        upper = sp.csr_array(_joined(self._upper), shape=(n, n))
        rows = np.repeat(nodes, np.diff(upper.indptr))
        parts = [(upper.data, upper.indices, rows), (self._diagonal, nodes, nodes), (upper.data, rows, upper.indices)]
        J = sp.csr_array(_joined(parts), shape=(n, n))
        field = GMRF(J, self._potential, labels=self._labels, solver=solver, null_space=null_space, logdet=logdet)
        field._precision.knowing(*self._linear)
        if logdet is not None:
            field._form.normalisation.root = self._root()
        return field

    def _root(self) -> sp.csr_array | None:
        """A B with J = BᵀB and a row for each term, or None if some term is no square."""
        if self._has_couplings or (self._node_precision < 0).any():
            return None
        couplings, (u, v) = _joined(self._differences)
        identity = sp.eye_array(len(self._labels), format="csr")
        differences = sp.diags_array(np.sqrt(-couplings)) @ (identity[u] - identity[v])
        rows = sp.vstack([sp.diags_array(np.sqrt(self._node_precision)), differences, *self._linear], format="csr")
        rows.eliminate_zeros()
        return rows[np.flatnonzero(np.diff(rows.indptr))]

    def _add_couplings(self, pairs: "_Pairs", coupling: ArrayLike) -> None:
        values = pairs.vector(coupling, "coupling")
        self._couple(pairs.u, pairs.v, values)
        self._has_couplings |= bool(values.any())

    def _couple(self, u: Integers, v: Integers, values: Floats) -> None:
        self._upper.append((values, np.minimum(u, v).astype(np.int32), np.maximum(u, v).astype(np.int32)))


def _joined(parts: list[_Entries]) -> tuple[Floats, tuple[Integers, Integers]]:
    """Plain arrays, since building a SciPy matrix for each part would outlast a small field's factorisation."""
    nothing = np.empty(0), np.empty(0, np.int32), np.empty(0, np.int32)
    values, rows, columns = map(np.concatenate, zip(nothing, *parts, strict=True))
    return values, (rows, columns)


class _Pairs:
    """The positions of the two ends of some edges. A single node on one side pairs with all on the other."""

    def __init__(self, labels: Labels, u: Any, v: Any, masks: bool = True) -> None:
        first, second = labels.positions(u, "u", masks=masks), labels.positions(v, "v", masks=masks)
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
