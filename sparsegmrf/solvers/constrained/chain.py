"""Constraints whose short rows overlap in a long chain, so that orthonormal rows with their span would be dense.

The short rows stay as they are. A sweep with J = I gives what orthonormal rows otherwise would: the projector onto
their null space, the point nearest to 0, and ln det AAᵀ. Only the long rows are made orthonormal, within that space.
"""

import numpy as np
import scipy.sparse as sp

from ..._base.arrays import Floats, Integers, offsets
from ..._base.matrix import adopt
from ..._native.limits import DENSE_LIMIT
from ..._runtime.memory import require_memory
from ...errors import NotPositiveDefiniteError
from ..diagnostics.decomposition import fixed_noise
from ..interface import batches
from .clusters import clusters_of, ranks_within
from .eliminated import LostDigits, is_affordable
from .orthonormal import AGREEMENT, Contradiction, naming_rows, orthonormal_remainders, unit_rows
from .redundancy import independent_rows, warn_if_needed
from .sweep import LOW_CEILING, Sweep, SweptFactor

# A row of up to this many entries is short. That takes in a weekly season.
_SHORT = 64
# So few overlapping rows are cheap to make orthonormal.
_FEW_ROWS = 32
# A front or a band is worth its scalar arithmetic if the chain has this many rows for each of its slots.
ROWS_FOR_A_SLOT = 2
# Within the null space of the rows that are kept, a redundant row is zero to this share of the nodes' size.
_REDUNDANT = 1e-10
# The sweep's point must meet the rows, and be the nearest to 0, to this share of its size.
_MISSED = 1e-10
# Smaller entries of the projector are far below its rounding.
_NEGLIGIBLE = 1e-20


