"""Random walks of the first and second order."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.arrays import Floats, inner, require
from .._base.labels import Labels, as_labels
from .._base.matrix import MatrixLike
from ..errors import InvalidInputError
from ..gmrf.normalisation import PseudoDeterminant
from .arguments import Length, TimesLike, as_choice, as_flag
from .hierarchical import Hats, in_hats
from .hyperparameter import PRECISION, Values
from .linear import Scaled
from .log_determinant import LogDeterminant, scaled_log_determinant
from .model import Basis
from .pc import PC, SELDOM, Prior, node_spread, stretches
from .sparsity import as_null_space
from .starting import starting_precision
from .times import TimeAxis, read_times

# Σ JᵢᵢΣᵢᵢ above which a fit, which may stiffen the walk a further million times, needs the hierarchical basis.
_INFLATION_FOR_HATS = 1e7
# Two nodes whose tie is this many times as stiff as the usual one leave no digit for the rest of J.
_HOPELESS_TIE = 1e13


class RandomWalk(Scaled, hooks=True):
    """A random walk at increasing locations t, with the gaps δᵢ = tᵢ₊₁ − tᵢ and the slopes sᵢ = (xᵢ₊₁ − xᵢ) / δᵢ.

    Order 1 has xᵀJx = precision · Σ δᵢ sᵢ², and leaves the level free. Order 2 has
    xᵀJx = precision · Σ 2 (sᵢ − sᵢ₋₁)² / (δᵢ + δᵢ₋₁), after Lindgren and Rue (2008), and unless it is cyclic leaves
    the trend free too.

    Parameters
    ----------
    n_or_locations : int or increasing sequence of numbers, dates or durations
        The locations are the labels. Dates and durations count in days, and a Period stands at its start.
    order : {1, 2}
        Whether the values or the slopes take independent steps.
    cyclic : bool
        The last node is followed by the first.
    scaled : bool
        Scale J so that at precision 1 the variances, apart from the free directions, have the geometric mean 1.
    constrained : bool
        The nodes sum to zero. A trend stays free.
    period : float or duration, optional
        The length of a cycle. It is needed only if the gaps are unequal.

    Notes
    -----
    A date is a `numpy.datetime64` of any unit, a `datetime.date`, a `datetime`, a Timestamp or a Period. They match
    each other in data, but a date with a time zone matches only another with one.

    The scaling and the determinant have closed forms, which hold at any length. Every node counts equally in the
    scaling, whereas R-INLA weights each by half of the gaps on its two sides.

    At order 2, J loses digits from about a thousand nodes, or where two locations nearly coincide. A fit avoids that by
    working in another basis, and so do the queries of its `posterior`. The walk's own field and a `Kronecker` product
    do not, nor does a posterior once it is saved or observed further, and they warn or raise. `Spline` gives much the
    same curve with fewer nodes.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.models.RandomWalk([0, 1, 4], scaled=False).field().linear_var([[-1, 1, 0], [0, -1, 1]])
    array([1., 3.])
    """

    def __init__(
        self,
        n_or_locations: int | TimesLike,
        order: int = 1,
        cyclic: bool = False,
        scaled: bool = True,
        constrained: bool = True,
        *,
        period: Length | None = None,
    ) -> None:
        self._order = as_choice(order, "order", range(1, 3))
        self._cyclic = as_flag(cyclic, "cyclic")
        self._scaled = as_flag(scaled, "scaled")
        self._constrained = as_flag(constrained, "constrained")
        axis, self._locations = _read_locations(n_or_locations)
        labels = as_labels(n_or_locations, "locations")
        if len(labels) < (least := 3 if cyclic else self._order + 1):
            raise InvalidInputError(f"This random walk needs at least {least} nodes, not {len(labels)}.")
        self._times = self._locations - self._locations[0]
        self._gaps = np.diff(self._locations)
        if self._cyclic:
            length = None if period is None else axis.length(period, "period")
            self._gaps = np.append(self._gaps, _last_gap(self._gaps, length))
        elif period is not None:
            raise InvalidInputError("period is the length of a cycle, so it needs cyclic=True.")
        super().__init__(labels, {"precision": PRECISION}, ill_conditioning=_near_tie(labels, self._gaps, self._order))

    def precision_terms(self) -> Sequence[MatrixLike]:
        laplacian = laplacian_of(self._gaps, self.n)
        return [self._factor * laplacian if self._order == 1 else self._bending(laplacian)]

    def null_space(self, /, **hyperparameters: Any) -> sp.csc_array | None:
        self._checked(hyperparameters)
        return as_null_space(self._flat_directions())

    def constraints(self) -> sp.csr_array | None:
        return sp.csr_array(np.ones((1, self.n))) if self._constrained else None

    def log_determinant(self, /, **hyperparameters: Any) -> LogDeterminant:
        return scaled_log_determinant(*self._unit_determinant, self._checked(hyperparameters)["precision"])

    def prior_variances(self, /, **hyperparameters: Any) -> Floats | None:
        precision = self._checked(hyperparameters)["precision"]
        proper = self._constrained and (self._cyclic or self._order == 1)
        return self._spread / self._factor / precision if proper else None

    def starting_values(self, A: sp.csr_array, variance: float | None) -> Values:
        return {"precision": starting_precision(A, variance, self._typical_variance)}

    def default_priors(self, A: sp.csr_array, spread: float) -> Mapping[str, Prior]:
        sigma = node_spread(A, spread) / self._typical_variance**0.5
        return {"precision": PC(sigma if self._order == 1 else sigma * stretches(self.n) ** 1.5, SELDOM)}

    def fitting_basis(self) -> Basis | None:
        inflation = inner(self.precision(precision=1.0).diagonal(), self._spread)
        # The first order's inflation grows only with n² where the gaps are even, and its band is far cheaper.
        if inflation / self._factor < max(_INFLATION_FOR_HATS, 100 * self.n**2 if self._order == 1 else 0):
            return None
        places = np.append(self._locations, self._locations[-1] + self._gaps[-1]) if self._cyclic else self._locations
        hats = Hats(places, self._cyclic)
        return in_hats(self, hats, self._factor * hats.stiffness() if self._order == 1 else self._bending(hats.kinks()))

    def _flat_directions(self) -> Floats:
        """The level and any trend, as orthonormal columns."""
        trend = [self._times - self._times.mean()] if self._order == 2 and not self._cyclic else []
        basis = np.column_stack([np.ones(self.n), *trend])
        return basis / np.linalg.norm(basis, axis=0)

    @cached_property
    def _steps(self) -> Floats:
        """The variance of each independent step: of the rise after a node, or of the change of slope at it."""
        after = np.append(self._gaps, 0.0)[: self.n]
        if self._order == 1:
            return after
        return np.where((after > 0) & (np.roll(after, 1) > 0), (after + np.roll(after, 1)) / 2, 0.0)

    def _bending(self, kinks: sp.csr_array) -> sp.csr_array:
        """The second order's energy, from the changes of slope at the nodes."""
        used = np.flatnonzero(self._steps)
        return kinks[used].T @ sp.diags_array(self._factor / self._steps[used]) @ kinks[used]

    @property
    def _typical_variance(self) -> float:
        """The geometric mean at precision 1, apart from the free directions."""
        return float(np.exp(np.log(self._spread).mean()) / self._factor)

    @cached_property
    def _factor(self) -> float:
        return float(np.exp(np.log(self._spread).mean())) if self._scaled else 1.0

    @cached_property
    def _spread(self) -> Floats:
        """The diagonal of the unscaled J's pseudo-inverse, by running sums, as a long walk is too ill-conditioned.

        The walk is x = (G + UVᵀ) w for the steps w, where G adds them up and each condition adds a column to U and V.
        """
        gaps = self._gaps[: self.n - 1]
        steps = self._steps
        first = self._order == 1
        left: list[Floats] = []
        right: list[Floats] = []

        def running(increments: Floats) -> Floats:
            return np.append(0.0, np.cumsum(increments))

        def forward(w: Floats) -> Floats:
            added = running(w[:-1] if first else gaps * np.cumsum(w[:-1]))
            return added + sum(u * (v * w).sum() for u, v in zip(left, right, strict=True))

        def backward(x: Floats) -> Floats:
            later = running(x[:0:-1])[::-1]
            added = later if first else running((gaps * later[:-1])[::-1])[::-1]
            return added + sum(v * (u * x).sum() for u, v in zip(left, right, strict=True))

        variances = running(steps[:-1] if first else gaps * (2 * forward(steps)[:-1] + gaps * np.cumsum(steps[:-1])))

        def subtract(u: Floats, v: Floats) -> None:
            variances[:] += u * (u * (steps * v * v).sum() - 2 * forward(steps * v))
            left.append(-u)
            right.append(v)

        if self._cyclic:
            if not first:
                subtract(self._times / self._gaps.sum(), self._gaps.sum() - self._times)
            subtract(forward(steps) / steps.sum(), np.ones(self.n))
        for direction in self._flat_directions().T:
            subtract(direction, backward(direction))
        return variances

    @cached_property
    def _unit_determinant(self) -> PseudoDeterminant:
        gaps = self._gaps
        steps = self._steps[self._steps > 0]
        if self._order == 1:
            logdet = _laplacian_logdet(gaps, self._cyclic)
        else:
            logdet = log_volume_of_kinks(gaps, self._cyclic) - np.log(steps).sum()
            if self._cyclic:
                # Around a cycle the changes of slope sum to zero.
                logdet += np.log(steps.mean())
        rank = self.n - (1 if self._cyclic else self._order)
        return PseudoDeterminant(float(logdet + rank * np.log(self._factor)), rank)


