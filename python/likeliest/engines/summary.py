"""Sufficient statistics that merge."""

import copy
import functools
from collections import Counter
from typing import Any

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.family import Family
from ..distributions.independent import Independent
from ..distributions.linear import has_linear
from ..distributions.model import Model, check_priors
from ..distributions.scalar import Scalar
from ..distributions.vector import Vector
from ..errors import DataError, NoRowsError
from ..inputs.arrays import Array, is_missing, require, show
from ..inputs.chunks import Stream
from ..inputs.grouping import objects
from ..inputs.labels import ordered
from ..inputs.table import Keys, Observations, Table
from ..results.fit import Fit
from .binding import Bound, bind
from .columns import ColumnsFit
from .mixture import MixtureFit
from .options import Options
from .sampling import Chunk
from .scalar import ScalarFit

_MOST_VALUES = 2**13


class UnsummarisedError(DataError):
    """These rows have no sufficient statistics, though others of the model may."""


def has_statistics(model: Any) -> bool:
    if isinstance(model, Independent):
        return all(
            map(has_statistics, [model.parts] if isinstance(model.parts, Model) else model.parts.values())
        )
    if has_linear(model) or any(isinstance(slot, str) for slot in getattr(model, "_slots", {}).values()):
        return False
    if isinstance(model, Scalar):
        return model._is_reusable() and (
            model._compiled_model.is_summarised or model._compiled_model.has_two_rows
        )
    return isinstance(model, Categorical | Vector) and not isinstance(model._slots.get("n"), np.ndarray)


def has_histogram(model: Any) -> bool:
    """Whether the counts of the values are enough, of which there may be too many."""
    return (
        isinstance(model, Family)
        and model._is_built_in
        and model._is_discrete
        and not has_linear(model)
        and model._is_reusable()
    )


def _few_rows(model: Scalar, data: Any) -> tuple[Array, ...]:
    if (few := model._compiled_model.few_rows(data, _MOST_VALUES)) is None:
        raise UnsummarisedError("there are too many distinct values for a histogram")
    return tuple(few)


