"""A regression over its response."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..distributions.design import read_column
from ..distributions.walk import at_rows, slots_by_row
from ..engines.linear import LinearFit
from ..errors import DataError
from ..inputs.arrays import Array, show
from ..judging.regression import family_of
from ..judging.sample import Sample, is_binary
from .canvas import FIT, GUIDE, axes, chosen, colour, evenly, finish, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DOTS, _MOST_RANGES, _MOST_BINS, _MOST_LABELS = 3000, 300, 12, 9
_ENDS, _BAND = np.array([[0.025], [0.975]]), "95% of new rows"


def _centre(dist: Any) -> tuple[str, Array]:
    means = np.asarray(dist.mean())
    return ("mean", means) if np.isfinite(means).all() else ("median", np.asarray(dist.ppf(0.5)))


def _binned(x: Array, y: Array, masses: Array) -> tuple[Array, Array]:
    """The means of x and y in runs of about equal weight along x. Equal values of x stay together."""
    _, places = np.unique(x, return_inverse=True)
    totals = np.bincount(places, masses)
    count = np.clip(round(np.sqrt(totals.sum()) / 1.5), 2, _MOST_BINS)
    bins = ((np.cumsum(totals) - totals / 2) / totals.sum() * count).astype(np.intp)[places]
    size, first, second = (np.bincount(bins, masses * each) for each in (1, x, y))
    return first[size > 0] / size[size > 0], second[size > 0] / size[size > 0]


def _draw_rows(ax: Axes, x: Array, sample: Sample) -> None:
    """A censored row is drawn at its one bound, or midway between its two."""
    lower, upper = sample.x, sample.x if sample.upper is None else sample.upper
    some = evenly(len(x), _MOST_DOTS)
    shares = _binned(x, lower, sample.masses) if is_binary(sample.dist) else None
    if len(some) < len(x):
        some = np.unique(np.r_[some, lower.argmin(), upper.argmax()])
    x, lower, upper, masses = x[some], lower[some], upper[some], sample.masses[some]
    sizes = np.minimum(np.clip(3000 / len(x), 4, 16) * masses / masses.mean(), 200)
    is_open = np.isinf(lower), np.isinf(upper)
    y = np.where(is_open[0], upper, lower) / 2 + np.where(is_open[1], lower, upper) / 2
    title = "data" if len(x) == len(sample.x) else f"data ({len(x):,} of {len(sample.x):,} rows)"
    for label, marker, tone, shown in (
        (title, "o", "0.45", lower == upper),
        ("at least this", "^", colour(0), is_open[1] & ~is_open[0]),
        ("at most this", "v", colour(0), is_open[0] & ~is_open[1]),
        ("middle of an interval", "D", colour(0), (lower < upper) & np.isfinite(upper - lower)),
    ):
        if shown.any():
            ax.scatter(x[shown], y[shown], sizes[shown], color=tone, marker=marker, linewidths=0, label=label)
    if shares is not None:
        ax.plot(*shares, "o", color=colour(0), label="share in a run of rows")


def _draw_fit(ax: Axes, x: Array, dist: Any, is_curve: bool) -> None:
    """``x`` is sorted. Unless it decides the distribution, each row gets a range of its own."""
    name, centre = _centre(dist)
    style = "-" if is_curve or np.array_equal(x, centre) else "_"
    ax.plot(x, np.broadcast_to(centre, x.shape), style, color=FIT, linewidth=2, label=f"fitted {name}")
    if is_binary(dist):
        return
    low, high = np.broadcast_to(dist.ppf(_ENDS), (2, len(x)))
    if is_curve:
        ax.fill_between(x, low, high, color=FIT, alpha=0.18, linewidth=0, zorder=0, label=_BAND)
    else:
        ax.vlines(x, low, high, color=FIT, alpha=0.22, zorder=0, label=_BAND)


def _plot_calibration(fit: LinearFit, sample: Sample, ax: Axes) -> Axes:
    assert sample.labels is not None
    codes, probs = sample.x.astype(np.intp), sample.dist.params["probs"]
    ax.plot([0, 1], [0, 1], color=GUIDE, linewidth=1, label="perfect fit")
    for place, code in enumerate(np.sort(np.argsort(-np.bincount(codes, sample.masses))[:_MOST_LABELS])):
        points = _binned(probs[:, code], codes == code, sample.masses)
        ax.plot(*points, "o-", color=colour(place), linewidth=1, label=literal(sample.labels[code], 24))
    return finish(ax, fit.model, "fitted probability", "share in a run of rows", "upper left")


def plot_regression(fit: LinearFit, sample: Sample, name: str, ax: Axes | None, of: Any) -> Axes:
    """Against the predictor that ``of`` names, or the only one, or else the fitted centre."""
    if sample.labels is not None:
        if of is not None:
            raise DataError(f"of is {show(of)}, but a plot of labels takes none")
        return _plot_calibration(fit, sample, axes(ax))
    design = fit._bound.design
    keys = list(dict.fromkeys(key for own in design.keys.values() for key in own))
    numeric = [key for key in keys if key not in design._labelled]
    has_known_rows = any(map(np.ndim, slots_by_row(family_of(fit)).values()))
    has_offset = any(slot.offset is not None for slot in design.linears.values())
    if of is None and not (len(keys) == len(numeric) == 1):
        centre, x = _centre(sample.dist)
        label, is_curve = (
            f"fitted {centre}",
            len(design.linears) == 1 and not has_known_rows and np.ptp(x) > 0,
        )
        x = np.broadcast_to(x, sample.x.shape)
    else:
        (key,) = chosen(of, numeric, (1,), "numeric predictors")
        x = np.asarray(read_column(design.table, key), float)[sample.positions]
        label = str(key) if design.table.has_names else f"column {key}"
        is_curve = len(keys) == 1 and not (has_known_rows or has_offset)
    ax = axes(ax)
    _draw_rows(ax, x, sample)
    if is_curve and len(keys) == len(numeric) == 1:
        points = np.linspace(x.min(), x.max(), _MOST_RANGES)
        # The predictor is renamed, since its position among the columns of data means nothing here.
        slots = {
            slot: fit.dist._slots[slot]._twin(columns=("x",) * len(own)) for slot, own in design.keys.items()
        }
        _draw_fit(ax, points, fit.dist._with(slots).given({"x": points}), True)
    else:
        some = np.argsort(x)[evenly(len(x), _MOST_RANGES)]
        _draw_fit(ax, x[some], at_rows(sample.dist, some), bool(is_curve))
    return finish(ax, fit.model, label, name)
