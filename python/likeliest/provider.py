"""The ``Services`` of results. Each loads its layer on first use, which keeps the import quick."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .results.fit import Fit
    from .results.goodness import GoodnessOfFit
    from .results.grid import Grid
    from .results.groups import GroupFits


def goodness_of_fit(fit: Fit, n_resamples: int, rng: Any) -> GoodnessOfFit:
    from .judging import goodness

    return goodness.goodness_of_fit(fit, n_resamples, rng)


def plot_fit(fit: Fit, kind: str, ax: Axes | None, of: Any) -> Axes:
    from .plots import fits

    return fits.plot_fit(fit, kind, ax, of)


def plot_grid(grid: Grid, ax: Axes | None, of: Any) -> Axes:
    from .plots import grids

    return grids.plot_grid(grid, ax, of)


def plot_groups(fits: GroupFits, ax: Axes | None, of: str | None) -> Axes:
    from .plots import groups

    return groups.plot_groups(fits, ax, of)
