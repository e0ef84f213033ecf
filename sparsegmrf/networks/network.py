"""The Bayesian network class."""

import inspect
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.arrays import EPSILON, Floats, Integers, Seed, as_count, as_generator
from .._base.labels import Labels, Nodes, describe
from .._base.matrix import MatrixLike
from ..errors import InvalidInputError, UnsupportedQueryError
from ..gmrf import GMRF
from ..graph.separation import node_sets
from ..solvers import Solver, cholesky
from . import storage
from .arcs import Mask, family_groups, reachable
from .compiled import CompiledNetwork, LinearNodes
from .inference import EliminationResult
from .interventions import set_added_nodes, set_linear_nodes
from .linear import System
from .nodes import Node
from .prediction import Predictions
from .results import QueryResult
from .sampling import DEFAULT_SAMPLES, SampledResult, simulate
from .specification import CASE_FIELDS, ArgumentReader, arguments_of

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

    from .._tables.table import Frame

# The keys are any labels or states. A mapping's key type is invariant, so Hashable would refuse a dict[str, float].
Weights: TypeAlias = Mapping[Any, float]
Cases: TypeAlias = Mapping[Any, Mapping[Any, Any]]
Probabilities: TypeAlias = ArrayLike | Mapping[Any, ArrayLike | Mapping[Any, float]]


