"""Estimate a network from data, given its arcs."""

import math
from collections.abc import Callable, Hashable, Mapping
from functools import partial, reduce
from itertools import product
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import scipy.sparse as sp

from .._base.arrays import EPSILON, Floats, Integers, as_count
from .._base.labels import Labels, as_labels
from .._base.warn import warn_ambiguous
from ..errors import InvalidInputError, UnsupportedQueryError
from .arcs import Mask, topological_order
from .compiled import is_finite_number
from .expectation_maximisation import ExpectationMaximisation
from .network import BayesianNetwork
from .regression import DesignMatrix, EstimationFailure, classify, least_squares

if TYPE_CHECKING:
    import networkx as nx

    from .._tables.table import Frame

_CONTINUOUS = ("continuous", "gaussian", "conditional_gaussian")
_LINKS = ("logistic", "probit", "softmax")
_KINDS = (*_CONTINUOUS, "discrete", *_LINKS)
# Each configuration of a node's parents is fitted and stored by itself. So many may outnumber the rows, but no more.
_MOST_CONFIGURATIONS = 100_000
_CASES_SHOWN = 3


def fit(
    dag: "nx.DiGraph",
    frame: "Frame",
    estimator: Literal["unbiased", "ml"] = "unbiased",
    kinds: Mapping[Any, str] | None = None,
    *,
    pseudocount: float = 0,
    missing: Literal["raise", "em"] = "raise",
    tol: float = 1e-12,
    max_iterations: int = 1000,
) -> BayesianNetwork:
    """Estimate every node's distribution from a table, separately for each configuration of its discrete parents.

    Tables are relative frequencies, Gaussian nodes are fitted by least squares, and discrete children of
    continuous nodes by maximum likelihood. No row is dropped, and only `pseudocount` smooths. A configuration that no
    row has gets the node's fit without its discrete parents, with a warning. Where a column is a linear function of its
    parents but for rounding, its variance is 0.

    Parameters
    ----------
    dag : networkx.DiGraph
        Its nodes name columns. The network has them in this order, except that parents come first.
    frame : DataFrame of pandas or polars, pyarrow.Table, or a dict of columns
        Text, boolean and categorical columns are discrete, and numeric ones continuous. A numeric column of
        only 0 and 1 could be either, so it needs a kind. States are sorted, or in the categories' order.
    estimator : {"unbiased", "ml"}
        A variance is the residual sum of squares over rows − continuous parents − 1, or over the rows.
    kinds : mapping from node to {"continuous", "discrete", "logistic", "probit", "softmax"}, optional
        A discrete child of continuous parents is logistic by default, or softmax with more than two states.
    pseudocount : float, default 0
        It is added to the count in each cell of each table, so that a probability is (count + pseudocount) / (rows +
        states · pseudocount). Gaussian nodes and links are not affected.
    missing : {"raise", "em"}, default "raise"
        With "em", values may be missing at random. If any are, expectation maximisation climbs to a maximum of the
        likelihood of what was observed, and all variances are of maximum likelihood, whatever the `estimator`.
    tol : float, default 1e-12
        Expectation maximisation stops when an iteration raises the log likelihood by at most this much for each row.
    max_iterations : int, default 1000
        The most iterations of expectation maximisation. Each costs about two calls of `BayesianNetwork.predict`.

    Returns
    -------
    BayesianNetwork
        The fitted network.

    Raises
    ------
    InvalidInputError
        If the graph has a cycle, a value is missing without "em", or a node has too few rows, collinear parents, or
        states that its parents separate perfectly. Also if a column is empty, constant, or a copy of a parent. The
        message names the node.
    UnsupportedQueryError
        If a continuous parent of a discrete node has missing values.

    Warns
    -----
    ConvergenceWarning
        If expectation maximisation stops at `max_iterations`.

    Notes
    -----
    A category without rows has probability 0, or is left out where the node has continuous parents. A `pseudocount`
    above 0 gives every cell of a table some probability, and a table's empty configuration equal ones. Thresholds have
    no unique estimate, so they aren't fitted.

    Expectation maximisation starts from each node's complete rows, and the likelihood never falls, but its maximum may
    be a local one. With a `pseudocount`, what rises is the log likelihood plus pseudocount · Σ ln p over the tables'
    cells. A configuration with too few expected rows for an estimate keeps its earlier guess, with a warning.

    Any value may be missing except that of a link's continuous parent. A linear relation that the complete rows meet
    exactly is kept, if they outnumber its weights by at least five. Any other variance that tends to 0 is an error.

    Examples
    --------
    >>> import networkx as nx, pandas as pd, sparsegmrf as sg
    >>> data = pd.DataFrame({"soil": ["clay", "clay", "sand", "sand"], "crop": [4.0, 6.0, 1.0, 3.0]})
    >>> net = sg.networks.fit(nx.DiGraph([("soil", "crop")]), data)
    >>> net.parameters("crop")["cases"][("clay",)]
    {'weights': {}, 'intercept': 5.0, 'variance': 2.0}
    """
    from .frames import columns_for, states_of, to_array  # it brings pandas, which is slow to load

    if not (hasattr(dag, "is_directed") and dag.is_directed()):
        raise InvalidInputError(f"dag must be a networkx.DiGraph, not a {type(dag).__name__}.")
    if estimator not in ("unbiased", "ml"):
        raise InvalidInputError(f'estimator must be "unbiased" or "ml", not {estimator!r}.')
    if missing not in ("raise", "em"):
        raise InvalidInputError(f'missing must be "raise" or "em", not {missing!r}.')
    for name, value in ("pseudocount", pseudocount), ("tol", tol):
        if not (is_finite_number(value) and value >= 0):
            raise InvalidInputError(f"{name} must be a finite number of at least 0, not {value!r}.")
    pseudocount = float(pseudocount)
    max_iterations = as_count(max_iterations, "max_iterations", least=1)
    labels = as_labels(list(dag))
    parents = [labels.lookup(list(dag.predecessors(node))) for node in labels]
    order = _parents_first(parents, labels)
    columns = columns_for(frame, labels, missing == "em", ', or pass missing="em"')
    asked = _kinds(kinds, labels)
    if not len(columns):
        raise InvalidInputError("The data have no rows.")
    states = {}
    for k in range(len(labels)):
        column = columns.iloc[:, k].dropna() if missing == "em" else columns.iloc[:, k]
        if not len(column):
            raise InvalidInputError(f"Node {labels.name(k)} has no value in any row, so it can't be fitted.")
        if asked.get(k) not in _CONTINUOUS and (own := states_of(column, labels.name(k), k in asked)):
            states[k] = own
    values = np.ascontiguousarray(to_array(columns, labels, states, missing == "em"))
    gaps = np.isnan(values)
    for k in states:
        if asked.get(k) in _LINKS or any(p not in states for p in parents[k]):
            # No finite weights give a state the probability 0, as a table does.
            used, values[k, ~gaps[k]] = np.unique(values[k, ~gaps[k]], return_inverse=True)
            states[k] = tuple(states[k][int(number)] for number in used)

    unbiased = estimator == "unbiased" and not gaps.any()
    network = BayesianNetwork()
    for k in order:
        switches = [p for p in parents[k] if p in states]
        inputs = [p for p in parents[k] if p not in states]
        kind = _kind(labels.name(k), len(states.get(k, ())), bool(inputs), asked.get(k))
        names = [labels[p] for p in inputs]
        switch_states = {labels[p]: states[p] for p in switches}
        _require_few_configurations(labels.name(k), switch_states, len(columns))
        family = values[[k, *inputs, *switches]]
        complete = np.isnan(family).sum(axis=0) == 0
        if kind in _LINKS:
            _require_complete_inputs(labels.name(k), names, gaps[inputs], complete)
        if complete.all() or kind in _LINKS:
            own_values, input_values, numbers = np.split(family.compress(complete, axis=1), [1, 1 + len(inputs)])
            settings = names, unbiased, pseudocount
            estimate = partial(_fit_case, kind, states.get(k, ()), own_values[0], input_values, *settings)
            cases = _fit_cases(labels.name(k), switch_states, numbers, estimate, pseudocount > 0, kind == "discrete")
        else:
            first_guess = _without_parents(labels.name(k), states.get(k, ()), family[: 1 + len(inputs)], names)
            cases = dict.fromkeys(product(*switch_states.values()), first_guess)
        arguments: dict[str, Any] = {
            "parents": [labels[p] for p in switches],
            "probabilities" if kind == "discrete" else "cases": cases,
        }
        if kind in ("discrete", "logistic", "probit"):
            arguments["states"] = states[k]
        network._add(labels[k], {"kind": kind} | arguments)
    if gaps.any():
        network._added = ExpectationMaximisation(network._added, values[order], pseudocount).run(tol, max_iterations)
    return network


