"""The checks of a fit: its residuals, data that it simulates, and its leave-one-out densities."""

from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from .._base.arrays import Floats, Seed, as_generator
from ..errors import InvalidInputError, UnsupportedQueryError
from ..inference import DeltaFit, Fit, JointFit
from ..inference.results.predictive.replicates import observed_responses, residuals_and_means
from .canvas import matplotlib
from .clouds import cloud
from .panels import Panels, panels_for, plain, returned

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PANELS = 4
# The replicates hold about this many values in all, within these limits on their number.
_REPLICATED_VALUES = 2_000_000
_FEWEST_REPLICATES = 3
_MOST_REPLICATES = 50
# Counts up to this one get a bar each.
_MOST_BARS = 30
_MOST_QUANTILES = 1000
# So many rows at each end of the normal plot are always drawn.
_TAIL = 200
_GUIDE: dict[str, Any] = {"color": "gray", "linewidth": 0.8, "zorder": 1.5}


def fit(fit: Fit | JointFit, *, ax: Panels | None = None, rng: Seed = None) -> Panels:
    """Draw four checks of a fit.

    The first two show the quantile residuals, against the fitted means and as a normal plot. Under a true model they
    are standard normal whatever the mean, as both come from one draw of the posterior. The third sets the responses'
    distribution beside that of simulated ones. The fourth has each row's leave-one-out log density, with the unreliable
    ones in red. Many rows are shown as a shaded density, and the cost is that of `loo` and of a few draws.

    A check that a family of your own has no method for says so in its panel.

    Parameters
    ----------
    fit : Fit or JointFit
        The fitted model. Each response of a joint fit gets four panels, and a delta family is one response.
    ax : list or array of matplotlib.axes.Axes, optional
        One for each panel. The default is a new figure's.
    rng : int or numpy.random.Generator, optional
        The source of randomness.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        The axes that were drawn on.

    Notes
    -----
    The residuals have their running mean, and the normal plot a pointwise 95% band. The third panel shows frequencies
    for counts up to 30, and otherwise distribution functions. Above 5,000 rows, shaded cells take the place of dots.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> from matplotlib.figure import Figure
    >>> counts = sg.fit("y ~ 1", {"y": [3, 5, 4, 2, 6, 4]}, family="poisson")
    >>> [ax.get_title() for ax in sg.plot.fit(counts, ax=Figure().subplots(2, 2), rng=0)]
    ['Residuals', 'Normal plot', 'Observed and replicated', 'Leave-one-out']
    """
    if not isinstance(fit, Fit | JointFit):
        raise InvalidInputError(f"fit must be what sparsegmrf.fit or fit_joint returns, not a {type(fit).__name__}.")
    generator = as_generator(rng)
    responses = {"": fit} if isinstance(fit, Fit | DeltaFit) else {f"{name}: ": fit[name] for name in fit}
    drawn = panels_for(ax, _PANELS * len(responses), 2 if len(responses) == 1 else _PANELS, (3.8, 3.0))
    for k, (prefix, own) in enumerate(responses.items()):
        panels = drawn[_PANELS * k : _PANELS * (k + 1)]
        with _unless_unsupported(*panels[:2]):
            _residuals(panels[0], panels[1], own, generator)
        with _unless_unsupported(panels[2]):
            _replicates(panels[2], own, generator)
        with _unless_unsupported(panels[3]):
            _left_out(panels[3], own)
        titles = ("Residuals", "Normal plot", "Observed and replicated", "Leave-one-out")
        for panel, title in zip(panels, titles, strict=True):
            panel.set_title(plain(prefix) + title, fontsize="medium")
    return returned(drawn)


@contextmanager
def _unless_unsupported(*panels: "Axes") -> Iterator[None]:
    try:
        yield
    except UnsupportedQueryError as error:
        for ax in panels:
            ax.text(0.5, 0.5, plain(fill(str(error), 40)), ha="center", va="center", transform=ax.transAxes)
            ax.set(xticks=[], yticks=[])


def _residuals(left: "Axes", right: "Axes", fit: Fit | DeltaFit, generator: np.random.Generator) -> None:
    residuals, means = residuals_and_means(fit._solution, fit._views, generator)
    kept = fit._views[0].block.seen & np.isfinite(residuals) & np.isfinite(means)
    residuals = residuals[kept]
    means = means[kept]
    is_wide = fit._views[-1].block.family.link.name == "log" and means.max() > 10 * means.min() > 0
    cloud(left, means, residuals, is_logarithmic=is_wide)
    if is_wide:
        # Over about one decade, Matplotlib would label the minor ticks too, which have no room in a panel.
        left.xaxis.set_minor_formatter(matplotlib("ticker").NullFormatter())
        if means.max() < 100 * means.min():
            left.xaxis.set_major_locator(matplotlib("ticker").LogLocator(subs=(1, 3)))
            left.xaxis.set_major_formatter("{x:g}")
    _running_mean(left, means, residuals)
    left.axhline(0, **_GUIDE)
    left.set(xlabel="fitted mean", ylabel="quantile residual")
    _normal_plot(right, np.sort(residuals))


