"""Variable elimination over discrete nodes, in log space, with a pass back for every marginal."""

import heapq
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats

Scope = tuple[int, ...]  # ascending positions


class Potential(NamedTuple):
    scope: Scope
    logs: Floats  # with an axis for each node of the scope


class Impossible(Exception):
    """The product is zero everywhere. Its argument lists the potentials that make it so."""


class Elimination:
    """An order, taking next the node whose table is smallest. It stops planning at one larger than `limit`."""

    def __init__(self, scopes: list[Scope], sizes: dict[int, int], limit: int) -> None:
        self._sizes = sizes
        self.too_large: Scope = ()
        neighbours: dict[int, set[int]] = defaultdict(set)
        for scope in scopes:
            for node in scope:
                neighbours[node].update(scope)
        cost = {node: sum(math.log(sizes[other]) for other in near) for node, near in neighbours.items()}
        heap = sorted((value, node) for node, value in cost.items())
        self._cliques: dict[int, Scope] = {}
        while heap:
            value, node = heapq.heappop(heap)
            if node in self._cliques or value != cost[node]:
                continue
            clique = self._cliques[node] = tuple(sorted(neighbours[node]))
            if value > math.log(limit) + 1e-6 or len(clique) > 60:
                self.too_large = clique
                return
            for other in neighbours[node] - {node}:
                new = neighbours[node] - neighbours[other]
                neighbours[other].update(new)
                neighbours[other].remove(node)
                cost[other] += sum(math.log(sizes[k]) for k in new) - math.log(sizes[node])
                heapq.heappush(heap, (cost[other], other))
        self._turn = {node: turn for turn, node in enumerate(self._cliques)}

    def numbers(self) -> int:
        """How many numbers a run keeps."""
        return sum(math.prod(self._sizes[k] for k in clique) for clique in self._cliques.values())

    def run(self, potentials: list[Potential]) -> float:
        """The logarithm of the sum of their product. Afterwards `marginal` answers."""
        tables = {node: np.zeros([self._sizes[k] for k in clique]) for node, clique in self._cliques.items()}
        constants, homes = [], []
        for number, (scope, logs) in enumerate(potentials):
            homes.append(self._home(scope))
            if scope:
                tables[homes[-1]] += self._spread(logs, scope, self._cliques[homes[-1]])
            elif logs == -np.inf:
                raise Impossible([number])
            else:
                constants.append(float(logs))
        above: dict[int, int] = {}
        for node, clique in self._cliques.items():
            axis, table = clique.index(node), tables[node]
            message = np.logaddexp.reduce(table, axis=axis, keepdims=True)
            if (peak := float(message.max())) == -np.inf:
                below = {node}
                for child in reversed(above):
                    below |= {child} if above[child] in below else set()
                raise Impossible([number for number, home in enumerate(homes) if home in below])
            # What stays is the node's distribution given the rest of its clique.
            tables[node] = np.exp(table - np.where(message > -np.inf, message, 0.0))
            constants.append(peak)
            if rest := clique[:axis] + clique[axis + 1 :]:
                above[node] = self._home(rest)
                tables[above[node]] += self._spread(message - peak, rest, self._cliques[above[node]])
        self._beliefs = tables
        for node in reversed(above):
            clique = self._cliques[node]
            rest = tuple(k for k in clique if k != node)
            tables[node] *= self._spread(self.marginal(rest), rest, clique)
        return math.fsum(constants)

    def marginal(self, scope: Scope) -> Floats:
        """The probabilities over one node, or over the scope of one of the potentials."""
        if not scope:
            return np.ones(())
        home = self._home(scope)
        table = self._beliefs[home].sum(axis=tuple(i for i, k in enumerate(self._cliques[home]) if k not in scope))
        return table / table.sum()

    def _home(self, scope: Scope) -> int:
        return min(scope, key=self._turn.__getitem__, default=-1)

    def _spread(self, table: Floats, scope: Scope, clique: Scope) -> Floats:
        return table.reshape([self._sizes[k] if k in scope else 1 for k in clique])