def _require_few_configurations(name: str, switches: dict[Hashable, tuple[Hashable, ...]], rows: int) -> None:
    count = math.prod(len(own) for own in switches.values())
    if count > max(rows, _MOST_CONFIGURATIONS):
        raise InvalidInputError(
            f"Node {name} has too few rows: {rows:,}, for the {count:,} configurations of its parents {list(switches)}."
        )


def _require_complete_inputs(name: str, inputs: list[Hashable], gaps: Mask, complete: Mask) -> None:
    for k in np.flatnonzero(gaps.any(axis=1)):
        raise UnsupportedQueryError(
            f"Node {name} is discrete, and its continuous parent {inputs[k]!r} has missing values, for which "
            "expectation maximisation has no exact step. Drop or fill those rows, or drop or reverse that arc."
        )
    if not complete.any():
        raise InvalidInputError(f"Node {name} can't be fitted: no row has both it and all its parents.")


def _without_parents(name: str, states: tuple[Hashable, ...], family: Floats, inputs: list[Hashable]) -> Any:
    """A first guess from a node's own values, which are the family's first row. Its continuous parents' follow."""
    own = family[0, ~np.isnan(family[0])]
    if states:
        return np.bincount(own.astype(np.intp), minlength=len(states)) / len(own)
    try:
        _require_own_values(family[0], family[1:], inputs)
    except EstimationFailure as fault:
        raise InvalidInputError(f"Node {name} can't be fitted: {fault}.") from None
    return {"weights": dict.fromkeys(inputs, 0.0), "intercept": own.mean(), "variance": own.var()}


