"""The class `Potentials`, as users see it."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from numpy.typing import ArrayLike

from .._base.labels import Labels, Nodes, as_labels
from .._base.matrix import MatrixLike
from .._base.vector_labels import VectorLabels
from .._native.symmetry import checked_symmetric
from ..gmrf import GMRF
from ..solvers import Solver
from .from_graph import terms_of_graph
from .like import on_pattern, precision_like, share_analysis
from .scalar import ScalarTerms
from .terms import Terms
from .vector import VectorTerms

if TYPE_CHECKING:
    import networkx as nx

# One value or block for all of a call's terms, an array with one for each, or a list where their shapes differ.
Values: TypeAlias = ArrayLike | Sequence[ArrayLike]


class Potentials:
    """A sum of quadratic terms, which `build` turns into the field p(x) ∝ exp(sum).

    Every method takes many terms at once. Nodes are sequences of labels, or boolean masks. The other
    arguments have one value for each term, or are scalars. Repeated terms add up, and a call that raises
    adds nothing. Methods return the object, so that calls can be chained.

    With `size`, the nodes are vectors, and each term takes blocks. One block serves all of a call's terms, and a scalar
    in place of a square block is times the identity. Where a call's nodes differ in size, its blocks come as a list.

    Parameters
    ----------
    n_or_labels : int or sequence of hashables
        The number of nodes, which are then labelled 0 to n − 1, or their labels.
    size : int or array_like of n ints, optional
        The number of entries d of every node, or of each. The field's labels are then (node, k) for k from 0 to d − 1,
        also if d is 1. A node's name stands for all its entries, and (node, k) for that one.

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

    Here the nodes are points in the plane.

    >>> p = sg.Potentials(["a", "b"], size=2).add_nodes(["a"], precision=1.0, potential=[1.0, 1.0])
    >>> field = p.add_differences(["b"], ["a"], precision=[[2, 1], [1, 1]], offset=[3.0, 4.0]).build()
    >>> field.by_node(field.mean())
    array([[1., 1.],
           [4., 5.]])
    """

    def __init__(self, n_or_labels: int | Iterable[Hashable], *, size: ArrayLike | None = None) -> None:
        names = as_labels(n_or_labels)
        self._terms: Terms = ScalarTerms(names) if size is None else VectorTerms(VectorLabels.of_sizes(names, size))

    @classmethod
    def from_networkx(cls, G: "nx.Graph") -> "Potentials":
        """The terms that an undirected networkx graph holds, as `sparsegmrf.graph.markov_graph` writes them.

        Parameters
        ----------
        G : networkx.Graph
            A node's ``precision`` and ``potential`` are 0 where absent. Every edge must have a ``coupling``, and a
            multigraph's parallel edges add up. If the precisions are square arrays, the nodes are vectors. Each edge
            then also needs ``rows``, the node whose entries are the rows of its coupling.

        Returns
        -------
        Potentials
            The terms, over the nodes ``list(G)``. More may be added.

        Examples
        --------
        >>> import networkx as nx, sparsegmrf as sg
        >>> G = nx.Graph([("a", "b", {"coupling": -1.0})])
        >>> nx.set_node_attributes(G, 2.0, "precision")
        >>> sg.Potentials.from_networkx(G).build().precision.toarray()
        array([[ 2., -1.],
               [-1.,  2.]])
        """
        terms = terms_of_graph(G)
        potentials = cls(terms.labels.node_names)
        potentials._terms = terms
        return potentials

    def __repr__(self) -> str:
        return f"Potentials({self.labels.summary()})"

    @property
    def labels(self) -> Labels:
        """The nodes' labels, in node order. For vector nodes they are those of the entries, (node, k)."""
        return self._terms.labels

    def add_nodes(self, nodes: Nodes, precision: Values = 0.0, potential: Values = 0.0) -> "Potentials":
        """Add −½ xᵢᵀ · precision · xᵢ + potentialᵀxᵢ for each node i.

        Parameters
        ----------
        nodes : sequence of m labels, or a mask
            The node of each term.
        precision : float or array_like, shape (m,), default 0
            What is added to Jᵢᵢ. For vector nodes it is symmetric, of shape (m, d, d) or (d, d).
        potential : float or array_like, shape (m,), default 0
            What is added to hᵢ. For vector nodes its shape is (m, d) or (d,).

        Returns
        -------
        Potentials
            This object, so that calls can be chained.
        """
        self._terms.add_nodes(nodes, precision, potential)
        return self

    def add_edges(self, u: Nodes, v: Nodes, coupling: Values) -> "Potentials":
        """Add −xᵤᵀ · coupling · xᵥ for each pair of nodes.

        List an edge once, in either direction.

        Parameters
        ----------
        u, v : sequence of m labels, or a mask
            The two ends of each pair. A single node on one side pairs with all those on the other.
        coupling : float or array_like, shape (m,)
            What is added to J[u, v], and transposed to J[v, u]. A negative coupling makes the two nodes alike. For
            vector nodes its shape is (m, dᵤ, dᵥ) or (dᵤ, dᵥ).

        Returns
        -------
        Potentials
            This object, so that calls can be chained.
        """
        self._terms.add_edges(u, v, coupling)
        return self

    def add_differences(self, u: Nodes, v: Nodes, precision: Values = 1.0, offset: Values = 0.0) -> "Potentials":
        """Add −½ rᵀ · precision · r, where r = xᵤ − xᵥ − offset, for each pair of nodes.

        Parameters
        ----------
        u, v : sequence of m labels, or a mask
            The two ends of each pair. A single node on one side pairs with all those on the other.
        precision : float or array_like, shape (m,), default 1
            The inverse of each difference's variance. It must not be negative. For vector nodes it is symmetric and
            positive semidefinite, of shape (m, d, d) or (d, d).
        offset : float or array_like, shape (m,), default 0
            The value that each difference xᵤ − xᵥ is expected to have. For vector nodes its shape is (m, d) or (d,).

        Returns
        -------
        Potentials
            This object, so that calls can be chained.
        """
        self._terms.add_differences(u, v, precision, offset)
        return self

    def add_factors(
        self, nodes: Sequence[Nodes], H: Sequence[Values], z: Values = 0.0, precision: Values = 1.0
    ) -> "Potentials":
        """Add m factors −½ rᵀ · precision · r, each on a few nodes, with the residual r = Hᵤxᵤ + Hᵥxᵥ + … − z.

        Such a factor is a measurement z of k numbers with correlated noise, or a linearised one. It joins all its nodes
        in J's pattern, whatever zeros its blocks hold. Scalar nodes have the size d = 1. The cost is proportional to m.

        Parameters
        ----------
        nodes : list of sequences of m labels
            One sequence for each of a factor's nodes, such as [u, v]. A single node takes part in all m factors.
        H : list of array_like, each of shape (m, k, d) or (k, d)
            The matrix that multiplies each of those nodes, such as [Hu, Hv]. A scalar is times the identity.
        z : float or array_like, shape (m, k) or (k,), default 0
            The value that each sum is expected to have.
        precision : float or array_like, shape (m, k, k) or (k, k), default 1
            The inverse of the noise's covariance, which must be symmetric and positive semidefinite. A singular one
            leaves some directions unmeasured.

        Returns
        -------
        Potentials
            This object, so that calls can be chained.

        Raises
        ------
        InvalidInputError
            If a block has the wrong shape, or a precision is asymmetric or indefinite. It names the factor's nodes.

        Examples
        --------
        A position and a velocity move on by xₜ₊₁ = Fxₜ + noise.

        >>> import numpy as np, sparsegmrf as sg
        >>> F = np.array([[1.0, 1.0], [0.0, 1.0]])
        >>> p = sg.Potentials(3, size=2).add_factors([[0]], [1.0], z=[1.0, 2.0])
        >>> field = p.add_factors([[1, 2], [0, 1]], [1.0, -F], precision=[[12, -6], [-6, 4]]).build()
        >>> field.by_node(field.mean())
        array([[1., 2.],
               [3., 2.],
               [5., 2.]])
        """
        self._terms.add_factors(nodes, H, z, precision)
        return self

    def add_linear(self, A: MatrixLike, y: ArrayLike = 0.0, precision: ArrayLike = 1.0) -> "Potentials":
        """Add −½ Σₖ precisionₖ · ((Ax)ₖ − yₖ)², which is one term for each row of A.

        A row with d entries joins all of their nodes, which adds up to d² entries to J. A sparse A's stored zeros count
        among those entries, and a dense A's zeros don't. Zeros that are only padding, as `scipy.sparse.kron` may store,
        enlarge the factor, so drop those with ``eliminate_zeros``.

        Parameters
        ----------
        A : sparse matrix or array_like, shape (m, n)
            One linear combination in each row, with its columns in the order of `labels`.
        y : float or array_like, shape (m,), default 0
            The value that each combination is expected to have.
        precision : float or array_like, shape (m,), default 1
            The inverse of each combination's variance. It must not be negative.

        Returns
        -------
        Potentials
            This object, so that calls can be chained.
        """
        self._terms.add_linear(A, y, precision)
        return self

    def build(
        self,
        solver: str | Solver = "auto",
        *,
        null_space: MatrixLike | None = None,
        logdet: float | None = None,
        like: GMRF | None = None,
    ) -> GMRF:
        """The field of the terms so far.

        J's pattern follows from where the terms are, and not from their values. It costs time proportional to the
        terms, and factors nothing yet.

        Parameters
        ----------
        solver : str or sparsegmrf.solvers.Solver, default "auto"
            The solver, as for `GMRF`.
        null_space : sparse matrix or array_like, shape (n, k), optional
            Any basis of a singular J's null space, as for `GMRF`.
        logdet : float, optional
            The value of ln det J, as for `GMRF`. With it, densities and evidence come from the terms themselves, which
            keep digits that J loses. If there is one term for each node, as in a state-space model, less one for each
            column of `null_space`, they give the prior's mean too. Both need terms that are all squares, which those of
            `add_edges` aren't.
        like : GMRF, optional
            An earlier field over the same nodes, such as the last step of Gauss-Newton. The new one shares its pattern,
            its solver and its symbolic analysis, and so needs no ordering. It takes none of its values or constraints.
            To keep room for a later term, give the first field ``add_edges(u, v, coupling=0)``.

        Returns
        -------
        GMRF
            The field. Terms that are added later don't change it.

        Raises
        ------
        InvalidInputError
            If `like` has other nodes or another solver, or a term joins two nodes that its pattern doesn't.

        Notes
        -----
        A long state-space prior, such as a local linear trend of 30,000 steps, is definite but too ill-conditioned to
        factor, so its evidence needs `logdet`. If its terms are the rows of a triangular A with a unit diagonal, that
        is the sum of the logarithms of their precisions. On eight simulated trends of that length, the evidence was
        within 1e-8 of a Kalman filter's. From J alone, through `GMRF`, it was within 0.005 on the four with zero mean.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> def chain(precision):
        ...     return sg.Potentials(3).add_nodes([0], 1.0).add_differences([1, 2], [0, 1], precision)
        >>> first = chain(1.0).build()
        >>> chain(2.0).build(like=first).var()
        array([1. , 1.5, 2. ])
        """
        terms = self._terms
        J = terms.matrix()
        earlier = None if like is None else precision_like(like, terms.labels)
        if earlier is not None:
            J = on_pattern(checked_symmetric(J, "J", terms.labels.name), earlier)
        field = GMRF(J, terms.potential, labels=terms.labels, solver=solver, null_space=null_space, logdet=logdet)
        if earlier is not None:
            share_analysis(field._precision, earlier, is_solver_given=solver != "auto")
        if field._precision.solver._perturbs:
            field._precision.set_terms(*terms.known_rows())
        if logdet is not None:
            field._form.normalisation.root = terms.root()
        return field