class BayesianNetwork:
    """A directed model, in which each node has a distribution given its parents.

    Add parents before their children. Discrete parents are listed in ``parents``, and select a case: ``cases``
    maps each tuple of their states to the other arguments. Continuous parents are the keys of ``weights``.
    A call that raises adds nothing. The `add_` methods return the network, so that calls can be chained.

    Threshold, probit, logistic and softmax nodes are called *links*. They may have discrete parents, and children.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> net = sg.networks.BayesianNetwork().add_gaussian("X", intercept=1, variance=4)
    >>> net = net.add_gaussian("Y", weights={"X": 0.5}, intercept=3, variance=9)
    >>> q = net.query({"Y": 8.5})
    >>> round(q.mean("X"), 9), round(q.var("X"), 9)
    (2.0, 3.6)
    """

    def __init__(self) -> None:
        self._linear_nodes = LinearNodes.empty()
        self._added: dict[Hashable, Node] = {}
        self._positions: dict[Hashable, int] = {}
        self._compiled: CompiledNetwork | None = None

    @classmethod
    def from_sparse(
        cls, B: MatrixLike, intercept: ArrayLike, variance: ArrayLike, labels: Iterable[Hashable] | None = None
    ) -> "BayesianNetwork":
        """Build the linear-Gaussian network x = intercept + Bx + noise, in time proportional to its arcs.

        Parameters
        ----------
        B : sparse matrix or array_like, shape (n, n)
            B[child, parent] is an arc's weight. The nodes may be in any order.
        intercept : float or array_like of shape (n,)
            Each node's intercept.
        variance : float or array_like of shape (n,)
            The variance of each node's noise, which is 0 for a deterministic node.
        labels : iterable of hashables, optional
            The nodes' labels. The default is 0 to n − 1.

        Returns
        -------
        BayesianNetwork
            A new network, to which more nodes may be added.

        Raises
        ------
        InvalidInputError
            If the arcs form a cycle. The message names its nodes.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.networks.BayesianNetwork.from_sparse([[0, 0], [2, 0]], 0, 1).to_gmrf().var()
        array([1., 5.])
        """
        network = cls()
        network._linear_nodes = LinearNodes.checked(B, intercept, variance, labels)
        return network

    @classmethod
    def from_gmrf(cls, field: GMRF, order: Iterable[Hashable] | None = None) -> "BayesianNetwork":
        """Build a linear-Gaussian network that has a field's distribution.

        It costs a Cholesky factorisation. Weights at the level of rounding are dropped.

        Parameters
        ----------
        field : GMRF
            A field whose J is positive definite.
        order : sequence of labels, optional
            All the labels, in an order in which parents are to precede their children. The default gives few arcs.

        Returns
        -------
        BayesianNetwork
            A network with the field's labels, in the field's order.

        Raises
        ------
        UnsupportedQueryError
            If the field has constraints.
        NotPositiveDefiniteError
            If J is not positive definite.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> field = sg.GMRF([[2, -1], [-1, 1]], labels=["a", "b"])
        >>> sg.networks.BayesianNetwork.from_gmrf(field, ["a", "b"]).parameters("b")
        {'kind': 'gaussian', 'weights': {'a': 1.0}, 'intercept': 0.0, 'variance': 1.0}
        """
        if not isinstance(field, GMRF):
            raise InvalidInputError(f"field must be a GMRF, not a {type(field).__name__}.")
        if field._precision.subspace:
            raise UnsupportedQueryError(
                "The field has constraints, which leave some node without noise, and only a field with a density "
                "can be converted. Take the marginal of nodes that the constraints don't tie together."
            )
        ordering: Any = "auto"
        if order is not None:
            ordering = field.labels.positions(order, "order", distinct=True, masks=False)[::-1]
            if (absent := np.setdiff1d(np.arange(field.n), ordering)).size:
                raise InvalidInputError(f"order must list every node, but lacks {describe(field.labels.at(absent))}.")
        # Eliminating a node leaves its distribution given the nodes that remain, which are its parents.
        with field._precision.labelling():
            factor = cholesky(field._precision.matrix, ordering)
        L = factor.L.tocoo()
        nodes = factor.permutation
        root = np.sqrt(field.precision.diagonal())
        pivots = L.diagonal()
        variance = np.empty(field.n)
        arc = (L.row > L.col) & (np.abs(L.data) > 16 * EPSILON * root[nodes[L.row]])
        child = L.col[arc]
        parent = L.row[arc]
        B = sp.csr_array((-L.data[arc] / pivots[child], (nodes[child], nodes[parent])), shape=L.shape)
        variance[nodes] = pivots**-2
        mean = factor.solve(field.potential)
        return cls.from_sparse(B, mean - B @ mean, variance, field.labels)

    def __repr__(self) -> str:
        return f"BayesianNetwork({self._model.n} nodes, {self._model.arcs.nnz} arcs)"

    @property
    def labels(self) -> Labels:
        """The nodes' labels, in the order in which they were given."""
        return self._model.labels

    def add_gaussian(
        self, name: Hashable, weights: Weights | None = None, intercept: float = 0.0, *, variance: float
    ) -> "BayesianNetwork":
        """Add a node that is N(intercept + Σ weight · parent, variance).

        Parameters
        ----------
        name : hashable
            The new node's label.
        weights : mapping from label to float, optional
            The weight of each continuous parent.
        intercept : float, default 0
            The node's mean when all its parents are 0.
        variance : float
            The variance of the node given its parents. With 0 the node is deterministic: its parents fix its value.

        Returns
        -------
        BayesianNetwork
            This network, with the node added.

        Raises
        ------
        InvalidInputError
            If the name is taken, a parent is unknown or of the wrong kind, or an argument is invalid.
        """
        given = {"weights": weights, "intercept": intercept, "variance": variance}
        return self._append(name, self._reader(name).regression("gaussian", None, None, given))

    def add_conditional_gaussian(self, name: Hashable, parents: Sequence[Hashable], cases: Cases) -> "BayesianNetwork":
        """Add a Gaussian node whose regression on its continuous parents depends on its discrete ones.

        The variance may be 0 in only some cases. The node then has a point mass, which outweighs any density. So
        observing exactly that value rules out every case in which the node is noisy.

        Parameters
        ----------
        name : hashable
            The new node's label.
        parents : sequence of labels
            The discrete parents, whose states select a case.
        cases : mapping from tuple of states to dict
            For each configuration of `parents`, a ``dict(weights=, intercept=, variance=)`` as for `add_gaussian`.

        Returns
        -------
        BayesianNetwork
            This network, with the node added.

        Raises
        ------
        InvalidInputError
            If the name is taken, a parent is unknown or of the wrong kind, or an argument is invalid.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> net = sg.networks.BayesianNetwork().add_discrete("pump", ["sound", "worn"], [0.75, 0.25])
        >>> cases = {("sound",): dict(intercept=60, variance=16), ("worn",): dict(intercept=80, variance=36)}
        >>> round(net.add_conditional_gaussian("heat", ["pump"], cases).query().mean("heat"), 9)
        65.0
        """
        return self._append(name, self._reader(name).regression("conditional_gaussian", parents, cases, {}))

    def add_discrete(
        self,
        name: Hashable,
        states: Sequence[Hashable],
        probabilities: Probabilities,
        parents: Sequence[Hashable] | None = None,
    ) -> "BayesianNetwork":
        """Add a discrete node with a conditional probability table.

        Probabilities that miss a sum of 1 only by the rounding of their digits, such as three times 0.333, are
        normalised. That holds where some distribution prints as those numbers, to one number of decimals or of
        significant digits, and their sum is within 0.05 of 1. So 0.5 and 0.49 are refused. A float has the digits of
        its shortest form. Trailing zeros count in a file and in a ``Decimal``, where three times 0.3300 is refused too.

        Parameters
        ----------
        name : hashable
            The new node's label.
        states : sequence of hashables
            The node's distinct states.
        probabilities : array_like or mapping
            A probability for each state, in their order or by state. With parents, a mapping from each tuple of their
            states to such probabilities.
        parents : sequence of labels, optional
            The parents, which must be discrete.

        Returns
        -------
        BayesianNetwork
            This network, with the node added.

        Raises
        ------
        InvalidInputError
            If the name is taken, a parent is unknown or of the wrong kind, or an argument is invalid.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> net = sg.networks.BayesianNetwork().add_discrete("rain", [False, True], [0.8, 0.2])
        >>> net = net.add_discrete("grass", ["dry", "wet"], {(False,): [0.9, 0.1], (True,): [0.1, 0.9]}, ["rain"])
        >>> round(net.query({"grass": "wet"}).probabilities("rain")[True], 3)
        0.692
        """
        return self._append(name, self._reader(name).table(states, parents, probabilities))

    def add_threshold(
        self,
        name: Hashable,
        weights: Weights | None = None,
        threshold: float | None = None,
        *,
        parents: Sequence[Hashable] | None = None,
        cases: Cases | None = None,
        states: Sequence[Hashable] = (0, 1),
    ) -> "BayesianNetwork":
        """Add a node that is in its second state just when Σ weight · parent exceeds a threshold.

        Parameters
        ----------
        name : hashable
            The new node's label.
        weights : mapping from label to float, optional
            The weight of each continuous parent.
        threshold : float, optional
            The value that the sum must exceed. The default is 0.
        parents : sequence of labels, optional
            The discrete parents, whose states select a case.
        cases : mapping from tuple of states to dict, optional
            For each configuration of `parents`, a ``dict(weights=, threshold=)``, in place of the arguments of those
            names.
        states : pair of hashables, default (0, 1)
            The node's two states.

        Returns
        -------
        BayesianNetwork
            This network, with the node added.

        Raises
        ------
        InvalidInputError
            If the name is taken, a parent is unknown or of the wrong kind, or an argument is invalid.
        """
        given = {"weights": weights, "threshold": threshold}
        return self._append(name, self._reader(name).regression("threshold", parents, cases, given, states))

    def add_logistic(
        self,
        name: Hashable,
        weights: Weights | None = None,
        intercept: float | None = None,
        *,
        parents: Sequence[Hashable] | None = None,
        cases: Cases | None = None,
        states: Sequence[Hashable] = (0, 1),
    ) -> "BayesianNetwork":
        """Add a node whose second state has probability 1 / (1 + exp(−η)), for η = intercept + Σ weight · parent.

        Parameters
        ----------
        name : hashable
            The new node's label.
        weights : mapping from label to float, optional
            The weight of each continuous parent.
        intercept : float, optional
            The constant in η. The default is 0.
        parents : sequence of labels, optional
            The discrete parents, whose states select a case.
        cases : mapping from tuple of states to dict, optional
            For each configuration of `parents`, a ``dict(weights=, intercept=)``, in place of the arguments of those
            names.
        states : pair of hashables, default (0, 1)
            The node's two states.

        Returns
        -------
        BayesianNetwork
            This network, with the node added.

        Raises
        ------
        InvalidInputError
            If the name is taken, a parent is unknown or of the wrong kind, or an argument is invalid.
        """
        given = {"weights": weights, "intercept": intercept}
        return self._append(name, self._reader(name).regression("logistic", parents, cases, given, states))

    def add_probit(
        self,
        name: Hashable,
        weights: Weights | None = None,
        intercept: float | None = None,
        *,
        parents: Sequence[Hashable] | None = None,
        cases: Cases | None = None,
        states: Sequence[Hashable] = (0, 1),
    ) -> "BayesianNetwork":
        """Add a node whose second state has probability Φ(η), for η = intercept + Σ weight · parent.

        Parameters
        ----------
        name : hashable
            The new node's label.
        weights : mapping from label to float, optional
            The weight of each continuous parent.
        intercept : float, optional
            The constant in η. The default is 0.
        parents : sequence of labels, optional
            The discrete parents, whose states select a case.
        cases : mapping from tuple of states to dict, optional
            For each configuration of `parents`, a ``dict(weights=, intercept=)``, in place of the arguments of those
            names.
        states : pair of hashables, default (0, 1)
            The node's two states.

        Returns
        -------
        BayesianNetwork
            This network, with the node added.

        Raises
        ------
        InvalidInputError
            If the name is taken, a parent is unknown or of the wrong kind, or an argument is invalid.
        """
        given = {"weights": weights, "intercept": intercept}
        return self._append(name, self._reader(name).regression("probit", parents, cases, given, states))

    def add_softmax(
        self,
        name: Hashable,
        logits: Cases | None = None,
        *,
        parents: Sequence[Hashable] | None = None,
        cases: Cases | None = None,
    ) -> "BayesianNetwork":
        """Add a node with P(state) ∝ exp(η), where each state has its own η = intercept + Σ weight · parent.

        Parameters
        ----------
        name : hashable
            The new node's label.
        logits : mapping from state to dict, optional
            Each state's ``dict(weights=, intercept=)``. The keys are the node's states.
        parents : sequence of labels, optional
            The discrete parents, whose states select a case.
        cases : mapping from tuple of states to dict, optional
            For each configuration of `parents`, a ``dict(logits=)``, in place of `logits`.

        Returns
        -------
        BayesianNetwork
            This network, with the node added.

        Raises
        ------
        InvalidInputError
            If the name is taken, a parent is unknown or of the wrong kind, or an argument is invalid.
        """
        return self._append(name, self._reader(name).regression("softmax", parents, cases, {"logits": logits}))

    def parameters(self, node: Hashable) -> dict[str, Any]:
        """Describe a node by the arguments that would add it.

        Parameters
        ----------
        node : hashable
            The node's label.

        Returns
        -------
        dict
            The node's "kind", such as "gaussian", and a copy of the arguments of that kind's `add_` method.
        """
        model = self._model
        k = model.position(node)
        if node in self._added:
            return arguments_of(self._added[node], model.labels.__getitem__, lambda p: model.special[p].states)
        row = slice(model.B.indptr[k], model.B.indptr[k + 1])
        weights = dict(zip(model.labels.at(model.B.indices[row]), model.B.data[row].tolist(), strict=True))
        own = {"intercept": float(model.intercept[k]), "variance": float(model.variance[k])}
        return {"kind": "gaussian", "weights": weights} | own

    def to_gmrf(self, solver: str | Solver = "auto") -> GMRF:
        """Give the joint distribution of a linear-Gaussian network as a field.

        Its precision matrix is J = (I − B)ᵀ D⁻¹ (I − B), where B holds the weights and the diagonal D the variances.

        Parameters
        ----------
        solver : str or Solver, default "auto"
            The field's solver, as for `GMRF`.

        Returns
        -------
        GMRF
            A field with the network's labels.

        Raises
        ------
        UnsupportedQueryError
            If a node is discrete, has a discrete parent, or is deterministic.
        """
        model = self._model
        if model.special:
            raise UnsupportedQueryError(
                "Only a linear-Gaussian network is one field, but this has the discrete or switched "
                f"{describe(model.labels.at(np.flatnonzero(~model.linear)))}. Use query."
            )
        if model.deterministic.any():
            raise UnsupportedQueryError(
                f"The deterministic {describe(model.labels.at(np.flatnonzero(model.deterministic)))} would need an "
                "infinite precision, so the network has no field. Use query, whose result has cov and sample."
            )
        A, b = System(model, np.arange(model.n), model.evidence(None)).regression()
        return GMRF(A.T.tocsr() @ A, A.T @ b, labels=model.labels, solver=solver)

    def query(
        self,
        evidence: Mapping[Any, Any] | None = None,
        nodes: Nodes | None = None,
        method: Literal["auto", "sampling"] = "auto",
        samples: int | None = None,
        rng: Seed = None,
    ) -> QueryResult:
        """Find the posterior marginals of some nodes, and the probability of the evidence.

        Evidence that other evidence determines, through deterministic nodes, must agree with it to 1e-12 of the terms
        in its sum, and then changes nothing. A link with no evidence at or below it leaves its ancestors' answers
        exact.

        Parameters
        ----------
        evidence : mapping from label to value or state, optional
            What was observed. The default is nothing.
        nodes : list of labels, optional
            The nodes to answer for, by default all. Only these, the observed nodes and their ancestors are worked on.
        method : {"auto", "sampling"}, default "auto"
            "auto" never samples. It is exact, or uses quadrature for discrete children of continuous nodes. "sampling"
            is likelihood weighting, which takes any network.
        samples : int, optional
            The number of samples, for "sampling" alone. The default is 100,000.
        rng : int or numpy.random.Generator, optional
            The source of randomness, or a seed, for "sampling" alone.

        Returns
        -------
        QueryResult
            The marginals and the log evidence.

        Raises
        ------
        InvalidInputError
            If the evidence has probability zero, or no sample agrees with it.
        UnsupportedQueryError
            If "auto" would exceed a limit on the manual's page about networks. Nothing has then been computed.
            Also if "sampling" is given evidence on a deterministic function of unobserved continuous nodes.
        ConvergenceError
            If the quadrature can't reach its tolerance.

        Warns
        -----
        PoorSampleWarning
            If the effective sample size is below 100.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> net = sg.networks.BayesianNetwork().add_gaussian("skill", variance=1).add_probit("passed", {"skill": 1})
        >>> round(net.query({"passed": 1}).mean("skill"), 4)
        0.5642
        """
        model = self._model
        values = model.evidence(evidence)
        wanted = np.ones(model.n, bool) if nodes is None else self._mask(model.labels.positions(nodes, "nodes"))
        if method == "auto":
            return EliminationResult(model, values, wanted)
        if method != "sampling":
            raise InvalidInputError(f'method must be "auto" or "sampling", not {method!r}.')
        size = DEFAULT_SAMPLES if samples is None else as_count(samples, "samples", least=1)
        return SampledResult(model, values, wanted, size, as_generator(rng))

    def predict(self, frame: "Frame", nodes: Nodes | None = None) -> "pd.DataFrame":
        """Find the posterior marginals of some nodes for each row of a table, as `query` does for one.

        Rows with the same observed columns share their factorisations, and all are worked on as arrays. But a row takes
        a query of its own, at milliseconds a row, in these cases:

        - One block's unobserved nodes feed a softmax or several links. Leaving unobserved links out of `nodes` avoids
          their part in that.
        - A block of over 320 unobserved nodes feeds a link, or one of over 4,000 has a deterministic node with parents.
        - Its nodes are within a query's limits only when taken in groups.
        - A logistic link has a state less probable than exp(−50).

        Parameters
        ----------
        frame : DataFrame of pandas or polars, pyarrow.Table, or a dict of columns
            The evidence. A node is unobserved where its value is missing, or if it has no column. Other columns are
            ignored.
        nodes : list of labels, optional
            The nodes to answer for, by default all.

        Returns
        -------
        pandas.DataFrame
            With the frame's index. A continuous node has the columns (node, "mean") and (node, "std"), and a discrete
            one (node, state) for each state's probability. An observed node is certain of its value.

        Raises
        ------
        InvalidInputError
            If a value is invalid, or a row has probability zero. The message names the row.
        UnsupportedQueryError
            If a row's query would exceed a limit.

        Warns
        -----
        AmbiguousInputWarning
            If no column is a node, or an ignored column's name resembles that of a node without a column.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> net = sg.networks.BayesianNetwork().add_gaussian("X", intercept=1, variance=4)
        >>> net = net.add_gaussian("Y", weights={"X": 0.5}, intercept=3, variance=9)
        >>> net.predict({"Y": [8.5, None]})["X"].round(3)
           mean    std
        0   2.0  1.897
        1   1.0  2.000
        """
        from .frames import evidence_in, row_name, to_predictions  # it brings pandas, which is slow to load

        model = self._model
        wanted = np.arange(model.n) if nodes is None else model.labels.positions(nodes, "nodes", distinct=True)
        given, values, index = evidence_in(frame, model.labels, self._states())
        predictions = Predictions(model, wanted, len(index))
        predictions.fill(given, values, lambda row: row_name(index, row))
        labels = model.labels.take(wanted)
        return to_predictions(predictions.table, index, labels, predictions.heights, predictions.statistics())

    def do(self, values: Mapping[Any, Any]) -> "BayesianNetwork":
        """Give the network in which some nodes are set from outside, with the arcs into them cut.

        Unlike observing a node, setting it tells nothing about its causes. It costs one pass over the arcs.

        Parameters
        ----------
        values : mapping from label to value or state
            What each node is set to.

        Returns
        -------
        BayesianNetwork
            A new network with the same labels. A node that was set has no parents, and has variance 0 or gives its
            state the probability 1.

        Raises
        ------
        InvalidInputError
            If a node is unknown, or can't take its value.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> net = sg.networks.BayesianNetwork().add_gaussian("cause", variance=1)
        >>> net = net.add_gaussian("effect", {"cause": 1}, variance=1)
        >>> round(net.query({"effect": 2}).mean("cause"), 9), net.do({"effect": 2}).query().mean("cause")
        (1.0, 0.0)
        """
        settings = self._model.evidence(values, "intervention")
        first = len(self._linear_nodes.labels)
        network = BayesianNetwork()
        network._linear_nodes = set_linear_nodes(self._linear_nodes, settings[:first])
        network._added = set_added_nodes(self._added, settings[first:])
        network._positions = dict(self._positions)
        return network

    def sample(self, size: int, rng: Seed = None) -> "pd.DataFrame":
        """Draw from the joint distribution by ancestral sampling, in time proportional to size · (nodes + arcs).

        Parameters
        ----------
        size : int
            The number of independent draws.
        rng : int or numpy.random.Generator, optional
            The source of randomness, or a seed.

        Returns
        -------
        pandas.DataFrame
            A row for each draw and a column for each node. The columns of discrete nodes are categorical.
        """
        from .frames import to_frame  # it brings pandas, which is slow to load

        model = self._model
        count = as_count(size, "size")
        values = simulate(model, np.ones(model.n, bool), model.evidence(None), count, as_generator(rng))[0]
        return to_frame(values, model.labels, self._states())

    def logpdf(self, frame: "Frame") -> Floats:
        """Evaluate the joint log density at each row of a table.

        Parameters
        ----------
        frame : DataFrame of pandas or polars, pyarrow.Table, or a dict of columns
            It needs a column for each node, with no missing value. Other columns are ignored.

        Returns
        -------
        numpy.ndarray of shape (rows,)
            The sum of each node's log density or log probability given its parents. A deterministic node adds 0 where
            it has the value that they give it, and otherwise −inf.
        """
        from .frames import columns_for, to_array

        model = self._model
        x = to_array(columns_for(frame, model.labels), model.labels, self._states())
        terms = model.linear_log_densities(slice(None), x)
        for k, node in model.special.items():
            terms[k] = node.log_density(x[k], x.__getitem__)
        return terms.sum(axis=0)

    def dag(self) -> "nx.DiGraph":
        """Give the network's directed acyclic graph.

        Returns
        -------
        networkx.DiGraph
            A new graph on the labels, with an arc from each parent to its child.
        """
        import networkx as nx  # slow to load, and needed only here

        graph = nx.DiGraph()
        arcs = self._model.arcs.tocoo()
        graph.add_nodes_from(self.labels)
        graph.add_edges_from(zip(self.labels.at(arcs.col), self.labels.at(arcs.row), strict=True))
        return graph

    def moral_graph(self) -> "nx.Graph":
        """Give the undirected graph that joins each node to its parents, and those to each other.

        Returns
        -------
        networkx.Graph
            A new graph on the labels.
        """
        import networkx as nx

        return nx.moral_graph(self.dag())

    def d_separated(self, a: Nodes | Hashable, b: Nodes | Hashable, given: Nodes | Hashable = ()) -> bool:
        """Test whether the arcs alone make two sets of nodes independent, given a third.

        It costs a few passes over the arcs. The three sets must not overlap.

        Parameters
        ----------
        a, b : label, or list, set or mask of nodes
            The two sets of nodes.
        given : label, or list, set or mask of nodes, optional
            The nodes that are conditioned on. The default is none.

        Returns
        -------
        bool
            True if `given` blocks every path between `a` and `b`.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> collider = sg.networks.BayesianNetwork.from_sparse([[0, 0, 0], [1, 0, 1], [0, 0, 0]], 0, 1)
        >>> collider.d_separated(0, 2), collider.d_separated(0, 2, given=1)
        (True, False)
        """
        first, second, known = node_sets(self.labels, a=a, b=b, given=given)
        ancestors = reachable(self._model.arcs, self._mask(np.concatenate([first, second, known])))
        group = family_groups(self._model.arcs, ancestors, ancestors & ~self._mask(known))
        return not np.isin(group[first], group[second]).any()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the network as versioned JSON, which `sparsegmrf.networks.load` reads without loss.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing one is replaced atomically.

        Raises
        ------
        InvalidInputError
            If a label or a state is not text, a number, a boolean or a tuple of them.

        Warns
        -----
        AmbiguousInputWarning
            If the name ends as another format's does, such as ``.bif``. The file is JSON all the same.
        """
        storage.write(path, self._linear_nodes, {name: self.parameters(name) for name in self._added})

    @property
    def _model(self) -> CompiledNetwork:
        self._compiled = self._compiled or CompiledNetwork(self._linear_nodes, self._added)
        return self._compiled

    def _mask(self, positions: Integers) -> Mask:
        return np.bincount(positions, minlength=self._model.n) > 0

    def _states(self) -> dict[int, tuple[Hashable, ...]]:
        return {k: node.states for k, node in self._model.special.items() if node.states}

    def _find(self, label: Hashable) -> tuple[int, tuple[Hashable, ...]] | None:
        """A node's position and states, or None if there is no such node."""
        if label in self._added:
            return self._positions[label], self._added[label].states
        linear_nodes = self._linear_nodes.labels
        return (linear_nodes.index(label), ()) if len(linear_nodes) and label in linear_nodes else None

    def _reader(self, name: Hashable) -> ArgumentReader:
        try:
            taken = self._find(name)
        except TypeError:
            raise InvalidInputError(f"A node's name must be hashable, unlike {name!r}.") from None
        if taken:
            raise InvalidInputError(f"Node {name!r} is already in the network.")
        return ArgumentReader(name, self._find)

    def _append(self, name: Hashable, node: Node) -> "BayesianNetwork":
        self._positions[name] = len(self._linear_nodes.labels) + len(self._added)
        self._added[name] = node
        self._compiled = None
        return self

    def _add(self, name: Hashable, parameters: dict[str, Any]) -> None:
        """Add the node that a result of `parameters` describes."""
        arguments = dict(parameters)
        if (kind := arguments.pop("kind", None)) not in ("discrete", *CASE_FIELDS):
            raise InvalidInputError(f"Node {name!r}: its kind {kind!r} is unknown.")
        method = getattr(self, f"add_{kind}")
        try:
            inspect.signature(method).bind(name, **arguments)
        except TypeError as error:
            raise InvalidInputError(f"Node {name!r}: {error}.") from None
        method(name, **arguments)


def load(path: str | os.PathLike[str]) -> BayesianNetwork:
    """Read a network that `BayesianNetwork.save` wrote.

    Parameters
    ----------
    path : str or path-like
        The JSON file.

    Returns
    -------
    BayesianNetwork
        The network, checked just as one that is built by hand.

    Raises
    ------
    InvalidInputError
        If the file can't be read, is damaged or has an unknown version.

    Examples
    --------
    >>> import pathlib, tempfile, sparsegmrf as sg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "network.json")
    ...     sg.networks.BayesianNetwork().add_gaussian("X", variance=4).save(path)
    ...     sg.networks.load(path)
    BayesianNetwork(1 nodes, 0 arcs)
    """
    network = BayesianNetwork()
    try:
        network._linear_nodes, nodes = storage.read(path)
        for name, parameters in nodes:
            network._add(name, parameters)
    except InvalidInputError as error:
        raise InvalidInputError(f"Cannot load the network {os.fspath(path)}: {error}") from None
    return network
