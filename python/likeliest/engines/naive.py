"""Naive Bayes with one built-in family for every column of a matrix."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..distributions.class_table import ClassTable, as_gaussians, is_matrix
from ..distributions.family import Family
from ..distributions.independent import Independent
from ..distributions.model import Model, is_free
from ..distributions.real import Normal
from ..errors import DataError, Error
from ..inputs.arrays import Array, for_core
from ..inputs.table import Observations, Table
from . import classes
from .binding import theta_of
from .options import Options

_BLANK = Normal()
#: A short, wide matrix is fitted this many columns at a time.
_STRIP, _MOST_ROWS_IN_STRIPS = 64, 8192


def family_of(model: Model, rows: Observations, tied: tuple[str, ...], options: Options) -> Family | None:
    """The smoothed family of each column, if the classes can be fitted as a table."""
    family = model.parts if type(model) is Independent else None
    if not (is_matrix(rows.x) and isinstance(family, Family) and family._is_built_in):
        return None
    # With a limit on iterations, each class is fitted apart and counts its own.
    if options.max_iter is not None or not set(tied) <= set(family._slots):
        return None
    smoothed: Family = classes.planned(family, (0,), 1, (), False)[0]
    return smoothed


def _estimates(
    build: Callable[[int], core.Mixture], data: Any, count: int, options: Options
) -> Iterator[tuple[slice, Array]]:
    """Some columns and each class's part of θ for them. ``build`` gives the model of so many columns."""
    rows, columns = data[0][0].shape
    if columns <= 2 * _STRIP or not 0 < rows <= _MOST_ROWS_IN_STRIPS:
        yield (
            slice(columns),
            build(columns).fit_classes(data, options.settings())[0][count:].reshape(count, -1),
        )
        return
    # The last strip overlaps the one before.
    starts = [*range(0, columns - _STRIP, _STRIP), columns - _STRIP]
    thetas = build(_STRIP).fit_strips(data, starts, _STRIP, options.settings()).reshape(len(starts), -1)
    for start, theta in zip(starts, thetas):
        yield slice(start, start + _STRIP), theta[count:].reshape(count, -1)


def _by_gaussians(data: Any, probs: Array, options: Options) -> ClassTable | None:
    count, values = len(probs), np.empty((len(probs), data[0][0].shape[1], 2))

    def build(width: int) -> core.Mixture:
        blank = np.ones((count, width))
        return as_gaussians(np.full(count, 1 / count), blank, blank, True)

    try:
        for columns, theta in _estimates(build, data, count, options):
            values[:, columns] = theta.reshape(count, 2, -1).swapaxes(1, 2)
    except Error:
        return None
    np.sqrt(values[..., 1], out=values[..., 1])
    table = ClassTable(_BLANK, probs, values)
    return table if table.holds_gaussians() else None


def fitted(
    family: Family, rows: Observations, codes: Array, probs: Array, tied: tuple[str, ...], options: Options
) -> ClassTable | None:
    """``None`` if a cell is missing or bad, which needs a look at each column."""
    count, regularize = len(probs), bool(options.regularize)
    data = [for_core(rows.x, rows.name)], rows.weights, Table(rows.x, rows.name).label, False, codes, None
    if not (tied or regularize) and family == _BLANK and (table := _by_gaussians(data, probs, options)):
        return table
    known = theta_of(family, {name: 1.0 for name, slot in family._slots.items() if is_free(slot)})
    values, ties = (
        np.empty((count, rows.x.shape[1], len(known))),
        [name in tied for name in family._form.domains],
    )

    def build(width: int) -> core.Mixture:
        template = np.concatenate([np.full(count, 1 / count), np.tile(known, count * width)])
        return core.Mixture.of_columns(family._compiled_model, width, ties, template, regularize)

    try:
        for columns, theta in _estimates(build, data, count, options):
            values[:, columns] = theta.reshape(count, -1, len(known))
    except DataError:
        return None
    return ClassTable(family, probs, values)
