"""Decide what a query needs and whether it is within the limits, before computing anything."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .._base.arrays import Floats
from .._base.labels import describe
from ..errors import UnsupportedQueryError
from .arcs import Mask, family_groups, reach
from .blocks import Block
from .elimination import Elimination, Scope
from .model import Model
from .nodes import Link
from .quadrature import MOST_DIMENSIONS

# The most configurations of one block, by the number of its linear predictors.
MOST_CONFIGURATIONS = (2**14, 2**10, 2**8, 2**5)
# The most configurations times nodes in one block, where there is more than one configuration.
MOST_NODE_VISITS = 2**24
# The most entries in one table of the variable elimination.
LARGEST_TABLE = 2**22
# A larger number of configurations isn't written out.
_LONGEST_COUNT = 10**15


class Plan:
    """The part of a network that the evidence and the wanted nodes need: themselves and their ancestors.

    Attributes
    ----------
    blocks : list of Block
    predicting : list of Block
        Those that also answer for some idle links.
    lone : dict
        The other nodes that aren't linear-Gaussian, with their scopes. No unknown continuous node touches them.
    obstacle : str
        Why it is past a limit, or nothing.
    """

    def __init__(
        self, model: Model, evidence: Floats, wanted: Mask, known_blocks: dict[bytes, Block], within: Mask | bool = True
    ) -> None:
        """Evidence outside `within` is left out."""
        self.wanted, observed = wanted, ~np.isnan(evidence)
        needed = reach(model.arcs, wanted | (observed & within))
        unknown, special = needed & model.continuous & ~observed, np.flatnonzero(needed & ~model.linear)
        plain, groups = needed & model.linear, []
        if len(special):
            group = family_groups(model.arcs, needed, unknown)
            switched = needed & np.isin(group, np.intersect1d(group[special], group[unknown]))
            members = np.flatnonzero(switched)
            members = members[np.argsort(group[members], kind="stable")]
            groups = np.split(members, np.flatnonzero(np.diff(group[members])) + 1)
            plain, special = plain & ~switched, special[~switched[special]]
        # All the parts that no discrete node touches are one field, however many they are.
        self.blocks = [
            known_blocks.get(key := part.tobytes()) or known_blocks.setdefault(key, Block(model, part, evidence))
            for part in (np.flatnonzero(plain), *groups)
            if len(part)
        ]
        self.lone: dict[int, Scope] = {
            k: tuple(sorted(p for p in (k, *model.special[k].parents) if not observed[p])) for k in special.tolist()
        }
        self.predicting: list[Block] = []
        self.obstacle = next(self._obstacles(model), "")

    def adopt(self, model: Model, evidence: Floats, idle: Mask) -> Mask:
        """Let each block predict the idle links that depend on it alone. Returns those that the blocks took."""
        block_of = np.full(model.n, -1)
        for number, block in enumerate(self.blocks):
            block_of[block.members] = number
        offered: dict[int, dict[int, Link]] = defaultdict(dict)
        for k in np.flatnonzero(idle).tolist():
            link = model.special[k]
            assert isinstance(link, Link)
            homes = {int(block_of[parent]) for parent in link.inputs if np.isnan(evidence[parent])}
            if len(homes) == 1 and -1 not in homes:
                offered[homes.pop()][k] = link
        taken = np.zeros(model.n, bool)
        for number, links in offered.items():
            block = self.blocks[number]
            block.adopt(links, sum(block.count <= limit for limit in MOST_CONFIGURATIONS) - 1)
            taken[list(block.predicted)] = True
            if block.predicted:
                self.predicting.append(block)
        return taken

    def _obstacles(self, model: Model) -> Iterator[str]:
        def names(positions: Scope | list[int]) -> str:
            return describe(model.labels.at(np.array(positions)))

        for block in self.blocks:
            predictors = block.predictors
            if predictors > MOST_DIMENSIONS:
                yield (
                    f"the linear predictors of {names(list(block.links))} span at least {predictors} dimensions, "
                    f"and the limit is {MOST_DIMENSIONS}"
                )
            elif block.count > (
                limit := min(MOST_CONFIGURATIONS[predictors], MOST_NODE_VISITS // len(block.members) or 1)
            ):
                count = f"all {block.count:,}" if block.count <= _LONGEST_COUNT else f"more than {_LONGEST_COUNT:,}"
                yield f"it needs {count} configurations of {names(block.scope)}, and the limit is {limit:,}"
        scopes = [*self.lone.values(), *(block.scope for block in self.blocks)]
        sizes = {k: len(model.special[k].states) for scope in scopes for k in scope}
        self.elimination = Elimination(scopes, sizes, LARGEST_TABLE)
        if clique := self.elimination.too_large:
            yield f"it needs a table of more than {LARGEST_TABLE:,} configurations of {names(clique)}"


def idle_links(model: Model, evidence: Floats) -> Mask:
    """The links with no evidence at or below them."""
    return model.links & ~reach(model.arcs, ~np.isnan(evidence))


def make_plans(model: Model, evidence: Floats, wanted: Mask) -> list[Plan]:
    """Plans that together answer for the wanted nodes. The first gives the log evidence.

    A node without evidence at or below it matters only to itself and its descendants. Taking all such nodes at
    once can cost far more than taking them in groups, and a link among them would make exact answers inexact.
    """
    known: dict[bytes, Block] = {}
    if model.linear.all():
        return [Plan(model, evidence, wanted, known)]
    informed = reach(model.arcs, ~np.isnan(evidence))
    idle = model.links & ~informed

    def within_limits(plan: Plan) -> Plan:
        if plan.obstacle:
            raise UnsupportedQueryError(
                f'This query is too large to answer without sampling: {plan.obstacle}. Use method="sampling".'
            )
        return plan

    def in_groups(nodes: Mask) -> list[Plan]:
        # Evidence in other parts of the network tells these nodes nothing.
        plan, positions = Plan(model, evidence, nodes, known, np.isin(part, part[nodes])), np.flatnonzero(nodes)
        tangled = any(len(block.links) > 1 and idle[list(block.links)].any() for block in plan.blocks)
        if len(positions) == 1 or not (plan.obstacle or tangled):
            return [within_limits(plan)]
        # Later nodes have more ancestors, so a refusal comes sooner from them.
        later = nodes & (np.arange(model.n) >= positions[len(positions) // 2])
        return in_groups(later) + in_groups(nodes & ~later)

    whole = Plan(model, evidence, wanted, known)
    if not whole.obstacle and not any(idle[list(block.links)].any() for block in whole.blocks):
        return [whole]
    first = Plan(model, evidence, wanted & (informed | ~reach(model.arcs.T.tocsr(), ~model.linear)), known)
    if first.obstacle:
        first = within_limits(Plan(model, evidence, wanted & informed, known))
    rest = wanted & ~first.wanted & ~first.adopt(model, evidence, wanted & idle)
    everything = np.ones(model.n, bool)
    part = family_groups(model.arcs, everything, everything)
    return [first, *(in_groups(rest) if rest.any() else [])]
