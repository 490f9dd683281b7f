"""Columns by name or position, from a frame, a mapping or a matrix."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ..errors import DataError
from . import frames
from .arrays import (
    Array,
    as_vector,
    for_core,
    is_missing,
    is_narrow,
    one_of,
    show,
    suggestion,
    unwrap,
)
from .censored import Censored
from .labels import Labelled

Keys = tuple[Hashable, ...]


def matrix_order(keys: tuple[Any, ...]) -> Keys:
    """The order in which a matrix holds a model's own columns."""
    return tuple(sorted(keys)) if all(type(key) is int for key in keys) else keys


def unnamed_error(name: str, keys: Keys) -> DataError:
    return DataError(
        f"{name} has no column names, but the model reads {show(keys)} and was fitted to columns in another "
        "order; pass a frame or a dict"
    )


class Table:
    """The columns of one argument. Each is converted when it is first asked for."""

    def __init__(self, value: Any, name: str, as_column: bool = False) -> None:
        self.name, self._source = name, value
        #: The columns as one array, if that is how they came.
        self.matrix: Array | None = None
        self._numbers: dict[Hashable, tuple[Array, ...]] = {}
        self._labels: dict[Hashable, Labelled] = {}
        columns = self._floats = None
        if type(value) is not np.ndarray:
            if isinstance(value, Mapping):
                columns = dict(value)
            elif frames.is_foreign(value):
                self._floats = frames.float_columns(value)
                columns = self._floats or frames.columns(value, name)
                as_column = columns is None
        self.has_names = columns is not None
        if columns is None and not (as_column or isinstance(value, Censored)):
            value = unwrap(value, name)
            if value.ndim > 2:
                raise DataError(f"{name} has shape {value.shape}, but it must be rows by columns")
            if value.ndim == 2:
                self.matrix = value
        self._columns = {0: value} if columns is None and self.matrix is None else columns
        self._is_vector = columns is None and self.matrix is None
        self.keys: Keys = tuple(range(value.shape[1]) if self._columns is None else self._columns)
        if not self.keys:
            raise DataError(f"{name} has no columns")

    def plain(self) -> list[Array] | None:
        """All the cells as the core reads them, if no column needs a look of its own."""
        if self._floats:
            return list(self._floats.values())
        if self.matrix is None or self.matrix.dtype.kind not in "biuf":
            return None
        return [for_core(self.matrix, self.name)]

    def select(self, keys: Keys, under: Keys | None = None) -> Table:
        """The given columns, renamed to ``under``."""
        return Table({new: self.raw(key) for key, new in zip(keys, under or keys)}, self.name)

    def is_of(self, value: Any) -> bool:
        """Whether ``value`` is the very object that was read, or a mapping of its very columns."""
        if isinstance(value, Mapping) and self._columns is not None:
            return all(value.get(key) is column for key, column in self._columns.items())
        return value is self._source

    def in_order(self, keys: Keys) -> Keys:
        """The given columns in the table's order, whether they are names or positions."""
        wanted = set(keys)
        own = tuple(key for key in self.keys if key in wanted)
        return own if len(own) == len(keys) else matrix_order(keys)

    def is_reordered(self, keys: Keys) -> bool:
        """Whether reading a matrix as ``keys`` would take other columns than these, were their names gone."""
        if self.has_names and all(type(key) is int for key in keys):
            places = {key: place for place, key in enumerate(self.keys)}
            return any(places.get(key, key) != key for key in keys)
        return self.has_names and self.in_order(keys) != keys

    def count(self, keys: Keys = ()) -> int:
        """The number of rows, in which the given columns must agree."""
        if self.matrix is not None and keys in ((), self.keys):
            return len(self.matrix)
        if self._floats and keys in ((), self.keys):
            return len(self._floats[self.keys[0]])
        counts = [self._length(key) for key in keys or self.keys[:1]]
        for key, count in zip(keys, counts):
            if count != counts[0]:
                raise DataError(
                    f"{self.label(key)} has {count} rows, but {self.label(keys[0])} has {counts[0]}"
                )
        return counts[0]

    def _length(self, key: Hashable) -> int:
        raw = self.raw(key)
        if isinstance(raw, Censored):
            return len(self.numbers(key)[0])
        return len(raw) if hasattr(raw, "__len__") and getattr(raw, "ndim", None) != 0 else 1

    def is_present(self, key: Hashable) -> Array:
        """Which cells of a column are not missing."""
        raw = self.raw(key)
        if type(raw) is np.ndarray and raw.ndim == 1 and raw.dtype.kind in "biuf":
            return np.asarray(raw == raw)
        if key not in self._labels and (key in self._numbers or isinstance(raw, Censored)):
            return ~np.isnan(self.numbers(key)[0])
        values, indices = self.labels(key)
        return np.asarray(~np.array([is_missing(value) for value in values], bool)[indices])

    def label(self, key: Hashable) -> str:
        """How messages refer to a column."""
        return self.name if self._is_vector else f"{self.name}[{'' if self.matrix is None else ':, '}{key!r}]"

    def raw(self, key: Hashable) -> Any:
        if self._columns is None and isinstance(key, int) and 0 <= key < len(self.keys):
            assert self.matrix is not None
            return self.matrix[:, key]
        if self._columns is not None and key in self._columns:
            return self._columns[key]
        if self.has_names and isinstance(key, int) and 0 <= key < len(self.keys):
            return self.raw(self.keys[key])
        hint = suggestion(key, self.keys) or f"its columns are {show(self.keys)}"
        if self._is_vector:
            hint = (
                f"it is a {type(self._source).__name__}, but columns come in a frame, a dict or a matrix, "
                "and a series of those in lk.Chunks"
            )
        raise DataError(f"{self.name} has no column {key!r}; {hint}")

    def numbers(self, key: Hashable) -> tuple[Array, ...]:
        """The column's values, or its lower and upper bounds if it is censored."""
        if key not in self._numbers:
            raw = self.raw(key)
            parts = raw.bounds(self.raw) if isinstance(raw, Censored) else (raw,)
            self._numbers[key] = tuple(as_vector(part, self.label(key), FLATTENING) for part in parts)
        return self._numbers[key]

    def labels(self, key: Hashable) -> Labelled:
        if key not in self._labels:
            if isinstance(self.raw(key), Censored):
                raise DataError(f"{self.label(key)} is censored, but labels cannot be")
            values, indices = Labelled.of(self.raw(key), self.label(key))
            if indices.ndim > 1 and indices.shape[1:] != (1,):
                raise DataError(
                    f"{self.label(key)} has shape {indices.shape}, but it must hold one label for each "
                    f"row{FLATTENING}"
                )
            self._labels[key] = Labelled(values, indices.reshape(-1))
        return self._labels[key]


