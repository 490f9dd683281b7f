"""The rows of a fit, as tests and plots read them."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.compositions import Multinomial
from ..distributions.independent import Independent
from ..distributions.mixture import Mixture
from ..distributions.model import Model
from ..distributions.rows import RowModel
from ..distributions.scalar import Scalar
from ..engines.options import Options
from ..errors import DataError
from ..inputs.arrays import Array
from ..inputs.table import Keys, Observations, Table
from ..results.fit import Fit
from ..results.text import shortened


def inputs_of(fit: Fit) -> tuple[Observations, Options]:
    """What a fit was given. It raises if the fit no longer has its data as they were."""
    fit._check_unchanged()
    fit._rows.check_in_memory("this")
    source: Any = fit
    return source._rows, source._options


def table_of(model: Model, rows: Observations) -> Table:
    return Table(rows.x, rows.name, as_column=not model._event_ndim and isinstance(rows.x, list | tuple))


def components(model: Model) -> tuple[Any, ...]:
    """A mixture's components, or any other model as its own only one."""
    return model.components if isinstance(model, Mixture) else (model,)


def own_keys(model: Model) -> Keys | None:
    return model._own_keys() if isinstance(model, RowModel) else None


def named(table: Table, key: Hashable) -> Hashable:
    """A column's name, if a model refers to it by position."""
    return table.keys[key] if key not in table.keys and isinstance(key, int) else key


def leaves(model: Model, keys: Keys) -> list[tuple[Any, Keys]]:
    """Each family within a model, with its columns."""
    if isinstance(model, Mixture):
        return [leaf for part in model.components for leaf in leaves(part, keys)]
    if isinstance(model, Independent):
        return [leaf for part, own, _ in model._factors(keys) for leaf in leaves(part, own)]
    return [(model, keys)]


def _by_row(model: Model) -> dict[str, Array]:
    slots = model._knowns() if isinstance(model, Scalar) else {}
    slots = {"n": model._slots["n"]} if isinstance(model, Multinomial) else slots
    return {name: slot for name, slot in slots.items() if isinstance(slot, np.ndarray)}


def varies_by_row(model: Model) -> bool:
    return any(_by_row(leaf) for leaf, _ in leaves(model, ()))


def at_rows(model: Any, positions: Array) -> Any:
    """The model with the values that it holds row by row taken at these positions."""
    if not varies_by_row(model):
        return model
    if isinstance(model, Mixture):
        parts = [at_rows(part, positions) for part in model.components]
        return Mixture(parts, weights=model._slots["weights"], tied=model.tied)
    if isinstance(model, Independent):
        return Independent({key: at_rows(part, positions) for key, part in model._by_column().items()})
    return model._with({name: slot[positions] for name, slot in _by_row(model).items()})


def counted(table: Table, keys: Keys, rows: Observations) -> Array:
    """The positions of the rows that have a weight, and a cell that is not missing."""
    counts = np.ones(table.count(keys), bool) if rows.weights is None else rows.weights > 0
    if rows.omit_missing:
        counts &= np.any([table.is_present(key) for key in keys], axis=0)
    return np.flatnonzero(counts)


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
    def of(cls, fit: Fit, purpose: str) -> "Sample":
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
        return cls(at_rows(fit.dist, kept), kept, lower, upper, weights, labels)

    @property
    def masses(self) -> Array:
        """Each row's weight."""
        return np.ones(len(self.x)) if self.weights is None else self.weights
