"""Fits of independent columns, which are separate fits side by side."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..distributions.independent import Independent
from ..distributions.model import Model, Values
from ..errors import DataError, NoEstimateError
from ..inputs.arrays import Array
from ..inputs.table import Observations, Table
from ..results.fit import Fit, Outcome
from ..results.uncertainty import Element, Uncertainty
from .options import Options


class ColumnsFit(Fit):
    def __init__(
        self,
        model: Independent,
        rows: Observations,
        options: Options,
        fit_part: Callable[[Model, Observations, Options], Fit],
    ) -> None:
        table, self._rows, self._options = Table(rows.x, rows.name), rows, options
        self.model = model = model._adapted(table, table.keys, rows)
        starts = (
            {}
            if options.start is None
            else {
                factor.prefix: factor.model
                for factor in options.start._adapted(table, table.keys, rows)._factors(table.keys)
            }
        )
        self._parts: dict[str, Fit] = {}
        is_present = np.zeros(table.count(model._own_keys() or ()), bool)
        for part, keys, prefix in model._factors(table.keys):
            if starts and prefix not in starts:
                raise DataError(
                    f"start is {options.start!r}, but it must be a distribution of the model's form"
                )
            x = {key: table.raw(key) for key in keys} if part._event_ndim else table.raw(keys[0])
            name = table.name if part._event_ndim else table.label(keys[0])
            try:
                self._parts[prefix] = fit_part(
                    part, rows.part(x, name), options._replace(start=starts.get(prefix))
                )
            except NoEstimateError as error:
                raise NoEstimateError(f"in {table.name}'s column {prefix[:-1]}, {error}") from None
            for key in keys if rows.omit_missing else ():
                is_present |= table.is_present(key)
        weights = np.ones(len(is_present)) if rows.weights is None else rows.weights
        self._weight = float(np.sum(weights[is_present] if rows.omit_missing else weights, dtype=float))

    @property
    def _outcome(self) -> Outcome:
        statuses, logliks, logpriors, _ = zip(*(part._outcome for part in self._parts.values()))
        return Outcome(
            max(statuses, key=["converged", "boundary", "stopped"].index),
            sum(logliks),
            sum(logpriors),
            self._weight,
        )

    @property
    def _estimates(self) -> dict[str, Any]:
        return {
            prefix + name: value
            for prefix, part in self._parts.items()
            for name, value in part._estimates.items()
        }

    @property
    def _freedom(self) -> int:
        return sum(part._freedom for part in self._parts.values())

    @property
    def trace(self) -> Array:
        traces = [part.trace for part in self._parts.values()]
        return np.asarray(
            sum(np.pad(trace, (0, max(map(len, traces)) - len(trace)), "edge") for trace in traces)
        )

    @functools.cached_property
    def _uncertainty(self) -> Uncertainty:
        parts = {prefix: part._uncertainty for prefix, part in self._parts.items()}
        elements = [
            Element(prefix + label, tuple((prefix + name, index) for name, index in targets), ends)
            for prefix, part in parts.items()
            for label, targets, ends in part.elements
        ]
        correlation, start = np.zeros((len(elements), len(elements))), 0
        for part in parts.values():
            block = slice(start, start := start + len(part.elements))
            correlation[block, block] = part.correlation
        return Uncertainty(elements, np.concatenate([part.stderr for part in parts.values()]), correlation)

    def _evaluate(self, values: Values) -> tuple[float, float]:
        logliks, logpriors = zip(
            *(
                part._evaluate({name: values[prefix + name] for name in part._estimates})
                for prefix, part in self._parts.items()
            )
        )
        return sum(logliks), sum(logpriors)

    def _has_cheap_errors(self) -> bool:
        return all(part._has_cheap_errors() for part in self._parts.values())

    def _refits(self, count: int, seed: int) -> dict[str, Array]:
        """Every part draws the same resamples."""
        return {
            prefix + name: refit
            for prefix, part in self._parts.items()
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
            (part, own)
            for prefix, part in self._parts.items()
            for own in part._estimates
            if prefix + own == name
        )
