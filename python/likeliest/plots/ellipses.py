"""Two columns of the data, under an ellipse for each normal component."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..distributions.multivariate_normal import MultivariateNormal
from ..distributions.real import Normal
from ..engines.binding import table_of
from ..errors import DataError
from ..inputs.arrays import Array
from ..inputs.table import Keys, Table
from ..judging.sample import components, counted, inputs_of, named
from ..results.fit import Fit
from ..results.text import shortened
from .canvas import axes, chosen, colour, finish, view

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DOTS, _MOST_NAMED = 5000, 8
#: The share of a component within each ellipse, and its line.
_LEVELS = {0.5: "-", 0.95: "--"}


def _normal_columns(component: Any, table: Table) -> dict[Any, tuple[Any, int]]:
    """For each column that is normal with one mean for all rows: its family, and its place in that."""
    return {
        named(table, key): (part, place)
        for part, keys, _ in component._factors(table.keys)
        if isinstance(part, MultivariateNormal) or (isinstance(part, Normal) and not part._shape)
        for place, key in enumerate(keys)
    }


def _moments(columns: dict[Any, tuple[Any, int]], keys: Keys) -> tuple[Array, Array]:
    (first, i), (second, j) = pair = [columns[key] for key in keys]
    cov = np.diag([np.ravel(part.var())[place] for part, place in pair])
    if first is second and i != j:
        cov[0, 1] = cov[1, 0] = first.params["cov"][i, j]
    return np.array([np.ravel(part.mean())[place] for part, place in pair]), cov


def _draw_rows(ax: Axes, x: Array, y: Array, weights: Array | None) -> None:
    from matplotlib import colormaps, colors

    if len(x) <= _MOST_DOTS:
        size = np.clip(3000 / max(len(x), 1), 3, 14) * (1 if weights is None else weights / weights.mean())
        ax.scatter(x, y, np.minimum(size, 200), color="0.55", linewidths=0)
        return
    counts, *edges = np.histogram2d(x, y, 120, [view(x, weights), view(y, weights)], weights=weights)
    greys = colors.ListedColormap(colormaps["Greys"](np.linspace(0.12, 0.7, 64)))
    ax.pcolormesh(*edges, np.sqrt(np.ma.masked_equal(counts.T, 0)), cmap=greys, rasterized=True)


def plot_ellipses(fit: Fit, ax: Axes | None, of: Any) -> Axes:
    rows, _ = inputs_of(fit)
    table = table_of(fit.model, rows)
    normals = [_normal_columns(part, table) for part in components(fit.dist)]
    names = [key for key in normals[0] if all(key in columns for columns in normals)]
    if len(names) < 2:
        raise DataError(
            f"the model is {shortened(fit.model, 80)}, but ellipses need two normal columns; "
            "to see one column, fit it with a one-dimensional family"
        )
    keys = tuple(chosen(of, names, (2,), "normal columns"))
    ax, kept = axes(ax), counted(table, keys, rows)
    # A missing or censored cell has no place in the picture.
    for bounds in map(table.numbers, keys):
        kept = kept[(bounds[0] == bounds[-1])[kept]]
    x, y = (table.numbers(key)[0][kept] for key in keys)
    _draw_rows(ax, x, y, None if rows.weights is None else rows.weights[kept])
    turn = np.linspace(0, 2 * np.pi, 121)
    for j, (columns, share) in enumerate(zip(normals, fit.dist.params.get("weights", [1.0]))):
        mean, cov = _moments(columns, keys)
        outline = np.linalg.cholesky(cov) @ [np.cos(turn), np.sin(turn)]
        label = f"component {j}: {share:.0%}" if 1 < len(normals) <= _MOST_NAMED else None
        ax.plot(*mean, "+", color=colour(j), markersize=9, markeredgewidth=2, label=label)
        for level, style in _LEVELS.items():
            # In two dimensions, the share within a Mahalanobis distance r is 1 − exp(−r² / 2).
            ax.plot(*(mean[:, None] + math.sqrt(-2 * math.log1p(-level)) * outline), style, color=colour(j))
    for level, style in _LEVELS.items():
        ax.plot([], [], style, color="0.2", label=f"holds {level:.0%}")
    return finish(ax, fit.model, *(key if table.has_names else f"column {key}" for key in keys))
