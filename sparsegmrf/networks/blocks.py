"""A block: continuous nodes that depend on each other given all the discrete ones, with their discrete children.

Summed over its continuous nodes, it is one potential over the discrete nodes that touch it.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from .._base.arrays import Floats, Integers
from .._runtime.memory import require_memory
from .elimination import Potential, Scope
from .linear import System
from .margins import Margins, all_slopes, margins_of, stack_by_kind
from .model import Model
from .nodes import Link, ValueOf, log_normal
from .quadrature import MOST_DIMENSIONS
from .tilting import Tilt, predict, tilt

# Eigenvalues of a correlation matrix below this are rounding.
_DEGENERATE = 1e-13
# What is left of a slope once a node is given is rounding below this share of it.
_VANISHED = 1e-12
# Each input costs a solve and a dense column, so a block takes on the inputs of idle links only up to this many.
_MOST_INPUTS = 16


class Block:
    def __init__(self, model: Model, members: Integers, evidence: Floats) -> None:
        self._model, self._evidence, self.members = model, evidence, members
        special = {int(k): model.special[k] for k in members[~model.linear[members]]}
        self.links = {k: node for k, node in special.items() if isinstance(node, Link)}
        self._switches = self._unknown(p for k, node in special.items() if k not in self.links for p in node.parents)
        self.scope = self._unknown([*self.links, *(p for node in special.values() for p in node.parents)])
        self._inputs = self._unknown(k for link in self.links.values() for k in link.inputs)
        self.shape = [len(model.special[k].states) for k in self.scope]
        self.count = math.prod(self.shape)
        self.solved = False
        # Links with no evidence at or below them, whose probabilities follow from this block's posterior.
        self.predicted: dict[int, Link] = {}

    @cached_property
    def predictors(self) -> int:
        """A bound on the dimension of its integrals. Counting stops once it is past the limit."""
        count = sum(len(link.states) - 1 for link in self.links.values())
        return len(self._span(self.links.values(), self._inputs, min(count, MOST_DIMENSIONS + 1)))

    def adopt(self, idle: dict[int, Link], most_dimensions: int) -> None:
        """Predict those of these links that add little to the work. Their unknown inputs must all be members."""
        inputs = set(self._inputs)
        suitable = {}
        for k, link in idle.items():
            own = inputs.union(self._unknown(link.inputs))
            if set(self._unknown(link.parents)) <= set(self.scope) and len(own) <= max(len(inputs), _MOST_INPUTS):
                inputs = own
                suitable[k] = link
        columns = tuple(sorted(inputs))
        span = self._span(self.links.values(), columns, MOST_DIMENSIONS + 1)
        # Under observed links all share one integral, whose cost grows a hundredfold with each dimension.
        limit = min(most_dimensions, len(span) + 1) if self.links else most_dimensions
        for k, link in suitable.items():
            wider = self._span([link], columns, limit + 1, span)
            if len(wider) <= limit:
                self.predicted[k] = link
                span = wider if self.links else span
        self._inputs = self._unknown([*self._inputs, *(k for link in self.predicted.values() for k in link.inputs)])

    def solve(self, variances: bool) -> None:
        """Set, for each configuration of the scope, the potential and the unknowns' means and variances."""
        system = System(self._model, self.members[self._model.continuous[self.members]], self._evidence)
        self.unknowns, self._asked = system.unknowns, np.searchsorted(system.unknowns, self._inputs)
        shape = [len(self._model.special[k].states) for k in self._switches]
        self._prior = system.solve(self._listing(self._switches, shape), math.prod(shape), self._asked, variances)
        self.exact, self.solved = True, True
        logs, self.mean, self.variance = self._prior[:3]
        if self.links or self.predicted:
            require_memory(
                24 * self.count * len(self.unknowns), f"A mixture of {self.count:,} fields", 'Use method="sampling".'
            )
            value_of, self._switch = self._listing(self.scope, self.shape), np.zeros(self.count, np.intp)
            for k, size in zip(self._switches, shape, strict=True):
                self._switch = self._switch * size + value_of(k)
            logs, self.mean, self.variance = (array[self._switch] for array in self._prior[:3])
            self._log_links = np.zeros(self.count)
            self._tilts: list[Tilt] = []
            for number, groups, gains in self._situations(range(self.count)):
                result = tilt(groups, gains.shape[1])
                self._tilts.append(result)
                self._log_links[number] = result.log_probability
                self.exact = self.exact and result.exact
                if groups:
                    self.mean[number] += gains @ result.mean
                    unexplained = self._prior.unexplained[self._switch[number]]
                    self.variance[number] = unexplained + np.square(gains @ result.root).sum(axis=1)
            logs += self._log_links
        self.potential = Potential(self.scope, logs.reshape(self.shape))

    def predictions(self, weights: Floats) -> tuple[dict[int, Floats], bool]:
        """The predicted links' probabilities, for these weights of the configurations; and whether they are exact."""
        counts = [len(link.states) for link in self.predicted.values()]
        total = np.zeros(sum(counts))
        exact = True
        for number, groups, _ in self._situations(np.flatnonzero(weights).tolist()):
            value_of = self._values(number)
            others = [
                self._margins(link, state, number, value_of)
                for link in self.predicted.values()
                for state in range(len(link.states))
            ]
            probabilities, closed = predict(groups, self._tilts[number], others)
            total += weights[number] * probabilities
            exact = exact and closed
        parts = np.split(total, np.cumsum(counts)[:-1])
        return {k: part / part.sum() for k, part in zip(self.predicted, parts, strict=True)}, exact

    def is_gaussian(self, index: int, weights: Floats) -> bool:
        """Whether this unknown is Gaussian in each possible configuration: whether no predictor depends on it."""
        if not self.links:
            return True
        for number, groups, gains in self._situations(np.flatnonzero(weights).tolist()):
            slopes = all_slopes(groups, gains.shape[1])
            spread = np.sqrt(self._prior.variance[self._switch[number], index])
            if (np.abs(slopes @ gains[index]) > _VANISHED * np.abs(slopes).max(axis=1) * spread).any():
                return False
        return True

    def density(self, index: int, weights: Floats, x: Floats) -> Floats:
        """Of one unknown, at a vector of points. Given x, the links' states have another probability."""
        result = np.zeros(len(x))
        for number, groups, gains in self._situations(np.flatnonzero(weights).tolist()):
            mean, variance = (array[self._switch[number], index] for array in self._prior[1:3])
            pull = gains[index] / variance
            root = _square_root(np.eye(len(pull)) - np.outer(pull, gains[index]))
            logs = log_normal(x, mean, variance) - self._log_links[number]
            # A probability is at most 1, so these points can't rise above the smallest float.
            for k in np.flatnonzero(logs > -750):
                given = [group.shifted(pull * (x[k] - mean)).along(root, _VANISHED) for group in groups]
                result[k] += weights[number] * np.exp(logs[k] + tilt(given, root.shape[1]).log_probability)
        return result

    def _situations(self, numbers: Iterable[int]) -> Iterator[tuple[int, list[Margins], Floats]]:
        """For each configuration, the links in a standard normal u, and each unknown's covariance with u."""
        for number in numbers:
            value_of = self._values(number)
            links = [self._margins(link, int(value_of(k)), number, value_of) for k, link in self.links.items()]
            yield number, stack_by_kind(links), self._prior.gains[self._switch[number]]

    def _values(self, number: int) -> ValueOf:
        """In one configuration, the discrete nodes' states, the inputs' means before the links, and the evidence."""
        mean = self._prior.mean[self._switch[number], self._asked]
        values = dict(zip((*self.scope, *self._inputs), (*np.unravel_index(number, self.shape), *mean), strict=True))
        return lambda position: values.get(position, self._evidence[position])

    def _margins(self, link: Link, state: int, number: int, value_of: ValueOf) -> Margins:
        weights = _on_inputs(link, link.weights[link.case(value_of)], self._inputs)
        gains = self._prior.gains[self._switch[number], self._asked]
        margins = margins_of(link, state, weights, link.predictors(value_of))
        return margins._replace(slopes=margins.slopes @ gains)

    @staticmethod
    def _span(links: Iterable[Link], inputs: Scope, most: int, start: Floats | None = None) -> Floats:
        """Orthonormal rows that span `start` and the links' weights on these inputs, until there are `most`."""
        basis = np.zeros((0, len(inputs))) if start is None else start
        for link in links:
            weights = link.weights - link.weights[:, :1] if link.kind == "softmax" else link.weights
            for row in _on_inputs(link, weights, inputs).reshape(-1, len(inputs)):
                if len(basis) >= most:
                    return basis
                new = row - basis @ row @ basis
                new -= basis @ new @ basis
                if np.abs(new).max() > 1e-14 * np.abs(row).max():
                    new /= np.abs(new).max()
                    basis = np.vstack([basis, new / np.linalg.norm(new)])
        return basis

    def _unknown(self, positions: Iterable[int]) -> Scope:
        return tuple(sorted({k for k in positions if np.isnan(self._evidence[k])}))

    def _listing(self, scope: Scope, shape: list[int]) -> ValueOf:
        """The states of these nodes through all their configurations, and the evidence on others."""
        states = dict(zip(scope, np.indices(shape).reshape(len(shape), math.prod(shape)), strict=True))
        return lambda position: states.get(position, self._evidence[position])


def _square_root(correlation: Floats) -> Floats:
    """An R with orthogonal columns, as few as possible, such that RRᵀ is this matrix."""
    values, vectors = np.linalg.eigh(correlation)
    return vectors[:, values > _DEGENERATE] * np.sqrt(values[values > _DEGENERATE])


def _on_inputs(link: Link, weights: Floats, inputs: Scope) -> Floats:
    """A link's weights, on these unknown inputs."""
    return weights @ np.equal.outer(link.inputs, inputs)
