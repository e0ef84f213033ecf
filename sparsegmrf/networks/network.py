"""The Bayesian network class."""

import inspect
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.arrays import EPSILON, Floats, Seed, as_count, as_generator
from .._base.labels import Labels, describe
from ..errors import InvalidInputError, UnsupportedQueryError
from ..gmrf import GMRF
from ..graph.separation import node_sets
from ..solvers import Solver, cholesky
from . import storage
from .answers import QueryResult
from .arcs import Mask, family_groups, reach
from .inference import Computed
from .linear import System
from .model import Bulk, Model
from .nodes import Node, log_normal
from .sampling import DEFAULT_SAMPLES, Sampled, simulate
from .specification import CASE_FIELDS, Reader, arguments_of

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

Weights = Mapping[Any, float]
Cases = Mapping[Any, Mapping[Any, Any]]


class BayesianNetwork:
    """A directed model, in which each node has a distribution given its parents.

    Add parents before their children. Discrete parents are listed in ``parents``, and select a case: ``cases``
    maps each tuple of their states to the other arguments. Continuous parents are the keys of ``weights``.
    A call that raises adds nothing. The `add_` methods return the network, so that calls can be chained.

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
        self._bulk = Bulk.empty()
        self._added: dict[Hashable, Node] = {}
        self._positions: dict[Hashable, int] = {}
        self._compiled: Model | None = None

    @classmethod
    def from_sparse(
        cls, B: Any, intercept: ArrayLike, variance: ArrayLike, labels: Iterable[Hashable] | None = None
    ) -> "BayesianNetwork":
        """The linear-Gaussian network x = intercept + Bx + noise, in time proportional to its arcs.

        B[child, parent] is an arc's weight, with the nodes in any order. `intercept` and the noise's `variance`
        have a value for each node, or are scalars. More nodes may be added afterwards.

        Examples
        --------
        >>> import sparsegmrf as sg
        >>> sg.networks.BayesianNetwork.from_sparse([[0, 0], [2, 0]], 0, 1).to_gmrf().var()
        array([1., 5.])
        """
        network = cls()
        network._bulk = Bulk.checked(B, intercept, variance, labels)
        return network

    @classmethod
    def from_gmrf(cls, field: GMRF, order: Any = None) -> "BayesianNetwork":
        """A linear-Gaussian network with a field's distribution, labels and node order. It costs a factorisation.

        Each node's parents come before it in `order`, a list of all the labels. The default is one that gives
        few arcs. Weights at the level of rounding are dropped.
        """
        if not isinstance(field, GMRF):
            raise InvalidInputError(f"field must be a GMRF, not a {type(field).__name__}.")
        if field._precision.subspace:
            raise UnsupportedQueryError(
                "The field has constraints, which leave some node without noise, and so no network has its "
                "distribution. Take the marginal of nodes that the constraints don't tie together."
            )
        ordering: Any = "auto"
        if order is not None:
            ordering = field.labels.positions(order, "order", distinct=True, masks=False)[::-1]
            if (absent := np.setdiff1d(np.arange(field.n), ordering)).size:
                raise InvalidInputError(f"order must list every node, but lacks {describe(field.labels.at(absent))}.")
        # Eliminating a node leaves its distribution given the nodes that remain, which are its parents.
        with field._precision.labelling():
            factor = cholesky(field._precision.matrix, ordering)
        L, nodes, root = factor.L.tocoo(), factor.permutation, np.sqrt(field.precision.diagonal())
        pivots, variance = L.diagonal(), np.empty(field.n)
        arc = (L.row > L.col) & (np.abs(L.data) > 16 * EPSILON * root[nodes[L.row]])
        child, parent = L.col[arc], L.row[arc]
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
        """Add a node that is N(intercept + Σ weight · parent, variance)."""
        given = {"weights": weights, "intercept": intercept, "variance": variance}
        return self._append(name, self._reader(name).regression("gaussian", None, None, given))

    def add_conditional_gaussian(self, name: Hashable, parents: Sequence[Hashable], cases: Cases) -> "BayesianNetwork":
        """Add a Gaussian node with a dict(weights=, intercept=, variance=) for each tuple of its parents' states."""
        return self._append(name, self._reader(name).regression("conditional_gaussian", parents, cases, {}))

    def add_discrete(
        self, name: Hashable, states: Sequence[Hashable], probabilities: Any, parents: Sequence[Hashable] | None = None
    ) -> "BayesianNetwork":
        """Add a node with a probability for each state. With parents, map each tuple of their states to those.

        Probabilities that miss a sum of 1 only by the rounding of their digits, such as three times 0.333, are
        normalised. Any other sum is refused.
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
        """Add a node that is in its second state just when Σ weight · parent exceeds the threshold, by default 0."""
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
        """Add a node whose second state has probability 1 / (1 + exp(−η)), for η = intercept + Σ weight · parent."""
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
        """Add a node whose second state has probability Φ(intercept + Σ weight · parent)."""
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
        """Add a node with P(state) ∝ exp(η), where `logits` maps each state to its η's dict(weights=, intercept=).

        With parents, each case is a dict(logits=).
        """
        return self._append(name, self._reader(name).regression("softmax", parents, cases, {"logits": logits}))

    def parameters(self, node: Hashable) -> dict[str, Any]:
        """A node's "kind", such as "gaussian", and a copy of the arguments of that kind's `add_` method."""
        model = self._model
        k = model.position(node)
        if node in self._added:
            return arguments_of(self._added[node], model.labels.__getitem__, lambda p: model.special[p].states)
        row = slice(model.B.indptr[k], model.B.indptr[k + 1])
        weights = dict(zip(model.labels.at(model.B.indices[row]), model.B.data[row].tolist(), strict=True))
        own = {"intercept": float(model.intercept[k]), "variance": float(model.variance[k])}
        return {"kind": "gaussian", "weights": weights} | own

    def to_gmrf(self, solver: str | Solver = "auto") -> GMRF:
        """The joint field of a linear-Gaussian network: J = (I − B)ᵀ D⁻¹ (I − B), with the variances in D."""
        model = self._model
        if model.special:
            raise UnsupportedQueryError(
                "Only a linear-Gaussian network is one field, but this has the discrete or switched "
                f"{describe(model.labels.at(np.flatnonzero(~model.linear)))}. Use query."
            )
        A, b = System(model, np.arange(model.n), model.evidence(None)).regression()
        return GMRF(A.T.tocsr() @ A, A.T @ b, labels=model.labels, solver=solver)

    def query(
        self,
        evidence: Mapping[Any, Any] | None = None,
        nodes: Any = None,
        method: str = "auto",
        samples: int | None = None,
        rng: Seed = None,
    ) -> QueryResult:
        """The posterior marginals of `nodes`, by default of all, and the probability of the evidence.

        Parameters
        ----------
        evidence : mapping from node to value or state
        nodes : list of labels, optional
            Only these, the observed nodes and their ancestors are worked on.
        method : {"auto", "sampling"}
            "auto" never samples. It is exact, or uses quadrature for discrete children of continuous nodes.
            Past the limits in docs/networks.md it raises `UnsupportedQueryError` at once. "sampling" is
            likelihood weighting, for any network.
        samples, rng
            For "sampling" alone. The default is 100,000 samples.
        """
        model = self._model
        values = model.evidence(evidence)
        wanted = np.ones(model.n, bool) if nodes is None else self._mask(model.labels.positions(nodes, "nodes"))
        if method == "auto":
            return Computed(model, values, wanted)
        if method != "sampling":
            raise InvalidInputError(f'method must be "auto" or "sampling", not {method!r}.')
        size = DEFAULT_SAMPLES if samples is None else as_count(samples, "samples", least=1)
        return Sampled(model, values, wanted, size, as_generator(rng))

    def sample(self, size: int, rng: Seed = None) -> "pd.DataFrame":
        """Independent draws as rows, with a column for each node. Discrete columns are categorical."""
        from .frames import to_frame  # it brings pandas, which is slow to load

        model, count = self._model, as_count(size, "size")
        values = simulate(model, np.ones(model.n, bool), model.evidence(None), count, as_generator(rng))[0]
        return to_frame(values, model.labels, self._states())

    def logpdf(self, frame: "pd.DataFrame") -> Floats:
        """The joint log density of each row of a DataFrame that has a column for each node."""
        from .frames import columns_for, to_array

        model = self._model
        x = to_array(columns_for(frame, model.labels), model.labels, self._states())
        terms = log_normal(x, model.B @ x + model.intercept[:, None], model.variance[:, None])
        for k, node in model.special.items():
            terms[k] = node.log_density(x[k], x.__getitem__)
        return terms.sum(axis=0)

    def dag(self) -> "nx.DiGraph":
        """The arcs, from parents to children, as a networkx graph."""
        import networkx as nx  # slow to load, and needed only here

        graph, arcs = nx.DiGraph(), self._model.arcs.tocoo()
        graph.add_nodes_from(self.labels)
        graph.add_edges_from(zip(self.labels.at(arcs.col), self.labels.at(arcs.row), strict=True))
        return graph

    def moral_graph(self) -> "nx.Graph":
        """The undirected networkx graph that joins each node to its parents, and those to each other."""
        import networkx as nx

        return nx.moral_graph(self.dag())

    def d_separated(self, a: Any, b: Any, given: Any = ()) -> bool:
        """Whether the arcs alone make a and b independent given those nodes. It costs a few passes over the arcs.

        Each of the three is a list, set or mask of nodes, or one node, and they must not overlap.
        """
        first, second, known = node_sets(self.labels, a=a, b=b, given=given)
        ancestors = reach(self._model.arcs, self._mask(np.concatenate([first, second, known])))
        group = family_groups(self._model.arcs, ancestors, ancestors & ~self._mask(known))
        return not np.isin(group[first], group[second]).any()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON, which `sparsegmrf.networks.load` reads without loss. The write is atomic."""
        storage.write(path, self._bulk, {name: self.parameters(name) for name in self._added})

    @property
    def _model(self) -> Model:
        self._compiled = self._compiled or Model(self._bulk, self._added)
        return self._compiled

    def _mask(self, positions: Any) -> Mask:
        return np.bincount(positions, minlength=self._model.n) > 0

    def _states(self) -> dict[int, tuple[Hashable, ...]]:
        return {k: node.states for k, node in self._model.special.items() if node.states}

    def _find(self, label: Hashable) -> tuple[int, tuple[Hashable, ...]] | None:
        if label in self._added:
            return self._positions[label], self._added[label].states
        bulk = self._bulk.labels
        return (bulk.index(label), ()) if len(bulk) and label in bulk else None

    def _reader(self, name: Hashable) -> Reader:
        try:
            taken = self._find(name)
        except TypeError:
            raise InvalidInputError(f"A node's name must be hashable, unlike {name!r}.") from None
        if taken:
            raise InvalidInputError(f"Node {name!r} is already in the network.")
        return Reader(name, self._find)

    def _append(self, name: Hashable, node: Node) -> "BayesianNetwork":
        self._positions[name] = len(self._bulk.labels) + len(self._added)
        self._added[name], self._compiled = node, None
        return self

    def _add(self, name: Hashable, parameters: dict[str, Any]) -> None:
        """The inverse of `parameters`."""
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
    """Read a network that `BayesianNetwork.save` wrote. It is checked just as one that is built by hand."""
    network = BayesianNetwork()
    try:
        network._bulk, nodes = storage.read(path)
        for name, parameters in nodes:
            network._add(name, parameters)
    except InvalidInputError as error:
        raise InvalidInputError(f"Cannot load the network {os.fspath(path)}: {error}") from None
    return network
