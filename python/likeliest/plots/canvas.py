"""What all plots share: the axes, colours, safe text and thinning."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import DataError, needs_extra
from ..inputs.arrays import Array, show
from ..results.text import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DATA, FIT, GUIDE = "0.78", "C0", "0.35"


def axes(ax: Axes | None) -> Axes:
    """The given axes, or those of a new figure."""
    with needs_extra("plot", "matplotlib"):
        from matplotlib.axes import Axes
    if ax is None:
        import matplotlib.pyplot as plt

        return plt.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise DataError(f"ax is {show(ax)}, but it must be one matplotlib Axes")
    return ax


def literal(value: Any, width: int = 60) -> str:
    """A user's text, short and with no dollar sign that would start a formula."""
    from matplotlib import rcParams

    text = shortened(value, width)
    return text.replace("$", r"\$") if rcParams["text.parse_math"] else text


def finish(ax: Axes, title: Any, xlabel: Any, ylabel: Any, legend: Any = "best") -> Axes:
    ax.set_title(literal(title), fontsize="medium")
    ax.set(xlabel=literal(xlabel, 70), ylabel=literal(ylabel))
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc=legend, fontsize="small", framealpha=0.85)
    return ax


def colour(component: int) -> str:
    """Any but the colour of the whole fit."""
    return f"C{1 + component % 9}"


def evenly(count: int, most: int) -> Array:
    """At most ``most`` positions among ``count``, the first and last included."""
    return np.arange(count) if count <= most else np.linspace(0, count - 1, most).round().astype(np.intp)


def quantiles(x: Array, weights: Array | None, shares: Any) -> Array:
    """From at most 100,000 rows, which is plenty for choosing a view."""
    some = evenly(len(x), 10**5) if weights is None else slice(None)
    return np.asarray(np.quantile(x[some], shares, weights=weights, method="inverted_cdf"))


def view(x: Array, weights: Array | None) -> tuple[float, float]:
    """The range of the data, less any rows so far out that they would squash the rest."""
    low, high = quantiles(x, weights, [0.05, 0.95])
    reach = 1.5 * (high - low) or np.inf
    return float(max(x.min(), low - reach)), float(min(x.max(), high + reach))


def chosen(of: Any, names: list[Any], counts: tuple[int, ...], what: str) -> list[Any]:
    """The names that ``of`` asks for: by default the first ones, as many as can be drawn."""
    if of is None:
        return names[: max(counts)]
    asked = list(of) if isinstance(of, list | tuple) else [of]
    if len(asked) not in counts or sum(name in asked for name in names) < len(asked):
        raise DataError(
            f"of is {show(of)}, but it must name {' or '.join(map(str, counts))} of the {what} {show(names)}"
        )
    return asked
