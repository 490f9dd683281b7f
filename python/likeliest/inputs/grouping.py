"""Which rows belong to which group, and the groups' keys."""

import functools
import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from . import frames
from .arrays import Array, is_missing, show, unwrap
from .labels import Labelled, ordered, plain, text_ranks
from .table import Observations

_FEW_KEYS = 1000
_ATTOSECONDS = {
    **{unit: 1000**power for power, unit in enumerate(("as", "fs", "ps", "ns", "us", "ms", "s"))},
    **{unit: seconds * 10**18 for unit, seconds in (("m", 60), ("h", 3600), ("D", 86400))},
}


def objects(values: Any) -> Array:
    """A vector of objects, even if they are tuples."""
    return np.fromiter(values, object)


class GroupKeys:
    """One key for each group, in one or more columns, and the library of the frame that came in."""

    def __init__(self, columns: dict[Hashable, Any], shape: tuple[int, ...], library: str | None) -> None:
        self.columns, self.shape, self.library = columns, shape, library

    @classmethod
    def of_positions(cls, shape: tuple[int, ...], library: str | None) -> GroupKeys:
        indices = np.indices(shape or (1,)).reshape(max(len(shape), 1), -1)
        names = [f"key_{axis}" for axis in range(len(shape))] if len(shape) > 1 else ["key"]
        return cls(dict(zip(names, indices)), shape or (1,), library)

    @functools.cached_property
    def arrays(self) -> dict[Hashable, Array]:
        return {
            name: column if isinstance(column, np.ndarray) else frames.keys(column)
            for name, column in self.columns.items()
        }

    @functools.cached_property
    def values(self) -> Array:
        """The keys; tuples if there are several columns."""
        first, *rest = self.arrays.values()
        return objects(zip(*map(_hashable, self.arrays.values()))) if rest else first

    @functools.cached_property
    def _positions(self) -> dict[Hashable, int]:
        columns = [_canonical(array) for array in self.arrays.values()]
        return dict(zip(zip(*columns) if len(columns) > 1 else columns[0], range(math.prod(self.shape))))

    def asked(self, keys: Any) -> GroupKeys:
        """Keys as a user gives them, under these columns' names."""
        names = list(self.columns)
        if len(names) > 1:
            if isinstance(keys, np.ndarray) and keys.size and isinstance(keys.flat[0], tuple):
                keys = list(keys.flat)
            elif isinstance(keys, tuple) and not any(
                hasattr(key, "__len__") and not np.isscalar(key) for key in keys
            ):
                keys = [keys] if keys else []
            if isinstance(keys, list) and not keys:
                keys = np.empty((0, len(names)))
        columns = key_columns(keys, "keys")
        if set(names) <= set(columns) and (isinstance(keys, Mapping) or frames.is_foreign(keys)):
            columns = {name: columns[name] for name in names}
        if len(columns) != len(names):
            raise DataError(
                f"keys has {len(columns)} columns, but the groups' keys have {len(names)}: {names}"
            )
        columns = dict(zip(names, columns.values()))
        count = len(columns[names[0]])
        _check_lengths(columns, "a column of keys", count, f"the first has {count}")
        return GroupKeys(columns, (count,), frames.library(keys) or self.library)

    def locate(self, asked: GroupKeys) -> Array:
        """The position of each key, or −1. Among many, each distinct one is looked up once."""
        if math.prod(asked.shape) <= _FEW_KEYS:
            return self._look_up(asked)
        partition, distinct = _grouped(asked.columns, "keys", None)
        return np.asarray(self._look_up(distinct)[partition.labels()])

    def _look_up(self, asked: GroupKeys) -> Array:
        columns = [_canonical(array) for array in asked.arrays.values()]
        found = self._positions.get
        try:
            return np.array(
                [found(key, -1) for key in (zip(*columns) if len(columns) > 1 else columns[0])], np.intp
            )
        except TypeError as error:
            raise DataError(f"keys holds a value that cannot be a label: {error}") from None


def _hashable(array: Array) -> list[Any]:
    """Python's own values. A time in nanoseconds would turn into an integer, and stays NumPy's."""
    return list(array) if array.dtype.kind in "mM" else array.tolist()


def _canonical(array: Array) -> list[Any]:
    """Values that are equal if they mean the same: all kinds of null, and all kinds of time."""
    if array.dtype.kind in "biuUS":
        return array.tolist()  # type: ignore[no-any-return]
    if array.dtype.kind == "M":
        if np.datetime_data(array.dtype)[0] not in _ATTOSECONDS:
            array = array.astype("datetime64[D]")
        unit, count = np.datetime_data(array.dtype)
        size = count * _ATTOSECONDS[unit]
        pairs = zip(np.isnat(array).tolist(), array.astype(np.int64).tolist())
        return [None if is_null else (np.datetime64, ticks * size) for is_null, ticks in pairs]

    def canonical(key: Any) -> Any:
        if type(key) in (str, int):
            return key
        if hasattr(key, "toordinal") and getattr(key, "tzinfo", None) is None and not is_missing(key):
            key = key.to_datetime64() if hasattr(key, "to_datetime64") else np.datetime64(key)
        if isinstance(key, np.datetime64):
            return _canonical(np.array([key]))[0]
        return None if is_missing(key) else plain(key)

    return [canonical(key) for key in _hashable(array)]


