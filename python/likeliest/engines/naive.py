"""Naive Bayes with one built-in family for every column of a matrix."""

import contextlib
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..distributions.class_table import ClassTable, as_gaussians, is_matrix
from ..distributions.family import Family
from ..distributions.independent import Independent
from ..distributions.model import Model, is_free
from ..distributions.real import Normal
from ..errors import DataError, Error
from ..inputs.arrays import Array, as_numbers
from ..inputs.table import Observations, Table
from . import classes
from .binding import theta_of
from .options import Options

_BLANK = Normal()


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


def _by_gaussians(data: Any, probs: Array, options: Options) -> ClassTable | None:
    count, blank = len(probs), np.ones((len(probs), data[0][0].shape[1]))
    with contextlib.suppress(Error):
        compiled = as_gaussians(np.full(count, 1 / count), blank, blank, True)
        mu, variance = (
            compiled.fit_classes(data, options.settings())[0][count:].reshape(count, 2, -1).swapaxes(0, 1)
        )
        table = ClassTable(_BLANK, probs, np.stack([mu, np.sqrt(variance)], axis=-1))
        return table if table.holds_gaussians() else None
    return None


def fitted(
    family: Family, rows: Observations, codes: Array, probs: Array, tied: tuple[str, ...], options: Options
) -> ClassTable | None:
    """``None`` if a cell is missing or bad, which needs a look at each column."""
    count, width, regularize = len(probs), rows.x.shape[1], bool(options.regularize)
    data = [as_numbers(rows.x, rows.name)], rows.weights, Table(rows.x, rows.name).label, False, codes, None
    if not (tied or regularize) and family == _BLANK and (table := _by_gaussians(data, probs, options)):
        return table
    known = theta_of(family, {name: 1.0 for name, slot in family._slots.items() if is_free(slot)})
    template = np.concatenate([np.full(count, 1 / count), np.tile(known, count * width)])
    ties = [name in tied for name in family._form.domains]
    compiled = core.Mixture.of_columns(family._compiled_model, width, ties, template, regularize)
    try:
        theta, _ = compiled.fit_classes(data, options.settings())
    except DataError:
        return None
    return ClassTable(family, probs, theta[count:].reshape(count, width, -1))
