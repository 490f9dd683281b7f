"""Q-Q plots, and survival curves for censored rows."""

from typing import TYPE_CHECKING

import numpy as np

from ..distributions.model import Model
from ..distributions.numerics import special
from ..distributions.real import Normal
from ..distributions.walk import varies_by_row
from ..errors import DataError
from ..inputs.arrays import Array
from ..judging.sample import Sample
from ..judging.tails import has_steps, on_turn, tails
from .canvas import DATA, FIT, GUIDE, axes, evenly, finish
from .empirical import censored_cdf

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 600
_RESIDUAL_NAMES = "normal quantile", "quantile residual"


def _censored(sample: Sample) -> tuple[Array, Array, bool]:
    if varies_by_row(sample.dist):
        raise DataError(
            "the rows are censored and the model differs by row, but this plot needs one distribution for all"
        )
    assert sample.upper is not None
    # A count of at least k is one above k − 1, which is how the estimate reads a bound.
    lower = np.where(sample.x == sample.upper, sample.x, sample.x - sample.dist._is_discrete)
    return censored_cdf(lower, sample.upper, sample.masses)


def plot_survival(sample: Sample, model: Model, name: str, ax: Axes | None) -> Axes:
    """A histogram cannot place a censored row, so the survival function is drawn."""
    (points, cdf, has_jumps), ax = _censored(sample), axes(ax)
    bounds = np.r_[sample.x, sample.upper]
    low, high = bounds[np.isfinite(bounds)].min(), bounds[np.isfinite(bounds)].max()
    low = max(low - (high - low) / 10, float(sample.dist._ends()[0]))
    if has_jumps:
        some = evenly(len(points), 2000)
        heights = 1 - np.r_[0, cdf[some], cdf[-1]]
        ax.step(
            np.r_[low, points[some], high], heights, where="post", color=GUIDE, label="data (Kaplan-Meier)"
        )
    else:
        ax.plot(points, 1 - cdf, "o", color=GUIDE, markersize=4, label="data (Turnbull)")
    line = np.linspace(low, high, 400)
    ax.plot(line, sample.dist.sf(line), color=FIT, linewidth=2, label="fit")
    return finish(ax, model, name, "share above")


def _residuals(sample: Sample) -> Array:
    """Each row's normal score under its own distribution; at a random place in its step of a discrete cdf."""
    found = tails(sample.dist, {}, sample.x[None])
    below, above = found.below, found.above
    if has_steps(sample.dist):
        below, above = found.at_share(np.random.default_rng(0).random(len(sample.x)) + 2.0**-55)
    return np.ravel(np.where(below < above, 1, -1) * special().ndtri_exp(np.minimum(below, above)))


def _order_statistics(x: Array, weights: Array | None) -> tuple[Array, Array, int]:
    """Some sorted values, their ranks from 0, and the count. All of the most extreme rows are among them."""
    if weights is None:
        ordered, totals = np.sort(x), np.arange(1, len(x) + 1)
    else:
        order = np.argsort(x)
        ordered, totals = x[order], np.cumsum(weights[order])
    count = round(totals[-1]) if weights is None or np.all(weights % 1 == 0) else len(x)
    ranks = np.arange(min(count, _MOST_POINTS), dtype=float)
    if count > _MOST_POINTS:
        outer = np.geomspace(1, count / 2, _MOST_POINTS // 3).round() - 1
        ranks = np.unique(
            np.r_[outer, count - 1 - outer, np.linspace(0, count - 1, _MOST_POINTS // 3).round()]
        )
    return ordered[np.searchsorted(totals, (ranks + 0.5) / count * totals[-1])], ranks, count


def plot_qq(sample: Sample, model: Model, ax: Axes | None) -> Axes:
    if sample.labels is not None:
        raise DataError("the data are labels, but a Q-Q plot needs numbers; use kind='density'")
    dist, names, band = sample.dist, ("fitted quantile", "quantile of the data"), None
    if sample.upper is not None and varies_by_row(dist) and not has_steps(dist):
        # A row's residual lies between those of its bounds.
        lower, upper = (_residuals(sample._replace(x=bound)) for bound in (sample.x, sample.upper))
        dist, names = Normal(0, 1), _RESIDUAL_NAMES
        sample = sample._replace(dist=dist, x=lower, upper=upper)
    if sample.upper is not None:
        values, cdf, has_jumps = _censored(sample)
        shares = (cdf + np.r_[0, cdf[:-1]]) / 2 if has_jumps else cdf
        some = np.flatnonzero((shares > 1e-9) & (shares < 1 - 1e-9))
        some = some[evenly(len(some), _MOST_POINTS)]
        values, shares = values[some], shares[some]
    else:
        if varies_by_row(dist):
            x, dist, names = _residuals(sample), Normal(0, 1), _RESIDUAL_NAMES
        else:
            x = on_turn(dist, sample.x)
        values, ranks, count = _order_statistics(x, sample.weights)
        shares = (ranks + 0.5) / count
        # The i-th smallest of n uniform values is Beta(i, n + 1 − i).
        band = [dist.ppf(special().betaincinv(ranks + 1, count - ranks, tail)) for tail in (0.025, 0.975)]
    ax, expected = axes(ax), dist.ppf(shares)
    ax.plot(expected, expected, color=GUIDE, linewidth=1, label="perfect fit")
    ax.plot(expected, values, "o", color=FIT, markersize=3.5, label="data")
    if band is not None:
        limits = ax.get_ylim()
        ax.fill_between(
            expected, *band, color=DATA, alpha=0.6, linewidth=0, zorder=0, label="95% band for each point"
        )
        ax.set_ylim(limits)
    return finish(ax, model, *names, "upper left")
