"""A one-dimensional fit over a histogram of its data."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..distributions.discrete import Constant
from ..distributions.model import Model
from ..distributions.walk import at_rows, varies_by_row
from ..inputs.arrays import Array
from ..judging.sample import Sample, components
from ..judging.tails import is_circular, on_turn
from .canvas import DATA, FIT, GUIDE, axes, colour, finish, literal, quantiles, view

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS, _MOST_LABELS, _MOST_NAMED = 100, 30, 8


def _curves(sample: Sample, height: Callable[[Any], Array]) -> list[Array]:
    """Each component's weighted ``height``, a column; its mean over the rows if it differs by row."""
    dist, weights = sample.dist, None
    if varies_by_row(dist):
        some = np.arange(len(sample.x))
        if len(some) > 500:
            some = np.random.default_rng(0).choice(len(some), 500, p=sample.masses / sample.masses.sum())
        else:
            weights = sample.masses
        dist = at_rows(dist, some)
    heights = [np.asarray(height(part)) for part in components(dist)]
    return [
        share * (each[:, 0] if each.shape[1] == 1 else np.average(each, axis=1, weights=weights))
        for share, each in zip(_shares(dist), heights)
    ]


def _shares(dist: Any) -> Array:
    return np.asarray(dist.params.get("weights", [1.0]))


def _draw_fit(ax: Axes, sample: Sample, points: Array, curves: list[Array], is_dotted: bool) -> None:
    ax.plot(points, sum(curves), "o" if is_dotted else "-", color=FIT, linewidth=2, markersize=5, label="fit")
    seen = [j for j, curve in enumerate(curves) if curve.any()]
    for j in seen if len(seen) > 1 else ():
        label = f"component {j}: {_shares(sample.dist)[j]:.0%}" if len(seen) <= _MOST_NAMED else None
        heights = np.where(curves[j] > 0, curves[j], np.nan)
        ax.plot(
            points,
            heights,
            "_" if is_dotted else "--",
            color=colour(j),
            linewidth=1.2,
            markersize=11,
            label=label,
        )


def _draw_bars(ax: Axes, x: Array, masses: Array, edges: Array, total: float) -> Array:
    counts = np.histogram(x, len(edges) - 1, (edges[0], edges[-1]), weights=masses)[0]
    beyond = masses[(x < edges[0]) | (x > edges[-1])].sum() / total
    heights = counts / total / np.diff(edges)
    label = f"data ({100 * beyond:.2g}% out of view)" if beyond else "data"
    ax.stairs(heights, edges, fill=True, color=DATA, label=label)
    return np.asarray(heights)


def _draw_counts(ax: Axes, sample: Sample) -> None:
    from matplotlib.ticker import MaxNLocator

    low, high = view(sample.x, sample.weights)
    width = math.ceil((high - low + 1) / _MOST_BARS)
    edges = low - 0.5 + width * np.arange(math.ceil((high - low + 1) / width) + 1)
    _draw_bars(ax, sample.x, sample.masses, edges, sample.masses.sum())
    curves = _curves(sample, lambda part: np.diff(part.cdf(np.floor(edges)[:, None]), axis=0) / width)
    _draw_fit(ax, sample, edges[:-1] + width / 2, curves, len(edges) < 60)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_measurements(ax: Axes, sample: Sample) -> None:
    x, masses, total = sample.x, sample.masses, sample.masses.sum()
    if is_circular(sample.dist):
        is_plain = len(components(sample.dist)) == 1 and not varies_by_row(sample.dist)
        x = on_turn(sample.dist, x) if is_plain else (x + np.pi) % (2 * np.pi) - np.pi
    # A point mass has no density, so it is marked and its rows are left out of the bars.
    for part, share in zip(components(sample.dist), _shares(sample.dist)):
        if isinstance(part, Constant):
            is_on = x == part._atom()
            label = f"mass at {part._atom():g}: {masses[is_on].sum() / total:.1%} of data, {share:.1%} of fit"
            ax.axvline(part.mean(), color=GUIDE, linestyle=":", label=label)
            x, masses = x[~is_on], masses[~is_on]
    if not len(x):
        return
    weights = None if sample.weights is None else masses
    (low, high), (first, third) = view(x, weights), quantiles(x, weights, [0.25, 0.75])
    low, high = (low, high) if low < high else (low - (abs(low) or 1) / 2, high + (abs(low) or 1) / 2)
    # Bars of about the width of Freedman and Diaconis's rule, and narrower for several peaks.
    peaks = sum(not isinstance(part, Constant) for part in components(sample.dist))
    bars = (high - low) / (third - first or high - low) * len(x) ** (1 / 3) * peaks / 1.5
    edges = np.linspace(low, high, int(np.clip(bars, 5, _MOST_BARS)) + 1)
    heights = _draw_bars(ax, x, masses, edges, total)
    points = np.linspace(low - (high - low) / 20, high + (high - low) / 20, 600)[:, None]
    curves = _curves(sample, lambda part: 0 * points if isinstance(part, Constant) else part.pdf(points))
    _draw_fit(ax, sample, points[:, 0], curves, False)
    # A pole or a spike may leave the picture.
    ax.set_ylim(0, 1.08 * np.clip(np.max(sum(curves)), heights.max(), 2 * heights.max()))


def plot_density(sample: Sample, model: Model, name: str, ax: Axes | None) -> Axes:
    ax, is_discrete = axes(ax), sample.dist._is_discrete
    (_draw_counts if is_discrete else _draw_measurements)(ax, sample)
    ax.set_ylim(bottom=0)
    return finish(ax, model, name, "probability" if is_discrete else "density")


def plot_labels(sample: Sample, model: Model, name: str, ax: Axes | None) -> Axes:
    assert sample.labels is not None
    ax, count = axes(ax), len(sample.labels)
    shares = np.bincount(sample.x.astype(np.intp), sample.masses, count) / sample.masses.sum()
    shown = np.arange(count) if count <= _MOST_LABELS else np.argsort(-shares, kind="stable")[:_MOST_LABELS]
    labels, places = [sample.labels[i] for i in shown], np.arange(len(shown))
    ax.barh(places, shares[shown], color=DATA, label="data")
    ax.plot(sample.dist.pdf(labels), places, "o", color=FIT, label="fit")
    ax.set_yticks(places, [literal(label, 24) for label in labels], fontsize="small")
    ax.set_ylim(len(shown) - 0.4, -0.6)
    return finish(
        ax, model, "probability", name if count == len(shown) else f"{name}: the commonest of {count:,}"
    )
