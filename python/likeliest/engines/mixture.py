"""Fits by EM: mixtures, and vector families and labels as their case of one component."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .. import _likeliest as core
from ..distributions.layout import Layout
from ..distributions.leaf import Leaf
from ..distributions.mixture import Mixture
from ..distributions.model import Model, Values, is_free
from ..distributions.multivariate_normal import check_structure
from ..distributions.rows import RowModel
from ..distributions.scalar import Scalar
from ..errors import ConvergenceError, DataError
from ..inputs.arrays import Array
from ..inputs.table import Observations, Table
from ..results.fit import Fit, Outcome
from ..results.uncertainty import Element, Uncertainty
from .options import Options, values_of


class Bound(NamedTuple):
    """A model and its rows, ready for the core."""

    model: RowModel
    table: Table
    layout: Layout
    compiled: core.Mixture
    data: Any

    @staticmethod
    def adapted(model: RowModel, rows: Observations) -> tuple[Any, Table]:
        table = Table(rows.x, rows.name, as_column=not model._event_ndim and isinstance(rows.x, list | tuple))
        return model._adapted(table, table.keys, rows), table

    @classmethod
    def of(cls, model: RowModel, rows: Observations, regularize: bool = False) -> "Bound":
        adapted, table = cls.adapted(model, rows)
        layout = adapted._cached_layout(table.keys)
        if rows.weights is not None:
            rows.check_length(table.count())
        return cls(
            adapted, table, layout, *layout.bind(table, rows.weights, rows.omit_missing, True, regularize)
        )

    def theta_of(self, given: Model, argument: str, rows: Observations) -> Array:
        """The core's vector for a distribution of the model's form."""
        if not self.layout.entries.keys() <= given._slots.keys():
            given = given._adapted(self.table, self.table.keys, rows)
        if isinstance(given, Mixture) and len(given.components) != self.layout.k:
            raise DataError(
                f"{argument} has {len(given.components)} components, but the model has {self.layout.k}"
            )
        entries = {name: entry for name, entry in self.layout.entries.items() if is_free(entry.slot)}
        values = values_of(given, entries, argument)
        is_alike = isinstance(given, Mixture) and all(
            isinstance(part, Leaf) and factors[0].model._kind() == part._kind()
            for part, factors in zip(given.components, self.layout.factors)
            if isinstance(factors[0].model, Leaf)
        )
        for name, entry in entries.items():
            if np.shape(values[name]) != entry.shape:
                raise DataError(
                    f"{argument}'s {name} has shape {np.shape(values[name])}, "
                    f"but the model's has shape {entry.shape}"
                )
            if entry.lead != name and not np.array_equal(values[name], values[entry.lead]):
                raise DataError(f"{argument}'s {name} differs from its {entry.lead}, but they are tied")
            if entry.pattern in ("diag", "spherical") and not is_alike:
                check_structure(values[name], entry.pattern, f"{argument}'s {name}")
        return self.layout.pack(values)

    def distribution(self, values: Values) -> Any:
        return self.model._with(values)._named(self.table)


class MixtureFit(Fit):
    def __init__(self, model: RowModel, rows: Observations, options: Options) -> None:
        self._bound = bound = Bound.of(model, rows, options.regularize)
        self.model = bound.model
        start = None if options.start is None else bound.theta_of(options.start, "start", rows).tolist()
        settings = (options.max_iter, options.tol, options.n_starts, bool(options.accelerate), options.seed())
        try:
            with options.reporter() as report:
                self._theta, self._trace, self._result = bound.compiled.fit(
                    bound.data, start, settings, report
                )
        except ConvergenceError as error:
            error.last = bound.layout.unpack(np.array(error.last))
            raise

    @property
    def _outcome(self) -> Outcome:
        return Outcome(*self._result)

    @functools.cached_property
    def _estimates(self) -> dict[str, Any]:
        values = self._bound.layout.unpack(self._theta)
        return self.model._in_order(values) if isinstance(self.model, Mixture) else values

    @property
    def _freedom(self) -> int:
        return sum(entry.freedom for entry in self._bound.layout.free().values())

    @property
    def trace(self) -> Array:
        return self._trace

    def _distribution(self, values: Values) -> Any:
        return self._bound.distribution(values)

    def _elements(self) -> dict[int, Element]:
        """Each estimated number, by its place in the core's vector."""
        layout, elements = self._bound.layout, {}
        for name, entry in layout.free().items():
            ends = (0.0, 1.0) if entry.pattern == "simplex" else (-np.inf, np.inf)
            if isinstance(entry.leaf, Scalar):
                ends = entry.leaf._form.domains[entry.own_name][:2]
            copies = layout.copies(name)
            for place, indices in entry.elements():
                label = f"{name}[{', '.join(map(str, indices[0]))}]" if indices[0] else name
                elements[place] = Element(
                    label, tuple((copy, index) for copy in copies for index in indices), ends
                )
        return elements

    @property
    def names(self) -> list[str]:
        return [element.label for element in self._elements().values()]

    @functools.cached_property
    def _uncertainty(self) -> Uncertainty:
        self._check_unchanged()
        bound = self._bound
        directions, covariance = bound.compiled.covariance(bound.data, bound.layout.pack(self._estimates))
        elements = self._elements()
        rows = {place: row for row, place in enumerate(elements)}
        moves = np.zeros((len(elements), len(directions)))
        for column, direction in enumerate(directions):
            for place, amount in direction:
                if place in rows:
                    moves[rows[place], column] = amount
        inner = np.reshape(
            np.full(len(directions) ** 2, np.nan) if covariance is None else covariance,
            (len(directions),) * 2,
        )
        # Each row is scaled to one first, so that no square of a parameter's units can overflow.
        units = np.abs(moves).max(axis=1, initial=0)
        with np.errstate(invalid="ignore"):
            scaled = (moves / units[:, None]) @ inner @ (moves / units[:, None]).T
            spread = np.sqrt(np.diag(scaled)) + 0 * units / units
            return Uncertainty(list(elements.values()), units * spread, scaled / np.outer(spread, spread))

    def _arrays(self) -> tuple[list[Array], Array | None]:
        return self._bound.data[0], self._bound.data[1]

    def _evaluate(self, values: Values) -> tuple[float, float]:
        return self._bound.compiled.evaluate(self._bound.data, self._bound.layout.pack(values))
