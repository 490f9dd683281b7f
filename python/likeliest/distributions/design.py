"""The columns that a model's ``Linear`` slots read, in the form that the core takes."""

import functools
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs import frames
from ..inputs.arrays import Array, as_numbers, as_vector, require, show, unwrap
from ..inputs.labels import Labelled
from ..inputs.table import Keys, Observations, Table
from ..logspace import softmax
from .categorical import Categorical
from .linear import Linear
from .model import EMPTY, Model, Slot
from .numerics import special
from .priors import compile_prior
from .real import Laplace, Normal
from .stack import CategoricalStack, stacked

_FLAT = ("flat", (), ())


def read_column(table: Table, key: Hashable) -> Array | Labelled:
    """A predictor as numbers, with times in seconds, or else as labels."""
    raw = table.raw(key)
    if frames.is_foreign(raw):
        values = frames.measurements(raw, table.label(key))
        return table.labels(key) if values is None else values
    raw = unwrap(raw, table.label(key))
    if raw.dtype.kind in "mM":
        return np.asarray((raw - np.zeros((), raw.dtype)) / np.timedelta64(1, "s")).reshape(-1)
    is_text = raw.dtype.kind in "US" or (
        raw.dtype.kind == "O" and any(isinstance(cell, str) for cell in raw.flat)
    )
    return table.labels(key) if is_text else table.numbers(key)[0]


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
            name: others if slot.columns is None else slot.columns for name, slot in self.linears.items()
        }
        self._offsets = {name: self._add_offset(slot.offset) for name, slot in self.linears.items()}
        for name, slot in self.linears.items():
            self._levels.update(slot.levels)
            if slot.columns is not None or slot.levels or not self._is_plain:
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
        self.table.raw(key)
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
        if self._is_plain:
            head = self.arrays[0][:24]
            differs = (head != y[:24, None]) & (head == head)
            keys = tuple(key for key in np.flatnonzero(~differs.any(axis=0)).tolist() if key in keys)
        for key in keys if len(y) > 1 else ():
            if (own := self._labelled.get(key)) is not None and labels is not None:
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
        coef = _terms(slots["coef"], len(columns), f"{name}.coef") if has_values else _FLAT
        intercept = _terms(slots["intercept"], 1, f"{name}.intercept") if has_values else _FLAT
        return param, columns, levels, coef, intercept, self._offsets[name]

    def filled(self) -> dict[str, Linear]:
        """The slots with their columns and levels. All the columns of a matrix stay unnamed."""

        def fill(name: str, slot: Linear) -> Linear:
            keys = self.keys[name]
            is_whole = slot.columns is None and keys == self.table.keys and not self.table.has_names
            levels = {key: self._levels[key] for key in keys if key in self._labelled}
            return slot._twin(columns=None if is_whole else keys, levels=levels)

        return {name: fill(name, slot) for name, slot in self.linears.items()}


def _each(value: Any, count: int, name: str) -> list[float]:
    """One value, or one for each of ``count`` coefficients. For classes, it must be the same in each."""
    if type(value) is float:
        return [value]
    values = np.asarray(value)
    if values.ndim == 2 or (count == 1 and name.endswith("intercept")):
        values = values.reshape(len(values) if values.ndim == 2 else 1, -1)
        require(values == values[:, :1], values, name, "it must be the same for every class")
        values = values[:, 0]
    if values.shape not in ((), (1,), (count,)):
        raise DataError(f"{name} has shape {np.shape(value)}, but there are {count} coefficients")
    return list(map(float, values.ravel()))


