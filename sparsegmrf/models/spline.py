"""Penalised cubic splines, for a smooth curve in one covariate."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import BSpline

from .._base.arrays import Floats, Integers, as_count
from .._base.dates import is_duration, items_of
from .._base.labels import as_labels
from .._base.matrix import MatrixLike, as_symmetric
from ..errors import InvalidInputError
from ..gmrf.normalisation import PseudoDeterminant
from ..solvers.choice import Automatic
from .arguments import Length, Places, TimesLike, as_flag
from .hierarchical import Hats, in_hats
from .hyperparameter import PRECISION, Values
from .linear import Scaled
from .log_determinant import LogDeterminant, scaled_log_determinant
from .model import Basis
from .pc import PC, SELDOM, Prior, node_spread, stretches
from .random_walk import laplacian_of, log_volume_of_kinks
from .sites import name_of
from .sparsity import as_null_space
from .starting import starting_precision
from .times import read_times

# Values that differ by less than this share of the range count as one when the knots are placed.
_SAME_PLACE = 1e-9
# On [0, 1], with ∫ f″² as its energy, a curve has these mean variances apart from its flat directions.
_OPEN_VARIANCE = 1 / 420
_PERIODIC_VARIANCE = 1 / 720


class Spline(Scaled, hooks=True):
    """A penalised cubic spline f(x): the smooth term of a generalised additive model (Wood, 2017, chapter 5).

    With x's range, or the period, as the unit of length, its energy is precision · c · ∫ f″², where c makes the
    curve's mean variance about 1 / precision, apart from its level and its trend. So `precision` doesn't depend on
    x's units. The trend is free, which is why x must not be in a fit's formula too. Beyond the outer knots the curve
    goes on as a straight line.

    The nodes are the coefficients of B-splines. `projector` takes any values of x to the curve there, and the sites,
    at which a fit reports the curve, are the knots.

    Parameters
    ----------
    x : array_like of numbers, dates or durations, shape (m,)
        The covariate, in any order and with repeats. Dates and durations count in days.
    knots : int or array_like
        The number of knots, which go at evenly spaced ranks of x's distinct values, or on all of them if there are
        fewer. Or else the knots themselves, to which x's least and greatest values are added if they lie beyond. Their
        number limits how often the curve can bend.
    period : float or duration, optional
        The curve repeats after this length, and has no trend. For dates, a number counts days, so a year is 365.25.
        The knots are then in the order of their places in the cycle.
    constrained : bool
        The curve sums to zero over x, which leaves the level to an intercept.

    Examples
    --------
    >>> import numpy as np, sparsegmrf as sg
    >>> data = {"x": np.linspace(0, 3, 200)}
    >>> data["y"] = np.sin(2 * data["x"]) + np.random.default_rng(0).normal(0, 0.01, 200)
    >>> fit = sg.fit("y ~ 1", data, effects={"x": sg.models.Spline(data["x"])})
    >>> fit.predict({"x": [np.pi / 4, 3 * np.pi / 4]})["mean"].round(1).tolist()
    [1.0, -1.0]
    """

    def __init__(
        self, x: TimesLike, knots: int | TimesLike = 20, period: Length | None = None, *, constrained: bool = True
    ) -> None:
        self._axis, places = read_times(x, "x")
        self._period = None if period is None else self._axis.length(period, "period")
        if self._period is not None and not self._period > 0:
            raise InvalidInputError(f"period must be positive, not {period!r}.")
        if not len(places):
            raise InvalidInputError("x is empty.")
        if self._axis.kind != "numbers" and period is not None and not is_duration(period):
            _require_days(period, places)
        is_listed = np.ndim(cast(ArrayLike, knots)) > 0
        labels = _objects(knots) if is_listed else x
        candidates = self._axis.places(knots, "knots") if is_listed else places
        if is_listed and period is None:
            # Knots may be listed without the two ends of the range.
            ends = np.array([places.argmin(), places.argmax()])
            ends = ends[[places.min() < candidates.min(initial=np.inf), places.max() > candidates.max(initial=-np.inf)]]
            labels = np.concatenate([labels, _objects(_taken(x, ends))])
            candidates = np.concatenate([candidates, places[ends]])
        self._origin = candidates.min(initial=np.inf)
        self._length = self._period or candidates.max(initial=-np.inf) - self._origin
        chosen = self._distinct(candidates, "knots" if is_listed else "x")
        if not is_listed:
            count = min(as_count(knots, "knots", least=3), len(chosen))
            ranks = np.linspace(0, len(chosen) - (period is None), count, endpoint=period is None)
            chosen = chosen[np.floor(ranks + 0.5).astype(np.int64)]
        self._knots = self._unit_places(candidates[chosen])
        sites = as_labels(_taken(labels, chosen))
        at_knots = self._curve_at(self._origin + self._length * self._knots)
        super().__init__(len(chosen), {"precision": PRECISION}, sites=sites, site_projector=at_knots)
        self._sums = self._curve_at(places).sum(axis=0) if as_flag(constrained, "constrained") else None

    def precision_terms(self) -> Sequence[MatrixLike]:
        return [self._energy(laplacian_of(np.diff(self._abscissae), self.n))]

    def null_space(self, /, **hyperparameters: Any) -> sp.csc_array | None:
        self._checked(hyperparameters)
        return as_null_space(self._flat_directions())

    def constraints(self) -> sp.csr_array | None:
        return None if self._sums is None else sp.csr_array(self._sums[None, :])

    def projector(self, at: Places) -> sp.csr_array:
        """Build the matrix that evaluates the curve.

        Parameters
        ----------
        at : array_like, shape (m,)
            Any values of the covariate, of the same kind as `x`.

        Returns
        -------
        csr_array, shape (m, n)
            The matrix that takes the nodes to the curve at these values.
        """
        return self._curve_at(self._axis.places(at, name_of(at)))

    def log_determinant(self, /, **hyperparameters: Any) -> LogDeterminant:
        return scaled_log_determinant(*self._unit_determinant, self._checked(hyperparameters)["precision"])

    def starting_values(self, A: sp.csr_array, variance: float | None) -> Values:
        return {"precision": starting_precision(A, variance)}

    def default_priors(self, A: sp.csr_array, spread: float) -> Mapping[str, Prior]:
        return {"precision": PC(node_spread(A, spread) * stretches(self.n) ** 1.5, SELDOM)}

    def fitting_basis(self) -> Basis:
        hats = Hats(self._abscissae, self._cyclic)
        return in_hats(self, hats, self._energy(hats.kinks()))

    @property
    def _cyclic(self) -> bool:
        return self._period is not None

    def _unit_places(self, places: Floats) -> Floats:
        shares = (places - self._origin) / self._length
        return shares % 1 % 1 if self._cyclic else shares

    def _distinct(self, places: Floats, name: str) -> Integers:
        """The positions of the distinct places, in increasing order of place."""
        chosen = np.zeros(min(len(places), 1), np.int64)
        if len(places) and self._length > 0:
            shares, chosen = np.unique(self._unit_places(places), return_index=True)
            apart = np.diff(shares, prepend=-1) > _SAME_PLACE
            if self._cyclic:
                apart &= shares < 1 - _SAME_PLACE
            chosen = chosen[apart]
        if len(chosen) < 3:
            raise InvalidInputError(
                f"A spline needs at least 3 distinct values of {name}, but there are {len(chosen)}. "
                "Put such a covariate in the formula."
            )
        return chosen

    @cached_property
    def _padded_knots(self) -> Floats:
        """With the three more at each end that cubic B-splines need."""
        knots = self._knots
        if self._cyclic:
            cycle, knot = np.divmod(np.arange(-3, len(knots) + 4), len(knots))
            return knots[knot] + cycle
        return np.pad(knots, 3, mode="edge")

    @cached_property
    def _abscissae(self) -> Floats:
        """Where the nodes stand, for the coefficients of a straight line to lie on it. A cycle repeats the first."""
        knots = self._padded_knots
        averages = (knots[2:-4] + knots[3:-3] + knots[4:-2]) / 3
        if not self._cyclic:
            averages[[0, -1]] = self._knots[[0, -1]]
        return averages

    @cached_property
    def _to_b_splines(self) -> sp.csr_array:
        """The coefficients of all the B-splines, from the nodes."""
        nodes = sp.eye_array(len(self._knots), format="csr")
        if self._cyclic:
            return nodes[np.arange(-1, len(self._knots) + 2) % len(self._knots)]
        # The curve is straight at an end if the second coefficient from it lies on the chord between its neighbours.
        first, last = self._end_slopes
        gaps = np.diff(self._knots)
        second = nodes[[0]] + gaps[0] / 3 * first
        last_but_one = nodes[[-1]] - gaps[-1] / 3 * last
        return sp.vstack([nodes[[0]], second, nodes[1:-1], last_but_one, nodes[[-1]]], format="csr")

    @cached_property
    def _end_slopes(self) -> tuple[sp.csr_array, sp.csr_array]:
        nodes = sp.eye_array(len(self._knots), format="csr")
        gaps = np.diff(self._abscissae)
        return (nodes[[1]] - nodes[[0]]) / gaps[0], (nodes[[-1]] - nodes[[-2]]) / gaps[-1]

    def _curve_at(self, places: Floats) -> sp.csr_array:
        if not len(places):
            return sp.csr_array((0, self.n))
        shares = self._unit_places(places)
        inside = shares if self._cyclic else np.clip(shares, self._knots[0], self._knots[-1])
        # Only with extrapolate does SciPy find the range without a loop in Python. Nothing lies outside it.
        rows = BSpline.design_matrix(inside, self._padded_knots, 3, extrapolate=True) @ self._to_b_splines
        if (beyond := shares - inside).any():
            distances = np.column_stack([np.minimum(beyond, 0), np.maximum(beyond, 0)])
            rows = rows + sp.csr_array(distances) @ sp.vstack(self._end_slopes)
        return sp.csr_array(rows).sorted_indices()

    @cached_property
    def _bent(self) -> slice:
        """The knots at which f″ needn't be zero."""
        return slice(None) if self._cyclic else slice(1, -1)

    @cached_property
    def _weights(self) -> sp.csr_array:
        """W, for the energy wᵀWw, where w holds the changes of slope along the polygon of coefficients.

        f″ is linear between knots, and at a knot it is w over the mean of the two gaps there.
        """
        gaps = np.diff(self._padded_knots[3:-3])
        start = np.arange(len(gaps))
        end = (start + 1) % self.n
        shared = sp.csr_array((gaps / 6, (start, end)), shape=(self.n, self.n))
        shared = shared + shared.T
        mean_gap = 3 * shared.sum(axis=1)
        mass = shared + sp.diags_array(2 / 3 * mean_gap)
        scaling = sp.diags_array(1 / mean_gap)
        variance = _PERIODIC_VARIANCE if self._cyclic else _OPEN_VARIANCE
        return variance * sp.csr_array(scaling @ mass @ scaling)[self._bent, self._bent]

    def _energy(self, kinks: sp.csr_array) -> sp.csr_array:
        return kinks[self._bent].T @ self._weights @ kinks[self._bent]

    def _flat_directions(self) -> Floats:
        """The level and any trend, as orthonormal columns."""
        trend = [] if self._cyclic else [self._abscissae - self._abscissae.mean()]
        basis = np.column_stack([np.ones(self.n), *trend])
        return basis / np.linalg.norm(basis, axis=0)

    @cached_property
    def _unit_determinant(self) -> PseudoDeterminant:
        weights = Automatic().factor(as_symmetric(self._weights))
        logdet = weights.logdet() + log_volume_of_kinks(np.diff(self._abscissae), self._cyclic)
        if self._cyclic:
            # Around a cycle the changes of slope sum to zero.
            logdet += np.log(weights.solve(np.ones(self.n)).mean())
        flat = self._flat_directions()
        if self._sums is not None:
            # The constraint meets the flat directions at an angle.
            logdet += 2 * np.log(np.linalg.norm(self._sums @ flat) / np.linalg.norm(self._sums))
        return PseudoDeterminant(float(logdet), self.n - flat.shape[1])


def _require_days(period: Any, places: Floats) -> None:
    """A cycle that the dates are too far apart to show is more likely to have been counted in their own steps."""
    gap = np.diff(np.unique(places)).min(initial=np.inf)
    if period < 2 * gap < np.inf:
        raise InvalidInputError(
            f"period={period!r} counts days, but no two dates are closer than {gap:g} days. Give a duration, such as "
            "pandas.Timedelta(days=365.25) for a year."
        )


def _objects(values: Any) -> NDArray[Any]:
    return np.fromiter(items_of(values), object)


def _taken(values: Any, positions: Integers) -> Any:
    """These entries of a column, whose dates keep their type."""
    return values.take(positions) if hasattr(values, "iloc") else np.asarray(values)[positions]
