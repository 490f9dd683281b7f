"""Fits of one-dimensional families."""

import functools
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..distributions.model import Values, is_free
from ..distributions.scalar import Scalar
from ..errors import ConvergenceError, DataError
from ..inputs.arrays import Array
from ..inputs.table import Observations
from ..results.fit import Fit, Outcome
from ..results.uncertainty import Element, Uncertainty
from .options import Options, values_of


def bind(model: Scalar, rows: Observations) -> tuple[Scalar, Any]:
    """The model with its columns looked up, and the data in the form that the core takes."""
    x, upper = rows.vector()
    if upper is not None:
        model._check_censorable()
    if rows.weights is not None:
        rows.check_length(len(x))
    return model._by_row(rows, len(x)), (x, upper, rows.weights, rows.name, rows.omit_missing)


def _theta(model: Scalar, values: Values) -> list[float]:
    """The parameters in the core's order. One that varies by row only needs a typical value."""
    slots = {**model._slots, **values}
    return [
        value if type(value := slots.get(name, 1.0)) is float else float(np.mean(value))
        for name in model._form.domains
    ]


class ScalarFit(Fit):
    model: Scalar

    def __init__(self, model: Scalar, rows: Observations, options: Options) -> None:
        self.model, self._data = model, data = bind(model, rows)
        self._compiled: core.Model = (
            model._compiled_model.regularized(data) if options.regularize else model._compiled_model
        )
        start = None
        if options.start is not None:
            values = values_of(options.start, self._free_names(), "start")
            if any(np.ndim(value) for value in values.values()):
                raise DataError(f"start is {options.start!r}, but it must have one value for each parameter")
            start = _theta(model, values)
        try:
            self._estimate = self._compiled.fit(data, start, options.max_iter, options.tol)
        except ConvergenceError as error:
            error.last = self._named(error.last)
            raise

    def _free_names(self) -> list[str]:
        return [name for name, slot in self.model._slots.items() if is_free(slot)]

    def _named(self, values: list[float]) -> dict[str, float]:
        return {
            name: value
            for name, value in zip(self.model._form.domains, values)
            if is_free(self.model._slots.get(name))
        }

    @property
    def _outcome(self) -> Outcome:
        return Outcome(*self._estimate.outcome)

    @property
    def _estimates(self) -> dict[str, Any]:
        return self._named(self._estimate.theta)

    @property
    def _freedom(self) -> int:
        return len(self._free_names())

    @property
    def trace(self) -> Array:
        return np.array(self._estimate.trace)

    @functools.cached_property
    def _uncertainty(self) -> Uncertainty:
        domains, names = self.model._form.domains, self._free_names()
        places = [list(domains).index(name) for name in names]
        correlation = np.reshape(self._estimate.correlation, (len(domains), len(domains)))
        elements = [Element(name, ((name, ()),), (domains[name].low, domains[name].high)) for name in names]
        return Uncertainty(
            elements, np.array(self._estimate.stderr)[places], correlation[np.ix_(places, places)]
        )

    def _arrays(self) -> tuple[list[Array], Array | None]:
        return [column for column in self._data[:2] if column is not None], self._data[2]

    def _evaluate(self, values: Values) -> tuple[float, float]:
        return self._compiled.evaluate(self._data, _theta(self.model, values))

    def _profile(self, name: str, drop: float) -> tuple[float, float] | None:
        index = list(self.model._form.domains).index(name)
        low, high = self._compiled.profile(
            self._data, self._estimate.theta, index, self._estimate.stderr[index], drop
        )
        return low, high
