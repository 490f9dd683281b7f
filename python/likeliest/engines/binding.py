"""Models and their rows in the form that the core takes."""

from typing import Any, NamedTuple

import numpy as np

from .. import _likeliest as core
from ..distributions.layout import Layout
from ..distributions.leaf import Leaf
from ..distributions.mixture import Mixture
from ..distributions.model import Model, Values, is_free
from ..distributions.multivariate_normal import check_structure
from ..distributions.rows import RowModel
from ..distributions.scalar import Scalar
from ..errors import DataError
from ..inputs.arrays import Array
from ..inputs.table import Observations, Table
from .options import values_of


def table_of(model: Model, rows: Observations) -> Table:
    return Table(rows.x, rows.name, as_column=not model._event_ndim and isinstance(rows.x, list | tuple))


def bind(model: Scalar, rows: Observations) -> tuple[Scalar, Any]:
    """The model with its columns looked up, and the data in the form that the core takes."""
    x, upper = rows.vector()
    if upper is not None:
        model._check_censorable()
    if rows.weights is not None:
        rows.check_length(len(x))
    return model._by_row(rows, len(x)), (
        x,
        upper,
        rows.weights,
        rows.name,
        rows.omit_missing,
        rows.chunks or None,
    )


def theta_of(model: Scalar, values: Values) -> list[float]:
    """The parameters in the core's order. One that varies by row only needs a typical value."""
    slots = {**model._slots, **values}
    return [
        value
        if type(value := slots.get(name, 1.0)) is float
        else 1.0
        if isinstance(value, str)
        else float(np.mean(value))
        for name in model._form.domains
    ]


def start_of(model: Scalar, start: Model | None) -> list[float] | None:
    if start is None:
        return None
    values = values_of(start, [name for name, slot in model._slots.items() if is_free(slot)], "start")
    if any(np.ndim(value) for value in values.values()):
        raise DataError(f"start is {start!r}, but it must have one value for each parameter")
    return theta_of(model, values)


class Bound(NamedTuple):
    """A model and its rows, ready for the core."""

    model: RowModel
    table: Table
    layout: Layout
    compiled: core.Mixture
    data: Any

    @staticmethod
    def adapted(model: RowModel, rows: Observations) -> tuple[Any, Table]:
        table = table_of(model, rows)
        return model._adapted(table, table.keys, rows), table

    @classmethod
    def of(cls, model: RowModel, rows: Observations, regularize: bool = False) -> Bound:
        adapted, table = cls.adapted(model, rows)
        layout = adapted._cached_layout(table.keys)
        if rows.weights is not None:
            rows.check_length(table.count())
        compiled, data = layout.bind(table, rows.weights, rows.omit_missing, True, regularize)
        return cls(adapted, table, layout, compiled, (*data[:5], rows.chunks) if rows.chunks else data)

    def theta_of(self, given: Model, argument: str, rows: Observations) -> Array:
        """The core's vector for a distribution of the model's form."""
        if not self.layout.entries.keys() <= given._slots.keys():
            given = given._adapted(self.table, self.table.keys, rows)
        if isinstance(given, Mixture) and len(given.components) != self.layout.k:
            raise DataError(
                f"{argument} has {len(given.components)} components, but the model has {self.layout.k}"
            )
        entries = {name: entry for name, entry in self.layout.entries.items() if is_free(entry.slot)}
        values = values_of(given, entries, argument)
        is_alike = isinstance(given, Mixture) and all(
            isinstance(part, Leaf) and factors[0].model._kind() == part._kind()
            for part, factors in zip(given.components, self.layout.factors)
            if isinstance(factors[0].model, Leaf)
        )
        for name, entry in entries.items():
            if np.shape(values[name]) != entry.shape:
                raise DataError(
                    f"{argument}'s {name} has shape {np.shape(values[name])}, "
                    f"but the model's has shape {entry.shape}"
                )
            if entry.lead != name and not np.array_equal(values[name], values[entry.lead]):
                raise DataError(f"{argument}'s {name} differs from its {entry.lead}, but they are tied")
            if entry.pattern in ("diag", "spherical") and not is_alike:
                check_structure(values[name], entry.pattern, f"{argument}'s {name}")
        return self.layout.pack(values)

    def distribution(self, values: Values) -> Any:
        return self.model._with(values)._named(self.table)
