"""Queries without sampling: solve each block, sum out the discrete nodes, and mix."""

from functools import cached_property
from typing import Any

import numpy as np

from .._base.arrays import Floats
from .._base.labels import describe
from .._runtime.memory import require_memory
from ..errors import InvalidInputError, UnsupportedQueryError
from .answers import Mixture, QueryResult
from .arcs import Mask
from .blocks import Block
from .elimination import Impossible, Potential, Scope
from .model import Model
from .nodes import log_normal
from .planning import Plan, idle_links, make_plans


class Computed(QueryResult):
    def __init__(self, model: Model, evidence: Floats, wanted: Mask) -> None:
        super().__init__(model, evidence, wanted)
        self.method, self._open = "exact", self._answered & ~self._observed
        self._alone: dict[int, Computed] = {}
        # The block that answered for each continuous node, with the weights of its configurations.
        self._sources: list[tuple[Block, Floats]] = []
        self._source_of = np.zeros(model.n, np.intp)
        evidences = [self._follow(plan) for plan in make_plans(model, evidence, wanted)]
        self._log_evidence = evidences[0] if self._observed.any() else 0.0

    def _follow(self, plan: Plan) -> float:
        for block in plan.blocks:
            if not block.solved:
                block.solve(variances=bool(self._open[block.members].any()))
            self.method = self.method if block.exact else "quadrature"
        potentials = [self._potential(k, scope) for k, scope in plan.lone.items()]
        require_memory(24 * plan.elimination.numbers(), "Summing out the discrete nodes", 'Use method="sampling".')
        try:
            log_evidence = plan.elimination.run(potentials + [block.potential for block in plan.blocks])
        except Impossible as impossible:
            families = [*([k] for k in plan.lone), *(block.members for block in plan.blocks)]
            involved = np.concatenate([families[number] for number in impossible.args[0]])
            involved = np.union1d(involved, self._model.arcs[involved].indices)
            nodes = describe(self._model.labels.at(involved[self._observed[involved]]))
            raise InvalidInputError(f"The evidence on {nodes} has probability zero.") from None

        asked = plan.wanted & ~self._observed
        for k in np.flatnonzero(asked & ~self._model.continuous).tolist():
            self._probabilities[k] = plan.elimination.marginal((k,))
        for block in plan.blocks:
            if (shown := asked[block.unknowns]).any():
                weights, nodes_shown = plan.elimination.marginal(block.scope).ravel(), block.unknowns[shown]
                means = block.mean[:, shown]
                mean = self._mean[nodes_shown] = np.einsum("c,ci->i", weights, means)
                spread = block.variance[:, shown] + np.square(means - mean)
                self._variance[nodes_shown] = np.einsum("c,ci->i", weights, spread)
                self._source_of[nodes_shown] = len(self._sources)
                self._sources.append((block, weights))
        for block in plan.predicting:
            probabilities, exact = block.predictions(plan.elimination.marginal(block.scope).ravel())
            self._probabilities.update(probabilities)
            self.method = self.method if exact else "quadrature"
        return log_evidence

    def _potential(self, position: int, scope: Scope) -> Potential:
        shape = [len(self._model.special[k].states) for k in scope]
        states = dict(zip(scope, np.indices(shape, sparse=True), strict=True))

        def value_of(k: int) -> Any:
            return states.get(k, self._evidence[k])

        return Potential(scope, self._model.special[position].log_density(value_of(position), value_of))

    @cached_property
    def _idle(self) -> Mask:
        return idle_links(self._model, self._evidence)

    def _source(self, position: int) -> tuple[Block, Floats, int]:
        """From a query for this node alone, if the links in its block may be ones that it doesn't need."""
        block, weights = self._sources[self._source_of[position]]
        if block.links and self._open.sum() > 1 and self._idle[list(block.links)].any():
            if position not in self._alone:
                self._alone[position] = Computed(self._model, self._evidence, np.arange(self._model.n) == position)
            return self._alone[position]._source(position)
        return block, weights, int(np.searchsorted(block.unknowns, position))

    def _density(self, position: int, x: Floats) -> Floats:
        block, weights, index = self._source(position)
        if block.links:
            return block.density(index, weights, x)
        components = zip(*_merged(weights, block.mean[:, index], block.variance[:, index]), strict=True)
        return sum((w * np.exp(log_normal(x, mean, variance)) for w, mean, variance in components), np.zeros(len(x)))

    def _mixture(self, position: int) -> Mixture:
        block, weights, index = self._source(position)
        if not block.is_gaussian(index, weights):
            links = describe(self._model.labels.at(np.array(list(block.links))))
            raise UnsupportedQueryError(
                f"The posterior of node {self._model.labels.name(position)} is no finite Gaussian mixture, because "
                f"of the discrete {links}. Use pdf, mean and var."
            )
        return _merged(weights, block.mean[:, index], block.variance[:, index])


def _merged(weights: Floats, means: Floats, variances: Floats) -> Mixture:
    """Without the impossible components, and with those that differ only by rounding as one."""
    weights, means, variances = (array[weights > 0] for array in (weights, means, variances))

    def classes(values: Floats, tolerance: Floats) -> Floats:
        order = np.argsort(values)
        return np.append(0, np.cumsum(np.diff(values[order]) > tolerance[order][1:]))[np.argsort(order)]

    keys = classes(means, 1e-12 * np.sqrt(variances)) * len(means) + classes(variances, 1e-12 * variances)
    _, first, component = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return Mixture(np.bincount(component, weights).astype(float)[order], means[first[order]], variances[first[order]])