class Summary:
    """The sufficient statistics of the rows so far. It is immutable, has a fixed size, merges and pickles.

    >>> first, second = (lk.Summary(lk.Normal()).update(rows) for rows in ([1, 2], [3, 4, 5]))
    >>> first.merge(second).fit().params["mu"]
    3.0
    """

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise DataError(f"model is {show(model)}, but it must be a model such as lk.Normal()")
        check_priors(model._slots)
        if not self._takes(model):
            raise DataError(
                f"{show(model)} has no sufficient statistics of a fixed size, so it has no Summary; "
                "lk.Chunks fits it in a few passes"
            )
        self.model: Any = model
        #: The summed weight of the rows.
        self.n = 0.0
        self._state: Any = None
        #: For a model of several columns: their keys, and whether those are names.
        self._columns: tuple[Keys, bool] = ((), False)

    _takes = staticmethod(has_statistics)

    def _holding(self, state: Any, n: float, columns: tuple[Keys, bool] = ((), False)) -> Summary:
        summary = copy.copy(self)
        summary._state, summary.n, summary._columns = state, n, columns
        return summary

    def update(self, x: Any, weights: Any = None, *, data: Any = None, nan_policy: str = "raise") -> Summary:
        """A new summary that holds the rows of ``x`` too. The arguments are those of ``fit``."""
        try:
            return self.merge(self.of_rows(Observations(x, data, weights, nan_policy)))
        except NoRowsError:
            return self

    def of_rows(self, rows: Observations) -> Summary:
        """The summary of these rows alone."""
        model = self.model
        if isinstance(model, Scalar):
            return self._of_numbers(rows)
        if isinstance(rows.x, list | tuple | np.ndarray) and not len(rows.x):
            raise NoRowsError
        chunk = Chunk(model, rows.matched(self._columns[0] if self._columns[1] else None))
        weights = np.ones(chunk.count) if chunk.weights is None else chunk.weights.astype(float)
        if not weights.any():
            raise NoRowsError
        if isinstance(model, Categorical):
            return self._holding(self._counted(chunk.x, rows, weights), float(weights.sum()))
        state = (
            self._parts(chunk.x, rows) if isinstance(model, Independent) else self._digested(chunk, weights)
        )
        return self._holding(state, float(weights.sum()), (chunk.x.in_order(chunk.keys), chunk.x.has_names))

    def _of_numbers(self, rows: Observations) -> Summary:
        compiled, data = self.model._compiled_model, bind(self.model, rows)[1]
        if data[1] is not None:
            raise UnsummarisedError(
                "censored rows have no sufficient statistics; lk.Chunks fits them in a few passes"
            )
        if compiled.is_summarised:
            digest = compiled.digest(data)
            return self._holding(digest, compiled.moments(digest)[2])
        state = _few_rows(self.model, data)
        return self._holding(state, float(state[1].sum()))

    def _counted(self, table: Table, rows: Observations, weights: Array) -> Counter[Any]:
        if len(table.keys) != 1:
            self.model._adapted(table, table.keys, rows)
        cells, name = table.labels(table.keys[0]), table.label(table.keys[0])
        codes = cells.known_codes(self.model.labels or tuple(cells.values), name, weights)
        require(~np.isnan(codes) | (weights == 0), codes, name, 'missing values need nan_policy="omit"')
        counts = np.bincount(cells.indices.astype(np.intp), weights, len(cells.values))
        return Counter(
            {value: count for value, count in zip(cells.values, counts) if count and not is_missing(value)}
        )

    def _factors(self, keys: Keys) -> Any:
        model = self.model
        return (
            Independent(dict.fromkeys(keys, model.parts)) if isinstance(model.parts, Model) else model
        )._factors(keys)

    def _parts(self, table: Table, rows: Observations) -> list[Summary]:
        def part(model: Model, keys: Keys, _: str) -> Summary:
            x = {key: table.raw(key) for key in keys} if model._event_ndim else table.raw(keys[0])
            try:
                return Summary(model).of_rows(
                    rows.part(x, table.name if model._event_ndim else table.label(keys[0]))
                )
            except NoRowsError:
                return Summary(model)

        return [part(*factor) for factor in self._factors(table.keys)]

    def _digested(self, chunk: Chunk, weights: Array) -> tuple[bytes, float]:
        """The core's digest, and a row's total, which is all that a composition needs of a row."""
        bound = Bound.of(self.model, chunk.rows)
        if chunk.rows.omit_missing and not all(
            chunk.x.is_present(key)[weights > 0].all() for key in chunk.keys
        ):
            raise UnsummarisedError(
                "rows with missing cells have no sufficient statistics; lk.Chunks fits them in a few passes"
            )
        total = np.round(np.mean(bound.model._slots.get("n", 1.0)))
        return bound.compiled.digest(bound.data, True), float(total)

    def _stand_in(self, total: float = 1.0) -> Observations:
        """One row of the summary's columns that weighs as much as all."""
        keys, has_names = self._columns
        row = total * np.eye(1, len(keys) if has_names else 1 + max(keys))  # type: ignore[type-var, operator]
        return Observations(dict(zip(keys, row.T)) if has_names else row, None, [self.n], "raise")

    def merge(self, other: Summary) -> Summary:
        """A new summary of the rows of both."""
        if not isinstance(other, Summary) or not (other.model is self.model or other.model == self.model):
            raise DataError(f"other is {show(other)}, but it must be a Summary of {self.model!r}")
        if self._state is None or other._state is None:
            return other if self._state is None else self
        # A model that names its columns reads them in any order.
        if self._columns[0] != other._columns[0] and not self.model._own_keys():
            is_reordered = set(self._columns[0]) == set(other._columns[0])
            raise (UnsummarisedError if is_reordered else DataError)(
                f"one summary has the columns {list(self._columns[0])}, but the other has "
                f"{list(other._columns[0])}"
            )
        model, a, b = self.model, self._state, other._state
        if isinstance(model, Independent):
            state: Any = [own.merge(theirs) for own, theirs in zip(a, b)]
        elif isinstance(model, Categorical):
            state = a + b
        elif isinstance(model, Vector):
            state = Bound.of(model, self._stand_in(a[1])).compiled.merge(a[0], b[0]), a[1]
        elif isinstance(a, bytes):
            state = model._compiled_model.merge(a, b)
        else:
            x, weights = map(np.concatenate, zip(a, b))
            state = _few_rows(model, bind(model, Observations(x, None, weights, "raise"))[1])
        return self._holding(state, self.n + other.n, self._columns)

    def fit(self) -> Fit:
        """The fit of all the rows, as ``lk.fit`` would give it."""
        return self.fitted(Options())

    def fitted(self, options: Options) -> Fit:
        model, state = self.model, self._state
        if state is None:
            raise NoRowsError("the summary has no rows, but a fit needs at least one row")
        if isinstance(model, Independent):
            return self._fitted_columns(options)
        if isinstance(model, Categorical):
            return MixtureFit(
                model, Observations(objects(state), None, list(state.values()), "raise"), options
            )
        if isinstance(model, Vector):
            return MixtureFit(model, self._stand_in(state[1]).standing_for((state[0], None)), options)
        if not isinstance(state, bytes):
            return ScalarFit(model, Observations(state[0], None, state[1], "raise").standing_for(()), options)
        # These rows stand in for the statistics in a conjugate posterior.
        point, spread, weight = model._compiled_model.moments(state)
        x = point + spread * np.array([-1, 1]) * (model._name == "Normal")
        return ScalarFit(
            model, Observations(x, None, [weight / 2] * 2, "raise").standing_for((state, None)), options
        )

    def _fitted_columns(self, options: Options) -> Fit:
        columns = self.model.parts if self.model._own_keys() else self._columns[0]
        # The labels must come from the parts, and not from the row that stands in.
        model = Independent({column: part._labelled() for column, part in zip(columns, self._state)})
        rows, parts = self._stand_in().standing_for(()), iter(self._state)
        return ColumnsFit(model, rows, options, lambda _, __, own: next(parts).fitted(own))

    def _labelled(self) -> Any:
        is_open = isinstance(self.model, Categorical) and self.model.labels is None and self._state
        return self.model._with({"labels": ordered(self._state)}) if is_open else self.model

    def __repr__(self) -> str:
        return f"<Summary of {self.model!r}: n {self.n:g}>"


class _Histogram(Summary):
    _takes = staticmethod(has_histogram)


def _of_chunk(empty: Summary, _: int, rows: Observations) -> Summary:
    return empty.of_rows(rows)


def summarised(model: Model, stream: Stream) -> Summary:
    empty = Summary(model) if has_statistics(model) else _Histogram(model)
    return functools.reduce(Summary.merge, stream.map(functools.partial(_of_chunk, empty)), empty)
