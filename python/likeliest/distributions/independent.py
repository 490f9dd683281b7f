"""Columns that are independent of each other, each with a model of its own."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from ..errors import DataError
from ..inputs.arrays import Array, Floats, show
from ..inputs.table import Keys, Observations, Table
from .form import Domain
from .leaf import Leaf
from .linear import has_linear
from .model import Factor, Model, Values
from .rows import RowModel


def _keys_of(column: Hashable) -> Keys:
    return column if isinstance(column, tuple) else (column,)


def _prefix_of(column: Hashable) -> str:
    return ",".join(map(str, column)) + "." if isinstance(column, tuple) else f"{column!s}."


def dotted(parts: Mapping[str, Model]) -> dict[str, Any]:
    """The slots of the parts, each under its part's prefix."""
    return {prefix + name: slot for prefix, part in parts.items() for name, slot in part._slots.items()}


def dotted_domains(parts: Mapping[str, Model]) -> dict[str, Domain]:
    return {prefix + name: own for prefix, part in parts.items() for name, own in part._domains().items()}


def side_by_side(parts: list[Any], axis_lengths: list[int]) -> Array:
    """Values of several columns as one array, of objects if some are not numbers."""
    arrays = [
        np.asarray(part) if length else np.asarray(part)[..., None]
        for part, length in zip(parts, axis_lengths)
    ]
    shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    kind = None if all(array.dtype.kind in "biuf" for array in arrays) else object
    return np.concatenate(
        [np.broadcast_to(array, (*shape, array.shape[-1])) for array in arrays], axis=-1, dtype=kind
    )


class Independent(RowModel):
    """One model for every column, or a model for each of some columns, by name or by position.

    A tuple of columns takes a vector family. Results have names such as ``"age.sigma"``. Samples hold
    named columns in the dict's order. If that differs from the order of the data that were fitted, new rows
    must have names.

    >>> model = lk.Independent({"age": lk.Normal(), "visits": lk.Poisson()})
    >>> lk.fit(model, {"age": [30, 50], "visits": [1, 4]}).params
    {'age.mu': 40.0, 'age.sigma': 10.0, 'visits.rate': 2.5}
    """

    #: Each column's model; or the one model, until data say what the columns are.
    parts: Mapping[Hashable, Model] | Model

    def __init__(self, parts: Mapping[Any, Model] | Model) -> None:
        if isinstance(parts, Model) and not (parts._event_ndim or has_linear(parts)):
            self.__dict__.update(parts=parts, _slots=parts._slots)
            return
        if any(map(has_linear, parts.values() if isinstance(parts, Mapping) else [parts])):
            raise DataError("an Independent cannot hold a Linear slot; fit each regression on its own")
        if not (
            isinstance(parts, Mapping) and parts and all(isinstance(part, Model) for part in parts.values())
        ):
            raise DataError(
                "Independent takes a one-dimensional model or a dict of models by column, "
                f"but got {show(parts)}"
            )
        if any(isinstance(part, Independent) for part in parts.values()):
            raise DataError("an Independent cannot hold another; list all the columns in one")
        self.__dict__.update(
            parts=dict(parts), _slots=dotted({_prefix_of(column): part for column, part in parts.items()})
        )
        keys = self._own_keys() or ()
        if len(set(map(str, keys))) < len(keys):
            raise DataError(f"Independent names the columns {show(keys)}, but each may appear only once")

    @property
    def _event_ndim(self) -> int:
        return 1

    def _by_column(self) -> Mapping[Hashable, Model]:
        if isinstance(self.parts, Model):
            raise DataError(f"{self!r} has no columns until it is fitted; to name them, give a dict")
        return self.parts

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (self.parts,), {}

    def _with(self, values: Values) -> Independent:
        if isinstance(self.parts, Model):
            return Independent(self.parts._with(values))
        return Independent(
            {column: part._filled(_prefix_of(column), values) for column, part in self.parts.items()}
        )

    def _domains(self) -> dict[str, Domain]:
        if isinstance(self.parts, Model):
            return self.parts._domains()
        return dotted_domains({_prefix_of(column): part for column, part in self.parts.items()})

    def _own_keys(self) -> Keys | None:
        return (
            None
            if isinstance(self.parts, Model)
            else tuple(key for column in self.parts for key in _keys_of(column))
        )

    def _width(self) -> int:
        return len(self._own_keys() or ())

    def _is_reusable(self) -> bool:
        parts = [self.parts] if isinstance(self.parts, Model) else self.parts.values()
        return all(part._is_reusable() for part in parts)

    def _adapted(self, table: Table, keys: Keys, rows: Observations) -> Independent:
        given = dict.fromkeys(keys, self.parts) if isinstance(self.parts, Model) else self.parts
        is_single = isinstance(self.parts, Model)
        parts = {
            column: part._adapted(table, (column,) if is_single else _keys_of(column), rows)
            for column, part in given.items()
        }
        is_unchanged = all(part is given[column] for column, part in parts.items())
        if is_unchanged and not is_single:
            return self
        return self._rebuilt(keys, list(parts.values()), lambda: Independent(parts), is_unchanged)

    def _labelled_like(self, other: Model) -> Model:
        if not (isinstance(other, Independent) and isinstance(other.parts, Mapping)):
            return self
        given = dict.fromkeys(other.parts, self.parts) if isinstance(self.parts, Model) else self.parts
        parts = {column: part._labelled_like(other.parts.get(column, part)) for column, part in given.items()}
        return self if all(part is given[column] for column, part in parts.items()) else Independent(parts)

    def _factors(self, keys: Keys) -> Iterator[Factor]:
        return (
            Factor(part, _keys_of(column), _prefix_of(column)) for column, part in self._by_column().items()
        )

    def logpdf(self, x: Any) -> Floats:
        """The log-density of each row; of the cells that are there, if some are missing."""
        if isinstance(self.parts, Mapping) and all(isinstance(part, Leaf) for part in self.parts.values()):
            return self._predict(x, "density")[()]
        table, shape = self._table(x)
        total: Any = 0.0
        for part, keys, _ in self._adapted(table, table.keys, Observations(x, None, None, "omit"))._factors(
            table.keys
        ):
            logs = part.logpdf(
                {key: table.raw(key) for key in keys} if part._event_ndim else table.raw(keys[0])
            )
            total = total + np.where(np.isnan(logs), 0, logs)
        return (total if shape is None else total.reshape(shape))[()]

    def _joined(self, values: list[Any]) -> Array:
        """Columns given by position come out in that order, and others in the order of the dict."""
        keys: Any = self._own_keys()
        joined = side_by_side(values, [part._event_ndim for part in self._by_column().values()])
        return joined[..., np.argsort(keys)] if all(type(key) is int for key in keys) else joined

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self._joined([part._sample(shape, rng) for part in self._by_column().values()])

    def _location(self) -> float:
        return next(iter(self._by_column().values()))._location()

    def mean(self) -> Floats:
        return self._joined([part.mean() for part in self._by_column().values()])

    def var(self) -> Floats:
        return self._joined([part.var() for part in self._by_column().values()])

    def mode(self) -> Any:
        return self._joined([part.mode() for part in self._by_column().values()])

    def entropy(self) -> Floats:
        return sum(part.entropy() for part in self._by_column().values())
