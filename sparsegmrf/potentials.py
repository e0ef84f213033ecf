"""Build a field from its node, edge, difference and linear potentials."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ._base.arrays import Floats, Integers, as_vector, require
from ._base.indexes import index_of, require_same_rows
from ._base.labels import Labels, Nodes, as_labels
from ._base.matrix import MatrixLike, as_finite_csr, weighted_gram
from .errors import InvalidInputError
from .gmrf import GMRF
from .solvers import Solver

if TYPE_CHECKING:
    import networkx as nx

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
        self._diagonal = np.zeros(len(self._labels))
        self._potential = np.zeros(len(self._labels))
        self._upper: list[_Entries] = []
        self._linear: list[sp.csr_array] = []
        # The other terms that are squares, from which `_root` is made.
        self._differences: list[_Entries] = []
        self._node_precision = np.zeros(len(self._labels))
        self._has_couplings = False

    @classmethod
    def from_networkx(cls, G: "nx.Graph") -> "Potentials":
        """The terms that an undirected networkx graph holds, as `sparsegmrf.graph.markov_graph` writes them.

        Parameters
        ----------
        G : networkx.Graph
            A node's ``precision`` and ``potential`` are 0 where absent. Every edge must have a ``coupling``, and a
            multigraph's parallel edges add up.

        Returns
        -------
        Potentials
            The terms, over the labels ``list(G)``. More may be added.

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
        potentials = cls(list(G))
        edges = list(G.edges(data="coupling"))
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

    def add_nodes(self, nodes: Nodes, precision: ArrayLike = 0.0, potential: ArrayLike = 0.0) -> "Potentials":
        """Add −½ · precision · xᵢ² + potential · xᵢ for each node i.

        Parameters
        ----------
        nodes : sequence of m labels, or a mask
            The node of each term.
        precision : float or array_like, shape (m,), default 0
            What is added to Jᵢᵢ.
        potential : float or array_like, shape (m,), default 0
            What is added to hᵢ.

        Returns
        -------
        Potentials
            This object, so that calls can be chained.
        """
        at = self._labels.positions(nodes, "nodes")
        diagonal = self._labels.vector(precision, "precision", at, beside={"nodes": nodes})
        linear = self._labels.vector(potential, "potential", at, beside={"nodes": nodes, "precision": precision})
        np.add.at(self._diagonal, at, diagonal)
        np.add.at(self._node_precision, at, diagonal)
        np.add.at(self._potential, at, linear)
        return self

    def add_edges(self, u: Nodes, v: Nodes, coupling: ArrayLike) -> "Potentials":
        """Add −coupling · xᵤ xᵥ for each pair of nodes.

        List an edge once, in either direction.

        Parameters
        ----------
        u, v : sequence of m labels, or a mask
            The two ends of each pair. A single node on one side pairs with all those on the other.
        coupling : float or array_like, shape (m,)
            What is added to both J[u, v] and J[v, u]. A negative coupling makes the two nodes alike.

        Returns
        -------
        Potentials
            This object, so that calls can be chained.
        """
        self._add_couplings(_Pairs(self._labels, u, v), coupling)
        return self

    def add_differences(self, u: Nodes, v: Nodes, precision: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> "Potentials":
        """Add −½ · precision · (xᵤ − xᵥ − offset)² for each pair of nodes.

        Parameters
        ----------
        u, v : sequence of m labels, or a mask
            The two ends of each pair. A single node on one side pairs with all those on the other.
        precision : float or array_like, shape (m,), default 1
            The inverse of each difference's variance. It must not be negative.
        offset : float or array_like, shape (m,), default 0
            The value that each difference xᵤ − xᵥ is expected to have.

        Returns
        -------
        Potentials
            This object, so that calls can be chained.
        """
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

    def add_linear(self, A: MatrixLike, y: ArrayLike = 0.0, precision: ArrayLike = 1.0) -> "Potentials":
        """Add −½ Σₖ precisionₖ · ((Ax)ₖ − yₖ)², which is one term for each row of A.

        A row with d entries joins all of their nodes, which adds up to d² entries to J.

        Parameters
        ----------
        A : sparse matrix or array_like, shape (m, n)
            One linear combination in each row, with its columns in node order.
        y : float or array_like, shape (m,), default 0
            The value that each combination is expected to have.
        precision : float or array_like, shape (m,), default 1
            The inverse of each combination's variance. It must not be negative.

        Returns
        -------
        Potentials
            This object, so that calls can be chained.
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

    def build(
        self, solver: str | Solver = "auto", *, null_space: MatrixLike | None = None, logdet: float | None = None
    ) -> GMRF:
        """The field of the terms so far.

        It costs time proportional to the terms, and factors nothing yet.

        Parameters
        ----------
        solver : str or sparsegmrf.solvers.Solver, default "auto"
            The solver, as for `GMRF`.
        null_space : sparse matrix or array_like, shape (n, k), optional
            Any basis of a singular J's null space, as for `GMRF`.
        logdet : float, optional
            The value of ln det J, as for `GMRF`. With it, densities and evidence come from the terms themselves, which
            keep digits that J loses. If there is one term for each node, as in a state-space model, they give the
            prior's mean too. Both need terms that are all squares, which those of `add_edges` aren't.

        Returns
        -------
        GMRF
            The field. Terms that are added later don't change it.
        """
        n = len(self._labels)
        nodes = np.arange(len(self._labels), dtype=np.int32)
        # Summing one triangle and mirroring it makes J symmetric to the last bit.
        upper = sp.csr_array(_joined(self._upper), shape=(n, n))
        rows = np.repeat(nodes, np.diff(upper.indptr))
        parts = [(upper.data, upper.indices, rows), (self._diagonal, nodes, nodes), (upper.data, rows, upper.indices)]
        J = sp.csr_array(_joined(parts), shape=(n, n))
        field = GMRF(J, self._potential, labels=self._labels, solver=solver, null_space=null_space, logdet=logdet)
        field._precision.set_terms(*self._linear)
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