def _fit_cases(
    name: str,
    switches: dict[Hashable, tuple[Hashable, ...]],
    numbers: Floats,
    estimate: Callable[[Integers], Any],
    smoothed: bool,
    is_table: bool,
) -> dict[tuple[Hashable, ...], Any]:
    """An estimate for each configuration of the discrete parents. `numbers` has a row of state numbers for each."""
    shape = [len(own) for own in switches.values()]
    count = numbers.shape[1]
    codes = numbers.astype(np.intp)
    case = np.ravel_multi_index(tuple(codes), shape) if switches else np.zeros(count, np.intp)
    sizes = np.bincount(case, minlength=math.prod(shape))
    groups = np.split(np.argsort(case, kind="stable"), np.cumsum(sizes)[:-1])
    configurations = list(product(*switches.values()))

    def fitted(rows: Integers, configuration: tuple[Hashable, ...]) -> Any:
        try:
            return estimate(rows)
        except EstimationFailure as fault:
            where = f" where {dict(zip(switches, configuration, strict=True))}" if configuration else ""
            raise InvalidInputError(f"Node {name} can't be fitted{where}: {fault}.") from None

    # Pseudocounts give a table an estimate without any row.
    estimable = (sizes > 0) | (smoothed and is_table)
    cases = {configurations[k]: fitted(groups[k], configurations[k]) for k in np.flatnonzero(estimable)}
    if estimable.all():
        return cases
    pooled = fitted(np.arange(count), ())
    # Unless it is smoothed, a state without any row has the probability 0, so the cases that hold it never arise.
    occurs = [np.bincount(own, minlength=size) > 0 for own, size in zip(codes, shape, strict=True)]
    possible = reduce(np.logical_and.outer, occurs).ravel() | smoothed
    if (empty := np.flatnonzero(possible & (sizes == 0))).size:
        shown = [str(dict(zip(switches, configurations[k], strict=True))) for k in empty[:_CASES_SHOWN]]
        others = f", or in {len(empty) - len(shown):,} more cases" if len(empty) > len(shown) else ""
        warn_ambiguous(
            f"Node {name} has no row where {' or '.join(shown)}{others}. There it gets its fit without the parents "
            f"{list(switches)}. To avoid that, add such rows, merge states, or drop one of those arcs."
        )
    return {configuration: cases.get(configuration, pooled) for configuration in configurations}