def _terms(slot: Slot, count: int, name: str) -> Any:
    if slot is EMPTY or not count:
        return _FLAT
    if not isinstance(slot, Model):
        return "known", _each(slot, count, name), ()
    prior: Any = slot
    if type(slot) in (Normal, Laplace):
        centre, scale = slot._slots.values()
        scale = scale**0.5 if prior._variant else scale
        require(scale > 0, scale, f"the scale of the prior on {name}", "it must be above 0")
        return type(slot).__name__.lower(), *(
            _each(value, count, f"the prior on {name}") for value in (centre, scale)
        )
    members = [prior]
    if prior._shape:
        arrays = {
            key: np.broadcast_to(_each(value, count, f"the prior on {name}"), count)
            for key, value in prior.params.items()
            if np.ndim(value) and key != "weights"
        }
        members = [
            prior._with({key: value[index] for key, value in arrays.items()}) for index in range(count)
        ]
    if any(term.source._has_cusp for term in members[0]._prior_terms()):
        raise DataError(f"the prior on {name} is {slot!r}, but it must be smooth, or a plain Laplace")
    return [compile_prior(member, -np.inf, np.inf, name) for member in members]


def _matched(linears: list[Linear], data: Any) -> Table:
    """New rows under the names that the model knows. Without names on one side, columns match by position."""
    table = Table(data, "data")
    names = tuple(dict.fromkeys(key for slot in linears for key in slot.columns or ()))
    if not table.has_names and not all(type(key) is int for key in names):
        if len(names) != len(table.keys):
            raise DataError(f"data has {len(table.keys)} unnamed columns, but the model reads {show(names)}")
        return table.select(table.keys, under=names)
    return table


def given(model: Any, data: Any, known: Mapping[str, Any]) -> Any:
    """The distribution of each row of ``data``."""
    known = dict(known)
    linears = {name: slot for name, slot in model._slots.items() if type(slot) is Linear}
    if "offset" in known:
        offset = known.pop("offset")
        linears = {
            name: slot if slot.offset is None else slot._twin(offset=offset) for name, slot in linears.items()
        }
    if strangers := [name for name in known if name not in model._slots or name in linears]:
        raise DataError(f"{strangers[0]} is given, but it is not a known parameter of {model!r}")
    model = model._with({**linears, **known})
    table, params = _matched(list(linears.values()), data), model._known_params()
    rows = Observations(0.0, None, None, "omit").with_data(table)
    if not isinstance(model, Categorical):
        model = model._by_row(rows.renamed("data"), table.count())
    design = Design(model, table, rows.named, None)
    design.complete(None)
    classes = len(model._labels) if isinstance(model, Categorical) else 1
    raw = []
    for name in linears:
        coef, width = params[f"{name}.coef"], design.width(name)
        if np.ndim(coef) and len(coef) != width:
            hint = (
                "; one row is a matrix of shape (1, columns)"
                if table.matrix is None and not table.has_names
                else ""
            )
            raise DataError(f"data gives {width} predictors, but {name}.coef has {len(coef)}{hint}")
        columns = np.broadcast_to(np.reshape(coef, (width, -1)) if np.ndim(coef) else coef, (width, classes))
        raw.append(np.vstack([columns, np.broadcast_to(params[f"{name}.intercept"], (1, classes))]).T.ravel())
    compiled = core.Regression(
        None, classes, [design.predictor(name, 0, has_values=False) for name in linears]
    )
    eta = compiled.predict(design.arrays, design.count, np.concatenate(raw)) if raw else np.empty((0, 0))
    if not np.isfinite(eta.sum()):
        design.check_cells(design.gaps() == 0)
    if isinstance(model, Categorical):
        return CategoricalStack(
            Categorical(labels=model.labels), {"probs": softmax(eta, axis=1)}, (design.count,)
        )
    values = {name: _linked(model._form.domains[name], own) for name, own in zip(linears, eta.T)}
    return stacked(model._with(dict.fromkeys(linears, EMPTY)), values, (design.count,))


def _linked(domain: Any, eta: Array) -> Array:
    if np.isfinite(domain.high):
        return np.asarray(special().expit(eta))
    with np.errstate(over="ignore"):
        return np.exp(eta) if np.isfinite(domain.low) else eta
