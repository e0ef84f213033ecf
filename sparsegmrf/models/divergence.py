"""The distances of the models on a graph from independent nodes, for their penalised-complexity priors.

Where a model's covariance has the eigenvalues vᵢ relative to its base model's, the distance is

    d = √(2 KL) = √Σ (vᵢ − 1 − ln vᵢ).

Each model here has one parameter t, and is its base model at t = 0. There every vᵢ − 1 is a multiple of t, which is
taken out of the sum so that nothing cancels.

The base model of CAR, Leroux and SAR has rho = 0 and the same precision. For SAR, both models are taken with each
node's noise variance divided by its degree, which changes nothing where the degrees are equal.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from .._base.arrays import Floats, inner
from ..errors import InvalidInputError
from .pc import PC, PCDistance, Prior, distance_from_zero, largest_tail
from .spectrum import Spectrum, spectrum_of

# Below this, (y − ln(1 + y)) / y² comes from its series, whose coefficients follow with the highest first.
_SMALL = 0.03
_SERIES = 1 / np.arange(11.0, 1.0, -1.0)
# By default a rho is as likely as this to be beyond the size that makes neighbours strongly dependent.
STRONG_DEPENDENCE = 0.25


def blend_of_covariances(values: Floats, weights: Floats, t: float) -> tuple[float, float]:
    """The distance and its derivative for the covariance (1 − t) I + tM, from the eigenvalues of M."""
    variances = (1 - t) + t * values
    return _distance(weights, t, variances, values - 1, (values - 1) / variances)


def blend_of_precisions(values: Floats, weights: Floats, t: float, squared: bool = False) -> tuple[float, float]:
    """The same for the precision (1 − t) I + tM, or for its square."""
    precisions = (1 - t) + t * values
    rises = (1 - values) / precisions
    if squared:
        return _distance(weights, t, precisions**-2, rises * (1 + 1 / precisions), 2 * rises)
    return _distance(weights, t, 1 / precisions, rises, rises)


def _distance(weights: Floats, t: float, variances: Floats, rises: Floats, log_slopes: Floats) -> tuple[float, float]:
    """`rises` are (v − 1) / t, and `log_slopes` the derivatives of ln v."""
    excess = t * rises
    small = np.abs(excess) < _SMALL
    shares = np.empty(len(excess))
    shares[small] = np.polyval(_SERIES, -excess[small])
    shares[~small] = (excess[~small] - np.log(variances[~small])) / excess[~small] ** 2
    root = np.sqrt(inner(weights, shares * rises**2))
    return t * root, inner(weights, rises * log_slopes) / (2 * root)


class Autoregression:
    """The distance along rho for the precision I − rho · S, or for its square, where S = D^(−½) W D^(−½).

    D is the `diagonal`, which is nowhere below the sum of W's row. Each sign of rho has a spectrum of its own, that of
    I ∓ S, which is found when it is first needed.
    """

    def __init__(self, W: sp.csr_array, diagonal: Floats, squared: bool) -> None:
        self._W = W
        self._diagonal = diagonal
        self._squared = squared

    def pc_distance(self) -> PCDistance:
        require_edges(self._W.count_nonzero() > 0, "rho")
        return distance_from_zero(self._at, "|rho| >", self._ends)

    def default_priors(self) -> dict[str, Prior]:
        if not self._W.count_nonzero():
            return {}
        # Under weak weights the distance is bounded, and so is the tail that a PC prior can have.
        most = 1.0 if self._nullities[0] else largest_tail(self._at, self._ends(), 0.9)
        return {"rho": PC(0.9, min(STRONG_DEPENDENCE, most / 2))}

    def _at(self, rho: float) -> tuple[float, float]:
        spectrum = self._positive if rho >= 0 else self._negative
        length, slope = blend_of_precisions(*spectrum.with_zeros(), abs(rho), self._squared)
        return length, slope if rho >= 0 else -slope

    def _ends(self) -> dict[int, float]:
        sides = zip((1, -1), self._nullities, strict=True)
        return {sign: np.inf if nullity else self._at(sign)[0] for sign, nullity in sides}

    @cached_property
    def _positive(self) -> Spectrum:
        return self._spectrum(1, self._nullities[0])

    @cached_property
    def _negative(self) -> Spectrum:
        return self._spectrum(-1, self._nullities[1])

    def _spectrum(self, sign: int, nullity: int) -> Spectrum:
        root = sp.diags_array(self._diagonal**-0.5)
        return spectrum_of(sp.csr_array(sp.eye_array(len(self._diagonal)) - sign * (root @ self._W @ root)), nullity)

    @cached_property
    def _nullities(self) -> tuple[int, int]:
        """A component whose rows of W sum to D is singular at rho = 1, and if it is bipartite at −1 too."""
        edges = self._W > 0
        component = connected_components(edges, directed=False)[1]
        singular = np.bincount(component, self._W.sum(axis=1) < self._diagonal) == 0
        # In the double cover, a node is joined to its copy exactly if its component has an odd cycle.
        cover = connected_components(sp.block_array([[None, edges], [edges, None]]), directed=False)[1]
        bipartite = np.bincount(component, np.equal(*np.split(cover, 2))) == 0
        return int(singular.sum()), int((singular & bipartite).sum())


def require_edges(has_edges: bool, name: str) -> None:
    if not has_edges:
        raise InvalidInputError(f"The graph has no edge, so {name} makes no difference and has no PC prior.")
