"""Fits of independent columns, which are separate fits side by side."""

import functools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, cast

import numpy as np

from .. import _likeliest as core
from ..distributions.independent import Independent
from ..distributions.model import Model, Values, is_free
from ..distributions.scalar import Scalar
from ..errors import DataError, NoEstimateError, check_size
from ..inputs.arrays import Array
from ..inputs.table import Keys, Observations, Table
from ..results.fit import Fit, Outcome
from ..results.uncertainty import Element, Uncertainty
from .options import Options
from .scalar import ScalarFit

#: The most parameters whose correlations are worth saving unasked.
_MOST_SAVED = 2000


class JoinedFit(Fit):
    """Fits of disjoint columns as one."""

    #: Each fit, after what its parameters' names start with.
    _parts: list[tuple[str, Fit]]
    _weight: float
    #: The data's columns, if they have names.
    _names: Keys | None

    def _distribution(self, values: Values) -> Any:
        dist = super()._distribution(values)
        return dist._remembering(self._names) if self._names else dist

    @property
    def _outcome(self) -> Outcome:
        statuses, logliks, logpriors, _ = zip(*(part._outcome for _, part in self._parts))
        return Outcome(
            max(statuses, key=["converged", "boundary", "stopped"].index),
            sum(logliks),
            sum(logpriors),
            self._weight,
        )

    @property
    def _estimates(self) -> dict[str, Any]:
        return {
            prefix + name: value for prefix, part in self._parts for name, value in part._estimates.items()
        }

    @property
    def _freedom(self) -> int:
        return sum(part._freedom for _, part in self._parts)

    @property
    def trace(self) -> Array:
        traces = [part.trace for _, part in self._parts]
        return np.asarray(
            sum(np.pad(trace, (0, max(map(len, traces)) - len(trace)), "edge") for trace in traces)
        )

    @property
    def stderr(self) -> dict[str, Any]:
        errors = {prefix + name: own for prefix, part in self._parts for name, own in part.stderr.items()}
        return {name: errors[name] for name in self._estimates}

    @functools.cached_property
    def _uncertainty(self) -> Uncertainty:
        parts = [(prefix, part._uncertainty) for prefix, part in self._parts]
        elements = [
            Element(prefix + label, tuple((prefix + name, index) for name, index in targets), ends)
            for prefix, part in parts
            for label, targets, ends in part.elements
        ]
        check_size("the covariance", (len(elements), len(elements)))
        correlation, start = np.zeros((len(elements), len(elements))), 0
        for _, part in parts:
            block = slice(start, start := start + len(part.elements))
            correlation[block, block] = part.correlation
        stderr = np.concatenate([part.stderr for _, part in parts])
        ranks = {name: rank for rank, name in enumerate(self._estimates)}
        order = sorted(range(len(elements)), key=lambda place: ranks[elements[place].targets[0][0]])
        if order == sorted(order):
            return Uncertainty(elements, stderr, correlation)
        return Uncertainty([elements[i] for i in order], stderr[order], correlation[np.ix_(order, order)])

    def _evaluate(self, values: Values) -> tuple[float, float]:
        logliks, logpriors = zip(
            *(
                part._evaluate({name: values[prefix + name] for name in part._estimates})
                for prefix, part in self._parts
            )
        )
        return sum(logliks), sum(logpriors)

    def _has_cheap_errors(self) -> bool:
        return self._freedom <= _MOST_SAVED and all(part._saves_errors() for _, part in self._parts)

    def _refits(self, count: int, seed: int) -> dict[str, Array]:
        """Every part draws the same resamples."""
        return {
            prefix + name: refit
            for prefix, part in self._parts
            for name, refit in part._refits(count, seed).items()
        }

    def _profile(self, name: str, drop: float) -> tuple[float, float] | None:
        part, own = self._owner(name)
        return part._profile(own, drop)

    def _end_factor(self, name: str) -> float:
        part, own = self._owner(name)
        return part._end_factor(own)

    def _owner(self, name: str) -> tuple[Fit, str]:
        """The part that estimates a parameter, and its name there."""
        return next(
            (part, own) for prefix, part in self._parts for own in part._estimates if prefix + own == name
        )


