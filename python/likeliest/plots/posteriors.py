"""One parameter's prior, likelihood and posterior."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..distributions.linear import has_linear
from ..distributions.model import EMPTY, Model
from ..errors import DataError, Error
from ..fitting import fit_rows
from ..inputs.arrays import Array
from ..judging.sample import inputs_of
from ..results.fit import Fit
from ..results.text import number
from .canvas import FIT, GUIDE, axes, chosen, finish

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LIKELIHOOD, HEIGHT = "C1", "relative to the peak in view"
_STYLES = {"prior": (GUIDE, ":"), "likelihood": (LIKELIHOOD, "--"), "posterior": (FIT, "-")}
_LEVEL, _POINTS = 0.999, 41


def draw_curves(
    ax: Axes, x: Array, logs: dict[str, Array], marks: dict[str, float], marker: str = ""
) -> None:
    """Log curves by their role, each scaled to a peak of one, and vertical lines at the estimates."""
    for role, log in logs.items():
        peak = np.max(log, where=np.isfinite(log), initial=-np.finfo(float).max)
        heights, (tone, style) = np.exp(np.minimum(log - peak, 1)), _STYLES[role]
        ax.plot(x, heights, color=tone, linestyle=style, marker=marker, linewidth=1.8, label=role)
        if role == "posterior" and not marker:
            ax.fill_between(x, heights, color=tone, alpha=0.12, linewidth=0)
    for label, value in marks.items():
        tone, label = FIT if label == "MAP" else LIKELIHOOD, f"{label} {number(value, float(np.ptp(x)) / 10)}"
        ax.plot([value, value], [0, 1], color=tone, linewidth=0.9, marker="v", markevery=[1], label=label)
    ax.set_ylim(0, 1.08)


def _span(fit: Fit, name: str) -> tuple[float, float] | None:
    """Where a fit's curve is visibly above zero. An endless side is cut off."""
    value, reach = fit.params[name], 3.5 * fit.stderr[name]
    ends = next(element.ends for element in fit._uncertainty.elements if element.label == name)
    if math.isfinite(reach) and fit.n > 1000:
        return max(value - reach, ends[0]), min(value + reach, ends[1])
    low, high = fit.interval(name, _LEVEL)
    if math.isfinite(reach):
        return max(low, value - 3 * reach), min(high, value + 3 * reach)
    if math.isfinite(low):
        return low, high if math.isfinite(high) else low + 20 * (abs(low) or 1)
    return None


def _points(spans: list[tuple[float, float]], prior: Any, ends: tuple[float, float]) -> Array:
    """Dense within each span. The prior's bulk is included unless it would squash the rest."""
    low, high = min(span[0] for span in spans), max(span[1] for span in spans)
    if isinstance(prior, Model):
        first, last = prior.ppf([0.001, 0.999])  # type: ignore[attr-defined]
        reach = (high - low) / 2
        low, high = np.clip(first, low - reach, low), np.clip(last, high, high + reach)
    points = np.unique([np.linspace(*span, _POINTS) for span in (*spans, (low, high))])
    return np.unique(np.clip(points, *ends))


def plot_posterior(fit: Fit, ax: Axes | None, of: Any) -> Axes:
    """The other parameters are maximised out, each under its own prior."""
    rows, options = inputs_of(fit)
    if options.regularize:
        raise DataError(
            "the fit has regularize=True, but this plot needs the priors to be in the model's slots"
        )
    slots, elements = fit.model._slots, {each.label: each for each in fit._uncertainty.elements}
    names = sorted((name for name in elements if name in slots), key=lambda name: slots[name] is EMPTY)
    if not names and has_linear(fit.model):
        raise DataError(
            "the fit estimates only coefficients, which this plot does not draw; see fit.interval"
        )
    if not names:
        raise DataError(
            "the fit estimates no scalar parameter, but this plot needs one; see fit.posterior or lk.grid"
        )
    (name,) = chosen(of, names, (1,), "scalar parameters")
    prior, has_others, copies = slots[name], len(elements) > 1, [copy for copy, _ in elements[name].targets]

    def refit(slot: Any) -> Fit:
        model = fit.model._with(dict.fromkeys(copies, slot))
        # The fit's own start keeps a mixture's components in their roles.
        return fit_rows(model, rows, options._replace(start=fit.dist if "weights" in slots else None))

    def profile(value: float) -> float:
        try:
            return refit(value).logpost
        except Error:
            return math.nan

    fits, marks = [fit], {"MLE" if prior is EMPTY else "MAP": fit.params[name]}
    if prior is not EMPTY:
        try:
            fits.append(refit(EMPTY))
            marks = {"MLE": fits[1].params[name], **marks}
        except Error:
            pass  # The likelihood alone has no maximum, which its curve will show.
    if any(isinstance(slot, Model) and other not in copies for other, slot in fit._slots().items()):
        marks = {"peak" if label == "MLE" else label: value for label, value in marks.items()}
    spans = [span for each in fits if math.isfinite(each.logpost) and (span := _span(each, name))]
    if not spans:
        raise DataError(
            f"the data leave {name} unbounded, so there is no range to draw; use lk.grid with an axis"
        )
    ax, x = axes(ax), _points(spans, prior, elements[name].ends)
    logs = {"likelihood": np.array([profile(value) for value in x])}
    if prior is not EMPTY:
        with np.errstate(invalid="ignore"):
            logs = {"prior": prior.logpdf(x), **logs, "posterior": prior.logpdf(x) + logs["likelihood"]}
    draw_curves(ax, x, logs, marks)
    return finish(ax, fit.model, name + " (the other parameters maximised out)" * has_others, HEIGHT)