def _near_tie(labels: Labels, gaps: Floats, order: int) -> str | None:
    """What to tell the user, if two nodes are tied so tightly that J can't be factored."""
    first = int(np.argmin(gaps))
    if gaps[first] > np.median(gaps) * _HOPELESS_TIE ** (-1 / order):
        return None
    pair = f"{labels.name(first)} and {labels.name((first + 1) % len(labels))}"
    return (
        f"The random walk's locations {pair} are so close, beside its other gaps, that J has no digits left. "
        "Round the locations, in the data too, so that the two become one, or use sparsegmrf.models.Spline."
    )


def laplacian_of(gaps: Floats, n: int) -> sp.csr_array:
    """That of a path, or with n gaps of a cycle. It takes values at the nodes to minus their changes of slope."""
    identity = sp.eye_array(n, format="csr")
    rises = identity[np.arange(1, len(gaps) + 1) % n] - identity[: len(gaps)]
    return sp.csr_array(rises.T @ sp.diags_array(1 / gaps) @ rises)


def log_volume_of_kinks(gaps: Floats, cyclic: bool) -> float:
    """The log pseudo-determinant of BᵀB, where B holds the Laplacian's rows, without those of a path's two ends."""
    ends = 0.0 if cyclic else np.log(np.append(0.0, np.cumsum(gaps)).var())
    return 2 * _laplacian_logdet(gaps, cyclic) + ends


