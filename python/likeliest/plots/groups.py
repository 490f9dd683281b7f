"""Many fits: how a prior shrinks them, or their estimates in order."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..distributions.model import Model
from ..distributions.stack import stacked
from ..errors import DataError
from ..inputs.arrays import Array
from ..results.groups import FAILED, GroupFits
from ..results.text import entries, key_text, shortened
from .canvas import DATA, FIT, GUIDE, axes, chosen, evenly, finish, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DOTS, _MOST_INTERVALS, _MOST_NAMED = 3000, 60, 20


def _own_estimates(family: str, prior: dict[str, Array], posterior: dict[str, Array]) -> Array:
    """Each group's estimate with no prior, from what its rows added to a conjugate one."""
    if family == "Normal":
        kept = (posterior["sigma"] / prior["sigma"]) ** 2
        return np.asarray(prior["mu"] + (posterior["mu"] - prior["mu"]) / (1 - kept))
    first, *rest = (posterior[name] - prior[name] for name in posterior)
    if family == "Dirichlet":
        return np.asarray(first / first.sum(axis=1, keepdims=True))
    return np.asarray(
        {"Beta": first / (first + rest[0]), "Gamma": first / rest[0]}.get(family, rest[0] / first)
    )


def _entry(values: Any, index: tuple[int, ...]) -> Array:
    """One entry of each group's parameter."""
    return np.asarray(values[(..., *index)])


def _some(values: Array, groups: Array, most: int) -> Array:
    """The groups in order of their values, thinned evenly."""
    return np.asarray(groups[np.argsort(values[groups])][evenly(len(groups), most)])


def _name(fits: GroupFits, group: int) -> str:
    return literal(key_text(fits, group), 20)


def _title(fits: GroupFits, shown: int) -> str:
    return (f"{shown:,} of " if shown < len(fits) else "") + f"{len(fits):,} fits of {shortened(fits.model)}"


def _plot_shrinkage(fits: GroupFits, groups: Array, index: tuple[int, ...], label: str, ax: Axes) -> Axes:
    form, unseen, posterior = fits._conjugate, fits._unseen, fits._records.posterior
    assert form is not None
    assert unseen is not None
    with np.errstate(divide="ignore", invalid="ignore"):
        own = _entry(_own_estimates(type(form).__name__, unseen.posterior, posterior), index)
    shrunk = _entry(stacked(form, posterior, (len(fits),)).mean(), index)
    centre = float(stacked(form, unseen.posterior, (1,)).mean()[(0, *index)])
    groups = _some(own, groups[np.isfinite(own[groups] + shrunk[groups])], _MOST_DOTS)
    x, y = own[groups], shrunk[groups]
    ends = [x.min(), x.max()] if len(x) else []
    ax.plot(ends, ends, color=GUIDE, linewidth=1, label="no shrinkage")
    if np.isfinite(centre):
        ax.axhline(centre, color=GUIDE, linewidth=1, linestyle="--", label=f"prior mean {centre:.4g}")
    if len(x) <= _MOST_INTERVALS:
        ax.vlines(x, x, y, color=DATA, linewidth=1, zorder=1)
    size, opacity = (22, 1) if len(x) <= _MOST_INTERVALS else (6, 0.4)
    ax.scatter(x, y, size, color=FIT, alpha=opacity, linewidths=0, zorder=3, label="group")
    for group, point in zip(groups, zip(x, y)) if len(x) <= _MOST_NAMED else ():
        ax.annotate(_name(fits, group), point, xytext=(4, -9), textcoords="offset points", fontsize="x-small")
    names = f"{label} from the group's rows alone", f"posterior mean of {label}"
    return finish(ax, _title(fits, len(x)), *names, "upper left")


def _plot_intervals(
    fits: GroupFits, groups: Array, values: Array, errors: Array, label: str, ax: Axes
) -> Axes:
    groups = _some(values, groups[np.isfinite(values[groups])], _MOST_INTERVALS)
    x, reach, places = values[groups], 1.959964 * errors[groups], np.arange(len(groups))
    ax.hlines(places, x - reach, x + reach, color=DATA, label="95% Wald interval")
    ax.plot(x, places, "o", color=FIT, markersize=4 if len(x) <= 40 else 2, label="estimate")
    is_named = len(x) <= _MOST_NAMED
    ax.set_yticks(places if is_named else [], [_name(fits, group) for group in groups] if is_named else [])
    return finish(ax, _title(fits, len(x)), label, "groups, in order", "lower right")


def plot_groups(fits: GroupFits, ax: Axes | None, of: Any) -> Axes:
    """See ``GroupFits.plot``."""
    records = fits._records
    groups = np.flatnonzero(records.codes < FAILED)
    if not (len(groups) and records.estimates):
        raise DataError("no group has an estimate, but a plot needs one; see .status")
    numbers = {
        label: (name, index)
        for name, index, label in entries({n: v[0] for n, v in records.estimates.items()}, fits.model)
    }
    (label,) = chosen(of, list(numbers), (1,), "estimates")
    name, index = numbers[label]
    prior = fits.priors.get(name, fits.model._slots.get(name))
    values, errors = (_entry(each[name], index) for each in (records.estimates, records.stderr))
    # Under a prior with no spread all groups are pooled, and their own estimates cannot be recovered.
    is_pooled = name in fits.priors and len(groups) > 1 and bool(np.ptp(values[groups]) == 0)
    if fits._conjugate is not None and isinstance(prior, Model) and not is_pooled:
        return _plot_shrinkage(fits, groups, index, label, axes(ax))
    label += " (pooled: the groups differ no more than chance allows)" * is_pooled
    return _plot_intervals(fits, groups, values, errors, label, axes(ax))