def _parents_first(parents: list[Any], labels: Labels) -> list[int]:
    import networkx as nx  # the caller has it loaded

    arcs = [(child, int(parent)) for child, own in enumerate(parents) for parent in own]
    graph = nx.DiGraph()
    graph.add_nodes_from(range(len(labels)))
    graph.add_edges_from(arc[::-1] for arc in arcs)
    if not nx.is_directed_acyclic_graph(graph):
        topological_order(sp.csr_array((np.ones(len(arcs)), np.transpose(arcs)), shape=(len(labels),) * 2), labels)
    return list(nx.lexicographical_topological_sort(graph))


def _kinds(kinds: Mapping[Any, str] | None, labels: Labels) -> dict[int, str]:
    if kinds is None:
        return {}
    if not isinstance(kinds, Mapping):
        raise InvalidInputError(f"kinds must map nodes to kinds, not be a {type(kinds).__name__}.")
    for node, kind in kinds.items():
        if kind == "threshold":
            raise InvalidInputError(f'Node {node!r}: a threshold has no unique estimate. Fit it as "probit".')
        if kind not in _KINDS:
            raise InvalidInputError(f"Node {node!r}: its kind must be one of {_KINDS}, not {kind!r}.")
    return dict(zip(labels.positions(list(kinds), "kinds", masks=False).tolist(), kinds.values(), strict=True))


def _kind(name: str, states: int, has_inputs: bool, asked: str | None) -> str:
    if not states:
        return "conditional_gaussian"
    if asked in (None, "discrete"):
        return "discrete" if not has_inputs else "logistic" if states == 2 else "softmax"
    if asked != "softmax" and states != 2:
        raise InvalidInputError(f"Node {name} has {states} states, but a {asked} node has two.")
    return str(asked)


def _fit_case(
    kind: str,
    states: tuple[Hashable, ...],
    own: Floats,
    parents: Floats,
    inputs: list[Any],
    unbiased: bool,
    pseudocount: float,
    rows: Integers,
) -> Any:
    y = own[rows]
    if states:
        counts = np.bincount(y.astype(np.intp), minlength=len(states))
        if kind == "discrete":
            return (counts + pseudocount) / (len(y) + len(states) * pseudocount)
        if not counts.all():
            raise EstimationFailure(f"it has too few rows: none in the state {states[counts.argmin()]!r}")
    design = DesignMatrix(parents[:, rows].T, [repr(label) for label in inputs])

    def predictor(weights: Floats, intercept: float) -> dict[str, Any]:
        return {"weights": dict(zip(inputs, weights.tolist(), strict=True)), "intercept": intercept}

    if not states:
        weights, intercept, variance = least_squares(design, y, unbiased)
        if variance == 0:
            _require_own_values(own, parents, inputs)
        return predictor(weights, intercept) | {"variance": variance}
    coefficients = classify(design, y.astype(np.intp), len(states), kind == "probit")
    terms = [predictor(*design.original(row)) for row in coefficients]
    return {"logits": dict(zip(states, terms, strict=True))} if kind == "softmax" else terms[1]


def _require_own_values(own: Floats, parents: Floats, inputs: list[Any]) -> None:
    """A whole column that is constant, or a copy of a parent, is more likely a mistake than a deterministic node."""
    if np.nanmax(own) - np.nanmin(own) <= 64 * EPSILON * np.nanmax(np.abs(own)):
        raise EstimationFailure("its column is constant. Leave it out of the graph")
    both = ~np.isnan(parents + own)
    for k in np.flatnonzero(((parents == own) == both).all(axis=1) & (both.sum(axis=1) > 2)):
        raise EstimationFailure(f"its column is a copy of its parent {inputs[k]!r}. Leave one of them out of the graph")
