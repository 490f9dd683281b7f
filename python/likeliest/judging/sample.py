"""The rows of a fit, as tests and plots read them."""

from collections.abc import Hashable
from typing import Any, NamedTuple, cast

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.mixture import Mixture
from ..distributions.model import Model
from ..distributions.rows import RowModel
from ..distributions.walk import at_rows
from ..engines.binding import table_of
from ..engines.linear import LinearFit
from ..engines.options import Options
from ..errors import DataError
from ..inputs.arrays import Array
from ..inputs.table import Keys, Observations, Table
from ..results.fit import Fit
from ..results.text import shortened
from .regression import row_dist


def inputs_of(fit: Fit) -> tuple[Observations, Options]:
    """What a fit was given. It raises if the fit no longer has its data as they were."""
    if hasattr(fit, "_rows"):
        fit._rows.check_in_memory("a test or a plot")
    fit._check_unchanged()
    return counted_rows(fit), options_of(fit)


def options_of(fit: Fit) -> Options:
    options: Options = cast("Any", fit)._options
    return options


def counted_rows(fit: Fit) -> Observations:
    """A fit's rows. In a regression, one that was omitted for a missing predictor has no weight."""
    return fit._rows.reweighted(fit._bound.weights) if isinstance(fit, LinearFit) else fit._rows


def components(model: Model) -> tuple[Any, ...]:
    """A mixture's components, or any other model as its own only one."""
    return model.components if isinstance(model, Mixture) else (model,)


def own_keys(model: Model) -> Keys | None:
    return model._own_keys() if isinstance(model, RowModel) else None


def named(table: Table, key: Hashable) -> Hashable:
    """A column's name, if a model refers to it by position."""
    return table.keys[key] if key not in table.keys and isinstance(key, int) else key


def is_binary(dist: Any) -> bool:
    """Whether each row is a 0 or a 1."""
    return bool(dist._is_discrete and np.all(dist._ends()[1] <= 1))


def counted(table: Table, keys: Keys, rows: Observations) -> Array:
    """The positions of the rows that have a weight, and a cell that is not missing."""
    return np.flatnonzero(rows.counts(table, keys))


def masses_of(fit: Fit) -> Array:
    """Each row's weight in a fit: zero if it does not count."""
    rows = counted_rows(fit)
    table = table_of(fit.model, rows)
    keys = own_keys(fit.model) or table.keys
    counts = rows.counts(table, keys)
    return counts.astype(float) if rows.weights is None else np.multiply(counts, rows.weights, dtype=float)


class Sample(NamedTuple):
    """The rows that count in a one-dimensional fit. A label is its position among ``labels``."""

    #: The fitted distribution, for just these rows.
    dist: Any
    #: Where each row was among those that the fit was given.
    positions: Array
    x: Array
    #: The upper bounds, if any row is censored. Then ``x`` holds the lower ones.
    upper: Array | None
    weights: Array | None
    labels: tuple[Hashable, ...] | None

    @classmethod
    def of(cls, fit: Fit, purpose: str) -> Sample:
        rows, _ = inputs_of(fit)
        if fit.model._event_ndim:
            raise DataError(
                f"the model is {shortened(fit.model, 80)}, but {purpose} needs a one-dimensional family; "
                "fit each column on its own"
            )
        table = table_of(fit.model, rows)
        key, first = table.keys[0], components(fit.model)[0]
        labels = first.labels if isinstance(first, Categorical) else None
        bounds = table.numbers(key) if labels is None else (table.labels(key).codes(labels),)
        kept = counted(table, (key,), rows)
        lower, *rest = (bound[kept].astype(float, copy=False) for bound in bounds)
        upper = rest[0] if rest and (lower != rest[0]).any() else None
        weights = None if rows.weights is None else rows.weights[kept].astype(float)
        return cls(at_rows(row_dist(fit), kept), kept, lower, upper, weights, labels)

    @property
    def masses(self) -> Array:
        """Each row's weight."""
        return np.ones(len(self.x)) if self.weights is None else self.weights
