"""The columns that a model's ``Linear`` slots read, in the form that the core takes."""

import datetime
import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs import frames
from ..inputs.arrays import Array, as_numbers, as_vector, is_missing, require, unwrap
from ..inputs.labels import Labelled
from ..inputs.table import Keys, Table
from .coefficients import FLAT, terms
from .linear import Linear
from .model import Model


def read_column(table: Table, key: Hashable) -> Array | Labelled:
    """A predictor as numbers, with times in seconds, or else as labels."""
    raw, name = table.raw(key), table.label(key)
    if frames.is_foreign(raw):
        if (values := frames.measurements(raw, name)) is not None:
            return as_vector(values, name)
        if str(getattr(raw, "dtype", "")).lower() != "object":
            return table.labels(key)
        raw = np.fromiter(frames.labels(raw, name), object)
    raw = unwrap(raw, name)
    if raw.dtype.kind in "mM":
        return as_vector(_seconds(raw), name)
    if raw.dtype.kind != "O":
        return table.labels(key) if raw.dtype.kind in "US" else table.numbers(key)[0]
    if raw.ndim == 1 and (numbers := core.uniform_list(raw.tolist(), True)) is not None and numbers.ndim == 1:
        return numbers
    if any(isinstance(cell, str) for cell in raw.flat):
        return table.labels(key)
    return as_vector(np.frompyfunc(_number, 1, 1)(raw), name)


def _seconds(times: Any) -> Any:
    if times.dtype.kind == "M":
        return (times - np.datetime64(0, "D")) / np.timedelta64(1, "s")
    # Months and years take their mean lengths.
    is_calendar = np.datetime_data(times.dtype)[0] in ("Y", "M")
    return (times.astype("m8[s]") if is_calendar else times) / np.timedelta64(1, "s")


def _number(cell: Any) -> Any:
    """A time in seconds, taken as UTC if it has no zone. Other cells are left as they are."""
    if is_missing(cell):
        return np.nan
    if isinstance(cell, datetime.datetime):
        return (cell if cell.tzinfo else cell.replace(tzinfo=datetime.UTC)).timestamp()
    if isinstance(cell, datetime.date | np.datetime64):
        return _seconds(np.datetime64(cell))
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return _seconds(np.timedelta64(cell))
    return cell


def _key_of(table: Table, key: Hashable) -> Hashable:
    """A column's name, in place of its position."""
    table.raw(key)
    return table.keys[key] if table.has_names and isinstance(key, int) and key not in table.keys else key


