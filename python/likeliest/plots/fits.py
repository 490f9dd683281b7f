"""Which picture a fit gets."""

import math
from typing import TYPE_CHECKING, Any

from ..engines.linear import LinearFit
from ..errors import DataError
from ..inputs.arrays import one_of, show
from ..judging.sample import Sample, inputs_of
from ..results.fit import Fit
from .densities import plot_density, plot_labels
from .ellipses import plot_ellipses
from .posteriors import plot_posterior
from .quantiles import plot_qq, plot_survival
from .regressions import plot_regression

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _column_name(fit: Fit, default: str = "x") -> str:
    rows, _ = inputs_of(fit)
    name = getattr(rows.x, "name", None)
    return str(
        rows.named[0]
        if rows.named and rows.name != "x"
        else name
        if isinstance(name, str) and name
        else default
    )


def plot_fit(fit: Fit, kind: str, ax: Axes | None, of: Any) -> Axes:
    """See ``Fit.plot``."""
    one_of(kind, "kind", ("density", "qq", "posterior"))
    if not math.isfinite(fit.loglik):
        raise DataError(f"the fit's loglik is {fit.loglik}, but a plot needs a distribution with some spread")
    if kind == "posterior":
        return plot_posterior(fit, ax, of)
    if kind == "density" and fit.model._event_ndim:
        return plot_ellipses(fit, ax, of)
    sample = Sample.of(fit, "a Q-Q plot")
    if kind == "density" and isinstance(fit, LinearFit):
        return plot_regression(fit, sample, _column_name(fit, "response"), ax, of)
    if of is not None:
        raise DataError(f"of is {show(of)}, but a {kind} plot of one column takes none")
    if kind == "qq":
        return plot_qq(sample, fit.model, ax)
    draw = plot_labels if sample.labels else plot_density if sample.upper is None else plot_survival
    return draw(sample, fit.model, _column_name(fit), ax)