class Chain:
    """Raises `Contradiction`, or `LostDigits` if orthonormal rows would serve better.

    Attributes
    ----------
    short : csr_array
        The independent short rows, each of length 1.
    long : csr_array
        Orthonormal rows that are orthogonal to those, and complete the span.
    rows, values
        Both kinds, with rows @ x = values on the subspace.
    length : int
        The most short rows that overlap in one cluster.
    log_gram : float
        ln det(short @ shortᵀ).
    log_volume : float
        ½ ln det AAᵀ, over the independent rows as they were given.
    """

    def __init__(self, A: sp.csr_array, e: Floats, size: Floats, length: int) -> None:
        n = A.shape[1]
        self.length = length
        unit, norms = unit_rows(A)
        e = e / norms
        size = size / norms
        is_short = np.diff(A.indptr) <= _SHORT
        short = np.flatnonzero(is_short)
        long = np.flatnonzero(~is_short)
        if (is_kept := independent_rows(unit[short], length // ROWS_FOR_A_SLOT)) is None:
            raise LostDigits
        kept = short[is_kept]
        self.short = unit[kept]
        identity = adopt(sp.eye_array(n, format="csr"))
        sweep = Sweep(identity, self.short)
        if ROWS_FOR_A_SLOT * sweep.width > length:
            raise LostDigits
        self._projector = SweptFactor(sweep, identity, 0.0, is_affordable(n, 2 * length), LOW_CEILING, e[kept])
        self.log_gram = self._projector.logdet()
        self.point = self._projector.point()
        self._require_nearest(e[kept])
        self.long = sp.csr_array((0, n))
        self.log_volume = 0.5 * self.log_gram + float(np.log(norms[kept]).sum())
        with naming_rows(short, norms):
            self._require_implied(unit[short], e[short], size[short], np.flatnonzero(~is_kept))
        with naming_rows(long, norms):
            self._add_long(unit[long], e[long], size[long], norms[long])
        warn_if_needed(unit[short], np.flatnonzero(~is_kept))
        self.rows = sp.vstack([self.short, self.long], format="csr")
        self.values = np.concatenate([e[kept], self.long @ self.point])

    def _require_nearest(self, e: Floats) -> None:
        """The sweep's own estimate of its error doesn't cover the constants, which the point is made of."""
        allowed = _MISSED * np.abs(self.point).max()
        off_the_rows = np.abs(self.short @ self.point - e).max()
        along_the_subspace = np.abs(self._projector.solve(self.point)).max()
        if not (off_the_rows <= allowed and along_the_subspace <= allowed):
            raise LostDigits

    def _require_implied(self, unit: sp.csr_array, e: Floats, size: Floats, dropped: Integers) -> None:
        if not len(dropped):
            return
        if np.abs(unit[dropped] @ self._projector.solve(fixed_noise(unit.shape[1]))).max() > _REDUNDANT:
            raise LostDigits
        # Any row of a cluster may have gone into one that depends on the others.
        cluster = clusters_of(unit)[0]
        tolerance = np.zeros(cluster.max() + 1)
        np.maximum.at(tolerance, cluster, AGREEMENT * (size + 0.01 * (abs(unit) @ np.abs(self.point))))
        gaps = (e - unit @ self.point)[dropped]
        if (wrong := np.abs(gaps) > tolerance[cluster[dropped]]).any():
            raise Contradiction(int(dropped[wrong][0]), float(gaps[wrong][0]))

    def _add_long(self, unit: sp.csr_array, e: Floats, size: Floats, norms: Floats) -> None:
        k, n = unit.shape
        if not k:
            return
        require_memory(56 * k * n, f"Working on {k:,} long constraints beside a chain of short ones")
        remainders = self._projector.solve(unit.T.toarray()).T
        found = orthonormal_remainders(remainders, e - unit @ self.point, size + abs(unit) @ np.abs(self.point), norms)
        self.long = found.Q
        self.point = self.point + found.Q.T @ found.e
        self.log_volume += found.log_volume

    def long_rows_fix_a_node(self) -> bool:
        """Whether they leave next to nothing of the freedom that the short rows leave some node."""
        freedom = self._projector.inverse_diagonal()
        taken = np.bincount(self.long.indices, self.long.data**2, len(freedom))
        return bool(((freedom > 0) & (taken > (1 - _REDUNDANT) * freedom)).any())

    def projector_rows(self, nodes: Integers) -> sp.csr_array:
        """These rows of the orthogonal projector onto the null space of all the constraints."""
        n = self.rows.shape[1]
        cluster = clusters_of(self.rows)[1]
        # One right-hand side serves one node of every cluster.
        rank = ranks_within(cluster[nodes])
        width = int(rank.max()) + 1
        require_memory(48 * n * width, f"Relating {width:,} nodes along a chain of constraints")
        by_cluster = np.argsort(cluster[nodes], kind="stable")
        first = offsets(np.bincount(cluster[nodes]))
        parts = []
        for batch in batches(width, n):
            units = np.zeros((n, batch.stop - batch.start))
            units[nodes] = rank[:, None] == np.arange(batch.start, batch.stop)
            columns = self._projector.solve(units) - self.long.T @ (self.long @ units)
            node, column = np.nonzero(np.abs(columns) > _NEGLIGIBLE)
            parts.append((columns[node, column], by_cluster[first[cluster[node]] + batch.start + column], node))
        values, rows, places = map(np.concatenate, zip(*parts, strict=True))
        return sp.csr_array((values, (rows, places)), shape=(len(nodes), n))


def chain_of(A: sp.csr_array, e: Floats, size: Floats) -> Chain | None:
    """None if orthonormal rows serve as well. Raises `Contradiction`."""
    k, n = A.shape
    if n <= DENSE_LIMIT or k <= _FEW_ROWS:
        return None
    short = A[np.flatnonzero(np.diff(A.indptr) <= _SHORT)]
    length = int(np.bincount(clusters_of(short)[0], minlength=1).max())
    if length <= max(_FEW_ROWS, k - short.shape[0]):
        return None
    try:
        return Chain(A, e, size, length)
    except (LostDigits, NotPositiveDefiniteError):
        return None