def key_columns(value: Any, name: str) -> dict[Hashable, Any]:
    """Keys as columns, each a vector or a frame's column."""
    if isinstance(value, Mapping):
        return {key: next(iter(key_columns(column, name).values())) for key, column in value.items()}
    if frames.is_foreign(value):
        return frames.named_columns(value, name)
    if (
        isinstance(value, list | tuple)
        and value
        and getattr(value[0], "ndim", 0) + frames.is_foreign(value[0])
    ):
        found = [next(iter(key_columns(column, name).items())) for column in value]
        is_named = len(dict(found)) == len(found)
        return {key if is_named else f"key_{index}": column for index, (key, column) in enumerate(found)}
    if isinstance(value, np.ma.MaskedArray):
        # As an object, a time in nanoseconds would turn into an integer.
        null = np.array("NaT", value.dtype) if value.dtype.kind in "mM" else np.array(None)
        value = (
            np.where(np.ma.getmaskarray(value), null, value.data) if np.ma.is_masked(value) else value.data
        )
    # A list's numbers stay as they are, since large integers would round among floats.
    is_mixed = isinstance(value, list | tuple) and len(set(map(type, value))) > 1
    is_rows = isinstance(value, list | tuple) and bool(value) and isinstance(value[0], tuple)
    array = np.atleast_1d(np.array(value, object) if is_mixed or is_rows else unwrap(value, name))
    if array.dtype.kind == "f" and isinstance(value, list | tuple) and value and type(value[0]) is int:
        array = objects(value)
    if array.ndim > 2:
        raise DataError(f"{name} has shape {array.shape}, but it must hold one key for each row")
    if array.ndim == 2 and array.shape[1] != 1:
        return {f"key_{index}": column for index, column in enumerate(array.T)}
    return {"key": array.reshape(-1)}


def _ranks(values: list[Any]) -> Array:
    """Each value's place in sorted order, with nulls last and equal."""
    present = ordered(value for value in values if not is_missing(value))
    places = dict(zip(present, range(len(present))))
    return np.array([len(present) if is_missing(value) else places[value] for value in values], np.int64)


def _codes(column: Any, name: str) -> Array:
    """Integers that sort as the keys do."""
    if (ranks := text_ranks(column)) is not None:
        return ranks
    array = column if isinstance(column, np.ndarray) else frames.plain_keys(column)
    if array is None or array.dtype.kind not in "biufmM":
        values, indices = Labelled.of(column, name)
        return np.asarray(_ranks(values)[indices])
    if array.dtype.kind in "mM":
        # NaT is the least integer, and wraps round to the last place.
        return np.asarray(array.astype(np.int64) - 1)
    if array.dtype.kind == "f" or (array.dtype.kind == "u" and array.itemsize == 8):
        return np.asarray(np.unique(array, return_inverse=True)[1], np.int64)
    return np.ascontiguousarray(array, np.int64)


def by_keys(by: Any, rows: Observations, count: int, library: str | None) -> tuple[core.Partition, GroupKeys]:
    """The groups of ``count`` rows, in the order of their keys."""
    if isinstance(by, str | int):
        by = {by: rows.column(by)}
    elif rows.has_data and isinstance(by, list | tuple) and by and all(isinstance(key, str) for key in by):
        by = {key: rows.column(key) for key in by} if rows.names_columns(by, count) else by
    columns = key_columns(by, "by")
    if not columns:
        raise DataError(f"by is {show(by)}, but it must hold one key for each row")
    _check_lengths(columns, "by", count, f"{rows.name} has {count} rows")
    return _grouped(columns, "by", library)


def _check_lengths(columns: dict[Hashable, Any], name: str, count: int, reason: str) -> None:
    for column in columns.values():
        if len(column) != count:
            raise DataError(f"{name} has {len(column)} keys, but {reason}")


def _grouped(
    columns: dict[Hashable, Any], name: str, library: str | None
) -> tuple[core.Partition, GroupKeys]:
    partition, *others = (core.Partition.by_codes(_codes(column, name)) for column in columns.values())
    for own in others:
        partition = core.Partition.by_codes(partition.labels() * len(own) + own.labels())
    leaders = partition.leaders()
    taken = {key: _taken(column, leaders) for key, column in columns.items()}
    return partition, GroupKeys(taken, (len(leaders),), library)


def _taken(column: Any, rows: Array) -> Any:
    """Some keys, with plain nulls."""
    if not isinstance(column, np.ndarray):
        return frames.take(column, rows)
    if column.dtype.kind == "O":
        return objects(None if is_missing(key) else plain(key) for key in column[rows])
    return column[rows]