def take(value: Any, positions: Array) -> Any:
    """Some rows of anything that holds rows."""
    if isinstance(value, Censored):
        return Censored(*(bound[positions] for bound in value.bounds(Table({0: value}, "x").raw)))
    if isinstance(value, Mapping):
        return {key: take(column, positions) for key, column in value.items()}
    if frames.is_foreign(value):
        return frames.take(value, positions)
    return (
        [value[row] for row in positions]
        if isinstance(value, list | tuple)
        else unwrap(value, "x")[positions]
    )


FLATTENING = ". To model each column, use lk.Independent; to fit many samples at once, lk.fit_groups"


class Observations:
    """The arguments that say what is to be fitted, with column names looked up in ``data``."""

    __slots__ = ("chunks", "classes", "name", "named", "omit_missing", "table", "weights", "x")

    def __init__(self, x: Any, data: Any, weights: Any, nan_policy: str, y: Any = None) -> None:
        self.omit_missing = (
            nan_policy != "raise" and one_of(nan_policy, "nan_policy", ("raise", "omit")) == "omit"
        )
        self.table = None if data is None else Table(data, "data")
        if data is None and isinstance(y, str) and (isinstance(x, Mapping) or frames.is_foreign(x)):
            # The classes and the weights are columns of x, and the model takes the others.
            self.table = table = Table(x, "x")
            others = (y, weights) if isinstance(weights, str) else (y,)
            x = {key: table.raw(key) for key in table.keys if key not in others}
        self.name = "x"
        #: The columns of ``data`` that have been asked for.
        self.named: Keys = ()
        if type(x) is not np.ndarray:
            x = self._look_up(x)
        self.x: Any = x
        self.classes = self.column(y) if isinstance(y, str) else y
        #: If these rows only stand for those of some chunks: what the core needs to reach those.
        self.chunks: Any = None
        self.weights = (
            None
            if weights is None
            else as_vector(self.column(weights) if isinstance(weights, str) else weights, "weights")
        )

    def _look_up(self, x: Any) -> Any:
        if x is None:
            raise DataError("x is None, but it must hold the rows to fit")
        if isinstance(x, Censored):
            return x.resolved(self.column)
        if isinstance(x, str) or (self.table is not None and isinstance(x, int)):
            self.name = f"data[{x!r}]"
            return self.column(x)
        if (
            self.table is not None
            and isinstance(x, list | tuple)
            and x
            and all(isinstance(key, str) for key in x)
            and self.names_columns(x, self.table.count())
        ):
            self.name = "data"
            return {key: self.column(key) for key in x}
        return x

    def column(self, key: Hashable) -> Any:
        if self.table is None:
            raise DataError(f"{key!r} names a column, so data= must be given")
        self.named += (key,)
        return self.table.raw(key)

    @property
    def has_data(self) -> bool:
        return self.table is not None

    def has_columns(self, keys: Any) -> bool:
        return self.table is not None and set(keys) <= set(self.table.keys)

    def names_columns(self, texts: Any, count: int) -> bool:
        """As many strings as rows are the rows' own values, unless they read as a list of columns."""
        has_a_name = len(set(texts)) == len(texts) and any(self.has_columns([key]) for key in texts[:8])
        return len(texts) != count or has_a_name

    def taken(self, positions: Array) -> Observations:
        """Some of the rows, with the columns of ``data`` that have been asked for."""
        data = {key: take(self.column(key), positions) for key in set(self.named)} or None
        part = self.part(take(self.x, positions), self.name)
        part.table, part.weights = (
            data and Table(data, "data"),
            None if self.weights is None else self.weights[positions],
        )
        return part

    def vector(self) -> tuple[Array, Array | None]:
        """x as one column, with its upper bounds if it is censored."""
        x = self.x
        if type(x) is not np.ndarray:
            if isinstance(x, Mapping) and len(x) == 1:
                (x,) = x.values()
            if isinstance(x, Censored):
                lower, upper = x.bounds(self.column)
                return as_vector(lower, self.name, FLATTENING), as_vector(upper, self.name)
        elif x.ndim == 1 and is_narrow(x):
            return x, None
        return as_vector(x, self.name, FLATTENING), None

    def matched(self, names: Keys | None) -> Observations:
        """If x has named columns, just these of them, in this order."""
        if (
            names
            and (isinstance(self.x, Mapping) or frames.is_foreign(self.x))
            and (table := Table(self.x, self.name)).has_names
        ):
            return self._changed(x={name: table.raw(name) for name in names})
        return self

    def part(self, x: Any, name: str) -> Observations:
        """Other columns of the same rows."""
        part = Observations(x, None, self.weights, "omit" if self.omit_missing else "raise")
        part.table, part.name = self.table, name
        return part

    def _changed(self, **attributes: Any) -> Observations:
        rows = object.__new__(Observations)
        for name in self.__slots__:
            setattr(rows, name, attributes[name] if name in attributes else getattr(self, name))
        return rows

    def reweighted(self, weights: Array | None) -> Observations:
        return self._changed(weights=weights)

    def renamed(self, name: str) -> Observations:
        return self._changed(name=name)

    def with_data(self, table: Table) -> Observations:
        return self._changed(table=table)

    def standing_for(self, chunks: Any) -> Observations:
        return self._changed(chunks=chunks)

    def counts(self, table: Table, keys: Keys) -> Array:
        """Which rows count: those with a weight and, if missing cells are omitted, a cell among ``keys``."""
        counts = np.ones(table.count(keys), bool) if self.weights is None else self.weights != 0
        if self.omit_missing:
            counts &= np.any([table.is_present(key) for key in keys], axis=0)
        return counts

    def check_in_memory(self, what: str) -> None:
        if self.chunks is not None:
            raise DataError(f"{what} needs the rows in memory, but this fit is of chunks or of a Summary")

    def check_length(self, rows: int) -> None:
        if self.weights is not None and len(self.weights) != rows:
            raise DataError(f"weights has {len(self.weights)} values, but {self.name} has {rows} rows")
