"""The sites of a model, which are the ids by which data attach to it."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Integers
from .._base.labels import Labels, as_labels
from .._base.matrix import MatrixLike, as_finite_csr
from ..errors import InvalidInputError


def checked_sites(
    labels: Labels, sites: Iterable[Hashable] | None, projector: MatrixLike | None
) -> tuple[Labels, sp.csr_array | None]:
    """The sites, and the matrix that takes the nodes to them. That is None where the sites are the nodes."""
    if projector is None:
        if sites is None:
            return labels, None
        nodes = labels.positions(sites, "sites", distinct=True)
        return labels.take(nodes), picking(nodes, len(labels))
    if sites is None:
        raise InvalidInputError("site_projector needs sites=, with an id for each of its rows.")
    ids = as_labels(sites, "sites")
    rows = as_finite_csr(projector, "site_projector", len(labels))
    if rows.shape[0] != len(ids):
        raise InvalidInputError(
            f"site_projector must have a row for each of the {len(ids)} sites, not {rows.shape[0]}."
        )
    return ids, rows


def leading_sites(sites: Labels, nodes: Labels) -> dict[str, Any]:
    """`Model`'s arguments for sites that are the first nodes, which hidden ones may follow."""
    if len(sites) == len(nodes):
        return {}
    return {"sites": sites, "site_projector": picking(np.arange(len(sites)), len(nodes))}


def picking(nodes: Integers, n: int) -> sp.csr_array:
    """The rows of the identity for these nodes."""
    return sp.csr_array((np.ones(len(nodes)), nodes, np.arange(len(nodes) + 1)), shape=(len(nodes), n))


def name_of(at: Any) -> str:
    """What a message calls a projector's argument."""
    name = getattr(at, "name", None)
    return "at" if name is None else f"the column {name!r}"
