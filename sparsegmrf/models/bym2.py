"""The sum of a spatial and an independent effect."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats
from .._base.labels import Labels
from ..errors import InvalidInputError
from ..gmrf.normalisation import PseudoDeterminant
from .hyperparameter import PRECISION, Dependence, Values
from .icar import ICAR
from .linear import Linear, Pencil
from .pc import PCDistance


class BYM2(Linear):
    """b = (√(1 − phi) · v + √phi · u) / √precision, where u is a scaled, constrained ICAR and v is standard noise.

    phi, in [0, 1), is the spatial share of the variance (Riebler, Sørbye, Simpson and Rue, 2016). The field is that
    of b and u together, which is sparse. Its labels are ("b", id) for every region and then ("u", id). Data attach
    to b. `G`, `weight` and `labels` are those of `ICAR`.

    Examples
    --------
    >>> import networkx as nx, sparsegmrf as sg
    >>> sg.models.BYM2(nx.path_graph(3)).field(precision=4.0, phi=0.8).var()[:3].round(4)
    array([0.3214, 0.1586, 0.3214])
    """

    _knows_measure = True

    def __init__(self, G: Any, *, weight: Any = None, labels: Any = None) -> None:
        self._spatial = ICAR(G, weight=weight, labels=labels)
        regions = self._spatial.labels
        nodes = Labels(np.fromiter(product("bu", regions), object, 2 * len(regions)))
        super().__init__(nodes, {"precision": PRECISION, "phi": Dependence(0, 1, closed="left")})
        self._sites, self._site_nodes = regions, np.arange(len(regions))

    def constraints(self) -> sp.csr_array | None:
        """The ICAR's, on u."""
        sums = self._spatial.constraints()
        return None if sums is None else sp.hstack([sp.csr_array(sums.shape), sums], format="csr")

    def _flat(self, values: Values) -> sp.sparray:
        levels = self._spatial._flat(values)
        return sp.vstack([np.sqrt(values["phi"] / values["precision"]) * levels, levels])

    def _terms(self) -> Sequence[sp.sparray]:
        identity = sp.eye_array(self._spatial.n)
        blocks = [[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 1]]
        placed = [sp.kron(np.array(block), identity, format="csr") for block in blocks]
        return [*placed, sp.block_diag([sp.csr_array(identity.shape), self._spatial.precision()])]

    def _coefficients(self, values: Values) -> Sequence[Any]:
        precision, phi = values["precision"], values["phi"]
        return [precision / (1 - phi), -np.sqrt(phi * precision) / (1 - phi), phi / (1 - phi), 1.0]

    def _measure(self, values: Values) -> PseudoDeterminant:
        (logdet, rank), regions = self._spatial._measure({"precision": 1.0}), self._spatial.n
        return PseudoDeterminant(logdet + regions * np.log(values["precision"] / (1 - values["phi"])), rank + regions)

    def _typical_variance(self, values: Values) -> float:
        return 1 / values["precision"]

    def _variances(self, values: Values) -> Floats | None:
        spatial, phi = self._spatial._variances({"precision": 1.0}), values["phi"]
        return None if spatial is None else np.append((1 - phi + phi * spatial) / values["precision"], spatial)

    def pc_distance(self, name: str) -> PCDistance | None:
        if name != "phi":
            return super().pc_distance(name)
        distance = _mixing_distance(self._spatial)
        return PCDistance(distance, lambda u, alpha: -np.log1p(-alpha) / distance(u)[0])


def _mixing_distance(spatial: ICAR) -> Callable[[float], tuple[float, float]]:
    """√(2 KL) from independent regions: the square is phi · (tr R⁺ − n) − ln det((1 − phi) I + phi R⁺)."""
    unit = {"precision": 1.0}
    n, (logdet, rank), excess = spatial.n, spatial._measure(unit), spatial.field().var().sum() - spatial.n
    if rank == n:
        raise InvalidInputError("The graph has no edge, so phi makes no difference and has no PC prior.")
    pencil = Pencil(spatial.precision(), sp.eye_array(n))

    def distance(phi: float) -> tuple[float, float]:
        odds = phi / (1 - phi)
        shifted = pencil._measured({"t": odds})
        volume = n * np.log1p(-phi) + shifted.measure.logdet - logdet - (n - rank) * np.log(odds)
        change = (shifted.slopes(["t"])["t"] - (n - rank) / odds) / (1 - phi) ** 2 - n / (1 - phi)
        length = np.sqrt(phi * excess - volume)
        return length, (excess - change) / (2 * length)

    return distance