def _running_mean(ax: "Axes", x: Floats, y: Floats) -> None:
    """The means in bins of about equal counts."""
    count = min(len(x) // 20, 12)
    edges = np.unique(np.quantile(x, np.arange(1, count) / count)) if count > 1 else x[:0]
    bins = np.searchsorted(edges, x)
    sizes = np.bincount(bins)
    if np.count_nonzero(sizes) > 1:
        ax.plot(*(np.bincount(bins, each)[sizes > 0] / sizes[sizes > 0] for each in (x, y)), color="C1")


def _normal_plot(ax: "Axes", ordered: Floats) -> None:
    """The band holds each order statistic with a probability of 95%."""
    count = len(ordered)
    ends = np.arange(1, min(count, _TAIL) + 1)
    # Beyond the ends, the ranks are evenly spaced along the axis.
    between = np.round(count * ndtr(np.linspace(-5, 5, _MOST_QUANTILES))).clip(1, count).astype(np.int64)
    ranks = np.unique(np.concatenate([ends, between, count + 1 - ends]))
    lower, expected, upper = (ndtri(betaincinv(ranks, count + 1 - ranks, share)) for share in (0.025, 0.5, 0.975))
    ax.plot(expected, ordered[ranks - 1], "o", markersize=2.5)
    ax.fill_between(expected, lower, upper, color="gray", alpha=0.25, linewidth=0)
    ax.axline((0, 0), slope=1, **_GUIDE)
    ax.set(xlabel="normal quantile", ylabel="quantile residual")


def _replicates(ax: "Axes", fit: Fit | DeltaFit, generator: np.random.Generator) -> None:
    first = fit._views[0]
    size = int(np.clip(_REPLICATED_VALUES // len(first.index), _FEWEST_REPLICATES, _MOST_REPLICATES))
    replicates = fit.simulate(size, generator).to_numpy()
    kept = first.block.seen & ~np.isnan(replicates[0])
    replicates = replicates[:, kept]
    observed = observed_responses(fit._views)[kept]
    if fit._views[-1].block.family.is_discrete and 0 <= observed.min() <= observed.max() <= _MOST_BARS:
        _frequencies(ax, observed, replicates)
        _legend_above(ax)
    else:
        _distribution_functions(ax, observed, replicates)
        ax.legend(fontsize="small", loc="lower right")
    ax.set_xlabel(plain(first.design.response.name))


def _legend_above(ax: "Axes") -> None:
    """Bars and dots may fill every corner, so the legend gets a strip of its own."""
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + 0.18 * (top - bottom))
    ax.legend(fontsize="small", loc="upper right", ncols=2)


def _frequencies(ax: "Axes", observed: Floats, replicates: Floats) -> None:
    """The last bar also takes whatever is larger."""
    last = int(min(max(observed.max(), replicates.max()), observed.max() + 1))
    values = np.arange(last + 1)
    counts = np.array([np.bincount(each.clip(0, last).astype(np.int64), minlength=last + 1) for each in replicates])
    ax.bar(values, np.bincount(observed.astype(np.int64), minlength=last + 1), alpha=0.6, label="observed")
    low, middle, high = np.quantile(counts, [0.025, 0.5, 0.975], axis=0)
    ax.errorbar(values, middle, [middle - low, high - middle], fmt="k.", linewidth=1, label="replicated")
    ax.xaxis.set_major_locator(matplotlib("ticker").MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.set_ylabel("rows")


def _distribution_functions(ax: "Axes", observed: Floats, replicates: Floats) -> None:
    count = len(observed)
    ranks = np.unique(np.linspace(0, count - 1, _MOST_QUANTILES).round().astype(np.int64))
    ranks = np.concatenate([[0], ranks])
    shares = np.concatenate([[0], (ranks[1:] + 1) / count])
    lines = ax.step(np.sort(replicates)[:, ranks].T, shares, where="post", color="gray", alpha=0.3, linewidth=0.7)
    lines[0].set_label("replicated")
    ordered = np.sort(observed)
    ax.step(ordered[ranks], shares, where="post", color="C0", label="observed")
    positive = ordered[ordered > 0]
    if ordered[0] >= 0 and len(positive) and positive[-1] > 10 * np.median(positive):
        # A long tail needs a logarithmic axis, which must still have room for zeros.
        knee = 10 ** np.floor(np.log10(np.quantile(positive, 0.1)))
        ax.set_xscale("symlog", linthresh=knee)
        ax.set_xlim(left=-0.2 * knee)
    else:
        _limit_to_the_data(ax, ordered, replicates)
    ax.set_ylabel("share of rows at or below")


def _limit_to_the_data(ax: "Axes", ordered: Floats, replicates: Floats) -> None:
    """The axis has room for the responses and for the bulk of the replicates, but not for their furthest tails."""
    bulk = np.quantile(replicates, [0.01, 0.99])
    low = min(ordered[0], bulk[0])
    high = max(ordered[-1], bulk[1])
    if -np.inf < low < high < np.inf:
        margin = 0.05 * (high - low)
        ax.set_xlim(low - margin, high + margin)


def _left_out(ax: "Axes", fit: Fit | DeltaFit) -> None:
    loo = fit.loo()
    values = loo.pointwise.to_numpy()
    is_flagged = loo.unreliable.to_numpy()
    rows = np.flatnonzero(~np.isnan(fit._views[0].block.responses.y))
    is_shown = np.isfinite(values)
    cloud(ax, rows[is_shown], values[is_shown])
    if is_flagged.any():
        marked = np.flatnonzero(is_flagged & is_shown)
        # Of very many, the lowest are marked.
        marked = marked[np.argsort(values[marked])[:_MOST_QUANTILES]]
        label = f"{np.count_nonzero(is_flagged):,} unreliable"
        ax.plot(rows[marked], values[marked], "x", color="C3", markersize=5, label=label)
        _legend_above(ax)
    ax.set(xlabel="row number", ylabel="log predictive density")