class Design:
    """``linears`` are the slots, each with its columns and levels filled in by ``complete``."""

    def __init__(self, model: Model, table: Table | None, named: Keys, count: int | None) -> None:
        self.linears = {name: slot for name, slot in model._slots.items() if type(slot) is Linear}
        if table is None:
            if any(slot.columns != () or isinstance(slot.offset, str) for slot in self.linears.values()):
                raise DataError(f"{model!r} has a Linear slot, so data= must hold its predictors")
            table = Table(np.empty((count or 0, 1)), "data")
        self.table, self.count = table, table.count() if count is None else count
        matrix = table.matrix
        self._is_plain = matrix is not None and matrix.dtype.kind in "biuf"
        #: What the core reads, and for each of its columns, the table's key or the name of an offset.
        self.arrays: list[Array] = [as_numbers(matrix, table.name)] if self._is_plain else []
        self._names: list[str] = []
        self._places: dict[Hashable, int] = {}
        self._labelled: dict[Hashable, Labelled] = {}
        self._levels: dict[Hashable, tuple[Hashable, ...]] = {}
        named += tuple(slot.offset for slot in self.linears.values() if isinstance(slot.offset, str))
        others = tuple(key for key in table.keys if key not in named) if named else table.keys
        self.keys = {
            name: others if slot.columns is None else tuple(_key_of(table, key) for key in slot.columns)
            for name, slot in self.linears.items()
        }
        self._offsets = {name: self._add_offset(slot.offset) for name, slot in self.linears.items()}
        for key, levels in (pair for slot in self.linears.values() for pair in slot.levels.items()):
            if self._levels.setdefault(_key_of(table, key), levels) != levels:
                raise DataError(f"two slots give {table.label(key)} different levels, but they must agree")
        for name in self.linears:
            if self._levels or not self._is_plain:
                for key in self.keys[name]:
                    self._add_column(key)
        if self._is_plain and len(self.arrays[0]) != self.count:
            raise DataError(f"{table.name} has {len(self.arrays[0])} rows, but x has {self.count}")

    def _add(self, values: Array, name: str) -> int:
        if len(values) != self.count:
            raise DataError(f"{name} has {len(values)} rows, but {self.count} are needed")
        self.arrays.append(values)
        self._names.append(name)
        return len(self._names) - 1 + (len(self.table.keys) if self._is_plain else 0)

    def _add_offset(self, offset: Any) -> int | None:
        if offset is None:
            return None
        if isinstance(offset, str):
            return self._add(self.table.numbers(offset)[0], self.table.label(offset))
        return self._add(
            as_vector(offset, "offset") if np.ndim(offset) else np.broadcast_to(offset, self.count), "offset"
        )

    def _add_column(self, key: Hashable) -> None:
        if key in self._places or (self._is_plain and key not in self._levels):
            return
        column = self.table.labels(key) if key in self._levels else read_column(self.table, key)
        if isinstance(column, Labelled):
            self._labelled[key] = column
            column = np.where(self.table.is_present(key), 0.0, np.nan)
        self._places[key] = self._add(column, self.table.label(key))

    def _used(self) -> list[tuple[str, Array]]:
        """Each column that is read, with its name in messages."""
        keys = dict.fromkeys(key for own in self.keys.values() for key in own if key not in self._places)
        cells = [(self.table.label(key), self.table.raw(key)) for key in keys]
        return cells + list(zip(self._names, self.arrays[self._is_plain :]))

    def plain_keys(self) -> Keys:
        """The column that each of ``arrays`` is; none if some array is anything else."""
        return tuple(self._places) if len(self._places) == len(self.arrays) and not self._labelled else ()

    def gaps(self) -> Array:
        """The rows that lack a predictor."""
        return functools.reduce(
            np.logical_or, (np.isnan(cells) for _, cells in self._used()), np.zeros(self.count, bool)
        )

    def check_cells(self, weights: Array | None) -> None:
        is_idle = False if weights is None else weights == 0
        for name, cells in self._used():
            require(~np.isnan(cells) | is_idle, cells, name, 'missing values need nan_policy="omit"')
            require(
                (np.abs(cells) <= 1e300) | is_idle,
                cells,
                name,
                "a predictor must be finite, and at most 1e300",
            )

    def check_not_response(self, y: Array, labels: Labelled | None) -> None:
        """Refuse a predictor that was not asked for and equals the response."""
        keys = next((self.keys[name] for name, slot in self.linears.items() if slot.columns is None), ())
        if self._is_plain and len(y) > 1:
            head, first = self.arrays[0][:24], y.item(0)
            if first == first and first not in head[0].tolist():
                return
            differs = (head != y[:24, None]) & (head == head)
            keys = tuple(key for key in np.flatnonzero(~differs.any(axis=0)).tolist() if key in keys)
        for key in keys if len(y) > 1 else ():
            if (own := self._labelled.get(key)) is not None:
                if labels is None:
                    continue
                cells, values = own.codes(tuple(labels.values)), labels.codes(tuple(labels.values))
            else:
                cells, values = (
                    self.table.raw(key) if self._is_plain else self.arrays[self._places[key]],
                    y,
                )
            if all(np.array_equal(cells[:end], values[:end], equal_nan=True) for end in (24, None)):
                raise DataError(
                    f"{self.table.label(key)} equals the response, so it cannot be a predictor; "
                    "name the response by its column, or give Linear the columns to use"
                )

    def check_levels_known(self) -> None:
        """New rows cannot set the levels that coefficients refer to."""
        if strangers := [key for key in self._labelled if key not in self._levels]:
            raise DataError(
                f"{self.table.label(strangers[0])} holds labels, but the model has no levels for it, "
                "so it must hold numbers"
            )

    def complete(self, weights: Array | None) -> None:
        """Find the levels of the columns of labels, and encode them."""
        for key, cells in self._labelled.items():
            levels = self._levels.setdefault(key, cells.seen(weights))
            place = self._places[key] - (len(self.table.keys) - 1 if self._is_plain else 0)
            self.arrays[place] = cells.known_codes(levels, self.table.label(key), weights)

    def features(self, name: str) -> list[tuple[Hashable, int | None]]:
        """Each coefficient's column, and for a dummy the index of its level."""
        features: list[tuple[Hashable, int | None]] = []
        first = int(self.linears[name]._has_intercept())
        for key in self.keys[name]:
            levels = range(first, len(self._levels[key])) if key in self._labelled else [None]
            features += [(key, level) for level in levels]
            # Without an intercept, the first column of labels keeps its baseline.
            first |= key in self._labelled
        return features

    def labels(self, name: str) -> list[str]:
        return [
            str(key) if level is None else f"{key}={self._levels[key][level]}"
            for key, level in self.features(name)
        ]

    def width(self, name: str) -> int:
        return len(self.features(name) if self._labelled else self.keys[name])

    def predictor(self, name: str, param: int, has_values: bool = True) -> tuple[Any, ...]:
        """What the core takes. Without ``has_values``, it is told nothing about the coefficients."""
        columns: Any = self.keys[name]
        levels: list[int | None] = []
        if self._places:
            features = self.features(name)
            columns, levels = (
                [self._places.get(key, key) for key, _ in features],
                [level for _, level in features],
            )
        slots = self.linears[name]._slots
        coef = terms(slots["coef"], len(columns), f"{name}.coef") if has_values else FLAT
        intercept = terms(slots["intercept"], 1, f"{name}.intercept") if has_values else FLAT
        return param, columns, levels, coef, intercept, self._offsets[name]

    @functools.cached_property
    def needs_names(self) -> bool:
        """Whether a matrix of new rows would be ambiguous."""
        if not self.table.has_names:
            return False
        keys = tuple(dict.fromkeys(key for own in self.keys.values() for key in own))
        return self.table.is_reordered(keys) or any(slot._needs_names for slot in self.linears.values())

    def filled(self) -> dict[str, Linear]:
        """The slots with their columns and levels. All the columns of a matrix stay unnamed."""

        def fill(name: str, slot: Linear) -> Linear:
            keys = self.keys[name]
            is_whole = slot.columns is None and keys == self.table.keys and not self.table.has_names
            levels = {key: self._levels[key] for key in keys if key in self._labelled}
            return slot._twin(
                columns=None if is_whole else keys, levels=levels, _needs_names=self.needs_names
            )

        return {name: fill(name, slot) for name, slot in self.linears.items()}
