"""A latent model's posterior at one point, as a field on its parts' own nodes."""

from itertools import chain, product

import numpy as np
import scipy.sparse as sp

from ..._base.labels import Labels
from ...gmrf import GMRF
from ...models import Stack
from ..conditional.gram import Gram
from ..hyper.posterior import WeightedPoint
from ..latent import LatentModel


def posterior_field(model: LatentModel, point: WeightedPoint) -> GMRF:
    """Coefficients are labelled by their terms, and other nodes by (part, label)."""
    parts = model.parts
    names = (part.terms or product([name], part.model.labels) for name, part in parts.items())
    labels = Labels(np.fromiter(chain.from_iterable(names), object))
    stack = Stack._of({name: part.model for name, part in parts.items()}, labels)
    prior = stack._field(model.prior_values(point.values), model.solver)
    if (mean := np.concatenate([part.mean for part in parts.values()])).any():
        prior = prior.with_potential(prior.precision @ mean)

    blocks = []
    for block in model.blocks.values():
        columns = [
            block.projectors.get(name, sp.csr_array((len(block.seen), part.model.n)))
            * (point.values[block.scales[name]] if name in block.scales else 1.0)
            for name, part in parts.items()
        ]
        blocks.append(sp.hstack(columns, format="csr"))
    A = sp.vstack(blocks, format="csr")[model.seen]

    mode = np.concatenate([model.to_nodes(name) @ point.mode.x for name in parts])
    J = prior._precision.matrix
    precision = prior._precision.with_matrix(Gram(J, A).added_to(J.data, point.mode.data.weight))
    return prior._observed(point.mode.data._replace(A=A), precision, mode)
