"""Decide what a query needs and whether it is within the limits, before computing anything.

A link with no evidence at or below it, such as an unanswered item of a test, is *barren*. The block of its parents
predicts it, and all such links share one integral, so the work grows in proportion to their number. There are two
exceptions:

- A threshold, a link much steeper than the posterior is wide, and a state less probable than 1e-8 each take an integral
  of their own, over all the block's observed links.
- A link takes a solve of the block to itself if it brings in a discrete parent that the block lacks, or if the
  unobserved links would add more than one dimension to those of the observed ones, or take the block past 16 continuous
  parents. So does a node below an unobserved link.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .._base.arrays import Floats
from .._base.labels import describe
from ..errors import UnsupportedQueryError
from .arcs import Mask, family_groups, reachable
from .blocks import Block
from .compiled import CompiledNetwork
from .elimination import Elimination, Scope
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
        The blocks that also predict some barren links.
    discrete_factors : dict
        The other nodes that aren't linear-Gaussian, with their scopes. No unknown continuous node touches them.
    excess : str
        How the plan exceeds a limit, in words for an error message. It is empty for a plan within the limits.
    """

    def __init__(
        self,
        model: CompiledNetwork,
        evidence: Floats,
        wanted: Mask,
        known_blocks: dict[bytes, Block],
        within: Mask | bool = True,
    ) -> None:
        """Plan for the wanted nodes, and leave out the evidence on nodes that are not `within`."""
        self.wanted = wanted
        observed = ~np.isnan(evidence)
        needed = reachable(model.arcs, wanted | (observed & within))
        unknown = needed & model.continuous & ~observed
        special = np.flatnonzero(needed & ~model.linear)
        plain = needed & model.linear
        groups = []
        if len(special):
            group = family_groups(model.arcs, needed, unknown)
            switched = needed & np.isin(group, np.intersect1d(group[special], group[unknown]))
            members = np.flatnonzero(switched)
            members = members[np.argsort(group[members], kind="stable")]
            groups = np.split(members, np.flatnonzero(np.diff(group[members])) + 1)
            plain = plain & ~switched
            special = special[~switched[special]]
        # All the parts that no discrete node touches are one field, however many they are.
        self.blocks = [
            known_blocks.get(key := part.tobytes()) or known_blocks.setdefault(key, Block(model, part, evidence))
            for part in (np.flatnonzero(plain), *groups)
            if len(part)
        ]
        self.discrete_factors: dict[int, Scope] = {
            k: tuple(sorted(p for p in (k, *model.special[k].parents) if not observed[p])) for k in special.tolist()
        }
        self.predicting: list[Block] = []
        self.excess = next(self._excesses(model), "")

    def assign_barren_links(self, model: CompiledNetwork, evidence: Floats, barren: Mask) -> Mask:
        """Let each block predict the barren links that depend on it alone. Returns those that the blocks took."""
        block_of = np.full(model.n, -1)
        for number, block in enumerate(self.blocks):
            block_of[block.members] = number
        offered: dict[int, dict[int, Link]] = defaultdict(dict)
        for k in np.flatnonzero(barren).tolist():
            link = model.special[k]
            assert isinstance(link, Link)
            owners = {int(block_of[parent]) for parent in link.inputs if np.isnan(evidence[parent])}
            if len(owners) == 1 and -1 not in owners:
                offered[owners.pop()][k] = link
        taken = np.zeros(model.n, bool)
        for number, links in offered.items():
            block = self.blocks[number]
            block.assign_barren_links(links, sum(block.count <= limit for limit in MOST_CONFIGURATIONS) - 1)
            taken[list(block.predicted)] = True
            if block.predicted:
                self.predicting.append(block)
        return taken

    def _excesses(self, model: CompiledNetwork) -> Iterator[str]:
        def names(positions: Scope | list[int]) -> str:
            return describe(model.labels.at(np.array(positions)))

        for block in self.blocks:
            predictors = block.predictor_rank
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
        scopes = [*self.discrete_factors.values(), *(block.scope for block in self.blocks)]
        sizes = {k: len(model.special[k].states) for scope in scopes for k in scope}
        self.elimination = Elimination(scopes, sizes, LARGEST_TABLE)
        if clique := self.elimination.too_large:
            yield f"it needs a table of more than {LARGEST_TABLE:,} configurations of {names(clique)}"


def within_limits(plan: Plan) -> Plan:
    if plan.excess:
        raise UnsupportedQueryError(
            f'This query is too large to answer without sampling: {plan.excess}. Use method="sampling".'
        )
    return plan


def barren_links(model: CompiledNetwork, evidence: Floats) -> Mask:
    """A mask of the barren links, which have no evidence at or below them."""
    return model.links & ~reachable(model.arcs, ~np.isnan(evidence))


def make_plans(model: CompiledNetwork, evidence: Floats, wanted: Mask) -> list[Plan]:
    """Plans that together answer for the wanted nodes. The first gives the log evidence.

    A node without evidence at or below it is *barren*: it matters only to itself and its descendants. Taking all such
    nodes at once can cost far more than taking them in groups, and a link among them would make exact answers inexact.
    """
    known: dict[bytes, Block] = {}
    if model.linear.all():
        return [Plan(model, evidence, wanted, known)]
    informed = reachable(model.arcs, ~np.isnan(evidence))
    barren = model.links & ~informed

    def in_groups(nodes: Mask) -> list[Plan]:
        # Evidence in other parts of the network tells these nodes nothing.
        plan = Plan(model, evidence, nodes, known, np.isin(part, part[nodes]))
        positions = np.flatnonzero(nodes)
        has_joint_barren_links = any(len(block.links) > 1 and barren[list(block.links)].any() for block in plan.blocks)
        if len(positions) == 1 or not (plan.excess or has_joint_barren_links):
            return [within_limits(plan)]
        # Later nodes have more ancestors, so a refusal comes sooner from them.
        later = nodes & (np.arange(model.n) >= positions[len(positions) // 2])
        return in_groups(later) + in_groups(nodes & ~later)

    whole = Plan(model, evidence, wanted, known)
    if not whole.excess and not any(barren[list(block.links)].any() for block in whole.blocks):
        return [whole]
    first = Plan(model, evidence, wanted & (informed | ~reachable(model.arcs.T.tocsr(), ~model.linear)), known)
    if first.excess:
        first = within_limits(Plan(model, evidence, wanted & informed, known))
    rest = wanted & ~first.wanted & ~first.assign_barren_links(model, evidence, wanted & barren)
    everything = np.ones(model.n, bool)
    part = family_groups(model.arcs, everything, everything)
    return [first, *(in_groups(rest) if rest.any() else [])]
