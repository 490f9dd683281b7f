"""The posterior of a grid, in one parameter or two."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..distributions.model import Model
from ..errors import DataError
from ..inputs.arrays import Array
from ..logspace import logsumexp
from ..results.grid import Axis, Grid
from .canvas import FIT, axes, chosen, finish
from .posteriors import HEIGHT, LIKELIHOOD, draw_curves

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The posterior mass within each contour, and the opacity of its band.
_LEVELS = {0.99: 0.18, 0.9: 0.42, 0.5: 0.75}
#: With fewer candidates on an axis, contours would invent detail, so the cells are drawn.
_FEWEST_FOR_CONTOURS = 12


def _laid_out(axis: Axis) -> tuple[Array, Array, Array]:
    """The candidates' order, their places and their cells' widths. A vector's place is its position."""
    if axis.has_widths:
        order, edges = axis.edges()
        widths = np.diff(edges)
        if axis.is_open and isinstance(axis.slot, Model):
            # The width at which the last candidate's density would give its cell's mass.
            widths[-1] = np.exp(axis.log_masses()[-1] - axis.log_prior()[-1])
        return order, axis.values[order], widths
    order = np.argsort(axis.values) if axis.values.ndim == 1 else np.arange(len(axis.values))
    return order, axis.values[order] if axis.values.ndim == 1 else order, np.ones(len(order))


def _label(axis: Axis) -> str:
    return axis.name if axis.values.ndim == 1 else f"{axis.name} (candidate's position)"


def _marks(grid: Grid, axis: Axis) -> dict[str, float]:
    scores = {"MLE": grid.loglik}
    if any(isinstance(each.slot, Model) for each in grid._axes):
        scores["MAP"] = grid.logpost
    cells = {
        label: np.unravel_index(np.argmax(score), score.shape)[grid._position(axis.name)]
        for label, score in scores.items()
    }
    return {label: float(axis.values[i] if axis.values.ndim == 1 else i) for label, i in cells.items()}


def _plot_one(grid: Grid, axis: Axis, ax: Axes) -> Axes:
    (order, x, _), position = _laid_out(axis), grid._position(axis.name)
    others = [each for each in grid._axes if each is not axis]
    loglik = np.moveaxis(grid.loglik, position, 0)
    with np.errstate(invalid="ignore"):
        if others:
            joint = np.fmax(loglik + grid._spread([each.log_masses() for each in others]), -np.inf)
            loglik = logsumexp(joint.reshape(len(x), -1), axis=1)
        logs = {"likelihood": loglik[order]}
        if isinstance(axis.slot, Model):
            prior = axis.log_prior()[order]
            logs = {"prior": prior, **logs, "posterior": prior + loglik[order]}
    # The peak of a joint surface is not the peak of a marginal curve.
    draw_curves(ax, x, logs, {} if others else _marks(grid, axis), "" if axis.has_widths else "o")
    if axis.has_widths:
        is_seen = [log > np.nanmax(log) - 9 for role, log in logs.items() if role != "prior"]
        ax.set_xlim(_around(x, np.any(is_seen, axis=0), 0.5))
    label = _label(axis) + " (the other parameters summed out)" * bool(others)
    return finish(ax, "Posterior on a grid", label, HEIGHT)


def _around(x: Array, is_seen: Array, margin: float) -> tuple[float, float]:
    """The range of the cells that are seen and their neighbours, with a margin where the grid has one."""
    seen = np.flatnonzero(is_seen) if is_seen.any() else np.arange(len(x))
    low, high = x[max(int(seen[0]) - 1, 0)], x[min(int(seen[-1]) + 1, len(x) - 1)]
    return max(low - margin * (high - low), x[0]), min(high + margin * (high - low), x[-1])


def _plot_two(grid: Grid, pair: list[Axis], ax: Axes) -> Axes:
    from matplotlib.colors import to_rgba

    (across, x, widths), (up, y, heights) = map(_laid_out, pair)
    masses = np.moveaxis(grid.posterior, [grid._position(axis.name) for axis in pair], [0, 1])
    masses = masses.reshape(len(x), len(y), -1).sum(axis=2)[np.ix_(across, up)]
    areas = np.outer(widths / widths.max(), heights / heights.max())
    density = np.divide(masses, areas, out=np.zeros(masses.shape), where=areas > 0)
    # The smallest region with a given mass holds the densest cells.
    order = np.argsort(density, axis=None)[::-1]
    floors = density.flat[order[np.searchsorted(np.cumsum(masses.flat[order]), list(_LEVELS))]]
    tones = [to_rgba(FIT, opacity) for opacity in _LEVELS.values()]
    marks = [_marks(grid, axis) for axis in pair]
    is_fine = all(axis.has_widths and len(axis.values) >= _FEWEST_FOR_CONTOURS for axis in pair)
    if is_fine and np.all(np.diff(levels := [*floors, density.max()]) > 0):
        ax.contourf(x, y, density.T, levels, colors=tones)
        for limit, values, side, own in ((ax.set_xlim, x, 1, marks[0]), (ax.set_ylim, y, 0, marks[1])):
            limit(
                _around(
                    values, (density >= floors[0]).any(axis=side) | np.isin(values, list(own.values())), 0.15
                )
            )
    else:
        bands = np.searchsorted(floors, density.T, "right")
        ax.pcolormesh(x, y, np.array([(0, 0, 0, 0), *tones])[bands], shading="nearest")
    for level, tone in reversed(list(zip(_LEVELS, tones))):
        ax.fill([], [], color=tone, linewidth=0, label=f"{level:.0%} of the posterior")
    for label, style, ink in (("MLE", "X", LIKELIHOOD), ("MAP", "o", "black")):
        if label in marks[0]:
            ax.plot(
                *(own[label] for own in marks),
                style,
                color=ink,
                markeredgecolor="white",
                markersize=8,
                label=label,
            )
    title = "Posterior on a grid" + ", the other parameters summed out" * (len(grid._axes) > 2)
    return finish(ax, title, *map(_label, pair))


def plot_grid(grid: Grid, ax: Axes | None, of: Any) -> Axes:
    """See ``Grid.plot``."""
    names = [name for name, values in grid.axes.items() if len(values) > 1]
    if not names:
        raise DataError("the grid has one cell, but a plot needs an axis with several candidates")
    asked = [grid._axes[grid._position(name)] for name in chosen(of, names, (1, 2), "parameters")]
    grid._best(grid.logpost)
    return _plot_one(grid, asked[0], axes(ax)) if len(asked) == 1 else _plot_two(grid, asked, axes(ax))