def _laplacian_logdet(gaps: Floats, cyclic: bool) -> float:
    """By the matrix-tree theorem."""
    if cyclic:
        return np.log(len(gaps)) - np.log(gaps).sum() + np.log(gaps.sum())
    return np.log(len(gaps) + 1) - np.log(gaps).sum()


def _read_locations(n_or_locations: Any) -> tuple[TimeAxis, Floats]:
    given = n_or_locations if isinstance(n_or_locations, Iterable) else np.asarray(as_labels(n_or_locations))
    axis, locations = read_times(given, "locations")
    if not (rising := np.diff(locations, prepend=-np.inf) > 0).all():
        shown = locations if axis.kind == "numbers" else np.fromiter(given, object)
        require(rising, shown, "locations", "increasing, as numpy.unique gives them")
    return axis, locations


def _last_gap(gaps: Floats, period: float | None) -> float:
    if period is None:
        if np.ptp(gaps) > 1e-8 * gaps.mean():
            raise InvalidInputError("A cycle with unequal gaps needs period=, its whole length.")
        return float(gaps.mean())
    if (gap := period - gaps.sum()) <= 1e-12 * gaps.sum():
        raise InvalidInputError(f"period must exceed the {gaps.sum():g} that the locations span, but it is {period}.")
    return float(gap)
