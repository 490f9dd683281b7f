"""Many fits in one call."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _likeliest as core
from .distributions.model import Model, is_free
from .distributions.scalar import Scalar
from .distributions.walk import holds_mixture, mapped, slots_by_row
from .engines import shrinkage
from .engines.empirical import learned_slot
from .engines.grouped import Grouped
from .engines.options import Options
from .errors import DataError, GroupWarning
from .fitting import aligned, checked_model, columns_of, fit_rows
from .inputs import frames
from .inputs.arrays import Array, show, unwrap, whole_number
from .inputs.censored import Censored
from .inputs.grouping import GroupKeys, by_keys, objects
from .inputs.table import Observations, Table
from .results.fit import Fit
from .results.groups import FAILED, STATUSES, UNSEEN, GroupFits, Records


def fit_groups(
    model: Model,
    x: Any,
    *,
    by: Any = None,
    axis: int | None = None,
    data: Any = None,
    weights: Any = None,
    tied: Sequence[str] = (),
    nan_policy: str = "raise",
    regularize: bool = False,
    start: Model | None = None,
    n_starts: int | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    accelerate: bool = True,
    rng: Any = 0,
) -> GroupFits:
    """Fit the model to each group of rows. A prior with empty slots is learned from all groups.

    A group without an estimate gets NaN and a status that says why, and the call warns once.

    Args:
        by: One key for each row, several such columns, or the names of columns of ``data``.
        axis: In place of ``by``: the axis of ``x`` along which each sample lies. Results have the shape of
            the other axes. For a vector family the last axis holds the columns.
        tied: The parameters that all groups share.

    The other arguments are those of ``fit``.

    >>> sales = {"sku": ["a", "a", "b", "b", "c", "c"], "sold": [0, 1, 9, 14, 3, 4]}
    >>> fits = lk.fit_groups(lk.Poisson(rate=lk.Gamma()), "sold", by="sku", data=sales)
    >>> fits.posterior.mean().round(2)
    array([ 0.92, 10.92,  3.65])
    """
    options = Options(regularize, start, n_starts, max_iter, tol, accelerate, rng).checked()
    options = options._replace(rng=options.seed())
    model = checked_model(model)
    if holds_mixture(model):
        raise DataError(f"{show(model)} holds a Mixture, so with groups, fit each column on its own")
    ties = _checked_ties(model, tied)
    learned = learned_slot(model, ties)
    library = frames.library(data) or frames.library(by) or frames.library(x)
    if (by is None) == (axis is None):
        raise DataError("give exactly one of by= and axis=")
    if axis is None:
        rows = Observations(x, data, weights, nan_policy)
    else:
        if data is not None:
            raise DataError("data= goes with by=, not with axis=")
        if start is not None and (names := columns_of(start)) and frames.is_foreign(x):
            table = Table(x, "x")
            x = np.column_stack([table.numbers(name)[0] for name in names]) if table.has_names else x
        model, rows, partition, keys = _along(model, x, weights, nan_policy, axis, library)
    if start is not None:
        model, rows = aligned(model, rows, start)
    grouped = Grouped(model, rows, regularize, learned)
    if axis is None:
        partition, keys = by_keys(by, rows, grouped.count, library)

    priors: dict[str, Model] = {}
    unseen: Records | None
    form: Model | None
    if learned is None:
        records = grouped.fit(partition, options, ties)
        records, unseen, form = shrinkage.with_posterior(grouped, partition, records, ties)
    else:
        if options._replace(rng=0) != Options():
            raise DataError("a prior is learned by its own search, so it takes none of the solver's options")
        records, unseen, priors[learned], form = shrinkage.learn(grouped, partition, learned)

    def refit(position: int) -> Fit:
        own, own_rows = grouped.subset(partition.rows(position))
        return fit_rows(own, own_rows, options)

    records = records._replace(knowns=grouped.knowns(partition))
    fits = GroupFits(
        grouped.template,
        keys,
        records,
        grouped.freedom,
        priors,
        form,
        unseen,
        None if ties or learned else refit,
    )
    failed = {status: count for status, count in fits._counts().items() if status in STATUSES[FAILED:UNSEEN]}
    if failed:
        counts = ", ".join(f"{count:,} {status}" for status, count in failed.items())
        message = f"{sum(failed.values()):,} of {len(fits):,} groups have no answer ({counts}); see .status"
        warnings.warn(message, GroupWarning, stacklevel=2)
    return fits


def _checked_ties(model: Model, tied: Any) -> tuple[str, ...]:
    ties = (tied,) if isinstance(tied, str) or not np.iterable(tied) else tuple(tied)
    if ties and not isinstance(model, Scalar):
        raise DataError(
            "tied= shares the parameters of a one-dimensional family among groups, but the model is "
            f"{model!r}"
        )
    free = [name for name, slot in model._slots.items() if is_free(slot)]
    if strangers := [name for name in ties if name not in free]:
        raise DataError(f"tied names {show(strangers[0])}, but the estimated parameters are {free}")
    return ties


def _along(
    model: Model, x: Any, weights: Any, nan_policy: str, axis: Any, library: str | None
) -> tuple[Model, Observations, core.Partition, GroupKeys]:
    """The samples along an axis, end to end."""
    bounds = (
        x.bounds(Observations(0.0, None, None, nan_policy).column)
        if isinstance(x, Censored)
        else (unwrap(x, "x"),)
    )
    shape = bounds[0].shape[: bounds[0].ndim - model._event_ndim]
    if not shape:
        raise DataError(f"x has shape {bounds[0].shape}, which leaves no axis for the rows")
    axis = whole_number(axis, "axis", -bounds[0].ndim, len(shape) - 1) % bounds[0].ndim
    if axis == len(shape):
        raise DataError("axis is the last one, but that holds the columns of a vector family")
    outer = shape[:axis] + shape[axis + 1 :]

    def flat(array: Array) -> Array:
        return np.moveaxis(array, axis, len(shape) - 1).reshape(math.prod(shape), *array.shape[len(shape) :])

    def spread(value: Any, name: str) -> Array:
        """A vector lies along the axis; anything else broadcasts."""
        array = unwrap(value, name)
        try:
            return flat(
                np.broadcast_to(
                    array.reshape(-1, *[1] * (len(shape) - 1 - axis)) if array.ndim == 1 else array, shape
                )
            )
        except ValueError:
            raise DataError(
                f"{name} has shape {array.shape}, but it must lie along the axis or broadcast to {shape}"
            ) from None

    def with_spread_slots(family: Model) -> Model:
        slots = slots_by_row(family).items()
        by_row = {name: spread(slot, name) for name, slot in slots if isinstance(slot, np.ndarray)}
        return family._with(by_row) if by_row else family

    model = mapped(model, with_spread_slots)
    values = Censored(*map(flat, bounds)) if len(bounds) > 1 else flat(bounds[0])
    rows = Observations(values, None, None if weights is None else spread(weights, "weights"), nan_policy)
    names = frames.columns(x, "x") if library and axis == 0 and len(outer) == 1 else None
    keys = (
        GroupKeys({"key": objects(names)}, outer, library)
        if names
        else GroupKeys.of_positions(outer, library)
    )
    return model, rows, core.Partition.even(math.prod(outer), shape[axis], None, None), keys
