"""What a result's ``gof`` and ``plot`` methods ask of later layers, which themselves fit models."""

from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .fit import Fit
    from .goodness import GoodnessOfFit
    from .grid import Grid
    from .groups import GroupFits


class Services(Protocol):
    def goodness_of_fit(self, fit: Fit, n_resamples: int, rng: Any) -> GoodnessOfFit: ...
    def plot_fit(self, fit: Fit, kind: str, ax: Axes | None, of: Any) -> Axes: ...
    def plot_grid(self, grid: Grid, ax: Axes | None, of: Any) -> Axes: ...
    def plot_groups(self, fits: GroupFits, ax: Axes | None, of: str | None) -> Axes: ...


#: Set when the package is imported.
provider: Services
