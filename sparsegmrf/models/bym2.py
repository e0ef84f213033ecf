"""The sum of a spatial and an independent effect."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.adjacency import GraphLike
from .._base.arrays import Floats
from .._base.labels import Labels
from .._base.matrix import MatrixLike
from .differences import by_complex_step
from .divergence import blend_of_covariances, require_edges
from .hyperparameter import PRECISION, Dependence, Values
from .icar import ICAR
from .linear import Linear
from .log_determinant import LogDeterminant
from .pc import PC, SELDOM, Density, PCDistance, Prior, distance_from_zero, node_spread, pc_log_density
from .sites import picking
from .sparsity import as_null_space
from .spectrum import Spectrum, spectrum_of
from .starting import starting_precision


class BYM2(Linear):
    """The sum of a spatial and an independent effect on regions (Riebler, Sørbye, Simpson and Rue, 2016).

    The effect is b = (√(1 − phi) · v + √phi · u) / √precision, where u is a scaled, constrained ICAR and v is standard
    noise. So phi, in [0, 1), is the spatial share of the variance. The field is that of b and u together, which is
    sparse. Its labels are ("b", id) for every region and then ("u", id). Data attach to b, and the constraints are the
    ICAR's, on u.

    A region without neighbours is independent, with the variance 1 / precision.

    Parameters
    ----------
    G : networkx graph, libpysal W or Graph, or matrix of weights
        The regions and their neighbours. A matrix must be symmetric, and self-loops are left out.
    weight : str or True, optional
        The edge attribute that holds a graph's weights, or True for libpysal's. By default they are 1. A
        matrix's values are always weights.
    labels : sequence of distinct hashables, optional
        For a matrix, the labels of its rows, such as a DataFrame's index. By default they are 0 to n − 1.

    Examples
    --------
    >>> import networkx as nx, sparsegmrf as sg
    >>> sg.models.BYM2(nx.path_graph(3)).field(precision=4.0, phi=0.8).var()[:3].round(4)
    array([0.3214, 0.1586, 0.3214])
    """

    def __init__(
        self, G: GraphLike, *, weight: str | bool | None = None, labels: Iterable[Hashable] | None = None
    ) -> None:
        self._spatial = ICAR(G, weight=weight, labels=labels)
        self._mixing = _Mixing(self._spatial)
        regions = self._spatial.labels
        nodes = Labels(np.fromiter(product("bu", regions), object, 2 * len(regions)))
        declared = {"precision": PRECISION, "phi": Dependence(0, 1, closed="left")}
        super().__init__(nodes, declared, sites=regions, site_projector=picking(np.arange(len(regions)), len(nodes)))

    def constraints(self) -> sp.csr_array | None:
        sums = self._spatial.constraints()
        return None if sums is None else sp.hstack([sp.csr_array(sums.shape), sums], format="csr")

    def null_space(self, /, **hyperparameters: Any) -> sp.csc_array | None:
        values = self._checked(hyperparameters)
        if (levels := self._spatial.null_space()) is None:
            return None
        return as_null_space(sp.vstack([np.sqrt(values["phi"] / values["precision"]) * levels, levels]))

    def precision_terms(self) -> Sequence[MatrixLike]:
        identity = sp.eye_array(self._spatial.n)
        blocks = [[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 1]]
        placed = [sp.kron(np.array(block), identity, format="csr") for block in blocks]
        return [*placed, sp.block_diag([sp.csr_array(identity.shape), self._spatial.precision()])]

    def precision_coefficients(self, /, **hyperparameters: Any) -> ArrayLike:
        return _coefficients(hyperparameters)

    def coefficient_derivatives(self, /, **hyperparameters: Any) -> Mapping[str, ArrayLike]:
        return by_complex_step(_coefficients, hyperparameters, hyperparameters)

    def log_determinant(self, /, **hyperparameters: Any) -> LogDeterminant:
        values = self._checked(hyperparameters)
        spatial = self._spatial.log_determinant()
        regions = self._spatial.n
        value = spatial.value + regions * np.log(values["precision"] / (1 - values["phi"]))
        derivatives = {"precision": regions / values["precision"], "phi": regions / (1 - values["phi"])}
        return LogDeterminant(value, spatial.rank + regions, lambda names: {name: derivatives[name] for name in names})

    def prior_variances(self, /, **hyperparameters: Any) -> Floats | None:
        values = self._checked(hyperparameters)
        if (spatial := self._spatial.prior_variances()) is None:
            return None
        return np.append((1 - values["phi"] + values["phi"] * spatial) / values["precision"], spatial)

    def starting_values(self, A: sp.csr_array, variance: float | None) -> Values:
        return {"precision": starting_precision(A, variance), "phi": np.float64(0.5)}

    def pc_distance(self, name: str) -> PCDistance | None:
        if name != "phi":
            return super().pc_distance(name)
        require_edges(self._spatial.null_space() is not None, name)
        distance = self._mixing.distance
        return PCDistance(distance, lambda u, alpha: -np.log1p(-alpha) / distance(u)[0], "phi <")

    def default_priors(self, A: sp.csr_array, spread: float) -> Mapping[str, Prior]:
        priors: dict[str, Prior] = {"precision": PC(node_spread(A, spread), SELDOM)}
        if self._spatial.null_space() is not None:
            priors["phi"] = Density(self._mixing.default_log_density, "PC within the constraints: P(phi < 0.5) = 0.75")
        return priors


def _coefficients(values: Values) -> Floats:
    """The formulas hold for complex numbers too."""
    precision = values["precision"]
    phi = values["phi"]
    return np.array([precision / (1 - phi), -np.sqrt(phi * precision) / (1 - phi), phi / (1 - phi), 1.0])


class _Mixing:
    """The distance along phi from independent regions, for the covariance (1 − phi) I + phi R⁺.

    Along each component's sum the variance is 1 − phi. That makes the distance grow like √(−ln(1 − phi)), so slowly
    that a PC prior has much of its mass where phi can't be told from 1. The default prior leaves those sums out, as the
    constraints do, and then the distance is bounded.
    """

    def __init__(self, spatial: ICAR) -> None:
        self._spatial = spatial

    def distance(self, phi: float) -> tuple[float, float]:
        values, weights, nullity = self._spectrum
        return blend_of_covariances(np.append(1 / values, 0.0), np.append(weights, nullity), phi)

    def default_log_density(self, phi: float) -> float:
        return pc_log_density(self._within_constraints(), self._default_rate, phi)

    def _within_constraints(self) -> PCDistance:
        distance = partial(blend_of_covariances, 1 / self._spectrum.values, self._spectrum.weights)
        return distance_from_zero(distance, "phi >", lambda: {1: distance(1.0)[0]})

    @cached_property
    def _default_rate(self) -> float:
        # The squared distance is convex, so on every graph a tail of up to 1 − √½ is possible.
        return self._within_constraints().rate(0.5, 0.25)

    @cached_property
    def _spectrum(self) -> Spectrum:
        return spectrum_of(self._spatial.precision(), self._spatial._sums.shape[0])
