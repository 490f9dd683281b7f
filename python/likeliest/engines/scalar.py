"""Fits of one-dimensional families."""

import functools
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..distributions.model import EMPTY, Values, is_free
from ..distributions.scalar import Scalar
from ..distributions.walk import with_named_knowns
from ..errors import ConvergenceError
from ..inputs.arrays import Array
from ..inputs.table import Observations
from ..results.fit import Fit, Outcome
from ..results.uncertainty import Element, Uncertainty
from .binding import bind, start_of, theta_of
from .grouped import refits
from .options import Options


class ScalarFit(Fit):
    model: Scalar

    def __init__(
        self, model: Scalar, rows: Observations, options: Options, found: core.Estimate | None = None
    ) -> None:
        self._given = model
        self.model, self._data = model, data = bind(model, rows)
        self._compiled: core.Model = (
            model._compiled_model.regularized(data) if options.regularize else model._compiled_model
        )
        self._rows, self._options = rows, options
        start = None if options.start is None else start_of(model, options.start)
        try:
            self._estimate = found or self._compiled.fit(data, start, options.max_iter, options.tol)
        except ConvergenceError as error:
            error.last = self._named(error.last)
            raise

    def _for_new_rows(self) -> Any:
        return with_named_knowns(self.dist, self._given)

    def _free_names(self) -> list[str]:
        return [name for name, slot in self.model._slots.items() if is_free(slot)]

    def _named(self, values: list[float]) -> dict[str, float]:
        slots, named = self.model._slots, {}
        for name, value in zip(self.model._form.domains, values):
            if (slot := slots.get(name)) is EMPTY or is_free(slot):
                named[name] = value
        return named

    @property
    def _outcome(self) -> Outcome:
        return Outcome(*self._estimate.outcome)

    @property
    def loglik(self) -> float:
        return self._estimate.outcome[1]

    @property
    def _estimates(self) -> dict[str, Any]:
        return self._named(self._estimate.theta)

    @property
    def params(self) -> dict[str, Any]:
        return self.model._slots | self._named(self._estimate.theta)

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
        if self._rows.chunks and self._rows.chunks[1]:
            self._rows.check_in_memory("a conjugate posterior")
        return [column for column in self._data[:2] if column is not None], self._data[2]

    def _evaluate(self, values: Values) -> tuple[float, float]:
        return self._compiled.evaluate(self._data, theta_of(self.model, values))

    def _profile(self, name: str, drop: float) -> tuple[float, float] | None:
        index = list(self.model._form.domains).index(name)
        low, high = self._compiled.profile(
            self._data, self._estimate.theta, index, self._estimate.stderr[index], drop
        )
        return low, high

    def _refits(self, count: int, seed: int) -> dict[str, Array]:
        return refits(self, self._options, count, seed)