class ColumnsFit(JoinedFit):
    """One fit for each column, or each tuple of them."""

    def __init__(
        self,
        model: Independent,
        rows: Observations,
        options: Options,
        fit_part: Callable[[Model, Observations, Options], Fit],
    ) -> None:
        table, self._rows, self._options = Table(rows.x, rows.name), rows, options
        self.model = model = model._adapted(table, table.keys, rows)
        self._names = table.keys if table.has_names else None
        starts = (
            {}
            if options.start is None
            else {
                factor.prefix: factor.model
                for factor in options.start._adapted(table, table.keys, rows)._factors(table.keys)
            }
        )
        self._parts = []
        columns = model._own_keys() or ()
        table.count(columns)
        for part, keys, prefix in model._factors(table.keys):
            if starts and prefix not in starts:
                raise DataError(
                    f"start is {options.start!r}, but it must be a distribution of the model's form"
                )
            x = {key: table.raw(key) for key in keys} if part._event_ndim else table.raw(keys[0])
            name = table.name if part._event_ndim else table.label(keys[0])
            own = options._replace(start=starts[prefix]) if starts else options
            try:
                fitted = fit_part(part, rows.part(x, name), own)
            except NoEstimateError as error:
                raise NoEstimateError(f"in {table.name}'s column {prefix[:-1]}, {error}") from None
            self._parts.append((prefix, fitted))
        self._weight = _weight_of(rows, table, columns)


class AlikeColumnsFit(JoinedFit):
    """One family in every column, fitted in one call of the core. The parts are built on demand."""

    def __init__(
        self,
        model: Independent,
        table: Table,
        rows: Observations,
        options: Options,
        found: list[core.Estimate],
    ) -> None:
        self._given, self._family = model, cast("Scalar", model.parts)
        self._table, self._rows, self._options, self._found = table, rows, options, found
        self._names, self._weight = (
            table.keys if table.has_names else None,
            _weight_of(rows, table, table.keys),
        )

    @classmethod
    def of(cls, model: Independent, rows: Observations, options: Options) -> AlikeColumnsFit | None:
        """``None`` leaves the fit, or saying what is wrong, to ``ColumnsFit``."""
        family = model.parts
        if not (isinstance(family, Scalar) and family._compiled_is_plain):
            return None
        if options.start is not None or options.regularize or rows.chunks is not None:
            return None
        table = Table(rows.x, rows.name)
        if {*map(type, table.keys)} not in ({int}, {str}) or not (arrays := table.plain()):
            return None
        if rows.weights is not None and len(rows.weights) != table.count():
            return None
        found = family._compiled_model.fit_each(
            arrays, rows.weights, rows.omit_missing, options.max_iter, options.tol
        )
        return None if found is None else cls(model, table, rows, options, found)

    @functools.cached_property
    def model(self) -> Model:  # type: ignore[override]
        return self._given._adapted(self._table, self._table.keys, self._rows)

    @functools.cached_property
    def _parts(self) -> list[tuple[str, Fit]]:  # type: ignore[override]
        table, rows = self._table, self._rows
        return [
            (
                f"{key}.",
                ScalarFit(self._family, rows.part(table.raw(key), table.label(key)), self._options, own),
            )
            for key, own in zip(table.keys, self._found)
        ]

    @property
    def params(self) -> dict[str, Any]:
        order = list(self._family._form.domains)
        slots = [(name, order.index(name), is_free(slot), slot) for name, slot in self._family._slots.items()]
        return {
            f"{key}.{name}": theta[place] if is_estimated else slot
            for key, theta in zip(self._table.keys, [own.theta for own in self._found])
            for name, place, is_estimated, slot in slots
        }


def _weight_of(rows: Observations, table: Table, columns: Keys) -> float:
    if rows.weights is None and not rows.omit_missing:
        return float(table.count(columns))
    counts = rows.counts(table, columns)
    return float((counts if rows.weights is None else rows.weights[counts]).sum(dtype=float))


class BlocksFit(JoinedFit):
    """Fits of chunks, each by an ``Independent`` of some of the ``columns``."""

    def __init__(
        self, columns: Iterable[Hashable], blocks: list[Fit], sample: Table, weight: float, options: Options
    ) -> None:
        models = {
            column: part
            for block in blocks
            for column, part in cast("Independent", block.model)._by_column().items()
        }
        self.model = Independent({column: models[column] for column in columns})
        self._parts, self._weight = [("", block) for block in blocks], weight
        self._names = sample.keys if sample.has_names else None
        self._rows, self._options = blocks[-1]._rows, options

    @property
    def _estimates(self) -> dict[str, Any]:
        values = super()._estimates
        return {name: values[name] for name in self.model._slots if name in values}
